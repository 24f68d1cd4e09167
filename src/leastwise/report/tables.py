"""Results as tables of text, which the terminal, the report and notebooks each lay out in their own way."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from leastwise import families
from leastwise.language import N_, _
from leastwise.model.analysis import Analyzed, Effect
from leastwise.model.fitted import Fitted
from leastwise.model.results import Account, Coefficient, Selection
from leastwise.model.series import Series
from leastwise.recipe.recipe import OTHER
from leastwise.records import Record
from leastwise.report import formats as show
from leastwise.report.over_time import last_value
from leastwise.report.sentences.vocabulary import named
from leastwise.stats.scores import Scores
from leastwise.terms.design import INTERCEPT
from leastwise.wording import listed

OfTerm = TypeVar("OfTerm", Coefficient, Effect)
# A longer table scrolls and gets a filter.
LONG = 16
PARTS = {"test": N_("Test rows"), "cv": N_("Cross-validation"), "train": N_("Training rows")}
SCORES: dict[str, tuple[str, show.Format]] = {
    "rows": (N_("Rows"), show.count),
    "mean_predicted": (N_("Average predicted"), show.figure),
    "mean_actual": (N_("Average actual"), show.figure),
    "accuracy": (N_("Accuracy"), show.percent),
    "baseline_accuracy": (N_("Baseline"), show.percent),
    "macro_f1": (N_("Mean F1"), show.score),
    "auc": ("AUC", show.score),
    "precision": (N_("Precision"), show.percent),
    "recall": (N_("Recall"), show.percent),
    "f1": ("F1", show.score),
    "threshold": (N_("Threshold"), show.rough),
    "brier": (N_("Brier score"), show.figure),
    "log_loss": (N_("Log loss"), show.figure),
    "mcfadden_r2": ("McFadden R²", show.score),
    "pseudo_r2": (N_("Pseudo-R²"), show.score),
    "quantile_loss": (N_("Quantile loss"), show.figure),
    "share_below": (N_("Rows at or below"), show.percent),
    "share_r2": (N_("R² of the shares"), show.score),
    "share_mae": (N_("MAE of the shares"), show.figure),
    "r2": ("R²", show.score),
    "r2_within": (N_("R², within"), show.score),
    "deviance_r2": (N_("Deviance R²"), show.score),
    "r2_centred": (N_("R², centred"), show.score),
    "r2_target": (N_("R², own units"), show.score),
    "adj_r2": (N_("Adjusted R²"), show.score),
    "rmse": ("RMSE", show.figure),
    "mse": ("MSE", show.figure),
    "mae": ("MAE", show.figure),
    "mape": ("MAPE", show.in_percent),
    "mape_left_out": (N_("Zeros left out of MAPE"), show.count),
    "sigma": (N_("Residual SD"), show.figure),
    "f_statistic": ("F", show.statistic),
    "f_p_value": (N_("p of F"), show.p_value),
    "deviance": (N_("Deviance"), show.statistic),
    "mean_deviance": (N_("Mean deviance"), show.figure),
    "dispersion": (N_("Dispersion"), show.figure),
    "theta": ("Theta", show.figure),
    "power": (N_("Variance power"), show.figure),
    "log_likelihood": (N_("Log-likelihood"), show.statistic),
    "aic": ("AIC", show.statistic),
    "bic": ("BIC", show.statistic),
}
_REASONS: dict[str, tuple[str, show.Format]] = {
    "vif": (N_("Moves with other terms: VIF {value}"), show.statistic),
    "p_value": (N_("Not significant: p {value}"), show.p_value),
    "aic": (N_("Does not earn its place: AIC {value}"), show.statistic),
    "bic": (N_("Does not earn its place: BIC {value}"), show.statistic),
}


class TextTable(Record, frozen=True):
    """The first `words` columns hold words and the rest figures. `omitted` counts rows that there was no room for."""

    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 1
    notes: Sequence[str] = ()
    omitted: int = 0

    def first(self, most: int) -> "TextTable":
        return replace(self, rows=self.rows[:most], omitted=self.omitted + max(len(self.rows) - most, 0))

    def without(self, *headings: str) -> "TextTable":
        kept = [index for index, heading in enumerate(self.head) if heading not in headings]
        return replace(self, head=[self.head[i] for i in kept], rows=[[row[i] for i in kept] for row in self.rows])

    def defined(self) -> "TextTable":
        """Without the columns in which nothing is defined."""
        empty = [name for name, *cells in zip(self.head, *self.rows) if set(cells) <= {show.UNDEFINED, ""}]
        return self.without(*empty) if self.rows else self


def scored(metrics: Mapping[str, Scores | None]) -> dict[str, Scores]:
    """The parts that were scored, the one to judge by first, under the names that a reader sees."""
    parts = {}
    for part, name in (PARTS | {"latest": N_("Latest rows")}).items():
        if scores := metrics.get(part):
            parts[_(name)] = scores
            if own := last_value(scores):
                parts[_of_model(_("Last value"), _(name))] = own
    if new := metrics.get("new_units"):
        parts[_("New {unit}", unit=new["unit"])] = new
    return {
        _("{name} (log)", name=name) if scores.get("scale") == "log" else name: scores for name, scores in parts.items()
    }


def _of_model(model: str, part: str) -> str:
    return _("{model}, {part}", model=model, part=part[:1].lower() + part[1:])


def _headings(keys: list[str]) -> list[str]:
    return [_(SCORES[key][0]) for key in keys]


def _figures(scores: Scores, keys: list[str]) -> list[str]:
    """A blank is a figure that these scores do not have."""
    return [SCORES[key][1](scores[key]) if key in scores else "" for key in keys]


def _row_for_each(title: str, corner: str, parts: Mapping[str, Scores], keys: list[str]) -> TextTable:
    rows = [[name, *_figures(scores, keys)] for name, scores in parts.items()]
    return TextTable(title, [corner, *_headings(keys)], rows).defined()


def _scales(parts: Mapping[str, Scores]) -> list[str]:
    logged = any(scores.get("scale") == "log" and "mae" in scores for scores in parts.values())
    return [_("(log) marks figures on the log scale; MAE and MAPE are in own units throughout.")] * logged


def all_scores(parts: Mapping[str, Scores]) -> TextTable:
    """Every figure, with a column for each part."""
    # That MAPE left out no rows goes without saying.
    held = {key for scores in parts.values() for key in scores if key != "mape_left_out" or scores[key]}
    keys = [key for key in SCORES if key in held]
    rows = zip(_headings(keys), *(_figures(scores, keys) for scores in parts.values()))
    return TextTable(_("All scores"), [_("Measure"), *parts], list(rows), notes=_scales(parts))


def scores_by_group(scores: Scores) -> TextTable:
    """Of `evaluate` with `--by`: predicted beside actual, and two main scores."""
    keys = [key for key in ("rows", "mean_predicted", "mean_actual", *_leading(scores)[0][:2]) if key in scores]
    names = list(scores["groups"][0]["levels"])
    rows = [
        [_("(missing)") if level is None else str(level) for level in group["levels"].values()] + _figures(group, keys)
        for group in scores["groups"]
    ]
    return TextTable(_("By group"), names + _headings(keys), rows, len(names))


def _leading(scores: Scores) -> tuple[list[str], list[str]]:
    """The keys that sum up such scores, and those by which to compare two models."""
    if "share_mae" in scores:
        return ["share_r2", "share_mae", "auc"], ["share_r2", "log_loss", "aic"]
    if "auc" in scores:
        return ["auc", "accuracy", "baseline_accuracy", "precision", "recall"], ["auc", "accuracy", "log_loss", "aic"]
    if "accuracy" in scores:
        return ["accuracy", "baseline_accuracy", "macro_f1", "log_loss"], ["accuracy", "log_loss", "aic"]
    if "pseudo_r2" in scores:
        return ["pseudo_r2", "quantile_loss", "share_below"], ["pseudo_r2", "quantile_loss", "aic"]
    if "deviance_r2" in scores:
        return ["deviance_r2", "r2", "rmse", "mae"], ["deviance_r2", "mean_deviance", "rmse", "aic"]
    return ["r2", "rmse", "mae", "mape"], ["r2", "adj_r2", "rmse", "aic"]


def variances(account: Account) -> TextTable:
    rows = [
        [
            each.group if each.term else _("Residual"),
            each.term or "",
            "" if each.levels is None else show.count(each.levels),
            show.figure(each.std_dev),
            "" if each.correlation is None else show.score(each.correlation),
            "" if each.share is None else show.percent(each.share),
        ]
        for each in account.variances
    ]
    notes = [
        _(
            "Differences between levels of {group} make up {share} of the variance that the terms leave (the "
            "intraclass correlation).",
            group=each.group,
            share=show.percent(each.share),
        )
        for each in account.variances
        if each.term and each.share is not None
    ]
    if notes and any(each.term and each.share is None for each in account.variances):
        notes.append(_("The shares hold where every column with a random slope is 0."))
    if account.link != "identity":
        notes.append(_("The standard deviations are on the {link} scale.", link=named(account.link)))
    head = [_("Group"), _("Term"), _("Levels"), _("Std. dev."), _("Correlation"), _("Share")]
    return TextTable(_("How much the groups differ"), head, rows, words=2, notes=notes).defined()


def main_scores(account: Account, straight: Fitted | None = None) -> TextTable:
    """The few figures that matter, with a row for each part, and one for the model that it was compared with."""
    parts = scored(account.metrics)
    selection = account.selection
    if straight:
        parts |= _rival(_("Straight"), straight.account.metrics)
    elif selection and selection.steps and account.inference.after_selection:
        parts |= _rival(_("Full"), selection.full.metrics)
    elif selection and selection.steps:
        parts |= _rival(_("Simplified"), selection.simplified.metrics)
    best, *_others = parts.values()
    return replace(_row_for_each(_("Scores"), "", parts, _leading(best)[0]), notes=_scales(parts))


def _rival(model: str, metrics: Mapping[str, Scores | None]) -> dict[str, Scores]:
    """The part by which another model is judged."""
    return {_of_model(model, part): scores for part, scores in islice(scored(metrics).items(), 1)}


def confusion(scores: Scores, title: str) -> TextTable:
    if matrix := scores.get("confusion_matrix"):
        lines = [[label, *map(show.count, line)] for label, line in zip(scores["classes"], matrix)]
        return TextTable(title, [_("Actual \\ predicted"), *scores["classes"]], lines)
    counts = scores.get("confusion")
    cells = {_("Positive"): ("true_positive", "false_negative"), _("Negative"): ("false_positive", "true_negative")}
    rows = [[name, *(show.count(counts[key]) for key in keys)] for name, keys in cells.items()] if counts else []
    return TextTable(title, [_("Actual"), _("Predicted positive"), _("Predicted negative")], rows)


def fair_share(items: Sequence[OfTerm], most: int) -> list[OfTerm]:
    """At most `most` of the records, in order. Terms with many of them give way first."""
    turns: dict[str, Iterator[int]] = defaultdict(count)
    first = np.argsort([next(turns[item.term]) for item in items], kind="stable")[:most]
    return [items[at] for at in sorted(first)]


def long_terms(coefficients: Sequence[Coefficient]) -> set[str]:
    """Those that have so many coefficients that they come last in a table."""
    return {term for term, size in Counter(c.term for c in coefficients).items() if size > LONG}


def _reasons(coefficients: Sequence[Coefficient], most: int = 10) -> list[str]:
    names = defaultdict(list)
    for coefficient in coefficients:
        if coefficient.note:
            names[coefficient.note].append(coefficient.label)
    return [_("{name}: {text}", name=listed(group, 4), text=note) for note, group in list(names.items())[:most]]


def coefficients(account: Account, most: int) -> TextTable:
    shown = fair_share(account.coefficients, most)
    family = families.named(account.family)
    level = show.coverage(account.inference.level)
    test = "z" if account.inference.df is None else "t"
    head = [
        _("Name"),
        _("Estimate"),
        _("Std error"),
        test,
        "p",
        _("{level} low", level=level),
        _("{level} high", level=level),
        _(family.ratio_name),
        _("Standardized"),
    ]
    rows = [
        [
            c.label,
            show.figure(c.estimate),
            show.figure(c.std_error),
            show.statistic(c.statistic),
            show.p_value(c.p_value),
            show.figure(c.ci_low),
            show.figure(c.ci_high),
            show.figure(math.exp(min(c.estimate, 700)))
            if family.ratio_name and c.estimate is not None and c.term != INTERCEPT
            else "",
            show.score(c.standardized),
        ]
        for c in shown
    ]
    title = (
        _("Coefficients ({unit})", unit=_(family.coefficient_unit)) if family.coefficient_unit else _("Coefficients")
    )
    return TextTable(title, head, rows, notes=_reasons(shown), omitted=len(account.coefficients) - len(shown)).defined()


def terms(account: Account, importance: Mapping[str, float] | None = None) -> TextTable:
    shares = importance or {}
    kinds = {t.test for t in account.terms} - {None}
    by_f = "F" in kinds if kinds else account.inference.df is not None
    head = [_("Term"), _("df"), "F" if by_f else _("Chi-square"), "p", "VIF", _("Importance")]
    ratios = [t.term for t in account.terms if t.test == "likelihood ratio"]
    notes = []
    if ratios and len(kinds) > 1:
        notes = [_("Likelihood ratio tests for {terms}, and Wald tests for the rest.", terms=listed(ratios))]
    elif ratios:
        notes = [_("Likelihood ratio tests.")]
    elif "Wald" in kinds:
        notes = [_("Wald tests.")]
    rows = [
        [
            t.term,
            str(t.df),
            show.statistic(t.statistic),
            show.p_value(t.p_value),
            show.statistic(t.vif),
            show.score(shares.get(t.term)),
        ]
        for t in sorted(account.terms, key=lambda test: -shares.get(test.term, 0))
    ]
    return TextTable(_("Terms"), head, rows, notes=notes).defined()


def of_straight_model(coefficients: TextTable, terms: TextTable) -> dict[str, TextTable]:
    """The straight model's tables under titles that say so, where a curved one took its place."""
    return {
        "straight_coefficients": replace(coefficients, title=_("The straight model's coefficients")),
        "straight_terms": replace(terms, title=_("The straight model's terms")),
    }


def columns(account: Account) -> TextTable:
    """Columns that were left out come first, then those with a note."""
    ordered = sorted(account.columns, key=lambda column: (column.used, not column.note))
    rows = [[c.column, named(c.kind), _("used") if c.used else _("left out"), c.reason or c.note] for c in ordered]
    return TextTable(_("Columns"), [_("Column"), _("Read as"), _("Status"), _("Note")], rows, words=4)


def steps(selection: Selection) -> TextTable:
    rows = []
    for step in selection.steps:
        reason, value = _REASONS.get(step.reason, (N_("Follows exactly from other terms"), show.figure))
        after = [show.score(step.r2), show.rough(step.highest_vif)]
        rows.append([step.term, _(reason, value=value(step.value)), *after])
    return TextTable(
        _("Selection steps"), [_("Dropped"), _("Why"), _("R² after"), _("Highest VIF")], rows, words=2
    ).defined()


def compared(selection: Selection, most: int) -> TextTable:
    """The coefficients of the full model beside those of the simplified one."""
    full = selection.full.coefficients
    after = {c.label: [show.figure(c.estimate), show.p_value(c.p_value)] for c in selection.simplified.coefficients}
    last = long_terms(full)
    rows = [
        [c.label, show.figure(c.estimate), show.p_value(c.p_value), *after.get(c.label, [_("dropped"), ""])]
        for c in sorted(fair_share(full, most), key=lambda c: c.term in last)
    ]
    note = _("The simplified model's p-values come after selection, so they look stronger than they are.")
    head = [_("Name"), _("Full"), "p", _("Simplified"), _("p after")]
    return TextTable(_("Full and simplified coefficients"), head, rows, notes=[note], omitted=len(full) - len(rows))


def compared_scores(selection: Selection) -> TextTable:
    models = {_("Full"): selection.full, _("Simplified"): selection.simplified}
    parts = {
        _of_model(name, part): scores
        for name, model in models.items()
        for part, scores in scored(model.metrics).items()
    }
    best, *_others = parts.values()
    return _row_for_each(_("Full and simplified scores"), _("Model"), parts, _leading(best)[1])


def ranked_effects(analyzed: Analyzed) -> list[Effect]:
    """The clearest effect of each term by importance, and then the other levels. Clear is far from zero.

    Of several classes, it is the one whose chance moves most.
    """

    def doubt(effect: Effect) -> tuple[float, float]:
        if effect.class_ is not None and effect.series:
            chances = [point.prediction for point in effect.series]
            return min(chances) - max(chances), 0.0
        size = abs(effect.estimate or 0)
        low = effect.ci_low
        high = effect.ci_high
        if low is None or high is None:
            return -size, 0.0
        # Among intervals that all hold zero, the estimate that is largest for its interval.
        return -max(low, -high, 0.0), -size / (high - low or 1.0)

    rank = {term: index for index, term in enumerate(analyzed.importance)}

    def place(effect: Effect) -> tuple[int, bool, tuple[float, float]]:
        return rank.get(effect.term, len(rank)), effect.level == OTHER or effect.by is not None, doubt(effect)

    ranked = sorted(analyzed.effects, key=place)
    clearest = {effect.term: effect for effect in reversed(ranked)}
    return sorted(ranked, key=lambda effect: clearest[effect.term] is not effect)


def captioned(analyzed: Analyzed) -> list[tuple[Series, str]]:
    """Each series with its sentence. A straight model's is the term's clearest, and the class is that sentence's."""
    if analyzed.fitted.design.shape == "curved":
        return [(series, effect.message) for series, effect in zip(analyzed.series, analyzed.effects)]
    told = {effect.term: effect for effect in reversed(ranked_effects(analyzed))}
    return [(series.of_class(told[series.term].class_), told[series.term].message) for series in analyzed.series]


def effects(analyzed: Analyzed, most: int) -> TextTable:
    """The sentences, with odds ratios where the model has them."""
    distinct = list({effect.message: effect for effect in ranked_effects(analyzed)}.values())
    shown = fair_share(distinct, most)
    level = show.coverage(analyzed.fitted.account.inference.level)

    def odds(effect: Effect) -> list[str]:
        ratio = show.rough(effect.odds_ratio)
        # A curve's sentence tells of its whole range, and so names no step.
        if effect.step and effect.step not in effect.message:
            ratio = _("{name} ({detail})", name=ratio, detail=effect.step)
        return [ratio, show.interval(effect.odds_low, effect.odds_high)] if effect.odds_ratio else ["", ""]

    rows = [[effect.message, *odds(effect)] for effect in shown]
    head = [_("Association"), _("Odds ratio"), _("Its {level} interval", level=level)]
    return TextTable(_("Effects in words"), head, rows, omitted=len(distinct) - len(shown)).defined()


def robust(analyzed: Analyzed, most: int) -> TextTable:
    """Coefficients whose conclusion changes come first, and those of terms with many levels last."""
    known = (analyzed.straight or analyzed.fitted).account.coefficients
    last = long_terms(known)
    many = {c.name for c in known if c.term in last}
    rows = [
        [
            r.name,
            show.figure(r.std_error),
            show.figure(r.hc3_std_error),
            show.p_value(r.p_value),
            show.p_value(r.hc3_p_value),
            _("changes") if r.changes else _("same"),
        ]
        for r in sorted(analyzed.robust, key=lambda row: (row.name in many, not row.changes))[:most]
    ]
    head = [_("Name"), _("Classical"), "HC3", "p", "HC3 p", _("Verdict")]
    return TextTable(_("Classical and robust errors"), head, rows, omitted=len(analyzed.robust) - len(rows))


def correlations(analyzed: Analyzed, most: int) -> TextTable:
    """The strongest pairs."""
    shown = sorted(analyzed.correlations, key=lambda pair: -abs(pair.r or 0))[:most]
    rows = [[listed([pair.a, pair.b]), show.score(pair.r), show.p_value(pair.p_value)] for pair in shown]
    return TextTable(
        _("Correlations, strongest first"), [_("Pair"), "r", "p"], rows, omitted=len(analyzed.correlations) - len(shown)
    )
