"""Least squares: on a number, on its log, or on two classes as 0 and 1."""

import numpy as np

from leastwise.families.classes import TwoClasses
from leastwise.families.family import Family, Scalars, Target
from leastwise.families.means import LogLink, NeverNegative
from leastwise.families.poisson import Poisson

# The slope of the log odds in the probability, at one half.
_SLOPE = 4.0
# Counts of a larger mean are near enough to a bell curve.
_SMALL_COUNT = 20


class Linear(Family, frozen=True):
    """y = eta + noise."""

    name = "linear"
    scored_by_summary = True

    @classmethod
    def takes(cls, target: Target) -> bool:
        return not target.classes

    def rival(self, y: np.ndarray) -> str | None:
        small_counts = y.min() == 0 and y.mean() <= _SMALL_COUNT and (y == np.rint(y)).all()
        return Poisson.name if small_counts else None

    def curved(self, lowest: float) -> list[Family]:
        return [NeverNegative(self.target), LogLink(self.target)] if lowest >= 0 else [self]


class Logged(Family, frozen=True):
    """log(y) = eta + noise, or log(1 + y)."""

    name = "linear"
    smears = True
    unit = "percent"
    scale_words = " on the log scale"

    @classmethod
    def takes(cls, target: Target) -> bool:
        return target.function in ("log", "log1p")

    @property
    def link(self) -> str:
        return self.target.function

    def outcome(self, eta: np.ndarray, smearing: Scalars = 1.0) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(eta) * smearing - (self.link == "log1p")

    def expected(self, eta: np.ndarray, smearing: Scalars) -> tuple[np.ndarray, np.ndarray]:
        return self.outcome(eta, smearing), np.exp(eta)[None] * smearing

    def possible(self, lowest: float) -> None:
        return None

    def effect(self, change: np.ndarray) -> np.ndarray:
        return 100 * np.expm1(change)

    @property
    def subject(self) -> tuple[str, str]:
        column = self.target.column
        return column, f"(1 + {column})" if self.link == "log1p" else column


class LinearProbability(TwoClasses, frozen=True):
    """The probability is eta, kept within 0 and 1."""

    name = "linear"
    # The classical errors of a straight line through 0s and 1s are always wrong.
    default_errors = "hc3"
    scale_words = ", before it is kept within 0 and 1"

    @property
    def link(self) -> str:
        return "clip"

    def outcome(self, eta: np.ndarray, smearing: Scalars = 1.0) -> np.ndarray:
        return np.clip(eta, 0.0, 1.0)

    def ranks(self, eta: np.ndarray) -> np.ndarray:
        return _SLOPE * (eta - 0.5)

    def chance_at(self, ranks: np.ndarray) -> np.ndarray:
        return self.outcome(ranks / _SLOPE + 0.5)

    def possible(self, lowest: float) -> tuple[float, float]:
        return 0.0, 1.0

    def effect(self, change: np.ndarray) -> np.ndarray:
        return 100 * change
