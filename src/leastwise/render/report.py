"""The report: one HTML file that needs no network, and whose size does not grow with the table."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup

from leastwise import __version__
from leastwise.explain.whatif import WhatIf
from leastwise.model.analysis import Analyzed
from leastwise.render import formats as show
from leastwise.render import series, tables, verdict
from leastwise.render.figures import charts
from leastwise.render.plots import Spec
from leastwise.render.tables import Table
from leastwise.render.text import clip, printable
from leastwise.wording import argument, listed

BYTES, TABLE_ROWS = 6_900_000, (400, 100, 20)
# The most characters of each kind of text.
NAME, CELL, SENTENCE, COMMAND = 80, 300, 1_200, 30_000
_PAGE = Path(__file__).with_name("page")
_MARK = b'<meta name="generator" content="leastwise'


def report_html(analyzed: Analyzed) -> str:
    account, what_if = analyzed.fitted.account, WhatIf(analyzed)
    drawn = charts(analyzed, what_if)
    inputs = what_if.main_inputs()
    held = [
        f"{clip(name, NAME)} = {clip(column.labels[0], NAME)}"
        for name, column in what_if.typical.items()
        if name not in inputs
    ]
    data = {
        "figures": [chart.figure for chart in drawn.values()],
        "whatIf": _named(what_if.panel(inputs)),
        "thresholds": _thresholds(analyzed),
    }
    parts = {
        "account": account,
        "analyzed": analyzed,
        "charts": {name: (index, chart) for index, (name, chart) in enumerate(drawn.items())},
        "held": listed(held, 100),
        "data": data,
        "json": Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c")),
    }
    # Only very long names make a page too large, and then its tables give way.
    for rows in TABLE_ROWS:
        page = _template().render(parts, tables=_tables(analyzed, rows))
        if len(page.encode()) < BYTES:
            break
    return page


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(500)


def _tables(analyzed: Analyzed, rows: int) -> dict[str, Table]:
    account, few = analyzed.fitted.account, rows // 4
    made = {
        "main_scores": tables.main_scores(account, analyzed.straight),
        "scores": tables.all_scores(tables.scored(account.metrics)),
        "effects": tables.effects(analyzed, few),
        "robust": tables.robust(analyzed, few),
        "correlations": tables.correlations(analyzed, few),
        "columns": tables.columns(account).first(rows),
        "coefficients": tables.coefficients(account, rows),
        "terms": tables.terms(account, analyzed.importance).first(rows),
    }
    made |= tables.straight_model(analyzed, rows)
    if (selection := account.selection) and selection.steps:
        made["steps"] = tables.steps(selection).first(few)
        made["compared_scores"] = tables.compared_scores(selection)
        made["compared"] = tables.compared(selection, rows // 2)
    return made


def _named(panel: Spec | None) -> Spec | None:
    """The panel with names that are fit to show."""
    for part in (*panel["inputs"], *panel["terms"]) if panel else ():
        part["name"] = clip(printable(part["name"]), NAME)
        if "labels" in part:
            part["labels"] = [clip(printable(text), NAME) for text in part["labels"]]
    return panel


def _thresholds(analyzed: Analyzed) -> Spec | None:
    """For the slider: the text of each figure at each threshold."""
    if analyzed.ranking is None:
        return None
    own = analyzed.fitted.family.target.threshold
    stops = sorted({step / 100 for step in range(101)} | {own})
    cuts, places = series.cuts(analyzed.ranking), analyzed.ranking.lower.searchsorted(stops)
    texts = {
        name: [(show.count if name.endswith(("positive", "negative")) else show.percent)(v) for v in values[places]]
        for name, values in vars(cuts).items()
    }
    return {"start": stops.index(own), "texts": {"threshold": [f"{stop:g}" for stop in stops], **texts}}


def _plain(value: object) -> object:
    """All text that enters the page is printable and of bounded length; the template then escapes it."""
    return clip(printable(value), SENTENCE) if type(value) is str else value


def _whole(text: str) -> Markup:
    """All of a command or formula, or none: one that was cut short might run, and give another model."""
    return Markup.escape(printable(text) if len(text) <= COMMAND else "(too long to show here; --json has it)")


@cache
def _template() -> jinja2.Template:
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
        "plotly": Path(plotly.origin).parent / "package_data" / "plotly.min.js",
        "script": _PAGE / "report.js",
        "style": _PAGE / "report.css",
    }
    environment.globals |= {name: Markup(path.read_text(encoding="utf-8")) for name, path in files.items()}
    environment.globals |= {"verdict": verdict, "show": show, "parts": tables.PARTS, "version": __version__}
    environment.filters |= {"argument": argument, "cell": lambda text: clip(text, CELL), "whole": _whole}
    return environment.get_template("report.html")
