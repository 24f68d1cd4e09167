"""The pass behind the checks, and the bounded rows behind the plots."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.checks import duplicates, evidence, influence, residuals
from leastwise.clean.recipe import Rows
from leastwise.core.distributions import logistic
from leastwise.core.merging import Largest
from leastwise.core.scores import weighted_sum
from leastwise.core.solve import solve
from leastwise.core.summary import summarize
from leastwise.design.values import untransform
from leastwise.inference import Estimate, centred_solution, coefficients, residual_squares
from leastwise.pipeline.prepare import Prepared
from leastwise.pipeline.robust import Residuals, Viewer, hc_errors, hc_sums
from leastwise.predict import Predictor
from leastwise.results import Finding, Points, RobustComparison

PLOTTED_ROWS, _EXTREME_ROWS = 2_000, 40
_EDGES = np.linspace(-6, 6, 61)


@dataclass(frozen=True)
class Inspector:
    """Sums and extremes of one model's residuals. `sigma` is their unit, and `total` counts the training rows."""

    viewer: Viewer
    sigma: float
    rank: int
    total: int
    floor: float | None

    def measures(self, seen: Residuals) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """Pearson residuals in units of sigma, leverage and Cook's distance."""
        scaled = seen.scores / (self.sigma * np.sqrt(np.maximum(seen.weights, 1e-300)))
        if not self.viewer.whitener:
            return scaled, None, None
        leverage = self.viewer.leverage(seen)
        return scaled, leverage, influence.cooks_distance(scaled * scaled, leverage, self.rank)

    def __call__(self, rows: Rows) -> dict[str, Any]:
        seen, counts = self.viewer.view(rows), rows.counts
        scaled, leverage, cooks = self.measures(seen)
        # The end bins take whatever lies beyond them.
        bins = np.clip((seen.residuals / self.unit - _EDGES[0]) / (_EDGES[1] - _EDGES[0]), 0, len(_EDGES) - 2)
        sums: dict[str, Any] = {
            "histogram": np.bincount(bins.astype(np.intp), counts, len(_EDGES) - 1),
            "residual": Largest.of(np.abs(scaled), rows.positions, _EXTREME_ROWS),
            "prints": duplicates.fingerprints(rows, self.total) if counts is None else None,
        }
        if leverage is not None and cooks is not None:
            sums["leverage"] = Largest.of(leverage, rows.positions, _EXTREME_ROWS)
            sums["cooks"] = Largest.of(cooks, rows.positions, _EXTREME_ROWS)
        if self.viewer.logistic:
            return sums
        squares = scaled * scaled if counts is None else scaled * scaled * counts
        sums["moments"] = residuals.Moments(residuals.Moments.powers_of(scaled, counts), seen.block.sums(squares))
        sums["steps"] = residuals.Steps.of(scaled)
        if leverage is not None:
            sums["hc3"] = hc_sums(seen, rows, 2, leverage)
            if rows.precisions is not None:
                sums["unweighted"] = summarize(seen.block, counts, self.viewer.encoder.shift, rows.total)
        if self.floor is not None:
            two_valued = self.viewer.encoder.recipe.target.classes is not None
            sums["impossible"] = weighted_sum(
                (seen.eta < self.floor) | (two_valued & (seen.eta > 1 - self.floor)), counts
            )
            sums["lowest"] = Largest.of(-seen.eta, rows.positions, 1)
        return sums

    @property
    def unit(self) -> float:
        return 1 / 6 if self.viewer.logistic else self.sigma


def inspector_for(prepared: Prepared, estimate: Estimate) -> Inspector:
    variance = estimate.variance
    if not variance > 0:
        variance = (
            float(residual_squares(estimate.plain, estimate.beta)) / estimate.plain.rows if estimate.penalty else 0.0
        )
    spread = (estimate.plain.squares[-1] / estimate.plain.weight) ** 0.5
    floor = -1e-9 * spread if prepared.lowest >= 0 and not estimate.encoder.design.logged else None
    return Inspector(Viewer.of(estimate), variance**0.5 or spread, int(estimate.live.sum()), prepared.data.train, floor)


def histogram(inspector: Inspector, sums: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    return _EDGES * inspector.unit, sums["histogram"]


def residual_checks(
    prepared: Prepared, estimate: Estimate, sums: dict[str, Any]
) -> tuple[list[Finding], dict[str, Any], list[RobustComparison]]:
    """Findings, the statistics behind them, and classical beside HC3 errors. An exact fit has no residuals to check."""
    options, target, rows = prepared.request.options, prepared.request.target, estimate.plain.rows
    two_valued = estimate.encoder.recipe.target.classes is not None
    findings: list[Finding] = []
    diagnostics: dict[str, Any] = {}
    compared: list[RobustComparison] = []
    if "impossible" in sums:
        findings += evidence.impossible_prediction(
            sums["impossible"], rows, -sums["lowest"].values[0], target, two_valued
        )
    if "moments" not in sums or not (estimate.penalty or estimate.variance > 0) or sums["moments"].powers[4] < 1e-20:
        return findings, diagnostics, compared
    moments = sums["moments"]
    diagnostics["skewness"], diagnostics["excess_kurtosis"] = shape = residuals.shape(moments)
    findings += [] if two_valued else residuals.non_normal(*shape, rows, target)
    if not options.counts:
        diagnostics["durbin_watson"] = statistic = float(sums["steps"].squares / moments.powers[2])
        findings += residuals.autocorrelation(statistic, rows, bool(prepared.clusters), target)
    if "hc3" in sums:
        hc3 = hc_errors(estimate, Viewer.of(estimate).whitener, "hc3", sums["hc3"])[0]  # type: ignore[arg-type]
        tables = (coefficients(estimate, options.level, errors) for errors in (estimate.classical(), hc3))
        compared = residuals.compare_errors(*tables, options.alpha)  # type: ignore[call-arg, arg-type]
        centred = centred_solution(estimate, list(range(len(estimate.groups))))
        centred = solve(sums["unweighted"], centred.live) if "unweighted" in sums else centred
        diagnostics["breusch_pagan"] = test = residuals.breusch_pagan(moments, centred.factor, centred.rank - 1)
        mended = bool(estimate.errors and estimate.errors.kind != "classical")
        findings += [] if two_valued and mended else residuals.heteroskedasticity(test, compared, mended, target)
    return findings, diagnostics, compared


def plotted_rows(
    prepared: Prepared, estimate: Estimate, sums: dict[str, Any], also: np.ndarray
) -> tuple[Rows, np.ndarray]:
    """A sample of the training rows with the extreme ones, and which are there only for being extreme."""
    data = prepared.data
    usual = data.sample_positions(PLOTTED_ROWS)
    extreme = [also, *(sums[key].positions for key in ("residual", "leverage", "cooks", "lowest") if key in sums)]
    rows = data.pick(estimate.encoder.recipe, None if usual is None else np.concatenate([usual, *extreme]))
    return rows, np.zeros(len(rows), bool) if usual is None else ~np.isin(rows.positions, usual)


def points(inspector: Inspector, predictor: Predictor, rows: Rows, extreme: np.ndarray, terms: list[str]) -> Points:
    seen, design = inspector.viewer.view(rows), predictor.fitted.design
    scaled, leverage, cooks = inspector.measures(seen)
    smearing = predictor.fitted.estimates.smearing
    parts = dict(zip((term.name for term in design.terms), predictor.contributions(rows).T))
    return Points(
        labels=[rows.place(row) for row in range(len(rows))],
        extreme=extreme,
        actual=rows.y,
        predicted=logistic(seen.eta) if inspector.viewer.logistic else untransform(design.target, seen.eta, smearing),
        fitted=seen.eta,
        residual=seen.residuals,
        standardized=scaled
        if leverage is None
        else scaled / np.sqrt(np.where(leverage < 1 - 1e-9, 1 - leverage, np.inf)),
        leverage=leverage,
        cooks=cooks,
        inputs={name: np.array(values) for name, values in rows.values.items()},
        contributions={name: parts[name] for name in terms},
    )
