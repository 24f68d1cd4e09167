"""What each command does, given its parsed arguments."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import leastwise as lw
from leastwise.cli.console import json_text, say, show, warn, working
from leastwise.errors import LeastwiseError
from leastwise.files import refuse_overwrite, replacing, require_page, resolved
from leastwise.language import N_, _, ngettext

DEMO_TABLE = Path("leastwise-demo.csv")
DEMO_REPORT = Path("leastwise-demo.html")
REPORT_WRITTEN = N_("Report written to {path}")
_MODEL_WRITTEN = N_("Model written to {path}")


def analyze(data: list[str], report: str | None, save: str | None, json: bool, verbose: bool, **options: Any) -> None:
    out_of_fold = options.pop("out_of_fold")
    out = options.pop("out")
    check_outputs([report, save, out, out_of_fold], data)
    require_page(report or "")
    with working() as progress:
        analysis = lw.analyze(data, progress=progress, out=out, **options)
    if save:
        analysis.model.save(save)
    if report:
        analysis.report(report)
    if out_of_fold:
        from leastwise.io.write import writing

        with writing(out_of_fold) as write:
            write(analysis.out_of_fold())
    written = {
        _MODEL_WRITTEN: save,
        REPORT_WRITTEN: report,
        N_("Predictions written to {path}"): out,
        N_("Out-of-fold predictions written to {path}"): out_of_fold,
    }
    show(analysis, json, verbose, written)


def fit(data: list[str], save: str | None, json: bool, verbose: bool, **options: Any) -> None:
    check_outputs([save], data)
    with working() as progress:
        model = lw.fit(data, progress=progress, **options)
    if save:
        model.save(save)
    show(model, json, verbose, {_MODEL_WRITTEN: save})


def predict(model: str, data: list[str], out: str | None, explain: bool, reasons: int | None, **options: Any) -> None:
    check_outputs([out], [model, *data], parts=bool(options["scheduler"]))
    # A progress line would be mixed into rows that go to the same terminal.
    with working(shown=bool(out) or not sys.stdout.isatty()) as progress:
        loaded = lw.load(model)
        if reasons is None:
            rows = loaded.predict_to(data, out or sys.stdout.buffer, explain=explain, progress=progress, **options)
        elif explain | options.pop("residuals") | any(options.pop(name) for name in ("threshold", "level")):
            problem = _("--reasons writes a table of its own, without --explain, --residuals, --threshold or --level.")
            raise LeastwiseError(problem, _("Ask for those in a second run."))
        else:
            rows = loaded.reasons_to(data, out or sys.stdout.buffer, reasons, progress=progress, **options)
    sys.stdout.flush()
    if out:
        warn(ngettext("Wrote {count} row to {path}", "Wrote {count} rows to {path}", rows, path=out))


def evaluate(model: str, data: list[str], json: bool, **options: Any) -> None:
    from leastwise.report.terminal import scores_text

    with working() as progress:
        loaded = lw.load(model)
        scores = loaded.evaluate(data, progress=progress, **options)
    say(json_text(scores) if json else scores_text(scores, loaded.fitted.account))


def app(file: str | None, port: int | None, no_browser: bool) -> None:
    from leastwise.app.server import serve

    def announce(address: str) -> None:
        say(_("leastwise is open at {address}", address=address) + "\n" + _("Ctrl-C ends it."))

    serve(file, port or 0, not no_browser, announce)


def demo() -> None:
    from leastwise.demo import used_cars
    from leastwise.report.html import is_report

    table = used_cars().write_csv().encode()
    _refuse_other_file(DEMO_TABLE, lambda path: path.read_bytes() == table)
    _refuse_other_file(DEMO_REPORT, is_report)
    report = N_("Report written to {path} (in place of the earlier report)") if DEMO_REPORT.exists() else REPORT_WRITTEN
    with replacing(DEMO_TABLE) as scratch:
        scratch.write_bytes(table)
    analysis = lw.analyze(str(DEMO_TABLE), target="Price")
    analysis.report(DEMO_REPORT)
    say(_("The data is synthetic: seeded code made up these used cars.") + "\n")
    show(analysis, False, False, {N_("Table written to {path}"): str(DEMO_TABLE), report: str(DEMO_REPORT)})


def _refuse_other_file(path: Path, ours: Callable[[Path], bool]) -> None:
    if path.exists() and not (path.is_file() and ours(path)):
        problem = _("The demo would replace {path}, a different file.", path=path)
        raise LeastwiseError(problem, _("Move it, or use another folder."))


def check_outputs(outputs: Sequence[str | None], inputs: Sequence[str], parts: bool = False) -> None:
    """Refuse, before the work, a path that would lose a file or cannot be written. `parts` allows a folder."""
    taken = [path for name in inputs for path in _files(name)] if any(outputs) else []
    for output in outputs:
        if output is None:
            continue
        refuse_overwrite(output, taken)
        path = resolved(output)
        if not path.parent.is_dir():
            problem = _("Cannot write {path}: its folder does not exist.", path=output)
            raise LeastwiseError(problem, _("Create the folder first."))
        if path.is_dir() and not parts:
            problem = _("Cannot write {path}: it is a folder.", path=output or ".")
            raise LeastwiseError(problem, _("Give the name of a file."))
        taken.append(str(path))


def _files(name: str) -> list[str]:
    """The paths that reading `name` would touch, as the reader itself finds them."""
    from leastwise.io.finding import find_paths
    from leastwise.io.formats.databases import database_of

    database = database_of(name)
    path = database[1] if database else "/dev/stdin" if name == "-" else os.path.expanduser(name)
    return [path, *find_paths(path)]
