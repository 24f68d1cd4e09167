"""The summary: weighted cross-products of the shifted [1, X, y], which merge by addition."""

from collections.abc import Hashable, Sequence
from functools import cached_property

import numpy as np
from msgspec import field
from msgspec.structs import replace

from leastwise.core.block import Block, Layout
from leastwise.core.wide import EXACT_TERMS, SLICES, Wide, joined, sliced, sliced_product
from leastwise.records import MutableRecord

_NO_LEVELS, _NO_COUNTS = np.empty(0, np.intp), np.empty(0)


class Summary(MutableRecord):
    """The cross-products have the ones first and the target last, each column less its `shift`.

    `lines` are their rows, but for those of any `levels`: columns that share no row, and so add only their `counts` to
    the diagonal. `low` makes the lines extended. `rows` counts repeated rows as often as they repeat.
    """

    lines: np.ndarray
    shift: np.ndarray
    rows: float
    low: np.ndarray | None = None
    levels: np.ndarray = field(default_factory=lambda: _NO_LEVELS)
    counts: np.ndarray = field(default_factory=lambda: _NO_COUNTS)

    def __add__(self, other: "Summary") -> "Summary":
        if len(self.levels) != len(other.levels):
            return self.with_lines_for(self.levels) + other.with_lines_for(other.levels)
        rows, counts = self.rows + other.rows, self.counts + other.counts
        if self.low is None:
            return Summary(self.lines + other.lines, self.shift, rows, None, self.levels, counts)
        total = Wide(self.lines, self.low) + Wide(other.lines, other.low)
        return Summary(total.high, self.shift, rows, total.low, self.levels, counts)

    def __mul__(self, times: float) -> "Summary":
        low = None if self.low is None else self.low * times
        return replace(self, lines=self.lines * times, rows=self.rows * times, low=low, counts=self.counts * times)

    def __sub__(self, other: "Summary") -> "Summary":
        return self + other * -1.0

    @property
    def width(self) -> int:
        """The number of model columns, the ones included and the target not."""
        return self.lines.shape[1] - 1

    @property
    def weight(self) -> float:
        return float(self.lines[0, 0])

    @cached_property
    def solved(self) -> dict[Hashable, object]:
        """What `core.solve.solve` has found."""
        return {}

    @cached_property
    def lined(self) -> np.ndarray:
        """The column of each line."""
        every = np.arange(self.width + 1)
        return np.delete(every, self.levels) if len(self.levels) else every

    @cached_property
    def gram(self) -> np.ndarray:
        """The cross-products written out. With `levels` that is large, and the methods below do without it."""
        if not len(self.levels):
            return self.lines
        out = np.zeros((self.width + 1,) * 2)
        out[:, self.lined], out[self.lined], out[self.levels, self.levels] = self.lines.T, self.lines, self.counts
        return out

    @cached_property
    def diagonal(self) -> np.ndarray:
        if not len(self.levels):
            return self.lines.diagonal()
        out = np.empty(self.width + 1)
        out[self.lined], out[self.levels] = self.lines[np.arange(len(self.lines)), self.lined], self.counts
        return out

    @cached_property
    def means(self) -> np.ndarray:
        """The average shifted row."""
        return self.lines[0] / self.weight

    @cached_property
    def squares(self) -> np.ndarray:
        """Each column's sum of squares about its mean."""
        return np.maximum(self.diagonal - self.lines[0] * self.means, 0.0)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """gram @ vectors. Those without an entry for the target are multiplied by the model columns' part."""
        lines = self.lines[: len(vectors) - len(self.levels), : len(vectors)]
        if not len(self.levels):
            return lines @ vectors
        lined, out = self.lined[: len(lines)], np.empty(vectors.shape)
        out[lined] = lines @ vectors
        out[self.levels] = lines[:, self.levels].T @ vectors[lined] + (vectors[self.levels].T * self.counts).T
        return out

    def variation(self, columns: np.ndarray, beta: np.ndarray) -> float:
        """The sum of squares of these columns times `beta`, about its mean."""
        if not len(self.levels):
            return float(np.vdot(beta, self.centred(columns) @ beta))
        about_mean = np.concatenate([[-self.means[columns] @ beta], beta])
        return float(np.vdot(about_mean, self.take(np.append(0, columns)).times(about_mean)))

    def centred(self, columns: np.ndarray) -> np.ndarray:
        """Cross-products about the means."""
        return self._part(self.lines, columns, columns) - np.outer(self.lines[0, columns], self.means[columns])

    def about_means(self, columns: int) -> "Summary":
        """The summary, in doubles, in which the first so many columns but the ones are shifted by their means."""
        return self.shifted(self.shift + self.means * np.isin(np.arange(self.width + 1), range(1, columns)))

    def shifted(self, shift: np.ndarray) -> "Summary":
        turn = np.eye(self.width + 1)
        turn[0] -= shift - self.shift
        return Summary(turn.T @ self.gram @ turn, shift, self.rows)

    def without_spread(self, columns: np.ndarray) -> "Summary":
        """The summary with these model columns as zeros, or the target as its mean."""
        if not len(columns):
            return self
        kept = ~np.isin(np.arange(len(self.gram)), columns)
        gram, low = (None if part is None else part * np.outer(kept, kept) for part in (self.gram, self.low))
        assert gram is not None
        return Summary(gram, self.shift + np.eye(len(kept))[-1] * self.means * ~kept, self.rows, low)

    def take(self, columns: Sequence[int] | np.ndarray) -> "Summary":
        """The summary of these columns, which begin with 0, and the target."""
        if np.array_equal(columns, np.arange(self.width)):
            return self
        return self._arranged(np.append(columns, -1).astype(np.intp), self.levels)

    def with_lines_for(self, levels: np.ndarray) -> "Summary":
        """The same summary, in which these levels are columns like any other."""
        return self._arranged(np.arange(self.width + 1), np.setdiff1d(self.levels, levels))

    def _arranged(self, columns: np.ndarray, levels: np.ndarray) -> "Summary":
        apart = np.zeros(self.width + 1, bool)
        apart[levels] = True
        apart = apart[columns]
        lines, counts = self._part(self.lines, columns[~apart], columns), self.diagonal[columns[apart]]
        low = None if self.low is None else self._part(self.low, columns[~apart], columns)
        return Summary(lines, self.shift[columns], self.rows, low, np.flatnonzero(apart), counts)

    def _part(self, lines: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Some rows and columns of the square matrix that `lines` or `low` stands for."""
        if not len(self.levels):
            return lines[rows[:, None], columns]
        line_of, row_of = np.full((2, self.width + 1), -1)
        line_of[self.lined] = np.arange(len(lines))
        own, held = np.flatnonzero(line_of[rows] < 0), np.flatnonzero(line_of[rows] >= 0)
        out, beside = np.zeros((len(rows), len(columns))), np.flatnonzero(line_of[columns] >= 0)
        out[held], row_of[rows[own]] = lines[line_of[rows[held], None], columns], own
        out[own[:, None], beside] = lines[line_of[columns[beside]], rows[own, None]]
        # A dummy's square is itself, so the line of the ones has the diagonal.
        same = np.flatnonzero(row_of[columns] >= 0)
        out[row_of[columns[same]], same] = lines[0, columns[same]]
        return out


def total(summaries: Sequence[Summary], without: Sequence[int] = ()) -> Summary:
    """The sum of fold summaries. Adding the folds that stay keeps zeros exact, where subtracting would not."""
    first, *rest = (summary for fold, summary in enumerate(summaries) if fold not in without)
    return sum(rest, first)


def summarize(block: Block, weights: np.ndarray | None, shift: np.ndarray, rows: float) -> Summary:
    """The summary of one block, in the precision that the block has."""
    if block.low is None:
        return _in_doubles(block, weights, shift, rows)
    wide, levels = _wide_cross(block, weights), block.layout.levels
    return Summary(wide.high, shift, rows, wide.low, levels, wide.high[0, levels])


def cross(block: Block, weights: np.ndarray | None) -> np.ndarray:
    """[X, y].T @ ([X, y] * weights) in doubles."""
    return _in_doubles(block, weights, _NO_COUNTS, 0.0).gram


def _in_doubles(block: Block, weights: np.ndarray | None, shift: np.ndarray, rows: float) -> Summary:
    root, (lines, counts) = None if weights is None else np.sqrt(weights), _counts(block, weights)
    values = block.values if root is None else block.values * root
    lines = _assembled(block.layout, values @ values.T, block.level_sums(values, root), lines)
    return Summary(lines, shift, rows, None, block.layout.levels, counts)


def _wide_cross(block: Block, weights: np.ndarray | None) -> Wide:
    lines = len(block.values)
    dense, sums = Wide(np.zeros((lines, lines))), Wide(np.zeros((len(block.layout.coded), lines)))
    # Narrow blocks go in pieces that stay in the cache; wide ones in the largest that is still exact.
    step = 2048 if lines < 100 else EXACT_TERMS
    for start in range(0, len(block), step):
        piece = block.take(slice(start, start + step))
        values = Wide(piece.values, piece.low)
        right = sliced(values)
        left = right if weights is None else sliced(values * weights[start : start + step])
        dense += sliced_product(left, right)
        sums += joined(np.split(piece.level_sums(left), SLICES, axis=1))
    if weights is None or not len(block):
        high = _counts(block, None)[0]
        low = np.zeros_like(high)
    else:
        counts = joined([_counts(block, part)[0] for part in sliced(Wide(weights[None]))])
        high, low = counts.high, counts.low
    layout = block.layout
    return Wide(_assembled(layout, dense.high, sums.high, high), _assembled(layout, dense.low, sums.low, low))


def _counts(block: Block, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    size = block.layout.width + 1
    out = np.zeros((size - len(block.layout.levels), size))
    return out, block.level_counts(weights, out)


def _assembled(layout: Layout, dense: np.ndarray, sums: np.ndarray, out: np.ndarray) -> np.ndarray:
    if not layout.packs:
        return dense
    columns, apart = np.append(layout.dense, layout.width), len(layout.levels)
    lines = layout.lines(columns)[:, None]
    out[lines, columns], out[lines, layout.coded] = dense, sums.T
    out[layout.lines(layout.coded[apart:])[:, None], columns] = sums[apart:]
    return out
