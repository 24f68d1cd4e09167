"""Figures that show how well a model fits its rows."""

import numpy as np
from msgspec.structs import replace

from leastwise.language import _, sentences
from leastwise.model.analysis import Analyzed
from leastwise.report import tables, verdict
from leastwise.report.charts import plots, series
from leastwise.report.charts.plots import DIAGONAL, ORANGE, SHARE, Chart, axis, dots, figure, guide, label, line

POINTS = 2_000


def _rows(analyzed: Analyzed, x: np.ndarray, y: np.ndarray) -> plots.Spec:
    shown = series.thinned(analyzed.points, POINTS)
    return dots(x[shown], y[shown], [label(analyzed.points.labels[index], 40) for index in shown])


def _diagonal(values: np.ndarray) -> plots.Spec:
    finite = values[np.isfinite(values)]
    ends = [finite.min(), finite.max()] if len(finite) else []
    return guide(ends, ends)


def _scaled(analyzed: Analyzed, title: str) -> str:
    family = analyzed.fitted.family
    return _("{title} (log scale)", title=title) if family.unit == "percent" and family.assumes_normal_errors else title


def _residual_axis(analyzed: Analyzed) -> plots.Spec:
    """A log link leaves the residuals in the target's units, and a logged target does not."""
    return axis(_scaled(analyzed, _("Residual")) if analyzed.fitted.family.smears else _("Residual"))


def _assumed(analyzed: Analyzed, if_straight: str) -> str:
    """What the errors' shape means for the prediction intervals, which assume normality only in a straight model."""
    is_curved = analyzed.straight is not None
    return _("Prediction intervals follow the errors as they are, whatever their shape.") if is_curved else if_straight


def actual_predicted(analyzed: Analyzed) -> Chart:
    points = analyzed.points
    target = verdict.subject(analyzed.fitted.account)
    marks = [_rows(analyzed, points.predicted, points.actual), _diagonal(points.predicted)]
    return Chart(
        _("Actual against predicted"),
        _("Each dot is a training row. The nearer the dots lie to the dashed line, the better the predictions."),
        figure(marks, axis(_("Predicted {subject}", subject=target)), axis(_("Actual {target}", target=target))),
    )


def residuals_fitted(analyzed: Analyzed) -> Chart:
    points = analyzed.points
    usual = series.usual(analyzed)
    average = line(*series.trend(points.fitted[usual], points.residual[usual]), ORANGE)
    marks = [_rows(analyzed, points.fitted, points.residual), average]
    return Chart(
        _("Residuals against fitted values"),
        _(
            "A residual is the actual value less the fitted one. Hope for an even band around zero. A bend in the "
            "orange average means a missed curve, and a funnel means that some predictions are less sure than others."
        ),
        figure(marks, axis(_scaled(analyzed, _("Fitted value"))), _residual_axis(analyzed)),
    )


def residual_distribution(analyzed: Analyzed) -> Chart:
    edges, counts = series.histogram(*analyzed.histogram)
    middles = (edges[1:] + edges[:-1]) / 2
    color = {"color": plots.faded(plots.BLUE, 0.6)}
    marks = [{"type": "bar", "x": plots.numbers(middles), "y": plots.numbers(counts), "marker": color}]
    if (expected := series.normal_counts(edges, counts)) is not None:
        marks.append(line(middles, expected, line={"color": ORANGE, "shape": "spline"}, hoverinfo="skip"))
    return Chart(
        _("Distribution of the residuals"),
        sentences(
            _(
                "The bars count all training rows by their residual; the outermost take in all beyond them. The "
                "orange curve is the normal one."
            ),
            _assumed(analyzed, _("Prediction intervals assume that the bars follow it.")),
        ),
        figure(marks, _residual_axis(analyzed), axis(_("Rows")), bargap=0.05),
    )


def quantiles(analyzed: Analyzed) -> Chart | None:
    expected, observed = series.normal_quantiles(analyzed.points, analyzed.fitted.account.rows.train, POINTS)
    if not len(expected):
        return None
    marks = [dots(expected, observed), _diagonal(expected)]
    return Chart(
        _("Normal Q-Q plot"),
        sentences(
            _(
                "Normal residuals would follow the dashed line. Ends that turn away from it, up at the right or down "
                "at the left, mean more large errors."
            ),
            _assumed(analyzed, _("Prediction intervals do not allow for those.")),
        ),
        figure(marks, axis(_("Expected if normal")), axis(_("Standardized residual"))),
    )


def leverage(analyzed: Analyzed) -> Chart | None:
    points = analyzed.points
    if points.leverage is None or points.cooks is None:
        return None
    worst = np.argsort(-np.nan_to_num(points.cooks, nan=-1))[:5]
    tips = [
        _("Cook's distance {value}", value=f"{points.cooks[index]:.3g}") + f"<br>{label(points.labels[index], 40)}"
        for index in worst
    ]
    ringed = {"color": ORANGE, "size": 11, "symbol": "circle-open", "line": {"width": 2}}
    marks = [
        _rows(analyzed, points.leverage, points.standardized),
        dots(points.leverage[worst], points.standardized[worst], tips, marker=ringed),
    ]
    return Chart(
        _("Leverage and influence"),
        _(
            "Rows to the right have unusual inputs, and rows far from zero are badly predicted. A row that is both "
            "pulls the model towards itself. Rings mark those that pull hardest."
        ),
        figure(marks, axis(_("Leverage")), axis(_("Standardized residual"))),
    )


def linear_charts(analyzed: Analyzed) -> dict[str, Chart | None]:
    charts = {"actual_predicted": actual_predicted(analyzed), "residuals_fitted": residuals_fitted(analyzed)}
    if not analyzed.fitted.family.assumes_normal_errors:
        return {**charts}
    return {**charts, "residual_distribution": residual_distribution(analyzed), "qq": quantiles(analyzed)}


def class_charts(analyzed: Analyzed) -> dict[str, Chart]:
    """For a two-valued target: ROC, precision and recall, calibration, and binned residuals (Gelman and Hill 2007)."""
    ranking = analyzed.ranking
    if ranking is None or not (ranking.positives.sum() and ranking.negatives.sum()):
        return {}
    cuts = series.cuts(ranking)
    event = verdict.subject(analyzed.fitted.account)
    source = _("Source: {part}.", part=_(tables.PARTS[ranking.part]).lower())
    predicted, actual, _margin = series.calibration(ranking, 10)
    middle, share, margin = series.calibration(ranking, 40)
    probability = axis(_("Predicted probability"), tickformat=".0%")
    charts = {
        "roc": Chart(
            _("ROC curve"),
            _(
                "Lowering the threshold finds more of the rows with {event}, and raises more false alarms. The nearer "
                "the curve comes to the top left corner, the better; the dashed line is guessing.",
                event=event,
            ),
            figure(
                [DIAGONAL, line(cuts.false_alarms, cuts.recall)],
                axis(_("False alarms, among the other rows"), **SHARE),
                axis(_("{event} found", event=event), **SHARE),
            ),
        ),
        "precision_recall": Chart(
            _("Precision and recall"),
            _(
                "For each share of the rows with {event} that you want to find, the curve gives how many of the "
                "flagged rows are right. Higher is better; the dashed line is guessing.",
                event=event,
            ),
            figure(
                [guide([0, 1], [cuts.precision[0]] * 2), line(cuts.recall, cuts.precision)],
                axis(_("{event} found (recall)", event=event), **SHARE),
                axis(_("Flagged rows that are right (precision)"), **SHARE),
            ),
        ),
        "calibration": Chart(
            _("Calibration"),
            _(
                "Each dot is a group of rows with similar predictions. On the dashed line, a predicted 30% comes true "
                "30% of the time."
            ),
            figure(
                [DIAGONAL, line(predicted, actual, mode="lines+markers")],
                probability,
                axis(_("Actual share"), **SHARE),
            ),
        ),
        "binned_residuals": Chart(
            _("Binned residuals"),
            _(
                "Each dot is a group's actual share less its predicted one. About 19 in 20 should lie in the grey "
                "band, with no pattern. A run of dots on one side means that the model misses something there."
            ),
            figure(
                [plots.band(middle, -margin, margin, plots.INK), dots(middle, share - middle)],
                probability,
                axis(_("Actual less predicted"), tickformat=".0%"),
            ),
        ),
    }
    charts = {name: replace(chart, reading=sentences(chart.reading, source)) for name, chart in charts.items()}
    if analyzed.fitted.family.target.has_trials:
        del charts["roc"], charts["precision_recall"]
        charts["actual_predicted"] = actual_predicted(analyzed)
    return charts
