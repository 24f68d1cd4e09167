"""The texts that an export must recognize as a column's levels."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import polars as pl

from leastwise.clean.levels import aliases_of, encode, folded
from leastwise.export.arithmetic import Folded, Levels, Step, Value

# The spaces that are met in tables. Others count as spaces in `predict` alone, unless a level holds them.
BLANKS = "\t\n\r\xa0\u2009\u200b\u202f\u3000\ufeff"
_LATIN = 0x250


def levels_axis(
    name: str,
    labels: Sequence[str],
    text: Value,
    listed: Sequence[str],
    marks: Sequence[str],
    find: Callable[[np.ndarray], np.ndarray],
    default: int,
) -> Levels:
    """The rows named `labels`, as `text` chooses them. `find` gives the row for the key of each text that is `listed`,
    is another way to say one, or is among the `marks` for missing."""
    texts = [*listed, *aliases_of(listed), *marks, ""]
    codes = encode(pl.Series(texts), marks)
    rows = dict(zip(_folded(texts), find(codes.keys)[codes.codes].tolist()))
    key = Step(f"{name} key", Folded(text, _swaps(texts)))
    return Levels(name, tuple(labels), key, {text: row for text, row in rows.items() if row != default}, default)


def _folded(texts: Iterable[str]) -> list[str]:
    return pl.Series(list(texts), dtype=pl.String).to_frame().select(folded(pl.first())).to_series().to_list()


def _swaps(texts: list[str]) -> dict[str, str]:
    """What becomes of the other ways to write the letters of these texts: as capitals, or with the accent apart."""
    written = "".join(texts)
    letters = set(written + "".join(_folded(texts)))
    letters |= {other for letter in letters for other in letter.upper() + letter.lower() + "ς" * (letter == "σ")}
    apart = {letter: unicodedata.normalize("NFD", letter) for letter in letters}
    letters |= {parts for letter, parts in apart.items() if ord(letter) < _LATIN or parts in written}
    odd = sorted((letter for letter in letters if not letter.isascii()), key=lambda letter: (-len(letter), letter))
    return {old: new for old, new in zip(odd, _folded(odd)) if old not in BLANKS}
