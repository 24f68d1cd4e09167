"""What a model makes of rows: the contributions to its linear predictors, and its residuals."""

import numpy as np

from leastwise.inference.contributions import Contributions
from leastwise.recipe.recipe import Rows
from leastwise.records import Record

_RESAMPLED = 10_000


class PredictedSample(Record, frozen=True):
    """Rows that each count once. `effective_rows` is Kish's effective sample size, which is less if they had counts.

    `scored` marks the rows with a target, which have `residuals`: one column, or one for each of several classes.
    Those with a prediction interval too are `covered` by it, or not. `variances` are in proportion to the squared
    errors that the model expects of the scored rows: the Brier score for classes, and else the squared interval.
    """

    rows: Rows
    effective_rows: float
    contributions: np.ndarray
    eta: np.ndarray
    scored: np.ndarray
    residuals: np.ndarray
    covered: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, contributions: Contributions, rows: Rows) -> "PredictedSample":
        predictor = contributions.predictor
        effective_rows = float(len(rows))
        if rows.counts is not None:
            effective_rows = rows.counts.sum() ** 2 / np.square(rows.counts).sum()
            # Systematic resampling in proportion to the counts.
            ends = np.cumsum(rows.counts)
            rows = rows.take(ends.searchsorted((np.arange(_RESAMPLED) + 0.5) * ends[-1] / _RESAMPLED))
        y = rows.y if len(rows.y) else np.full(len(rows), np.nan)
        eta, error, _ = predictor.linear(rows)
        level = predictor.fitted.account.inference.level
        columns = predictor.outcomes(rows, eta, error, level, rows.precisions)
        probabilities = [line for name, line in columns.items() if name.startswith("probability")]
        actual = np.where(np.isnan(y), np.nan, y == np.arange(len(probabilities))[:, None]) if probabilities[1:] else y
        residuals = (actual - np.array(probabilities or [columns["prediction"]])).T
        scored = (np.abs(residuals) < 1e140).all(axis=1)
        lower, upper = (np.asarray(columns.get(bound, np.nan)) for bound in ("lower", "upper"))
        # An exact fit's intervals have no width, and its rows miss them by rounding.
        slack = 1e-10 * np.nanmax(np.abs(y), initial=0.0) * (lower == upper)
        covered = ((lower - slack <= y) & (y <= upper + slack))[~np.isnan(y + lower)]
        variances = sum(chance * (1 - chance) for chance in map(np.asarray, probabilities)) + np.zeros(len(rows))
        if not probabilities:
            # What the model does not know of its coefficients is no excuse for an error, as a new unit is.
            unknown = np.sqrt(predictor.encoder.random_variances(rows))
            known = predictor.outcomes(rows, eta, unknown, level, rows.precisions)
            variances = np.square(np.minimum(np.subtract(known["upper"], known["lower"]), 1e140))
        return cls(
            rows, effective_rows, contributions.of(rows), eta, scored, residuals[scored], covered, variances[scored]
        )

    @property
    def coverage(self) -> float | None:
        return float(self.covered.mean()) if len(self.covered) else None

    @property
    def variance(self) -> float | None:
        """None for a model without prediction intervals."""
        return float(self.variances.mean()) if np.isfinite(self.variances).all() and self.variances.any() else None

    def effective(self, count: int) -> float:
        """The effective sample size of so many of the rows."""
        return self.effective_rows * count / len(self.rows)


def robust_spread(values: np.ndarray) -> np.ndarray:
    """The mean absolute deviation along the first axis, scaled to be the standard deviation of normal values."""
    return np.abs(values - values.mean(axis=0)).mean(axis=0) * np.sqrt(np.pi / 2)
