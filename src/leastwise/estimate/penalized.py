"""Penalized fits, and the cross-validation that chooses their strength."""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.clean.filter import folds_of
from leastwise.clean.recipe import Rows
from leastwise.core.penalties import Effort, Problem
from leastwise.core.summary import Summary, summarize, total
from leastwise.design.encoder import Encoder
from leastwise.design.folded import Folded
from leastwise.errors import LeastwiseError
from leastwise.estimate.estimator import Estimator, Trained
from leastwise.estimate.inference import Estimate, residual_squares
from leastwise.estimate.newton import Descent, Reweighting, tuned, unconverged
from leastwise.families import Family
from leastwise.model.results import Penalty
from leastwise.passes.data import Data
from leastwise.prepare.prepared import Prepared

# A training set is named by the folds that it leaves out.
Held = tuple[int, ...]
# Each training set's coefficients, a column for each strength; and their losses on each fold that it leaves out.
Paths = dict[Held, np.ndarray]
Losses = dict[tuple[Held, int], np.ndarray]

# Choosing a strength needs few digits, and the weakest strengths, which are the slow ones, seldom win.
_ROUGH, _FINE = Effort(1e-4, 500), Effort(1e-11, 2_000, finish=True)
# Where columns repeat one another the optimum is flat, and the last digits come too slowly to wait for.
_CONVERGED = 1e-6
_MOST_ROUNDS = 12


class Penalized(Estimator):
    @property
    def summed_folds(self) -> int:
        options = self.prepared.request.options
        return options.folds if self.folds or options.strength is None else 1

    def train(self, folded: Folded) -> Trained:
        """Each fold's coefficients are at a strength chosen without that fold."""
        encoder, plain, options = folded.encoder, folded.summary, self.prepared.request.options
        if encoder.width == 1:
            raise LeastwiseError("A penalty needs at least one term.", "Leave out --penalty.")
        ratio = {"ridge": 0.0, "lasso": 1.0}.get(options.penalty or "", options.l1_ratio)
        groups = np.repeat(np.arange(len(encoder.spans)), [len(span) for span in encoder.spans])
        problem = Problem(groups, ratio, encoder.design.intercept)
        strengths = problem.strengths(plain) if options.strength is None else np.array([options.strength])

        strength, in_folds = float(strengths[0]), []
        if len(folded.folds) > 1:
            strength, fold_betas = self._cross_validate(folded, problem, strengths)
            in_folds = [fold_betas] if self.folds else []
        penalty = Penalty(options.penalty or "", strength, ratio, "user" if options.strength else "cross-validation")
        family = self.prepared.family
        null = _null(family, encoder, plain)
        estimate = Estimate(family, encoder, plain, plain, null, null, "penalized", penalty=penalty)
        if family.fixed_weights:
            path, tolerance = problem.path(plain, plain, np.array([strength]), _FINE)
            if tolerance > _CONVERGED:
                raise unconverged()
            estimate = _at(estimate, path[:, 0])
        else:
            data = self.prepared.data
            estimate = _Proximal(data, estimate, problem, strength).run(null)
            estimate = tuned(data, estimate, lambda near: _Proximal(data, near, problem, strength).run(near.beta))
        return Trained(estimate, np.column_stack([estimate.beta, *in_folds]))

    def _cross_validate(self, folded: Folded, problem: Problem, strengths: np.ndarray) -> tuple[float, np.ndarray]:
        """The best strength, and each fold's coefficients. To be scored, each fold makes its own choice."""
        folds = [index for index, fold in enumerate(folded.folds) if fold.rows]
        nested = bool(self.folds) and len(strengths) > 1
        if len(folds) < (3 if nested else 2):
            raise LeastwiseError(
                f"Cross-validating this penalty needs {'three' if nested else 'two'} folds with rows, "
                f"not {len(folds)}.",
                "Give --strength, or use more --folds. There cannot be more folds than rows or clusters.",
            )
        sets: list[Held] = [(fold,) for fold in folds]
        if nested:
            sets += itertools.combinations(folds, 2)
        if self.prepared.family.fixed_weights:
            paths, lost = _linear_paths(folded, problem, strengths, sets)
        else:
            paths, lost = _reweighted_paths(self.prepared, folded, problem, strengths, sets)
        best = _least(lost, ())
        fold_betas = np.zeros((folded.encoder.width, len(folded.folds)))
        for fold in folds:
            fold_betas[:, fold] = paths[fold,][:, _least(lost, (fold,)) if nested else best]
        return float(strengths[best]), fold_betas


class _Proximal(Descent):
    """Each step solves the penalized problem on the weighted summary, roughly until the steps are small."""

    def __init__(self, data: Data, base: Estimate, problem: Problem, strength: float) -> None:
        super().__init__(data, base)
        self._problem, self._strength, self._effort = problem, strength, _ROUGH

    def measure(self, beta: np.ndarray, stride: np.ndarray | None) -> tuple[float, float]:
        base = self.base
        self._seen = seen = self.data.reduce("fitting", base.encoder, Reweighting(base.family, base.encoder, beta))
        return seen.deviance / (2 * base.plain.weight) + self._strength * self._problem.cost(beta, base.plain), 1e-6

    def advance(self, beta: np.ndarray, stride: np.ndarray | None) -> np.ndarray | Estimate:
        plain, summary, effort = self.base.plain, self._seen.summaries[0], self._effort
        path, tolerance = self._problem.path(summary, plain, np.array([self._strength]), effort, beta[:, None])
        moved = _mean_square(plain, path[:, 0] - beta)
        if effort is _FINE and tolerance <= _CONVERGED and moved < max(1e-16, (100 * tolerance) ** 2):
            return _at(replace(self.base, summary=summary, deviance=self._seen.deviance), path[:, 0])
        self._effort = _FINE if moved < 1e-2 else effort
        return path[:, 0]


def _at(estimate: Estimate, beta: np.ndarray) -> Estimate:
    return replace(estimate, beta=beta, theta=np.append(beta[0] - estimate.encoder.shift[1:-1] @ beta[1:], beta[1:]))


def _mean_square(plain: Summary, change: np.ndarray) -> float:
    """Of the change in the rows' linear predictors."""
    return float(residual_squares(plain, change, 0.0)) / plain.weight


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


def _reweighted_paths(
    prepared: Prepared, folded: Folded, problem: Problem, strengths: np.ndarray, sets: list[Held]
) -> tuple[Paths, Losses]:
    """Paths from the quadratic about each set's own fit at the best strength so far, scored exactly on held rows."""
    data, family, encoder = prepared.data, prepared.family, folded.encoder
    split = len(folded.folds), data.seed
    plains = {held: total(folded.folds, held) for held in sets}
    anchors = {held: _null(family, encoder, plain) for held, plain in plains.items()}
    paths: Paths = {}
    for _ in range(_MOST_ROUNDS):
        summaries = data.reduce("fitting folds", encoder, partial(_working, family, encoder, anchors, split))
        for held in sets:
            paths[held] = problem.path(summaries[held], plains[held], strengths, _ROUGH, paths.get(held))[0]
        lost = data.reduce("scoring strengths", encoder, partial(_held_losses, family, encoder, paths, split))
        best = _least(lost, ())
        previous, anchors = anchors, {held: path[:, best] for held, path in paths.items()}
        if all(_mean_square(plains[held], anchors[held] - previous[held]) < 1e-2 for held in sets):
            break
    return paths, lost


def _null(family: Family, encoder: Encoder, plain: Summary) -> np.ndarray:
    return np.append(family.null_eta(plain) * encoder.design.intercept, np.zeros(encoder.width - 1))


def _working(
    family: Family, encoder: Encoder, anchors: dict[Held, np.ndarray], split: tuple[int, int], rows: Rows
) -> dict[Held, Summary]:
    whole, fold, summaries = encoder.block(rows), folds_of(rows, *split), {}
    for held, beta in anchors.items():
        members = np.flatnonzero(~np.isin(fold, held))
        block = whole.take(members)
        weights, target = family.working(block.eta(beta), rows.y[members])
        block.values[-1] = target - block.offset
        weights = weights if rows.weights is None else weights * rows.weights[members]
        summaries[held] = summarize(block, weights, encoder.shift, len(members))
    return summaries


def _held_losses(family: Family, encoder: Encoder, paths: Paths, split: tuple[int, int], rows: Rows) -> Losses:
    whole, fold = encoder.block(rows), folds_of(rows, *split)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    lost: Losses = {}
    for index in np.unique(fold).tolist():
        members = np.flatnonzero(fold == index)
        block, y = whole.take(members), rows.y[members, None]
        for held, path in paths.items():
            if index in held:
                lost[held, index] = weights[members] @ family.losses(block.eta(path), y)
    return lost
