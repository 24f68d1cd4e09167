"""The pass for robust and clustered errors."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise.clean.recipe import Rows
from leastwise.core.block import Block
from leastwise.core.covariance import Whitener, cluster_meat, cluster_sums, sandwich
from leastwise.core.logistic import chances
from leastwise.core.summary import cross
from leastwise.design.encoder import Encoder
from leastwise.inference import Covariance, Estimate
from leastwise.pipeline.passes import Data
from leastwise.results import Finding
from leastwise.wording import counted, listed

# A row this close to leverage 1 has a coefficient to itself, and its residual says nothing.
ALONE = 1 - 1e-9
_POWERS = {"hc0": 0, "hc1": 0, "hc2": 1, "hc3": 2}


@dataclass(frozen=True)
class Residuals:
    """A model's view of some rows. `scores` are weight x residual, and `weights` are one repeat's working weights."""

    block: Block
    white: Block
    eta: np.ndarray
    residuals: np.ndarray
    scores: np.ndarray
    weights: np.ndarray | float


@dataclass(frozen=True)
class Viewer:
    """What a pass needs of an estimate. It is small, so that it can travel."""

    encoder: Encoder
    beta: np.ndarray
    logistic: bool
    whitener: Whitener | None

    @classmethod
    def of(cls, estimate: Estimate) -> "Viewer":
        whitener = Whitener(estimate.encoder.layout, estimate.solution.factor) if estimate.solution else None
        return cls(estimate.encoder, estimate.beta, estimate.logistic, whitener)

    def view(self, rows: Rows) -> Residuals:
        block = self.encoder.block(rows)
        eta, precisions = block.times(self.beta), 1.0 if rows.precisions is None else rows.precisions
        mean, variance = chances(eta) if self.logistic else (eta, 1.0)
        residuals = self.encoder.response(rows) - mean
        white = self.whitener.whiten(block) if self.whitener else block
        return Residuals(block, white, eta, residuals, residuals * precisions, variance * precisions)

    def leverage(self, seen: Residuals) -> np.ndarray:
        assert self.whitener
        return np.minimum(self.whitener.squares(seen.white) * seen.weights, 1.0)


def hc_sums(seen: Residuals, rows: Rows, power: int, leverage: np.ndarray | None) -> tuple[Any, ...]:
    """The meat; and the cross-products, count and first places of the rows that it must leave out."""
    squares = seen.scores**2 if rows.counts is None else seen.scores**2 * rows.counts
    if leverage is None:
        return cross(seen.white, squares)[:-1, :-1], None, 0, []
    alone = np.flatnonzero(leverage > ALONE)
    squares /= np.maximum(1 - leverage, 1 - ALONE) ** power
    squares[alone] = 0.0
    lone = (
        cross(seen.white.take(alone), np.broadcast_to(seen.weights, len(rows))[alone])[:-1, :-1] if len(alone) else None
    )
    return (
        cross(seen.white, squares)[:-1, :-1],
        lone,
        len(alone),
        [(int(rows.places[i]), rows.place(i)) for i in alone[:5]],
    )


def hc_errors(
    estimate: Estimate, whitener: Whitener, kind: str, sums: tuple[Any, ...]
) -> tuple[Covariance, list[Finding]]:
    assert estimate.solution
    meat, lone, count, places = sums
    factor, intercept = sandwich(
        estimate.solution, whitener, meat * (estimate.plain.rows / estimate.residual_df if kind == "hc1" else 1)
    )
    undefined, findings = ~estimate.live, []
    if count:
        lines = np.vstack([estimate.solution.intercept_factor, estimate.solution.factor[1:]])
        reach = lines @ whitener.unwhitening().T
        resting = np.einsum("ij,ij->i", reach @ lone, reach) > 1e-8 * np.einsum("ij,ij->i", lines, lines)
        undefined = undefined | resting
        names = [name for name, rests in zip(estimate.encoder.names, resting) if rests]
        columns = [
            c
            for t, span in zip(estimate.encoder.design.terms, estimate.encoder.spans)
            if resting[span].any()
            for c in t.columns
        ]
        message = (
            f"{counted(count, 'row')} with leverage 1 ({listed((place for _, place in places[:5]))}): the model fits "
            f"such a row exactly, so {kind.upper()} errors leave it out, and {listed(names)} can have none."
        )
        remedy = "Pool the rare level that it stands for, or add rows like it."
        findings = [
            Finding("leverage_one", "low", columns, message, remedy, float(count), [at for at, _ in places[:5]])
        ]
    return Covariance(kind, factor, intercept, None if estimate.logistic else estimate.residual_df, undefined), findings


def robust_errors(data: Data, estimate: Estimate, kind: str, clusters: int | None) -> tuple[Covariance, list[Finding]]:
    viewer = Viewer.of(estimate)
    assert viewer.whitener and estimate.solution
    if clusters is None:
        sums = data.visit("robust errors", estimate.encoder, partial(_hc_pass, viewer, _POWERS[kind]))
        return hc_errors(estimate, viewer.whitener, kind, sums)
    sums = data.visit("clustered errors", estimate.encoder, partial(_cluster_pass, viewer, clusters))
    adjustment = clusters / (clusters - 1) * (estimate.plain.rows - 1) / estimate.residual_df
    factor, intercept = sandwich(
        estimate.solution, viewer.whitener, cluster_meat(sums, estimate.encoder.layout) * adjustment
    )
    return Covariance(
        "cluster", factor, intercept, None if estimate.logistic else clusters - 1, ~estimate.live, clusters
    ), []


def _hc_pass(viewer: Viewer, power: int, rows: Rows) -> tuple[Any, ...]:
    seen = viewer.view(rows)
    return hc_sums(seen, rows, power, viewer.leverage(seen) if power else None)


def _cluster_pass(viewer: Viewer, count: int, rows: Rows) -> Any:
    assert rows.clusters is not None
    seen = viewer.view(rows)
    return cluster_sums(
        seen.white, seen.scores if rows.counts is None else seen.scores * rows.counts, rows.clusters, count
    )
