"""A table with a column for each `lag` and `diff`. They take a reading of their own, before any row is left out."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.formula.lags import depth
from leastwise.formula.tree import Formula, Name
from leastwise.io.table import Chunk, ComputedColumns, Projection, Table
from leastwise.language import _
from leastwise.linalg.level_sums import LevelSums
from leastwise.model.predict import Matched, batch_of, read_matched
from leastwise.names import find_column, match_column
from leastwise.options import FileOptions
from leastwise.passes.runner import Runner
from leastwise.prepare.panel.census import count_levels, require_one_row_each
from leastwise.prepare.panel.timeline import require_times
from leastwise.prepare.request import Request
from leastwise.prepare.survey.first_pass import survey
from leastwise.recipe.filter import Key
from leastwise.recipe.groups import Grouping, Values
from leastwise.recipe.history import History, Lags
from leastwise.recipe.respelling import respell
from leastwise.records import Record
from leastwise.values.batch import Batch, Numbers
from leastwise.values.periods import Clock, clock_of
from leastwise.values.reading import Reading, read_all, settle
from leastwise.wording import quoted


def learn_lags(runner: Runner, table: Table, request: Request) -> tuple[Table, Request]:
    """The table to fit, and the request with what its model must keep to give new rows the same columns."""
    if not request.lagged:
        return table, request
    order = request.order
    inputs = request.lag_inputs
    formula = Formula(Name(order[-1]), tuple((Name(column),) for column in inputs), dotted=request.automatic)
    options = replace(request.options, weights=None, counts=None, by=None)
    found = survey(runner, table, replace(request, options=options, formula=formula, where=None, clusters=()))
    require_times(found, order[-1])
    found.require_readable(*inputs)
    readings = {column: found.readings[column] for column in (*order, *inputs)}
    history = _history(runner, order, readings, list(inputs), None)
    lags = Lags(request.lagged, readings, history.latest(max(map(depth, request.lagged.values()))))
    columns = lags.columns(history)
    if empty := next((name for name, column in columns.items() if column.null_count() == len(column)), None):
        raise LeastwiseError(
            _(
                "No row has a value of {term}. One period of {time} is {period}.",
                term=empty,
                time=quoted(order[-1]),
                period=history.clock.period,
            ),
            _("It needs rows that far apart. If the times are uneven, give --time a column that numbers the periods."),
        )
    matched = {name: (name, readings[name]) for name in order}
    return _extended(table, matched, history.cells, columns), replace(request, lags=lags)


def with_lags(runner: Runner, table: Table, lags: Lags | None, options: FileOptions) -> Table:
    """New rows for a model. What they lack of earlier periods comes from the end of its training table."""
    if lags is None:
        return table
    order = lags.recent.cells.columns
    if not match_column(order[-1], table.head) and all(name in table.head for name in lags.calls):
        return table
    hint = _("The model looks back in time, so it needs that column.")
    present = (name for name in lags.readings if name in order or match_column(name, table.head))
    names = {name: find_column(name, table.head, hint) for name in present}
    head = {column: table.head[name] for column, name in names.items()}
    readings = respell({name: lags.readings[name] for name in names}, head, options, table.details.get("sep"), set())
    matched = {column: (name, readings[column]) for column, name in names.items()}
    runner.load(_("reading"), table, Projection(tuple(names.values())), partial(_typed, matched))
    inputs = [column for column in names if column in lags.recent.values]
    history = _history(runner, order, readings, inputs, lags.recent.clock)
    return _extended(table, {name: matched[name] for name in order}, history.cells, lags.columns(history))


def _typed(matched: Matched, chunk: Chunk, key: Key) -> tuple[Batch, None]:
    return replace(batch_of(read_matched(chunk, matched), chunk), key=key), None


def _history(
    runner: Runner, order: tuple[str, ...], readings: Mapping[str, Reading], inputs: list[str], clock: Clock | None
) -> History:
    coded = [(name,) for name in inputs if readings[name].kind == "category"]
    counted = count_levels(runner, [order, *coded], readings)
    require_one_row_each(runner, counted[order])
    cells = counted[order].grouping
    levels = {name: counted[name,].grouping.parts[0] for (name,) in coded}
    clock = clock or clock_of(cells.parts[-1].keys, "date" if readings[order[-1]].kind == "date" else "number")
    gather = partial(_gathered, cells, {name: readings[name] for name in inputs}, levels)
    lines = runner.run(_("ordering rows"), gather).total() if inputs else ()
    return History(cells, clock, dict(zip(inputs, lines)), levels)


def _gathered(
    cells: Grouping, readings: Mapping[str, Reading], levels: Mapping[str, Values], batch: Batch
) -> LevelSums:
    """A cell has one row, so its sum is that row's value."""
    codes = cells.codes(batch.columns)
    lines = []
    for name, reading in readings.items():
        if isinstance(column := settle(batch.columns[name], reading), Numbers):
            lines.append(column.values)
        else:
            lines.append(np.where((own := levels[name].codes(batch.columns)) < 0, np.nan, own))
    return LevelSums.of(codes[codes >= 0], len(cells), [line[codes >= 0] for line in lines])


class _Joining(Record, frozen=True):
    """Gives each row the values of its cell. The last value is for rows that have none."""

    matched: Matched
    cells: Grouping
    columns: dict[str, pl.Series]

    def __call__(self, given: Mapping[str, pl.Series | np.ndarray]) -> dict[str, pl.Series]:
        cells = {column: given[name] for column, (name, _) in self.matched.items()}
        typed = read_all(cells, {column: reading for column, (_, reading) in self.matched.items()})
        codes = self.cells.codes({name: read.column for name, read in typed.items()})
        return {name: column.gather(codes) for name, column in self.columns.items()}


def _extended(table: Table, matched: Matched, cells: Grouping, columns: dict[str, pl.Series]) -> Table:
    joining = _Joining(
        matched, cells, {name: each.extend_constant(None, 1).alias(name) for name, each in columns.items()}
    )
    added = ComputedColumns(tuple(name for name, _ in matched.values()), tuple(columns), joining)
    return replace(table, head=table.head | joining(table.head), added=added)
