"""Whole numbers that measure nothing: identifiers, which tell rows apart, and codes, which name stores or districts."""

from typing import Literal

import numpy as np

from leastwise.prepare.column_names import (
    ends_in_number,
    is_named_as_code,
    is_named_as_quantity,
    is_stored_index,
    is_unnamed,
    names_rows,
)
from leastwise.prepare.survey.first_pass import Survey
from leastwise.recipe.profile import NumberProfile

# `maybe` is for a column that looks like an identifier but could be a dose or a Reynolds number.
Identifier = Literal["no", "maybe", "yes"]

# The Durbin-Watson statistic is 2 for independent noise, and near 0 for long waves.
_ROW_BY_ROW = 1.4


def as_identifier(name: str, survey: Survey, *, is_first: bool) -> Identifier:
    """Whether a column of numbers is an identifier. Its first values must be whole and distinct."""
    if is_stored_index(name):
        return "yes"
    if not (profile := survey.bare_numbers(name)):
        return "no"
    is_long = profile.low >= 1e7
    is_numbered = ends_in_number(name, joined=is_long)
    is_named = names_rows(name)
    is_doubtful = is_numbered or is_long or (is_first and _counts_rows(profile))
    if not is_named and (not is_doubtful or is_named_as_quantity(name)):
        return "no"
    values = survey.first_values(name)
    distinct = np.unique(values)
    # A parcel may be sold twice. Under the name of a code, numbers that repeat make a category instead.
    least = 0.5 if is_long and not is_named_as_code(name) else 0.9
    if len(distinct) <= least * len(values) or ((values % 1).any() and not is_unnamed(name)):
        return "no"
    if is_named or (is_long and (is_numbered or _has_fields(distinct))):
        return "yes"
    return "no" if is_long else "maybe"


def _has_fields(values: np.ndarray) -> bool:
    """Whether sorted, distinct numbers are digits joined from fields, such as a district, a block and a lot.

    The gaps between the values of a quantity are of like size. Joined fields leave tiny gaps between huge ones.
    Moments that come in bursts do too, so the seconds, milliseconds and so on since 1970 are spared.
    """
    leading = values[[0, -1]] / 1000 ** (np.log10(values[0]) // 3)
    is_time = values[0] > 1e9 and leading.max() < 2.2
    gaps = np.diff(values[len(values) // 10 : -len(values) // 10])
    return len(gaps) > 10 and not is_time and bool(np.median(gaps) < gaps.mean() / 100)


def holds_codes(name: str, survey: Survey) -> bool:
    """Whether a column of numbers is named as a code, and has whole ones that are few enough for three rows each."""
    profile = survey.bare_numbers(name)
    # Two values make the same model either way, and stay a number.
    if not profile or profile.high - profile.low < 2 or name in survey.special or not is_named_as_code(name):
        return False
    values = survey.first_values(name)
    whole = not ((values % 1).any() or (values < 0).any())
    return whole and len(np.unique(values)) <= min(profile.present / 3, 0.8 * len(values))


def _counts_rows(profile: NumberProfile) -> bool:
    """Whether the values run from 0 or 1 to the number of rows."""
    rows = profile.present
    low = profile.low
    high = profile.high
    return low in (0, 1) and high == low + rows - 1 and profile.total == rows * (low + high) / 2


def numbers_sorted_rows(index: np.ndarray, y: np.ndarray, rows: int) -> bool:
    """Whether a sample shows that `rows` were numbered after sorting by the target, perhaps within a few groups.

    A response can rise with its dose as steadily. But it scatters about its curve row by row, or else rises in even
    steps, where sorted values wander from a curve in long waves and ragged steps.
    """
    order = np.argsort(index)
    index = index[order]
    y = y[order]
    steps = np.diff(y)
    against, along = sorted((np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)))
    in_blocks = against + along < len(np.unique(y)) < len(y) / 2
    if np.ptp(index) > 5 * rows or (against > 0.1 * along and not in_blocks):
        return False
    curve = np.vander((index - index.mean()) / np.ptp(index), 3)
    scatter = y - curve @ np.linalg.lstsq(curve, y, rcond=None)[0]
    if np.square(np.diff(scatter)).sum() > _ROW_BY_ROW * (scatter @ scatter):
        return False
    # Steps across the rows that a sample skips are averages, and even whatever made them.
    sizes = np.abs(steps[np.diff(index) == 1]) if np.ptp(index) < 2 * len(y) else np.empty(0)
    ragged = np.abs(np.diff(sizes)) / np.maximum(sizes[1:] + sizes[:-1], 1e-300)
    return not len(ragged) or np.median(sizes) == 0 or bool(ragged.mean() > 0.3)
