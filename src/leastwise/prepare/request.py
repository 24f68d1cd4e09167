"""What is to be fitted: the options and the formula, in the terms of one table's columns."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from msgspec import field
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.formula.lags import is_lag, looks_back
from leastwise.formula.spelling import columns_of
from leastwise.formula.tree import (
    Call,
    Expression,
    Formula,
    Name,
    Operation,
    Product,
    distinct_sets,
    walk,
)
from leastwise.language import _
from leastwise.model.results import Finding, Removal
from leastwise.names import COMMA, find_column, match_column
from leastwise.options import Options
from leastwise.recipe.history import Lags
from leastwise.records import Record
from leastwise.terms.encoder import Encoder
from leastwise.values.levels import Matching
from leastwise.wording import quoted

ROLES = ("weights", "counts", "trials", "by", "time", "unit")


class Revisions(Record, frozen=True):
    """What earlier attempts to prepare the table have decided, for the next attempt to keep.

    `reasons` says why each column was left out, and `findings` and selection's `steps` go with that. `unpooled` has
    the categories whose rare levels stay apart, each with the terms that those levels confound. `unit` is the column
    that automatic choice gave a random intercept. `is_wide` says that it left more coefficients than rows, and
    `has_uneven_errors` that the straight model's classical standard errors proved too small.
    """

    reasons: dict[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    steps: tuple[Removal, ...] = ()
    unpooled: dict[str, list[str]] = field(default_factory=dict)
    unit: str | None = None
    is_wide: bool = False
    has_uneven_errors: bool = False


class Request(Record, frozen=True):
    """Every name in `options` is spelt as the table spells it."""

    options: Options
    formula: Formula
    # All of the table's columns, in order.
    names: tuple[str, ...]
    # By column, the texts of `--na`, and what the options say of the spellings of its levels.
    missing_texts: dict[str, tuple[str, ...]]
    matchings: dict[str, Matching]
    where: Expression | None = None
    # For one group of `--by`, the model of all groups. Its levels and knots are reused, so coefficients are comparable.
    pooled_encoder: Encoder | None = None
    # The columns of each way of clustering.
    clusters: tuple[tuple[str, ...], ...] = ()
    lags: Lags | None = None
    # Columns that are read only to see whether the rows have an order, or come in groups.
    unused: tuple[str, ...] = ()
    revisions: Revisions = field(default_factory=Revisions)
    # Whether the target's values may choose the family: none is named, and neither are the terms of a linear model.
    family_is_open: bool = False

    def revised(self, **changes: object) -> "Request":
        """The request for the next attempt, with these changes to its `revisions`."""
        return replace(self, revisions=replace(self.revisions, **changes))

    @property
    def penalty(self) -> str | None:
        """That of the straight model."""
        return "elastic-net" if self.revisions.is_wide else self.options.penalty

    @property
    def automatic(self) -> bool:
        """Whether leastwise chooses among the columns, as it does unless the terms are named."""
        return self.formula.dotted

    @cached_property
    def interactions(self) -> tuple[tuple[str, ...], ...]:
        """The pairs of columns that `--interactions` names."""
        given = self.options.interactions
        pairs = () if isinstance(given, int) or given == ("auto",) else column_sets(given, self.names)
        if odd := next((pair for pair in pairs if len(pair) != 2), None):
            problem = _("{names} is no pair of columns.", names=quoted(":".join(odd)))
            raise LeastwiseError(problem, _("Write --interactions a:b,c:d."))
        return pairs

    @property
    def assumes_independence(self) -> bool:
        """Whether the terms are named, and nothing in the request allows for rows that come in groups."""
        options = self.options
        return not any(
            (self.automatic, self.effect_sets, self.clusters, options.se == "hac", options.penalty, options.counts)
        )

    @property
    def imputes(self) -> bool:
        unasked = self.automatic and not self.formula.absorbed
        return self.options.missing == "impute" or (self.options.missing == "auto" and unasked)

    @cached_property
    def target(self) -> str:
        return columns_of(self.formula.target)[0]

    @cached_property
    def definition(self) -> Expression | None:
        """How the target is computed, if it is no column of the table."""
        found = next(part for part in walk(self.formula.target) if isinstance(part, Name)).definition
        return None if is_lag(found) else found

    @cached_property
    def trials(self) -> Expression | None:
        """How many trials a row has, if the target is the share of them that succeeded."""
        if self.options.trials:
            return Name(self.options.trials)
        return Operation("+", counted) if (counted := successes_and_failures(self.formula)) else None

    @property
    def is_cbind(self) -> bool:
        """Whether the target is written as its successes and failures."""
        return bool(successes_and_failures(self.formula))

    @property
    def target_inputs(self) -> tuple[str, ...]:
        return columns_of(self.definition or self.formula.target)

    @property
    def where_inputs(self) -> tuple[str, ...]:
        return columns_of(self.where) if self.where else ()

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        return columns_in(*self.formula.terms, *self.random_slopes)

    @cached_property
    def offset_inputs(self) -> tuple[str, ...]:
        return columns_in(self.formula.offsets)

    @cached_property
    def roles(self) -> dict[str, str]:
        return {role: column for role in ROLES if (column := getattr(self.options, role))}

    @cached_property
    def lagged(self) -> dict[str, Expression]:
        """The columns that `lag` and `diff` add to the table."""
        formula = self.formula
        parts = (formula.target, *formula.offsets, *(variable for term in formula.terms for variable in term))
        return {name: call for part in parts for name, call in looks_back(part).items()}

    @property
    def lag_inputs(self) -> tuple[str, ...]:
        return columns_in(self.lagged.values())

    @property
    def order(self) -> tuple[str, ...]:
        """The unit, if there is one, and the time."""
        return tuple(filter(None, (self.options.unit, self.options.time)))

    @cached_property
    def effect_sets(self) -> tuple[tuple[str, ...], ...]:
        """The columns of each set of absorbed or random effects."""
        return (*self.formula.absorbed, *dict.fromkeys(term.columns for term in self.formula.random))

    @cached_property
    def random_slopes(self) -> tuple[Product, ...]:
        return tuple(dict.fromkeys(slope for term in self.formula.random for slope in term.slopes))

    @cached_property
    def directions(self) -> dict[str, int]:
        """1 for each column in which the prediction may only rise, and -1 where it may only fall."""
        return dict.fromkeys(self.options.increasing, 1) | dict.fromkeys(self.options.decreasing, -1)

    @cached_property
    def grouping(self) -> tuple[str, ...]:
        """The columns that group rows: those of absorbed and random effects, of clusters, and the unit."""
        return tuple(column for each in (*self.effect_sets, *self.clusters, self.order[:-1]) for column in each)

    @cached_property
    def valued_columns(self) -> tuple[str, ...]:
        """The columns whose values matter. Of a column that only groups rows, all that matters is which are equal."""
        roles = (column for role, column in self.roles.items() if role != "unit")
        return (
            *self.target_inputs,
            *self.predictors,
            *self.offset_inputs,
            *roles,
            *self.where_inputs,
            *self.lag_inputs,
            *self.unused,
        )

    @cached_property
    def never_imputed(self) -> tuple[str, ...]:
        """The columns in which a missing value always costs its row."""
        return (*self.roles.values(), *self.offset_inputs, *self.grouping, *self.lagged)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """All that must be read."""
        return tuple(dict.fromkeys([*self.valued_columns, *self.grouping]))

    @cached_property
    def as_levels(self) -> frozenset[str]:
        """The columns whose values are labels, whatever they look like."""
        options = self.options
        asked = {*self.formula.written, *options.features, options.time}
        groups = {*self.grouping} & {*self.predictors} - asked
        return frozenset({*options.categorical, *groups, *filter(None, [options.by])})

    @cached_property
    def factors(self) -> frozenset[str]:
        """The columns that the formula uses only as C(column)."""
        variables = {variable for term in self.formula.terms for variable in term}
        calls = {v for v in variables if isinstance(v, Call) and v.function == "C" and isinstance(v.argument, Name)}
        options = self.options
        others = *columns_in(variables - calls), self.target, options.weights, options.counts, options.time
        return frozenset(columns_in(calls)).difference(others)

    @property
    def available(self) -> list[str]:
        """The columns that `.` stands for."""
        taken = set_aside(self.options).union(self.target_inputs, self.offset_inputs, *self.effect_sets)
        return [name for name in self.names if name not in taken]

    @cached_property
    def droppable(self) -> frozenset[str]:
        """The columns that leastwise may leave out, because the user did not ask for them by name."""
        options = self.options
        asked = {*options.keep, *self.formula.written, *options.categorical, *options.map, *options.reference}
        asked.update(options.special, self.directions)
        return frozenset(self.predictors) - asked if self.automatic else frozenset()


def successes_and_failures(formula: Formula) -> tuple[Expression, ...]:
    """The two arguments of a target written as `cbind(...)`, or else nothing."""
    match formula.target:
        case Name(_, Operation("cbind", counted)):
            return counted
    return ()


def column_sets(texts: Sequence[str], names: Collection[str]) -> tuple[tuple[str, ...], ...]:
    """`firm,state:year` as the columns of each set."""

    def split(text: str, marks: str) -> list[str]:
        return [text] if match_column(text, names) else re.split(marks, text)

    parts = (part for text in texts for part in split(text, COMMA))
    sets = (tuple(dict.fromkeys(find_column(name, names) for name in split(part, "[:^]"))) for part in parts)
    return distinct_sets(sets)


def columns_in(*products: Iterable[Expression]) -> tuple[str, ...]:
    """The columns that these expressions read, each once."""
    return tuple(dict.fromkeys(column for product in products for each in product for column in columns_of(each)))


def set_aside(options: Options) -> set[str]:
    """The columns that are dropped, or have a role that keeps them out of the terms."""
    roles = options.weights, options.counts, options.by, options.exposure, options.trials
    return {*options.drop, *filter(None, roles)}
