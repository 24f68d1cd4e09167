"""The sparse columns of a model matrix: basis functions of which a row touches only a few.

A row has one nonzero entry in an indicator basis, two in a linear spline, and up to four in a tensor product.
"""

from collections.abc import Sequence
from functools import cached_property, partial, reduce
from itertools import pairwise
from operator import iadd
from typing import TYPE_CHECKING

import numpy as np

from leastwise.linalg.tasks import in_order
from leastwise.records import Record

if TYPE_CHECKING:
    from scipy.sparse import coo_array

_ROWS_IN_CACHE = 32_000
_BINS = 4_096
# What sparse products cost, in the multiplications of a dense one: to set up each basis, and for a pair of them in a
# row. So a dense product is quicker for few rows, or for small bases.
_SETUP_WORK = 8e6
_PAIR_WORK = 170
_DENSE_ROWS = 2_500
# Fewer additions than about this do not repay starting threads.
_THREADED_WORK = 1e6


class BasisValues(Record, frozen=True):
    """A basis of `size` functions at some rows.

    In row i, function `first[i] + steps[k]` has the value `values[k, i]`.
    """

    size: int
    first: np.ndarray
    values: np.ndarray
    steps: tuple[int, ...] = (0,)

    @classmethod
    def indicators(cls, size: int, codes: np.ndarray) -> "BasisValues":
        return cls(size, codes.astype(np.intp), np.ones((1, len(codes))))

    @classmethod
    def column(cls, values: np.ndarray) -> "BasisValues":
        return cls(1, np.zeros(len(values), np.intp), values[None])

    def __mul__(self, other: "BasisValues") -> "BasisValues":
        """The tensor product, in which the other's functions change fastest."""
        values = (self.values[:, None] * other.values).reshape(len(self.steps) * len(other.steps), len(self.first))
        steps = tuple(step * other.size + inner for step in self.steps for inner in other.steps)
        return BasisValues(self.size * other.size, self.first * other.size + other.first, values, steps)

    def take(self, rows: np.ndarray | slice) -> "BasisValues":
        return BasisValues(self.size, self.first[rows], self.values[:, rows], self.steps)

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """Each row's value, given the coefficients along the last axis."""
        out = coefficients.take(self.first, axis=-1) * self.values[0]
        for step, values in zip(self.steps[1:], self.values[1:]):
            out += coefficients[..., step:].take(self.first, axis=-1) * values
        return out

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """Each function's weighted sum over the rows."""
        out = np.zeros(self.size)
        for step, values in zip(self.steps, self.values):
            out[step:] += np.bincount(self.first, values * weights, self.size - step)
        return out


class HatBasis:
    """Linear B-splines on two or more rising knots. A value beyond the ends counts as the nearer end."""

    def __init__(self, knots: np.ndarray) -> None:
        self._knots = knots
        self._widths = np.diff(knots)
        self._bins_per_unit = _BINS / (knots[-1] - knots[0])

    def at(self, values: np.ndarray) -> BasisValues:
        values = values.clip(self._knots[0], self._knots[-1])
        first = self._binned(values) if len(values) > _BINS / 8 else self._searched(values)
        values -= self._knots.take(first, mode="clip")
        hats = np.empty((2, len(values)))
        np.divide(values, self._widths.take(first, mode="clip"), out=hats[1])
        np.subtract(1.0, hats[1], out=hats[0])
        return BasisValues(len(self._knots), first, hats, (0, 1))

    def _searched(self, values: np.ndarray) -> np.ndarray:
        """The interval between knots that each value lies in."""
        return self._knots[1:-1].searchsorted(values, "right")

    def _binned(self, values: np.ndarray) -> np.ndarray:
        """The same by a table of even bins, which is several times as fast and settles most values."""
        first = self._interval_of_bin.take(self._bins(values), mode="clip")
        unsure = (first < 0).nonzero()[0]
        first[unsure] = self._searched(values[unsure])
        return first

    def _bins(self, values: np.ndarray) -> np.ndarray:
        moved = values - self._knots[0]
        moved *= self._bins_per_unit
        with np.errstate(invalid="ignore"):
            return moved.astype(np.intp)

    @cached_property
    def _interval_of_bin(self) -> np.ndarray:
        """-1 for a bin that holds a knot."""
        taken = self._bins(self._knots[1:-1])
        intervals = taken.searchsorted(np.arange(_BINS + 1))
        intervals[taken] = -1
        return intervals


class SparseMatrix:
    """Several bases side by side.

    The one numbered `diagonal`, if any, is of indicators, so its block of the Gram matrix is kept as a diagonal.
    """

    def __init__(self, bases: Sequence[BasisValues], diagonal: int | None = None) -> None:
        self.bases = list(bases)
        self.diagonal = diagonal
        self.starts = np.cumsum([0, *(basis.size for basis in bases)]).tolist()
        self.width = self.starts[-1]
        self.rows = len(bases[0].first)
        self._coo: coo_array | None = None

    def take(self, rows: np.ndarray | slice) -> "SparseMatrix":
        return SparseMatrix([basis.take(rows) for basis in self.bases], self.diagonal)

    def by_basis(self, beta: np.ndarray) -> list[np.ndarray]:
        """Each basis's part of X @ beta."""
        return [basis.times(beta[at : at + basis.size]) for basis, at in zip(self.bases, self.starts)]

    def times(self, beta: np.ndarray) -> np.ndarray:
        """X @ beta, for a vector or a matrix."""
        if beta.ndim > 1 and beta.shape[1] > 1:
            return self.coo @ beta
        return np.sum(self.by_basis(beta.ravel()), axis=0).reshape(self.rows, *beta.shape[1:])

    def sums_by(self, weights: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        """X.T @ w within each of `count` groups, for each row w of `weights`: those by groups by columns."""
        from scipy.sparse import coo_array

        rows, columns = self.coo.coords
        places = (columns if count == 1 else groups[rows] * self.width + columns), rows
        return (coo_array((self.coo.data, places), (count * self.width, self.rows)) @ weights.T).T.reshape(
            len(weights), count, -1
        )

    @property
    def coo(self) -> "coo_array":
        """The same matrix for scipy. Before Python 3.12, threads would queue at a `cached_property`."""
        from scipy.sparse import coo_array

        if self._coo is None:
            columns = [basis.first + (at + step) for basis, at in zip(self.bases, self.starts) for step in basis.steps]
            rows = np.tile(np.arange(self.rows, dtype=np.int32), len(columns))
            values = np.concatenate([basis.values for basis in self.bases]).ravel()
            self._coo = coo_array((values, (rows, np.concatenate(columns, dtype=np.int32))), (self.rows, self.width))
        return self._coo

    @property
    def diagonal_columns(self) -> np.ndarray:
        return np.arange(0) if self.diagonal is None else np.arange(*self.starts[self.diagonal : self.diagonal + 2])

    def cross_products(self, weights: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of [X, y]' W [X, y], but for those of the `diagonal_columns`; and the diagonal that those have."""
        count = len(self.bases)
        sparse_work = count * _SETUP_WORK + self.rows * count**2 * _PAIR_WORK
        if self.diagonal is None and self.rows * self.width**2 <= sparse_work:
            products = in_order(partial(self._dense_products, weights, target, run) for run in self._runs(_DENSE_ROWS))
            return reduce(iadd, products), np.zeros(0)
        others = [basis for at, basis in enumerate(self.bases) if at != self.diagonal]
        last = [] if self.diagonal is None else [self.bases[self.diagonal]]
        side = sum(basis.size for basis in others) + 1
        square = np.zeros((side, side))
        cross = np.zeros((self.width + 1 - side, side))
        for run in self._runs(_ROWS_IN_CACHE):
            bases = [basis.take(run) for basis in others + last]
            _add_lower_triangle(bases, len(others), weights[run], target[run], square, cross)
        square[-1] = square[:, -1]
        square[-1, -1] = (weights * target) @ target
        # Each basis has all of its own block already. Mirroring the whole at once would copy it first.
        for start, end in pairwise(np.cumsum([basis.size for basis in others])):
            square[:start, start:end] = square[start:end, :start].T
        if self.diagonal is None:
            return square, np.zeros(0)
        at = self.starts[self.diagonal]
        return np.hstack([square[:, :at], cross.T, square[:, at:]]), last[0].sums(weights)

    def _dense_products(self, weights: np.ndarray, target: np.ndarray, run: slice) -> np.ndarray:
        root = np.sqrt(weights[run])
        rows = np.arange(len(root))
        weighted = np.zeros((self.width + 1, len(root)))
        for basis, start in zip(self.bases, self.starts):
            weighted[basis.first[run] + (start + np.array(basis.steps))[:, None], rows] = basis.values[:, run] * root
        weighted[-1] = target[run] * root
        return weighted @ weighted.T

    def _runs(self, most: int) -> list[slice]:
        """The rows in equal runs of at `most` so many."""
        step = self.rows // (self.rows // most + 1) + 1
        return [slice(at, at + step) for at in range(0, max(self.rows, 1), step)]


def _add_lower_triangle(
    bases: list[BasisValues], count: int, weights: np.ndarray, target: np.ndarray, square: np.ndarray, cross: np.ndarray
) -> None:
    """Add the products among the first `count` bases to `square`, and those of any further one with them to `cross`.

    The last column of both is the target's. Each basis meets the target and the bases up to itself in one sparse
    product, whose rows are pairs of basis functions. `np.add.at` is as quick on one core, but gains nothing from two.
    """
    from scipy.sparse import coo_array

    columns, values, strides, ends = _packed(bases[:count], target)
    rows = np.tile(np.arange(len(target), dtype=np.int32), len(columns))
    starts = np.cumsum([0, *(basis.size for basis in bases)]).tolist()

    def add(at: int) -> None:
        basis = bases[at]
        start = starts[at]
        end = ends[at]
        width = min(start + basis.size, len(square) - 1)
        steps = len(basis.steps)
        places = (columns[:end] + (basis.first * (1 + width)).astype(np.int32)).ravel()
        earlier = coo_array(
            (values[:end].ravel(), (places, rows[: len(places)])), (basis.size * (1 + width), len(target))
        )
        weighted = np.zeros((len(target), steps), complex)
        np.multiply(basis.values, weights, out=weighted.real.T)
        by_step = (earlier @ weighted).reshape(basis.size, 1 + width, steps)
        products = by_step[:, :, 0].copy()
        for index, step in enumerate(basis.steps[1:], 1):
            products[step:] += by_step[:-step, :, index]
        out = square[start:width] if at < count else cross
        out[:, -1] += products.real[:, 0]
        out[:, :width] += products.real[:, 1:]
        for low, high, stride in (run for run in strides if run[0] < width):
            out[:, low + stride : min(high, width)] += products.imag[:, 1 + low : 1 + min(high, width) - stride]

    # Each basis has its own rows of the result, so threads change no sum. The last bases take the longest.
    tasks = [partial(add, at) for at in reversed(range(len(bases)))]
    list(in_order(tasks) if columns.size * len(bases) > _THREADED_WORK else (task() for task in tasks))


def _packed(bases: list[BasisValues], target: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[list[int]], list[int]]:
    """The target and the bases' entries, two at a time as complex numbers, which halves the additions.

    Returns the column of each real part, counted from 1, and the values. Then, for each run of columns, its start, its
    end and how many columns further on an imaginary part belongs. Last is where each basis's entries end.
    """
    ends = np.cumsum([1, *((len(basis.steps) + 1) // 2 for basis in bases)]).tolist()
    columns = np.empty((ends[-1], len(target)), np.int32)
    values = np.empty((ends[-1], len(target)), complex)
    columns[0] = 0
    values[0] = target
    strides: list[list[int]] = []
    start = 0
    for basis, entries in zip(bases, map(slice, ends, ends[1:])):
        columns[entries] = basis.first + (1 + start + np.array(basis.steps[::2])[:, None])
        values.real[entries] = basis.values[::2]
        values.imag[entries] = basis.values[1::2] if basis.steps[1:] else 0.0
        if len(basis.steps) > 1:
            if strides and strides[-1][2] == basis.steps[1]:
                strides[-1][1] = start + basis.size
            else:
                strides.append([start, start + basis.size, basis.steps[1]])
        start += basis.size
    return columns, values, strides, ends[1:] + ends[-1:]
