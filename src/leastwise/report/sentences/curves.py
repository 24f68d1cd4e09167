"""One sentence for each series, as a person would tell its picture. Every figure in it is a point of that series."""

import math
from functools import cached_property
from itertools import combinations, groupby, pairwise

import numpy as np
from msgspec.structs import replace

from leastwise.families.two_classes import chance_of
from leastwise.fitting.estimate import finite_list
from leastwise.formula.tree import Name
from leastwise.inference.effects.steps import round_step
from leastwise.language import N_, _, joined, sentences
from leastwise.model.analysis import Effect
from leastwise.model.fitted import Fitted
from leastwise.model.series import FEWEST_SHOWN_ROWS, Inferred, Series, Stops, well_attested
from leastwise.recipe.recipe import MISSING, OTHER, NumberRule
from leastwise.report.sentences.labels import labels_of, reading_of, reference_of
from leastwise.report.text import capitalized
from leastwise.values.reading import Reading
from leastwise.wording import listed, number

# A sentence follows a curve to within this part of its range, in so many phases at most.
_CLOSE = 0.09
_MOST_PHASES = 4
# A phase is level if it moves by less than this part of the range, and far more slowly than the steepest.
_LEVEL = 0.08
_CHANCE = 0.05
# The standard errors by which a bend must leave the straight line. It is the largest of many, so this is above 2.
_CLEAR_BEND = 2.5
# A bend of this part of the range is too plain in the picture to pass over, even if it could be chance.
_PLAIN_BEND = 0.35
_CLEAR_PHASE = 2.0
# The same for the difference between two lines' moves, which is the largest of hundreds.
_CLEAR_PAIR = 3.0
# A chance that moves by so much is plain in its picture, however wide the band.
_PLAIN_CHANCE = 0.2
# So is a change where the bands at two stops lie apart by this part of the range.
_PLAIN_GAP = 0.25
FIGURES = ("estimate", "ci_low", "ci_high", "odds_ratio", "odds_low", "odds_high")
# What a view of a column is called, and where in a date's view a point lies.
_VIEWS = {
    "season": N_("the season of {name}"),
    "weekday": N_("the weekday of {name}"),
    "hour": N_("the hour of {name}"),
    "gap": N_("whether {name} is missing"),
}
_WHERE = {"season": N_("around {place}"), "weekday": N_("on {place}"), "hour": N_("around {place}")}
# A phase that is the first, that follows one with no clear change, and that follows any other.
_OPENINGS = {
    "rises": (
        N_("rises from {start} at {name} {origin} to {height} at {place}"),
        N_("rises from {start} to {height} at {place}"),
        N_("rises to {height} at {place}"),
    ),
    "falls": (
        N_("falls from {start} at {name} {origin} to {height} at {place}"),
        N_("falls from {start} to {height} at {place}"),
        N_("falls to {height} at {place}"),
    ),
}
# Words for a phase whose slope is more than so many times that of the one before.
_PACES = {
    4.0: N_("far faster to {height} at {place}"),
    1.5: N_("faster to {height} at {place}"),
    1 / 1.5: N_("to {height} at {place}"),
    1 / 4: N_("more slowly to {height} at {place}"),
    -1.0: N_("far more slowly to {height} at {place}"),
}


def effect_of(series: Series, fitted: Fitted) -> Effect:
    return _Narrator(series, fitted).effect()


def says_nothing(series: Series, fitted: Fitted) -> bool:
    """Whether the sentence of a curved model's series of one column is that it shows no clear change."""
    narrator = _Narrator(series, fitted)
    return narrator.is_chance(narrator.figures()) and not narrator.is_plain


def sentence_of(series: Series, fitted: Fitted, level: str | None, p_value: float | None) -> str:
    """For a straight model's series of one column, or for one `level` of it beside the reference."""
    along = series.along
    is_chance = (p_value or 0.0) > _CHANCE
    if level in along.labels and not is_chance:
        pair = [along.labels.index(label) for label in (level, reference_of(along, fitted))]
        along = replace(along, labels=[along.labels[at] for at in pair], rows=along.rows[pair])
        series = replace(series, along=along, outcomes=series.outcomes[..., pair])
    return _Narrator(series, fitted).sentence(is_chance=is_chance)


class _Narrator:
    def __init__(self, series: Series, fitted: Fitted) -> None:
        self._series = series
        self._fitted = fitted
        self._along = along = series.along
        self._rule = fitted.recipe.rules.get(along.name)
        self._line = series.predictions[0]
        self._labels = self._named(along)
        unit = reading_of(along, fitted).style.unit
        self._unit = "" if unit in ("", "%") else f" {unit}"
        self._corners = [0, len(self._line) - 1]
        if along.places is not None and not series.by and not series.latitudes:
            self._corners = corners_of(along.places, self._line, series.inferred)
        family = fitted.family
        # What the series measures, within a sentence and at the start of one.
        column = family.target.column
        self._outcome = (family.subject if series.class_ is None else chance_of(column, series.class_))[0]
        is_name = family.target.has_trials or f"{self._outcome} ".startswith(f"{column} ")
        self._subject = self._outcome if is_name else capitalized(self._outcome)

    @property
    def is_plain(self) -> bool:
        """Whether anyone would see a change in the picture."""
        line, under, over = self._series.bounded[:, 0]
        moves_far = self._fitted.family.target.classes and np.ptp(line) > _PLAIN_CHANCE
        return bool(moves_far or under.max() - over.min() > _PLAIN_GAP * np.ptp(line))

    def effect(self) -> Effect:
        series = self._series
        effect = replace(self.figures(), series=series.points(self._rule))
        if series.by:
            return replace(effect, kind="interaction", message=self._interaction(series.by))
        if series.latitudes:
            moved = _("The place includes its {columns}.", columns=listed(series.followers)) if series.followers else ""
            return replace(effect, kind="interaction", message=sentences(self._location(series.latitudes), moved))
        return replace(effect, message=self.sentence(is_chance=self.is_chance(effect)))

    def sentence(self, *, is_chance: bool) -> str:
        view = self._along.view
        name = self._along.name
        subject = self._subject
        low, high = map(self._height, np.sort(self._line)[[0, -1]])
        what = _(_VIEWS[view], name=name) if view in _VIEWS else name
        if not np.ptp(self._line):
            return _("{subject} stays at {low} with {what}, other columns equal.", subject=subject, low=low, what=what)
        if is_chance and self.is_plain:
            drawn = _Narrator(replace(self._series, inferred=None, tied=()), self._fitted).sentence(is_chance=False)
            return sentences(drawn, _("This is not sure, since the other columns could account for it."), self._tie())
        if is_chance:
            return _(
                "{subject} shows no clear change with {what} beyond what the other columns tell: it lies between "
                "{low} and {high}, a difference that could be chance.",
                subject=subject,
                what=what,
                low=low,
                high=high,
            )
        clause = self._two_values() if len(self._line) == 2 else self._curve() if view == "value" else self._extremes()
        return sentences(_("{subject} {clause}, other columns equal.", subject=subject, clause=clause), self._tie())

    def _two_values(self) -> str:
        name = self._along.name
        first, second = map(self._height, self._line)
        if self._along.view == "gap":
            return _(
                "is {missing} where {name} is missing and {present} where it is not",
                missing=second,
                name=name,
                present=first,
            )
        value, other = self._labels
        return _(
            "is {first} where {name} is {value} and {second} where it is {other}",
            first=first,
            name=name,
            value=value,
            second=second,
            other=other,
        )

    def _tie(self) -> str:
        if not self._series.tied:
            return ""
        name, *others = self._series.tied
        return _(
            "Real rows hardly differ in {name} without differing in {others}, so do not read this effect alone.",
            name=name,
            others=listed(others),
        )

    def is_chance(self, effect: Effect) -> bool:
        """Whether the debiased tests deny it. A steady rise or fall is also judged by its row of the coefficients."""
        series = self._series
        if series.inferred is None:
            return True
        rows = [each for each in self._fitted.account.coefficients if each.term == series.term and each.class_ is None]
        if effect.kind != "curve" and rows and rows[0].p_value is not None:
            return rows[0].p_value > _CHANCE
        return series.inferred.p_value > _CHANCE and all(row.p_value is not None for row in rows)

    def figures(self) -> Effect:
        """With the change from one level to the other, or for a round step of a steady number, and no sentence yet."""
        series = self._series
        along = self._along
        family = self._fitted.family
        effect = Effect(series.term, "curve", "", unit=family.unit, class_=series.class_)
        is_steady = (along.view == "value" and len(self._corners) == 2) or (
            along.view == "level" and len(self._line) == 2
        )
        inferred = series.inferred
        if not is_steady or series.latitudes or not inferred or inferred.change is None:
            return effect
        on_link, in_outcome = inferred.change
        if along.places is None:
            effect = replace(effect, kind="level", level=along.labels[1])
        else:
            rule = self._rule or NumberRule(along.name, along.name, Reading("number"), *along.places[[0, -1]])
            assert isinstance(rule, NumberRule)
            spread = math.sqrt(np.cov(along.places, aweights=along.rows + 1e-9, ddof=0))
            step = round_step(rule, along.places, spread, [Name(rule.name)])
            on_link, in_outcome = inferred.change * step.size / np.ptp(along.places)
            effect = replace(effect, kind="slope", step=step.words)
        figures = (
            family.effect(on_link) if family.unit == "percent" else in_outcome * (100 if family.unit == "points" else 1)
        )
        odds = family.ratio(on_link) if series.class_ is None else np.empty(0)
        return replace(effect, **dict(zip(FIGURES, finite_list(np.append(figures, odds)))))

    def _curve(self) -> str:
        """Its phases in turn, or where it turns too often for that, its peaks."""
        corners = self._corners
        heights = self._line[corners]
        rises = np.diff(heights) > 0
        turns = np.flatnonzero(np.diff(rises)) + 1
        if len(turns) < _MOST_PHASES - 1:
            return self._phases(corners if len(rises) <= _MOST_PHASES + 1 else [corners[at] for at in (0, *turns, -1)])
        # An end is a peak only if it is high.
        is_high = heights[[0, -1]] > self._line.mean()
        peaks = [corners[at] for at in np.flatnonzero(np.append(is_high[0], rises) & np.append(~rises, is_high[1]))]
        peaks = [peak for peak in peaks if self._is_clear(self._saddle(peak), peak)]
        if len(peaks) < 2 or not self._series.inferred:
            return self._extremes()
        name = self._along.name
        if len(peaks) > _MOST_PHASES:
            return _(
                "goes through {count} peaks with {name}, and {extremes}",
                count=len(peaks),
                name=name,
                extremes=self._extremes(),
            )
        lowest = self._point(int(self._line.argmin()))
        return _(
            "has peaks where {name} is {peaks}, and is lowest where it is {lowest}",
            name=name,
            peaks=listed(map(self._point, peaks)),
            lowest=lowest,
        )

    def _saddle(self, peak: int) -> int:
        """The low point on the easiest way to higher ground, from which a peak's prominence is measured."""
        line = self._line
        higher = np.flatnonzero(line > line[peak])
        ways = [range(at, peak) for at in higher[higher < peak][-1:]] + [
            range(peak, at) for at in higher[higher > peak][:1]
        ]
        lows = [min(way, key=line.__getitem__) for way in ways]
        return max(lows, key=line.__getitem__, default=int(line.argmin()))

    def _phases(self, corners: list[int]) -> str:
        places = self._along.places
        assert places is not None
        slopes = np.abs(np.diff(self._line[corners])) / np.diff(places[corners])
        verbs = [self._verb(*ends, slope / slopes.max()) for ends, slope in zip(pairwise(corners), slopes)]
        if _OPENINGS.keys().isdisjoint(verbs):
            return self._extremes()
        said: list[str] = []
        name = self._along.name
        for verb, run in groupby(range(len(verbs)), verbs.__getitem__):
            first, *later = run
            start = corners[first]
            if verb in _OPENINGS:
                opening = _OPENINGS[verb][0 if not said else 1 if verbs[first - 1] == "unsure" else 2]
                paces = [_pace(slopes[at], slopes[at - 1]) for at in later]
                origin = {
                    "name": name,
                    "start": self._height(self._line[start]),
                    "origin": self._labels[start] + self._unit,
                }
                for words, end in zip([opening, *paces], corners[first + 1 :]):
                    said.append(_(words, height=self._height(self._line[end]), place=self._labels[end], **origin))
            else:
                end = corners[first + len(later) + 1]
                course = self._plateau(start, end) if verb == "level" else _("shows no clear change")
                reach = N_("{course} up to {place}") if said else N_("{course} up to {name} {place}")
                said.append(_(reach, course=course, name=name, place=self._labels[end] + self._unit * (not said)))
        return joined(N_("{first}, then {second}"), said)

    def _plateau(self, start: int, end: int) -> str:
        heights = self._line[start : end + 1]
        low, high = map(self._height, (heights.min(), heights.max()))
        if low == high or np.ptp(heights) < _LEVEL * abs(heights[-1]):
            return _("stays near {height}", height=self._height(heights[-1]))
        return _("stays between {low} and {high}", low=low, high=high)

    def _verb(self, start: int, end: int, steepness: float) -> str:
        """What the line does between two stops. `steepness` is its slope over that of the steepest phase."""
        line = self._line
        share = np.ptp(line[start : end + 1]) / np.ptp(line)
        if (share < _LEVEL and steepness < 0.5) or self._height(line[start]) == self._height(line[end]):
            return "level"
        if len(self._corners) > 2 and not self._is_clear(start, end):
            return "level" if share < 2 * _LEVEL else "unsure"
        return "rises" if line[end] > line[start] else "falls"

    def _is_clear(self, start: int, end: int, line: int = 0) -> bool:
        return bool(self._are_clear(self._points[line, end] - self._points[line, start], _CLEAR_PHASE))

    def _are_clear(self, contrasts: np.ndarray, errors: float) -> np.ndarray | bool:
        """Whether contrasts of the debiased predictions have the signs of those drawn, by so many standard errors."""
        signed = contrasts * np.sign(contrasts @ self._series.predictions.ravel())[..., None]
        inferred = self._series.inferred
        return not inferred or signed @ inferred.values >= errors * inferred.errors(signed)

    @cached_property
    def _points(self) -> np.ndarray:
        """For each line and stop, the contrast that picks its prediction."""
        lines = self._series.predictions
        return np.eye(lines.size).reshape(*lines.shape, -1)

    def _extremes(self) -> str:
        along = self._along
        rows = np.where(np.array(along.labels) == OTHER, 0.0, along.rows)
        named = well_attested(rows) if along.places is None else np.arange(len(rows))
        low, high = self._lowest_and_highest(named)
        where = _WHERE.get(along.view)
        top = _(where or N_("where {name} is {place}"), name=along.name, place=self._point(high))
        bottom = _(where or N_("where it is {place}"), place=self._point(low))
        is_cut = along.among > len(rows) or np.ptp(self._line) > self._line[high] - self._line[low]
        if is_cut and rows[named].min() > FEWEST_SHOWN_ROWS - 1:
            return _("is highest {top} and lowest {bottom}, of those with ten rows or more", top=top, bottom=bottom)
        return _("is highest {top} and lowest {bottom}", top=top, bottom=bottom)

    def _location(self, latitudes: Stops) -> str:
        bottom, top = (
            _(
                "{north} {latitude}, {east} {longitude}",
                north=latitudes.name,
                latitude=labels_of(latitudes, self._fitted)[at],
                east=self._along.name,
                longitude=self._point(at),
            )
            for at in self._lowest_and_highest(well_attested(self._along.rows))
        )
        return _(
            "{subject} varies with location. Among places with several rows it is highest around {top} and lowest "
            "around {bottom}, other columns equal.",
            subject=self._subject,
            top=top,
            bottom=bottom,
        )

    def _lowest_and_highest(self, stops: np.ndarray) -> np.ndarray:
        return stops[np.argsort(self._line[stops], kind="stable")[[0, -1]]]

    def _point(self, at: int) -> str:
        return _("{name} ({detail})", name=self._labels[at], detail=self._height(self._line[at]))

    def _interaction(self, by: Stops) -> str:
        """Of the disagreements between two lines that are beyond chance, the greatest."""
        along = self._along
        lines = self._series.predictions
        rows = np.minimum(along.rows, np.median(along.rows))
        weights = np.sqrt(np.minimum.outer(rows, rows) + 1e-9)
        pairs = list(combinations(range(len(lines)), 2))
        sizes = np.array([self._disagreements(*pair) * weights for pair in pairs])
        if not sizes.any():
            return _(
                "How {first} goes with {subject} differs with {other} in the model, but by no more than chance could "
                "give.",
                first=along.name,
                subject=self._outcome,
                other=by.name,
            )
        pair, *stops = map(int, np.unravel_index(sizes.argmax(), sizes.shape))
        start, end = sorted(stops)
        first, second = sorted(pairs[pair], key=lambda at: -abs(lines[at, end] - lines[at, start]))
        # The two moves clearly differ, so they cannot both be none.
        clear = [at for at in (first, second) if self._is_clear(start, end, at)] or [first, second]
        steep, slight = (self._move(*lines[at, [start, end]], is_clear=at in clear) for at in (first, second))
        groups = self._named(by)
        one = _("{move} where {name} is {place}", move=steep, name=by.name, place=groups[first])
        other = _("{move} where it is {place}", move=slight, place=groups[second])
        template = N_("As {name} goes from {start} to {end}, {subject} {one}, and {other}.")
        if along.places is None:
            template = N_("With {name} {end} rather than {start}, {subject} {one}, and {other}.")
        ends = {"start": self._labels[start], "end": self._labels[end] + self._unit}
        return sentences(_(template, name=along.name, subject=self._outcome, one=one, other=other, **ends), self._tie())

    def _disagreements(self, first: int, second: int) -> np.ndarray:
        """How much two lines' moves differ between each two stops, or 0 where the debiased ones could be the same."""
        apart = self._series.predictions[first] - self._series.predictions[second]
        gaps = self._points[first] - self._points[second]
        return np.abs(apart[:, None] - apart) * self._are_clear(gaps[:, None] - gaps, _CLEAR_PAIR)

    def _move(self, before: float, after: float, *, is_clear: bool) -> str:
        template = N_("rises from {start} to {end}") if after > before else N_("falls from {start} to {end}")
        if self._height(before) == self._height(after):
            template = N_("stays at {start}")
        elif not is_clear:
            template = N_("shows no clear change ({start} to {end})")
        return _(template, start=self._height(before), end=self._height(after))

    def _named(self, stops: Stops) -> list[str]:
        """Within a sentence, a blank needs no brackets."""
        return [
            _("missing") if own == MISSING else label
            for own, label in zip(stops.labels, labels_of(stops, self._fitted))
        ]

    def _height(self, value: float) -> str:
        """With three digits of its own, and at least two of the series' range. A tiny value loses only decimals."""
        is_chance = bool(self._fitted.family.target.classes)
        scale = 100 if is_chance else 1
        whole = np.ptp(self._series.predictions) * scale
        size = max(min(abs(value * scale) / 10, whole), min(whole / 100, 10.0), is_chance * min(whole, 1.0))
        return number(round(value * scale, 1 - math.floor(math.log10(size or 1.0))), 12) + "%" * is_chance


def _pace(slope: float, before: float) -> str:
    return next(words for least, words in _PACES.items() if slope > least * before - 1e-300)


def corners_of(places: np.ndarray, heights: np.ndarray, inferred: Inferred | None) -> list[int]:
    """The fewest stops whose straight lines stay close to all (Douglas and Peucker 1973), moved to the turns.

    A departure from those lines that is modest and could be chance does not count.
    """
    corners = [0, len(places) - 1]
    close = max(_CLOSE * np.ptp(heights), 1e-12 * np.abs(heights).max())

    def misses(at: list[int]) -> np.ndarray:
        contrasts = np.eye(len(places))
        contrasts[:, at] -= np.transpose([np.interp(places, places[at], hat) for hat in np.eye(len(at))])
        is_clear = np.abs(contrasts @ inferred.values) >= _CLEAR_BEND * inferred.errors(contrasts) if inferred else True
        sizes = np.abs(contrasts @ heights)
        return sizes * (is_clear | (sizes > _PLAIN_BEND * np.ptp(heights)))

    while misses(corners).max() > close:
        corners = sorted([*corners, int(misses(corners).argmax())])
    for corner in corners[1:-1]:
        at = corners.index(corner)
        before, _corner, after = corners[at - 1 : at + 2]
        rise = np.sign(heights[corner] - heights[before])
        if misses(without := corners[:at] + corners[at + 1 :]).max() <= close:
            corners = without
        elif rise != np.sign(heights[after] - heights[corner]):
            corners[at] = before + 1 + int(np.argmax(rise * heights[before + 1 : after]))
    return corners
