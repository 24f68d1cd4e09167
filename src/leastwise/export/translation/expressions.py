"""A formula's expressions as arithmetic."""

import math
from collections.abc import Callable
from functools import cache, reduce

from leastwise.export.arithmetic import Step, Value, flag, op, total
from leastwise.export.translation.known import unsupported
from leastwise.formula.spelling import label
from leastwise.formula.tree import Call, Constant, Expression, Operation, Operator, is_leaf
from leastwise.values.arithmetic import Learned


class Expressions:
    """`value` gives an expression's number. That of a function has a name, and is made once."""

    def __init__(self, leaf: Callable[[Expression], Value], learned: Learned) -> None:
        self.leaf = leaf
        self.learned = learned
        self.value: Callable[[Expression], Value] = cache(self._value)

    def _value(self, expression: Expression) -> Value:
        match expression:
            case Constant(value):
                return float(value)
            case Operation(operator, operands) if not is_leaf(expression):
                return operation(label(expression), operator, [self.value(operand) for operand in operands])
        if is_leaf(expression):
            return self.leaf(expression)
        assert isinstance(expression, Call)
        return Step(label(expression), self._call(expression, self.value(expression.argument)))

    def _call(self, call: Call, inner: Value) -> Value:
        match call.function:
            case "I":
                return inner
            case "log":
                return op("ln", inner)
            case "log1p":
                # ln(1 + x) loses the digits of a tiny x. Dividing by what 1 + x really added restores them.
                added = Step(f"{label(call)} sum", inner + 1.0)
                scaled = op("ln", added) * inner / (added - 1.0)
                return op("if", op("=", added, 1.0), inner, scaled)
            case "log10" | "log2":
                return op("ln", inner) / math.log(int(call.function[3:]))
            case "sqrt" | "exp" | "abs":
                return op(call.function, inner)
            case "scale":
                mean, deviation = self.learned[label(call)]
                return (inner - mean) / deviation
        raise unsupported(f"{call.function}()")


def operation(name: str, operator: Operator, operands: list[Value]) -> Value:
    """A condition is 1 or 0, and missing where a missing value leaves it open."""
    match operator:
        case "-" if len(operands) == 1:
            return -1.0 * operands[0]
        case "^" if isinstance(power := operands[1], float) and power.is_integer() and power > 0:
            return op("whole power", *operands)
        case "+" | "-" | "*" | "/" | "^":
            return op(operator, *operands)
        case "<" | "<=" | ">" | ">=":
            return flag(op(operator, *operands))
        case "==" | "!=":
            return flag(op("=" if operator == "==" else "<>", *operands))
        case "%in%":
            sought = Step(f"{name} value", operands[0])
            return flag(op(">", total(flag(op("=", sought, other)) for other in operands[1:]), 0.0))
        case "!":
            return flag(op("=", operands[0], 0.0))
        case "&" | "|":
            # One side that is false settles `&`, and one that is true settles `|`.
            settled = float(operator == "|")
            sides = [Step(f"{name} side", flag(op("<>" if settled else "=", side, 0.0))) for side in operands]
            settles = op(">", total(op("or else", side, 0.0) for side in sides), 0.0)
            return op("if", settles, settled, total([*sides, 1 - settled]))
        case "ifelse":
            return op("if", op("<>", operands[0], 0.0), *operands[1:])
        case "pmin" | "pmax":
            return reduce(lambda a, b: op("least" if operator == "pmin" else "greatest", a, b), operands)
    raise unsupported(operator)
