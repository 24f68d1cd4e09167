"""The one row filter: which rows are usable, and which of those train."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.io.table import Key
from leastwise.language import _
from leastwise.linalg.weights import times_weights
from leastwise.recipe.groups import Grouping, levels_of
from leastwise.recipe.recipe import Recipe, Rows, TargetRule
from leastwise.records import Record
from leastwise.values.batch import Batch, Column, Numbers, place_array
from leastwise.values.reading import Reading, settle
from leastwise.wording import quoted


class RowFilter(Record, frozen=True):
    """A row is usable with a target, a value in each `required` column and no zero in a `weighing` one."""

    target: TargetRule
    required: Mapping[str, Reading]
    weighing: tuple[str, ...] = ()
    refuses: bool = False

    def usable(self, batch: Batch) -> tuple[np.ndarray, dict[str, int]]:
        """The usable rows' indices, and the others counted by reason."""
        kept, lost = self.usable_masks(batch)
        return np.flatnonzero(kept), {reason: int(np.count_nonzero(marks)) for reason, marks in lost.items()}

    def usable_masks(self, batch: Batch) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The usable rows marked, and the others marked under the first reason that applies."""
        absent = {self.target.column: np.isnan(self.target.values(batch.columns[self.target.column]))}
        for name, reading in self.required.items():
            column = reading.derived.column(batch.columns) if reading.derived else settle(batch.columns[name], reading)
            if (gaps := column.gaps) is not None:
                absent[name] = gaps
        if self.refuses and (first := next((name for name, lost in absent.items() if lost.any()), None)):
            problem = _(
                "{name} has no value in {place}.", name=quoted(first), place=batch.place(int(absent[first].argmax()))
            )
            raise LeastwiseError(problem, _("Mend the row, or use --missing drop or --missing impute."))
        reasons = {f"missing {name}": lost for name, lost in absent.items()}
        reasons |= {f"zero {name}": numbers(batch, name) == 0 for name in self.weighing}
        kept = np.ones(len(batch), bool)
        dropped = {}
        for reason, lost in reasons.items():
            if (lost := lost & kept).any():
                dropped[reason] = lost
                kept &= ~lost
        return kept, dropped


class BatchSplit(Record, frozen=True):
    """One batch's part in the split. `start` is the position of its first training row among all of them.

    `held` has a bit for each usable row that is held out. Without it, all after the first `train` are.
    `idle` has one for each that neither trains nor tests.
    """

    start: int
    usable: int
    train: int
    held: np.ndarray | None = None
    idle: np.ndarray | None = None

    def marks(self) -> tuple[np.ndarray, np.ndarray]:
        """Which usable rows train, and which test."""
        held = np.arange(self.usable) >= self.train if self.held is None else self._unpacked(self.held)
        unused = held if self.idle is None else held | self._unpacked(self.idle)
        return ~unused, held

    def _unpacked(self, bits: np.ndarray) -> np.ndarray:
        return np.unpackbits(bits, count=self.usable).view(bool)


def split(
    usable: Mapping[Key, int], train_rows: int | None = None, test_size: float | None = None, seed: int = 0
) -> dict[Key, BatchSplit]:
    """Each batch's share. The test rows are the ones that scikit-learn's `train_test_split` takes."""
    rows = sum(usable.values())
    held = None
    if train_rows is not None and train_rows > rows:
        raise LeastwiseError(
            _(
                "--train-rows is {train_rows}, but only {rows} rows are usable.",
                train_rows=f"{train_rows:,}",
                rows=f"{rows:,}",
            ),
            _("Give fewer."),
        )
    if test_size is not None:
        held = np.zeros(rows, bool)
        held[np.random.RandomState(seed).permutation(rows)[: math.ceil(test_size * rows)]] = True
    shares = {}
    seen = 0
    start = 0
    for key, count in sorted(usable.items()):
        if held is None:
            shares[key] = BatchSplit(start, count, count if train_rows is None else min(count, train_rows - start))
        else:
            bits = held[seen : seen + count]
            shares[key] = BatchSplit(start, count, count - int(bits.sum()), np.packbits(bits))
        seen += count
        start += shares[key].train
    return shares


class Cases(Record, frozen=True, eq=False):
    """Rows that agree in the columns of `readings` are one case. They also agree in the other `shared` columns.

    `hashes` are those of a sample's cases, in rising order. Any other case is counted with its neighbour among them,
    which keeps it whole and bounds the number of groups in a table of any length.
    """

    readings: Mapping[str, Reading]
    hashes: np.ndarray
    shared: tuple[str, ...]
    name: str = " case"

    def __len__(self) -> int:
        return len(self.hashes)

    def codes(self, typed: Mapping[str, Column]) -> np.ndarray:
        return self.hashes.searchsorted(hashed(value_keys(self.readings, typed))) % len(self)


class RowPlan(Record, frozen=True):
    """Turns a typed batch into the cleaned rows that train, or that test. Weights are divided by `unit_weight`.

    Rows get their levels in these `groupings` too. Folds keep each level of `whole` together, unless
    they follow `progress`, which is the times and the share of the training rows before each.
    `held` is a fold to leave out, of so many, by this seed.
    """

    filter: RowFilter
    shares: Mapping[Key, BatchSplit]
    groupings: tuple[Grouping, ...] = ()
    whole: Grouping | Cases | None = None
    progress: tuple[Grouping, np.ndarray] | None = None
    unit_weight: float = 1.0
    held: tuple[int, int, int] | None = None

    def select(
        self, batch: Batch, test: bool = False, among: np.ndarray | None = None
    ) -> tuple[Batch, range | np.ndarray]:
        """The batch's training or test rows, and their positions. `among` are sorted positions to keep."""
        share = self.shares[batch.key]
        positions: range | np.ndarray = range(share.start, share.start + share.train)
        places: np.ndarray | slice = slice(None)
        if among is not None:
            positions = among[slice(*among.searchsorted([share.start, share.start + share.train]))]
            places = positions - share.start
        if share.train == len(batch) and not test:
            return batch if among is None else batch.take(places), positions
        rows = np.arange(len(batch)) if share.usable == len(batch) else self.filter.usable(batch)[0]
        rows = rows[share.marks()[test]][places]
        return batch.take(rows), range(0) if test else positions

    def rows(self, batch: Batch, recipe: Recipe, test: bool = False, among: np.ndarray | None = None) -> Rows:
        batch, positions = self.select(batch, test, among)
        rows = observed(batch, recipe)
        rows.positions = positions
        if rows.precisions is not None and self.unit_weight != 1:
            rows.precisions = rows.precisions / self.unit_weight
        rows.levels |= levels_of((each for each in self.groupings if each.name not in rows.levels), batch.columns)
        if self.progress:
            rows.progress = self.progress[1].take(self.progress[0].codes(batch.columns))
        elif self.whole:
            rows.units = self.whole.codes(batch.columns)
        if not self.held:
            return rows
        fold, folds, seed = self.held
        return rows.take(self.training(folds_of(rows, folds, seed), fold, folds))

    def training(self, dealt: np.ndarray, held: int, folds: int) -> np.ndarray:
        """The indices of the rows that train without this fold, given each one's fold."""
        return np.flatnonzero(~np.isin(dealt, self.withheld([held], folds)))

    def withheld(self, held: Sequence[int], folds: int) -> Sequence[int]:
        """The folds that do not train when these are held out.

        In time that is all later ones too. The first has none before it, so it always trains and is never scored.
        """
        return range(max(min(held), 1), folds) if self.progress else held


def observed(batch: Batch, recipe: Recipe) -> Rows:
    """Usable rows, cleaned, with their target and weights."""
    rows = recipe.read(batch)
    rows.y = recipe.target.values(batch.columns[recipe.target.column])
    rows.precisions, rows.counts = (
        numbers(batch, role[0]) if role and role[0] in batch.columns else None
        for role in (recipe.weights, recipe.counts)
    )
    if trials := recipe.target.trials:
        sizes = trials.numbers(batch.columns)
        rows.precisions = times_weights(sizes, rows.precisions)
    return recipe.filled(rows)


def numbers(batch: Batch, name: str) -> np.ndarray:
    column = batch.columns[name]
    assert isinstance(column, Numbers)
    return column.values


def folds_of(rows: Rows, folds: int, seed: int) -> np.ndarray:
    """Each row's fold. Every run of `folds` positions, or units, is dealt out from a seeded starting fold.

    In time, the folds are spans with about as many rows.
    """
    if rows.progress is not None:
        return (rows.progress * folds + 1e-9).astype(np.uint8)
    places = (place_array(rows.positions) if rows.units is None else rows.units).astype(np.uint64)
    mixed = splitmix64(places // np.uint64(folds) + np.uint64(seed << 32))
    return (((mixed >> np.uint64(33)) + places) % np.uint64(folds)).astype(np.uint8)


def rows_by_fold(rows: Rows, folds: int, seed: int) -> Iterator[Rows]:
    fold = folds_of(rows, folds, seed)
    return (rows.take(np.flatnonzero(fold == each)) for each in range(folds))


def value_keys(readings: Mapping[str, Reading], typed: Mapping[str, Column]) -> list[np.ndarray]:
    """For each of these columns, 64-bit integers that are equal where its values are. All blanks are equal."""
    columns = (settle(typed[name], reading) for name, reading in readings.items())
    return [
        (np.fmin(each.values + 0.0, np.inf) if isinstance(each, Numbers) else each.keys[each.codes]).view("u8")
        for each in columns
    ]


def hashed(columns: Iterable[np.ndarray]) -> np.ndarray:
    """A hash of each row of these columns of floats or integers."""
    hashes = np.zeros(1, np.uint64)
    for values in columns:
        hashes = splitmix64(hashes + (values.view(np.uint64) if values.dtype == float else values.astype(np.uint64)))
    return hashes


def uniform_draws(positions: range | np.ndarray) -> np.ndarray:
    """A pseudo-random number from 0 to 1 for each row, which depends on its position alone and not on the batches."""
    return splitmix64(place_array(positions).astype(np.uint64)) / 2.0**64


def splitmix64(values: np.ndarray) -> np.ndarray:
    """64-bit integers with their bits mixed, by the constants of SplitMix64."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values


def in_levels(marked: Iterable[tuple[Grouping | Cases, np.ndarray]], batch: Batch) -> np.ndarray:
    """Whether each row is in a marked level of any of these groupings."""
    return np.any([marks.take(each.codes(batch.columns)) for each, marks in marked], axis=0)
