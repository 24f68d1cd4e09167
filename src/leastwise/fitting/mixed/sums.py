"""The pass that gives a mixed model's cross-products."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import scipy

from leastwise.families.family import Family
from leastwise.language import N_
from leastwise.linalg.level_sums import LevelSums
from leastwise.linalg.merging import merge
from leastwise.linalg.solvers.blocked import MixedSums
from leastwise.passes.data import Data
from leastwise.recipe.filter import rows_by_fold
from leastwise.recipe.recipe import Rows
from leastwise.records import Record
from leastwise.terms.design import RandomEffects
from leastwise.terms.encoder import Encoder


class _Piece(NamedTuple):
    """`MixedSums` as they merge, with the first set's by level. The last three are None without other sets."""

    by_level: LevelSums
    dense: np.ndarray
    deviance: float
    others: np.ndarray | None = None
    others_dense: np.ndarray | None = None
    first_others: "_Sparse | None" = None


class Conditional(NamedTuple):
    """The effects' conditional covariance: within the first set's levels, across to the others, and among those."""

    first: np.ndarray
    across: np.ndarray
    others: np.ndarray


class MixedPass(Record, frozen=True):
    """The sums at the `encoder`'s random effects and at `beta`, which least squares does not need.

    The sets are taken in this `order`. The dense columns are the `live` model columns, then those that the first set's
    levels have in `unit_means`, then a column for the Laplace approximation, and last the working response.
    """

    family: Family
    encoder: Encoder
    order: Sequence[int]
    live: np.ndarray
    unit_means: np.ndarray
    beta: np.ndarray | None = None
    conditional: Conditional | None = None

    def __call__(self, rows: Rows) -> _Piece:
        encoder = self.encoder
        sets = [encoder.design.random[at] for at in self.order]
        codes = [rows.levels[each.name] for each in sets]
        columns = [encoder.random_columns(each, rows) for each in sets]
        block = encoder.with_target(rows)
        weights = rows.row_weights
        dense = np.zeros((len(self.live) + len(self.unit_means) + 2, len(rows)))
        dense[: len(self.live)] = (encoder.matrix(rows).T if block.codes else block.values)[self.live]
        dense[len(self.live) : -2] = self.unit_means.take(codes[0], axis=1)
        dense[-1] = block.values[-1]
        others = _sparse(sets[1:], codes[1:], columns[1:], len(rows))
        deviance = 0.0
        if self.beta is not None:
            eta = self.beta @ dense[:-2] + block.offset
            deviance = 2 * float(self.family.loss.value(eta, rows.y) @ weights)
            working, response = self.family.loss.working(eta, rows.y)
            weights = weights * working
            dense[-1] = response - encoder.offset(rows)
            if self.conditional:
                variances = _variances(self.conditional, codes[0], columns[0], others)
                dense[-2] = variances * self.family.loss.firth_adjustment(eta)
        weighted = dense * weights
        first = columns[0]
        lines = (left * right for left in first for right in (*(first * weights), *weighted))
        rooted = dense * np.sqrt(weights)
        piece = _Piece(LevelSums.of(codes[0], len(sets[0].rows) - 1, lines), rooted @ rooted.T, deviance)
        if len(sets) == 1:
            return piece
        heavy = (others * weights[:, None]).tocsr()
        return piece._replace(
            others=(others.T @ heavy).toarray(),
            others_dense=others.T @ weighted.T,
            first_others=_Sparse((_sparse(sets[:1], codes, columns, len(rows)).T @ heavy).tocsr()),
        )

    def over(self, data: Data) -> tuple[MixedSums, float]:
        """The sums over the training rows, and their deviance."""
        piece = data.reduce(N_("summing groups"), self.encoder, self)
        return self._assembled(piece), piece.deviance

    def without_each_fold(self, data: Data, folds: int) -> Iterator[MixedSums]:
        """The sums over the rows that train without each fold, from one pass."""
        by_fold = data.reduce(N_("summing groups"), self.encoder, partial(self._by_fold, folds, data.seed))
        for fold in range(folds):
            training = data.plan.training(np.arange(folds), fold, folds)
            yield self._assembled(reduce(merge, (by_fold[each] for each in training)))

    def _by_fold(self, folds: int, seed: int, rows: Rows) -> tuple[_Piece, ...]:
        return tuple(map(self, rows_by_fold(rows, folds, seed)))

    def _assembled(self, piece: _Piece) -> MixedSums:
        by_level, dense, _deviance, others, others_dense, first_others = piece
        size = len(self.encoder.design.random[self.order[0]].blocks)
        first = by_level.total().T.reshape(by_level.size, size, -1)
        return MixedSums(
            diagonal=first[:, :, :size].copy(),
            first_dense=first[:, :, size:].reshape(-1, len(dense)),
            first_others=first_others.matrix if first_others else scipy.sparse.csr_array((by_level.size * size, 0)),
            others=np.zeros((0, 0)) if others is None else others,
            others_dense=np.zeros((0, len(dense))) if others_dense is None else others_dense,
            dense=dense,
        )


class _Sparse(Record, frozen=True):
    """A sparse matrix that a pass can merge."""

    matrix: "scipy.sparse.csr_array"

    def __add__(self, other: "_Sparse") -> "_Sparse":
        return _Sparse(self.matrix + other.matrix)


def _sparse(
    sets: Sequence[RandomEffects], codes: Sequence[np.ndarray], columns: Sequence[np.ndarray], rows: int
) -> "scipy.sparse.csr_array":
    """The sets' Z."""
    starts = np.cumsum([0, *((len(each.rows) - 1) * len(each.blocks) for each in sets)])
    places = [
        start + own * len(lines) + at
        for start, own, lines in zip(starts[:-1], codes, columns)
        for at in range(len(lines))
    ]
    values = np.vstack([np.empty((0, rows)), *columns[: len(sets)]])
    entries = values.T.ravel(), np.array(places, np.intp).T.ravel(), np.arange(rows + 1) * len(places)
    return scipy.sparse.csr_array(entries, (rows, starts[-1]))


def _variances(
    conditional: Conditional, codes: np.ndarray, first: np.ndarray, others: "scipy.sparse.csr_array"
) -> np.ndarray:
    """The conditional variance of each row's sum of random effects."""
    variances = np.einsum("ai,iab,bi->i", first, conditional.first[codes], first)
    places = others.indices.reshape(len(codes), -1).T
    values = others.data.reshape(len(codes), -1).T
    for place, value in zip(places, values):
        variances += value * np.sum(conditional.others[place, places] * values, axis=0)
        variances += (
            2
            * value
            * np.sum(conditional.across[np.add.outer(range(len(first)), codes * len(first)), place] * first, axis=0)
        )
    return variances
