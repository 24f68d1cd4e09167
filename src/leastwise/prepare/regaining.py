"""Rows that are dropped for a gap in a column come back when automatic choice then leaves that column out."""

from dataclasses import replace

from leastwise.passes.runner import Runner
from leastwise.prepare.prepared import Prepared, prepare
from leastwise.prepare.request import Earlier, Request
from leastwise.prepare.summing import sum_rows
from leastwise.prepare.survey import Survey


def prepare_most_rows(runner: Runner, survey: Survey, request: Request) -> Prepared:
    """As `prepare`, where only the gaps of columns that stay cost rows. Finding those takes a trial of the cuts."""
    prepared = prepare(runner, survey, request)
    if not (costly := request.chosen.intersection(prepared.data.plan.filter.required) - {*request.roles.values()}):
        return prepared
    sum_rows(prepared, 1)
    ledger = prepared.ledger
    if not (gone := costly & ledger.left_out.keys()):
        # The trial has written in the ledger.
        return prepare(runner, survey, request)
    # The columns of one leak go together: without one of them, the others would no longer show it.
    findings = [f for f in ledger.findings if f.code in ("leak", "aliased") and gone.intersection(f.columns)]
    gone |= {column for finding in findings for column in finding.columns} & ledger.left_out.keys()
    reasons = {column: ledger.left_out[column] for column in {*gone, *request.earlier.reasons}}
    earlier = Earlier(reasons, (*request.earlier.findings, *(f for f in findings if f not in request.earlier.findings)))
    return prepare_most_rows(runner, survey, replace(request, earlier=earlier))
