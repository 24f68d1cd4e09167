"""A round change in a number column, by which to state its effect."""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.clean.recipe import NumberRule
from leastwise.estimate.inference import Estimate
from leastwise.formula.spelling import label
from leastwise.formula.tree import Call, Expression, Name
from leastwise.wording import number

_PERIODS = {"year": 365.25, "month": 365.25 / 12, "week": 7.0, "day": 1.0, "hour": 1 / 24, "minute": 1 / 1440}


@dataclass(frozen=True)
class Increment:
    """The change in words, and how far it moves the model column. A switch from 0 to 1 has the `start` of that move."""

    words: str
    size: float
    start: float | None = None


def round_step(
    estimate: Estimate, variable: Expression, column: int, rule: NumberRule, values: np.ndarray
) -> Increment | None:
    """None where no step has the same effect everywhere. `values` are a sample of the input."""
    match variable:
        case Call("log", Name()):
            return Increment(f"10% more {rule.column}", math.log(1.1))
        case Call("scale", Name()):
            centre, unit = estimate.encoder.design.learned[label(variable)]
        case Name():
            centre, unit = 0.0, 1.0
        case _:
            return None
    extent = rule.high - rule.low
    if rule.reading.kind == "date":
        period = next((name for name, days in _PERIODS.items() if extent >= 2 * days), "minute")
        return Increment(f"One {period} later in {rule.column}", _PERIODS[period] / unit)
    # Filled gaps hold a mean, which is seldom whole.
    present = values if rule.fill is None else values[values != rule.fill]
    whole = extent >= 1 and not (present % 1).any()
    if whole and (rule.low, rule.high) == (0, 1):
        return Increment(f"{rule.column} being 1 rather than 0", 1 / unit, -centre / unit)
    spread = unit * math.sqrt(estimate.plain.squares[column] / estimate.plain.weight)
    size = 10.0 ** math.floor(math.log10(spread or extent or 1.0))
    size = max(size, 1.0) if whole else size
    amount = " ".join(filter(None, [number(size / rule.reading.style.scale), rule.reading.style.unit]))
    return Increment(f"{amount} more {rule.column}", size / unit)
