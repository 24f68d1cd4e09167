"""Rows of a curved model's matrix, in which no piece is ever expanded.

A row touches one cell of a category, the two knots on either side of a number, and up to four cells of a pair.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# So many rows' cells stay in the cache while every part is crossed with them.
_CACHED_CELLS = 2**16


@dataclass(frozen=True)
class Placed:
    """Where rows fall among `size` cells: row i has `shares[k, i]` in cell `first[i] + steps[k]`."""

    size: int
    first: np.ndarray
    shares: np.ndarray
    steps: tuple[int, ...] = (0,)

    @classmethod
    def coded(cls, size: int, codes: np.ndarray) -> "Placed":
        return cls(size, codes.astype(np.int32), np.ones((1, len(codes))))

    @classmethod
    def between(cls, knots: np.ndarray, values: np.ndarray) -> "Placed":
        """Straight pieces between two or more rising knots, flat beyond the ends."""
        at = np.interp(values, knots, np.arange(len(knots), dtype=float))
        first = np.minimum(at.astype(np.int32), len(knots) - 2)
        at -= first
        return cls(len(knots), first, np.array([1 - at, at]), (0, 1))

    def __mul__(self, other: "Placed") -> "Placed":
        """The cells of a pair, with the other's changing fastest."""
        shares = (self.shares[:, None] * other.shares).reshape(-1, len(self.first))
        steps = tuple(step * other.size + inner for step in self.steps for inner in other.steps)
        return Placed(self.size * other.size, self.first * other.size + other.first, shares, steps)

    def take(self, rows: np.ndarray | slice) -> "Placed":
        return Placed(self.size, self.first[rows], self.shares[:, rows], self.steps)

    def times(self, values: np.ndarray) -> np.ndarray:
        """Each row's value, from the cells' along the last axis."""
        out = values.take(self.first, axis=-1) * self.shares[0]
        for step, share in zip(self.steps[1:], self.shares[1:]):
            out += values[..., step:].take(self.first, axis=-1) * share
        return out

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """Each cell's share of the weights."""
        out = np.zeros(self.size)
        for step, share in zip(self.steps, self.shares):
            out[step:] += np.bincount(self.first, share * weights, self.size - step)
        return out


@dataclass(frozen=True)
class Cross:
    """Weighted cross-products of [X, y], which merge by addition.

    The `lone` last cells of X belong to one category, so among themselves they have only a `diagonal`. `gram` is of the
    other cells and y, and `beside` of the lone cells by those.
    """

    gram: np.ndarray
    beside: np.ndarray
    diagonal: np.ndarray

    def __add__(self, other: "Cross") -> "Cross":
        return Cross(self.gram + other.gram, self.beside + other.beside, self.diagonal + other.diagonal)

    def squares(self, beta: np.ndarray) -> float:
        """The weighted sum of squares of X @ beta."""
        dense, lone = np.split(beta, [len(self.gram) - 1])
        return float(
            dense @ self.gram[:-1, :-1] @ dense + lone @ (2 * self.beside[:, :-1] @ dense + self.diagonal * lone)
        )


class Pieces:
    """The cells of several parts side by side. The last `lone` cells, if any, are the last part's."""

    def __init__(self, parts: Sequence[Placed], lone: int = 0, offset: np.ndarray | float = 0.0) -> None:
        self.placed, self.lone, self.offset = list(parts), lone, offset
        self.starts = np.cumsum([0, *(part.size for part in parts)])
        self.width = int(self.starts[-1])

    def __len__(self) -> int:
        return len(self.placed[0].first)

    def take(self, rows: np.ndarray | slice) -> "Pieces":
        """These rows, without their offset."""
        return Pieces([part.take(rows) for part in self.placed], self.lone)

    def eta(self, beta: np.ndarray) -> np.ndarray:
        """The linear predictor: `times` with the offset."""
        return (self.times(beta).T + self.offset).T

    def each(self, beta: np.ndarray) -> np.ndarray:
        """X @ beta, with a line for each part."""
        return np.array([part.times(beta[at : at + part.size]) for part, at in zip(self.placed, self.starts)])

    def parts(self, beta: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """X @ beta split into a column for each owner. `owners` numbers each cell's, and -1 for the intercept."""
        out = np.zeros((owners.max() + 2, len(self)))
        for line, at in zip(self.each(beta), self.starts):
            out[owners[at]] += line
        return out[:-1].T

    def times(self, beta: np.ndarray) -> np.ndarray:
        """X @ beta, for a vector or for a matrix with a column for each model."""
        return self.matrix @ beta

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """X.T @ weights."""
        return weights @ self.matrix

    def sums_by(self, lines: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        """X.T @ line within each of `count` groups: lines by groups by cells."""
        from scipy.sparse import csc_array

        members = (csc_array((line, groups, np.arange(len(self) + 1)), shape=(count, len(self))) for line in lines)
        return np.array([(each @ self.matrix).toarray() for each in members])

    def variances(self, factor: np.ndarray | None, alone: np.ndarray | None) -> np.ndarray:
        """Of X @ beta, where beta has the covariance `factor @ factor.T + diag(alone)`."""
        assert factor is not None and alone is not None
        out, step = self.matrix.power(2) @ alone, max(_CACHED_CELLS * 8 // factor.shape[1], 1)
        for at in range(0, len(self), step):
            whitened = self.matrix[at : at + step] @ factor
            out[at : at + step] += np.einsum("ij,ij->i", whitened, whitened)
        return out

    @cached_property
    def matrix(self) -> "csr_array":
        from scipy.sparse import csr_array

        cells, shares = self._slots
        ends = np.arange(0, cells.size + 1, cells.shape[1], dtype=np.int32)
        return csr_array((shares.ravel(), cells.ravel(), ends), shape=(len(self), self.width))

    @cached_property
    def _slots(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows by the cells that they touch, and their shares in them."""
        cells = [part.first + np.int32(at + step) for part, at in zip(self.placed, self.starts) for step in part.steps]
        return np.array(cells).T.copy(), np.concatenate([part.shares for part in self.placed]).T.copy()

    def cross(self, weights: np.ndarray, target: np.ndarray) -> Cross:
        """Each part is crossed with those before it in one sparse product, whose rows are pairs of cells."""
        from scipy.sparse import csc_array

        cells, shares = self._slots
        dense = self.width - self.lone
        gram, beside, slots = np.zeros((dense + 1, dense + 1)), np.zeros((self.lone, dense + 1)), 0
        for part, start in zip(self.placed, self.starts):
            alone = start == dense
            slots += 0 if alone else len(part.steps)
            width = dense if alone else start + part.size
            weighted = (part.shares * weights).T
            sums = np.zeros((part.size * width, len(part.steps)))
            step = max(_CACHED_CELLS, 4 * sums.size) // slots
            for at in range(0, len(self), step):
                rows = slice(at, at + step)
                joint = cells[rows, :slots] + (part.first[rows] * np.int32(width))[:, None]
                ends = np.arange(0, joint.size + 1, slots, dtype=np.int32)
                others = csc_array((shares[rows, :slots].ravel(), joint.ravel(), ends), shape=(len(sums), len(joint)))
                sums += others @ weighted[rows]
            out = beside[:, :width] if alone else gram[start:width, :width]
            for offset, table in zip(part.steps, sums.T):
                out[offset:] += table.reshape(part.size, width)[: part.size - offset]
        with_target = self.sums(weights * target)
        gram[-1, :-1], beside[:, -1], gram[-1, -1] = with_target[:dense], with_target[dense:], weights @ target**2
        gram = np.tril(gram)
        gram += np.tril(gram, -1).T
        return Cross(gram, beside, self.placed[-1].sums(weights) if self.lone else np.zeros(0))
