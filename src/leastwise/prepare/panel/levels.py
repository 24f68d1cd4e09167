"""The training rows' absorbed sets and clusters: their levels, their singletons, and which are nested."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from msgspec import field

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.families import Family
from leastwise.language import _, ngettext
from leastwise.linalg.absorbing.singletons import peel
from leastwise.linalg.level_sums import LevelPeaks, LevelSums
from leastwise.model.results import ALL_ZERO, SINGLETON, why_dropped
from leastwise.passes.data import Data
from leastwise.prepare.panel.census import CountedLevels, count_levels
from leastwise.prepare.request import Request
from leastwise.recipe.filter import Key, in_levels, numbers
from leastwise.recipe.groups import Grouping
from leastwise.recipe.recipe import TargetRule
from leastwise.records import Record
from leastwise.terms.design import Absorbed
from leastwise.values.batch import Batch
from leastwise.values.reading import Reading
from leastwise.wording import alternatives, listed, quoted


class Panel(Record, frozen=True):
    """`clusters` are the groups whose rows' errors may be related: one or two kinds, or for HAC errors the times.

    The absorbed `sets` named in `nested` lie within clusters. `dropped` counts the rows that the sets fit exactly.
    `random` are the groups of random effects.
    """

    sets: tuple[CountedLevels, ...] = ()
    clusters: tuple[Grouping, ...] = ()
    nested: frozenset[str] = frozenset()
    dropped: dict[str, int] = field(default_factory=dict)
    random: tuple[CountedLevels, ...] = ()

    @property
    def absorbed(self) -> tuple[Absorbed, ...]:
        return tuple(Absorbed(grouping.columns, np.append(rows, 0.0)) for grouping, rows in self.sets)


def find_panel(data: Data, request: Request, readings: Mapping[str, Reading], family: Family) -> tuple[Data, Panel]:
    """As in fixest, rows are dropped until no level has just one, or only zeros that no finite effect gives."""
    absorbed = request.formula.absorbed
    cluster_columns = request.clusters or ([request.order[-1:]] if request.options.se == "hac" else [])
    if request.formula.random:
        return data, Panel(random=_random_groups(data, request, readings, family))
    if not absorbed and not cluster_columns:
        return data, Panel()
    if absorbed and not family.absorbs:
        raise LeastwiseError(
            _(
                "The {family} family cannot absorb effects: one for each small level would bias its coefficients.",
                family=family.name,
            ),
            _("Use --family linear or --family poisson, or make a column with few levels a term, as in C(year)."),
        )
    dropped: dict[str, int] = {}
    while True:
        levels = count_levels(data, {*absorbed, *cluster_columns}, readings)
        sets = [levels[columns].grouping for columns in absorbed]
        has_singletons = any(levels[columns].rows.min() == 1 for columns in absorbed)
        if not sets or not (has_singletons or request.options.counts or not family.fixed_weights):
            break
        tally = partial(_tallied, sets, data.plan.filter.target, request.options.counts, len(sets) * has_singletons)
        sums = [each.total() for each in data.run(_("finding singletons"), tally)]
        levels |= {each.columns: CountedLevels(each, lines[1]) for each, lines in zip(sets, sums)}
        reason = ALL_ZERO
        gone = [lines[0] == 0 for lines in sums]
        if family.fixed_weights or not any(map(np.any, gone)):
            reason = SINGLETON
            gone = peel([lines[1:] for lines in sums]) if has_singletons else []
        if not any(map(np.any, gone)):
            break
        rest = data.without(partial(in_levels, list(zip(sets, gone))))
        dropped[reason] = dropped.get(reason, 0) + data.train - rest.train
        data = rest
        if not data.train:
            raise LeastwiseError(
                _(
                    "No row is left: each is {reasons} of {sets}.",
                    reasons=alternatives(map(why_dropped, dropped)),
                    sets=listed(quoted(each.name) for each in sets),
                ),
                _("Such rows say nothing of the terms. Absorb fewer sets, or coarser ones."),
            )
    clusters = tuple(levels[columns].grouping for columns in cluster_columns)
    named = clusters if request.clusters else ()
    for each in named:
        _require_clusters(data, each)
    return data, Panel(tuple(levels[each] for each in absorbed), clusters, _nested(data, sets, named), dropped)


def _random_groups(
    data: Data, request: Request, readings: Mapping[str, Reading], family: Family
) -> tuple[CountedLevels, ...]:
    if not family.mixes:
        problem = _("The {family} family has no random effects.", family=family.name)
        raise LeastwiseError(problem, _("Use --family linear, logistic or poisson, or --cluster in their place."))
    groups = tuple(count_levels(data, request.effect_sets, readings).values())
    for grouping, rows in groups:
        if len(rows) < 2 or (rows.max() == 1 and family.fixed_weights and not request.options.counts):
            problem = ngettext(
                "{name} has {count} level in {rows}.",
                "{name} has {count} levels in {rows}.",
                len(rows),
                name=quoted(grouping.name),
                rows=ngettext("{count} row", "{count} rows", data.train),
            )
            raise LeastwiseError(problem, _("Random effects need at least two groups, and some with several rows."))
    return groups


def _require_clusters(data: Data, clusters: Grouping) -> None:
    if len(clusters) > limits.CLUSTERS:
        raise LeastwiseError(
            _(
                "{clusters} has more than {limit} clusters, which is the limit.",
                clusters=quoted(clusters.name),
                limit=f"{limits.CLUSTERS:,}",
            ),
            _("Cluster on a coarser column, or use --se hc1."),
        )
    if len(clusters) < 2:
        first = data.run(_("finding levels"), _first_place)[0]
        label = quoted(clusters.labels()[0])
        raise LeastwiseError(
            _(
                "{clusters} has a single cluster: from {first} on it is always {label}.",
                clusters=quoted(clusters.name),
                first=first,
                label=label,
            ),
            _("Clustered errors need at least two, and better dozens. Cluster on a finer column, or use --se hc3."),
        )


def _first_place(batch: Batch) -> list[str]:
    return [batch.place(0)]


def _tallied(
    sets: Sequence[Grouping], target: TargetRule, counts: str | None, coded: int, batch: Batch
) -> tuple[LevelSums, ...]:
    """By level: the rows that are not 0, all rows, and their codes in the first `coded` sets."""
    codes = [each.codes(batch.columns) for each in sets]
    repeats = numbers(batch, counts) if counts else None
    lines = [target.values(batch.columns[target.column]) != 0, repeats, *codes[:coded]]
    return tuple(LevelSums.of(own, len(each), lines) for own, each in zip(codes, sets))


def _nested(data: Data, sets: Sequence[Grouping], clusters: Sequence[Grouping]) -> frozenset[str]:
    """The sets of which each level lies in one cluster."""
    named = {each.name for each in sets for kind in clusters if {*kind.columns} <= {*each.columns}}
    doubtful = [(each, kind) for each in sets for kind in clusters if each.name not in named and len(each) >= len(kind)]
    # The first batch is nearly always enough to show that a set is not nested, which spares a pass over the others.
    for key in (min(key for key, share in data.plan.shares.items() if share.train), None):
        ends = data.run(_("finding levels"), partial(_cluster_ranges, doubtful, key)) if doubtful else ()
        doubtful = [
            (each, kind) for (each, kind), peaks in zip(doubtful, ends) if peaks.total().sum(axis=0).max() <= len(kind)
        ]
    return frozenset({*named, *(each.name for each, _kind in doubtful)})


def _cluster_ranges(
    pairs: Sequence[tuple[Grouping, Grouping]], key: Key | None, batch: Batch
) -> tuple[LevelPeaks, ...] | None:
    """Each level's highest cluster, and the number of clusters less its lowest: nested, they sum to that number.

    With a `key`, only that batch is looked at.
    """
    if key not in (None, batch.key):
        return None
    sums = []
    for each, kind in pairs:
        clusters = kind.codes(batch.columns).astype(float)
        sums.append(LevelPeaks.of(each.codes(batch.columns), len(each), [clusters, len(kind) - clusters]))
    return tuple(sums)
