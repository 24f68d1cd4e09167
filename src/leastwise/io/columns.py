"""The names, sizes and limits that the columns of every source share."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.language import _

Column = pl.Series | np.ndarray

PARTITION_BYTES = 2**26


def positional_name(position: int) -> str:
    """What a column is called inside polars, which would read a name such as `*` or `^a$` as a pattern."""
    return f"c{position}"


def unranked(levels: Iterable[str]) -> pl.Enum:
    """The type of levels that are listed in an order but do not rise in it. A blank level at the end says so."""
    return pl.Enum([*dict.fromkeys(filter(None, levels)), ""])


def ordered_levels(dtype: pl.DataType) -> tuple[str, ...]:
    """The levels of a type whose source says that they rise in order, and none for any other type."""
    levels = tuple(dtype.categories) if isinstance(dtype, pl.Enum) else ()
    return () if levels[-1:] == ("",) else levels


def numbered_names(count: int) -> list[str]:
    return [f"x{position + 1}" for position in range(count)]


def unique_names(given: Iterable[object], source: str = "") -> list[str]:
    """Names without padding, blanks or repeats. A name that was given once never changes."""
    names = [("" if name is None else str(name).strip()) or f"Unnamed: {at}" for at, name in enumerate(given)]
    check_width(len(names), source)
    taken = set(names)
    if len(taken) < len(names):
        repeats: dict[str, int] = {}
        for at, name in enumerate(names):
            repeats[name] = repeats.get(name, 0) + 1
            if repeats[name] > 1:
                while f"{name}_{repeats[name]}" in taken:
                    repeats[name] += 1
                names[at] = f"{name}_{repeats[name]}"
                taken.add(names[at])
    return names


def count_named(names: Iterable[str], asked: str) -> int:
    """How many of the names stand as whole words in the text `asked`, in any letter case."""
    asked = unicodedata.normalize("NFC", asked).casefold()
    folded = (unicodedata.normalize("NFC", name).casefold() for name in names)
    return sum(name in asked and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", asked)) for name in folded)


def check_width(count: int, source: str) -> None:
    if count == 0:
        raise LeastwiseError(
            _("{source} has no columns.", source=source or _("The table")),
            _("Give a table with a column for each variable."),
        )
    if count > limits.TABLE_COLUMNS:
        raise LeastwiseError(
            _(
                "{source} has {count} columns, and the limit is {limit}.",
                source=source or _("The table"),
                count=f"{count:,}",
                limit=f"{limits.TABLE_COLUMNS:,}",
            ),
            _("Keep only the columns that you need, with one row for each observation."),
        )


def chunk_rows(width: int) -> int:
    return min(max(2**22 // max(width, 1), 8_192), 65_536)


def spans(start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
    """Consecutive ranges of at most `step`. There is always one, so that a table without rows still has a chunk."""
    for first in range(start, max(stop, start + 1), step):
        yield first, min(first + step, stop)
