"""A change as the formula that makes it, and as a sentence."""

from leastwise.core.scores import Scores
from leastwise.explain.candidates import Candidates, function_of
from leastwise.explain.search import Change
from leastwise.formula.spelling import label, source
from leastwise.formula.tree import Formula, Name, Product
from leastwise.wording import listed

_LOSSES = {"log_loss": "log loss", "brier": "Brier score", "mse": "mean squared error"}
# The whole table may show a little less than the sample promised.
_LENIENCE = 0.75


def formula_for(change: Change, candidates: Candidates, formula: Formula, available: list[str]) -> str:
    """The user's formula with the change. An automatic one stays automatic; `available` is what its `.` stands for."""
    terms = [(change.form(term[0]),) if len(term) == 1 else term for term in formula.terms] + change.interactions()
    right = _beside_dot(terms, formula, available) if formula.dotted else " + ".join(map(_spelt, terms))
    return f"{source(candidates.targets[change.target])} ~ {right}{'' if formula.intercept else ' - 1'}"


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
    """The score that ranks suggestions."""
    return next(name for name in _LOSSES if name in scores)


def is_borne_out(before: Scores, after: Scores, least_gain: float) -> bool:
    """Whether the whole table shows a clear gain, on as many rows."""
    name = loss_name(before)
    if before[name] is None or after.get(name) is None or after["rows"] != before["rows"]:
        return False
    return bool(after[name] <= before[name] * (1 - _LENIENCE * least_gain))


def describe(change: Change, candidates: Candidates, before: Scores, after: Scores) -> str:
    name = loss_name(before)
    if name == "mse" and before["r2"] is not None:
        result = f"lifts the cross-validated R² from {_contrast(before['r2'], after['r2'])}"
    else:
        result = f"lowers the cross-validated {_LOSSES[name]} from {_contrast(before[name], after[name])}"
    actions = _actions(change, candidates)
    # The actions hold lists of their own, so the last one is set off by a comma too.
    text = actions[0] if len(actions) == 1 else f"{', '.join(actions[:-1])}, and {actions[-1]},"
    return f"{text[0].upper()}{text[1:]} {result}."


def _actions(change: Change, candidates: Candidates) -> list[str]:
    def columns(*functions: str) -> list[str]:
        return [name for name in candidates.forms if function_of(change.form(Name(name))) in functions]

    logged = [label(candidates.targets[0])] if change.target else []
    actions = {
        "taking the log of {}": logged + columns("log", "log1p"),
        "fitting a curve to {}": columns("ns"),
        "treating the values of {} as categories": columns("C"),
    }
    pairs = [":".join(map(label, pair)) for pair in change.pairs]
    actions["adding the interactions {}" if len(pairs) > 1 else "adding the interaction {}"] = pairs
    return [phrase.format(listed(names, 4)) for phrase, names in actions.items() if names]


def _contrast(before: float, after: float) -> str:
    """Two scores, with enough decimals to tell them apart."""
    decimals = next((count for count in range(3, 12) if round(before, count) != round(after, count)), 12)
    return f"{before:.{decimals}f} to {after:.{decimals}f}"
