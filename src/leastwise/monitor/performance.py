"""A model's errors, bias and intervals on new rows, set against those of training."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from leastwise.language import N_, _
from leastwise.model.fitted import Fitted
from leastwise.model.monitoring import Reference
from leastwise.model.results import Finding, Metrics
from leastwise.monitor.contributions import PredictedSample
from leastwise.monitor.impact import places_of, severity_of
from leastwise.monitor.significance import increase_test, mean_test
from leastwise.stats.scores import Scores
from leastwise.wording import number, percent

# The significance level of each of the three tests.
_ALPHA = 0.002
# The least of each severity: growth of the typical error, bias as a share of that error, and coverage lost.
_GROWTH = (0.5, 0.25, 0.1)
_BIAS = (1.0, 0.5, 0.2)
_COVERAGE = (0.2, 0.1, 0.03)
# The scores that errors are judged by, each with its name and the power that makes it a typical error.
_LOSSES = {"brier": (N_("Brier score"), 0.5), "quantile_loss": (N_("quantile loss"), 1.0), "rmse": (N_("RMSE"), 1.0)}
_REFIT = N_("If no faulty column explains it, fit the model again on recent rows.")


def compared_metrics(
    fitted: Fitted, reference: Reference, scores: Scores | None, sample: PredictedSample | None
) -> Metrics:
    """The model's metrics and those of the `new` rows, with the `coverage` of the intervals where it is known."""
    train = fitted.account.metrics["train"] or {}
    if _is_rescored(fitted):
        rmse = reference.squared**0.5 if reference.squared and not fitted.recipe.weights else None
        train = {"rows": train["rows"], "r2": train.get("r2_target"), "rmse": rmse, "scale": "target"}
    new = scores and scores | {"coverage": sample.coverage if sample else None}
    return fitted.account.metrics | {"train": train | {"coverage": reference.coverage}, "new": new}


def performance_findings(
    fitted: Fitted, reference: Reference, metrics: Metrics, sample: PredictedSample | None
) -> Iterator[Finding]:
    if sample and sample.residuals.any() and metrics["new"] and is_comparable(fitted, sample):
        yield from _errors(fitted, reference, metrics, sample)
        yield from _bias(fitted, reference, sample)
        yield from _coverage(fitted, reference, sample)


def is_comparable(fitted: Fitted, sample: PredictedSample) -> bool:
    """Rows without their weights cannot be held to the errors of weighted ones."""
    return bool(fitted.recipe.weights) == (sample.rows.precisions is not None)


def _is_rescored(fitted: Fitted) -> bool:
    """New rows are scored in the target's own units. Where the training rows were not, their sample stands in."""
    return (fitted.account.metrics["train"] or {}).get("scale", "target") != "target"


def _errors(fitted: Fitted, reference: Reference, metrics: Metrics, sample: PredictedSample) -> Iterator[Finding]:
    name = next((name for name in _LOSSES if name in (metrics["new"] or {})), "rmse")
    words, power = _LOSSES[name]
    rows = fitted.account.rows.train
    now, train, *others = ((metrics.get(part) or {}).get(name) or 0.0 for part in ("new", "train", "cv", "test"))
    # The training error is optimistic. Akaike's final prediction error corrects it for the number of coefficients.
    used = min(len(fitted.account.coefficients) / rows, 0.5)
    then = max(train * ((1 + used) / (1 - used)) ** (0.5 / power), *others)
    # Another mix of rows may be harder to predict, as the model itself says: a chance near a half, a larger amount.
    usual = train if name == "brier" else reference.variance
    if usual and sample.variance:
        then *= max(sample.variance / usual, 1.0) ** (0.5 / power)
    if not then or not now:
        return
    squares = np.square(sample.residuals / np.abs(sample.residuals).max()).sum(axis=1)
    squares *= 1.0 if sample.rows.precisions is None else sample.rows.precisions[sample.scored]
    known = reference.rows if _is_rescored(fitted) and not any(others) else rows
    # The standard error of the logarithm of a root mean square, by the delta method.
    error = max(squares.std() / squares.mean(), 1.0) / 2 * np.sqrt(1 / known + 1 / sample.effective(len(squares)))
    growth = (now / then) ** power - 1
    # One wild row is no evidence, and nor are the few wrong calls that a short training table happened to lack.
    least = then + 3 / rows * bool(fitted.family.target.classes)
    evidence = power * np.log(now / least) + np.log1p(1e-12 - squares.max() / squares.sum()) / 2
    if ndtr(-evidence / error) < _ALPHA and (severity := severity_of(growth, _GROWTH)):
        message = _(
            "The errors have grown: the {loss} is {now}, where about {then} was to be expected.",
            loss=_(words),
            now=number(now),
            then=number(then),
        )
        yield Finding("worse_score", severity, [fitted.account.target], message, _(_REFIT), growth)


def _bias(fitted: Fitted, reference: Reference, sample: PredictedSample) -> Iterator[Finding]:
    biases = sample.residuals.mean(axis=0) - reference.bias
    classes = fitted.family.target.classes
    at = int(np.abs(biases).argmax())
    bias = float(biases[at])
    residuals = sample.residuals[:, at]
    size = abs(bias) / ((reference.squared / len(biases)) ** 0.5 or float(residuals.std()) or abs(bias) or 1.0)
    p = len(biases) * mean_test(bias, residuals, reference.rows, sample.effective(len(residuals)))
    if p < _ALPHA and (severity := severity_of(size, _BIAS)):
        if classes:
            low = N_("The probability of {label} is too low, by {size} points on average.")
            high = N_("The probability of {label} is too high, by {size} points on average.")
        else:
            low = N_("The predictions are too low, by {size} on average.")
            high = N_("The predictions are too high, by {size} on average.")
        message = _(low if bias > 0 else high, **places_of(biases, classes))
        yield Finding("bias", severity, [fitted.account.target], message, _(_REFIT), size)


def _coverage(fitted: Fitted, reference: Reference, sample: PredictedSample) -> Iterator[Finding]:
    level = fitted.account.inference.level
    promised = min(level, reference.coverage or level)
    held = promised if sample.coverage is None else sample.coverage
    p = increase_test(1 - promised, reference.rows, 1 - held, sample.effective(len(sample.covered)))
    if p < _ALPHA and (severity := severity_of(promised - held, _COVERAGE)):
        template = N_("The {level}% intervals hold {now} of the values.")
        if reference.coverage:
            template = N_("The {level}% intervals hold {now} of the values, against {then} in training.")
        message = _(template, level=f"{100 * level:g}", now=f"{held:.1%}", then=percent(reference.coverage or 0.0))
        yield Finding("low_coverage", severity, [fitted.account.target], message, _(_REFIT), promised - held)
