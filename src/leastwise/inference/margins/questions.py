"""Slopes, adjusted means and scenarios: what each changes in the rows, and how its averages become a table.

These are average marginal effects, predictive margins (Graubard and Korn 1999) and counterfactual comparisons, as in
R's marginaleffects: `avg_slopes`, `avg_predictions` and `avg_comparisons`. Standard errors come from the delta method.
A *line* is one quantity to estimate, such as one level's mean, and a *rule* is a cleaned input column of the model.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.formula.spelling import columns_of
from leastwise.inference.margins.averages import (
    Averager,
    Change,
    Figures,
    Groups,
    in_proportion,
    in_target_units,
    joined,
    judged,
    per_exposure,
)
from leastwise.inference.margins.changes import cleaned, constant, is_whole, new_value, rules_for, settings
from leastwise.inference.margins.held import Held
from leastwise.language import _
from leastwise.model.predict import Predictor
from leastwise.names import COMMA, match_column
from leastwise.recipe.recipe import CategoryRule, NumberRule, Rows
from leastwise.stats.distributions import critical, two_sided
from leastwise.terms.design import Design, rule_names
from leastwise.values.batch import Batch, Column, Numbers
from leastwise.values.reading import Derived
from leastwise.wording import listed, quoted

_EXAMPLE = '{"price": "price * 1.05"}'


class Answer(NamedTuple):
    """`figures` are by line and group. `names` label the lines, and `extras` are further columns of the table.

    Intervals are clipped to `bounds`. They and the p-values get Bonferroni's correction for this many `tests`. Where
    each line is a difference between two of the question's lines, `pairs` has the indices of those two.
    """

    figures: Figures
    bounds: tuple[float, float] = (-np.inf, np.inf)
    names: Sequence[pl.Series] = ()
    extras: Mapping[str, np.ndarray] = {}
    tests: int = 1
    pairs: np.ndarray | None = None


class Question(ABC):
    """What to average over the rows. `sums` runs on each batch, perhaps in a worker, and `answer` on their average.

    `changed` names the rules that the question varies, and `lines` is the number of its sums for each group of rows.
    """

    predictor: Predictor
    changed: Sequence[str]
    lines: int = 1

    def averager(self, rows: Rows, groups: Groups) -> Averager:
        return Averager(self.predictor, rows, groups)

    @abstractmethod
    def sums(self, averager: Averager, batch: Batch) -> Figures: ...

    @abstractmethod
    def asked(self, rows: Rows, batch: Batch) -> Sequence[Change]:
        """For each line, the values at which the model is asked."""

    def outside(self, rows: Rows, batch: Batch, groups: Groups) -> np.ndarray:
        """By line and group, the rows that are asked about at a number beyond the range of the training data."""
        rules = self.predictor.fitted.recipe.rules
        lines = []
        for change in self.asked(rows, batch):
            beyond = np.zeros(len(rows), bool)
            for name, values in change.items():
                if isinstance(rule := rules[name], NumberRule):
                    slack = 1e-9 * (rule.high - rule.low)
                    beyond |= (values < rule.low - slack) | (values > rule.high + slack)
            lines.append(np.bincount(groups.codes, beyond * (1 if rows.counts is None else rows.counts), groups.count))
        return np.array(lines, float)

    @abstractmethod
    def answer(self, averages: Figures) -> Answer: ...

    @property
    def range(self) -> tuple[float, float]:
        """Where an average prediction can lie."""
        return self.predictor.fitted.family.mean_range

    @property
    def differences(self) -> tuple[float, float]:
        """Where a difference of two average predictions can lie."""
        low, high = self.range
        return low - high, high - low

    def table(self, averages: Figures, outside: np.ndarray, level: float) -> pl.DataFrame:
        """A row for each group and, changing faster, each line and class."""
        answer = self.answer(averages)
        df = self.predictor.fitted.account.inference.df
        found = judged(self.predictor, answer.figures, self.changed)
        if self.predictor.fitted.design.absorbed:
            uses_intercept = np.abs(answer.figures.gradients[..., 0]) > 1e-9 * answer.figures.sizes
            found.notes[uses_intercept & ~np.isnan(found.errors)] = _(
                "the error is approximate, as it rests on absorbed effects"
            )
        if earlier := self._unchanged_lags():
            found.notes[~np.isnan(found.errors)] = _(
                "{terms} left unchanged: a scenario can set such terms too", terms=listed(earlier)
            )
        outside = outside if answer.pairs is None else outside[answer.pairs].max(axis=0)
        half_width = found.errors * critical(1 - (1 - level) / answer.tests, df)
        with np.errstate(all="ignore"):
            p_values = two_sided(found.values / np.where(found.errors > 0, found.errors, np.nan), df)
        figures = {
            **{name: np.where(np.isnan(found.values), np.nan, extra) for name, extra in answer.extras.items()},
            "estimate": found.values,
            "std_error": found.errors,
            "ci_low": np.minimum(np.maximum(found.values - half_width, answer.bounds[0]), found.values),
            "ci_high": np.maximum(np.minimum(found.values + half_width, answer.bounds[1]), found.values),
            "p_value": np.minimum(p_values * answer.tests, 1.0),
        }
        lines, groups, outcomes = found.values.shape
        classes = self.predictor.fitted.family.target.classes
        group, line, outcome = np.indices((groups, lines, outcomes)).reshape(3, -1)
        return pl.DataFrame(
            [
                *(names.gather(line) for names in answer.names),
                *([pl.Series("class", classes).gather(outcome)] if outcomes > 1 else []),
                *(pl.Series(name, values.swapaxes(0, 1).ravel(), nan_to_null=True) for name, values in figures.items()),
                pl.Series("outside", outside[line, group].round().astype(np.int64)),
                pl.Series("note", found.notes.swapaxes(0, 1).ravel().tolist(), pl.String),
            ]
        )

    def _unchanged_lags(self) -> list[str]:
        recipe = self.predictor.fitted.recipe
        columns = {recipe.rules[name].column for name in self.changed}
        calls = recipe.lags.calls if recipe.lags else {}
        return [
            name for name, call in calls.items() if name not in columns and not columns.isdisjoint(columns_of(call))
        ]


class Slopes(Question):
    """The average derivative of the prediction in a number. For a column of two values, the step between them."""

    def __init__(
        self, predictor: Predictor, column: object, head: Mapping[str, pl.Series], *, elasticity: bool
    ) -> None:
        name, rules = rules_for(predictor, column)
        self.predictor = predictor
        self._held = Held(predictor)
        self._elastic = elasticity
        rule = next((rule for rule in rules if rule.name == name), rules[0])
        self.changed = [rule.name]
        self._rule: NumberRule | None = None
        self._ends: list[Change] = []
        if isinstance(rule, CategoryRule):
            self._ends = settings(predictor, name, head, None)[1] if len(rule.levels) - bool(rule.missing) == 2 else []
        elif rule.name == name and (rule.low, rule.high) == (0, 1) and is_whole(rule, head):
            self._ends = [{name: 0.0}, {name: 1.0}]
        elif rule.name == name and _is_sloped(self._held.predictor.fitted.design, name):
            self._rule = rule
        if not self._rule and not self._ends:
            problem = _("{column} has no slope: the model takes it as levels or steps.", column=quoted(name))
            raise LeastwiseError(problem, _("Compare levels with means(..., pairs=True), or change it in a scenario."))
        if elasticity and (self._ends or rule.reading.kind == "date"):
            raise LeastwiseError(
                _("{column} has no elasticity: a percentage of it means nothing.", column=quoted(name)),
                _("Ask for its slope."),
            )

    def averager(self, rows: Rows, groups: Groups) -> Averager:
        if self._rule:
            return Averager(self._held.predictor, self._held.rows(rows), groups)
        return super().averager(rows, groups)

    def sums(self, averager: Averager, batch: Batch) -> Figures:
        scale = in_target_units(averager)
        rule = self._rule
        if rule is None:
            both = averager.at(self._ends[:2], scale)
            return both[1:] - both[:1]
        if self._elastic:
            return averager.slope(rule, in_proportion(scale), averager.rows.values[rule.name])
        return averager.slope(rule, scale)

    def asked(self, rows: Rows, batch: Batch) -> Sequence[Change]:
        return [{self._rule.name: rows.values[self._rule.name]} if self._rule else {}]

    def answer(self, averages: Figures) -> Answer:
        return Answer(averages) if self._rule else Answer(averages, self.differences)


class Means(Question):
    """The average prediction with every row set to each level, or the differences between those."""

    def __init__(
        self,
        predictor: Predictor,
        column: object,
        head: Mapping[str, pl.Series],
        at: Sequence[object] | None,
        *,
        pairs: bool,
    ) -> None:
        columns = _several(predictor, column)
        levels, changes = zip(
            *(settings(predictor, each, head, at if each is columns[-1] else None) for each in columns)
        )
        if len({each.name for each in levels}) < len(levels):
            raise LeastwiseError(_("Means over several columns need different ones."), _("Name each column once."))
        compared = levels[0]
        if not all(map(len, levels)) or (pairs and not 2 <= len(compared) <= limits.PAIRED_LEVELS):
            problem = _(
                "There are {count} levels of {column} to compare.",
                count=f"{len(compared):,}",
                column=quoted(compared.name),
            )
            raise LeastwiseError(
                problem, _("Name from 2 to {limit} of them with at=[...] or --at.", limit=limits.PAIRED_LEVELS)
            )
        if len(levels) > 1 and (cells := prod(map(len, levels))) > limits.GROUPS:
            problem = _(
                "These columns have {cells} combinations, and the limit is {limit}.",
                cells=f"{cells:,}",
                limit=f"{limits.GROUPS:,}",
            )
            raise LeastwiseError(problem, _("Name fewer columns, or fewer levels of the last with --at."))
        # The first column changes fastest, so the levels to compare are neighbours.
        places = np.indices([len(each) for each in levels[::-1]]).reshape(len(levels), -1)[::-1]
        self._levels = [each.gather(own) for each, own in zip(levels, places)]
        self._compared = len(compared)
        self._changes = [
            {name: value for own, at in zip(changes, cell) for name, value in own[at].items()} for cell in places.T
        ]
        self.predictor = predictor
        self.changed = list(self._changes[0])
        self.lines = len(self._changes)
        self._pairs = pairs

    def averager(self, rows: Rows, groups: Groups) -> Averager:
        return Averager(self.predictor, per_exposure(self.predictor.fitted, rows), groups)

    def sums(self, averager: Averager, batch: Batch) -> Figures:
        return averager.at(self._changes, in_target_units(averager))

    def asked(self, rows: Rows, batch: Batch) -> Sequence[Change]:
        return self._changes

    def answer(self, averages: Figures) -> Answer:
        if not self._pairs:
            return Answer(averages, self.range, self._levels)
        blocks = np.arange(self.lines).reshape(-1, self._compared)
        first, second = np.array([pair for block in blocks for pair in combinations(block, 2)]).T
        compared, *others = self._levels
        names = [compared.gather(second), compared.gather(first).alias("versus")]
        names += [each.gather(first) for each in others]
        return Answer(
            averages[second] - averages[first],
            self.differences,
            names,
            tests=len(first),
            pairs=np.array([first, second]),
        )


class Scenario(Question):
    """The change in the average prediction when columns take new values, each computed from the old ones."""

    lines = 2

    def __init__(self, predictor: Predictor, changes: Mapping[str, object]) -> None:
        if not isinstance(changes, Mapping) or not changes:
            raise LeastwiseError(_("A scenario needs the columns to change."), _("Write {example}.", example=_EXAMPLE))
        self.predictor = predictor
        self._constants = dict[str, np.ndarray]()
        self._computed: dict[str, Derived] = {}
        for given, written in changes.items():
            column = rules_for(predictor, given)[0]
            if column not in predictor.readings:
                raise LeastwiseError(
                    _("{column} is no column.", column=quoted(column)), _("Change the column that it is made from.")
                )
            if isinstance(value := new_value(predictor, column, written), Derived):
                self._computed[column] = value
            else:
                self._constants |= constant(predictor, column, value)
        rules = predictor.fitted.recipe.rules
        self.changed = [*self._constants, *(name for name, rule in rules.items() if rule.column in self._computed)]

    def asked(self, rows: Rows, batch: Batch) -> Sequence[Change]:
        rules = self.predictor.fitted.recipe.rules
        # A missing number changes as its fill would, or such rows would water the effect down.
        filled = {n: Numbers.of(rows.values[n] + r.origin) for n in rows.gaps if isinstance(r := rules[n], NumberRule)}
        columns: dict[str, Column] = {
            name: each.column(batch.columns | filled) for name, each in self._computed.items()
        }
        return [self._constants | cleaned(self.predictor, replace(batch, columns=columns))]

    def sums(self, averager: Averager, batch: Batch) -> Figures:
        after = self.asked(averager.rows, batch)
        scale = in_target_units(averager)
        return joined([averager.at(after, scale), averager.at([{}], scale)])

    def answer(self, averages: Figures) -> Answer:
        after = averages[:1]
        before = averages[1:]
        change = after - before
        estimates = self.predictor.fitted.estimates
        # A curved model's change allows for its shrinkage, and leads from the prediction as it is.
        later = (
            before.values + estimates.inferred(change.values, change.gradients)[0]
            if estimates.debiased
            else after.values
        )
        return Answer(change, self.differences, extras={"before": before.values, "after": later})


def _several(predictor: Predictor, column: object) -> Sequence[object]:
    """The columns in a list, or in `arm,visit` unless that text is itself a name, or a call such as `cut(x, 3)`."""
    if isinstance(column, list | tuple) and column:
        return column
    is_one = "(" in str(column) or match_column(str(column), predictor.readings)
    return [column] if is_one else [name.strip() for name in re.split(COMMA, str(column))]


def _is_sloped(held: Design, name: str) -> bool:
    offsets = (rule for offset in held.offsets for rule in rule_names(offset))
    return name in offsets or any(name in term.rules for term in held.terms)
