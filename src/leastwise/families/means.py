"""Two ways for a curved model to give the mean of a number that is never negative."""

import numpy as np
from msgspec.structs import replace

from leastwise.families.family import Family, Scalars, Target
from leastwise.wording import number

_MOST_ETA = 300.0


class NeverNegative(Family, frozen=True):
    """The mean is eta, or 0 where that is negative."""

    name = "linear"
    mean_range = 0.0, np.inf
    scale_words = ", before it is kept from falling below 0"

    @classmethod
    def takes(cls, target: Target) -> bool:
        return not target.classes

    def outcome(self, eta: np.ndarray, smearing: Scalars = 1.0) -> np.ndarray:
        return np.maximum(eta, 0.0)

    def expected(self, eta: np.ndarray, smearing: Scalars) -> tuple[np.ndarray, np.ndarray]:
        mean, slope = self.straightened(eta)
        return mean, slope[None]

    def straightened(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.outcome(eta), (eta > 0).astype(float)


class LogLink(NeverNegative, frozen=True):
    """log(mean) = eta, by quasi-likelihood with a variance that grows as mean^1.5, which lets the target be 0.

    No prediction goes above a `ceiling`, which has no say in the fit.
    """

    ceiling: float | None = None

    fixed_weights = False
    unit = "percent"
    scale_words = " on the log scale"

    @property
    def link(self) -> str:
        return "log"

    @property
    def notes(self) -> list[str]:
        if self.ceiling is None:
            return []
        return [f"Predictions stop at {number(self.ceiling)}, since the effects together overshoot every training row."]

    def bounded(self, highest: float) -> Family:
        return replace(self, ceiling=highest)

    def pull(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, Scalars]:
        root = np.sqrt(_grown(eta))
        return y / root - root, root

    def derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mean = _grown(eta)
        return mean, mean, mean

    def working(self, eta: np.ndarray, y: np.ndarray, hat: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """By the observed curvature, under which no row asks for a step of over 2."""
        mean = _grown(eta)
        return (mean + y) / (2 * np.sqrt(mean)), eta + 2 * (y - mean) / (y + mean)

    def losses(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        root = np.sqrt(_grown(eta))
        return 2 * np.square(np.sqrt(y) - root) / root

    def linked(self, mean: float) -> float:
        return float(np.log(mean))

    def outcome(self, eta: np.ndarray, smearing: Scalars = 1.0) -> np.ndarray:
        return np.minimum(_grown(eta), self.ceiling or np.inf)

    def straightened(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = self.outcome(eta)
        return mean, mean * (mean < (self.ceiling or np.inf))

    def effect(self, change: np.ndarray) -> np.ndarray:
        return 100 * np.expm1(change)


def _grown(eta: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(eta, -_MOST_ETA, _MOST_ETA))
