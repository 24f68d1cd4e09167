"""Deciding what a column is, from its values and how often each occurs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise.clean import dates, numbers
from leastwise.clean.batch import MISSING_KEY
from leastwise.clean.levels import MISSING_WORDS, keys_of
from leastwise.clean.numbers import NUMBER_SHARE, Mark
from leastwise.clean.reading import LEADING_ZERO, Reading, is_text
from leastwise.errors import LeastwiseError
from leastwise.schema import FileOptions
from leastwise.wording import quoted

_STARTS_AS_NUMBER = r"^[^\p{L}\d]*(?:[A-Z]{1,3}\p{Sc}|[A-Z]{3}|Rs|kr)?[^\p{L}\d]*\d"


@dataclass(frozen=True)
class Verdict:
    """`doubt` is why the column cannot be used without an option. `numbers` is the share of a category that is numbers.

    `votes` weighs the values that only a decimal point explains, and those that only a comma does.
    """

    reading: Reading
    doubt: LeastwiseError | None = None
    numbers: float = 0.0
    votes: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True)
class Evidence:
    """A text column's values, and how many rows each stands for."""

    values: pl.Series
    counts: np.ndarray

    @classmethod
    def of(cls, cells: pl.Series) -> "Evidence":
        table = cells.cast(pl.String).drop_nulls().rename("v").value_counts().sort("v")
        return cls(table["v"], table["count"].to_numpy().astype(float))

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(pl.concat([self.values, other.values]), np.append(self.counts, other.counts))

    def where(self, chosen: np.ndarray) -> "Evidence":
        return Evidence(self.values.filter(chosen), self.counts[chosen])

    def share(self, chosen: pl.Series) -> float:
        return float(self.counts @ chosen.fill_null(False).to_numpy() / self.counts.sum())


def typed_reading(dtype: pl.DataType, marks: tuple[str, ...]) -> Reading:
    """The reading of a column that its source has typed."""
    if dtype in (pl.Date, pl.Datetime):
        return Reading("date", marks)
    return Reading("number" if dtype.is_numeric() or dtype in (pl.Duration, pl.Null) else "category", marks)


def decide_all(
    evidence: Mapping[str, Evidence], marks: Mapping[str, tuple[str, ...]], options: FileOptions, sep: str | None
) -> dict[str, Verdict]:
    """Verdicts for a table's text columns. One that cannot tell its decimal mark follows the others."""
    verdicts = {name: _decide(name, seen, marks[name], options, None, sep) for name, seen in evidence.items()}
    decimal = _majority(*map(sum, zip((0.0, 0.0), *(verdict.votes for verdict in verdicts.values()))))
    for name, verdict in verdicts.items():
        if verdict.reading.kind == "number" and not any(verdict.votes) and (decimal == "," or verdict.doubt):
            verdicts[name] = _decide(name, evidence[name], marks[name], options, decimal, sep)
    return verdicts


def respell(
    readings: Mapping[str, Reading], head: Mapping[str, pl.Series], options: FileOptions, sep: str | None
) -> dict[str, Reading]:
    """A model's readings, adapted to how a new table spells numbers and dates. Where it is silent, they stand."""
    texts = {name: r for name, r in readings.items() if r.kind in ("number", "date") and is_text(head[name])}
    if not texts:
        return dict(readings)
    seen = {name: Evidence.of(head[name]) for name in texts}
    verdicts = decide_all(seen, {name: reading.marks for name, reading in texts.items()}, options, sep)
    decimal = _majority(*map(sum, zip(*(verdict.votes for verdict in verdicts.values()))))
    out = dict(readings)
    for name, old in texts.items():
        new = verdicts[name].reading
        if old.kind == "date":
            day_first = old.day_first if new.day_first is None else new.day_first
            understood = new.kind == "date" and not verdicts[name].doubt and not old.date_format
            given = options.date_format or (None if understood else old.date_format)
            if given and not options.date_format and dates.parse_dates(seen[name].values, None, given).is_null().all():
                given = None
            out[name] = replace(old, day_first=day_first, date_format=given)
            continue
        fallback = decimal or ("." if sep == "," else old.style.decimal)
        mark = options.decimal or _majority(*verdicts[name].votes) or fallback
        same = new.kind == "number" and (new.style.unit, new.style.decimal) == (old.style.unit, mark)
        affixes = new.style.affixes if same else None if mark == "." else ("", "")
        style = replace(old.style, decimal=mark, affixes=affixes, unit=old.style.unit or numbers.ANY_UNIT)
        out[name] = replace(old, style=style)
    return out


def _majority(point: float, comma: float) -> Mark | None:
    return None if not point and not comma else "." if point >= comma else ","


def _decide(
    name: str, seen: Evidence, marks: tuple[str, ...], options: FileOptions, decimal: Mark | None, sep: str | None
) -> Verdict:
    plain = seen.values.cast(pl.Float64, strict=False)
    if plain.has_nulls():
        spoken = ~np.isin(keys_of(seen.values), np.append(keys_of(marks + MISSING_WORDS), MISSING_KEY))
        seen, plain = seen.where(spoken), plain.filter(spoken)
    if not len(plain):
        return Verdict(Reading("number", marks))
    if not plain.has_nulls() or options.date_format:
        if options.date_format and (verdict := _as_date(name, seen, marks, options)):
            return verdict
        if not plain.has_nulls() and (options.decimal or decimal) != "," and not _are_codes(seen):
            # Three decimals could be a group of thousands, so only other values show that a point is a point.
            shown = seen.values.str.contains(r"\.(?:[0-9]{0,2}|[0-9]{4,})$|^-?(?:0?|[0-9]{4,})\.").to_numpy()
            return Verdict(Reading("number", marks), votes=(float(seen.counts @ shown), 0.0))
    if seen.share(seen.values.str.contains("[0-9０-９]")) >= 0.5:
        if verdict := _as_date(name, seen, marks, options):
            return verdict
        if seen.share(seen.values.str.contains(_STARTS_AS_NUMBER)) >= 0.5:
            return _as_number(name, seen, marks, options.decimal, decimal, sep)
    return Verdict(Reading("category", marks))


def _are_codes(seen: Evidence) -> bool:
    """Whole numbers with leading zeros, either many of them or all of one width."""
    zeros = seen.values.str.contains(LEADING_ZERO)
    if not zeros.any() or seen.share(seen.values.str.contains(r"^\s*[0-9]+\s*$")) < NUMBER_SHARE:
        return False
    return seen.share(zeros) > 1 - NUMBER_SHARE or seen.values.str.strip_chars().str.len_bytes().n_unique() == 1


def _as_number(
    name: str, seen: Evidence, marks: tuple[str, ...], given: Mark | None, others: Mark | None, sep: str | None
) -> Verdict:
    if _are_codes(seen):
        return Verdict(Reading("category", marks + MISSING_WORDS))
    parts = numbers.dissect(seen.values).with_columns(text=seen.values, count=seen.counts)
    readable = parts["."].is_not_null() | parts[","].is_not_null()
    share, parts = seen.share(readable), parts.filter(readable)
    votes = numbers.decimal_votes(parts)
    decimal = given or _majority(*votes) or others
    style = numbers.choose_style(parts, decimal or ".", name) if share >= 0.5 else None
    if style is None or share < NUMBER_SHARE:
        return Verdict(Reading("category", marks), numbers=share if style else 0.0)
    doubt = None
    unclear = parts.filter((pl.col(".") != pl.col(",")) & pl.col("text").str.contains(",", literal=True))["text"]
    if decimal is None and sep == ";" and len(unclear):
        doubt = LeastwiseError(
            f"In {quoted(name)}, the comma of {quoted(unclear[0])} could mark decimals or thousands.",
            "Give --decimal , or --decimal . to settle it.",
        )
    return Verdict(Reading("number", marks, style=style), doubt, votes=votes)


def _as_date(name: str, seen: Evidence, marks: tuple[str, ...], options: FileOptions) -> Verdict | None:
    if options.date_format:
        try:
            read = dates.parse_dates(seen.values, None, options.date_format)
        except pl.exceptions.PolarsError:
            raise LeastwiseError(
                f"--date-format {quoted(options.date_format)} is not a date format.", "Write it like %d/%m/%Y."
            ) from None
        if seen.share(read.is_not_null()) >= NUMBER_SHARE:
            return Verdict(Reading("date", marks, date_format=options.date_format))
    if seen.share(dates.looks_like_date(seen.values)) < NUMBER_SHARE:
        return None
    if not seen.values.str.contains(r"^\s*[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]").any():
        enough = seen.share(dates.parse_dates(seen.values, None).is_not_null()) >= NUMBER_SHARE
        return Verdict(Reading("date", marks)) if enough else None
    by_day, by_month = (dates.parse_dates(seen.values, day_first) for day_first in (True, False))
    day_share, month_share = seen.share(by_day.is_not_null()), seen.share(by_month.is_not_null())
    if seen.share(by_day.is_not_null() | by_month.is_not_null()) < NUMBER_SHARE:
        return None
    differ = seen.values.filter(by_day.ne_missing(by_month))
    mixed = (by_day.is_null() & by_month.is_not_null()).any() and (by_month.is_null() & by_day.is_not_null()).any()
    if len(differ) and (day_share == month_share or (mixed and max(day_share, month_share) < 0.99)):
        doubt = LeastwiseError(
            f"The dates in {quoted(name)}, such as {quoted(differ[0])}, could be day-first or month-first.",
            "Give --date-format, such as --date-format %d/%m/%Y.",
        )
        return Verdict(Reading("date", marks), doubt)
    return Verdict(Reading("date", marks, day_first=day_share >= month_share))
