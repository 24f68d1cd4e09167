"""What does a straight model miss that a formula could say: a bend, a code or a pair?"""

from collections.abc import Iterator

import numpy as np

from leastwise.checks.check import SURE
from leastwise.fitting.additive.lack_of_fit import LackOfFit, LackOfFitTests
from leastwise.formula.spelling import label, source
from leastwise.formula.tree import Call, Name, Product
from leastwise.language import _
from leastwise.model.results import Finding, Severity
from leastwise.recipe.recipe import NumberRule
from leastwise.stats import distributions
from leastwise.terms.splines import choose_knots, natural_basis
from leastwise.wording import percent

_MOST_FINDINGS = 3
_MOST_TESTED = 30
_MOST_PAIR_COLUMNS = 12
_MOST_CODES = 24
_SPLINE_DF = 3
# A simpler form must take up this much of what the best form does to replace it.
_NEARLY = 0.85


def nonlinearity(tests: LackOfFitTests, shares: dict[Product, float]) -> list[Finding]:
    """`shares` are the `additions` of the whole sample."""
    notable = tests.straight.family.notable_bend
    findings = []
    leading = [(term[0], share) for term, share in shares.items() if len(term) == 1]
    forms = [*_spline_score_tests(tests, tests.overall), *leading]
    bends = {label(form.argument): (form, min(share, 1.0)) for form, share in forms if isinstance(form, Call)}
    for name, (form, share) in sorted(bends.items(), key=lambda item: -item[1][1]):
        if share > notable / 2:
            message = _("A straight line does not suit {name}, so its slope is only an average.", name=name)
            remedy = _("Use --shape curved, or give it a curve in a formula.")
            detail = _("{form} explains {share} of what the line misses.", form=source(form), share=percent(share))
            severity: Severity = "medium" if share > notable else "low"
            findings.append(Finding("nonlinearity", severity, [name], message, remedy, share, detail=detail))
    return findings[:_MOST_FINDINGS]


def _spline_score_tests(tests: LackOfFitTests, found: LackOfFit) -> Iterator[tuple[Call, float]]:
    """By a score test of a spline in each number, which sees in a hundred rows what is not yet a clear lead."""
    rules = tests.straight.encoder.recipe.rules
    root = np.sqrt(np.maximum(found.tests.weights[0], 1e-200))
    ranked = dict.fromkeys(axis.rule for axis in tests.candidates.axes if axis.view == "value" and axis.inner.size > 2)
    names = [name for name in list(ranked)[:_MOST_TESTED] if is_line(tests, name)]
    for name in names:
        rule = rules[name]
        values = tests.sample.values[name]
        if isinstance(rule, NumberRule) and _takes_a_spline(np.unique(values, return_counts=True)[1]):
            basis = natural_basis(values, choose_knots(values, None, _SPLINE_DF, rule.low, rule.high))[1:]
            beyond = _beyond_line(values, basis, root)
            statistic = float(np.square(beyond @ (found.tests.scores[0] / root)).sum())
            if distributions.joint(statistic, len(beyond), None) * len(names) < 2 * SURE:
                yield Call("ns", Name(name), _SPLINE_DF), statistic / tests.sample.total


def _beyond_line(values: np.ndarray, basis: np.ndarray, root_weights: np.ndarray | float = 1.0) -> np.ndarray:
    """An orthonormal basis of what these functions of the values add to a straight line in them."""
    columns = np.vstack([np.ones(len(values)), values - values.mean(), basis]) * root_weights
    return np.linalg.qr(columns.T)[0].T[2:]


def _takes_a_spline(counts: np.ndarray) -> bool:
    """Of a column whose distinct values occur so often."""
    return len(counts) > 7 and counts.max() < 0.6 * counts.sum()


def additions(tests: LackOfFitTests, found: LackOfFit, at: np.ndarray | slice) -> dict[Product, float]:
    """The leads that a formula can say in a few columns, as its terms, the largest first."""
    terms = [set(term.variables) for term in tests.straight.encoder.design.terms]
    order = list(tests.straight.encoder.recipe.rules)
    made = dict[Product, float]()
    for part, share in sorted(found.parts.items(), key=lambda item: -item[1]):
        pair = tuple(map(Name, sorted((axis.rule for axis in part), key=order.index)))
        sizes = [1 if axis.view == "value" else axis.size - 1 if axis.view == "level" else np.inf for axis in part]
        if len(part) > 1 and set(pair) not in terms and all({name} in terms for name in pair):
            made |= {pair: share} if np.prod(sizes) <= _MOST_PAIR_COLUMNS else {}
        elif len(part) == 1 and part[0].view in ("value", "code") and is_line(tests, part[0].rule):
            form = _form(tests, part[0].rule, found.tests.scores[0], at)
            made |= {(form,): share} if form and (form,) not in made else {}
    return made


def is_line(tests: LackOfFitTests, name: str) -> bool:
    """Whether the model has a column only as it is."""
    return [term.variables for term in tests.straight.encoder.design.terms if name in term.columns] == [(Name(name),)]


def _form(tests: LackOfFitTests, name: str, scores: np.ndarray, at: np.ndarray | slice) -> Call | None:
    """The simplest way to write a number column that takes up nearly as much of the residuals as any."""
    rule = tests.straight.encoder.recipe.rules[name]
    values = tests.sample.values[name][at]
    assert isinstance(rule, NumberRule)
    distinct, counts = np.unique(values, return_counts=True)
    is_date = rule.reading.kind == "date"
    columns: dict[Call, np.ndarray] = {}
    if not is_date and min(rule.low, values.min()) > 0:
        columns[Call("log", Name(name))] = np.log(values)[None]
    if _takes_a_spline(counts):
        knots = choose_knots(values, None, _SPLINE_DF, rule.low, rule.high)
        columns[Call("ns", Name(name), _SPLINE_DF)] = natural_basis(values, knots)[1:]
    if not is_date and len(distinct) <= min(_MOST_CODES, len(values) / 10) and not (distinct % 1).any():
        columns[Call("C", Name(name))] = values == distinct[2:, None]
    gains = {}
    for form, lines in columns.items():
        beyond = _beyond_line(values, lines)
        gains[form] = np.square(beyond @ scores).sum() - 2 * len(beyond)
    return next((form for form, gain in gains.items() if gain > max(_NEARLY * max(gains.values()), 0.0)), None)
