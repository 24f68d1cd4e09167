"""Maximum likelihood by Newton's method, or Firth's fit where no maximum exists."""

import numpy as np

from leastwise.core.covariance import Whitener
from leastwise.core.solve import solve
from leastwise.core.summary import Summary
from leastwise.design.folded import Folded
from leastwise.estimate.firth import Firth
from leastwise.estimate.inference import Estimate
from leastwise.estimate.least_squares import LeastSquares
from leastwise.estimate.newton import Descent, Reweighting
from leastwise.passes.data import reduce_rows

_SETTLED = 2e-8
_SAMPLE_ROWS = 40_000


class Likelihood(LeastSquares):
    @property
    def summed_folds(self) -> int:
        """The folds are summed later, with the weights of the converged fit."""
        return 1

    def estimate(self, folded: Folded, start: np.ndarray | None = None) -> Estimate:
        data, linear = self.prepared.data, super().estimate(folded)
        assert linear.solution
        first, newton = linear.family.start(linear.plain, linear.solution), _Newton(data, linear)
        coded = linear.encoder.layout.coded
        try:
            if len(pure := coded[linear.family.separating(linear.plain, coded) & linear.live[coded]]):
                raise _Separated(pure)
            return newton.run(np.where(linear.live, newton.from_sample(first) if start is None else start, 0.0))
        except _Separated as separated:
            return Firth(data, linear, separated.columns).run(first)

    def fold_summaries(self, folded: Folded, estimate: Estimate) -> tuple[Summary, ...]:
        """At the converged fit, so that solving some of them is one Newton step from it."""
        data, encoder, solution = self.prepared.data, estimate.encoder, estimate.solution
        whitener = Whitener(encoder.layout, solution.factor) if solution and estimate.method == "firth" else None
        wide = estimate.summary.low is not None
        step = Reweighting(estimate.family, encoder, estimate.beta, wide, whitener, None, self.folds, data.seed)
        return data.reduce("summing folds", encoder, step).summaries


class _Separated(Exception):
    """Some rows can be fitted ever better along `columns`, with no row fitted worse."""

    def __init__(self, columns: np.ndarray) -> None:
        self.columns = columns


class _Newton(Descent):
    _passes = 0

    def measure(self, beta: np.ndarray, stride: np.ndarray | None) -> tuple[float, float]:
        self._passes += 1
        drifts = self._passes > 4 and stride is not None and self.reach(stride).max() > 1e-3
        self._seen, self._fit = self.solved(beta, direction=stride if drifts else None)
        return self._seen.deviance, 1e-9 * self._seen.deviance

    def advance(self, beta: np.ndarray, stride: np.ndarray | None) -> np.ndarray | Estimate:
        (summary,), deviance, moves = self._seen
        fit, plain = self._fit, self.base.plain
        separates = bool(moves) and min(low for low, _ in moves) >= -1e-7 * max(high for _, high in moves)
        perfect = deviance < 1e-9 * plain.weight / plain.rows
        if stride is not None and (separates or perfect or (fit.live != self.base.live).any()):
            reach = self.reach(stride)
            raise _Separated(np.flatnonzero(reach[1:] >= 0.05 * reach[1:].max()) + 1)
        return self.answer(self._seen, fit) if self.has_settled(fit.beta - beta, summary, _SETTLED) else fit.beta

    def from_sample(self, first: np.ndarray) -> np.ndarray:
        """A start that saves passes over a long table: the fit of a sample, if it is large enough to have one."""
        family, encoder, plain, live = self.base.family, self.base.encoder, self.base.plain, self.base.live
        telling = family.telling_rows(plain)[0] / plain.rows
        if self.data.train < 4 * _SAMPLE_ROWS or telling * _SAMPLE_ROWS < 20 * live.sum():
            return first
        sample, beta = self.data.sample(encoder.recipe, _SAMPLE_ROWS), first
        for _ in range(5):
            fit = solve(reduce_rows(sample, encoder, Reweighting(family, encoder, beta)).summaries[0], live, 0)
            if (fit.live != live).any():
                break
            moved, beta = self.reach(fit.beta - beta).max(), fit.beta
            if moved < 0.3:
                return beta
        return first
