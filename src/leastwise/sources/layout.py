"""The separator and the header of a delimited text file, from its first lines."""

import re
from dataclasses import dataclass

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.options import FileOptions
from leastwise.sources.blocks import LINE_BYTES, NO_SEP, line_too_long, mend_line_ends, unclosed_quote
from leastwise.sources.columns import check_width, numbered_names, unique_names
from leastwise.sources.decoding import Decoder
from leastwise.sources.header import (
    SAMPLE_COLUMNS,
    SAMPLE_ROWS,
    find_header,
    has_units,
    is_value,
    refuse_numbers,
    stripped,
)
from leastwise.sources.inputs import File, empty
from leastwise.sources.records import Records
from leastwise.wording import quoted

_SEPS = ",;\t|"
_SPELLED = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_SEP_LINE = re.compile(rb'"?sep=([ -~\t])"?\1*\r?\n', re.IGNORECASE)


@dataclass(frozen=True)
class Arrangement:
    """How a file's text makes a table. A row is short with fewer than `needed` fields. Rows begin on `first_line`."""

    sep: str
    names: list[str]
    needed: int
    header_line: int
    first_line: int
    above: dict[str, int]


def find_layout(file: File, decoder: Decoder, options: FileOptions) -> Arrangement:
    text = _first_lines(file, decoder, (options.header_row or 0) + SAMPLE_ROWS)
    declared = _SEP_LINE.match(text)
    sep = _given_sep(options.sep) if options.sep is not None else declared and declared[1].decode()
    if not sep and options.format == "tsv":
        sep = "\t"
    lines = text.split(b"\n")[:-1]
    skip = options.header_row - 1 if options.header_row else int(bool(declared))
    if options.header_row and not b"".join(lines[skip : skip + 1]).strip():
        raise LeastwiseError(f"{file.name} has nothing on line {options.header_row:,}.", "Check --header-row.")
    while skip < len(lines) and not lines[skip].strip(b" \r" + _SEPS.encode()):
        skip += 1
    if skip >= len(lines):
        raise empty(file.name)
    sample = b"\n".join([*lines[skip : skip + SAMPLE_ROWS], b""])
    sep = sep or _find_sep(sample, options.header_row)
    records = Records(b"\n".join([*lines[skip:], b""]), sep, skip + 1)
    if not len(records):
        raise unclosed_quote(file.name, skip + 1)
    at = find_header(_grid(records)) if options.header_row is None else 0
    line = int(records.lines[at])
    blank = sum(not text.strip(b" \r" + sep.encode()) for text in lines[: line - 1])
    return _layout(file.name, records, at, options.header_row, {"title": line - 1 - blank, "blank": blank})


def _layout(name: str, records: Records, at: int, header_row: int | None, above: dict[str, int]) -> Arrangement:
    line, width = int(records.lines[at]), int(records.fields[at])
    check_width(width, name)
    cells = stripped(records.cells(at, at + 1, width).rows())[0]
    if header_row == 0:
        return Arrangement(records.sep, numbered_names(width), width, 0, line, above)
    units = 0
    if header_row is None:
        refuse_numbers(cells, f"{name}, line", line)
        units = int(has_units(_grid(records)[at + 1 :]))
    needed = max((position + 1 for position, cell in enumerate(cells) if cell), default=1)
    above["title"] += units
    if all(len(cell) > 2 and cell[0] == cell[-1] == "'" for cell in cells if cell):
        cells = [cell and cell[1:-1] for cell in cells]
    return Arrangement(records.sep, unique_names(cells, name), needed, line, int(records.lines[at + 1 + units]), above)


def _first_lines(file: File, decoder: Decoder, count: int) -> bytes:
    """At least `count` whole lines if the file has them, and if they are not huge."""
    pieces: list[bytes] = []
    lines = size = 0
    try:
        for piece, _ in decoder.decode(file.pieces(2**17)):
            if not pieces:
                decoder.check_text(piece)
            pieces.append(piece)
            lines, size = lines + max(piece.count(b"\n"), piece.count(b"\r")), size + len(piece)
            if lines > count or (lines > count - SAMPLE_ROWS + 2 and size > LINE_BYTES // 16):
                return mend_line_ends(b"".join(pieces)).rpartition(b"\n")[0] + b"\n"
            if size > LINE_BYTES:
                raise line_too_long(file.name, lines + 1)
    except UnicodeError as error:
        raise decoder.failure(error, lines + 1) from None
    return mend_line_ends(b"".join(pieces) + b"\n")


def _given_sep(sep: str) -> str:
    sep = _SPELLED.get(sep.lower(), sep)
    if len(sep) != 1 or not sep.isascii() or sep.isalnum() or sep in '"\r\n':
        raise LeastwiseError(f"--sep cannot be {quoted(sep)}.", "Give one character, such as ';', or the word tab.")
    return sep


def _find_sep(sample: bytes, header_row: int | None) -> str:
    """The separator under which a header and the most consistent rows appear, or NO_SEP for a single column."""
    scans = {sep: Records(sample, sep) for sep in _SEPS if sep.encode() in sample}
    scores = {sep: _consistency(records) for sep, records in scans.items()}
    for score in sorted(set(scores.values()) - {0}, reverse=True):
        tied = [sep for sep in scans if scores[sep] == score and _has_header(scans[sep], header_row)]
        if tied:
            return _break_tie(sample[:20_000].decode(errors="ignore"), tied) if len(tied) > 1 else tied[0]
    return NO_SEP


def _break_tie(sample: str, tied: list[str]) -> str:
    # Commas that all stand between digits are decimal marks, which clevercsv does not know.
    if "," in tied and not re.search(r"\D,|,\D", sample.partition("\n")[2]):
        tied = tied[1:]
    if len(tied) == 1:
        return tied[0]
    from clevercsv import Detector

    dialect = Detector().detect(sample.replace("\0", ""), delimiters=tied)
    return dialect.delimiter if dialect and dialect.delimiter in tied else tied[0]


def _consistency(records: Records) -> int:
    """How many records have the most usual number of fields above one."""
    fields = records.fields[~records.blank]
    return int(np.bincount(fields[fields > 1]).max(initial=0))


def _has_header(records: Records, header_row: int | None) -> bool:
    """Whether the lines are not better read as one column whose values happen to hold the separator, as `1,5` does."""
    if records.fields[0] > 1 or header_row is not None:
        return bool(records.fields[0] > 1)
    grid = _grid(records)
    at = find_header(grid)
    fields = records.fields[at:][~records.blank[at:]]
    split = len(fields) > 1 and (fields > 1).mean() > 0.5
    return bool(split and fields[0] > 1 and not all(is_value(cell) for cell in grid[at] if cell))


def _grid(records: Records) -> list[list[str]]:
    count = min(len(records), SAMPLE_ROWS)
    return stripped(records.cells(0, count, min(int(records.fields[:count].max()), SAMPLE_COLUMNS)).rows())
