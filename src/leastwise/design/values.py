"""The values of a formula's variables, in doubles or, from `Wide` columns, in extended precision."""

import operator
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from leastwise.core.wide import Numbers, narrow
from leastwise.design.splines import natural_basis
from leastwise.formula.spelling import label
from leastwise.formula.tree import Call, Constant, Expression, Name, Operation

Learned = Mapping[str, tuple[float, ...]]
Columns = Callable[[str], Numbers]
_FUNCTIONS = {"log": np.log, "log1p": np.log1p, "sqrt": np.sqrt}
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def evaluate(expression: Expression, column: Columns, learned: Learned) -> Numbers:
    """One number for each row. What is undefined is NaN or infinite, so call it under `np.errstate`."""
    match expression:
        case Name(name):
            return column(name)
        case Constant(value):
            return np.float64(value)
        case Operation(sign, operands):
            values = [evaluate(operand, column, learned) for operand in operands]
            return -values[0] if len(values) == 1 else _OPERATORS.get(sign, _power)(*values)
    inner = evaluate(expression.argument, column, learned)
    if expression.function == "scale":
        mean, deviation = learned[label(expression)]
        return (inner - mean) / deviation
    return _FUNCTIONS[expression.function](narrow(inner)) if expression.function in _FUNCTIONS else inner


def lines_of(variable: Expression, column: Columns, learned: Learned) -> list[Numbers]:
    """The model columns of a variable that is not a category."""
    lines = [evaluate(variable, column, learned)]
    match variable:
        case Call("poly", _, int(degree)):
            while len(lines) < degree:
                lines.append(lines[-1] * lines[0])
        case Call("ns"):
            return list(natural_basis(narrow(lines[0]), learned[label(variable)]))
    return lines


def learners(expression: Expression) -> Iterator[Call]:
    """The calls that learn from the data, inner ones first."""
    if isinstance(expression, Operation):
        for operand in expression.operands:
            yield from learners(operand)
    elif isinstance(expression, Call):
        yield from learners(expression.argument)
        if expression.function in ("scale", "ns"):
            yield expression


def _power(base: Numbers, exponent: Numbers) -> Numbers:
    exponent = narrow(exponent)
    if np.ndim(exponent) or exponent not in range(1, 65):
        return np.power(narrow(base), exponent)
    result = base
    for _ in range(int(exponent) - 1):
        result = result * base
    return result
