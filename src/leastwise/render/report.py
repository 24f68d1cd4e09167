"""The report: one HTML file that needs no network, and whose size does not grow with the table."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from leastwise import __version__
from leastwise.explain.whatif import WhatIf
from leastwise.render import formats as show
from leastwise.render import series, tables, verdict
from leastwise.render.figures import charts
from leastwise.render.tables import Table
from leastwise.render.text import clip, printable
from leastwise.results import Analyzed
from leastwise.wording import argument, listed

ROWS, SHORT_ROWS, NAME, CELL, SENTENCE = 400, 60, 80, 300, 1_200
_PAGE = Path(__file__).with_name("page")
_MARK = b'<meta name="generator" content="leastwise'


def report_html(analyzed: Analyzed) -> str:
    account, what_if = analyzed.fitted.account, WhatIf(analyzed)
    drawn = charts(analyzed, what_if)
    inputs = what_if.main_inputs()
    held = [f"{name} {column.labels[0]}" for name, column in what_if.typical.items() if name not in inputs]
    data = {
        "figures": [chart.figure for chart in drawn.values()],
        "whatIf": _named(what_if.panel(inputs)),
        "thresholds": _thresholds(analyzed),
    }
    return _template().render(
        account=account,
        analyzed=analyzed,
        charts={name: (index, chart) for index, (name, chart) in enumerate(drawn.items())},
        tables=_tables(analyzed),
        held=listed(held, 12),
        data=data,
        json=Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c")),
    )


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(500)


def _tables(analyzed: Analyzed) -> dict[str, Table]:
    account = analyzed.fitted.account
    made = {
        "main_scores": tables.main_scores(account),
        "scores": tables.all_scores(tables.scored(account.metrics)),
        "effects": tables.effects(analyzed, SHORT_ROWS),
        "robust": tables.robust(analyzed).first(SHORT_ROWS),
        "correlations": tables.correlations(analyzed, SHORT_ROWS),
        "columns": tables.columns(account).first(ROWS),
        "coefficients": tables.coefficients(account, ROWS),
        "terms": tables.terms(account, analyzed.importance).first(ROWS),
    }
    if (selection := account.selection) and selection.steps:
        made["steps"] = tables.steps(selection).first(SHORT_ROWS)
        made["compared_scores"] = tables.compared_scores(selection)
        made["compared"] = tables.compared(selection, ROWS // 2)
    return made


def _named(panel: dict[str, Any] | None) -> dict[str, Any] | None:
    """The panel with names that are fit to show."""
    for part in (*panel["inputs"], *panel["terms"]) if panel else ():
        part["name"] = clip(printable(part["name"]), NAME)
        if "labels" in part:
            part["labels"] = [clip(printable(text), NAME) for text in part["labels"]]
    return panel


def _thresholds(analyzed: Analyzed) -> dict[str, Any] | None:
    """For the slider: the text of each figure at each threshold."""
    if analyzed.ranking is None:
        return None
    own = analyzed.fitted.estimates.threshold
    stops = sorted({step / 100 for step in range(101)} | {own})
    cuts, places = series.cuts(analyzed.ranking), analyzed.ranking.lower.searchsorted(stops)
    texts = {
        name: [(show.count if name.endswith(("positive", "negative")) else show.percent)(v) for v in values[places]]
        for name, values in vars(cuts).items()
    }
    return {"start": stops.index(own), "texts": {"threshold": [f"{stop:g}" for stop in stops], **texts}}


def _plain(value: Any) -> Any:
    """All text that enters the page is printable and of bounded length; the template then escapes it."""
    return clip(printable(value), SENTENCE) if type(value) is str else value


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
    environment.filters |= {
        "argument": argument,
        "cell": lambda text: clip(text, CELL),
        # A command or formula that was cut short would run, and give another model.
        "whole": lambda text: Markup.escape(printable(text)),
    }
    return environment.get_template("report.html")
