"""`analyze`, pass by pass: all of `fit` with cross-validation, then check, explain and suggest."""

import dataclasses
from functools import partial
from typing import Any

import msgspec
import numpy as np

from leastwise.checks import curvature, duplicates, evidence, influence
from leastwise.clean.recipe import NumberRule, Rows
from leastwise.core.distributions import logistic
from leastwise.core.scores import LINEAR_SLOPE
from leastwise.errors import LeastwiseError
from leastwise.explain import correlations, suggestions
from leastwise.explain.effects import effects
from leastwise.explain.importance import importance
from leastwise.explain.widened import Widened
from leastwise.inference import Estimate
from leastwise.pipeline import diagnose
from leastwise.pipeline.fit import Outcome, describe, fit_prepared, open_and_prepare
from leastwise.pipeline.prepare import prepare
from leastwise.pipeline.request import command_line, resolve
from leastwise.pipeline.runner import running
from leastwise.predict import Predictor
from leastwise.results import Analyzed, Finding, Fitted, Points, Ranking, Suggestion, by_severity
from leastwise.schema import Options

SEARCH_ROWS = 10_000


def analyze(data: Any, options: Options) -> tuple[Analyzed, list[str]]:
    """The analysis, and the files that it was read from."""
    with running(options) as runner:
        prepared = open_and_prepare(runner, data, options)
        outcome = fit_prepared(prepared, selects=True, validates=True)
        return _analyzed(outcome, describe(outcome), data), prepared.ledger.survey.table.paths


def _analyzed(outcome: Outcome, fitted: Fitted, source: Any) -> Analyzed:
    prepared, estimate, full = outcome.prepared, outcome.estimates[outcome.adopted], outcome.estimates[0]
    data, options, account = prepared.data, prepared.request.options, fitted.account
    train = account.metrics["train"] or {}
    shares, measure = importance(estimate, train["mcfadden_r2" if estimate.logistic else "r2"], options.seed)
    ranked = list(shares) + [term.name for term in full.encoder.design.terms if term.name not in shares]
    sample = data.sample(full.encoder.recipe, SEARCH_ROWS)

    names = _number_columns(full, ranked)
    inspector = diagnose.inspector_for(prepared, estimate)
    pairs = partial(correlations.pair_sums, names=names, centre=correlations.centres(sample, names))
    sums, pair_sums = data.visit("checking", full.encoder, partial(_both, inspector, pairs))
    findings, diagnostics, compared = diagnose.residual_checks(prepared, estimate, sums)

    worst = outcome.sums.get((outcome.adopted, "worst"))
    rows, extreme = diagnose.plotted_rows(prepared, estimate, sums, worst.positions if worst else np.empty(0, np.intp))
    points = diagnose.points(inspector, Predictor(fitted), rows, extreme, list(shares))
    findings += _row_checks(outcome, sums, rows, points, diagnostics)
    findings += evidence.few_rows(estimate) + evidence.overfit(account.metrics)
    findings += (
        evidence.imbalance(account.metrics["cv"] or train, account.target) if fitted.recipe.target.classes else []
    )
    findings += duplicates.duplicates(sums["prints"], data.train, sample, options.seed) if sums["prints"] else []

    suggested, notes = [], []
    if full.variance > 0 and not full.penalty and full.residual_df >= 10 and data.train >= 20:
        widened = Widened(full, sample, ranked, prepared.lowest, options.folds, options.seed)
        findings += curvature.nonlinearity(widened.bends(), len(widened.forms), full.logistic)
        suggested = _suggestions(outcome, widened)
        if len(sample) < data.train:
            notes.append(f"Curves and suggestions were sought on a sample of {len(sample):,} rows, and scored on all.")
    if estimate.logistic and len(sample) < data.train:
        notes.append(f"Marginal effects are averaged over a sample of {len(sample):,} rows.")
    account = msgspec.structs.replace(account, findings=by_severity(account.findings + findings))
    return Analyzed(
        fitted=dataclasses.replace(fitted, account=account),
        importance=shares,
        importance_measure=measure,
        correlations=correlations.correlations(pair_sums, [account.target, *names]),
        effects=effects(estimate, list(shares), sample, options.level),
        suggestions=suggested,
        diagnostics=diagnostics,
        robust=compared,
        points=points,
        histogram=diagnose.histogram(inspector, sums),
        ranking=_ranking(outcome) if fitted.recipe.target.classes else None,
        command=command_line(prepared.request, source),
        notes=notes,
    )


def _both(first: Any, second: Any, rows: Rows) -> tuple[Any, Any]:
    return first(rows), second(rows)


def _number_columns(estimate: Estimate, ranked: list[str]) -> list[str]:
    """The number columns to correlate, in the table's order. Of very many, the most important."""
    rules, terms = estimate.encoder.recipe.rules, {term.name: term for term in estimate.encoder.design.terms}
    numbers = dict.fromkeys(c for name in ranked for c in terms[name].columns if isinstance(rules.get(c), NumberRule))
    chosen = set(list(numbers)[: correlations.MOST_COLUMNS])
    return [name for name in rules if name in chosen]


def _row_checks(
    outcome: Outcome, sums: dict[str, Any], rows: Rows, points: Points, diagnostics: dict[str, Any]
) -> list[Finding]:
    """The checks that name rows, all of which are among the plotted ones."""
    estimate, model, findings = outcome.estimates[outcome.adopted], outcome.adopted, []
    if not (estimate.penalty or estimate.variance > 0):
        return []
    if points.cooks is not None and points.leverage is not None:
        diagnostics["influence"] = [
            {
                "row": int(rows.places[at]),
                "leverage": float(points.leverage[at]),
                "cooks_distance": float(points.cooks[at]),
            }
            for at in np.searchsorted(rows.positions, sums["cooks"].positions[:10])
        ]
        if len(at := np.searchsorted(rows.positions, influence.suspects(sums["cooks"], int(estimate.live.sum())))):
            findings += influence.influential(estimate, rows.take(at), points.cooks[at])
    worst = outcome.sums.get((model, "worst"))
    if worst and (
        share := evidence.fragile_share(worst, outcome.sums[model, "cv"].squared, outcome.prepared.data.train)
    ):
        at = np.searchsorted(rows.positions, worst.positions)
        places, lines = [rows.place(row) for row in at], [int(rows.places[row]) for row in at]
        findings += evidence.fragile_score(
            share, outcome.metrics[model]["cv"] or {}, places, lines, outcome.prepared.request.target
        )
    return findings


def _suggestions(outcome: Outcome, widened: Widened) -> list[Suggestion]:
    """Run each formula that the search found as the user would, so that its score is the one that they will get."""
    prepared, before = outcome.prepared, outcome.metrics[outcome.adopted]["cv"] or {}
    request, found = prepared.request, []
    for change in suggestions.search(widened):
        formula = suggestions.formula_for(change, widened, request.formula, request.available)
        try:
            changed = resolve(msgspec.structs.replace(request.options, formula=formula, features=()), request.names)
            tried = prepare(prepared.data.runner, prepared.ledger.survey, changed)
            after = (
                fit_prepared(tried, request.options.select, validates=True, robust=False).metrics[outcome.adopted]["cv"]
                or {}
            )
        except LeastwiseError:
            # A held-out row can rule a formula out, as a zero does a log.
            continue
        if message := suggestions.describe(change, widened, before, after):
            found.append(Suggestion(message, formula, after))
    return sorted(found, key=lambda suggestion: suggestion.cv[suggestions.loss_name(before)])


def _ranking(outcome: Outcome) -> Ranking:
    part = "test" if outcome.prepared.data.test else "cv"
    ranks = outcome.sums[outcome.adopted, part].ranks.ordered()
    chance = logistic(ranks.scores) if outcome.prepared.logistic else np.clip(ranks.scores / LINEAR_SLOPE + 0.5, 0, 1)
    weights = ranks.positives + ranks.negatives
    # Round thresholds for the slider, and quantiles so that rare classes keep their detail.
    quantiles = chance[np.searchsorted(np.cumsum(weights), np.linspace(0, weights.sum(), 800, endpoint=False), "right")]
    lower = np.unique(np.concatenate([np.arange(100) / 100, quantiles, [outcome.scorer.threshold]]))
    group = np.searchsorted(lower, chance, "right") - 1
    total, positives, negatives = (
        np.bincount(group, w, len(lower)) for w in (chance * weights, ranks.positives, ranks.negatives)
    )
    seen = positives + negatives > 0
    return Ranking(part, lower[seen], total[seen] / (positives + negatives)[seen], positives[seen], negatives[seen])
