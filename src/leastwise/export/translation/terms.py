"""The terms of a model as arithmetic: their bases, and their contributions to a linear predictor."""

import math

import numpy as np

from leastwise.export.arithmetic import Cell, LookupTable, Step, total
from leastwise.export.translation.basis import Basis, natural_spline, polynomial, require_size, table_of
from leastwise.export.translation.columns import Columns
from leastwise.export.translation.expressions import Expressions
from leastwise.export.translation.imputation import ImputedColumns
from leastwise.export.translation.smooths import Smooths
from leastwise.formula.spelling import label
from leastwise.formula.tree import Call, Expression
from leastwise.language import _
from leastwise.model.fitted import Fitted
from leastwise.recipe.groups import Grouping
from leastwise.terms.design import RandomEffects, Term, category_of


class Terms:
    """Translates one model's terms. They share the steps that clean the `columns` and work out the `expressions`."""

    def __init__(self, fitted: Fitted) -> None:
        recipe = fitted.recipe
        self.columns = ImputedColumns(recipe, recipe.fills) if recipe.fills else Columns(recipe)
        self.expressions = Expressions(lambda leaf: self.columns.number(label(leaf)), fitted.design.learned)
        self.smooths = Smooths(recipe, self.columns, self.expressions)

    def bases(self, term: Term) -> list[Basis]:
        """Those whose tensor product is a parametric term."""
        return [self._basis(variable, full=full) for variable, full in zip(term.variables, term.full)]

    def contribution(self, name: str, term: Term, beta: np.ndarray, centres: np.ndarray) -> Step:
        """The term's model columns less their `centres`, times `beta`."""
        if term.parts:
            return self.smooths.contribution(name, term, beta, centres)
        size = len(beta) - len(term.indicators)
        table = table_of(name, self.bases(term), beta[:size], centres[:size])
        parts = [table.body]
        for at, column in enumerate(term.indicators, size):
            indicator = self.columns.is_missing(column) - centres[at]
            parts.append(Cell(_("if {column} is missing", column=column), beta[at]) * indicator)
        return Step(f"{name} effect", LookupTable(name, table.axes, total(parts)))

    def by_level(self, grouping: Grouping, values: np.ndarray) -> Step:
        """The value of a row's level in a set of absorbed or random effects. A level that training lacked has 0."""
        shape = [len(part) + 1 for part in grouping.parts]
        require_size(math.prod(shape))
        table = np.zeros(shape)
        table[grouping.split()] = values[:-1]
        axes = tuple(map(self.columns.cells.values_axis, grouping.parts))
        return Step(f"{grouping.name} effect", LookupTable(grouping.name, axes, Cell(_("effect"), table)))

    def slope_columns(self, effects: RandomEffects) -> list[Step]:
        """The model columns that have random slopes."""
        units = ((term, unit) for term in effects.terms for unit in np.eye(term.width))
        return [
            self.contribution(f"{effects.name} {name}", term, unit, 0 * unit)
            for (term, unit), name in zip(units, effects.names[1:])
        ]

    def _basis(self, variable: Expression, *, full: bool) -> Basis:
        """A category has a dummy for every level if it is coded in `full`, and else treatment contrasts."""
        name = label(variable)
        if rule := category_of(variable, self.columns.rules):
            axis, dummies = self.columns.levels(rule.name)
            shares = self.columns.imputed_shares(rule.name)
            unit = np.eye(len(rule.levels))
            contrasts = (np.broadcast_to(unit[code] - unit[0], dummies.shape) for code in shares)
            weights = np.stack([dummies, *contrasts], axis=1)[:, :, int(not full) :]
            return Basis(name, weights, axis, extras=tuple(shares.values()))
        match variable:
            case Call("poly", inner, int(degree)):
                return polynomial(label(inner), self.expressions.value(inner), degree)
            case Call("ns", inner):
                return natural_spline(label(inner), self.expressions.value(inner), self.expressions.learned[name])
        return polynomial(name, self.expressions.value(variable))
