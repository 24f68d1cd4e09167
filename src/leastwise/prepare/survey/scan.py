"""Typing one chunk of a table, and recording what the survey needs to know of it."""

from typing import Literal

import numpy as np
import polars as pl
from msgspec import field

from leastwise.errors import LeastwiseError
from leastwise.io.table import Chunk, Omission, Origin, Projection, name_place
from leastwise.language import N_, _
from leastwise.prepare.request import Request
from leastwise.recipe.profile import LevelProfile, Profile, level_profile, profile
from leastwise.records import Record
from leastwise.stats.scores import Additive
from leastwise.values.batch import Batch, Numbers
from leastwise.values.kinds import ValueCounts
from leastwise.values.levels import encode
from leastwise.values.parsing.numbers import are_plain
from leastwise.values.reading import LEADING_ZERO, Derived, ParsedColumn, Reading, is_text, read_all, settle
from leastwise.wording import marks_as_missing, quoted

# What to record of values that read without trouble: leading zeros, a spread of the dates, or all of them.
Watch = Literal["zeros", "dates", "all"]
_ODD_VALUES = 2_000
_WATCHED_DATES = 100
_REQUIRED = {
    "weights": N_("Weights must be finite and not negative."),
    "counts": N_("Counts must be whole and not negative."),
    "trials": N_("Trials must be whole and not negative."),
}


class Scanned(Additive, frozen=True):
    """`sizes` counts each batch's rows, by key. `padded` has each batch's short rows: how many, and the first.

    `unread` holds the texts that a number or date column lost, and `unusual` those that may change its reading.
    `outside` counts the rows that `--where` left out, which appear in nothing else.
    """

    sizes: dict[tuple[int, int], int]
    skipped: dict[str, int]
    encodings: list[str]
    padded: list[tuple[int, str]]
    passed: list[Omission]
    outside: int
    profiles: dict[str, Profile] = field(default_factory=dict)
    unread: dict[str, LevelProfile] = field(default_factory=dict)
    unusual: dict[str, LevelProfile] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return sum(self.sizes.values())


class Scan(Record, frozen=True):
    """Turns a chunk into a typed batch. With `one_file`, a row's place does not name the file."""

    readings: dict[str, Reading]
    watches: dict[str, Watch]
    request: Request
    one_file: bool

    def __call__(self, chunk: Chunk, key: tuple[int, int]) -> tuple[Batch, Scanned]:
        read = len(chunk.places)
        if self.request.where:
            chunk = rows_where(chunk, Derived.of(self.request.where, self.readings))
        origin = chunk.origin
        shown = Origin(unit=origin.unit) if self.one_file and isinstance(origin, Origin) else origin
        batch = Batch({}, chunk.places, shown, key)
        padded = [(len(chunk.padded), name_place(origin, chunk.padded, 0))] if chunk.padded else []
        encodings = [chunk.encoding] if chunk.encoding else []
        seen = Scanned({key: len(batch)}, dict(chunk.skipped), encodings, padded, chunk.passed, read - len(batch))
        for name, typed in read_all(chunk.columns, self.readings).items():
            cells = chunk.columns[name]
            reading = self.readings[name]
            if reading.kind == "mapped":
                _require_covered(name, typed, batch)
            batch.columns[name] = column = settle(typed.column, reading) if reading.codes else typed.column
            seen.profiles[name] = profile(column, target=name == self.request.target)
            if typed.odd is not None or (name in self.watches and is_text(cells)):
                seen.unread[name], seen.unusual[name] = _exceptions(typed, cells, self.watches.get(name))
        if definition := self.request.definition:
            batch.columns[self.request.target] = column = Derived.of(definition, self.readings).column(batch.columns)
            seen.profiles[self.request.target] = profile(column, target=True)
        for role in ("weights", "counts", "trials"):
            if weighing := self.request.roles.get(role):
                check_weights(role, weighing, chunk.columns[weighing], batch)
        return batch, seen


def rows_where(chunk: Chunk, condition: Derived) -> Chunk:
    """The chunk's rows for which the condition holds."""
    typed = read_all(chunk.columns, condition.readings)
    return chunk.take(np.flatnonzero(condition.holds({name: read.column for name, read in typed.items()})))


def wanted_for(readings: dict[str, Reading], head: dict[str, ValueCounts], as_text: set[str]) -> Projection:
    """Ask a text source to parse the columns of plain numbers itself, which is quicker than going through text."""
    numbers = [name for name in head if readings[name].kind == "number" and name not in as_text]
    if commas := [name for name in numbers if readings[name].style.decimal == ","]:
        plain = [name for name in commas if head[name].values.str.contains(r"^-?[0-9]+(,[0-9]+)?$").all()]
        return Projection(tuple(readings), frozenset(plain), ",")
    bare = [name for name in numbers if readings[name].style.affixes is None]
    plain = [name for name in bare if are_plain(head[name].values)]
    return Projection(tuple(readings), frozenset(plain))


def check_weights(role: str, name: str, cells: pl.Series | np.ndarray, batch: Batch) -> None:
    """Refuse a column of `weights`, `counts` or `trials` that cannot weigh rows."""
    column = batch.columns[name]
    if not isinstance(column, Numbers):
        raise LeastwiseError(
            _("{option} needs numbers, and {name} is a category.", option=f"--{role}", name=quoted(name)),
            _("Name another column."),
        )
    bad = (column.values < 0) | (column.values > 1e100) | ((column.values % 1 > 0) & (role != "weights"))
    if column.gaps is not None:
        # An array has no other way to say "missing" than NaN. Elsewhere NaN is a failed calculation.
        raw = pl.Series(cells, nan_to_null=isinstance(cells, np.ndarray)).cast(pl.Float64, strict=False)
        bad |= raw.is_finite().not_().fill_null(False).to_numpy()
    if bad.any():
        row = int(np.argmax(bad))
        problem = _(
            "{name} is {value} in {place}.", name=quoted(name), value=str(cells[row]).strip(), place=batch.place(row)
        )
        raise LeastwiseError(problem, _(_REQUIRED[role]))


def _require_covered(name: str, typed: ParsedColumn, batch: Batch) -> None:
    if typed.odd is not None and typed.text is not None:
        row = int(typed.odd[0])
        value = typed.text[row]
        option = marks_as_missing([name], [value])
        raise LeastwiseError(
            _(
                "--map does not cover {value}, which {name} holds in {place}.",
                value=quoted(value),
                name=quoted(name),
                place=batch.place(row),
            ),
            _("Give it a number too, or treat it as missing with {option}.", option=option),
        )


def _exceptions(typed: ParsedColumn, cells: pl.Series | np.ndarray, watch: Watch | None) -> list[LevelProfile]:
    """The texts that could not be read, and those that could but may change the reading."""
    assert isinstance(typed.column, Numbers)
    text = pl.Series(cells) if typed.text is None else typed.text
    values = typed.column.values
    odd = np.empty(0, np.intp) if typed.odd is None else typed.odd
    lost = np.isnan(values[odd])
    unusual = np.union1d(odd[~lost], _watched_rows(watch, text, values)) if watch else odd[~lost]
    return [level_profile(encode(text.gather(rows), ()), limit=_ODD_VALUES) for rows in (odd[lost], unusual)]


def _watched_rows(watch: Watch, text: pl.Series, values: np.ndarray) -> np.ndarray:
    if watch == "zeros":
        short = np.flatnonzero(values < 10.0 ** (text.str.len_bytes().to_numpy() - 1.0).clip(0, 300))
        return short[text.gather(short).str.contains(LEADING_ZERO).to_numpy()]
    rows = np.flatnonzero(~np.isnan(values))
    if watch == "all" or not len(rows):
        return rows
    # One day past the twelfth settles the order of day and month.
    days = pl.Series(values[rows]).floor().cast(pl.Int32).cast(pl.Date).dt.day()
    return np.append(rows[:: len(rows) // _WATCHED_DATES + 1], rows[days.arg_max()])
