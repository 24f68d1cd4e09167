"""From the linear predictor to the columns of a prediction, by the name of the link."""

from leastwise.export.arithmetic import Step, Value, clipped, op, product, total
from leastwise.export.cells import Cells
from leastwise.export.known import Inexact
from leastwise.model.fitted import Fitted


def outputs_of(fitted: Fitted, eta: Step, cells: Cells) -> dict[str, Value]:
    link, target = fitted.family.link, fitted.family.target
    grown = product([op("exp", eta), _smearing(fitted, cells)])
    means: dict[str, Value] = {
        "identity": eta,
        "log": grown,
        "log1p": total([grown, -1.0]),
        "logit": op("logistic", eta),
        "probit": op("normal", eta),
        "clip": clipped(eta, 0.0, 1.0),
    }
    if link not in means or len(target.classes) > 2:
        raise Inexact(f"the export does not have its {link} link")
    if not target.classes:
        return {"prediction": means[link]}
    no, yes = map(str, target.classes) if isinstance(target.classes[0], str) else target.classes
    chance = Step("probability", means[link])
    return {"prediction": op("if", op(">=", chance, target.threshold), yes, no), "probability": chance}


def _smearing(fitted: Fitted, cells: Cells) -> Value:
    """Duan's factor, which may follow the row's weight."""
    factor, usual = fitted.estimates.smearing, fitted.estimates.smearing_weight
    if usual is None or not fitted.recipe.weights:
        return factor
    weight = Step("weight", op("or else", cells.extra(*fitted.recipe.weights, "the row's weight", usual), usual))
    return op("^", factor, op("if", op(">", weight, 0.0), op("/", usual, weight), 1.0))
