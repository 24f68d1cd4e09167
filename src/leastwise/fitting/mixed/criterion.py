"""A mixed model's criterion as a function of its variance parameters: REML, or the Laplace approximation."""

import copy
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import scipy
from msgspec.structs import replace

from leastwise.fitting.irls import IRLS
from leastwise.fitting.mixed.sums import Conditional, MixedPass
from leastwise.linalg.solvers.blocked import BlockedFactor, FirstEliminated, MixedSums
from leastwise.passes.data import Data
from leastwise.records import Record
from leastwise.terms.design import RandomEffects
from leastwise.terms.encoder import Encoder

# Parameters are the inverse hyperbolic sine of the roots' entries over this: like a log, but passing through 0.
_SMALL = 0.25
_FIRST_ROOT = 0.5
_VANISHED = 2e-4
# Of a deviance. The criterion is differenced twice, so its modes need most of their digits.
_SETTLED = 1e-18
_RELAXING = 1.4


class Roots:
    """From parameters to the root of each set's covariance over the dispersion.

    The parameters are those of centred and scaled columns, whose mean squares and products are the `moments`.
    """

    def __init__(self, sets: Sequence[RandomEffects], moments: Sequence[np.ndarray]) -> None:
        self._free = []
        self._whiteners = []
        for each, own in zip(sets, moments):
            blocks = np.array(each.blocks)
            together = (blocks[:, None] == blocks) & (blocks >= 0)
            self._free.append(np.tril(together))
            own = own * together + np.diag(np.where(np.diag(own * together) > 0, 1e-12 * np.diag(own), 1.0))
            self._whiteners.append(np.linalg.inv(np.linalg.cholesky(own)).T)
        diagonal = np.concatenate([np.eye(len(free))[free] for free in self._free])
        self.start = np.arcsinh(diagonal * _FIRST_ROOT / _SMALL)

    def __call__(self, parameters: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum([free.sum() for free in self._free])
        roots = []
        for free, whitener, entries in zip(self._free, self._whiteners, np.split(_SMALL * np.sinh(parameters), ends)):
            root = np.zeros(free.shape)
            root[free] = entries
            roots.append(whitener @ root)
        return roots

    def snapped(self, parameters: np.ndarray) -> np.ndarray:
        """A variance that has all but vanished is 0."""
        return np.where(np.abs(parameters) < _VANISHED / _SMALL, 0.0, parameters)


class Information:
    """The information matrix of the dense columns, factored.

    A column that a fold leaves empty, or that it makes a copy of others, is held at 0 by a slight ridge.
    """

    def __init__(self, matrix: np.ndarray) -> None:
        squares = np.diag(matrix)
        self._sizes = np.sqrt(np.where(squares > 0, squares, 1.0))
        scaled = matrix / np.outer(self._sizes, self._sizes)
        scaled.flat[:: len(scaled) + 1] += 1e-13
        self._lu = scipy.linalg.lu_factor(scaled.T, overwrite_a=True, check_finite=False)
        self.log_det = np.log(np.abs(np.diag(self._lu[0])) * self._sizes**2).sum()

    def solve(self, sums: np.ndarray) -> np.ndarray:
        """Along the last axis."""
        return scipy.linalg.lu_solve(self._lu, (sums / self._sizes).T, check_finite=False).T / self._sizes

    @cached_property
    def inverse(self) -> np.ndarray:
        return self.solve(np.eye(len(self._sizes)))


class Solved(Record, frozen=True):
    """The fit at some `roots`, whose `rss` is penalized."""

    roots: list[np.ndarray]
    factor: BlockedFactor
    beta: np.ndarray
    information: Information
    rss: float
    criterion: float

    def spherical(self, beta: np.ndarray) -> list[np.ndarray]:
        return self.factor.spherical(np.r_[-beta, 0.0, 1.0])


def _solved(factor: BlockedFactor, roots: list[np.ndarray]) -> Solved:
    """As yet with no criterion."""
    dense = factor.dense
    information = Information(dense[:-2, :-2])
    beta = information.solve(dense[:-2, -1] - dense[:-2, -2])
    rss = float(dense[-1, -1] - dense[-1, :-2] @ information.solve(dense[:-2, -1]))
    return Solved(roots, factor, beta, information, max(rss, 1e-15 * factor.first.sums.dense[-1, -1], 1e-300), 0.0)


class Restricted:
    """The REML criterion with the dispersion profiled out, for so many residual degrees of freedom."""

    def __init__(self, sums: MixedSums, levels: Sequence[int], df: float) -> None:
        self._sums = sums
        self._levels = levels
        self._df = df
        self._eliminated = lru_cache(3)(self._eliminate)

    def _eliminate(self, root: bytes) -> FirstEliminated:
        return FirstEliminated(self._sums, np.frombuffer(root).reshape(self._sums.diagonal.shape[1:]))

    def __call__(self, roots: list[np.ndarray]) -> Solved:
        factor = BlockedFactor(self._eliminated(roots[0].tobytes()), roots[1:], self._levels[1:])
        found = _solved(factor, roots)
        log_det = factor.log_det + found.information.log_det
        return replace(found, criterion=log_det + self._df * (1 + np.log(2 * np.pi * found.rss / self._df)))


class Laplace(IRLS[Solved]):
    """Penalized IRLS for the modes of the random effects, and for the coefficients that minimize the Laplace deviance.

    A point is the coefficients and then each set's u. The coefficients' score has one more part than the likelihood's,
    from the log determinant, as Firth's has. If `restricted`, the coefficients are integrated out too (Wood 2011).
    """

    def __init__(self, data: Data, summing: MixedPass, beta: np.ndarray, *, restricted: bool) -> None:
        self._data = data
        self._summing = summing
        self._restricted = restricted
        sets = [summing.encoder.design.random[at] for at in summing.order]
        self._levels = [len(each.rows) - 1 for each in sets]
        self._ends = np.cumsum([len(beta), *((len(each.rows) - 1) * len(each.blocks) for each in sets)])
        self.point = np.append(beta, np.zeros(self._ends[-1] - len(beta)))
        self._conditional: Conditional | None = None
        self._holds_beta = False

    def __call__(self, roots: list[np.ndarray]) -> Solved:
        """From where the last call ended."""
        self._roots = roots
        self._settled = _SETTLED
        return self.run(self.point)

    def on(self, data: Data) -> "Laplace":
        """The same iteration on other rows."""
        other = copy.copy(self)
        other._data = data
        return other

    def information(self, found: Solved) -> np.ndarray:
        """Half the second derivative of the criterion in the coefficients, by differences of its gradient."""
        held = self.on(self._data)
        held._holds_beta = True

        def gradient(move: np.ndarray) -> np.ndarray:
            held.point = np.append(found.beta + move, self.point[len(move) :])
            there = held(found.roots)
            return np.linalg.solve(there.information.inverse, found.beta + move - there.beta)

        steps = 1e-2 * np.linalg.cholesky(found.information.inverse).T
        changes = np.array([gradient(step) for step in steps]) - gradient(0 * found.beta)
        information = np.linalg.solve(steps, changes)
        return (information + information.T) / 2

    def measure(self, beta: np.ndarray, stride: np.ndarray | None) -> tuple[float, float]:
        coefficients, *spherical, _ = np.split(beta, self._ends)
        summing = self._summing
        effects = [u.reshape(-1, len(root)) @ root.T for u, root in zip(spherical, self._roots)]
        encoder = with_effects(summing.encoder, summing.order, effects)
        summing = replace(summing, encoder=encoder, beta=coefficients, conditional=self._conditional)
        self._sums, deviance = summing.over(self._data)
        self._objective = deviance + float(np.square(beta[len(coefficients) :]).sum())
        # The log determinant moves the coefficients a little off this objective's least value.
        return self._objective, 2.0 + 1e-3 * self._objective

    def advance(self, beta: np.ndarray, stride: np.ndarray | None) -> np.ndarray | Solved:
        roots = self._roots
        factor = BlockedFactor(FirstEliminated(self._sums, roots[0]), roots[1:], self._levels[1:])
        found = _solved(factor, roots)
        if not self._restricted:
            self._conditional = Conditional(factor.covariances[0], factor.across, factor.others_covariance)
        count = len(found.beta)
        coefficients = beta[:count] if self._holds_beta else found.beta
        following = np.concatenate([coefficients, *map(np.ravel, found.spherical(coefficients))])
        step = following - beta
        # Slow convergence, or rounding, must not keep the iteration going for ever.
        self._settled *= _RELAXING
        moved = step[:count] @ factor.dense[:-2, :-2] @ step[:count] + np.mean(step[count:] ** 2)
        if stride is None or moved > self._settled:
            return following
        self.point = following
        return replace(found, criterion=self._objective + factor.log_det + found.information.log_det * self._restricted)


def with_effects(
    encoder: Encoder, order: Sequence[int], effects: Sequence[np.ndarray], covariances: Sequence[np.ndarray | None] = ()
) -> Encoder:
    """The encoder whose sets, taken in this order, have these `effects` as levels by effects."""
    sets = list(encoder.design.random)
    for at, own, covariance in zip(order, effects, covariances or [None] * len(order)):
        lines = np.pad(own.T, ((0, 0), (0, 1)))
        sets[at] = replace(sets[at], effects=lines[0], slopes=lines[1:], covariances=covariance)
    return Encoder(replace(encoder.design, random=tuple(sets)), encoder.recipe, encoder.shift)
