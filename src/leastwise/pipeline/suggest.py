"""Look for curves and better formulas on a sample, then run each formula on the whole table."""

import msgspec

from leastwise.checks.curvature import nonlinearity
from leastwise.clean.recipe import Rows
from leastwise.core.scores import Scores
from leastwise.errors import LeastwiseError
from leastwise.estimate.outcome import Outcome
from leastwise.explain import suggestions
from leastwise.explain.bends import bends
from leastwise.explain.candidates import propose
from leastwise.explain.search import search
from leastwise.explain.widened import Widened
from leastwise.model.analysis import Suggestion
from leastwise.model.results import Finding
from leastwise.pipeline.fit import train
from leastwise.prepare.prepared import prepare
from leastwise.prepare.request import resolve

_FEWEST_ROWS, _FEWEST_SPARE_ROWS = 20, 10


def seek(outcome: Outcome, sample: Rows, ranked: list[str]) -> tuple[list[Finding], list[Suggestion], list[str]]:
    """Findings of nonlinearity, suggestions with the best first, and notes on how they were sought."""
    prepared, full = outcome.prepared, outcome.full
    options = prepared.request.options
    if full.penalty:
        return [], [], ["Curves and suggestions are not sought for a penalized model."]
    if full.residual_df < _FEWEST_SPARE_ROWS or prepared.data.train < _FEWEST_ROWS:
        return [], [], ["There are too few rows to seek curves and suggestions."]
    if not full.variance > 0:
        return [], [], []
    candidates = propose(full, sample, ranked, prepared.lowest)
    widened = Widened(full, candidates, options.folds, options.seed)
    notes = []
    if len(sample) < prepared.data.train:
        notes.append(f"Curves and suggestions were sought on a sample of {len(sample):,} rows, and scored on all.")
    return nonlinearity(bends(widened), full.family.notable_bend), _confirmed(outcome, widened), notes


def _confirmed(outcome: Outcome, widened: Widened) -> list[Suggestion]:
    request, before = outcome.prepared.request, outcome.metrics[outcome.adopted]["cv"] or {}
    found = []
    for change in search(widened):
        formula = suggestions.formula_for(change, widened.candidates, request.formula, request.available)
        after = _cross_validated(outcome, formula)
        if after and suggestions.is_borne_out(before, after, widened.family.least_gain):
            found.append(Suggestion(suggestions.describe(change, widened.candidates, before, after), formula, after))
    return sorted(found, key=lambda suggestion: suggestion.cv[suggestions.loss_name(before)])


def _cross_validated(outcome: Outcome, formula: str) -> Scores | None:
    """Run a formula as the user would, so that its score is the one that they will get."""
    prepared, request = outcome.prepared, outcome.prepared.request
    try:
        changed = resolve(msgspec.structs.replace(request.options, formula=formula, features=()), request.names)
        tried = prepare(prepared.data.runner, prepared.ledger.survey, changed)
        models = train(tried, folds=request.options.folds, selects=request.options.select)
        return Outcome.of(tried, models).scored("cv").scores()
    except LeastwiseError:
        # A held-out row can rule a formula out, as a zero does a log.
        return None
