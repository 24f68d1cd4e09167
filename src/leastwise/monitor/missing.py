"""The rows for which a column tells the model nothing: missing values, unreadable texts and new levels."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from leastwise.language import N_, _, sentences
from leastwise.model.monitoring import Reference
from leastwise.model.results import Finding, Severity
from leastwise.monitor.impact import severity_of
from leastwise.monitor.significance import increase_test
from leastwise.monitor.tally import DriftTally
from leastwise.recipe.recipe import FEWEST_ROWS, MOST_LEVELS, CategoryRule, Rule
from leastwise.records import Record
from leastwise.values.parsing.numbers import tokenize
from leastwise.wording import listed, percent, quoted

# A rise by this share of the rows is reported whatever its impact, and a tenth of it where training had none.
_NOTABLE = 0.02
# A row without a prediction counts as one whose linear predictor moved by this many spreads.
NO_PREDICTION_IMPACT = 2.0


class Share(Record, frozen=True):
    """A share of the rows in training and now, with the p-value of its rise."""

    then: float
    now: float
    p_value: float

    @classmethod
    def of(cls, then: float, training_rows: float, count: float, tally: DriftTally) -> "Share":
        now = count / tally.rows
        return cls(then, now, increase_test(then, training_rows, now, tally.effective_rows))

    @property
    def rise(self) -> float:
        return self.now - self.then

    def severity(self, impact: float, alpha: float) -> Severity | None:
        """`impact` is that on each such row."""
        notable = self.rise >= (_NOTABLE if self.then else _NOTABLE / 10)
        return severity_of(self.rise * impact, notable=notable) if self.p_value <= alpha else None


class Missingness(Record, frozen=True):
    """Of one column. `unrecognized` rows have a new level, or a text in place of a number, such as the `examples`."""

    rule: Rule
    missing: Share
    unrecognized: Share
    examples: list[str]

    @classmethod
    def of(cls, rules: Sequence[Rule], tally: DriftTally, reference: Reference, training_rows: float) -> "Missingness":
        rule = min(rules, key=lambda rule: (rule.reading.derived is not None, isinstance(rule, CategoryRule)))
        missing = reference.gaps.get(rule.column, 0.0)
        expected = _unseen_share(rule, training_rows) if isinstance(rule, CategoryRule) else missing
        texts = tally.unrecognized.get(rule.name)
        return cls(
            rule,
            Share.of(missing, training_rows, tally.missing.get(rule.column, 0.0), tally),
            Share.of(expected, training_rows, texts.present if texts else 0.0, tally),
            texts.tally.labels.head(3).to_list() if texts else [],
        )

    @property
    def new_levels(self) -> float | None:
        return self.unrecognized.now if isinstance(self.rule, CategoryRule) else None

    @property
    def has_risen(self) -> bool:
        """Whether such rows may be enough to move the column's mean contribution."""
        return max(self.missing.rise, (self.new_levels or 0.0) - self.unrecognized.then) > _NOTABLE / 2

    def findings(self, importance: float, alpha: float) -> Iterator[Finding]:
        """`importance` is the column's impact on a typical row."""
        yield from self._more_missing(importance, alpha)
        rule = self.rule
        new = self.unrecognized
        if not isinstance(rule, CategoryRule) or not (severity := new.severity(importance, alpha)):
            return
        seen = _(
            "{column} has new levels, such as {examples}, in {share} of the rows.",
            column=rule.column,
            examples=listed(map(quoted, self.examples)),
            share=percent(new.now),
        )
        effect = _("They get the average effect.")
        if rule.other is not None:
            effect = _("They get the effect of {level}.", level=rule.levels[rule.other])
        remedy = _("If they are old levels under new names, rename them. Otherwise fit the model with such rows.")
        yield Finding("new_levels", severity, [rule.column], sentences(seen, effect), remedy, new.rise * importance)

    def _more_missing(self, importance: float, alpha: float) -> Iterator[Finding]:
        rule = self.rule
        missing = self.missing
        unreadable = self.new_levels is None and self.unrecognized.now > missing.rise / 2 > 0
        other_unit = (
            unreadable and rule.reading.kind == "number" and bool(tokenize(pl.Series(self.examples))["unit"][0])
        )
        unpredicted = other_unit or not rule.keeps_missing
        impact = NO_PREDICTION_IMPACT if unpredicted else importance
        if not (severity := missing.severity(impact, alpha)):
            return
        if other_unit:
            template = N_(
                "{column} has another unit, as with {examples}, or is missing in {now} of the rows, against {then} "
                "in training."
            )
        elif unreadable:
            template = N_(
                "{column} cannot be read, as with {examples}, or is missing in {now} of the rows, against {then} in"
                " training."
            )
        else:
            template = N_("{column} is missing in {now} of the rows, against {then} in training.")
        examples = listed(map(quoted, self.examples))
        then = percent(missing.then) if missing.then else "0%"
        message = _(template, column=rule.column, examples=examples, now=percent(missing.now), then=then)
        if unpredicted:
            message = sentences(message, _("These rows get no prediction."))
        remedy = _("Write it as in training.") if unreadable else _("Find out where the values are lost.")
        code = "changed_unit" if other_unit else "more_missing"
        yield Finding(code, severity, [rule.column], message, remedy, missing.rise * impact)


def _unseen_share(rule: CategoryRule, training_rows: float) -> float:
    """The share of fresh rows to expect outside the model's levels.

    As in the Good-Turing estimate, they gain as many rows as the rarest of the model's levels had in training.
    """
    counts = np.rint(np.array(rule.shares) * training_rows)[rule.own_codes]
    at_the_limit = counts.min() <= FEWEST_ROWS or len(counts) >= MOST_LEVELS
    rarest = float(counts[counts == counts.min()].sum()) if at_the_limit else 0.0
    pooled = len(rule.merged) / training_rows if rule.other is None else rule.shares[rule.other]
    return min(pooled + rarest / training_rows, 1.0)
