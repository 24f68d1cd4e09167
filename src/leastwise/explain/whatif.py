"""A model on a grid of its main inputs, with the other inputs at typical values.

The model's own encoder makes every design value, so the report's page needs none of its logic.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from leastwise.clean.dates import day
from leastwise.clean.recipe import CategoryRule, NumberRule, Rows, Rule, input_of
from leastwise.core.blas import one_blas_thread
from leastwise.core.distributions import critical
from leastwise.design.terms import Term, category_of, rule_name, rule_names
from leastwise.model.analysis import Analyzed
from leastwise.model.predict import Predictor
from leastwise.wording import number

INPUTS, STOPS, LEVELS_PLOTTED, LINES = 10, 60, 12, 4
# The most model columns that may vary, and the most design values: together about a megabyte of the report.
VARYING_COLUMNS, DESIGN_VALUES = 200, 30_000
MINUTES = 24 * 60
Kind = Literal["number", "date", "category"]


@dataclass(frozen=True)
class Input:
    """The stops that one input column can be set to, of which `start` is the typical one.

    `values` are the stops in the user's units, or level codes. `sample` has the analysis's points in the same terms,
    NaN where one was missing. `cleaned` has the stops as each of the column's rules gives them.
    """

    name: str
    kind: Kind
    values: np.ndarray
    labels: list[str]
    start: int
    levels: int
    sample: np.ndarray
    cleaned: dict[str, np.ndarray]


@dataclass(frozen=True)
class Sweep:
    """The prediction and its interval at each stop `along` one input, for each stop of the input `by`, if any."""

    term: str
    along: Input
    by: Input | None
    lines: list[tuple[str, np.ndarray]]


class WhatIf:
    def __init__(self, analyzed: Analyzed) -> None:
        self.fitted, self.points = analyzed.fitted, analyzed.points
        self.predictor = Predictor(self.fitted)
        usable = [term for term in self.fitted.design.terms if term.names or term.parts]
        self.terms = sorted(usable, key=lambda term: -analyzed.importance.get(term.name, 0.0))
        self.rules: dict[str, list[Rule]] = defaultdict(list)
        for rule in self.fitted.recipe.rules.values():
            self.rules[input_of(rule)].append(rule)
        self.typical = {column: self.input(column, 1) for column in self.rules}

    def input(self, column: str, most: int) -> Input:
        """A column with at most `most` stops: its commonest levels, or round numbers across its usual range."""
        rules = self.rules[column]
        rule = next((rule for rule in rules if isinstance(rule, CategoryRule)), rules[0])
        sample = self.points.inputs[rule.name].astype(float)
        if isinstance(rule, CategoryRule):
            return _category(rule, rules, sample, most, rule.name in self.fitted.recipe.formulas)
        if np.isnan(sample).all():
            sample = np.full(len(sample), rule.fill)
        return _number(rule, sample + rule.origin, most)

    def rows(self, inputs: Sequence[Input], held: Mapping[str, Input]) -> Rows:
        """Every combination of the stops of `inputs`, the last changing fastest, with `held` at their start."""
        count = math.prod(len(column.values) for column in inputs)
        offsets = (column for offset in self.fitted.design.offsets for column in rule_names(offset))
        held = {column: self.typical[column] for column in offsets} | dict(held)
        values = {n: np.full(count, v[column.start]) for column in held.values() for n, v in column.cleaned.items()}
        for column, stops in zip(inputs, np.indices([len(column.values) for column in inputs])):
            values |= {name: cleaned[stops.ravel()] for name, cleaned in column.cleaned.items()}
        return Rows(values, {}, {}, range(count), "row")

    def simple_terms(self, most: int) -> dict[str, Input]:
        """The main terms that read one column, with that column."""
        simple = [term for term in self.terms if len(term.inputs) == 1][:most]
        return {term.name: self._plotted(term.inputs[0]) for term in simple}

    def profiles(self, most: int) -> list[Sweep]:
        """The terms that no single slope describes: interactions and curves, then any whose effect varies."""
        bent = [term for term in self.terms if len(term.inputs) > 1 or rule_name(term.variables[0]) is None]
        chosen: dict[frozenset[str], Term] = {}
        for term in bent + [term for term in self.terms if self.fitted.family.averages_effects and not term.parts]:
            if len(chosen) < most:
                chosen.setdefault(frozenset(term.inputs[:2]), term)
        return [self._profile(term) for term in chosen.values()]

    def _plotted(self, column: str) -> Input:
        return self.input(column, LEVELS_PLOTTED if self.typical[column].kind == "category" else 2 * STOPS)

    def _profile(self, term: Term) -> Sweep:
        pair = sorted(map(self._plotted, term.inputs[:2]), key=lambda c: (c.kind == "category", -len(c.values)))
        along, by = pair[0], self.input(pair[1].name, LINES) if pair[1:] else None
        eta, error, _ = self.predictor.linear(self.rows([by, along] if by else [along], self.typical))
        means = eta + np.outer([0, -1, 1], self._reach() * np.hypot(error, self.fitted.estimates.smearing_error))
        means[0] = eta
        lines = np.split(
            self.fitted.family.outcome(means, self.fitted.estimates.smearing), len(by.values) if by else 1, axis=1
        )
        return Sweep(term.name, along, by, list(zip(by.labels if by else [""], lines)))

    def _reach(self) -> float:
        inference = self.fitted.account.inference
        return critical(inference.level, inference.df)

    def main_inputs(self) -> dict[str, Input]:
        """The most important inputs. Their grids are thinned, and then the last are dropped, until they fit."""
        names = list(dict.fromkeys(column for term in self.terms for column in term.inputs))[:INPUTS]
        inputs = {name: self.input(name, STOPS) for name in names}
        while True:
            terms = [term for term in self.terms if not inputs.keys().isdisjoint(term.inputs)]
            costs = np.array([self._cost(term, inputs) for term in terms]).reshape(-1, 2)
            over = costs.sum(axis=0) > [VARYING_COLUMNS, DESIGN_VALUES]
            if not over.any():
                return inputs
            dearest = [inputs[name] for name in terms[costs[:, over.argmax()].argmax()].inputs if name in inputs]
            # Fewer stops of a number save values, but no columns.
            stops, name = max((len(c.values) * (c.kind == "category" or not over[0]), c.name) for c in dearest)
            if stops > 6:
                inputs[name] = self.input(name, stops * 2 // 3)
            else:
                inputs.popitem()

    def _cost(self, term: Term, inputs: Mapping[str, Input]) -> tuple[float, float]:
        """At most how many of a term's columns vary with the inputs, and how many values they take."""
        width = float(len(term.names) or 1)
        for variable, full in zip(term.variables, term.full) if term.names else ():
            if rule := category_of(variable, self.fitted.recipe.rules):
                stops = len(inputs.get(input_of(rule), self.typical[input_of(rule)]).values)
                width *= min(stops / (len(rule.levels) - (not full)), 1)
        return width, width * math.prod(len(inputs[name].values) for name in term.inputs if name in inputs)

    def panel(self, inputs: dict[str, Input]) -> dict[str, Any] | None:
        """What the page needs to vary `inputs`, or None if there are none.

        The page makes x: a 1, then each term's row of `values` for its inputs' stops. The prediction on the model's
        scale is x · beta, and its variance |factor x|², where row i of `factor` begins at column i. A term
        contributes its `offset` plus its own part of x · beta.
        """
        estimates = self.fitted.estimates
        if not inputs or self.fitted.family.predictors > 1:
            return None
        spread, level = estimates.spread, self.fitted.account.inference.level
        return {
            "inputs": [{"name": c.name, "kind": c.kind, "labels": c.labels, "start": c.start} for c in inputs.values()],
            **(self._tabled(inputs) if self.fitted.design.shape == "curved" else self._encoded(inputs)),
            "baseline": self.predictor.baseline,
            "sigma": estimates.sigma if self.fitted.family.bell_shaped else None,
            "spread": spread
            and {
                "at": spread.scale.at.tolist(),
                "reaches": np.outer(spread.multiples(level), spread.scale.sizes * spread.weight**0.5).tolist(),
                "lowest": spread.lowest,
            },
            "lowest": float(self.fitted.family.outcome(np.array(-np.inf))) if spread else None,
            "reach": self._reach(),
            "link": self.fitted.family.link,
            "smearing": float(estimates.smearing),
            "smearingError": estimates.smearing_error,
        }

    def _tabled(self, inputs: dict[str, Input]) -> dict[str, object]:
        """A curved model has too many cells to send, so each term's one value is its contribution."""
        start, places = (
            self.rows([], self.typical | inputs),
            {term: at for at, term in enumerate(self.fitted.design.terms)},
        )
        rest, terms = self.predictor.eta(start)[0], []
        for term in (term for term in self.terms if not inputs.keys().isdisjoint(term.inputs)):
            own = [name for name in term.inputs if name in inputs]
            values = self.predictor.contributions(self.rows([inputs[name] for name in own], self.typical))[
                :, [places[term]]
            ]
            rest -= values[
                np.ravel_multi_index([inputs[n].start for n in own], [len(inputs[n].values) for n in own]), 0
            ]
            terms.append(
                {"name": term.name, "inputs": [*map(list(inputs).index, own)], "values": values.tolist(), "offset": 0}
            )
        return {"terms": terms, "beta": [float(rest), *[1] * len(terms)], "factor": None}

    def _encoded(self, inputs: dict[str, Input]) -> dict[str, object]:
        estimates = self.fitted.estimates
        fixed = self.predictor.encoder.matrix(self.rows([], self.typical | inputs))[0]
        spans = dict(zip(self.fitted.design.terms, self.predictor.encoder.spans))
        terms, varying = [], []
        for term in (term for term in self.terms if not inputs.keys().isdisjoint(term.inputs)):
            span, own = spans[term], [name for name in term.inputs if name in inputs]
            grid = self.rows([inputs[name] for name in own], {name: self.typical[name] for name in term.inputs})
            values = self.predictor.encoder.restricted([term])[0].matrix(grid)[:, 1:]
            varies = (values != values[0]).any(axis=0)
            fixed[span[varies]] = 0.0
            varying += span[varies].tolist()
            offset = float((fixed - estimates.means)[span] @ estimates.beta[span])
            places = [list(inputs).index(name) for name in own]
            terms.append({"name": term.name, "inputs": places, "values": values[:, varies].tolist(), "offset": offset})
        return {
            "terms": terms,
            "beta": [float(fixed @ estimates.beta), *estimates.beta[varying].tolist()],
            "factor": None if estimates.factor is None else _block(estimates.factor, fixed, varying),
        }


def _block(factor: np.ndarray, fixed: np.ndarray, varying: list[int]) -> list[list[float]]:
    """A triangular factor of the covariance of the fixed part and the varying coefficients, without squaring."""
    # The many small steps of a QR take seconds when BLAS's threads wait for each other on a busy machine.
    with one_blas_thread():
        triangle = np.linalg.qr(np.vstack([fixed @ factor, factor[varying]]).T, mode="r")
    return [row[index:].tolist() for index, row in enumerate(triangle)]


def _category(rule: CategoryRule, rules: Sequence[Rule], sample: np.ndarray, most: int, filled: bool) -> Input:
    # A column may be both x and C(x), and then only the levels that are numbers can be set.
    twins = [twin for twin in rules if isinstance(twin, NumberRule)]
    numbers = [_as_number(level) for level in rule.levels]
    common = [code for code in np.argsort(rule.shares, kind="stable")[::-1] if not twins or numbers[code] < math.inf]
    # What a filled blank does depends on the other columns, so it is no level to set.
    common = [code for code in common if not (filled and rule.marks_gaps and code == rule.missing)]
    codes = np.array(sorted(common[:most], key=lambda code: (numbers[code], rule.levels[code].casefold())))
    cleaned = {rule.name: codes, **{twin.name: np.take(numbers, codes) - twin.origin for twin in twins}}
    labels, start = [rule.levels[code] for code in codes], codes.tolist().index(common[0])
    return Input(input_of(rule), "category", codes, labels, start, len(rule.levels), sample, cleaned)


def _as_number(level: str) -> float:
    try:
        return float(level) if math.isfinite(float(level)) else math.inf
    except ValueError:
        return math.inf


def _number(rule: NumberRule, sample: np.ndarray, most: int) -> Input:
    known = np.sort(sample[~np.isnan(sample)])
    middle, distinct = known[len(known) // 2], np.unique(known)
    mapped = {code: level for level, code in reversed(rule.reading.mapping)}
    if len(distinct) <= most:
        values = distinct
    elif most <= LINES:
        values = np.unique(np.quantile(known, [0.1, 0.5, 0.9], method="higher")) if most > 1 else np.array([middle])
    else:
        values = distinct[np.linspace(0, len(distinct) - 1, most).astype(int)] if mapped else _round_stops(known, most)
    kind: Kind = "category" if mapped else "date" if rule.reading.kind == "date" else "number"
    values = values if mapped else np.unique([_tidy(value, known[-1] - known[0], kind) for value in values.tolist()])
    labels = [mapped.get(v) or (_moment(v) if kind == "date" else _spelt(v)) for v in values.tolist()]
    start = int(np.abs(values - middle).argmin())
    return Input(input_of(rule), kind, values, labels, start, len(distinct), sample, {rule.name: values - rule.origin})


def _round_stops(known: np.ndarray, most: int) -> np.ndarray:
    """Round numbers across all but the outermost of the sorted values. Whole numbers get whole stops."""
    low, high = np.quantile(known, [0.005, 0.995])
    if low == high:
        low, high = known[0], known[-1]
    least = max((high - low) / (most - 1), float((known % 1 == 0).all()))
    power = math.floor(math.log10(least))
    size = next(size for size in (1, 2, 5, 10) if size * 10.0**power >= least)
    first, last = math.ceil(low / size / 10.0**power), math.floor(high / size / 10.0**power)
    return np.array([float(f"{size * step}e{power}") for step in range(first, last + 1)])


def _tidy(value: float, spread: float, kind: str) -> float:
    """A value that its label can give exactly: a whole minute, or a number with four digits beyond any offset."""
    if kind == "date":
        return round(value * MINUTES) / MINUTES
    if value % 1 == 0 or not spread:
        return value
    return float(f"{value:.{4 + max(math.ceil(math.log10(abs(value) / spread)), 0)}g}")


def _spelt(value: float) -> str:
    """A number in full, so that typing it gives the same prediction. A year goes without a comma."""
    text = number(value, 15)
    return text if abs(value) >= 10_000 else text.replace(",", "")


def _moment(days: float) -> str:
    hours, minutes = divmod(round(days % 1 * MINUTES), 60)
    return day(math.floor(days)) + f" {hours:02}:{minutes:02}" * bool(days % 1)
