"""Codes such as -200, 9999 or 1900-01-01 that stand for "no value" in a column of numbers or dates."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np

from leastwise.clean.batch import Numbers
from leastwise.clean.profile import NumberProfile
from leastwise.clean.reading import Reading, stored_forms

_CODE = re.compile(r"-?(?:(\d)\1*|9+\.9+|9+[78]|\d00+)|-999\.25|-32768|32767|65535|2147483647|-2147483648")
# Surveys use several at once, for "refused", "does not know" and "not asked".
_NINES = [sign * (10.0**digits - less) for sign in (-1, 1) for digits in range(2, 7) for less in (1, 2, 3)]
_NO_DATES = [(1, 1, 1), (1753, 1, 1), (1899, 12, 30), (1899, 12, 31), (1900, 1, 1), (2999, 12, 31), (9999, 12, 31)]
_DATE_CODES = [float((date(*parts) - date(1970, 1, 1)).days) for parts in _NO_DATES]
_TEN_YEARS = 3_650


@dataclass(frozen=True)
class Rest:
    """How often each of a column's suspects occurs, and the column without them. Sums are about the first suspect."""

    repeats: np.ndarray
    rows: int
    low: float
    high: float
    total: float
    squares: float

    @classmethod
    def of(cls, column: Numbers, codes: list[float]) -> "Rest":
        matches = [np.isin(column.values, stored_forms([code])) for code in codes]
        rest = column.values[~np.any(matches if column.gaps is None else [*matches, column.gaps], axis=0)]
        offsets = np.clip(rest, -1e100, 1e100) - codes[0]
        low, high = float(rest.min(initial=np.inf)), float(rest.max(initial=-np.inf))
        repeats = np.array([np.count_nonzero(match) for match in matches])
        return cls(repeats, len(rest), low, high, float(offsets.sum()), float(offsets @ offsets))

    def __add__(self, other: "Rest") -> "Rest":
        low, high = min(self.low, other.low), max(self.high, other.high)
        total, squares = self.total + other.total, self.squares + other.squares
        return Rest(self.repeats + other.repeats, self.rows + other.rows, low, high, total, squares)

    @property
    def deviation(self) -> float:
        return max(self.squares / self.rows - (self.total / self.rows) ** 2, 0.0) ** 0.5


@dataclass(frozen=True)
class Suspect:
    column: str
    code: float
    repeats: int
    rest: Rest

    @property
    def gap(self) -> float:
        return max(self.rest.low - self.code, self.code - self.rest.high)

    @property
    def has_wrong_sign(self) -> bool:
        return (self.code < 0 <= self.rest.low or self.rest.high <= 0 < self.code) and self.gap > 1

    @property
    def is_far(self) -> bool:
        # Nothing much lies below zero in a positive column, so a smaller gap tells there than above its top.
        spans = 0.5 if self.has_wrong_sign else 1.0
        return self.gap > max(3 * self.rest.deviation, spans * (self.rest.high - self.rest.low), 1.0)

    @property
    def is_glaring(self) -> bool:
        """Too far out to be the dearest of a few prices, such as 99 beside 9, 19 and 29."""
        remote = self.gap > 5 * (self.rest.high - self.rest.low) and not _is_round(self.code)
        return self.repeats > 1 and self.is_far and (self.has_wrong_sign or remote)


def suspect_codes(profile: NumberProfile, reading: Reading) -> list[float]:
    """The values of a column that could be such codes, to judge by its ends. Zero never is one."""
    if not profile.low < profile.high:
        return []
    if reading.kind == "date":
        return [code for code in _DATE_CODES if profile.low <= code <= profile.high]
    ends = [
        _as_written(end) for end, out in ((profile.low, profile.low <= -1), (profile.high, profile.high >= 97)) if out
    ]
    codes = [end for end in ends if _CODE.fullmatch(f"{end:.15g}")]
    if any(code in _NINES for code in codes):
        codes += [code for code in _NINES if profile.low < code < profile.high]
    return [code for code in codes if not _is_round(code)] or codes


def _as_written(value: float) -> float:
    """-99.9 for what single precision makes of it."""
    short = float(f"{value:.6g}")
    return short if value in stored_forms([short]) else value


def _is_round(code: float) -> bool:
    """1000 is as often a price, a cap or a batch size as it is a code."""
    return code > 0 and code % 100 == 0


def judge(
    codes: Mapping[str, list[float]], rests: Mapping[str, Rest], dated: set[str]
) -> tuple[list[Suspect], list[Suspect]]:
    """The certain codes and the doubtful ones. A far code is certain where its sign is impossible, or it recurs."""
    found = [
        Suspect(column, code, int(repeats), rest)
        for column, rest in rests.items()
        for code, repeats in zip(codes[column], rest.repeats)
        if repeats and rest.rows >= 10 and rest.low < rest.high
    ]
    certain = [suspect for suspect in found if suspect.column in dated and suspect.gap > _TEN_YEARS]
    doubtful = []
    outside = [s for s in found if s.column not in dated and (s.is_far or s.has_wrong_sign)]
    for suspect in outside:
        elsewhere = [other for other in outside if other.code == suspect.code and other is not suspect]
        recurs = any(other.is_glaring or (suspect.is_glaring and other.is_far) for other in elsewhere)
        if recurs or (suspect.is_glaring and suspect.has_wrong_sign):
            certain.append(suspect)
        elif suspect.repeats >= (2 if suspect.is_far else 5):
            doubtful.append(suspect)
    return certain, doubtful
