"""The answers to questions, as tables and sentences."""

import polars as pl

from leastwise.language import N_, _
from leastwise.model.analysis import Analyzed
from leastwise.model.answers import Gain, Test
from leastwise.report import formats as show
from leastwise.report.sentences.vocabulary import named
from leastwise.report.tables import TextTable
from leastwise.report.text import grid, wrap
from leastwise.report.verdict import subject
from leastwise.wording import listed

_FIGURES = {
    "before": N_("Before"),
    "after": N_("After"),
    "estimate": N_("Estimate"),
    "std_error": N_("Std error"),
    "ci_low": N_("{level} low"),
    "ci_high": N_("{level} high"),
}


def statistic(test: Test) -> str:
    """`F = 150.95 on 2 and 28,940 degrees of freedom, p <0.001`."""
    if test.p_value is None:
        return test.note or show.UNDEFINED
    counts = [show.count(df) for df in (test.df, test.residual_df if test.distribution == "F" else None) if df]
    value = f"{named(test.distribution)} = {show.statistic(test.statistic)}"
    p_value = show.p_equals(test.p_value)
    if counts:
        return _("{statistic} on {df} degrees of freedom, {p}", statistic=value, df=listed(counts), p=p_value)
    return f"{value}, {p_value}"


def test_text(test: Test, level: float) -> str:
    lines = [line for text in test.hypotheses for line in wrap(_("Hypothesis: {text}", text=text))]
    if test.estimate is not None:
        difference = N_("Left less right: {estimate} (standard error {error}, {level} interval {low} to {high}).")
        if test.std_error is None:
            difference = N_("Left less right: {estimate}.")
        figures = {"estimate": test.estimate, "error": test.std_error, "low": test.ci_low, "high": test.ci_high}
        places = {name: show.figure(figure) for name, figure in figures.items()}
        lines += wrap(_(difference, level=show.coverage(level), **places), 2)
    notes = dict.fromkeys([statistic(test), test.note])
    return "\n".join(lines + [line for note in notes if note for line in wrap(_("{sentence}.", sentence=note), 2)])


def figures_text(title: str, answers: pl.DataFrame, level: float) -> str:
    """A table of slopes, means or a scenario."""
    figures = [name for name in _FIGURES if name in answers]
    names = answers.columns[: answers.columns.index(figures[0])]
    columns = [
        [
            _("versus") if name == "versus" else name,
            *(_("(missing)") if each is None else str(each) for each in answers[name]),
        ]
        for name in names
    ] or [[""] * (answers.height + 1)]
    columns += [[_(_FIGURES[name], level=show.coverage(level)), *map(show.figure, answers[name])] for name in figures]
    columns.append(["p", *map(show.p_value, answers["p_value"])])
    notes = [_("Note: {note}.", note=note) for note in answers["note"].drop_nulls().unique(maintain_order=True)]
    notes += [_("Intervals and p-values are adjusted for the number of pairs (Bonferroni).")] * ("versus" in names)
    fewest, most = (show.count(float(count)) for count in answers["rows"].sort()[[0, -1]])
    span = fewest if fewest == most else _("{low} to {high}", low=fewest, high=most)
    notes += [_("Each line averages over {count} rows.", count=span)]
    if answers["outside"].sum():
        columns.append([_("Rows outside"), *map(show.count, answers["outside"])])
        notes += [
            _("Rows outside are asked about beyond the range of the training data, where the model extrapolates.")
        ]
    notes += [_("These are associations, not causes.")]
    lines = grid(zip(*columns), max(len(names), 1))
    return "\n".join([*wrap(title), *lines, *(line for note in notes for line in wrap(note, 2))])


def _gains(analyzed: Analyzed) -> list[Gain]:
    """A row of several trials is not of one class, to be found or missed."""
    return [] if analyzed.fitted.family.target.has_trials else analyzed.gains


def gains(analyzed: Analyzed) -> TextTable:
    """Without rows unless the target has two classes."""
    event = subject(analyzed.fitted.account)
    head = [_("Top"), _("Rows"), _("Probability from"), event, _("Rate"), _("Share found"), _("Lift")]
    rows = [
        [
            f"{gain.share:.0%}",
            show.count(round(gain.rows)),
            show.score(gain.threshold),
            show.count(round(gain.positives)),
            show.percent(gain.rate),
            show.percent(gain.captured),
            show.statistic(gain.lift),
        ]
        for gain in _gains(analyzed)
    ]
    return TextTable(_("Gains and lift, out of fold"), head, rows)


def decisions(analyzed: Analyzed) -> list[str]:
    """What the top tenth holds, and the best threshold if costs were given."""
    return [each.message for each in (*_gains(analyzed)[:1], analyzed.threshold) if each]


def misses(analyzed: Analyzed) -> TextTable:
    family = analyzed.fitted.family
    positive = analyzed.fitted.account.positive
    chance = _("Chance of its own class") if family.predictors > 1 else ""
    chance = chance if positive is None else _("Chance of {event}", event=positive)
    rows = [
        [
            miss.place or _("withheld"),
            show.figure(miss.actual) if isinstance(miss.actual, float) else str(miss.actual),
            (show.percent if chance else show.figure)(miss.predicted),
            show.statistic(miss.standardized),
        ]
        for miss in analyzed.misses
    ]
    return TextTable(
        _("The rows that the model misses most"),
        [_("Row"), _("Actual"), chance or _("Predicted"), _("Standardized residual")],
        rows,
    )


def blank_targets(analyzed: Analyzed) -> TextTable:
    account = analyzed.fitted.account
    has_classes = bool(analyzed.fitted.family.target.classes)
    rows = [
        [
            each.place,
            str(each.prediction) if has_classes else show.rough(float(each.prediction)),
            show.percent(each.probability),
            show.interval(each.lower, each.upper),
        ]
        for each in analyzed.blank_targets
    ]
    head = [
        _("Row"),
        _("Prediction"),
        _("Chance of {event}", event=account.positive),
        _("{level} interval", level=show.coverage(account.inference.level)),
    ]
    notes = [_("analyze --out FILE writes every row with its prediction.")]
    return TextTable(_("Rows where {target} is blank", target=account.target), head, rows, notes=notes).defined()
