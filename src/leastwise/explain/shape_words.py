"""One sentence for each term of a curved model."""

import dataclasses
import itertools
import math

import numpy as np
from msgspec.structs import replace

from leastwise.clean.recipe import OTHER, NumberRule
from leastwise.core.pieces import Placed
from leastwise.design.axes import Axis, View
from leastwise.design.terms import Term
from leastwise.estimate.inference import finite_list
from leastwise.explain.averages import Averages
from leastwise.explain.overlap import Group, Overlap
from leastwise.explain.steps import Step, round_step
from leastwise.formula.tree import Name
from leastwise.model.analysis import Effect
from leastwise.model.shapes import Shapes, spelt
from leastwise.wording import listed, number

# A sentence follows a curve over all but the outer rows, to within a part of its range, in three phases at most.
_PLACES, _CLOSE, _FLAT = np.linspace(0.025, 0.975, 21), 0.06, 0.2
# A level is named only if it has this share of the rows that an average one has, and this many.
_FAIR_SHARE, _FEWEST_ROWS = 0.3, 10
_FIGURES = ("estimate", "ci_low", "ci_high", "odds_ratio", "odds_low", "odds_high")
_SEASONS: dict[View, str] = {"season": "around", "weekday": "on", "hour": "around"}


def sentences(averages: Averages, shapes: Shapes, overlap: Overlap, order: list[str]) -> list[Effect]:
    """In the given order of terms."""
    speaker = _Speaker(averages, shapes, overlap)
    effects = {effect.term: effect for group in overlap.groups for effect in speaker.of(group)}
    return [effects[name] for name in order]


class _Speaker:
    def __init__(self, averages: Averages, shapes: Shapes, overlap: Overlap) -> None:
        self._averages, self._shapes, self._overlap = averages, shapes, overlap
        self._family, self._rules = averages.curved.family, averages.curved.encoder.recipe.rules
        self._outcome, self._measure = self._family.subject

    def of(self, group: Group) -> list[Effect]:
        first, *others = group.terms
        if len(first.variables) > 1:
            return [Effect(first.name, "interaction", self._pair(first), unit=self._family.unit)]
        effect = self._column(first, group)
        if not others:
            return [effect]
        names = listed((term.name for term in others), 3)
        message = f"{effect.message.removesuffix('.')}. That counts {names}, which it overlaps too much to tell apart."
        said = f"overlaps so much with {first.name} that its own curve means little: they count as one."
        rest = [Effect(term.name, "curve", f"{term.name} {said}", unit=effect.unit) for term in others]
        return [Effect(first.name, "curve", message, unit=effect.unit), *rest]

    def _column(self, term: Term, group: Group) -> Effect:
        rule, own, rest = (
            self._rules[term.name],
            self._overlap.contributions[term],
            self._averages.eta - group.contribution,
        )
        axes, clauses = {part[0].view: part[0] for part in term.parts}, []
        # What the rest of the group adds along this column.
        added = self._overlap.along(term, (group.contribution - own)[None])[0] if len(group.terms) > 1 else {}
        effect = Effect(term.name, "curve", "", unit=self._family.unit)
        if shape := self._shapes.column(term):
            plain = (axis for axis in added if axis.view not in _SEASONS)
            effects = shape.effects + sum(axis.at(shape.values).times(added[axis][0]) for axis in plain)
            if len(shape.values) == 2 and len(group.terms) == len(term.parts) == 1:
                return self._contrast(term, shape.labels, shape.values)
            if len(shape.values) == 2:
                where = f"where {term.name} is {shape.labels[1]} than where it is {shape.labels[0]}"
                clauses.append(f"{self._by(effects, rest)} {where}")
            elif isinstance(rule, NumberRule) and all(part[0].view != "code" for part in self._shapes.main_parts(term)):
                values = self._averages.present(term.name)
                places = np.quantile(values, _PLACES, method="inverted_cdf")
                places = places if np.ptp(places) else shape.values[[0, -1]]
                at, heights = phases(places, np.interp(places, shape.values, effects), 1 if "season" in axes else 3)
                clauses.append(self._curve(rule, values, at, heights, rest))
                effect = self._slope(effect, rule, values, at) if len(at) == 2 and not added else effect
            else:
                shape = self._shapes.by_first_word(term, dataclasses.replace(shape, effects=effects))
                clauses.append(self._levels(f"where {term.name} is", shape.labels, shape.effects, shape.rows, rest))
        for view in (view for view in _SEASONS if view in axes):
            cycle = self._shapes.cycle(axes[view])
            effects = cycle.effects + (added[axes[view]][0] if added else 0.0)
            if effects.std() > group.contribution.std() / 4 or not clauses:
                clauses.append(self._levels(_SEASONS[view], cycle.labels, effects, cycle.rows, rest))
        if blank := self._shapes.blank(term):
            share = blank.rows[0] / self._shapes.fitted.account.rows.train
            if not clauses or share * blank.effects[0] ** 2 > own.var() / 4:
                clauses.append(
                    f"{self._by(np.append(0.0, blank.effects), rest)} than usual where {term.name} is missing"
                )
        subject = "The" + self._outcome[3:] if self._family.averages_effects else self._outcome
        return replace(effect, message=f"{subject} {'; it '.join(clauses)}, other columns equal.")

    def _curve(
        self, rule: NumberRule, values: np.ndarray, at: np.ndarray, effects: np.ndarray, rest: np.ndarray
    ) -> str:
        places, whole = [_round(rule, value) for value in at], np.ptp(effects)
        if not whole:
            return f"hardly changes with {rule.name}"
        changes = np.abs(np.diff(effects))
        slopes = changes / np.diff(at)
        flat = (changes < _FLAT * whole) & (slopes < _FLAT * slopes.max())
        verbs = ["rises" if after > before else "falls" for before, after in itertools.pairwise(effects)]
        step = _step(rule, values)
        chances = [self._chance(effect, rest) for effect in effects] if self._family.averages_effects else []
        said = []
        for index, verb in enumerate(verbs):
            start, end, last = places[index], places[index + 1], index == len(verbs) - 1
            if flat[index]:
                said.append("levels off" if last else f"is level {'' if index else f'for {rule.name} '}up to {end}")
                continue
            verb = "" if index and verb == verbs[index - 1] and not flat[index - 1] else f"{verb} "
            if chances:
                origin = "" if index else f"from {chances[0]} at {rule.name} {start} "
                said.append(f"{verb}{origin}to {chances[index + 1]} at {end}")
                continue
            rate = (effects[index + 1] - effects[index]) / (at[index + 1] - at[index]) * step.size
            each = f" for each {_each(rule, step)}" if flat[:index].all() else ""
            reach = f" from {start} to {end}" if not index else f" up to {end}"
            said.append(f"{verb}about {self._amount(np.array([0.0, rate]), rest)}{each}{reach}")
        return ", then ".join(said)

    def _levels(self, where: str, labels: list[str], effects: np.ndarray, rows: np.ndarray, rest: np.ndarray) -> str:
        named = self._named(labels, rows)
        low, high = named[effects[named].argmin()], named[effects[named].argmax()]
        if self._family.averages_effects:
            top, bottom = self._chance(effects[high], rest), self._chance(effects[low], rest)
        else:
            top, bottom = (self._signed(np.array([0.0, effects[at]]), rest) for at in (high, low))
            top += " against the average"
        again = where if " " not in where else "for"
        return f"is highest {where} {labels[high]} ({top}) and lowest {again} {labels[low]} ({bottom})"

    def _contrast(self, term: Term, labels: list[str], values: np.ndarray) -> Effect:
        words = f"{term.name} being {labels[1]} rather than {labels[0]}"
        figures = self._between(term.name, values, 1.0)
        change = figures["estimate"] or 0.0
        message = f"{words} goes with {self._spelt(change)} {'higher' if change > 0 else 'lower'} "
        message += f"{self._measure}, other columns equal."
        if isinstance(self._rules[term.name], NumberRule):
            return replace(Effect(term.name, "slope", message, None, words, self._family.unit), **figures)
        return replace(Effect(term.name, "level", message, labels[1], None, self._family.unit), **figures)

    def _slope(self, effect: Effect, rule: NumberRule, values: np.ndarray, ends: np.ndarray) -> Effect:
        step = _step(rule, values)
        return replace(
            effect, kind="slope", step=step.words, **self._between(rule.name, ends, step.size / np.ptp(ends))
        )

    def _between(self, name: str, values: np.ndarray, part: float) -> dict[str, float | None]:
        """So large a `part` of the average change from one value to another, with its interval and any odds ratio."""

        def place(axis: Axis) -> Placed | None:
            return axis.at(values) if axis.view in ("value", "level") else None

        def interval(*, linear: bool) -> np.ndarray:
            scale = (lambda eta: (eta, np.ones_like(eta))) if linear else lambda eta: self._family.derivatives(eta)[:2]
            change = part * np.diff(self._averages.set_to(name, place, 2, scale), axis=0)
            return change[0, 0] + self._shapes.reach * self._averages.errors(change)[0] * np.array([0, -1, 1])

        linear = interval(linear=True)
        figures = 100 * interval(linear=False) if self._family.averages_effects else self._family.effect(linear)
        return dict(zip(_FIGURES, finite_list(np.append(figures, self._family.ratio(linear)))))

    def _pair(self, term: Term) -> str:
        """The whole effect of one column, where the other makes it largest and least. Of two categories, one cell."""
        averages, beta = self._averages, self._averages.curved.estimates.beta
        cells = averages.curved.encoder.cells
        part = max(term.parts, key=self._shapes.size)
        along, by = part
        opening = f"How {along.rule} goes with {self._outcome} depends on {by.rule}"
        table, labels = beta[cells[part]].reshape(along.size, by.size), self._cell_names(by)
        placed, rest = by.place(averages.rows), averages.eta - self._overlap.contributions[term]
        if along.view != "value":
            known = np.outer(*(np.array(self._cell_names(axis)) != OTHER for axis in part)) + 1e-9
            cell = int(np.argmax(averages.curved.estimates.means[cells[part]] * (known * table**2).ravel()))
            first, second = divmod(cell, by.size)
            here = (along.place(averages.rows) * placed).times(np.eye(1, table.size, cell)[0]) * averages.shares
            change = self._by(np.array([0.0, table[first, second]]), rest, here)
            where = f"{along.rule} is {self._cell_names(along)[first]} and {by.rule} is {labels[second]}"
            return f"{opening}: where {where}, it {change} than the two say alone."
        rule, values = self._rules[along.rule], averages.rows.values[along.rule]
        assert isinstance(rule, NumberRule)
        ends = np.quantile(values, [0.1, 0.9], method="inverted_cdf")
        ends = ends if np.ptp(ends) else np.array(along.knots)[[0, -1]]
        effects = along.at(ends).times(table.T)
        own = next((each for each in self._overlap.contributions if each.name == along.rule), None)
        if own and (shape := self._shapes.column(own)):
            effects, rest = (
                effects + np.interp(ends, shape.values, shape.effects),
                rest - self._overlap.contributions[own],
            )
        shares = placed.sums(averages.shares)
        named = self._named(labels, shares * self._shapes.fitted.account.rows.train)
        changes = np.diff(effects[named])[:, 0]
        said = [
            f"{self._signed(effects[cell], rest, placed.times(np.eye(1, by.size, cell)[0]) * averages.shares)} where "
            f"{by.rule if not turn else 'it'} is {labels[cell]}"
            for turn, cell in enumerate(
                sorted(named[[changes.argmax(), changes.argmin()]], key=lambda c: -np.ptp(effects[c]))
            )
        ]
        span = f"from {_round(rule, ends[0])} to {_round(rule, ends[1])}"
        return f"{opening}: {along.rule} {span} goes with {said[0]}, and {said[1]}."

    def _named(self, labels: list[str], rows: np.ndarray) -> np.ndarray:
        """The cells that have rows enough to be an example, which are at least two."""
        rows = np.where(np.array(labels) == OTHER, 0.0, rows)
        return np.flatnonzero(rows >= min(max(_FAIR_SHARE * rows.mean(), _FEWEST_ROWS), np.sort(rows)[-2]))

    def _cell_names(self, axis: Axis) -> list[str]:
        rule = self._rules[axis.rule]
        if axis.view == "value" and isinstance(rule, NumberRule):
            return [_round(rule, knot) for knot in axis.knots]
        return self._shapes.labels(axis)

    def _change(self, effects: np.ndarray, rest: np.ndarray, weights: np.ndarray | None = None) -> float:
        """From the first effect to the second, in the family's unit, on rows whose eta is otherwise `rest`."""
        if not self._family.averages_effects:
            return float(self._family.effect(np.diff(effects))[0])
        weights = weights if weights is not None and weights.any() else self._averages.shares
        return float(100 * np.diff(weights @ self._family.outcome(rest[:, None] + effects))[0] / weights.sum())

    def _chance(self, effect: float, rest: np.ndarray) -> str:
        return f"{number(100 * self._averages.shares @ self._family.outcome(rest + effect), 2)}%"

    def _spelt(self, change: float) -> str:
        amount = number(_significant(abs(change), 2))
        return {"target": amount, "percent": f"{amount}%", "points": f"{amount} percentage points"}[self._family.unit]

    def _amount(self, effects: np.ndarray, rest: np.ndarray) -> str:
        return self._spelt(self._change(effects, rest))

    def _signed(self, effects: np.ndarray, rest: np.ndarray, weights: np.ndarray | None = None) -> str:
        change = self._change(effects, rest, weights)
        return f"{'+' if change >= 0 else '-'}{self._spelt(change)}"

    def _by(self, effects: np.ndarray, rest: np.ndarray, weights: np.ndarray | None = None) -> str:
        change = self._change(effects, rest, weights)
        return f"is {self._spelt(change)} {'higher' if change >= 0 else 'lower'}"


def phases(places: np.ndarray, effects: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The ends and corners of the fewest straight lines that follow the effects, and the heights there."""
    for count in range(most):
        inner = (places[[0, *each, -1]] for each in itertools.combinations(range(2, len(places) - 2, 2), count))
        fits = [_lines(at, places, effects) for at in inner if np.diff(at).min() >= _CLOSE * np.ptp(places)]
        if fits:
            miss, at, heights = min(fits, key=lambda fit: fit[0])
        if miss <= _CLOSE * np.ptp(effects):
            break
    return at, heights


def _lines(at: np.ndarray, places: np.ndarray, effects: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """One line is the best of all. Several go through the curve, so that the figures at their corners are its own."""
    heights = (
        np.interp(at, places, effects)
        if len(at) > 2
        else np.polyval(np.polyfit(places - at[0], effects, 1), at - at[0])
    )
    return float(np.sqrt(np.mean((np.interp(places, at, heights) - effects) ** 2))), at, heights


def _step(rule: NumberRule, values: np.ndarray) -> Step:
    return round_step(rule, values, float(values.std()), [Name(rule.name)])


def _each(rule: NumberRule, step: Step) -> str:
    return f"{step.amount} of {rule.name}" if rule.reading.kind == "date" else f"step of {step.amount} in {rule.name}"


def _significant(value: float, digits: int) -> float:
    return round(value, digits - 1 - math.floor(math.log10(abs(value)))) if value and math.isfinite(value) else value


def _round(rule: NumberRule, value: float) -> str:
    """A value with the digits that tell it from its column's others. A year is written as one."""
    if rule.reading.kind == "date":
        return spelt(rule, value)
    if rule.low > 1_500 and rule.high < 2_200:
        return f"{value:.0f}"
    rounded = round(value, 2 - math.floor(math.log10(min(rule.high - rule.low, abs(value) or 1.0))))
    return number(rounded, 12)
