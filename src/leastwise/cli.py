"""The command: its arguments, its exit status, and all that the product prints."""

import codecs
import glob
import importlib
import inspect
import io
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import leastwise as lw
from leastwise.errors import LeastwiseError
from leastwise.files import refuse_overwrite, replacing
from leastwise.render.text import clip, printable

if TYPE_CHECKING:
    from leastwise.schema import Progress

FAILED, REFUSED, INTERRUPTED = 1, 2, 130
QUIET_SECONDS = 1.0
DEMO_TABLE, DEMO_REPORT = Path("leastwise-demo.csv"), Path("leastwise-demo.html")
Texts = list[str]

# Type, placeholder and help of each option that goes to the library, which holds the defaults and checks the values.
OPTIONS: dict[str, dict[str, tuple[Any, str, str]]] = {
    "Columns": {
        "target": (str, "COL", "The column to explain."),
        "formula": (str, "TEXT", "The model in R's notation, such as 'log(Price) ~ . + Age:Power'."),
        "features": (Texts, "COLS", "Use exactly these columns. Lists take commas, or repeat the option."),
        "drop": (Texts, "COLS", "Leave these columns out."),
        "keep": (Texts, "COLS", "Protect these columns from automatic choice and from selection."),
        "categorical": (Texts, "COLS", "Read these number columns as categories."),
    },
    "Values": {
        "map": (Texts, "COL=CODES", "Give a column's values numbers: 'Gender=Female:0,Male:1'. Repeats."),
        "reference": (Texts, "COL=LEVEL", "The level that the others are compared with. Repeats."),
        "na": (Texts, "TEXT", "Text that means missing; COL=TEXT for one column only. Repeats."),
        "missing": (str, "RULE", "For missing values: auto (default), drop, impute or error."),
    },
    "File (found from the file unless given)": {
        "format": (str, "NAME", "csv, tsv, parquet, arrow, json, jsonl, xlsx, xls or ods."),
        "sep": (str, "CHAR", "The character between fields."),
        "decimal": (str, "CHAR", "The decimal mark: a point or a comma."),
        "encoding": (str, "NAME", "Such as utf-8, cp1252 or gbk."),
        "header_row": (int, "N", "The line that holds the column names, counting from 1."),
        "sheet": (str, "NAME", "The sheet of a workbook."),
        "date_format": (str, "FORMAT", "Such as %d/%m/%Y."),
    },
    "Rows": {
        "train_rows": (int, "N", "Train on the first N usable rows and test on the rest."),
        "test_size": (float, "SHARE", "Hold out this share of the rows, drawn at random."),
        "seed": (int, "N", "For the held-out rows, folds and samples (default 0)."),
        "folds": (int, "N", "Folds of cross-validation (default 5)."),
    },
    "Model": {
        "family": (str, "NAME", "auto (default), linear or logistic."),
        "positive": (str, "LEVEL", "The class to model, against all the others."),
        "threshold": (float, "P", "The probability at which that class is predicted (default 0.5)."),
        "weights": (str, "COL", "A column of precision weights."),
        "counts": (str, "COL", "A column that says how many times each row occurred."),
        "penalty": (str, "NAME", "ridge, lasso or elastic-net."),
        "strength": (float, "X", "The penalty's strength (default: chosen by cross-validation)."),
        "l1_ratio": (float, "SHARE", "The lasso's share of an elastic net (default 0.5)."),
    },
    "Inference": {
        "se": (str, "KIND", "Standard errors: classical (default), hc0, hc1, hc2 or hc3."),
        "cluster": (str, "COL", "Cluster the standard errors by this column."),
        "level": (float, "P", "The coverage of intervals (default 0.95)."),
    },
    "Selection": {
        "select": (bool, "", "Adopt the simplified model."),
        "max_vif": (float, "X", "Drop terms while a VIF is above this (default 10)."),
        "alpha": (float, "P", "The significance that a term needs to stay (default 0.05)."),
        "criterion": (str, "NAME", "Drop terms by p (default), aic or bic."),
    },
    "Scale": {
        "scheduler": (str, "ADDRESS", "Run on the Dask cluster at this address, or on a 'local' one."),
        "batch_rows": (int, "N", "Rows to read at a time."),
    },
}
_SHORT = {"target": ["-t"], "formula": ["-f"]}
_READING = [name for panel in OPTIONS if panel.startswith(("File", "Scale")) for name in OPTIONS[panel]]
_FITTING = [name for panel in OPTIONS.values() for name in panel]


def _output(flag: str, description: str, metavar: str | None = None) -> Any:
    return typer.Option(flag, help=description, metavar=metavar, rich_help_panel="Output")


Data = Annotated[Texts, typer.Argument(metavar="DATA", help="Files, folders or globs, or - for standard input.")]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file that --save wrote.")]
Save = Annotated[str | None, _output("--save", "Save the model as JSON, for predict and evaluate.", "FILE")]
Report = Annotated[str | None, _output("--report", "Write the report: one HTML file that works offline.", "FILE")]
Out = Annotated[str | None, _output("--out", "Write CSV, Parquet or .xlsx here, not to standard output.", "FILE")]
Explain = Annotated[bool, _output("--explain", "Add a baseline and each term's contribution.")]
Json = Annotated[bool, _output("--json", "Print every figure as JSON, and nothing else.")]
Verbose = Annotated[bool, _output("--verbose", "Print the long tables too.")]

app = typer.Typer(add_completion=False, no_args_is_help=True, context_settings={"help_option_names": ["-h", "--help"]})


def _parameters(names: Sequence[str]) -> Iterator[inspect.Parameter]:
    for panel, options in OPTIONS.items():
        for name, (kind, metavar, description) in options.items():
            if name in names:
                flags = ["--" + name.replace("_", "-"), *_SHORT.get(name, [])]
                option = typer.Option(*flags, metavar=metavar or None, help=description, rich_help_panel=panel)
                annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
                yield inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _command(*names: str) -> Callable[[Any], Any]:
    """Register a command whose `**options` are those named."""

    def register(function: Any) -> Any:
        own = [part for part in inspect.signature(function).parameters.values() if part.kind != part.VAR_KEYWORD]
        function.__signature__ = inspect.Signature([*own, *_parameters(names)])
        return app.command()(function)

    return register


def _version(wanted: bool) -> None:
    if wanted:
        _say(f"leastwise {lw.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Linear and logistic models that you can trust and explain.

    Start with: leastwise analyze FILE -t COLUMN --report report.html
    """


@_command(*_FITTING)
def analyze(
    data: Data,
    report: Report = None,
    save: Save = None,
    as_json: Json = False,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Fit a model, check it, explain it and say what would improve it."""
    _check_outputs([report, save], data)
    with _working() as progress:
        analysis = lw.analyze(data, progress=progress, **options)
    if save:
        analysis.model.save(save)
    if report:
        analysis.report(report)
    _show(analysis, as_json, verbose, {"Model": save, "Report": report})


@_command(*_FITTING)
def fit(data: Data, save: Save = None, as_json: Json = False, verbose: Verbose = False, **options: Any) -> None:
    """Fit a model and print its coefficients and tests, as quickly as possible."""
    _check_outputs([save], data)
    with _working() as progress:
        model = lw.fit(data, progress=progress, **options)
    if save:
        model.save(save)
    _show(model, as_json, verbose, {"Model": save})


@_command("level", *_READING)
def predict(model: ModelFile, data: Data, out: Out = None, explain: Explain = False, **options: Any) -> None:
    """Write new rows with a saved model's predictions and intervals beside them."""
    _check_outputs([out], [model, *data], parts=bool(options["scheduler"]))
    # A progress line would be mixed into rows that go to the same terminal.
    with _working(shown=bool(out) or not sys.stdout.isatty()) as progress:
        rows = lw.load(model).predict_to(data, out or sys.stdout.buffer, explain=explain, progress=progress, **options)
    sys.stdout.flush()
    if out:
        _warn(f"Wrote {rows:,} {'row' if rows == 1 else 'rows'} to {out}")


@_command(*_READING)
def evaluate(model: ModelFile, data: Data, as_json: Json = False, **options: Any) -> None:
    """Score a saved model on new rows that include the target."""
    from leastwise.render.terminal import scores_text

    with _working() as progress:
        loaded = lw.load(model)
        scores = loaded.evaluate(data, progress=progress, **options)
    _say(_json(scores) if as_json else scores_text(scores, loaded.fitted.account))


@_command()
def demo() -> None:
    """Analyze a synthetic table of used cars, and write it and its report in this folder."""
    from leastwise.demo import used_cars
    from leastwise.render.report import is_report

    table = used_cars().write_csv().encode()
    _refuse_other_file(DEMO_TABLE, lambda path: path.read_bytes() == table)
    _refuse_other_file(DEMO_REPORT, is_report)
    report = f"{DEMO_REPORT} (in place of the earlier report)" if DEMO_REPORT.exists() else str(DEMO_REPORT)
    with replacing(DEMO_TABLE) as scratch:
        scratch.write_bytes(table)
    analysis = lw.analyze(str(DEMO_TABLE), target="Price")
    analysis.report(DEMO_REPORT)
    _say("The data is synthetic: seeded code made up these used cars.\n")
    _show(analysis, False, False, {"Table": str(DEMO_TABLE), "Report": report})


def _refuse_other_file(path: Path, ours: Callable[[Path], bool]) -> None:
    if path.exists() and not (path.is_file() and ours(path)):
        raise LeastwiseError(f"The demo would replace {path}, a different file.", "Move it, or use another folder.")


def _check_outputs(outputs: Sequence[str | None], inputs: Sequence[str], parts: bool = False) -> None:
    """Refuse, before the work, a path that would lose a file or cannot be written. `parts` allows a folder."""
    taken = [path for name in inputs for path in _files(name)] if any(outputs) else []
    for output in outputs:
        if output is None:
            continue
        refuse_overwrite(output, taken)
        path = Path(os.path.realpath(os.path.expanduser(output)))
        if not path.parent.is_dir():
            raise LeastwiseError(f"Cannot write {output}: its folder does not exist.", "Create the folder first.")
        if path.is_dir() and not parts:
            raise LeastwiseError(f"Cannot write {output or '.'}: it is a folder.", "Give the name of a file.")
        taken.append(str(path))


def _files(name: str) -> list[str]:
    path = "/dev/stdin" if name == "-" else os.path.expanduser(name)
    if os.path.isdir(path):
        return [path, *(entry.path for entry in os.scandir(path))]
    return [path] if os.path.exists(path) else [path, *glob.glob(path, recursive=True)]


def _show(result: "lw.Model | lw.Analysis", as_json: bool, verbose: bool, written: dict[str, str | None]) -> None:
    if as_json:
        return _say(_json(result.to_dict()))
    color = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    files = "".join(f"\n{what} written to {printable(path)}" for what, path in written.items() if path)
    _say(result.summary(verbose=verbose, color=color) + (files and "\n" + files))


def _json(content: dict[str, Any]) -> str:
    import json

    import msgspec

    # ASCII survives any encoding of standard output; json's own indenting is slow on a wide table's correlations.
    return msgspec.json.format(json.dumps(content, allow_nan=False))


def _say(text: str) -> None:
    sys.stdout.write(text + "\n")
    sys.stdout.flush()


def _warn(*lines: str) -> None:
    sys.stderr.write("".join(printable(line) + "\n" for line in lines if line))


def _working(shown: bool = True) -> AbstractContextManager["Callable[[Progress], None] | None"]:
    """Get ready for work that may be long, and give its progress callback if anyone can see it."""
    # Importing polars installs a handler under which Ctrl-C no longer ends a wait for standard input.
    importlib.import_module("polars")
    if hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)
    return _progress() if shown and sys.stderr.isatty() else nullcontext()


@contextmanager
def _progress() -> Iterator["Callable[[Progress], None]"]:
    """A callback that keeps one line of a terminal up to date once the work has proved long, and then clears it."""
    due = first = time.monotonic() + QUIET_SECONDS

    def show(progress: "Progress") -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + 0.1
            share = "" if progress.share is None else f", {progress.share:.0%}"
            left = "" if progress.seconds_left is None else f", {progress.seconds_left:,.0f} s left"
            _redraw(f"{progress.stage}: {progress.rows:,} rows{share}{left}")

    try:
        yield show
    finally:
        if due != first:
            _redraw("")


def _redraw(line: str) -> None:
    sys.stderr.write(f"\r{clip(printable(line), 70):<70}\r")
    sys.stderr.flush()


def _respell(error: Any) -> tuple[str, int]:
    """What to write for a character that the output's encoding lacks."""
    character = error.object[error.start]
    return {"²": "2", "█": "#", "…": "~"}.get(character) or ascii(character)[1:-1], error.start + 1


@contextmanager
def _terminable() -> Iterator[None]:
    """Make SIGTERM unwind as Ctrl-C does, so that scratch files and workers are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status: 2 for bad input, 130 if interrupted, 1 for any other failure."""
    codecs.register_error("leastwise", _respell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="leastwise")
    try:
        with _terminable():
            typer.main.get_command(app).main(argv, prog_name="leastwise")
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except LeastwiseError as error:
        _warn(f"Error: {error.problem}", error.hint)
        return REFUSED
    # A panic in polars is not an Exception.
    except BaseException as error:
        if os.environ.get("LEASTWISE_TRACEBACK"):
            raise
        _warn(*_failure(error))
        return FAILED
    return 0


def _failure(error: BaseException) -> list[str]:
    if isinstance(error, MemoryError):
        return ["Error: there is not enough memory.", "Use fewer columns or levels, or a smaller --batch-rows."]
    if isinstance(error, OSError):
        return [f"Error: {error}"]
    return [
        f"Error: leastwise itself failed ({type(error).__name__}: {error}).",
        "Please report it. Set LEASTWISE_TRACEBACK=1 to see where it happened.",
    ]
