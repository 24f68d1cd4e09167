"""A recipe's imputation as arithmetic: each variable's fitted value, its residual, and then its formula.

A variable is a number or one dummy of a category. Its fitted value comes from the complete columns, and its formula
adds a multiple of the residual of each other variable that the row has.
"""

from collections.abc import Iterator

import numpy as np

from leastwise.export.arithmetic import Cell, Levels, LookupTable, Step, Value, clipped, dot, op, total
from leastwise.export.translation.columns import Columns
from leastwise.language import _
from leastwise.recipe.imputation import Imputation, ImputedColumn
from leastwise.recipe.recipe import Recipe


class ImputedColumns(Columns):
    """The model's columns, where some of them impute their missing values by a formula."""

    def __init__(self, recipe: Recipe, imputation: Imputation) -> None:
        super().__init__(recipe)
        self._imputation = imputation
        self._axes = {column.name: self.observed_levels(column.name) for column in imputation.imputed if column.codes}
        self._variables = [(column, code) for column in imputation.imputed for code in column.codes or [0]]
        self._names = [
            f"{column.name} {self.category(column.name).levels[code]}" if code else column.name
            for column, code in self._variables
        ]
        self._fitted = [Step(f"{name} fitted", total(self._regression(at))) for at, name in enumerate(self._names)]
        self._residuals = [
            Step(f"{name} residual", op("or else", self._variable(name, *variable) - fitted, 0.0))
            for name, variable, fitted in zip(self._names, self._variables, self._fitted)
        ]
        self._shares = {name: self._imputed_dummies(name, axis) for name, axis in self._axes.items()}

    def imputed_shares(self, name: str) -> dict[int, Step]:
        return self._shares.get(name, {})

    def _imputed_dummies(self, name: str, axis: Levels) -> dict[int, Step]:
        marks = Cell(_("blank"), np.eye(len(axis.labels))[-1])
        missing = LookupTable(_("{name} blanks", name=name), (axis,), marks)
        return {
            code: Step(_("{name} share", name=self._names[at]), missing * self._formula(at))
            for at, (column, code) in enumerate(self._variables)
            if column.name == name
        }

    def _number(self, name: str) -> Step:
        if name not in self._imputation.spans:
            return super()._number(name)
        at = self._imputation.spans[name].start
        bounds = self._variables[at][0].bounds
        imputed = Step(f"{name} imputed", self._formula(at))
        return Step(name, op("or else", self.observed(name), clipped(imputed, *bounds) if bounds else imputed))

    def _formula(self, at: int) -> Value:
        imputation = self._imputation
        inputs = [*self._residuals[:at], self._fitted[at], *self._residuals[at + 1 :]]
        return dot(imputation.formula[:, at], inputs) + (imputation.correction[at] - imputation.centre[at])

    def _regression(self, at: int) -> Iterator[Value]:
        """The terms of a variable's regression on the complete columns."""
        coefficients = self._imputation.regression[:, at]
        yield coefficients[0]
        start = 1
        for column in self._imputation.complete:
            own = coefficients[start : start + column.size]
            start += column.size
            if column.shares:
                axis, dummies = self.levels(column.name)
                title = _("{target} by {column}", target=self._names[at], column=column.name)
                yield LookupTable(title, (axis,), Cell(_("fitted value"), dummies[:, 1:] @ own))
            else:
                yield own[0] * (self.number(column.name) - column.mean)

    def _variable(self, name: str, column: ImputedColumn, code: int) -> Value:
        """A number or a dummy, which is missing for a new level too."""
        if not column.codes:
            return self.observed(column.name)
        axis = self._axes[column.name]
        dummy = np.eye(len(axis.labels))[code]
        dummy[-2:] = np.nan
        return LookupTable(_("{name} known", name=name), (axis,), Cell(_("indicator"), dummy))
