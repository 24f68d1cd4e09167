"""Each term's effect as a sentence, in the user's units. A column in several terms has their joint, average effect."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.families.two_classes import chance_of
from leastwise.fitting.estimate import finite
from leastwise.inference.effects.moves import Move, Mover
from leastwise.inference.effects.partial_dependence import partial_dependence
from leastwise.inference.effects.splits import Split, split_by
from leastwise.language import N_, _, sentences
from leastwise.model.analysis import Effect
from leastwise.model.fitted import Fitted
from leastwise.model.series import MOST_PICTURES, Series
from leastwise.recipe.recipe import Rows, spoken
from leastwise.report import formats as show
from leastwise.report.sentences.curves import FIGURES, sentence_of
from leastwise.report.sentences.labels import reference_of
from leastwise.report.sentences.vocabulary import named
from leastwise.terms.design import Term
from leastwise.wording import enumerated, listed, number

_DIFFERS = 0.05
_MOST_VISITS = 500_000_000
_FEWEST_ROWS = 2_500
# A rise and a fall, of a measure and of a count.
_CHANGES = {False: (N_("{size} higher"), N_("{size} lower")), True: (N_("{size} more"), N_("{size} fewer"))}


def averaged_rows(fitted: Fitted) -> int:
    """The most rows to average over. Each level's effect visits every term, and a wide model's are known less well."""
    work = len(fitted.design.terms) * fitted.design.width * fitted.family.averages_effects
    return max(_MOST_VISITS // max(work, 1), _FEWEST_ROWS)


def effects(fitted: Fitted, order: list[str], sample: Rows) -> tuple[list[Effect], list[Series]]:
    """In the given order of terms, and the series of the first of those."""
    mover = Mover(fitted, order, sample)
    names = [name for name in order if name in mover.estimated]
    levels = {
        name: [level for move in mover.owned(mover.terms[name]) for level in move.levels if level]
        for name in names[:MOST_PICTURES]
    }
    series = partial_dependence(fitted, levels, sample)
    speaker = _Speaker(fitted, mover, {each.term: each for each in series if not each.by})
    said = {name: speaker.of(mover.terms[name]) for name in names}
    for each in series:
        said[each.term] = _with_series(said[each.term], each, fitted)
    return [effect for own in said.values() for effect in own], series


def _with_series(said: list[Effect], series: Series, fitted: Fitted) -> list[Effect]:
    """Of several classes the sentence is the series' own, since a chance that is mostly 0 or 1 has little slope."""
    rule = fitted.recipe.rules.get(series.along.name)
    points = {label: series.of_class(label).points(rule) for label in {effect.class_ for effect in said}}
    p_value = next((test.p_value for test in fitted.account.terms if test.term == series.term), None)
    found = []
    for effect in said:
        message = effect.message
        if effect.class_ is not None and not series.by and not effect.by:
            message = sentence_of(series.of_class(effect.class_), fitted, effect.level, p_value)
        found.append(replace(effect, message=message, series=points[effect.class_]))
    return found


class _Speaker:
    def __init__(self, fitted: Fitted, mover: Mover, series: dict[str, Series]) -> None:
        self._series = series
        self._fitted = fitted
        self._mover = mover
        self._family = fitted.family

    def of(self, term: Term) -> list[Effect]:
        if not self._mover.beta(term).any():
            return [Effect(term.name, "slope", _("The model gives {name} no weight.", name=term.name))]
        owned = self._mover.owned(term)
        try:
            found = self._interaction(term) if len(term.rules) > 1 else []
            found += [effect for move in owned for effect in self._overall(term, move)]
        except LeastwiseError:
            # A root has no slope at 0, and a column set to 0 may be a divisor.
            template = N_("No one figure sums up {name}, which is undefined at some values.")
        else:
            if found:
                return found
            template = N_("{name} cannot be told apart from other columns, so it has no figure.")
            template = template if owned else N_("{name} is counted in the figure for {owner}.")
        return [Effect(term.name, "curve", _(template, name=term.name, owner=self._mover.owner(term.rules[0]).name))]

    def _overall(self, term: Term, move: Move) -> list[Effect]:
        """The effects over all rows. A number's says how it changes along a curve, or with another input."""
        found = [effect for _group, effect in self._effects(term, move, None) if effect.estimate is not None]
        if not found or not move.step:
            return found
        if move.curved:
            split = self._split(move.name)
            groups, verdict = self._within(term, move, split) if split else ([], "")
            more = _("The link is a curve: {verdict}", verdict=verdict) if groups else ""
            return [replace(found[0], kind="curve", message=sentences(found[0].message, more)), *found[1:], *groups]
        for other in self._mover.readers[move.name]:
            if other is not term and (pair := self._pair(other)) and pair[0].name == move.name:
                groups, verdict = self._within(other, *pair)
                if groups:
                    more = _("By {name}, {verdict}", name=pair[1].name, verdict=verdict)
                    return [replace(found[0], message=sentences(found[0].message, more)), *found[1:]]
        return found

    def _pair(self, term: Term) -> tuple[Move, Split] | None:
        """Of a term's two inputs, the move of one (a number if there is one) and groups by the other."""
        if len(term.rules) != 2:
            return None
        moved, other = sorted(map(self._mover.move, term.rules), key=lambda move: (not move.is_slope, not move.step))
        split = self._split(other.name)
        return (moved.first(), split) if split and moved.words else None

    def _split(self, name: str) -> Split | None:
        return split_by(name, self._fitted.recipe.rules.get(name), self._mover.rows)

    def _interaction(self, term: Term) -> list[Effect]:
        pair = self._pair(term)
        first, *others = (pair[0].name, pair[1].name) if pair else term.rules
        groups, verdict = self._within(term, *pair) if pair else ([], "")
        depends = N_("How {first} goes with {subject} depends on {others}.")
        if verdict and not groups:
            depends = N_("How {first} goes with {subject} may depend on {others}.")
        message = _(depends, first=first, subject=self._family.subject[0], others=listed(others))
        if pair and verdict:
            message = sentences(message, _("With {change}, {verdict}", change=pair[0].words[0], verdict=verdict))
        return [Effect(term.name, "interaction", message), *groups]

    def _within(self, term: Term, move: Move, split: Split) -> tuple[list[Effect], str]:
        """The effect in each group if they differ, and the end of a sentence that says so."""
        found = {at: effect for at, effect in self._effects(term, move, split) if effect.estimate is not None}
        if len(found) < 2:
            return [], ""
        test = self._mover.evidence(term, move, split.groups, np.array(list(found)))
        evidence = ""
        if test and test.p_value is not None:
            evidence = _(
                " ({name} = {statistic}, {p})",
                name=named(test.distribution),
                statistic=number(test.statistic or 0.0),
                p=show.p_equals(test.p_value),
            )
            if test.p_value >= _DIFFERS and split.name != move.name:
                return [], _("the difference is within chance{evidence}.", evidence=evidence)
        groups = [replace(effect, by=split.name, group=split.labels[at]) for at, effect in found.items()]
        figures = (self._amount(e.estimate or 0.0) if e.elasticity is None else f"{e.elasticity:z.2f}" for e in groups)
        parts = [_("{figure} {where}", figure=figure, where=split.wheres[at]) for figure, at in zip(figures, found)]
        template = N_("it is {figures}{evidence}.")
        if groups[0].class_ is not None:
            template = N_("the {chance} is {figures}{evidence}.")
        elif groups[0].elasticity is not None:
            template = N_("the elasticity is {figures}{evidence}.")
        every = _("{figures} and {last}", figures=enumerated(parts[:-1]), last=parts[-1])
        return groups, _(template, chance=self._measure(groups[0].class_), figures=every, evidence=evidence)

    def _effects(self, term: Term, move: Move, split: Split | None) -> Iterator[tuple[int, Effect]]:
        """An effect for each line of the move and each group, after the group's number."""
        family = self._family
        groups = split.groups if split else None
        linear = self._mover.on_link(move, groups)
        with np.errstate(over="ignore"):
            figures, ratios = (scale(linear.ravel()).reshape(linear.shape) for scale in (family.effect, family.ratio))
        if family.averages_effects:
            figures = 100 * self._mover.averaged(move, groups)
        if family.unit == "points":
            figures = np.clip(figures, -100.0, 100.0)
        wheres = (
            [_("where {name} is {text}", name=split.name, text=spoken(text)) for text in split.labels]
            if split
            else [_("on average") if self._mover.varies(move) else ""]
        )
        for line, (words, level) in enumerate(zip(move.words, move.levels)):
            blank = Effect(
                term.name, "slope" if move.step else "level", "", level, words if move.step else None, family.unit
            )
            changes = figures[0, line] if split else self._drawn_changes(term, level, figures[0, line])
            for outcome, label in self._outcomes(changes)[: 1 if split else 2]:
                for group, where in enumerate(wheres):
                    bounded = figures[:, line, group, outcome]
                    elasticity = None
                    message = self._sentence(words, where, bounded, label)
                    if move.step and move.step.kind == "ratio" and family.link.name == "log":
                        elasticity = finite(linear[0, line, group, 0] / move.step.size)
                        message = sentences(
                            message, _("That is an elasticity of {size}.", size=f"{elasticity or 0.0:z.2f}")
                        )
                    odds = ratios[:, line, group, 0] if label is None else np.empty(0)
                    stated = dict(zip(FIGURES, map(finite, [*bounded, *odds])))
                    yield group, replace(blank, message=message, **stated, elasticity=elasticity, class_=label)

    def _drawn_changes(self, term: Term, level: str | None, slopes: np.ndarray) -> np.ndarray:
        """Of each class's chance in the term's picture, if any. A chance that is mostly 0 or 1 has slight `slopes`."""
        series = self._series.get(term.name)
        if not series or not series.classes:
            return slopes
        labels = series.along.labels
        reference = reference_of(series.along, self._fitted)
        ends = [labels.index(reference), labels.index(level)] if level in labels and reference in labels else [0, -1]
        return np.diff(series.outcomes[0, :, 0][:, ends]).T

    def _outcomes(self, changes: np.ndarray) -> list[tuple[int, str | None]]:
        """Of several classes, those that gain and lose most, the larger change first. `changes` are by group."""
        if not self._family.averages_effects or changes.shape[1] == 1:
            return [(0, None)]
        totals = np.nansum(changes, axis=0)
        ends = sorted((int(totals.argmax()), int(totals.argmin())), key=lambda at: -abs(totals[at]))
        return [(at, str(self._family.target.classes[at])) for at in ends]

    def _measure(self, label: str | None) -> str:
        """What there is more or less of: the target, or the chance of one of its classes."""
        return (self._family.subject if label is None else chance_of(self._family.target.column, label))[1]

    def _size(self, value: float) -> str:
        return number(abs(value)) + "%" * (self._family.unit == "percent")

    def _amount(self, value: float) -> str:
        size = self._size(value)
        if self._family.unit == "points":
            size = _("{size} percentage points", size=size)
        return _(_CHANGES[self._family.counts][bool(value < 0)], size=size)

    def _sentence(self, words: str, where: str, bounded: np.ndarray, label: str | None) -> str:
        value, low, high = bounded
        if not math.isfinite(value):
            return _(
                "{words} goes with a change in {outcome} that is too large to state.",
                words=words,
                outcome=self._family.subject[0],
            )
        interval = ""
        if math.isfinite(high - low) and low != high:
            start, end = map(self._size, sorted([low, high], reverse=bool(high < 0)))
            template = N_(" ({level}% interval {start} to {end})")
            if low <= 0 <= high:
                higher, lower = _CHANGES[self._family.counts]
                start = _(lower, size=start)
                end = _(higher, size=end)
                if not where:
                    template = N_(" ({level}% interval {start} to {end}, so there may be no link)")
            interval = _(template, level=f"{100 * self._fitted.account.inference.level:g}", start=start, end=end)
        template = N_("{change} goes with {amount} {measure}, other columns equal{interval}.")
        if where:
            template = N_("{change} goes with {amount} {measure} {where}, other columns equal{interval}.")
        return _(
            template,
            change=words,
            amount=self._amount(value),
            measure=self._measure(label),
            where=where,
            interval=interval,
        )
