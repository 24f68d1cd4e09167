"""Tables that stand side by side, with a blank column between them. Their rows have nothing to do with each other."""

import math
import re
from functools import partial
from itertools import groupby

import numpy as np

from leastwise.language import N_, _, sentences
from leastwise.passes.runner import Runner
from leastwise.prepare.column_names import is_unnamed
from leastwise.prepare.columns.ledger import Ledger
from leastwise.recipe.profile import NumberProfile, number_profile
from leastwise.values.batch import Batch, Numbers, place_array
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
    sides = [read for names in runs if (read := [name for name in names if name in request.columns])]
    target = request.target_inputs[0]
    own = next((at for at, names in enumerate(sides) if target in names), None)
    if own is None or len(sides) < 2:
        return
    stems = {_stem(name) for names in runs if target in names for name in names}
    extents = runner.run(_("comparing tables"), partial(_extents, sides))
    start = min(extent.low for extent in extents)
    for names, extent in zip(sides, extents):
        if all(map(is_unnamed, names)):
            reason = N_("Another table, which has no names in the header, stands beside that of {target}: {columns}.")
        elif stems.issuperset(map(_stem, names)):
            reason = N_("Another table, which has the same names, stands beside that of {target}: {columns}.")
        elif _end_apart(extents[own], extent, start):
            reason = N_("Another table, which ends on another row, stands beside that of {target}: {columns}.")
        else:
            continue
        if target not in names and (used := [name for name in names if name in request.predictors]):
            _report(ledger, used, reason)


def _end_apart(own: NumberProfile, other: NumberProfile, start: float) -> bool:
    """Whether values spread at random over the longer side's rows would seldom all lie within the shorter side's."""
    shorter, longer = sorted((own, other), key=lambda side: side.high)
    if not shorter.present:
        return False
    lengths = (side.high - start + 1 for side in (shorter, longer))
    few, many = (math.lgamma(rows + 1) - math.lgamma(max(rows - shorter.present, 0) + 1) for rows in lengths)
    return few - many < math.log(_ALPHA)


def _stem(name: str) -> str:
    """A name without what leastwise or pandas adds to a repeated one."""
    return re.sub(r"[_.]\d$", "", name)


def _extents(sides: list[list[str]], batch: Batch) -> tuple[NumberProfile, ...]:
    """For each side, the profile of the places at which it has a value."""
    extents = []
    for names in sides:
        is_blank = np.ones(len(batch), bool)
        for name in names:
            gaps = batch.columns[name].gaps
            is_blank &= False if gaps is None else gaps
        extents.append(number_profile(Numbers.of(np.where(is_blank, np.nan, place_array(batch.places)))))
    return tuple(extents)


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
