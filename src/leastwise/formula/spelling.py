"""Expression trees back to text, spaced as R prints them."""

from collections.abc import Callable

from leastwise.formula.tokens import is_word
from leastwise.formula.tree import Call, Constant, Expression, Name, Operation

_SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(5)
# Each operator's text, how tightly it binds, and how tightly its two operands must bind to go without parentheses.
_OPERATORS = {
    "+": (" + ", _SUM, _SUM, _PRODUCT),
    "-": (" - ", _SUM, _SUM, _PRODUCT),
    "*": (" * ", _PRODUCT, _PRODUCT, _SIGN),
    "/": ("/", _PRODUCT, _PRODUCT, _SIGN),
    "^": ("^", _POWER, _ATOM, _SIGN),
}


def label(expression: Expression) -> str:
    """The name to show: `log(Unit price)`."""
    return _spell(expression, str)


def source(expression: Expression) -> str:
    """Text that parses back to the same tree: as `label`, with backticks where a name needs them."""
    return _spell(expression, _escaped)


def columns_of(expression: Expression) -> tuple[str, ...]:
    """The columns that an expression reads, each once, from left to right."""
    match expression:
        case Name(column):
            return (column,)
        case Call(_, argument):
            return columns_of(argument)
        case Operation(_, operands):
            return tuple(dict.fromkeys(column for operand in operands for column in columns_of(operand)))
    return ()


def _escaped(name: str) -> str:
    return name if is_word(name) else "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def _spell(expression: Expression, name: Callable[[str], str], needed: int = _SUM) -> str:
    match expression:
        case Name(column):
            return name(column)
        case Call(function, argument, size):
            return f"{function}({_spell(argument, name)}{'' if size is None else f', {size}'})"
        case Constant(value):
            text, binds = repr(float(value)).removesuffix(".0"), _SIGN if value < 0 else _ATOM
        case Operation(_, [operand]):
            text, binds = "-" + _spell(operand, name, _SIGN), _SIGN
        case Operation(operator, operands):
            sign, binds, left, right = _OPERATORS[operator]
            text = _spell(operands[0], name, left) + sign + _spell(operands[1], name, right)
    return text if binds >= needed else f"({text})"
