"""Plain linear and logistic models for all groups at once: one pass, and algebra on a stack of Gram matrices.

A logistic group is small, so its rows come back from that pass, and it is iterated on dense arrays.
"""

import copy
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.families.family import Predicted
from leastwise.families.losses import Loss
from leastwise.fitting.covariance.ratios import NestedModels, has_cheap_ratios
from leastwise.fitting.crossval.metrics import training_metrics
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.fit import Fit
from leastwise.fitting.irls import maximum_likelihood
from leastwise.fitting.least_squares import LeastSquares
from leastwise.fitting.scoring import strict
from leastwise.language import N_
from leastwise.linalg.gram import Gram
from leastwise.linalg.merging import Extremes
from leastwise.linalg.solve import solve
from leastwise.model.groups import Division, members
from leastwise.model.results import RowCounts
from leastwise.options import Options, RunOptions
from leastwise.prepare.prepared import Prepared
from leastwise.recipe.filter import RowFilter, observed
from leastwise.recipe.recipe import FEWEST_ROWS, CategoryRule, Rule
from leastwise.stats.scores import Scores
from leastwise.terms.encoder import Encoder
from leastwise.terms.fold_grams import FoldGrams
from leastwise.values.batch import Batch

# Options that change nothing about how one Gram matrix becomes a model.
_PLAIN = {
    *RunOptions.__struct_fields__,
    "target",
    "formula",
    "features",
    "drop",
    "keep",
    "categorical",
    "map",
    "reference",
}
_PLAIN |= {"literal", "where", "by", "na", "notation", "spellings", "missing", "seed", "family", "level", "se"}
_WIDEST = 64
_CELLS = 2**22
# Beyond this condition number doubles may fall short, and a group takes the ordinary way.
_CONDITION = 1e5
# The cells of logistic groups that are held at once: in all, and of an average group.
_HELD_CELLS = 2**24
_GROUP_CELLS = 2**17
# A group that needs more steps may be separated, and takes the ordinary way.
_MOST_STEPS = 12
# Newton decrements, which are what a further step would save in deviance: for coefficients, and for a deviance alone.
_SETTLED = 1e-15
_ROUGH = 1e-6


class _Sums(NamedTuple):
    """By group: the cross-products, each number's extremes and sum or each level's rows, and the rows that were lost.

    `held` may have the rows themselves, in pieces: their groups, and the lines of the shifted [1, X, y].
    """

    grams: np.ndarray
    extents: dict[str, Extremes]
    totals: dict[str, np.ndarray]
    lost: dict[str, np.ndarray]
    held: list[tuple[np.ndarray, np.ndarray]]


class _Maximum(NamedTuple):
    """What a logistic group's rows tell, once its likelihood is at its maximum."""

    working_gram: np.ndarray
    deviance: float
    ratios: dict[str, float]
    scores: Scores


def suits(options: Options, fit: Fit, groups: int) -> bool:
    prepared = fit.prepared
    estimate = fit.full.estimate
    usual = Options()
    given = {name for name in Options.__struct_fields__ if getattr(options, name) != getattr(usual, name)}
    formula = prepared.request.formula
    width = estimate.encoder.width
    is_logistic = estimate.family.name == "logistic" and not estimate.family.target.has_trials
    can_be_held = prepared.data.train * width <= min(_HELD_CELLS, groups * _GROUP_CELLS)
    return (
        given <= _PLAIN
        and (estimate.family.scored_by_gram or (is_logistic and can_be_held))
        and bool(estimate.errors and estimate.errors.kind == "classical")
        and not (formula.offsets or formula.smooths or prepared.design.sets or any(prepared.gaps.values()))
        and not any(term.within for term in estimate.encoder.design.terms)
        and width <= _WIDEST
        and groups * width**2 <= _CELLS
    )


class Stack:
    """`groups` are those that this way serves: well conditioned, with rows to spare, and with every level.

    For each, `theta` holds the coefficients, `lines` the factor of their covariance and `df` the residuals' freedom.
    """

    def __init__(self, pooled: Fit, division: Division) -> None:
        prepared = pooled.prepared
        encoder = pooled.full.estimate.encoder
        iterates = not prepared.family.scored_by_gram
        function = partial(_sums, prepared.data.plan.filter, encoder, division, holds=iterates)
        grams, self._extents, self._totals, self._lost, held = prepared.data.runner.run(N_("summing groups"), function)
        self._prepared = _for_one_group(prepared)
        self._encoder = encoder
        self._grams = grams
        columns = np.append(np.flatnonzero(encoder.allowed), -1)
        gram = grams[:, columns[:, None], columns]
        rows = grams[:, 0, 0]
        served = _are_well_conditioned(gram) & (rows >= len(columns))
        for name, rule in encoder.recipe.rules.items():
            if isinstance(rule, CategoryRule):
                fewest = FEWEST_ROWS if prepared.request.automatic else 1
                served &= (self._totals[name].min(axis=1) >= fewest) & (rule.other is None) & (not rule.merged)
        self._maxima = _maxima(pooled.full.estimate, held, served) if iterates else {}
        working = gram
        if iterates:
            working = np.zeros_like(gram)
            for group, maximum in self._maxima.items():
                working[group] = maximum.working_gram[columns[:, None], columns]
            served = _are_well_conditioned(working)
        self.groups = np.flatnonzero(served)
        scaled, sizes = _scaled(working[served])
        root = np.linalg.cholesky(scaled)
        factor = np.linalg.inv(root[:, :-1, :-1]).transpose(0, 2, 1) / sizes[:, :-1, None] * sizes[:, -1, None, None]
        self.df = rows[served] - len(columns) + 1
        self.sigma = np.ones(len(root)) if iterates else root[:, -1, -1] * sizes[:, -1] / np.sqrt(self.df)
        self.theta = np.einsum("gij,gj->gi", factor, root[:, -1, :-1])
        self.lines = factor * (self.sigma / sizes[:, -1])[:, None, None]
        if encoder.design.intercept:
            self.theta[:, 0] += encoder.shift[-1] - self.theta @ encoder.shift[:-1]
            self.lines[:, 0] -= encoder.shift[:-1] @ self.lines
        spreads = np.sqrt(np.einsum("gii->gi", gram[served]) - grams[served][:, 0, columns] ** 2 / rows[served, None])
        unit = np.sqrt(rows[served, None]) if iterates else spreads[:, -1:]
        self.standardized = self.theta * np.where(columns[:-1] > 0, spreads[:, :-1], np.nan) / unit

    def fit(self, group: int) -> Fit:
        """What a fit of this group alone would have given."""
        prepared, grams = self._summed(group)
        estimator = LeastSquares(prepared, 0)
        estimate = estimator.estimate(grams)
        if maximum := self._maxima.get(group):
            gram = replace(grams.total, entries=maximum.working_gram)
            estimate = maximum_likelihood(estimate, gram, maximum.deviance, solve(gram, estimate.live))
            estimate = replace(estimate, ratios=maximum.ratios)
        fit = estimator.fit_of(estimator.with_errors(estimate), [])
        return replace(fit, metrics={"train": training_metrics(fit, maximum.scores if maximum else {}), "test": None})

    def _summed(self, group: int) -> tuple[Prepared, FoldGrams]:
        """What a fit of this group alone would have had after its Gram pass."""
        prepared = self._prepared
        encoder = self._encoder
        gram = self._grams[group]
        rows = round(gram[0, 0])
        rules = {name: self._rule(rule, group, rows) for name, rule in encoder.recipe.rules.items()}
        recipe = replace(encoder.recipe, rules=rules)
        dropped = {reason: int(counts[group]) for reason, counts in self._lost.items() if counts[group]}
        counts = RowCounts(rows + sum(dropped.values()), rows, rows, 0, dropped, prepared.rows.skipped)
        prepared = replace(prepared, recipe=recipe, rows=counts, data=replace(prepared.data, train=rows))
        return prepared, FoldGrams(Encoder(encoder.design, recipe, encoder.shift), (Gram(gram, encoder.shift, rows),))

    def _rule(self, rule: Rule, group: int, rows: int) -> Rule:
        average = self._totals[rule.name][group] / rows
        if isinstance(rule, CategoryRule):
            return replace(rule, shares=tuple(average.tolist()))
        extent = self._extents[rule.name]
        fill = None if rule.fill is None else float(average)
        return replace(rule, low=float(extent.low[group]), high=float(extent.high[group]), fill=fill)


def _scaled(grams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each with a diagonal of ones, and the sizes of its columns."""
    sizes = np.sqrt(np.maximum(np.einsum("gii->gi", grams), 1e-300))
    return grams / sizes[:, :, None] / sizes[:, None, :], sizes


def _are_well_conditioned(grams: np.ndarray) -> np.ndarray:
    spectrum = np.linalg.eigvalsh(_scaled(grams)[0])
    return spectrum[:, 0] * _CONDITION > spectrum[:, -1]


def _maxima(pooled: Estimate, held: list[tuple[np.ndarray, np.ndarray]], wanted: np.ndarray) -> dict[int, _Maximum]:
    """Those of the `wanted` groups that plain Newton steps find."""
    codes, lines = (np.concatenate(part, axis=-1) for part in zip(*held))
    nested = NestedModels(pooled)
    maxima = {}
    for group, rows in members(codes):
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            if wanted[group]:
                maxima[group] = _maximum(pooled, nested, lines.take(rows, axis=1))
    return maxima


def _maximum(pooled: Estimate, nested: NestedModels, lines: np.ndarray) -> _Maximum:
    loss = pooled.family.loss
    x = lines[:-1]
    y = lines[-1]
    (eta,), deviances = _newton(loss, x, y, pooled.live[None], _SETTLED)
    ratios = {}
    if has_cheap_ratios(pooled, len(y)):
        ratios = nested.ratios(deviances + _newton(loss, x, y, nested.live, _ROUGH)[1])
    scores = strict(pooled.family.tally(Predicted(y, eta, None, None)).scores())
    weights, response = loss.working(eta, y)
    weighted = np.vstack([x, response]) * np.sqrt(weights)
    return _Maximum(weighted @ weighted.T, deviances[0], ratios, scores)


def _newton(
    loss: Loss, x: np.ndarray, y: np.ndarray, live: np.ndarray, settled: float
) -> tuple[np.ndarray, list[float]]:
    """The linear predictors and the least deviances of several models, each of which has some `live` lines of `x`."""
    both_live = live[:, :, None] & live[:, None]
    identity = np.eye(len(x))
    eta = np.zeros((len(live), len(y)))
    for _ in range(_MOST_STEPS):
        scores, weights = loss.score_and_weight(eta, y)
        gradient = scores @ x.T * live
        information = (x * np.asarray(weights)[:, None]) @ x.T
        step = np.linalg.solve(np.where(both_live, information, identity), gradient[:, :, None])[:, :, 0]
        eta += step @ x
        if abs(np.vdot(step, gradient)) < settled:
            return eta, (2 * loss.value(eta, y).sum(axis=1)).tolist()
    raise np.linalg.LinAlgError("Newton's steps have not settled.")


def _for_one_group(pooled: Prepared) -> Prepared:
    """Without the column of groups, and without the table's rows, which a model must not keep alive."""
    ledger = copy.copy(pooled.ledger)
    ledger.request = replace(pooled.request, options=replace(pooled.request.options, by=None))
    ledger.survey = replace(ledger.survey, table=replace(ledger.survey.table, partitions=[]))
    return replace(pooled, request=ledger.request, ledger=ledger)


def _sums(rule: RowFilter, encoder: Encoder, division: Division, batch: Batch, *, holds: bool) -> _Sums:
    count = len(division.levels)
    codes = division.codes(batch.columns[division.column])
    kept, reasons = rule.usable_masks(batch)
    lost = {reason: np.bincount(codes[marks & (codes >= 0)], minlength=count) for reason, marks in reasons.items()}
    order = np.argsort(codes, kind="stable")
    order = order[kept[order]] if reasons else order
    rows = observed(batch.take(order), encoder.recipe)
    codes = codes[order].astype(np.intp)
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    present = codes[starts]
    extents = dict[str, Extremes]()
    totals = dict[str, np.ndarray]()
    for name, own in encoder.recipe.rules.items():
        values = rows.values[name]
        if isinstance(own, CategoryRule):
            totals[name] = np.bincount(codes * len(own.levels) + values, minlength=count * len(own.levels)).reshape(
                count, -1
            )
        else:
            extents[name] = Extremes.empty(count)
            totals[name] = np.zeros(count)
            for out, fold in (
                (extents[name].low, np.minimum),
                (extents[name].high, np.maximum),
                (totals[name], np.add),
            ):
                out[present] = fold.reduceat(values, starts)
    grams = np.zeros((count, encoder.width + 1, encoder.width + 1))
    held = []
    step = 2**21 // encoder.width
    for first in range(0, len(rows), step):
        piece = rows.take(slice(first, first + step))
        own_codes = codes[first : first + step]
        lines = np.vstack([encoder.matrix(piece).T, encoder.response(piece) - encoder.shift[-1]])
        edges = np.append(np.flatnonzero(np.diff(own_codes, prepend=-1)), len(piece)).tolist()
        parts = [lines[:, start:end] for start, end in pairwise(edges)]
        grams[own_codes[edges[:-1]]] += [part @ part.T for part in parts]
        held += [(own_codes.astype(np.int16), lines)] * holds
    return _Sums(grams, extents, totals, lost, held)
