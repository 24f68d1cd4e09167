"""Parquet and Arrow files, read a window of rows at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

import polars as pl
from msgspec.structs import replace

from leastwise.io.columns import PARTITION_BYTES, spans, unique_names
from leastwise.io.frames.arrow_types import from_arrow_table
from leastwise.io.frames.memory import MemoryPart, from_memory
from leastwise.io.frames.streamed import StreamedPart, by_position
from leastwise.io.inputs import File, import_optional
from leastwise.io.table import Chunk, Origin, Partition
from leastwise.language import _

if TYPE_CHECKING:
    import pyarrow

_WINDOW_CELLS = 2**23
FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


class ParquetPart(StreamedPart, frozen=True):
    """A Parquet file, read by polars. `enums` are the types of its ordered categories."""

    file: File
    enums: dict[str, pl.Enum]

    def head(self) -> Chunk:
        chunk = super().head()
        for name, enum in self.enums.items():
            chunk.columns[name] = pl.Series(chunk.columns[name]).cast(pl.String).cast(enum, strict=False)
        return chunk

    def frames(self, positions: list[int], size: int) -> Iterator[pl.DataFrame]:
        # Polars' own batches hold a whole row group, however large. Slices do not, and wide ones cost no more.
        window = size * max(_WINDOW_CELLS // (size * max(len(positions), 8)), 1)
        for start, stop in spans(self.start, self.stop or self.rows, window):
            with self.file.parsing(*FAILURES):
                frame = scan_parquet([self.file]).select(by_position(positions))[start:stop].collect()
            yield frame

    def split(self) -> list[Partition]:
        count = self.file.size // PARTITION_BYTES
        if count < 2 or self.stop:
            return [self]
        return [replace(self, start=start, stop=stop) for start, stop in spans(0, self.rows, self.rows // count + 1)]


class ArrowPart(StreamedPart, frozen=True):
    """A file that pyarrow reads a record batch at a time: Arrow, or Parquet with decimals too wide for polars.

    Polars would map an Arrow file into memory, and the system ends a process whose mapped file is cut short.
    """

    file: File

    def frames(self, positions: list[int], size: int) -> Iterator[pl.DataFrame]:
        import pyarrow

        with self.file.parsing(*FAILURES, pyarrow.ArrowException), _record_batches(self.file) as reader:
            waiting = reader.schema.empty_table().select(positions)
            for batch in reader:
                self.file.check()
                if len(waiting) >= size:
                    yield from_arrow_table(waiting)
                    waiting = waiting[:0]
                waiting = pyarrow.concat_tables([waiting, pyarrow.table(batch.select(positions))])
            yield from_arrow_table(waiting)


def scan_parquet(files: Sequence[File], path_column: str | None = None) -> pl.LazyFrame:
    paths = [file.path for file in files]
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False, include_file_paths=path_column)


def open_parquet(file: File) -> Partition:
    with file.parsing(*FAILURES):
        schema = scan_parquet([file]).collect_schema()
        if any(isinstance(kind, pl.Decimal) and kind.precision > 38 for kind in schema.values()):
            return _open_with_pyarrow(file)
        rows = scan_parquet([file]).select(pl.len()).collect().item()
    enums = {}
    # Polars does not say in what order pandas or R put a category's levels.
    if pl.Categorical in schema.values() and find_spec("pyarrow"):
        head = _open_with_pyarrow(file).head().columns
        enums = {name: column.dtype for name, column in head.items() if isinstance(column.dtype, pl.Enum)}
    return ParquetPart(file, enums, names=unique_names(schema, file.name), origin=Origin(file.name), rows=rows)


def open_arrow(file: File) -> Partition:
    """Stream an Arrow file if pyarrow is installed, and otherwise hold it in memory."""
    if find_spec("pyarrow"):
        return _open_with_pyarrow(file)
    read = pl.read_ipc_stream if file.signature == "arrow stream" else pl.read_ipc
    with file.parsing(*FAILURES):
        return MemoryPart.of(from_memory(read(file.read(0, file.size)), Origin(file.name)))


def _open_with_pyarrow(file: File) -> ArrowPart:
    library = import_optional("pyarrow", _("Reading the wide decimals of {name}", name=file.name))
    with file.parsing(*FAILURES, library.ArrowException), _record_batches(file) as reader:
        names = unique_names(reader.schema.names, file.name)
        rows = 0
        # A stream does not say how long it is.
        if file.signature in ("arrow", "parquet"):
            rows = import_optional("pyarrow.dataset", file.name).dataset(file.path, format=file.signature).count_rows()
    return ArrowPart(file, names=names, origin=Origin(file.name), rows=rows)


@contextmanager
def _record_batches(file: File) -> Iterator["pyarrow.RecordBatchReader"]:
    import pyarrow.parquet

    with pyarrow.OSFile(file.path) as source:
        if file.signature == "arrow stream":
            yield pyarrow.ipc.open_stream(source)
        elif file.signature == "parquet":
            parquet = pyarrow.parquet.ParquetFile(source)
            yield pyarrow.RecordBatchReader.from_batches(parquet.schema_arrow, parquet.iter_batches(2**13))
        else:
            ipc = pyarrow.ipc.open_file(source)
            yield pyarrow.RecordBatchReader.from_batches(ipc.schema, map(ipc.get_batch, range(ipc.num_record_batches)))
