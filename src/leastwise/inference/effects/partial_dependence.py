"""The series of a model's terms: its average prediction at each of some values of their columns."""

import calendar
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain, product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.inference.effects.ties import Ties, is_constant_within
from leastwise.inference.margins.averages import (
    Averager,
    Change,
    Figures,
    in_target_units,
    on_link_scale,
    per_exposure,
)
from leastwise.inference.margins.held import HeldAxes, name_of
from leastwise.linalg.tasks import in_order
from leastwise.model.fitted import Fitted
from leastwise.model.predict import Predictor
from leastwise.model.series import Inferred, Series, Stops, well_attested
from leastwise.model.shapes import Shapes, labels_of, spelt
from leastwise.prepare.axes import coordinates
from leastwise.recipe.recipe import OTHER, CategoryRule, NumberRule, Rows
from leastwise.stats import distributions
from leastwise.stats.distributions import critical
from leastwise.terms.axes import CYCLES, PERIODS, Axis, View
from leastwise.terms.design import Term

# The rows to average over, for all terms together, and the least and most for each.
_AVERAGED_ROWS = 12_000
_ROWS_FOR_EACH = 400, 2_000
# A series gets more rows until its sampling error is within these shares of its range and of the predictions' spread.
_OF_RANGE = 0.02
_OF_SPREAD = 0.01
_PROBED_STOPS = 4
_MOST_STOPS = 48
_MOST_DATES = 160
_MOST_LEVELS = 16
_MOST_LINES = 6
_MAP_CELLS = 36
_STOPS_IN_PAIR = 12
# A thin tail would squeeze most of the rows into a corner.
_TAIL = 0.005
# A cycle or a blank gets a series if it has this share of the variance of its column's effect.
_NOTABLE = 0.05
_DAYS: dict[View, float] = PERIODS | {"weekday": 7.0}
_CALENDAR = {
    name.casefold(): at
    for names in (calendar.month_name, calendar.month_abbr, calendar.day_name, calendar.day_abbr)
    for at, name in enumerate(names)
}


class _Settings(NamedTuple):
    """Stops, and the change to the rows that sets each."""

    stops: Stops
    changes: Sequence[Change]


def partial_dependence(fitted: Fitted, levels: Mapping[str, Collection[str]], sample: Rows) -> list[Series]:
    """For each term that `levels` has as a key, in turn, and at any levels listed for it.

    A column's own series comes before those of its cycles and blanks.
    """
    tracer = _Tracer(fitted, sample, len(levels))
    terms = {term.name: term for term in fitted.design.terms}
    rules = fitted.recipe.rules
    read = dict.fromkeys(rule for name in [*levels, *terms] for rule in terms[name].rules)
    ties = Ties([rules[name] for name in read if name in rules], sample)

    def traced(name: str) -> list[Series]:
        try:
            return [_with_ties(each, ties) for each in tracer.of(terms[name], levels[name])]
        except LeastwiseError:
            # A function of two columns may be undefined where one of them is set, and then has no picture.
            return []

    return list(chain.from_iterable(in_order(partial(traced, name) for name in levels)))


def _with_ties(series: Series, ties: Ties) -> Series:
    """Those of the first of its numbers that has any."""
    axes = [stops for stops in (series.along, series.by) if stops and not series.latitudes]
    moving = [stops.name for stops in axes]
    for stops in axes:
        if stops.view == "value" and (columns := ties.of(stops.name, moving)):
            return replace(series, tied=(stops.name, *columns))
    return series


class _Tracer:
    def __init__(self, fitted: Fitted, sample: Rows, terms: int) -> None:
        held = HeldAxes(Predictor(fitted))
        self._fitted = fitted
        self._shapes = Shapes(fitted)
        self._sample = held.rows(per_exposure(fitted, sample))
        self._per_row = fitted.account.rows.train / len(sample)
        self._axes = list(dict.fromkeys(axis for term in fitted.design.terms for part in term.parts for axis in part))
        count = np.clip(_AVERAGED_ROWS // max(terms, 1), *_ROWS_FOR_EACH)
        self._whole = Averager(held.predictor, self._sample)
        self._thinned = cache(self._whole.thinned)
        self._averager = self._thinned(int(count))
        # Neither coordinate means anything without the other, so the map is the picture of both.
        self._maps: dict[frozenset[str], Series] = {}
        for (north, east), term in product(coordinates(fitted.recipe), fitted.design.terms):
            if term.parts and set(term.rules) == {north, east}:
                keys = map(frozenset, [(east,), (north,), (east, north)])
                self._maps |= dict.fromkeys(keys, self._map(term, east, north))

    def of(self, term: Term, levels: Collection[str]) -> Iterator[Series]:
        if drawn := self._maps.get(frozenset(term.rules)):
            yield replace(drawn, term=term.name)
        elif len(term.variables) > 1 or not term.parts:
            yield from self._of_product(term, levels)
        else:
            yield from self._of_column(term)

    def _of_product(self, term: Term, levels: Collection[str]) -> Iterator[Series]:
        """An interaction, or a parametric term, along the finer of its first two columns."""
        main = max(term.parts, key=self._shapes.variance, default=None) or [*map(self._axis_of, term.rules[:2])]
        if len(main) == 2:
            pair = [self._settings(axis, _MOST_STOPS // 2 if axis.is_curve else _STOPS_IN_PAIR) for axis in main]
            along, by = sorted(pair, key=lambda each: (each.stops.places is None, len(each.changes) <= _MOST_LINES))
            yield self._series(term, along, self._most_unlike(along, by))
        elif main:
            yield self._series(term, self._settings(main[0], _MOST_STOPS, named=levels))

    def _of_column(self, term: Term) -> Iterator[Series]:
        variances = {part[0]: self._shapes.variance(part) for part in term.parts}
        own = [part[0] for part in self._shapes.main_parts(term) if part[0].view != "gap"]
        own = sorted(own, key=lambda axis: (axis.view != "code", -variances[axis]))[:1]
        least = _NOTABLE * sum(variances.values())
        others = [axis for axis in variances if axis.view in (*CYCLES, "gap") and variances[axis] >= least]
        for at, axis in enumerate(own + sorted(others, key=lambda axis: -variances[axis])):
            series = self._series(term, self._settings(axis, _MOST_STOPS, term))
            if not at:
                yield series
            elif series.inferred and series.inferred.p_value < 0.05:
                yield replace(series, key=f"{term.name} ({axis.view})")

    def _map(self, term: Term, east: str, north: str) -> Series:
        """At one row's place in each occupied cell of a grid, so that no stop is out at sea.

        Numbers that follow from the place, as distances do, take that row's values too.
        """
        sample = self._sample
        known = ~np.any([sample.gaps.get(name, np.zeros(len(sample), bool)) for name in (east, north)], axis=0)
        places = np.column_stack([sample.values[name][known] for name in (east, north)])
        sides = np.ptp(np.quantile(places, [_TAIL, 1 - _TAIL], axis=0), axis=0).max() / _MAP_CELLS or 1.0
        cells = np.floor(places / sides)
        central = np.argsort(np.square(places / sides - cells - 0.5).sum(axis=1), kind="stable")
        _, first, counts = np.unique(cells[central], axis=0, return_index=True, return_counts=True)
        xs, ys = places[central[first]].T
        rows = counts * self._per_row
        along = Stops(east, "value", [spelt(None, x) for x in xs], rows, xs)
        latitudes = Stops(north, "value", [spelt(None, y) for y in ys], rows, ys)
        codes = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
        rules = self._fitted.recipe.rules
        read = dict.fromkeys(axis.rule for axis in self._axes if isinstance(rules.get(axis.rule), NumberRule))
        others = [name for name in read if name not in (east, north)]
        followers = [name for name in others if is_constant_within(sample.values[name][known], codes)]
        changes: list[dict[str, float]] = [{} for _cell in first]
        for name in (east, north, *followers):
            for change, value in zip(changes, sample.values[name][known][central[first]].tolist()):
                change |= self._set(name, value)
        return replace(self._series(term, _Settings(along, changes)), latitudes=latitudes, followers=tuple(followers))

    def _set(self, name: str, value: float, cycles: Collection[Axis] = ()) -> dict[str, float]:
        """The change that gives every row this value of a number, with its code and these `cycles` of it."""
        views = [each for each in self._axes if each.rule == name and (each in cycles or each.view == "code")]
        return dict.fromkeys([name, *map(name_of, views)], value) | {name_of(Axis(name, "gap")): 0}

    def _axis_of(self, name: str) -> Axis:
        """For a rule that a parametric term reads."""
        rule = self._fitted.recipe.rules[name]
        return (
            Axis(name, "level", groups=tuple(range(len(rule.levels))))
            if isinstance(rule, CategoryRule)
            else Axis(name, "value")
        )

    def _settings(self, axis: Axis, most: int, term: Term | None = None, named: Collection[str] = ()) -> _Settings:
        """Of many levels: those `named`, or those of a column's own `term` that are extreme, or else the commonest."""
        name = name_of(axis)
        if axis.view == "value":
            return self._curve(axis, most)
        if axis.view in ("level", "code"):
            return self._levels(axis, min(most, _MOST_LEVELS), term, named)
        labels = labels_of(axis, self._fitted.recipe)
        values = self._sample.values[name]
        rows = axis.at(values).sums(np.full(len(values), self._per_row))
        if axis.view == "gap":
            return _Settings(Stops(axis.rule, axis.view, labels, rows), [{name: 0}, {name: 1}])
        places = np.array(axis.knots[:-1]) if axis.is_curve else np.arange(7.0)
        shown = np.flatnonzero(rows[: len(places)])
        days = places[shown] - axis.origin + (0 if axis.is_curve else 4)
        curve = places[shown] if axis.is_curve else None
        stops = Stops(axis.rule, axis.view, [labels[at] for at in shown], rows[shown], curve, ordered=True)
        return _Settings(stops, [{name: day} for day in days])

    def _curve(self, axis: Axis, most: int) -> _Settings:
        """At values that rows have: near the knots, and across the gaps between those."""
        sample = self._sample
        rule = self._fitted.recipe.rules.get(axis.rule)
        values = sample.values[axis.rule]
        values = np.sort(values[~sample.gaps[axis.rule]] if axis.rule in sample.gaps else values)
        values = values if len(values) and np.ptp(values) else np.array(axis.inner.knots or (0.0, 1.0))
        low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest")
        distinct = np.unique(values.clip(low, high) if low < high else values)
        views = [each for each in self._axes if each.rule == axis.rule]
        # A cycle that the stops can follow is part of the column's curve, and a faster one stays as it is in each row.
        cycles = [
            each for each in views if each.view in CYCLES and np.ptp(distinct) < _DAYS[each.view] * _MOST_DATES / 7
        ]
        cycles *= most == _MOST_STOPS
        most = _MOST_DATES if cycles else most
        places = distinct
        if len(distinct) > most:
            knots = np.array(axis.inner.knots)
            knots = knots[:: len(knots) // (most * 2 // 3 + 1) + 1]
            wanted = np.append(knots, np.linspace(distinct[0], distinct[-1], most - len(knots)))
            places = np.unique(distinct[distinct.searchsorted(wanted).clip(max=len(distinct) - 1)])
        rows = np.bincount(((places[1:] + places[:-1]) / 2).searchsorted(values), minlength=len(places)) * self._per_row
        mapped = {code: level for level, code in reversed(rule.reading.mapping)} if rule else {}
        stops = Stops(axis.rule, "value", [mapped.get(place) or spelt(rule, place) for place in places], rows, places)
        return _Settings(stops, [self._set(axis.rule, place, cycles) for place in places.tolist()])

    def _levels(self, axis: Axis, most: int, term: Term | None, named: Collection[str]) -> _Settings:
        rule = self._fitted.recipe.rules[axis.rule]
        if isinstance(rule, CategoryRule):
            values = np.arange(len(rule.levels))
            labels = list(rule.levels)
            rows = np.array(rule.shares) * self._fitted.account.rows.train
        else:
            values = np.array(axis.knots)
            labels = [spelt(rule, value) for value in values.tolist()]
            rows = np.count_nonzero(self._sample.values[axis.rule] == values[:, None], axis=1) * self._per_row
        shown = np.flatnonzero(rows)
        among = len(shown)
        if among > most and named:
            shown = np.flatnonzero(np.isin(labels, [labels[0], *named]))
        elif among > most:
            shown = well_attested(np.where(np.array(labels) == OTHER, 0.0, rows))
            if shape := term and self._shapes.column(term):
                shown = shown[np.argsort(-shape.effects[shown], kind="stable")]
                shown = np.delete(shown, slice(most // 2, max(len(shown) - most // 2, 0)))
            else:
                shown = np.sort(shown[np.argsort(-rows[shown], kind="stable")[:most]])
        dated = [_CALENDAR.get(labels[at].casefold(), -1) for at in shown]
        ordered = min(dated) >= 0
        shown = shown[np.argsort(dated)] if ordered else shown
        names = {axis.rule, name_of(axis)}
        stops = Stops(axis.rule, axis.view, [labels[at] for at in shown], rows[shown], None, among, ordered)
        return _Settings(stops, [dict.fromkeys(names, values[at]) for at in shown])

    def _series(self, term: Term, along: _Settings, by: _Settings | None = None) -> Series:
        fitted = self._fitted
        changes = [{**line, **stop} for line in (by.changes if by else [{}]) for stop in along.changes]
        averager = self._enough_for(changes)
        figures = averager.at(changes, in_target_units(averager)).over(averager.weight)[:, 0]
        values = figures.values
        covariance = fitted.estimates.covariance
        errors = np.sqrt(covariance.variance(figures.gradients)) if covariance else np.nan * values
        bounded = values + np.multiply.outer([0, -self._reach, self._reach], errors)
        low, high = fitted.family.mean_range
        bounded[0] = values
        bounded[1:] = bounded[1:].clip(np.minimum(low, values), np.maximum(high, values))
        outcomes = bounded.swapaxes(1, 2).reshape(3, values.shape[1], -1, len(along.changes))
        classes = tuple(map(str, fitted.family.target.classes)) if values.shape[1] > 1 else ()
        outcome = int(np.ptp(values, axis=0).argmax())
        series = Series(term.name, term.name, along.stops, by.stops if by else None, outcomes, classes, outcome)
        if len(changes) < 2 or fitted.design.shape == "straight":
            return series
        return replace(series, inferred=self._inferred(along, figures[:, outcome], averager, is_pair=bool(by)))

    @property
    def _reach(self) -> float:
        inference = self._fitted.account.inference
        return critical(inference.level, inference.df)

    def _inferred(self, along: _Settings, figures: Figures, averager: Averager, *, is_pair: bool) -> Inferred:
        estimates = self._fitted.estimates
        gradients = figures.gradients
        tested = estimates.tested.covariance
        shared = gradients @ tested.factor
        covariance = shared @ shared.T + gradients * tested.diagonal @ gradients.T
        debiased = estimates.inferred(figures.values, gradients)[0]
        if is_pair:
            return Inferred(debiased, covariance)
        flatness = self._flatness(along.stops, debiased, covariance)
        return Inferred(debiased, covariance, flatness, self._change(along, figures, averager))

    def _change(self, along: _Settings, figures: Figures, averager: Averager) -> np.ndarray:
        ends = averager.at([along.changes[0], along.changes[-1]], on_link_scale).over(averager.weight)
        on_link = (ends[1] - ends[0])[0][0]
        in_outcome = figures[-1] - figures[0]
        moves = np.array([on_link.values, in_outcome.values])
        centres, variances = self._fitted.estimates.inferred(moves, np.array([on_link.gradients, in_outcome.gradients]))
        errors = self._reach * np.sqrt(variances)
        return np.array([moves, np.minimum(centres - errors, moves), np.maximum(centres + errors, moves)]).T

    def _enough_for(self, changes: Sequence[Change]) -> Averager:
        """An averager with enough rows for this series.

        They must be many if interactions or the link move them very unequally. A few stops can afford them all.
        """
        few = self._averager
        if few is self._whole or len(changes) * len(self._sample) <= _MOST_STOPS * len(few.rows):
            return self._whole
        probes = [changes[round(at)] for at in np.linspace(0, len(changes) - 1, _PROBED_STOPS)]
        scale = in_target_units(few)
        moves = few.moves(probes, scale)
        allowed = (
            _OF_RANGE * np.ptp(moves.mean(axis=2), axis=1).max() + _OF_SPREAD * scale(few.eta)[0].std(axis=1).max()
        )
        # The rows are a systematic sample along eta, whose variance shows in successive differences (Wolter 2007).
        variance = np.square(np.diff(moves[..., np.argsort(few.eta[0])])).mean(axis=2).max() / 2
        count = len(few.rows)
        while count < len(self._sample) and variance > allowed**2 * count:
            count *= 2
        return self._thinned(count)

    def _most_unlike(self, along: _Settings, by: _Settings) -> _Settings:
        """The three stops of `by` at which the lines differ most in their shape. A thin stop must lie further out."""
        if len(by.changes) <= _MOST_LINES:
            return by
        row = Averager(self._averager.predictor, self._averager.rows.take(slice(1)))
        changes = [{**line, **stop} for line in by.changes for stop in along.changes]
        eta = row.moves(changes, on_link_scale).T.reshape(len(by.changes), len(along.changes), -1)
        eta -= eta.mean(axis=1, keepdims=True)
        shapes = (eta * np.sqrt(along.stops.rows)[:, None]).reshape(len(eta), -1)
        shapes = (shapes - np.average(shapes, axis=0, weights=by.stops.rows + 1e-9)) * np.sqrt(by.stops.rows)[:, None]
        scores = np.linalg.svd(shapes, full_matrices=False)[0][:, 0]
        kept = np.unique([scores.argmin(), scores.argmax(), by.stops.rows.argmax()])
        places = None if by.stops.places is None else by.stops.places[kept]
        stops = replace(by.stops, labels=[by.stops.labels[at] for at in kept], rows=by.stops.rows[kept], places=places)
        return _Settings(stops, [by.changes[at] for at in kept])

    def _flatness(self, stops: Stops, values: np.ndarray, covariance: np.ndarray) -> float:
        """The p-value of a Wald test that the values are equal, in the directions that can vary (Wood 2013)."""
        weights = np.sqrt(stops.rows / stops.rows.sum())
        centred = (np.eye(len(values)) - weights**2) * weights[:, None]
        variances, directions = np.linalg.eigh(centred @ covariance @ centred.T)
        # Levels have no smoothness, so each of their directions is real.
        kept = variances > (1e-9 if stops.places is None else 0.02) * variances[-1]
        statistic = np.sum((centred @ values @ directions[:, kept]) ** 2 / variances[kept])
        return float(distributions.joint(statistic, max(kept.sum(), 1), self._fitted.account.inference.df))
