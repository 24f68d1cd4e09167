"""Which of a category's levels are rare, and the order that levels and classes take."""

from collections.abc import Sequence

import numpy as np

from leastwise.recipe.profile import LevelProfile
from leastwise.recipe.recipe import FEWEST_ROWS, MOST_LEVELS
from leastwise.values.levels import Matching, match


def is_balanced(profile: LevelProfile) -> bool:
    """Whether its levels are like the treatments of a small experiment, none of which is rare beside the others."""
    counts = profile.tally.counts
    return 1 < len(counts) <= 20 and (counts[-1] >= max(3, counts[0] / 3) or counts[-1] == counts[0] == 2)


def repeating_rare_levels(profile: LevelProfile) -> list[str]:
    """The rare levels, if they are few enough for an effect each and repeat enough to compare rows within them."""
    tally = profile.tally
    rare = tally.counts < FEWEST_ROWS
    repeats = np.sum(tally.counts[rare] - 1)
    if is_balanced(profile) or len(rare) > min(MOST_LEVELS, profile.present / 2) or repeats < 2 * FEWEST_ROWS:
        return []
    return tally.labels.filter(rare).to_list()


def in_order(levels: Sequence[str], declared: Sequence[str], matching: Matching) -> list[str]:
    """In declared order, or by value where all are numbers, or by code point."""
    if declared:
        rank = dict(zip(levels, match(levels, declared, matching).tolist()))
        return sorted(levels, key=lambda level: (rank[level] < 0, rank[level], level))
    try:
        return sorted(levels, key=lambda level: (float(level), level))
    except ValueError:
        return sorted(levels)
