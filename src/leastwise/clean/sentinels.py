"""Codes such as -200 or 9999 that stand for "no value" in a column of numbers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.clean.batch import Numbers
from leastwise.clean.profile import NumberProfile

_CODE = re.compile(r"-?(?:(\d)\1*|9+\.9+|9+[78]|\d0+)|-32768|32767|65535|2147483647|-2147483648")


@dataclass(frozen=True)
class Rest:
    """How often a suspect occurs, and the rest of its column. The sums are about the suspect."""

    repeats: int
    rows: int
    low: float
    high: float
    total: float
    squares: float

    def __add__(self, other: "Rest") -> "Rest":
        low, high = min(self.low, other.low), max(self.high, other.high)
        total, squares = self.total + other.total, self.squares + other.squares
        return Rest(self.repeats + other.repeats, self.rows + other.rows, low, high, total, squares)

    def gap(self, code: float) -> float:
        return max(self.low - code, code - self.high)

    def is_far(self, code: float) -> bool:
        if self.repeats < 2 or self.rows < 10 or self.low == self.high:
            return False
        deviation = max(self.squares / self.rows - (self.total / self.rows) ** 2, 0.0) ** 0.5
        # Nothing much lies below zero in a positive column, so a smaller gap tells there than above its top.
        needed = 0.5 if self.has_wrong_sign(code) else 1.0
        return self.gap(code) > max(3 * deviation, needed * (self.high - self.low), 1.0)

    def has_wrong_sign(self, code: float) -> bool:
        return code < 0 <= self.low or self.high <= 0 < code


@dataclass(frozen=True)
class Sentinel:
    column: str
    code: float
    rest: Rest
    certain: bool


def suspects(profile: NumberProfile) -> list[float]:
    """The ends of a column that are spelt as such codes are. Zero never is one."""
    ends = [profile.low] * (profile.low <= -1) + [profile.high] * (profile.high >= 97)
    return [end for end in ends if profile.low < profile.high and _CODE.fullmatch(f"{end:.15g}")]


def rest_of(column: Numbers, codes: list[float]) -> tuple[Rest, ...]:
    """For each suspect, the column without it."""
    rests = []
    for code in codes:
        matches = column.values == code
        rest = column.values[~matches if column.gaps is None else ~(matches | column.gaps)]
        offsets = rest - code
        low, high = float(rest.min(initial=np.inf)), float(rest.max(initial=-np.inf))
        rests.append(Rest(int(matches.sum()), len(rest), low, high, float(offsets.sum()), float(offsets @ offsets)))
    return tuple(rests)


def judge(rests: Mapping[tuple[str, float], Rest]) -> list[Sentinel]:
    """A far, repeated code is certain where its sign is impossible or it recurs in other columns."""
    far = {key for key, rest in rests.items() if rest.is_far(key[1])}
    found = []
    for (column, code), rest in rests.items():
        recurs = any(code == other and column != name for name, other in far)
        wrong_sign = rest.repeats > 1 and rest.has_wrong_sign(code) and rest.low < rest.high and rest.gap(code) > 1
        # 1000 is as often a price, a cap or a batch size as it is a code.
        round_number = code > 0 and f"{code:.15g}".endswith("0")
        if (column, code) in far:
            found.append(Sentinel(column, code, rest, wrong_sign or (recurs and not round_number)))
        elif wrong_sign and (recurs or rest.repeats >= 5):
            found.append(Sentinel(column, code, rest, recurs))
    return found
