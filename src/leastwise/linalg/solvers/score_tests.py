"""Score tests of variance components (Lin 1997): what a term that the model lacks would add, judged without a fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.linalg.sparse_matrix import BasisValues
from leastwise.records import Record

_COMPONENTS_TRIED = 10.0 ** np.arange(-5, 2.1, 0.5, dtype=np.float32)[:, None]
# How far a score's variance is taken from the squared residuals, which is right for uneven errors, and not the model.
_EMPIRICAL_SHARE = 0.7


class ScoreTest(NamedTuple):
    """Twice the marginal log likelihood that a term would add, and the variance component at which it would."""

    evidence: float
    component: float


class LowRankBasis(Record, frozen=True):
    """A few centred `functions` by rows that stand in for a term's basis, with their prior `variances`."""

    functions: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, functions: np.ndarray, variances: np.ndarray) -> "LowRankBasis":
        return cls(functions.astype(np.float32), variances / max(variances @ np.square(functions).mean(axis=1), 1e-9))

    def take(self, rows: np.ndarray | slice, rank: int | None = None) -> "LowRankBasis":
        return LowRankBasis(self.functions[:rank, rows], self.variances[:rank])


class ScoreTests:
    """`scores` and working `weights` are for a dispersion of 1, as sets of coefficients by rows.

    A multinomial model has a set for each class, and their evidence adds up. Any other model has one.
    """

    def __init__(self, scores: np.ndarray, weights: np.ndarray, empirical_share: float = _EMPIRICAL_SHARE) -> None:
        self.scores = scores
        self.weights = weights
        self._sets = list(zip(scores, empirical_share * scores**2 + (1 - empirical_share) * weights))

    @property
    def model_based(self) -> "ScoreTests":
        """With the model's own variances, under which the evidence is about the deviance that a term would save."""
        return ScoreTests(self.scores, self.weights, 0.0)

    def of_levels(self, levels: BasisValues) -> ScoreTest:
        return _best([_evidence(levels.sums(s), levels.sums(v), _COMPONENTS_TRIED) for s, v in self._sets])

    def of_curve(self, basis: LowRankBasis) -> ScoreTest:
        functions = basis.functions
        priors = _COMPONENTS_TRIED * basis.variances
        return _best([_evidence(functions @ s, functions**2 @ v, priors) for s, v in self._sets])

    def of_interactions(self, bases: Sequence[LowRankBasis]) -> tuple[np.ndarray, np.ndarray]:
        """The evidence and the component of every pair of bases, from products of all the functions with themselves."""
        functions = np.vstack([each.functions for each in bases])
        prior = np.hstack([each.variances for each in bases], dtype=np.float32)
        priors = np.outer(prior, prior)
        members = np.eye(len(bases), dtype=np.float32).repeat([len(each.variances) for each in bases], axis=1)
        evidence = np.zeros((len(_COMPONENTS_TRIED), len(bases), len(bases)))
        for scores, variances in self._sets:
            products = (functions * scores.astype(np.float32)) @ functions.T
            squares = np.square(functions) * np.sqrt(variances).astype(np.float32)
            information = squares @ squares.T
            for total, component in zip(evidence, _COMPONENTS_TRIED):
                total += members @ _evidence(products, information, component * priors) @ members.T
        return evidence.max(axis=0), _COMPONENTS_TRIED[evidence.argmax(axis=0), 0]


def _evidence(scores: np.ndarray, information: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """For each function with its prior variance, as if the functions were orthogonal to each other and to the model."""
    inflation = 1 + variances * information
    return variances * scores**2 / inflation - np.log(inflation)


def _best(by_set: list[np.ndarray]) -> ScoreTest:
    evidence = np.sum(by_set, axis=(0, 2))
    return ScoreTest(float(evidence.max()), float(_COMPONENTS_TRIED[evidence.argmax(), 0]))


def design_effect(scores: np.ndarray, cases: np.ndarray, counts: np.ndarray | None) -> float:
    """The variance of the cases' total scores over that of independent rows (Kish 1965)."""
    codes = np.unique(cases, return_inverse=True)[1]
    independent = np.sum(scores**2 if counts is None else scores**2 / counts)
    return float(sum(np.square(np.bincount(codes, each)).sum() for each in scores) / (independent or 1.0))
