"""Type inference: whether a column holds numbers, dates or levels, from its values and how often each occurs.

The cheap tests come first, so that a column of words or of plain numbers never meets the parsers.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache

import numpy as np
import polars as pl
from msgspec import field
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.language import N_, _
from leastwise.options import FileOptions
from leastwise.records import Record
from leastwise.values.levels import MISSING_WORDS, are_among, keys_of
from leastwise.values.parsing import annotations, dates, durations, notation, numbers, separators
from leastwise.values.parsing.notation import NUMBER_SHARE
from leastwise.values.parsing.numbers import LEADING_WORD, LONE_DASH, SECONDS, Mark, are_plain
from leastwise.values.parsing.patterns import captures
from leastwise.values.parsing.units import CURRENCY
from leastwise.values.reading import LEADING_ZERO, Reading, as_text
from leastwise.wording import quoted

_STARTS_AS_NUMBER = rf"^[^\p{{L}}\d]*(?:[A-Z]{{3}}|{CURRENCY}|{LEADING_WORD})?[^\p{{L}}\d]*[\d\p{{Sc}}]"
_UNCLEAR_MARK = {
    ".": N_("In {name}, the point of {value} could mark decimals or thousands."),
    ",": N_("In {name}, the comma of {value} could mark decimals or thousands."),
}
_CLOCK_REMARKS = {
    "%H:%M": N_("4:35 is hours and minutes (--date-format %H:%M or %M:%S)"),
    "%M:%S": N_("4:35 is minutes and seconds (--date-format %H:%M or %M:%S)"),
}
_DIGIT = re.compile(r"\d")
_REMEMBERED = 200
_MAY_BE_VALUE = rf"{_STARTS_AS_NUMBER}|{dates.STARTS_WITH_NAME}|(?i:^\s*(?:pt?[0-9]|{annotations.LEAD}))"


class InferredType(Record, frozen=True):
    """The verdict on one column.

    `doubt` is why the column cannot be used without an option. `numbers` is the share of a category that is numbers.
    `votes` weighs the values that only a decimal point explains, and those that only a comma does. `remark` tells
    the user what was decided about the spelling.
    """

    reading: Reading
    doubt: LeastwiseError | None = None
    numbers: float = 0.0
    votes: tuple[float, ...] = (0.0, 0.0)
    remark: str = ""


_NUMBERS = InferredType(Reading("number"))
_LEVELS = InferredType(Reading("category"))
_DATES = InferredType(Reading("date"))


class ValueCounts(Record, frozen=True):
    """A text column's values, and how many rows each stands for."""

    values: pl.Series
    counts: np.ndarray

    @classmethod
    def of(cls, cells: pl.Series) -> "ValueCounts":
        counts = Counter(as_text(cells).drop_nulls().to_list())
        # Messages quote the first value, which must not depend on the order of the rows.
        texts = sorted(counts)
        return cls(pl.Series("v", texts, pl.String), np.array([counts[text] for text in texts], float))

    def __len__(self) -> int:
        return len(self.values)

    def __add__(self, other: "ValueCounts") -> "ValueCounts":
        return ValueCounts(pl.concat([self.values, other.values]), np.append(self.counts, other.counts))

    def are_dates(self, day_first: bool | None, spelling: str | None = None) -> bool:
        """Whether nearly all rows are dates in this order or format."""
        return self.share(dates.parse_dates(self.values, day_first, spelling).is_not_null()) >= NUMBER_SHARE

    def matching(self, pattern: str) -> float:
        """The share of the rows whose value holds the pattern."""
        return self.share(self.values.str.contains(pattern))

    def where(self, chosen: np.ndarray) -> "ValueCounts":
        return self if chosen.all() else ValueCounts(self.values.filter(chosen), self.counts[chosen])

    def without(self, texts: tuple[str, ...]) -> "ValueCounts":
        return self.where(~are_among(keys_of(self.values), texts))

    def present(self, marks: tuple[str, ...]) -> "ValueCounts":
        """Without blanks, `marks` and the words that mean no value among numbers."""
        return self.without(("", *marks, *MISSING_WORDS))

    def share(self, chosen: pl.Series) -> float:
        """The share of the rows whose value is chosen."""
        return float(self.counts @ chosen.to_numpy() / self.counts.sum())


class InferenceContext(Record, frozen=True):
    """What a table's columns are judged in. `amounts` are those wanted as numbers, such as the target.

    `marks` are each column's --na texts, `notations` its --notation, and `sep` is the separator of a text file.
    """

    marks: Mapping[str, tuple[str, ...]]
    options: FileOptions
    sep: str | None
    amounts: Collection[str] = ()
    notations: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    @property
    def date_format(self) -> str | None:
        return None if self.options.date_format in durations.CLOCKS else self.options.date_format


def _infer_from_dtype(name: str, head: pl.Series, setting: InferenceContext) -> InferredType:
    """The verdict on a column that its source has typed."""
    dtype = head.dtype
    if dtype.is_numeric() or dtype == pl.Null:
        dated = setting.date_format or (len(head) and dates.spelling_in_digits(head[0] or head.max()))
        seen = ValueCounts.of(head).present(setting.marks[name]) if dated else None
        return (seen and _in_digits(name, seen, setting)) or _NUMBERS
    if dtype == pl.Duration:
        return InferredType(Reading("number", style=SECONDS))
    return _DATES if dtype in (pl.Date, pl.Datetime) else _LEVELS


def infer_types(
    head: Mapping[str, pl.Series], evidence: Mapping[str, ValueCounts], setting: InferenceContext
) -> dict[str, InferredType]:
    """A verdict for each column that has `marks`: by its `evidence` if it is text, and otherwise by its type.

    A column that cannot tell its decimal mark follows the others.
    """
    verdicts = {name: _infer_from_text(name, seen, setting, None) for name, seen in evidence.items()}
    decimal = majority_mark(*(verdict.votes for verdict in verdicts.values()))
    for name, verdict in verdicts.items():
        if verdict.reading.kind == "number" and not any(verdict.votes) and (decimal == "," or verdict.doubt):
            verdicts[name] = _infer_from_text(name, evidence[name], setting, decimal)
    return {
        name: _with_marks(verdicts.get(name) or _infer_from_dtype(name, head[name], setting), marks)
        for name, marks in setting.marks.items()
    }


def _with_marks(verdict: InferredType, marks: tuple[str, ...]) -> InferredType:
    return replace(verdict, reading=replace(verdict.reading, marks=marks + verdict.reading.marks))


def majority_mark(*votes: tuple[float, ...]) -> Mark | None:
    """The decimal mark that most values show, if any does."""
    point = sum(vote[0] for vote in votes)
    comma = sum(vote[1] for vote in votes)
    return None if not point and not comma else "." if point >= comma else ","


def _infer_from_text(name: str, cells: ValueCounts, setting: InferenceContext, others: Mark | None) -> InferredType:
    """`others` is the decimal mark that the table's other columns show."""
    marks = setting.marks[name]
    if name in setting.notations:
        return _as_number(name, cells, setting, others)
    if not setting.date_format and are_words(cells.values):
        return _LEVELS if cells.present(marks) else _NUMBERS
    seen = cells if are_plain(cells.values) else cells.present(marks)
    if not seen:
        return _NUMBERS
    if verdict := _in_digits(name, seen, setting):
        return verdict
    plain = are_plain(seen.values)
    if plain and (setting.options.decimal or others) != "," and not _are_codes(seen):
        # Three decimals could be a group of thousands, so only other values show that a point is a point.
        shown = seen.counts @ seen.values.str.contains(r"\.(?:[0-9]{0,2}|[0-9]{4,})$|^-?(?:0?|[0-9]{4,})\.").to_numpy()
        if shown or (setting.sep != ";" and not separators.may_group(seen.values, setting.sep)):
            return replace(_NUMBERS, votes=(float(shown), 0.0))
    dated = not plain and seen.matching(f"{_STARTS_AS_NUMBER}|{dates.STARTS_WITH_NAME}") >= 0.5
    if verdict := (_as_date(name, seen) if dated else None) or _as_duration(name, seen, setting):
        return verdict
    if seen.matching(f"{_STARTS_AS_NUMBER}|{annotations.BOUND}") >= 0.5:
        return _as_number(name, cells, setting, others)
    return _LEVELS


def look_like_values(seen: ValueCounts) -> bool:
    """Whether most texts are short and rich in digits, like amounts or dates, and are no serial labels like `C-123`."""
    text = seen.values
    digits = text.str.count_matches(r"\d")
    serial = text.str.contains(r"^[A-Za-z]*[-_ #]*[0-9]+$") & ~text.str.contains(dates.STARTS_WITH_NAME)
    return seen.share((5 * digits > text.str.count_matches(r"\w")) & (text.str.len_chars() < 32) & ~serial) >= 0.5


def are_words(text: pl.Series) -> bool:
    """Whether none could be a number, a date or a duration."""
    # polars compiles the pattern anew for each call, which would be a tenth of a small fit. Every value has a digit.
    numbered = tuple(value for value in text.to_list() if _DIGIT.search(value or ""))
    few = len(numbered) <= _REMEMBERED and sum(map(len, numbered)) <= 40 * _REMEMBERED
    return not numbered or (_are_words if few else _are_words.__wrapped__)(numbered)


@lru_cache(maxsize=256)
def _are_words(values: tuple[str, ...]) -> bool:
    return not pl.Series(values).str.contains(_MAY_BE_VALUE).any()


def _are_codes(seen: ValueCounts) -> bool:
    """Whole numbers with leading zeros, either many of them or all of one width."""
    zeros = seen.values.str.contains(LEADING_ZERO)
    if not zeros.any() or seen.matching(r"^\s*[0-9]+\s*$") < NUMBER_SHARE:
        return False
    return seen.share(zeros) > 1 - NUMBER_SHARE or seen.values.str.strip_chars().str.len_bytes().n_unique() == 1


def _as_number(name: str, cells: ValueCounts, setting: InferenceContext, others: Mark | None) -> InferredType:
    marks = setting.marks[name]
    given = setting.options.decimal
    factors = setting.notations.get(name, {})
    seen = cells.present(marks)
    if not seen:
        return _NUMBERS
    if _are_codes(seen):
        return InferredType(Reading("category", MISSING_WORDS), remark=_("codes, since they have leading zeros"))
    lists = "no" if given or others == "," else separators.are_lists(seen.values, setting.sep)
    if lists == "yes":
        return replace(_LEVELS, remark=_("lists of answers (--decimal)"))
    parts, flagged = _tokenized(seen, may_be_flagged=not factors)
    readable = parts["."].is_not_null() | parts[","].is_not_null()
    # `0`, `1`, `2` and `3+` are answers to choose from.
    bounded = parts["bounded"].any() and (readable & ~parts["bounded"]).sum() >= 5
    readable &= ~parts["bounded"] | bounded
    share = seen.share(readable)
    parts = parts.filter(readable)
    verdict = _decimal_mark(name, parts, setting, others)
    decimal = verdict.reading.style.decimal
    parts = parts.with_columns(value=pl.coalesce(decimal, ".", ","))
    style = notation.choose_style(name, parts, decimal, factors) if share >= 0.5 else None
    if style is None or not _are_enough(seen, readable):
        return replace(_LEVELS, numbers=share if style else 0.0)

    doubt = verdict.doubt or notation.doubt_about(name, parts, style)
    unmarked = cells.without(marks)
    if dashes := unmarked.matching(LONE_DASH):
        style, about_dashes = notation.with_dashes(name, style, unmarked.values, dashes)
        doubt = doubt or about_dashes
    reading = Reading("number", style=replace(style, flagged=flagged, bounded=bool(bounded)))
    # What may be lists says nothing of how the other columns are written.
    return replace(verdict, reading=reading, doubt=doubt, votes=verdict.votes if lists == "no" else (0.0, 0.0))


def _decimal_mark(name: str, parts: pl.DataFrame, setting: InferenceContext, others: Mark | None) -> InferredType:
    """The verdict on the decimal mark alone, for tokenized values."""
    given = setting.options.decimal
    votes = tuple(float(parts["count"].filter(parts[other].is_null()).sum()) for other in ",.")
    unclear = parts.filter(pl.col(".") != pl.col(","))["text"]
    mark = "," if len(unclear) and "," in unclear[0] else "."
    grouped = separators.groups_thousands(parts, setting.sep) if len(unclear) and not any(votes) else "no"
    if grouped == "yes":
        votes = (len(unclear), 0.0) if mark == "," else (0.0, len(unclear))
    decimal = given or majority_mark(votes) or others
    reading = Reading("number", style=numbers.Style(decimal or "."))
    if decimal is None and len(unclear) and (setting.sep == ";" or (grouped == "maybe" and mark == ".")):
        problem = _(_UNCLEAR_MARK[mark], name=quoted(name), value=quoted(unclear[0]))
        return InferredType(reading, LeastwiseError(problem, _('Give --decimal "," or --decimal "." to settle it.')))
    remark = ""
    if (grouped == "yes" or (mark == "," and not any(votes))) and not given and decimal != mark:
        remark = _("points group thousands (--decimal)") if mark == "." else _("commas group thousands (--decimal)")
    elif decimal == "," and (votes[1] or len(unclear)):
        remark = _("decimal commas (--decimal)")
    return InferredType(reading, votes=votes, remark=remark)


def _are_enough(seen: ValueCounts, readable: pl.Series) -> bool:
    """Nearly all values must be numbers, or most if they are many and the rest are a few words such as `refused`."""
    share = seen.share(readable)
    rest = seen.values.filter(~readable)
    few_words = len(rest) <= 3 and not rest.str.contains(r"\d").any()
    return share >= NUMBER_SHARE or (share >= 0.5 and readable.sum() >= 20 and few_words)


def _tokenized(seen: ValueCounts, *, may_be_flagged: bool) -> tuple[pl.DataFrame, bool]:
    """Each value in its parts, with its `text` and `count`, and whether footnote flags were taken off for that."""
    bare = annotations.without_flags(seen.values)
    if may_be_flagged and not bare.equals(seen.values):
        parts = numbers.tokenize(bare).with_columns(text=bare, count=seen.counts)
        ended = bare != seen.values.str.strip_chars_end()
        if annotations.are_flags(parts.with_columns(written=seen.values, ended=ended, value=pl.coalesce(".", ","))):
            return parts, True
    return numbers.tokenize(seen.values).with_columns(text=seen.values, count=seen.counts), False


def _as_duration(name: str, seen: ValueCounts, setting: InferenceContext) -> InferredType | None:
    timed = seen.values.str.contains(durations.MAY_BE)
    if not timed.any() or not durations.shows_time(seen.values.filter(timed)):
        return None
    given = setting.options.date_format
    clock = next((clock for clock in durations.CLOCKS if clock == given), None) or durations.clock_of(name, seen.values)
    readable = durations.seconds_of(seen.values, "%M:%S").is_not_null()
    # Under a minute, a stopwatch shows seconds alone.
    stopwatch = clock != "%H:%M" and seen.values.str.contains(r"^\s*[0-9]+:[0-9]{2}(?:[.,][0-9]+)?\s*$").any()
    if not _are_enough(seen, readable & (timed | stopwatch)) or seen.share(timed) < 0.1:
        return None
    if name not in setting.amounts and not given and durations.are_slots(seen.values, seen.counts.sum()):
        return _LEVELS
    reading = Reading("number", style=replace(SECONDS, clock=clock or "%M:%S"))
    return InferredType(reading, remark=_(_CLOCK_REMARKS[clock]) if clock else "")


def _in_digits(name: str, seen: ValueCounts, setting: InferenceContext) -> InferredType | None:
    """Dates in the user's format, or else numbers such as 20240131 that are too many to be valid dates by chance."""
    if setting.date_format and (verdict := _as_given_date(seen, setting.date_format)):
        return verdict
    spelling = dates.spelling_in_digits(seen.values[len(seen) // 2])
    if not spelling or name in setting.amounts or len(seen) < 5 or seen.values.str.head(6).n_unique() < 2:
        return None
    verdict = _as_given_date(seen, spelling)
    return verdict and replace(verdict, remark=_("dates written in digits (--keep)"))


def _as_given_date(seen: ValueCounts, spelling: str) -> InferredType | None:
    """Dates in the user's format. Its order of day and month also serves where a time follows, or another mark."""
    day_first = dates.order_of(spelling) if dates.needs_order(seen.values).any() else None
    mistake = LeastwiseError(
        _("--date-format {spelling} is not a date format.", spelling=quoted(spelling)), _("Write it like %d/%m/%Y.")
    )
    if "%" not in spelling:
        raise mistake
    try:
        return _in_order(seen, day_first, spelling) if seen.are_dates(day_first, spelling) else None
    except pl.exceptions.PolarsError:
        raise mistake from None


def _in_order(seen: ValueCounts, day_first: bool | None, spelling: str | None) -> InferredType:
    """The verdict on dates whose order of day and month is settled."""
    remark = ""
    if not spelling:
        remark = _("day-first dates (--date-format)") if day_first else _("month-first dates (--date-format)")
    if day_first is not None and dates.are_swapped(seen.values):
        spelling = dates.SWAPPED
        remark = _("a spreadsheet had swapped day and month in the dates up to the 12th, and they are swapped back")
    return InferredType(Reading("date", day_first=day_first, date_format=spelling), remark=remark)


def _as_date(name: str, seen: ValueCounts) -> InferredType | None:
    # Alone, 2011-12 is a month. Only a second value can show that it is a season.
    periodic = len(seen) > 1 and seen.values.str.contains(dates.MAY_BE_PERIOD).any()
    if periodic and seen.share(dates.period_starts(seen.values).is_not_null()) >= NUMBER_SHARE:
        if dates.may_lack_year(seen.values):
            return _LEVELS
        remark = _("each period is read as its first day (--categorical)")
        return InferredType(Reading("date", date_format=dates.PERIODS), remark=remark)
    if seen.share(dates.looks_like_date(seen.values)) < NUMBER_SHARE:
        return None
    if not dates.needs_order(seen.values).any():
        return _DATES if seen.are_dates(None) else None
    by_day, by_month = (dates.parse_dates(seen.values, day_first) for day_first in (True, False))
    is_day, is_month = (days.is_not_null() for days in (by_day, by_month))
    if seen.share(is_day | is_month) < NUMBER_SHARE:
        return None
    day_share = seen.share(is_day)
    month_share = seen.share(is_month)
    differ = seen.values.filter(by_day.ne_missing(by_month))
    mixed = (is_day > is_month).any() and (is_month > is_day).any()
    if _may_be_year_first(seen.values):
        return _unclear_dates(name, seen.values[0], _("year-first or day-first"), "%y/%m/%d")
    if len(differ) and (day_share == month_share or (mixed and max(day_share, month_share) < 0.99)):
        return _unclear_dates(name, differ[0], _("day-first or month-first"), "%d/%m/%Y")
    return _in_order(seen, day_share >= month_share, None)


def _may_be_year_first(text: pl.Series) -> bool:
    """Whether the last of three two-digit fields runs through the days of a month, and the first varies less."""
    fields = captures(text, r"^\s*([0-9]{2})[-/.](?:0[1-9]|1[0-2])[-/.]([0-9]{2})\b")
    first, last = fields.drop_nulls().cast(pl.Int32)
    return len(last) > len(text) / 2 and last.max() in range(28, 32) and last.n_unique() > first.n_unique()


def _unclear_dates(name: str, value: str, orders: str, spelling: str) -> InferredType:
    problem = _(
        "The dates in {name}, such as {value}, could be {orders}.",
        name=quoted(name),
        value=quoted(value),
        orders=orders,
    )
    gap = next((character for character in value if character in "-/."), "/")
    hint = _("Give --date-format, such as --date-format {spelling}.", spelling=spelling.replace("/", gap))
    return replace(_DATES, doubt=LeastwiseError(problem, hint))
