"""The table in a workbook: which sheet holds it, and which of that sheet's rows are its rows."""

import datetime
from collections.abc import Sequence

import polars as pl
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.io.columns import Column, count_named, positional_name
from leastwise.io.formats.workbooks import Workbook
from leastwise.io.frames.memory import MemoryPart
from leastwise.io.frames.objects import types_in
from leastwise.io.inputs import File, empty, scratch_file
from leastwise.io.structure.header import SAMPLE_ROWS
from leastwise.io.table import Projection
from leastwise.io.text.delimited import open_text
from leastwise.language import _
from leastwise.options import FileOptions
from leastwise.wording import argument, listed, quoted

Cells = Sequence[object]

# No sheet's name may hold an asterisk.
_ALL_ALIKE = "*"
# Private-use characters stand for a name's line breaks, so that each row of a sheet is one line of text.
_HIDE_BREAKS = str.maketrans("\r\n", "\ue00d\ue00a")
_SHOW_BREAKS = str.maketrans("\ue00d\ue00a", "\r\n")


def open_sheets(file: File, options: FileOptions, asked: str) -> list[MemoryPart]:
    """The sheet that is named, or else the first visible table with most of the columns that are `asked` for.

    Other sheets with much the same columns may be further rows or another version of them, so the user must choose.
    """
    book = Workbook(file)
    if options.sheet not in (None, _ALL_ALIKE):
        return [_table_on(book, book.find(options.sheet), options)]
    tables = []
    failures = []
    for name in book.visible:
        try:
            tables.append(_table_on(book, name, options))
        except LeastwiseError as error:
            failures.append(error)
    best = max(tables, key=lambda table: (count_named(table.names, asked), _is_data(table)), default=None)
    if best is None or (failures and asked and not count_named(best.names, asked)):
        # A sheet that is merely blank is the least likely to be the one that was meant.
        raise min(failures, key=lambda error: error.hint == empty(file.name).hint)
    alike = [table for table in tables if len({*table.names} & {*best.names}) >= 0.75 * len(best.names)]
    if options.sheet == _ALL_ALIKE:
        return alike
    if len({_checksum(table) for table in alike if len(table.rows.places)}) > 1:
        names = [table.details["sheet"] for table in alike]
        raise LeastwiseError(
            _(
                "{name} has tables with the same columns on the sheets {names}.",
                name=file.name,
                names=listed(map(quoted, names)),
            ),
            _(
                'Choose one, as in --sheet {name}, or pool their rows with --sheet "{all}".',
                name=argument(names[0]),
                all=_ALL_ALIKE,
            ),
        )
    return [best]


def _is_data(table: MemoryPart) -> bool:
    """One column of text is a cover or a page of notes."""
    return len(table.rows.places) > 0 and [column.dtype for column in table.rows.columns.values()] != [pl.String]


def _checksum(table: MemoryPart) -> object:
    """The same for the same rows in any order."""
    return pl.DataFrame(table.rows.columns).hash_rows().sum()


def _table_on(book: Workbook, name: str, options: FileOptions) -> MemoryPart:
    """The header, totals and notes are found by the rules for text files, in a copy of the sheet as text."""
    rows = book.rows(name)
    top = (options.header_row or 0) + SAMPLE_ROWS
    lines = [
        *([_text(cell).strip().translate(_HIDE_BREAKS) or None for cell in row] for row in rows[:top]),
        *rows[top:],
    ]
    text = pl.DataFrame(
        [pl.Series(positional_name(at), cells, pl.String, strict=False) for at, cells in enumerate(zip(*lines))]
    )
    text = text.select(pl.all().str.replace_all("[\r\n]", " "))
    copy = scratch_file(
        lambda stream: text.write_csv(stream, include_header=False, separator="\t"),
        _("{name}, sheet {sheet}", name=book.file.name, sheet=quoted(name)),
    )
    part = open_text(replace(copy, unit="row", signature=None), replace(options, sep="tab", encoding="utf-8"))
    [read] = replace(part, block_bytes=copy.size).chunks(Projection(()))
    found = read()
    body = list(zip(*(rows[place - 1] for place in found.places))) or [()] * len(part.names)
    typed = [_typed(cells).alias(positional_name(at)) for at, cells in enumerate(body)]
    # A blank column stays only between others, where it may part two tables.
    used = [at for at, column in enumerate(typed) if column.count() or part.names[at] != f"Unnamed: {at}"]
    columns: dict[str, Column] = {
        part.names[at].translate(_SHOW_BREAKS): typed[at] for at in range(used[0], used[-1] + 1)
    }
    details = {"sheet": name, "header_row": part.details["header_row"]}
    return MemoryPart(replace(found, columns=columns, encoding=None), names=list(columns), details=details)


def _typed(cells: Cells) -> pl.Series:
    """A column with the type that its cells share, or else as text."""
    kinds = types_in(cells)
    if str in kinds:
        # An error such as #N/A comes as empty text.
        cells = [None if isinstance(cell, str) and not cell.strip() else cell for cell in cells]
        kinds = types_in(cells)
    if kinds <= {float, int}:
        return pl.Series(cells, dtype=pl.Float64, strict=False)
    if kinds <= {datetime.date, datetime.datetime}:
        return pl.Series(cells, dtype=pl.Datetime("ms"), strict=False)
    return pl.Series(cells if len(kinds) == 1 else [_text(cell) or None for cell in cells])


def _text(cell: object) -> str:
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(abs(cell.total_seconds()), 60)
        clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
        return "-" * (cell.days < 0) + clock
    if type(cell) is datetime.date:
        return f"{cell} 00:00:00"
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return "" if cell is None else str(cell)
