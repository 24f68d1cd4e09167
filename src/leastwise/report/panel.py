"""The what-if panel: a control for each column that the model reads, and the arithmetic from those to a prediction."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
import polars as pl

from leastwise.export.arithmetic import Arithmetic, Input, Step, total
from leastwise.export.page import Choices, Writer
from leastwise.export.translation.describe import describe
from leastwise.export.translation.intervals import Intervals
from leastwise.language import _
from leastwise.linalg.factors import DiagonalPlusLowRank, Factor
from leastwise.model.analysis import Analyzed
from leastwise.model.fitted import Fitted
from leastwise.model.predict import Predictor
from leastwise.recipe.recipe import OTHER, CategoryRule, Rule
from leastwise.records import builtin
from leastwise.report import habits
from leastwise.report.charts.plots import Spec
from leastwise.report.text import clip, dictionary_order, printable
from leastwise.values.levels import match
from leastwise.values.parsing.numbers import Style
from leastwise.values.reading import Reading, values_of
from leastwise.wording import listed

# The most levels that a control offers, of which the first that takes under two thirds of the bytes is used.
LEVELS = (20_000, 2_000, 200)
BYTES = 1_300_000
# What a number of the covariance takes, or a quarter of that at four digits. Without room for it there is no interval.
_NUMBER_BYTES = 11
_CHANCE = "probability:"
SLIDERS = 100
STOPS = 60
NAME = 120


def panel(analyzed: Analyzed) -> Spec | None:
    """None for a model that reads no column. It raises for one whose arithmetic cannot be described."""
    fitted = analyzed.fitted
    predictor = Predictor(fitted)
    arithmetic = describe(fitted)
    given = {each.column: each for each in arithmetic.inputs if each.column in predictor.readings}
    ranked = [column for each in fitted.design.sets for column in each.columns]
    ranked += [column for term in analyzed.ranked_terms for column in term.columns]
    rank = {column: at for at, column in enumerate(dict.fromkeys([*ranked, *predictor.readings]))}
    columns = [column for column in rank if column in given]
    if not columns:
        return None
    # polars would take a name such as `^a$` for a pattern.
    examples = {name: analyzed.examples[name].rename("") for name in columns}
    for most in LEVELS:
        controls = [{"name": _fit(name)} | _control(predictor, given[name], examples[name], most) for name in columns]
        for control in controls[SLIDERS:]:
            control["stops"] = []
        observed = [_observed(predictor, name, examples[name], own) for name, own in zip(columns, controls)]
        row = habits.typical_row(observed)
        writer = Writer(columns, {name: own.pop("choices") for name, own in zip(columns, controls) if "choices" in own})
        made = _values(arithmetic, writer, rank) | {
            "controls": controls,
            "steps": writer.steps,
            "axes": writer.axes,
            "start": [column.values[row] for column in observed],
            "dependencies": list(habits.dependencies(observed)),
            "unseen": habits.unseen(observed),
            "multiplied": _multiplied(fitted),
        }
        if (room := BYTES - len(msgspec.json.encode(made, enc_hook=builtin))) > BYTES / 3:
            break
    return made | _intervals(predictor, arithmetic, writer, room)


def _multiplied(fitted: Fitted) -> str | None:
    """What the contributions multiply, if they read better as factors. A `mean` has no factor besides them."""
    if (family := fitted.family).link.name == "log":
        return "prediction" if family.smears or fitted.design.offsets else "mean"
    return "odds" if family.averages_effects and np.isfinite(family.ratio(np.zeros(1))).all() else None


def _values(arithmetic: Arithmetic, writer: Writer, rank: dict[str, int]) -> Spec:
    """The probabilities of several classes, or else one figure and its parts. Terms of the same columns are one."""
    outputs = arithmetic.outputs
    if classes := [name for name in outputs if name.startswith(_CHANCE)]:
        return {"classes": [[_fit(name.removeprefix(_CHANCE)), writer.value(outputs[name])] for name in classes]}
    [whole] = arithmetic.sums
    parts = defaultdict(list)
    for part in sorted(whole.contributions, key=lambda part: max(rank[column] for column in part.columns)):
        parts[part.columns].append(part.value)
    return {
        "outputs": {name: writer.value(value) for name, value in outputs.items()},
        "baseline": whole.baseline,
        "parts": [[_fit(listed(columns)), writer.value(total(values))] for columns, values in parts.items()],
    }


def _intervals(predictor: Predictor, arithmetic: Arithmetic, writer: Writer, room: int) -> Spec:
    fitted = predictor.fitted
    estimates = fitted.estimates
    weights = fitted.recipe.weights
    intervals = Intervals(fitted)
    made = Spec()
    # Several classes have no intervals, and those of a row with a weight of its own are left to `predict`.
    if fitted.family.predictors > 1 or (weights and weights[0] in predictor.readings):
        return {"ends": {}}
    if estimates.covariance:
        factor = estimates.covariance.factor
        size = _NUMBER_BYTES * _numbers(factor)
        if size <= room * (1 if isinstance(factor, DiagonalPlusLowRank) else 4):
            made["covariance"] = writer.covariance(intervals.runs(), estimates, short=size > room)
    [whole] = arithmetic.sums
    eta = Step("sum", total([whole.baseline, *(part.value for part in whole.contributions)]))
    ends = {name: writer.value(end) for name, end in intervals.ends(eta).items()}
    return made | {"ends": ends}


def _numbers(factor: Factor) -> int:
    if isinstance(factor, DiagonalPlusLowRank):
        # A level's place in the runs takes as much again as a few numbers.
        return 2 * factor.left.size + 8 * len(factor)
    return int(factor.size - (factor != 0).argmax(axis=1).sum())


def _control(predictor: Predictor, given: Input, cells: pl.Series, most: int) -> Spec:
    """A box for a number, or a list of the `most` first levels."""
    recipe = predictor.fitted.recipe
    rules = recipe.rules.values()
    parts = [part for each in recipe.sets for part in each.parts if part.column == given.column]
    # A level with an absorbed or a random effect is offered even where the column's rule pools it.
    in_sets = (label for part in parts for label in part.labels())
    if given.kind == "text":
        return _levels(recipe.rules.get(given.column), given.choices, in_sets, most)
    own = [rule for rule in rules if rule.column == given.column]
    if len(own) == 1 and isinstance(rule := own[0], CategoryRule) and rule.reading.values:
        known = list(dict.fromkeys([*(rule.levels[code] for code in rule.own_codes), *in_sets]))
        numbers = values_of(pl.Series(known[:most]), Reading(rule.reading.values))
        # No level lies this far beyond the others, so it stands for any other value.
        return _choice([*numbers.tolist(), 1e300, None], known[:most], len(known))
    if own or any(given.column in rule.reading.derived.readings for rule in rules if rule.reading.derived):
        return _number(given, predictor.readings[given.column].style, cells.drop_nulls().to_numpy())
    # Numbers and dates that only name an absorbed level are chosen from a list too.
    part = parts[0]
    assert part.numbers is not None
    return _choice([*part.numbers[:most].tolist(), None, None], part.labels().head(most).to_list(), len(part))


def _levels(rule: Rule | None, choices: Sequence[str], in_sets: Iterable[str], most: int) -> Spec:
    """The commonest levels, in the order of a dictionary."""
    shares, rare = (dict(zip(rule.levels, rule.shares)), rule.merged) if isinstance(rule, CategoryRule) else ({}, ())
    known = [text for text in dict.fromkeys([*choices, *rare, *in_sets]) if text != OTHER]
    kept = sorted(known, key=lambda text: -shares.get(text, 0.0))[:most]
    kept.sort(key=dictionary_order)
    return _choice([*kept, OTHER, ""], kept, len(known))


def _choice(choices: Choices, labels: list[str], levels: int) -> Spec:
    """The last two `choices` stand for any other value, and for a blank."""
    labels = [*map(_fit, labels), _("(any other)"), _("(missing)")]
    return {"kind": "choice", "choices": choices, "labels": labels, "levels": levels}


def _number(given: Input, style: Style, known: np.ndarray) -> Spec:
    """`scale` is what 1 in the control is worth to the model."""
    distinct = np.unique(known)
    return {
        "kind": given.kind,
        "stops": distinct.tolist() if len(distinct) <= STOPS else _round_stops(known),
        "bounds": given.bounds,
        "whole": _are_whole(distinct / style.scale),
        "unit": _fit(style.unit),
        "scale": style.scale,
    }


def _are_whole(values: np.ndarray) -> bool:
    return np.array_equal(values, np.rint(values))


def _round_stops(known: np.ndarray) -> list[float]:
    """Round numbers across all but the outermost of the values. Whole numbers get whole stops."""
    low, high = np.quantile(known, [0.005, 0.995])
    if low == high:
        low, high = np.quantile(known, [0, 1])
    least = max((high - low) / (STOPS - 1), _are_whole(known))
    power = math.floor(math.log10(least))
    size = next(size for size in (1, 2, 5, 10) if size * 10.0**power >= least)
    first = math.ceil(low / size / 10.0**power)
    last = math.floor(high / size / 10.0**power)
    return [float(f"{size * step}e{power}") for step in range(first, last + 1)]


def _observed(predictor: Predictor, column: str, cells: pl.Series, control: Spec) -> habits.Observed:
    """A column's cells as the values of its control."""
    if control["kind"] != "choice":
        return habits.Observed(control["kind"], cells.to_numpy())
    other = len(control["choices"]) - 2
    places = {key: at for keys in (control["labels"], control["choices"]) for at, key in enumerate(keys[:other])}
    distinct = cells.drop_nulls().unique()
    levels = distinct.to_list()
    rule = predictor.fitted.recipe.rules.get(column)
    if isinstance(rule, CategoryRule) and cells.dtype == pl.String:
        levels = [rule.levels[code] if code >= 0 else OTHER for code in rule.codes_of(distinct).tolist()]
    elif rule and rule.reading.mapping:
        levels = list(map({code: level for level, code in reversed(rule.reading.mapping)}.get, levels))
    found = np.array([places.get(cell, places.get(level, other)) for cell, level in zip(distinct, levels)])
    if cells.dtype == pl.String:
        # Another spelling of a listed name is that name.
        spelt = match(distinct, control["labels"][:other], predictor.readings[column].matching)
        found = np.where(spelt < 0, found, spelt)
    chosen = cells.replace_strict(distinct, found, default=other + 1, return_dtype=pl.Float64)
    return habits.Observed("choice", chosen.to_numpy(), other + 2)


def _fit(text: str) -> str:
    return clip(printable(text), NAME)
