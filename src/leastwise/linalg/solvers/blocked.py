"""A mixed model's penalized least squares by one blocked Cholesky factor (Bates, Mächler, Bolker and Walker 2015).

Minimizes |y - X beta - Z Lambda u|² + |u|². Lambda repeats a small lower triangular root for each level of each set.
The levels of the first set share no row, so its block is block diagonal and is eliminated by its Schur complement.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy

from leastwise.records import Record


class MixedSums(Record, frozen=True):
    """The cross-products of the first set's columns Z1, the other sets' Z2, and the dense columns X, which end with y.

    `diagonal` is Z1'Z1 as levels by effects by effects. The columns of a Z go by level and then by effect.
    """

    diagonal: np.ndarray
    first_others: "scipy.sparse.csr_array"
    first_dense: np.ndarray
    others: np.ndarray
    others_dense: np.ndarray
    dense: np.ndarray


class FirstEliminated:
    """The equations once the first set, with this `root`, is solved for. `covariances` are its levels' own."""

    def __init__(self, sums: MixedSums, root: np.ndarray) -> None:
        self.sums = sums
        system = np.eye(len(root)) + root.T @ sums.diagonal @ root
        is_scalar = len(root) == 1
        self.log_det = float(np.log(system).sum() if is_scalar else np.linalg.slogdet(system)[1].sum())
        self._inverse = 1 / system if is_scalar else np.linalg.inv(system)
        self._root = root
        self.covariances = root @ self._inverse @ root.T
        halves = np.sqrt(self._inverse) if is_scalar else np.linalg.cholesky(self._inverse).swapaxes(1, 2)
        white = _by_blocks(halves @ root.T, sums.first_dense)
        self.dense = sums.dense - white.T @ white
        levels = np.arange(len(system) + 1)
        self.on_others = sums.first_others
        self.others = sums.others
        self.others_dense = sums.others_dense
        if len(sums.others):
            self.on_others = scipy.sparse.bsr_array((self.covariances, levels[:-1], levels)).tocsr() @ sums.first_others
            self.others = sums.others - (sums.first_others.T.tocsr() @ self.on_others).toarray()
            self.others_dense = sums.others_dense - self.on_others.T @ sums.first_dense

    def spherical(self, sums: np.ndarray) -> np.ndarray:
        """u as levels by effects, given Z1' times the weighted residuals of all else."""
        return (self._inverse @ (sums.reshape(len(self._inverse), -1) @ self._root)[:, :, None])[:, :, 0]


class BlockedFactor:
    """The equations once all sets are solved for. The others have these `roots` and so many `levels`.

    `dense` is then X' inverse(V) X, the Gram matrix of generalized least squares.
    """

    def __init__(self, first: FirstEliminated, roots: Sequence[np.ndarray], levels: Sequence[int]) -> None:
        self.first = first
        self._roots = roots
        ends = np.cumsum([0, *(len(root) * count for root, count in zip(roots, levels))]).tolist()
        self._places = [*map(slice, ends, ends[1:])]
        system = self._scaled_both_ways(first.others)
        system.flat[:: len(system) + 1] += 1
        self._cholesky = scipy.linalg.cholesky(system.T, overwrite_a=True, check_finite=False)
        self._half = scipy.linalg.solve_triangular(
            self._cholesky, self._scaled(first.others_dense), trans="T", check_finite=False
        )
        self.log_det = first.log_det + 2 * float(np.log(np.diag(self._cholesky)).sum())
        self.dense = first.dense - self._half.T @ self._half

    def _scaled(self, matrix: np.ndarray, *, back: bool = False) -> np.ndarray:
        """Lambda' times a matrix whose rows are the other sets' columns, or going `back`, Lambda times it."""
        out = np.empty(matrix.shape)
        for root, place in zip(self._roots, self._places):
            if len(root) == 1:
                np.multiply(matrix[place], root[0, 0], out=out[place])
            else:
                out[place] = _by_blocks(root if back else root.T, matrix[place])
        return out

    def _scaled_both_ways(self, matrix: np.ndarray, *, back: bool = False) -> np.ndarray:
        half = self._scaled(matrix, back=back)
        if any(len(root) > 1 for root in self._roots):
            return self._scaled(half.T, back=back)
        half *= self._scaled(np.ones((len(half), 1))).T
        return half

    def spherical(self, weights: np.ndarray) -> list[np.ndarray]:
        """Each set's u as levels by effects, where the residual of the fixed part is the dense columns @ `weights`."""
        sums = self.first.sums
        others = scipy.linalg.solve_triangular(self._cholesky, self._half @ weights, check_finite=False)
        left = sums.first_dense @ weights - sums.first_others @ self._scaled(others[:, None], back=True)[:, 0]
        by_set = (others[place].reshape(-1, len(root)) for root, place in zip(self._roots, self._places))
        return [self.first.spherical(left), *by_set]

    @cached_property
    def others_covariance(self) -> np.ndarray:
        """Of the other sets' effects, given the fixed coefficients and over the dispersion."""
        if not len(self._cholesky):
            return self._cholesky
        upper = scipy.linalg.lapack.dpotri(self._cholesky)[0]
        return self._scaled_both_ways(upper + np.triu(upper, 1).T, back=True)

    @cached_property
    def across(self) -> np.ndarray:
        """The covariance of the first set's effects with the others'."""
        return -(self.first.on_others @ self.others_covariance)

    @cached_property
    def covariances(self) -> list[np.ndarray]:
        """For each set, its levels' conditional covariances."""
        first = self.first.covariances.copy()
        size = first.shape[1]
        for a, b in np.ndindex(size, size) if self._roots else ():
            first[:, a, b] -= self.first.on_others[a::size].multiply(self.across[b::size]).sum(axis=1)
        others = []
        for root, place in zip(self._roots, self._places):
            at = np.arange(place.start, place.stop).reshape(-1, len(root))
            others.append(self.others_covariance[at[:, :, None], at[:, None]])
        return [first, *others]


def _by_blocks(blocks: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """A block diagonal matrix times this one. There is one block for all levels, or one for each."""
    size = blocks.shape[-1]
    if size == 1:
        return blocks.reshape(-1, 1) * matrix
    return (blocks @ matrix.reshape(-1, size, matrix.shape[1])).reshape(matrix.shape)
