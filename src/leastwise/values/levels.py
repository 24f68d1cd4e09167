"""Text as levels. Values that are one level share a key, which is a hash: it is never saved, and orders nothing."""

import itertools
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise.io.guard import unguarded_name
from leastwise.values.batch import MISSING_KEY, Codes

# `merge` takes values that differ only in letter case, width, spaces or a full stop after a word for one level.
Matching = Literal["merge", "exact"]

# These mean "no value" among numbers and dates. Among words they are words.
_SPREADSHEET_ERRORS = ("#n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!")
_NEWER_ERRORS = ("#spill!", "#calc!", "#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#python!")
_STATISTICAL = (":", "..", "...", *(f":{flag}" for flag in "bcdemnuz"), "[c]", "[x]", "[z]", "(d)", "(na)", "(x)")
_INFINITIES = ("inf", "+inf", "-inf", "infinity", "-infinity")
_WORDS = ("na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "<na>", "\\n")
MISSING_WORDS: tuple[str, ...] = (*_WORDS, "-", "--", "–", "—", "?", ".", *_SPREADSHEET_ERRORS, *_INFINITIES)
MISSING_WORDS += (*_NEWER_ERRORS, "#getting_data", *_STATISTICAL)
TRUTHS = {"no": 0.0, "n": 0.0, "false": 0.0, "0": 0.0, "yes": 1.0, "y": 1.0, "true": 1.0, "1": 1.0}
_FRACTION = r"-?[0-9]+\.[0-9]+"
_NUMERAL = rf"{_FRACTION}|-?[0-9]+(,[0-9][0-9]?)?"
_MOST_PLACES = 6
# Up to these lengths, a column's values are not worth telling apart, and Python does it sooner than polars.
_FEW = 64
_SHORT = 2_000
_REMEMBERED = 20_000
_remembered: dict[Matching, dict[str | None, int]] = {"merge": {}, "exact": {}}


def keys_of(labels: pl.Series | Sequence[str], matching: Matching = "merge") -> np.ndarray:
    """A 64-bit key for each label, and MISSING_KEY for a blank."""
    if len(labels) > _SHORT:
        return _keys(pl.Series(labels, dtype=pl.String), matching)
    texts = labels.to_list() if isinstance(labels, pl.Series) else labels
    # The same few labels come back in every batch, and for one row polars' overhead would be most of the work.
    known = _remembered[matching]
    keys = [known.get(text) for text in texts]
    if None not in keys:
        return np.array(keys, np.uint64)
    fresh = _keys(pl.Series(texts, dtype=pl.String), matching)
    if len(known) > _REMEMBERED:
        known.clear()
    known.update((text, key) for text, key in zip(texts, fresh.tolist()) if len(text or "") < 200)
    return fresh


def folded(text: pl.Expr, matching: Matching = "merge") -> pl.Expr:
    """The text that all spellings of a level share. The exports do the same in SQL and in a workbook."""
    if matching == "exact":
        return text.str.strip_chars()
    text = text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"[\s\x00\x{200b}\x{feff}]+", "")
    return text.str.replace(r"^(-?[0-9]+)\.0+$|(\p{L})\.$", "${1}${2}").str.replace_all("ς", "σ", literal=True)


def _keys(labels: pl.Series, matching: Matching) -> np.ndarray:
    text = folded(pl.first(), matching)
    return labels.to_frame("v").select(pl.when(text != "").then(text.hash()).otherwise(0)).to_series().to_numpy()


def are_among(keys: np.ndarray, texts: tuple[str, ...], matching: Matching = "merge") -> np.ndarray:
    """Which keys are those of one of these few texts."""
    known = _sorted_keys(texts, matching)
    return known[known[:-1].searchsorted(keys)] == keys if texts else np.zeros(len(keys), bool)


@lru_cache(maxsize=256)
def _sorted_keys(texts: tuple[str, ...], matching: Matching) -> np.ndarray:
    return np.sort(keys_of(texts, matching))


def encode(column: pl.Series, marks: Sequence[str], matching: Matching = "merge") -> Codes:
    """A column of any type as codes. Values spelt like one of `marks` are missing."""
    return without_marks(coded(*_factorized(column), matching), tuple(marks), matching)


def _factorized(column: pl.Series) -> tuple[np.ndarray, pl.Series]:
    """A code for each row, and the text of each code."""
    if isinstance(column.dtype, pl.Enum):
        labels = column.dtype.categories
        codes = column.to_physical()
        if column.has_nulls():
            codes = codes.cast(pl.UInt32).fill_null(len(labels))
            labels = labels.extend_constant(None, 1)
        numbered = codes.to_numpy()
        return numbered, labels.head(int(numbered.max(initial=0)) + 1)
    if len(column) <= _FEW:
        return np.arange(len(column), dtype=np.uint8), column.cast(pl.String)
    if len(column) <= _SHORT and column.dtype == pl.String:
        texts = column.to_list()
        places = dict(zip(dict.fromkeys(texts), itertools.count()))
        numbered = np.fromiter(map(places.__getitem__, texts), np.min_scalar_type(len(places)), len(texts))
        return numbered, pl.Series(column.name, list(places), pl.String)
    numbered, rows = _numbered(column.hash().to_numpy())
    labels = column[rows].cast(pl.String)
    # Gathered strings would keep the whole column's buffers alive; adding nothing to them makes a fresh one.
    return numbered, labels + "" if len(column) > _SHORT else labels


def _numbered(hashes: np.ndarray, bits: int = 16) -> tuple[np.ndarray, np.ndarray]:
    """A code for each hash, and a row that has each code. This is three times as fast as polars' cast to an Enum.

    Each slot of a table goes to the last hash that falls in it, and the rows that lose their slot go round again.
    """
    bits = min(bits, len(hashes).bit_length() + 1)
    slots = (hashes >> np.uint64(64 - bits)).view(np.intp)
    table = np.full(2**bits, -1, np.int32)
    table[slots] = np.arange(len(hashes), dtype=np.int32)
    used = np.flatnonzero(table >= 0)
    rows = table[used]
    table[used] = np.arange(len(used))
    codes = table.take(slots)
    lost = np.flatnonzero(hashes[rows].take(codes) != hashes)
    if len(lost):
        more, others = _numbered(hashes[lost] * np.uint64(0x9E3779B97F4A7C15), bits + 2 * (len(used) > 1_000))
        codes[lost] = more.astype(np.int32) + len(rows)
        rows = np.append(rows, lost[others])
    return codes.astype(np.min_scalar_type(len(rows))), rows


def coded(codes: np.ndarray, labels: pl.Series, matching: Matching = "merge") -> Codes:
    return Codes(codes, labels, keys_of(labels, matching))


def without_marks(column: Codes, marks: tuple[str, ...], matching: Matching) -> Codes:
    """The column in which values spelt like one of `marks` are missing."""
    if not marks:
        return column
    return replace(column, keys=np.where(are_among(column.keys, marks, matching), MISSING_KEY, column.keys))


def encode_numbers(values: np.ndarray) -> Codes:
    distinct, codes = np.unique(values, return_inverse=True)
    return coded(codes, number_labels(distinct))


def number_labels(values: np.ndarray) -> pl.Series:
    """Numbers as text, with no `.0` after a whole one and no sign before zero."""
    return pl.Series(values + 0.0, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")


class LevelIndex:
    """Finds labels among given levels."""

    def __init__(self, levels: Sequence[str] | pl.Series, matching: Matching = "merge") -> None:
        keys = keys_of(levels, matching)
        places = np.arange(len(levels))
        if not isinstance(levels, pl.Series):
            aliases = aliases_of(levels, matching)
            keys = np.append(keys, keys_of(list(aliases), matching))
            places = np.append(places, np.array(list(aliases.values()), np.intp))
        order = np.argsort(keys, kind="stable")
        self._keys = np.append(keys[order], MISSING_KEY)
        self._places = np.append(places[order], -1)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The position of each key's level, or -1."""
        at = self._keys[:-1].searchsorted(keys)
        return np.where(self._keys[at] == keys, self._places[at], -1)


def aliases_of(levels: Sequence[str], matching: Matching = "merge") -> dict[str, int]:
    """Other texts that stand for these levels, unless they are levels themselves."""
    aliases = {}
    # A spreadsheet turns the code 020 into 20, and the version 1.10 into 1.1.
    for index, level in reversed(list(enumerate(levels))):
        if level.startswith("0") and level.isdigit():
            aliases[level.lstrip("0") or "0"] = index
        # Reading a text file takes off an apostrophe that guards against a formula.
        if level.startswith("'") and (bare := unguarded_name(level)) != level:
            aliases[bare] = index
        # Other programs write the decimal 0.10 as 0.1, or with as many places as their column has.
        if len(level) < 16 and re.fullmatch(_NUMERAL if matching == "exact" else _FRACTION, level):
            value = float(level.replace(",", "."))
            padded = [text for places in range(1, _MOST_PLACES + 1) if float(text := f"{value:.{places}f}") == value]
            aliases |= dict.fromkeys([str(value), f"{value:.15g}", *padded], index)
    return aliases | _other_truths(levels)


def _other_truths(levels: Sequence[str]) -> dict[str, int]:
    """Where the levels are a yes and a no, beside any that cleaning made, the level for each way to say them."""
    places = {TRUTHS.get(level.lower()): index for index, level in enumerate(levels[:5]) if not level.startswith("(")}
    return {word: places[truth] for word, truth in TRUTHS.items()} if places.keys() == {0.0, 1.0} else {}


@lru_cache(maxsize=256)
def level_index(levels: tuple[str, ...], matching: Matching = "merge") -> LevelIndex:
    return LevelIndex(levels, matching)


def match(labels: pl.Series | Sequence[str], levels: Iterable[str], matching: Matching = "merge") -> np.ndarray:
    """The position of each label among the levels, or -1, as R's `match` gives it."""
    return level_index(tuple(levels), matching).find(keys_of(labels, matching))
