"""Penalized least squares from a summary.

Minimizes  rss / 2n + strength x (r x the sum over groups of sqrt(size) x |b| + (1 - r) x |b|² / 2)  over scaled
columns, by ADMM in the eigenbasis of their cross-products. That takes a whole path of strengths in one matrix product
for each step, and does not slow down for collinear columns.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.core.summary import Summary

_MOST_STEPS = 50_000


@dataclass(frozen=True)
class Problem:
    """`groups` numbers the term of each column after the ones. `ratio` is r."""

    groups: np.ndarray
    ratio: float
    intercept: bool

    def strengths(self, plain: Summary) -> np.ndarray:
        """A falling path, from the strength that leaves nothing to one that hardly shrinks."""
        _, slopes, _ = self._scaled(plain, plain)
        sizes = np.bincount(self.groups)
        reach = np.sqrt(np.bincount(self.groups, slopes**2) / np.maximum(sizes, 1)).max()
        depth = 1e-4 if plain.rows > plain.width else 1e-2
        ends = [reach / self.ratio] if self.ratio and reach else []
        top = min([*ends, 1e4 / (1 - self.ratio)] if self.ratio < 1 else ends or [1.0])
        bottom = depth * min([*ends, 0.1 / (1 - self.ratio)] if self.ratio < 1 else ends or [1.0])
        return np.geomspace(top, bottom, int(10 * np.log10(top / bottom) + 1.5))

    def path(
        self, summary: Summary, plain: Summary, strengths: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray, bool]:
        """Coefficients of the shifted columns, a column for each strength, and whether all converged.

        `plain` is the same rows' summary without working weights: it gives n and the columns' standard deviations.
        """
        inner, slopes, scale = self._scaled(summary, plain)
        scaled, converged = self._minimize(inner, slopes, strengths, tolerance)
        beta = np.vstack([np.zeros(len(strengths)), scaled * scale[:, None]])
        if self.intercept:
            beta[0] = summary.shift[-1] + summary.means[-1] - summary.means[:-1] @ beta
        return beta, converged

    def _scaled(self, summary: Summary, plain: Summary) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        columns = np.arange(1, summary.width + 1)
        gram = summary.centred(columns) if self.intercept else summary.gram[1:, 1:]
        squares = plain.squares[1:-1]
        varies = squares > 1e-13 * np.diag(plain.gram)[1:-1]
        scale = np.where(varies, np.sqrt(plain.weight / np.where(varies, squares, 1.0)), 0.0)
        return gram[:-1, :-1] * np.outer(scale, scale / plain.weight), gram[:-1, -1] * scale / plain.weight, scale

    def _minimize(
        self, inner: np.ndarray, slopes: np.ndarray, strengths: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray, bool]:
        values, vectors = np.linalg.eigh(inner)
        kept = values > 1e-14 * max(values[-1], 1e-300)
        values, vectors = values[kept, None], vectors[:, kept]
        if not self.ratio or not kept.any():
            return vectors @ ((vectors.T @ slopes)[:, None] / (values + strengths)), True

        starts = np.flatnonzero(np.diff(self.groups, prepend=-1))
        sizes = np.diff(starts, append=len(slopes))
        out = np.zeros((len(slopes), len(strengths)))
        unsettled = np.arange(len(strengths))
        sparse, dual = out.copy(), out.copy()
        step = np.full(len(strengths), float(np.median(values)) / 2)
        goal = tolerance * max(float(np.linalg.norm(slopes)), 1e-300)
        for count in range(1, _MOST_STEPS):
            strength = strengths[unsettled]
            pull = slopes[:, None] / step + sparse - dual
            smooth = pull - vectors @ (values / (values + step) * (vectors.T @ pull))
            dual += 1.6 * smooth - 0.6 * sparse
            lengths = np.sqrt(np.add.reduceat(dual * dual, starts)) if len(starts) < len(dual) else np.abs(dual)
            cut = np.sqrt(sizes)[:, None] * (strength * self.ratio / step)
            shrink = (1 - cut / np.maximum(lengths, cut)) / (1 + strength * (1 - self.ratio) / step)
            previous, sparse = sparse, dual * np.repeat(shrink, sizes, axis=0)
            dual -= sparse
            if count % 10:
                continue
            apart = np.linalg.norm(smooth - sparse, axis=0)
            moved = np.linalg.norm(sparse - previous, axis=0)
            out[:, unsettled] = sparse
            going = np.maximum(apart, moved) * np.maximum(step, 1.0) > goal
            if not going.any():
                return out + 0.0, True
            # Balancing the two residuals keeps the rate up; it must stop in the end for ADMM to converge.
            change = np.where(apart > 3 * moved, 2.0, np.where(moved > 3 * apart, 0.5, 1.0)) ** (count < 2_000)
            step, dual = (step * change)[going], (dual / change)[:, going]
            sparse, unsettled = sparse[:, going], unsettled[going]
        return out, False
