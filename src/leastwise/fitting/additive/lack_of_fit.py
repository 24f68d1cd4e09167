"""What a straight model's residuals still hold: bends, codes, cycles and interactions, by score tests on a sample."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from leastwise.fitting.additive.candidates import Brief, CandidateTerms
from leastwise.fitting.additive.search import score_tests
from leastwise.fitting.estimate import Estimate
from leastwise.linalg.solvers.score_tests import LowRankBasis, ScoreTest, ScoreTests, design_effect
from leastwise.recipe.recipe import Rows
from leastwise.records import Record
from leastwise.terms.axes import Part
from leastwise.terms.encoder import Encoder

# Twice the log likelihood from which a term is hardly chance, even as the best of hundreds.
CLEAR = 10.0
_MOST_COLUMNS = 200


class LackOfFit(Record, frozen=True):
    """Each missing part's evidence for one row, which is about the share of the loss that it would save.

    `bent` is that of a bend in the linear predictor itself, which another link would mend (Pregibon 1980).
    """

    parts: dict[Part, float]
    bent: float
    tests: ScoreTests


class LackOfFitTests:
    def __init__(self, straight: Estimate, sample: Rows) -> None:
        self.straight = straight
        self.sample = sample
        encoder = straight.encoder.saved
        self._block = encoder.block(sample)
        contributions = self._block.parts(straight.beta[straight.places[:, 0]], encoder.owners)
        spreads = dict(zip((term.name for term in encoder.design.terms), contributions.std(axis=0)))
        rules = sorted(encoder.recipe.rules.values(), key=lambda rule: -spreads.get(rule.name, 0.0))[:_MOST_COLUMNS]
        # Each column is tested as it is, whatever function of it the model has.
        bare = Encoder(replace(encoder.design, terms=(), random=()), encoder.recipe)
        self.candidates = CandidateTerms(
            bare, replace(encoder.recipe, rules={rule.name: rule for rule in rules}), sample, Brief()
        )

    @cached_property
    def overall(self) -> LackOfFit:
        """In all of the sample."""
        return self.found(self.straight.beta, slice(None), self.candidates.recipe.rules, CLEAR)

    def found(self, beta: np.ndarray, at: np.ndarray | slice, rules: Collection[str], least: float) -> LackOfFit:
        """The parts of some rules that have the `least` evidence in these rows of the sample, at these coefficients."""
        candidates = self.candidates
        axes = [axis for axis in candidates.axes if axis.rule in rules]
        family = self.straight.family
        rows = self.sample.take(at)
        y = self.straight.encoder.response(rows)
        eta = family.eta(self._block.take(at), beta)
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights * (rows.total / rows.weights.sum())
        dispersion = 1.0
        if family.fixed_weights or not family.target.classes:
            scores, working = family.loss.score_and_weight(eta, y)
            dispersion = float(weights @ (scores**2 / working) / rows.total) or 1.0
        tests = score_tests(family, eta, y, weights, dispersion)
        if rows.units is not None:
            tests = score_tests(
                family, eta, y, weights / max(design_effect(tests.scores, rows.units, rows.counts), 1.0), dispersion
            )
        found: dict[Part, ScoreTest] = {}
        for axis in axes:
            if axis.is_curve and axis.inner.size > 2:
                found[axis,] = tests.of_curve(candidates.low_rank(axis).take(at))
            elif axis.view in ("code", "weekday"):
                found[axis,] = tests.of_levels(candidates.basis((axis,)).take(at))
        found |= candidates.interactions(list(filter(candidates.is_plain, axes)), tests, at, least)
        first = eta.reshape(len(rows), -1)[:, 0]
        square = np.square(first - first.mean())
        bent = tests.of_curve(LowRankBasis.of((square - square.mean())[None] / (square.std() or 1.0), np.ones(1)))
        parts = {part: float(test.evidence / rows.total) for part, test in found.items() if test.evidence > least}
        return LackOfFit(parts, bent.evidence / rows.total, tests)
