"""Do the residuals behave as the classical errors and intervals assume: even, normal and independent?"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.core import distributions
from leastwise.core.scores import Sums
from leastwise.results import Coefficient, Finding, RobustComparison, Severity
from leastwise.wording import listed, number

# Tests only rule out chance. With many rows all of them pass this, and the size of the effect decides.
SURE = 0.001


@dataclass(frozen=True)
class Moments(Sums):
    """Sums of the first four powers of residuals in units of sigma, and of their squares against each model column."""

    powers: np.ndarray
    against: np.ndarray

    @staticmethod
    def powers_of(scaled: np.ndarray, counts: np.ndarray | None) -> np.ndarray:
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


def breusch_pagan(moments: Moments, factor: np.ndarray, df: int) -> dict[str, Any]:
    """Koenker's n R² of the squared residuals on the model's columns, whose inverse has this `factor`."""
    rows, _, squares, _, fourths = moments.powers
    # The factor's first column belongs to the ones, and carries the mean.
    explained, spread = float(np.square(moments.against @ factor[:, 1:]).sum()), fourths - squares**2 / rows
    if not df or spread <= 1e-12 * fourths:
        return {"statistic": None, "df": df, "p_value": None, "variation": None}
    statistic = float(rows * explained / spread)
    variation = math.sqrt(max(explained - df * spread / rows, 0.0) / rows) / (squares / rows)
    p_value = float(distributions.joint(statistic, df, None))
    return {"statistic": statistic, "df": df, "p_value": p_value, "variation": float(variation)}


def compare_errors(classical: list[Coefficient], hc3: list[Coefficient], alpha: float) -> list[RobustComparison]:
    def changes(a: float | None, b: float | None) -> bool:
        return a is not None and b is not None and (a < alpha) != (b < alpha)

    return [
        RobustComparison(a.name, a.std_error, b.std_error, a.p_value, b.p_value, changes(a.p_value, b.p_value))
        for a, b in zip(classical, hc3)
    ]


def heteroskedasticity(
    test: dict[str, Any], compared: list[RobustComparison], mended: bool, target: str
) -> list[Finding]:
    """`variation` is how much the error variance differs between rows, as a share of its mean."""
    if test["p_value"] is None or test["p_value"] > SURE or test["variation"] < 0.15:
        return []
    changed = [row.name for row in compared[1:] if row.changes]
    severity: Severity = "low" if mended or test["variation"] < 0.3 else "medium"
    message = (
        f"The errors are larger for some rows than for others: their variance differs by about {test['variation']:.0%} "
        f"(Breusch-Pagan {number(test['statistic'])} on {test['df']} df). "
        + (
            f"With HC3 errors the conclusion changes for {listed(changed, 4)}."
            if changed
            else "With HC3 errors no conclusion changes."
        )
    )
    remedy = (
        "The errors shown allow for this; prediction intervals do not."
        if mended
        else "Use --se hc3, or try a logged target."
    )
    return [Finding("heteroskedasticity", severity, [target], message, remedy, test["statistic"])]


def shape(moments: Moments) -> tuple[float, float]:
    """Skewness and excess kurtosis."""
    _, mean, second, third, fourth = moments.powers / moments.powers[0]
    variance = second - mean**2
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    return float(skewness), float((fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3)


def non_normal(skewness: float, kurtosis: float, rows: float, target: str) -> list[Finding]:
    size = max(abs(skewness) / 0.8, kurtosis / 1.5)
    # Jarque and Bera's statistic. Its tail is far heavier than chi-square's in a short table, hence the high bar.
    if size < 0.6 or rows * (skewness**2 + kurtosis**2 / 4) / 6 < 25:
        return []
    how = f"lean to the {'high' if skewness > 0 else 'low'} side" if abs(skewness) > 0.5 else "have heavy tails"
    message = (
        f"The errors {how} (skewness {number(skewness, 2)}, excess kurtosis {number(kurtosis, 2)}), "
        "so prediction intervals will not cover as stated."
    )
    remedy = "Try a logged target, and look at the largest errors. The coefficients are little affected."
    value = skewness if abs(skewness) > 0.5 else kurtosis
    return [Finding("non_normal", "medium" if size >= 1 else "low", [target], message, remedy, value)]


def autocorrelation(durbin_watson: float, rows: float, clustered: bool, target: str) -> list[Finding]:
    correlation = 1 - durbin_watson / 2
    if abs(correlation) < 0.1 or distributions.two_sided(correlation * rows**0.5, None) > SURE:
        return []
    severity: Severity = "low" if clustered or abs(correlation) < 0.2 else "medium" if correlation < 0.7 else "high"
    message = (
        f"Neighbouring rows have related errors (Durbin-Watson {durbin_watson:.2f}, correlation {correlation:.2f}), "
        + (
            "so the intervals are too narrow and the scores may flatter."
            if correlation > 0
            else "so the intervals are off."
        )
    )
    remedy = "If the rows run in time or in groups, use --cluster, and test on later rows with --train-rows."
    return [Finding("autocorrelation", severity, [target], message, remedy, durbin_watson)]
