"""Each term's effect as a sentence, in the user's units."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from leastwise.clean.recipe import CategoryRule, NumberRule, Rows
from leastwise.core.distributions import critical
from leastwise.core.logistic import chances
from leastwise.design.terms import Term, category_of
from leastwise.formula.spelling import label
from leastwise.formula.tree import Call, Name
from leastwise.inference import Estimate, finite
from leastwise.results import Effect
from leastwise.wording import listed, number

MOST_LEVELS = 30


def effects(estimate: Estimate, order: list[str], sample: Rows, level: float) -> list[Effect]:
    """In the given order of terms. A category speaks for its most frequent levels."""
    speaker, design = _Speaker(estimate, sample, level), estimate.encoder.design
    spans = {term.name: (term, span) for term, span in zip(design.terms, estimate.encoder.spans)}
    return [effect for name in order for effect in speaker.of(*spans[name])]


class _Speaker:
    def __init__(self, estimate: Estimate, sample: Rows, level: float) -> None:
        self.estimate, self.sample, self.level = estimate, sample, level
        self.encoder, errors = estimate.encoder, estimate.errors
        self.uses = Counter(column for term in self.encoder.design.terms for column in term.columns)
        self.reach = critical(level, errors.df) if errors and errors.df != 0 else math.nan
        target = self.encoder.recipe.target
        self.subject = f"chance that {target.column} is {target.classes[1]}" if target.classes else target.column
        if getattr(self.encoder.design.target, "function", "") == "log1p":
            self.subject = f"1 + {target.column}"
        if estimate.logistic:
            self.block = self.encoder.block(sample)
            self.eta = self.block.times(estimate.beta)
            weights = np.ones(len(sample)) if sample.weights is None else sample.weights
            self.shares = weights / weights.sum()

    def of(self, term: Term, span: np.ndarray) -> Iterator[Effect]:
        live, variable = self.estimate.live, term.variables[0]
        if not live[span].any():
            return
        if not self.estimate.beta[span].any():
            yield Effect(term.name, "slope", f"The model gives {term.name} no effect.")
        elif len(term.variables) > 1:
            names = [label(variable) for variable in term.variables]
            yield Effect(
                term.name, "interaction", f"How {names[0]} goes with the {self.subject} depends on {listed(names[1:])}."
            )
        elif any(self.uses[column] > 1 for column in term.columns):
            yield Effect(
                term.name, "curve", f"{term.name} works together with other terms, so it has no single figure."
            )
        elif (category := category_of(variable, self.encoder.recipe.rules)) is not None:
            yield from self._levels(term, category, span)
        elif live[span[0]] and (step := self._step(term, int(span[0]))):
            yield self._effect(term, step[0], None, *self._slope(int(span[0]), step[1]))
        else:
            yield Effect(
                term.name,
                "curve",
                f"{listed(term.columns)} goes with the {self.subject} along a curve, not by one slope.",
            )

    def _step(self, term: Term, column: int) -> tuple[str, float] | None:
        """A round change in the term's input, in words, and how far it moves the model column."""
        rule, plain = self.encoder.recipe.rules[term.columns[0]], self.estimate.plain
        assert isinstance(rule, NumberRule)
        spread, unit = math.sqrt(plain.squares[column] / plain.weight), 1.0
        match term.variables[0]:
            case Call("log", Name()):
                return f"10% more {rule.column}", math.log(1.1)
            case Call("scale", Name()) as call:
                unit = self.encoder.design.learned[label(call)][1]
            case Name():
                pass
            case _:
                return None
        if rule.reading.kind == "date":
            words, days = next(
                (w, d)
                for w, d in (("year", 365.25), ("week", 7.0), ("day", 1.0), ("hour", 1 / 24))
                if rule.high - rule.low >= 2 * d or d < 1
            )
            return f"One {words} later in {rule.column}", days / unit
        size = 10.0 ** math.floor(math.log10(max(spread * unit, 1e-300)))
        if size < 1 and (self.sample.values[rule.name] % 1 == 0).mean() > 0.9 and rule.high - rule.low >= 1:
            size = 1.0
        if (rule.low, rule.high, size) == (0, 1, 1):
            return f"{rule.column} at 1 instead of 0", 1 / unit
        own = rule.reading.style.unit
        return f"{number(size)}{f' {own}' * bool(own)} more {rule.column}", size / unit

    def _slope(self, column: int, step: float) -> tuple[np.ndarray, tuple[float, np.ndarray] | None]:
        contrast = np.zeros(self.encoder.width)
        contrast[column] = step
        if not self.estimate.logistic:
            return contrast, None
        if step == 1 and np.isin(self.block.times(contrast) + self.encoder.shift[column], (0, 1)).all():
            return contrast, self._switched(np.array([column]), contrast * 0, contrast)
        chance, slope = chances(self.eta)
        average, change = self.shares @ slope, contrast @ self.estimate.beta
        return contrast, (
            average * change,
            average * contrast + change * self.block.sums(self.shares * slope * (1 - 2 * chance)),
        )

    def _levels(self, term: Term, rule: CategoryRule, span: np.ndarray) -> Iterator[Effect]:
        at = np.append(np.full(len(rule.levels) - len(span), -1), span)
        for code in np.argsort(-np.array(rule.shares[1:]), kind="stable")[:MOST_LEVELS] + 1:
            if self.estimate.live[at[code]]:
                reference, level = (np.arange(self.encoder.width) == at[index] for index in (0, code))
                marginal = self._switched(span, reference * 1.0, level * 1.0) if self.estimate.logistic else None
                words = f"{rule.column} {rule.levels[code]}, against {rule.levels[0]},"
                yield self._effect(term, words, rule.levels[code], level * 1.0 - reference, marginal)

    def _switched(self, span: np.ndarray, before: np.ndarray, after: np.ndarray) -> tuple[float, np.ndarray]:
        """The average change in chance when every row's `span` goes from `before` to `after`, and its gradient."""
        beta, own = self.estimate.beta, np.isin(np.arange(self.encoder.width), span)
        rest, change, gradient = self.eta - self.block.times(beta * own), 0.0, np.zeros(len(beta))
        for sign, values in ((-1, before), (1, after)):
            values = (values - self.encoder.shift[:-1]) * own
            chance, slope = chances(rest + values @ beta)
            change += sign * float(self.shares @ chance)
            gradient += sign * np.where(own, values * (self.shares @ slope), self.block.sums(self.shares * slope))
        return change, gradient

    def _interval(self, value: float, gradient: np.ndarray) -> np.ndarray:
        errors, at = self.estimate.errors, np.flatnonzero(gradient)
        known = errors is not None and not (errors.undefined & self.estimate.live)[at].any()
        error = np.linalg.norm(gradient[at] @ errors.factor[at]) if errors and known else math.nan
        return value + np.array([0.0, -self.reach * error, self.reach * error])

    def _effect(
        self, term: Term, step: str, level: str | None, contrast: np.ndarray, marginal: tuple[float, np.ndarray] | None
    ) -> Effect:
        linear = self._interval(float(contrast @ self.estimate.beta), contrast)
        with np.errstate(over="ignore"):
            odds = np.exp(linear) if marginal else np.full(3, np.nan)
            if self.encoder.recipe.target.classes:
                unit, suffix, figures = (
                    "points",
                    " percentage points",
                    100 * (self._interval(*marginal) if marginal else linear),
                )
            elif self.encoder.design.logged:
                unit, suffix, figures = "percent", "%", 100 * np.expm1(linear)
            else:
                unit, suffix, figures = "target", "", linear
        value, low, high = figures
        sign, way = (1, "higher") if value >= 0 else (-1, "lower")
        message = f"{step} goes with {number(sign * value)}{suffix} {way} {self.subject}, other columns equal"
        if low <= 0 <= high:
            message += f" (but it may be none: {number(-low)} lower to {number(high)} higher)"
        elif not math.isnan(low):
            message += " ({:.0%} interval {} to {})".format(
                self.level, *(number(v) for v in sorted([abs(low), abs(high)]))
            )
        kind = "slope" if level is None else "level"
        numbers = [finite(figure) for figure in (*figures, *odds)]
        return Effect(term.name, kind, message + ".", level, None if level else step, unit, *numbers)  # type: ignore[arg-type]
