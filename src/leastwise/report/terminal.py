"""The summary of a model or an analysis, laid out for a terminal of 80 columns."""

from collections.abc import Sequence

from leastwise.language import N_, _, ngettext, sentences
from leastwise.model.analysis import Analyzed
from leastwise.model.fitted import Fitted
from leastwise.model.results import Account, Finding
from leastwise.report import answers, tables, trust, verdict
from leastwise.report.charts.text_plot import text_plot
from leastwise.report.sentences.equation import SHORT_EQUATION, equation_of
from leastwise.report.sentences.vocabulary import named
from leastwise.report.tables import TextTable
from leastwise.report.text import WIDTH, clip, grid, pad, printable, width, wrap
from leastwise.report.verdict import ALL
from leastwise.stats.scores import Scores
from leastwise.wording import listed

DRIVERS = 5
SENTENCES = 3
FINDINGS = 3
LEFT_OUT = 3
BLANKS = 3
ROWS = 60
BAR = 20
_STYLES = {"heading": "1", "high": "1;31", "medium": "33", "low": "2", "good": "1;32", "bar": "34", "quiet": "2"}


class Terminal:
    """Lines of text. Users' words enter only through `wrap`, `grid` or `printable`, and colour is added after them.

    A `verbose` one lifts the limits on long lists.
    """

    def __init__(self, color: bool = False, verbose: bool = False) -> None:
        self.color = color
        self.verbose = verbose
        self.lines: list[str] = []

    def most(self, brief: int) -> int:
        return ALL if self.verbose else brief

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.color else text

    def heading(self, text: str, style: str = "heading") -> None:
        self.lines += ["", *(self.paint(line, style) for line in wrap(text))]

    def say(self, *texts: str, indent: int = 2) -> None:
        self.lines += [line for text in texts if text for line in wrap(text, indent)]

    def verbatim(self, *lines: str) -> None:
        """Printable lines that must not be wrapped."""
        self.lines += lines

    def section(self, heading: str, texts: Sequence[str]) -> None:
        if texts:
            self.heading(heading)
            self.say(*texts)

    def hang(self, label: str, text: str, style: str = "", cells: int = 0) -> None:
        """A label, with text that wraps beside it."""
        label = pad(printable(label), cells) + " "
        first, *rest = wrap(text, 2 + width(label))
        self.lines += [f"  {self.paint(label, style) if style else label}{first.lstrip()}".rstrip(), *rest]

    def findings(self, shown: Sequence[Finding], among: int) -> None:
        for finding in shown:
            text = sentences(finding.message, finding.remedy, finding.detail if self.verbose else "")
            self.hang(named(finding.severity), text, finding.severity, width(named("medium")))
        if more := among - len(shown):
            self.aside(ngettext("{count} more finding with --verbose", "{count} more findings with --verbose", more))

    def aside(self, text: str) -> None:
        self.lines.append(self.paint(f"  {text}", "quiet"))

    def table(self, table: TextTable, titled: bool = True) -> None:
        if not table.rows:
            return
        if titled:
            self.heading(table.title)
        self.cells(table)
        if table.omitted:
            self.aside(ngettext("{count} more row with --verbose", "{count} more rows with --verbose", table.omitted))
        self.say(*table.notes)

    def cells(self, table: TextTable) -> None:
        head, *rows = grid([table.head, *table.rows], table.words)
        self.verbatim(self.paint(head, "quiet"), *rows)

    def text(self) -> str:
        return "\n".join(self.lines).strip("\n")


def model_summary(screen: Terminal, fitted: Fitted) -> str:
    """The coefficients, term tests and scores of a fit."""
    account = fitted.account
    _title(screen, account)
    _equation(screen, fitted)
    _estimates(screen, account, tables.terms(account))
    screen.table(tables.variances(account))
    _all_scores(screen, account)
    _steps(screen, account)
    if account.findings:
        _findings(screen, account)
    _data(screen, account)
    _notes(screen, account.notes)
    return screen.text()


def analysis_summary(screen: Terminal, analyzed: Analyzed) -> str:
    """The verdict in about one screen. A `verbose` one adds every finding and the long tables."""
    account = analyzed.fitted.account
    _title(screen, account)
    judgement = trust.judgement(analyzed)
    screen.heading(judgement.title, judgement.level)
    screen.say(sentences(judgement.reason, trust.leading(analyzed), trust.error_size(analyzed).sentence))
    _equation(screen, analyzed.fitted)
    screen.verbatim(*text_plot(analyzed))
    _drivers(screen, analyzed)
    screen.table(tables.variances(account))
    screen.table(answers.blank_targets(analyzed).first(screen.most(BLANKS)))
    _findings(screen, account)
    screen.say("" if account.findings else verdict.all_clear(analyzed))
    screen.heading(_("How well it predicts"))
    screen.say(sentences(verdict.performance(account, analyzed.over_time), *answers.decisions(analyzed)))
    screen.table(tables.main_scores(account, analyzed.straight), titled=False)
    screen.say(verdict.simplification(account))
    _suggestions(screen, analyzed)
    _data(screen, account)
    if screen.verbose:
        _details(screen, analyzed)
    _notes(screen, verdict.notes(analyzed))
    return screen.text()


def scores_text(scores: Scores, account: Account | None = None) -> str:
    """What `evaluate` found, under the title of the model's `account` if that is given."""
    screen = Terminal()
    if account:
        _title(screen, account)
    screen.table(tables.all_scores({_("New rows"): scores}))
    screen.table(tables.confusion(scores, _("Predicted against actual")))
    if "groups" in scores:
        screen.table(tables.scores_by_group(scores))
    _notes(screen, scores.get("notes") or [])
    return screen.text()


def _title(screen: Terminal, account: Account) -> None:
    screen.heading(_("{name}: {text}", name=verdict.subject(account), text=verdict.description(account)))


def _equation(screen: Terminal, fitted: Fitted) -> None:
    if (screen.verbose or fitted.design.width <= SHORT_EQUATION) and (text := equation_of(fitted)):
        screen.heading(_("The equation"))
        screen.say(text)


def _estimates(screen: Terminal, account: Account, terms: TextTable) -> None:
    spare = [] if screen.verbose else ["t", "z"]
    screen.table(tables.coefficients(account, screen.most(ROWS)).without(_("Standardized"), *spare))
    screen.say(verdict.method(account))
    screen.table(terms.first(screen.most(ROWS)))


def _all_scores(screen: Terminal, account: Account) -> None:
    screen.table(tables.all_scores(tables.scored(account.metrics)))
    part = _(tables.PARTS[verdict.best_part(account)]).lower()
    title = N_("Labels ({part})") if account.positive is None else N_("Labels ({part}; positive is {positive})")
    screen.table(tables.confusion(verdict.best_scores(account), _(title, part=part, positive=account.positive)))


def _steps(screen: Terminal, account: Account) -> None:
    if account.selection and account.selection.steps:
        screen.table(tables.steps(account.selection).first(screen.most(ROWS)))
        screen.table(tables.compared_scores(account.selection))


def _drivers(screen: Terminal, analyzed: Analyzed) -> None:
    drivers = verdict.drivers(analyzed, DRIVERS)
    if not drivers:
        return
    screen.heading(_("What matters most ({measure}; associations, not causes)", measure=verdict.measure(analyzed)))
    names = [clip(printable(driver.name), 40) for driver in drivers]
    for index, (name, driver) in enumerate(zip(names, drivers)):
        bar = screen.paint("█" * max(round(BAR * driver.length), 1), "bar")
        screen.verbatim(f"  {pad(name, max(map(width, names)))} {driver.share:>6} {bar}")
        screen.say(driver.sentence if index < SENTENCES else "", indent=4)


def _findings(screen: Terminal, account: Account) -> None:
    screen.heading(_("What to worry about"))
    findings = account.findings
    shown = verdict.worries(account, screen.most(max(FINDINGS, sum(f.severity == "high" for f in findings))))
    if findings and not shown:
        screen.say(_("Nothing that harms this model."))
    screen.findings(shown, len(findings))


def _suggestions(screen: Terminal, analyzed: Analyzed) -> None:
    # A formula for a straight model is no advice for those who have a better one.
    if shown := analyzed.suggestions[: screen.most(0 if analyzed.straight else 1)]:
        screen.heading(_("What to try"))
    for suggestion in shown:
        screen.say(suggestion.message)
        # The formula stays on one line, so that it can be copied.
        screen.verbatim(f"    {printable(suggestion.arguments)}")


def _data(screen: Terminal, account: Account) -> None:
    screen.heading(_("The data"))
    screen.say(verdict.rows(account))
    if screen.verbose:
        screen.say(verdict.reading(account))
        return _columns(screen, account)
    omissions = verdict.omissions(account)
    if len(omissions) > LEFT_OUT:
        omissions = [
            _(
                "Left out {columns}.",
                columns=listed((column.column for column in account.columns if not column.used), 10),
            )
        ]
    screen.say(*omissions, _("--verbose shows what became of each column, and the option that undoes it."))


def _columns(screen: Terminal, account: Account) -> None:
    rows = tables.columns(account).rows
    names = [clip(printable(row[0]), WIDTH // 3) for row in rows]
    cells = max(map(width, names)) + 1
    for name, (_whole, kind, status, note) in zip(names, rows):
        template = N_("{kind}, {status}: {note}") if note else N_("{kind}, {status}")
        screen.hang(name, _(template, kind=kind, status=status, note=note), cells=cells)


def _details(screen: Terminal, analyzed: Analyzed) -> None:
    account = analyzed.fitted.account
    screen.heading(_("Effects in words"))
    for message, *odds in tables.effects(analyzed, ALL).rows:
        ratio = _("Odds ratio {ratio}, interval {interval}.", ratio=odds[0], interval=odds[-1]) if any(odds[1:]) else ""
        if any(odds) and not ratio:
            ratio = _("Odds ratio {ratio}.", ratio=odds[0])
        screen.hang("-", sentences(message, ratio))
    _estimates(screen, account, tables.terms(account, analyzed.importance))
    screen.say(_("Importance: {measure}", measure=analyzed.importance_measure))
    _all_scores(screen, account)
    screen.table(answers.gains(analyzed))
    screen.table(answers.misses(analyzed))
    if straight := analyzed.straight:
        made = tables.of_straight_model(tables.coefficients(straight.account, ALL), tables.terms(straight.account))
        for table in made.values():
            screen.table(table)
    screen.table(tables.robust(analyzed, ALL))
    screen.table(tables.correlations(analyzed, ALL))
    _steps(screen, account)
    if account.selection and account.selection.steps:
        screen.table(tables.compared(account.selection, ALL))
    screen.heading(_("To repeat this"))
    screen.verbatim("  " + printable(analyzed.command))


def _notes(screen: Terminal, notes: Sequence[str]) -> None:
    if notes:
        screen.heading(_("Notes"))
    for note in notes:
        screen.hang("-", note)
