"""A round change in a number column, by which to state its effect."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from leastwise.clean.recipe import NumberRule
from leastwise.formula.tree import Call, Expression, Name
from leastwise.wording import number

_PERIODS = {"year": 365.25, "month": 365.25 / 12, "week": 7.0, "day": 1.0, "hour": 1 / 24, "minute": 1 / 1440}


@dataclass(frozen=True)
class Step:
    """The change in words, and its `size` in the column or, for a `ratio`, in its log. A `switch` is from 0 to 1."""

    words: str
    size: float
    kind: Literal["amount", "ratio", "switch"] = "amount"


def round_step(rule: NumberRule, values: np.ndarray, spread: float, variables: list[Expression]) -> Step:
    """`values` are a sample of the column, `spread` its standard deviation, and `variables` all that read it."""
    if all(_is_of_log(variable) for variable in variables):
        return Step(f"10% more {rule.name}", math.log(1.1), "ratio")
    extent = rule.high - rule.low
    if rule.reading.kind == "date":
        period = next((name for name, days in _PERIODS.items() if extent >= 2 * days), "minute")
        return Step(f"One {period} later in {rule.name}", _PERIODS[period])
    whole = extent >= 1 and not (values % 1).any()
    if whole and (rule.low, rule.high) == (0, 1):
        derived = rule.reading.derived
        return Step(f"{rule.name} rather than not" if derived else f"{rule.name} being 1 rather than 0", 1.0, "switch")
    size = 10.0 ** math.floor(math.log10(spread or extent or 1.0))
    size = max(size, 1.0) if whole else size
    amount = " ".join(filter(None, [number(size / rule.reading.style.scale), rule.reading.style.unit]))
    return Step(f"{amount} more {rule.name}", size)


def _is_of_log(variable: Expression) -> bool:
    match variable:
        case Call("log" | "log2" | "log10", Name()):
            return True
        case Call("poly" | "ns" | "scale" | "I", inner):
            return _is_of_log(inner)
    return False
