"""Small drawings of the leading effects, for the report's first screen. The page draws them without a script."""

import math
from collections.abc import Sequence

import numpy as np

from leastwise.language import _
from leastwise.model.analysis import Analyzed
from leastwise.model.series import Series, well_attested
from leastwise.records import Record
from leastwise.report import formats as show
from leastwise.report import verdict
from leastwise.report.charts.series import scatter
from leastwise.report.sentences.labels import labels_of
from leastwise.report.verdict import Driver
from leastwise.wording import enumerated

BARS = 4
DOTS = 120
# A longer name does not fit between the ends of an axis, and the heading has it.
_SHORT = 14


class Thumbnail(Record, frozen=True):
    """What is `measured`, as `lines` or as `bars`. Places are percentages of the drawing.

    A line is a name and SVG points, between the `ends` of the axis and the `heights`. A bar is a name, where it
    begins, its length and its value. `dots` are SVG paths: one of grey dots, and on a map one of coloured dots.
    """

    measured: str
    lines: Sequence[tuple[str, str]] = ()
    ends: tuple[str, ...] = ()
    heights: tuple[str, ...] = ()
    dots: Sequence[str] = ()
    bars: Sequence[tuple[str, float, float, str]] = ()


def sketches(analyzed: Analyzed, drivers: list[Driver]) -> list[Thumbnail | None]:
    """Single curves of the same thing have one scale, so that a slight effect looks slight."""
    found = [driver.series for driver in drivers]
    single = [each for each in found if each and _is_curve(each) and not each.by]

    def drawn(own: Series) -> Thumbnail:
        if own.latitudes:
            return _map(analyzed, own)
        if not _is_curve(own):
            return _bars(analyzed, own)
        return _lines(analyzed, own, [own] if own.by else [each for each in single if each.class_ == own.class_])

    return [drawn(each) if each and np.ptp(each.predictions) else None for each in found]


def _is_curve(series: Series) -> bool:
    return series.along.places is not None and len(series.along.labels) > 2 and not series.latitudes


def _format(analyzed: Analyzed) -> show.Format:
    return show.percent if analyzed.fitted.family.target.classes else show.rough


def _names(analyzed: Analyzed, series: Series) -> list[str]:
    by = series.by
    return [f"{by.name} {label}" for label in labels_of(by, analyzed.fitted)] if by else [""]


def _stretched(values: np.ndarray) -> np.ndarray:
    """As percentages of the way from the least to the greatest."""
    return 100 * (values - values.min()) / (np.ptp(values) or 1.0)


def _dots(x: np.ndarray, y: np.ndarray) -> str:
    """An SVG path of strokes without length, whose round ends are the dots."""
    return "".join(f"M{a:.1f},{b:.1f}h0" for a, b in zip(x, y))


def _lines(analyzed: Analyzed, own: Series, alike: list[Series]) -> Thumbnail:
    along = own.along
    assert along.places is not None
    rows = [seen[1] for each in alike if (seen := scatter(analyzed, each, DOTS))]
    low, high = np.quantile(np.concatenate([*(each.predictions for each in alike), *rows], axis=None), [0, 1])
    span = along.places[[0, -1]]

    def placed(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.interp(x, span, [0, 100]), np.interp(y, [low, high], [100, 0])

    # Of many lines, those that rise most and least, and one between.
    by_rise = np.argsort(own.predictions[:, -1] - own.predictions[:, 0], kind="stable")
    names = _names(analyzed, own)
    lines = [
        (names[at], " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(*placed(along.places, own.predictions[at]))))
        for at in np.unique(by_rise[[0, len(names) // 2, -1]])
    ]
    name = along.name * (len(lines) > 1 or len(along.name) <= _SHORT)
    labels = labels_of(along, analyzed.fitted)
    decimals = 2 - math.floor(math.log10(high - low))
    heights = tuple(_format(analyzed)(round(height, decimals)) for height in (high, low))
    seen = scatter(analyzed, own, DOTS)
    return Thumbnail(
        verdict.predicted(analyzed, own),
        lines,
        (labels[0], name, labels[-1]),
        heights,
        [_dots(*placed(*seen))] if seen else [],
    )


def _map(analyzed: Analyzed, own: Series) -> Thumbnail:
    assert own.latitudes and own.latitudes.places is not None and own.along.places is not None
    x = _stretched(own.along.places)
    y = _stretched(-own.latitudes.places)
    is_high = own.predictions[0] > np.average(own.predictions[0], weights=own.along.rows)
    dots = [_dots(x[marks], y[marks]) for marks in (~is_high, is_high)]
    return Thumbnail(
        _("{measured}: above average in colour", measured=verdict.predicted(analyzed, own)),
        [],
        (_("W"), "", _("E")),
        (_("N"), _("S")),
        dots,
    )


def _bars(analyzed: Analyzed, own: Series) -> Thumbnail:
    values = own.predictions.ravel()
    levels = labels_of(own.along, analyzed.fitted)
    labels = [enumerated(filter(None, [level, name])) for name in _names(analyzed, own) for level in levels]
    order = np.argsort(-values, kind="stable")
    if len(order) > BARS and not own.by:
        order = order[np.isin(order, well_attested(own.along.rows))]
    shown = np.delete(order, slice(BARS // 2, -BARS // 2))
    zero, *ends = _stretched(np.append(0.0, values[shown]))
    bars = [
        (labels[at], round(min(zero, end), 1), round(abs(end - zero), 1), _format(analyzed)(values[at]))
        for at, end in zip(shown, ends)
    ]
    among = max(own.along.among * (not own.by), len(values))
    measured = verdict.predicted(analyzed, own)
    if among > len(shown):
        bars.insert(len(shown) // 2, ("⋮", 0.0, 0.0, ""))
        measured = _("{measured}: extremes of {count}", measured=measured, count=f"{among:,}")
    return Thumbnail(measured, bars=bars)
