"""A picture of each series: the average prediction, the band around that, and where its rows are."""

import numpy as np

from leastwise.language import N_, _, sentences
from leastwise.model.analysis import Analyzed
from leastwise.model.fitted import Fitted
from leastwise.model.series import MOST_PICTURES, Series, Stops
from leastwise.report import formats as show
from leastwise.report import verdict
from leastwise.report.charts import plots
from leastwise.report.charts.plots import GREY, Chart, Spec, axis, dots, figure, label, line, names
from leastwise.report.charts.series import scatter
from leastwise.report.sentences.labels import are_years, labels_of, reading_of, reference_of
from leastwise.report.tables import captioned
from leastwise.report.text import clip
from leastwise.wording import listed

_VIEWS = {
    "season": N_("{name} (season)"),
    "weekday": N_("{name} (weekday)"),
    "hour": N_("{name} (hour)"),
    "gap": N_("{name} (missing or not)"),
}
_TICKS = 4
_DOTS = 400


def columns(analyzed: Analyzed) -> dict[str, Chart]:
    """The most important terms first. Terms of the same columns, such as x and its square, have one picture."""
    is_curved = analyzed.fitted.design.shape == "curved"
    charts = {}
    drawn = set()
    for series, sentence in captioned(analyzed)[:MOST_PICTURES]:
        subject = series.along.name, series.along.view, series.by and (series.by.name, series.by.view)
        if subject not in drawn:
            kind = "shape" if is_curved and not series.by else "profile"
            title, reading, spec = _picture(analyzed, series)
            charts[f"{kind}:{series.key}"] = Chart(title, sentences(sentence, reading), spec)
            drawn.add(subject)
    return charts


def _picture(analyzed: Analyzed, series: Series) -> tuple[str, str, Spec]:
    """Its title, how to read it, and the figure."""
    fitted = analyzed.fitted
    target = fitted.account.target
    along = series.along
    height = axis(verdict.predicted(analyzed, series), **{"tickformat": ".1~%"} if fitted.family.target.classes else {})
    title = _("{target} by {column}", target=target, column=_view(series, fitted))
    coverage = show.coverage(fitted.account.inference.level)
    intervals = _("Each prediction has its {level} interval.", level=coverage) * bool(np.isfinite(series.bounded).all())
    if series.latitudes:
        reading = _(
            "Each dot is a place that has rows, and its colour is the average prediction if every row were there."
        )
        return _("{target} by location", target=target), reading, _map(series, series.latitudes, height)
    if by := series.by:
        lines = dict(zip(labels_of(by, fitted), series.bounded.swapaxes(0, 1)))
        return title, intervals, _lines(fitted, along, by.name, lines, height)
    if series.classes:
        moved = np.argsort(-np.ptp(series.outcomes[0, :, 0], axis=1), kind="stable")[: len(plots.SERIES) - 1]
        lines = {series.classes[at]: series.outcomes[:, at, 0] for at in np.union1d(moved, series.outcome)}
        return title, intervals, _lines(fitted, along, target, lines, axis(_("Chance"), tickformat=".0%"))
    if along.places is None or len(along.labels) == 2:
        return (
            title,
            sentences(intervals, _("In brackets are the rows that have that value.")),
            _levels(fitted, series, height),
        )
    middle, under, over = series.bounded[:, 0]
    x, across, hover = _across(fitted, along)
    if seen := scatter(analyzed, series, _DOTS):
        rows = dots(np.interp(seen[0], along.places, x), seen[1], color=GREY, hoverinfo="y")
        reading = _("Each dot is a row, with what the other columns account for taken away.")
    else:
        sizes = plots.numbers(np.round(2 + 12 * np.sqrt(along.rows / along.rows.max()), 1))
        bottom = np.nanmin(series.bounded)
        floor = np.full(len(x), bottom - (np.nanmax(series.bounded) - bottom) / 12)
        rows = dots(x, floor, marker={"color": plots.faded(GREY, 0.4), "size": sizes}, hoverinfo="skip")
        reading = _("The dots below are larger where there are more rows.")
    marks = [rows, plots.band(x, under, over), line(x, middle, **hover)]
    return title, sentences(intervals, reading), figure(marks, across, height)


def _view(series: Series, fitted: Fitted) -> str:
    """The pictures of a column's cycles and of its blanks say which they are."""
    if series.by:
        return listed([series.along.name, series.by.name])
    if fitted.design.shape == "straight":
        return series.along.name
    view = series.along.view
    return _(_VIEWS[view], name=series.term) if view in _VIEWS else series.term


def _levels(fitted: Fitted, series: Series, height: Spec) -> Spec:
    """From the highest down, with a break in the middle for the levels that are left out."""
    along = series.along
    is_ranked = along.view in ("level", "code") and not along.ordered
    order = np.argsort(-series.predictions[0], kind="stable") if is_ranked else np.arange(len(along.labels))
    middle, under, over = series.bounded[:, 0, order]
    reference = reference_of(along, fitted)
    levels = labels_of(along, fitted)
    labels = [
        _(
            N_("{level} ({rows}), the reference") if along.labels[at] == reference else N_("{level} ({rows})"),
            level=clip(levels[at], 60),
            rows=show.count(round(along.rows[at])),
        )
        for at in order
    ]
    places = np.arange(len(order))
    if (omitted := along.among - len(order)) > 0:
        labels.insert(len(order) // 2, _("⋮ {count} not shown", count=f"{omitted:,}"))
        places[len(order) // 2 :] += 1
    marks = [dots(middle, places, error_x=plots.whiskers(middle, under, over), hoverinfo="x")]
    return figure(marks, height, names(labels), max(len(labels) + 1, 5))


def _lines(fitted: Fitted, along: Stops, name: str, lines: dict[str, np.ndarray], height: Spec) -> Spec:
    x, across, hover = _across(fitted, along)
    marks = []
    for at, ((text, (middle, under, over)), color) in enumerate(zip(lines.items(), plots.SERIES)):
        if along.places is None:
            apart = 0.12 * (at - (len(lines) - 1) / 2)
            whiskers = plots.whiskers(middle, under, over, color)
            marks.append(dots(x + apart, middle, color=color, error_y=whiskers, hoverinfo="y", name=label(text, 40)))
        else:
            marks.append(plots.band(x, under, over, color) | {"showlegend": False})
            marks.append(line(x, middle, color, name=label(text, 40), **hover))
    return figure(marks, across, height, legend=plots.LEGEND | {"title": {"text": label(name, 40)}})


def _map(series: Series, latitudes: Stops, height: Spec) -> Spec:
    """In the equirectangular projection that keeps shapes true at the middle latitude."""
    assert series.along.places is not None and latitudes.places is not None
    marker = {
        "color": plots.numbers(series.predictions[0]),
        "colorscale": [[0, plots.BLUE], [0.5, plots.ZERO], [1, plots.ORANGE]],
        "colorbar": {"thickness": 10, "outlinewidth": 0, "tickformat": height.get("tickformat", "")},
        "size": 9,
    }
    hover = f"%{{y}}, %{{x}}: %{{marker.color:{height.get('tickformat', ',.4~r')}}}<extra></extra>"
    marks = [dots(series.along.places, latitudes.places, marker=marker, hovertemplate=hover)]
    stretch = 1 / max(abs(np.cos(np.radians(latitudes.places.mean()))), 0.2)
    north = axis(latitudes.name, zeroline=False, scaleanchor="x", scaleratio=float(stretch))
    return figure(marks, axis(series.along.name, zeroline=False), north, height=420)


def _across(fitted: Fitted, stops: Stops) -> tuple[np.ndarray, Spec, Spec]:
    """Where the stops lie on a horizontal axis, that axis, and what a line needs to show a date under the pointer."""
    reading = reading_of(stops, fitted)
    is_date = reading.kind == "date"
    x = stops.places
    if x is None:
        x = ticks = np.arange(len(stops.labels))
    elif is_date or reading.mapping:
        ticks = np.unique(x.searchsorted(np.linspace(x[0], x[-1], _TICKS if is_date else 12)))
    else:
        unit = reading.style.unit
        title = f"{stops.name} ({unit})" if unit else stops.name
        return x / reading.style.scale, axis(title, zeroline=False, tickformat="d" * are_years(x)), {}
    labels = labels_of(stops, fitted)
    across = axis(
        stops.name, zeroline=False, tickvals=x[ticks].tolist(), ticktext=[label(labels[at], 20) for at in ticks]
    )
    return x, across, {"text": stops.labels, "hoverinfo": "text+y"} if is_date else {}
