"""Figures as text. What is undefined reads `n/a`, and rounding never makes a figure look perfect or nil."""

import math
from collections.abc import Callable
from functools import wraps

from leastwise.language import _
from leastwise.wording import number

UNDEFINED = "n/a"
Format = Callable[[float | None], str]


def _or_undefined(show: Callable[[float], str]) -> Format:
    @wraps(show)
    def guarded(value: float | None) -> str:
        return UNDEFINED if value is None or math.isnan(value) else show(value)

    return guarded


@_or_undefined
def figure(value: float) -> str:
    """Four significant digits, for a table."""
    if value == 0 or not math.isfinite(value):
        return number(value)
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:.3e}"
    return f"{value:,.{max(3 - math.floor(math.log10(abs(value))), 0)}f}"


@_or_undefined
def rough(value: float) -> str:
    """Three significant digits, for a sentence."""
    return number(value)


@_or_undefined
def statistic(value: float) -> str:
    return f"{value:z,.2f}" if abs(value) < 1e3 else figure(value)


@_or_undefined
def score(value: float) -> str:
    """A figure on a scale up to 1, such as R²."""
    return ">0.999" if 0.9995 <= value < 1 else f"{value:z.3f}" if abs(value) < 10 else figure(value)


@_or_undefined
def percent(value: float) -> str:
    if 0 < value < 0.0005 or 0.9995 <= value < 1:
        return "<0.1%" if value < 0.5 else ">99.9%"
    return f"{value:z.1%}" if abs(value) < 10 else f"{figure(100 * value)}%"


@_or_undefined
def in_percent(value: float) -> str:
    """A figure that is a percentage already."""
    return percent(value / 100)


@_or_undefined
def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def p_equals(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


@_or_undefined
def count(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) else figure(value)


def coverage(level: float) -> str:
    return f"{100 * level:g}%"


def interval(low: float | None, high: float | None) -> str:
    return UNDEFINED if low is None or high is None else _("{low} to {high}", low=rough(low), high=rough(high))
