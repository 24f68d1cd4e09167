"""Penalized least squares on a Gram matrix, with the variance components estimated by restricted likelihood (REML).

Minimizes |y - X B b|² + sum of b² / v, where B and v come from each term's `Prior`. The variance components follow the
generalized Fellner-Schall update (Wood and Fasiolo 2017). One large set of indicators is eliminated by its Schur
complement, so that its levels cost no more than a diagonal.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.linalg.gram import Gram
from leastwise.linalg.solve import orthogonalize, times_triangle
from leastwise.linalg.solvers.priors import Prior
from leastwise.records import Record

# The prior variance that stands for no penalty, over that of one row's error.
FLAT = 1e7
# A column that could not reach this much of a degree of freedom by itself is left out of the solve.
_TRACE = 0.03
# A component that is shrinking and has fewer degrees of freedom than this is on its way to zero.
_VANISHING = 0.03
_LARGEST_RATIO = 30.0
# So much of a degree of freedom is granted to each component, since an estimate from so little is too often zero.
_GRANTED = 0.1
# The sums of squares, in dispersions, that a term, a line and any other component must account for to stay.
_LEAST_TERM = 1.2
_LEAST_LINE = 0.3
_LEAST_OTHER = 1.2
_SETTLED = 0.03
# With fewer rows than this for each term, components of their own would follow the noise, so they are partly pooled.
ROWS_FOR_EACH = 20
# The most that pooling lends to a component that is no line, in dispersions. One strong curve must not roughen all.
_MOST_LENT = 10.0


class NormalEquations(NamedTuple):
    """The Gram matrix in the priors' coordinates, with the target last.

    The eliminated levels have the `cross` block with those columns, and a `diagonal` block among themselves.
    """

    square: np.ndarray
    cross: np.ndarray
    diagonal: np.ndarray
    rows: float


class EliminatedLevels(Record, frozen=True):
    """The eliminated indicators: `count` model columns from `start` on. `absorbed` ones have no penalty."""

    start: int = 0
    count: int = 0
    absorbed: bool = False


class Priors:
    """The priors of a whole model: some `unpenalized` columns, these terms', and that of any eliminated `levels`.

    The variance components are one vector, whose last entry is the levels'. So are the coefficients b, which end with
    the levels' effects. No component times the dispersion goes above `largest`.
    """

    def __init__(
        self, unpenalized: int, terms: Sequence[Prior], levels: EliminatedLevels, largest: float = np.inf
    ) -> None:
        self.unpenalized = unpenalized
        self.levels = levels
        self.largest = largest
        self.blocks = [Prior(np.eye(unpenalized), np.zeros((0, unpenalized))), *terms]
        sizes = [(*prior.basis.shape, len(prior.spectra)) for prior in self.blocks]
        ends = np.cumsum([(0, 0, 0), *sizes], axis=0).T.tolist()
        # Each block's place among the model's columns, among the b, and among the variance components.
        self.functions, self.columns, self.components = ([*map(slice, each, each[1:])] for each in ends)
        self.spectra = np.zeros((ends[2][-1], ends[1][-1]))
        self.floors = np.zeros(len(self.spectra) + 1)
        self.is_line = np.zeros(len(self.spectra), bool)
        for prior, components, columns in zip(self.blocks, self.components, self.columns):
            self.spectra[components, columns] = prior.spectra
            self.floors[components] = prior.floor
            self.is_line[components][:1] = prior.is_line

    @property
    def width(self) -> int:
        """The number of b that are not eliminated."""
        return self.spectra.shape[1]

    def equations(self, gram: Gram) -> NormalEquations:
        half = self._reduced(gram.entries)
        start = self.levels.start
        end = start + self.levels.count
        square = self._reduced(np.hstack([half[:, :start], half[:, end:]]).T if self.levels.count else half.T)
        return NormalEquations(square, half[:, start:end].T.copy(), gram.counts, gram.rows)

    def _reduced(self, by_function: np.ndarray) -> np.ndarray:
        """B' times a matrix, whose last row, the target's, is passed through."""
        out = np.empty((self.width + 1, by_function.shape[1]))
        for prior, functions, columns in zip(self.blocks, self.functions, self.columns):
            np.matmul(prior.basis.T, by_function[functions], out=out[columns])
        out[-1] = by_function[-1]
        return out

    def expanded(self, b: np.ndarray, power: int = 1) -> np.ndarray:
        """B times b along the first axis, in the order of the model's columns. A `power` of 2 expands variances."""
        blocks = np.concatenate([prior.basis**power @ b[columns] for prior, columns in zip(self.blocks, self.columns)])
        return np.concatenate([blocks[: self.levels.start], b[self.width :], blocks[self.levels.start :]])


class PenalizedFit:
    """The solution for given variance `components`.

    `variances` may take the place of those that they give each b and the levels.

    The system is solved for b over its prior standard deviation, in which it is the identity plus a Gram matrix.
    """

    def __init__(
        self, priors: Priors, equations: NormalEquations, components: np.ndarray, variances: np.ndarray | None = None
    ) -> None:
        self.priors = priors
        self.equations = equations
        self.components = components
        square, cross, counts, rows = equations
        diagonal = np.diag(square)[:-1]
        if variances is None:
            variances = np.append(components[:-1] @ priors.spectra, components[-1])
            variances[: priors.unpenalized] = FLAT * rows / np.maximum(diagonal[: priors.unpenalized], 1e-200)
            if priors.levels.absorbed:
                variances[-1] = FLAT / counts.mean()
        self.variances = variances
        self.live = np.flatnonzero(self.variances[:-1] * diagonal > _TRACE)
        self._scale = np.sqrt(self.variances[self.live])
        kept = np.append(self.live, -1)
        square = square.take(kept, 0).take(kept, 1) if len(kept) < len(square) else square.copy()
        # Each eliminated level is a shrunk mean of what the other columns leave, with this posterior variance.
        self.level_variances = self.variances[-1] / (1 + self.variances[-1] * counts)
        if self.variances[-1]:
            root = cross.take(kept, 1)
            root *= np.sqrt(self.level_variances)[:, None]
            square -= root.T @ root
        scale = np.append(self._scale, 1.0)
        square *= scale
        square *= scale[:, None]
        system = square[:-1, :-1]
        system[np.diag_indices_from(system)] += 1
        # R with R R' the posterior covariance of the `standardized` coefficients, over the dispersion.
        self.inverse_root = orthogonalize(system, np.zeros(len(system)))[0]
        white = square[-1, :-1] @ self.inverse_root
        self.standardized = self.inverse_root @ white
        self._objective = max(square[-1, -1] - white @ white, 1e-14 * equations.square[-1, -1])
        self.b = np.zeros(priors.width + len(counts))
        self.b[self.live] = self.standardized * self._scale
        self.b[priors.width :] = self.level_variances * (cross @ np.append(-self.b[: priors.width], 1.0))

    @property
    def dispersion(self) -> float:
        """The REML estimate of the scale."""
        unpenalized = self.priors.unpenalized + self.priors.levels.absorbed * np.count_nonzero(self.equations.diagonal)
        return max(float(self._objective) / max(self.equations.rows - unpenalized, 1), 1e-300)

    @property
    def b_variances(self) -> np.ndarray:
        """The prior variance of every b, the levels' included."""
        return np.append(self.variances[:-1], np.full(self.priors.levels.count, self.variances[-1]))

    def _level_factor(self) -> np.ndarray:
        tied = self.equations.cross.take(self.live, 1)
        tied *= -self.level_variances[:, None]
        tied *= self._scale
        return times_triangle(tied, self.inverse_root)

    @cached_property
    def factor(self) -> np.ndarray:
        """F with F F' + diag(`own_variances`) the posterior covariance of b, over the dispersion."""
        factor = np.zeros((len(self.b), len(self.live)))
        factor[self.live] = self.inverse_root * self._scale[:, None]
        factor[self.priors.width :] = self._level_factor()
        return factor

    @property
    def own_variances(self) -> np.ndarray:
        """A column that is left out of the solve keeps its prior variance."""
        variances = np.append(self.variances[:-1], self.level_variances)
        variances[: self.priors.unpenalized] = variances[self.live] = 0.0
        return variances

    @cached_property
    def _df_and_penalty(self) -> tuple[np.ndarray, np.ndarray]:
        """For each component, its effective degrees of freedom and its part of the penalty."""
        shares = self.components[:-1, None] * self.priors.spectra[:, self.live] / self._scale**2
        df = shares @ (1 - np.einsum("ij,ij->i", self.inverse_root, self.inverse_root))
        level_df = level_penalty = 0.0
        if variance := self.variances[-1]:
            levels = self.b[self.priors.width :]
            unknown = self.level_variances.sum() + np.linalg.norm(self._level_factor()) ** 2
            level_df = len(levels) - unknown / variance
            level_penalty = levels @ levels / variance
        return np.append(df, level_df), np.append(shares @ self.standardized**2, level_penalty)

    @property
    def component_df(self) -> np.ndarray:
        return self._df_and_penalty[0]

    @property
    def effective_df(self) -> float:
        return self.priors.unpenalized + float(self.component_df.sum())

    def updated_components(self, dispersion: float) -> np.ndarray:
        """The variance components after one Fellner-Schall step."""
        df, penalty = self._df_and_penalty
        penalty = penalty / dispersion
        lent_df, lent_penalty = self._pooling(df, penalty)
        ratios = (penalty + lent_penalty + _GRANTED) / np.maximum(df + lent_df, 1e-12)
        components = self.components * np.clip(ratios, 1 / _LARGEST_RATIO, _LARGEST_RATIO)
        components[((ratios < 1) & (df * ratios < _VANISHING)) | (df == 0)] = 0.0
        flat = FLAT * self.equations.rows / self.equations.square[0, 0]
        return np.clip(components, self.priors.floors, min(flat, self.priors.largest / dispersion))

    def _pooling(self, df: np.ndarray, penalty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The degrees of freedom and the penalty of a hyperprior that draws each component to the mean of its kind.

        Lines are one kind, and all else but the eliminated levels is the other.
        """
        lent_df, lent_penalty = np.zeros((2, len(self.components)))
        strength = ROWS_FOR_EACH * (len(self.priors.blocks) - 1) / self.equations.rows - 1
        kinds = (self.priors.is_line, np.inf), (~self.priors.is_line, _MOST_LENT / self.equations.square[0, 0])
        for kind, most in kinds if strength > 0 else ():
            at = np.flatnonzero(kind & (self.components[:-1] > 0))
            common = min(penalty[at] @ self.components[at] / max(df[at].sum(), 1e-9), most)
            lent_df[at] = strength
            lent_penalty[at] = strength * common / self.components[at]
        return lent_df, lent_penalty

    def pruned(self, dispersion: float) -> "PenalizedFit":
        """The fit without the components that move the rows no further than chance often would."""
        priors = self.priors
        squares = self.standardized**2 * np.diag(self.equations.square)[self.live] / dispersion
        moved = (self.components[:-1, None] * priors.spectra[:, self.live]) @ squares
        least = np.where(priors.is_line, _LEAST_LINE, _LEAST_OTHER)
        for components in priors.components:
            if moved[components].sum() < _LEAST_TERM:
                least[components] = np.inf
        slight = np.append(moved < least, False) & (self.components > priors.floors)
        if not slight.any():
            return self
        return PenalizedFit(priors, self.equations, np.where(slight, priors.floors, self.components))

    def wald(self, columns: np.ndarray) -> float:
        """How much the penalized sum of squares would rise without these b. -1 stands for the levels."""
        at = np.flatnonzero(np.isin(self.live, columns))
        root = self.inverse_root[at]
        rise = self.standardized[at] @ np.linalg.solve(root @ root.T, self.standardized[at])
        if -1 in columns and self.variances[-1]:
            rise += np.square(self.b[self.priors.width :]) @ (1 / self.level_variances)
        return float(rise)

    def eliminate(self, groups: Sequence[np.ndarray], surplus: Callable[[int, float, float], float]) -> list[int]:
        """Backward elimination of groups of b, by conditioning the posterior. It gives the numbers of those that go.

        A group goes while its `surplus`, given its number, its Wald sum of squares and its df, is the least and
        negative.
        """
        places = [np.flatnonzero(np.isin(self.live, columns)) for columns in groups]
        ends = np.cumsum([0, *map(len, places)])
        spans = dict(enumerate(map(slice, ends, ends[1:])))
        root = self.inverse_root[np.concatenate([np.arange(0), *places])]
        means = self.standardized[np.concatenate([np.arange(0), *places])]
        covariance = root @ root.T

        def judged(group: int) -> float:
            own = covariance[spans[group], spans[group]]
            return surplus(
                group, means[spans[group]] @ np.linalg.solve(own, means[spans[group]]), len(own) - np.trace(own)
            )

        gone = []
        while spans and judged(worst := min(spans, key=judged)) < 0:
            span = spans.pop(worst)
            slopes = np.linalg.solve(covariance[span, span], covariance[span]).T
            means = means - slopes @ means[span]
            covariance -= slopes @ covariance[span]
            gone.append(worst)
        return gone

    def wald_test(self, columns: np.ndarray, dispersion: float) -> tuple[float, float]:
        """A chi-square statistic for these b being 0, and its degrees of freedom. -1 stands for the levels.

        With the components fixed, the Bayesian Wald statistic is a sum of chi-squares weighted by the shrinkage
        factors. It is scaled to match two moments of one chi-square (Satterthwaite 1946).
        """
        wald = self.wald(columns)
        root = self.inverse_root[np.isin(self.live, columns)]
        shrinkage = np.eye(len(root)) - root @ root.T
        first = np.trace(shrinkage)
        second = np.square(shrinkage).sum()
        if -1 in columns and self.variances[-1]:
            factors = self.level_variances * self.equations.diagonal
            first += factors.sum()
            second += factors @ factors
        return (float(wald * first / second / dispersion), float(first**2 / second)) if second > 1e-12 else (0.0, 1.0)


def reml(fit: PenalizedFit, dispersion: float | None, steps: int) -> PenalizedFit:
    """The fit after at most so many updates of its variance components. A `dispersion` of None is estimated."""
    for _ in range(steps):
        components = fit.updated_components(dispersion or fit.dispersion)
        # Degrees of freedom move by less than a component does, and hardly at all where there are few.
        moved = np.abs(components - fit.components) / np.maximum(components + fit.components, 1e-300)
        settled = moved @ fit.component_df < _SETTLED * fit.component_df.sum()
        fit = PenalizedFit(fit.priors, fit.equations, components)
        if settled:
            break
    return fit
