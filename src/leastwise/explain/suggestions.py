"""A short formula for those who want a straight model, and the bends that such a model misses."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.checks.check import SURE
from leastwise.clean.filter import folds_of
from leastwise.clean.recipe import NumberRule
from leastwise.core import distributions
from leastwise.core.scores import Scores
from leastwise.design.splines import choose_knots, natural_basis
from leastwise.estimate.leads import CLEAR, Found, Leads
from leastwise.estimate.outcome import Outcome
from leastwise.formula.spelling import label, source
from leastwise.formula.tree import Call, Expression, Formula, Name, Product
from leastwise.model.results import Finding, Severity
from leastwise.wording import listed, percent

_LOSSES = {
    "log_loss": "log loss",
    "brier": "Brier score",
    "mean_deviance": "mean deviance",
    "mse": "mean squared error",
}
_MOST_CHANGES, _MOST_PAIR_COLUMNS, _MOST_CODES, _SPLINE_DF = 3, 12, 24, 3
# A change must be this much of the best one to join it, and a simpler form this much of the best form to replace it.
_BESIDE_BEST, _NEARLY = 0.1, 0.85
# A column is far-flung if its range is this many times that of nearly all its values.
_FAR = 2.0
_MOST_TESTED = 30
_ACTIONS = {
    "log": "taking the log of {}",
    "ns": "fitting a curve to {}",
    "C": "treating the values of {} as categories",
}


@dataclass(frozen=True)
class Change:
    """Other `forms` for some number columns, `pairs` to add, and perhaps a `logged` target."""

    forms: dict[Expression, Call]
    pairs: list[Product]
    logged: Call | None = None


def nonlinearity(leads: Leads, found: Found) -> list[Finding]:
    notable, findings = leads.straight.family.notable_bend, []
    additions = _additions(leads, found, slice(None)).items()
    forms = [*_tested_bends(leads, found), *((term[0], share) for term, share in additions if len(term) == 1)]
    bends = {label(form.argument): (form, min(share, 1.0)) for form, share in forms if isinstance(form, Call)}
    for name, (form, share) in sorted(bends.items(), key=lambda item: -item[1][1]):
        if share > notable / 2:
            message = f"A straight line does not suit {name}, so its slope is only an average."
            remedy = "Use --shape curved, or give it a curve in a formula."
            detail = f"{source(form)} explains {percent(share)} of what the line misses."
            severity: Severity = "medium" if share > notable else "low"
            findings.append(Finding("nonlinearity", severity, [name], message, remedy, share, detail=detail))
    return findings[:_MOST_CHANGES]


def _tested_bends(leads: Leads, found: Found) -> Iterator[tuple[Call, float]]:
    """By a score test of a spline in each number, which sees in a hundred rows what is not yet a clear lead."""
    rules, root = leads.straight.encoder.recipe.rules, np.sqrt(np.maximum(found.weights, 1e-200))
    ranked = dict.fromkeys(axis.rule for axis in leads.stock.axes if axis.view == "value" and axis.size > 2)
    names = [name for name in list(ranked)[:_MOST_TESTED] if _is_line(leads, name)]
    for name in names:
        rule, values = rules[name], leads.sample.values[name]
        if isinstance(rule, NumberRule) and _takes_a_spline(np.unique(values, return_counts=True)[1]):
            basis = natural_basis(values, choose_knots(values, None, _SPLINE_DF, rule.low, rule.high))[1:]
            beyond = np.linalg.qr((np.vstack([np.ones(len(values)), values - values.mean(), basis]) * root).T)[0].T[2:]
            statistic = float(np.square(beyond @ (found.scores / root)).sum())
            if distributions.joint(statistic, len(beyond), None) * len(names) < 2 * SURE:
                yield Call("ns", Name(name), _SPLINE_DF), statistic / leads.sample.total


def _takes_a_spline(counts: np.ndarray) -> bool:
    """Of a column whose distinct values occur so often."""
    return len(counts) > 7 and counts.max() < 0.6 * counts.sum()


def changes(outcome: Outcome, leads: Leads, found: Found) -> Iterator[Change]:
    """What every fold finds without its own rows, so that its cross-validated score is earned; and then a log."""
    least, betas = leads.straight.family.notable_bend / 2, outcome.models[0].betas
    shares = _additions(leads, found, slice(None))
    wanted = [term for term, share in shares.items() if share > max(least, _BESIDE_BEST * max(shares.values()))]
    fold = folds_of(leads.sample, betas.shape[1] - 1, outcome.prepared.data.seed)
    for each, beta in enumerate(betas.T[1:]):
        if wanted:
            at = outcome.prepared.data.plan.training(fold, each, betas.shape[1] - 1)
            again = _additions(leads, leads.found(beta, at, CLEAR / 2), at)
            wanted = [term for term in wanted if term in again]
    if wanted := wanted[:_MOST_CHANGES]:
        forms = {term[0].argument: term[0] for term in wanted if isinstance(term[0], Call)}
        yield Change(forms, [term for term in wanted if len(term) > 1])
    if outcome.prepared.loggable and outcome.prepared.lowest > 0:
        yield from _logged(leads)


def _logged(leads: Leads) -> Iterator[Change]:
    """The log of a skewed target, but only with that of every column whose far-off values it would blow up."""
    y, encoder = leads.sample.y, leads.straight.encoder
    if np.mean((y - y.mean()) ** 3) <= y.std() ** 3:
        return
    forms: dict[Expression, Call] = {}
    for name, rule in encoder.recipe.rules.items():
        if isinstance(rule, NumberRule):
            low, high = np.quantile(leads.sample.values[name], [0.01, 0.99])
            if high > low and rule.high - rule.low > _FAR * (high - low):
                if rule.low < 0 or not _is_line(leads, name) or rule.reading.kind == "date":
                    return
                forms[Name(name)] = Call("log" if rule.low else "log1p", Name(name))
    yield Change(forms, [], Call("log", encoder.design.target))


def _additions(leads: Leads, found: Found, at: np.ndarray | slice) -> dict[Product, float]:
    """The leads that a formula can say in a few columns, as its terms, the largest first."""
    terms = [set(term.variables) for term in leads.straight.encoder.design.terms]
    order, additions = list(leads.straight.encoder.recipe.rules), dict[Product, float]()
    for part, share in sorted(found.parts.items(), key=lambda item: -item[1]):
        pair = tuple(map(Name, sorted((axis.rule for axis in part), key=order.index)))
        sizes = [1 if axis.view == "value" else axis.size - 1 if axis.view == "level" else np.inf for axis in part]
        if len(part) > 1 and set(pair) not in terms and all({name} in terms for name in pair):
            additions |= {pair: share} if np.prod(sizes) <= _MOST_PAIR_COLUMNS else {}
        elif len(part) == 1 and part[0].view in ("value", "code") and _is_line(leads, part[0].rule):
            form = _form(leads, part[0].rule, found.scores, at)
            additions |= {(form,): share} if form and (form,) not in additions else {}
    return additions


def _is_line(leads: Leads, name: str) -> bool:
    """Whether the model has a column only as it is."""
    return [term.variables for term in leads.straight.encoder.design.terms if name in term.columns] == [(Name(name),)]


def _form(leads: Leads, name: str, scores: np.ndarray, at: np.ndarray | slice) -> Call | None:
    """The simplest way to write a number column that takes up nearly as much of the residuals as any."""
    rule, values = leads.straight.encoder.recipe.rules[name], leads.sample.values[name][at]
    assert isinstance(rule, NumberRule)
    (distinct, counts), is_date = np.unique(values, return_counts=True), rule.reading.kind == "date"
    columns: dict[Call, np.ndarray] = {}
    if not is_date and rule.low > 0:
        columns[Call("log", Name(name))] = np.log(values)[None]
    if _takes_a_spline(counts):
        knots = choose_knots(values, None, _SPLINE_DF, rule.low, rule.high)
        columns[Call("ns", Name(name), _SPLINE_DF)] = natural_basis(values, knots)[1:]
    if not is_date and len(distinct) <= min(_MOST_CODES, len(values) / 10) and not (distinct % 1).any():
        columns[Call("C", Name(name))] = values == distinct[2:, None]
    gains = {}
    for form, lines in columns.items():
        beyond = np.linalg.qr(np.vstack([np.ones(len(values)), values - values.mean(), lines]).T)[0].T[2:]
        gains[form] = np.square(beyond @ scores).sum() - 2 * len(beyond)
    return next((form for form, gain in gains.items() if gain > max(_NEARLY * max(gains.values()), 0.0)), None)


def formula_for(change: Change, formula: Formula, available: list[str]) -> str:
    """The user's formula with the change. An automatic one stays automatic; `available` is what its `.` stands for."""
    terms = [(change.forms.get(term[0], term[0]),) if len(term) == 1 else term for term in formula.terms] + change.pairs
    right = _beside_dot(terms, formula, available) if formula.dotted else " + ".join(map(_spelt, terms))
    offsets = "".join(f" + offset({source(offset)})" for offset in formula.offsets)
    return f"{source(change.logged or formula.target)} ~ {right}{offsets}{'' if formula.intercept else ' - 1'}"


def _beside_dot(terms: list[Product], formula: Formula, available: list[str]) -> str:
    """The terms as a `.`, less the columns that it should not bring, plus whatever it lacks or the user named."""
    wanted = set(terms)
    implied = {(Name(name),) for name in available if name not in formula.written}
    removed = [f" - {source(Name(name))}" for name in available if (Name(name),) not in wanted]
    added = [f" + {_spelt(term)}" for term in terms if term not in implied]
    return "".join([".", *removed, *added])


def _spelt(term: Product) -> str:
    return ":".join(map(source, term))


def loss_name(scores: Scores) -> str:
    """The score by which models are compared."""
    return next(name for name in _LOSSES if name in scores)


def saving(before: Scores, after: Scores) -> float:
    """The share of the loss that is saved, on as many rows."""
    name = loss_name(before)
    if not before[name] or after.get(name) is None or after["rows"] != before["rows"]:
        return 0.0
    return float(1 - after[name] / before[name])


def gain_words(before: Scores, after: Scores) -> str:
    name = loss_name(before)
    better = saving(before, after) >= 0
    if name == "mse" and before["r2"] is not None:
        return f"{'lifts' if better else 'lowers'} the cross-validated R² from {_contrast(before['r2'], after['r2'])}"
    verb = "lowers" if better else "raises"
    return f"{verb} the cross-validated {_LOSSES[name]} from {_contrast(before[name], after[name])}"


def describe(change: Change, before: Scores, after: Scores) -> str:
    named: dict[str, list[str]] = {words: [] for words in _ACTIONS.values()}
    for form in [*filter(None, [change.logged]), *change.forms.values()]:
        named[_ACTIONS[form.function.removesuffix("1p")]].append(label(form.argument))
    pairs = [":".join(map(label, pair)) for pair in change.pairs]
    named["adding the interactions {}" if len(pairs) > 1 else "adding the interaction {}"] = pairs
    actions = [words.format(listed(names)) for words, names in named.items() if names]
    # The actions hold lists of their own, so the last one is set off by a comma too.
    text = actions[0] if len(actions) == 1 else f"{', '.join(actions[:-1])}, and {actions[-1]},"
    return f"In the straight model, {text} {gain_words(before, after)}."


def _contrast(before: float, after: float) -> str:
    """Two scores, with enough decimals to tell them apart."""
    decimals = next((count for count in range(3, 12) if round(before, count) != round(after, count)), 12)
    return f"{before:.{decimals}f} to {after:.{decimals}f}"
