"""Run a suggested formula on the whole table."""

import msgspec

from leastwise.core.scores import Scores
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
    """Findings of nonlinearity, and the formulas that the whole table bears out, the best first."""
    if not seen:
        return [], []
    request, before, found = outcome.prepared.request, outcome.scored("cv").scores(), []
    for change in suggestions.changes(outcome, *seen):
        formula = suggestions.formula_for(change, request.formula, request.available)
        after = _cross_validated(outcome, formula)
        if after and suggestions.saving(before, after) > 0.75 * outcome.prepared.family.least_gain:
            found.append(Suggestion(suggestions.describe(change, before, after), formula, after))
    return suggestions.nonlinearity(*seen), sorted(found, key=lambda each: -suggestions.saving(before, each.cv))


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
