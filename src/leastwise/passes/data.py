"""Passes over the training rows that every kind of model uses."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial, reduce
from typing import Literal, TypeVar

import numpy as np
from msgspec.structs import replace

from leastwise.language import _
from leastwise.linalg.gram import Gram, gram_of
from leastwise.linalg.merging import merge
from leastwise.linalg.model_matrix import ModelMatrix
from leastwise.linalg.weights import total_weight
from leastwise.passes.runner import Runner
from leastwise.recipe.filter import BatchSplit, Key, RowPlan, folds_of
from leastwise.recipe.groups import Grouping
from leastwise.recipe.imputation import incomplete
from leastwise.recipe.recipe import Recipe, Rows, concatenate
from leastwise.records import Record
from leastwise.stats.scores import weighted_sum
from leastwise.terms.encoder import Encoder
from leastwise.terms.fold_grams import FoldGrams
from leastwise.values.batch import Batch

T = TypeVar("T")
Part = Literal["train", "test"]
# A thousand groups may each hold this many at once.
_CELLS_AT_HAND = 25_000


class Data(Record, frozen=True):
    """The typed table, split into `train` and `test` rows."""

    runner: Runner
    plan: RowPlan
    train: int
    test: int
    seed: int

    def reduce(
        self, stage: str, encoder: Encoder, function: Callable[[Rows], T], part: Part = "train", most: int = 0
    ) -> T:
        """Merge what `function` gives for each piece of the rows, cleaned by the encoder's recipe.

        A piece has at `most` so many rows, or else as many as the encoder takes at once.
        """
        select = partial(self.plan.rows, recipe=encoder.recipe, test=part == "test")
        result = self.runner.run(stage, partial(_visit, select, most or encoder.block_rows, function))
        assert result is not None
        return result

    def reduce_incomplete(self, stage: str, encoder: Encoder, function: Callable[[Rows], T]) -> T:
        """The same for the training rows that have a gap, of which there must be some."""
        select = partial(_incomplete_rows, self.plan, encoder.recipe)
        return self.runner.run(stage, partial(_visit, select, encoder.block_rows, function))

    def run(self, stage: str, function: Callable[[Batch], T | None]) -> T:
        """Merge what `function` gives for each batch's training rows, typed and not cleaned."""
        return self.runner.run(stage, partial(_typed, self.plan, function))

    def grouped(self, groupings: Iterable[Grouping]) -> "Data":
        """The same data, whose rows have their levels in these."""
        return replace(self, plan=replace(self.plan, groupings=tuple(groupings)))

    def holding_out(self, marked: Callable[[Batch], np.ndarray]) -> "Data":
        """The data in which the marked training rows test."""
        return self._divided(marked, "test")

    def without(self, marked: Callable[[Batch], np.ndarray]) -> "Data":
        """The data in which the marked training rows play no part."""
        return self._divided(marked, None)

    def _divided(self, marked: Callable[[Batch], np.ndarray], part: Part | None) -> "Data":
        moved = self.runner.run(_("dividing rows"), partial(_moved, self.plan, marked, part))
        shares = {}
        start = 0
        for key, share in sorted(moved.items()):
            shares[key] = replace(share, start=start)
            start = start + share.train
        test = self.test + (self.train - start if part else 0)
        return replace(self, plan=replace(self.plan, shares=shares), train=start, test=test)

    def without_fold(self, fold: int, folds: int) -> "Data":
        """The same data, whose passes visit only the rows that train when this fold is held out."""
        return replace(self, plan=replace(self.plan, held=(fold, folds, self.seed)))

    def sample(self, recipe: Recipe, size: int) -> Rows:
        """At most `size` training rows, in order."""
        last = self._last_sample.get(size)
        if last is None or last[0] is not recipe:
            self._last_sample.clear()
            last = self._last_sample[size] = recipe, self.pick(recipe, self.sample_positions(size))
        return last[1].copy()

    @cached_property
    def _last_sample(self) -> dict[int, tuple[Recipe, Rows]]:
        """A fit asks for the same sample before and after its solve."""
        return {}

    def sample_positions(self, size: int) -> np.ndarray | None:
        """None for all rows. A sample follows the seed and the rows' positions alone."""
        return None if self.train <= size else np.random.default_rng(self.seed).choice(self.train, size, False)

    def pick(self, recipe: Recipe, positions: np.ndarray | None) -> Rows:
        """The training rows at these distinct positions, in order."""
        among = None if positions is None else np.sort(positions)
        return concatenate(self.runner.run(_("sampling"), partial(_pick, self.plan, recipe, among)))

    def at_hand(self, recipe: Recipe) -> "Data":
        """The same data, for many passes by one recipe. Few rows are cleaned once, and need no runner after that."""
        if self.train * (len(recipe.rules) + 1) > _CELLS_AT_HAND:
            return self
        return _AtHand(self.runner, self.plan, self.train, self.test, self.seed, recipe, self.pick(recipe, None))

    def fold_grams(self, encoder: Encoder, folds: int, *, double_double: bool) -> FoldGrams:
        stage = _("summing in extended precision") if double_double else _("summing")
        return FoldGrams(
            encoder,
            self.reduce(stage, encoder, partial(_fold_grams, encoder, folds, self.seed, double_double=double_double)),
        )


class _AtHand(Data, frozen=True):
    recipe: Recipe
    rows: Rows

    def reduce(
        self, stage: str, encoder: Encoder, function: Callable[[Rows], T], part: Part = "train", most: int = 0
    ) -> T:
        assert encoder.recipe is self.recipe and part == "train"
        return reduce_rows(self.rows, encoder, function)


def grams_by_fold(
    block: ModelMatrix, rows: Rows, weights: np.ndarray | None, shift: np.ndarray, folds: int, seed: int
) -> tuple[Gram, ...]:
    def summed(members: np.ndarray | slice) -> Gram:
        part = block if folds == 1 else block.take(members)
        counts = None if rows.counts is None else rows.counts[members]
        count = total_weight(counts, len(part))
        gram = gram_of(part, None if weights is None else weights[members], shift, count)
        if rows.slack is not None:
            gram.entries[-1, -1] += weighted_sum(rows.slack[members], counts)
        return gram

    if folds == 1:
        return (summed(slice(None)),)
    fold = folds_of(rows, folds, seed)
    return tuple(summed(np.flatnonzero(fold == index)) for index in range(folds))


def reduce_rows(rows: Rows, encoder: Encoder, function: Callable[[Rows], T]) -> T:
    """As `Data.reduce`, for rows that are at hand, such as a sample."""
    return reduce(merge, map(function, rows.pieces(encoder.block_rows)))


def _visit(select: Callable[[Batch], Rows], most: int, function: Callable[[Rows], T], batch: Batch) -> T | None:
    rows = select(batch)
    return reduce(merge, map(function, rows.pieces(most))) if len(rows) else None


def _incomplete_rows(plan: RowPlan, recipe: Recipe, batch: Batch) -> Rows:
    rows = plan.rows(batch, recipe)
    return rows.take(incomplete(list(rows.gaps), rows))


def _typed(plan: RowPlan, function: Callable[[Batch], T | None], batch: Batch) -> T | None:
    batch = plan.select(batch)[0]
    return function(batch) if len(batch) else None


def _moved(
    plan: RowPlan, marked: Callable[[Batch], np.ndarray], part: Part | None, batch: Batch
) -> dict[Key, BatchSplit]:
    share = plan.shares[batch.key]
    train, test = share.marks()
    leaving = np.flatnonzero(train)[marked(plan.select(batch)[0])]
    train[leaving] = False
    test[leaving] = bool(part)
    return {batch.key: BatchSplit(0, share.usable, int(train.sum()), np.packbits(test), np.packbits(~(train | test)))}


def _pick(plan: RowPlan, recipe: Recipe, among: np.ndarray | None, batch: Batch) -> list[Rows]:
    share = plan.shares[batch.key]
    if among is not None and not np.ptp(among.searchsorted([share.start, share.start + share.train])):
        return []
    return [plan.rows(batch, recipe, among=among)] if share.train else []


def _fold_grams(encoder: Encoder, folds: int, seed: int, rows: Rows, *, double_double: bool) -> tuple[Gram, ...]:
    return grams_by_fold(
        encoder.with_target(rows, double_double=double_double), rows, rows.weights, encoder.shift, folds, seed
    )
