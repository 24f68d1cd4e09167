"""Where a table is interrupted: by its header again, as in joined files and paged reports, or by another table."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from leastwise.sources.header import NO_ANSWER, is_word
from leastwise.sources.table import Passed

_MOST_GAPS = 200
_TITLE_LINES = 8
_NEXT_PAGE = re.compile(r"\b(page|seite|página) \d|\bcontinued\b|\bcont'?d\b", re.IGNORECASE)


@dataclass(frozen=True)
class Heading:
    """A table's header as written, which of its columns hold numbers, and the titles above it."""

    cells: tuple[str, ...]
    numeric: tuple[bool, ...]
    titles: frozenset[str] = frozenset()

    def is_repeated(self, row: list[str]) -> bool:
        return _names(row) == _names(self.cells) and len(_names(row)) > 1

    def is_other(self, row: list[str], below: list[str], *, titled: bool) -> bool:
        """Whether a row after a gap names other columns. An honest row can have words in place of its numbers."""
        names = _names(row)
        if self.cells and is_word(row[0]) and row[0] == self.cells[0]:
            return not all(map(is_word, below))
        named = [bool(re.search(r"[^\W\d]", cell)) and is_word(cell) for cell in row]
        over = [word for word, cell in zip(named, below) if cell and not is_word(cell)]
        if len(set(names)) < max(len(names), 2) or not over or not any(self.numeric) or any(map(NO_ANSWER.search, row)):
            return False
        if any(cell and not word for cell, word, kept in zip(row, named, self.numeric) if kept) or not all(over[1:]):
            return False
        shared = len(set(names) & set(_names(self.cells)))
        return over[-1] and (titled or shared > 0 or len(names) != len(_names(self.cells)) or sum(over) > 1)


@dataclass(frozen=True)
class Breaks:
    """The rows that repeat the heading, and the first row of another table."""

    repeats: list[int]
    other: int | None = None


def passed_over(origin: str, places: np.ndarray, totals: list[int], other: int | None) -> list[Passed]:
    passed: list[Passed] = [("total", f"{origin} {places[at]:,}") for at in totals[:1]]
    return passed if other is None else [*passed, ("other table", f"{origin} {places[other]:,}")]


def _names(row: Iterable[str]) -> list[str]:
    return [cell.lstrip("\ufeff").casefold() for cell in row if cell]


def find_breaks(
    heading: Heading, row: Callable[[int], list[str]], blank: np.ndarray, lone: np.ndarray, alike: np.ndarray
) -> Breaks:
    """`lone` marks the rows that seem to have one cell, and `alike` lists those that begin as the header does."""
    gaps = blank | lone if lone.sum() <= _MOST_GAPS else blank
    after = np.flatnonzero(gaps[:-1] & ~gaps[1:]) + 1
    # In double-spaced text a gap means nothing.
    near = after.tolist() if len(after) <= _MOST_GAPS else []
    repeats: list[int] = []
    for at in sorted({*near, *alike.tolist()}):
        cells = row(at)
        if len(_names(cells)) < 2:
            continue
        top = at
        while top > max(at - _TITLE_LINES, 0) and (blank[top - 1] or _is_title(row(top - 1))):
            top -= 1
        titles = {line: "".join(row(line)) for line in range(top, at) if not blank[line]}
        if heading.is_repeated(cells):
            if top == at or any(text in heading.titles or _NEXT_PAGE.search(text) for text in titles.values()):
                repeats += [*titles, at]
                continue
        else:
            # Among names, a lone word may as well be a row without its numbers, unless a full header follows.
            full = sum(is_word(cell) for cell, kept in zip(cells, heading.numeric) if kept) > 1
            titled = bool(titles) and (blank[top:at].any() or full or heading.numeric[:1] == (True,))
            is_apart = titled or blank[top:at].any()
            if not is_apart or at + 1 == len(blank) or not heading.is_other(cells, row(at + 1), titled=bool(titled)):
                continue
        # Notes that stand close under the first table are its own.
        apart = [line for line in titles if blank[top:line].any()]
        return Breaks(repeats, min(apart or ([] if blank[top:at].any() else list(titles)), default=at))
    return Breaks(repeats)


def _is_title(row: list[str]) -> bool:
    return len(_names(row)) == 1 and 0 < len(row[0]) < 1_000 and bool(re.search(r"[^\W\d]|^(19|20)\d\d$", row[0]))
