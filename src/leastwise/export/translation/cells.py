"""A table's typed columns as the numbers and levels that a recipe's rules read, before any imputation."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import count

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise.export.arithmetic import Cell, Input, Levels, LookupTable, Step, Value, flag, modulo, op
from leastwise.export.translation.axes import Find, bands_axis, number_axis, text_axis
from leastwise.export.translation.expressions import Expressions, operation
from leastwise.export.translation.inputs import (
    column_input,
    derived_input,
    example_input,
    level_input,
    level_values,
    texts_in,
)
from leastwise.export.translation.known import Inexact, unsupported
from leastwise.formula.spelling import columns_of, label
from leastwise.formula.tree import Bins, Call, Expression, Name, Operation
from leastwise.language import N_, _
from leastwise.recipe.groups import Values
from leastwise.recipe.recipe import CategoryRule, Rule
from leastwise.recipe.stems import MORE
from leastwise.values.batch import MISSING_KEY
from leastwise.values.computing import day_of, declared_levels, edges_of
from leastwise.values.levels import TRUTHS, encode_numbers, level_index
from leastwise.values.reading import Reading
from leastwise.wording import quoted

NEW = N_("(new: the average)")
NONE = N_("(no prediction)")
_ASCII_MORE = " ..."


class Cells:
    """Reads a row's cells as the recipe does. `inputs` gathers the columns that are read, by name."""

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self.inputs: dict[str, Input] = {}
        self._readings: dict[str, Reading] = {}
        for each in rules.values():
            # C(x) is derived from x where the model has both.
            rule = rules.get(each.column, each)
            derived = rule.reading.derived
            self._readings[rule.column] = derived.readings[rule.column] if derived else rule.reading
            given = derived_input(rule.column, derived) if derived else column_input(rule)
            self.inputs[rule.column] = replace(given, duration=bool(self._readings[rule.column].style.clock))
        self._column: Callable[[str], Value] = cache(self._read)
        self._expressions = Expressions(self._leaf, {})

    def number(self, rule: Rule) -> Value:
        """A rule's number, which may be missing."""
        reading = rule.reading
        if reading.derived:
            value = self._expressions.value(reading.derived.expression)
            return value if reading.stand_in is None else op("or else", value, reading.stand_in)
        value = cell = self._column(rule.column)
        for special in reading.special:
            value = op("if", op("=", cell, special), reading.stand_in, value)
        return value

    def unmodelled_number(self, column: str, reading: Reading, expects: str, typical: float) -> Value:
        """The number in a column that may have no rule, such as the weights."""
        self._readings.setdefault(column, reading)
        self.inputs.setdefault(column, Input(column, "number", expects, typical))
        return self._column(column)

    def level_number(self, column: str, reading: Reading, levels: tuple[str, ...]) -> Step:
        """The number of a column's level from 0, or missing. The column may have no rule."""
        self._readings.setdefault(column, reading)
        self.inputs.setdefault(column, level_input(column, levels))
        return self._by_level(column, dict(zip(levels, count())))

    def values_axis(self, values: Values) -> Levels:
        """A row for each of a column's values, and a last one for any other. The column may have no rule."""
        column = values.column
        reading = values.reading
        size = len(values)
        labels = values.labels().to_list()
        self._readings.setdefault(column, reading)
        if values.numbers is not None:
            self.inputs.setdefault(column, example_input(column, reading.kind, labels[0], float(values.numbers[0])))
            rows = dict(zip(values.numbers.tolist(), range(size)))
            return Levels(column, (*labels, _(NEW)), Step(f"{column} key", self._column(column)), rows, size)

        def find(keys: np.ndarray) -> np.ndarray:
            return values.lookup.find(keys) % (size + 1)

        if self.inputs.setdefault(column, level_input(column, values.texts)).kind == "text":
            return text_axis(column, [*labels, _(NEW)], self.inputs[column], labels, reading, find, size)
        return number_axis(column, [*labels, _(NEW)], self._column(column), _numbered(labels), find, size)

    def axis(self, rule: CategoryRule, name: str, labels: Sequence[str], find: Find, default: int) -> Levels:
        """The rows named `labels`, as a category chooses them: by its text, or by the number that stands for it."""
        levels = rule.levels + rule.merged
        derived = rule.reading.derived
        if rule.stems:
            texts = {float(at): level for at, level in enumerate([*levels, ""], 1)}
            return number_axis(name, labels, self._stemmed(rule), texts, find, default)
        if values := level_values(rule):
            values |= dict.fromkeys(rule.reading.codes, "")
            return number_axis(name, labels, self.inputs[rule.column], values, find, default)
        if not derived and self._readings[rule.column].kind == "category":
            return text_axis(name, labels, self.inputs[rule.column], levels, rule.reading, find, default)
        call = derived.expression if derived else Call("C", Name(rule.column))
        assert isinstance(call, Call)
        value = self._expressions.value(call.argument)
        value = _interval(label(call), value, call.bins) if call.bins else value
        numbers = {float(at): level for at, level in enumerate(declared_levels(call), 1)} or _numbered(levels)
        return number_axis(name, labels, value, numbers, find, default)

    def _stemmed(self, rule: CategoryRule) -> Value:
        """The number of a name's level from 1, or else of the level for its first words. A blank's is the last."""
        # A stem's closing mark is spelt in ASCII, so that it puts no other character into an export.
        levels = [level.replace(MORE, _ASCII_MORE) for level in rule.levels + rule.merged]
        numbers = dict(zip(levels, count(1)))
        stems = {level: at for level, at in numbers.items() if level.endswith(_ASCII_MORE)}
        rest = Step(f"{rule.name} words", op("spaced", self.inputs[rule.column]))
        words = op("first word", rest)
        found: Value = 0.0
        for _word in range(rule.stems):
            found = op("or else", self._by_level(rule.column, stems, text=op("join", words, _ASCII_MORE)), found)
            rest = Step(f"{rule.name} later words", op("later words", rest))
            words = op("join", op("join", words, " "), op("first word", rest))
        return op("or else", self._by_level(rule.column, numbers, blank=len(levels) + 1), found)

    def _read(self, column: str) -> Value:
        """A column's number, with the codes for missing taken out."""
        reading = self._readings[column]
        value: Value = self.inputs[column]
        if reading.kind == "category":
            raise Inexact(_("it takes the levels of {column} for numbers", column=quoted(column)))
        if reading.kind == "mapped":
            value = self._by_level(column, dict(reading.mapping))
        for code in dict.fromkeys(reading.codes):
            value = op("unless", value, code)
        return value

    def _by_level(
        self,
        column: str,
        numbers: Mapping[str, float],
        other: float = np.nan,
        blank: float = np.nan,
        text: Value | None = None,
    ) -> Step:
        """A lookup of `text`, or else of the column, that gives each level's number."""
        reading = self._readings[column]
        levels = tuple(numbers)
        size = len(levels)

        def find(keys: np.ndarray) -> np.ndarray:
            rows = level_index(levels, reading.matching).find(keys) % (size + 1)
            return np.where(keys == MISSING_KEY, size + 1, rows)

        labels = [*levels, _("(any other)"), _("(blank)")]
        axis = text_axis(column, labels, text or self.inputs[column], levels, reading, find, size)
        cell = Cell(_("number"), np.array([*numbers.values(), other, blank], float))
        return Step(f"{column} number", LookupTable(_("{column} as a number", column=column), (axis,), cell))

    def _leaf(self, leaf: Expression) -> Value:
        """The part of an expression that reads a column, such as `month(sold)` or `town == "Oslo"`."""
        [column] = columns_of(leaf)
        kind = self._readings[column].kind
        match leaf:
            case Name():
                return self._column(column)
            case Call("is.na") if kind == "category":
                return self._by_level(column, {}, other=0.0, blank=1.0)
            case Call("is.na"):
                return flag(op("is missing", self._column(column)))
            case Call("year" | "month" as part):
                return op(part, self._column(column))
            case Call("weekday"):
                return weekday(label(leaf), self._column(column)) + 1.0
            case Operation("==" | "!=" | "%in%" as sign, _) if kind == "category":
                return self._by_level(column, dict.fromkeys(texts_in(leaf), sign != "!="), other=sign == "!=")
            case Operation(sign, _):
                bounds = (
                    day_of(t, column) if kind == "date" else float(TRUTHS.get(t.lower(), t)) for t in texts_in(leaf)
                )
                return operation(label(leaf), sign, [self._column(column), *bounds])
        raise unsupported(label(leaf))


def weekday(name: str, days: Value) -> Value:
    """From 0 for Monday."""
    return modulo(Step(f"{name} days", op("floor", days + 3.0)), 7.0)


def _interval(name: str, value: Value, bins: Bins) -> Value:
    """The number of a value's interval, from 1."""
    edges = edges_of(bins)
    x = Step(f"{name} value", value)
    axis = bands_axis(name, x, edges[np.isfinite(edges)], "below" if bins.right else "above")
    numbers = (np.arange(len(axis.labels)) + np.isinf(edges[0])) % len(edges)
    intervals = Cell(_("interval"), np.where(numbers, numbers, np.nan))
    found = LookupTable(_("{name} interval", name=name), (axis,), intervals)
    end = float(edges[0 if bins.right else -1])
    closed = bins.include_lowest and np.isfinite(end)
    return op("if", op("=", x, end), 1.0 if bins.right else len(edges) - 1.0, found) if closed else found


def _numbered(levels: Sequence[str]) -> dict[float, str]:
    """The numbers that these levels are spelt from."""
    values = pl.Series(levels).cast(pl.Float64, strict=False).drop_nulls().drop_nans().to_numpy()
    codes = encode_numbers(values)
    return dict(zip(values.tolist(), codes.labels.gather(codes.codes)))
