"""Figures for a target of three or more classes."""

import numpy as np

from leastwise.language import _, sentences
from leastwise.report import formats as show
from leastwise.report.charts import plots
from leastwise.report.charts.plots import (
    DIAGONAL,
    LEGEND,
    SERIES,
    SHARE,
    Chart,
    axis,
    figure,
    label,
    line,
    names,
)
from leastwise.stats.class_scores import MulticlassSums


def charts(choices: MulticlassSums) -> dict[str, Chart]:
    return {"actual_predicted": _confusion(choices), "calibration": _calibration(choices)}


def _confusion(choices: MulticlassSums) -> Chart:
    cells = choices.cells
    labels = choices.labels
    heat = {
        "z": [plots.numbers(row / max(row.sum(), 1e-300)) for row in cells],
        "text": [[show.count(round(cell)) for cell in row] for row in cells.tolist()],
    }
    x = names(labels, _("Predicted"), downward=False)
    y = names(labels, _("Actual"))
    return Chart(
        _("Actual against predicted"),
        _(
            "Each row is a class, and its cells count what the model called its rows in cross-validation. Those on "
            "the diagonal are right."
        ),
        figure([plots.heat_map(heat, [plots.BLANK, plots.COOL], 0)], x, y, height=max(130 + 30 * len(labels), 300)),
        wide=len(labels) > 8,
    )


def _calibration(choices: MulticlassSums) -> Chart:
    """Lines are drawn for as many classes as there are colours, the commonest ones."""
    shown = sorted(np.argsort(-choices.cells.sum(axis=1), kind="stable")[: len(SERIES)])
    some = _("Shown: the {count} commonest classes.", count=len(shown)) if len(shown) < len(choices.labels) else ""
    marks = [DIAGONAL | {"showlegend": False}]
    for at, color in zip(shown, SERIES):
        weight, predicted, actual = choices.calibration[at]
        # A group of a few rows says nothing.
        full = weight >= 5 * weight.sum() / choices.rows
        x = predicted[full] / weight[full]
        y = actual[full] / weight[full]
        marks.append(line(x, y, color, mode="lines+markers", name=label(choices.labels[at], 40), showlegend=True))
    return Chart(
        _("Calibration"),
        sentences(
            _(
                "Each dot is a group of rows with a similar probability of one class, in cross-validation. On the "
                "dashed line, a predicted 30% comes true 30% of the time."
            ),
            some,
        ),
        figure(marks, axis(_("Predicted probability"), **SHARE), axis(_("Actual share"), **SHARE), legend=LEGEND),
    )
