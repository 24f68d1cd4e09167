"""Dates in their usual spellings, as days since 1970."""

from functools import cache

import polars as pl

_DAY = 86_400_000_000
_ROUNDS = 6
_SHAPE = r"^(?:[0-9]{1,4}[-/. 年][0-9A-Za-z]{1,9}(?:[-/. 月,]|$)|[A-Za-z]{3,9}[-. ]+[0-9])"
_YEAR_FIRST = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日"]
_NAMED = ["%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y", "%d-%B-%y", "%d %B %y"]
_MONTHS = ["%Y-%m", "%B %Y", "%B-%Y"]
_TIMES = ["", " %H:%M:%S%.f", "T%H:%M:%S%.f", " %H:%M", "T%H:%M", " %I:%M:%S %p", " %I:%M %p", " %H.%M.%S"]
_ZONED = ["%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f%#z"]


def looks_like_date(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.contains(_SHAPE)


def days_of(column: pl.Series) -> pl.Series:
    """A Date or Datetime column as days since 1970, in UTC where it has a zone."""
    return column.dt.epoch("us") / _DAY


def parse_dates(text: pl.Series, day_first: bool | None, given: str | None = None) -> pl.Series:
    """Days since 1970, or null. With `day_first` None, a date such as 01/02/2024 is not read."""
    text = text.str.strip_chars()
    if given:
        return text.to_frame("v").select(_attempt(given)).to_series()
    days = pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    left = text.drop_nulls()
    # Find the spelling of one value, apply it to all, and go on with what is left. Later rounds look further in.
    for round_ in range(_ROUNDS):
        if not len(left):
            break
        if spelling := _spelling(left[round_ * len(left) // _ROUNDS], day_first):
            days = days.fill_null(text.to_frame("v").select(_attempt(spelling)).to_series())
        left = text.filter(days.is_null())
        left = left.filter(looks_like_date(left))
    return days


def _attempt(spelling: str) -> pl.Expr:
    moment = pl.first().str.to_datetime(spelling, time_unit="us", strict=False)
    # %Y also takes the 04 of 04/03/10, as a year in antiquity.
    return pl.when(moment.dt.year().is_between(1000, 3000)).then(moment.dt.epoch("us") / _DAY)


def _spelling(value: str, day_first: bool | None) -> str | None:
    spellings = _spellings(day_first, ":" in value or len(value) > 18)
    found = pl.DataFrame({"v": [value]}).select(_attempt(s).alias(str(i)) for i, s in enumerate(spellings)).row(0)
    return next((spelling for spelling, days in zip(spellings, found) if days is not None), None)


@cache
def _spellings(day_first: bool | None, timed: bool) -> list[str]:
    order = [] if day_first is None else ["%d", "%m"] if day_first else ["%m", "%d"]
    dates = [*_YEAR_FIRST, *(mark.join([*order, year]) for year in ("%Y", "%y") for mark in "/.-" if order), *_NAMED]
    return [date + time for time in _TIMES for date in dates] + _ZONED if timed else dates + _MONTHS
