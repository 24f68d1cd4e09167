"""`fit`, pass by pass: survey, prepare, sum, cut, estimate, select, score."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from leastwise.checks.dependence import aliased, collinearity
from leastwise.clean.recipe import Rows
from leastwise.core.solve import WANTED_DIGITS, solve
from leastwise.core.summary import Summary, total
from leastwise.design.encoder import Encoder
from leastwise.errors import LeastwiseError
from leastwise.inference import Estimate, coefficients, finite, fit_scores, term_tests
from leastwise.pipeline.cuts import Summed, cut
from leastwise.pipeline.likelihood import fit_logistic, working_folds
from leastwise.pipeline.penalized import fit_penalized
from leastwise.pipeline.prepare import Prepared, prepare
from leastwise.pipeline.request import resolve
from leastwise.pipeline.robust import robust_errors
from leastwise.pipeline.runner import Runner, running
from leastwise.pipeline.scoring import Scorer, score, strict
from leastwise.pipeline.survey import survey
from leastwise.results import Account, Candidate, Estimates, Finding, Fitted, Inference, Metrics, Selection, by_severity
from leastwise.schema import Options
from leastwise.selection import MAX_VIF, Selected, select
from leastwise.sources.frames import is_pair
from leastwise.sources.table import Table
from leastwise.wording import counted, number, quoted

SAMPLE_ROWS = 1_000
# Up to this many cells, extended precision costs less than deciding whether it is needed.
_SMALL_CELLS = 3_000
_FOLD_DIGITS = 7


@dataclass(frozen=True)
class Outcome:
    """The full model and, after selection, the simplified one. `sums` are the scoring pass's, by model and part."""

    prepared: Prepared
    estimates: list[Estimate]
    metrics: list[Metrics]
    selected: Selected | None
    scorer: Scorer
    sums: dict[tuple[int, str], Any]

    @property
    def adopted(self) -> int:
        return int(self.prepared.request.options.select)


def fit(data: Any, options: Options) -> tuple[Fitted, list[str]]:
    """The model, and the files that it was read from."""
    with running(options) as runner:
        prepared = open_and_prepare(runner, data, options)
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
    by_folds = (validates and not prepared.logistic) or (options.penalty and (validates or options.strength is None))
    summed = _summed(prepared, options.folds if by_folds else 1)
    encoder, selected = summed.encoder, None

    if options.penalty:
        full, fold_betas = fit_penalized(data, summed, options, prepared.logistic, validates)
        estimates, betas = [full], [np.column_stack([full.beta, *([fold_betas] if validates else [])])]
    else:
        full = _estimated(prepared, summed, None, robust)
        folds = () if not validates else working_folds(data, full, options.folds) if full.logistic else summed.folds
        trainings = [total(folds, [fold]) for fold in range(len(folds))]
        fits = [solve(training, encoder.allowed, _FOLD_DIGITS) for training in trainings]
        estimates = [full]
        betas = [np.column_stack([full.beta, *(_filled(encoder, t, f.beta) for t, f in zip(trainings, fits))])]
        if selects:
            null = full.total if full.logistic else None
            selected = select(full.summary, encoder, options, options.keep, null)
            terms = [encoder.design.terms[index] for index in selected.kept]
            columns = encoder.restricted(terms)[1]
            simple = (
                _estimated(prepared, summed.restricted(terms), selected.beta[columns], robust)
                if selected.steps
                else full
            )
            beta = np.zeros(encoder.width)
            beta[columns] = simple.beta
            inner = [
                select(t, encoder, options, options.keep, null and null * t.rows / full.plain.rows).beta
                for t in trainings
            ]
            estimates.append(simple)
            betas.append(np.column_stack([beta, *(_filled(encoder, t, b) for t, b in zip(trainings, inner))]))

    scorer = Scorer(encoder, np.stack(betas, axis=1), prepared.logistic, options.threshold, options.seed)
    needs_rows = validates or encoder.design.logged or prepared.recipe.target.classes is not None
    scorer, sums = score(data, scorer, needs_rows)
    metrics = [_metrics(prepared, estimate, scorer, sums, index) for index, estimate in enumerate(estimates)]
    return Outcome(prepared, estimates, metrics, selected, scorer, sums)


def _summed(prepared: Prepared, folds: int) -> Summed:
    """The summaries of the columns that stay, in as much precision as they need."""
    data, options = prepared.data, prepared.request.options
    encoder = Encoder(prepared.design, prepared.recipe)
    sample = data.sample(prepared.recipe, SAMPLE_ROWS)
    if not options.penalty and not options.counts and not prepared.request.automatic:
        _require_rows(encoder, data.train)
    encoder.shift = _shift(encoder, sample, prepared.logistic)
    small = data.train * encoder.width <= _SMALL_CELLS and not options.penalty
    summed = cut(prepared, Summed(encoder, data.summaries(encoder, folds, small)), sample)
    if options.penalty:
        return summed
    _require_rows(summed.encoder, summed.summary.rows)
    if not small and solve(summed.summary, summed.encoder.allowed).digits < WANTED_DIGITS:
        return Summed(summed.encoder, data.summaries(summed.encoder, folds, wide=True))
    return summed


def _require_rows(encoder: Encoder, rows: float) -> None:
    count = int(encoder.allowed.sum())
    if rows < count:
        raise LeastwiseError(
            f"There are fewer rows than coefficients: {counted(rows, 'training row')} for {count:,}.",
            "Name fewer columns with --features, or use --penalty ridge or --penalty lasso, which need no more rows.",
        )


def _shift(encoder: Encoder, sample: Rows, logistic: bool) -> np.ndarray:
    """A middling value of each dense column. Sums about it stay small, and merge as they are."""
    shift = np.zeros(encoder.width + 1)
    if encoder.design.intercept:
        values = encoder.with_target(sample.take(slice(None, None, len(sample) // 100 + 1))).values
        shift[np.append(encoder.layout.dense, -1)] = np.sort(values, axis=1)[:, values.shape[1] // 2]
        shift[0], shift[-1] = 0.0, 0.0 if logistic else shift[-1]
    return shift


def _estimated(prepared: Prepared, summed: Summed, start: np.ndarray | None, robust: bool) -> Estimate:
    encoder, plain, options = summed.encoder, summed.summary, prepared.request.options
    linear = solve(plain, encoder.allowed, WANTED_DIGITS if plain.rows * encoder.width > _SMALL_CELLS else 16)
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
    return replace(estimate, errors=errors, findings=[*estimate.findings, *aliased(encoder, plain, linear), *findings])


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


def describe(outcome: Outcome) -> Fitted:
    """The adopted model, with the account of how it came about."""
    prepared, estimate = outcome.prepared, outcome.estimates[outcome.adopted]
    options, encoder, errors = prepared.request.options, estimate.encoder, estimate.errors
    tables = [coefficients(each, options.level) for each in outcome.estimates]
    selection = None
    if outcome.selected:
        kept = [term.name for term in outcome.estimates[1].encoder.design.terms]
        selection = Selection(outcome.selected.steps, kept, *map(Candidate, outcome.metrics, tables))
    used = {column for term in encoder.design.terms for column in term.columns}
    for term in outcome.estimates[0].encoder.design.terms if outcome.adopted else ():
        for column in set(term.columns) - used:
            prepared.ledger.leave_out(column, "selection dropped it")
    columns, findings = prepared.ledger.close(used)
    findings += estimate.findings + (collinearity(estimate, options.max_vif or MAX_VIF) if selection else [])

    exact = estimate.solution is not None and not estimate.logistic and estimate.solution.rss == 0
    precision: Any = "double" if estimate.summary.low is None else "extended"
    kind, df = (errors.kind, errors.df) if errors else (None, None)
    inference = Inference(estimate.method, kind, options.level, df, prepared.clusters, options.select, precision, exact)
    smearing = 1.0 if outcome.scorer.smearing is None else float(outcome.scorer.smearing[outcome.adopted, 0])
    classes = encoder.recipe.target.classes
    account = Account(
        target=prepared.request.target,
        family="logistic" if estimate.logistic else "linear",
        positive=classes[1] if classes else None,
        formula=encoder.design.formula,
        source=prepared.ledger.survey.source,
        rows=prepared.rows,
        columns=columns,
        coefficients=tables[outcome.adopted],
        terms=term_tests(estimate),
        metrics=outcome.metrics[outcome.adopted],
        findings=by_severity(findings),
        selection=selection,
        inference=inference,
        penalty=estimate.penalty,
        notes=_notes(estimate, inference, smearing),
    )
    sigma = None if estimate.logistic else finite(estimate.variance**0.5)
    factor = errors.factor if errors and estimate.residual_df > 0 else None
    estimates = Estimates(
        encoder.shift[:-1], estimate.beta, estimate.plain.means[:-1], factor, sigma, smearing, options.threshold
    )
    return Fitted(encoder.recipe, encoder.design, estimates, account)


def _notes(estimate: Estimate, inference: Inference, smearing: float) -> list[str]:
    design, target, penalty = estimate.encoder.design, estimate.encoder.recipe.target, estimate.penalty
    notes = []
    if inference.method == "firth":
        notes.append("This is Firth's fit, since ordinary logistic coefficients would be infinite.")
    if inference.exact_fit:
        notes.append("The fit is exact: what remains is within the rounding of the data, so there are no tests.")
    if inference.after_selection:
        notes.append("The p-values and intervals come after selection on the same rows, so they look too sure.")
    if not design.intercept and not estimate.logistic:
        notes.append("Without an intercept R² is uncentred, as in R, and the centred one stands beside it.")
    if design.logged:
        notes.append(
            f"Predictions are means in the units of {quoted(target.column)}, not medians: they are transformed back "
            f"with Duan's smearing factor, {number(smearing, 4)}. The training R² is on the log scale."
        )
    if penalty:
        chosen = "given" if penalty.chosen_by == "user" else "chosen by cross-validation"
        notes.append(
            f"The {penalty.kind} penalty has strength {number(penalty.strength)}, {chosen}. It pulls coefficients "
            "towards zero, so the usual p-values and intervals would be wrong, and there are none."
        )
    return notes
