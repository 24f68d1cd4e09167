"""A smooth term of an additive model as the sum of its parts, each a lookup table over one axis or two."""

from functools import cache

import numpy as np

from leastwise.export.arithmetic import Levels, RowsByKey, Step, Value, modulo, total
from leastwise.export.translation.basis import Basis, linear_spline, table_of
from leastwise.export.translation.cells import NEW, NONE, weekday
from leastwise.export.translation.columns import Columns
from leastwise.export.translation.expressions import Expressions
from leastwise.export.translation.known import unsupported
from leastwise.language import _
from leastwise.model.shapes import labels_of
from leastwise.recipe.recipe import Recipe
from leastwise.terms.axes import PERIODS, Axis, size_of_part
from leastwise.terms.design import Term


class Smooths:
    """`basis` gives the marginal basis of an axis. It is made once, so that all parts share it."""

    def __init__(self, recipe: Recipe, columns: Columns, expressions: Expressions) -> None:
        self._recipe = recipe
        self._columns = columns
        self._expressions = expressions
        self.basis = cache(self._basis)

    def contribution(self, name: str, term: Term, beta: np.ndarray, centres: np.ndarray) -> Step:
        tables: list[Value] = []
        start = 0
        for part in term.parts:
            bases = list(map(self.basis, part))
            size = size_of_part(part)
            # A part's last axis changes fastest, and a table's first.
            order = start + np.arange(size).reshape([axis.size for axis in part]).ravel(order="F")
            tables.append(table_of(" × ".join(basis.name for basis in bases), bases, beta[order], centres[order]))
            start += size
        return Step(f"{name} effect", total(tables))

    def _basis(self, axis: Axis) -> Basis:
        if axis.view == "level":
            return self._of_category(axis)
        if axis.expression:
            return linear_spline(axis.rule, Step(axis.rule, self._expressions.value(axis.expression)), axis.knots)
        x = self._columns.number(axis.rule)
        name = f"{axis.rule} {axis.view}"
        missing: RowsByKey = {} if self._recipe.rules[axis.rule].keeps_missing else {None: axis.size + 1}
        match axis.view:
            case "value":
                return linear_spline(axis.rule, x, axis.knots)
            case "season" | "hour":
                days = Step(f"{name} days", x + axis.origin)
                return linear_spline(name, Step(name, modulo(days, PERIODS[axis.view])), axis.knots)
            case "weekday":
                day = Step(name, weekday(name, x + axis.origin))
                return self._indicators(axis, name, day, {**{float(at): at for at in range(1, 7)}, **missing}, 0)
            case "code":
                rows: RowsByKey = dict(zip(axis.knots, axis.groups))
                return self._indicators(axis, name, x, rows | missing, axis.groups[-1])
            case "gap":
                return self._indicators(axis, name, Step(name, self._columns.is_missing(axis.rule)), {1.0: 1}, 0)
        raise unsupported(axis.view)

    def _of_category(self, axis: Axis) -> Basis:
        levels, dummies = self._columns.levels(axis.rule)
        unpredicted = np.isnan(dummies[len(axis.groups) :, 0])
        rows = [*axis.groups, *(axis.size + unpredicted).tolist()]
        by_key = {key: rows[at] for key, at in levels.rows.items()}
        return self._indicators(axis, axis.rule, levels.key, by_key, rows[levels.default])

    def _indicators(self, axis: Axis, name: str, key: Step, rows: RowsByKey, default: int) -> Basis:
        """An indicator for each group of the axis. Two more rows follow: one in no group, one without a prediction."""
        used = sorted({default, *rows.values()})
        labels = [*labels_of(axis, self._recipe), _(NEW), _(NONE)]
        places = {row: at for at, row in enumerate(used)}
        weights = np.vstack([np.eye(axis.size), np.zeros(axis.size), np.full(axis.size, np.nan)])
        by_key = {value: places[row] for value, row in rows.items() if row != default}
        levels = Levels(name, tuple(labels[row] for row in used), key, by_key, places[default])
        return Basis(name, weights[used, None], levels)
