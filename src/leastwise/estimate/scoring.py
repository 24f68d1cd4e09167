"""The pass that scores every candidate model at once: on training rows, out of fold, and on test rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.clean.filter import folds_of
from leastwise.clean.recipe import Rows
from leastwise.core.merging import Largest
from leastwise.core.scores import Calls, Errors
from leastwise.design.encoder import Encoder
from leastwise.design.values import untransform
from leastwise.estimate.inference import finite
from leastwise.model.results import Scores
from leastwise.passes.data import Data

WORST_ROWS = 3


@dataclass(frozen=True)
class Scorer:
    """`betas` is columns x models x fits. Fit 0 is on all training rows, and fit k + 1 is without fold k."""

    encoder: Encoder
    betas: np.ndarray
    logistic: bool
    threshold: float
    seed: int = 0
    smearing: np.ndarray | None = None

    def __call__(self, rows: Rows, part: str = "train") -> dict[tuple[int, str], Any]:
        """Sums by model and part. Training rows also give `cv`, and the `worst` errors in it."""
        folds = self.betas.shape[2] - 1 if part == "train" else 0
        etas = self._etas(rows, folds + 1)
        smearing = np.ones(self.betas.shape[1:]) if self.smearing is None else self.smearing
        sums: dict[tuple[int, str], Any] = {}
        fit = folds_of(rows, folds, self.seed).astype(np.intp) + 1 if folds else None
        for model in range(etas.shape[1]):
            sums[model, part] = self._sums(rows, np.ascontiguousarray(etas[:, model, 0]), smearing[model, 0])[0]
            if fit is not None:
                eta = np.take_along_axis(etas[:, model], fit[:, None], axis=1)[:, 0]
                sums[model, "cv"], predicted = self._sums(
                    rows, eta, 1.0 if self.smearing is None else smearing[model, fit]
                )
                if predicted is not None:
                    squares = np.square(rows.y - predicted) * (1.0 if rows.weights is None else rows.weights)
                    sums[model, "worst"] = Largest.of(squares, rows.positions, WORST_ROWS)
        return sums

    def smears(self, rows: Rows) -> np.ndarray:
        """Each fit's weighted sum of exp(residual) over the rows that it trained on, and the weight of those."""
        fits = self.betas.shape[2]
        weights = np.ones((len(rows), fits)) * (1.0 if rows.weights is None else rows.weights[:, None])
        if fits > 1:
            weights[np.arange(len(rows)), folds_of(rows, fits - 1, self.seed).astype(np.intp) + 1] = 0.0
        ratios = np.exp(np.minimum(self.encoder.response(rows)[:, None, None] - self._etas(rows, fits), 600.0))
        return np.array(np.broadcast_arrays(np.einsum("imf,if->mf", ratios, weights), weights.sum(axis=0)))

    def scores(self, sums: Errors | Calls) -> Scores:
        scores = sums.scores(self.threshold, self.logistic) if isinstance(sums, Calls) else sums.scores()
        return strict(scores)

    def _etas(self, rows: Rows, fits: int) -> np.ndarray:
        betas = self.betas[:, :, :fits].reshape(len(self.betas), -1)
        return self.encoder.apply(rows, lambda block: block.times(betas)).reshape(len(rows), -1, fits)

    def _sums(self, rows: Rows, eta: np.ndarray, smearing: Any) -> tuple[Errors | Calls, np.ndarray | None]:
        if self.encoder.recipe.target.classes:
            return Calls.of(rows.y, eta, rows.weights, rows.total, self.threshold, self.logistic), None
        predicted = np.minimum(untransform(self.encoder.design.target, eta, smearing), 1e140)
        return Errors.of(rows.y, predicted, rows.weights, rows.counts), predicted


def score(data: Data, scorer: Scorer, training: bool) -> tuple[Scorer, dict[tuple[int, str], Any]]:
    """The scorer with its smearing factors, and its sums for the test rows and, if asked, the training rows."""
    encoder = scorer.encoder
    sums: dict[tuple[int, str], Any] = {}
    if encoder.design.logged:
        ratios, weights = data.visit("smearing", encoder, scorer.smears)
        scorer = replace(scorer, smearing=ratios / np.maximum(weights, 1e-300))
    if training:
        sums |= data.visit("scoring", encoder, scorer)
    if data.test:
        sums |= data.visit("scoring test rows", encoder, partial(scorer, part="test"), test=True)
    return scorer, sums


def strict(scores: Scores) -> Scores:
    """With None for what is undefined."""
    return {name: finite(value) if isinstance(value, float) else value for name, value in scores.items()}
