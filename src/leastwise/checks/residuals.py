"""Do the residuals behave as the classical errors and intervals assume: normal and independent?

Normality is judged by the skewness and excess kurtosis of the Pearson residuals, with the large-sample standard errors
of Jarque and Bera (1980). Independence is judged by the statistic of Durbin and Watson (1950), in the file's order.
"""

import math

import numpy as np

from leastwise.checks.check import SURE, Case, Check, Inspected, Verdict
from leastwise.language import N_, _, sentences
from leastwise.model.results import Finding, Severity
from leastwise.records import Record
from leastwise.stats import distributions
from leastwise.wording import number

_NOTABLE_SKEWNESS = 0.8
_NOTABLE_KURTOSIS = 1.5
# In standard errors. Kurtosis has a far heavier tail than the normal one in a short table, hence its high bar.
_SURE_SKEWNESS = 3.3
_SURE_KURTOSIS = 5.0


class Differences(Record, frozen=True):
    """The sum of squared differences between consecutive residuals, which is the Durbin-Watson numerator.

    A batch's `first` and `last` residuals give the difference across its boundary with the next.
    """

    first: float
    last: float
    squares: float

    def __add__(self, other: "Differences") -> "Differences":
        return Differences(self.first, other.last, self.squares + other.squares + (other.first - self.last) ** 2)


class Normality(Check[np.ndarray]):
    seeks = N_("skewed errors")

    def sums(self, seen: Inspected) -> np.ndarray | None:
        return seen.powers if seen.family.has_residuals else None

    def judge(self, case: Case, sums: np.ndarray) -> Verdict:
        if not case.has_spread(sums):
            return Verdict()
        _, mean, second, third, fourth = sums / sums[0]
        variance = second - mean**2
        skewness = float((third - 3 * mean * second + 2 * mean**3) / variance**1.5)
        kurtosis = float((fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3)
        estimate = case.estimate
        # Calibrated intervals follow the errors whatever their shape.
        matters = estimate.family.assumes_normal_errors and not estimate.intervals
        findings = _non_normal(case, skewness, kurtosis, sums[0]) if matters else []
        return Verdict(findings, {"skewness": skewness, "excess_kurtosis": kurtosis})


class Autocorrelation(Check[tuple[np.ndarray, Differences]]):
    seeks = N_("errors that run together")

    def sums(self, seen: Inspected) -> tuple[np.ndarray, Differences] | None:
        # Counted rows have no order, and that of rows in time is not the file's.
        suits = seen.family.has_residuals and seen.rows.counts is None and not seen.inspector.cells
        scaled = seen.scaled
        return (seen.powers, Differences(scaled[0], scaled[-1], np.square(np.diff(scaled)).sum())) if suits else None

    def judge(self, case: Case, sums: tuple[np.ndarray, Differences]) -> Verdict:
        powers, differences = sums
        if not case.has_spread(powers):
            return Verdict()
        durbin_watson = float(differences.squares / powers[2])
        diagnostics: dict[str, object] = {"durbin_watson": durbin_watson}
        correlation = 1 - durbin_watson / 2
        clustered = bool(case.fit.prepared.clusters or case.fit.prepared.cases)
        if abs(correlation) < 0.1 or distributions.two_sided(correlation * powers[0] ** 0.5, None) > SURE:
            return Verdict([], diagnostics)
        severity: Severity = "high" if correlation >= 0.7 else "medium"
        if clustered or abs(correlation) < 0.2:
            severity = "low"
        remedy = _("If the rows run in time, use --time and --se hac. If they come in groups, use --cluster.")
        if clustered:
            remedy = _("Clustered errors and folds allow for that within a cluster, though not between clusters.")
        message = _run_together(correlation, clustered=clustered)
        detail = _(
            "Durbin-Watson is {durbin_watson}, which is a correlation of {correlation}.",
            durbin_watson=f"{durbin_watson:.2f}",
            correlation=f"{correlation:.2f}",
        )
        finding = Finding("autocorrelation", severity, [case.target], message, remedy, durbin_watson, detail=detail)
        return Verdict([finding], diagnostics)


def _non_normal(case: Case, skewness: float, kurtosis: float, rows: float) -> list[Finding]:
    size = max(abs(skewness) / _NOTABLE_SKEWNESS, kurtosis / _NOTABLE_KURTOSIS)
    error = (6 / rows) ** 0.5
    if size < 0.6 or math.hypot(skewness / (error * _SURE_SKEWNESS), kurtosis / (2 * error * _SURE_KURTOSIS)) < 1:
        return []
    is_skewed = abs(skewness) > 0.5
    message = _(
        "Large errors are more common than a bell curve allows, so the range given for a single "
        "prediction is only rough."
    )
    if skewness > 0.5:
        message = _(
            "The model's large misses are mostly too low, so the range given for a single prediction is only rough."
        )
    elif is_skewed:
        message = _(
            "The model's large misses are mostly too high, so the range given for a single prediction is only rough."
        )
    detail = _(
        "The residuals have skewness {skewness} and excess kurtosis {kurtosis}.",
        skewness=number(skewness, 2),
        kurtosis=number(kurtosis, 2),
    )
    advice = _("Look at the rows with the largest errors.")
    if case.fit.prepared.loggable and skewness > 0.5:
        advice = _("Try a logged target, and look at the rows with the largest errors.")
    remedy = sentences(advice, _("The coefficients are little affected."))
    severity: Severity = "medium" if size >= 1 else "low"
    value = skewness if is_skewed else kurtosis
    return [Finding("non_normal", severity, [case.target], message, remedy, value, detail=detail)]


def _run_together(correlation: float, *, clustered: bool) -> str:
    if clustered and correlation < 0:
        return _("The model tends to miss neighbouring rows in opposite directions, so rows are not independent.")
    if clustered:
        return _("The model tends to miss neighbouring rows in the same direction, so rows are not independent.")
    if correlation < 0:
        return _(
            "The model tends to miss neighbouring rows in opposite directions, so the intervals may have the wrong "
            "width."
        )
    return _(
        "The model tends to miss neighbouring rows in the same direction, so the intervals are too narrow and the "
        "scores may be too good."
    )
