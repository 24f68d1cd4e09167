"""Least squares, which is one solve of the summary. Its folds and its selection serve every unpenalized fit."""

import numpy as np

from leastwise.core.solve import solve
from leastwise.core.summary import Summary, total
from leastwise.design.encoder import Encoder
from leastwise.design.folded import Folded
from leastwise.estimate.estimator import Estimator, Trained
from leastwise.estimate.gaps import with_fills
from leastwise.estimate.inference import Estimate
from leastwise.estimate.selection import select
from leastwise.prepare.summing import wanted_digits

_FOLD_DIGITS = 7


class LeastSquares(Estimator):
    def estimate(self, folded: Folded, start: np.ndarray | None = None) -> Estimate:
        """The fit to all training rows, which is near `start` if that is given."""
        encoder, plain = folded.encoder, folded.summary
        summary = total(folded.weighed) if folded.weighed else plain
        fit = solve(summary, encoder.allowed, wanted_digits(folded))
        return Estimate(self.prepared.family, encoder, plain, summary, fit.beta, fit.theta, "least squares", fit, fit)

    def fold_summaries(self, folded: Folded, estimate: Estimate) -> tuple[Summary, ...]:
        """Summaries of the folds, any sum of which solves to the fit of those folds."""
        return folded.weighed or folded.folds

    def train(self, folded: Folded) -> Trained:
        encoder, estimate = folded.encoder, self.estimate(folded)
        folds = self.fold_summaries(folded, estimate) if self.folds else ()
        trainings = [total(folds, [fold]) for fold in range(len(folds))]
        in_folds = [_filled(encoder, each, solve(each, encoder.allowed, _FOLD_DIGITS).beta) for each in trainings]
        return Trained(estimate, np.column_stack([estimate.beta, *in_folds]), trainings)

    def simplify(self, folded: Folded, full: Trained) -> Trained:
        """Each fold repeats the selection."""
        encoder, options, simple = folded.encoder, self.prepared.request.options, full.estimate
        selected, beta = select(full.estimate, full.estimate.summary, options), full.estimate.beta
        if selected.steps:
            terms = [encoder.design.terms[index] for index in selected.kept]
            columns, beta = encoder.restricted(terms)[1], np.zeros(encoder.width)
            simple = self.estimate(with_fills(self.prepared, folded.restricted(terms)), selected.beta[columns])
            beta[columns] = simple.beta
        in_folds = [_filled(encoder, each, select(full.estimate, each, options).beta) for each in full.trainings]
        return Trained(simple, np.column_stack([beta, *in_folds]), steps=selected.steps)


def _filled(encoder: Encoder, training: Summary, beta: np.ndarray) -> np.ndarray:
    """A fold's coefficients, in which a level that it never saw has the average effect, as in prediction."""
    beta, seen = beta.copy(), training.gram[0]
    for term, span in zip(encoder.design.terms, encoder.spans):
        if len(term.variables) == 1 and span[0] not in encoder.layout.dense and not seen[span].all():
            beta[span[seen[span] == 0]] = seen[span] @ beta[span] / training.weight
    return beta
