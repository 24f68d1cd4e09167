"""What a pass learns about a column. Profiles merge, and their size is bounded."""

from functools import cached_property

import numpy as np
import polars as pl
from msgspec import field
from msgspec.structs import replace

from leastwise.linalg.weights import times_weights, total_weight
from leastwise.records import Record
from leastwise.values.batch import MISSING_KEY, Codes, Column, Numbers

# Python sorts this many before polars has started its threads.
_FEW_SPELLINGS = 200
TRACKED_LEVELS = 100_000


class NumberProfile(Record, frozen=True):
    """`between` says whether any value lies between `low` and `high`. It is looked for only in a target."""

    present: float
    missing: float
    low: float
    high: float
    total: float
    between: bool = True

    def __add__(self, other: "NumberProfile") -> "NumberProfile":
        low = min(self.low, other.low)
        high = max(self.high, other.high)
        inner = any(low < end < high for side in (self, other) if side.present for end in (side.low, side.high))
        return NumberProfile(
            self.present + other.present,
            self.missing + other.missing,
            low,
            high,
            self.total + other.total,
            self.between or other.between or inner,
        )

    @property
    def magnitude(self) -> float:
        """The largest absolute value."""
        return max(-self.low, self.high)

    @property
    def mean(self) -> float:
        return min(max(self.total / self.present, self.low), self.high)


class LevelCounts(Record, frozen=True):
    """Levels, or the spellings of levels, with the rows of each."""

    labels: pl.Series
    keys: np.ndarray
    counts: np.ndarray

    def take(self, places: np.ndarray) -> "LevelCounts":
        return LevelCounts(self.labels.gather(places), self.keys[places], self.counts[places])

    @cached_property
    def ranking(self) -> np.ndarray:
        """By falling count, and then by text: the order that they come in is that of their hashes."""
        if len(self.counts) <= _FEW_SPELLINGS:
            pairs = list(zip((-self.counts).tolist(), self.labels.to_list()))
            return np.array(sorted(range(len(pairs)), key=pairs.__getitem__), np.intp)
        order = self.labels.arg_sort().to_numpy()
        return order[np.argsort(-self.counts[order], kind="stable")]


class LevelProfile(Record, frozen=True):
    """Counts by spelling. Past `limit` spellings the rarer half is forgotten, and `complete` turns false."""

    present: float
    missing: float
    limit: int
    parts: list[LevelCounts] = field(default_factory=list)
    complete: bool = True

    def __add__(self, other: "LevelProfile") -> "LevelProfile":
        parts = self.parts + other.parts
        complete = self.complete and other.complete
        if len(parts) > 256 or sum(len(part.keys) for part in parts) > 2 * self.limit:
            joined = _by_spelling(parts)
            if len(joined.keys) > self.limit:
                joined = joined.take(joined.ranking[: self.limit // 2])
                complete = False
            # Gathered strings would keep every batch's buffer alive; adding nothing to them makes a fresh one.
            parts = [replace(joined, labels=joined.labels + "")]
        return LevelProfile(self.present + other.present, self.missing + other.missing, self.limit, parts, complete)

    @cached_property
    def spellings(self) -> LevelCounts:
        """Every way in which the levels are written, in no fixed order."""
        return _by_spelling(self.parts)

    @property
    def merged(self) -> list[str]:
        """The spellings that count as another one."""
        if len(self.spellings.keys) == len(self.tally.keys):
            return []
        labels = _stripped(self.spellings.labels, self.spellings.ranking)
        return labels.filter(~labels.is_in(self.tally.labels.implode())).to_list()

    @cached_property
    def tally(self) -> LevelCounts:
        """The levels by falling count, each under its most frequent spelling."""
        spellings = self.spellings
        order = spellings.ranking
        keys, first, level = np.unique(spellings.keys[order], return_index=True, return_inverse=True)
        counts = np.bincount(level, spellings.counts[order], len(keys))
        ranked = np.lexsort((first, -counts))
        return LevelCounts(_stripped(spellings.labels, order[first[ranked]]), keys[ranked], counts[ranked])


Profile = NumberProfile | LevelProfile


def profile(column: Column, counts: np.ndarray | None = None, *, target: bool = False) -> Profile:
    """The profile of one batch's column, whose rows repeat `counts` times."""
    if isinstance(column, Codes):
        return level_profile(column, counts, TRACKED_LEVELS)
    return number_profile(column, counts, target=target)


def number_profile(column: Numbers, counts: np.ndarray | None = None, *, target: bool = False) -> NumberProfile:
    values = column.values
    between = not target or bool(((values > column.low) & (values < column.high)).any())
    missing = 0.0 if column.gaps is None else float(times_weights(column.gaps, counts).sum())
    total = column.total if counts is None else float(np.nansum(values * counts))
    return NumberProfile(total_weight(counts, len(values)) - missing, missing, column.low, column.high, total, between)


def level_profile(column: Codes, counts: np.ndarray | None = None, limit: int = TRACKED_LEVELS) -> LevelProfile:
    by_label = np.bincount(column.codes, counts, len(column.keys)).astype(float)
    seen = (by_label > 0) & (column.keys != MISSING_KEY)
    labels = column.labels if seen.all() else column.labels.filter(seen)
    present = float(by_label[seen].sum())
    return LevelProfile(
        present, float(by_label.sum()) - present, limit, [LevelCounts(labels, column.keys[seen], by_label[seen])]
    )


def _by_spelling(parts: list[LevelCounts]) -> LevelCounts:
    if len(parts) == 1 and len(np.unique(parts[0].keys)) == len(parts[0].keys):
        return parts[0]
    labels = pl.concat([part.labels.rename("v") for part in parts])
    _, first, spelling = np.unique(labels.hash().to_numpy(), return_index=True, return_inverse=True)
    counts = np.bincount(spelling, np.concatenate([part.counts for part in parts]), len(first))
    return LevelCounts(labels[first], np.concatenate([part.keys for part in parts])[first], counts)


def _stripped(labels: pl.Series, order: np.ndarray) -> pl.Series:
    # For a few levels, a call to polars costs far more than this loop.
    texts = labels.to_list()
    return pl.Series([texts[at].strip() for at in order.tolist()], dtype=pl.String)
