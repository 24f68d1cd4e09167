"""Average marginal effects: changes in chance, averaged over rows."""

import numpy as np

from leastwise.clean.recipe import Rows
from leastwise.estimate.inference import Estimate

# A figure and its gradient in the coefficients, from which the delta method gives its error.
Figure = tuple[float, np.ndarray]


class Marginals:
    def __init__(self, estimate: Estimate, sample: Rows) -> None:
        self._family, self._beta, self._shift = estimate.family, estimate.beta, estimate.encoder.shift[:-1]
        self._block = estimate.encoder.block(sample)
        self._eta = self._block.times(estimate.beta)
        weights = np.ones(len(sample)) if sample.weights is None else sample.weights
        self._shares = weights / weights.sum()
        _, slope, bend = self._family.derivatives(self._eta)
        self._slope = float(self._shares @ slope)
        self._slope_gradient = self._block.sums(self._shares * bend)

    def along(self, step: np.ndarray) -> Figure:
        """The average derivative of the chance along a `step` in the model columns."""
        log_odds = float(step @ self._beta)
        return self._slope * log_odds, self._slope * step + log_odds * self._slope_gradient

    def between(self, span: np.ndarray, before: np.ndarray, after: np.ndarray) -> Figure:
        """The average change in chance when every row's columns in `span` go from `before` to `after`."""
        own = np.zeros(len(self._beta))
        own[span] = self._beta[span]
        rest = self._eta - self._block.times(own)
        start, start_gradient = self._average(rest, span, before)
        end, end_gradient = self._average(rest, span, after)
        return end - start, end_gradient - start_gradient

    def _average(self, rest: np.ndarray, span: np.ndarray, values: np.ndarray) -> Figure:
        shifted = values - self._shift[span]
        chance, slope, _ = self._family.derivatives(rest + shifted @ self._beta[span])
        gradient = self._block.sums(self._shares * slope)
        gradient[span] = shifted * (self._shares @ slope)
        return float(self._shares @ chance), gradient
