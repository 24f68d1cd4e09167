"""What a formula is once parsed: expression trees over a closed set of functions."""

from typing import Literal

from leastwise.records import Record

Function = Literal["log", "log1p", "sqrt", "I", "C", "scale", "poly", "ns"]
Operator = Literal["+", "-", "*", "/", "^"]


class Name(Record, frozen=True, tag="name"):
    column: str


class Constant(Record, frozen=True, tag="constant"):
    value: float


class Operation(Record, frozen=True, tag="operation"):
    """Arithmetic. A minus sign has one operand, the rest have two."""

    operator: Operator
    operands: "tuple[Expression, ...]"


class Call(Record, frozen=True, tag="call"):
    """`size` is the degree of `poly` or the degrees of freedom of `ns`."""

    function: Function
    argument: "Expression"
    size: int | None = None


Expression = Name | Constant | Operation | Call
Product = tuple[Expression, ...]


class Formula(Record, frozen=True):
    """A model's target and its terms in R's order, each a product of variables.

    `dotted` says that the text held a `.`, which makes the choice of columns automatic. `written` holds the columns
    that the text itself names in terms that stay.
    """

    target: Expression
    terms: tuple[Product, ...]
    intercept: bool = True
    dotted: bool = False
    written: tuple[str, ...] = ()
