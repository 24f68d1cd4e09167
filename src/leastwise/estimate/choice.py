"""Which estimator a request gets."""

from leastwise.estimate.absorbed import Absorbing
from leastwise.estimate.classes import Classes
from leastwise.estimate.estimator import Estimator
from leastwise.estimate.least_squares import LeastSquares
from leastwise.estimate.likelihood import Likelihood
from leastwise.estimate.penalized import Penalized
from leastwise.estimate.quantiles import PenalizedQuantiles, Quantiles
from leastwise.prepare.prepared import Prepared

# By a family's solver: without a penalty, and with one.
_ESTIMATORS: dict[str | None, tuple[type[Estimator], type[Estimator]]] = {
    None: (Likelihood, Penalized),
    "classes": (Classes, Penalized),
    "quantile": (Quantiles, PenalizedQuantiles),
}


def estimator_for(prepared: Prepared, folds: int) -> Estimator:
    if prepared.design.absorbed:
        return Absorbing(prepared, folds)
    plain, penalized = _ESTIMATORS[prepared.family.solver]
    if prepared.request.options.penalty:
        return penalized(prepared, folds)
    return (LeastSquares if prepared.family.fixed_weights else plain)(prepared, folds)
