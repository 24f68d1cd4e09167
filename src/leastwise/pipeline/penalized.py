"""Penalized fits, and the cross-validation that chooses their strength."""

import itertools
from functools import partial
from typing import Any

import numpy as np

from leastwise.clean.filter import folds_of
from leastwise.clean.recipe import Rows
from leastwise.core.logistic import losses, working
from leastwise.core.penalties import Problem
from leastwise.core.summary import Summary, summarize, total
from leastwise.design.encoder import Encoder
from leastwise.errors import LeastwiseError
from leastwise.inference import Estimate, residual_squares
from leastwise.pipeline.cuts import Summed
from leastwise.pipeline.likelihood import Step, unconverged
from leastwise.pipeline.passes import Data
from leastwise.results import Penalty
from leastwise.schema import Options

# A training set is named by the folds that it leaves out.
Held = tuple[int, ...]
_ROUGH, _FINE = 1e-4, 1e-11


def fit_penalized(data: Data, summed: Summed, options: Options, logistic: bool, scored: bool) -> tuple[Estimate, Any]:
    """The fit and, if it is to be `scored`, each fold's coefficients at a strength chosen without that fold."""
    encoder, plain = summed.encoder, summed.summary
    if encoder.width == 1:
        raise LeastwiseError("A penalty needs at least one term.", "Leave out --penalty.")
    ratio = {"ridge": 0.0, "lasso": 1.0}.get(options.penalty or "", options.l1_ratio)
    groups = np.repeat(np.arange(len(encoder.spans)), [len(span) for span in encoder.spans])
    problem = Problem(groups, ratio, encoder.design.intercept)
    strengths = problem.strengths(plain) if options.strength is None else np.array([options.strength])

    best, fold_betas = 0, None
    folds = [index for index, fold in enumerate(summed.folds) if fold.rows]
    if len(summed.folds) > 1:
        if len(folds) < 3:
            raise LeastwiseError(
                "Cross-validating a penalty needs three folds with rows.", "Raise --folds, or give --strength."
            )
        nested = scored and len(strengths) > 1
        sets: list[Held] = [(fold,) for fold in folds] + (list(itertools.combinations(folds, 2)) if nested else [])
        paths, lost = (_logistic_paths if logistic else _linear_paths)(data, summed, problem, strengths, sets)
        best = _least(lost, ())
        fold_betas = np.zeros((encoder.width, len(summed.folds)))
        for fold in folds:
            fold_betas[:, fold] = paths[fold,][:, _least(lost, (fold,)) if nested else best]

    summary, deviance, strength = plain, None, strengths[best : best + 1]
    beta = _null(encoder, plain) if logistic else np.empty(0)
    for _ in range(100):
        if logistic:
            (summary,), deviance, _ = data.visit("fitting", encoder, Step(encoder, beta))
        path, converged = problem.path(summary, plain, strength, _FINE)
        previous, beta = beta, path[:, 0]
        if not converged or not logistic or residual_squares(plain, beta - previous, 0.0) < 1e-16 * plain.weight:
            break
    else:
        converged = False
    if not converged:
        raise unconverged()
    theta = np.append(beta[0] - encoder.shift[1:-1] @ beta[1:], beta[1:])
    chosen_by: Any = "cross-validation" if options.strength is None else "user"
    penalty = Penalty(options.penalty or "", float(strength[0]), ratio, chosen_by)
    return Estimate(encoder, plain, summary, beta, theta, "penalized", deviance=deviance, penalty=penalty), fold_betas


def _least(lost: dict[tuple[Held, int], np.ndarray], outer: Held) -> int:
    """The strength with the least loss, in a cross-validation over the folds other than `outer`."""
    inner = [loss for (held, fold), loss in lost.items() if fold not in outer and set(held) == {fold, *outer}]
    return int(np.argmin(np.sum(inner, axis=0)))


def _linear_paths(
    data: Data, summed: Summed, problem: Problem, strengths: np.ndarray, sets: list[Held]
) -> tuple[Any, Any]:
    paths = {}
    for held in sets:
        training = total(summed.folds, held)
        paths[held] = problem.path(training, training, strengths, _ROUGH if len(strengths) > 1 else _FINE)[0]
    return paths, {(held, fold): residual_squares(summed.folds[fold], paths[held]) for held in sets for fold in held}


def _logistic_paths(
    data: Data, summed: Summed, problem: Problem, strengths: np.ndarray, sets: list[Held]
) -> tuple[Any, Any]:
    """Paths from the quadratic about each set's own fit at the best strength so far, scored exactly on held rows."""
    encoder, split = summed.encoder, (len(summed.folds), data.seed)
    plains = {held: total(summed.folds, held) for held in sets}
    anchors = {held: _null(encoder, plain) for held, plain in plains.items()}
    for _ in range(12):
        summaries = data.visit("fitting folds", encoder, partial(_working, encoder, anchors, split))
        paths = {held: problem.path(summaries[held], plains[held], strengths, _ROUGH)[0] for held in sets}
        lost = data.visit("scoring strengths", encoder, partial(_held_losses, encoder, paths, split))
        previous, anchors = anchors, {held: path[:, _least(lost, ())] for held, path in paths.items()}
        if all(residual_squares(plains[h], anchors[h] - previous[h], 0.0) < 1e-2 * plains[h].weight for h in sets):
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


def _held_losses(
    encoder: Encoder, paths: dict[Held, np.ndarray], split: tuple[int, int], rows: Rows
) -> dict[Any, np.ndarray]:
    whole, fold = encoder.block(rows), folds_of(rows, *split)
    lost: dict[tuple[Held, int], np.ndarray] = {}
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    for index in np.unique(fold).tolist():
        members = np.flatnonzero(fold == index)
        block, y = whole.take(members), rows.y[members, None]
        lost |= {
            (held, index): weights[members] @ losses(block.times(path), y)
            for held, path in paths.items()
            if index in held
        }
    return lost
