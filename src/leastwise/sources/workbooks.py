"""The cells of one sheet of an Excel or OpenDocument workbook, with merged cells filled in."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast
from xml.etree import ElementTree

import polars as pl
import python_calamine as calamine

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.names import match_column
from leastwise.sources.columns import check_width
from leastwise.sources.inputs import File, empty
from leastwise.wording import listed, quoted

_DAMAGE = (calamine.CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError, OverflowError)
_OPEN_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_WORKBOOK = "xl/workbook.xml"
_MERGED_CELL = re.compile(rb'mergeCell ref="([A-Z]+)([0-9]+):[A-Z]+([0-9]+)"')
_FILLED_CELL = r'<(?:\w+:)?c r="([A-Z]+)([0-9]+)"(?:[^>]*[^/>])?><[^/]'


@dataclass
class Sheet:
    """`rows` begin with the sheet's first, and have None for what is blank."""

    name: str
    rows: list[list[object]]


def read_sheet(file: File, wanted: str | int | None) -> Sheet:
    # From bytes the library tells the format by the content, not by the extension.
    data = io.BytesIO(b"".join(piece for piece, _ in file.pieces(2**24)))
    try:
        archive = zipfile.ZipFile(data) if file.signature == "xlsx" else None
        data.seek(0)
        book = calamine.load_workbook(data)
        sheet = _choose(book, archive, file, wanted)
        if not sheet.width:
            raise empty(f"Sheet {quoted(sheet.name)} of {file.name}")
        check_width(sheet.width, file.name)
        assert sheet.start
        top, left = sheet.start
        rows = cast(list[list[object]], [[None] * sheet.width] * top + sheet.to_python(empty_as_none=True))
        nones = [row.count(None) for row in rows]
        # A cell that is merged across is a title or a group's name, and belongs to its first column alone.
        for first, last, column in _merged(sheet, archive) if any(nones[top:]) else ():
            if first < len(rows) and 0 <= column - left < sheet.width:
                for at in range(first + 1, min(last + 1, len(rows))):
                    rows[at][column - left] = None if nones[at] == sheet.width else rows[first][column - left]
    except _DAMAGE as error:
        raise file.damaged(error) from None
    return Sheet(sheet.name, rows)


def _choose(
    book: calamine.CalamineWorkbook, archive: zipfile.ZipFile | None, file: File, wanted: str | int | None
) -> calamine.CalamineSheet:
    """The sheet asked for, or the first visible one with data. One column of text is a cover, if another has more."""

    def load(name: str) -> calamine.CalamineSheet:
        if archive and _WORKBOOK in archive.namelist():
            _refuse_strays(archive, name, file)
        return book.get_sheet_by_name(name, load_merged_cells=archive is None)

    if wanted is not None:
        return load(_find_sheet(book.sheet_names, file, wanted))
    shown = (about.name for about in book.sheets_metadata if about.visible == calamine.SheetVisibleEnum.Visible)
    cover = None
    for sheet in filter(lambda sheet: sheet.width, map(load, shown)):
        if sheet.height > 1 and (sheet.width > 1 or any(type(cell) is not str for [cell] in sheet.to_python()[1:])):
            return sheet
        cover = cover or sheet
    if cover is None:
        raise LeastwiseError(f"{file.name} has no visible sheet with data.", "Name a hidden one with --sheet.")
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


def _refuse_strays(archive: zipfile.ZipFile, name: str, file: File) -> None:
    """The library takes memory for the whole rectangle around a sheet's cells, and aborts if there is not enough."""
    with archive.open(_sheet_path(archive, name)) as stream:
        stated = re.search(rb'dimension ref="[A-Z]+[0-9]+:([A-Z]+)([0-9]+)"', stream.read(2**12))
    if stated and _column_number(stated[1].decode()) * int(stated[2]) <= limits.SHEET_CELLS:
        return
    letters, last, filled = set(), 0, 0
    for text in _sheet_text(archive, name):
        cells = pl.Series([text.decode(errors="replace")]).str.extract_all(_FILLED_CELL).explode().drop_nulls()
        columns, rows = cells.str.extract_groups(_FILLED_CELL).struct.unnest()
        letters |= set(columns.unique())
        last, filled = max([last, *rows.cast(pl.Int64, strict=False).top_k(1).drop_nulls()]), filled + len(cells)
    widest = max(letters, key=_column_number, default="A")
    if _column_number(widest) * last > max(limits.SHEET_CELLS, 10 * filled):
        raise LeastwiseError(
            f"Sheet {quoted(name)} of {file.name} has stray cells as far as row {last:,} and column {widest}.",
            "Delete the rows and columns beyond the table, or copy the table to a new sheet.",
        )


def _sheet_text(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """A sheet's XML in pieces, which overlap so that every tag is whole in one."""
    with archive.open(_sheet_path(archive, name)) as stream:
        text = b""
        while more := stream.read(2**22):
            yield (text := text[-200:] + more)


def _sheet_path(archive: zipfile.ZipFile, name: str) -> str:
    sheets = ElementTree.fromstring(archive.read(_WORKBOOK)).iterfind(".//{*}sheet")
    links = {sheet.get("name"): value for sheet in sheets for tag, value in sheet.items() if tag.endswith("}id")}
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {relation.get("Id"): relation.attrib["Target"] for relation in relations}[links[name]]
    return f"xl/{target.removeprefix('/').removeprefix('xl/')}"


def _column_number(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def _merged(sheet: calamine.CalamineSheet, archive: zipfile.ZipFile | None) -> Iterator[tuple[int, int, int]]:
    """The first row, last row and first column of each merged cell, counting from 0."""
    if archive is None:
        yield from ((first, last, column) for (first, column), (last, _) in sheet.merged_cell_ranges or ())
    elif _WORKBOOK in archive.namelist():
        # The library would parse all the cells once more to reach these.
        for text in _sheet_text(archive, sheet.name):
            for column, first, last in _MERGED_CELL.findall(text):
                yield int(first) - 1, int(last) - 1, _column_number(column.decode()) - 1
    elif "content.xml" in archive.namelist() and b"number-rows-spanned" in (content := archive.read("content.xml")):
        # The library does not read those of OpenDocument.
        tables = {t.get(f"{_OPEN_TABLE}name"): t for t in ElementTree.fromstring(content).iter(f"{_OPEN_TABLE}table")}
        first = 0
        for row in tables[sheet.name].iter(f"{_OPEN_TABLE}table-row"):
            column = 0
            for cell in row:
                if (span := _count(cell, "rows-spanned")) > 1:
                    yield first, first + span - 1, column
                column += _count(cell, "columns-repeated")
            first += _count(row, "rows-repeated")


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_OPEN_TABLE}number-{what}", 1))
