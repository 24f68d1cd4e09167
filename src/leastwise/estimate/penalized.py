"""Penalized fits, and the cross-validation that chooses their strength."""

import itertools
from functools import partial
from typing import Any

import numpy as np

from leastwise.clean.filter import folds_of
from leastwise.clean.recipe import Rows
from leastwise.core.logistic import losses, working
from leastwise.core.penalties import Effort, Problem
from leastwise.core.summary import Summary, summarize, total
from leastwise.design.encoder import Encoder
from leastwise.errors import LeastwiseError
from leastwise.estimate.inference import Estimate, residual_squares
from leastwise.estimate.likelihood import Step, unconverged
from leastwise.model.results import Penalty
from leastwise.options import Options
from leastwise.passes.data import Data
from leastwise.prepare.cuts import Folded

# A training set is named by the folds that it leaves out.
Held = tuple[int, ...]
# Each training set's coefficients, a column for each strength; and their losses on each fold that it leaves out.
Paths = dict[Held, np.ndarray]
Losses = dict[tuple[Held, int], np.ndarray]

# Choosing a strength needs few digits, and the weakest strengths, which are the slow ones, seldom win.
_ROUGH, _FINE = Effort(1e-4, 500), Effort(1e-11, 20_000)
# Where columns repeat one another the optimum is flat, and the last digits come too slowly to wait for.
_CONVERGED = 1e-6
_MOST_NEWTON_STEPS, _MOST_ROUNDS = 100, 12


def fit_penalized(data: Data, folded: Folded, options: Options, logistic: bool, scored: bool) -> tuple[Estimate, Any]:
    """The fit and, if it is to be `scored`, each fold's coefficients at a strength chosen without that fold."""
    encoder, plain = folded.encoder, folded.summary
    if encoder.width == 1:
        raise LeastwiseError("A penalty needs at least one term.", "Leave out --penalty.")
    ratio = {"ridge": 0.0, "lasso": 1.0}.get(options.penalty or "", options.l1_ratio)
    groups = np.repeat(np.arange(len(encoder.spans)), [len(span) for span in encoder.spans])
    problem = Problem(groups, ratio, encoder.design.intercept)
    strengths = problem.strengths(plain) if options.strength is None else np.array([options.strength])

    strength, fold_betas = float(strengths[0]), None
    if len(folded.folds) > 1:
        strength, fold_betas = _cross_validate(data, folded, problem, strengths, logistic, scored)
    if logistic:
        beta, summary, deviance = _logistic_fit(data, folded, problem, strength)
    else:
        beta, summary, deviance = _linear_fit(problem, plain, strength), plain, None
    theta = np.append(beta[0] - encoder.shift[1:-1] @ beta[1:], beta[1:])
    penalty = Penalty(options.penalty or "", strength, ratio, "user" if options.strength else "cross-validation")
    return Estimate(encoder, plain, summary, beta, theta, "penalized", deviance=deviance, penalty=penalty), fold_betas


def _linear_fit(problem: Problem, plain: Summary, strength: float) -> np.ndarray:
    path, tolerance = problem.path(plain, plain, np.array([strength]), _FINE)
    if tolerance > _CONVERGED:
        raise unconverged()
    return path[:, 0]


def _logistic_fit(data: Data, folded: Folded, problem: Problem, strength: float) -> tuple[np.ndarray, Summary, float]:
    """Proximal Newton steps, halved where they overshoot. Gives the coefficients, last summary and deviance."""
    encoder, plain = folded.encoder, folded.summary
    beta = accepted = _null(encoder, plain)
    least, effort = np.inf, _ROUGH
    for _ in range(_MOST_NEWTON_STEPS):
        (summary,), deviance, _ = data.visit("fitting", encoder, Step(encoder, beta))
        objective = deviance / (2 * plain.weight) + strength * problem.cost(beta, plain)
        if objective > least + 1e-6:
            beta = (beta + accepted) / 2
            continue
        path, tolerance = problem.path(summary, plain, np.array([strength]), effort, beta[:, None])
        accepted, least, beta = beta, objective, path[:, 0]
        moved = _mean_square(plain, beta - accepted)
        if effort is _FINE and tolerance <= _CONVERGED and moved < max(1e-16, (100 * tolerance) ** 2):
            return beta, summary, deviance
        effort = _FINE if moved < 1e-2 else effort
    raise unconverged()


def _mean_square(plain: Summary, change: np.ndarray) -> float:
    """Of the change in the rows' log odds."""
    return float(residual_squares(plain, change, 0.0)) / plain.weight


def _cross_validate(
    data: Data, folded: Folded, problem: Problem, strengths: np.ndarray, logistic: bool, scored: bool
) -> tuple[float, np.ndarray]:
    """The best strength, and each fold's coefficients. To be scored, each fold makes its own choice."""
    folds = [index for index, fold in enumerate(folded.folds) if fold.rows]
    nested = scored and len(strengths) > 1
    if len(folds) < (3 if nested else 2):
        raise LeastwiseError(
            f"Cross-validating this penalty needs {'three' if nested else 'two'} folds with rows, not {len(folds)}.",
            "Give --strength, or use more --folds. There cannot be more folds than rows or clusters.",
        )
    sets: list[Held] = [(fold,) for fold in folds]
    if nested:
        sets += itertools.combinations(folds, 2)
    if logistic:
        paths, lost = _logistic_paths(data, folded, problem, strengths, sets)
    else:
        paths, lost = _linear_paths(folded, problem, strengths, sets)
    best = _least(lost, ())
    fold_betas = np.zeros((folded.encoder.width, len(folded.folds)))
    for fold in folds:
        fold_betas[:, fold] = paths[fold,][:, _least(lost, (fold,)) if nested else best]
    return float(strengths[best]), fold_betas


def _least(lost: Losses, outer: Held) -> int:
    """The strength with the least loss, in a cross-validation over the folds other than `outer`."""
    inner = [loss for (held, fold), loss in lost.items() if fold not in outer and set(held) == {fold, *outer}]
    return int(np.argmin(np.sum(inner, axis=0)))


def _linear_paths(folded: Folded, problem: Problem, strengths: np.ndarray, sets: list[Held]) -> tuple[Paths, Losses]:
    paths, effort = {}, _ROUGH if len(strengths) > 1 else _FINE
    for held in sets:
        training = total(folded.folds, held)
        paths[held] = problem.path(training, training, strengths, effort)[0]
    return paths, {(held, fold): residual_squares(folded.folds[fold], paths[held]) for held in sets for fold in held}


def _logistic_paths(
    data: Data, folded: Folded, problem: Problem, strengths: np.ndarray, sets: list[Held]
) -> tuple[Paths, Losses]:
    """Paths from the quadratic about each set's own fit at the best strength so far, scored exactly on held rows."""
    encoder, split = folded.encoder, (len(folded.folds), data.seed)
    plains = {held: total(folded.folds, held) for held in sets}
    anchors = {held: _null(encoder, plain) for held, plain in plains.items()}
    paths: Paths = {}
    for _ in range(_MOST_ROUNDS):
        summaries = data.visit("fitting folds", encoder, partial(_working, encoder, anchors, split))
        for held in sets:
            paths[held] = problem.path(summaries[held], plains[held], strengths, _ROUGH, paths.get(held))[0]
        lost = data.visit("scoring strengths", encoder, partial(_held_losses, encoder, paths, split))
        best = _least(lost, ())
        previous, anchors = anchors, {held: path[:, best] for held, path in paths.items()}
        if all(_mean_square(plains[held], anchors[held] - previous[held]) < 1e-2 for held in sets):
            break
    return paths, lost


def _null(encoder: Encoder, plain: Summary) -> np.ndarray:
    share = np.clip(plain.means[-1], 1e-6, 1 - 1e-6)
    return np.append(np.log(share / (1 - share)) * encoder.design.intercept, np.zeros(encoder.width - 1))


def _working(
    encoder: Encoder, anchors: dict[Held, np.ndarray], split: tuple[int, int], rows: Rows
) -> dict[Held, Summary]:
    whole, fold, summaries = encoder.block(rows), folds_of(rows, *split), {}
    for held, beta in anchors.items():
        members = np.flatnonzero(~np.isin(fold, held))
        block = whole.take(members)
        weights, block.values[-1] = working(block.times(beta), rows.y[members])
        weights = weights if rows.weights is None else weights * rows.weights[members]
        summaries[held] = summarize(block, weights, encoder.shift, len(members))
    return summaries


def _held_losses(encoder: Encoder, paths: Paths, split: tuple[int, int], rows: Rows) -> Losses:
    whole, fold = encoder.block(rows), folds_of(rows, *split)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    lost: Losses = {}
    for index in np.unique(fold).tolist():
        members = np.flatnonzero(fold == index)
        block, y = whole.take(members), rows.y[members, None]
        for held, path in paths.items():
            if index in held:
                lost[held, index] = weights[members] @ losses(block.times(path), y)
    return lost
