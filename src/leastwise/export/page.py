"""Arithmetic as JSON, for the script of the report's page to work out.

A value is a constant or `[operator, *operands]`. Besides those of `Op` there are `["input", i]`, `["step", i]`,
`["error"]`, `["table", axes, body]` and `["cell", numbers]`, whose last axis changes fastest. The page reads no text:
an input with choices is the place of one, and the row that each choice leads to is found here.
"""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from leastwise.export.arithmetic import Bands, Cell, Folded, Input, Levels, LookupTable, Op, Operand, Step, Value
from leastwise.export.translation.axes import fold_texts
from leastwise.export.translation.basis import Basis
from leastwise.export.translation.intervals import ERROR, ColumnRun
from leastwise.linalg.factors import DiagonalPlusLowRank
from leastwise.model.fitted import Estimates
from leastwise.records import builtin

# The texts or numbers that an input can be set to.
Choices = Sequence[str | float | None]
_LARGEST_SHORT = 2**15 - 1
_TEXT_OPERATORS = {
    "spaced": lambda text: " ".join(text.split()),
    "first word": lambda text: text.partition(" ")[0],
    "later words": lambda text: text.partition(" ")[2],
    "join": lambda *texts: "".join(texts),
}


class Writer:
    """`steps` and `axes` gather what the written values refer to. A table keeps the rows that the `choices` reach."""

    def __init__(self, columns: Sequence[str], choices: Mapping[str, Choices]) -> None:
        self._inputs = {column: at for at, column in enumerate(columns)}
        self._choices = choices
        self.steps: list[object] = []
        self.axes: list[dict[str, object]] = []
        self._steps: dict[Step, int] = {}
        self._axes: dict[Levels | Bands, tuple[int, np.ndarray]] = {}

    def value(self, value: Operand, table: LookupTable | None = None) -> object:
        match value:
            case Input():
                # An input without a control, as a row's weight is, stays blank.
                place = self._inputs.get(value.column)
                return ["error"] if value is ERROR else None if place is None else ["input", place]
            case Step():
                if value not in self._steps:
                    self.steps.append(self.value(value.value))
                    self._steps[value] = len(self.steps) - 1
                return ["step", self._steps[value]]
            case Op():
                return [value.operator, *(self.value(operand, table) for operand in value.operands)]
            case LookupTable():
                return ["table", [self._axis(axis)[0] for axis in value.axes], self.value(value.body, value)]
            case Cell():
                assert table
                kept = np.ix_(*(self._axis(axis)[1] for axis in table.axes))
                return ["cell", np.ravel(np.broadcast_to(value.values, table.shape)[kept]).tolist()]
            case float() if math.isinf(value):
                return ["/", math.copysign(1, value), 0]
        return builtin(value)

    def covariance(self, runs: list[ColumnRun], estimates: Estimates, *, short: bool) -> dict[str, object]:
        """For standard errors: how to make the model columns, and the covariance factor's rows less leading zeros.

        Of a diagonal plus low rank factor those are the rows of `left`. `short` keeps them to 16 bits, in units of
        each row's largest number, which gives a standard error to about four digits.
        """
        assert estimates.covariance
        factor = estimates.covariance.factor
        diagonal = estimates.covariance.diagonal
        low_rank = dict[str, object]()
        if isinstance(factor, DiagonalPlusLowRank):
            low_rank = {"own": factor.diagonal.tolist(), "right": _packed(factor.right, "<f8")}
            factor = factor.left
        firsts = (factor != 0).argmax(axis=1).tolist()
        units = np.abs(factor).max(axis=1, initial=1e-300) / _LARGEST_SHORT if short else np.ones(len(factor))
        numbers = np.concatenate([row[first:] / unit for row, first, unit in zip(factor, firsts, units)])
        return low_rank | {
            "runs": [{"start": run.start, "bases": [self._basis(basis) for basis in run.bases]} for run in runs],
            "shift": estimates.shift.tolist(),
            "alone": None if diagonal is None else diagonal.tolist(),
            "firsts": firsts,
            "width": factor.shape[1],
            "units": units.tolist() if short else None,
            "factor": _packed(numbers.round(), "<i2") if short else _packed(numbers, "<f8"),
        }

    def _basis(self, basis: Basis) -> dict[str, object]:
        """Each row lists its weights that are not zero, as `[factor, column, weight]`: `powers`, then `extras`."""
        axis, kept = self._axis(basis.axis) if basis.axis else (None, np.zeros(1, int))
        return {
            "axis": axis,
            "x": self.value(basis.x),
            "powers": basis.powers,
            "extras": [self.value(extra) for extra in basis.extras],
            "starts": None if basis.starts is None else basis.starts[kept].tolist(),
            "width": basis.weights.shape[2],
            "rows": [
                [[p, c, float(row[p, c])] for p, c in np.argwhere(row).tolist()]
                for row in map(basis.weights.__getitem__, kept)
            ],
        }

    def _axis(self, axis: Levels | Bands) -> tuple[int, np.ndarray]:
        """Its place among the `axes`, and the rows that it keeps."""
        if axis not in self._axes:
            kept = np.arange(len(axis.labels))
            written = dict[str, object]()
            if isinstance(axis, Bands):
                written = {"number": self.value(axis.number), "edges": axis.edges, "above": axis.edge_in == "above"}
            elif (column := _source(axis.key)) is not None and column in self._choices:
                rows = [axis.rows.get(key, axis.default) for key in _keys(axis.key.value, self._choices[column])]
                kept, places = np.unique(rows, return_inverse=True)
                written = {"choice": self._inputs[column], "rows": places.tolist()}
            else:
                written = {"key": self.value(axis.key), "rows": list(axis.rows.items()), "otherwise": axis.default}
            self.axes.append(written | {"size": len(kept)})
            self._axes[axis] = len(self.axes) - 1, kept
        return self._axes[axis]


def _packed(numbers: np.ndarray, dtype: str) -> str:
    return base64.b64encode(numbers.astype(dtype).tobytes()).decode()


def _source(value: Operand) -> str | None:
    """The column from which a key is made, unless it goes through a table."""
    match value:
        case Input(column):
            return column
        case Step(_, inner) | Folded(inner) | Op(_, (inner, *_)):
            return _source(inner)
    return None


def _keys(key: Value, choices: Choices) -> Choices:
    """The value of a lookup table's key for each of its input's choices."""
    if not isinstance(key, Folded):
        return choices
    return fold_texts(_texts(key.text, list(map(str, choices))), key.matching)


def _texts(text: Operand, cells: list[str]) -> Iterable[str]:
    """The values of an expression in text, where its input holds each of the `cells`."""
    match text:
        case Step():
            return _texts(text.value, cells)
        case Op():
            return map(_TEXT_OPERATORS[text.operator], *(_texts(operand, cells) for operand in text.operands))
    return [text] * len(cells) if isinstance(text, str) else cells
