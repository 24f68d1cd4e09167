"""What automatic choice cuts once it has seen the summary: leaks, exact sums, useless categories, pure fill groups."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from msgspec.structs import replace

from leastwise.clean import identities
from leastwise.clean.choice import without_level
from leastwise.clean.profile import LevelProfile
from leastwise.clean.recipe import CategoryRule, NumberRule, Recipe, Rows
from leastwise.core.covariance import wald
from leastwise.core.solve import solve
from leastwise.core.summary import Summary, total
from leastwise.design.encoder import Encoder
from leastwise.design.terms import build_terms, rule_name
from leastwise.pipeline.prepare import Prepared
from leastwise.wording import argument, listed

LAW_BELOW = 0.1
MANY_LEVELS, LEAST_F = 50, 2.0
_NEARLY_EXACT = 4e-4


@dataclass(frozen=True)
class Summed:
    """A model's columns, and each fold's summary of them."""

    encoder: Encoder
    folds: tuple[Summary, ...]

    @cached_property
    def summary(self) -> Summary:
        return total(self.folds)

    def restricted(self, terms: Collection, recipe: Recipe | None = None) -> "Summed":
        encoder, columns = self.encoder.restricted(list(terms), recipe)
        return Summed(encoder, tuple(fold.take(columns) for fold in self.folds))

    def without(self, columns: Collection[str]) -> "Summed":
        """The model less every term that reads one of these input columns."""
        terms = self.encoder.design.terms
        return self.restricted([term for term in terms if not set(term.columns) & set(columns)]) if columns else self


def cut(prepared: Prepared, summed: Summed, sample: Rows) -> Summed:
    values = _number_values(prepared.recipe, sample)
    summed = _without_leaks(prepared, summed, sample, values)
    if prepared.request.automatic and summed.summary.rows > summed.encoder.width:
        summed = _without_sums(prepared, summed, values)
        summed = _without_noise(prepared, summed)
    if prepared.request.automatic and prepared.logistic:
        summed = _without_pure_groups(prepared, summed)
    return summed


def _number_values(recipe: Recipe, rows: Rows) -> dict[str, np.ndarray]:
    """The number columns with their gaps open again, and the untransformed target."""
    values = {name: rows.values[name] for name, rule in recipe.rules.items() if isinstance(rule, NumberRule)}
    values |= {name: np.where(gaps, np.nan, values[name]) for name, gaps in rows.gaps.items() if name in values}
    return values | {recipe.target.column: rows.y}


def _without_leaks(prepared: Prepared, summed: Summed, sample: Rows, values: dict[str, np.ndarray]) -> Summed:
    leaks = _find_leaks(prepared, summed.encoder, sample, values)
    if not leaks:
        return summed
    ledger, target = prepared.ledger, prepared.request.target
    rest = summed.without({column for columns in leaks.values() for column in columns})
    fit, summary = solve(rest.summary, np.ones(rest.encoder.width, bool), 0), rest.summary
    explained = 1 - fit.rss / summary.squares[-1] * (summary.rows - 1) / max(summary.rows - fit.rank, 1)
    # Two classes obey no law: a column that gives them away is a copy, however little else explains.
    law = explained < LAW_BELOW and not (prepared.recipe.target.classes and rest.encoder.design.terms)
    gone = []
    for text, columns in leaks.items():
        free = [] if law else [column for column in columns if column in prepared.request.chosen]
        gone += free
        for column in free:
            ledger.leave_out(column, f"it gives the target away, as {text}")
        if free:
            message = f"{text}, so a model would only repeat it. Left out: {listed(free)}."
            remedy = f"If they are known before {target} is, bring them back with --keep {argument(','.join(free))}."
            ledger.find("leak", "medium", columns, message, remedy)
        else:
            why = "Little else explains it, so it is fitted as an exact law" if law else "It is fitted as asked"
            remedy = f"If {listed(columns)} cannot be known before {target}, the score means nothing: use --drop."
            ledger.find("leak", "high", columns, f"{text}. {why}.", remedy)
    return summed.without(gone)


def _find_leaks(
    prepared: Prepared, encoder: Encoder, sample: Rows, values: dict[str, np.ndarray]
) -> dict[str, list[str]]:
    """Each identity that gives the target, with its columns. The sample proposes and all training rows decide."""
    recipe, target = prepared.recipe, prepared.request.target
    leaks: dict[str, list[str]] = {}

    def holds(tally: Callable[[Rows], tuple[int, int]]) -> bool:
        whole = len(sample) == prepared.data.train
        return identities.mostly(*(tally(sample) if whole else prepared.data.visit("checking a leak", encoder, tally)))

    values = dict(values)
    while len(leaks) < 10 and (found := identities.find_identity(target, values)):
        if not holds(partial(lambda identity, rows: identity.tally(_number_values(recipe, rows)), found)):
            break
        leaks[str(found)] = list(found.columns)
        values = {name: column for name, column in values.items() if name not in found.columns}
    for name, rule in recipe.rules.items():
        if isinstance(rule, CategoryRule) and (given := identities.copies_target(sample.y, sample.values[name])):
            outcomes = np.array([given.get(code, np.nan) for code in range(len(rule.levels))])
            if holds(partial(_copied, name, outcomes)):
                leaks[f"{target} = a relabelling of {rule.column}"] = [rule.column]
    return leaks


def _copied(name: str, outcomes: np.ndarray, rows: Rows) -> tuple[int, int]:
    expected = outcomes[rows.values[name]]
    return int((expected == rows.y).sum()), int((~np.isnan(expected)).sum())


def _without_sums(prepared: Prepared, summed: Summed, values: dict[str, np.ndarray]) -> Summed:
    """Of number columns that add up to one another, give up the one least correlated with the target."""
    encoder, summary = summed.encoder, summed.summary
    terms = zip(encoder.design.terms, encoder.spans)
    plain = {term.name: int(span[0]) for term, span in terms if term.name in values and term.columns == (term.name,)}
    at = np.array(list(plain.values()), np.intp)
    whole, squares = solve(summary, encoder.allowed), summary.squares
    inflated = squares[at] * np.einsum("ij,ij->i", whole.factor, whole.factor)[at] > 1 / _NEARLY_EXACT
    if whole.live[at].all() and not inflated.any():
        return summed

    links = np.abs(summary.gram[-1] - summary.gram[0] * summary.means[-1]) / np.sqrt(
        np.maximum(squares * squares[-1], 1e-300)
    )
    names = sorted(plain, key=lambda name: (name in prepared.request.chosen, -round(links[plain[name]], 9), name))
    ordered = summary.take([0, *(plain[name] for name in names)])
    fit, sizes = solve(ordered, np.ones(ordered.width, bool), 0), np.sqrt(ordered.squares[:-1])
    gone: list[str] = []
    for index, name in enumerate(names, 1):
        own = fit.factor[index, index]
        if name not in prepared.request.chosen or not sizes[index] or 0 < own * sizes[index] < _NEARLY_EXACT**-0.5:
            continue
        pulls = np.abs(fit.factor[:, index] / own if own else fit.relations[index])[1:index] * sizes[1:index]
        others = [names[k] for k in np.argsort(-pulls)[:40] if pulls[k] > 1e-6 * sizes[index] and names[k] not in gone]
        found = identities.fit_identity(name, others, values) if others else None
        if found and identities.mostly(*found.tally(values)):
            gone.append(name)
            prepared.ledger.leave_out(name, f"it adds nothing, as {found}")
            message = f"{found}, so {name}, the least correlated with the target, is left out."
            prepared.ledger.find(
                "aliased", "low", [name, *found.columns], message, f"To give up another, use --keep {argument(name)}."
            )
    return summed.without(gone)


def _without_noise(prepared: Prepared, summed: Summed) -> Summed:
    """Leave out categories of many levels that explain about as much as random ones would."""
    encoder, gone = summed.encoder, []
    for term, span in zip(encoder.design.terms, encoder.spans):
        seen = prepared.ledger.survey.profiles.get(term.name)
        many = isinstance(seen, LevelProfile) and len(seen.tally.keys) > MANY_LEVELS
        if not many or term.name not in prepared.request.chosen:
            continue
        fit = solve(summed.summary, encoder.allowed)
        live = span[fit.live[span]]
        variance = fit.rss / max(summed.summary.rows - fit.rank, 1)
        if len(live) and variance and (f := wald(fit.beta, fit.factor, live) / len(live) / variance) < LEAST_F:
            gone.append(term.name)
            prepared.ledger.leave_out(term.name, f"its many levels explain little more than chance would, F = {f:.2f}")
    return summed.without(gone) if len(gone) < len(encoder.design.terms) else summed


def pure_columns(summary: Summary, columns: np.ndarray) -> np.ndarray:
    """Whether the rows of each 0/1 column are all in one class of a 0/1 target, whose shift is 0."""
    shift = summary.shift[columns]
    rows = summary.gram[0, columns] + shift * summary.weight
    positives = summary.gram[-1, columns] + shift * summary.gram[0, -1]
    return (rows > 1e-12 * summary.weight) & (np.minimum(positives, rows - positives) <= 1e-12 * summary.weight)


def _without_pure_groups(prepared: Prepared, summed: Summed) -> Summed:
    """A group that cleaning made gets no coefficient if its rows are all in one class: that would be infinite."""
    encoder = summed.encoder
    rules = dict(encoder.recipe.rules)
    for term, span in zip(encoder.design.terms, encoder.spans):
        for name, pure in zip(term.indicators[::-1], pure_columns(summed.summary, span[::-1])):
            if pure:
                rules[name] = replace(rules[name], indicator=False)
                prepared.ledger.note(name, "the indicator is dropped, since its rows are all in one class")
        rule = rules.get(rule_name(term.variables[0]) or "")
        if isinstance(rule, CategoryRule) and term.full == (False,):
            for code in sorted(filter(None, (rule.other, rule.missing)), reverse=True):
                if pure_columns(summed.summary, span[[code - 1]])[0]:
                    prepared.ledger.note(
                        rule.column, f"{rule.levels[code]} is all in one class, so counts as the reference"
                    )
                    rules[rule.name] = rule = without_level(rule, code)
    if rules == encoder.recipe.rules:
        return summed
    terms = build_terms([term.variables for term in encoder.design.terms], encoder.design.intercept, rules)
    for term in terms:
        if not term.names:
            prepared.ledger.leave_out(term.columns[0], "its only other level is all in one class")
    return summed.restricted([term for term in terms if term.names], replace(encoder.recipe, rules=rules))
