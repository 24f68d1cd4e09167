"""A model's readings, adapted to how a new table spells its numbers and dates. Where it is silent, they stand."""

from collections.abc import Collection, Mapping

import polars as pl
from msgspec.structs import replace

from leastwise.clean import dates
from leastwise.clean.kinds import Evidence, Verdict, decide_all, majority
from leastwise.clean.levels import TRUTHS, keys_of, level_index
from leastwise.clean.numbers import ANY_UNIT, NUMBER_SHARE, Mark
from leastwise.clean.reading import Reading, is_text
from leastwise.errors import LeastwiseError
from leastwise.options import FileOptions
from leastwise.wording import quoted


def respell(
    readings: Mapping[str, Reading],
    head: Mapping[str, pl.Series],
    options: FileOptions,
    sep: str | None,
    flags: Collection[str] = (),
) -> dict[str, Reading]:
    """The readings for a table that begins with `head`. `flags` are number columns that may now say yes and no."""
    out = dict(readings)
    texts = [name for name, reading in out.items() if reading.kind in ("number", "date") and is_text(head[name])]
    if not texts:
        return out
    seen = {name: Evidence.of(head[name]) for name in texts}
    verdicts = decide_all(seen, {name: readings[name].marks for name in texts}, options, sep)
    decimal = majority(*(verdict.votes for verdict in verdicts.values()))
    for name in texts:
        old, verdict = readings[name], verdicts[name]
        if old.kind == "date":
            out[name] = _date(old, verdict.reading, seen[name].spoken(old.marks), options.date_format)
        elif name in flags and verdict.reading.kind == "category" and _are_truths(seen[name].spoken(old.marks)):
            out[name] = Reading("mapped", old.marks, mapping=tuple(TRUTHS.items()))
        else:
            mark = options.decimal or majority(verdict.votes) or decimal or _assumed(old, verdict, seen[name], sep)
            out[name] = _number(old, verdict.reading, mark)
    return out


def _date(old: Reading, new: Reading, seen: Evidence, given: str | None) -> Reading:
    if given:
        return replace(old, day_first=dates.order_of(given), date_format=given)
    if old.date_format and len(seen.values):
        days = dates.parse_dates(seen.values, old.day_first, old.date_format)
        if seen.share(days.is_not_null()) >= NUMBER_SHARE:
            return old
    return old if new.day_first is None else replace(old, day_first=new.day_first, date_format=None)


def _are_truths(seen: Evidence) -> bool:
    return seen.share(pl.Series(level_index(tuple(TRUTHS)).find(keys_of(seen.values)) >= 0)) >= 0.5


def _assumed(old: Reading, verdict: Verdict, seen: Evidence, sep: str | None) -> Mark:
    """The decimal mark of a table in which no value shows it."""
    commas = seen.values.str.contains(",", literal=True).any()
    if verdict.doubt and commas and old.style.affixes is None:
        raise verdict.doubt
    return "." if sep == "," and not commas else old.style.decimal


def _number(old: Reading, new: Reading, mark: Mark) -> Reading:
    affixes = None if mark == "." else ("", "")
    if new.kind == "number" and (new.style.unit, new.style.decimal) == (old.style.unit, mark):
        affixes = new.style.affixes
    return replace(old, style=replace(old.style, decimal=mark, affixes=affixes, unit=old.style.unit or ANY_UNIT))


def refuse_fractions(name: str, head: pl.Series, high: float, in_workbook: bool) -> None:
    """Raise where a column that was trained on as `12.5%` seems to hold 0.125, as a workbook stores it."""
    if not (head.dtype.is_numeric() or head.dtype == pl.String):
        return
    values = head.cast(pl.Float64, strict=False).drop_nulls().drop_nans().abs()
    telling = in_workbook or (len(values) >= 5 and high > 5)
    if telling and len(values) and values.is_between(0, 1).all() and values.sum():
        raise LeastwiseError(
            f"{quoted(name)} ran up to {high:g}% in training, but is at most 1 here, so it may hold fractions.",
            "Write it as text with a % sign, as in 12.5%, or multiply it by 100.",
        )
