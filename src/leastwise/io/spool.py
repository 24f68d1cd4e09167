"""Rows that can be had only once, kept in a scratch file so that they can be read again in flat memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import IO

import polars as pl
from msgspec.structs import replace

from leastwise.io.columns import positional_name, unique_names
from leastwise.io.frames.streamed import StreamedPart
from leastwise.io.inputs import File, scratch_file
from leastwise.io.table import Partition


class SpoolPart(StreamedPart, frozen=True):
    """Each of `pieces` is a frame in Arrow's stream format: the rows before it, and its first and last byte."""

    file: File
    schema: dict[str, pl.DataType]
    pieces: list[tuple[int, int, int]]

    def frames(self, positions: list[int], size: int) -> Iterator[pl.DataFrame]:
        for _, start, stop in self.pieces:
            frame = pl.read_ipc_stream(self.file.read(start, stop))
            yield frame.select(pl.col(name).cast(self.schema[name]) for name in map(positional_name, positions))

    def split(self) -> list[Partition]:
        return [replace(self, start=piece[0], pieces=[piece]) for piece in self.pieces]


def spool(names: Sequence[str], batches: Iterable[list[pl.Series]], name: str) -> SpoolPart:
    """Keep successive lists of columns. Where a column's type differs between them, it gets one that holds all."""
    names = unique_names(names, name)
    pieces: list[tuple[int, int, int]] = []
    rows = 0
    # A frame without rows, whose types widen with each batch. A column that has had no value yet has no type.
    common = pl.DataFrame(schema=dict.fromkeys(map(positional_name, range(len(names))), pl.Null))

    def write(stream: IO[bytes]) -> None:
        nonlocal rows, common
        frames = (pl.DataFrame(dict(zip(common.columns, columns))) for columns in batches)
        for frame in chain(frames, [common]):
            if frame.height or not pieces:
                start = stream.tell()
                stream.write(frame.write_ipc_stream(None).getbuffer())
                pieces.append((rows, start, stream.tell()))
                rows += frame.height
                filled = pl.DataFrame([column.clear() for column in frame if column.count()])
                common = pl.concat([common, filled], how="diagonal_relaxed")

    file = scratch_file(write, name)
    schema = dict(common.cast({pl.Null: pl.Float64}).schema)
    return SpoolPart(file, schema, pieces, names=names, rows=rows)
