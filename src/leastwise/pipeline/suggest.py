"""Run a suggested formula on the whole table."""

import msgspec

from leastwise.errors import LeastwiseError
from leastwise.estimate.outcome import Outcome
from leastwise.explain import suggestions
from leastwise.model.analysis import Suggestion
from leastwise.model.results import Finding
from leastwise.pipeline.fit import train
from leastwise.pipeline.shape import Seen
from leastwise.prepare.prepared import prepare
from leastwise.prepare.request import resolve


def suggest(outcome: Outcome, seen: Seen | None) -> tuple[list[Finding], list[Suggestion]]:
    """Findings of nonlinearity, and a formula that is run as the user would, so that its score is the one they get."""
    if not seen:
        return [], []
    prepared, request, findings = outcome.prepared, outcome.prepared.request, suggestions.nonlinearity(*seen)
    if not (change := suggestions.change_for(outcome, *seen)):
        return findings, []
    formula = suggestions.formula_for(change, request.formula, request.available)
    try:
        changed = resolve(msgspec.structs.replace(request.options, formula=formula, features=()), request.names)
        tried = prepare(prepared.data.runner, prepared.ledger.survey, changed)
        models = train(tried, folds=request.options.folds, selects=request.options.select)
    except LeastwiseError:
        # A held-out row can rule a formula out, as a zero does a log.
        return findings, []
    before, after = outcome.scored("cv").scores(), Outcome.of(tried, models).scored("cv").scores()
    if suggestions.saving(before, after) < 0.75 * prepared.family.least_gain:
        return findings, []
    return findings, [Suggestion(suggestions.describe(change, before, after), formula, after)]
