"""Finding the header among the first rows of a file or a sheet, below any titles."""

import re
from collections.abc import Sequence

import numpy as np

from leastwise.errors import LeastwiseError

SAMPLE_ROWS = 120
SAMPLE_COLUMNS = 100

Grid = Sequence[Sequence[str | None]]

_VALUE = re.compile(r"[-+−(]?[$€£¥₹]?\s?[-−]?[.,]?\d")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")
_UNIT = re.compile(r"[(\[]?(1/)?\D{1,12}[23]?[)\]]?")
_MISSING = re.compile(r"na|n/a|nan|null|none|-+|\?|\.|#n/a|#div/0!|#value!|-?inf", re.IGNORECASE)


def is_value(cell: str) -> bool:
    """Whether a cell starts as a number, an amount or a date does."""
    return _VALUE.match(cell) is not None


def is_missing_mark(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


def stripped(grid: Grid) -> list[list[str]]:
    return [[(cell or "").strip() for cell in row] for row in grid]


def find_header(grid: Grid) -> int:
    """The index of the header in rows of equal length, of which some are not blank.

    The header is above the data, which shows itself by values in the columns that mostly hold them. Of the rows there
    it is the one that names the most columns.
    """
    rows = stripped(grid)
    filled = np.array([[bool(cell) for cell in row] for row in rows])
    values = np.array([[is_value(cell) or is_missing_mark(cell) for cell in row] for row in rows])
    present = np.flatnonzero(filled.any(axis=1))
    if not len(present):
        return 0
    full = present[filled[present].sum(axis=1) * 2 > filled.sum(axis=1).max()]
    body = full[len(full) // 2 :]
    used = filled[body].any(axis=0)
    numeric = values[body].sum(axis=0) * 2 > filled[body].sum(axis=0)
    needed = min(filled[body].sum(axis=1).max() // 2 + 1, max(used.sum() - 1, 1))
    wide = [int(at) for at in present if filled[at].sum() >= needed and not _is_title(filled[at], used)]
    candidates, run = [], 0
    for at in wide:
        words = (filled[at] & ~values[at])[numeric].sum()
        run = 0 if words * 2 > filled[at][numeric].sum() else run + 1
        if run == 3:
            break
        if run == 0 and at <= body[0]:
            candidates.append(at)
    # A first column often goes unnamed, as an index.
    used[np.argmax(used)] = False

    def doubt(at: int) -> tuple[int, bool, bool]:
        first = next(filter(None, rows[at]))
        set_apart = at > present[0] and at - 1 not in present and at + 1 in present
        return (used & ~filled[at]).sum(), first.endswith(":") or first.startswith("#"), not set_apart

    return min(candidates, key=doubt) if candidates else next(iter(wide), int(present[0]))


def _is_title(filled: np.ndarray, used: np.ndarray) -> bool:
    return bool(used.sum() > 1 and not filled[np.argmax(used) + 1 :].any())


def has_units(grid: Grid) -> bool:
    """Whether the first of the rows under a header gives units: short words, and only above columns of numbers."""
    rows = [row for row in stripped(grid) if any(row)]
    if len(rows) < 5 or rows[0] != stripped(grid[:1])[0]:
        return False
    marked = [(cell, below) for cell, *below in zip(*rows) if cell]
    return len(marked) > 1 and all(
        _UNIT.fullmatch(cell)
        and (cell == "-" or (not is_missing_mark(cell) and all(map(is_value, filter(None, below)))))
        for cell, below in marked
    )


def refuse_numbers(header: Sequence[str | None], origin: str, place: int) -> None:
    """Raise if what was found as a header looks like data, since its row would otherwise be lost unnoticed."""
    cells = [cell for cell in stripped([header])[0] if cell]
    if any(map(_FRACTION.fullmatch, cells)) and sum(map(is_value, cells)) * 2 >= len(cells):
        raise LeastwiseError(
            f"{origin} {place:,} holds numbers where the column names should be.",
            f"Add --header-row 0 if there are no names, or --header-row {place} if these are the names.",
        )
