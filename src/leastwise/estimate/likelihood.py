"""Logistic fits. Each Newton step is one pass that gives a weighted summary."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.clean.recipe import Rows
from leastwise.core.covariance import Whitener
from leastwise.core.logistic import chances, losses, working
from leastwise.core.scores import weighted_sum
from leastwise.core.solve import Solution, solve
from leastwise.core.summary import Summary
from leastwise.design.encoder import Encoder
from leastwise.errors import LeastwiseError
from leastwise.estimate.inference import Estimate
from leastwise.model.results import Finding
from leastwise.passes.data import Data, Visit, fold_summaries, over
from leastwise.prepare.cuts import pure_columns
from leastwise.wording import listed

_DIGITS = 9
_SETTLED = 2e-8
_SAMPLE_ROWS = 40_000


@dataclass(frozen=True)
class Step:
    """One pass at `beta`. With a `whitener` it is Firth's. A `direction` is tested for whether it separates."""

    encoder: Encoder
    beta: np.ndarray
    wide: bool = False
    whitener: Whitener | None = None
    direction: np.ndarray | None = None
    folds: int = 1
    seed: int = 0

    def __call__(self, rows: Rows) -> tuple[tuple[Summary, ...], float, list[tuple[float, float]]]:
        block, prior = self.encoder.block(rows, wide=self.wide), rows.weights
        eta, leverage = block.times(self.beta), None
        if self.whitener:
            # The leverage of one unit of prior weight, since that weight multiplies the adjustment below.
            leverage = chances(eta)[1] * self.whitener.squares(self.whitener.whiten(block))
        weights, block.values[-1] = working(eta, rows.y, leverage)
        weights = weights if prior is None else weights * prior
        moves = [] if self.direction is None else [block.times(self.direction) * (2 * rows.y - 1)]
        summaries = fold_summaries(block, rows, weights, self.encoder.shift, self.folds, self.seed)
        return summaries, 2 * weighted_sum(losses(eta, rows.y), prior), [(move.min(), move.max()) for move in moves]


class _Separated(Exception):
    """Some rows can be fitted ever better along `columns`, with no row fitted worse."""

    def __init__(self, columns: np.ndarray) -> None:
        self.columns = columns


def fit_logistic(data: Data, encoder: Encoder, plain: Summary, linear: Solution, start: np.ndarray | None) -> Estimate:
    """Maximum likelihood, or Firth's fit where that does not exist. The `linear` fit says which columns are aliased."""
    live, first = linear.live, _first_step(plain, linear)
    try:
        _require_mixed_levels(encoder, plain, live)
        if start is None:
            start = _from_sample(data, encoder, plain, live, first)
        return _newton(data.visit, encoder, plain, live, np.where(live, start, 0.0))
    except _Separated as separated:
        return _firth(data, encoder, plain, live, first, separated.columns)


def working_folds(data: Data, estimate: Estimate, folds: int) -> tuple[Summary, ...]:
    """Each fold's summary at the converged fit. Solving some of them is one Newton step from it."""
    encoder, solution = estimate.encoder, estimate.solution
    whitener = Whitener(encoder.layout, solution.factor) if solution and estimate.method == "firth" else None
    step = Step(encoder, estimate.beta, estimate.summary.low is not None, whitener, None, folds, data.seed)
    return data.visit("summing folds", encoder, step)[0]


def _first_step(plain: Summary, linear: Solution) -> np.ndarray:
    """Newton's first step from equal chances is a rescaled linear fit. Undamped, it overshoots for rare classes."""
    share = plain.means[-1]
    if not linear.live[0]:
        return np.zeros(plain.width)
    beta = linear.beta / (share * (1 - share))
    beta[0] = 0.0
    beta /= max(1.0, np.sqrt(max(plain.squares[-1] - linear.rss, 0.0) / plain.weight) / (share * (1 - share)) / 1.5)
    beta[0] = np.log(share / (1 - share)) - plain.means[:-1] @ beta
    return beta


def _require_mixed_levels(encoder: Encoder, plain: Summary, live: np.ndarray) -> None:
    coded = encoder.layout.coded
    pure = coded[pure_columns(plain, coded) & live[coded]]
    if len(pure):
        raise _Separated(pure)


def _from_sample(data: Data, encoder: Encoder, plain: Summary, live: np.ndarray, first: np.ndarray) -> np.ndarray:
    """A start that saves passes over a long table: the fit of a sample, if it is large enough to have one."""
    if data.train < 4 * _SAMPLE_ROWS or min(plain.means[-1], 1 - plain.means[-1]) * _SAMPLE_ROWS < 20 * live.sum():
        return first
    visit, beta = over(data.sample(encoder.recipe, _SAMPLE_ROWS)), first
    for _ in range(5):
        fit = solve(visit("", encoder, Step(encoder, beta))[0][0], live, 0)
        if (fit.live != live).any():
            break
        moved, beta = _size(fit.beta - beta, encoder, plain), fit.beta
        if moved < 0.3:
            return beta
    return first


def _size(step: np.ndarray, encoder: Encoder, plain: Summary) -> float:
    return float(_reach(step, encoder, plain).max())


def _reach(step: np.ndarray, encoder: Encoder, plain: Summary) -> np.ndarray:
    """How far each coefficient's change moves a row's log odds."""
    sizes = np.sqrt(np.diag(plain.gram)[:-1] / plain.weight)
    sizes[encoder.layout.coded] = 1.0
    return np.abs(step) * sizes


def _solved(visit: Visit, step: Step, live: np.ndarray) -> tuple[Step, Summary, Solution, float, Any]:
    """Take the pass and solve it, in extended precision from the moment that doubles fall short."""
    (summary,), deviance, moves = visit("fitting", step.encoder, step)
    fit = solve(summary, live, _DIGITS)
    if not step.wide and fit.digits < _DIGITS and (fit.rss > 0 or fit.relations):
        return _solved(visit, replace(step, wide=True), live)
    return step, summary, fit, deviance, moves


def _has_settled(change: np.ndarray, summary: Summary, encoder: Encoder, plain: Summary, tolerance: float) -> bool:
    # Collinear coefficients can jitter while no row's log odds do.
    return (
        _size(change, encoder, plain) < tolerance or change @ summary.gram[:-1, :-1] @ change < 1e-19 * summary.weight
    )


def _newton(visit: Visit, encoder: Encoder, plain: Summary, live: np.ndarray, beta: np.ndarray) -> Estimate:
    wide, change, best = False, None, np.inf
    for count in range(100):
        suspect = change if count >= 4 and change is not None and _size(change, encoder, plain) > 1e-3 else None
        step, summary, fit, deviance, moves = _solved(visit, Step(encoder, beta, wide, None, suspect), live)
        wide = step.wide
        if change is not None and not deviance <= best * (1 + 1e-9):
            change = change / 2
            beta = beta - change
            continue
        separates = bool(moves) and min(low for low, _ in moves) >= -1e-7 * max(high for _, high in moves)
        if change is not None and (
            separates or deviance < 1e-9 * plain.weight / plain.rows or (fit.live != live).any()
        ):
            reach = _reach(change, encoder, plain)
            raise _Separated(np.flatnonzero(reach[1:] >= 0.05 * reach[1:].max()) + 1)
        change, beta, best = fit.beta - beta, fit.beta, deviance
        if _has_settled(change, summary, encoder, plain, _SETTLED):
            return Estimate(encoder, plain, summary, beta, fit.theta, "maximum likelihood", fit, deviance=deviance)
    raise unconverged()


def _firth(
    data: Data, encoder: Encoder, plain: Summary, live: np.ndarray, beta: np.ndarray, columns: np.ndarray
) -> Estimate:
    """Maximize the likelihood times sqrt(det(information)). Each step needs the information, then the adjusted pass."""
    wide, least, accepted, stride = False, np.inf, np.zeros(len(beta)), beta
    history: list[tuple[np.ndarray, np.ndarray]] = []
    for _ in range(300):
        step, summary, fit, deviance, _ = _solved(data.visit, Step(encoder, beta, wide), live)
        wide = step.wide
        # A step that makes the penalized deviance worse is halved, or the iteration can swing for ever.
        objective = deviance - fit.log_det if (fit.live == live).all() else np.nan
        if not objective <= least + 1e-6 + 1e-9 * deviance:
            stride, history = stride / 2, []
            beta = accepted + stride
            continue
        adjusted = _solved(data.visit, Step(encoder, beta, wide, Whitener(encoder.layout, fit.factor)), live)[2]
        change = adjusted.beta - beta
        if _has_settled(change, summary, encoder, plain, _SETTLED / 10):
            estimate = Estimate(encoder, plain, summary, adjusted.beta, adjusted.theta, "firth", fit, deviance=deviance)
            return replace(estimate, findings=[_separation(encoder, columns, deviance > 0.3 * plain.weight)])
        size = _size(change, encoder, plain)
        history = [*history[-4:], (beta, change)] if size < 0.05 else []
        least, accepted, stride = objective, beta, change / max(1.0, size / 3)
        beta = _extrapolated(history, summary) if len(history) > 1 else beta + stride
    raise unconverged()


def _separation(encoder: Encoder, columns: np.ndarray, mild: bool) -> Finding:
    message = (
        f"{listed(encoder.names[column] for column in columns)}: some rows are predicted perfectly, so "
        "ordinary logistic coefficients would be infinite. This is Firth's fit, which keeps them finite."
    )
    remedy = "Check that these columns are known before the outcome. Pool rare levels, or use --penalty ridge."
    return Finding("separation", "medium" if mild else "high", encoder.inputs(np.sort(columns)), message, remedy)


def _extrapolated(history: list[tuple[np.ndarray, np.ndarray]], summary: Summary) -> np.ndarray:
    """Anderson's mix of the last steps. Firth's iteration alone converges only linearly."""
    points, changes = (np.array(part) for part in zip(*history))
    scale = np.sqrt(np.diag(summary.gram)[:-1])
    mix = np.linalg.lstsq((np.diff(changes, axis=0) * scale).T, changes[-1] * scale, rcond=1e-8)[0]
    return points[-1] + changes[-1] - mix @ np.diff(points + changes, axis=0)


def unconverged() -> LeastwiseError:
    return LeastwiseError(
        "The fit did not converge, so there is no result to show.",
        "Use fewer terms, or a stronger penalty such as --penalty ridge --strength 0.01.",
    )
