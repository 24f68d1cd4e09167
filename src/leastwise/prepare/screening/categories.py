"""Whether a category of many small levels may be left out, or its rare levels pooled.

Prediction alone would drop a category whose F statistic is below 2, which is Mallows' Cp. But a category can explain
little beside another column precisely because that column stands in for it. So the fits with and without the category
are compared too, and it stays if it confounds another term. This is the change-in-estimate criterion (Greenland 1989).
All of it is least squares on a Gram matrix, whatever the family.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.formula.tree import Name
from leastwise.language import _
from leastwise.linalg.covariance import measure
from leastwise.linalg.solve import Solution, solve
from leastwise.passes.data import grams_by_fold
from leastwise.prepare.prepared import Prepared
from leastwise.recipe.profile import LevelProfile
from leastwise.recipe.recipe import MOST_LEVELS, CategoryRule
from leastwise.stats.distributions import joint
from leastwise.terms.design import Term, build_terms
from leastwise.terms.encoder import Encoder
from leastwise.terms.fold_grams import FoldGrams
from leastwise.wording import argument, listed

_MANY_LEVELS = 50
_LEAST_F = 2.0
_SIGNIFICANT = 0.05
_SAMPLE_ROWS = 20_000
# Coefficients for each row. This leaves room for a level for each pair of rows, beside a few other terms.
_MOST_COEFFICIENTS = 0.6


class Omission(NamedTuple):
    """What leaving a term out would cost: its F statistic, and the names of the terms that it confounds."""

    f: float
    confounded: list[str]


def omission(grams: FoldGrams, term: Term, others: list[Term]) -> Omission:
    """Compare the fit of `others` with the fit that also has `term`. F is NaN where no residual is left to test with.

    A term is confounded if its estimate without `term` lies outside its 95% confidence region with it, or if it is
    significant only without it.
    """
    # Of aliased columns the later goes, so with `term` first, those that are constant within its levels show as lost.
    model = FoldGrams(grams.encoder, (grams.total,)).restricted([term, *others])
    gram = model.total
    encoder = model.encoder
    full = solve(gram, encoder.allowed)
    reduced = solve(gram, encoder.allowed & (encoder.owners != 0))
    df = gram.rows - full.rank
    if df < 1:
        return Omission(np.nan, [])
    # The floor keeps the rounding errors of an exact fit from being tested.
    floor = 1e-20 * gram.squares[-1]
    variance = max(full.rss / df, floor)
    reduced_variance = max(reduced.rss / (gram.rows - reduced.rank), floor)

    def is_significant(fit: Solution, columns: np.ndarray, variance: float) -> bool:
        return bool(joint(measure(fit, columns)[0] / variance, len(columns), df) < _SIGNIFICANT)

    change = replace(full, beta=full.beta - reduced.beta)
    shifted = []
    flipped = []
    any_lost = False
    for other, span in zip(others, encoder.spans[1:]):
        columns = span[reduced.live[span]]
        if other.name == encoder.recipe.rules[term.name].column or not 0 < len(columns) <= _MANY_LEVELS:
            continue
        if not full.live[columns].all():
            any_lost = True
        elif is_significant(change, columns, variance):
            shifted.append(other.name)
        elif is_significant(reduced, columns, reduced_variance) and not is_significant(full, columns, variance):
            flipped.append(other.name)
    f = (reduced.rss - full.rss) / max(full.rank - reduced.rank, 1) / variance
    # A loss of significance may be a mere loss of power, which is not worth another term's whole estimate.
    return Omission(max(f, 0.0), shifted if any_lost else shifted + flipped)


def without_noisy_categories(prepared: Prepared, grams: FoldGrams) -> FoldGrams:
    """Leave out the categories of many levels that neither predict the target nor confound another term.

    Those that predict it beside all other terms stay. The rest are tried from the narrowest, each beside the terms that
    are sure to stay, so two that repeat each other, as a customer's id and name do, cannot hide each other.
    """
    ledger = prepared.ledger
    terms = grams.encoder.design.terms
    levels = {term.name: _count_levels(prepared, term) for term in terms}
    tried = [term for term in terms if levels[term.name] > _MANY_LEVELS]
    tried = [term for term in tried if levels[term.name] > MOST_LEVELS or not _predicts(grams, term)]
    staying = [term for term in terms if term not in tried]
    reasons = {}
    for term in sorted(tried, key=lambda term: (len(term.names), term.name)):
        f, confounded = omission(grams, term, staying)
        if confounded and levels[term.name] > MOST_LEVELS:
            _report_confounding(prepared, term.name, confounded)
            confounded = []
        if f < _LEAST_F and not confounded:
            reasons[term.name] = _("its many levels add more noise than they explain, F = {f}", f=f"{f:.2f}")
            continue
        if f < _LEAST_F:
            ledger.note(
                term.name, _("it explains little, but confounds {confounded} (--drop)", confounded=listed(confounded))
            )
        staying.append(term)
    if not staying:
        return grams
    for name, reason in reasons.items():
        ledger.sparse_categories.append(name)
        ledger.leave_out(name, reason)
    return grams.without(reasons)


def _predicts(grams: FoldGrams, term: Term) -> bool:
    """Whether a term earns its place beside all others, in a model without aliasing. One solve serves every term."""
    encoder = grams.encoder
    df = grams.total.rows - encoder.width
    if df < 1 or (fit := solve(grams.total, encoder.allowed)).rank < encoder.width or not fit.rss:
        return False
    columns = encoder.spans[encoder.design.terms.index(term)]
    return measure(fit, columns)[0] / len(columns) >= _LEAST_F * fit.rss / df


def _count_levels(prepared: Prepared, term: Term) -> int:
    """Before pooling, or 0 where the term was asked for by name."""
    if term.name not in prepared.request.droppable:
        return 0
    seen = prepared.ledger.survey.profiles[term.name]
    return len(seen.tally.keys) if isinstance(seen, LevelProfile) else len(term.names) + 1


def _report_confounding(prepared: Prepared, column: str, confounded: list[str]) -> None:
    """Past the most levels that get coefficients, keeping the column would not remove the bias."""
    message = _(
        "The effect of {confounded} is not the same within the levels of {column} as between them, and "
        "{column} has too many levels for a coefficient each.",
        confounded=listed(confounded),
        column=column,
    )
    remedy = _(
        "To compare only rows of one {column}, give --absorb {argument}.", column=column, argument=argument(column)
    )
    prepared.ledger.add_finding("confounded", "medium", [column], message, remedy)


def confounding_rare_levels(prepared: Prepared) -> dict[str, list[str]]:
    """The first column whose rare levels must not be pooled, if there is one, with the terms that they confound."""
    width = sum(len(term.names) for term in prepared.design.terms)
    for rule in sorted(prepared.ledger.rare_levels, key=lambda rule: (len(rule.levels), rule.name)):
        has_room = width + len(rule.levels) < _MOST_COEFFICIENTS * prepared.data.train
        if has_room and (confounded := _confounded_by(prepared, rule)):
            return {rule.column: confounded}
    return {}


def _confounded_by(prepared: Prepared, rare: CategoryRule) -> list[str]:
    """Judged on a sample, beside the column's pooled form and all terms but other categories of many levels."""
    recipe = replace(prepared.recipe, rules=prepared.recipe.rules | {rare.name: rare})
    [term] = build_terms([(Name(rare.name),)], True, recipe.rules)
    others = [each for each in prepared.design.terms if each.name == rare.column or len(each.names) <= _MANY_LEVELS]
    encoder = Encoder(replace(prepared.design, terms=(term, *others)), recipe)
    sample = prepared.data.sample(recipe, _SAMPLE_ROWS)
    # Any one row is near enough to the others to keep the cross-products small.
    encoder.shift[encoder.layout.dense[1:]] = encoder.with_target(sample.take(slice(1))).values[1:-1, 0]
    grams = grams_by_fold(encoder.with_target(sample), sample, sample.weights, encoder.shift, 1, 0)
    return omission(FoldGrams(encoder, grams), term, others).confounded
