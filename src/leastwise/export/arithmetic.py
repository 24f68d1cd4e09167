"""The expression tree in which a model's arithmetic is described, once, for every export.

A value may be missing, which is `None`. What is made from a missing value is missing too, as in SQL.
"""

from collections.abc import Iterable
from functools import partial, reduce
from typing import Literal

import numpy as np

from leastwise.records import Record
from leastwise.values.levels import Matching

Operator = Literal[
    "+", "-", "*", "/", "^", "whole power", "ln", "exp", "sqrt", "abs", "floor", "least", "greatest",
    "logistic", "normal", "<", "<=", ">", ">=", "=", "<>", "if", "or else", "is missing", "unless",
    "year", "month", "spaced", "first word", "later words", "join",
    "count quantile", "amount quantile", "compound quantile",
]  # fmt: skip
RowsByKey = dict[str | float | None, int]


class Node(Record, frozen=True, eq=False):
    """A value that depends on the row. Python's arithmetic operators build the tree."""

    # This makes a numpy scalar on the left defer to the reflected operators.
    __array_ufunc__ = None

    def __add__(self, other: "Value") -> "Value":
        return total([self, other])

    def __sub__(self, other: "Value") -> "Value":
        return op("-", self, other) if isinstance(other, Node) else self + -other

    def __rsub__(self, other: float) -> "Value":
        return op("-", other, self)

    def __mul__(self, other: "Value") -> "Value":
        return product([self, other])

    def __rmul__(self, other: float) -> "Value":
        return product([other, self])

    def __truediv__(self, other: "Value") -> "Value":
        return op("/", self, other)

    def __rtruediv__(self, other: float) -> "Value":
        return op("/", other, self)

    def __pow__(self, power: float) -> "Value":
        return op("^", self, power)

    __radd__ = __add__


Value = Node | float
# Texts and missing values have no arithmetic, but may be chosen, compared and joined.
Operand = Value | str | None


class Input(Node, frozen=True):
    """A column of the table. A date is in days since 1970, and missing text is empty.

    `expects` tells the user what to put in it. `typical` is a value to begin with, and `choices` or `bounds` are
    what training had. A `duration` is a number of seconds, which a database may hold as an interval.
    """

    column: str
    kind: Literal["number", "date", "text"]
    expects: str
    typical: float | str
    choices: tuple[str, ...] = ()
    bounds: tuple[float, float] | None = None
    duration: bool = False


class Step(Node, frozen=True):
    """A common subexpression: a value with a name, which is worked out once."""

    name: str
    value: Value


class Op(Node, frozen=True):
    """`if` takes a comparison and two values. `or else` is SQL's COALESCE, and `unless` its NULLIF."""

    operator: Operator
    operands: tuple[Operand, ...]


class Folded(Node, frozen=True):
    """Text as `values.levels.folded` makes it. `swaps` has what becomes of each piece of a level that is not ASCII."""

    text: Value
    matching: Matching
    swaps: dict[str, str]


class Levels(Record, frozen=True, eq=False):
    """An axis of a lookup table, with a row for each of the `labels`, among which the value of `key` chooses.

    `rows` gives the row of each known value, with None for a missing number. Any other value has the `default` row.
    """

    name: str
    labels: tuple[str, ...]
    key: Step
    rows: RowsByKey
    default: int


class Bands(Record, frozen=True, eq=False):
    """An axis of a lookup table, with a row for each interval of a `number` between its rising `edges`.

    An edge belongs to the interval `above` or `below` it.
    """

    name: str
    labels: tuple[str, ...]
    number: Value
    edges: tuple[float, ...]
    edge_in: Literal["above", "below"] = "above"


class Cell(Node, frozen=True):
    """A column of the table that it stands in: a number for each combination of rows, NaN where there is none.

    A product with a `droppable` cell may be left out where the cell is 0, since its other factors are not missing.
    """

    heading: str
    values: np.ndarray
    droppable: bool = False


class LookupTable(Node, frozen=True):
    """`body`, with each `Cell` in it taken from the rows that the `axes` choose."""

    name: str
    axes: tuple[Levels | Bands, ...]
    body: Value

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.labels) for axis in self.axes)


class Contribution(Record, frozen=True):
    """How far a term, which reads these `columns`, moves the prediction from the baseline."""

    term: str
    columns: tuple[str, ...]
    value: Step


class Eta(Record, frozen=True):
    """The `baseline` plus the `contributions`.

    Its `name` ends the names of its columns, and is empty unless each class has its own.
    """

    name: str
    baseline: float
    contributions: list[Contribution]


class Arithmetic(Record, frozen=True):
    """`outputs` are the columns of a prediction, and `explanation` those that `explain` adds, by name.

    The `sums` are the linear predictors, which give the prediction, on the scale that `scale_words` name.
    """

    title: str
    inputs: list[Input]
    outputs: dict[str, Value]
    explanation: dict[str, Value]
    scale_words: str
    sums: list[Eta]


def op(operator: Operator, *operands: Operand) -> Op:
    return Op(operator, operands)


def total(parts: Iterable[Value]) -> Value:
    kept = [part for part in parts if part != 0]
    return Op("+", tuple(kept)) if len(kept) > 1 else next(iter(kept), 0.0)


def product(parts: Iterable[Value]) -> Value:
    kept = [part for part in parts if part != 1]
    return Op("*", tuple(kept)) if len(kept) > 1 else next(iter(kept), 1.0)


def dot(numbers: np.ndarray, values: Iterable[Value]) -> Value:
    return total(number * value for number, value in zip(numbers, values) if number)


def first_of(values: Iterable[Value]) -> Value:
    """The first that is not missing."""
    return reduce(partial(op, "or else"), values)


def flag(condition: Op) -> Op:
    return op("if", condition, 1.0, 0.0)


def clipped(value: Value, low: float, high: float) -> Value:
    value = op("greatest", value, low) if low > -np.inf else value
    return op("least", value, high) if high < np.inf else value


def modulo(value: Step, period: float) -> Value:
    return value - period * op("floor", value if period == 1 else value / period)


def cells_of(value: Operand) -> list[Cell]:
    """The cells in a table's body, each once."""
    if isinstance(value, Op):
        return list(dict.fromkeys(cell for operand in value.operands for cell in cells_of(operand)))
    return [value] if isinstance(value, Cell) else []
