"""What each rule is made from: a column, and a reading of it or of an expression in it."""

from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.formula.spelling import columns_of, label
from leastwise.formula.tree import Call, Expression, Name, Operation, Product, is_category, leaves
from leastwise.language import _
from leastwise.prepare.columns.candidates import special_indicator
from leastwise.prepare.columns.identifiers import holds_codes
from leastwise.prepare.columns.ledger import Ledger
from leastwise.prepare.survey.first_pass import Survey
from leastwise.recipe.profile import NumberProfile
from leastwise.values.computing import require_quoted_dates, with_equal_bins
from leastwise.values.reading import Derived, Reading, as_levels, stored_forms
from leastwise.wording import quoted

# A rule's name, and the column and reading that it is made from.
Sources = dict[str, tuple[str, Reading]]


def sources_of(products: list[Product], ledger: Ledger) -> Sources:
    """What each rule that these terms need is made from."""
    sources = {}
    survey = ledger.survey
    for variable in dict.fromkeys(variable for term in products for variable in term):
        if not isinstance(variable, Name):
            require_quoted_dates(variable, survey.readings)
        for leaf in leaves(variable):
            [column] = columns_of(leaf)
            sources[label(leaf)] = column, _reading_of(leaf, column, survey)
    for column in sources.keys() & ledger.request.droppable:
        if holds_codes(column, survey):
            sources[column] = column, as_levels(survey.readings[column])
            ledger.note(column, _("its numbers are taken for codes (--keep)"))
    if pooled := ledger.request.pooled_encoder:
        sources |= {name: (rule.column, rule.reading) for name, rule in pooled.recipe.rules.items() if name in sources}
    return sources


def _reading_of(leaf: Expression, column: str, survey: Survey) -> Reading:
    reading = survey.readings[column]
    seen = survey.profiles[column]
    special = survey.special.get(column)
    match leaf:
        case Name() if special:
            return replace(reading, special=tuple(stored_forms(special.rows)), stand_in=special.mean)
        case Operation() if special and any(leaf == special_indicator(column, value) for value in special.rows):
            return Reading("number", derived=Derived(leaf, {column: reading}), stand_in=0.0)
        case Name():
            return reading
        case Call("C", Name()):
            return as_levels(reading)
        case Call("cut", _, int()):
            if not isinstance(seen, NumberProfile):
                raise LeastwiseError(
                    _("{leaf} needs numbers, and {column} is a category.", leaf=label(leaf), column=quoted(column)),
                    _("Leave it out."),
                )
            leaf = with_equal_bins(leaf, seen.low, seen.high)
    return Reading("category" if is_category(leaf) else "number", derived=Derived(leaf, {column: reading}))
