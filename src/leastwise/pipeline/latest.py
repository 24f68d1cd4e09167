"""Where errors run together along a date that the user did not name: fit the earlier rows, and score the latest."""

import dataclasses

from msgspec.structs import replace

from leastwise.checks import persistence
from leastwise.errors import LeastwiseError
from leastwise.estimate.last_value import with_last_value
from leastwise.estimate.outcome import Outcome
from leastwise.explain.over_time import hidden_order, over_time
from leastwise.model.analysis import Analyzed
from leastwise.model.results import by_severity
from leastwise.pipeline.fit import fitted_on
from leastwise.prepare.prepared import prepare

LATEST_SHARE = 0.2


def with_latest(analyzed: Analyzed, outcome: Outcome) -> Analyzed:
    if not (order := hidden_order(outcome)):
        return analyzed
    (time, found), account, prepared = order, analyzed.fitted.account, outcome.prepared
    findings = [each for each in account.findings if each.code != "autocorrelation"]
    account = replace(account, findings=by_severity(findings + persistence.findings(outcome, found, time)))
    options = replace(prepared.request.options, time=time, test_size=LATEST_SHARE, train_rows=None, shape=account.shape)
    request = dataclasses.replace(prepared.request, options=options)
    try:
        earlier = prepare(prepared.data.runner, prepared.ledger.survey, request)
        fitted = fitted_on(earlier)
    except LeastwiseError as error:
        analyzed = dataclasses.replace(
            analyzed, notes=[*analyzed.notes, f"The latest rows have no score. {error.problem}"]
        )
    else:
        # Without a unit, the last value of rows that share a time is not any one row's.
        fitted = fitted if earlier.timeline and earlier.timeline.shared else with_last_value(fitted, earlier)
        latest = (fitted.account.metrics["test"] or {}) | {"time": time}
        account = replace(account, metrics=account.metrics | {"latest": latest})
        analyzed = dataclasses.replace(analyzed, over_time=over_time(fitted, earlier, None))
    return dataclasses.replace(analyzed, fitted=dataclasses.replace(analyzed.fitted, account=account))
