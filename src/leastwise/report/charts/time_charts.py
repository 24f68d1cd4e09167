"""The chart of actual and predicted values over time."""

import numpy as np

from leastwise.language import _, sentences
from leastwise.model.analysis import Analyzed
from leastwise.report.charts.plots import BLUE, DASHED, GREY, LEGEND, ORANGE, Chart, axis, figure, line


def over_time(analyzed: Analyzed) -> Chart | None:
    if not (seen := analyzed.over_time):
        return None
    lines = {_("Actual"): (seen.actual, GREY), _("Fitted"): (seen.fitted, BLUE), _("Forecast"): (seen.forecast, ORANGE)}
    marks = [
        line([], values, line={"color": color, "width": 1.6}, name=name) | {"x": seen.times}
        for name, (values, color) in lines.items()
        if np.isfinite(values).any()
    ]
    reading = _(
        "Each point is an average over the rows of one time, or of a few. Fitted values have seen their own rows. A "
        "forecast comes from a fit to earlier rows alone, given that time's other columns."
    )
    border = []
    if seen.trained < len(seen.times):
        at = seen.times[seen.trained]
        border = [{"type": "line", "x0": at, "x1": at, "yref": "paper", "y0": 0, "y1": 1, "line": DASHED}]
        reading = sentences(reading, _("The rows from the dashed line on were held out."))
    x = axis(seen.column, exponentformat="none")
    y = axis(analyzed.fitted.account.target)
    drawn = figure(marks, x, y, legend=LEGEND, shapes=border, hovermode="x")
    return Chart(_("Actual and predicted over time"), reading, drawn, wide=True)
