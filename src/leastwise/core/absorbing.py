"""Least squares on several sets of dummies, from the weights of their levels and of their pairs of levels alone.

The largest set has a diagonal block D and is solved away exactly. With N its pairs with the other sets and C those
sets' own block, S = C - N' inverse(D) N remains. Where levels mix well, conjugate gradients solve it in a few steps
without forming it. Otherwise it is formed, and is factorized once the steps have cost as much as that would.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from leastwise.core.gradients import Operator, descend, envelope, factorize
from leastwise.errors import LeastwiseError

if TYPE_CHECKING:
    from scipy.sparse import coo_array, csr_array

    Pairs: TypeAlias = np.ndarray | coo_array | csr_array

Tasks = Callable[[Iterable[Callable[[], tuple[np.ndarray, np.ndarray]]]], Iterable[tuple[np.ndarray, np.ndarray]]]
TOLERANCE = 1e-11
_QUICK_STEPS, _TRIAL_STEPS, _MOST_STEPS = 40, 4, 20_000
_MOST_ENTRIES = 100_000_000
# A product in forming S takes about as long as this many entries in a step.
_PRODUCT_COST = 10
# S is singular, since a constant can move from one set to another. Rounding would grow along such moves without
# this ridge, which is below the tolerance.
_RIDGE = 1e-12
# A level that meets this share of all others would make their order useless, and is left out of the factor.
_CROWDED = 0.1


class Dummies:
    """`weights` has each set's sums by level, the largest set first, and `pairs[i, j]` those by pair for i < j."""

    def __init__(self, weights: Sequence[np.ndarray], pairs: Mapping[tuple[int, int], Pairs]) -> None:
        self._pairs = dict(pairs)
        self._inverse = _inverted(weights[0])
        self._weights = np.concatenate([*weights[1:], []]) * (1 + _RIDGE)
        ends = np.cumsum([0, *map(len, weights[1:])])
        self._spans = {index: slice(ends[index - 1], ends[index]) for index in range(1, len(weights))}
        self._turned = {key: matrix.T for key, matrix in pairs.items()}

    def solve(
        self, sums: Sequence[np.ndarray], squares: np.ndarray, run: Tasks, tolerance: float = TOLERANCE
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Each set's effects on some columns, and the cross-products that they explain, given the columns' sums.

        Effects and sums are columns by levels. The level means of what is left of a column are below `tolerance`,
        beside the root of its `squares`, and the error of the cross-products is the square of that. `run` carries out
        a task for each column.
        """
        means = sums[0] * self._inverse
        if not self._spans:
            return [means], means @ sums[0].T
        wanted = left = np.hstack(sums[1:]) - [self._from_first(line) for line in means]
        found, scales, goals = np.zeros_like(left), _inverted(self._weights), tolerance**2 * squares
        for method in self._methods(len(left)):
            tasks = (partial(method, residual=line, scales=scales, goal=goal) for line, goal in zip(left, goals))
            moves, left = map(np.array, zip(*run(tasks)))
            found += moves
            if (np.square(left) @ scales <= goals).all():
                first = means - np.array([self._to_first(line) for line in found]) * self._inverse
                explained = means @ sums[0].T + found @ (wanted + left + _RIDGE * self._weights * found).T
                return [first, *(found[:, span] for span in self._spans.values())], (explained + explained.T) / 2
        raise LeastwiseError(
            "The absorbed effects did not converge: their sets are too loosely linked, or the weights too unequal.",
            "Absorb fewer sets, or coarser ones.",
        )

    def _methods(self, columns: int) -> Iterator[Callable[..., tuple[np.ndarray, np.ndarray]]]:
        """Ways to go on, each dearer to set up than the last."""
        from scipy.sparse import diags_array

        yield partial(descend, self._times, _inverted(self._weights).__mul__, steps=_QUICK_STEPS, trial=_TRIAL_STEPS)

        # Adding up repeated pairs gives S's diagonal, which is far below the weights where few rows move.
        self._pairs = {key: each if isinstance(each, np.ndarray) else each.tocsr() for key, each in self._pairs.items()}
        self._turned = {key: each.T for key, each in self._pairs.items()}
        links = [self._pairs[0, index] for index in self._spans]
        inverse = _inverted(self._weights - np.concatenate([self._inverse @ (n * n) for n in links]))
        entries = sum(pairs.size for pairs in self._pairs.values())
        reach = sum(np.diff(each.indptr) for each in links if not isinstance(each, np.ndarray))
        products = np.square(reach, dtype=float).sum()
        too_large = min(products, len(inverse) ** 2) > _MOST_ENTRIES
        steps = _MOST_STEPS if too_large else int(_PRODUCT_COST * products / (columns * entries))
        yield partial(descend, self._times, inverse.__mul__, steps=steps)
        if too_large:
            return

        matrix = self._formed()
        times = matrix.__matmul__ if matrix.nnz < 2 * entries else self._times
        sparse = np.flatnonzero(np.diff(matrix.indptr) <= max(_CROWDED * len(inverse), 1_000))
        definite = (matrix + diags_array(1.0 * (self._weights == 0)))[sparse][:, sparse]
        size, work = envelope(definite) if len(sparse) else (np.inf, np.inf)
        step = columns * (min(matrix.nnz, 2 * entries) + 10 * len(inverse) + 20_000)
        yield partial(descend, times, inverse.__mul__, steps=int(min(work / step / 2, _MOST_STEPS)))
        if size <= _MOST_ENTRIES:
            yield partial(
                descend, times, partial(_guess, factorize(definite), sparse, inverse), steps=_MOST_STEPS // 10
            )

    def _to_first(self, effects: np.ndarray) -> np.ndarray:
        """N @ effects."""
        first, *rest = (self._pairs[0, index] @ effects[span] for index, span in self._spans.items())
        return sum(rest, first)

    def _from_first(self, effects: np.ndarray) -> np.ndarray:
        """N' @ effects."""
        return np.concatenate([self._turned[0, index] @ effects for index in self._spans])

    def _times(self, effects: np.ndarray) -> np.ndarray:
        """S @ effects."""
        out = self._weights * effects - self._from_first(self._to_first(effects) * self._inverse)
        for (i, j), pairs in self._pairs.items():
            if i:
                out[self._spans[i]] += pairs @ effects[self._spans[j]]
                out[self._spans[j]] += self._turned[i, j] @ effects[self._spans[i]]
        return out

    def _formed(self) -> csr_array:
        """S."""
        from scipy import sparse

        pairs = self._pairs
        scaled = {index: sparse.diags_array(-self._inverse) @ pairs[0, index] for index in self._spans}
        blocks = {}
        for i, span in self._spans.items():
            for j in range(i, len(self._spans) + 1):
                own = sparse.diags_array(self._weights[span]) if i == j else pairs[i, j]
                blocks[i, j] = sparse.csr_array(self._turned[0, i] @ scaled[j] + own)
        rows = [[blocks[i, j] if i <= j else blocks[j, i].T for j in self._spans] for i in self._spans]
        return sparse.block_array(rows, format="csr")


def _guess(solver: Operator, among: np.ndarray, inverse: np.ndarray, residual: np.ndarray) -> np.ndarray:
    out = residual * inverse
    out[among] = solver(residual[among])
    return out


def _inverted(weights: np.ndarray) -> np.ndarray:
    """A level without rows has no effect."""
    return np.divide(1.0, weights, out=np.zeros(len(weights)), where=weights > 0)
