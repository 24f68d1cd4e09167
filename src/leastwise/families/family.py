"""What a family decides: how the linear predictor eta gives the target, and how a fit is scored and worded."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import polars as pl

from leastwise.core.scores import Calls, Errors
from leastwise.core.solve import Solution
from leastwise.core.summary import Summary
from leastwise.wording import counted

Label = bool | int | float | str
Unit = Literal["target", "percent", "points"]
Columns = dict[str, np.ndarray | pl.Series]
Scalars = np.ndarray | float


@dataclass(frozen=True)
class Target:
    """`function` is what the formula applies to the column. Of two `classes`, the second is called at `threshold`."""

    column: str
    function: str = ""
    classes: tuple[Label, ...] = ()
    threshold: float = 0.5


@dataclass(frozen=True)
class Forecast:
    """eta for new rows with its standard `error`, and one row's `variance`. An interval has `reach` errors a side."""

    eta: np.ndarray
    error: np.ndarray
    reach: float
    variance: Scalars
    smearing: Scalars
    smearing_error: Scalars = 0.0


@dataclass(frozen=True)
class Family(ABC):
    """The defaults are those of least squares on a number."""

    target: Target

    # As `--family` and the JSON spell it.
    name: ClassVar[str]
    # Weights that do not follow the fit need no iteration: one summary is the whole fit.
    fixed_weights: ClassVar[bool] = True
    # The variance is estimated from the residuals, so tests are t and F, and not z and chi-square.
    free_scale: ClassVar[bool] = True
    # The errors can be alike and normal, so it is worth checking that they are.
    bell_shaped: ClassVar[bool] = True
    # The summary alone gives the training scores in the target's units, with no pass.
    scored_by_summary: ClassVar[bool] = False
    # `outcome` needs Duan's factor to give a mean.
    smears: ClassVar[bool] = False
    default_errors: ClassVar[Literal["classical", "hc1", "hc3"]] = "classical"
    # Where eta is uncertain by a variance v, the mean is that of eta / sqrt(1 + damping x v).
    damping: ClassVar[float] = 0.0
    # The least share of the loss that a change of terms must save, and of the residuals that a curve must explain.
    least_gain: ClassVar[float] = 0.04
    notable_bend: ClassVar[float] = 0.03

    # Where the mean can lie.
    mean_range: ClassVar[tuple[float, float]] = -np.inf, np.inf

    # The score that importance divides, and its name.
    explained: ClassVar[tuple[str, str]] = "r2", "R²"
    # The unit of coefficients where it is not the target's, and of effects.
    coefficient_unit: ClassVar[str] = ""
    unit: ClassVar[Unit] = "target"
    # How contributions relate to the prediction, to end the sentence "They add up to the prediction".
    scale_words: ClassVar[str] = ""
    # An effect differs between rows in `unit`, so it is averaged over them.
    averages_effects: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def takes(cls, target: Target) -> bool: ...

    @classmethod
    def can_be_logged(cls, lowest: float) -> bool:
        """Whether a logged target is a sensible change, for a target whose least value is this."""
        return cls.unit == "target" and lowest >= 0

    @property
    def link(self) -> str:
        """The name of the function whose inverse `outcome` applies."""
        return "identity"

    def curved(self, lowest: float) -> "list[Family]":
        """The families that a curved model chooses among, for a target whose least value is this."""
        return [self]

    def straightened(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """eta on the scale of the straight model that a curved one stands in for, and its derivative."""
        return eta, np.ones_like(eta)

    def linked(self, mean: float) -> float:
        """The eta at which the response has this mean."""
        return mean

    def moments(self, eta: np.ndarray) -> tuple[np.ndarray, Scalars]:
        """The mean of the response, and its variance in units of the scale."""
        return eta, 1.0

    def derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean, and its first two derivatives in eta."""
        return eta, np.ones_like(eta), np.zeros_like(eta)

    def working(self, eta: np.ndarray, y: np.ndarray, hat: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the target whose least squares fit is a Newton step. With leverages, Firth's step."""
        return np.ones(len(y)), y

    def losses(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Half of each row's deviance."""
        return np.square(y - eta) / 2

    def null_deviance(self, plain: Summary, *, intercept: bool) -> float:
        """What a model without terms leaves."""
        return float(plain.squares[-1] if intercept else plain.gram[-1, -1])

    def null_eta(self, plain: Summary) -> float:
        """The intercept of a model without terms."""
        return float(plain.means[-1] + plain.shift[-1])

    def start(self, plain: Summary, linear: Solution) -> np.ndarray:
        """Coefficients to iterate from, given the least squares fit."""
        return linear.beta

    def separating(self, plain: Summary, columns: np.ndarray) -> np.ndarray:
        """Whether each of these 0/1 columns would get an infinite coefficient."""
        return np.zeros(len(columns), bool)

    def telling_rows(self, plain: Summary) -> tuple[float, str, float]:
        """The rows that support the coefficients, those in words, and how many a coefficient needs at least."""
        return plain.rows, counted(plain.rows, "training row"), 5.0

    def outcome(self, eta: np.ndarray, smearing: Scalars = 1.0) -> np.ndarray:
        """The mean in the target's own units, or the probability."""
        return eta

    def expected(self, eta: np.ndarray, smearing: Scalars) -> tuple[np.ndarray, np.ndarray]:
        """What questions average: the mean in the target's own units, and its derivative in eta."""
        return self.derivatives(eta)[:2]

    def chance_at(self, ranks: np.ndarray) -> np.ndarray:
        """The outcome at the scores by which `tally` ranks rows."""
        return self.outcome(ranks)

    def possible(self, lowest: float) -> tuple[float, float] | None:
        """The range outside which eta is absurd, for a target whose least value is this. None if it never is."""
        return (0.0, np.inf) if lowest >= 0 else None

    def predictions(self, forecast: Forecast) -> Columns:
        """The columns that `predict` gives."""
        eta, smearing = forecast.eta, forecast.smearing
        mean = forecast.reach * np.sqrt(forecast.error**2 + forecast.smearing_error**2)
        single = forecast.reach * np.sqrt(forecast.error**2 + forecast.variance)
        return {
            "prediction": self.outcome(eta, smearing),
            "lower": self.outcome(eta - single),
            "upper": self.outcome(eta + single),
            "mean_lower": self.outcome(eta - mean, smearing),
            "mean_upper": self.outcome(eta + mean, smearing),
        }

    def tally(
        self, y: np.ndarray, eta: np.ndarray, weights: np.ndarray | None, counts: np.ndarray | None, smearing: Scalars
    ) -> Errors | Calls:
        """The sums that score these rows."""
        return Errors.of(y, np.minimum(self.outcome(eta, smearing), 1e140), weights, counts)

    def effect(self, change: np.ndarray) -> np.ndarray:
        """A change in eta, in `unit`."""
        return change

    def ratio(self, change: np.ndarray) -> np.ndarray:
        """A change in eta as the ratio that readers of this family expect, or NaN."""
        return np.full(len(change), np.nan)

    @property
    def subject(self) -> tuple[str, str]:
        """What an effect changes, to follow "goes with" and to follow "higher"."""
        return self.target.column, self.target.column
