"""`fit`, pass by pass: survey, prepare, sum, cut, estimate, select, score."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from leastwise.checks.dependence import aliased, tripwire
from leastwise.core.blas import blas_for
from leastwise.core.solve import solve
from leastwise.core.summary import Summary, total
from leastwise.design.encoder import Encoder
from leastwise.estimate.inference import Estimate, fit_scores
from leastwise.estimate.likelihood import fit_logistic, working_folds
from leastwise.estimate.outcome import Outcome, describe
from leastwise.estimate.penalized import fit_penalized
from leastwise.estimate.robust import robust_errors
from leastwise.estimate.scoring import Scorer, score, strict
from leastwise.estimate.selection import Selected, select
from leastwise.model.results import Finding, Fitted, Metrics
from leastwise.options import Options
from leastwise.passes.runner import Runner
from leastwise.passes.start import running
from leastwise.prepare.cuts import Folded
from leastwise.prepare.prepared import Prepared, prepare
from leastwise.prepare.request import resolve
from leastwise.prepare.summing import least_squares, sum_rows
from leastwise.prepare.survey import survey
from leastwise.sources.frames import is_pair
from leastwise.sources.table import Table

_FOLD_DIGITS = 7


def fit(data: Any, options: Options) -> tuple[Fitted, list[str]]:
    """The model, and the files that it was read from."""
    with running(options) as runner:
        prepared = open_and_prepare(runner, data, options)
        with blas_for(prepared.data.train, prepared.design.width):
            return describe(fit_prepared(prepared, selects=options.select)), prepared.ledger.survey.table.paths


def open_and_prepare(runner: Runner, data: Any, options: Options) -> Prepared:
    table = runner.open(data)
    request = resolve(_with_target(options, data, table), list(table.head))
    return prepare(runner, survey(runner, table, request), request)


def _with_target(options: Options, data: Any, table: Table) -> Options:
    """With X and y, the target is y unless a formula says how to use it."""
    implied = is_pair(data) and options.target is None and options.formula is None
    return msgspec.structs.replace(options, target=list(table.head)[-1]) if implied else options


def fit_prepared(prepared: Prepared, selects: bool, validates: bool = False, robust: bool = True) -> Outcome:
    """Estimate and score. With `validates` the scores include cross-validation, of the selection too."""
    options, data = prepared.request.options, prepared.data
    # A logistic model's folds are folded later, with the weights of its converged fit.
    by_folds = (validates or options.strength is None) if options.penalty else (validates and not prepared.logistic)
    folded = sum_rows(prepared, options.folds if by_folds else 1)
    encoder, selected = folded.encoder, None

    if options.penalty:
        full, fold_betas = fit_penalized(data, folded, options, prepared.logistic, validates)
        models = [(full, np.column_stack([full.beta, fold_betas] if validates else [full.beta]))]
    else:
        full = _estimated(prepared, folded, None, robust)
        trainings = _trainings(prepared, folded, full) if validates else []
        in_folds = [_filled(encoder, each, solve(each, encoder.allowed, _FOLD_DIGITS).beta) for each in trainings]
        models = [(full, np.column_stack([full.beta, *in_folds]))]
        if selects:
            selected = _selected(full, full.summary, options)
            simple, beta = _simplified(prepared, folded, full, selected, robust)
            in_folds = [_filled(encoder, each, _selected(full, each, options).beta) for each in trainings]
            models.append((simple, np.column_stack([beta, *in_folds])))

    estimates, betas = zip(*models)
    scorer = Scorer(encoder, np.stack(betas, axis=1), prepared.logistic, options.threshold, options.seed)
    needs_rows = validates or encoder.design.logged or prepared.recipe.target.classes is not None
    scorer, sums = score(data, scorer, needs_rows)
    metrics = [_metrics(prepared, estimate, scorer, sums, index) for index, estimate in enumerate(estimates)]
    return Outcome(prepared, list(estimates), metrics, selected, scorer, sums)


def _trainings(prepared: Prepared, folded: Folded, full: Estimate) -> list[Summary]:
    """For each fold, the summary of all the others."""
    folds = working_folds(prepared.data, full, prepared.request.options.folds) if full.logistic else folded.folds
    return [total(folds, [fold]) for fold in range(len(folds))]


def _selected(full: Estimate, summary: Summary, options: Options) -> Selected:
    null_deviance = full.total * summary.rows / full.plain.rows if full.logistic else None
    return select(summary, full.encoder, options, options.keep, null_deviance)


def _simplified(
    prepared: Prepared, folded: Folded, full: Estimate, selected: Selected, robust: bool
) -> tuple[Estimate, np.ndarray]:
    """The model of the terms that selection kept, and its coefficients in the full model's columns."""
    if not selected.steps:
        return full, full.beta
    terms = [full.encoder.design.terms[index] for index in selected.kept]
    columns, beta = full.encoder.restricted(terms)[1], np.zeros(full.encoder.width)
    simple = _estimated(prepared, folded.restricted(terms), selected.beta[columns], robust)
    beta[columns] = simple.beta
    return simple, beta


def _estimated(prepared: Prepared, folded: Folded, start: np.ndarray | None, robust: bool) -> Estimate:
    encoder, plain, options = folded.encoder, folded.summary, prepared.request.options
    linear = least_squares(folded)
    if prepared.logistic:
        estimate = fit_logistic(prepared.data, encoder, plain, linear, start)
    else:
        estimate = Estimate(encoder, plain, plain, linear.beta, linear.theta, "least squares", linear)
    # The classical errors of a straight line through 0s and 1s are always wrong.
    kind = options.se or ("hc3" if encoder.recipe.target.classes and not prepared.logistic else "classical")
    errors = estimate.classical()
    findings: list[Finding] = []
    if robust and (kind != "classical" or prepared.clusters) and estimate.residual_df > 0 and estimate.variance > 0:
        errors, findings = robust_errors(prepared.data, estimate, kind, prepared.clusters)
    findings = [*estimate.findings, *aliased(encoder, plain, linear), *findings]
    return replace(estimate, errors=errors, findings=findings, tripwire=tripwire(plain, linear))


def _filled(encoder: Encoder, training: Summary, beta: np.ndarray) -> np.ndarray:
    """A fold's coefficients, in which a level that it never saw has the average effect, as in prediction."""
    beta, seen = beta.copy(), training.gram[0]
    for term, span in zip(encoder.design.terms, encoder.spans):
        if len(term.variables) == 1 and span[0] not in encoder.layout.dense and not seen[span].all():
            beta[span[seen[span] == 0]] = seen[span] @ beta[span] / training.weight
    return beta


def _metrics(prepared: Prepared, estimate: Estimate, scorer: Scorer, sums: dict[Any, Any], model: int) -> Metrics:
    metrics: Metrics = {"train": None, "test": None}
    metrics |= {part: scorer.scores(sums[model, part]) for part in ("train", "test", "cv") if (model, part) in sums}
    seen = metrics["train"] or {}
    extra = {"r2_target": seen["r2"]} if estimate.encoder.design.logged else {}
    metrics["train"] = seen | strict(fit_scores(estimate, prepared.log_weights)) | extra
    return metrics
