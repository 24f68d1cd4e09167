"""Informative missingness: a column's blank rows, its other rows or its pooled levels all have one outcome.

Such a group keeps its own effect, and blanks are reported as a likely leak. Only a group so small that chance explains
it gives its effect up, since it would separate the classes and so make its coefficient infinite.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.language import _, ngettext, sentences
from leastwise.linalg.gram import Gram
from leastwise.prepare.prepared import Prepared
from leastwise.recipe.imputation import missing_in
from leastwise.recipe.recipe import FEWEST_ROWS, MISSING, CategoryRule, NumberRule, Rows
from leastwise.terms.design import build_terms
from leastwise.terms.fold_grams import FoldGrams
from leastwise.wording import argument, listed, number, quoted

# The p-values below which a group of one outcome keeps its effect, and is reported.
_KEPT = 0.05
_REPORTED = 0.001
# A group nearly has one outcome if it has this share of the exceptions that other rows would.
_NEARLY = 0.05
_MOST_FINDINGS = 6


class PureGroup(NamedTuple):
    """Of its `rows`, `alike` have this `value` of the target, which has this `share` of all rows."""

    rows: float
    alike: float
    value: float
    share: float

    @property
    def p_value(self) -> float:
        """A rough binomial chance of rows so alike, or 1 if they are not even nearly of one outcome."""
        exceptions = self.rows - self.alike
        expected = self.rows * (1 - self.share)
        if self.rows < FEWEST_ROWS or exceptions > _NEARLY * expected:
            return 1.0
        return math.exp(self.alike * math.log(self.share) + exceptions * math.log(3 / _NEARLY))


def report_informative_missingness(prepared: Prepared, grams: FoldGrams, sample: Rows) -> None:
    """One finding for each set of columns whose missing values give the outcome away."""
    places = {name: at for at, name in enumerate(grams.encoder.names)}
    found: dict[tuple[bool, PureGroup], list[str]] = {}
    for name, rule in grams.encoder.recipe.rules.items():
        level = rule.levels[rule.missing or 0] if isinstance(rule, CategoryRule) else MISSING
        if rule.marks_missing and (column := places.get(f"{name}[{level}]")):
            blank, filled = _groups(prepared, grams.total, column, missing_in(sample, name), sample)
            # Where both are alike, the rarer outcome is the one that is given away.
            group = min((blank, filled), key=lambda each: (each.p_value > _REPORTED, each.share))
            if group.p_value <= _REPORTED:
                found.setdefault((group is blank, group), []).append(rule.column)
    for (is_blank, group), columns in sorted(found.items(), key=lambda item: item[0][1].p_value)[:_MOST_FINDINGS]:
        _report(prepared, group, columns, is_blank=is_blank, is_sample=len(sample) < prepared.data.train)


def _report(prepared: Prepared, group: PureGroup, columns: list[str], *, is_blank: bool, is_sample: bool) -> None:
    target = prepared.request.target
    classes = prepared.family.target.classes
    value = quoted(prepared.family.target.label(group.value)) if classes else number(group.value)
    count = f"{group.rows:,.0f}"
    if group.alike == group.rows:
        rows = _("all the {count} rows", count=count)
    else:
        rows = _("{alike} of the {count} rows", alike=f"{group.alike:,.0f}", count=count)
    if is_sample and len(classes) != 2:
        rows = _("{rows} of a sample", rows=rows)
    places = {"target": target, "value": value, "rows": rows, "columns": listed(columns), "share": f"{group.share:.0%}"}
    if is_blank:
        evidence = ngettext(
            "{target} is {value} in {rows} where {columns} is blank, against {share} of all rows.",
            "{target} is {value} in {rows} where {columns} are blank, against {share} of all rows.",
            len(columns),
            **places,
        )
    else:
        evidence = ngettext(
            "{target} is {value} in {rows} where {columns} is filled in, against {share} of all rows.",
            "{target} is {value} in {rows} where {columns} are filled in, against {share} of all rows.",
            len(columns),
            **places,
        )
    message = sentences(evidence, _("That is likely a leak. The blanks keep an effect of their own."))
    remedy = _(
        "If that is known only once {target} is, the score means nothing: use --drop {columns}.",
        target=target,
        columns=argument(",".join(columns)),
    )
    prepared.ledger.add_finding("leak", "high" if group.share < 0.5 else "medium", columns, message, remedy)


def _groups(prepared: Prepared, gram: Gram, column: int, inside: np.ndarray, sample: Rows) -> Iterator[PureGroup]:
    """The rows of a 0/1 column, and the others. The Gram matrix counts two classes, and a sample other targets."""
    if len(prepared.family.target.classes) == 2:
        values = np.array([1.0, 0.0])
        ones = gram.entries[-1] + gram.shift[-1] * gram.entries[0]
        by_class = np.array([ones, gram.entries[0] - ones]) * gram.rows / gram.weight
        totals = by_class[:, 0]
        own = by_class[:, column] + gram.shift[column] * totals
    else:
        values, codes, totals = np.unique(sample.y, return_inverse=True, return_counts=True)
        own = np.bincount(codes, inside)
    for counts in np.round([own, totals - own], 6):
        most = counts.argmax()
        yield PureGroup(counts.sum(), counts[most], float(values[most]), totals[most] / totals.sum())


def without_chance_groups(prepared: Prepared, grams: FoldGrams, sample: Rows) -> FoldGrams:
    """The model without the indicators and pooled levels that separate the outcome only by chance."""
    encoder = grams.encoder
    gram = grams.total
    rules = dict(encoder.recipe.rules)
    places = {name: at for at, name in enumerate(encoder.names)}

    def is_chance(name: str, inside: np.ndarray) -> bool:
        column = places.get(name)
        if not column or not prepared.family.separating(gram, np.array([column]))[0]:
            return False
        return next(_groups(prepared, gram, column, inside, sample)).p_value > _KEPT

    for name, rule in encoder.recipe.rules.items():
        if isinstance(rule, NumberRule):
            if is_chance(f"{name}[{MISSING}]", missing_in(sample, name)):
                rules[name] = replace(rule, indicator=False)
                prepared.ledger.note(rule.column, _("the indicator is dropped, as its few rows have one outcome"))
        elif f"{name}[{rule.levels[0]}]" not in places:
            for code in sorted(filter(None, (rule.other, rule.missing)), reverse=True):
                if is_chance(f"{name}[{rule.levels[code]}]", sample.values[name] == code):
                    note = _(
                        "{level} has no effect of its own, as its few rows have one outcome", level=rule.levels[code]
                    )
                    prepared.ledger.note(rule.column, note)
                    rules[name] = rule = _without_level(rule, code)
    if rules == encoder.recipe.rules:
        return grams
    terms = build_terms([term.variables for term in encoder.design.terms], encoder.design.intercept, rules)
    for term in terms:
        if not term.names:
            prepared.ledger.leave_out(term.columns[0], _("its only other level is a few rows of one outcome"))
    return grams.restricted([term for term in terms if term.names], replace(encoder.recipe, rules=rules))


def _without_level(rule: CategoryRule, code: int) -> CategoryRule:
    """The rule with its pooled or missing level counted as the reference."""

    def moved(old: int | None) -> int | None:
        return None if old is None else 0 if old == code else old - (old > code)

    shares = (rule.shares[0] + rule.shares[code], *rule.shares[1:code], *rule.shares[code + 1 :])
    levels = rule.levels[:code] + rule.levels[code + 1 :]
    return replace(rule, levels=levels, shares=shares, other=moved(rule.other), missing=moved(rule.missing))
