"""Rows of a curved model's matrix, whose pieces are summed without being expanded.

A row touches one cell of a category, the two knots on either side of a number, and up to four cells of a pair.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_CACHED_CELLS, _CROSSED_ROWS, _BINS = 2**19, 16_000, 4_096
_SMALL_PRODUCTS = 8e6


@dataclass(frozen=True)
class Placed:
    """Where rows fall among `size` cells: row i has `shares[k, i]` in cell `first[i] + steps[k]`."""

    size: int
    first: np.ndarray
    shares: np.ndarray
    steps: tuple[int, ...] = (0,)

    @classmethod
    def coded(cls, size: int, codes: np.ndarray) -> "Placed":
        return cls(size, codes.astype(np.intp), np.ones((1, len(codes))))

    @classmethod
    def between(cls, knots: np.ndarray, values: np.ndarray) -> "Placed":
        """Straight pieces between two or more rising knots, flat beyond the ends."""
        values, widths, shares = values.clip(knots[0], knots[-1]), np.diff(knots), np.empty((2, len(values)))
        first = _pieces(knots, values) if len(values) > _BINS else knots[1:-1].searchsorted(values, "right")
        np.divide(values - knots.take(first), widths.take(first), out=shares[1])
        np.subtract(1.0, shares[1], out=shares[0])
        return cls(len(knots), first, shares, (0, 1))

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


def _pieces(knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The piece that each value lies in. Even bins tell it for most values, several times as fast as a search."""
    inner, scale = knots[1:-1], _BINS / (knots[-1] - knots[0])
    taken = ((inner - knots[0]) * scale).astype(np.intp)
    by_bin = taken.searchsorted(np.arange(_BINS + 1))
    by_bin[taken] = -1
    with np.errstate(invalid="ignore"):
        first = by_bin.take(((values - knots[0]) * scale).astype(np.intp), mode="clip")
    unsure = np.flatnonzero(first < 0)
    first[unsure] = inner.searchsorted(values[unsure], "right")
    return first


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
        return self.matrix @ beta if beta.ndim > 1 else self.each(beta).sum(axis=0)

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """X.T @ weights."""
        return np.concatenate([part.sums(weights) for part in self.placed])

    def sums_by(self, lines: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        """X.T @ line within each of `count` groups: lines by groups by cells."""
        from scipy.sparse import csc_array

        members = (csc_array((line, groups, np.arange(len(self) + 1)), shape=(count, len(self))) for line in lines)
        return np.array([(each @ self.matrix).toarray() for each in members])

    def variances(self, factor: np.ndarray | None, alone: np.ndarray | None) -> np.ndarray:
        """Of X @ beta, where beta has the covariance `factor @ factor.T + diag(alone)`."""
        assert factor is not None and alone is not None
        out, step = self.matrix.power(2) @ alone, max(_CACHED_CELLS // factor.shape[1], 1)
        for at in range(0, len(self), step):
            whitened = self.matrix[at : at + step] @ factor
            out[at : at + step] += np.einsum("ij,ij->i", whitened, whitened)
        return out

    @cached_property
    def matrix(self) -> "csr_array":
        from scipy.sparse import csr_array

        cells = [part.first + (at + step) for part, at in zip(self.placed, self.starts) for step in part.steps]
        shares = np.concatenate([part.shares for part in self.placed]).T.ravel()
        ends = np.arange(0, len(shares) + 1, len(cells), dtype=np.int32)
        return csr_array((shares, np.array(cells, np.int32).T.ravel(), ends), shape=(len(self), self.width))

    def cross(self, weights: np.ndarray, target: np.ndarray) -> Cross:
        if self._expanded is not None:
            lines = np.vstack([self._expanded, target]) * np.sqrt(weights)
            return Cross(lines @ lines.T, np.zeros((0, self.width + 1)), np.zeros(0))
        dense, weighted = self.width - self.lone, weights * target
        gram, beside = np.zeros((dense + 1, dense + 1)), np.zeros((self.lone, dense + 1))
        step = len(self) // (len(self) // _CROSSED_ROWS + 1) + 1
        for rows in (slice(at, at + step) for at in range(0, len(self), step)):
            (self if step >= len(self) else self.take(rows))._add_crossed(weights[rows], gram, beside)
        gram[-1, :-1], beside[:, -1] = np.split(self.sums(weighted), [dense])
        gram[-1, -1] = weighted @ target
        np.copyto(gram, gram.T, where=~np.tri(dense + 1, dtype=bool))
        return Cross(gram, beside, self.placed[-1].sums(weights) if self.lone else np.zeros(0))

    @cached_property
    def _expanded(self) -> np.ndarray | None:
        """X.T itself, where it is so small that setting up the sparse products would take longer."""
        if self.lone or len(self) * self.width**2 > _SMALL_PRODUCTS * len(self.placed):
            return None
        lines, rows = np.zeros((self.width, len(self))), np.arange(len(self))
        for part, start in zip(self.placed, self.starts):
            lines[part.first + (start + np.array(part.steps))[:, None], rows] = part.shares
        return lines

    def _add_crossed(self, weights: np.ndarray, gram: np.ndarray, beside: np.ndarray) -> None:
        """Each part is crossed with those before it in one sparse product, whose rows are pairs of cells."""
        from scipy.sparse import coo_array

        (cells, shares, strides, ends), dense = self._lanes, self.width - self.lone
        rows = np.tile(np.arange(len(self), dtype=np.int32), len(cells))
        for part, start, lanes in zip(self.placed, self.starts, ends):
            width = min(start + part.size, dense)
            joint = (cells[:lanes] + (part.first * width).astype(np.int32)).ravel()
            others = coo_array((shares[:lanes].ravel(), (joint, rows[: len(joint)])), (part.size * width, len(self)))
            tables = (others @ (part.shares * weights).T.astype(complex, "C")).reshape(part.size, width, -1)
            out = beside if start == dense else gram[start:width]
            for at, offset in enumerate(part.steps):
                table = tables[: part.size - offset, :, at]
                out[offset:, :width] += table.real
                for low, high, stride in (run for run in strides if run[0] < width):
                    out[offset:, low + stride : min(high, width)] += table.imag[:, low : min(high, width) - stride]

    @cached_property
    def _lanes(self) -> tuple[np.ndarray, np.ndarray, list[list[int]], list[int]]:
        """The parts but a lone one, with two of a row's shares as one complex number, which halves the additions.

        Each lane has the rows' cells and their shares. For each run of cells, the `strides` say how much further on
        the imaginary share belongs. Last is where each part's lanes end.
        """
        dense = self.placed[: len(self.placed) - bool(self.lone)]
        ends = np.cumsum([(len(part.steps) + 1) // 2 for part in dense]).tolist()
        cells, shares = np.empty((ends[-1], len(self)), np.int32), np.zeros((ends[-1], len(self)), complex)
        strides: list[list[int]] = []
        for part, start, end in zip(dense, self.starts, ends):
            lanes = slice(end - (len(part.steps) + 1) // 2, end)
            cells[lanes], shares.real[lanes] = part.first + start + np.array(part.steps[::2])[:, None], part.shares[::2]
            if len(part.steps) > 1:
                shares.imag[lanes] = part.shares[1::2]
                if strides and strides[-1][2] == part.steps[1]:
                    strides[-1][1] = start + part.size
                else:
                    strides.append([start, start + part.size, part.steps[1]])
        return cells, shares, strides, ends + ends[-1:]
