"""Covariances, always held as a factor F with covariance F F': leverage, sandwiches, Wald tests and VIFs."""

import math
from functools import cached_property

import numpy as np

from leastwise.core.block import Block, Layout
from leastwise.core.solve import Solution, solve
from leastwise.core.summary import Summary

# A row this close to leverage 1 has a coefficient to itself, and its residual says nothing.
ALONE = 1e-9


class Whitener:
    """Works with the rows x @ F of a block without expanding its dummies.

    F is rotated so that the dense columns reach only as many directions as there are of them. In those directions a
    row is computed; in all others it depends on its levels alone, and its length is looked up.
    """

    def __init__(self, layout: Layout, factor: np.ndarray) -> None:
        self.layout, self.factor = layout, factor
        if layout.packs:
            self._basis = np.linalg.qr(factor[layout.dense].T)[0]
            self._reach = factor @ self._basis
        else:
            self._reach = factor

    @cached_property
    def _rest(self) -> np.ndarray:
        rest = self.factor - self._reach @ self._basis.T
        rest[self.layout.dense] = 0.0
        return rest

    @cached_property
    def _tables(self) -> list[tuple[int, int, np.ndarray]]:
        packs, inner = self.layout.packs, self._rest @ self._rest.T
        tables = []
        for i, pack in enumerate(packs):
            for j, other in enumerate(packs[: i + 1]):
                table = pack.to_cells(other.to_cells(inner[other.pair(pack)]).T)
                tables.append((i, j, np.diag(table).copy() if i == j else 2 * table.ravel()))
        return tables

    def whiten(self, block: Block) -> Block:
        """The block with uncorrelated dense columns, so that sums over it lose no digits."""
        lines = block.times(self._padded).T if block.codes else self._padded.T @ block.values[:-1]
        return Block(self.layout, lines, block.codes)

    @cached_property
    def _padded(self) -> np.ndarray:
        return np.pad(self._reach, ((0, 0), (0, 1)))

    def squares(self, white: Block) -> np.ndarray:
        """|x @ F|² for each row of a whitened block."""
        out = np.einsum("ij,ij->j", white.values, white.values)
        for i, j, table in self._tables if white.codes else ():
            out += table.take(
                white.codes[i] if i == j else white.codes[i] * self.layout.packs[j].cells + white.codes[j]
            )
        return out

    def unwhitening(self) -> np.ndarray:
        """The matrix W with x @ F = whitened row @ W."""
        if not self.layout.packs:
            return np.eye(len(self.factor))
        out = self._rest.copy()
        out[self.layout.dense] = self._basis.T
        return out


def apart_from(lone: np.ndarray, meat: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """A meat with nothing along `lone`. Two-way clusters leave it negative there, and clipping would spread that."""
    values, vectors = np.linalg.eigh(turn.T @ lone @ turn)
    rest = vectors[:, values < 1e-8 * values[-1]]
    onto = np.linalg.pinv(turn.T) @ rest @ rest.T @ turn.T
    return onto @ meat @ onto.T


def sandwich(solution: Solution, whitener: Whitener, meat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The triangular factor of bread x meat x bread, and its row for the unshifted intercept."""
    live = np.flatnonzero(solution.live)
    turn = whitener.unwhitening()[:, live]
    # Reversing the order turns a lower factor into an upper one.
    root = _clipped_root((turn.T @ meat @ turn)[::-1, ::-1])[::-1, ::-1]
    factor, intercept = np.zeros_like(solution.factor), np.zeros(len(solution.live))
    factor[:, live], intercept[live] = solution.factor[:, live] @ root, solution.intercept_factor[live] @ root
    return factor, intercept


def _clipped_root(matrix: np.ndarray) -> np.ndarray:
    """The lower triangular L with L L' = matrix, and nothing in the directions where that holds only rounding."""
    try:
        root = np.linalg.cholesky(matrix)
        # Rounding can let a singular matrix pass, and a Wald test would then divide by it.
        if np.diag(root).min(initial=np.inf) ** 2 > 1e-10 * np.diag(matrix).max(initial=0.0):
            return root
    except np.linalg.LinAlgError:
        pass
    values, vectors = np.linalg.eigh(matrix)
    return root_of(vectors * np.sqrt(np.where(values > 1e-14 * values[-1], values, 0.0)))


def root_of(lines: np.ndarray) -> np.ndarray:
    """The lower triangular L with L L' = lines @ lines.T, by QR where squaring would cost digits."""
    inner = lines @ lines.T
    try:
        root = np.linalg.cholesky(inner)
        if (np.diag(root) ** 2 > 1e-4 * np.diag(inner)).all():
            return root
    except np.linalg.LinAlgError:
        pass
    return np.transpose(np.linalg.qr(lines.T, mode="r"))


def wald(beta: np.ndarray, factor: np.ndarray, tested: np.ndarray, given: np.ndarray | None = None) -> float:
    """What `tested` adds to the Wald statistic of `given`, or NaN where their covariance is singular."""
    columns = tested if given is None else np.concatenate([given, tested])
    if len(columns) == 1:
        size = math.sqrt(factor[columns[0]] @ factor[columns[0]])
        return float(np.square(beta[columns[0]] / size)) if size and len(tested) else np.nan
    lines = _lines(factor, columns)
    sizes = np.sqrt(np.einsum("ij,ij->i", lines, lines))
    if not len(tested) or not sizes.all():
        return np.nan
    root = root_of(lines / sizes[:, None])
    if np.abs(np.diag(root)).min() < 1e-13:
        return np.nan
    scores = _forward(root, beta[columns] / sizes)[len(columns) - len(tested) :]
    return float(scores @ scores)


def _lines(factor: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Rows of an upper triangular factor, without the zeros that they all begin with."""
    return factor[columns, columns.min(initial=len(factor)) :]


def _forward(lower: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Solve a lower triangular system in blocks. numpy would factor it again, and scipy.linalg is slow to import."""
    out = values.copy()
    for start in range(0, len(out), 64):
        part = slice(start, start + 64)
        out[part] = np.linalg.solve(lower[part, part], out[part] - lower[part, :start] @ out[:start])
    return out


def inflations(summary: Summary, solution: Solution, groups: list[np.ndarray]) -> np.ndarray:
    """GVIF^(1/df) of each group of live columns: det(C_gg) det(inverse(C)_gg) for the centred cross-products C."""
    single = summary.squares[:-1] * np.einsum("ij,ij->i", solution.factor, solution.factor)
    out = np.full(len(groups), np.nan)
    for index, group in enumerate(groups):
        if len(group) == 1:
            out[index] = single[group[0]]
        elif len(group):
            inverse = 2 * np.log(np.abs(np.diag(root_of(_lines(solution.factor, group))))).sum()
            out[index] = np.exp((inverse + centred_log_det(summary, group)) / len(group))
    return np.maximum(out, 1.0)


def centred_log_det(summary: Summary, columns: np.ndarray) -> float:
    """log det of the columns' centred cross-products."""
    if len(columns) == 1:
        return float(np.log(max(summary.squares[columns[0]], 1e-300)))
    if summary.low is None:
        return float(np.linalg.slogdet(summary.centred(columns))[1])
    alone = solve(summary.take(np.append(0, columns)), np.ones(len(columns) + 1, bool))
    return alone.log_det - float(np.log(summary.weight))
