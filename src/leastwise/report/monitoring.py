"""What `monitor` found, for a terminal and as a short page."""

from leastwise.language import N_, _, ngettext, sentences
from leastwise.model.monitoring import Monitored
from leastwise.model.results import Account
from leastwise.report import formats as show
from leastwise.report import tables, verdict
from leastwise.report.tables import TextTable
from leastwise.report.terminal import Terminal

COLUMNS = 10
PAGE_COLUMNS = 200
PAGE_FINDINGS = 100
_SCORES = (
    "rows",
    "mean_predicted",
    "mean_actual",
    "r2",
    "rmse",
    "mae",
    "auc",
    "accuracy",
    "brier",
    "log_loss",
    "quantile_loss",
    "share_below",
)


def monitored_summary(screen: Terminal, monitored: Monitored, account: Account) -> str:
    screen.heading(_("Does the model of {subject} still hold?", subject=verdict.subject(account)))
    screen.heading(monitored.verdict.title, monitored.verdict.level)
    screen.say(_gist(monitored))
    if monitored.findings:
        screen.heading(_("What has changed"))
    screen.findings(monitored.findings[: screen.most(COLUMNS)], len(monitored.findings))
    screen.table(_columns(monitored).first(screen.most(COLUMNS)))
    screen.table(_scores(monitored))
    screen.section(_("Notes"), monitored.notes)
    return screen.text()


def monitored_html(monitored: Monitored, account: Account) -> str:
    from leastwise.report.html import templates

    return (
        templates()
        .get_template("monitoring.html")
        .render(
            subject=verdict.subject(account),
            judgement=monitored.verdict,
            gist=_gist(monitored),
            notes=monitored.notes,
            findings=monitored.findings[:PAGE_FINDINGS],
            shares=list(monitored.bars.items())[:COLUMNS],
            tables=[_scores(monitored), _columns(monitored).first(PAGE_COLUMNS)],
        )
    )


def _gist(monitored: Monitored) -> str:
    given = ngettext("It was given {count} new row.", "It was given {count} new rows.", monitored.rows)
    said = [monitored.verdict.reason, given, monitored.overall if monitored.findings else ""]
    new = monitored.metrics["new"] or {}
    if new.get("mean_predicted") is not None:
        form = show.percent if "confusion" in new else show.figure
        said.append(
            _(
                "On average it predicts {predicted}, and the actual is {actual}.",
                predicted=form(new["mean_predicted"]),
                actual=form(new["mean_actual"]),
            )
        )
    return sentences(*said)


def _columns(monitored: Monitored) -> TextTable:
    rows = [
        [
            d.column,
            show.score(d.shift),
            show.figure(d.moved_prediction),
            show.percent(d.missing),
            "" if d.new_levels is None else show.percent(d.new_levels),
        ]
        for d in monitored.columns
    ]
    note = _("Shift runs from 0, as in training, to 1, no overlap. Few rows give some shift by chance.")
    return TextTable(
        _("Columns"), [_("Column"), _("Shift"), _("Moved prediction"), _("Missing"), _("New levels")], rows, 1, [note]
    )


def _scores(monitored: Monitored) -> TextTable:
    new = monitored.metrics["new"]
    if not new:
        return TextTable(_("Scores"), [], [])
    parts = {
        _(words): scores
        for part, words in {"new": N_("New rows"), **tables.PARTS}.items()
        if (scores := monitored.metrics.get(part))
    }
    shown = {name: tables.SCORES[name] for name in _SCORES} | {
        "coverage": (N_("Held by their intervals"), show.percent)
    }
    rows = [
        [_(words), *("" if scores.get(name) is None else form(scores[name]) for scores in parts.values())]
        for name, (words, form) in shown.items()
        if new.get(name) is not None
    ]
    return TextTable(_("Scores"), ["", *parts], rows)
