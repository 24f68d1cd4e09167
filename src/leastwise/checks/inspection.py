"""The pass behind the checks, and the bounded rows behind the plots."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leastwise.checks import duplicates, evidence, influence, residuals, unevenness
from leastwise.clean.recipe import Rows
from leastwise.core.distributions import logistic
from leastwise.core.merging import Largest
from leastwise.core.scores import weighted_sum
from leastwise.core.solve import solve
from leastwise.core.summary import summarize
from leastwise.design.values import untransform
from leastwise.estimate.inference import Estimate, centred_solution, coefficients, residual_squares
from leastwise.estimate.outcome import Outcome
from leastwise.estimate.robust import Residuals, Viewer, hc_errors, hc_sums
from leastwise.model.predict import Predictor
from leastwise.model.results import Finding, Points, RobustComparison
from leastwise.prepare.prepared import Prepared

PLOTTED_ROWS, _EXTREME_ROWS, _LISTED_ROWS = 2_000, 40, 10
# Beyond this many columns HC3 errors cost more than the fit, so they wait for a sign that they are needed.
_ALWAYS_COMPARED = 1_000
_EDGES = np.linspace(-6, 6, 61)


@dataclass(frozen=True)
class Inspector:
    """Sums and extremes of one model's residuals. `sigma` is their unit, and `total` counts the training rows.

    A prediction below `floor` is impossible.
    """

    viewer: Viewer
    sigma: float
    rank: int
    total: int
    floor: float | None

    @classmethod
    def of(cls, prepared: Prepared, estimate: Estimate) -> "Inspector":
        plain, variance = estimate.plain, estimate.variance
        if estimate.penalty and not estimate.logistic:
            variance = float(residual_squares(plain, estimate.beta)) / plain.rows
        spread = (plain.squares[-1] / plain.weight) ** 0.5 or 1.0
        floor = -1e-9 * spread if prepared.lowest >= 0 and not estimate.encoder.design.logged else None
        sigma = variance**0.5 if variance > 0 else spread
        return cls(Viewer.of(estimate), sigma, int(estimate.live.sum()), prepared.data.train, floor)

    @property
    def edges(self) -> np.ndarray:
        """The histogram's bins. The end ones take whatever lies beyond them."""
        return _EDGES * (1 / _EDGES[-1] if self.viewer.logistic else self.sigma)

    def measures(self, seen: Residuals) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """Pearson residuals in units of sigma, leverage and Cook's distance."""
        scaled = seen.scores / (self.sigma * np.sqrt(np.maximum(seen.weights, 1e-200)))
        if not self.viewer.whitener:
            return scaled, None, None
        leverage = self.viewer.leverage(seen)
        return scaled, leverage, influence.cooks_distance(scaled * scaled, leverage, self.rank)

    def __call__(self, rows: Rows) -> dict[str, Any]:
        seen, edges = self.viewer.view(rows), self.edges
        scaled, leverage, cooks = self.measures(seen)
        bins = np.clip((seen.residuals - edges[0]) / (edges[1] - edges[0]), 0, len(edges) - 2)
        sums: dict[str, Any] = {
            "histogram": np.bincount(bins.astype(np.intp), rows.counts, len(edges) - 1),
            "residual": Largest.of(np.abs(scaled), rows.positions, _EXTREME_ROWS),
            "prints": duplicates.fingerprints(rows, self.total) if rows.counts is None else None,
        }
        if leverage is not None and cooks is not None:
            sums["leverage"] = Largest.of(leverage, rows.positions, _EXTREME_ROWS)
            sums["cooks"] = Largest.of(cooks, rows.positions, _EXTREME_ROWS)
        if self.viewer.logistic:
            return sums
        sums["powers"], sums["steps"] = residuals.power_sums(scaled, rows.counts), residuals.Steps.of(scaled)
        if leverage is not None:
            sums |= self._unevenness(rows, seen, scaled, leverage)
        if self.floor is not None:
            sums |= self._impossible(rows, seen.eta, self.floor)
        return sums

    def _unevenness(self, rows: Rows, seen: Residuals, scaled: np.ndarray, leverage: np.ndarray) -> dict[str, Any]:
        sizes = np.abs(scaled)
        repeated = sizes if rows.counts is None else sizes * rows.counts
        sums: dict[str, Any] = {
            "sizes": seen.block.sums(repeated),
            "squares": seen.block.sums(repeated * sizes),
            "hc3": hc_sums(seen, rows, 2, leverage),
        }
        if rows.precisions is not None:
            sums["unweighted"] = summarize(seen.block, rows.counts, self.viewer.encoder.shift, rows.total)
        return sums

    def _impossible(self, rows: Rows, eta: np.ndarray, floor: float) -> dict[str, Any]:
        ceiling = 1 - floor if self.viewer.encoder.recipe.target.classes else np.inf
        return {
            "impossible": weighted_sum((eta < floor) | (eta > ceiling), rows.counts),
            "lowest": Largest.of(-eta, rows.positions, 1),
        }


@dataclass
class Checked:
    """Findings, the statistics behind them, and classical beside HC3 errors."""

    findings: list[Finding] = field(default_factory=list)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    compared: list[RobustComparison] = field(default_factory=list)


def can_log_target(prepared: Prepared) -> bool:
    return prepared.lowest >= 0 and not prepared.design.logged and not prepared.recipe.target.classes


def check(outcome: Outcome, inspector: Inspector, sums: dict[str, Any], plotted: Rows, sample: Rows) -> Checked:
    """All checks of the adopted model that need no other model. The rows that they name are among the `plotted`."""
    prepared, estimate = outcome.prepared, outcome.estimates[outcome.adopted]
    metrics, target = outcome.metrics[outcome.adopted], prepared.request.target
    two_valued, checked = prepared.recipe.target.classes is not None, Checked()
    if "impossible" in sums:
        count, lowest = sums["impossible"], -sums["lowest"].values[0]
        checked.findings += evidence.impossible_prediction(count, estimate.plain.rows, lowest, target, two_valued)
    # An exact fit has no residuals to check.
    if estimate.penalty or estimate.variance > 0:
        if "powers" in sums and residuals.have_spread(sums["powers"]):
            _check_residuals(checked, prepared, sums)
            if "hc3" in sums:
                _check_unevenness(checked, prepared, estimate, inspector, sums)
        if "cooks" in sums:
            _check_influence(checked, estimate, sums["cooks"], inspector, plotted)
        checked.findings += _fragile_score(outcome, plotted)
    checked.findings += evidence.few_rows(estimate) + evidence.overfit(metrics)
    if two_valued:
        checked.findings += evidence.imbalance(metrics["cv"] or {}, target)
    if sums["prints"]:
        checked.findings += duplicates.duplicates(sums["prints"], prepared.data.train, sample, prepared.data.seed)
    return checked


def _check_residuals(checked: Checked, prepared: Prepared, sums: dict[str, Any]) -> None:
    powers, target = sums["powers"], prepared.request.target
    skewness, kurtosis = residuals.shape(powers)
    checked.diagnostics |= {"skewness": skewness, "excess_kurtosis": kurtosis}
    if not prepared.recipe.target.classes:
        checked.findings += residuals.non_normal(skewness, kurtosis, powers[0], target, can_log_target(prepared))
    # Counted rows have no order.
    if not prepared.request.options.counts:
        checked.diagnostics["durbin_watson"] = statistic = float(sums["steps"].squares / powers[2])
        checked.findings += residuals.autocorrelation(statistic, powers[0], bool(prepared.clusters), target)


def _check_unevenness(
    checked: Checked, prepared: Prepared, estimate: Estimate, inspector: Inspector, sums: dict[str, Any]
) -> None:
    options, whitener = prepared.request.options, inspector.viewer.whitener
    assert whitener
    summary, centred = estimate.plain, centred_solution(estimate, list(range(len(estimate.groups))))
    if "unweighted" in sums:
        summary, centred = sums["unweighted"], solve(sums["unweighted"], centred.live)
    test = unevenness.breusch_pagan(sums["powers"], sums["squares"], centred.factor, centred.rank - 1)
    trend = unevenness.clearest_trend(estimate, summary, sums["powers"], sums["sizes"])
    checked.diagnostics["breusch_pagan"] = test
    if estimate.encoder.width <= _ALWAYS_COMPARED or unevenness.is_uneven(test, trend):
        classical = coefficients(estimate, options.level, estimate.classical())
        hc3 = coefficients(estimate, options.level, hc_errors(estimate, whitener, "hc3", sums["hc3"])[0])
        checked.compared = unevenness.compare_errors(classical, hc3, options.alpha)
    # A straight line through two classes always has uneven errors, and gets HC3 unless the user says otherwise.
    if not prepared.recipe.target.classes or options.se == "classical":
        loggable = can_log_target(prepared)
        checked.findings += unevenness.heteroskedasticity(estimate, test, trend, checked.compared, loggable)


def _check_influence(checked: Checked, estimate: Estimate, cooks: Largest, inspector: Inspector, plotted: Rows) -> None:
    rows = _at(plotted, cooks.positions[:_LISTED_ROWS])
    leverages = inspector.viewer.leverage(inspector.viewer.view(rows))
    checked.diagnostics["influence"] = [
        {"row": int(place), "leverage": float(leverage), "cooks_distance": float(distance)}
        for place, leverage, distance in zip(rows.places, leverages, cooks.values)
    ]
    if count := len(influence.suspects(cooks, inspector.rank)):
        checked.findings += influence.influential(estimate, rows.take(slice(count)), cooks.values[:count])


def _fragile_score(outcome: Outcome, plotted: Rows) -> list[Finding]:
    model, prepared = outcome.adopted, outcome.prepared
    worst = outcome.sums.get((model, "worst"))
    # A counted row stands for many, so its large share is no sign of a few odd cases.
    if worst is None or prepared.request.options.counts:
        return []
    share = evidence.fragile_share(worst, outcome.sums[model, "cv"].squared, prepared.data.train)
    if share is None:
        return []
    scores = outcome.metrics[model]["cv"] or {}
    return evidence.fragile_score(share, scores, _at(plotted, worst.positions), prepared.request.target)


def _at(rows: Rows, positions: np.ndarray) -> Rows:
    return rows.take(np.searchsorted(rows.positions, positions))


def plotted_rows(outcome: Outcome, sums: dict[str, Any]) -> tuple[Rows, np.ndarray]:
    """A sample of the training rows with the extreme ones, and which are there only for being extreme."""
    data, recipe = outcome.prepared.data, outcome.estimates[outcome.adopted].encoder.recipe
    usual = data.sample_positions(PLOTTED_ROWS)
    if usual is None:
        return data.pick(recipe, None), np.zeros(data.train, bool)
    extremes = [
        outcome.sums.get((outcome.adopted, "worst")),
        *map(sums.get, ("residual", "leverage", "cooks", "lowest")),
    ]
    rows = data.pick(recipe, np.concatenate([usual, *(largest.positions for largest in extremes if largest)]))
    return rows, ~np.isin(rows.positions, usual)


def points(inspector: Inspector, predictor: Predictor, rows: Rows, extreme: np.ndarray, terms: list[str]) -> Points:
    seen, design = inspector.viewer.view(rows), predictor.fitted.design
    scaled, leverage, cooks = inspector.measures(seen)
    smearing = predictor.fitted.estimates.smearing
    parts = dict(zip((term.name for term in design.terms), predictor.contributions(rows).T))
    return Points(
        labels=[rows.place(row) for row in range(len(rows))],
        extreme=extreme,
        actual=np.array(rows.y),
        predicted=logistic(seen.eta) if inspector.viewer.logistic else untransform(design.target, seen.eta, smearing),
        fitted=seen.eta,
        residual=seen.residuals,
        standardized=scaled if leverage is None else scaled / np.sqrt(influence.room(leverage)),
        leverage=leverage,
        cooks=cooks,
        inputs={name: np.array(values) for name, values in rows.values.items()},
        contributions={name: parts[name] for name in terms},
    )
