"""Inference for an additive model that allows for its shrinkage and for its dropped terms.

Shrinking or dropping a confounder hands part of its effect to the columns that go with it (Hahn, Carvalho, Puelz and
He 2018). So tests and intervals come from a refit of the same working Gram matrix in which no line and no category is
penalized or left out. For least squares that partials them out exactly, and otherwise it is one Newton step.
"""

from collections.abc import Callable, Collection

import numpy as np

from leastwise.fitting.additive.penalized_irls import Smoothed
from leastwise.linalg.covariance import Covariance, semidefinite_root
from leastwise.linalg.factors import variances
from leastwise.linalg.solvers.reml import PenalizedFit
from leastwise.terms.axes import Part

# The prior variance of a line in the refit, over that of the rows' mean error. A category has this over its number of
# levels, so that what a line or a coarser category could explain as well goes to those, as in a regression of the
# levels' effects on them.
_UNPENALIZED = 1e10


def posterior(fit: PenalizedFit) -> Covariance:
    """The Bayesian covariance of the model's coefficients, over the dispersion (Wahba 1983)."""
    return Covariance(fit.priors.expanded(fit.factor), fit.priors.expanded(fit.own_variances, power=2))


class Refit:
    """The fit in which the lines and levels of these `parts` have no penalty."""

    def __init__(self, smoothed: Smoothed, parts: Collection[Part]) -> None:
        model = smoothed.model
        shrunk = smoothed.fit
        flat = _UNPENALIZED / shrunk.equations.square[0, 0]
        variances = shrunk.variances.copy()
        self._lines: dict[Part, np.ndarray] = {}
        for part, prior in zip(list(model.columns)[1:], model.priors.blocks[1:]):
            columns = np.arange(prior.parametric) + model.columns[part].start
            if part in parts:
                variances[columns] += flat if prior.is_line else flat / len(prior.basis)
                self._lines[part] = columns if prior.is_line else columns[:0]
        if model.eliminated in parts:
            variances[-1] += flat / model.priors.levels.count
        self.fit = PenalizedFit(shrunk.priors, shrunk.equations, shrunk.components, variances)
        # The levels' effects still vary as REML found, which is the error of what is constant within levels.
        self.prior_ratios = shrunk.b_variances / np.where(self.fit.b_variances > 0, self.fit.b_variances, np.inf)
        self.prior_ratios[np.concatenate([np.arange(0), *self._lines.values()])] = 0.0

    @property
    def inestimable(self) -> set[Part]:
        """The lines that other lines repeat, which the rows leave as uncertain as their prior does."""
        kept = variances(self.fit.factor) / np.where(self.fit.b_variances > 0, self.fit.b_variances, np.inf)
        return {part for part, columns in self._lines.items() if (kept[columns] > 1e-3).any()}


def penalized_sandwich(
    fit: PenalizedFit, meat: Callable[[np.ndarray], np.ndarray] | None, scale: float, prior_ratios: np.ndarray | float
) -> Covariance:
    """The mean squared error of a penalized fit: a sandwich whose filling holds the scores and the penalty's bias.

    `meat` multiplies by the covariance of the scores, or is None where that is `scale` times the information. The bias
    is that of coefficients whose true variance is `prior_ratios` times the fit's. Eliminated levels keep the variance
    that is each one's own.
    """
    bread = posterior(fit)
    factor = np.asarray(bread.factor)
    precisions = 1 / np.where(fit.b_variances > 0, fit.b_variances, np.inf)

    def penalty(shares: np.ndarray | float) -> np.ndarray:
        root = fit.factor * np.sqrt(scale * shares * precisions)[:, None]
        return root.T @ root

    if meat is None:
        # In these coordinates the information and the whole penalty add up to the identity.
        filling = scale * np.eye(factor.shape[1]) - penalty(1 - prior_ratios)
    else:
        filling = factor.T @ meat(factor) + penalty(prior_ratios)
    assert bread.diagonal is not None
    return Covariance(factor @ semidefinite_root(filling), bread.diagonal * scale)
