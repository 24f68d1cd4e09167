"""The summary of its training rows that a model keeps, to compare new rows with."""

import numpy as np
from msgspec.structs import replace

from leastwise.inference.contributions import Contributions
from leastwise.inference.reasons import baseline_of
from leastwise.model.fitted import Fitted
from leastwise.model.monitoring import Reference
from leastwise.model.predict import Predictor
from leastwise.monitor.contributions import PredictedSample, robust_spread
from leastwise.prepare.prepared import Prepared
from leastwise.recipe.recipe import FEWEST_ROWS, CategoryRule, NumberRule, Rule

SAMPLE_ROWS = 1_000
QUANTILES = np.array([0.01, *np.arange(1, 10) / 10, 0.99])


def with_reference(fitted: Fitted, prepared: Prepared) -> Fitted:
    parts = Contributions(Predictor(fitted))
    recipe = fitted.recipe
    read = prepared.ledger.survey.profiles
    sample = PredictedSample.of(parts, prepared.data.sample(recipe, SAMPLE_ROWS))
    rows = sample.rows
    names = tuple(name for name, rule in recipe.rules.items() if isinstance(rule, NumberRule))
    values = np.empty((len(names), len(rows)))
    for line, name in zip(values, names):
        line[:] = np.where(rows.gaps[name], np.inf, rows.values[name]) if name in rows.gaps else rows.values[name]
    values.sort(axis=1)
    present = (values < np.inf).sum(axis=1, keepdims=True)
    quantiles = np.take_along_axis(values, (present * QUANTILES).astype(np.intp), axis=1)
    below = np.array([line.searchsorted(cuts, "right") for line, cuts in zip(values, quantiles)])
    seen = {rule.column: read[rule.column] for rule in recipe.rules.values()}
    # Contributions average 0 over all training rows, unless the fit weighted those.
    weighted = bool(recipe.weights)
    reference = Reference(
        rows=sample.effective_rows,
        numbers=names,
        quantiles=quantiles,
        shares=below.reshape(quantiles.shape) / np.maximum(present, 1),
        gaps={name: each.missing / (each.missing + each.present) for name, each in seen.items() if each.missing},
        centres=sample.contributions.mean(axis=0) * weighted,
        centred_rows=sample.effective_rows if weighted else float(prepared.data.train),
        sizes=robust_spread(sample.contributions),
        spread=float(np.linalg.norm(robust_spread(sample.contributions @ parts.membership))),
        bias=sample.residuals.sum(axis=0) / max(len(sample.residuals), 1),
        squared=float(np.square(sample.residuals).sum() / max(len(sample.residuals), 1)),
        coverage=sample.coverage,
        variance=sample.variance,
    )
    baseline = baseline_of(parts, rows, lambda most: prepared.data.sample(recipe, most))
    return replace(fitted, reference=reference, baseline=baseline)


def assumed_reference(parts: Contributions, sample: PredictedSample | None) -> Reference:
    """For a model that kept none. The spreads are those of the new rows, clipped to the ranges of training."""
    fitted = parts.predictor.fitted
    clipped = np.zeros((1, len(parts.columns)))
    if sample:
        rows = sample.rows.take(slice(None, None, len(sample.rows) // SAMPLE_ROWS + 1))
        for name, rule in fitted.recipe.rules.items():
            if isinstance(rule, NumberRule):
                rows.values[name] = rows.values[name].clip(rule.low, rule.high)
        clipped = np.nan_to_num(parts.of(rows), posinf=0.0, neginf=0.0)
    count = float(fitted.account.rows.train)
    nothing = np.empty((0, len(QUANTILES)))
    gaps = {rule.column: _most_missing(rule, parts.predictor) for rule in fitted.recipe.rules.values()}
    spread = float(np.linalg.norm(robust_spread(clipped @ parts.membership)))
    return Reference(
        count, (), nothing, nothing, gaps, 0 * clipped[0], count, robust_spread(clipped), spread, np.zeros(1), 0.0, None
    )


def _most_missing(rule: Rule, predictor: Predictor) -> float:
    """The largest share of missing values in training that agrees with what the model holds."""
    rows = predictor.fitted.account.rows
    estimates = predictor.fitted.estimates
    if isinstance(rule, CategoryRule) and rule.missing:
        return rule.shares[rule.missing]
    for term, span in zip(predictor.fitted.design.terms, predictor.encoder.spans):
        if rule.name in term.indicators:
            at = span[term.indicators.index(rule.name) - len(term.indicators)]
            return float(estimates.shift[at] + estimates.means[at])
    return min((FEWEST_ROWS - 1) / rows.train, 1.0) if rule.keeps_missing else 1 - rows.used / rows.read
