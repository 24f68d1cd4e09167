"""Small drawings of the leading effects, for the report's first screen. The page draws them without a script."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from leastwise.clean.recipe import CategoryRule, Rows
from leastwise.clean.stems import stems_of
from leastwise.explain.whatif import Input, WhatIf
from leastwise.model.analysis import Analyzed
from leastwise.render import formats as show
from leastwise.render import series, verdict
from leastwise.render.verdict import Driver

BARS, LINES, LEVELS, WORDS, STOPS = 4, 3, 30, 12, 60
# A longer name does not fit between the ends of an axis, and the heading has it.
_SHORT = 14


@dataclass(frozen=True)
class Sketch:
    """What is `measured`, as `lines` or as `bars`. Places are percentages of the drawing.

    A line is a name and SVG points, between the `ends` of the axis and the `heights`. A bar is a name, where it
    begins, its length and its value.
    """

    measured: str
    lines: list[tuple[str, str]] = field(default_factory=list)
    ends: tuple[str, ...] = ()
    heights: tuple[str, ...] = ()
    bars: list[tuple[str, float, float, str]] = field(default_factory=list)


@dataclass(frozen=True)
class _Course:
    """What is `measured` at each stop `along` an input, with a line of `values` for each stop of the input `by`."""

    measured: str
    along: Input
    by: Input | None
    values: np.ndarray
    text: show.Format

    @property
    def is_curve(self) -> bool:
        return self.along.kind != "category" and len(self.along.values) > 2


def sketches(analyzed: Analyzed, what_if: WhatIf, drivers: list[Driver]) -> list[Sketch | None]:
    """Curves of the same thing have one scale, so that a slight effect looks slight."""
    courses = [_course(analyzed, what_if, driver) for driver in drivers]

    def drawn(own: _Course) -> Sketch:
        alike = [each.values.ravel() for each in courses if each and each.is_curve and each.measured == own.measured]
        return _lines(own, np.concatenate(alike)) if own.is_curve else _bars(own)

    return [drawn(course) if course else None for course in courses]


def _course(analyzed: Analyzed, what_if: WhatIf, driver: Driver) -> _Course | None:
    """The prediction along the driver's first two inputs, if it changes."""
    family, account = what_if.fitted.family, what_if.fitted.account
    first, *others = sorted(driver.inputs[:2], key=lambda name: what_if.typical[name].kind == "category")
    along = what_if.input(first, LEVELS if what_if.typical[first].kind == "category" else STOPS)
    by = what_if.input(others[0], LINES) if others else None
    rows = what_if.rows([by, along] if by else [along], what_if.typical)
    if family.predictors > 1:
        chances = family.expected(what_if.predictor.eta(rows).T, 1.0)[0]
        most = int(np.argmax(np.ptp(np.nan_to_num(chances), axis=1)))
        measured, values = f"Chance of {account.target} = {family.target.classes[most]} in a typical row", chances[most]
    else:
        measured = ("Chance of " if family.target.classes else "Predicted ") + verdict.subject(account)
        rule = what_if.rules[first][0]
        pooled = driver.term in analyzed.together
        if isinstance(rule, CategoryRule) and rule.stems and not by:
            along, pooled = _first_words(along, rule), True
        values = _averaged(analyzed, what_if, driver, along, None if pooled else rows)
    known = values[np.isfinite(values)]
    if len(known) < 2 or not np.ptp(known):
        return None
    text = show.percent if family.target.classes else show.rough
    return _Course(measured, along, by, values.reshape(-1, len(along.values)), text)


def _first_words(along: Input, rule: CategoryRule) -> Input:
    """The commonest first words of a column's names, such as the makes of cars."""
    words, groups = np.unique(stems_of(pl.Series(rule.levels), 1).fill_null("").to_list(), return_inverse=True)
    sample = groups[along.sample.astype(int)]
    common = np.argsort(-np.bincount(sample), kind="stable")[:WORDS]
    return replace(along, values=common, labels=words[common].tolist(), levels=len(words), sample=sample)


def _averaged(analyzed: Analyzed, what_if: WhatIf, driver: Driver, along: Input, rows: Rows | None) -> np.ndarray:
    """The average prediction if the driver's terms gave every row what they give each of these `rows`.

    Without rows, it is what they give the sample near each stop. That suits a group of names, and columns that
    overlap, of which only the sum means anything.
    """
    points, terms, usual = analyzed.points, what_if.fitted.design.terms, series.usual(analyzed)
    own = [term.name for term in terms if set(term.inputs) <= set(driver.inputs) and term.name in points.contributions]
    theirs = sum(points.contributions[name][usual] for name in analyzed.together.get(driver.term, own))
    if rows is None:
        parts = _typical_at(along, along.sample[usual], np.asarray(theirs))
    else:
        parts = what_if.predictor.contributions(rows)[:, [term.name in own for term in terms]].sum(axis=1)
    etas = np.add.outer(parts, points.fitted[usual] - theirs)
    return what_if.fitted.family.outcome(etas, what_if.fitted.estimates.smearing).mean(axis=1)


def _typical_at(along: Input, x: np.ndarray, parts: np.ndarray) -> np.ndarray:
    if along.kind == "category":
        return np.array([parts[x == stop].mean() if stop in x else np.nan for stop in along.values])
    middles, means = series.trend(x, parts)
    return np.interp(along.values, middles, means, np.nan, np.nan) if len(middles) else along.values * np.nan


def _lines(course: _Course, scale: np.ndarray) -> Sketch:
    along, by, known = course.along, course.by, np.isfinite(course.values)
    low, high = scale[np.isfinite(scale)].min(), scale[np.isfinite(scale)].max()
    first, last = np.flatnonzero(known.any(axis=0))[[0, -1]]
    x = 100 * (along.values - along.values[first]) / (along.values[last] - along.values[first] or 1)
    names = [f"{by.name} {label}" for label in by.labels] if by else [""]
    lines = [
        (name, " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y) if np.isfinite(b)))
        for name, y in zip(names, 100 * (high - course.values) / (high - low))
    ]
    ends = along.labels[first], along.name * (bool(by) or len(along.name) <= _SHORT), along.labels[last]
    return Sketch(course.measured, lines, ends, (course.text(high), course.text(low)))


def _bars(course: _Course) -> Sketch:
    along, values = course.along, course.values.ravel()
    labels = [f"{a}, {b}" for b in course.by.labels for a in along.labels] if course.by else along.labels
    ranked = np.argsort(-values, kind="stable")[: np.isfinite(values).sum()]
    shown = np.delete(ranked, slice(BARS // 2, max(len(ranked) - BARS // 2, 0)))
    low, high = min(values[shown].min(), 0.0), max(values[shown].max(), 0.0)
    starts, lengths = 100 * (np.minimum(values, 0) - low) / (high - low), 100 * np.abs(values) / (high - low)
    bars = [(labels[at], round(starts[at], 1), round(lengths[at], 1), course.text(values[at])) for at in shown]
    among = f"the {len(along.values)} commonest" if len(along.values) < along.levels else len(ranked)
    return Sketch(course.measured + f": extremes of {among}" * (len(shown) < len(ranked)), bars=bars)
