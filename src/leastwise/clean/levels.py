"""Text as levels. Values that differ only in letter case or spaces share a key."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from leastwise.clean.batch import MISSING_KEY, Codes

# These mean "no value" among numbers and dates. Among words they are words.
MISSING_WORDS = (
    *(
        "na",
        "n/a",
        "n.a.",
        "nan",
        "nat",
        "null",
        "none",
        "nil",
        "missing",
        "<na>",
        "\\n",
        "-",
        "--",
        "–",
        "—",
        "?",
        ".",
    ),
    *(
        "#n/a",
        "#value!",
        "#div/0!",
        "#ref!",
        "#num!",
        "#name?",
        "#null!",
        "inf",
        "+inf",
        "-inf",
        "infinity",
        "-infinity",
    ),
)
TRUTHS = {"no": 0.0, "n": 0.0, "false": 0.0, "0": 0.0, "yes": 1.0, "y": 1.0, "true": 1.0, "1": 1.0}
_FEW = 64
_REMEMBERED = 20_000
_remembered: dict[str | None, int] = {}


def keys_of(labels: pl.Series | Sequence[str]) -> np.ndarray:
    """A 64-bit key for each label, and MISSING_KEY for a blank."""
    if len(labels) > 2_000:
        return _keys(pl.Series(labels, dtype=pl.String))
    texts = labels.to_list() if isinstance(labels, pl.Series) else labels
    # The same few labels come back in every batch, and for one row polars' overhead would be most of the work.
    keys = [_remembered.get(text) for text in texts]
    if None not in keys:
        return np.array(keys, np.uint64)
    fresh = _keys(pl.Series(texts, dtype=pl.String))
    if len(_remembered) > _REMEMBERED:
        _remembered.clear()
    _remembered.update((text, key) for text, key in zip(texts, fresh.tolist()) if len(text or "") < 200)
    return fresh


def _keys(labels: pl.Series) -> np.ndarray:
    text = pl.first().str.normalize("NFC").str.to_lowercase().str.replace_all(r"\s+", "")
    text = text.str.replace(r"^(-?[0-9]+)\.0+$", "${1}").str.replace_all("ς", "σ", literal=True)
    return labels.to_frame("v").select(pl.when(text != "").then(text.hash()).otherwise(0)).to_series().to_numpy()


def encode(column: pl.Series, marks: Sequence[str]) -> Codes:
    """A column of any type as codes. Values spelt like one of `marks` are missing."""
    if not isinstance(column.dtype, pl.Enum):
        column = column if column.dtype == pl.String else column.cast(pl.String)
        if len(column) <= _FEW:
            return _coded(np.arange(len(column), dtype=np.uint8), column, marks)
        column = _enumerated(column)
    labels, codes = column.dtype.categories, column.to_physical()  # type: ignore[attr-defined]
    if column.has_nulls():
        codes = codes.cast(pl.UInt32).fill_null(len(labels))
        labels = labels.extend_constant(None, 1)
    return _coded(codes.to_numpy().astype(np.min_scalar_type(len(labels)), copy=False), labels, marks)


def _enumerated(text: pl.Series) -> pl.Series:
    # The first rows usually hold every level, which saves hashing the whole column twice.
    known = text.head(2_000).unique().drop_nulls()
    coded = text.cast(pl.Enum(known), strict=False)
    if coded.null_count() == text.null_count():
        return coded
    return text.cast(pl.Enum(pl.concat([known, text.filter(coded.is_null()).unique().drop_nulls()])))


def _coded(codes: np.ndarray, labels: pl.Series, marks: Sequence[str]) -> Codes:
    keys = keys_of(labels)
    return Codes(codes, labels, np.where(np.isin(keys, keys_of(marks)), MISSING_KEY, keys) if marks else keys)


def encode_numbers(values: np.ndarray) -> Codes:
    distinct, codes = np.unique(values, return_inverse=True)
    return _coded(codes, pl.Series(distinct + 0.0, nan_to_null=True).cast(pl.String).str.strip_suffix(".0"), ())


class LevelIndex:
    """Finds labels among given levels."""

    def __init__(self, levels: Sequence[str] | pl.Series) -> None:
        keys, places = keys_of(levels), np.arange(len(levels))
        if not isinstance(levels, pl.Series):
            # A spreadsheet turns the code 020 into 20. The first match wins, so a real level 20 is never shadowed.
            padded = [index for index, level in enumerate(levels) if level.startswith("0") and level.isdigit()]
            aliases = {levels[index].lstrip("0") or "0": index for index in padded[::-1]} | _other_truths(levels)
            keys = np.append(keys, keys_of(list(aliases)))
            places = np.append(places, np.array(list(aliases.values()), np.intp))
        order = np.argsort(keys, kind="stable")
        self._keys, self._places = np.append(keys[order], MISSING_KEY), np.append(places[order], -1)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The position of each key's level, or -1."""
        at = self._keys[:-1].searchsorted(keys)
        return np.where(self._keys[at] == keys, self._places[at], -1)


def _other_truths(levels: Sequence[str]) -> dict[str, int]:
    """Where the levels are a yes and a no, beside any that cleaning made, the level for each way to say them."""
    places = {TRUTHS.get(level.lower()): index for index, level in enumerate(levels[:5]) if not level.startswith("(")}
    return {word: places[truth] for word, truth in TRUTHS.items()} if places.keys() == {0.0, 1.0} else {}


@lru_cache(maxsize=256)
def level_index(levels: tuple[str, ...]) -> LevelIndex:
    return LevelIndex(levels)
