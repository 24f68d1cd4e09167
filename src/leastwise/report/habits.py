"""What is usual among the rows, for the what-if panel: a typical row, and how the columns go together.

Each function takes a sample of the rows as `Observed` columns, the most important first.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from leastwise.report.charts.plots import Spec

# Pairs are sought among so many columns.
_PAIRED = 30
_MOST_KEYS = 2_000
# A number leads other columns only if it takes as few values as a code does.
_CODE_VALUES = 60
# The log of the odds against repeated values agreeing by chance, from which one column follows from another.
_EVIDENCE = 20.0
# A combination that no row has is told of where independent columns would have given this many rows.
_EXPECTED_ROWS = 7
_BANDS = 10
_MOST_GROUPS = 60
_MOST_CELLS = 5_000


class Observed(NamedTuple):
    """A control's `values` in each row: numbers or days, NaN where blank, or the places of its choices.

    The last two of so many `choices` are any other value and a blank.
    """

    kind: str
    values: np.ndarray
    choices: int = 0


def typical_row(columns: Sequence[Observed]) -> int:
    """The row nearest to the medians and the commonest levels, by Gower's distance on ranks."""
    distances = []
    for kind, values, choices in columns:
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        if kind == "choice":
            distances.append((1 - counts[codes] / counts.max()) / 2 + (values == choices - 2))
            continue
        blank = np.isnan(values)
        ranks = (np.cumsum(counts) - counts / 2)[codes] / (np.count_nonzero(~blank) or 1)
        distances.append(np.where(blank, 2 * (blank.mean() < 0.5), np.abs(ranks - 0.5)))
    # An unimportant column may be further off.
    return int(np.argmin(1 / (5 + np.arange(len(columns))) @ np.square(distances)))


def dependencies(columns: Sequence[Observed]) -> Iterator[Spec]:
    """The functional dependencies: each key of a `leader`, or of a `part` of its date, fixes a `follower`'s value."""
    coded = [np.unique(column.values, return_inverse=True, return_counts=True) for column in columns[:_PAIRED]]
    keyed = [list(_keys(column)) for column in columns[:_PAIRED]]
    for leader, follower in permutations(range(len(coded)), 2):
        values, codes, counts = coded[follower]
        for part, keys, first, groups in keyed[leader]:
            if len(values) > len(keys) or (codes != codes[first][groups]).any():
                continue
            surprise = np.log(len(codes) / counts)[codes]
            if surprise.sum() - surprise[first].sum() > _EVIDENCE:
                table = {"keys": keys.tolist(), "values": values[codes[first]].tolist()}
                yield {"leader": leader, "follower": follower, "part": part, **table}
                break


def _keys(column: Observed) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """For each part of a column that may lead others: its distinct values, the first row of each, and each row's."""
    parts = {"value": column.values}
    if column.kind == "date":
        days = np.floor(np.nan_to_num(column.values))
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(int)
        cycles = {"month": months % 12 + 1, "weekday": days % 7, "year": months // 12 + 1970}
        parts = {name: values + 0 * column.values for name, values in cycles.items()} | parts
    for part, values in parts.items():
        if len(np.unique(values)) <= (_CODE_VALUES if column.kind == "number" else _MOST_KEYS):
            yield part, *np.unique(values, return_index=True, return_inverse=True)


def unseen(columns: Sequence[Observed]) -> Spec:
    """The empty `cells` of each two columns' table, as both columns and then both groups.

    A group is a choice, or the number of a column's `edges` that are below a value, or -1 for a blank number.
    """
    edges = []
    groups = []
    for at, (kind, values, _) in enumerate(columns[:_PAIRED]):
        known = values[~np.isnan(values)]
        bands = int(np.clip(np.sqrt(len(known) / _EXPECTED_ROWS / 2), 2, _BANDS))
        cuts = np.unique(np.quantile(known, np.arange(1, bands) / bands)) if len(known) else known
        edges.append(None if kind == "choice" else cuts.tolist())
        banded = values if kind == "choice" else np.where(np.isnan(values), -1, cuts.searchsorted(values))
        labels, counts = np.unique(banded, return_counts=True)
        for label in labels[np.argsort(-counts, kind="stable")[:_MOST_GROUPS]]:
            # A bit for each row, so that one `&` tells whether two groups share any.
            members = int.from_bytes(np.packbits(banded == label).tobytes())
            groups.append((at, int(label), members.bit_count(), members))
    least = _EXPECTED_ROWS * len(values)
    cells = [
        (a_rows * b_rows, [a, b, a_label, b_label])
        for (a, a_label, a_rows, in_a), (b, b_label, b_rows, in_b) in combinations(groups, 2)
        if a_rows * b_rows >= least and a != b and not in_a & in_b
    ]
    return {"edges": edges, "cells": [cell for _, cell in sorted(cells, reverse=True)[:_MOST_CELLS]]}
