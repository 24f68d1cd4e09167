"""The combinations of options and terms that are refused before any row is read."""

from collections.abc import Iterator

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.families import Logistic, named
from leastwise.formula.spelling import label, source
from leastwise.formula.tree import (
    Call,
    Name,
    Product,
    leaves,
)
from leastwise.language import _
from leastwise.names import flag
from leastwise.prepare.request import Request
from leastwise.terms.values import learners
from leastwise.wording import quoted


def require_consistent(request: Request) -> None:
    if problem := next(_second_roles(request), None):
        raise LeastwiseError(problem, _("Choose one."))
    if (column := request.options.by) in request.predictors:
        problem = _(
            "{column} is given to --by, so it is constant in each model and cannot be a term.", column=quoted(column)
        )
        raise LeastwiseError(problem, _("Take it out of the terms."))
    for column, codes in request.options.map.items():
        if not codes:
            raise LeastwiseError(
                _("--map gives no value of {column} a number.", column=quoted(column)),
                _("List each value with its own."),
            )
    _require_trials_possible(request)
    _require_order(request)
    _require_groups_possible(request)
    if request.options.formula is not None:
        _require_distinct_labels(request)


def _second_roles(request: Request) -> Iterator[str]:
    """The problem with each column that has two roles which exclude one another."""
    options = request.options
    target = quoted(request.target)
    for role, column in [*(("drop", column) for column in options.drop), *request.roles.items()]:
        if column == request.target:
            yield _("{target} is the target, and is also given to {option}.", target=target, option=flag(role))
    if request.target in request.offset_inputs:
        yield _("{target} is the target, and is also in the offset.", target=target)
    if request.target in request.grouping:
        yield _("{target} is the target, and is also absorbed, a group or a cluster.", target=target)
    for column in options.drop:
        if column in request.predictors or column in options.keep:
            yield _("{column} is both asked for and given to --drop.", column=quoted(column))
    for column in options.map:
        if column in options.categorical or column in options.reference:
            yield _("--map makes {column} a number, so it cannot be a category too.", column=quoted(column))
    if {*options.increasing} & {*options.decreasing}:
        yield _("A column cannot be both --increasing and --decreasing.")


def _require_trials_possible(request: Request) -> None:
    options = request.options
    if not request.trials:
        return
    if not issubclass(named(options.family), Logistic):
        raise LeastwiseError(
            _("The {family} family does not take cbind().", family=options.family),
            _("Use --family binomial or probit."),
        )
    if options.positive or request.target in options.categorical or isinstance(request.formula.target, Call):
        raise LeastwiseError(
            _("With trials, the target is the number of successes or their share, as it is."),
            _("Leave out --positive, --categorical and any function of the target."),
        )


def _require_order(request: Request) -> None:
    options = request.options
    if request.lagged and not options.time:
        hint = _("Name the column of dates or periods with --time.")
        raise LeastwiseError(_("lag() and diff() need the order of the rows."), hint)
    if any(any(learners(call)) for call in request.lagged.values()):
        raise LeastwiseError(_("lag() and diff() cannot hold scale()."), _("Write scale(lag(x, 1))."))
    if options.time and options.time == options.unit:
        raise LeastwiseError(_("--time and --unit name the same column."), _("Leave out --unit."))
    if options.counts and options.se == "hac":
        raise LeastwiseError(_("Rows that repeat have no order in time."), _("Use --weights in place of --counts."))


def _require_groups_possible(request: Request) -> None:
    options = request.options
    absorbed = request.formula.absorbed
    random = request.formula.random
    if len(request.clusters) > 2:
        raise LeastwiseError(_("Errors can be clustered one or two ways."), _("Name at most two; a:b is one."))
    if len(absorbed) > limits.ABSORBED_SETS:
        raise LeastwiseError(_("At most {limit} sets can be absorbed.", limit=limits.ABSORBED_SETS), _("Name fewer."))
    if absorbed and options.penalty:
        hint = _("Make the column a term, which the penalty then shrinks.")
        raise LeastwiseError(_("A penalized model cannot absorb effects."), hint)
    if absorbed and options.missing == "impute":
        raise LeastwiseError(
            _("A gap's fill would know nothing of the absorbed effects."), _("Leave out --missing impute.")
        )
    if absorbed and random:
        hint = _("Make one of them a term, or the same kind.")
        raise LeastwiseError(_("A model has absorbed effects or random ones, but not both."), hint)
    if random and (options.cluster or options.se not in (None, "classical")):
        raise LeastwiseError(_("A mixed model has errors of its own."), _("Leave out --cluster and --se."))
    if random and options.penalty:
        raise LeastwiseError(_("A mixed model shrinks its groups, and takes no --penalty."), _("Leave it out."))
    if len(absorbed) > 1 and options.se in ("hc2", "hc3"):
        raise LeastwiseError(_("Leverage is known only beside one absorbed set."), _("Use --se hc1, or --cluster."))


def _require_distinct_labels(request: Request) -> None:
    """Terms, rules and what `scale` and `ns` learn all go by label, so a column called `a:b` cannot join a:b."""
    terms = request.formula.terms
    variables = dict.fromkeys(variable for term in terms for variable in term)
    parts = [
        *map(Name, request.predictors),
        *variables,
        *(p for each in variables for p in (*learners(each), *leaves(each))),
    ]
    if request.definition and request.target in request.names:
        raise LeastwiseError(
            _("The target and a column are both called {target}.", target=quoted(request.target)),
            _("Rename the column."),
        )
    meanings: dict[str, Product] = {}
    for product in dict.fromkeys([*((part,) for part in parts), *terms]):
        name = ":".join(map(label, product))
        if (twin := meanings.setdefault(name, product)) != product:
            first, second = (":".join(map(source, each)) for each in (twin, product))
            raise LeastwiseError(
                _(
                    "{first} and {second} would both be called {name} in the model.",
                    first=first,
                    second=second,
                    name=quoted(name),
                ),
                _("Rename the column, or leave one of them out."),
            )
