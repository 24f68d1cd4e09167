"""What `analyze` adds for rows in time, whether the user named their order or the errors give it away."""

from msgspec.structs import replace

from leastwise.checks import persistence
from leastwise.errors import LeastwiseError
from leastwise.fitting.crossval.last_value import with_last_value
from leastwise.fitting.fit import Fit
from leastwise.inference.over_time import hidden_order, over_time
from leastwise.language import _, sentences
from leastwise.model.analysis import Analyzed
from leastwise.model.results import Account, by_severity
from leastwise.pipeline.fit import fitted_on
from leastwise.prepare.prepared import Prepared, prepare

LATEST_SHARE = 0.2


def with_time(analyzed: Analyzed, fit: Fit, straight: Fit) -> Analyzed:
    """`fit` is the adopted one. A curve can follow a series that only wanders, so the `straight` one has a say too."""
    fitted = with_last_value(analyzed.fitted, fit.prepared)
    analyzed = replace(analyzed, fitted=fitted, over_time=over_time(fitted, fit.prepared, fit.scores["cv"].held_out))
    findings = fitted.account.findings
    of_lines = analyzed.straight.account.findings if analyzed.straight else []
    if order := hidden_order(fit):
        # The order of the file says no more than that of the date.
        findings = [each for each in findings if each.code != "autocorrelation"] + persistence.findings(fit, *order)
    if fit is not straight and (straight_order := hidden_order(straight)):
        of_lines = persistence.findings(straight, *straight_order)
        order = order or straight_order
    if order:
        analyzed = _with_latest(analyzed, fit.prepared, order[0])
    account = analyzed.fitted.account
    forecasts = persistence.of_forecasts(account)
    if forecasts and (wanders := [each for each in of_lines if each.code == "spurious"]):
        findings = [each for each in findings if each.code not in ("autocorrelation", "spurious")] + wanders
    return _holding(analyzed, replace(account, findings=by_severity(findings + forecasts)))


def _with_latest(analyzed: Analyzed, prepared: Prepared, time: str) -> Analyzed:
    """Fit the same kind of model to the earlier rows, and score the latest."""
    account = analyzed.fitted.account
    request = prepared.request
    options = replace(request.options, time=time, test_size=LATEST_SHARE, train_rows=None, shape=account.shape)
    if account.shape == "curved":
        # Only the test rows' score is wanted, and the search would be repeated for every fold.
        options = replace(options, folds=2)
    try:
        earlier = prepare(prepared.data.runner, prepared.ledger.survey, replace(request, options=options))
        fitted = fitted_on(earlier)
    except LeastwiseError as error:
        note = sentences(_("The latest rows have no score."), error.problem)
        return replace(analyzed, notes=[*analyzed.notes, note])
    # Without a unit, the last value of rows that share a time is not any one row's.
    fitted = fitted if earlier.timeline and earlier.timeline.shared else with_last_value(fitted, earlier)
    latest = (fitted.account.metrics["test"] or {}) | {"time": time}
    analyzed = replace(analyzed, over_time=over_time(fitted, earlier, None))
    return _holding(analyzed, replace(account, metrics=account.metrics | {"latest": latest}))


def _holding(analyzed: Analyzed, account: Account) -> Analyzed:
    return replace(analyzed, fitted=replace(analyzed.fitted, account=account))
