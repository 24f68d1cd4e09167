"""What every check is: sums for the pass that all checks share, and then a verdict."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, Generic, TypeVar

import numpy as np
from msgspec import field
from msgspec.structs import replace

from leastwise.fitting.estimate import Estimate, residual_squares
from leastwise.fitting.fit import Fit
from leastwise.fitting.residuals import ResidualMaker
from leastwise.linalg.covariance import ALONE
from leastwise.linalg.merging import Largest
from leastwise.linalg.model_matrix import ModelMatrix
from leastwise.model.analysis import RobustComparison
from leastwise.model.results import Finding
from leastwise.recipe.groups import Grouping
from leastwise.recipe.recipe import Rows
from leastwise.records import Record
from leastwise.stats.scores import Additive, Scores
from leastwise.terms.encoder import Encoder

S = TypeVar("S")
# Tests only rule out chance. With many rows all of them pass this, and the size of the effect decides.
SURE = 0.003
EXTREME_ROWS = 40
# On more rows, no one of them sways a shrunk model enough to repay the cost of its leverage.
_LEVERAGE_ROWS = 10_000


class Inspector(Record, frozen=True):
    """What the pass knows of a model. `sigma` is the residuals' unit, `spread` the target's, and `lowest` its least.

    Rows in time have their levels in `cells`. Residuals are tested against the `regressors`, and eta averages `centre`.
    """

    maker: ResidualMaker
    sigma: float
    spread: float
    rank: float
    rows: int
    lowest: float
    cells: Grouping | None
    regressors: Encoder
    centre: float

    @classmethod
    def of(cls, fit: Fit) -> "Inspector":
        prepared = fit.prepared
        estimate = fit.estimate
        data_gram = estimate.data_gram
        variance = estimate.variance
        if estimate.penalty and estimate.family.fixed_weights:
            variance = float(residual_squares(data_gram, estimate.beta)) / data_gram.rows
        spread = data_gram.deviations[-1] or 1.0
        sigma = variance**0.5 if variance > 0 else spread
        cells = prepared.timeline.cells if prepared.timeline else None
        rows = prepared.data.train
        maker = ResidualMaker.of(estimate)
        if estimate.is_shrunk and rows > _LEVERAGE_ROWS:
            maker = replace(maker, whitener=None)
        centre = float(estimate.column_means @ estimate.beta[estimate.places[:, 0]])
        return cls(maker, sigma, spread, estimate.rank, rows, prepared.lowest, cells, estimate.regressors, centre)


class Inspected:
    """Rows as the model sees them. `scaled` are Pearson residuals in sigmas. A penalized model gives no leverage."""

    def __init__(self, inspector: Inspector, rows: Rows) -> None:
        self.inspector = inspector
        self.rows = rows
        self.family = inspector.maker.family
        self.view = view = inspector.maker.view(rows)
        self.scaled = view.scores / (inspector.sigma * np.sqrt(np.maximum(view.weights, 1e-200)))
        self.leverage = self.cooks = None
        if inspector.maker.whitener:
            self.leverage = inspector.maker.leverage(view)
            self.cooks = (
                self.scaled * self.scaled * self.leverage / (inspector.rank * one_minus_leverage(self.leverage) ** 2)
            )

    @cached_property
    def powers(self) -> np.ndarray:
        return powers_of(self.scaled, self.rows)

    @cached_property
    def regressors(self) -> ModelMatrix:
        """Straight columns, which are the model's own unless it is additive."""
        encoder = self.inspector.regressors
        return (
            self.view.block
            if self.view.block.smooths is None and encoder.width == self.view.block.width
            else encoder.block(self.rows)
        )


def powers_of(residuals: np.ndarray, rows: Rows) -> np.ndarray:
    """The sums of their powers from 0 to 4."""
    term = rows.repeats
    sums = []
    for _ in range(5):
        sums.append(term.sum())
        term = term * residuals
    return np.array(sums)


def one_minus_leverage(leverage: np.ndarray) -> np.ndarray:
    """1 - leverage, to divide by. It is infinite at leverage 1, where a residual says nothing."""
    return np.where(leverage < 1 - ALONE, 1 - leverage, np.inf)


class Case(Record, frozen=True):
    """A `fit`, with a `sample` of its rows. The `plotted` ones hold all the extremes."""

    fit: Fit
    inspector: Inspector
    sample: Rows
    plotted: Rows

    @property
    def estimate(self) -> Estimate:
        return self.fit.estimate

    @property
    def errors(self) -> str | None:
        """The kind of the standard errors, if there are any."""
        return self.estimate.errors.kind if self.estimate.errors else None

    @property
    def target(self) -> str:
        return self.fit.prepared.request.target

    @property
    def is_exact(self) -> bool:
        """An exact fit has no residuals to check."""
        return not (self.estimate.penalty or self.estimate.variance > 0)

    def scores(self, part: str) -> Scores:
        return self.fit.metrics.get(part) or {}

    def has_spread(self, powers: np.ndarray) -> bool:
        """Whether the residuals differ by more than rounding."""
        _, mean, second = powers[:3] / powers[0]
        return not self.is_exact and bool(second - mean**2 > 1e-10 * max(second, 1.0))

    def at(self, positions: np.ndarray) -> Rows:
        return self.plotted.take(np.searchsorted(self.plotted.positions, positions))


class Verdict(Additive, frozen=True):
    """Findings, the statistics behind them, and classical beside HC3 errors."""

    findings: list[Finding] = field(default_factory=list)
    diagnostics: dict[str, object] = field(default_factory=dict)
    compared: list[RobustComparison] = field(default_factory=list)


class Check(ABC, Generic[S]):
    """It travels with the pass, so it holds nothing. It `seeks` what follows "The checks looked for"."""

    seeks: ClassVar[str] = ""

    @abstractmethod
    def sums(self, seen: Inspected) -> S | None:
        """Something that merges, or None where the check does not suit the model."""

    def extremes(self, fit: Fit, sums: S) -> list[Largest]:
        """The rows that the verdict may name."""
        return []

    @abstractmethod
    def judge(self, case: Case, sums: S) -> Verdict: ...


class RowlessCheck(Check[tuple[()]]):
    """A check of the estimate and its scores alone."""

    def sums(self, seen: Inspected) -> tuple[()]:
        return ()
