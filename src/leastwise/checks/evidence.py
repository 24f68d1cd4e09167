"""Are there enough rows, and can the scores be believed?"""

import math

import numpy as np

from leastwise.core.merging import Largest
from leastwise.inference import Estimate
from leastwise.results import Finding, Metrics, Scores, Severity
from leastwise.wording import counted, listed, number


def few_rows(estimate: Estimate) -> list[Finding]:
    count, plain = int(estimate.live[1:].sum()), estimate.plain
    if not count or estimate.penalty:
        return []
    rows, what, enough = plain.rows, "training row", 5.0
    if estimate.logistic:
        rows, what, enough = rows * min(plain.means[-1], 1 - plain.means[-1]), "row", 3.0
    if rows / count >= 10:
        return []
    severity: Severity = "high" if rows / count < enough / 2 else "medium" if rows / count < enough else "low"
    message = (
        f"{counted(rows, what)}{' of the rarer class' * estimate.logistic} must support "
        f"{counted(count, 'coefficient')}: {number(rows / count, 2)} each, where ten is comfortable."
    )
    return [
        Finding(
            "few_rows", severity, [], message, "Use fewer terms, as with --select, or --penalty ridge.", rows / count
        )
    ]


def overfit(metrics: Metrics) -> list[Finding]:
    train, unseen = metrics["train"] or {}, metrics.get("cv") or {}
    name, key = ("McFadden's R²", "mcfadden_r2") if "mcfadden_r2" in unseen else ("R²", "r2")
    seen = train.get("r2_target", train.get("r2_centred", train.get(key)))
    if seen is None or unseen.get(key) is None:
        return []
    gap = seen - unseen[key]
    # A gap that leaves the errors less than half as large again is the ordinary cost of fitting.
    if gap < 0.05 or 1 - unseen[key] < 1.5 * (1 - seen):
        return []
    message = f"The model does worse on rows that it has not seen: {name} falls from {seen:.2f} to {unseen[key]:.2f}."
    remedy = "Go by the cross-validated score. Fewer terms (--select) or --penalty ridge narrow the gap."
    return [Finding("overfit", "high" if gap > 0.25 else "medium", [], message, remedy, gap)]


def fragile_share(worst: Largest, squared: float, rows: int) -> float | None:
    """The worst rows' share of the cross-validated squared error, if that is far more than normal errors give."""
    count = len(worst.values)
    if rows < 10 * count or not squared:
        return None
    share, expected = float(worst.values.sum() / squared), count * 2 * math.log(rows / count) / rows
    return share if share > max(0.2, 2 * expected) else None


def fragile_score(share: float, scores: Scores, places: list[str], lines: list[int], target: str) -> list[Finding]:
    message = f"{counted(len(places), 'row')} make {share:.0%} of the cross-validated squared error ({listed(places)})."
    if scores["r2"] is not None:
        without = 1 - (1 - scores["r2"]) * (1 - share)
        message += f" Were they predicted well, R² would be {without:.2f} and not {scores['r2']:.2f}."
    remedy = "Check those rows, and go by the mean absolute error, which they sway less."
    return [Finding("fragile_score", "medium", [target], message, remedy, share, lines)]


def imbalance(scores: Scores, target: str) -> list[Finding]:
    baseline, accuracy = scores["baseline_accuracy"], scores["accuracy"]
    # Accuracy misleads where guessing the common class already removes most of the errors that the model does.
    if baseline < 0.75 or (baseline < 0.9 and 1 - accuracy < 0.5 * (1 - baseline)):
        return []
    cells = scores["confusion"]
    pairs = np.array(
        [[cells["true_positive"], cells["false_negative"]], [cells["true_negative"], cells["false_positive"]]]
    )
    found, missed = pairs[np.argmin(pairs.sum(axis=1))]
    message = (
        f"Accuracy misleads here: always guessing the common class scores {baseline:.1%}, and the model {accuracy:.1%}."
        + (f" It finds {found / (found + missed):.0%} of the rare class." if found + missed else "")
    )
    remedy = "Go by AUC, precision and recall, and set --threshold by what each kind of mistake costs."
    return [Finding("imbalance", "medium" if baseline >= 0.9 else "low", [target], message, remedy, baseline)]


def impossible_prediction(count: float, rows: float, lowest: float, target: str, two_valued: bool) -> list[Finding]:
    """`count` training rows are predicted below 0, or for a straight line through two classes outside 0 to 1."""
    if not count:
        return []
    rows_hit = f"{counted(count, 'training row')} ({count / rows:.1%})"
    if two_valued:
        message = f"The score is outside 0 to 1, and so no probability, for {rows_hit}."
        remedy = "Leave out --family linear to fit a logistic model."
    else:
        message = f"{target} is never negative, but its prediction is for {rows_hit}, down to {number(lowest)}."
        remedy = "A logged target cannot go below zero."
    severity: Severity = "medium" if count / rows >= 0.02 and count >= 5 else "low"
    return [Finding("impossible_prediction", severity, [target], message, remedy, count / rows)]
