"""Each term's effect as a sentence, in the user's units."""

import math
from collections import Counter

import numpy as np

from leastwise.clean.recipe import CategoryRule, NumberRule, Rows
from leastwise.core.distributions import critical
from leastwise.design.terms import Term, category_of
from leastwise.estimate.inference import Estimate, finite_list
from leastwise.explain.marginal import Figure, Marginals
from leastwise.explain.steps import Increment, round_step
from leastwise.formula.spelling import label
from leastwise.model.analysis import Effect
from leastwise.wording import listed, number

MOST_LEVELS = 30


def effects(estimate: Estimate, order: list[str], sample: Rows, level: float) -> list[Effect]:
    """In the given order of terms. A category speaks for the levels that weigh most, by their rows and effect."""
    speaker, design = _Speaker(estimate, sample, level), estimate.encoder.design
    spans = {term.name: (term, span) for term, span in zip(design.terms, estimate.encoder.spans)}
    return [effect for name in order for effect in speaker.of(*spans[name])]


def _aliased(estimate: Estimate) -> list[tuple[set[str], np.ndarray]]:
    """For each main effect with no estimable column: its inputs, and the model columns that carry its effect."""
    relations, sizes = estimate.solution.relations if estimate.solution else {}, np.sqrt(estimate.summary.squares[:-1])
    return [
        (set(term.columns), np.any([np.abs(relations[at]) * sizes > 1e-7 * sizes[at] for at in repeats], axis=0))
        for term, span in zip(estimate.encoder.design.terms, estimate.encoder.spans)
        if len(term.variables) == 1 and len(repeats := [at for at in span if at in relations]) == len(span) > 0
    ]


class _Speaker:
    def __init__(self, estimate: Estimate, sample: Rows, level: float) -> None:
        self._estimate, self._sample, self._level = estimate, sample, level
        design, family, errors = estimate.encoder.design, estimate.family, estimate.errors
        self._uses = Counter(column for term in design.terms for column in term.columns)
        self._aliased = _aliased(estimate)
        self._reach = critical(level, errors.df) if errors and errors.df != 0 else math.nan
        self._marginals = Marginals(estimate, sample) if family.averages_effects else None
        self._unit, (self._outcome, self._measure) = family.unit, family.subject

    def of(self, term: Term, span: np.ndarray) -> list[Effect]:
        estimate, rules = self._estimate, self._estimate.encoder.recipe.rules
        if not estimate.live[span].any():
            return []
        if not estimate.beta[span].any():
            return [Effect(term.name, "slope", f"The model gives {term.name} no weight.")]
        if len(term.variables) > 1:
            first, *others = map(label, term.variables)
            return [
                Effect(term.name, "interaction", f"How {first} goes with {self._outcome} depends on {listed(others)}.")
            ]
        if partners := self._partners(term, span):
            message = f"{term.name} acts together with {listed(partners, 3)}, so no one figure sums it up."
            return [Effect(term.name, "curve", message)]
        if category := category_of(term.variables[0], rules):
            return self._levels(term, category, span)
        if step := self._step(term, int(span[0])):
            return [self._slope(term, int(span[0]), step)]
        message = (
            f"The link between {listed(term.columns)} and {self._outcome} is a curve, so no one figure sums it up."
        )
        return [Effect(term.name, "curve", message)]

    def _partners(self, term: Term, span: np.ndarray) -> list[str]:
        """The terms that share a column with this one, or with an aliased term whose effect it carries."""
        own = set(term.columns)
        carried = {column for columns, carriers in self._aliased if carriers[span].any() for column in columns}
        if not carried and all(self._uses[column] == 1 for column in own):
            return []
        return [
            other.name
            for other, live in zip(self._estimate.encoder.design.terms, self._estimate.groups)
            if other is not term and not (own | carried if len(live) else own).isdisjoint(other.columns)
        ]

    def _step(self, term: Term, column: int) -> Increment | None:
        if len(term.columns) != 1 or not self._estimate.live[column]:
            return None
        rule = self._estimate.encoder.recipe.rules[term.columns[0]]
        assert isinstance(rule, NumberRule)
        return round_step(self._estimate, term.variables[0], column, rule, self._sample.values[rule.name])

    def _slope(self, term: Term, column: int, step: Increment) -> Effect:
        contrast, marginal = np.zeros(self._estimate.encoder.width), None
        contrast[column] = step.size
        if self._marginals and step.start is None:
            marginal = self._marginals.along(contrast)
        elif self._marginals:
            before = np.array([step.start])
            marginal = self._marginals.between(np.array([column]), before, before + step.size)
        return self._effect(term, step.words, None, contrast, marginal)

    def _levels(self, term: Term, rule: CategoryRule, span: np.ndarray) -> list[Effect]:
        # The reference has a column of its own only in a model without an intercept.
        codes = np.arange(len(rule.levels))[-len(span) :]
        reference, found = (codes == 0).astype(float), []
        shifts, shares = np.zeros(len(rule.levels)), np.array(rule.shares)
        shifts[codes] = self._estimate.beta[span]
        weight = shares * np.square(shifts - shifts[0])
        for code in np.argsort(-weight[1:], kind="stable")[:MOST_LEVELS] + 1:
            if not self._estimate.live[span[code - codes[0]]]:
                continue
            level, contrast = (codes == code).astype(float), np.zeros(self._estimate.encoder.width)
            contrast[span] = level - reference
            marginal = self._marginals.between(span, reference, level) if self._marginals else None
            words = f"{rule.column} being {rule.levels[code]} rather than {rule.levels[0]}"
            found.append(self._effect(term, words, rule.levels[code], contrast, marginal))
        return found

    def _effect(
        self, term: Term, words: str, level: str | None, contrast: np.ndarray, marginal: Figure | None
    ) -> Effect:
        linear = self._interval(float(contrast @ self._estimate.beta), contrast)
        with np.errstate(over="ignore"):
            figures = 100 * self._interval(*marginal) if marginal else self._estimate.family.effect(linear)
            odds = self._estimate.family.ratio(linear)
        message = self._sentence(words, *figures)
        if level is None:
            return Effect(term.name, "slope", message, None, words, self._unit, *finite_list(np.append(figures, odds)))
        return Effect(term.name, "level", message, level, None, self._unit, *finite_list(np.append(figures, odds)))

    def _interval(self, value: float, gradient: np.ndarray) -> np.ndarray:
        """The value and its bounds, which are NaN where it rests on a coefficient that has no error."""
        errors, used = self._estimate.errors, np.flatnonzero(gradient)
        if errors is None or (errors.undefined & self._estimate.live)[used].any():
            return np.array([value, np.nan, np.nan])
        reach = self._reach * np.linalg.norm(gradient[used] @ errors.factor[used])
        return np.array([value, value - reach, value + reach])

    def _sentence(self, words: str, value: float, low: float, high: float) -> str:
        if not math.isfinite(value):
            return f"{words} goes with a change in {self._outcome} that is too large to state."
        amount = number(abs(value))
        change = {"target": amount, "percent": f"{amount}%", "points": f"{amount} percentage points"}[self._unit]
        sentence = (
            f"{words} goes with {change} {'higher' if value >= 0 else 'lower'} {self._measure}, other columns equal"
        )
        if not math.isfinite(high - low) or low == high:
            return f"{sentence}."
        suffix, interval = "%" if self._unit == "percent" else "", f"{100 * self._level:g}% interval"
        down, up = (number(abs(bound)) + suffix for bound in (low, high))
        if low <= 0 <= high:
            return f"{sentence} ({interval} {down} lower to {up} higher, so there may be no link)."
        return f"{sentence} ({interval} {down} to {up})." if low > 0 else f"{sentence} ({interval} {up} to {down})."
