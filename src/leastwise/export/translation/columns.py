"""A recipe as arithmetic: from a table's typed columns to clean numbers and levels."""

from collections.abc import Callable
from functools import cache

import numpy as np

from leastwise.export.arithmetic import Levels, Step, Value, flag, op
from leastwise.export.translation.cells import NEW, NONE, Cells
from leastwise.language import _
from leastwise.recipe.recipe import CategoryRule, NumberRule, Recipe
from leastwise.values.batch import MISSING_KEY


class Columns:
    """The values of a recipe's rules. Each is made once, so that all terms share it."""

    def __init__(self, recipe: Recipe) -> None:
        self.rules = recipe.rules
        self.cells = Cells(self.rules)
        self.number: Callable[[str], Step] = cache(self._number)
        self.levels: Callable[[str], tuple[Levels, np.ndarray]] = cache(self._levels)

    def is_missing(self, name: str) -> Value:
        """1 where a number is missing, and 0 elsewhere."""
        return flag(op("is missing", self.cells.number(self.rules[name])))

    def observed(self, name: str) -> Value:
        """A number before imputation, which may be missing."""
        rule = self.rules[name]
        assert isinstance(rule, NumberRule)
        return self.cells.number(rule) - rule.origin

    def imputed_shares(self, name: str) -> dict[int, Step]:
        """By level's code, the imputed value of its dummy where the category is missing, and 0 elsewhere."""
        return {}

    def _number(self, name: str) -> Step:
        rule = self.rules[name]
        assert isinstance(rule, NumberRule)
        value = self.observed(name)
        return Step(name, value if rule.fill is None else op("or else", value, rule.fill))

    def _levels(self, name: str) -> tuple[Levels, np.ndarray]:
        """The rows that a category chooses between, and each row's dummies. A new level's are the levels' shares."""
        rule = self.category(name)
        labels = list(rule.levels)
        dummies = list(np.eye(len(labels)))
        if rule.other is None or (rule.missing is None and rule.keeps_missing):
            labels.append(_(NEW))
            dummies.append(np.array(rule.shares))
        missing_row = None
        if not rule.keeps_missing:
            missing_row = len(labels)
            labels.append(_(NONE))
            dummies.append(np.full(len(rule.levels), np.nan))
        return self._axis(rule, name, labels, missing_row), np.array(dummies)

    def observed_levels(self, name: str) -> Levels:
        """A row for each of a category's levels, then one for a new level and one for a missing value."""
        rule = self.category(name)
        labels = [*rule.levels, _("(new)"), _("(blank)")]
        return self._axis(rule, _("{name} if known", name=name), labels, len(labels) - 1)

    def category(self, name: str) -> CategoryRule:
        rule = self.rules[name]
        assert isinstance(rule, CategoryRule)
        return rule

    def _axis(self, rule: CategoryRule, name: str, labels: list[str], missing_row: int | None) -> Levels:
        """A new level takes the row after the rule's levels. Without a `missing_row`, the rule places a blank."""
        size = len(rule.levels)

        def find(keys: np.ndarray) -> np.ndarray:
            codes = rule.lookup(keys)[0]
            rows = np.where(codes < 0, size, codes)
            return rows if missing_row is None else np.where(keys == MISSING_KEY, missing_row, rows)

        return self.cells.axis(rule, name, labels, find, size if rule.other is None else rule.other)
