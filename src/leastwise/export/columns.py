"""A recipe as arithmetic: from a table's typed columns to clean numbers and levels."""

from collections.abc import Callable
from functools import cache

import numpy as np

from leastwise.clean.batch import MISSING_KEY
from leastwise.clean.dates import day
from leastwise.clean.levels import level_index
from leastwise.clean.reading import Reading
from leastwise.clean.recipe import CategoryRule, NumberRule, Recipe, Rule
from leastwise.export.arithmetic import Cell, Input, Levels, Step, Table, Value, flag, op, total
from leastwise.export.spellings import levels_axis
from leastwise.wording import listed, number

NEW, NONE = "(new: the average)", "(no prediction)"


class Columns:
    """The values of a recipe's rules. Each is made once, so that all terms share it."""

    def __init__(self, recipe: Recipe) -> None:
        self.rules = recipe.rules
        # C(x) is derived from x where the model has both.
        typed = {rule.column: self.rules.get(rule.column, rule) for rule in self.rules.values()}
        self.inputs = {column: _input(rule) for column, rule in typed.items()}
        self._readings = {column: rule.reading for column, rule in typed.items()}
        self.number: Callable[[str], Step] = cache(self._number)
        self.levels: Callable[[str], tuple[Levels, np.ndarray]] = cache(self._levels)
        self._given: Callable[[str], Value] = cache(self._read)

    def gap(self, name: str) -> Value:
        """1 where a number is missing, and 0 elsewhere."""
        return flag(op("is missing", self._given(self.rules[name].column)))

    def read(self, name: str) -> Value:
        """A number rule's value, or missing."""
        rule = self.rules[name]
        assert isinstance(rule, NumberRule)
        return total([self._given(rule.column), -rule.origin])

    def shares(self, name: str) -> list[tuple[int, Step]]:
        """What a fill moves from a category's reference to each of these levels."""
        return []

    def _read(self, column: str) -> Value:
        """A column's number, or missing."""
        reading = self._readings[column]
        value: Value = self.inputs[column]
        if reading.kind == "mapped":
            value = _mapped(column, value, reading)
        for code in dict.fromkeys(reading.codes):
            value = op("unless", value, code)
        return value

    def _number(self, name: str) -> Step:
        rule = self.rules[name]
        assert isinstance(rule, NumberRule)
        return Step(name, self.read(name) if rule.fill is None else op("or else", self.read(name), rule.fill))

    def _levels(self, name: str) -> tuple[Levels, np.ndarray]:
        """The rows that a category chooses between, and each row's dummies."""
        rule = self.rules[name]
        assert isinstance(rule, CategoryRule)
        size = len(rule.levels)
        labels, dummies = list(rule.levels), list(np.eye(size))
        if rule.other is None or (rule.missing is None and rule.keeps_missing):
            labels, dummies = [*labels, NEW], [*dummies, np.array(rule.shares)]
        if not rule.keeps_missing:
            labels, dummies = [*labels, NONE], [*dummies, np.full(size, np.nan)]

        def find(keys: np.ndarray) -> np.ndarray:
            codes = rule.lookup(keys)[0]
            return np.where(
                (keys == MISSING_KEY) & (not rule.keeps_missing), len(labels) - 1, np.where(codes < 0, size, codes)
            )

        return self.axis(rule, name, labels, find), np.array(dummies)

    def axis(
        self, rule: CategoryRule, name: str, labels: list[str], find: Callable[[np.ndarray], np.ndarray]
    ) -> Levels:
        """Rows for a category to choose between, of which the one after its levels is for a new level."""
        given = self.inputs[rule.column]
        as_written = given.kind == "text" and self._readings[rule.column].kind != "mapped"
        text = given if as_written else op("text", self._given(rule.column))
        marks = (*rule.reading.marks, *(f"{code:.15g}" for code in rule.reading.codes))
        default = len(rule.levels) if rule.other is None else rule.other
        return levels_axis(name, labels, text, rule.levels + rule.merged, marks, find, default)


def _mapped(column: str, text: Value, reading: Reading) -> Step:
    levels, numbers = zip(*reading.mapping)

    def find(keys: np.ndarray) -> np.ndarray:
        return level_index(levels).find(keys) % (len(levels) + 1)

    axis = levels_axis(column, [*levels, "(any other: missing)"], text, levels, reading.marks, find, len(levels))
    return Step(f"{column} number", Table(f"{column} as a number", (axis,), Cell("number", np.append(numbers, np.nan))))


def _input(rule: Rule) -> Input:
    reading = rule.reading
    if isinstance(rule, CategoryRule):
        own = [at for at in range(len(rule.levels)) if not at or at not in (rule.other, rule.missing)]
        choices = tuple(rule.levels[at] for at in own)
        commonest = rule.levels[max(own, key=rule.shares.__getitem__)]
        return Input(rule.column, "text", f"a level, such as {listed(map(repr, choices[:3]))}", commonest, choices)
    if reading.kind == "mapped":
        choices = tuple(level for level, _ in reading.mapping)
        return Input(rule.column, "text", f"one of {listed(map(repr, choices))}", choices[0], choices)
    low, high = rule.low + rule.origin, rule.high + rule.origin
    typical = (low + high) / 2 if rule.fill is None else rule.fill + rule.origin
    if reading.kind == "date":
        return Input(
            rule.column,
            "date",
            f"a date; training had {day(low)} to {day(high)}",
            float(round(typical)),
            (),
            (low, high),
        )
    unit = f" in {reading.style.unit!r}, without the unit" if reading.style.unit else ""
    unit = " as a fraction, so 0.125 for 12.5%" if reading.style.scale != 1 else unit
    expects = f"a number{unit}; training had {number(low, 6)} to {number(high, 6)}"
    digits = 0 if low % 1 == high % 1 == 0 and high - low > 1 else max(2 - int(np.log10(high - low or 1)), 0)
    return Input(rule.column, "number", expects, min(max(round(typical, digits), low), high), (), (low, high))
