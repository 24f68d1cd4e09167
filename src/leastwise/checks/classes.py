"""Checks for three or more classes: are ordered odds proportional, and is every class ever predicted?"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leastwise.checks.check import SURE, Case, Check, Inspected, RowlessCheck, Verdict
from leastwise.fitting.estimate import Estimate
from leastwise.language import N_, _
from leastwise.linalg.stacks import stacked_cross, stacked_sums
from leastwise.model.results import Finding, Severity
from leastwise.stats import distributions
from leastwise.terms.design import Term, inputs_of
from leastwise.wording import listed, number

_MOST_COEFFICIENTS = 1_500
# The share of the model's explained deviance that a term's own slope at each cut must add.
_NOTABLE = 0.03
# A slope at a cut is tested only with this much information, in rows' worth on the cut's rarer side.
_FEWEST_ROWS = 5.0
# The information and the scores of a model whose every cut has its own slopes.
Sums = tuple[np.ndarray, np.ndarray]


class _ScoreTest(NamedTuple):
    term: Term
    statistic: float
    df: int
    p_value: float


class ProportionalOdds(Check[Sums]):
    """The score test, term by term, with the expected information."""

    seeks = N_("odds that are not proportional")

    def sums(self, seen: Inspected) -> Sums | None:
        family = seen.family
        weights = seen.rows.weights
        if not family.needs_order or seen.inspector.regressors.width * family.predictors > _MOST_COEFFICIENTS:
            return None
        block = seen.regressors
        eta = seen.view.eta
        places = np.arange(block.layout.width * family.predictors).reshape(-1, family.predictors)
        chances, slopes = family.expected(eta.T, 1.0)
        prior = 1.0 if weights is None else weights
        weighed = slopes * (prior / np.maximum(chances, 1e-12))[:, None]
        neighbours = [(j, k) for k in range(family.predictors) for j in range(max(k - 1, 0), k + 1)]
        pairs = ((j, k, np.einsum("ci,ci->i", weighed[:, j], slopes[:, k])) for j, k in neighbours)
        scores = family.loss.score_and_hessian(eta, seen.rows.y)[0] * prior
        return stacked_cross(block, places, pairs), stacked_sums(block, places, scores)

    def judge(self, case: Case, sums: Sums) -> Verdict:
        estimate = case.estimate
        if estimate.penalty:
            return Verdict()
        tests = list(_score_tests(estimate, *sums))
        table = [test._asdict() | {"term": test.term.name} for test in tests]
        deviance = case.scores("train")["deviance"] if estimate.deviance is None else estimate.deviance
        explained = estimate.total - deviance
        uneven = [t for t in tests if t.p_value * len(tests) < SURE and t.statistic - t.df > _NOTABLE * explained]
        if not uneven:
            return Verdict([], {"proportional_odds": table})
        uneven.sort(key=lambda test: test.p_value)
        worst = uneven[0]
        terms = [test.term for test in uneven]
        message = _(
            "The odds are not proportional for {names}: the link with {target} differs between its low and "
            "its high classes, so one odds ratio is only an average.",
            names=listed((term.name for term in terms), 4),
            target=case.target,
        )
        remedy = _("--family multinomial gives each class its own coefficients. Compare the cross-validated log loss.")
        detail = _(
            "The score test for {name} gives a chi-square of {statistic} on {df} df.",
            name=worst.term.name,
            statistic=number(worst.statistic),
            df=worst.df,
        )
        share = (worst.statistic - worst.df) / explained
        severity: Severity = "medium" if share > 0.1 else "low"
        finding = Finding("non_proportional_odds", severity, inputs_of(terms), message, remedy, share, detail=detail)
        return Verdict([finding], {"proportional_odds": table})


def _score_tests(estimate: Estimate, information: np.ndarray, scores: np.ndarray) -> Iterator[_ScoreTest]:
    """For each term that has rows enough, the test of its own slopes at the cuts against the shared ones."""
    encoder = estimate.regressors
    count = estimate.family.predictors
    places = estimate.family.places(encoder.width)
    shared = np.eye(places.max() + 1)[places.ravel()]
    if estimate.solution:
        live = estimate.live
        shared = shared @ estimate.solution.factor
    else:
        live = np.ones(places.max() + 1, bool)
        shared /= np.sqrt(np.maximum(np.diag(information) @ shared, 1e-300))
    # What the model's own coefficients cannot take up.
    reach = information @ shared
    taken = reach @ np.linalg.pinv(shared.T @ reach, hermitian=True)
    left = information - taken @ reach.T
    # Shrinkage leaves some of the scores that the shared slopes could take up.
    scores = scores - taken @ (scores @ shared) * estimate.is_shrunk
    means = estimate.data_gram.means[estimate.screened.restricted(encoder.design.terms)[1]]
    below = np.cumsum(estimate.family.target.shares)[:-1]
    for term, span in encoder.term_spans:
        # A dummy's own rows are few, and a number has them all.
        rows = estimate.data_gram.rows * np.where(np.isin(span, encoder.levels), means[span], 1)
        telling = np.outer(rows, np.minimum(below, 1 - below)) >= _FEWEST_ROWS
        own = (span[:, None] * count + np.arange(count))[telling & live[places[span]]]
        sizes = np.sqrt(np.diag(information)[own])
        values, vectors = np.linalg.eigh(left[np.ix_(own, own)] / np.outer(sizes, sizes))
        if df := int((free := values > 1e-8).sum()):
            statistic = float(np.square(scores[own] / sizes @ vectors[:, free]) @ (1 / values[free]))
            yield _ScoreTest(term, statistic, df, float(distributions.joint(statistic, df, None)))


class UnpredictedClasses(RowlessCheck):
    def judge(self, case: Case, sums: tuple[()]) -> Verdict:
        # A narrow class between two others is seldom the likeliest, and that is no fault.
        if "confusion_matrix" not in (scores := case.scores("cv")) or case.estimate.family.needs_order:
            return Verdict()
        cells = np.array(scores["confusion_matrix"], float)
        missed = np.diag(cells) < 0.02 * cells.sum(axis=1)
        if not missed.any():
            return Verdict()
        labels = np.array(scores["classes"])[missed].tolist()
        share = float(cells[missed].sum() / cells.sum())
        message = _(
            "The model almost never predicts {labels} when that is the class: another is likelier.",
            labels=listed(labels, 6),
        )
        remedy = _("Go by the probabilities and the log loss, not by the predicted class and the accuracy.")
        return Verdict([Finding("imbalance", "low", [case.target], message, remedy, share)])
