"""Do the residuals behave as the classical errors and intervals assume: normal and independent?"""

import math
from dataclasses import dataclass

import numpy as np

from leastwise.core import distributions
from leastwise.model.results import Finding, Severity
from leastwise.wording import number

# Tests only rule out chance. With many rows all of them pass this, and the size of the effect decides.
SURE = 0.003
_NOTABLE_SKEWNESS, _NOTABLE_KURTOSIS = 0.8, 1.5
# In standard errors. Kurtosis has a far heavier tail than the normal one in a short table, hence its high bar.
_SURE_SKEWNESS, _SURE_KURTOSIS = 3.3, 5.0


def power_sums(scaled: np.ndarray, counts: np.ndarray | None) -> np.ndarray:
    """The sums of the residuals' powers from 0 to 4."""
    term, sums = np.ones(len(scaled)) if counts is None else counts, []
    for _ in range(5):
        sums.append(term.sum())
        term = term * scaled
    return np.array(sums)


@dataclass(frozen=True)
class Steps:
    """The squared differences between consecutive residuals. The ends let batches join."""

    first: float
    last: float
    squares: float

    @classmethod
    def of(cls, scaled: np.ndarray) -> "Steps":
        return cls(float(scaled[0]), float(scaled[-1]), float(np.square(np.diff(scaled)).sum()))

    def __add__(self, other: "Steps") -> "Steps":
        return Steps(self.first, other.last, self.squares + other.squares + (other.first - self.last) ** 2)


def shape(powers: np.ndarray) -> tuple[float, float]:
    """Skewness and excess kurtosis."""
    _, mean, second, third, fourth = powers / powers[0]
    variance = second - mean**2
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
    return float(skewness), float(kurtosis - 3)


def have_spread(powers: np.ndarray) -> bool:
    """Whether the residuals differ by more than rounding."""
    _, mean, second = powers[:3] / powers[0]
    return bool(second - mean**2 > 1e-10 * max(second, 1.0))


def non_normal(skewness: float, kurtosis: float, rows: float, target: str, loggable: bool) -> list[Finding]:
    size = max(abs(skewness) / _NOTABLE_SKEWNESS, kurtosis / _NOTABLE_KURTOSIS)
    error = (6 / rows) ** 0.5
    if size < 0.6 or math.hypot(skewness / (error * _SURE_SKEWNESS), kurtosis / (2 * error * _SURE_KURTOSIS)) < 1:
        return []
    leans = abs(skewness) > 0.5
    verdict = "Large errors are more common than a bell curve allows"
    if leans:
        verdict = f"The model's large misses are mostly too {'low' if skewness > 0 else 'high'}"
    message = (
        f"{verdict} (skewness {number(skewness, 2)}, excess kurtosis {number(kurtosis, 2)}), "
        "so the prediction intervals are only rough."
    )
    advice = "Try a logged target, and look" if loggable and skewness > 0.5 else "Look"
    remedy = f"{advice} at the rows with the largest errors. The coefficients are little affected."
    severity: Severity = "medium" if size >= 1 else "low"
    return [Finding("non_normal", severity, [target], message, remedy, skewness if leans else kurtosis)]


def autocorrelation(durbin_watson: float, rows: float, clustered: bool, target: str) -> list[Finding]:
    correlation = 1 - durbin_watson / 2
    if abs(correlation) < 0.1 or distributions.two_sided(correlation * rows**0.5, None) > SURE:
        return []
    severity: Severity = "high" if correlation >= 0.7 else "medium"
    if clustered or abs(correlation) < 0.2:
        severity = "low"
    way, harm = "the same direction", "the intervals are too narrow and the scores may be too good"
    if correlation < 0:
        way, harm = "opposite directions", "the intervals may have the wrong width"
    remedy = "If the rows run in time or in groups, use --cluster, and test on later rows with --train-rows."
    if clustered:
        harm = "rows are not independent"
        remedy = "Clustered errors and folds allow for that within a cluster, though not between clusters."
    message = (
        f"The model tends to miss neighbouring rows in {way} "
        f"(Durbin-Watson {durbin_watson:.2f}, correlation {correlation:.2f}), so {harm}."
    )
    return [Finding("autocorrelation", severity, [target], message, remedy, durbin_watson)]
