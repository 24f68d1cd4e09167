"""`analyze`, step by step: fit the candidates, choose one, check it and explain it."""

from typing import Any

from msgspec.structs import replace

from leastwise.checks.inspection import inspect
from leastwise.command_line import command_line
from leastwise.fitting.additive.lack_of_fit import LackOfFitTests
from leastwise.fitting.fit import Fit
from leastwise.fitting.mixed.estimator import unit_confounding
from leastwise.inference.account import describe
from leastwise.inference.correlations import Correlator
from leastwise.inference.effects.partial_dependence import partial_dependence
from leastwise.inference.folds import out_of_fold
from leastwise.inference.importance import importance
from leastwise.inference.points import examples, points, ranking, yardstick
from leastwise.inference.residuals import misses
from leastwise.inference.suggestions import curve_gain
from leastwise.language import _
from leastwise.model.analysis import Analyzed
from leastwise.model.decisions import Decisions, required
from leastwise.model.fitted import Fitted
from leastwise.model.predict import Predictor
from leastwise.model.results import Finding, by_severity
from leastwise.monitor.reference import with_reference
from leastwise.options import Options
from leastwise.pipeline import apply
from leastwise.pipeline.fit import compared, preparing
from leastwise.pipeline.related_errors import related_errors
from leastwise.pipeline.shape import SAMPLE_ROWS, wanted
from leastwise.pipeline.suggest import suggest
from leastwise.pipeline.time import with_time
from leastwise.prepare.survey.unused import with_unused
from leastwise.recipe.recipe import Rows
from leastwise.report.sentences.curves import effect_of
from leastwise.report.sentences.effects import averaged_rows, effects
from leastwise.stats.class_scores import MulticlassSums
from leastwise.stats.scores import BinarySums

BLANK_TARGETS = 10


def analyze(data: Any, options: Options, out: Any = None) -> tuple[Analyzed, list[str]]:
    """The analysis, and the files that it was read from. The table with its predictions is written to `out`."""
    with preparing(data, options, with_unused) as prepared:
        choice = compared(prepared, wanted(prepared, "auto"))
        analyzed = with_time(_explained(*choice), choice.adopted, choice.straight)
        fitted = _with_findings(analyzed.fitted, related_errors(analyzed.fitted, prepared))
        analyzed = replace(
            analyzed,
            fitted=with_reference(fitted, prepared),
            straight=analyzed.straight and with_reference(analyzed.straight, prepared),
            examples=examples(analyzed.fitted, prepared.data),
            named=not prepared.request.automatic,
            command=command_line(prepared.request.options, data),
            shared_command=command_line(prepared.request.options, data, shared=True),
        )
        table = prepared.ledger.survey.table
        predictor = Predictor(analyzed.fitted)
        if out is not None:
            apply.predict_to(predictor, table, out, options, options.level, explain=False)
        has_blanks = prepared.rows.dropped.get(f"missing {prepared.request.target}") and not options.where
        if has_blanks and options.scheduler is None and options.client is None:
            analyzed = replace(analyzed, blank_targets=apply.without_target(predictor, table, options, BLANK_TARGETS))
        return replace(analyzed, header=tuple(table.head)), table.paths


def _explained(fit: Fit, straight: Fit, sample: Rows, tests: LackOfFitTests | None) -> Analyzed:
    """Of the adopted `fit`. Correlations, suggestions and HC3 errors belong to the `straight` one, which may be it."""
    data = fit.prepared.data
    options = fit.prepared.request.options
    shares, measure = importance(straight, sample)
    terms = straight.full.estimate.terms
    ranked = [*shares, *(term.name for term in terms if term.name not in shares)]
    correlator = Correlator(straight.full.estimate.encoder, ranked, sample)
    inspection, pair_sums = inspect(straight, sample, correlator.sums)
    robust = inspection.verdict.compared
    bends, suggestions = suggest(straight, tests, sample)
    fitted = lines = _with_findings(describe(straight), inspection.verdict.findings + bends)
    notes = correlator.notes
    if suggestions and len(sample) < data.train:
        notes.append(
            _("Suggestions were sought on a sample of {rows} rows, and scored on all.", rows=f"{len(sample):,}")
        )

    if fit is straight:
        averaged = data.sample(straight.full.estimate.encoder.recipe.saved, min(averaged_rows(fitted), SAMPLE_ROWS))
        if fitted.family.averages_effects and len(averaged) < data.train:
            notes.append(_("Marginal effects are averaged over a sample of {rows} rows.", rows=f"{len(averaged):,}"))
        said, series = effects(fitted, list(shares), averaged)
    else:
        sample = data.sample(fit.estimate.encoder.recipe.saved, SAMPLE_ROWS)
        shares, measure = importance(fit, sample)
        inspection = inspect(fit, sample, len)[0]
        fitted = _with_findings(describe(fit), inspection.verdict.findings + unit_confounding(straight.full.estimate))
        notes.insert(0, curve_gain(lines, fitted))
        series = partial_dependence(fitted, dict.fromkeys(shares, ()), data.sample(fitted.recipe, SAMPLE_ROWS))
        said = [effect_of(each, fitted) for each in series]

    plotted = points(inspection, fitted, data, list(shares))
    calls = fit.scores["cv"].sums
    decisions = Decisions(fitted.family, calls) if isinstance(calls, BinarySums) else None
    return Analyzed(
        fitted=fitted,
        straight=None if fit is straight else lines,
        importance=shares,
        importance_measure=measure,
        correlations=correlator.correlations(pair_sums),
        effects=said,
        series=series,
        suggestions=suggestions,
        diagnostics=inspection.verdict.diagnostics,
        robust=robust,
        points=plotted,
        yardstick=yardstick(sample),
        histogram=inspection.histogram,
        ranking=ranking(fit),
        notes=notes,
        sought=inspection.sought,
        misses=misses(plotted, fitted.family),
        out_of_fold=out_of_fold(fit),
        decisions=decisions,
        choices=calls if isinstance(calls, MulticlassSums) else None,
        threshold=required(decisions).threshold(*options.costs) if options.costs else None,
    )


def _with_findings(fitted: Fitted, more: list[Finding]) -> Fitted:
    return replace(fitted, account=replace(fitted.account, findings=by_severity(fitted.account.findings + more)))
