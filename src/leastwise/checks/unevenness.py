"""Are the errors about as large for all rows, and do the conclusions depend on it?"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.checks.residuals import SURE
from leastwise.core import distributions
from leastwise.core.summary import Summary
from leastwise.estimate.inference import Estimate
from leastwise.model.results import Coefficient, Finding, RobustComparison, Severity
from leastwise.wording import listed, number

# How much the error variance differs between rows, as a share of its mean.
_SLIGHT, _NOTABLE = 0.15, 0.3


@dataclass(frozen=True)
class Trend:
    """The errors' size goes up or down with `what`. The p-value allows for having picked the clearest trend."""

    what: str
    rising: bool
    p_value: float


def breusch_pagan(powers: np.ndarray, squares_by_column: np.ndarray, factor: np.ndarray, df: int) -> dict[str, Any]:
    """Koenker's n R² of the squared residuals on the model's columns, whose inverse has this `factor`.

    `variation` is the standard deviation of the rows' error variances over their mean, less what chance gives.
    """
    rows, _, squares, _, fourths = powers
    spread = fourths - squares**2 / rows
    if not df or spread <= 1e-12 * fourths:
        return {"statistic": None, "df": df, "p_value": None, "variation": None}
    # The factor's first column belongs to the ones, and carries the mean.
    explained = float(np.square(squares_by_column @ factor[:, 1:]).sum())
    statistic = float(rows * explained / spread)
    variation = math.sqrt(max(explained - df * spread / rows, 0.0) / rows) / (squares / rows)
    p_value = float(distributions.joint(statistic, df, None))
    return {"statistic": statistic, "df": df, "p_value": p_value, "variation": float(variation)}


def clearest_trend(
    estimate: Estimate, summary: Summary, powers: np.ndarray, sizes_by_column: np.ndarray
) -> Trend | None:
    """Glejser's test of the residuals' sizes on the prediction and on each number column, from an unweighted summary.

    It sees in a hundred rows what Breusch-Pagan, which squares the residuals and tests all columns at once, misses.
    """
    encoder, beta, rows = estimate.encoder, estimate.beta, powers[0]
    columns = [int(at) for at in encoder.layout.dense[1:] if estimate.live[at]]
    names = ["the prediction", *(encoder.names[at] for at in columns)]
    products = sizes_by_column - sizes_by_column[0] * summary.means[:-1]
    fitted_squares = beta[1:] @ summary.centred(np.arange(1, encoder.width)) @ beta[1:]
    squares = np.append(fitted_squares, summary.squares[columns]) * (powers[2] - sizes_by_column[0] ** 2 / rows)
    if rows <= 2 or not (squares > 0).all():
        return None
    r = np.clip(np.append(products @ beta, products[columns]) / np.sqrt(squares), -1 + 1e-12, 1 - 1e-12)
    best = int(np.argmax(np.abs(r)))
    p_value = distributions.two_sided(r[best] * math.sqrt((rows - 2) / (1 - r[best] ** 2)), rows - 2)
    return Trend(names[best], bool(r[best] > 0), float(p_value) * len(names))


def is_uneven(test: dict[str, Any], trend: Trend | None) -> bool:
    if test["p_value"] is None or test["variation"] < _SLIGHT:
        return False
    # The squares' heavy tail makes Breusch-Pagan too eager in a short table.
    return bool(test["p_value"] < SURE / 3 or (trend and trend.p_value < 2 * SURE))


def compare_errors(classical: list[Coefficient], hc3: list[Coefficient], alpha: float) -> list[RobustComparison]:
    def changes(a: float | None, b: float | None) -> bool:
        return a is not None and b is not None and (a < alpha) != (b < alpha)

    return [
        RobustComparison(a.name, a.std_error, b.std_error, a.p_value, b.p_value, changes(a.p_value, b.p_value))
        for a, b in zip(classical, hc3)
    ]


def heteroskedasticity(
    estimate: Estimate, test: dict[str, Any], trend: Trend | None, compared: list[RobustComparison], loggable: bool
) -> list[Finding]:
    if not is_uneven(test, trend):
        return []
    clear = trend if trend and trend.p_value < 2 * SURE else None
    where = f"where {clear.what} is {'high' if clear.rising else 'low'}" if clear else "for some rows than for others"
    changed = [row.name for row in compared[estimate.encoder.design.intercept :] if row.changes]
    result = f"the verdict changes for {listed(changed, 4)}" if changed else "no verdict changes"
    message = (
        f"The model misses by more {where} (Breusch-Pagan {number(test['statistic'])} on {test['df']} df). "
        f"With HC3 standard errors, which allow for that, {result}."
    )
    severity: Severity = "medium" if test["variation"] >= _NOTABLE else "low"
    remedy = "Use --se hc3, or try a logged target." if loggable else "Use --se hc3."
    if estimate.errors and estimate.errors.kind != "classical":
        severity, remedy = "low", "The standard errors shown allow for this; prediction intervals do not."
    target = estimate.encoder.recipe.target.column
    return [Finding("heteroskedasticity", severity, [target], message, remedy, test["statistic"])]
