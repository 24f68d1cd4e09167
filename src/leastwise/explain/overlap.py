"""Columns of a curved model that say so nearly the same that only their sum means anything, and each term's share."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from leastwise.core.pieces import Pieces, Placed
from leastwise.design.terms import Term
from leastwise.explain.averages import Averages

# Another column tells this much of a column's effect, and the two effects undo each other by this correlation.
_TOLD, _OPPOSED = 0.7, -0.3
# Past this, the split between them is arbitrary whichever way they lean.
_SETTLED = 0.9
_MOST_COMPARED = 20


@dataclass(frozen=True)
class Group:
    """Terms by falling size, and the sum of their contributions to the averaged rows."""

    terms: list[Term]
    contribution: np.ndarray


class Overlap:
    def __init__(self, averages: Averages) -> None:
        self._averages, encoder, shares = averages, averages.curved.encoder, averages.shares
        terms = encoder.design.terms
        owners = np.repeat(np.arange(-1, len(terms)), [1, *map(len, encoder.spans)])
        lines = averages.pieces.parts(averages.curved.estimates.beta, owners).T
        self.contributions = dict(zip(terms, lines - (lines @ shares)[:, None]))
        self._variances = {term: float(shares @ line**2) for term, line in self.contributions.items()}
        ranked = sorted(terms, key=lambda term: -self._variances[term])
        compared = [term for term in ranked if len(term.variables) == 1 and self._variances[term]][:_MOST_COMPARED]
        linked = np.eye(len(ranked), dtype=bool)
        for teller in compared:
            for term, told in zip(compared, self._told(teller, compared)):
                linked[ranked.index(teller), ranked.index(term)] |= told
        labels = connected_components(linked, directed=False)[1]
        members = ([term for term, own in zip(ranked, labels) if own == label] for label in dict.fromkeys(labels))
        self.groups = [Group(each, np.sum([self.contributions[term] for term in each], axis=0)) for each in members]

    def importance(self, explained: float) -> dict[str, float]:
        """Shares of `explained`, largest first: by the variance of a group's sum, and within it by each term's own."""
        sizes: dict[str, float] = {}
        for group in self.groups:
            whole = float(self._averages.shares @ group.contribution**2)
            own = sum(self._variances[term] for term in group.terms) or 1.0
            sizes |= {term.name: whole * self._variances[term] / own for term in group.terms}
        scale = max(explained, 0.0) / (sum(sizes.values()) or 1.0)
        return {name: size * scale for name, size in sorted(sizes.items(), key=lambda item: -item[1])}

    def _told(self, teller: Term, terms: list[Term]) -> np.ndarray:
        """Whether each term's contribution is all but a function of the teller's column."""
        averages, lines = self._averages, np.array([self.contributions[term] for term in terms])
        placed = max((part[0].place(averages.rows) for part in teller.parts), key=lambda placed: placed.size)
        variances, cells = lines**2 @ averages.shares, np.count_nonzero(placed.sums(averages.shares))
        left = np.square(lines - placed.times(profile(placed, averages.shares, lines))) @ averages.shares / variances
        told = 1 - left * len(averages.rows) / max(len(averages.rows) - cells, 1)
        own = self.contributions[teller]
        leaning = lines @ (own * averages.shares) / np.sqrt(variances * self._variances[teller])
        return (cells < len(averages.rows) / 2) & ((told > _SETTLED) | ((told > _TOLD) & (leaning < _OPPOSED)))


def profile(placed: Placed, weights: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """For each line, the cells that fit it best by least squares."""
    sums = np.array([placed.sums(weights * line) for line in lines])
    if len(placed.steps) == 1:
        return sums / np.maximum(placed.sums(weights), 1e-300)
    gram = Pieces([placed]).cross(weights, weights).gram[:-1, :-1]
    # A knot with next to no rows follows its neighbours.
    steps = np.diff(np.eye(placed.size), axis=0)
    return np.linalg.solve(gram + weights.mean() * steps.T @ steps, sums.T).T
