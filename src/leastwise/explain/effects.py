"""Each term's effect as a sentence, in the user's units. A column in several terms has their joint, average effect."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from leastwise.clean.recipe import CategoryRule, NumberRule, Rows
from leastwise.core.distributions import critical
from leastwise.design.terms import Term, rule_names
from leastwise.estimate.inference import finite
from leastwise.explain.splits import Split, split_by
from leastwise.explain.steps import Step, round_step
from leastwise.formula.spelling import label
from leastwise.formula.tree import Call, Expression, Name
from leastwise.model.analysis import Effect
from leastwise.model.fitted import Fitted
from leastwise.model.predict import Predictor
from leastwise.questions.averages import Averager, Figures, Groups, Held, Scale, in_target_units, judged, on_link_scale
from leastwise.questions.hypotheses import joint
from leastwise.wording import listed, number

MOST_LEVELS = 30
_DIFFERS = 0.05


def effects(fitted: Fitted, order: list[str], sample: Rows) -> list[Effect]:
    """In the given order of terms. A category speaks for the levels that weigh most, by their rows and effect."""
    speaker = _Speaker(fitted, order, sample)
    return [effect for name in order for effect in speaker.of(speaker.terms[name])]


@dataclass(frozen=True)
class _Move:
    """A `step` in a number, or the change of a category from its reference to each of some `codes`."""

    name: str
    words: Sequence[str]
    step: Step | None = None
    codes: Sequence[int] = ()
    levels: Sequence[str | None] = (None,)


class _Speaker:
    def __init__(self, fitted: Fitted, order: list[str], sample: Rows) -> None:
        held = Held(Predictor(fitted))
        self._predictor, self._rows, self._rules = held.predictor, held.rows(sample), fitted.recipe.rules
        self._family, self._inference, self._beta = fitted.family, fitted.account.inference, fitted.estimates.beta
        self.terms = {term.name: term for term in held.predictor.fitted.design.terms}
        self._spans = dict(zip(self.terms, held.predictor.encoder.spans))
        self._estimated = {each.term for each in fitted.account.coefficients if each.estimate is not None}
        self._readers: dict[str, list[Term]] = defaultdict(list)
        for term in map(self.terms.__getitem__, order):
            for name in _inputs(term) if term.name in self._estimated else ():
                self._readers[name].append(term)
        aliased = (term for term in self.terms.values() if term.name not in self._estimated)
        # Where an aliased term also interacts, whatever carries its effect has only a part of it.
        self._entangled = any(len(_inputs(term)) == 1 and _inputs(term)[0] in self._readers for term in aliased)
        self._table = {each.name: each for each in fitted.account.coefficients}
        self._dead = {name for name, each in self._table.items() if each.estimate is None}
        self._all = Groups.single(len(sample))

    @cached_property
    def _averager(self) -> Averager:
        return Averager(self._predictor, self._rows)

    def of(self, term: Term) -> list[Effect]:
        if term.name not in self._estimated:
            return []
        if not self._beta[self._spans[term.name]].any():
            return [Effect(term.name, "slope", f"The model gives {term.name} no weight.")]
        owned = [effect for name in _inputs(term) if self._owner(name) is term for effect in self._overall(term, name)]
        if len(_inputs(term)) > 1:
            return [*self._interaction(term), *owned]
        if owned:
            return owned
        [name] = _inputs(term)
        if (owner := self._owner(name)) is not term:
            return [Effect(term.name, "curve", f"{term.name} is counted in the figure for {owner.name}.")]
        message = f"{term.name} cannot be told apart from other columns, so it has no figure of its own."
        return [Effect(term.name, "curve", message)]

    def _owner(self, name: str) -> Term:
        """The term that speaks for an input: the most important of those that read nothing else."""
        return min(self._readers[name], key=lambda term: len(_inputs(term)))

    def _move(self, name: str) -> _Move:
        rule, values = self._rules.get(name), self._rows.values[name]
        if rule is None:
            return _Move(name, [f"{name} rather than not"], Step("", 1.0, "switch"))
        if isinstance(rule, NumberRule):
            present = values[~self._rows.gaps[name]] if name in self._rows.gaps else values
            spread = math.sqrt(np.cov(values, aweights=self._rows.weights, ddof=0))
            step = round_step(rule, present, spread, self._variables(name))
            return _Move(name, [step.words], step)
        shifts, owner = np.zeros(len(rule.levels)), self._owner(name)
        if len(owner.variables) == 1:
            # The reference has a column of its own only in a model without an intercept.
            shifts[-len(owner.names) :] = self._beta[self._spans[owner.name]]
        weight = np.array(rule.shares) * (np.square(shifts - shifts[0]) if shifts.any() else 1.0)
        codes = (np.argsort(-weight[1:], kind="stable")[:MOST_LEVELS] + 1).tolist()
        codes = [code for code in codes if f"{name}[{rule.levels[code]}]" not in self._dead]
        levels, subject = [rule.levels[code] for code in codes], _shown(rule)
        return _Move(
            name, [f"{subject} being {level} rather than {rule.levels[0]}" for level in levels], None, codes, levels
        )

    def _variables(self, name: str) -> list[Expression]:
        return [part for term in self._readers[name] for part in term.variables if name in rule_names(part)]

    def _is_curved(self, move: _Move) -> bool:
        """Whether the same step has another effect where the number itself is higher."""
        if move.step is None or move.step.kind == "switch":
            return False
        inner = [
            part.argument if isinstance(part, Call) and part.function == "scale" else part
            for part in self._variables(move.name)
        ]
        bare = [part.argument if move.step.kind == "ratio" and isinstance(part, Call) else part for part in inner]
        return not all(isinstance(part, Name) for part in bare)

    def _figures(self, move: _Move, scale: Scale, groups: Groups, averager: Averager) -> Figures:
        rule = self._rules.get(move.name)
        if move.step and move.step.kind != "switch" and isinstance(rule, NumberRule):
            per = move.step.size * (averager.rows.values[rule.name] if move.step.kind == "ratio" else 1.0)
            sums = averager.slope(rule, scale, groups, per)
        else:
            both = averager.at([{move.name: code} for code in (0, *(move.codes or [1]))], scale, groups)
            sums = both[1:] - both[:1]
        return sums.over(averager.weight(groups))

    @cached_property
    def _one_row(self) -> Averager:
        return Averager(self._predictor, self._rows.take(slice(1)))

    def _overall(self, term: Term, name: str) -> list[Effect]:
        move = self._move(name)
        varies = self._is_curved(move) or any(len(_inputs(each)) > 1 for each in self._readers[name])
        found = self._effects(term, move, self._all, varies=varies)
        effects = [
            replace(each, kind="curve") if self._is_curved(move) else each
            for [each] in found
            if each.estimate is not None
        ]
        if effects and self._is_curved(move) and (split := split_by(name, self._rules.get(name), self._rows)):
            groups, verdict = self._within(term, move, split)
            effects = [replace(effects[0], message=f"{effects[0].message} The link is a curve: {verdict}"), *groups]
        elif effects and move.step:
            for other in (each for each in self._readers[name] if len(_inputs(each)) == 2 and each is not term):
                if (pair := self._pair(other)) and pair[0].name == name and (within := self._within(other, *pair))[0]:
                    effects[0] = replace(effects[0], message=f"{effects[0].message} By {pair[1].name}, {within[1]}")
                    break
        return effects

    def _pair(self, term: Term) -> tuple[_Move, Split] | None:
        """Of a term's two inputs, the move of one (a number if there is one) and groups by the other."""
        moves = sorted(
            map(self._move, _inputs(term)),
            key=lambda move: ("amount", "ratio", "switch").index(move.step.kind) // 2 if move.step else 2,
        )
        if len(moves) != 2 or not (split := split_by(moves[1].name, self._rules.get(moves[1].name), self._rows)):
            return None
        first = moves[0]
        return _Move(first.name, first.words[:1], first.step, first.codes[:1], first.levels[:1]), split

    def _interaction(self, term: Term) -> list[Effect]:
        pair = self._pair(term)
        first, *others = (pair[0].name, pair[1].name) if pair else _inputs(term)
        groups, verdict = self._within(term, *pair) if pair else ([], "")
        depends = "may depend" if verdict and not groups else "depends"
        message = f"How {first} goes with {self._family.subject[0]} {depends} on {listed(others)}."
        message += f" With {pair[0].words[0]}, {verdict}" if pair and verdict else ""
        return [Effect(term.name, "interaction", message), *groups]

    def _within(self, term: Term, move: _Move, split: Split) -> tuple[list[Effect], str]:
        """The effect in each group if they differ, and the end of a sentence that says so."""
        [found], shown = (
            self._effects(
                term, move, split.groups, varies=True, wheres=[f"where {split.name} is {text}" for text in split.labels]
            ),
            len(split.labels),
        )
        known = np.flatnonzero([each.estimate is not None for each in found[:shown]])
        if len(known) < 2:
            return [], ""
        p_value, evidence = self._evidence(term, move, split, known)
        if p_value >= _DIFFERS and split.name != move.name:
            return [], f"the difference is within chance{evidence}."
        groups = [replace(found[at], by=split.name, group=split.labels[at]) for at in known]
        if groups[0].elasticity is not None:
            parts = [f"{each.elasticity:.2f} {split.wheres[at]}" for at, each in zip(known, groups)]
            return groups, f"the elasticity is {listed(parts, 9)}{evidence}."
        parts = [f"{self._amount(each.estimate or 0.0)} {split.wheres[at]}" for at, each in zip(known, groups)]
        return groups, f"it is {listed(parts, 9)}{evidence}."

    def _evidence(self, term: Term, move: _Move, split: Split, known: np.ndarray) -> tuple[float, str]:
        """The test that these groups share an effect, leaving aside how they differ in what other terms read."""
        if (factor := self._predictor.fitted.estimates.factor) is None:
            return math.nan, ""
        alike = (each for each in self._readers[move.name] if _inputs(each) == _inputs(term))
        own = np.concatenate([self._spans[each.name] for each in alike])
        gradients = self._figures(move, on_link_scale, split.groups, self._averager).gradients[0][np.ix_(known, own)]
        apart = gradients[1:] - gradients[0]
        test = joint([], apart @ self._beta[own], apart, apart @ factor[own], self._inference.df, None)
        if test.p_value is None:
            return math.nan, ""
        chance = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
        return test.p_value, f" ({test.distribution} = {number(test.statistic or 0.0)}, {chance})"

    def _effects(
        self, term: Term, move: _Move, groups: Groups, *, varies: bool, wheres: Sequence[str] = ()
    ) -> list[list[Effect]]:
        """By line of the move and by group. What does not vary between rows on the link's scale needs only one."""
        family = self._family
        some = (groups, self._averager) if varies else (Groups.single(1), self._one_row)
        linear = self._bounded(on_link := self._figures(move, on_link_scale, *some), move)
        for line, gradient in enumerate(
            on_link.gradients[:, 0] if self._inference.method == "firth" and not varies else ()
        ):
            # An effect that is one coefficient has that coefficient's profile interval.
            if len(used := np.flatnonzero(gradient)) == 1:
                row = self._table[self._predictor.encoder.names[used[0]]]
                linear[1:, line, 0] = np.sort(gradient[used[0]] * np.array([row.ci_low, row.ci_high], float))
        with np.errstate(over="ignore"):
            figures, ratios = family.effect(linear), family.ratio(linear.ravel()).reshape(linear.shape)
        if family.averages_effects:
            figures = 100 * self._bounded(
                self._figures(move, in_target_units(self._averager), groups, self._averager), move
            )
        if family.unit == "points":
            figures = np.clip(figures, -100.0, 100.0)
        elastic = move.step and move.step.kind == "ratio" and family.link == "log"
        found: list[list[Effect]] = []
        for line, (words, level) in enumerate(zip(move.words, move.levels)):
            found.append([])
            for group, where in enumerate(wheres or ["on average" * varies]):
                value, low, high = figures[:, line, group]
                elasticity = finite(linear[0, line, group] / move.step.size) if move.step and elastic else None
                message = self._sentence(words, where, value, low, high)
                message += "" if elasticity is None else f" That is an elasticity of {elasticity:.2f}."
                odds = dict(zip(("odds_ratio", "odds_low", "odds_high"), map(finite, ratios[:, line, group])))
                effect = Effect(
                    term.name,
                    "slope" if level is None else "level",
                    message,
                    level,
                    None if level is not None else words,
                    family.unit,
                    finite(value),
                    finite(low),
                    finite(high),
                )
                found[-1].append(replace(effect, **odds, elasticity=elasticity))
        return found

    def _bounded(self, figures: Figures, move: _Move) -> np.ndarray:
        """The values, and beneath them their lower and upper bounds."""
        alone = self._entangled or len(self._readers[move.name]) > 1 or len(_inputs(self._owner(move.name))) > 1
        found = judged(self._predictor, figures, [move.name], alone=alone)
        reach = found.errors * critical(self._inference.level, self._inference.df)
        return np.array([found.values, found.values - reach, found.values + reach])

    def _amount(self, value: float) -> str:
        suffix = {"target": "", "percent": "%", "points": " percentage points"}[self._family.unit]
        return f"{number(abs(value))}{suffix} {self._family.directions[bool(value < 0)]}"

    def _sentence(self, words: str, where: str, value: float, low: float, high: float) -> str:
        (outcome, measure), (higher, lower) = self._family.subject, self._family.directions
        if not math.isfinite(value):
            return f"{words} goes with a change in {outcome} that is too large to state."
        sentence = (
            " ".join(filter(None, [f"{words} goes with {self._amount(value)} {measure}", where]))
            + ", other columns equal"
        )
        if not math.isfinite(high - low) or low == high:
            return f"{sentence}."
        suffix, interval = "%" if self._family.unit == "percent" else "", f"{100 * self._inference.level:g}% interval"
        down, up = (number(abs(bound)) + suffix for bound in (low, high))
        if low <= 0 <= high:
            return (
                f"{sentence} ({interval} {down} {lower} to {up} {higher}{', so there may be no link' * (not where)})."
            )
        return f"{sentence} ({interval} {down} to {up})." if low > 0 else f"{sentence} ({interval} {up} to {down})."


def _inputs(term: Term) -> tuple[str, ...]:
    """The rules and conditions that a term reads."""
    return tuple(dict.fromkeys(name for variable in term.variables for name in rule_names(variable)))


def _shown(rule: CategoryRule) -> str:
    """`month(day)` for C(month(day))."""
    if not rule.reading.derived:
        return rule.column
    made = rule.reading.derived.expression
    return label(made.argument) if isinstance(made, Call) else rule.name
