"""Choosing an additive model on a sample: its link, its large categories and its interactions.

The main effects are fitted first. Further terms join by score tests on the residuals, and REML shrinks away those that
do not hold up.
"""

import numpy as np
from msgspec.structs import replace

from leastwise.families.family import Family, Predicted
from leastwise.families.linear import Linear, LinkedMean
from leastwise.families.links import Identity, Learned, Log
from leastwise.families.many_classes import ManyClasses
from leastwise.fitting.additive.candidates import CandidateTerms
from leastwise.fitting.additive.debiasing import posterior
from leastwise.fitting.additive.interactions import Allowance, Components, Interactions
from leastwise.fitting.additive.learned_link import ceiling_of, learned_link
from leastwise.fitting.additive.penalized_irls import AdditiveModel, PenalizedIRLS, Schedule, Smoothed, Start
from leastwise.fitting.irls import Reweighted, Reweighting
from leastwise.linalg.model_matrix import ModelMatrix
from leastwise.linalg.solvers.reml import ROWS_FOR_EACH
from leastwise.linalg.solvers.score_tests import ScoreTests
from leastwise.linalg.sparse_matrix import BasisValues
from leastwise.prepare.axes import REACH
from leastwise.terms.axes import Axis, Part
from leastwise.terms.encoder import ELIMINATED_LEVELS, Encoder

# Twice the log likelihood that a large category must promise in order to be tried.
_LEVELS_EVIDENCE = 6.0
# The columns that large categories may add. An eliminated category costs nothing.
_LEVEL_COLUMNS = 400
_FIRST_COMPONENT = 0.02
# A step's time grows with the square of the terms. Of more than this, the idle ones go after the first step, unless
# rows are so few that the terms pool their variances.
_MANY_TERMS = 60
# Beyond so many rows, no row has much leverage.
_MANY_ROWS = 8_000
# The share of the error that a learned link must save, since the identity and the log read better. It is tried if it
# saves a part of that before the terms adapt to it.
_LINK_GAIN = 0.025
_LINK_PROMISE = 0.01
# The deviance that a learned link saves by chance, twice over, and the fewest distinct sums to learn it from.
_LINK_DEVIANCE = 20.0
_FEWEST_SUMS = 100


def score_tests(family: Family, eta: np.ndarray, y: np.ndarray, weights: np.ndarray, dispersion: float) -> ScoreTests:
    """Of terms that rows with this eta and these prior weights may lack."""
    scores, pairs = family.loss.score_and_hessian(eta, y)
    if family.needs_order:
        scores = scores.sum(axis=0, keepdims=True)
        working = np.array([sum(each * (2 - (j == k)) for j, k, each in pairs)])
    else:
        working = np.array([each for j, k, each in pairs if j == k])
    return ScoreTests(scores * weights / dispersion**0.5, working * weights)


class Search:
    """The search on some `rows` of the candidates' sample."""

    def __init__(
        self, candidates: CandidateTerms, rows: np.ndarray | slice, design_effect: float, allowance: Allowance
    ) -> None:
        self._candidates = candidates
        self._at = rows
        self._rows = candidates.sample.take(rows)
        self._design_effect = design_effect
        self._allowance = allowance
        self._link_optimism = _LINK_DEVIANCE * design_effect / self._rows.total
        self._parametric = candidates.parametric.take(rows)
        self._y = candidates.straight.response(self._rows)
        self._weights = self._rows.row_weights
        self._bases: dict[Part, BasisValues] = {}
        # The large categories that showed evidence.
        self._large: list[Axis] = []

    def best(self, family: Family) -> Smoothed:
        """The model for a target that a straight model would fit by this family."""
        design = self._candidates.straight.design
        y = self._y
        # An offset is on the straight model's scale, which leaves no choice of link.
        chooses_link = isinstance(family, Linear) and not design.offsets
        families = [family]
        if chooses_link and y.min() >= 0:
            high = ceiling_of(y)
            links: list[Identity | Log] = [
                Identity(low=0.0, high=high),
                Log(high=high or float(y.max() + REACH * np.ptp(y))),
            ]
            families = [LinkedMean(family.target, link) for link in links[: 1 + y.any()]]
        found = self._best_link([self._with_large_categories(self.main_effects(each)) for each in families])

        interactions = Interactions(self._candidates, self._at, self._allowance)
        if given := interactions.given():
            found = self._refit(found, dict.fromkeys(given, self._first_component(found)))
        rounds = self._allowance.rounds
        additive = found
        found = self._with_interactions(additive, interactions, min(rounds, 1))
        if chooses_link and not design.absorbed:
            # Interactions may only imitate a sum that saturates, so a link is learned without them too.
            instead = self._with_learned_link(additive) if found is not additive else None
            found = self._best_link([each for each in (found, self._with_learned_link(found), instead) if each])
            if found is instead:
                interactions.forget_all_but(given)
            rounds += isinstance(found.model.family.link, Learned) and rounds > 0
        found = self._with_interactions(found, interactions, rounds - 1)
        unearned = interactions.unearned(found, self.tests(found), self._deviance(found))
        return self._refit(found, interactions.refined(found, unearned), prunes=True)

    def _first_component(self, found: Smoothed) -> float:
        return _FIRST_COMPONENT * found.fit.equations.rows / found.fit.equations.square[0, 0]

    def _with_interactions(self, found: Smoothed, interactions: Interactions, rounds: int) -> Smoothed:
        axes = [axis for axis in self._candidates.axes if self._candidates.is_plain(axis) or axis in self._large]
        axes += filter(self._candidates.is_unit, self._candidates.axes)
        for _ in range(rounds):
            if not (changed := interactions.proposed(found, axes, self.tests(found), self._deviance(found))):
                break
            found = self._refit(found, changed)
        return found

    def _with_learned_link(self, found: Smoothed) -> Smoothed | None:
        """None unless such a link promises something before the terms adapt to it."""
        eta = self.eta(found)
        before = found.model.family.outcome(eta)
        if len(np.unique(eta)) < _FEWEST_SUMS or not before.std():
            return None
        # On the target's scale, where the link's slopes are about 1.
        stretch = before.std() / eta.std()
        link = learned_link(eta * stretch, self._y, self._weights)
        # Shrunk predictions gain from any stretch on their own rows, which is no merit of a link.
        line = np.polynomial.Polynomial.fit(before, self._y, 1, w=np.sqrt(self._weights))
        errors = np.square([line(before) - self._y, link.inverse(eta * stretch) - self._y]) @ self._weights
        if not 0 < errors[1] < (1 - _LINK_PROMISE - self._link_optimism) * errors[0]:
            return None
        ratio = stretch**2 * found.dispersion * self._rows.total / errors[1] * self._design_effect
        start = Start({part: each * ratio for part, each in found.start.components.items()}, {})
        return self._fit(LinkedMean(found.model.family.target, link), start, 1, eta * stretch)

    def main_effects(self, family: Family) -> Smoothed:
        candidates = self._candidates
        intercepts = family.intercepts() if isinstance(family, ManyClasses) else np.zeros(1)
        eta = self._centre(family) + np.add.outer(np.broadcast_to(self._parametric.offset, len(self._y)), intercepts)
        working = score_tests(family, eta if family.predictors > 1 else eta[:, 0], self._y, self._weights, 1.0).weights
        first = _FIRST_COMPONENT * self._rows.total / working.sum(axis=1).mean()
        unpenalized = np.zeros(family.places(self._parametric.width).max() + 1)
        unpenalized[: len(intercepts)] = intercepts
        plain = list(filter(candidates.is_plain, candidates.axes))
        start = Start({(axis,): first for axis in plain}, {(): unpenalized})
        if _MANY_TERMS < len(plain) < self._rows.total / ROWS_FOR_EACH:
            return self._refit(self._fit(family, start, 1, prunes=True), {})
        found = self._fit(family, start, 3)
        # A dispersion that is part of the loss must be fitted before any test rests on it.
        return self._refit(found, {}, steps=2) if family.has_unit_dispersion and family.other_parameters else found

    def _deviance(self, found: Smoothed) -> float:
        """In units of the dispersion."""
        if not found.model.known_dispersion:
            return self._rows.total / self._design_effect
        return 2 * float(found.model.family.loss.value(self.eta(found), self._y) @ self._weights) / self._design_effect

    def _centre(self, family: Family) -> float:
        if family.predictors > 1:
            return 0.0
        offsets = np.broadcast_to(self._parametric.offset, len(self._y))
        mean, offset = np.average([self._y, offsets], axis=1, weights=self._weights)
        return family.loss.link(mean) - offset

    def _matrix(self, encoder: Encoder) -> ModelMatrix:
        for part in encoder.parts:
            if part not in self._bases:
                self._bases[part] = self._candidates.basis(part).take(self._at)
        smooths = encoder.smooths([self._bases[part] for part in encoder.parts])
        return replace(self._parametric, values=self._parametric.values.copy(), smooths=smooths)

    def _fit(
        self, family: Family, start: Start, steps: int, eta: np.ndarray | None = None, *, prunes: bool = False
    ) -> Smoothed:
        """The first step is taken from `eta` if that is given, which other terms may have made."""
        model = AdditiveModel(self._candidates, family, start.components, self._centre(family), self._design_effect)
        matrix = self._matrix(model.encoder)
        first = [] if eta is None else [eta]

        def reweigh(beta: np.ndarray) -> Reweighted:
            step = Reweighting(family, model.encoder, beta, observed=not family.loss.canonical)
            return (
                step.on(matrix, self._rows, first.pop())._replace(deviance=np.inf)
                if first
                else step.on(matrix, self._rows)
            )

        return PenalizedIRLS(model, reweigh, Schedule(steps, steps, prunes=prunes)).from_start(start)

    def _refit(self, found: Smoothed, changed: Components, *, steps: int = 1, prunes: bool = False) -> Smoothed:
        """With these components, of which 0 takes a part out, and with the family's own parameters fitted anew.

        One step is enough from the last fit's eta. Several predictors start from their coefficients, and take another.
        """
        family = found.model.family
        eta = self.eta(found)
        if isinstance(family.link, Learned):
            family = LinkedMean(family.target, learned_link(eta, self._y, self._weights))
        elif family.other_parameters:
            family = family.tuned(lambda function: function(Predicted(self._y, eta, self._weights)))
        components = {
            part: each
            for part, each in (found.start.components | changed).items()
            if np.any(each) or part[0].view == "absorbed"
        }
        start = replace(found.start, components=components)
        if family.predictors > 1:
            return self._fit(family, start, steps + 1, prunes=prunes)
        return self._fit(family, start, steps, eta, prunes=prunes)

    def eta(self, found: Smoothed) -> np.ndarray:
        return found.model.family.eta(self._matrix(found.model.encoder), found.beta)

    def tests(self, found: Smoothed) -> ScoreTests:
        weights = self._weights / self._design_effect
        return score_tests(found.model.family, self.eta(found), self._y, weights, found.dispersion)

    def _with_large_categories(self, found: Smoothed) -> Smoothed:
        large = self._large_categories(found)
        return self._refit(found, large) if large else found

    def _large_categories(self, found: Smoothed) -> Components:
        """Those whose levels differ in their residuals, the clearest first, each with a first variance component."""
        candidates = self._candidates
        large = [axis for axis in candidates.axes if not candidates.is_plain(axis) and not candidates.is_unit(axis)]
        if not large:
            return {}
        tester = self.tests(found)
        tests = {axis: tester.of_levels(candidates.basis((axis,)).take(self._at)) for axis in large}
        clear = [axis for axis in large if tests[axis].evidence > _LEVELS_EVIDENCE or candidates.is_kept(axis)]
        self._large = clear = sorted(clear, key=lambda axis: -tests[axis].evidence)
        # A column that adds far less than the best is not worth the one place in which levels cost nothing.
        strong = [axis for axis in clear if tests[axis].evidence >= tests[clear[0]].evidence / 4]
        sets = found.model.family.predictors
        free = max(strong, key=lambda axis: axis.size) if strong and sets == 1 and not found.model.eliminated else None
        room = _LEVEL_COLUMNS // sets
        added: Components = {}
        for axis in clear:
            if axis is free and axis.size > ELIMINATED_LEVELS:
                added[axis,] = tests[axis].component
            elif room > 0 or candidates.is_kept(axis):
                coarse = candidates.coarse(axis, 300 // sets)
                added[coarse,] = tests[axis].component
                room -= coarse.size
        return added

    def _left_out(self, found: Smoothed) -> np.ndarray:
        """Each row's prediction without it, by one Newton step (Rad and Maleki 2020)."""
        family = found.model.family
        matrix = self._matrix(found.model.encoder)
        eta = matrix.eta(found.beta)
        working = family.loss.observed_weight(eta, self._y)
        weights = working * self._weights / self._design_effect
        if len(eta) > _MANY_ROWS:
            leverage = found.fit.effective_df * weights / weights.sum()
        else:
            leverage = weights * posterior(found.fit).of_rows(matrix)
        leverage = np.minimum(leverage, 0.99)
        residuals = family.loss.score_and_weight(eta, self._y)[0] / working
        return family.outcome(eta - residuals * leverage / (1 - leverage))

    def _best_link(self, found: list[Smoothed]) -> Smoothed:
        """The one that best predicts the rows that it leaves out, where no few rows can decide that alone."""
        if len(found) == 1:
            return found[0]
        predictions = np.array([self._left_out(each) for each in found])
        losses = np.square(predictions - self._y) * self._weights
        if self._y.min() >= 0:
            losses /= predictions.min(axis=0) + self._y.mean() / 4 + 1e-300
        least = losses.min(axis=0)
        excess = losses - least
        totals = least.sum() + excess.clip(max=np.quantile(excess.max(axis=0), 0.99)).sum(axis=1)
        handicaps = [
            1 + (_LINK_GAIN + self._link_optimism) * isinstance(each.model.family.link, Learned) for each in found
        ]
        return found[int(np.argmin(totals * handicaps))]
