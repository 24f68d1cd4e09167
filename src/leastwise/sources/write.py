"""Streaming frames to a CSV, Parquet or Excel file that appears only when it is whole."""

import io
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.files import replacing
from leastwise.sources.columns import key
from leastwise.sources.inputs import COMPRESSIONS, named_format, packed, reason
from leastwise.wording import quoted

if TYPE_CHECKING:
    import xlsxwriter

Write = Callable[[pl.DataFrame], None]

EXCEL_ROWS = 1_048_576
EXCEL_COLUMNS = 16_384
EXCEL_CHARACTERS = 32_767

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^ *(-|[+-][$€£¥₹]?[.,]?[0-9][0-9.,'\x{a0}\x{202f} ]*([eE][+-]?[0-9]+)?[%€]?) *$"
_OTHER_FORMAT = "Write .csv or .parquet instead."


@contextmanager
def writing(path: str | os.PathLike[str] | None, stream: IO[bytes] | None = None) -> Iterator[Write]:
    """Yield a function that takes successive frames of one schema. Without a path they go to `stream`, as CSV."""
    if path is None:
        assert stream is not None
        yield _text_writer(stream, ",")
        stream.flush()
        return
    format, compression = written_format(path)
    with replacing(path) as scratch:
        if format in ("csv", "tsv"):
            output = _text(scratch, "\t" if format == "tsv" else ",", compression)
        else:
            output = _parquet(scratch) if format == "parquet" else _excel(scratch)
        with output as write:
            yield write


def written_format(path: str | os.PathLike[str]) -> tuple[str | None, str | None]:
    """The format and the compression that a name asks for."""
    format, compression = named_format(os.fspath(path)), COMPRESSIONS.get(Path(path).suffix.lower())
    if format not in (("csv", "tsv") if compression else ("csv", "tsv", "parquet", "xlsx")):
        raise LeastwiseError(f"Cannot tell how to write {path}.", "End its name with .csv, .tsv, .parquet or .xlsx.")
    return format, compression


@contextmanager
def _text(path: Path, sep: str, compression: str | None) -> Iterator[Write]:
    with path.open("wb") as raw, packed(raw, compression, "wb") if compression else nullcontext(raw) as stream:
        yield _text_writer(stream, sep)


def _text_writer(stream: IO[bytes], sep: str) -> Write:
    started = False

    def write(frame: pl.DataFrame) -> None:
        nonlocal started
        header = pl.DataFrame({key(at): [name] for at, name in enumerate(frame.columns)}) if not started else None
        for part in [_flat(frame)] if header is None else [header, _flat(frame)]:
            # Through a buffer, since polars would bypass compression and turn a closed pipe into another error.
            buffer = io.BytesIO()
            part.with_columns(_defused(pl.col(pl.String))).write_csv(buffer, include_header=False, separator=sep)
            stream.write(buffer.getbuffer())
        started = True

    return write


def _defused(text: pl.Expr) -> pl.Expr:
    """Text with an apostrophe before whatever a spreadsheet would run as a formula."""
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    return pl.when(runs).then(text.str.replace("^", "'")).otherwise(text)


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with positional names, and with text for whatever a cell of a spreadsheet cannot hold."""
    return pl.DataFrame([_cells(column.alias(key(at))) for at, column in enumerate(frame.get_columns())])


def _cells(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype in (pl.Categorical, pl.Enum, pl.Null):
        return column.cast(pl.String)
    if dtype == pl.Duration:
        return column.dt.to_string("iso")
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        return pl.Series(column.name, [None if cell is None else str(cell) for cell in column.to_list()], pl.String)
    return column


@contextmanager
def _parquet(path: Path) -> Iterator[Write]:
    """Polars cannot append to a Parquet file, so the frames wait on disk beside it."""
    with tempfile.TemporaryDirectory(prefix=".leastwise-", dir=path.parent) as folder:
        parts: list[str] = []

        def write(frame: pl.DataFrame) -> None:
            parts.append(os.path.join(folder, str(len(parts))))
            with _as_os_error():
                frame.write_ipc(parts[-1], compression="lz4")

        yield write
        with _as_os_error():
            (pl.scan_ipc(parts, glob=False, hive_partitioning=False) if parts else pl.LazyFrame()).sink_parquet(path)


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Polars reports a full disk in its own way, and `replacing` explains an OSError."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise OSError(reason(error)) from error


@contextmanager
def _excel(path: Path) -> Iterator[Write]:
    import xlsxwriter

    with tempfile.TemporaryDirectory(prefix=".leastwise-", dir=path.parent) as folder:
        settings = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True, "use_zip64": True}
        book = xlsxwriter.Workbook(str(path), {**settings, "tmpdir": folder})
        sheet = _Sheet(book)
        try:
            yield sheet.write
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise OSError(reason(error)) from error
        finally:
            sheet.sheet.fh.close()


class _Sheet:
    def __init__(self, book: "xlsxwriter.Workbook") -> None:
        self.sheet = book.add_worksheet()
        formats = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
        self.formats = {dtype: book.add_format({"num_format": text}) for dtype, text in formats.items()}
        self.rows = 0

    def write(self, frame: pl.DataFrame) -> None:
        names, frame = frame.columns, _flat(frame).fill_nan(None)
        self._check(names, frame)
        if not self.rows:
            for at, name in enumerate(names):
                self.sheet.write_string(0, at, name)
            self.rows = 1
        writers = [self._writer(dtype) for dtype in frame.dtypes]
        for row in frame.iter_rows():
            for at, (cell, (write, format)) in enumerate(zip(row, writers)):
                if cell is not None:
                    write(self.rows, at, cell, format)
            self.rows += 1

    def _writer(self, dtype: pl.DataType) -> tuple[Callable[..., int], object]:
        """By the column's type, never by the look of a cell, so that text stays text."""
        if dtype.is_temporal():
            return self.sheet.write_datetime, self.formats[dtype.base_type()]
        if dtype.is_numeric():
            return self.sheet.write_number, None
        return self.sheet.write_boolean if dtype == pl.Boolean else self.sheet.write_string, None

    def _check(self, names: list[str], frame: pl.DataFrame) -> None:
        if max(self.rows, 1) + frame.height > EXCEL_ROWS or frame.width > EXCEL_COLUMNS:
            raise LeastwiseError(
                f"An Excel sheet holds at most {EXCEL_ROWS - 1:,} rows and {EXCEL_COLUMNS:,} columns.", _OTHER_FORMAT
            )
        for name, column in zip(names, frame.get_columns()):
            if column.dtype == pl.String and (column.str.len_chars() > EXCEL_CHARACTERS).any():
                raise LeastwiseError(
                    f"Column {quoted(name)} has a cell longer than Excel's {EXCEL_CHARACTERS:,} characters.",
                    _OTHER_FORMAT,
                )
