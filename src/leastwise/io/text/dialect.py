"""The separator and the header of a delimited text file, from its first lines."""

import re

import numpy as np
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.io.columns import check_width, numbered_names, unique_names
from leastwise.io.guard import unguarded_name
from leastwise.io.inputs import File, empty
from leastwise.io.structure.header import (
    SAMPLE_COLUMNS,
    SAMPLE_ROWS,
    completed,
    count_subheadings,
    find_header,
    is_word,
    numeric_columns,
    refuse_numbers,
    stripped,
)
from leastwise.io.structure.totals import may_have_totals
from leastwise.io.text.blocks import LINE_BYTES, NO_SEP, line_too_long, normalize_line_ends, unclosed_quote
from leastwise.io.text.decoding import Decoder
from leastwise.io.text.records import QUOTE, Records
from leastwise.io.text.sections import Heading
from leastwise.io.text.spaced import Spacing, find_spacing
from leastwise.language import N_, _
from leastwise.options import FileOptions
from leastwise.records import Record
from leastwise.wording import quoted

_SEPS = "\t|;,"
_SPELLED = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_NOTHING_ON = {"row": N_("{name} has nothing on row {number}."), "line": N_("{name} has nothing on line {number}.")}
_SEP_LINE = re.compile(rb'"?sep=([ -~\t])"?\1*\r?\n', re.IGNORECASE)


class TextLayout(Record, frozen=True):
    """How a file's text makes a table. A row is short with fewer than `needed` fields. Rows begin on `first_line`.

    `bare_na` says that words are quoted, so that an unquoted NA is none.
    """

    sep: str
    names: list[str]
    needed: int
    header_line: int
    first_line: int
    above: dict[str, int]
    heading: Heading
    bare_na: bool
    may_have_totals: bool
    spacing: Spacing | None


def find_layout(file: File, decoder: Decoder, options: FileOptions) -> TextLayout:
    text = _first_lines(file, decoder, (options.header_row or 0) + SAMPLE_ROWS)
    declared = _SEP_LINE.match(text)
    spaced = (options.sep or "").lower() == "spaces"
    lines = text.splitlines(keepends=True)
    skip = options.header_row - 1 if options.header_row else int(bool(declared))
    if options.header_row and not b"".join(lines[skip : skip + 1]).strip():
        problem = _(_NOTHING_ON[file.unit], name=file.name, number=f"{options.header_row:,}")
        raise LeastwiseError(problem, _("Check --header-row."))
    while skip < len(lines) and not lines[skip].strip(b" \r\n" + _SEPS.encode()):
        skip += 1
    if skip >= len(lines):
        raise empty(file.name)
    sample = b"".join(lines[skip : skip + SAMPLE_ROWS])
    if options.sep is not None:
        sep = NO_SEP if spaced else _given_sep(options.sep)
    elif declared:
        sep = declared[1].decode()
    else:
        sep = "\t" if options.format == "tsv" else _find_sep(sample, options.header_row)
    spacing = None
    if spaced or (sep == NO_SEP and re.search(rb"\S +\S", sample)):
        spacing = find_spacing(sample, skip + 1, given=spaced)
    if spacing:
        spacing = spacing if options.header_row is None else replace(spacing, header=skip + 1)
        sep = "\t"
        lines = spacing.delimited(text[:-1], file.name, 1).splitlines(keepends=True)
    records = Records(b"".join(lines[skip:]), sep, skip + 1)
    if not len(records):
        raise unclosed_quote(file.name, skip + 1)
    return _layout_of(file, records, options.header_row, lines, spacing)


def _layout_of(
    file: File, records: Records, header_row: int | None, lines: list[bytes], spacing: Spacing | None
) -> TextLayout:
    grid = _grid(records)
    at = find_header(grid) if header_row is None else 0
    line = int(records.lines[at])
    width = int(records.fields[at])
    check_width(width, file.name)
    cells = grid[at][:width] if width <= SAMPLE_COLUMNS else stripped(records.cells(np.array([at]), width).rows())[0]
    first = at + (header_row != 0)
    if header_row is None:
        refuse_numbers(cells, file.origin, line)
        cells = completed(cells, [*grid[at - 1], *[""] * width] if at else [])
        first += count_subheadings(grid[at:])
    rows = [row for row in grid[first:] if any(row)]
    if header_row != 0 and _has_row_names(records, at, rows):
        cells = ["", *cells]
    if all(re.fullmatch("('.+')?", cell) for cell in cells):
        cells = [cell[1:-1] for cell in cells]
    names = numbered_names(width) if header_row == 0 else unique_names(map(unguarded_name, cells), file.name)
    needed = max((position + 1 for position, cell in enumerate(cells) if cell or header_row == 0), default=1)
    blank = sum(not text.strip(b' \r\n"' + records.sep.encode()) for text in lines[: line - 1])
    above = {"title": line - 1 - blank + max(first - at - 1, 0), "blank": blank}
    numeric = numeric_columns([row[: len(names)] for row in rows])
    opening = records.data[records.bounds[at] : records.bounds[at + 1]].rstrip()[:12]
    heading = Heading(records.row(at) if header_row != 0 else [], opening, numeric, set(map("".join, grid[:at])))
    totals = may_have_totals(rows, numeric, file.size)
    places = (line * (header_row != 0), int(records.lines[first]))
    bare_na = _quotes_words(records, at)
    return TextLayout(records.sep, names, needed, *places, above, heading, bare_na, totals, spacing)


def _has_row_names(records: Records, at: int, rows: list[list[str]]) -> bool:
    """Whether each row begins with a name of its own, for which the header has no field, as R writes a table."""
    fields = records.fields[at + 1 : SAMPLE_ROWS][~records.blank[at + 1 : SAMPLE_ROWS]]
    if len(rows) < 2 or (fields != records.fields[at] + 1).any() or len({row[0] for row in rows}) < len(rows):
        return False
    # An extra field may as well be a trailing separator, or come from a decimal comma.
    named = records.data[records.bounds[at + 1]] == QUOTE or all(is_word(row[0]) for row in rows)
    counting = records.sep != "," and all(row[0].isdigit() for row in rows)
    return bool(len(records.overflowing(at + 1 + np.arange(len(rows)), fields[0] - 1)) and (named or counting))


def _quotes_words(records: Records, at: int) -> bool:
    """Whether the header and every word under it is in quotes, which leaves numbers, dates and truths bare."""
    if not records.quoted:
        return False
    text = records.data[records.bounds[at] : records.bounds[min(len(records), SAMPLE_ROWS)]]
    header, _, rows = re.sub(rb'"[^"]*"', b"", text).partition(b"\n")
    words = set(re.findall(rb"[A-Za-z\x80-\xff]{2,}", rows)) - {*b"NA NaN Inf TRUE FALSE True False".split()}
    return not words and not header.strip(b" \r" + records.sep.encode()) and text.count(b'"') > 2 * records.fields[at]


def _first_lines(file: File, decoder: Decoder, count: int) -> bytes:
    """At least `count` whole lines if the file has them, and if they are not huge."""
    pieces: list[bytes] = []
    lines = size = 0
    try:
        for piece, _ignored in decoder.decode(file.pieces(2**17)):
            if not pieces:
                decoder.check_text(piece)
            pieces.append(piece)
            lines += max(piece.count(b"\n"), piece.count(b"\r"))
            size += len(piece)
            if lines > count or (lines > count - SAMPLE_ROWS + 2 and size > LINE_BYTES // 16):
                return normalize_line_ends(b"".join(pieces)).rpartition(b"\n")[0] + b"\n"
            if size > LINE_BYTES:
                raise line_too_long(file.name, lines + 1)
    except UnicodeError as error:
        raise decoder.failure(error, lines + 1) from None
    return normalize_line_ends(b"".join(pieces) + b"\n")


def _given_sep(sep: str) -> str:
    sep = _SPELLED.get(sep.lower(), sep)
    if not re.fullmatch(r'[^"\r\nA-Za-z0-9\x80-\U0010ffff]', sep):
        raise LeastwiseError(
            _("--sep cannot be {sep}.", sep=quoted(sep)),
            _('Give one character, such as ";", or the word tab or spaces.'),
        )
    return sep


def _find_sep(sample: bytes, header_row: int | None) -> str:
    """The separator under which a header and the most rows of one width appear, or NO_SEP for a single column.

    Of two that do equally well, the one that is rarer inside values wins: a comma may be a decimal mark.
    """
    scans = [Records(sample, sep) for sep in _SEPS if sep.encode() in sample]
    ranked = sorted(filter(_consistency, scans), key=_consistency, reverse=True)
    return next((records.sep for records in ranked if _has_header(records, header_row)), NO_SEP)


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
    names = ",".join(filter(None, grid[at]))
    is_decimal_mark = records.sep == "," and not re.search(r"\D,|,\D", names)
    are_split = records.fields[at:][~records.blank[at:]] > 1
    is_mostly_split = are_split[0] and are_split.sum() > max(len(are_split) / 2, 1)
    return is_mostly_split and not is_decimal_mark and any(map(is_word, grid[at]))


def _grid(records: Records) -> list[list[str]]:
    count = min(len(records), SAMPLE_ROWS)
    return stripped(records.cells(np.arange(count), min(int(records.fields[:count].max()), SAMPLE_COLUMNS)).rows())
