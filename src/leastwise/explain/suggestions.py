"""A short formula for those who want a straight model, and the bends that such a model misses."""

from dataclasses import dataclass

import numpy as np

from leastwise.clean.filter import folds_of
from leastwise.clean.recipe import NumberRule
from leastwise.core.scores import Scores
from leastwise.design.axes import Axis, Part
from leastwise.estimate.leads import Found, Leads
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
_MOST_CHANGES, _MOST_PAIR_COLUMNS, _SPLINE_DF = 3, 12, 3
_ACTIONS = {
    "log": "taking the log of {}",
    "ns": "fitting a curve to {}",
    "C": "treating the values of {} as categories",
}


@dataclass(frozen=True)
class Change:
    """Other `forms` for some number columns, and `pairs` to add."""

    forms: dict[Expression, Call]
    pairs: list[Product]


def nonlinearity(leads: Leads, found: Found) -> list[Finding]:
    notable, findings = leads.straight.family.notable_bend, []
    for part, share in sorted(found.parts.items(), key=lambda item: -item[1]):
        if share > notable / 2 and len(part) == 1 and part[0].view == "value" and (form := _form(leads, part[0])):
            name = part[0].rule
            message = (
                f"A straight line does not suit {name}: a curve explains {percent(min(share, 1))} of what it misses."
            )
            remedy = f"Use {source(form)} in a formula, or --shape curved. Until then, its slope is only an average."
            severity: Severity = "medium" if share > notable else "low"
            findings.append(Finding("nonlinearity", severity, [name], message, remedy, min(share, 1)))
    return findings[:_MOST_CHANGES]


def change_for(outcome: Outcome, leads: Leads, found: Found) -> Change | None:
    """The leads that every fold finds without its own rows, so that their cross-validated score is earned."""
    least, betas = leads.straight.family.notable_bend / 2, outcome.models[0].betas
    shares = {part: share for part, share in found.parts.items() if share > least and _is_short(leads, part)}
    fold = folds_of(leads.sample, betas.shape[1] - 1, outcome.prepared.data.seed)
    for each, beta in enumerate(betas.T[1:]):
        again = leads.found(beta, np.flatnonzero(fold != each)).parts if shares else {}
        shares = {part: min(share, again[part]) for part, share in shares.items() if part in again}
    parts = sorted(shares, key=lambda part: -shares[part])[:_MOST_CHANGES]
    forms = {Name(part[0].rule): form for part in parts[::-1] if len(part) == 1 and (form := _form(leads, part[0]))}
    order = list(leads.straight.encoder.recipe.rules)
    pairs = [tuple(map(Name, sorted((axis.rule for axis in part), key=order.index))) for part in parts if len(part) > 1]
    return Change(dict(reversed(forms.items())), list(pairs)) if parts else None


def _is_short(leads: Leads, part: Part) -> bool:
    """Whether a formula can say this in a few columns, of inputs that the model has only as they are."""
    if len(part) == 1:
        return _form(leads, part[0]) is not None
    terms, names = [set(term.variables) for term in leads.straight.encoder.design.terms], {Name(a.rule) for a in part}
    sizes = [1 if axis.view == "value" else axis.size - 1 if axis.view == "level" else np.inf for axis in part]
    return names not in terms and all({name} in terms for name in names) and sizes[0] * sizes[1] <= _MOST_PAIR_COLUMNS


def _form(leads: Leads, axis: Axis) -> Call | None:
    """A way to write a number column that lets it bend, if the model has it only as a line. The target has no say."""
    encoder, name = leads.straight.encoder, Name(axis.rule)
    rule, values = encoder.recipe.rules[axis.rule], leads.sample.values[axis.rule]
    uses = [term.variables for term in encoder.design.terms if axis.rule in term.columns]
    if uses != [(name,)] or not isinstance(rule, NumberRule) or axis.view not in ("value", "code"):
        return None
    distinct, counts = np.unique(values, return_counts=True)
    if axis.view == "code" or len(distinct) < 8:
        return Call("C", name) if rule.reading.kind != "date" and not (distinct % 1).any() else None
    # A log also keeps a far-off value from carrying its prediction away with it.
    if rule.reading.kind != "date" and rule.low > 0 and rule.high > 10 * np.median(values):
        return Call("log", name)
    return Call("ns", name, _SPLINE_DF) if counts.max() < 0.6 * len(values) else None


def formula_for(change: Change, formula: Formula, available: list[str]) -> str:
    """The user's formula with the change. An automatic one stays automatic; `available` is what its `.` stands for."""
    terms = [(change.forms.get(term[0], term[0]),) if len(term) == 1 else term for term in formula.terms] + change.pairs
    right = _beside_dot(terms, formula, available) if formula.dotted else " + ".join(map(_spelt, terms))
    offsets = "".join(f" + offset({source(offset)})" for offset in formula.offsets)
    return f"{source(formula.target)} ~ {right}{offsets}{'' if formula.intercept else ' - 1'}"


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
    named = {
        words: [label(n) for n, form in change.forms.items() if form.function == f] for f, words in _ACTIONS.items()
    }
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
