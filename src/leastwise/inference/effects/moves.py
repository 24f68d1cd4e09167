"""A move in one input of a straight model, and the change in the prediction that goes with it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from leastwise.formula.spelling import label
from leastwise.formula.tree import Call
from leastwise.inference.effects.steps import Increment, condition, is_straight, round_step
from leastwise.inference.hypotheses import joint
from leastwise.inference.margins.averages import (
    Averager,
    Figures,
    Groups,
    Scale,
    in_target_units,
    judged,
    on_link_scale,
)
from leastwise.inference.margins.held import Held
from leastwise.language import _
from leastwise.model.answers import Test
from leastwise.model.fitted import Fitted
from leastwise.model.predict import Predictor
from leastwise.recipe.recipe import CategoryRule, NumberRule, Rows, spoken
from leastwise.records import Record
from leastwise.stats.distributions import critical
from leastwise.terms.design import Term, rule_names

_MOST_LEVELS = 30


class Move(Record, frozen=True):
    """A `step` in a number or a condition, or the change of a category from its reference to each of some `codes`.

    It is `curved` if the same step has another effect where the number itself is higher.
    """

    name: str
    words: Sequence[str]
    step: Increment | None = None
    codes: Sequence[int] = (1,)
    levels: Sequence[str | None] = (None,)
    curved: bool = False

    @property
    def is_slope(self) -> bool:
        return self.step is not None and self.step.kind != "switch"

    def first(self) -> "Move":
        return Move(self.name, self.words[:1], self.step, self.codes[:1], self.levels[:1], self.curved)


class Mover:
    """Measures moves over a sample. An input is a rule or a condition, and its `readers` are its estimated terms."""

    def __init__(self, fitted: Fitted, order: list[str], sample: Rows) -> None:
        held = Held(Predictor(fitted), offsets=True)
        self._predictor = held.predictor
        self.rows = held.rows(sample)
        self._fitted = fitted
        self.terms = {term.name: term for term in held.predictor.fitted.design.terms}
        self._places = {
            name: held.predictor.places[span] for name, span in zip(self.terms, held.predictor.encoder.spans)
        }
        self._table = {each.name: each for each in fitted.account.coefficients}
        self.estimated = {each.term for each in fitted.account.coefficients if each.estimate is not None}
        self.readers: dict[str, list[Term]] = defaultdict(list)
        for term in (self.terms[name] for name in order if name in self.estimated):
            for name in term.rules:
                self.readers[name].append(term)
        aliased = (term for term in self.terms.values() if term.name not in self.estimated)
        # Where an aliased term also interacts, whatever carries its effect has only a part of it.
        self._entangled = any(len(term.rules) == 1 and term.rules[0] in self.readers for term in aliased)

    def beta(self, term: Term) -> np.ndarray:
        """Its columns by linear predictors."""
        return self._fitted.estimates.beta[self._places[term.name]]

    def owner(self, name: str) -> Term:
        """The term that speaks for an input: the most important of those that read nothing else."""
        return min(self.readers[name], key=lambda term: len(term.rules))

    def owned(self, term: Term) -> list[Move]:
        """The moves of the inputs that a term speaks for."""
        return [self.move(name) for name in term.rules if self.owner(name) is term]

    def varies(self, move: Move) -> bool:
        """Whether its effect on the linear predictor differs between rows."""
        return move.curved or any(len(term.rules) > 1 for term in self.readers[move.name])

    def move(self, name: str) -> Move:
        rule = self._fitted.recipe.rules.get(name)
        rows = self.rows
        if isinstance(rule, CategoryRule):
            return self._between_levels(rule)
        if rule is None:
            return Move(name, [condition(name).words], condition(name))
        values = rows.values[name]
        variables = [part for term in self.readers[name] for part in term.variables if name in rule_names(part)]
        spread = math.sqrt(np.cov(values, aweights=rows.weights, ddof=0))
        step = round_step(rule, values[~rows.gaps[name]] if name in rows.gaps else values, spread, variables)
        curved = step.kind != "switch" and not all(is_straight(variable, name, step) for variable in variables)
        return Move(name, [step.words], step, curved=curved)

    def _between_levels(self, rule: CategoryRule) -> Move:
        """To the levels that weigh most, by their rows and effect."""
        shifts = np.zeros((len(rule.levels), self._predictor.places.shape[1]))
        owner = self.owner(rule.name)
        if len(owner.variables) == 1:
            # The reference has a column of its own only in a model without an intercept.
            shifts[-len(owner.names) :] = self.beta(owner)
        weights = np.array(rule.shares) * (np.square(shifts - shifts[0]).sum(axis=1) if shifts.any() else 1.0)
        rows = {code: self._table.get(f"{rule.name}[{level}]") for code, level in enumerate(rule.levels)}
        heaviest = (np.argsort(-weights[1:], kind="stable")[:_MOST_LEVELS] + 1).tolist()
        codes = [code for code in heaviest if (row := rows[code]) is None or row.estimate is not None]
        made = rule.reading.derived.expression if rule.reading.derived else None
        subject = label(made.argument) if isinstance(made, Call) else rule.column
        levels = [rule.levels[c] for c in codes]
        words = [
            _(
                "{subject} being {level} rather than {reference}",
                subject=subject,
                level=spoken(level),
                reference=spoken(rule.levels[0]),
            )
            for level in levels
        ]
        return Move(rule.name, words, None, codes, levels)

    def on_link(self, move: Move, groups: Groups | None) -> np.ndarray:
        """The change in eta and its two bounds, each by line, group and predictor."""
        if groups or self.varies(move):
            return self._bounded(self._figures(move, on_link_scale, self._by(groups)), move)
        figures = self._figures(move, on_link_scale, self._one_row)
        found = self._bounded(figures, move)
        for line, gradient in enumerate(
            figures.gradients[:, 0, 0] if self._fitted.account.inference.method == "firth" else ()
        ):
            # An effect that is one coefficient has that coefficient's profile interval.
            if len(used := np.flatnonzero(gradient)) == 1 and figures.values.shape[2] == 1:
                row = self._table[self._predictor.encoder.names[used[0]]]
                found[1:, line, 0, 0] = np.sort(gradient[used[0]] * np.array([row.ci_low, row.ci_high], float))
        return found

    def averaged(self, move: Move, groups: Groups | None) -> np.ndarray:
        """As `on_link`, for the average change in each outcome."""
        return self._bounded(self._figures(move, in_target_units(self._averager), self._by(groups)), move)

    def evidence(self, term: Term, move: Move, groups: Groups, compared: np.ndarray) -> Test | None:
        """The test that some groups share an effect, leaving aside how they differ in what other terms read."""
        estimates = self._fitted.estimates
        if not estimates.covariance:
            return None
        own = np.unique(
            np.vstack([self._places[each.name] for each in self.readers[move.name] if each.rules == term.rules])
        )
        gradients = self._figures(move, on_link_scale, self._by(groups)).gradients[0, compared][..., own]
        apart = (gradients[1:] - gradients[0]).reshape(-1, len(own))
        return joint(
            [],
            apart @ estimates.beta[own],
            apart,
            apart @ estimates.covariance.factor[own],
            self._fitted.account.inference.df,
            None,
        )

    @cached_property
    def _averager(self) -> Averager:
        return Averager(self._predictor, self.rows)

    @cached_property
    def _one_row(self) -> Averager:
        return Averager(self._predictor, self.rows.take(slice(1)))

    def _by(self, groups: Groups | None) -> Averager:
        return Averager(self._predictor, self.rows, groups) if groups else self._averager

    def _figures(self, move: Move, scale: Scale, averager: Averager) -> Figures:
        rule = self._fitted.recipe.rules.get(move.name)
        if move.step and move.is_slope and isinstance(rule, NumberRule):
            per = move.step.size * (averager.rows.values[rule.name] if move.step.kind == "ratio" else 1.0)
            sums = averager.slope(rule, scale, per)
        else:
            both = averager.at([{move.name: code} for code in (0, *move.codes)], scale)
            sums = both[1:] - both[:1]
        return sums.over(averager.weight)

    def _bounded(self, figures: Figures, move: Move) -> np.ndarray:
        inference = self._fitted.account.inference
        readers = self.readers[move.name]
        alone = self._entangled or len(readers) > 1 or len(readers[0].rules) > 1
        found = judged(self._predictor, figures, [move.name], alone=alone)
        reach = found.errors * critical(inference.level, inference.df)
        return np.array([found.values, found.values - reach, found.values + reach])
