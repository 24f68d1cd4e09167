"""A short formula for those who want a straight model."""

from collections.abc import Iterator

import numpy as np

from leastwise.checks.nonlinearity import additions, is_line
from leastwise.fitting.additive.lack_of_fit import CLEAR, LackOfFitTests
from leastwise.fitting.fit import Fit
from leastwise.formula.spelling import label, source
from leastwise.formula.tree import Call, Expression, Formula, Name, Product
from leastwise.language import N_, _, ngettext
from leastwise.model.fitted import Fitted
from leastwise.prepare.request import columns_in
from leastwise.recipe.filter import folds_of
from leastwise.recipe.recipe import NumberRule
from leastwise.records import Record
from leastwise.stats.scores import Scores
from leastwise.wording import enumerated, listed

_LOSSES = {
    "log_loss": N_("log loss"),
    "brier": N_("Brier score"),
    "mean_deviance": N_("mean deviance"),
    "mse": N_("mean squared error"),
}
_MOST_CHANGES = 3
_MOST_LOGS = 5
# A change must be this much of the best one to join it.
_BESIDE_BEST = 0.1
# A column is far-flung if its range is this many times that of nearly all its values.
_FAR = 2.0
_ACTIONS = {
    "log": N_("taking the log of {columns}"),
    "ns": N_("fitting a curve to {columns}"),
    "C": N_("treating the values of {columns} as categories"),
}


class Change(Record, frozen=True):
    """Other `forms` for some number columns, `pairs` to add, and perhaps a `logged` target."""

    forms: dict[Expression, Call]
    pairs: list[Product]
    logged: Call | None = None


def changes(fit: Fit, tests: LackOfFitTests, shares: dict[Product, float]) -> Iterator[Change]:
    """Those of some additions that every fold finds without its own rows, so that their score is earned; then a log."""
    least = tests.straight.family.notable_bend / 2
    refits = fit.full.refits[1:]
    wanted = [term for term, share in shares.items() if share > max(least, _BESIDE_BEST * max(shares.values()))]
    fold = folds_of(tests.sample, len(refits), fit.prepared.data.seed)
    for each, refit in enumerate(refits):
        if wanted:
            at = fit.prepared.data.plan.training(fold, each, len(refits))
            again = additions(tests, tests.found(refit.beta, at, columns_in(*wanted), CLEAR / 2), at)
            wanted = [term for term in wanted if term in again]
    if wanted := wanted[:_MOST_CHANGES]:
        forms = {term[0].argument: term[0] for term in wanted if isinstance(term[0], Call)}
        yield Change(forms, [term for term in wanted if len(term) > 1])
    if fit.prepared.loggable and fit.prepared.lowest > 0:
        yield from _logged(tests)


def _logged(tests: LackOfFitTests) -> Iterator[Change]:
    """The log of a skewed target, but only with that of every column whose far-off values it would blow up."""
    y = tests.sample.y
    encoder = tests.straight.encoder
    if np.mean((y - y.mean()) ** 3) <= y.std() ** 3:
        return
    forms: dict[Expression, Call] = {}
    for name, rule in encoder.recipe.rules.items():
        if isinstance(rule, NumberRule):
            low, high = np.quantile(tests.sample.values[name], [0.01, 0.99])
            if high > low and rule.high - rule.low > _FAR * (high - low):
                if rule.low < 0 or not is_line(tests, name) or rule.reading.kind == "date":
                    return
                forms[Name(name)] = Call("log" if rule.low else "log1p", Name(name))
    if len(forms) <= _MOST_LOGS:
        yield Change(forms, [], Call("log", encoder.design.target))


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


def gain_words(change: str, before: Scores, after: Scores) -> str:
    """A clause that says what `change`, a noun phrase, does to the cross-validated score."""
    name = loss_name(before)
    better = saving(before, after) >= 0
    if name == "mse" and before["r2"] is not None:
        old, new = _told_apart(before["r2"], after["r2"])
        if better:
            return _("{change} lifts the cross-validated R² from {old} to {new}", change=change, old=old, new=new)
        return _("{change} lowers the cross-validated R² from {old} to {new}", change=change, old=old, new=new)
    old, new = _told_apart(before[name], after[name])
    if better:
        template = N_("{change} lowers the cross-validated {loss} from {old} to {new}")
    else:
        template = N_("{change} raises the cross-validated {loss} from {old} to {new}")
    return _(template, change=change, loss=_(_LOSSES[name]), old=old, new=new)


def curve_gain(straight: Fitted, curved: Fitted) -> str:
    before, after = (each.account.metrics["cv"] or {} for each in (straight, curved))
    gain = gain_words(_("letting the model curve"), before, after)
    return _("Against straight lines (--shape straight), {gain}.", gain=gain)


def describe(change: Change, before: Scores, after: Scores) -> str:
    forms = [*filter(None, [change.logged]), *change.forms.values()]
    actions = []
    for function, template in _ACTIONS.items():
        if columns := [label(form.argument) for form in forms if form.function.removesuffix("1p") == function]:
            actions.append(_(template, columns=listed(columns)))
    if pairs := [":".join(map(label, pair)) for pair in change.pairs]:
        actions.append(
            ngettext(
                "adding the interaction {pairs}", "adding the interactions {pairs}", len(pairs), pairs=listed(pairs)
            )
        )
    *others, action = actions
    if others:
        # The actions hold lists of their own, so the last one is set off by a comma too.
        action = _("{actions}, and {last},", actions=enumerated(others), last=action)
    return _("In the straight model, {gain}.", gain=gain_words(action, before, after))


def _told_apart(before: float, after: float) -> tuple[str, str]:
    """Two scores, with enough decimals to tell them apart."""
    decimals = next((count for count in range(3, 12) if round(before, count) != round(after, count)), 12)
    return f"{before:.{decimals}f}", f"{after:.{decimals}f}"
