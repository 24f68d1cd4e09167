"""What the worker process does for the page. Each job calls the library, and returns plain data."""

import os
import pickle
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl
from msgspec.structs import replace

import leastwise as lw
from leastwise.app.preview import LISTED_LEVELS, parts_of, preview
from leastwise.app.settings import READING, Settings, keywords
from leastwise.demo import used_cars
from leastwise.inference.reasons import OTHERS
from leastwise.language import Message, _
from leastwise.recipe.recipe import spoken
from leastwise.records import to_builtins
from leastwise.report import formats, trust
from leastwise.report.html import templates

PREDICTED_ROWS = 50
REASONS = 3
# A file, or the cells that were typed by their column.
NewRows = str | dict[str, list]


def get_ready() -> None:
    """Load what a first analysis would otherwise wait for."""
    import leastwise.api
    import leastwise.pipeline.analyze  # noqa: F401

    templates().get_template("report.html")


def demo(path: str, progress: Any) -> None:
    used_cars().write_csv(path)


def parts(path: str, progress: Any) -> dict[str, list[str]]:
    return parts_of(path)


def read(path: str, settings: Settings, progress: Any) -> dict[str, Any]:
    return preview(path, progress=progress, **keywords(settings, (*READING, "na", "notation")))


def analyze(path: str, settings: Settings, folder: Path, progress: Any) -> dict[str, Any]:
    """Write the report and the model to the folder, and return what the page shows beside them."""
    analysis = lw.analyze(path, progress=progress, **keywords(settings))
    analysis.model.save(folder / "model.json")
    with (folder / "analysis.pickle").open("wb") as file:
        _Retelling(file).dump(replace(analysis.analyzed, out_of_fold=None))
    arguments = [repr(os.path.basename(path)), *(f"{name}={value!r}" for name, value in keywords(settings).items())]
    python = [
        "import leastwise as lw\n",
        f"analysis = lw.analyze({', '.join(arguments)})",
        "analysis.report('report.html')",
    ]
    command = analysis.analyzed.command.replace(os.path.join(os.path.dirname(path), ""), "", 1)
    return _told(analysis, folder) | {"command": command, "python": "\n".join(python)}


def retell(folder: Path, progress: Any) -> dict[str, Any]:
    """Write an earlier run's report again in the current language, with no new fit. Only `analyze` wrote its file."""
    return _told(lw.Analysis(pickle.loads((folder / "analysis.pickle").read_bytes())), folder)


class _Retelling(pickle.Pickler):
    """Keeps each message as its template, so that it comes back in the language that is then current."""

    def reducer_override(self, value: object) -> Any:
        return (Message, (value.template, value.places)) if isinstance(value, Message) else NotImplemented


def _told(analysis: lw.Analysis, folder: Path) -> dict[str, Any]:
    analysis.report(folder / "report.html")
    return _described(analysis.model) | {
        "scores": trust.error_size(analysis.analyzed).figures,
        "verdict": trust.judgement(analysis.analyzed).title,
        "findings": to_builtins(analysis.findings),
    }


def open_model(path: Path, progress: Any) -> dict[str, Any]:
    return _described(lw.load(path))


def predict(folder: Path, rows: NewRows, settings: Settings, out: Path, progress: Any) -> dict[str, Any]:
    """Predict a file or typed rows. The first rows are returned as text, each with its reasons."""
    model = _model(folder)
    count = model.predict_to(_data(rows), out, progress=progress, **keywords(settings, READING))
    first = pl.read_parquet(out, n_rows=PREDICTED_ROWS, glob=False)
    inputs = first.select(first.columns[: first.columns.index("prediction")])
    reasons = _first_reasons(model, _data(rows), keywords(settings, READING))
    shown = [_prediction(row, reasons[at]) for at, row in enumerate(first.drop(inputs.columns).to_dicts())]
    return {
        "count": count,
        "names": inputs.columns,
        "level": formats.coverage(model._level(None)),
        "rows": [row | {"cells": cells} for row, cells in zip(shown, inputs.rows())],
    }


def export(folder: Path, out: Path, dialect: str, progress: Any) -> None:
    _model(folder).export(out, dialect=dialect)


def paper(folder: Path, out: Path, progress: Any) -> None:
    lw.table(_model(folder)).save(out)


def write_predictions(folder: Path, rows: NewRows, settings: Settings, out: Path, progress: Any) -> None:
    _model(folder).predict_to(_data(rows), out, progress=progress, **keywords(settings, READING))


def _data(rows: NewRows) -> str | pl.DataFrame:
    return rows if isinstance(rows, str) else pl.DataFrame(rows, schema=dict.fromkeys(rows, pl.String))


def _model(folder: Path) -> Any:
    return lw.load(folder / "model.json")


def _described(model: lw.Model | lw.Models) -> dict[str, Any]:
    """The model's target and columns, and the inputs that a new row needs, each with its levels."""
    predictor = model._predictor
    account = predictor.fitted.account
    levels = {rule.column: getattr(rule, "levels", ()) for rule in predictor.fitted.recipe.rules.values()}
    by = [model._fits.comparison.division.column] if isinstance(model, lw.Models) else []
    return {
        "target": account.target,
        "positive": account.positive,
        "columns": {column.column: to_builtins(column) for column in account.columns},
        "inputs": {name: list(levels.get(name, ()))[:LISTED_LEVELS] for name in [*by, *predictor.readings]},
    }


def _first_reasons(model: lw.Model, data: object, reading: dict[str, Any]) -> dict[int, list[dict[str, Any]]]:
    """The reasons of the rows that are shown. The rest of a long file is not read."""
    found = defaultdict(list)
    for frame in model._reasons(data, REASONS, reading | {"batch_rows": PREDICTED_ROWS}):
        for reason in frame.to_dicts():
            found[reason["row"]].append(reason)
        if len(found) >= PREDICTED_ROWS:
            break
    return found


def _prediction(row: dict[str, Any], reasons: list[dict[str, Any]]) -> dict[str, Any]:
    """One row's figures as text. The interval is the prediction's where there is one, and else that of its mean."""
    chances = {name.partition(":")[2]: value for name, value in row.items() if name.startswith("probability")}
    ends = [row.get(end) for end in ("lower", "upper")]
    if None in ends:
        ends = [row.get(end) for end in ("mean_lower", "mean_upper")]
    show = formats.percent if chances else formats.figure
    prediction = row["prediction"]
    # Where the reasons that are named are all that there are, only rounding is left for the others.
    reasons = [each for each in reasons if each["change"]]
    noise = 1e-9 * sum(abs(each["change"]) for each in reasons)
    return {
        "prediction": None if prediction is None else str(prediction) if chances else show(prediction),
        "chances": {name: show(chance) for name, chance in chances.items()},
        "interval": [] if None in ends else [show(end) for end in ends],
        "note": row["note"],
        "reasons": [_reason(each, show) for each in reasons if abs(each["change"]) > noise],
    }


def _reason(reason: dict[str, Any], show: Callable[[float], str]) -> dict[str, Any]:
    about = _("(all others)") if reason["columns"] == OTHERS else reason["columns"]
    if reason["value"]:
        about = _("{column}: {value}", column=about, value=spoken(reason["value"]))
    return {"change": reason["change"], "size": show(abs(reason["change"])), "about": about}
