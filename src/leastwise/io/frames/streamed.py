"""The base of the sources that deliver typed rows as successive frames."""

import math
from collections.abc import Iterable
from typing import Self

import polars as pl
from msgspec.structs import replace

from leastwise.io.columns import chunk_rows, positional_name
from leastwise.io.frames.arrow_types import plain
from leastwise.io.table import HEAD_ROWS, UNNAMED, Chunk, Origin, Partition, Projection, Readers


class StreamedPart(Partition, frozen=True, kw_only=True):
    """The rows from `start` to `stop` of a source of so many `rows`, or of 0 if it does not say."""

    origin: Origin = UNNAMED
    rows: int = 0
    start: int = 0
    stop: int | None = None

    def frames(self, positions: list[int], size: int) -> Iterable[pl.DataFrame]:
        """The columns at `positions`, in one frame or more, of about `size` rows or a multiple of it."""
        raise NotImplementedError

    def beginning(self) -> Self:
        return replace(self, stop=HEAD_ROWS)

    def chunks(self, wanted: Projection) -> Readers:
        position_of = {name: at for at, name in enumerate(self.names)}
        # If no column is wanted, the first stands in to count the rows.
        positions = [position_of[name] for name in wanted.columns] or [0]
        size = wanted.batch_rows or chunk_rows(len(positions))
        first = self.start + 1
        for frame in self.frames(positions, size):
            places = range(first, first + frame.height)
            share = frame.height / (self.rows or math.inf)
            yield from Chunk(dict(zip(wanted.columns, map(plain, frame))), places, self.origin, share=share).readers(
                size
            )
            first = places.stop


def by_position(positions: Iterable[int]) -> list[pl.Expr]:
    return [pl.nth(at).alias(positional_name(at)) for at in positions]
