"""What every source becomes: a table of partitions that are read a chunk at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Literal, Self, TypeVar

import numpy as np
import polars as pl
from msgspec import field
from msgspec.structs import replace

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.io.columns import Column, spans
from leastwise.language import _
from leastwise.records import MutableRecord, Record
from leastwise.wording import quoted

HEAD_ROWS = 1_000
T = TypeVar("T")
Key = tuple[int, int]
LINE = "\0line"

Unit = Literal["line", "row"]
Omission = tuple[Literal["total", "other table", "nonresponse"], str]


class Origin(Record, frozen=True):
    """What a row's number counts: the lines or the rows of a `source`, such as a file or a sheet."""

    source: str = ""
    unit: Unit = "row"

    def __str__(self) -> str:
        return f"{self.source}, {self.unit}" if self.source else self.unit

    def place(self, number: object) -> str:
        """Where the user finds a row, as in `cars.csv, line 7`."""
        place = _("line {number}", number=number) if self.unit == "line" else _("row {number}", number=number)
        return _("{source}, {place}", source=self.source, place=place) if self.source else place


# For rows that come from no file.
UNNAMED = Origin()


class Projection(Record, frozen=True):
    """The columns to read, and in chunks of how many rows, unless the source may choose.

    A text source may hand back those in `floats` as Float64, parsed with the mark `decimal`, where every cell of the
    chunk is such a number or blank. Otherwise its cells stay text. Rows that are to be written again with the separator
    `rewritten` get floats only together with a last column LINE, which has each row ready to be written.
    With `na_is_text`, a bare NA stays text even among quoted words.
    """

    columns: tuple[str, ...]
    floats: frozenset[str] = frozenset()
    decimal: str = "."
    rewritten: str | None = None
    na_is_text: bool = False
    batch_rows: int | None = None


class Chunk(MutableRecord):
    """Consecutive rows, uncleaned. A column is a polars series or, from arrays and pandas, a float64 array.

    `places` numbers the rows as the user sees them, and `origin` says what such a number counts.
    Where the rows come from several files, each has an origin of its own.
    `skipped` counts lines that are no rows, by kind. `padded` holds the places of rows that had too few fields.
    `passed` names the first total that was left out from among the rows, where another table starts after them, and
    the labelled codes that were made missing.
    `share` is the part of its source, and once checked of the whole table, that this chunk makes up, or else 0.
    """

    columns: dict[str, Column]
    places: range | np.ndarray
    origin: Origin | np.ndarray = UNNAMED
    skipped: dict[str, int] = field(default_factory=dict)
    padded: list[int] = field(default_factory=list)
    share: float = 1.0
    encoding: str | None = None
    passed: list[Omission] = field(default_factory=list)

    def take(self, rows: np.ndarray | slice) -> Self:
        """The rows at these indices."""
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        return replace(
            self, columns=columns, places=take_places(self.places, rows), origin=take_origins(self.origin, rows)
        )

    def between(self, start: int, stop: int) -> Self:
        """A view of some rows. What was skipped or padded goes with the first, and what was passed with the last."""
        rows = len(self.places)
        if stop - start >= rows:
            return self
        run = self.take(slice(start, stop))
        run.share *= (stop - start) / rows
        run.passed = self.passed if stop >= rows else []
        return replace(run, skipped={}, padded=[]) if start else run

    def readers(self, size: int) -> "Readers":
        """The same rows as chunks of at most `size`."""
        return (partial(self.between, *span) for span in spans(0, len(self.places), size))


Readers = Iterator[Callable[[], Chunk]]


def take_places(places: range | np.ndarray, rows: np.ndarray | slice) -> range | np.ndarray:
    if isinstance(rows, slice):
        return places[rows]
    return rows + places.start if isinstance(places, range) else places[rows]


def take_origins(origin: Origin | np.ndarray, rows: np.ndarray | slice) -> Origin | np.ndarray:
    return origin if isinstance(origin, Origin) else origin[rows]


def name_place(origin: Origin | np.ndarray, places: Sequence[int] | np.ndarray, row: int) -> str:
    return (origin if isinstance(origin, Origin) else origin[row]).place(places[row])


class Partition(Record, frozen=True, kw_only=True):
    """A picklable piece of a table, such as a file, which a worker can read by itself.

    `details` says how it is read, and `weight` is its source's share of the table.
    """

    names: list[str]
    details: dict[str, str] = field(default_factory=dict)
    weight: float = 1.0

    def chunks(self, wanted: Projection) -> Readers:
        """What a kind of source supplies: its chunks, unchecked, each with its share of the source."""
        raise NotImplementedError

    def readers(self, wanted: Projection) -> Readers:
        """One call for each chunk, in order. The iterator does the serial work; the calls may run on any thread."""
        return (partial(self._checked, read) for read in self.chunks(wanted))

    def split(self) -> "list[Partition]":
        """The same rows as smaller partitions, for a cluster."""
        return [self]

    def beginning(self) -> Self:
        """A partition that starts with the same rows, and gives them sooner."""
        return self

    def head(self) -> Chunk:
        return next(self.beginning().readers(Projection(tuple(self.names), batch_rows=HEAD_ROWS)))()

    def _checked(self, read: Callable[[], Chunk]) -> Chunk:
        chunk = read()
        most = limits.CELL_CHARACTERS
        for name, column in chunk.columns.items():
            if isinstance(column, np.ndarray) or column.estimated_size() <= most or column.dtype != pl.String:
                continue
            if (column.str.len_bytes() > most).any() and (long := column.str.len_chars() > most).any():
                raise LeastwiseError(
                    _(
                        "Column {name} has a cell of over {limit} characters ({place}).",
                        name=quoted(name),
                        limit=f"{most:,}",
                        place=name_place(chunk.origin, chunk.places, long.arg_true()[0]),
                    ),
                    _("Shorten the cell or remove the column."),
                )
        return replace(chunk, share=chunk.share * self.weight)


class ComputedColumns(Record, frozen=True):
    """Columns that a table does not hold, which `make` gives each chunk from the columns that it `needs`."""

    needs: tuple[str, ...]
    names: tuple[str, ...]
    make: Callable[[Mapping[str, Column]], dict[str, pl.Series]]

    def read(self, wanted: Projection) -> Projection:
        """What to ask of the source."""
        columns = (name for name in (*wanted.columns, *self.needs) if name not in self.names)
        return replace(wanted, columns=tuple(dict.fromkeys(columns)))

    def before(self, function: Callable[[Chunk, Key], T], wanted: Projection, chunk: Chunk, key: Key) -> T:
        columns = chunk.columns | self.make(chunk.columns)
        return function(replace(chunk, columns={name: columns[name] for name in wanted.columns}), key)


class Table(MutableRecord):
    """An opened source.

    `head` has every column, in order, with up to HEAD_ROWS rows. `details` says how a file was read (format, sep,
    encoding, header_row, sheet). `in_memory` is true where the rows are held anyway, so that copies need no spill.
    """

    head: dict[str, pl.Series]
    partitions: list[Partition]
    in_memory: bool
    paths: list[str]
    details: dict[str, str]
    batch_rows: int | None
    added: ComputedColumns | None = None
    na_is_text: bool = False

    def reading(
        self, wanted: Projection, function: Callable[[Chunk, Key], T]
    ) -> tuple[Projection, Callable[[Chunk, Key], T]]:
        """What to ask of the partitions and to do with their chunks, so that `function` gets the wanted columns."""
        wanted = replace(wanted, na_is_text=self.na_is_text, batch_rows=self.batch_rows)
        if not self.added:
            return wanted, function
        return self.added.read(wanted), partial(self.added.before, function, wanted)
