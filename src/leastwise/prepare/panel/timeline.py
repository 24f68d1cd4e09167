"""`--time`: the rows in order, the latest of them held out, and how far along each time is, for the folds."""

import math
from functools import partial

import numpy as np
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.language import _
from leastwise.linalg.level_sums import LevelSums
from leastwise.passes.data import Data
from leastwise.prepare.panel.census import count_levels, require_one_row_each
from leastwise.prepare.request import Request
from leastwise.prepare.survey.first_pass import Survey
from leastwise.recipe.filter import in_levels
from leastwise.recipe.groups import Grouping
from leastwise.records import Record
from leastwise.values.batch import Batch
from leastwise.wording import argument, listed, quoted


class Timeline(Record, frozen=True):
    """Of the training and test rows: their `times`, and their `cells`, which are times within any units.

    `shared` says that some cell has several rows.
    """

    times: Grouping
    cells: Grouping
    shared: bool


def in_time(data: Data, survey: Survey, request: Request) -> tuple[Data, Timeline]:
    """Rows that all train so far, split by time. Rows of one time stay together, in the split and in the folds."""
    options = request.options
    order = request.order
    require_times(survey, order[-1])
    counted = count_levels(data, {order[-1:], order}, survey.readings)
    times, rows = counted[order[-1:]]
    cells = counted[order]
    if options.unit or options.se == "hac":
        require_one_row_each(data, cells)
    before = np.cumsum(rows) - rows
    kept = len(times)
    if options.test_size or options.train_rows:
        wanted = options.train_rows or data.train - math.ceil((options.test_size or 0) * data.train)
        kept = min(int(before.searchsorted(wanted)), len(times) - bool(options.test_size))
    _require_two(times, kept)
    if kept < len(times):
        data = data.holding_out(partial(in_levels, [(times, np.arange(len(times)) >= kept)]))
    return data, Timeline(times, cells.grouping, bool(cells.rows.max() > 1))


def with_forward_folds(data: Data, times: Grouping, folds: int) -> Data:
    """The data whose folds are spans of time. The earliest rows that train are in the first, and the latest are not."""
    rows = data.run(_("ordering rows"), partial(_rows_by_time, times)).total()[0]
    _require_two(times, int(np.count_nonzero(rows)))
    progress = (np.cumsum(rows) - rows) / data.train
    latest = np.flatnonzero(rows)[-1]
    progress[latest] = max(progress[latest], 1 / folds)
    # The times that test come after all the training rows, and must still be told apart.
    progress[latest + 1 :] += np.arange(len(rows) - latest - 1) / len(rows)
    return replace(data, plan=replace(data.plan, progress=(times, progress)))


def _rows_by_time(times: Grouping, batch: Batch) -> LevelSums:
    return LevelSums.of(times.codes(batch.columns), len(times), [None])


def _require_two(times: Grouping, count: int) -> None:
    if count < 2:
        raise LeastwiseError(
            _(
                "The rows that train need two values of {times}, and have {count}.",
                times=quoted(times.name),
                count=count,
            ),
            _("Hold out fewer rows, or leave out --time."),
        )


def require_times(survey: Survey, column: str) -> None:
    survey.require_readable(column)
    if survey.readings[column].kind == "category":
        examples = survey.table.head[column].drop_nulls().unique(maintain_order=True).head(3)
        term = argument(f"C({column})")
        raise LeastwiseError(
            _(
                "--time needs dates or numbers, and {column} is a category: {examples}.",
                column=quoted(column),
                examples=listed(map(quoted, examples)),
            ),
            _(
                "Give --date-format, or number its values with --map. For a level of each time, write {term} in "
                "the formula.",
                term=term,
            ),
        )
