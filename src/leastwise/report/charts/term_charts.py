"""Figures that show what the terms contribute, and how they relate to the target and to each other."""

from collections.abc import Callable

import numpy as np

from leastwise.language import N_, _, sentences
from leastwise.model.analysis import Analyzed, Correlation
from leastwise.model.shapes import spelt
from leastwise.recipe.recipe import CategoryRule, Rule, input_of
from leastwise.report import formats as show
from leastwise.report.charts import plots, series
from leastwise.report.charts.plots import BLUE, GREY, ORANGE, Chart, axis, dots, figure, label, line, names
from leastwise.report.text import dictionary_order
from leastwise.terms.design import Term
from leastwise.wording import listed

BARS = 15
MATRIX = 14
POINTS = 1_000
SHAPES = 6
LEVELS = 12
_LARGEST = N_("Shown: the {shown} largest of {total}.")


def _part(template: str, shown: int, total: int) -> str:
    return _(template, shown=shown, total=f"{total:,}") if shown < total else ""


def importance(analyzed: Analyzed) -> Chart | None:
    top = {term: share for term, share in list(analyzed.importance.items())[:BARS] if share > 0}
    if not top:
        return None
    shares = list(top.values())
    x = axis(tickformat=".1~%", range=[0, shares[0] * 1.25])
    return Chart(
        _("Importance"),
        sentences(
            _(
                "A longer bar means that the term accounts for more. The measure: {measure}.",
                measure=analyzed.importance_measure,
            ),
            _part(_LARGEST, len(top), len(analyzed.importance)),
        ),
        figure([plots.bars(shares, [show.percent(share) for share in shares])], x, names(list(top)), len(top)),
    )


def coefficients(analyzed: Analyzed) -> Chart | None:
    account = (analyzed.straight or analyzed.fitted).account
    known = [c for c in account.coefficients if c.standardized and c.estimate]
    top = sorted(known, key=lambda c: -abs(c.standardized or 0))[:BARS]
    if not top:
        return None
    size, estimate, low, high = np.array([[c.standardized, c.estimate, c.ci_low, c.ci_high] for c in top], float).T
    tips = [f"{label(c.label)}: {show.rough(c.estimate)} ({show.interval(c.ci_low, c.ci_high)})" for c in top]
    whiskers = plots.whiskers(size, low * size / estimate, high * size / estimate)
    marks = dots(size, range(len(top)), tips, error_x=whiskers, hoverinfo="text", marker={"color": BLUE, "size": 7})
    lines = _(
        "A line is the {level} interval: where it crosses zero, the sign is unsure.",
        level=show.coverage(account.inference.level),
    )
    return Chart(
        _("The straight model's standardized coefficients") if analyzed.straight else _("Standardized coefficients"),
        sentences(
            _("Coefficients on one scale, per standard deviation. Right of zero goes with more, and left with less."),
            lines if np.isfinite(low).any() else "",
            _part(_LARGEST, len(top), len(known)),
        ),
        figure([marks], axis(rangemode="tozero"), names([c.label for c in top]), len(top)),
    )


def vifs(analyzed: Analyzed) -> Chart | None:
    """The VIF of a term of several columns is an average over them, which can be near 1 however much they overlap."""
    fitted = analyzed.straight or analyzed.fitted
    single = {term.name for term in fitted.design.terms if len(term.names) - len(term.indicators) == 1}
    tested = [test for test in fitted.account.terms if test.vif is not None]
    known = sorted(((test.vif or 1.0, test.term) for test in tested if test.term in single), reverse=True)
    if not known or len(tested) < 2:
        return None
    values, terms = zip(*known[:BARS])
    shares = [1 - 1 / value for value in values]
    marks = plots.bars(shares, [f"{show.percent(max(a, 0))} (VIF {show.rough(b)})" for a, b in zip(shares, values)])
    wide = [test.term for test in tested if test.term not in single]
    return Chart(
        _("How much of each term the others repeat"),
        sentences(
            _(
                "The longer the bar, the better the other terms tell this one, and the less sure its own effect; "
                "predictions do not suffer."
            ),
            _part(N_("Shown: the {shown} highest of {total}."), len(terms), len(known)),
            _("There is no bar for {terms}, which no single figure suits.", terms=listed(wide)) if wide else "",
        ),
        figure([marks], axis(range=[0, 1.7], tickformat=".0%", tickvals=[0, 0.5, 1]), names(terms), len(terms) + 1),
    )


def correlations(analyzed: Analyzed) -> Chart | None:
    """The lower triangle, for the target and the columns that go most closely with it."""
    target = analyzed.fitted.account.target
    pairs = {frozenset([pair.a, pair.b]): pair for pair in analyzed.correlations}
    every = dict.fromkeys(name for pair in analyzed.correlations for name in (pair.a, pair.b))

    def closeness(name: str) -> float:
        pair = pairs.get(frozenset([name, target]))
        return abs(pair.r or 0) if pair else 2 * (name == target)

    columns = sorted(every, key=closeness, reverse=True)[:MATRIX]
    if len(columns) < 2:
        return None
    down = columns[1:]
    across = columns[:-1]

    def cells(shown: Callable[[Correlation], object], blank: object = "") -> list[list[object]]:
        rows = (
            [pairs.get(frozenset([a, b])) if j <= i else None for j, b in enumerate(across)] for i, a in enumerate(down)
        )
        return [[shown(pair) if pair else blank for pair in row] for row in rows]

    heat = {
        "z": cells(lambda pair: pair.r, None),
        "text": cells(lambda pair: show.UNDEFINED if pair.r is None else f"{pair.r:z.2f}{_star(pair)}"),
        # Where a screen has no room for the figures, the page keeps the stars.
        "meta": {"narrow": cells(_star)},
        "hovertext": cells(_described),
    }
    return Chart(
        _("Correlations"),
        sentences(
            _(
                "Blue pairs rise together, and in orange pairs one falls as the other rises; 1 and -1 are perfect. A "
                "star marks p below 0.05, two-sided."
            ),
            _part(N_("Shown: the {shown} most relevant number columns of {total}."), len(columns), len(every)),
        ),
        figure(
            [plots.heat_map(heat, [plots.WARM, plots.BLANK, plots.COOL], -1)],
            names(across, downward=False),
            names(down),
            height=130 + 30 * len(down),
        ),
        wide=len(across) > 8,
    )


def _star(pair: Correlation) -> str:
    return "*" if pair.p_value is not None and pair.p_value < 0.05 else ""


def _described(pair: Correlation) -> str:
    return f"{listed([label(pair.a), label(pair.b)])}<br>r {show.score(pair.r)}, p {show.p_value(pair.p_value)}"


def _plotted_levels(analyzed: Analyzed, rule: Rule, sample: np.ndarray) -> tuple[dict[float, str], int]:
    """The names of the levels to draw by their codes, and how many there are in all. A number has none."""
    if not isinstance(rule, CategoryRule):
        mapped = {code: level for level, code in reversed(rule.reading.mapping)}
        return {code: mapped[code] for code in sorted(mapped) if code in sample}, 0
    common = np.argsort(rule.shares, kind="stable")[::-1].tolist()
    # What a filled blank does depends on the other columns, so it has no one effect to show.
    if rule.marks_missing and rule.name in analyzed.fitted.recipe.formulas:
        common = [code for code in common if code != rule.missing]
    codes = sorted(common[:LEVELS], key=lambda code: dictionary_order(rule.levels[code]))
    return {code: rule.levels[code] for code in codes}, len(rule.levels)


def _partial_residuals(analyzed: Analyzed, term: Term) -> Chart:
    [column] = term.inputs
    rules = [rule for rule in analyzed.fitted.recipe.rules.values() if input_of(rule) == column]
    rule = max(rules, key=lambda rule: isinstance(rule, CategoryRule))
    points = analyzed.points
    shown = series.thinned(points, POINTS)
    x = points.inputs[rule.name][shown].astype(float)
    part = points.contributions[term.name][shown]
    partial = part + points.residual[shown]
    labels, among = _plotted_levels(analyzed, rule, x)
    usual = series.usual(analyzed)[shown]
    reading = [_("Each dot is a row, with what the other terms account for taken away.")]
    if labels:
        along = names(list(labels.values()), column, downward=False)
        levels = [np.flatnonzero(x == code) for code in labels]
        rows = np.concatenate(levels)
        places = np.repeat(np.arange(len(levels)), [len(level) for level in levels])
        scatter = np.random.default_rng(0).uniform(-0.27, 0.27, len(rows))
        dash = {"symbol": "line-ew", "size": 18, "line": {"color": BLUE, "width": 3}}
        model = dots(range(len(levels)), [part[level[0]] if len(level) else np.nan for level in levels], marker=dash)
        marks = [dots(places + scatter, partial[rows], color=GREY, hoverinfo="y"), model | {"hoverinfo": "y"}]
        reading.append(_("The model's part for {term} is the blue dash.", term=term.name))
        reading.append(_part(N_("Shown: the {shown} commonest levels of {total}."), len(levels), among))
    else:
        distinct, first = np.unique(x, return_index=True)
        average = line(*series.trend(x[usual], partial[usual]), line={"color": ORANGE, "width": 2, "dash": "dot"})
        marks = [dots(x, partial, color=GREY), line(distinct, part[first]), average]
        along = axis(column, zeroline=False)
        if rule.reading.kind == "date":
            known = distinct[np.isfinite(distinct)]
            ticks = known[series.spaced(len(known), 4)].tolist()
            along |= {"tickvals": ticks, "ticktext": [spelt(rule, tick) for tick in ticks]}
            marks = [mark | {"hoverinfo": "y"} for mark in marks]
        reading.append(
            _(
                "The model's part for {term} is the blue line. Where the dotted average bends away from it, a curve "
                "would fit better.",
                term=term.name,
            )
        )
    y = axis(_("Partial residual"))
    for values, spec in ((x, along), (partial, y)):
        if "range" not in spec and (ends := series.bulk(values, usual)):
            margin = (ends[1] - ends[0]) / 20
            spec["range"] = [float(ends[0] - margin), float(ends[1] + margin)]
            reading.append(_("A few far-off rows lie outside the frame."))
    return Chart(
        _("Partial residuals: {term}", term=term.name), sentences(*dict.fromkeys(reading)), figure(marks, along, y)
    )


def partials(analyzed: Analyzed) -> dict[str, Chart]:
    """The partial residuals of a straight linear model's main terms."""
    if not analyzed.fitted.family.assumes_normal_errors:
        return {}
    simple = [term for term in analyzed.ranked_terms if len(term.inputs) == 1]
    return {f"partial:{term.name}": _partial_residuals(analyzed, term) for term in simple[:SHAPES]}
