"""Learning the rule that cleans each column which a term reads. Every decision is noted in the ledger.

A *profile* summarizes a column's training values. A *rule* turns its cells into a number or a factor, in training and
in prediction alike: it holds the range and the value for blanks, or the levels, the reference and the pooled level.
"""

from collections.abc import Collection, Mapping
from functools import partial

import polars as pl
from msgspec.structs import replace

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.formula.spelling import label
from leastwise.formula.tree import Text
from leastwise.language import _, ngettext
from leastwise.prepare.columns.candidates import leave_out_category, reason_to_leave_out
from leastwise.prepare.columns.ledger import Ledger
from leastwise.prepare.columns.sources import Sources
from leastwise.prepare.levels import in_order, is_balanced, repeating_rare_levels
from leastwise.recipe.profile import LevelCounts, LevelProfile, NumberProfile, Profile
from leastwise.recipe.recipe import FEWEST_ROWS, MISSING, MOST_LEVELS, OTHER, CategoryRule, NumberRule, Rule
from leastwise.values.computing import declared_levels
from leastwise.values.levels import level_index
from leastwise.values.parsing.dates import day
from leastwise.values.reading import Reading
from leastwise.wording import argument, listed, quoted


def learn_rules(sources: Sources, profiles: Mapping[str, Profile], ledger: Ledger) -> dict[str, Rule]:
    """A rule for each source that the training rows' `profiles` allow one for."""
    rules = {}
    for name, (column, reading) in sources.items():
        if rule := _Learner(name, column, reading, ledger).rule(profiles[name]):
            rules[name] = rule
    for name, level in ledger.request.formula.references:
        if name in rules and not isinstance(rules[name], CategoryRule):
            hint = _("Write {example}.", example=f"relevel(factor({name}), ref = {label(Text(level))})")
            raise LeastwiseError(_("relevel() needs a category, and {name} is not one.", name=quoted(name)), hint)
    for column in ledger.request.options.reference:
        own = [rule for rule in rules.values() if rule.column == column]
        if own and not any(isinstance(rule, CategoryRule) for rule in own):
            raise LeastwiseError(
                _("--reference needs a category, and {column} is not one.", column=quoted(column)),
                _("Add --categorical {column}.", column=argument(column)),
            )
    return rules


def require_moderate(name: str, profile: NumberProfile) -> None:
    if profile.magnitude > 1e100 or 0 < profile.high - profile.low < 1e-100:
        raise LeastwiseError(
            _(
                "The values of {name} run from {low} to {high}, too extreme to square.",
                name=quoted(name),
                low=f"{profile.low:g}",
                high=f"{profile.high:g}",
            ),
            _("Rescale the column, or mark a code for missing with --na."),
        )


class _Learner:
    """Learns one rule. It `pools` rare levels under automatic choice, and `fills` blanks if the model imputes."""

    def __init__(self, name: str, column: str, reading: Reading, ledger: Ledger) -> None:
        request = ledger.request
        self.name = name
        self.column = column
        self.reading = reading
        self.ledger = ledger
        self.pools = request.automatic and column not in request.options.keep
        self.fills = request.imputes and column not in request.offset_inputs
        # In one group of --by, the rule that was learned from all groups.
        self.shared = request.pooled_encoder.recipe.rules.get(name) if request.pooled_encoder else None

    def rule(self, seen: Profile) -> Rule | None:
        """None if the column is left out."""
        if self.name in self.ledger.request.droppable and (reason := reason_to_leave_out(seen)):
            self.ledger.leave_out(self.column, _("in the training rows {reason}", reason=reason))
            return None
        marks_missing = self.fills and seen.missing >= (FEWEST_ROWS if self.pools else 1)
        if isinstance(seen, NumberProfile):
            return self._number(seen, marks_missing)
        return self._category(seen, marks_missing)

    def _number(self, seen: NumberProfile, marks_missing: bool) -> NumberRule:
        name = self.name
        reading = self.reading
        note = partial(self.ledger.note, self.column)
        if not seen.present:
            raise LeastwiseError(
                _("{name} has no value in the training rows.", name=quoted(name)),
                _("Use --drop {name}.", name=argument(name)),
            )
        require_moderate(name, seen)
        origin = 0.0
        if reading.kind == "date":
            origin = self.shared.origin if isinstance(self.shared, NumberRule) else seen.low // 1
            note(_("a trend in days since {origin}", origin=day(origin)))
        missing = f"{seen.missing:,.0f}"
        if marks_missing:
            note(_("{count} missing, filled, with an indicator (--missing drop)", count=missing))
        elif self.fills and seen.missing:
            note(_("{count} missing, filled, too few for an indicator (--missing drop)", count=missing))
        if reading.kind == "number" and seen.magnitude <= 1:
            reading = replace(reading, style=replace(reading.style, percent=0.01))
        fill = seen.mean - origin if self.fills else None
        return NumberRule(
            name, self.column, reading, seen.low - origin, seen.high - origin, fill, marks_missing, origin
        )

    def _category(self, seen: LevelProfile, marks_missing: bool) -> CategoryRule | None:
        column = self.column
        request = self.ledger.request
        confounded = request.revisions.unpooled.get(column)
        sizes = self._own_levels(seen, keeps_rare=bool(confounded))
        reference = next(iter(sizes), OTHER)
        counted = ngettext("{count} level", "{count} levels", len(sizes))
        notes = (
            [_("{levels}, against {reference} (--reference)", levels=counted, reference=quoted(reference))]
            if sizes
            else []
        )

        other = missing = None
        merged: tuple[str, ...] = ()
        pooled = seen.present - sum(sizes.values())
        few = ngettext("{count} rare level", "{count} rare levels", len(seen.tally.keys) - len(sizes))
        rows = ngettext("{count} row", "{count} rows", pooled)
        rare = _("{levels} ({rows})", levels=few if seen.complete else _("over {levels}", levels=few), rows=rows)
        # Beside a small reference, even a few rows of other levels would move it.
        if pooled >= FEWEST_ROWS or (sizes and pooled >= sizes[reference] / 5):
            other = len(sizes)
            sizes[_unused(OTHER, sizes)] = pooled
            notes.append(_("{rare} pooled as {other} (--keep)", rare=rare, other=OTHER))
        elif pooled and sizes:
            merged = tuple(label for label in seen.tally.labels if label not in sizes)
            sizes[reference] += pooled
            notes.append(_("{rare} counted with the reference (--keep)", rare=rare))
        blanks = f"{seen.missing:,.0f}"
        if marks_missing:
            missing = len(sizes)
            sizes[_unused(MISSING, sizes)] = seen.missing
            notes.append(_("{count} missing, as the level {level} (--missing drop)", count=blanks, level=MISSING))
        elif self.fills and seen.missing and sizes:
            missing = 0
            sizes[reference] += seen.missing
            notes.append(_("{count} missing, counted with the reference (--missing drop)", count=blanks))

        if confounded:
            notes.append(
                _("its rare levels are not pooled, since they confound {confounded}", confounded=listed(confounded))
            )
        elif (
            self.pools
            and self.name == column
            and column not in request.grouping
            and (repeating := repeating_rare_levels(seen))
        ):
            # The name of this rule cannot be a column's. All the other rows are its reference level.
            self.ledger.rare_levels.append(
                CategoryRule(f" rare {column}", column, self.reading, (OTHER, *repeating), (), 0, 0)
            )
        if len(sizes) < 2 or (other == 0 and column in request.droppable):
            leave_out_category(column, seen, self.ledger)
            return None
        self.ledger.note(column, *notes)
        total = sum(sizes.values())
        shares = tuple(size / total for size in sizes.values())
        return CategoryRule(self.name, column, self.reading, tuple(sizes), shares, other, missing, merged, self.fills)

    def _own_levels(self, seen: LevelProfile, *, keeps_rare: bool) -> dict[str, float]:
        """The rows of each level that is not pooled, in order, with the reference first."""
        column = self.column
        tally = seen.tally
        if not self.pools and (len(tally.keys) > limits.LEVELS or not seen.complete):
            raise LeastwiseError(
                _(
                    "{column} has more than {limit} levels, which is the limit.",
                    column=quoted(column),
                    limit=f"{limits.LEVELS:,}",
                ),
                _(
                    "Give each an effect with --absorb {column}, use --drop, or leave the choice of columns "
                    "automatic so that rare levels are pooled.",
                    column=argument(column),
                ),
            )
        own = dict(zip(tally.labels.to_list(), tally.counts.tolist()))
        levels = list(own)
        if self.pools and not keeps_rare and not is_balanced(seen):
            levels = [level for level in levels[:MOST_LEVELS] if own[level] >= FEWEST_ROWS]
        reference = self._named_reference(tally)
        if reference is None and self.pools:
            reference = next(iter(levels), None)
        dtype = self.ledger.survey.table.head[column].dtype
        declared = tuple(dtype.categories) if isinstance(dtype, pl.Enum) else ()
        if derived := self.reading.derived:
            declared = declared_levels(derived.expression)
        return {
            level: own[level]
            for level in [reference, *in_order(levels, declared, self.reading.matching)]
            if level is not None
        }

    def _named_reference(self, tally: LevelCounts) -> str | None:
        """The level that the user named, or that the model of all groups has, as these rows spell it."""
        request = self.ledger.request
        wanted = dict(request.formula.references).get(self.name, request.options.reference.get(self.column))
        if isinstance(self.shared, CategoryRule):
            wanted = self.shared.levels[0]
        if wanted is None:
            return None
        matches = tally.labels.filter(level_index((wanted,), self.reading.matching).find(tally.keys) == 0)
        if matches.is_empty() and not self.shared:
            raise LeastwiseError(
                _(
                    "{column} has no level {reference} in the training rows.",
                    column=quoted(self.column),
                    reference=quoted(wanted),
                ),
                _("Its levels are {levels}.", levels=listed(map(quoted, tally.labels.head(100)), 10)),
            )
        return next(iter(matches), None)


def _unused(label: str, levels: Collection[str]) -> str:
    return label if label not in map(str.lower, levels) else _unused(f"({label})", levels)
