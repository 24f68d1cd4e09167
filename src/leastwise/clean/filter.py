"""The one row filter: which rows are usable, and which of those train."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.clean.batch import Batch, Codes, Numbers, place_array
from leastwise.clean.levels import LevelIndex
from leastwise.clean.reading import Reading, settle
from leastwise.clean.recipe import Recipe, Rows, TargetRule
from leastwise.errors import LeastwiseError
from leastwise.wording import quoted

Key = tuple[int, int]


@dataclass(frozen=True)
class RowFilter:
    """A row is usable with a target, a value in each `required` column and no zero in a `weighing` one."""

    target: TargetRule
    required: Mapping[str, Reading]
    weighing: tuple[str, ...] = ()
    refuses: bool = False

    def usable(self, batch: Batch) -> tuple[np.ndarray, dict[str, int]]:
        """The usable rows' indices, and the others counted by reason."""
        kept, lost = self.sifted(batch)
        return np.flatnonzero(kept), {reason: int(np.count_nonzero(marks)) for reason, marks in lost.items()}

    def sifted(self, batch: Batch) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The usable rows marked, and the others marked under the first reason that applies."""
        absent = {self.target.column: np.isnan(self.target.values(batch.columns[self.target.column]))}
        for name, reading in self.required.items():
            column = reading.derived.column(batch.columns) if reading.derived else settle(batch.columns[name], reading)
            if (gaps := column.gaps) is not None:
                absent[name] = gaps
        if self.refuses and (first := next((name for name, lost in absent.items() if lost.any()), None)):
            problem = f"{quoted(first)} has no value in {batch.place(int(absent[first].argmax()))}."
            raise LeastwiseError(problem, "Mend the row, or use --missing drop or --missing impute.")
        reasons = {f"missing {name}": lost for name, lost in absent.items()}
        reasons |= {f"zero {name}": numbers(batch, name) == 0 for name in self.weighing}
        kept, dropped = np.ones(len(batch), bool), {}
        for reason, lost in reasons.items():
            if (lost := lost & kept).any():
                dropped[reason] = lost
                kept &= ~lost
        return kept, dropped


@dataclass(frozen=True)
class Portion:
    """One batch's part in the split. `start` is the position of its first training row among all of them.

    `held` has a bit for each usable row that is held out. Without it, all after the first `train` are.
    """

    start: int
    usable: int
    train: int
    held: np.ndarray | None = None


def split(usable: Mapping[Key, int], train_rows: int | None, test_size: float | None, seed: int) -> dict[Key, Portion]:
    """Each batch's share. The test rows are the ones that scikit-learn's `train_test_split` takes."""
    rows, held = sum(usable.values()), None
    if train_rows is not None and train_rows > rows:
        raise LeastwiseError(f"--train-rows is {train_rows:,}, but only {rows:,} rows are usable.", "Give fewer.")
    if test_size is not None:
        held = np.zeros(rows, bool)
        held[np.random.RandomState(seed).permutation(rows)[: math.ceil(test_size * rows)]] = True
    shares, seen, start = {}, 0, 0
    for key, count in sorted(usable.items()):
        if held is None:
            shares[key] = Portion(start, count, count if train_rows is None else min(count, train_rows - start))
        else:
            bits = held[seen : seen + count]
            shares[key] = Portion(start, count, count - int(bits.sum()), np.packbits(bits))
        seen, start = seen + count, start + shares[key].train
    return shares


@dataclass(frozen=True)
class RowPlan:
    """Turns a typed batch into the cleaned rows that train, or that test. Weights are divided by `unit_weight`.

    Folds hold `whole_clusters`, unless each cluster has a coefficient that a fold without it could not estimate.
    `held` is a fold to leave out, of so many, by this seed.
    """

    filter: RowFilter
    shares: Mapping[Key, Portion]
    cluster: tuple[str, Reading, LevelIndex] | None = None
    whole_clusters: bool = True
    unit_weight: float = 1.0
    held: tuple[int, int, int] | None = None

    def select(
        self, batch: Batch, test: bool = False, among: np.ndarray | None = None
    ) -> tuple[Batch, range | np.ndarray]:
        """The batch's training or test rows, and their positions. `among` are sorted positions to keep."""
        share = self.shares[batch.key]
        positions: range | np.ndarray = range(share.start, share.start + share.train)
        if share.train == len(batch) and not test and among is None:
            return batch, positions
        rows = np.arange(len(batch)) if share.usable == len(batch) else self.filter.usable(batch)[0]
        if share.held is not None:
            rows = rows[np.unpackbits(share.held, count=share.usable) == test]
        else:
            rows = rows[share.train :] if test else rows[: share.train]
        if among is not None:
            positions = among[slice(*among.searchsorted([share.start, share.start + share.train]))]
            rows = rows[positions - share.start]
        return batch.take(rows), range(0) if test else positions

    def rows(self, batch: Batch, recipe: Recipe, test: bool = False, among: np.ndarray | None = None) -> Rows:
        batch, positions = self.select(batch, test, among)
        rows = observed(batch, recipe)
        rows.positions = positions
        if rows.precisions is not None and self.unit_weight != 1:
            rows.precisions = rows.precisions / self.unit_weight
        if self.cluster:
            name, reading, index = self.cluster
            codes = settle(batch.columns[name], reading)
            assert isinstance(codes, Codes)
            rows.clusters = index.find(codes.keys).take(codes.codes)
            rows.units = rows.clusters if self.whole_clusters else None
        return rows.take(np.flatnonzero(folds_of(rows, *self.held[1:]) != self.held[0])) if self.held else rows


def observed(batch: Batch, recipe: Recipe) -> Rows:
    """Usable rows, cleaned, with their target and weights."""
    rows = recipe.read(batch)
    rows.y = recipe.target.values(batch.columns[recipe.target.column])
    rows.precisions, rows.counts = (
        numbers(batch, role[0]) if role and role[0] in batch.columns else None
        for role in (recipe.weights, recipe.counts)
    )
    return recipe.filled(rows)


def numbers(batch: Batch, name: str) -> np.ndarray:
    column = batch.columns[name]
    assert isinstance(column, Numbers)
    return column.values


def folds_of(rows: Rows, folds: int, seed: int) -> np.ndarray:
    """Each row's fold. Every run of `folds` positions, or units, is dealt out from a seeded starting fold."""
    places = (place_array(rows.positions) if rows.units is None else rows.units).astype(np.uint64)
    mixed = scrambled(places // np.uint64(folds) + np.uint64(seed << 32))
    return (((mixed >> np.uint64(33)) + places) % np.uint64(folds)).astype(np.uint8)


def scrambled(values: np.ndarray) -> np.ndarray:
    """64-bit integers with their bits mixed, by the constants of SplitMix64."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values
