"""A curved model's effects, on the link's scale and about the average row, at every knot, level and cell."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from itertools import cycle, repeat

import numpy as np

from leastwise.formula.spelling import label
from leastwise.language import N_, _
from leastwise.linalg.sparse_matrix import BasisValues, SparseMatrix
from leastwise.model.fitted import Fitted
from leastwise.recipe.recipe import MISSING, OTHER, CategoryRule, NumberRule, Recipe, Rule
from leastwise.recipe.stems import MORE
from leastwise.records import Record
from leastwise.stats.distributions import critical
from leastwise.terms.axes import CYCLES, Axis, Part
from leastwise.terms.design import Term, rule_name
from leastwise.terms.encoder import Encoder
from leastwise.values.parsing.dates import day

_WEEKDAYS = N_("Monday"), N_("Tuesday"), N_("Wednesday"), N_("Thursday"), N_("Friday"), N_("Saturday"), N_("Sunday")
_MONTHS = (
    N_("Jan"), N_("Feb"), N_("Mar"), N_("Apr"), N_("May"), N_("Jun"),
    N_("Jul"), N_("Aug"), N_("Sep"), N_("Oct"), N_("Nov"), N_("Dec"),
)  # fmt: skip


class Point(Record, frozen=True):
    """`by` is an interaction's second value, or what adds to a column's curve: `season`, `hour` and so on."""

    term: str
    at: str
    by: str | None
    effect: float
    ci_low: float | None
    ci_high: float | None
    rows: float


class Shape(Record, frozen=True):
    """Effects at places that have these `labels`, each `by` something else or not."""

    labels: list[str]
    effects: np.ndarray
    errors: np.ndarray
    rows: np.ndarray
    by: Sequence[str | None] = (None,)


class Shapes:
    """The partial effects of one linear predictor, by default the first, as mgcv's `plot.gam` draws them."""

    def __init__(self, fitted: Fitted, predictor: int = 0) -> None:
        self.fitted = fitted
        self._encoder = Encoder(fitted.design, fitted.recipe)
        self._places = fitted.family.places(self._encoder.width)[:, predictor]

    def table(self) -> Iterator[Point]:
        inference = self.fitted.account.inference
        quantile = critical(inference.level, inference.df)
        for term in self.fitted.design.terms:
            for shape in filter(None, self._shapes(term)):
                bounds = shape.effects + np.outer([0, -quantile, quantile], shape.errors)
                yield from map(Point, repeat(term.name), shape.labels, cycle(shape.by), *bounds, shape.rows)

    def _shapes(self, term: Term) -> list[Shape | None]:
        if len(term.variables) > 1:
            first = rule_name(term.variables[0]) or label(term.variables[0])
            return [self._cells(part, part if part[0].rule == first else part[::-1]) for part in term.parts]
        cycles = [self._cells(part, part) for part in term.parts if part not in self.main_parts(term)]
        return [self.column(term), self._blank(term), *cycles] if term.parts else []

    def main_parts(self, term: Term) -> list[Part]:
        """A column's parts without its cycles, and without the effects of its codes if its curve varies more."""
        variances = {part[0].view: self.variance(part) for part in term.parts}
        apart = (*CYCLES, "code") if variances.get("code", 0.0) < variances.get("value", 0.0) else CYCLES
        return [part for part in term.parts if part[0].view not in apart]

    def variance(self, part: Part) -> float:
        """About the variance of a part's effect over the rows."""
        columns = self._encoder.part_columns[part]
        shares = self.fitted.estimates.means[columns]
        effects = self.fitted.estimates.beta[self._places[columns]]
        return float(shares @ (effects - shares @ effects) ** 2)

    def column(self, term: Term) -> Shape | None:
        """A column's own effect at its levels, its codes or its knots. A date's is its trend."""
        rule = self.fitted.recipe.rules.get(term.name)
        parts = self.main_parts(term)
        if isinstance(rule, CategoryRule):
            codes = np.arange(len(rule.levels))
            rows = np.array(rule.shares) * self.fitted.account.rows.train
            return Shape(list(rule.levels), *self._effects_at(parts, lambda axis: axis.at(codes)), rows)
        listed = min((part[0] for part in parts if part[0].knots), key=lambda axis: axis.view != "code", default=None)
        if not listed:
            return None
        values = np.array(listed.inner.knots)
        rows = self._rows((listed,))
        if listed.groups:
            rows = rows[list(listed.groups[:-1])]
        elif listed.extrapolates:
            rows = rows[1:-1]
        figures = self._effects_at(parts, lambda axis: axis.at(0 * values if axis.view == "gap" else values))
        return Shape([spelt(rule, value) for value in values], *figures, rows)

    def _blank(self, term: Term) -> Shape | None:
        """The effect of a number's being missing, where that has one of its own."""
        rule = self.fitted.recipe.rules.get(term.name)
        gap = next((part for part in term.parts if part[0].view == "gap"), None)
        if not gap or not isinstance(rule, NumberRule):
            return None
        fill = np.array([rule.fill or 0.0])
        figures = self._effects_at(term.parts, lambda axis: axis.at(np.ones(1) if axis.view == "gap" else fill))
        return Shape([MISSING], *figures, self._rows(gap)[1:])

    def _cells(self, part: Part, axes: Part) -> Shape:
        """At each cell of an interaction or a cycle. Of its `axes` in this order, the last changes fastest."""
        grid = dict(zip(axes, np.indices([axis.size for axis in axes]).reshape(len(axes), -1)))
        figures = self._effects_at([part], lambda axis: BasisValues.indicators(axis.size, grid[axis]))
        rows = self._rows(part).reshape([axis.size for axis in part])[tuple(grid[axis] for axis in part)]
        labels, *others = (labels_of(axis, self.fitted.recipe) for axis in axes)
        return Shape([labels[cell] for cell in grid[axes[0]]], *figures, rows, others[0] if others else [axes[0].view])

    def _rows(self, part: Part) -> np.ndarray:
        return self.fitted.estimates.means[self._encoder.part_columns[part]] * self.fitted.account.rows.train

    def _effects_at(self, parts: Sequence[Part], basis: Callable[[Axis], BasisValues]) -> tuple[np.ndarray, np.ndarray]:
        """The effects of some parts where their axes have this `basis`, and their standard errors."""
        estimates = self.fitted.estimates
        columns = np.concatenate([self._encoder.part_columns[part] for part in parts])
        assert estimates.covariance
        covariance = estimates.covariance.take(self._places[columns])
        bases = [basis(part[0]) * basis(part[1]) if part[1:] else basis(part[0]) for part in parts]
        matrix = SparseMatrix(bases).coo.tocsr()
        both = np.column_stack([estimates.beta[self._places[columns]], covariance.factor])
        both = matrix @ both - estimates.means[columns] @ both
        return both[:, 0], np.sqrt(np.square(both[:, 1:]).sum(axis=1) + matrix**2 @ covariance.diagonal)


def labels_of(axis: Axis, recipe: Recipe) -> list[str]:
    """What each of its basis functions stands for."""
    rule = recipe.rules.get(axis.rule)
    match axis.view:
        case "value":
            return [spelt(rule, knot) for knot in axis.knots]
        case "season":
            dates = (date(2001, 1, 1) + timedelta(min(knot, 364)) for knot in axis.knots)
            return [_("{month} {day}", month=_(_MONTHS[each.month - 1]), day=f"{each.day:02}") for each in dates]
        case "hour":
            return [f"{round(knot * 1440) // 60:02}:{round(knot * 1440) % 60:02}" for knot in axis.knots]
        case "weekday":
            return list(map(_, _WEEKDAYS))
        case "gap":
            return [_("(present)"), MISSING]
    names = rule.levels if isinstance(rule, CategoryRule) else [*(spelt(rule, knot) for knot in axis.knots), OTHER]
    members: list[list[str]] = [[] for _ in range(axis.size)]
    for name, cell in zip(names, axis.groups):
        members[cell].append(name)
    return [each[0] if len(each) == 1 else _common(each) for each in members]


def spelt(rule: Rule | None, value: float) -> str:
    """A number or a date as a text that reads back as it."""
    if isinstance(rule, NumberRule) and rule.reading.kind == "date":
        days, seconds = divmod(round((value + rule.origin) * 86_400), 86_400)
        return day(days) + f" {seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}" * bool(seconds)
    return f"{value:.15g}"


def _common(names: list[str]) -> str:
    """The first words that all these levels begin with, or else the name for the rest."""
    stem = min((name for name in names if name.endswith(MORE)), key=len, default=OTHER)
    start = stem.removesuffix(MORE).casefold()
    return stem if all(name.casefold().startswith(start) for name in names) else OTHER
