"""The search for changes to a model that cross-validation clearly prefers."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.explain.candidates import function_of
from leastwise.explain.widened import Widened
from leastwise.formula.tree import Expression, Name, Product

_MOST_STEPS = 8
_SHORTLIST = 8
_MOST_SINGLES = 2
# Standard errors by which a whole suggestion, and each step towards it, must gain.
_SURE_OF_ALL, _SURE_OF_STEP = 2.0, 1.5


@dataclass(frozen=True)
class Change:
    """A target, the columns that take another form, and the pairs that interact."""

    target: int = 0
    forms: frozenset[tuple[str, Expression]] = frozenset()
    pairs: tuple[Product, ...] = ()

    def form(self, variable: Expression) -> Expression:
        return dict(self.forms).get(variable.column, variable) if isinstance(variable, Name) else variable

    def interactions(self) -> list[Product]:
        return [tuple(map(self.form, pair)) for pair in self.pairs]

    def with_form(self, name: str, form: Expression) -> "Change":
        others = frozenset(item for item in self.forms if item[0] != name)
        return replace(self, forms=others if isinstance(form, Name) else others | {(name, form)})


def search(widened: Widened) -> list[Change]:
    """The best combination, then the best single changes, each a clear gain on the sample."""
    judge = _Judge(widened)
    starts, singles = [Change()], judge.shortlist(Change())
    if len(widened.candidates.targets) > 1:
        # Logging one side alone often loses where logging both wins, so the climb also starts from there.
        starts += [Change(1), judge.logs_on_both_sides()]
        singles.append(Change(1))
    best = min(map(judge.climb, starts), key=judge.score)
    found = [best] if judge.is_worth_suggesting(best) else []
    simple: list[Change] = []
    for single in sorted(filter(judge.is_worth_suggesting, singles), key=judge.score):
        if not any(dict(single.forms).keys() & dict(other.forms).keys() for other in simple):
            simple.append(single)
    return list(dict.fromkeys(found + simple[:_MOST_SINGLES]))


class _Judge:
    """Scores a change by its cross-validated loss plus a price for each thing that the reader must take in."""

    def __init__(self, widened: Widened) -> None:
        self._widened, self._forms = widened, widened.candidates.forms
        self._known: dict[Change, np.ndarray] = {}
        self._least = widened.family.least_gain * float(self._losses(Change()).sum())
        self._price = self._least / 3

    def score(self, change: Change) -> float:
        return float(self._losses(change).sum()) + self._price * self._burden(change)

    def is_worth_suggesting(self, change: Change) -> bool:
        before, after = self._losses(Change()), self._losses(change)
        pays = before.sum() - after.sum() > self._least and self.score(change) < self.score(Change())
        return bool(pays) and _is_sure(before, after, _SURE_OF_ALL)

    def logs_on_both_sides(self) -> Change:
        """A logged target with every log that is possible, less those that the fit is better without."""
        logs = [(name, form) for name, forms in self._forms.items() for form in forms if function_of(form) == "log"]
        change = Change(1, frozenset(logs))
        for name, _ in logs:
            change = min(change, change.with_form(name, Name(name)), key=self._residual)
        return change

    def climb(self, change: Change) -> Change:
        """Take the best step while there is one. It may undo or simplify an earlier one."""
        for _ in range(_MOST_STEPS + len(change.forms)):
            steps = [step for step in self.shortlist(change) if self._improves(change, step)]
            if not steps:
                break
            change = min(steps, key=self.score)
        return change

    def shortlist(self, change: Change) -> list[Change]:
        """The neighbours that promise most, by residual sums alone. Only these are worth a visit to the rows."""
        now = self._residual(change)
        scale = float(self._losses(change).sum()) / now if now else 0.0

        def promise(step: Change) -> float:
            return scale * self._residual(step) + self._price * self._burden(step)

        return sorted(self._neighbours(change), key=promise)[:_SHORTLIST]

    def _improves(self, change: Change, step: Change) -> bool:
        if not self.score(step) < self.score(change):
            return False
        simpler = self._burden(step) < self._burden(change)
        return simpler or _is_sure(self._losses(change), self._losses(step), _SURE_OF_STEP)

    def _neighbours(self, change: Change) -> list[Change]:
        """One pair more or fewer, or one column in another form."""
        pairs, near = self._widened.candidates.pairs, []
        for toggled in pairs:
            wanted = set(change.pairs) ^ {toggled}
            near.append(replace(change, pairs=tuple(pair for pair in pairs if pair in wanted)))
        near += [change.with_form(name, form) for name, forms in self._forms.items() for form in forms]
        return [step for step in near if step != change and all(map(self._widened.has, step.interactions()))]

    def _burden(self, change: Change) -> float:
        """1 for each part, and a quarter for each coefficient past a part's first: a log, then a curve, then levels."""
        parts: list[Product] = [*((form,) for _, form in change.forms), *change.interactions()]
        return change.target + len(parts) + (self._widened.width(parts) - len(parts)) / 4

    def _terms(self, change: Change) -> list[Product]:
        changed = dict(change.forms)
        return [*((changed.get(name, forms[0]),) for name, forms in self._forms.items()), *change.interactions()]

    def _residual(self, change: Change) -> float:
        return self._widened.residual_squares(change.target, self._terms(change))

    def _losses(self, change: Change) -> np.ndarray:
        if change not in self._known:
            self._known[change] = self._widened.losses(change.target, self._terms(change))
        return self._known[change]


def _is_sure(before: np.ndarray, after: np.ndarray, errors: float) -> bool:
    """Whether the rows' losses fall by more than luck, which is by so many standard errors.

    A few huge errors make the plain difference noisy. The roots then show whether the other rows gain too.
    """
    return _exceeds(before - after, errors) or _exceeds(np.sqrt(before) - np.sqrt(after), errors + 1)


def _exceeds(gains: np.ndarray, errors: float) -> bool:
    sizes = np.abs(gains).max()
    return bool(sizes and gains.mean() / sizes > errors * (gains / sizes).std() / len(gains) ** 0.5)
