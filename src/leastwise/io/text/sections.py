"""Where a table is interrupted: by its header again, as in joined files and paged reports, or by another table."""

import re
from collections.abc import Iterable
from itertools import zip_longest

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.io.inputs import File
from leastwise.io.structure.header import NO_ANSWER, is_word
from leastwise.io.text.records import Records
from leastwise.language import _
from leastwise.records import Record
from leastwise.wording import listed, quoted

Lines = list[list[str]]

_MOST_GAPS = 200
# Tables are stacked without a gap by hand, and so in small files.
_STACKED_BYTES = 2**20
_TITLE_LINES = 8
_COMPARED_ROWS = 60
_NEXT_PAGE = re.compile(r"\b(page|seite|página) \d|\bcontinued\b|\bcont'?d\b", re.IGNORECASE)


class Heading(Record, frozen=True):
    """A table's header as written and its first bytes, which of its columns hold numbers, and the titles above it."""

    cells: list[str]
    opening: bytes
    numeric: tuple[bool, ...]
    titles: set[str]

    def count_words(self, row: list[str]) -> int:
        """How many words a row has where the table has numbers."""
        return sum(is_word(cell) for cell, is_numeric in zip(row, self.numeric) if is_numeric)

    def could_head(self, row: list[str], below: list[str]) -> bool:
        """Whether a row begins as the header does, or has distinct words where the row `below` has numbers."""
        if is_word(row[0]) and row[:1] == self.cells[:1]:
            return not all(map(is_word, below))
        names = _names(row)
        if len(set(names)) < len(names) or not any(self.numeric) or any(map(NO_ANSWER.search, row)):
            return False
        over_numbers = [cell for cell, under in zip(row, below) if under and not is_word(under)]
        # The first such column may be an index, which often has no name.
        return bool(over_numbers) and all(map(_is_name, over_numbers[1:] or over_numbers))

    def is_header(self, row: list[str], above: Lines, below: Lines, *, set_apart: bool) -> bool | None:
        """Whether a row that could head the rows `below` does so, or None if nothing tells.

        A row of data can have words in place of its numbers, and then some cell of it usually recurs in its column.
        """
        if not set(_names(row)).isdisjoint(_names(self.cells)):
            return True
        recurs = any(cell and cell == other for line in above + below for cell, other in zip(row, line))
        if recurs or not above:
            return False
        shapes = zip_longest(_shapes(above), _shapes(below), fillvalue={None})
        if set_apart or (len(below) > 1 and any(upper.isdisjoint(lower) for upper, lower in shapes)):
            return True
        return None if self.count_words(row) > 1 else False


class Breaks(Record, frozen=True):
    """The rows that repeat the heading, and the first row of another table."""

    repeats: list[int]
    other: int | None = None


def find_breaks(heading: Heading, records: Records, file: File) -> Breaks:
    """Look at the records that follow a gap, and at those that begin as the header does or have no number."""
    row = records.row
    blank = records.blank
    alike = records.starting(heading.opening)[:100_000] if heading.cells else np.empty(0, int)
    if (file.size <= _STACKED_BYTES or file.unit == "row") and sum(heading.numeric) > 1:
        alike = np.append(alike, records.without_digits()[:_MOST_GAPS])
    gaps = blank | records.lone if records.lone.sum() <= _MOST_GAPS else blank
    after_gaps = np.flatnonzero(gaps[:-1] & ~gaps[1:]) + 1
    repeats: list[int] = []
    # Whether rows of this table have followed a title or several blank lines.
    has_wide_gaps = False
    # In double-spaced text a gap means nothing.
    for at in np.union1d(alike, after_gaps if len(after_gaps) <= _MOST_GAPS else alike).tolist():
        cells = row(at)
        if len(_names(cells)) < 2:
            continue
        top = at
        while top > max(at - _TITLE_LINES, 0) and (blank[top - 1] or _is_title(row(top - 1))):
            top -= 1
        titles = {line: "".join(row(line)) for line in range(top, at) if not blank[line]}
        follows_blank = blank[top:at].any()
        if _names(cells) == _names(heading.cells):
            if top == at or any(text in heading.titles or _NEXT_PAGE.search(text) for text in titles.values()):
                repeats += [*titles, at]
                continue
        else:
            is_wide_gap = bool(titles) or at - top > 1
            is_header: bool | None = False
            stands_out = follows_blank or heading.count_words(cells) > 1
            if stands_out and at + 1 < len(blank) and heading.could_head(cells, row(at + 1)):
                lines = np.setdiff1d(np.flatnonzero(~gaps), repeats)
                above = list(map(row, lines[lines < top][-_COMPARED_ROWS:]))
                below = list(map(row, lines[lines > at][:_COMPARED_ROWS]))
                is_header = heading.is_header(cells, above, below, set_apart=is_wide_gap and not has_wide_gaps)
            if is_header is None:
                raise LeastwiseError(
                    _(
                        "{place} has words where the rows around it have numbers: {cells}. It could be a row, or the "
                        "header of another table.",
                        place=file.place(records.lines[at]),
                        cells=listed(map(quoted, cells), 4),
                    ),
                    _("If it is a row, give --all-rows. Otherwise save each table by itself."),
                )
            if not is_header:
                has_wide_gaps |= is_wide_gap
                continue
        # Notes that stand close under the first table are its own.
        own_titles = [line for line in titles if blank[top:line].any() or not follows_blank]
        return Breaks(repeats, min(own_titles, default=at))
    return Breaks(repeats)


def _shapes(lines: Lines) -> list[set[bool | None]]:
    """What each column holds: True for words, False for numbers and None for blanks."""
    return [{is_word(cell) if cell else None for cell in column} for column in zip_longest(*lines)]


def _names(row: Iterable[str]) -> list[str]:
    return [cell.lstrip("\ufeff").casefold() for cell in row if cell]


def _is_name(cell: str) -> bool:
    return is_word(cell) and any(map(str.isalpha, cell))


def _is_title(row: list[str]) -> bool:
    return len(_names(row)) == 1 and 0 < len(row[0]) < 1_000 and bool(re.search(r"[^\W\d]|^(19|20)\d\d$", row[0]))
