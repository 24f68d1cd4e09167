"""Group-level covariates: columns that are constant within each level of a category, as sex is within a patient.

The category's coefficients can stand for any effect of such a column, so it gets no estimate, in any column order.
"""

from collections.abc import Collection, Mapping

import numpy as np
from msgspec.structs import replace

from leastwise.language import _, ngettext
from leastwise.linalg.solve import solve
from leastwise.prepare.prepared import Prepared
from leastwise.prepare.within import group_level_covariates
from leastwise.recipe.profile import LevelProfile
from leastwise.recipe.recipe import CategoryRule, Rows
from leastwise.terms.design import Term, category_of, inputs_of, rule_names
from leastwise.terms.encoder import Encoder
from leastwise.terms.fold_grams import FoldGrams
from leastwise.wording import argument, listed

# With this many levels pooled, those alone can estimate a group-level covariate.
_MANY_POOLED = 30
_FEWEST_CLUSTERS = 10


def without_group_level_estimates(prepared: Prepared, grams: FoldGrams, sample: Rows) -> FoldGrams:
    """The model in which each term that is made of one category's group-level covariates has no coefficient."""
    encoder = grams.encoder
    units = {term.name: rule for term in encoder.design.terms if (rule := _unit(prepared, encoder, term))}
    if not units:
        return grams
    covariates = group_level_covariates(prepared.data, encoder.recipe, units.values(), sample)
    sizes = {term.name: len(term.names) - len(term.indicators) for term in encoder.design.terms}
    aliased = dict[str, str]()
    for unit in sorted(covariates, key=lambda unit: (-sizes[unit], unit)):
        own = [
            term
            for term in encoder.design.terms
            if sizes[term.name] < sizes[unit] and term.name not in aliased and unit not in aliased
            if all(name in covariates[unit] for variable in term.variables for name in rule_names(variable))
        ]
        if own:
            aliased |= dict.fromkeys((term.name for term in own), unit)
            _report(prepared, units[unit], own, [])
    grams = _with_aliased(grams, aliased)
    while found := _summing_to_group_level(grams, units):
        unit, (*others, last) = found
        _report(prepared, units[unit], [last], others)
        grams = _with_aliased(grams, {last.name: unit})
    return grams


def _with_aliased(grams: FoldGrams, units: Mapping[str, str]) -> FoldGrams:
    """The model in which each of these terms is known to be constant within its unit."""
    if not units:
        return grams
    encoder = grams.encoder
    terms = tuple(replace(term, within=units.get(term.name, term.within)) for term in encoder.design.terms)
    return FoldGrams(Encoder(replace(encoder.design, terms=terms), encoder.recipe, encoder.shift), grams.folds)


def _summing_to_group_level(grams: FoldGrams, units: Collection[str]) -> tuple[str, list[Term]] | None:
    """A category and number terms whose combination is constant within it, as a year less an age is in a person."""
    encoder = grams.encoder
    sizes = np.sqrt(grams.total.squares[:-1])
    if grams.total.rows <= encoder.width or not (relations := solve(grams.total, encoder.allowed).relations):
        return None
    owners = {int(at): term for term, span in encoder.term_spans for at in span}
    numbers = [at for at, term in owners.items() if len(term.names) == 1 and at not in encoder.levels]
    for column, relation in relations.items():
        if column and owners[column].name in units and sizes[column]:
            terms = [owners[at] for at in numbers if abs(relation[at]) * sizes[at] > 1e-5 * sizes[column]]
            if terms:
                return owners[column].name, terms
    return None


def _unit(prepared: Prepared, encoder: Encoder, term: Term) -> CategoryRule | None:
    """The rule of a term that gives nearly every level of a category a mean of its own."""
    rule = category_of(term.variables[0], encoder.recipe.rules) if len(term.variables) == 1 else None
    if rule is None or len(term.names) < 2 or not (encoder.design.intercept or term.full[0]):
        return None
    seen = prepared.ledger.survey.profiles.get(rule.column)
    pooled = len(seen.tally.keys) - len(rule.levels) if isinstance(seen, LevelProfile) and rule.other else 0
    return rule if pooled < _MANY_POOLED else None


def _report(prepared: Prepared, rule: CategoryRule, terms: list[Term], beside: list[Term]) -> None:
    unit = rule.column
    many = len(rule.levels) >= _FEWEST_CLUSTERS
    names = listed(term.name for term in terms)
    others = listed([*(term.name for term in beside), unit])
    if beside:
        message = _(
            "{names} follows from {others}, so its effect cannot be estimated. The coefficients of {others} "
            "include its effect.",
            names=names,
            others=others,
        )
    else:
        message = ngettext(
            "{names} has one value within each {unit}, so its effect cannot be estimated. "
            "The coefficients of {unit} include its effect.",
            "{names} have one value within each {unit}, so their effects cannot be estimated. "
            "The coefficients of {unit} include their effects.",
            len(terms),
            names=names,
            unit=unit,
        )
    if many:
        remedy = _(
            "To compare one {unit} with another instead, use --drop {argument} --cluster {argument}.",
            unit=unit,
            argument=argument(unit),
        )
    else:
        remedy = ngettext(
            "Predictions are not harmed. To see its effect instead, use --drop {unit}.",
            "Predictions are not harmed. To see their effects instead, use --drop {unit}.",
            len(terms),
            unit=argument(unit),
        )
    prepared.ledger.add_finding(
        "aliased", "medium" if many else "low", [*inputs_of([*terms, *beside]), unit], message, remedy
    )
