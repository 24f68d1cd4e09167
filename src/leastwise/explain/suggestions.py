"""The search for changes to a model that cross-validation clearly prefers."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.explain.widened import Widened
from leastwise.formula.spelling import label, source
from leastwise.formula.tree import Call, Expression, Formula, Name, Product
from leastwise.results import Scores
from leastwise.wording import listed

_MOST_CHANGES = 8
_LOSSES = {"log_loss": "log loss", "brier": "Brier score", "mse": "mean squared error"}


@dataclass(frozen=True)
class Change:
    """A target, the columns that take another form, and the pairs that interact."""

    target: int = 0
    forms: tuple[tuple[str, Expression], ...] = ()
    pairs: tuple[Product, ...] = ()

    def form(self, variable: Expression) -> Expression:
        return dict(self.forms).get(variable.column, variable) if isinstance(variable, Name) else variable

    def interactions(self) -> list[Product]:
        return [tuple(map(self.form, pair)) for pair in self.pairs]

    @property
    def size(self) -> int:
        return self.target + len(self.forms) + len(self.pairs)


def search(widened: Widened) -> list[Change]:
    """The best combination, then the best single changes, each a clear gain on the sample."""
    base = _losses(widened, [Change()])[0]
    logs = tuple(
        (name, forms[1])
        for name, forms in widened.forms.items()
        if getattr(forms[1:] and forms[1], "function", "") == "log"
    )
    # Logging one side alone often loses where logging both wins, so the climb also starts from there.
    starts = [Change(), *([Change(1), Change(1, logs)] if len(widened.targets) > 1 else [])]
    singles = [*_neighbours(widened, Change()), *starts[1:2]]
    single_losses = _losses(widened, singles)
    least = _least_gain(widened.logistic)
    climbs = [_climb(widened, start, least / 4) for start in dict.fromkeys(starts)]
    lowest = min(loss.sum() for _, loss in climbs)
    best = min(
        (climb for climb in climbs if climb[1].sum() <= lowest * (1 + least / 4)), key=lambda climb: climb[0].size
    )
    ranked = [(singles[index], single_losses[index]) for index in np.argsort(single_losses.sum(axis=1))[:2]]
    return list(dict.fromkeys(change for change, loss in [best, *ranked] if _is_clear(base, loss, least, 2.5)))


def _least_gain(logistic: bool) -> float:
    return 0.015 if logistic else 0.04


def _is_clear(before: np.ndarray, after: np.ndarray, share: float, errors: float) -> bool:
    """The loss falls by `share`, and by more than luck: by so many standard errors, on losses or on their roots.

    A few huge errors make the plain difference noisy, and the roots show whether the other rows gain too.
    """
    gains = before - after, np.sqrt(before) - np.sqrt(after)
    sure = any(gain.sum() > (errors + extra) * gain.std() * len(gain) ** 0.5 for gain, extra in zip(gains, (0.0, 1.0)))
    return bool(gains[0].sum() > share * before.sum() and sure)


def _losses(widened: Widened, changes: list[Change]) -> np.ndarray:
    out = np.empty((len(changes), widened.rows))
    for target in {change.target for change in changes}:
        mine = [index for index, change in enumerate(changes) if change.target == target]
        models = [
            [*((changes[i].form(Name(name)),) for name in widened.forms), *changes[i].interactions()] for i in mine
        ]
        out[mine] = widened.losses(target, models)
    return out


def _neighbours(widened: Widened, change: Change) -> list[Change]:
    """Every change that is one step away. A curved or coded column does not interact."""
    near = [replace(change, pairs=(*change.pairs, pair)) for pair in widened.pairs if pair not in change.pairs]
    for name, forms in widened.forms.items():
        others = tuple(item for item in change.forms if item[0] != name)
        near += [
            replace(change, forms=others + ((name, form),) * (form != forms[0]))
            for form in forms
            if form != change.form(forms[0])
        ]
    return [step for step in near if all(map(widened.has, step.interactions()))]


def _climb(widened: Widened, change: Change, least: float) -> tuple[Change, np.ndarray]:
    """Take the best clear step while there is one, and undo whatever has come to gain too little."""
    loss = _losses(widened, [change])[0]
    for _ in range(_MOST_CHANGES + change.size):
        near = _neighbours(widened, change)
        losses = _losses(widened, near)
        totals = losses.sum(axis=1) * np.array([1 + least * (step.size - change.size) for step in near])
        better = (i for i in np.argsort(totals)[:8] if totals[i] < loss.sum() * (1 - 1e-9))
        best = next((i for i in better if near[i].size < change.size or _is_clear(loss, losses[i], least, 1.5)), None)
        if best is None:
            break
        change, loss = near[best], losses[best]
    return change, loss


def formula_for(change: Change, widened: Widened, formula: Formula, available: list[str]) -> str:
    """The user's formula with the change. An automatic one stays automatic; `available` is what its `.` stands for."""

    def spelt(term: Product) -> str:
        return ":".join(map(source, term))

    terms = [
        tuple(map(change.form, term)) if len(term) == 1 else term for term in formula.terms
    ] + change.interactions()
    right = " + ".join(map(spelt, terms))
    if formula.dotted:
        plain, wanted = {(Name(name),) for name in available}, set(terms)
        right = "." + "".join(f" - {source(Name(name))}" for name in available if (Name(name),) not in wanted)
        right += "".join(
            f" + {spelt(term)}" for term in terms if term not in plain or label(term[0]) in formula.written
        )
    return f"{source(widened.targets[change.target])} ~ {right}{'' if formula.intercept else ' - 1'}"


def loss_name(scores: Scores) -> str:
    """The score that ranks suggestions."""
    return next(name for name in _LOSSES if name in scores)


def describe(change: Change, widened: Widened, before: Scores, after: Scores) -> str | None:
    """The suggestion in words, or None if the whole table does not bear it out."""
    key = loss_name(after)
    if after[key] is None or after[key] > before[key] * (1 - _least_gain(widened.logistic) * 0.75):
        return None
    by_form: dict[str, list[str]] = {"log": [label(widened.targets[0])] * change.target, "ns": [], "C": []}
    for name, form in change.forms:
        assert isinstance(form, Call)
        by_form[form.function.removesuffix("1p")].append(name)
    phrases = {"log": "taking the log of {}", "ns": "a curve in {}", "C": "treating {} as categories"}
    parts = [phrases[function].format(listed(names, 4)) for function, names in by_form.items() if names]
    if pairs := [":".join(map(label, pair)) for pair in change.pairs]:
        parts.append(f"the interaction{'s' * (len(pairs) > 1)} {listed(pairs, 4)}")
    name, key, verb = ("R²", "r2", "lifts") if key == "mse" else (_LOSSES[key], key, "lowers")
    text = ", with ".join(parts) + "," * (len(parts) > 1)
    text += f" {verb} the cross-validated {name} from {before[key]:.3f} to {after[key]:.3f}."
    return text[0].upper() + text[1:]
