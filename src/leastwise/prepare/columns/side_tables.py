"""Tables that stand side by side, with a blank column between them. Their rows have nothing to do with each other."""

import math
import re
from functools import partial
from itertools import groupby

import numpy as np

from leastwise.language import N_, _, sentences
from leastwise.linalg.merging import Extremes
from leastwise.passes.runner import Runner
from leastwise.prepare.column_names import is_unnamed
from leastwise.prepare.columns.ledger import Ledger
from leastwise.values.batch import Batch, place_array
from leastwise.wording import argument, listed

# The p-value below which two sides are taken to end on different rows.
_ALPHA = 0.002


def leave_out_side_tables(runner: Runner, ledger: Ledger) -> None:
    """Columns beyond a blank one are another table if they have no names or the same ones, or end on another row."""
    request = ledger.request
    head = ledger.survey.table.head
    spacers = {name for name, cells in head.items() if is_unnamed(name) and not cells.count()}
    if not spacers:
        return
    written = (name for name in head if name not in request.lagged)
    runs = [list(names) for blank, names in groupby(written, spacers.__contains__) if not blank]
    own = next((names for names in runs if request.target_inputs[0] in names), [])
    sides = [read for names in (own, *runs) if (read := [name for name in names if name in request.columns])]
    if not own or len(sides) < 3:
        return
    ends, counts = runner.run(_("comparing tables"), partial(_extents, sides))
    for at, names in enumerate(sides):
        if names == sides[0] or not (used := [name for name in names if name in request.predictors]):
            continue
        if all(map(is_unnamed, names)):
            _report(
                ledger,
                used,
                N_("Another table, which has no names in the header, stands beside that of {target}: {columns}."),
            )
        elif {*map(_stem, names)} <= {*map(_stem, own)}:
            _report(
                ledger, used, N_("Another table, which has the same names, stands beside that of {target}: {columns}.")
            )
        elif _end_apart(ends.high[[0, at]] - ends.low.min() + 1, counts[[0, at]]):
            _report(
                ledger, used, N_("Another table, which ends on another row, stands beside that of {target}: {columns}.")
            )


def _end_apart(lengths: np.ndarray, counts: np.ndarray) -> bool:
    """Whether values spread at random over the longer side's rows would seldom all lie within the shorter side's."""
    short = lengths.min()
    long = lengths.max()
    count = counts[lengths.argmin()]
    ways = [math.lgamma(rows + 1) - math.lgamma(max(rows - count, 0) + 1) for rows in (short, long) if count]
    return bool(ways) and ways[0] - ways[1] < math.log(_ALPHA)


def _stem(name: str) -> str:
    """A name without what leastwise or pandas adds to a repeated one."""
    return re.sub(r"[_.]\d$", "", name)


def _extents(sides: list[list[str]], batch: Batch) -> tuple[Extremes, np.ndarray]:
    """The first and last place at which each side has a value, and how many rows have one."""
    places = place_array(batch.places)
    ends = Extremes.empty(len(sides))
    counts = np.zeros(len(sides))
    for at, names in enumerate(sides):
        gaps = [batch.columns[name].gaps for name in names]
        filled = places[~np.all([np.zeros(len(batch), bool) if each is None else each for each in gaps], axis=0)]
        if len(filled):
            ends.low[at] = filled.min()
            ends.high[at] = filled.max()
            counts[at] = len(filled)
    return ends, counts


def _report(ledger: Ledger, columns: list[str], template: str) -> None:
    free = [name for name in columns if name in ledger.request.droppable]
    for name in free:
        ledger.leave_out(name, _("it belongs to another table, beside the target's"))
    message = _(template, target=ledger.request.target, columns=listed(columns))
    if free == columns:
        remedy = _("If each row is one record after all, give --keep {columns}.", columns=argument(",".join(columns)))
        ledger.add_finding("other_table", "medium", columns, sentences(message, _("It was left out.")), remedy)
    else:
        remedy = _("If the rows of the two do not belong together, name columns of one table only.")
        message = sentences(message, _("What was named of it is fitted as asked."))
        ledger.add_finding("other_table", "high", columns, message, remedy)
