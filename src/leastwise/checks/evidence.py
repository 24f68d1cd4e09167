"""Are there enough rows, and can the scores be believed?"""

import math

from leastwise.clean.recipe import Rows
from leastwise.core.merging import Largest
from leastwise.estimate.inference import Estimate
from leastwise.model.results import Finding, Metrics, Scores, Severity
from leastwise.wording import counted, listed, number, percent

_COMFORTABLE = 10


def few_rows(estimate: Estimate) -> list[Finding]:
    count, plain = int(estimate.live[1:].sum()), estimate.plain
    if not count or estimate.penalty:
        return []
    rows, what, enough = plain.rows, counted(plain.rows, "training row"), 5.0
    if estimate.logistic:
        rows, enough = rows * min(plain.means[-1], 1 - plain.means[-1]), 3.0
        what = f"{counted(round(rows), 'row')} of the rarer class"
    each = float(rows / count)
    if each >= _COMFORTABLE:
        return []
    severity: Severity = "high" if each < enough / 2 else "medium" if each < enough else "low"
    message = f"{what} must support {counted(count, 'coefficient')}: {number(each, 2)} each, where ten is comfortable."
    return [Finding("few_rows", severity, [], message, "Use fewer terms, as with --select, or --penalty ridge.", each)]


def overfit(metrics: Metrics) -> list[Finding]:
    train, cv = metrics["train"] or {}, metrics.get("cv") or {}
    name, key = ("McFadden's R²", "mcfadden_r2") if "mcfadden_r2" in cv else ("R²", "r2")
    seen, unseen = train.get("r2_target", train.get("r2_centred", train.get(key))), cv.get(key)
    if seen is None or unseen is None:
        return []
    gap = seen - unseen
    # A modest gap that leaves the errors less than half as large again is the ordinary cost of fitting.
    if gap < 0.05 or (gap <= 0.25 and 1 - unseen < 1.5 * (1 - seen)):
        return []
    after = f"{unseen:.2f}" if unseen > -10 else "far below zero"
    message = f"The model does worse on rows that it has not seen: {name} falls from {seen:.2f} to {after}."
    remedy = "Go by the cross-validated score. Fewer terms (--select) or a stronger --penalty narrow the gap."
    return [Finding("overfit", "high" if gap > 0.25 else "medium", [], message, remedy, gap)]


def fragile_share(worst: Largest, squared: float, rows: int) -> float | None:
    """The worst rows' share of the cross-validated squared error, if that is far more than normal errors give."""
    count = len(worst.values)
    if rows < 10 * count or not squared:
        return None
    share, expected = float(worst.values.sum() / squared), count * 2 * math.log(rows / count) / rows
    return share if share > max(0.2, 2 * expected) else None


def fragile_score(share: float, scores: Scores, worst: Rows, target: str) -> list[Finding]:
    places = listed(worst.place(row) for row in range(len(worst)))
    message = f"Just {counted(len(worst), 'row')} make {share:.0%} of the cross-validated squared error: {places}."
    if scores["r2"] is not None and scores["r2"] > -10:
        without = 1 - (1 - scores["r2"]) * (1 - share)
        message += f" If they were predicted well, R² would be {without:.2f} instead of {scores['r2']:.2f}."
    remedy = "Check those rows, and go by the mean absolute error, which they sway less."
    return [Finding("fragile_score", "medium", [target], message, remedy, share, [int(at) for at in worst.places])]


def imbalance(scores: Scores, target: str) -> list[Finding]:
    baseline, accuracy, cells = scores["baseline_accuracy"], scores["accuracy"], scores["confusion"]
    # Accuracy misleads where guessing the common class already removes most of the errors that the model does.
    if baseline < 0.75 or (baseline < 0.9 and 1 - accuracy < 0.5 * (1 - baseline)):
        return []
    message = (
        f"Accuracy misleads here: always guessing the common class scores {baseline:.1%}, and the model {accuracy:.1%}."
    )
    positives = cells["true_positive"], cells["false_negative"]
    negatives = cells["true_negative"], cells["false_positive"]
    found, missed = min(positives, negatives, key=sum)
    if found + missed:
        message += f" It finds {found / (found + missed):.0%} of the rare class."
    remedy = "Go by AUC, precision and recall, and set --threshold by what each kind of mistake costs."
    return [Finding("imbalance", "medium" if baseline >= 0.9 else "low", [target], message, remedy, baseline)]


def impossible_prediction(count: float, rows: float, lowest: float, target: str, two_valued: bool) -> list[Finding]:
    """`count` training rows are predicted below 0, or for a straight line through two classes outside 0 to 1."""
    if not count:
        return []
    affected = f"{counted(count, 'training row')} ({percent(count / rows)})"
    if two_valued:
        message = f"The score is outside 0 to 1, and so is no probability, for {affected}."
        remedy = "Leave out --family linear to fit a logistic model."
    else:
        message = (
            f"{target} is never negative, yet the model predicts below zero for {affected}, down to {number(lowest)}."
        )
        remedy = "Take such predictions as near zero, or try a logged target."
    severity: Severity = "medium" if count / rows >= 0.02 and count >= 5 else "low"
    return [Finding("impossible_prediction", severity, [target], message, remedy, count / rows)]
