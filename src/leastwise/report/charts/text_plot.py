"""The rows and the line of a model of one number, drawn in characters for a terminal."""

import numpy as np

from leastwise.model.analysis import Analyzed
from leastwise.report import formats as show
from leastwise.report.charts.series import scatter
from leastwise.report.sentences.labels import labels_of
from leastwise.report.text import clip, printable, width

_LINES = 10
_CELLS = 56
_DOTS = 150


def text_plot(analyzed: Analyzed) -> list[str]:
    """No lines for any other model."""
    fitted = analyzed.fitted
    if len(fitted.recipe.rules) != 1 or not analyzed.series:
        return []
    series = analyzed.series[0]
    along = series.along
    seen = scatter(analyzed, series, _DOTS)
    if not seen or along.places is None or len(along.places) < 2:
        return []
    across = np.linspace(along.places[0], along.places[-1], _CELLS)
    line = across, np.interp(across, along.places, series.predictions[0])
    span = np.quantile(np.append(seen[1], line[1]), [0, 1])
    canvas = np.full((_LINES, _CELLS), " ")
    for (x, y), mark in ((seen, "·"), (line, "*")):
        down = np.interp(y, span, [_LINES - 1, 0]).round().astype(int)
        canvas[down, np.interp(x, across, range(_CELLS)).round().astype(int)] = mark
    heights = [show.rough(span[1]), *[""] * (_LINES - 2), show.rough(span[0])]
    first, last = (printable(clip(labels_of(along, fitted)[at], 16)) for at in (0, -1))
    name = clip(printable(along.name), 20)
    name = name.center(_CELLS - width(first + name + last) + len(name))
    margin = max(map(len, heights)) + 2
    lines = [f"{height:>{margin}} |{''.join(cells)}".rstrip() for height, cells in zip(heights, canvas)]
    return [*lines, f"{'':>{margin}}  {first}{name}{last}"]
