"""The summary: weighted cross-products of the shifted [1, X, y], which merge by addition."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from leastwise.core.block import Block, Layout
from leastwise.core.wide import EXACT_TERMS, SLICES, Wide, joined, sliced, sliced_product


@dataclass
class Summary:
    """`gram` has the ones first and the target last, each column less its `shift`.

    `low` makes it extended. `rows` counts repeated rows as often as they repeat. `solved` remembers solutions.
    """

    gram: np.ndarray
    shift: np.ndarray
    rows: float
    low: np.ndarray | None = None
    solved: dict[Hashable, object] = field(default_factory=dict)

    def __add__(self, other: "Summary") -> "Summary":
        if self.low is None:
            return Summary(self.gram + other.gram, self.shift, self.rows + other.rows)
        total = Wide(self.gram, self.low) + Wide(other.gram, other.low)
        return Summary(total.high, self.shift, self.rows + other.rows, total.low)

    def __sub__(self, other: "Summary") -> "Summary":
        return self + Summary(-other.gram, self.shift, -other.rows, None if other.low is None else -other.low)

    @property
    def width(self) -> int:
        """The number of model columns, the ones included and the target not."""
        return len(self.gram) - 1

    @property
    def weight(self) -> float:
        return float(self.gram[0, 0])

    @cached_property
    def means(self) -> np.ndarray:
        """The average shifted row."""
        return self.gram[0] / self.weight

    @cached_property
    def squares(self) -> np.ndarray:
        """Each column's sum of squares about its mean."""
        return np.maximum(np.diag(self.gram) - self.gram[0] * self.means, 0.0)

    def centred(self, columns: np.ndarray) -> np.ndarray:
        """Cross-products about the means."""
        return self.gram[np.ix_(columns, columns)] - np.outer(self.gram[0, columns], self.means[columns])

    def about_means(self, columns: int) -> "Summary":
        """The summary, in doubles, in which the first so many columns but the ones are shifted by their means."""
        return self.shifted(self.shift + self.means * np.isin(np.arange(len(self.gram)), range(1, columns)))

    def shifted(self, shift: np.ndarray) -> "Summary":
        turn = np.eye(len(self.gram))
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

    def take(self, columns: Sequence[int] | np.ndarray, target: int = -1) -> "Summary":
        """The summary of these columns, which begin with 0, and a target."""
        if target == -1 and np.array_equal(columns, np.arange(self.width)):
            return self
        kept = np.append(columns, target).astype(np.intp)
        index = np.ix_(kept, kept)
        return Summary(self.gram[index], self.shift[kept], self.rows, None if self.low is None else self.low[index])


def total(summaries: Sequence[Summary], without: Sequence[int] = ()) -> Summary:
    """The sum of fold summaries. Adding the folds that stay keeps zeros exact, where subtracting would not."""
    first, *rest = (summary for fold, summary in enumerate(summaries) if fold not in without)
    return sum(rest, first)


def summarize(block: Block, weights: np.ndarray | None, shift: np.ndarray, rows: float) -> Summary:
    """The summary of one block, in the precision that the block has."""
    if block.low is None:
        return Summary(cross(block, weights), shift, rows)
    wide = _wide_cross(block, weights)
    return Summary(wide.high, shift, rows, wide.low)


def cross(block: Block, weights: np.ndarray | None) -> np.ndarray:
    """[X, y].T @ ([X, y] * weights) in doubles."""
    root = None if weights is None else np.sqrt(weights)
    values = block.values if root is None else block.values * root
    return _assembled(block.layout, values @ values.T, block.level_sums(values, root), _counts(block, weights))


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
        high = _counts(block, None)
        low = np.zeros_like(high)
    else:
        counts = joined([_counts(block, part) for part in sliced(Wide(weights[None]))])
        high, low = counts.high, counts.low
    layout = block.layout
    return Wide(_assembled(layout, dense.high, sums.high, high), _assembled(layout, dense.low, sums.low, low))


def _counts(block: Block, weights: np.ndarray | None) -> np.ndarray:
    out = np.zeros((block.layout.width + 1,) * 2)
    block.level_counts(weights, out)
    return out


def _assembled(layout: Layout, dense: np.ndarray, sums: np.ndarray, out: np.ndarray) -> np.ndarray:
    if not layout.packs:
        return dense
    lines = np.append(layout.dense, layout.width)
    out[lines[:, None], lines] = dense
    out[layout.coded[:, None], lines] = sums
    out[lines[:, None], layout.coded] = sums.T
    return out
