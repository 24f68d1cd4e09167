"""Penalized least squares from a summary.

Minimizes  rss / 2n + strength x (r x the sum over groups of sqrt(size) x |b| + (1 - r) x |b|² / 2)  over scaled
columns, by ADMM in the eigenbasis of their cross-products. That takes a whole path of strengths in one matrix product
for each step, and does not slow down for collinear columns.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.core.summary import Summary

_STRENGTHS_PER_DECADE = 10
_RELAXATION = 1.6
_CHECK_EVERY = 10
# Balancing ADMM's two residuals keeps its rate up, but must stop in the end for it to converge.
_BALANCED_STEPS = 2_000


@dataclass(frozen=True)
class Effort:
    """Stop at residuals of `tolerance` times the gradient at zero, or after `steps`."""

    tolerance: float
    steps: int


@dataclass(frozen=True)
class Problem:
    """`groups` numbers the term of each column after the ones. `ratio` is r.

    `plain` is always the rows' summary without working weights: it gives n and the columns' standard deviations.
    """

    groups: np.ndarray
    ratio: float
    intercept: bool

    def strengths(self, plain: Summary) -> np.ndarray:
        """A falling path, from the strength that leaves nothing to one that hardly shrinks."""
        _, slopes = self._scaled(plain, plain)
        reach = float((self._lengths(slopes) / np.sqrt(self._sizes)).max())
        top = bottom = reach / self.ratio if self.ratio and reach else np.inf
        # A ridge leaves nothing only at infinity, so its range comes from the scaled columns' variance of 1.
        if self.ratio < 1:
            top, bottom = min(top, 1e4 / (1 - self.ratio)), min(bottom, 0.1 / (1 - self.ratio))
        elif not reach:
            top = bottom = 1.0
        bottom *= 1e-4 if plain.rows > plain.width else 1e-2
        return np.geomspace(top, bottom, int(_STRENGTHS_PER_DECADE * np.log10(top / bottom) + 1.5))

    def path(
        self, summary: Summary, plain: Summary, strengths: np.ndarray, effort: Effort, start: np.ndarray | None = None
    ) -> tuple[np.ndarray, float]:
        """Coefficients of the shifted columns, a column for each strength, and the tolerance that they all meet.

        `start` is an earlier answer to a like problem.
        """
        inner, slopes = self._scaled(summary, plain)
        spreads = _spreads(plain)[:, None]
        first = None if start is None else start[1:] * spreads
        scaled, tolerance = self._minimize(inner, slopes, strengths, effort, first)
        beta = np.vstack([np.zeros(len(strengths)), scaled * _inverse(spreads)])
        if self.intercept:
            beta[0] = summary.shift[-1] + summary.means[-1] - summary.means[:-1] @ beta
        return beta, tolerance

    def cost(self, beta: np.ndarray, plain: Summary) -> float:
        """The penalty on these coefficients, at a strength of 1."""
        scaled = beta[1:] * _spreads(plain)
        lasso, ridge = np.sqrt(self._sizes) @ self._lengths(scaled), scaled @ scaled / 2
        return float(self.ratio * lasso + (1 - self.ratio) * ridge)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.groups, prepend=-1))

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.diff(self._starts, append=len(self.groups))

    def _lengths(self, values: np.ndarray) -> np.ndarray:
        """Each group's Euclidean norm, along the first axis."""
        if len(self._starts) == len(values):
            return np.abs(values)
        return np.sqrt(np.add.reduceat(values * values, self._starts))

    def _scaled(self, summary: Summary, plain: Summary) -> tuple[np.ndarray, np.ndarray]:
        """X'X / n and X'y / n of the scaled columns."""
        gram = summary.centred(np.arange(1, summary.width + 1)) if self.intercept else summary.gram[1:, 1:]
        scale = _inverse(_spreads(plain))
        return gram[:-1, :-1] * np.outer(scale, scale / plain.weight), gram[:-1, -1] * scale / plain.weight

    def _shrunk(self, values: np.ndarray, strengths: np.ndarray) -> np.ndarray:
        """The penalty's proximal step, for a column of values at each strength."""
        cut = np.sqrt(self._sizes)[:, None] * (strengths * self.ratio) + 1e-300
        shares = (1 - cut / np.maximum(self._lengths(values), cut)) / (1 + strengths * (1 - self.ratio))
        return values * np.repeat(shares, self._sizes, axis=0)

    def _minimize(
        self, inner: np.ndarray, slopes: np.ndarray, strengths: np.ndarray, effort: Effort, start: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        values, vectors = np.linalg.eigh(inner)
        kept = values > 1e-14 * max(values[-1], 1e-300)
        values, vectors = values[kept, None], vectors[:, kept]
        if not self.ratio or not kept.any():
            return vectors @ ((vectors.T @ slopes)[:, None] / (values + strengths)), 0.0

        out, unsettled = np.zeros((len(slopes), len(strengths))), np.arange(len(strengths))
        gradient, step = slopes[:, None], np.full(len(strengths), float(np.median(values)) / 2)
        sparse = out.copy() if start is None else start
        dual = out.copy() if start is None else (gradient - inner @ start) / step
        unit = max(float(np.linalg.norm(slopes)), 1e-300)
        for count in range(0, effort.steps, _CHECK_EVERY):
            damping, pulled, reach = values / (values + step), gradient / step, strengths[unsettled] / step
            for _ in range(_CHECK_EVERY):
                pull = pulled + sparse - dual
                smooth = pull - vectors @ (damping * (vectors.T @ pull))
                relaxed = sparse + _RELAXATION * (smooth - sparse)
                dual += relaxed
                previous, sparse = sparse, self._shrunk(dual, reach)
                dual -= sparse
            out[:, unsettled] = sparse
            # Measured from `smooth`, a steady drift along a flat optimum would look balanced, and never speed up.
            apart, moved = np.linalg.norm(relaxed - sparse, axis=0), np.linalg.norm(sparse - previous, axis=0)
            residuals = np.maximum(apart, moved) * np.maximum(step, 1.0) / unit
            going = residuals > effort.tolerance
            if not going.any():
                break
            if count < _BALANCED_STEPS:
                change = np.select([apart > 3 * moved, moved > 3 * apart], [2.0, 0.5], 1.0)
                step, dual = step * change, dual / change
            step, dual, sparse, unsettled = step[going], dual[:, going], sparse[:, going], unsettled[going]
        return out + 0.0, float(residuals.max())


def _spreads(plain: Summary) -> np.ndarray:
    """Each column's population standard deviation, and 0 for one that varies by rounding alone."""
    squares = plain.squares[1:-1]
    return np.sqrt(np.where(squares > 1e-13 * np.diag(plain.gram)[1:-1], squares, 0.0) / plain.weight)


def _inverse(spreads: np.ndarray) -> np.ndarray:
    return 1 / np.where(spreads > 0, spreads, np.inf)
