"""Run a suggested formula on the whole table."""

from msgspec.structs import replace

from leastwise.checks.nonlinearity import additions, nonlinearity
from leastwise.errors import LeastwiseError
from leastwise.fitting.additive.lack_of_fit import LackOfFitTests
from leastwise.fitting.crossval.metrics import with_scores
from leastwise.fitting.fit import Fit
from leastwise.inference import suggestions
from leastwise.language import _
from leastwise.model.analysis import Suggestion
from leastwise.model.results import Finding
from leastwise.pipeline.fit import selected, train
from leastwise.prepare.resolving import resolve
from leastwise.prepare.revising import prepare_revised
from leastwise.recipe.recipe import Rows
from leastwise.stats.scores import Scores


def suggest(fit: Fit, tests: LackOfFitTests | None, sample: Rows) -> tuple[list[Finding], list[Suggestion]]:
    """Findings of nonlinearity, and the formulas that the whole table bears out, the best first."""
    if not tests or tests.straight.family.predictors > 1:
        return [], []
    request = fit.prepared.request
    before = fit.scores["cv"].scores()
    found = []
    shares = additions(tests, tests.overall, slice(None))
    for change in suggestions.changes(fit, tests, shares):
        formula = suggestions.formula_for(change, request.formula, request.available)
        after = _cross_validated(fit, formula)
        if after and suggestions.saving(before, after) > 0.75 * fit.prepared.family.least_gain:
            found.append(Suggestion(suggestions.describe(change, before, after), formula, after))
    found.sort(key=lambda each: -suggestions.saving(before, each.cv))
    return nonlinearity(tests, shares), _rival(fit, sample) + found


def _rival(fit: Fit, sample: Rows) -> list[Suggestion]:
    """The same terms in a family that suits the target, if that predicts no worse."""
    request = fit.prepared.request
    before = fit.scores["cv"].scores()
    if not (family := fit.prepared.family.rival(sample.y)) or request.formula.offsets:
        return []
    formula = suggestions.formula_for(suggestions.Change({}, []), request.formula, request.available)
    after = _cross_validated(fit, formula, family=family)
    if not after or not after["mse"] or after["mse"] > before["mse"]:
        return []
    gain = suggestions.gain_words(_("using it"), before, after)
    message = _(
        "{target} holds small counts. The {family} family never predicts below zero, and {gain}.",
        target=request.target,
        family=family,
        gain=gain,
    )
    return [Suggestion(message, formula, after, family)]


def _cross_validated(fit: Fit, formula: str, **options: str) -> Scores | None:
    """Run a formula as the user would, so that its score is the one that they will get."""
    prepared = fit.prepared
    request = fit.prepared.request
    try:
        changed = resolve(replace(request.options, target=None, formula=formula, features=(), **options), request.names)
        tried = prepare_revised(prepared.data.runner, prepared.ledger.survey, changed, selected)
        models = train(tried, folds=request.options.folds, selects=request.options.select)
        return with_scores(models)[-1].scores["cv"].scores()
    except LeastwiseError:
        # A held-out row can rule a formula out, as a zero does a log.
        return None
