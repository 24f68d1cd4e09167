"""Which estimator a request gets."""

from leastwise.estimate.estimator import Estimator
from leastwise.estimate.least_squares import LeastSquares
from leastwise.estimate.likelihood import Likelihood
from leastwise.estimate.penalized import Penalized
from leastwise.prepare.prepared import Prepared


def estimator_for(prepared: Prepared, folds: int) -> Estimator:
    if prepared.request.options.penalty:
        return Penalized(prepared, folds)
    return (LeastSquares if prepared.family.fixed_weights else Likelihood)(prepared, folds)
