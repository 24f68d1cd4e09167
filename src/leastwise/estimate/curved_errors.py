"""A curved model's errors where rows are uneven or clustered: a sandwich whose filling also holds the prior."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from leastwise import limits
from leastwise.clean.groups import Grouping
from leastwise.clean.recipe import Rows
from leastwise.core.pieces import Pieces
from leastwise.core.smoothing import Smoothed
from leastwise.design.encoder import Encoder
from leastwise.errors import LeastwiseError
from leastwise.model.results import ErrorKind
from leastwise.prepare.prepared import Prepared

_POWERS = {"hc2": 0.5, "hc3": 1.0}
_ROWS = 4_096
Step = Callable[[Rows], tuple[Pieces, np.ndarray, np.ndarray]]


def robust_factor(
    prepared: Prepared, encoder: Encoder, step: Step, fit: Smoothed, dispersion: float, kind: ErrorKind
) -> np.ndarray:
    """In place of `fit.factor`, and with the dispersion in it. `step` gives rows' cells, weights and target."""
    clusters, width, pooled = prepared.clusters or 0, len(fit.live), prepared.panel.pooled
    if clusters * width > limits.CURVED_CLUSTER_CELLS:
        raise LeastwiseError(
            f"A curved model of {width:,} columns takes at most {limits.CURVED_CLUSTER_CELLS // width:,} clusters.",
            "Cluster on a coarser column, or use --shape straight.",
        )
    sums = partial(_sums, step, fit.beta, np.vstack([fit.factor, fit.lone_factor]), _POWERS.get(kind, 0.0), pooled)
    known, scores = prepared.data.grouped(pooled).reduce("robust errors", encoder, sums)
    filling = scores.T @ scores * clusters / (clusters - 1) if clusters else scores
    if kind in ("hc1", "cluster"):
        filling *= fit.rows / max(fit.rows - fit.freedom.sum() - 1, 1.0)
    # In these coordinates the rows and the prior together give the identity.
    values, vectors = np.linalg.eigh(filling + dispersion * (np.eye(width) - known))
    return fit.factor @ (vectors * np.sqrt(values.clip(0))) @ vectors.T


def _sums(
    step: Step, beta: np.ndarray, factor: np.ndarray, power: float, pooled: Sequence[Grouping], rows: Rows
) -> tuple[np.ndarray, np.ndarray]:
    """What the rows tell of the whitened columns, and their scores: summed by cluster, or else squared."""
    known, out = (
        np.zeros((factor.shape[1],) * 2),
        np.zeros((len(pooled[0]) if pooled else factor.shape[1], factor.shape[1])),
    )
    for piece in rows.pieces(_ROWS):
        pieces, weights, target = step(piece)
        whitened, repeats = pieces.times(factor), np.ones(len(piece)) if piece.counts is None else piece.counts
        leverage = np.einsum("ij,ij->i", whitened, whitened) * weights / repeats
        scores = weights * (target - pieces.times(beta)) / (1 - leverage.clip(0, 0.99)) ** power
        known += whitened.T @ (whitened * weights[:, None])
        if pooled:
            np.add.at(out, piece.levels[pooled[0].name], whitened * scores[:, None])
        else:
            out += whitened.T @ (whitened * (scores**2 / repeats)[:, None])
    return known, out
