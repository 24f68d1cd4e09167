"""Comparing the rows within groups, to find the columns that are constant there, as sex is within a patient."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress

import numpy as np

from leastwise.language import _
from leastwise.linalg.merging import Extremes
from leastwise.passes.data import Data
from leastwise.recipe.recipe import CategoryRule, Recipe, Rows
from leastwise.values.batch import Batch

# The rows of a sample are numbered in this many bits.
ROW_BITS = 24


def observed_table(rows: Rows) -> np.ndarray:
    """The observed values, as a line for each rule."""
    return np.array([rows.observed(name) for name in rows.values], float).reshape(-1, len(rows))


def matching_pairs(keys: np.ndarray, most: int = 2**ROW_BITS) -> tuple[np.ndarray, np.ndarray]:
    """The rows that a later row matches in its key, by rising key, and the next such row of each.

    Past `most` pairs, an even spread of them is given.
    """
    # A stable argsort is ten times as slow as a sort in which the last bits of each key are its row.
    packed = np.sort(keys.astype(np.uint64) << ROW_BITS | np.arange(len(keys), dtype=np.uint64))
    order = (packed & (2**ROW_BITS - 1)).astype(np.intp)
    matches = np.flatnonzero(np.diff(packed >> ROW_BITS) == 0)
    matches = matches[:: len(matches) // most + 1]
    return order[matches], order[matches + 1]


def differing(table: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each line of the table, the number of these pairs of rows that have two different values."""
    return np.count_nonzero(np.abs(table.take(first, axis=1) - table.take(second, axis=1)) > 0, axis=1)


def group_level_covariates(
    data: Data, recipe: Recipe, units: Iterable[CategoryRule], sample: Rows
) -> dict[str, list[str]]:
    """The rules that vary between the levels of each category, and never within one.

    The sample proposes them, and all training rows decide.
    """
    table = observed_table(sample)
    suspects = []
    for unit in units:
        rows, codes = _own_levels(sample, unit)
        first, second = matching_pairs(codes)
        changes = differing(table, rows[first], rows[second])
        suspects += [
            (unit, name) for name in compress(sample.values, changes == 0) if name != unit.name and name in recipe.rules
        ]
    found: dict[str, list[str]] = {}
    ranges = data.run(_("finding group-level covariates"), partial(_ranges, recipe, suspects)) if suspects else ()
    for (unit, name), by_level in zip(suspects, ranges):
        if not (by_level.high > by_level.low).any() and by_level.high.max() > by_level.low.min():
            found.setdefault(unit.name, []).append(name)
    return found


def _ranges(recipe: Recipe, suspects: Sequence[tuple[CategoryRule, str]], batch: Batch) -> tuple[Extremes, ...]:
    """For each category and column, the column's least and greatest value in each level."""
    cleaned = recipe.read(batch)
    ranges = []
    for unit, name in suspects:
        rows, codes = _own_levels(cleaned, unit)
        values = cleaned.observed(name)[rows].astype(float)
        by_level = Extremes.empty(len(unit.levels))
        np.fmin.at(by_level.low, codes, values)
        np.fmax.at(by_level.high, codes, values)
        ranges.append(by_level)
    return tuple(ranges)


def _own_levels(rows: Rows, unit: CategoryRule) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose level does not pool several, and their levels."""
    pools = unit.other, unit.missing, 0 if unit.merged else None
    codes = rows.values[unit.name]
    own = np.flatnonzero(np.array([code not in pools for code in range(len(unit.levels))]).take(codes))
    return own, codes[own]
