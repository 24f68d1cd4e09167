"""The recipe: a rule for each column that a model uses, and the cleaned rows that it makes."""

from typing import Any

import numpy as np
import polars as pl
from msgspec import field
from msgspec.structs import astuple, replace

from leastwise.io.table import Origin, name_place, take_places
from leastwise.language import _
from leastwise.linalg.weights import times_weights, total_weight
from leastwise.recipe.groups import Grouping, levels_of
from leastwise.recipe.history import Lags
from leastwise.recipe.imputation import Imputation
from leastwise.recipe.stems import stems_of
from leastwise.records import MutableRecord, Record
from leastwise.values.batch import MISSING_KEY, Batch, Codes, Column, Numbers, place_array
from leastwise.values.levels import encode, keys_of, level_index
from leastwise.values.reading import Derived, Reading, settle

OTHER = "(other)"
MISSING = "(missing)"
# Under automatic choice, a level needs this many rows for a coefficient, and so many levels get one at most.
FEWEST_ROWS = 5
MOST_LEVELS = 1_000
Label = bool | int | float | str


def spoken(level: str) -> str:
    """A level as a sentence names it. Only the two that the table itself does not hold are translated."""
    return {MISSING: _("(missing)"), OTHER: _("(other)")}.get(level, level)


class NumberRule(Record, frozen=True, tag="number"):
    """A number or a date, less its `origin`. `low`, `high` and `fill` are after that subtraction.

    A missing value takes `fill`, or makes the row unusable where that is None. `indicator` gives such rows a
    coefficient of their own.
    """

    name: str
    column: str
    reading: Reading
    low: float
    high: float
    fill: float | None = None
    indicator: bool = False
    origin: float = 0.0

    @property
    def keeps_missing(self) -> bool:
        return self.fill is not None

    @property
    def marks_missing(self) -> bool:
        """Whether the rows with gaps have a coefficient of their own."""
        return self.indicator


class CategoryRule(Record, frozen=True, tag="category"):
    """`levels` begin with the reference, and `shares` are their parts of the training rows.

    `other` and `missing` are the codes that unlisted and absent values take, if any. `merged` values are too rare for
    a coefficient and count as the reference. An unlisted label first tries the levels for up to `stems` of its words.
    """

    name: str
    column: str
    reading: Reading
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    other: int | None = None
    missing: int | None = None
    merged: tuple[str, ...] = ()
    keeps_missing: bool = False
    stems: int = 0

    @property
    def marks_missing(self) -> bool:
        return bool(self.missing)

    @property
    def own_codes(self) -> list[int]:
        """Of the levels that are values of the column, and not pools of rare ones or of blanks."""
        return [code for code in range(len(self.levels)) if not code or code not in (self.other, self.missing)]

    def lookup(self, keys: np.ndarray, labels: pl.Series | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The code of each key, -1 where it has none, and whether the rule lists it."""
        index = level_index(self.levels + self.merged, self.reading.matching)
        found = index.find(keys)
        for words in range(self.stems, 0, -1):
            if labels is not None and len(lost := np.flatnonzero((found < 0) & (keys != MISSING_KEY))):
                found[lost] = index.find(keys_of(stems_of(labels[lost], words), self.reading.matching))
        listed = found >= 0
        if self.merged:
            found[found >= len(self.levels)] = 0
        if not listed.all():
            found[~listed] = -1 if self.other is None else self.other
            found[keys == MISSING_KEY] = -1 if self.missing is None else self.missing
        return found, listed

    def codes_of(self, labels: pl.Series) -> np.ndarray:
        column = encode(labels, (), self.reading.matching)
        return self.lookup(column.keys, column.labels)[0][column.codes]


Rule = NumberRule | CategoryRule


def input_of(rule: Rule) -> str:
    """The rule's name among a term's `inputs`."""
    return rule.name if rule.reading.derived else rule.column


class TargetRule(Record, frozen=True):
    """`classes` are the labels for 0, 1 and so on. With `rest`, every other value counts as 0.

    A target that is `computed` from other columns is added to each batch under the name `column`.
    With `trials`, the target is the share of them that are in class 1, and they multiply the row's precision.
    """

    column: str
    reading: Reading
    classes: tuple[Label, ...] | None = None
    rest: bool = False
    computed: Derived | None = None
    trials: Derived | None = None

    @property
    def inputs(self) -> dict[str, Reading]:
        """The table's columns that the target needs."""
        own = self.computed.readings if self.computed else {self.column: self.reading}
        return own | self.trials.readings if self.trials else own

    def values(self, column: Column) -> np.ndarray:
        """The target as numbers, NaN where it is missing or in neither class."""
        column = settle(column, self.reading)
        if isinstance(column, Numbers):
            if self.classes is None or self.classes == (0, 1):
                return column.values
            codes = np.where(np.isnan(column.values) | (not self.rest), np.nan, 0.0)
            for code in range(self.rest, len(self.classes)):
                codes[column.values == self.classes[code]] = code
            return codes
        found = level_index(tuple(map(str, self.classes or ())), self.reading.matching).find(column.keys)
        unlisted = np.where(self.rest & (column.keys != MISSING_KEY), 0.0, np.nan)
        return np.where(found >= 0, found, unlisted).take(column.codes)


class Rows(MutableRecord):
    """Cleaned rows. `values` has numbers with their gaps filled, or level codes, by rule.

    `gaps` marks what was missing and `unknown` the levels that have no code; rules with none of either are absent.
    `origins` is one for all rows, or one for each. `shares` is what a fill adds to the dummy of a rule's level.
    The fields after it are set for rows that train or test. Where a fit allows for gaps, `damping` multiplies the
    linear predictor, and `slack` is what the weighted square of a residual is expected to lack of the variance.
    Rows with the same number in `units` stay in one fold, unless folds follow `progress`, the share of the training
    rows that are earlier in time. `levels` are the codes in each absorbed set or other grouping, or -1.
    """

    values: dict[str, np.ndarray]
    gaps: dict[str, np.ndarray]
    unknown: dict[str, np.ndarray]
    places: range | np.ndarray
    origins: Origin | np.ndarray
    shares: dict[tuple[str, int], np.ndarray] = field(default_factory=dict)
    levels: dict[str, np.ndarray] = field(default_factory=dict)
    y: np.ndarray = field(default_factory=lambda: np.empty(0))
    precisions: np.ndarray | None = None
    counts: np.ndarray | None = None
    progress: np.ndarray | None = None
    units: np.ndarray | None = None
    positions: range | np.ndarray = range(0)
    damping: np.ndarray | None = None
    slack: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.places)

    @property
    def weights(self) -> np.ndarray | None:
        """Precision times count, or None where every row counts once."""
        return self.counts if self.precisions is None else times_weights(self.precisions, self.counts)

    @property
    def repeats(self) -> np.ndarray:
        """The `counts`, or ones where there are none."""
        return np.ones(len(self)) if self.counts is None else self.counts

    @property
    def row_weights(self) -> np.ndarray:
        """The `weights`, or ones where there are none."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def total(self) -> float:
        return total_weight(self.counts, len(self))

    def place(self, row: int) -> str:
        return name_place(self.origins, self.places, row)

    def observed(self, name: str) -> np.ndarray:
        """A rule's values, with NaN in place of those that were imputed."""
        return np.where(self.gaps[name], np.nan, self.values[name]) if name in self.gaps else self.values[name]

    def level(self, name: str) -> np.ndarray:
        """The codes in an absorbed set. Rows that were made up have none, and count as a new level."""
        return self.levels[name] if name in self.levels else np.full(len(self), -1)

    def copy(self) -> "Rows":
        """The same arrays, which can be replaced without changing these rows."""
        return replace(self, values=dict(self.values), shares=dict(self.shares))

    def pieces(self, most: int) -> "list[Rows]":
        return [self] if len(self) <= most else [self.take(slice(at, at + most)) for at in range(0, len(self), most)]

    def take(self, rows: np.ndarray | slice) -> "Rows":
        """The rows at these indices."""

        def part(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: array[rows] for name, array in value.items()}
            return value if value is None or isinstance(value, Origin) or not len(value) else take_places(value, rows)

        return Rows(*map(part, astuple(self)))


def concatenate(parts: list[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]

    def joined(name: str) -> Any:
        values = [getattr(part, name) for part in parts]
        if isinstance(values[0], dict):
            keys = dict.fromkeys(key for value in values for key in value)
            empty = [np.zeros(len(part), bool) for part in parts]
            return {key: np.concatenate([v.get(key, none) for v, none in zip(values, empty)]) for key in keys}
        if name == "origins":
            return np.concatenate([np.broadcast_to(np.array(v, object), len(p)) for v, p in zip(values, parts)])
        return None if values[0] is None else np.concatenate([place_array(value) for value in values])

    return Rows(*map(joined, Rows.__struct_fields__))


class Recipe(Record, frozen=True):
    """`weights` and `counts` name the columns that weighed the training rows, with their readings.

    `fills` take the place of the rules' means. The blanks of the rules in `groups` hide no value: they mean "none".
    `sets` have the levels of the absorbed effects, and `lags` add columns to a table before any rule reads it.
    """

    target: TargetRule
    rules: dict[str, Rule]
    weights: tuple[str, Reading] | None = None
    counts: tuple[str, Reading] | None = None
    fills: Imputation | None = None
    groups: tuple[str, ...] = ()
    sets: tuple[Grouping, ...] = ()
    lags: Lags | None = None

    @property
    def saved(self) -> "Recipe":
        """The recipe as the model keeps it, and as it is scored."""
        return self

    @property
    def formulas(self) -> list[str]:
        """The rules whose gaps take a formula."""
        return list(self.fills.spans) if self.fills else []

    def clean(self, batch: Batch) -> Rows:
        """Replay every rule on typed rows. No row is dropped."""
        return self.filled(self.read(batch))

    def filled(self, rows: Rows) -> Rows:
        """The rows with each gap given its formula, whatever it held."""
        if self.fills and rows.gaps:
            self.fills.apply(rows := rows.copy())
        return rows

    def read(self, batch: Batch) -> Rows:
        """The rows with the mean in each gap of a number."""
        rows = Rows({}, {}, {}, batch.places, batch.origin, levels=levels_of(self.sets, batch.columns))
        for name, rule in self.rules.items():
            column = settle(batch.columns[rule.column], rule.reading)
            gaps = column.gaps
            if gaps is not None:
                rows.gaps[name] = gaps
            if isinstance(rule, NumberRule):
                assert isinstance(column, Numbers)
                values = column.values - rule.origin if rule.origin else column.values
                if gaps is not None:
                    values = np.where(gaps, rule.high if rule.fill is None else rule.fill, values)
            else:
                assert isinstance(column, Codes)
                codes = rule.lookup(column.keys, column.labels)[0]
                if codes.min(initial=0) < 0:
                    rows.unknown[name] = (codes < 0).take(column.codes)
                narrowest = np.int16 if len(rule.levels) < 2**15 else np.int32
                values = np.maximum(codes, 0).astype(narrowest).take(column.codes)
            rows.values[name] = values
        return rows
