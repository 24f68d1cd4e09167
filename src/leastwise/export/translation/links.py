"""From the linear predictor to the columns of a prediction."""

import math
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from leastwise.export.arithmetic import Step, Value, first_of, op, product, total
from leastwise.export.translation.cells import Cells
from leastwise.families.links import Softmax
from leastwise.language import _
from leastwise.model.fitted import Fitted


def outputs_of(fitted: Fitted, etas: list[Step], cells: Cells) -> dict[str, Value]:
    target = fitted.family.target
    labels = [*map(str, target.classes)] if target.classes and isinstance(target.classes[0], str) else target.classes
    if len(labels) > 2:
        probabilities = [
            Step(f"probability {label}", each) for label, each in zip(labels, _class_probabilities(fitted, etas))
        ]
        most = Step("greatest probability", _greatest(probabilities))
        likeliest = first_of(op("if", op(">=", each, most), label, None) for label, each in zip(labels, probabilities))
        return {"prediction": likeliest} | {
            f"probability:{label}": each for label, each in zip(target.classes, probabilities)
        }
    mean = _mean(fitted, etas[0], cells)
    if not target.classes:
        return {"prediction": mean}
    probability = Step("probability", mean)
    return {"prediction": op("if", op(">=", probability, target.threshold), *labels[::-1]), "probability": probability}


def _greatest(values: Sequence[Value]) -> Value:
    return reduce(partial(op, "greatest"), values)


def _class_probabilities(fitted: Fitted, etas: list[Step]) -> list[Value]:
    family = fitted.family
    estimates = fitted.estimates
    if isinstance(family.link, Softmax):
        top = Step("greatest sum", _greatest([*etas, 0.0]))
        utilities: list[Value] = [0.0, *etas]
        odds = [Step(f"odds of {label}", op("exp", eta - top)) for label, eta in zip(family.target.classes, utilities)]
        whole = Step("all odds", total(odds))
        return [each / whole for each in odds]
    [slopes] = family.additive(estimates.beta, estimates.shift).values()
    cuts = (slopes[0] - estimates.beta[: family.predictors]).tolist()
    # Proportional odds. The difference of two logistic functions is written as a product, in which nothing cancels.
    above: list[Value] = [op("logistic", etas[0] - cut) for cut in cuts]
    below: list[Value] = [op("logistic", cut - etas[0]) for cut in cuts]
    widths = [1.0, *(-np.expm1(np.minimum(-np.diff(cuts), 0.0))).tolist(), 1.0]
    return [product(each) for each in zip([1.0, *above], [*below, 1.0], widths)]


def _mean(fitted: Fitted, eta: Step, cells: Cells) -> Value:
    """The inverse link. A smearing factor multiplies the mean, so its log adds to eta."""
    smeared: Value = Step("smeared sum", eta + _log_smearing(fitted, cells)) if fitted.family.smears else eta
    return fitted.family.link.expression(smeared, op)


def _log_smearing(fitted: Fitted, cells: Cells) -> Value:
    """The log of Duan's factor, which may follow the row's weight."""
    factor = math.log(fitted.estimates.smearing)
    usual = fitted.estimates.smearing_weight
    if usual is None or not fitted.recipe.weights:
        return factor
    weight = Step(
        "weight", op("or else", cells.unmodelled_number(*fitted.recipe.weights, _("the row's weight"), usual), usual)
    )
    return factor * op("if", op(">", weight, 0.0), usual / weight, 1.0)
