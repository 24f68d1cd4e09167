"""Tables that are held in memory: frames, arrays, dicts and lists."""

import math
import sys
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.io.columns import (
    PARTITION_BYTES,
    Column,
    check_width,
    chunk_rows,
    numbered_names,
    positional_name,
    unique_names,
)
from leastwise.io.frames.objects import comes_from, from_scalar, is_scalar, to_column
from leastwise.io.inputs import reason
from leastwise.io.table import HEAD_ROWS, UNNAMED, Chunk, Origin, Partition, Projection, Readers
from leastwise.language import _, ngettext
from leastwise.limits import cores
from leastwise.wording import quoted

# Names, if there are any, and columns: as a table has them in the end, and as its container gives them.
Named = tuple[Sequence[object] | None, list[Column]]
Split = tuple[Sequence[object] | None, Sequence[Any]]


class MemoryPart(Partition, frozen=True):
    """Rows in memory. Their chunks are views."""

    rows: Chunk

    @classmethod
    def of(cls, rows: Chunk) -> "MemoryPart":
        return cls(rows, names=list(rows.columns))

    def head(self) -> Chunk:
        return self.rows.between(0, HEAD_ROWS)

    def chunks(self, wanted: Projection) -> Readers:
        # Views cost no memory, and threads wait less for each other over long ones. Each core still gets two.
        least = chunk_rows(len(wanted.columns))
        size = wanted.batch_rows or min(max(math.ceil(len(self.rows.places) / (2 * cores())), least), 4 * least)
        return replace(self.rows, columns={name: self.rows.columns[name] for name in wanted.columns}).readers(size)

    def split(self) -> list[Partition]:
        size = sum(c.nbytes if isinstance(c, np.ndarray) else c.estimated_size() for c in self.rows.columns.values())
        step = len(self.rows.places) // max(int(size // PARTITION_BYTES), 1) + 1
        return [replace(self, rows=read()) for read in self.rows.readers(step)]


def from_memory(data: Any, origin: Origin = UNNAMED) -> Chunk:
    """Any table in memory, or a pair (X, y), as one chunk."""
    try:
        given, columns = _with_target(*data) if is_pair(data) else _named_columns(data)
    except LeastwiseError:
        raise
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise LeastwiseError(
            _("This {type} cannot be read as a table: {reason}.", type=type(data).__name__, reason=reason(error)),
            _("Give columns of numbers, text or dates."),
        ) from error
    names = unique_names(given or numbered_names(len(columns)))
    rows = len(columns[0])
    for name, column in zip(names, columns):
        if len(column) != rows:
            raise LeastwiseError(
                _(
                    "{name} has {values}, but {other} has {rows}.",
                    name=quoted(name),
                    values=ngettext("{count} value", "{count} values", len(column)),
                    other=quoted(names[0]),
                    rows=f"{rows:,}",
                ),
                _("Give every column one value for each row."),
            )
    return Chunk(dict(zip(names, columns)), range(1, rows + 1), origin)


def is_pair(data: object) -> bool:
    return isinstance(data, tuple) and len(data) == 2 and not is_scalar(data[0])


def _with_target(features: object, target: object) -> Named:
    given, columns = _named_columns(features)
    names, vectors = (None, []) if is_scalar(target) else _named_columns(target)
    if len(vectors) != 1:
        raise LeastwiseError(_("y must be one column of values."), _("Give a vector with one value for each row of X."))
    if len(columns[0]) != len(vectors[0]):
        raise LeastwiseError(
            _(
                "X has {rows}, but y has {values}.",
                rows=ngettext("{count} row", "{count} rows", len(columns[0])),
                values=ngettext("{count} value", "{count} values", len(vectors[0])),
            ),
            _("Give one value of y for each row of X."),
        )
    vector = vectors[0] if isinstance(vectors[0], np.ndarray) else vectors[0].alias(positional_name(len(columns)))
    name = names[0] if names and names[0] not in (None, "") else "y"
    return [*(given or numbered_names(len(columns))), name], [*columns, vector]


def _named_columns(data: object) -> Named:
    names, vectors = _split(data)
    check_width(len(vectors), _("The table"))
    if isinstance(data, Mapping):
        if all(map(is_scalar, vectors)):
            return names, [from_scalar(value, positional_name(at)) for at, value in enumerate(vectors)]
        rows = max(len(values) for values in vectors if not is_scalar(values))
        vectors = [[values] * rows if is_scalar(values) else values for values in vectors]
    return names, [to_column(values, positional_name(at)) for at, values in enumerate(vectors)]


def _split(data: Any) -> Split:
    if isinstance(data, pl.DataFrame):
        return data.columns, data.get_columns()
    if isinstance(data, Mapping):
        series = {name: item for name, item in data.items() if comes_from(item, "pandas") and hasattr(item, "loc")}
        if any(not item.index.equals(next(iter(series.values())).index) for item in series.values()):
            # Their rows go together by label, not by position.
            return _split_pandas(sys.modules["pandas"].DataFrame(dict(data)))
        return list(data), [list(item.values()) if isinstance(item, dict) else item for item in data.values()]
    if isinstance(data, np.ndarray):
        return _split_array(data)
    if isinstance(data, list | tuple | range):
        return _split_rows(data)
    if isinstance(data, pl.Series):
        return [data.name] if data.name else None, [data]
    if isinstance(data, pl.LazyFrame):
        return _split(data.collect())
    if comes_from(data, "pandas"):
        return _split_pandas(data)
    if comes_from(data, "pyarrow"):
        return (data.column_names, data.columns) if hasattr(data, "columns") else (None, [data])
    if hasattr(data, "__arrow_c_stream__"):
        return _split(pl.DataFrame(data))
    if hasattr(data, "__array__") and not is_scalar(data):
        return _split_array(np.asarray(data))
    raise LeastwiseError(
        _("A value of type {type} is not a table.", type=type(data).__name__),
        _("Give a path, a frame, a dense array, a dict of columns or a list of rows."),
    )


def _split_pandas(data: Any) -> Split:
    if data.ndim == 1:
        return None if getattr(data, "name", None) is None else [data.name], [data]
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else name for name in data.columns.tolist()]
    # The public way builds a Series for each column, which costs more than the whole fit of a small frame.
    arrays = getattr(data, "_iter_column_arrays", None)
    return names, list(arrays()) if arrays else [column for _, column in data.items()]


def _split_array(data: np.ndarray) -> Split:
    if data.dtype.names:
        return list(data.dtype.names), [data[name] for name in data.dtype.names]
    if data.ndim not in (1, 2):
        raise LeastwiseError(
            _("An array of shape {shape} is not a table.", shape=data.shape), _("Give one or two dimensions.")
        )
    if data.ndim == 1:
        return None, [data]
    check_width(data.shape[1], _("The array"))
    return None, list(np.asarray(data).T if isinstance(data, np.matrix) else data.T)


def _split_rows(rows: Sequence[Any]) -> Split:
    if not rows:
        raise LeastwiseError(_("The list has no rows."), _("Give at least one."))
    if all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(chain.from_iterable(rows)))
        check_width(len(names), _("The table"))
        return names, [[row.get(name) for row in rows] for name in names]
    if all(map(is_scalar, rows)):
        return None, [rows]
    for at, row in enumerate(rows):
        if is_scalar(row) or isinstance(row, Mapping) or comes_from(row, "polars") or len(row) != len(rows[0]):
            raise LeastwiseError(
                _("Row {number} is not like the others.", number=f"{at + 1:,}"),
                _("Give every row as a dict, or as a list of one length."),
            )
    return list(getattr(rows[0], "_fields", [])) or None, list(zip(*rows))
