"""What the stops of a series are called, in its sentence and on its picture."""

import math

import numpy as np

from leastwise.language import _
from leastwise.model.fitted import Fitted
from leastwise.model.series import Stops
from leastwise.recipe.recipe import CategoryRule, spoken
from leastwise.values.reading import Reading
from leastwise.wording import number


def reading_of(stops: Stops, fitted: Fitted) -> Reading:
    """An expression that has no rule is a plain number."""
    rule = fitted.recipe.rules.get(stops.name)
    return rule.reading if rule else Reading("number")


def reference_of(stops: Stops, fitted: Fitted) -> str:
    """The level with which a straight model compares the others, or else nothing."""
    rule = fitted.recipe.rules.get(stops.name)
    return rule.levels[0] if isinstance(rule, CategoryRule) and fitted.design.shape == "straight" else ""


def labels_of(stops: Stops, fitted: Fitted) -> list[str]:
    """A number is as the file has it, with the digits that tell it from the other stops. A year is written as one."""
    reading = reading_of(stops, fitted)
    places = stops.places
    if stops.view == "gap":
        return [_("present"), _("missing")]
    if stops.view != "value" or places is None or reading.mapping:
        return list(map(spoken, stops.labels))
    if reading.derived and places.tolist() == [0, 1]:
        return [_("false"), _("true")]
    if reading.kind == "date":
        return _moments(stops.labels, np.ptp(places))
    unit = reading.style.unit
    values = places / reading.style.scale
    if are_years(places) and not unit:
        return [f"{value:.0f}" for value in values]
    span = np.ptp(values) or np.inf
    rounded = (round(value, 2 - math.floor(math.log10(min(span, abs(value) or 1.0)))) for value in values)
    return [number(value, 12) + "%" * (unit == "%") for value in rounded]


def _moments(labels: list[str], span: float) -> list[str]:
    """The time of day where all are in one day, the day where they `span` months, and otherwise both."""
    days = [label.partition(" ")[0] for label in labels]
    clocks = [(label.partition(" ")[2] or "00:00:00").removesuffix(":00") for label in labels]
    if len(set(days)) == 1:
        return clocks
    return days if span > 60 or days == labels else list(map(" ".join, zip(days, clocks)))


def are_years(values: np.ndarray) -> bool:
    return bool(1_800 <= values.min() <= values.max() < 2_100 and not (values % 1).any())
