"""The list of checks, and the one pass that serves them all."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from leastwise.checks.check import EXTREME_ROWS, Case, Check, Inspected, Inspector, Verdict
from leastwise.checks.classes import ProportionalOdds, UnpredictedClasses
from leastwise.checks.counts import ExcessZeros, ExtraBinomialVariation, Overdispersion
from leastwise.checks.duplicates import Duplicates
from leastwise.checks.evidence import Ceiling, FewRows, FragileScore, Imbalance, Overfit
from leastwise.checks.heteroskedasticity import Heteroskedasticity
from leastwise.checks.impossible import Impossible
from leastwise.checks.influence import Influence
from leastwise.checks.persistence import InTime
from leastwise.checks.residuals import Autocorrelation, Normality
from leastwise.fitting.fit import Fit
from leastwise.language import _
from leastwise.linalg.merging import Largest
from leastwise.model.results import Finding
from leastwise.recipe.recipe import Rows
from leastwise.records import Record
from leastwise.terms.design import Design
from leastwise.wording import argument

T = TypeVar("T")
CHECKS: list[Check[Any]] = [
    Impossible(),
    Normality(),
    Autocorrelation(),
    InTime(),
    Heteroskedasticity(),
    Influence(),
    FragileScore(),
    FewRows(),
    Overfit(),
    Ceiling(),
    Imbalance(),
    Duplicates(),
    Overdispersion(),
    ExtraBinomialVariation(),
    ExcessZeros(),
    ProportionalOdds(),
    UnpredictedClasses(),
]
PLOTTED_ROWS = 2_000
_TRACE_TOLERANCE = 0.05


class Inspection(Record, frozen=True):
    """`plotted` is a sample of the training rows with the extreme ones, and `extreme` marks those added for that."""

    verdict: Verdict
    plotted: Inspected
    extreme: np.ndarray
    histogram: tuple[np.ndarray, np.ndarray]
    sought: list[str]


def inspect(fit: Fit, sample: Rows, beside: Callable[[Rows], T]) -> tuple[Inspection, T]:
    """Check the adopted model. `beside` is other work for the same pass, whose result is returned too."""
    data = fit.prepared.data
    inspector = _with_sound_leverage(Inspector.of(fit), fit, sample)
    edges = np.linspace(-6, 6, 61) * _residual_unit(fit, inspector)
    sums, counts, misses, other = data.grouped(filter(None, [inspector.cells])).reduce(
        "checking", fit.full.estimate.encoder, partial(_sums, inspector, edges, beside)
    )
    suited = [(check, own) for check, own in zip(CHECKS, sums) if own is not None]

    recipe = fit.estimate.encoder.recipe
    usual = data.sample_positions(PLOTTED_ROWS)
    extremes = [misses, *(largest for check, own in suited for largest in check.extremes(fit, own))]
    shown = None if usual is None else np.unique(np.concatenate([usual, *(each.positions for each in extremes)]))
    plotted = data.pick(recipe, shown)
    added = np.zeros(len(plotted), bool) if usual is None else ~np.isin(plotted.positions, usual)

    case = Case(fit, inspector, sample, plotted)
    verdict = sum((check.judge(case, own) for check, own in suited), Verdict())
    verdict = replace(verdict, findings=[_for_mixed(each, fit.estimate.encoder.design) for each in verdict.findings])
    sought = [] if case.is_exact else [_(check.seeks) for check, _ignored in suited if check.seeks]
    return Inspection(verdict, Inspected(inspector, plotted), added, (edges, counts), sought), other


def _with_sound_leverage(inspector: Inspector, fit: Fit, sample: Rows) -> Inspector:
    """A wide additive model's covariance is approximate. Its leverages count if they add up to its effective df."""
    if not fit.estimate.is_shrunk or (leverage := Inspected(inspector, sample).leverage) is None:
        return inspector
    trace = np.average(leverage, weights=sample.repeats) * fit.estimate.data_gram.rows
    if abs(trace - inspector.rank) <= _TRACE_TOLERANCE * inspector.rank:
        return inspector
    return replace(inspector, maker=replace(inspector.maker, whitener=None))


def _for_mixed(finding: Finding, design: Design) -> Finding:
    """A mixed model refuses the robust and clustered errors that these findings would recommend.

    A curved one allows for uneven errors of itself.
    """
    is_refused = finding.code == "autocorrelation" or (
        finding.code == "heteroskedasticity" and design.shape != "curved"
    )
    if not (design.random and is_refused):
        return finding
    remedy = _(
        "A mixed model cannot allow for that. Compare its standard errors with those of a model that has no "
        "random effects, and {options}.",
        options=f"--cluster {argument(design.random[0].name)}",
    )
    return replace(finding, remedy=remedy)


def _residual_unit(fit: Fit, inspector: Inspector) -> float:
    if fit.estimate.family.fixed_weights:
        return inspector.sigma
    return (fit.metrics["train"] or {}).get("rmse") or 1 / 6


def _sums(
    inspector: Inspector, edges: np.ndarray, beside: Callable[[Rows], T], rows: Rows
) -> tuple[tuple[object, ...], np.ndarray, Largest, T]:
    """Each check's sums; the residuals' histogram, whose end bins take all beyond them; and the largest ones."""
    seen = Inspected(inspector, rows)
    bins = np.clip((seen.view.residuals - edges[0]) / (edges[1] - edges[0]), 0, len(edges) - 2)
    counts = np.bincount(bins.astype(np.intp), rows.counts, len(edges) - 1)
    misses = Largest.of(np.abs(seen.scaled), rows.positions, EXTREME_ROWS)
    return tuple(check.sums(seen) for check in CHECKS), counts, misses, beside(rows)
