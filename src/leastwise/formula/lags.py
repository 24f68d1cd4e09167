"""`lag` and `diff` need other rows, so each becomes a column of the table before the rest of a formula is used."""

from msgspec.structs import replace

from leastwise.formula.spelling import label
from leastwise.formula.tree import Call, Expression, Name, Operation, parts_of


def is_lag(expression: Expression | None) -> bool:
    return isinstance(expression, Call) and expression.function in ("lag", "diff")


def looks_back(expression: Expression) -> dict[str, Expression]:
    """The outermost calls of `lag` and `diff`, by label."""
    if is_lag(expression):
        return {label(expression): expression}
    parts = (expression.definition,) if isinstance(expression, Name) and expression.definition else parts_of(expression)
    return {name: call for part in parts for name, call in looks_back(part).items()}


def with_columns(expression: Expression) -> Expression:
    """The expression with a column in the place of each of those calls. It is spelt as before."""
    match expression:
        case _ if is_lag(expression):
            return Name(label(expression), expression)
        case Name(column, definition) if definition and not is_lag(definition):
            return Name(column, with_columns(definition))
        case Call():
            return replace(expression, argument=with_columns(expression.argument))
        case Operation(sign, operands):
            return Operation(sign, tuple(map(with_columns, operands)))
    return expression


def depth(expression: Expression) -> int:
    """How many periods it reaches back."""
    own = (expression.size or 1) if isinstance(expression, Call) and is_lag(expression) else 0
    return own + max(map(depth, parts_of(expression)), default=0)
