"""Sentinel values: codes such as -200, 9999 or 1900-01-01 that stand for "no value" among numbers or dates.

A value is suspected if convention uses it as a code and it lies apart from the rest of its column. A certain code
counts as missing, and a doubtful one only gets a finding.
"""

from collections.abc import Callable, Iterator, Mapping
from datetime import date

import numpy as np

from leastwise.recipe.profile import NumberProfile
from leastwise.records import Record
from leastwise.values.reading import Reading, stored_forms

# Surveys use several at once, for "refused", "does not know" and "not asked".
_NINES = [10.0**width - less for width in range(2, 10) for less in (1, 2, 3, 4)]
_REPEATED = [float(digit * width) for digit in "12345678" for width in range(2, 7)]
_DECIMAL = [float(f"{digit * width}.{digit * places}") for digit in "789" for width in (2, 3, 4) for places in (1, 2)]
_POSITIVE = [*_NINES, *_REPEATED, *_DECIMAL, 999.25, 32_767, 32_768, 65_535, 2**31 - 1, 2**31]
# Only with a minus sign are these codes: 1000 is as often a dose, a cap or a batch size.
_ROUND = [digit * 10.0**power for digit in range(1, 10) for power in (0, 2, 3, 4)]
_CODES = sorted([*_POSITIVE, *(-code for code in _POSITIVE + _ROUND)])
_STORED_CODES = frozenset(stored_forms(_CODES))
_NO_ANSWERS = [7.0, 8.0, 9.0]
_NO_DATES = [(1, 1, 1), (1753, 1, 1), (1899, 12, 30), (1899, 12, 31), (1900, 1, 1), (2999, 12, 31), (9999, 12, 31)]
_DATE_CODES = [float((date(*parts) - date(1970, 1, 1)).days) for parts in _NO_DATES]
_TEN_YEARS = 3_650
_TRACKED_VALUES = 21


class OtherValues(Record, frozen=True):
    """How often each suspected code `repeats`, and the column without them. `lowest` are its least distinct values."""

    repeats: np.ndarray
    rows: int
    lowest: np.ndarray
    high: float

    @classmethod
    def of(cls, values: np.ndarray, codes: list[float]) -> "OtherValues":
        coded = np.isin(values, stored_forms(codes))
        found = values[coded]
        rest = values[~coded & ~np.isnan(values)]
        repeats = np.array([np.isin(found, stored_forms([code])).sum() for code in codes])
        return cls(repeats, len(rest), np.unique(rest)[:_TRACKED_VALUES], rest.max(initial=-np.inf))

    def __add__(self, other: "OtherValues") -> "OtherValues":
        lowest = np.union1d(self.lowest, other.lowest)[:_TRACKED_VALUES]
        return OtherValues(self.repeats + other.repeats, self.rows + other.rows, lowest, max(self.high, other.high))

    @property
    def low(self) -> float:
        return float(self.lowest[0])

    @property
    def is_two_valued(self) -> bool:
        return len(self.lowest) == 2

    @property
    def is_price_list(self) -> bool:
        """Whether it is a few chosen amounts, such as 5, 20 and 50, or 19 and 29, beside which 999 is one more."""
        steps = np.diff(self.lowest)
        is_short = len(self.lowest) < min(_TRACKED_VALUES, self.rows / 3)
        return is_short and np.median(steps) > 1 and (steps.max() > 2 * steps.min() or self.high % 10 >= 9)

    def gap_to(self, code: float) -> float:
        return max(self.low - code, code - self.high)


class Suspect(Record, frozen=True):
    """A code that occurs in a column. `rest` includes the codes that lie close to the other values."""

    column: str
    code: float
    repeats: int
    rest: OtherValues

    def lies_beyond(self, ranges: float) -> bool:
        """Whether its gap to the other values is over so many times their range."""
        return self.rest.gap_to(self.code) > max(ranges * (self.rest.high - self.rest.low), 1)

    @property
    def steps_below(self) -> float:
        """How far a negative code lies below values that stop at about zero or above, in steps between those."""
        step = max(np.diff(self.rest.lowest).mean(), 1)
        return self.rest.gap_to(self.code) / step if self.code < 0 and self.rest.low >= -2 else 0.0

    @property
    def is_apart(self) -> bool:
        if self.code in _NO_ANSWERS:
            # Answers run from 1 to 5 at most, or are 0 and 1. Counts start at 0, and may well jump to 8.
            is_scale = self.rest.high <= (5 if self.rest.low == 1 else 1)
            return is_scale and self.rest.gap_to(self.code) >= 3
        return self.lies_beyond(2) or self.steps_below > 4

    @property
    def is_certain(self) -> bool:
        """Whether its own column proves it. A positive code that is most of its column marks a group instead."""
        if self.repeats < 2 or not self.is_apart:
            return False
        if self.steps_below:
            # A few cold days may fall a little below the others, but neither far nor often.
            return self.lies_beyond(1) or self.steps_below * self.repeats > 40
        if self.code < 0:
            return self.lies_beyond(5)
        is_plausible = self.code in _NO_ANSWERS or self.rest.is_price_list
        return self.repeats < self.rest.rows and self.lies_beyond(5) and not is_plausible


def suspect_codes(profile: NumberProfile, reading: Reading, head: Callable[[], np.ndarray]) -> list[float]:
    """The codes worth a pass over the column, to judge by its ends and by the first rows, which `head` gives."""
    low = profile.low
    high = profile.high
    if reading.kind == "date":
        return [code for code in _DATE_CODES if low <= code <= high]
    if high in _NO_ANSWERS and low in (0, 1) and profile.total % 1 == 0:
        return [] if 6 in head() else _NO_ANSWERS
    if (low < 0 and low in _STORED_CODES) or (high >= 97 and high in _STORED_CODES):
        # Single precision may have moved the ends a little.
        return [code for code in _CODES if low - 0.01 <= code <= high + 0.01]
    return []


def judged(
    codes: Mapping[str, list[float]], rests: Mapping[str, OtherValues], readings: Mapping[str, Reading]
) -> Iterator[tuple[Suspect, bool]]:
    """The likely codes, and whether each is certain. One that a column proves is certain wherever it lies apart."""
    found = [suspect for column, rest in rests.items() for suspect in _suspects(column, codes[column], rest)]
    proved = {suspect.code for suspect in found if suspect.is_certain}
    for suspect in found:
        if readings[suspect.column].kind == "date":
            if suspect.rest.gap_to(suspect.code) > _TEN_YEARS:
                yield suspect, True
        elif suspect.is_apart and (suspect.code in proved or suspect.repeats > 1 or suspect.rest.is_two_valued):
            yield suspect, suspect.code in proved
        elif suspect.code < 0 <= suspect.rest.low and suspect.lies_beyond(0) and suspect.repeats >= 5:
            # Too close to be apart, as -1 is beside the answers 1 to 5, but the only negative value.
            yield suspect, False


def _suspects(column: str, codes: list[float], rest: OtherValues) -> Iterator[Suspect]:
    """From the inside out. A code that lies close is taken for a value, against which those beyond it are judged."""
    if rest.rows < 10 or len(rest.lowest) < 2:
        return
    counts = {code: count for code, count in zip(codes, rest.repeats.tolist()) if count}
    for code in sorted(counts, key=rest.gap_to):
        suspect = Suspect(column, code, counts[code], rest)
        yield suspect
        if not suspect.is_apart:
            rest += OtherValues(0 * rest.repeats, counts[code], np.array([code]), code)
