"""The passes that find the levels of grouping columns, and count the rows in each.

This is R's `table(factor(g))` for one column and `table(interaction(a, b, drop = TRUE))` for several, over batches.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.language import _, ngettext
from leastwise.recipe.groups import Grouping, KeyCounts, Values
from leastwise.values.batch import Batch
from leastwise.values.reading import Reading, settle
from leastwise.wording import listed, quoted

T = TypeVar("T")


class BatchRunner(Protocol):
    """Maps a function over batches of rows and adds up its results. The rows are all, or only the training ones."""

    def run(self, stage: str, function: Callable[[Batch], T | None]) -> T: ...


class CountedLevels(NamedTuple):
    """A grouping, and the number of rows in each of its levels."""

    grouping: Grouping
    rows: np.ndarray


def count_levels(
    batches: BatchRunner, sets: Iterable[tuple[str, ...]], readings: Mapping[str, Reading]
) -> dict[tuple[str, ...], CountedLevels]:
    """The levels of each set of columns. Sets of several take a second pass."""
    sets = list(sets)
    needed = {column: readings[column] for columns in sets for column in columns}
    seen = batches.run(_("finding levels"), partial(_values, needed))
    values = {column: Values.counted(column, needed[column], census) for column, census in seen.items()}
    found: dict[tuple[str, ...], CountedLevels]
    found = {(column,): CountedLevels(Grouping((each,)), rows) for column, (each, rows) in values.items()}
    joined = [Grouping(tuple(values[column][0] for column in columns)) for columns in sets if len(columns) > 1]
    if too_many := next((each for each in joined if math.prod(map(len, each.parts)) >= 2**63), None):
        raise LeastwiseError(
            _("{too_many} has too many combinations to number.", too_many=quoted(too_many.name)),
            _("Join fewer columns."),
        )
    for grouping, census in zip(joined, batches.run(_("finding levels"), partial(_cells, joined)) if joined else ()):
        cells, rows = census.total()[:2]
        found[grouping.columns] = CountedLevels(Grouping(grouping.parts, cells), rows)
    return {columns: found[columns] for columns in sets}


def require_one_row_each(batches: BatchRunner, cells: CountedLevels) -> None:
    """Refuse rows that share their time, or their unit and time."""
    grouping, rows = cells
    repeated = np.flatnonzero(rows > 1)
    if not len(repeated):
        return
    first = grouping.among(np.arange(len(grouping)) == repeated[0])
    places = listed(batches.run(_("finding repeats"), partial(_places, first))[:4])
    count = f"{rows[repeated[0]]:,.0f}"
    shared = listed(f"{part.column} {quoted(part.labels()[0])}" for part in first.parts)
    problem = _("{count} rows have {shared}: {places}.", count=count, shared=shared, places=places)
    if more := len(repeated) - 1:
        problem = ngettext(
            "{rows} rows have {shared}: {places}, and {count} more such repeat follows.",
            "{rows} rows have {shared}: {places}, and {count} more such repeats follow.",
            more,
            rows=count,
            shared=shared,
            places=places,
        )
    remedy = _(
        "One series has one row for each time. If there are several, name the column that tells them apart in --unit."
    )
    if len(first.parts) > 1:
        remedy = _("A unit has one row for each time. Remove the repeats, or add them up.")
    raise LeastwiseError(problem, remedy)


def _values(readings: Mapping[str, Reading], batch: Batch) -> dict[str, KeyCounts]:
    return {name: KeyCounts.of(settle(batch.columns[name], reading)) for name, reading in readings.items()}


def _cells(groupings: list[Grouping], batch: Batch) -> tuple[KeyCounts, ...]:
    return tuple(KeyCounts.of_keys(joint[joint >= 0]) for joint in (each.joint(batch.columns) for each in groupings))


def _places(grouping: Grouping, batch: Batch) -> list[str]:
    return [batch.place(int(row)) for row in np.flatnonzero(grouping.codes(batch.columns) >= 0)[:4]]
