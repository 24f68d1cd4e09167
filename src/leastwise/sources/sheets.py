"""A sheet of an Excel or OpenDocument workbook."""

import logging
from typing import Literal

import fastexcel
import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.names import match_column
from leastwise.options import FileOptions
from leastwise.sources.columns import check_width, key, numbered_names, unique_names
from leastwise.sources.footer import TAIL_COLUMNS, TAIL_ROWS, count_footer
from leastwise.sources.frames import HeldPart
from leastwise.sources.header import SAMPLE_COLUMNS, SAMPLE_ROWS, find_header, has_units, refuse_numbers
from leastwise.sources.inputs import File, empty
from leastwise.wording import listed, quoted

# Marks what fastexcel adds to blank and repeated names. XML cannot hold this character.
_ADDED = "\x1f"

# Without a handler, its warning about an empty column would be printed.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def open_sheet(file: File, options: FileOptions, weight: float) -> HeldPart:
    try:
        # From bytes it tells the format by the content, not by the extension.
        book = fastexcel.read_excel(b"".join(piece for piece, _ in file.pieces(2**24)))
        name, top, frame = _read(book, file, options.sheet)
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError) as error:
        raise file.damaged(error) from None
    origin = f"{file.name}, sheet {quoted(name)}, row"
    filled = np.append(any(cell.strip() for cell in top), _filled(frame))
    header, cells, above = _header(top, frame, filled, options.header_row, origin)
    if header == 0:
        frame = _with_top(top, frame)
    rows = above + np.flatnonzero(filled[above:])
    frame = frame[rows - (header > 0)] if len(rows) < frame.height else frame
    footer = _count_footer(frame, rows)
    title = int(filled[:above].sum()) - (header > 0)
    skipped = {"title": title, "blank": int((~filled).sum()), "footer": footer}
    names = unique_names(cells, file.name)
    body = frame.head(frame.height - footer).get_columns()
    columns = {name: column for name, cell, column in zip(names, cells, body) if cell or column.count()}
    details = {"sheet": name, "header_row": str(header)}
    counts = {kind: count for kind, count in skipped.items() if count}
    return HeldPart(dict(columns), rows[: len(rows) - footer] + 1, options.batch_rows, origin, weight, counts, details)


def _read(book: fastexcel.ExcelReader, file: File, wanted: str | int | None) -> tuple[str, list[str], pl.DataFrame]:
    """A sheet's name, its first row as text and the rest as a frame, whose types are right if that was the header."""
    sheet = _first_table(book) if wanted is None else _load(book, _find_sheet(book.sheet_names, file, wanted))
    if sheet is None:
        raise LeastwiseError(f"{file.name} has no visible sheet with data.", "Name a hidden one with --sheet.")
    if not sheet.width:
        raise empty(f"Sheet {quoted(sheet.name)} of {file.name}")
    check_width(sheet.width, file.name)
    frame = sheet.to_polars()
    top = [column.partition(_ADDED)[0] for column in frame.columns]
    frame.columns = [key(at) for at in range(frame.width)]
    return sheet.name, top, _with_all_digits(book, sheet.name, frame)


def _first_table(book: fastexcel.ExcelReader) -> fastexcel.ExcelSheet | None:
    """The first visible sheet with data. One column of text is a cover or notes, if another sheet has more."""
    cover = None
    for name in book.sheet_names:
        sheet = _load(book, name)
        if sheet.visible == "visible" and sheet.width:
            if sheet.height and (sheet.width > 1 or sheet.selected_columns[0].dtype != "string"):
                return sheet
            cover = cover or sheet
    return cover


def _find_sheet(names: list[str], file: File, wanted: str | int) -> str:
    found = match_column(wanted, names) if isinstance(wanted, str) else None
    found = found or {str(at + 1): name for at, name in enumerate(names)}.get(str(wanted))
    if found is None:
        raise LeastwiseError(
            f"{file.name} has no sheet {quoted(wanted)}.",
            f"Choose from {listed(map(quoted, names), 15)}, or give its number, counting from 1.",
        )
    return found


def _load(book: fastexcel.ExcelReader, name: str, dtypes: Literal["float"] | None = None) -> fastexcel.ExcelSheet:
    # With skip_rows, empty rows at the top are kept, so that row numbers are the sheet's own.
    return book.load_sheet(
        name,
        skip_rows=0,
        schema_sample_rows=None,
        dtypes=dtypes,
        duplicate_column_separator=_ADDED,
        unnamed_column_prefix=_ADDED,
    )


def _with_all_digits(book: fastexcel.ExcelReader, name: str, frame: pl.DataFrame) -> pl.DataFrame:
    """Numbers in a column that also holds text come rounded to nine decimals, so read those again as numbers."""
    texts = {at: column for at, column in enumerate(frame.get_columns()) if column.dtype == pl.String}
    rounded = {at: column.cast(pl.Float64, strict=False) for at, column in texts.items()}
    mixed = [at for at, column in rounded.items() if column.count()]
    if not mixed:
        return frame
    numbers = _load(book, name, dtypes="float").to_polars().get_columns()
    changed = {at: (numbers[at].alias("") != rounded[at]).fill_null(False) for at in mixed}
    return frame.with_columns(
        numbers[at].alias(key(at)).cast(pl.String).zip_with(changed[at], texts[at]) for at in mixed
    )


def _filled(frame: pl.DataFrame) -> np.ndarray:
    texts = pl.col(pl.String).str.strip_chars().str.len_bytes().fill_null(0) > 0
    return frame.select(pl.any_horizontal(texts, pl.exclude(pl.String).is_not_null())).to_series().to_numpy()


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.Float64).cast(pl.String).str.strip_suffix(".0")).cast(pl.String)


def _with_top(top: list[str], frame: pl.DataFrame) -> pl.DataFrame:
    first = pl.DataFrame([[cell or None] for cell in top], dict.fromkeys(frame.columns, pl.String), orient="col")
    return pl.concat([first, _as_text(frame)])


def _header(
    top: list[str], frame: pl.DataFrame, filled: np.ndarray, given: int | None, origin: str
) -> tuple[int, list[str], int]:
    """The header's row number, or 0; its cells; and how many rows lie above the data."""
    if given == 0:
        return 0, numbered_names(frame.width), 0
    if given is not None and not filled[given - 1 : given].any():
        raise LeastwiseError(f"{origin} {given:,} is empty.", "Check --header-row.")
    first = given - 1 if given else int(np.argmax(filled))
    sample = _with_top(top, frame.head(first + SAMPLE_ROWS))[first:]
    grid = sample[:, :SAMPLE_COLUMNS].rows()
    at = 0 if given else find_header(grid)
    cells = [(cell or "").strip() for cell in sample.row(at)]
    header = first + at + 1
    if given is None:
        refuse_numbers(cells, origin, header)
    return header, cells, header + (given is None and has_units(grid[at + 1 :]))


def _count_footer(frame: pl.DataFrame, rows: np.ndarray) -> int:
    cells = frame[:, :TAIL_COLUMNS]
    gaps = np.diff(rows, prepend=rows[:1])[-TAIL_ROWS:] > 1
    return count_footer(cells.tail(TAIL_ROWS), gaps, (lambda: [cells]) if cells.height > TAIL_ROWS else None)
