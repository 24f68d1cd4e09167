"""The Gram matrix: weighted cross-products of the shifted [1, X, y], which merge by addition."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
from msgspec import field
from msgspec.structs import replace

from leastwise.linalg.double_double import EXACT_TERMS, SLICES, DoubleDouble, joined, sliced, sliced_product
from leastwise.linalg.model_matrix import Layout, ModelMatrix
from leastwise.records import MutableRecord

_NO_LEVELS = np.empty(0, np.intp)
_NO_COUNTS = np.empty(0)


class Gram(MutableRecord):
    """The cross-products have the ones first and the target last, each column less its `shift`.

    `entries` are their rows, but for those of any `levels`: columns that share no row, and so add only their `counts`
    to the diagonal. `low` makes the lines extended. `rows` counts repeated rows as often as they repeat.
    """

    entries: np.ndarray
    shift: np.ndarray
    rows: float
    low: np.ndarray | None = None
    levels: np.ndarray = field(default_factory=lambda: _NO_LEVELS)
    counts: np.ndarray = field(default_factory=lambda: _NO_COUNTS)

    def __add__(self, other: "Gram") -> "Gram":
        if len(self.levels) != len(other.levels):
            return self.with_rows_stored(self.levels) + other.with_rows_stored(other.levels)
        rows = self.rows + other.rows
        counts = self.counts + other.counts
        if self.low is None:
            return Gram(self.entries + other.entries, self.shift, rows, None, self.levels, counts)
        total = DoubleDouble(self.entries, self.low) + DoubleDouble(other.entries, other.low)
        return Gram(total.high, self.shift, rows, total.low, self.levels, counts)

    def __mul__(self, times: float) -> "Gram":
        low = None if self.low is None else self.low * times
        return replace(self, entries=self.entries * times, rows=self.rows * times, low=low, counts=self.counts * times)

    def __sub__(self, other: "Gram") -> "Gram":
        return self + other * -1.0

    @property
    def width(self) -> int:
        """The number of model columns, the ones included and the target not."""
        return self.entries.shape[1] - 1

    @property
    def weight(self) -> float:
        return float(self.entries[0, 0])

    @cached_property
    def solved(self) -> dict[Hashable, object]:
        """What `linalg.solve.solve` has found."""
        return {}

    @cached_property
    def stored(self) -> np.ndarray:
        """The column of each line."""
        every = np.arange(self.width + 1)
        return np.delete(every, self.levels) if len(self.levels) else every

    @cached_property
    def matrix(self) -> np.ndarray:
        """The cross-products written out. With `levels` that is large, and the methods below do without it."""
        if not len(self.levels):
            return self.entries
        out = np.zeros((self.width + 1,) * 2)
        out[:, self.stored] = self.entries.T
        out[self.stored] = self.entries
        out[self.levels, self.levels] = self.counts
        return out

    @cached_property
    def diagonal(self) -> np.ndarray:
        if not len(self.levels):
            return self.entries.diagonal()
        out = np.empty(self.width + 1)
        out[self.stored] = self.entries[np.arange(len(self.entries)), self.stored]
        out[self.levels] = self.counts
        return out

    @cached_property
    def means(self) -> np.ndarray:
        """The average shifted row."""
        return self.entries[0] / self.weight

    @cached_property
    def squares(self) -> np.ndarray:
        """Each column's sum of squares about its mean."""
        return np.maximum(self.diagonal - self.entries[0] * self.means, 0.0)

    @property
    def deviations(self) -> np.ndarray:
        """Each column's weighted population standard deviation."""
        return np.sqrt(self.squares / self.weight)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """gram @ vectors. Those without an entry for the target are multiplied by the model columns' part."""
        entries = self.entries[: len(vectors) - len(self.levels), : len(vectors)]
        if not len(self.levels):
            return entries @ vectors
        stored = self.stored[: len(entries)]
        out = np.empty(vectors.shape)
        out[stored] = entries @ vectors
        out[self.levels] = entries[:, self.levels].T @ vectors[stored] + (vectors[self.levels].T * self.counts).T
        return out

    def variation(self, columns: np.ndarray, beta: np.ndarray) -> float:
        """The sum of squares of these columns times `beta`, about its mean."""
        if not len(self.levels):
            return float(np.vdot(beta, self.centred(columns) @ beta))
        about_mean = np.concatenate([[-self.means[columns] @ beta], beta])
        return float(np.vdot(about_mean, self.take(np.append(0, columns)).times(about_mean)))

    def centred(self, columns: np.ndarray) -> np.ndarray:
        """Cross-products about the means."""
        return self._part(self.entries, columns, columns) - np.outer(self.entries[0, columns], self.means[columns])

    def about_means(self, columns: int) -> "Gram":
        """The Gram matrix, in doubles, in which the first so many columns but the ones are shifted by their means."""
        return self.shifted(self.shift + self.means * np.isin(np.arange(self.width + 1), range(1, columns)))

    def shifted(self, shift: np.ndarray) -> "Gram":
        turn = np.eye(self.width + 1)
        turn[0] -= shift - self.shift
        return Gram(turn.T @ self.matrix @ turn, shift, self.rows)

    def without_spread(self, columns: np.ndarray) -> "Gram":
        """The Gram matrix with these model columns as zeros, or the target as its mean."""
        if not len(columns):
            return self
        kept = ~np.isin(np.arange(len(self.matrix)), columns)
        gram, low = (None if part is None else part * np.outer(kept, kept) for part in (self.matrix, self.low))
        assert gram is not None
        return Gram(gram, self.shift + np.eye(len(kept))[-1] * self.means * ~kept, self.rows, low)

    def take(self, columns: Sequence[int] | np.ndarray) -> "Gram":
        """The Gram matrix of these columns, which begin with 0, and the target."""
        if np.array_equal(columns, np.arange(self.width)):
            return self
        return self._arranged(np.append(columns, -1).astype(np.intp), self.levels)

    def with_rows_stored(self, levels: np.ndarray) -> "Gram":
        """The same Gram matrix, in which these levels are columns like any other."""
        return self._arranged(np.arange(self.width + 1), np.setdiff1d(self.levels, levels))

    def _arranged(self, columns: np.ndarray, levels: np.ndarray) -> "Gram":
        apart = np.zeros(self.width + 1, bool)
        apart[levels] = True
        apart = apart[columns]
        entries = self._part(self.entries, columns[~apart], columns)
        counts = self.diagonal[columns[apart]]
        low = None if self.low is None else self._part(self.low, columns[~apart], columns)
        return Gram(entries, self.shift[columns], self.rows, low, np.flatnonzero(apart), counts)

    def _part(self, entries: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Some rows and columns of the square matrix that `entries` or `low` stands for."""
        if not len(self.levels):
            return entries[rows[:, None], columns]
        entry_row, result_row = np.full((2, self.width + 1), -1)
        entry_row[self.stored] = np.arange(len(entries))
        own = np.flatnonzero(entry_row[rows] < 0)
        held = np.flatnonzero(entry_row[rows] >= 0)
        out = np.zeros((len(rows), len(columns)))
        beside = np.flatnonzero(entry_row[columns] >= 0)
        out[held] = entries[entry_row[rows[held], None], columns]
        result_row[rows[own]] = own
        out[own[:, None], beside] = entries[entry_row[columns[beside]], rows[own, None]]
        # A dummy's square is itself, so the line of the ones has the diagonal.
        same = np.flatnonzero(result_row[columns] >= 0)
        out[result_row[columns[same]], same] = entries[0, columns[same]]
        return out


def total(grams: Sequence[Gram], without: Sequence[int] = ()) -> Gram:
    """The sum of fold Gram matrices. Adding the folds that stay keeps zeros exact, where subtracting would not."""
    first, *rest = (gram for fold, gram in enumerate(grams) if fold not in without)
    return sum(rest, first)


def gram_of(block: ModelMatrix, weights: np.ndarray | None, shift: np.ndarray, rows: float) -> Gram:
    """The Gram matrix of one block, in the precision that the block has."""
    if block.low is None:
        return _in_doubles(block, weights, shift, rows)
    precise = _double_double_cross(block, weights)
    levels = block.layout.levels
    return Gram(precise.high, shift, rows, precise.low, levels, precise.high[0, levels])


def cross(block: ModelMatrix, weights: np.ndarray | None) -> np.ndarray:
    """X' W X in doubles, without the target."""
    return _in_doubles(block, weights, _NO_COUNTS, 0.0).matrix[:-1, :-1]


def _in_doubles(block: ModelMatrix, weights: np.ndarray | None, shift: np.ndarray, rows: float) -> Gram:
    if block.smooths:
        entries, counts = block.all_sparse.cross_products(
            np.ones(len(block)) if weights is None else weights, block.values[-1]
        )
        return Gram(entries, shift, rows, None, block.all_sparse.diagonal_columns, counts)
    root = None if weights is None else np.sqrt(weights)
    entries, counts = _counts(block, weights)
    values = block.values if root is None else block.values * root
    entries = _assembled(block.layout, values @ values.T, block.level_sums(values, root), entries)
    return Gram(entries, shift, rows, None, block.layout.levels, counts)


def _double_double_cross(block: ModelMatrix, weights: np.ndarray | None) -> DoubleDouble:
    size = len(block.values)
    dense = DoubleDouble(np.zeros((size, size)))
    sums = DoubleDouble(np.zeros((len(block.layout.coded), size)))
    # Narrow blocks go in pieces that stay in the cache; wide ones in the largest that is still exact.
    step = 2048 if size < 100 else EXACT_TERMS
    for start in range(0, len(block), step):
        piece = block.take(slice(start, start + step))
        values = DoubleDouble(piece.values, piece.low)
        right = sliced(values)
        left = right if weights is None else sliced(values * weights[start : start + step])
        dense += sliced_product(left, right)
        sums += joined(np.split(piece.level_sums(left), SLICES, axis=1))
    if weights is None or not len(block):
        high = _counts(block, None)[0]
        low = np.zeros_like(high)
    else:
        counts = joined([_counts(block, part)[0] for part in sliced(DoubleDouble(weights[None]))])
        high = counts.high
        low = counts.low
    layout = block.layout
    return DoubleDouble(_assembled(layout, dense.high, sums.high, high), _assembled(layout, dense.low, sums.low, low))


def _counts(block: ModelMatrix, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    size = block.layout.width + 1
    out = np.zeros((size - len(block.layout.levels), size))
    return out, block.level_counts(weights, out)


def _assembled(layout: Layout, dense: np.ndarray, sums: np.ndarray, out: np.ndarray) -> np.ndarray:
    if not layout.packs:
        return dense
    columns = np.append(layout.dense, layout.width)
    apart = len(layout.levels)
    at = layout.gram_rows(columns)[:, None]
    out[at, columns] = dense
    out[at, layout.coded] = sums.T
    out[layout.gram_rows(layout.coded[apart:])[:, None], columns] = sums[apart:]
    return out
