"""The report: one HTML file that needs no network, and whose size does not grow with the table."""

import re
from collections import Counter
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup
from msgspec.structs import asdict, replace

from leastwise import __version__
from leastwise.errors import LeastwiseError
from leastwise.language import N_, _, catalogue, language, sentences
from leastwise.model.analysis import Analyzed
from leastwise.model.results import Account, Coefficient
from leastwise.records import builtin
from leastwise.report import answers, tables, trust, verdict
from leastwise.report import formats as show
from leastwise.report.charts import plots, series
from leastwise.report.charts.figures import charts
from leastwise.report.charts.plots import Spec
from leastwise.report.charts.sketches import sketches
from leastwise.report.panel import panel
from leastwise.report.privacy import anonymized
from leastwise.report.sentences.equation import SHORT_EQUATION, equation_of, spreadsheet_formula
from leastwise.report.sentences.vocabulary import named
from leastwise.report.tables import LONG, TextTable
from leastwise.report.text import clip, printable
from leastwise.wording import listed

BYTES = 6_900_000
TABLE_ROWS = (1_000, 400, 100, 20)
LEADS = 3
# The most characters of each kind of text.
CELL = 300
SENTENCE = 1_200
COMMAND = 30_000
_MEANINGS = {
    "r2": N_("R² is the share of the variation that is accounted for."),
    "deviance_r2": N_("Deviance R² is the share of a constant's misfit that the model removes."),
    "pseudo_r2": N_("Pseudo-R² is the share of a constant's loss that the model removes."),
    "rmse": N_("RMSE weighs large errors more."),
    "mae": N_("MAE is the average error."),
    "mape": N_("MAPE is the average error in percent of each row's own value."),
    "auc": N_("AUC is the chance that the model ranks a row of the class above a row that is not."),
    "baseline_accuracy": N_("Baseline is the accuracy of always guessing the commonest class."),
    "precision": N_("Precision is the share of the flagged rows that are right."),
    "recall": N_("Recall is the share of the class that is found."),
    "macro_f1": N_("Mean F1 gives each class the same weight, and 1 is perfect."),
    "log_loss": N_("Log loss is lower for better probabilities."),
}
# What the scripts say, with the places that they fill.
_SCRIPT_WORDS = {
    "rows": N_("{count} rows"),
    "someRows": N_("{found} of {count} rows"),
    "save": N_("Save as {format}: {title}"),
    "range": N_("{low} to {high}"),
    "pair": N_("{first}, {second}"),
    "search": N_("Search {count} values"),
    "searchOf": N_("Search the values of {name}"),
    "found": N_("{count} found. As typed, it counts as {value}."),
    "noneFound": N_("None found. As typed, it counts as {value}."),
    "partial": N_("The list has {count} of {total}; predict takes the others."),
    "missing": N_("missing"),
    "slider": N_("{name}, slider"),
    "moreColumns": N_("{count} more columns"),
    "together": N_("{count} more together"),
    "averageRow": N_("Average row"),
    "thisRow": N_("This row"),
    "needed": N_("The model cannot do without one of these: {columns}."),
    "undefined": N_("The model is not defined for these values."),
    "noInterval": N_("The model is too large for this page to give an interval; predict gives it."),
    "outside": N_("Outside what the model has seen: {columns}."),
    "unlike": N_("This is unlike any row that was seen, in {first} together with {second}."),
}
_SCRIPTS = ("arithmetic.js", "whatif.js", "report.js")
_PAGE = Path(__file__).with_name("page")
_MARK = b'<meta name="generator" content="leastwise'


def report_html(analyzed: Analyzed) -> str:
    analyzed = anonymized(analyzed)
    account = analyzed.fitted.account
    drawn = charts(analyzed)
    drivers = verdict.drivers(analyzed, LEADS)
    try:
        controls = panel(analyzed)
        refusal = ""
    except LeastwiseError as error:
        controls = None
        refusal = error.problem
    data = {
        "figures": [chart.figure for chart in drawn.values()],
        "dark": plots.DARK,
        "whatIf": controls,
        "thresholds": _thresholds(analyzed),
        "words": {key: catalogue(language()).get(words, words) for key, words in _SCRIPT_WORDS.items()},
    }
    parts = {
        "account": account,
        "analyzed": analyzed,
        "charts": {name: (index, chart) for index, (name, chart) in enumerate(drawn.items())},
        "leads": list(zip(drivers, sketches(analyzed, drivers))),
        "decisions": sentences(*answers.decisions(analyzed)),
        "glossary": _glossary(tables.main_scores(account)),
        "equation": equation_of(analyzed.fitted),
        "short_equation": analyzed.fitted.design.width <= SHORT_EQUATION,
        "spreadsheet": spreadsheet_formula(analyzed.fitted, analyzed.header),
        "refusal": refusal,
        "data": data,
        "json": Markup(msgspec.json.encode(data, enc_hook=builtin).decode().replace("<", "\\u003c")),
    }
    # Only very long names make a page too large, and then its tables give way.
    for rows in TABLE_ROWS:
        page = templates().get_template("report.html").render(parts, tables=_tables(analyzed, rows))
        if len(page.encode()) < BYTES:
            break
    return page


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(500)


def _tables(analyzed: Analyzed, rows: int) -> dict[str, TextTable]:
    account = analyzed.fitted.account
    few = rows // 4
    made = {
        "main_scores": tables.main_scores(account, analyzed.straight),
        "scores": _defined_rows(tables.all_scores(tables.scored(account.metrics))),
        "effects": _effects(analyzed, few),
        "robust": tables.robust(analyzed, few),
        "correlations": tables.correlations(analyzed, min(few, 100)),
        "columns": tables.columns(account).first(rows),
        "coefficients": _coefficients(account, analyzed.importance, rows),
        "variances": tables.variances(account),
        "gains": answers.gains(analyzed),
        "blank_targets": answers.blank_targets(analyzed),
        "misses": answers.misses(analyzed),
        "terms": tables.terms(account, analyzed.importance).first(rows),
    }
    if straight := analyzed.straight:
        coefficients = _coefficients(straight.account, analyzed.importance, rows)
        made |= tables.of_straight_model(coefficients, tables.terms(straight.account).first(rows))
    if (selection := account.selection) and selection.steps:
        made["steps"] = tables.steps(selection).first(few)
        made["compared_scores"] = tables.compared_scores(selection)
        made["compared"] = tables.compared(selection, rows // 2)
    return made


def _defined_rows(table: TextTable) -> TextTable:
    return replace(table, rows=[row for row in table.rows if set(row[1:]) - {show.UNDEFINED, ""}])


def _coefficients(account: Account, importance: dict[str, float], most: int) -> TextTable:
    """A long table begins with the important terms, and keeps those with many levels for its end."""
    if len(account.coefficients) <= LONG:
        return tables.coefficients(account, most)
    last = tables.long_terms(account.coefficients)
    ranks = {term: at for at, term in enumerate(importance)}

    def place(c: Coefficient) -> tuple[bool, int, float]:
        many = c.term in last
        return many, ranks.get(c.term, len(ranks)), -abs(c.statistic or c.standardized or 0) * many

    table = tables.coefficients(replace(account, coefficients=sorted(account.coefficients, key=place)), most)
    order = _("Important terms come first.")
    if last:
        order = _("Important terms come first, and those with many levels last, clearest level first.")
    return replace(table, notes=[order, *table.notes])


def _effects(analyzed: Analyzed, most: int) -> TextTable:
    told = Counter(effect.term for effect in analyzed.effects if effect.kind == "level")
    partial = [t.name for t in analyzed.fitted.design.terms if 0 < told[t.name] < len(t.names) - len(t.indicators)]
    note = _(
        "Only some levels of {terms} have a sentence. The coefficients below have the others.", terms=listed(partial)
    )
    return replace(tables.effects(analyzed, most), notes=[note] if partial else [])


def _glossary(scores: TextTable) -> str:
    meanings = {_(tables.SCORES[key][0]): meaning for key, meaning in _MEANINGS.items()}
    return sentences(*(_(meanings[name]) for name in scores.head if name in meanings))


def _thresholds(analyzed: Analyzed) -> Spec | None:
    """For the slider: the text of each figure at each threshold."""
    if analyzed.ranking is None or analyzed.fitted.family.target.has_trials:
        return None
    own = analyzed.fitted.family.target.threshold
    stops = sorted({step / 100 for step in range(101)} | {own})
    cuts = series.cuts(analyzed.ranking)
    places = analyzed.ranking.lower.searchsorted(stops)
    texts = {
        name: [(show.count if name.endswith(("positive", "negative")) else show.percent)(v) for v in values[places]]
        for name, values in asdict(cuts).items()
    }
    return {"start": stops.index(own), "texts": {"threshold": [f"{stop:g}" for stop in stops], **texts}}


def _plain(value: object) -> object:
    """All text that enters the page is printable and of bounded length; the template then escapes it."""
    return clip(printable(value), SENTENCE) if isinstance(value, str) and not isinstance(value, Markup) else value


def _remedy(text: str) -> Markup:
    """With its options marked, so that no line breaks inside one."""
    return Markup(re.sub(r"(?<![!-~])--[a-z-]+", r"<code>\g<0></code>", str(Markup.escape(_plain(text)))))


def _rich(template: str, **places: str) -> Markup:
    """A sentence whose places may hold elements of the page."""
    return Markup(_(template, **{name: Markup.escape(_plain(each)) for name, each in places.items()}))


def _whole(text: str) -> Markup:
    """All of a command or formula, or none: one that was cut short might run, and give another model."""
    return Markup.escape(printable(text) if len(text) <= COMMAND else _("(too long to show here; --json has it)"))


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE),
        autoescape=True,
        finalize=_plain,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    plotly = find_spec("plotly")
    assert plotly and plotly.origin
    files = {
        "plotly": [Path(plotly.origin).parent / "package_data" / "plotly.min.js"],
        "script": [_PAGE / name for name in _SCRIPTS],
        "style": [_PAGE / "report.css"],
    }
    for name, paths in files.items():
        environment.globals[name] = Markup("".join(path.read_text(encoding="utf-8") for path in paths))
    environment.globals.update(verdict=verdict, trust=trust, show=show, parts=tables.PARTS, LONG=LONG, named=named)
    environment.globals.update(version=__version__, language=language, _=_, N_=N_, rich=_rich, sentences=sentences)
    environment.filters.update(cell=lambda text: clip(text, CELL), whole=_whole, remedy=_remedy)
    return environment
