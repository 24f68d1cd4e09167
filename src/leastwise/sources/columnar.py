"""Parquet and Arrow files, read a window of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from leastwise.options import FileOptions
from leastwise.sources.columns import PARTITION_BYTES, check_cells, chunk_rows, spans, unique_names
from leastwise.sources.deferred import selecting
from leastwise.sources.frames import HeldPart, hold
from leastwise.sources.inputs import File
from leastwise.sources.table import HEAD_ROWS, Chunk, Partition, Wanted

_WINDOW_CELLS = 2**23


@dataclass(frozen=True)
class ColumnarPart:
    """Rows `start` to `stop` of a file. `row_share` is the part of the table that one row makes up.

    `record_rows` is the average length of an Arrow file's record batches, which can only be read whole.
    """

    file: File
    format: str
    names: list[str]
    start: int
    stop: int
    row_share: float
    batch_rows: int | None
    record_rows: int = 1
    details: dict[str, str] = field(default_factory=dict)

    def head(self) -> Chunk:
        return self._chunk(self._rows(self.names, 0, min(HEAD_ROWS, self.stop)), self.names, 0)

    def readers(self, wanted: Wanted) -> Iterator[Callable[[], Chunk]]:
        # Polars' own batches hold a whole row group, however large. Slices do not, and wide ones cost no more.
        size = chunk_rows(len(wanted.columns), self.batch_rows)
        window = size * max(_WINDOW_CELLS // (size * max(len(wanted.columns), 8)), 1)
        for first, last in spans(self.start, self.stop, max(window, self.record_rows)):
            frame = self._rows(wanted.columns, first, last)
            for start, stop in spans(0, frame.height, size):
                yield partial(self._chunk, frame[start:stop], wanted.columns, first + start)

    def split(self) -> list[Partition]:
        count = min(self.file.size // PARTITION_BYTES, self.stop // self.record_rows)
        if count < 2 or self.start or not self.stop:
            return [self]
        return [replace(self, start=start, stop=stop) for start, stop in spans(0, self.stop, -(-self.stop // count))]

    def _rows(self, names: Sequence[str], start: int, stop: int) -> pl.DataFrame:
        with _scanning(self.file, self.format) as scan:
            query = selecting(scan, self.names, names).slice(start, stop - start)
            if self.record_rows * max(len(names), 8) <= _WINDOW_CELLS:
                return query.collect()
            # Polars holds the raw bytes beside what it decodes, so take a long batch one column at a time.
            return pl.DataFrame([query.select(name).collect().to_series() for name in query.collect_schema()])

    def _chunk(self, frame: pl.DataFrame, names: Sequence[str], before: int) -> Chunk:
        places = range(before + 1, before + frame.height + 1)
        chunk = Chunk(dict(zip(names, frame.get_columns())), places, f"{self.file.name}, row")
        chunk.share = self.row_share * frame.height
        return check_cells(chunk)


def open_columnar(file: File, format: str, options: FileOptions, weight: float) -> ColumnarPart | HeldPart:
    with _scanning(file, format) as scan:
        if format == "arrow" and file.signature == "arrow stream":
            return hold(pl.read_ipc_stream(file.path), options.batch_rows, f"{file.name}, row", weight)
        names = unique_names(scan.collect_schema().names(), file.name)
        rows = scan.select(pl.len()).collect().item()
        record_rows = -(-rows // _count_record_batches(file)) if format == "arrow" and rows else 1
    return ColumnarPart(file, format, names, 0, rows, weight / max(rows, 1), options.batch_rows, record_rows)


def _count_record_batches(file: File) -> int:
    """The length of the fourth field of the footer, a FlatBuffers table that polars has already accepted."""
    with open(file.path, "rb") as stream:

        def number(at: int, size: int = 4) -> int:
            stream.seek(at)
            return int.from_bytes(stream.read(size), "little", signed=True)

        footer = file.size - 10 - number(file.size - 10)
        table = footer + number(footer)
        batches = table + number(table - number(table) + 10, 2)
        return max(number(batches + number(batches)), 1)


@contextmanager
def _scanning(file: File, format: str) -> Iterator[pl.LazyFrame]:
    file.check()
    try:
        yield (pl.scan_parquet if format == "parquet" else pl.scan_ipc)(file.path, glob=False, hive_partitioning=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise file.damaged(error) from None
    file.check()
