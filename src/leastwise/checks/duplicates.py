"""Do whole rows occur more than once? Rows are compared by their hashes."""

from functools import partial

import numpy as np
import polars as pl

from leastwise.checks.check import Case, Check, Inspected, Verdict
from leastwise.language import N_, _, ngettext, sentences
from leastwise.model.results import Finding
from leastwise.prepare.survey.first_pass import Survey
from leastwise.recipe.filter import hashed
from leastwise.recipe.recipe import Rows
from leastwise.values.batch import Batch, Numbers
from leastwise.wording import percent

EXACT_ROWS = 100_000
HashCounts = list[tuple[np.ndarray, np.ndarray]]


class Duplicates(Check[HashCounts]):
    seeks = N_("repeated rows")

    def sums(self, seen: Inspected) -> HashCounts | None:
        """The rows' hashes and how often each occurs. A long table keeps the low ones only, with their repeats."""
        rows = seen.rows
        return _counted([rows.y, *rows.values.values()], seen.inspector.rows) if rows.counts is None else None

    def judge(self, case: Case, sums: HashCounts) -> Verdict:
        """Rows that are alike in the model's columns are no copies if the table's other columns tell them apart."""
        prepared = case.fit.prepared
        data = prepared.data
        total = case.inspector.rows
        repeats = _repeats(sums, total)
        if not repeats or repeats < 5 * _by_chance(case.sample, total, data.seed):
            return Verdict()
        repeats = _repeats(data.run("checking repeats", partial(_whole_rows, total)), total)
        repeats = round(repeats * _share_copied(prepared.ledger.survey, case.target))
        return Verdict([_finding(repeats, total)] if repeats else [])


def _counted(columns: list[np.ndarray], total: int) -> HashCounts:
    hashes = hashed(columns)
    if total > EXACT_ROWS:
        hashes = hashes[hashes < np.uint64(2**64 * EXACT_ROWS // total)]
    return [np.unique(hashes, return_counts=True)]


def _whole_rows(total: int, batch: Batch) -> HashCounts:
    columns = batch.columns.values()
    return _counted([c.values if isinstance(c, Numbers) else c.keys.take(c.codes) for c in columns], total)


def _share_copied(survey: Survey, target: str) -> float:
    """Of the repeats in the columns that were read, the share that the unread columns repeat too.

    Only the table's first rows are known in all columns. Where those hold no repeat, the target decides: a fine
    measurement does not come out the same at another visit, but a count or a class does.
    """
    head = pl.DataFrame({name: cells for name, cells in survey.table.head.items() if not cells.dtype.is_object()})
    read = head.select(pl.selectors.by_name(survey.readings, require_all=False))
    if read.width == head.width:
        return 1.0
    if alike := read.height - read.n_unique():
        return (head.height - head.n_unique()) / alike
    return float(target in head and head[target].n_unique() > head.height / 2)


def _repeats(parts: HashCounts, total: int) -> float:
    hashes, counts = map(np.concatenate, zip(*parts))
    return min((counts.sum() - len(np.unique(hashes))) * max(total / EXACT_ROWS, 1), total - 1)


def _by_chance(sample: Rows, total: int, seed: int) -> float:
    """Columns of few values repeat by chance. Shuffling each one by itself shows how often."""
    generator = np.random.default_rng(seed)
    shuffled = hashed([generator.permutation(values) for values in [sample.y, *sample.values.values()]])
    return (len(sample) - len(np.unique(shuffled))) * (total / len(sample)) ** 2


def _finding(repeats: float, total: int) -> Finding:
    matters = repeats / total >= 0.03
    harm = (
        _("Copies make the intervals too narrow and the scores too good.") if matters else _("So few do little harm.")
    )
    rows = ngettext("{count} repeated row", "{count} repeated rows", repeats)
    share = percent(repeats / total)
    found = (
        _("The table has about {rows} ({share}), alike in every column that was read.", rows=rows, share=share)
        if total > EXACT_ROWS
        else _("The table has {rows} ({share}), alike in every column that was read.", rows=rows, share=share)
    )
    message = sentences(found, harm)
    remedy = _("If they are copies and not separate cases, remove them from the file.")
    return Finding("duplicates", "medium" if matters else "low", [], message, remedy, float(repeats))
