"""One summary of a sample that holds the model's columns and every change worth trying, so that none needs a refit.

The columns that no change touches are regressed out once for each fold. A candidate model is then a small solve among
the optional columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.clean.arithmetic import evaluate
from leastwise.clean.filter import folds_of
from leastwise.core.block import Block
from leastwise.core.solve import solve
from leastwise.core.summary import Summary, summarize, total
from leastwise.estimate.inference import Estimate
from leastwise.explain.candidates import Candidates
from leastwise.families import Target
from leastwise.families.linear import Logged
from leastwise.formula.tree import Call, Product

# Keeps an optional column that repeats others from making a solve singular.
_RIDGE = 1e-9


@dataclass(frozen=True)
class _Fold:
    """Some rows, with their summary, each outcome's products with the columns, and each outcome's sum of squares."""

    members: np.ndarray
    block: Block
    summary: Summary
    moments: np.ndarray
    squares: np.ndarray


@dataclass(frozen=True)
class _Remainder:
    """Cross-products of the optional columns and the outcomes, after the fixed columns.

    `fits` holds the coefficients on the fixed columns: of each optional column, and then of each outcome.
    """

    gram: np.ndarray
    moments: np.ndarray
    squares: np.ndarray
    fits: np.ndarray

    def beta(self, target: int, columns: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.gram.take(columns, 0).take(columns, 1), self.moments[columns, target])


@dataclass(frozen=True)
class _HeldOut:
    """A fit without some rows, and what the fixed columns leave of those rows' optional columns and outcomes."""

    training: _Remainder
    members: np.ndarray
    columns: np.ndarray
    outcomes: np.ndarray


class Widened:
    """Scores any model made of the fixed terms and some of the candidates' optional ones.

    The outcomes are the candidates' targets, or where weights follow the fit the next Newton step's target.
    """

    def __init__(self, estimate: Estimate, candidates: Candidates, folds: int, seed: int) -> None:
        self.candidates, self.family = candidates, estimate.family
        rows, centre = candidates.rows, candidates.encoder.design.intercept
        self._prior = np.ones(len(rows)) if rows.weights is None else rows.weights
        weights, self._outcomes = self._weighted_outcomes()
        self._centred = self._outcomes - centre * np.average(self._outcomes, axis=1, weights=weights)[:, None]
        self._optional, self._spans = _optional_columns(candidates)
        self._fixed = _estimable_columns(estimate, candidates)
        self._fixed[self._optional] = False

        block, fold = _centred_block(candidates), folds_of(rows, folds, seed)
        parts = [self._fold(block, weights, np.flatnonzero(fold == index)) for index in np.unique(fold)]
        self._whole = self._remainder(parts)
        self._held = [self._held_out(parts, part) for part in parts] if len(parts) > 1 else []

    @property
    def fixed_columns(self) -> int:
        return int(self._fixed.sum())

    def has(self, term: Product) -> bool:
        return term in self._spans

    def width(self, terms: Sequence[Product]) -> int:
        return sum(len(self._spans[term]) for term in terms)

    def residual_squares(self, target: int, terms: Sequence[Product]) -> float:
        """The residual sum on the model's scale, fitted to the whole sample. It costs no visit to the rows."""
        columns, whole = self._columns(terms), self._whole
        return max(float(whole.squares[target] - whole.moments[columns, target] @ whole.beta(target, columns)), 0.0)

    def losses(self, target: int, terms: Sequence[Product]) -> np.ndarray:
        """Each row's cross-validated loss: its log loss, or its squared error in the target's own units."""
        y, form = self.candidates.rows.y, self.candidates.targets[target]
        columns, residuals = self._columns(terms), np.zeros(len(y))
        for held in self._held:
            residuals[held.members] = (
                held.outcomes[target] - held.training.beta(target, columns) @ held.columns[columns]
            )
        eta = self._outcomes[target] - residuals
        if not self.family.fixed_weights:
            return self.family.losses(eta, y) * self._prior
        if isinstance(form, Call):
            smearing = np.average(np.exp(np.clip(residuals, -5, 5)), weights=self._prior)
            eta = Logged(Target("", form.function)).outcome(np.minimum(eta, 150.0), smearing)
        return np.square(y - eta) * self._prior

    def _columns(self, terms: Sequence[Product]) -> np.ndarray:
        return np.array([column for term in terms for column in self._spans[term]], np.intp)

    def _weighted_outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        y = self.candidates.rows.y
        if not self.family.fixed_weights:
            weights, outcome = self.family.working(self.candidates.eta, y)
            return self._prior * weights, outcome[None]
        return self._prior, np.array([evaluate(target, lambda _: y, {}) for target in self.candidates.targets])

    def _fold(self, whole: Block, weights: np.ndarray, members: np.ndarray) -> _Fold:
        block, outcomes = whole.take(members), self._centred[:, members]
        weighed = outcomes * weights[members]
        summary = summarize(block, weights[members], self.candidates.encoder.shift, len(members))
        moments = np.column_stack([block.sums(line) for line in weighed])
        return _Fold(members, block, summary, moments, (weighed * outcomes).sum(axis=1))

    def _remainder(self, parts: list[_Fold]) -> _Remainder:
        summary, optional = total([part.summary for part in parts]), self._optional
        moments = np.sum([part.moments for part in parts], axis=0)
        squares = np.sum([part.squares for part in parts], axis=0)
        factor = solve(summary, self._fixed, 0).factor
        of_columns, of_outcomes = factor.T @ summary.gram[:-1, optional], factor.T @ moments
        gram = summary.gram[np.ix_(optional, optional)]
        return _Remainder(
            gram=gram - of_columns.T @ of_columns + np.diag(_RIDGE * np.diag(gram) + 1e-300),
            moments=moments[optional] - of_columns.T @ of_outcomes,
            squares=squares - np.square(of_outcomes).sum(axis=0),
            fits=factor @ np.hstack([of_columns, of_outcomes]),
        )

    def _held_out(self, parts: list[_Fold], held: _Fold) -> _HeldOut:
        training, count = self._remainder([part for part in parts if part is not held]), len(self._optional)
        # With a 1 for each optional column itself, one product gives that column less its fit.
        combinations = -training.fits
        combinations[self._optional, np.arange(count)] += 1.0
        lines = np.ascontiguousarray(held.block.times(combinations).T)
        return _HeldOut(training, held.members, lines[:count], self._centred[:, held.members] + lines[count:])


def _optional_columns(candidates: Candidates) -> tuple[np.ndarray, dict[Product, range]]:
    """Their numbers in the design, and each term's places among them. Missing-value indicators are never optional."""
    encoder = candidates.encoder
    own = {
        term.variables: span[: len(span) - len(term.indicators)]
        for term, span in zip(encoder.design.terms, encoder.spans)
    }
    columns: list[int] = []
    spans = {}
    for term in candidates.optional:
        spans[term] = range(len(columns), len(columns) + len(own[term]))
        columns.extend(own[term])
    return np.array(columns, np.intp), spans


def _estimable_columns(estimate: Estimate, candidates: Candidates) -> np.ndarray:
    aliased = {name for name, live in zip(estimate.encoder.names, estimate.live) if not live}
    return np.array([name not in aliased for name in candidates.encoder.names])


def _centred_block(candidates: Candidates) -> Block:
    block = candidates.encoder.block(candidates.rows, strict=False)
    block.values[~np.isfinite(block.values)] = 0.0
    if candidates.encoder.design.intercept:
        block.values[1:] -= block.values[1:].mean(axis=1, keepdims=True)
    return block
