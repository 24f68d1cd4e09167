"""Do whole rows occur more than once?"""

import numpy as np

from leastwise.checks.check import Case, Check, Inspected, Verdict
from leastwise.clean.filter import scrambled
from leastwise.clean.recipe import Rows
from leastwise.model.results import Finding
from leastwise.wording import counted, percent

EXACT_ROWS = 100_000
Counted = list[tuple[np.ndarray, np.ndarray]]


class Duplicates(Check[Counted]):
    def sums(self, seen: Inspected) -> Counted | None:
        """The rows' hashes and how often each occurs. A long table keeps the low ones only, with their repeats."""
        rows, total = seen.rows, seen.inspector.rows
        if rows.counts is not None:
            return None
        hashes = _hashed([rows.y, *rows.values.values()])
        if total > EXACT_ROWS:
            hashes = hashes[hashes < np.uint64(2**64 * EXACT_ROWS // total)]
        return [np.unique(hashes, return_counts=True)]

    def judge(self, case: Case, sums: Counted) -> Verdict:
        return Verdict(_duplicates(sums, case.inspector.rows, case.sample, case.outcome.prepared.data.seed))


def _hashed(columns: list[np.ndarray]) -> np.ndarray:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for values in columns:
        hashes += values.view(np.uint64) if values.dtype == float else values.astype(np.uint64)
        hashes ^= hashes >> np.uint64(31)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return scrambled(hashes)


def _duplicates(prints: Counted, total: int, sample: Rows, seed: int) -> list[Finding]:
    hashes, counts = map(np.concatenate, zip(*prints))
    repeats = min((counts.sum() - len(np.unique(hashes))) * max(total / EXACT_ROWS, 1), total - 1)
    if not repeats:
        return []
    # Columns of few values repeat by chance. Shuffling each one by itself shows how often.
    generator = np.random.default_rng(seed)
    shuffled = _hashed([generator.permutation(values) for values in [sample.y, *sample.values.values()]])
    by_chance = (len(sample) - len(np.unique(shuffled))) * (total / len(sample)) ** 2
    if repeats < 5 * by_chance:
        return []
    matters = repeats / total >= 0.03
    harm = "Copies make the intervals too narrow and the scores too good." if matters else "So few do little harm."
    message = (
        f"The table has {'about ' if total > EXACT_ROWS else ''}{counted(repeats, 'repeated row')} "
        f"({percent(repeats / total)}), alike in every column that the model uses. {harm}"
    )
    remedy = "If they are copies and not separate cases, remove them from the file."
    return [Finding("duplicates", "medium" if matters else "low", [], message, remedy, float(repeats))]
