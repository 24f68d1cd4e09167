"""What every source becomes: a table of partitions that are read a chunk at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import polars as pl

HEAD_ROWS = 1_000


@dataclass(frozen=True)
class Wanted:
    """The columns to read.

    A text source may hand back those in `floats` as Float64, parsed with the mark `decimal`, where every cell of the
    chunk is such a number or blank. Otherwise its cells stay text.
    """

    columns: tuple[str, ...]
    floats: frozenset[str] = frozenset()
    decimal: str = "."


@dataclass
class Chunk:
    """Consecutive rows, uncleaned. A column is a polars series or, from arrays and pandas, a float64 array.

    `places` numbers the rows as the user sees them, and `origin` names such a number: `cars.csv, line`, or `row`.
    `skipped` counts lines that are no rows, by kind. `padded` holds the places of rows that had too few fields.
    `share` is the part of the whole table that this chunk makes up, where that is known.
    """

    columns: dict[str, pl.Series | np.ndarray]
    places: range | np.ndarray
    origin: str = "row"
    skipped: dict[str, int] = field(default_factory=dict)
    padded: list[int] = field(default_factory=list)
    share: float | None = None
    encoding: str | None = None


class Partition(Protocol):
    """A picklable piece of a table, such as a file, which a worker can read by itself."""

    def readers(self, wanted: Wanted) -> Iterator[Callable[[], Chunk]]:
        """One call for each chunk, in order. The iterator does the serial work; the calls may run on any thread."""

    def split(self) -> "list[Partition]":
        """The same rows as smaller partitions, for a cluster."""


@dataclass
class Table:
    """An opened source.

    `head` has every column, in order, with up to HEAD_ROWS rows. `details` says how a file was read (format, sep,
    encoding, header_row, sheet). `in_memory` is true where the rows are held anyway, so that copies need no spill.
    """

    head: dict[str, pl.Series]
    partitions: list[Partition]
    in_memory: bool
    paths: list[str] = field(default_factory=list)
    details: dict[str, str] = field(default_factory=dict)
