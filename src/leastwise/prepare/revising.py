"""Preparing a table, and starting again whenever the attempt shows that something should be done otherwise.

A column that names repeated units becomes a random intercept. Rare levels get their own effects when pooling them
would confound another term. Rows that were dropped for a missing value come back when that column is left out.
More coefficients than rows are shrunk.
"""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from leastwise.formula.tree import Name, RandomTerm
from leastwise.language import _
from leastwise.model.results import Removal
from leastwise.passes.runner import Runner
from leastwise.prepare.gram_pass import TooFewRowsError, sum_rows
from leastwise.prepare.prepared import Prepared, prepare
from leastwise.prepare.request import Request
from leastwise.prepare.screening.categories import confounding_rare_levels
from leastwise.prepare.screening.units import repeated_unit
from leastwise.prepare.survey.first_pass import Survey
from leastwise.terms.design import Term, inputs_of
from leastwise.wording import argument

# The terms that selection keeps, and its steps.
Selector = Callable[[Prepared], tuple[Sequence[Term], Sequence[Removal]]]


def prepare_revised(runner: Runner, survey: Survey, request: Request, select: Selector) -> Prepared:
    prepared = prepare(runner, survey, request)
    again = partial(prepare_revised, runner, survey, select=select)
    options = request.options
    if unit := repeated_unit(prepared):
        terms = tuple(term for term in request.formula.terms if term != (Name(unit),))
        formula = replace(request.formula, terms=terms, random=(RandomTerm((unit,)),))
        return again(replace(request, formula=formula).revised(unit=unit))
    if unpooled := confounding_rare_levels(prepared):
        return again(request.revised(unpooled=request.revisions.unpooled | unpooled))
    if _is_wide(prepared):
        prepared = prepare(runner, survey, request.revised(is_wide=True))
        message = _("There are more coefficients than rows, so all the effects are shrunk towards zero.")
        remedy = _("To test a few columns' effects, name them with --features.")
        prepared.ledger.add_finding("few_rows", "medium", [], message, remedy)
        return prepared
    required = prepared.data.plan.filter.required
    sources = (reading.derived.readings if reading.derived else [name] for name, reading in required.items())
    incomplete = {name for names in sources for name in names if survey.profiles[name].missing}
    incomplete -= {*request.never_imputed}
    # Selection speaks only for straight lines: a curve may need a column that has no slope.
    selects = options.select and options.shape in (None, "straight")
    if not (incomplete if selects else incomplete & request.droppable):
        return prepared
    revised = _screened(prepared, incomplete) if incomplete & request.droppable else None
    if selects and not revised:
        revised = _selected(prepare(runner, survey, request), incomplete, select)
    if revised:
        return again(revised)
    # The attempts have written in the ledger, so it starts anew.
    return prepare(runner, survey, request)


def _is_wide(prepared: Prepared) -> bool:
    """Whether automatic choice leaves more coefficients than rows, where no option rules out a penalty."""
    request = prepared.request
    options = request.options
    others = options.penalty, options.select, options.se, options.by, request.clusters, request.effect_sets
    if not request.automatic or any(others) or prepared.design.width <= prepared.data.train:
        return False
    try:
        sum_rows(replace(prepared, ledger=prepared.ledger.copy()), 1)
    except TooFewRowsError:
        return True
    return False


def _selected(prepared: Prepared, incomplete: set[str], select: Selector) -> Request | None:
    """The revised request if selection drops any of the `incomplete` columns, whose missing values cost rows."""
    kept, steps = select(prepared)
    revisions = prepared.request.revisions
    terms = prepared.design.terms
    gone = incomplete.intersection(inputs_of(terms)) - {*inputs_of(kept)}
    names = {term.name for term in terms if gone.intersection(inputs_of([term]))}
    if not gone or len(names) == len(terms):
        return None
    reasons = {
        name: _("selection dropped it, so its gaps cost no rows (--keep {name})", name=argument(name)) for name in gone
    }
    own = [step for step in steps if step.term in names]
    return prepared.request.revised(reasons=revisions.reasons | reasons, steps=(*revisions.steps, *own))


def _screened(prepared: Prepared, incomplete: set[str]) -> Request | None:
    """The revised request if automatic choice leaves out any of the `incomplete` columns."""
    sum_rows(prepared, 1)
    ledger = prepared.ledger
    revisions = prepared.request.revisions
    if not (gone := incomplete & ledger.left_out.keys() - revisions.reasons.keys()):
        return None
    # The columns of one leak go together: without one of them, the others would no longer show it.
    findings = [f for f in ledger.findings if f.code in ("leak", "aliased") and gone.intersection(f.columns)]
    gone |= {column for finding in findings for column in finding.columns} & ledger.left_out.keys()
    reasons = revisions.reasons | {column: ledger.left_out[column] for column in gone}
    new = (finding for finding in findings if finding not in revisions.findings)
    return prepared.request.revised(reasons=reasons, findings=(*revisions.findings, *new))
