"""Expressions over typed columns, in which levels, dates and gaps can still be seen."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Protocol

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.formula.spelling import columns_of, label, source
from leastwise.formula.tree import COMPARISONS, Bins, Call, Constant, Expression, Name, Operation, Text, leaves, walk
from leastwise.language import _
from leastwise.values.arithmetic import evaluate, operate
from leastwise.values.batch import MISSING_KEY, Codes, Column, Numbers
from leastwise.values.levels import TRUTHS, Matching, coded, encode_numbers, level_index
from leastwise.values.parsing import dates as calendar
from leastwise.wording import quoted

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


class _Reading(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def matching(self) -> Matching: ...


Readings = Mapping[str, _Reading]


def computed(expression: Expression, columns: Mapping[str, Column], readings: Readings) -> Column:
    """The expression as a column, missing wherever it is undefined."""
    match expression:
        case Call("cut", argument, _, Bins() as bins):
            return _among(_interval(numbers_of(argument, columns, readings), bins), declared_levels(expression))
        case Call("C", Call("weekday") as argument):
            return _among(np.nan_to_num(numbers_of(argument, columns, readings)).astype(np.intp), WEEKDAYS)
        case Call("C", argument):
            return encode_numbers(numbers_of(argument, columns, readings))
    return Numbers.of(numbers_of(expression, columns, readings))


def numbers_of(expression: Expression, columns: Mapping[str, Column], readings: Readings) -> np.ndarray:
    """The values of an expression that names a column, NaN where they are undefined."""
    require_quoted_dates(expression, readings)
    given = {label(leaf): _leaf(leaf, columns, readings) for leaf in dict.fromkeys(leaves(expression))}
    with np.errstate(all="ignore"):
        values = np.asarray(evaluate(expression, given.__getitem__, {}))
    return np.where(np.isfinite(values), values, np.nan)


def require_quoted_dates(expression: Expression, readings: Readings) -> None:
    """`day > 2020-01-31` would compare with the number 1988."""
    for part in walk(expression):
        if isinstance(part, Operation) and part.operator in COMPARISONS:
            dated = [
                side.column for side in part.operands if isinstance(side, Name) and readings[side.column].kind == "date"
            ]
            if dated and any(not columns_of(side) and not isinstance(side, Text) for side in part.operands):
                day = source(Name(dated[0]))
                hint = _('Write {column} >= "2020-01-31", or year({column}) >= 2020.', column=day)
                raise LeastwiseError(
                    _("{column} holds dates, and is compared with a number.", column=quoted(dated[0])), hint
                )


def declared_levels(expression: Expression) -> tuple[str, ...]:
    """The levels in their order, where the expression itself fixes them. The k-th is for the value or interval k."""
    match expression:
        case Call("C", Call("weekday")):
            return WEEKDAYS
        case Call("cut", _, _, Bins(_, right, lowest, labels) as bins):
            edges = [label(Constant(edge)).replace("inf", "Inf") for edge in edges_of(bins).tolist()]
            spans = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(edges)]
            if lowest:
                spans[0 if right else -1] = f"[{spans[0 if right else -1][1:-1]}]"
            return labels or tuple(spans)
    return ()


def edges_of(bins: Bins) -> np.ndarray:
    return np.array([(np.inf if at else -np.inf) if edge is None else edge for at, edge in enumerate(bins.breaks)])


def with_equal_bins(call: Call, low: float, high: float) -> Call:
    """`cut(x, 4)` with its breaks, given the range of x. Later values beyond that range join the outer intervals."""
    assert call.bins and call.size
    if not low < high:
        raise LeastwiseError(_("{call} needs values that vary.", call=label(call)), _("Leave it out."))
    edges = np.linspace(low, high, call.size + 1).tolist()
    rounded = ([float(f"{edge:.{digits}g}") for edge in edges] for digits in range(3, 18))
    shown = replace(call.bins, breaks=tuple(next((r for r in rounded if len(set(r)) == len(r)), edges)))
    labels = declared_levels(replace(call, bins=replace(shown, include_lowest=True)))
    return replace(call, bins=replace(call.bins, breaks=(None, *edges[1:-1], None), labels=labels))


def day_of(text: str, column: str) -> float:
    """A date in an expression, as days since 1970."""
    cell = pl.Series([text])
    days = calendar.parse_dates(cell, None).fill_null(calendar.period_starts(cell))[0]
    if days is None:
        raise LeastwiseError(
            _("{column} holds dates, and {text} is not one.", column=quoted(column), text=quoted(text)),
            _('Write "2020-01-31".'),
        )
    return float(days)


def _interval(values: np.ndarray, bins: Bins) -> np.ndarray:
    """The number of each value's interval, from 1, and 0 outside them all."""
    edges = edges_of(bins)
    found = edges.searchsorted(values, "left" if bins.right else "right")
    if bins.include_lowest:
        found[values == edges[0 if bins.right else -1]] = 1 if bins.right else len(edges) - 1
    return found % len(edges)


def _among(codes: np.ndarray, levels: tuple[str, ...]) -> Codes:
    """Code k is the k-th level, and 0 is missing."""
    return coded(codes, pl.Series([None, *levels], dtype=pl.String))


def _leaf(leaf: Expression, columns: Mapping[str, Column], readings: Readings) -> np.ndarray:
    [name] = columns_of(leaf)
    column = columns[name]
    reading = readings[name]
    match leaf:
        case Call("is.na"):
            rows = len(column.values if isinstance(column, Numbers) else column.codes)
            return np.zeros(rows) if (gaps := column.gaps) is None else gaps.astype(float)
        case Call(part):
            if reading.kind != "date":
                raise LeastwiseError(
                    _("{call} needs dates, which {name} does not hold.", call=label(leaf), name=quoted(name)),
                    _("If they are dates, say how they are written, as in --date-format %Y%m%d."),
                )
            days = pl.Series(_numbers(name, column), nan_to_null=True).floor().cast(pl.Int32).cast(pl.Date)
            return getattr(days.dt, part)().cast(pl.Float64).to_numpy()
        case Operation(sign, operands):
            texts = tuple(text.value for text in operands if isinstance(text, Text))
            if isinstance(column, Codes) and sign in ("==", "!=", "%in%"):
                holds = (level_index(texts, reading.matching).find(column.keys) >= 0) != (sign == "!=")
                return np.where(column.keys == MISSING_KEY, np.nan, holds).take(column.codes)
            values = _numbers(name, column)
            bounds = [day_of(text, name) if reading.kind == "date" else _number(text, name) for text in texts]
            return np.asarray(operate(sign, values, *bounds))
    return _numbers(name, column)


def _numbers(name: str, column: Column) -> np.ndarray:
    """Levels serve as numbers if they all are numbers, or yes and no."""
    if isinstance(column, Numbers):
        return column.values
    words = column.labels.str.strip_chars().str.to_lowercase()
    truths = words.replace_strict(TRUTHS, default=None, return_dtype=pl.Float64)
    values = np.where(column.keys == MISSING_KEY, np.nan, words.cast(pl.Float64, strict=False).fill_null(truths))
    if len(unread := np.flatnonzero(np.isnan(values) & (column.keys != MISSING_KEY))):
        level = Text(column.labels[int(unread[0])].strip())
        example = source(Operation("==", (Name(name), level)))
        raise LeastwiseError(
            _("{name} is a category, where a number is needed.", name=quoted(name)),
            _("Compare it with a level, as in {example}, or give its levels numbers with --map.", example=example),
        )
    return values.take(column.codes)


def _number(text: str, column: str) -> float:
    try:
        return float(TRUTHS.get(text.lower(), text))
    except ValueError:
        problem = _(
            "{column} holds numbers, and is compared with the text {text}.", column=quoted(column), text=quoted(text)
        )
        raise LeastwiseError(problem, _("Compare it with a number.")) from None
