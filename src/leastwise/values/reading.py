"""A reading says how one column's cells become numbers or levels. The same code applies it to old and new rows."""

from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise.formula.spelling import columns_of
from leastwise.formula.tree import Expression
from leastwise.linalg.strides import side_by_side
from leastwise.records import MutableRecord, Record
from leastwise.values.batch import MISSING_KEY, Codes, Column, Numbers
from leastwise.values.computing import computed
from leastwise.values.levels import (
    MISSING_WORDS,
    Matching,
    coded,
    encode,
    encode_numbers,
    keys_of,
    level_index,
    without_marks,
)
from leastwise.values.parsing import dates, numbers

LEADING_ZERO = r"^\s*0[0-9]+\s*$"


class Reading(Record, frozen=True):
    """`marks` are texts and `codes` numbers that mean missing. `mapping` gives a `mapped` column its numbers.

    `matching` says which texts are one level. A `derived` reading is of what an expression makes of the column, such
    as its year, and `kind` is then the result's. The levels of a category with `values` are numbers or dates, which
    are matched by value however a table writes them.

    `special` values have effects of their own, so in the column itself the `stand_in` takes their place. In a derived
    reading it takes that of what is undefined.
    """

    kind: Literal["number", "date", "category", "mapped"]
    marks: tuple[str, ...] = ()
    codes: tuple[float, ...] = ()
    style: numbers.Style = numbers.Style()
    day_first: bool | None = None
    date_format: str | None = None
    mapping: tuple[tuple[str, float], ...] = ()
    matching: Matching = "merge"
    derived: "Derived | None" = None
    values: Literal["number", "date"] | None = None
    special: tuple[float, ...] = ()
    stand_in: float | None = None


class Derived(Record, frozen=True):
    """An expression, with the reading of each column that it names."""

    expression: Expression
    readings: dict[str, Reading]

    @classmethod
    def of(cls, expression: Expression, readings: Mapping[str, Reading]) -> "Derived":
        return cls(expression, {name: readings[name] for name in columns_of(expression)})

    def column(self, typed: Mapping[str, Column]) -> Column:
        columns = {name: settle(typed[name], reading) for name, reading in self.readings.items()}
        return computed(self.expression, columns, self.readings)

    def holds(self, typed: Mapping[str, Column]) -> np.ndarray:
        """Where a condition is true. A row that cannot answer it is not among them."""
        return np.abs(self.numbers(typed)) > 0

    def numbers(self, typed: Mapping[str, Column]) -> np.ndarray:
        column = self.column(typed)
        assert isinstance(column, Numbers)
        return column.values


class ParsedColumn(MutableRecord):
    """A typed column. `odd` lists the rows whose `text` was not blank and not written the column's usual way.

    Those that are missing in `column` could not be read. `foreign` lists those of them whose unit is new.
    """

    column: Column
    text: pl.Series | None = None
    odd: np.ndarray | None = None
    foreign: np.ndarray | None = None


def stored_forms(codes: Iterable[float]) -> list[float]:
    """Numbers as they are and as single precision holds them."""
    forms = list(codes)
    # A large whole number would be rounded to another one, which may be a real value.
    return forms + [float(np.float32(code)) for code in forms if code % 1 and float(np.float32(code)) != code]


def with_codes(reading: Reading, codes: Iterable[float]) -> Reading:
    """The reading under which these numbers mean missing too."""
    return replace(reading, codes=(*reading.codes, *stored_forms(codes)))


def as_levels(reading: Reading) -> Reading:
    """The reading that makes a level of each of a column's values."""
    if reading.kind == "category":
        return reading
    values = None if reading.kind == "mapped" else reading.kind
    return replace(reading, kind="category", marks=reading.marks + MISSING_WORDS, values=values)


def is_text(column: pl.Series | np.ndarray) -> bool:
    return isinstance(column, pl.Series) and column.dtype in (pl.String, pl.Categorical)


def as_text(cells: pl.Series) -> pl.Series:
    """Cells as a file would spell them, with no `.0` after a whole number."""
    text = _flat(cells).cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def read(cells: pl.Series | np.ndarray, reading: Reading) -> ParsedColumn:
    if reading.style.typed != 1 and not is_text(cells):
        cells = pl.Series(cells).cast(pl.Float64) * reading.style.typed
    if isinstance(cells, np.ndarray):
        if reading.kind == "number":
            return ParsedColumn(Numbers.of(cells))
        cells = pl.Series(cells, nan_to_null=True)
    dtype = cells.dtype
    if reading.kind in ("category", "mapped"):
        codes = encode(cells.fill_nan(None) if dtype.is_float() else _flat(cells), reading.marks, reading.matching)
        if reading.kind == "mapped":
            return _mapped(codes, reading)
        return ParsedColumn(_by_value(codes, reading, typed=not is_text(cells)) if reading.values else codes)
    if reading.kind == "date":
        if dtype == pl.Time:
            # A workbook keeps a time of day as a moment of its day zero, and a saved model may have read it so.
            cells = pl.select(pl.date(1899, 12, 31).dt.combine(pl.lit(cells))).to_series()
        if cells.dtype in (pl.Date, pl.Datetime):
            return ParsedColumn(Numbers.of(dates.days_of(cells).to_numpy()))
    elif dtype == pl.Float64:
        return ParsedColumn(Numbers.of(cells.to_numpy()))
    elif dtype.is_numeric() or dtype in (pl.Boolean, pl.Duration, pl.Null):
        return ParsedColumn(Numbers.of(_flat(cells).cast(pl.Float64).to_numpy()))
    return _from_text(as_text(cells), reading)


def read_all(cells: Mapping[str, pl.Series | np.ndarray], readings: Mapping[str, Reading]) -> dict[str, ParsedColumn]:
    """Each column that has a reading. The columns of a row-major array are looked over together."""
    names = list(readings)
    together: dict[str, ParsedColumn] = {}
    numbers = (
        at for at, name in enumerate(names) if readings[name].kind == "number" and readings[name].style.typed == 1
    )
    arrays = [(at, column) for at in numbers if isinstance(column := cells[names[at]], np.ndarray)]
    for first, run in side_by_side(arrays):
        if run.ndim == 2:
            together.update(zip(names[first:], map(ParsedColumn, Numbers.of_lines(run))))
    return {name: together.get(name) or read(cells[name], readings[name]) for name in names}


def values_of(cells: pl.Series | np.ndarray, reading: Reading) -> np.ndarray:
    """The cells under a reading that gives numbers, NaN where missing."""
    column = read(cells, reading).column
    assert isinstance(column, Numbers)
    return column.values


def settle(column: Column, reading: Reading) -> Column:
    """Apply what a reading came to say after the column was typed: that numbers are codes for missing, or levels."""
    if reading.derived:
        typed = dict.fromkeys(reading.derived.readings, column)
        if reading.stand_in is None:
            return reading.derived.column(typed)
        return Numbers.of(np.nan_to_num(reading.derived.numbers(typed), nan=reading.stand_in))
    if isinstance(column, Codes):
        return without_marks(column, reading.marks, reading.matching)
    if codes := [code for code in reading.codes if column.low <= code <= column.high]:
        column = Numbers.of(np.where(np.isin(column.values, codes), np.nan, column.values))
    if reading.stand_in is not None:
        return Numbers.of(np.where(np.isin(column.values, reading.special), reading.stand_in, column.values))
    if reading.kind != "category":
        return column
    if not reading.values:
        return encode_numbers(column.values)
    distinct, places = np.unique(column.values, return_inverse=True)
    return coded(places, _names(reading, distinct))


def _names(reading: Reading, values: np.ndarray) -> pl.Series:
    """The one name that a number or a date has as a level."""
    if reading.values == "date":
        return dates.moments(values)
    # Neither the rounding of 7 * 0.01 nor that of single precision may part a value from its decimal spelling.
    series = pl.Series((values if reading.style.scale == 1 else values.round(12)) + 0.0, nan_to_null=True)
    single = series.cast(pl.Float32)
    return as_text(single).zip_with((single == series) & (series % 1 != 0), as_text(series))


def _by_value(codes: Codes, reading: Reading, *, typed: bool) -> Codes:
    """The levels under the names of their values. A label that is no such value stays as it is."""
    assert reading.values
    # The labels of a typed column were written by polars, and not in the table's style.
    parser = Reading(reading.values) if typed else replace(reading, kind=reading.values)
    values = values_of(codes.labels, parser) * (reading.style.typed if typed else 1)
    names = _names(reading, values).fill_null(codes.labels)
    missing = (codes.keys == MISSING_KEY) | np.isin(values, reading.codes)
    return Codes(codes.codes, names, np.where(missing, MISSING_KEY, keys_of(names)))


def _flat(cells: pl.Series) -> pl.Series:
    """Durations as seconds. Lists, objects and bytes are no values that a model can use."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    unusable = cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary)
    return pl.repeat(None, len(cells), dtype=pl.String, eager=True) if unusable else cells


def _mapped(codes: Codes, reading: Reading) -> ParsedColumn:
    levels, values = zip(*reading.mapping)
    found = level_index(levels, reading.matching).find(codes.keys)
    column = Numbers.of(np.append(values, np.nan)[found].take(codes.codes))
    uncovered = (found < 0) & (codes.keys != MISSING_KEY)
    if not uncovered.any():
        return ParsedColumn(column)
    return ParsedColumn(column, codes.labels.gather(codes.codes), np.flatnonzero(uncovered.take(codes.codes)))


def _from_text(text: pl.Series, reading: Reading) -> ParsedColumn:
    if reading.kind == "date":
        usual = dates.parse_dates(text, reading.day_first, reading.date_format)
        if usual.null_count() > text.null_count():
            usual = usual.fill_null(dates.parse_serials(text))
    else:
        usual = numbers.parse_usual(text, reading.style)
    values = usual.to_numpy()
    scale = reading.style.scale
    values = values if scale == 1 else values * scale
    if reading.marks and reading.kind == "date":
        gaps = encode(text, reading.marks).gaps
        values = values if gaps is None else np.where(gaps, np.nan, values)
    if usual.null_count() == text.null_count():
        return ParsedColumn(Numbers.of(values))

    rows = (usual.is_null() & text.is_not_null()).arg_true().to_numpy()
    rest = encode(text.gather(rows), reading.marks)
    present = rest.keys != MISSING_KEY
    foreign = None
    if reading.kind == "number" and present.any():
        parsed, new = numbers.parse_any(rest.labels, reading.style)
        values = values.copy()
        values[rows] = np.where(present, parsed.to_numpy() * scale, np.nan)[rest.codes]
        foreign = rows[(new.fill_null(False).to_numpy() & present)[rest.codes]]
    return ParsedColumn(Numbers.of(values), text, rows[present[rest.codes]], foreign)
