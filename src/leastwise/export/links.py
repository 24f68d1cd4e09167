"""From the linear predictor to the columns of a prediction."""

import numpy as np
from scipy.special import expit, ndtr

from leastwise.export.arithmetic import Step, Value, clipped, op, product, total
from leastwise.export.cells import Cells
from leastwise.export.known import Inexact
from leastwise.model.fitted import Fitted


def outputs_of(fitted: Fitted, eta: Step, cells: Cells) -> dict[str, Value]:
    target, mean = fitted.family.target, _mean(fitted, eta, cells)
    if not target.classes:
        return {"prediction": mean}
    no, yes = map(str, target.classes) if isinstance(target.classes[0], str) else target.classes
    chance = Step("probability", mean)
    return {"prediction": op("if", op(">=", chance, target.threshold), yes, no), "probability": chance}


def _mean(fitted: Fitted, eta: Step, cells: Cells) -> Value:
    """The inverse link that gives what the family gives. Its name would not tell of a bound, such as one at zero."""
    grown, etas = product([op("exp", eta), _smearing(fitted, cells)]), np.linspace(-30, 30, 240)
    inverses: list[tuple[np.ndarray, Value]] = [
        (etas, eta),
        (np.maximum(etas, 0), clipped(eta, 0.0, np.inf)),
        (etas.clip(0, 1), clipped(eta, 0.0, 1.0)),
        (np.exp(etas), grown),
        (np.expm1(etas), total([grown, -1.0])),
        (expit(etas), op("logistic", eta)),
        (ndtr(etas), op("normal", eta)),
    ]
    own = fitted.family.outcome(etas)
    for means, value in inverses:
        if np.allclose(means, own, rtol=1e-12, atol=1e-12):
            return value
    raise Inexact(f"the export does not have its {fitted.family.link} link")


def _smearing(fitted: Fitted, cells: Cells) -> Value:
    """Duan's factor, which may follow the row's weight."""
    factor, usual = fitted.estimates.smearing, fitted.estimates.smearing_weight
    if usual is None or not fitted.recipe.weights:
        return factor
    weight = Step("weight", op("or else", cells.extra(*fitted.recipe.weights, "the row's weight", usual), usual))
    return op("^", factor, op("if", op(">", weight, 0.0), op("/", usual, weight), 1.0))
