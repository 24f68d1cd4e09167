"""A picture of each column of a curved model: its effect, the band around that, and where its rows are."""

import numpy as np

from leastwise.clean.recipe import NumberRule
from leastwise.design.axes import PERIODS
from leastwise.design.terms import Term
from leastwise.model.analysis import Analyzed
from leastwise.model.shapes import Shape, Shapes, spelt
from leastwise.render import formats as show
from leastwise.render import plots
from leastwise.render.plots import GREY, Chart, Spec, axis, dots, figure, line, names
from leastwise.render.text import clip

COLUMNS, LEVELS, STOPS, ROWS = 40, 16, 160, 400
_COMMON = 100
_PERIODS = PERIODS | {"weekday": 7.0}


def columns(analyzed: Analyzed) -> dict[str, Chart]:
    """The most important columns first."""
    drawer, terms = _Drawer(analyzed), {term.name: term for term in analyzed.fitted.design.terms}
    shown = [terms[name] for name in analyzed.importance if len(terms[name].variables) == 1][:COLUMNS]
    return {f"shape:{term.name}": drawer.chart(term) for term in shown}


class _Drawer:
    def __init__(self, analyzed: Analyzed) -> None:
        self._analyzed, self._shapes, self._family = analyzed, Shapes(analyzed.fitted), analyzed.fitted.family
        self._sentences = {effect.term: effect.message for effect in analyzed.effects}
        self._level = show.coverage(analyzed.fitted.account.inference.level)

    def chart(self, term: Term) -> Chart:
        rule, shape = self._analyzed.fitted.recipe.rules[term.name], self._shapes.column(term)
        coded = any(part[0].view == "code" for part in self._shapes.main_parts(term))
        cycles = any(part[0].view in _PERIODS for part in term.parts)
        if isinstance(rule, NumberRule) and not coded and (cycles or (shape and len(shape.values) > 2)):
            drawn, reading = self._curve(term, rule, shape)
        else:
            listed = shape or self._shapes.blank(term)
            assert listed
            drawn, reading = self._levels(self._shapes.by_first_word(term, listed))
        return Chart(
            f"{self._analyzed.fitted.account.target} by {term.name}", f"{self._sentences[term.name]} {reading}", drawn
        )

    def _curve(self, term: Term, rule: NumberRule, shape: Shape | None) -> tuple[Spec, str]:
        points = self._analyzed.points
        values = points.inputs[rule.name]
        shown = np.flatnonzero(~points.extreme & np.isfinite(values))[:: len(values) // ROWS + 1]
        known = np.sort(values[shown]) if len(shown) else np.array([rule.low, rule.high])
        # A thin tail would squeeze most of the rows into a corner.
        low, high = np.quantile(known, [0.005, 0.995]) if known[0] < known[-1] else (rule.low, rule.high)
        # Days and hours that are too many to draw are left to the sentence.
        cycles = [part for part in term.parts if part[0].view in _PERIODS]
        drawn = [part for part in cycles if high - low < _PERIODS[part[0].view] * STOPS / 7]
        parts = self._shapes.main_parts(term) + drawn or cycles
        at = np.linspace(low, high, 4 * STOPS if cycles else 2)
        at = np.union1d(at, shape.values.clip(low, high)) if shape else at
        middle, under, over = self._bounds(*self._shapes.at(parts, at))
        marks, y = [plots.band(at, under, over), line(at, middle)], self._effect_axis()
        shown = shown[(values[shown] >= low) & (values[shown] <= high)]
        if self._family.bell_shaped:
            heights = self._scaled(points.contributions[term.name][shown] + points.residual[shown])
            ends = np.hstack([np.quantile(heights, [0.02, 0.98]) if len(shown) else [], under, over])
            y["range"] = plots.numbers(np.array([ends.min(), ends.max()]) + np.ptp(ends) * np.array([-0.05, 0.05]))
            marks.insert(0, dots(values[shown], heights, marker={"color": plots.faded(GREY, 0.35), "size": 4}))
            rows = "Each dot is a row, with what the other terms account for taken away."
        else:
            tick = {"symbol": "line-ns", "size": 9, "line": {"color": plots.faded(GREY, 0.4), "width": 1}}
            floor = np.full(len(shown), under.min() - (over.max() - under.min()) / 12)
            marks.insert(0, dots(values[shown], floor, marker=tick, hoverinfo="x"))
            rows = "The ticks below show where the rows are."
        x = axis(term.name, zeroline=False)
        if rule.reading.kind == "date":
            ticks = np.linspace(low, high, 4)
            x |= {"tickvals": ticks.tolist(), "ticktext": [spelt(rule, tick) for tick in ticks]}
        return figure(marks, x, y), f"The band is the {self._level} interval. {rows}"

    def _levels(self, shape: Shape) -> tuple[Spec, str]:
        common = np.argsort(-shape.rows, kind="stable")[: min(_COMMON, max(np.count_nonzero(shape.rows), 1))]
        common = common[np.argsort(-shape.effects[common], kind="stable")]
        among, common = len(common), np.delete(common, slice(LEVELS // 2, max(len(common) - LEVELS // 2, 0)))
        middle, under, over = self._bounds(shape.effects[common], shape.errors[common])
        labels = [f"{clip(shape.labels[at], 60)} ({show.count(round(shape.rows[at]))})" for at in common]
        marks = dots(middle, range(len(common)), error_x=plots.whiskers(middle, under, over), hoverinfo="x")
        reading = f"A line is the {self._level} interval, and in brackets are the level's rows."
        if len(common) < (total := np.count_nonzero(shape.rows)):
            reading += (
                f" Shown: the highest and lowest of {f'the {among} commonest of ' * bool(among < total)}{total:,}."
            )
        return figure([marks], self._effect_axis(), names(labels), max(len(common) + 1, 5)), reading

    def _bounds(self, effects: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return self._scaled(effects + np.outer([0, -1, 1], self._shapes.reach * errors))

    def _scaled(self, effects: np.ndarray) -> np.ndarray:
        """Percentage points differ from row to row, so those effects stay on the link's scale."""
        return effects if self._family.averages_effects else self._family.effect(effects)

    def _effect_axis(self) -> Spec:
        unit = self._family.coefficient_unit if self._family.averages_effects else self._family.subject[1]
        suffix = "%" * (self._family.unit == "percent")
        return axis(f"{unit}, against the average row", ticksuffix=suffix)
