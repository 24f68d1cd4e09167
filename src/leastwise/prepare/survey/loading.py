"""Reading a table under readings guessed from its first rows, and again wherever later rows overturn a guess."""

import re

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise.io.table import Table
from leastwise.language import _
from leastwise.passes.runner import Runner
from leastwise.prepare.request import Request
from leastwise.prepare.survey.readings import ReadingChooser
from leastwise.prepare.survey.scan import Scan, Scanned, Watch, wanted_for
from leastwise.recipe.profile import LevelProfile, Profile
from leastwise.values.kinds import InferredType, ValueCounts, are_words
from leastwise.values.letter_case import case_matters
from leastwise.values.levels import keys_of
from leastwise.values.parsing.dates import SWAPPED
from leastwise.values.reading import Reading

# A column that turns out to be of another kind has not been watched as that kind, so it needs one more reading.
_MOST_READINGS = 4
_MOST_FREQUENT = 500


def load_typed(
    runner: Runner, table: Table, request: Request
) -> tuple[dict[str, Reading], dict[str, InferredType], Scanned]:
    """Leave the typed batches with the runner, and give each column's reading, its inferred type and what was seen."""
    chooser = ReadingChooser.from_head(table, request)
    types, readings = chooser.decide()
    # The text columns whose type is still open, and those of them of which every value is recorded.
    unsure = [name for name in chooser.evidence if name not in request.options.map and name not in request.as_levels]
    recorded = {*request.factors, *chooser.decimal_labels}
    for readings_left in reversed(range(_MOST_READINGS)):
        watches = {n: w for n in unsure if (w := _watch(readings[n], chooser.evidence[n], closely=n in recorded))}
        wanted = wanted_for(readings, chooser.evidence, {*watches, *request.roles.values()})
        seen = runner.load(_("reading"), table, wanted, Scan(readings, watches, request, len(table.paths) == 1))
        if seen.rows + seen.outside <= len(table.head[request.columns[0]]):
            unsure = []
        evidence = {name: counts for name in unsure if (counts := _whole_column(name, chooser.evidence[name], seen))}
        cased = {name for name, found in seen.profiles.items() if name not in chooser.cased and _has_cases(found)}
        thousands = {name for name in unsure if name not in recorded and chooser.may_hide_thousands(name, types, seen)}
        labelled = {name for name in request.grouping if chooser.loses_groups(name, seen)}
        if not readings_left or not (evidence or cased or thousands or labelled):
            break
        chooser.evidence |= evidence
        chooser.cased |= cased
        chooser.labelled |= labelled
        recorded |= thousands
        types, revised = chooser.decide()
        unchanged = not thousands and all(_equivalent(revised[name], readings[name]) for name in readings)
        unsure = [name for name in unsure if revised[name].kind != readings[name].kind or name in thousands]
        readings = revised
        if unchanged:
            break
    return readings, types, seen


def _has_cases(found: Profile) -> bool:
    """Whether levels were merged that letter case should have told apart."""
    return isinstance(found, LevelProfile) and bool(found.merged) and case_matters(found.spellings.labels.to_list())


def _watch(reading: Reading, seen: ValueCounts, *, closely: bool) -> Watch | None:
    """What later rows could reveal about a column although they read without trouble."""
    if reading.kind == "date":
        return "dates" if reading.day_first is not None and reading.date_format in (None, SWAPPED) else None
    if reading.kind != "number":
        return None
    if closely or (
        seen.values.cast(pl.Float64, strict=False).is_null().all() and not len(seen.present(reading.marks).values)
    ):
        return "all"
    first = seen.values[0]
    one_width = re.fullmatch("[0-9]{2,}", first) and seen.values.str.contains(f"^[0-9]{{{len(first)}}}$").all()
    return "zeros" if one_width else None


def _equivalent(a: Reading, b: Reading) -> bool:
    """Whether two readings give the same values, and differ only in the spellings that they have met."""
    first, second = (replace(each, style=replace(each.style, affixes=None, others=None)) for each in (a, b))
    return first == second


def _whole_column(name: str, known: ValueCounts, seen: Scanned) -> ValueCounts | None:
    """The whole column's value counts, if they could change its type. The `known` ones stand for its usual values."""
    whole = seen.profiles[name]
    if isinstance(whole, LevelProfile):
        return None if are_words(whole.tally.labels.head(2_000)) else _value_counts(whole)
    odd = [part for part in (seen.unread.get(name), seen.unusual.get(name)) if part and part.present]
    if not odd:
        return None
    usual = known.where(~np.isin(keys_of(known.values), np.concatenate([part.tally.keys for part in odd])))
    rows = max(whole.present - seen.unusual[name].present, 1)
    return sum(map(_value_counts, odd), ValueCounts(usual.values, usual.counts * rows / max(usual.counts.sum(), 1)))


def _value_counts(levels: LevelProfile) -> ValueCounts:
    """The most frequent values as they are, and a spread of the rest that carries their weight."""
    ranking = levels.spellings.ranking
    rest = ranking[_MOST_FREQUENT :: len(ranking) // 1_000 + 1]
    picked = levels.spellings.take(np.append(ranking[:_MOST_FREQUENT], rest))
    top, spread = np.split(picked.counts, [_MOST_FREQUENT])
    return ValueCounts(picked.labels, np.append(top, spread * (levels.present - top.sum()) / spread.sum()))
