"""A model's arithmetic as SQL expressions, and the named steps that they use."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
from msgspec.structs import replace

from leastwise.export.arithmetic import (
    Bands,
    Cell,
    Folded,
    Input,
    Levels,
    LookupTable,
    Node,
    Op,
    Operand,
    Step,
    Value,
    cells_of,
    op,
)
from leastwise.export.sql.dialects import Dialect
from leastwise.export.sql.statement import DATA, Named
from leastwise.export.sql.syntax import MOST_KEYS, Infix, case, operand, search, sum_of
from leastwise.export.translation.axes import BLANKS, SPACES

# The SQL of each cell in the chosen row of a lookup table.
Row = Mapping[Cell, str]
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "<>", "<>": "="}
_MOST_NESTED_KEYS = 12
_ASCII = "".join(map(chr, range(0x21, 0x7F)))
_FULL_WIDTH = "".join(chr(ord(letter) + 0xFEE0) for letter in _ASCII)
# Steps that all categories share: the letters to replace, their replacements, and the spaces to trim.
_OLD_LETTERS = "_lw_old_letters"
_NEW_LETTERS = "_lw_new_letters"
_SPACES = "_lw_spaces"
_STEP_NAME = re.compile(r"\b_lw_\w+")
# A pattern's operand, or a string in it.
_SLOT = re.compile(r"'[^']*'|\b[a-d]\b")


class SqlWriter:
    """Turns values into SQL, and gathers the steps that they name."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._steps: Named = dict.fromkeys([_OLD_LETTERS, _NEW_LETTERS, _SPACES], "")
        self._names: dict[Step, str] = {}
        self._numbered: dict[Levels, Levels] = {}
        self._letters: dict[str, str] = {}
        self._current_step = "result"

    def results(self, outputs: Mapping[str, Value], inputs: Sequence[Input]) -> Named:
        """The SQL of each output. It is NULL in a row that has text for a number or a date."""
        results = {name: self._sql(value) for name, value in outputs.items()}
        predicts_class = any(name.startswith("probability") for name in results)
        for name, sql in results.items():
            if name != "prediction" or not predicts_class:
                results[name] = self._apply("double", sql)
        checked = [given for given in inputs if f"bad {given.kind}" in self._dialect.patterns]
        if not checked:
            return results
        tests = [(self._apply(f"bad {given.kind}", self._column(given)), "1") for given in checked]
        mistyped = self._add_step("mistyped", case(tests))
        return {name: case([(f"{mistyped} IS NULL", sql)]) for name, sql in results.items()}

    def layers(self, results: Named) -> list[Named]:
        """The steps that the results need, in layers of which each uses only earlier ones."""
        literal = self._dialect.literal
        self._steps |= {
            _OLD_LETTERS: self._followed_by("".join(self._letters), BLANKS + _FULL_WIDTH),
            _NEW_LETTERS: literal("".join(self._letters.values()) + " " * len(BLANKS) + _ASCII),
            _SPACES: self._followed_by(" ", SPACES),
        }
        depths = dict.fromkeys(_STEP_NAME.findall(" ".join(results.values())), 0)
        layers = defaultdict(list)
        for name, sql in reversed(self._steps.items()):
            if name in depths:
                layers[depths[name]].append((name, sql))
                for used in _STEP_NAME.findall(sql):
                    depths[used] = max(depths.get(used, 0), depths[name] + 1)
        return [dict(layers[depth][::-1]) for depth in sorted(layers, reverse=True)]

    def _followed_by(self, text: str, unicode: str) -> str:
        """The second text is written in ASCII, so that the query needs no encoding that the model does not need."""
        literal = self._dialect.literal
        encoded = self._apply("unicode", literal(unicode.encode().hex()), literal(json.dumps(unicode)))
        return self._apply("join", literal(text), encoded)

    def _sql(self, value: Operand, row: Row | None = None) -> str:
        match value:
            case Step():
                return self._step(value)
            case Input(duration=True) if "duration" in self._dialect.patterns:
                return self._apply("duration", self._column(value))
            case Input():
                return self._apply(value.kind, self._column(value))
            case Op("if"):
                return self._conditional(value, row)
            case Op():
                return self._operation(value, row)
            case Folded():
                return self._key(value)
            case LookupTable():
                return self._lookup(value, ())
            case Cell():
                assert row
                return row[value]
            case float():
                return self._number(value)
        assert not isinstance(value, Node)
        return self._dialect.literal(value)

    def _number(self, value: float) -> str:
        if not np.isfinite(value):
            return "NULL"
        text = repr(abs(float(value))).removesuffix(".0")
        if "e" not in text and ("." in text or len(text) > 8):
            text += self._dialect.point
        return Infix(f"-{text}") if value < 0 else text

    def _column(self, given: Input) -> str:
        name = self._dialect.identifier(given.column)
        return _Column(name if self._dialect.shape == "exclude" else f"{DATA}.{name}")

    def _step(self, step: Step) -> str:
        if step not in self._names:
            outer = self._current_step
            self._current_step = step.name
            self._names[step] = self._add_step(step.name, self._sql(step.value))
            self._current_step = outer
        return self._names[step]

    def _add_step(self, words: str, sql: str) -> str:
        """Its name needs no quotes, and no other step has it."""
        stem = "_lw_" + "_".join(re.findall("[a-z0-9]+", words.lower()) or ["column"])[:51]
        name = stem
        number = 1
        while name in self._steps:
            number += 1
            name = f"{stem}_{number}"
        self._steps[name] = sql
        return name

    def _repeatable(self, sql: str, words: str = "part") -> str:
        """A column, a step or a constant as it is, and anything else as a new step."""
        if isinstance(sql, _Column) or re.fullmatch(r"-?[\w.]+|'[^']*'", sql):
            return sql
        return self._add_step(f"{self._current_step} {words}", sql)

    def _apply(self, operator: str, *operands: str) -> str:
        """Fill in the dialect's pattern."""
        pattern = self._dialect.pattern(operator)
        slots = _SLOT.findall(pattern)
        filled = {
            letter: operand(self._repeatable(sql) if slots.count(letter) > 1 else sql)
            for letter, sql in zip("abcd", operands)
        }
        return _SLOT.sub(lambda slot: filled.get(slot[0], slot[0]), pattern)

    def _operation(self, value: Op, row: Row | None) -> str:
        if value.operator == "normal":
            return self._sql(_normal_cdf(value.operands[0]))
        parts = [self._sql(each, row) for each in value.operands]
        match value:
            case Op("+" | "-" | "*") if "NULL" in parts:
                return "NULL"
            case Op("+"):
                return sum_of([operand(part) if _is_sum(each) else part for each, part in zip(value.operands, parts)])
            case Op("-"):
                return Infix(f"{parts[0]} - {operand(parts[1])}")
            case Op("*", [Cell(droppable=True), *_]) if parts[0] == "0":
                return "0"
            case Op("*", [first, *_]):
                lead = parts[0] if isinstance(first, Cell | float) else operand(parts[0])
                return Infix(" * ".join([lead, *map(operand, parts[1:])]))
            case Op("spaced"):
                for at in range(len(SPACES)):
                    parts[0] = f"REPLACE({parts[0]}, SUBSTR({_SPACES}, {at + 2}, 1), ' ')"
        return self._apply(value.operator, *parts)

    def _conditional(self, value: Op, row: Row | None) -> str:
        """A comparison with NULL is neither true nor false, so the second branch has the opposite test, not ELSE."""
        condition, yes, no = value.operands
        assert isinstance(condition, Op)
        sides = [self._sql(side, row) for side in condition.operands]
        if condition.operator == "is missing":
            return case([(f"{operand(sides[0])} IS NULL", self._sql(yes, row))], self._sql(no, row))
        left, right = map(self._repeatable, sides)
        branches = [(f"{left} {condition.operator} {right}", self._sql(yes, row))]
        if no is not None:
            branches.append((f"{left} {_OPPOSITES[condition.operator]} {right}", self._sql(no, row)))
        return case(branches)

    def _key(self, value: Folded) -> str:
        if value.matching == "exact":
            return self._apply("trim", self._sql(value.text), _SPACES)
        text = self._repeatable(self._sql(value.text), "text")
        swapped = text
        for old, new in value.swaps.items():
            if len(old) > 1 or len(new) != 1:
                swapped = f"REPLACE({swapped}, {self._sql(old)}, {self._sql(new)})"
            elif old != new:
                self._letters[old] = new
        operands = [text, swapped, _OLD_LETTERS, _NEW_LETTERS]
        if "plain" in self._dialect.patterns:
            operands = [self._apply("plain", *operands)]
        return self._apply("key", *operands)

    def _lookup(self, table: LookupTable, chosen: tuple[int, ...]) -> str:
        """Nested CASE expressions, for the axes after those whose rows are `chosen`."""
        cells = {cell: np.broadcast_to(cell.values, table.shape)[chosen] for cell in cells_of(table.body)}
        if len(chosen) == len(table.axes):
            return self._sql(table.body, {cell: self._number(float(value)) for cell, value in cells.items()})
        if chosen and any(np.isnan(values).all() for values in cells.values()):
            # PostgreSQL would take a CASE of nothing but NULL for text.
            return "NULL"
        axis = table.axes[len(chosen)]
        if isinstance(axis, Bands):
            return self._bands(axis, [self._lookup(table, (*chosen, row)) for row in range(len(axis.labels))])
        if len(table.axes) > 1 and len(axis.rows) > (_MOST_NESTED_KEYS if chosen else MOST_KEYS):
            axis = self._numbered.setdefault(axis, _by_row_number(axis))
        by_row = {row: self._lookup(table, (*chosen, row)) for row in sorted({axis.default, *axis.rows.values()})}
        default = by_row[axis.default]
        results = {key: by_row[row] for key, row in axis.rows.items() if by_row[row] != default}
        return search(self._step(axis.key), results, default, self._sql)

    def _bands(self, axis: Bands, results: list[str]) -> str:
        x = self._repeatable(self._sql(axis.number))
        sign = "<" if axis.edge_in == "above" else "<="
        tests = [f"{x} {sign} {self._number(edge)}" for edge in axis.edges]
        tests.append(f"{x} {_OPPOSITES[sign]} {self._number(axis.edges[-1])}")
        return case(zip(tests, results))


class _Column(str):
    """A column of the table, which is cheap to repeat."""


def _is_sum(value: Operand) -> bool:
    """Whether this may be a sum, which keeps its parentheses within another since they decide the rounding."""
    return isinstance(value, LookupTable) or (isinstance(value, Op) and value.operator in ("+", "-"))


def _by_row_number(axis: Levels) -> Levels:
    """The axis with its row found beforehand, so that a table within a table need not list every key again."""
    numbers = np.arange(len(axis.labels), dtype=float)
    row = Step(f"{axis.name} row", LookupTable(axis.name, (axis,), Cell("row", numbers)))
    return replace(axis, key=row, rows={float(at): at for at in sorted(set(axis.rows.values()))})


def _normal_cdf(z: Operand) -> Value:
    """The normal distribution function, which few engines have.

    With t = 4 / (4 + |z|), its tail is exp(-z²/2) t p(2t - 1), where p is a Chebyshev interpolant in Horner's form.
    """
    from scipy.special import erfcx

    def smooth(u: np.ndarray) -> np.ndarray:
        return erfcx((8 / (u + 1) - 4) / 2**0.5) / (u + 1)

    interpolant = np.polynomial.Chebyshev.interpolate(smooth, 18).convert(kind=np.polynomial.Polynomial)
    coefficients: list[Value] = interpolant.coef[::-1].tolist()
    t = Step("normal t", 4.0 / (op("abs", z) + 4.0))
    u = Step("normal u", 2.0 * t - 1.0)
    p = reduce(lambda inner, coefficient: inner * u + coefficient, coefficients)
    tail = Step("normal tail", op("exp", op("*", -0.5, z, z)) * t * p)
    return op("if", op("<", z, 0.0), tail, 1.0 - tail)
