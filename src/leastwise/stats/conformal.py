"""Prediction intervals from out-of-fold errors, by locally weighted conformal prediction (Lei and others 2018).

Each error is divided by a `Scale` that depends on its prediction. An interval is the prediction plus two quantiles of
those standardized errors, times the scale at that prediction.
"""

from collections.abc import Callable, Mapping

import numpy as np
from msgspec import field
from msgspec.structs import replace

from leastwise.records import Record

_BIN_ROWS = 150
_MOST_BINS = 20
_MOST_QUANTILES = 2_000
# The scale is the root mean square of this share of the largest errors, since those decide what an interval covers.
# For normal errors it is `TOP_SIZE` standard deviations.
_TOP_SHARE = 0.2
TOP_SIZE = 1.8
# No band of the predictions may have more than this many times its share of the errors beyond an interval's end.
_EXCESS = 1.6
_BAND_ROWS = 400
_MOST_BANDS = 5
# The powers of a target that is never negative in which its errors may be measured (Box and Cox 1964).
_POWERS = (1.0, 0.5, 0.2)


class Scale(Record, frozen=True):
    """The errors' size is `sizes` where the prediction is `at`, linear between those and flat beyond."""

    at: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, predictions: np.ndarray, errors: np.ndarray) -> "Scale":
        """From equal-count bins of the predictions, extrapolated to the ends where the errors grow outwards."""
        count = int(np.clip(len(errors) // _BIN_ROWS, min(len(errors) // 30 + 1, 5), _MOST_BINS))
        bins = np.array_split(np.argsort(predictions, kind="stable"), count)
        sizes = np.sqrt([np.sort(errors[rows] ** 2)[int(len(rows) * (1 - _TOP_SHARE)) :].mean() for rows in bins])
        if len(errors) < count * _BIN_ROWS:
            # Small bins give noisy sizes, so they are smoothed.
            sizes = np.convolve(np.pad(sizes, 1, "edge"), [0.25, 0.5, 0.25], "valid")
        sizes += 1e-3 * sizes.mean() + 1e-300
        at = np.array([np.median(predictions[rows]) for rows in bins])
        # Bins at one prediction share a size, since the scale would jump there otherwise.
        tie = np.unique(at, return_inverse=True)[1]
        sizes = (np.bincount(tie, sizes) / np.bincount(tie))[tie]
        if count < 5 or not (at[0] < at[2] and at[-3] < at[-1]):
            return cls(at, sizes)
        first = sizes[0] + max(sizes[0] - sizes[2], 0.0) * (at[0] - predictions.min()) / (at[2] - at[0])
        last = sizes[-1] + max(sizes[-1] - sizes[-3], 0.0) * (predictions.max() - at[-1]) / (at[-1] - at[-3])
        return cls(np.hstack([predictions.min(), at, predictions.max()]), np.hstack([first, sizes, last]))

    def __call__(self, predictions: np.ndarray) -> np.ndarray:
        return np.interp(predictions, self.at, self.sizes)


def _quantiles(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """As `np.quantile`, which for thousands of shares takes many times as long as a sort."""
    return np.interp(shares, np.linspace(0, 1, len(values)), np.sort(values))


def _raised(values: np.ndarray, power: float) -> np.ndarray:
    return values if power == 1 else np.maximum(values, 0.0) ** power


class Spread(Record, frozen=True):
    """The distribution of a model's errors: evenly spaced `quantiles` of the standardized errors of so many `rows`.

    Errors are measured after raising the target to a `power`, and no interval passes `lowest` or `highest`. The `scale`
    is that of a row with this precision `weight`, whose linear predictor has the `typical_variance`. A model of format
    2 has `gaps` instead: the multiple of a row's variance that each rule adds where its value is missing.
    """

    scale: Scale
    quantiles: np.ndarray
    rows: int
    lowest: float | None
    weight: float | None = None
    gaps: dict[str, float] = field(default_factory=dict)
    power: float = 1.0
    highest: float | None = None
    typical_variance: float | None = None

    @classmethod
    def best(
        cls, predictions: np.ndarray, y: np.ndarray, stretch: np.ndarray, lowest: float | None, highest: float | None
    ) -> "Spread":
        """In the power whose 90% intervals have the best interval score (Gneiting and Raftery 2007)."""
        empty = cls(Scale(np.zeros(1), np.ones(1)), np.zeros(1), len(y), lowest, highest=highest)
        powers = _POWERS[:1] if lowest is None else _POWERS
        spreads = [replace(empty, power=power).refitted(predictions, y, stretch) for power in powers]

        def score(spread: Spread) -> float:
            lower, upper = spread.bounds(predictions, 0.9, stretch)
            missed = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
            return float(np.sum((upper - lower + 20 * missed) / _raised(spreads[0].scale(predictions), 0.5)))

        return min(spreads, key=score)

    def refitted(self, predictions: np.ndarray, y: np.ndarray, stretch: np.ndarray) -> "Spread":
        """With the scale and quantiles of rows whose errors are `stretch` times the usual."""
        centres = _raised(predictions, self.power)
        errors = (_raised(y, self.power) - centres) / stretch
        scale = Scale.of(centres, errors)
        standardized = (errors / scale(centres))[np.argsort(centres, kind="stable")]
        shares = np.linspace(0, 1, min(len(errors), _MOST_QUANTILES))
        quantiles = _quantiles(standardized, shares)
        # Widen the quantiles until each band of the predictions is covered nearly as well as the whole.
        tails = np.minimum(shares * _EXCESS, 1.0)
        for band in np.array_split(standardized, np.clip(len(standardized) // _BAND_ROWS, 1, _MOST_BANDS)):
            lower = np.minimum(quantiles, _quantiles(band, tails))
            upper = np.maximum(quantiles, _quantiles(band, 1 - tails[::-1]))
            quantiles = np.where(shares < 0.5, lower, upper)
        return replace(self, scale=scale, quantiles=quantiles)

    def standardized(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        centres = _raised(predictions, self.power)
        return (_raised(y, self.power) - centres) / self.scale(centres)

    @property
    def is_even(self) -> bool:
        """Whether the errors are about as large at every prediction."""
        sizes = self.scale.sizes[1:-1] * _raised(self.scale.at[1:-1], 1 / self.power - 1 or 1.0) ** (self.power < 1)
        return bool(len(sizes) and sizes.max() < 1.25 * sizes.min())

    def inflation(self, mean: Callable[[np.ndarray], np.ndarray], eta: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """The factor that widens the interval of a row whose eta has more than the typical variance.

        `mean` is the inverse link.
        """
        if self.typical_variance is None:
            return np.ones(len(eta))
        excess = np.sqrt(np.maximum(variances - self.typical_variance, 0.0))
        below, centres, above = (_raised(mean(eta + side * excess), self.power) for side in (-1, 0, 1))
        return np.hypot(1.0, (above - below) / 2 * TOP_SIZE / self.scale(centres))

    def widening(self, lacking: Mapping[str, np.ndarray]) -> np.ndarray:
        """The factor that widens an interval of format 2, given which rows are `lacking` each rule's value."""
        return np.sqrt(1 + sum(self.gaps.get(name, 0.0) * rows for name, rows in lacking.items()))

    def multiples(self, level: float) -> np.ndarray:
        """The two quantiles that bound an interval, at the ranks of conformal prediction, with zero between them."""
        share = ((1 - level) / 2 * (self.rows + 1) - 1) / max(self.rows - 1, 1)
        low, high = np.interp([share, 1 - share], np.linspace(0, 1, len(self.quantiles)), self.quantiles)
        return np.array([min(low, 0.0), max(high, 0.0)])

    def bounds(self, predictions: np.ndarray, level: float, stretch: np.ndarray | float) -> np.ndarray:
        """The lower and the upper end of each interval, for rows whose errors are `stretch` times the usual."""
        centres = _raised(predictions, self.power)
        ends = _raised(centres + np.outer(self.multiples(level), self.scale(centres) * stretch), 1 / self.power)
        ends = ends if self.lowest is None else np.maximum(ends, self.lowest)
        return ends if self.highest is None else np.minimum(ends, np.maximum(predictions, self.highest))
