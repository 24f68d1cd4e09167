"""A model's errors, bias and intervals on new rows, set against those of training."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from leastwise.core.scores import Scores
from leastwise.model.fitted import Fitted
from leastwise.model.results import Finding, Metrics, Severity
from leastwise.monitor import chance
from leastwise.monitor.reference import Predicted
from leastwise.wording import number, percent

# For each of the three questions.
_FALSE_ALARMS = 0.002
# The least of each severity: growth of the typical error, bias as a share of that error, and coverage lost.
_GROWTH, _BIAS, _COVERAGE = (0.5, 0.25, 0.1), (1.0, 0.5, 0.2), (0.2, 0.1, 0.03)
_REFIT = "The model no longer fits these rows as it did. Fit it again on recent ones."


def compared(fitted: Fitted, scores: Scores | None, sample: Predicted | None) -> Metrics:
    """The model's metrics and those of the `new` rows, with the `coverage` of the intervals where it is known."""
    metrics, reference = dict(fitted.account.metrics), fitted.reference
    train = metrics["train"] or {}
    if train.get("scale", "target") != "target":
        # New rows are scored in the target's own units, in which only the sample's error is known.
        squared = reference.squared if reference and not fitted.recipe.weights else None
        errors = {"mse": squared, "rmse": squared and squared**0.5, "scale": "target"}
        train = {"rows": train["rows"], "r2": train.get("r2_target")} | errors
    metrics["train"] = train | {"coverage": reference.coverage if reference else None}
    coverage = float(sample.covered.mean()) if sample and len(sample.covered) else None
    return metrics | {"new": scores and scores | {"coverage": coverage}}


def performance(fitted: Fitted, metrics: Metrics, sample: Predicted | None) -> Iterator[Finding]:
    train, new, target = metrics["train"], metrics["new"], [fitted.account.target]
    # Rows without their weights cannot be held to the errors of weighted ones.
    if not (train and new and sample and len(sample.residuals)) or bool(fitted.recipe.weights) != (
        sample.rows.precisions is not None
    ):
        return
    residuals, reference, then_rows = sample.residuals, fitted.reference, float(fitted.account.rows.train)
    now_rows = sample.worth * len(residuals) / len(sample.rows)
    name = "brier" if "brier" in new else "mse"
    # Training rows flatter a model by about this much.
    used = min(len(fitted.account.coefficients) / then_rows, 0.5)
    known = [(metrics.get(part) or {}).get(name) or 0.0 for part in ("train", "cv", "test")]
    expected = max(known[0] * (1 + used) / (1 - used), *known[1:])
    sampled = reference.rows if reference else then_rows
    if (fitted.account.metrics["train"] or {}).get(name) != train.get(name) and not any(known[1:]):
        then_rows = sampled
    if not expected or not new[name]:
        return
    squares = np.square(residuals / np.abs(residuals).max()) * (
        1.0 if sample.rows.precisions is None or len(residuals) < len(sample.rows) else sample.rows.precisions
    )
    error = max(squares.std() / squares.mean(), 1.0) * np.sqrt(1 / then_rows + 1 / now_rows)
    growth = (new[name] / expected) ** 0.5 - 1
    if ndtr(-np.log(new[name] / expected) / error) < _FALSE_ALARMS and (severity := _severity(growth, _GROWTH)):
        words = "The Brier score is {} and was about {}" if name == "brier" else "The RMSE is {} and was about {}"
        figures = (number(value if name == "brier" else value**0.5) for value in (new[name], expected))
        yield Finding(
            "worse_score", severity, target, f"The errors have grown. {words.format(*figures)}.", _REFIT, growth
        )

    bias = float(residuals.mean()) - (reference.bias if reference else 0.0)
    if chance.off_centre(bias, residuals, sampled, now_rows) < _FALSE_ALARMS and (
        severity := _severity(abs(bias) / expected**0.5, _BIAS)
    ):
        size = f"{number(100 * abs(bias), 2)} points" if name == "brier" else number(abs(bias))
        message = f"The predictions are too {'low' if bias > 0 else 'high'}, by {size} on average."
        yield Finding("bias", severity, target, message, _REFIT, abs(bias) / expected**0.5)

    level = fitted.account.inference.level
    promised = min(level, train["coverage"] or level)
    held = promised if new["coverage"] is None else new["coverage"]
    real = chance.grown(1 - promised, sampled, 1 - held, now_rows) < _FALSE_ALARMS
    if real and (severity := _severity(promised - held, _COVERAGE)):
        then = "" if train["coverage"] is None else f", against {percent(train['coverage'])} in training"
        message = f"The {100 * level:g}% intervals hold {held:.1%} of the values{then}."
        yield Finding("low_coverage", severity, target, message, _REFIT, promised - held)


def _severity(size: float, bounds: tuple[float, float, float]) -> Severity | None:
    severities: tuple[Severity, ...] = ("high", "medium", "low")
    return next((severity for severity, least in zip(severities, bounds) if size >= least), None)
