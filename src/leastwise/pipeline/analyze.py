"""`analyze`, pass by pass: all of `fit` with cross-validation, then check, explain and suggest."""

import dataclasses
from functools import partial
from typing import Any

import msgspec
import numpy as np

from leastwise.checks import inspection as diagnose
from leastwise.clean.recipe import NumberRule, Rows
from leastwise.core.blas import blas_for
from leastwise.core.distributions import logistic
from leastwise.core.scores import LINEAR_SLOPE
from leastwise.estimate.inference import Estimate
from leastwise.estimate.outcome import Outcome, describe
from leastwise.explain import correlations
from leastwise.explain.effects import effects
from leastwise.explain.importance import importance
from leastwise.model.predict import Predictor
from leastwise.model.results import Analyzed, Fitted, Ranking, by_severity
from leastwise.options import Options
from leastwise.passes.start import running
from leastwise.pipeline.fit import fit_prepared, open_and_prepare
from leastwise.pipeline.suggest import seek
from leastwise.prepare.request import command_line

SEARCH_ROWS = 10_000


def analyze(data: Any, options: Options) -> tuple[Analyzed, list[str]]:
    """The analysis, and the files that it was read from."""
    with running(options) as runner:
        prepared = open_and_prepare(runner, data, options)
        with blas_for(prepared.data.train, prepared.design.width):
            outcome = fit_prepared(prepared, selects=True, validates=True)
            return _analyzed(outcome, describe(outcome), data), prepared.ledger.survey.table.paths


def _analyzed(outcome: Outcome, fitted: Fitted, source: Any) -> Analyzed:
    prepared, estimate, full = outcome.prepared, outcome.estimates[outcome.adopted], outcome.estimates[0]
    data, options, account = prepared.data, prepared.request.options, fitted.account
    explained = (account.metrics["train"] or {})["mcfadden_r2" if estimate.logistic else "r2"]
    shares, measure = importance(estimate, explained or 0.0, options.seed)
    ranked = [*shares, *(term.name for term in full.encoder.design.terms if term.name not in shares)]
    sample = data.sample(full.encoder.recipe, SEARCH_ROWS)

    names, notes = _number_columns(full, ranked)
    inspector = diagnose.Inspector.of(prepared, estimate)
    pairs = partial(correlations.pair_sums, names=names, centre=correlations.centres(sample, names))
    sums, pair_sums = data.visit("checking", full.encoder, partial(_both, inspector, pairs))
    plotted, extreme = diagnose.plotted_rows(outcome, sums)
    checked = diagnose.check(outcome, inspector, sums, plotted, sample)
    curves, suggestions, search_notes = seek(outcome, sample, ranked)

    if estimate.logistic and len(sample) < data.train:
        notes.append(f"Marginal effects are averaged over a sample of {len(sample):,} rows.")
    account = msgspec.structs.replace(account, findings=by_severity(account.findings + checked.findings + curves))
    return Analyzed(
        fitted=dataclasses.replace(fitted, account=account),
        importance=shares,
        importance_measure=measure,
        correlations=correlations.correlations(pair_sums, [account.target, *names]),
        effects=effects(estimate, list(shares), sample, options.level),
        suggestions=suggestions,
        diagnostics=checked.diagnostics,
        robust=checked.compared,
        points=diagnose.points(inspector, Predictor(fitted), plotted, extreme, list(shares)),
        histogram=(inspector.edges, sums["histogram"]),
        ranking=_ranking(outcome) if fitted.recipe.target.classes else None,
        command=command_line(prepared.request, source),
        notes=search_notes + notes,
    )


def _both(first: Any, second: Any, rows: Rows) -> tuple[Any, Any]:
    return first(rows), second(rows)


def _number_columns(estimate: Estimate, ranked: list[str]) -> tuple[list[str], list[str]]:
    """The number columns to correlate, in the table's order. Of very many, the most important, with a note."""
    rules, terms = estimate.encoder.recipe.rules, {term.name: term for term in estimate.encoder.design.terms}
    columns = dict.fromkeys(column for name in ranked for column in terms[name].columns)
    numbers = [column for column in columns if isinstance(rules.get(column), NumberRule)]
    chosen, notes = set(numbers[: correlations.MOST_COLUMNS]), []
    if len(chosen) < len(numbers):
        notes.append(f"Correlations cover the {len(chosen)} most important of {len(numbers):,} number columns.")
    return [name for name in rules if name in chosen], notes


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
