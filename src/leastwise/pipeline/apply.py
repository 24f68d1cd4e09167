"""A model on new rows: opening them, and `predict` in one pass."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.files import refuse_overwrite
from leastwise.inference.reasons import listed_reasons
from leastwise.io.forks import watched
from leastwise.io.table import Chunk, Projection, Table, name_place
from leastwise.io.write import plan_output, separator_of, writing
from leastwise.language import N_, _
from leastwise.model.answers import Unknown
from leastwise.model.predict import Matched, Predictor
from leastwise.names import match_column
from leastwise.options import RunOptions
from leastwise.passes.runner import Runner
from leastwise.passes.start import running
from leastwise.passes.threads import Threads
from leastwise.prepare.panel.lags import with_lags
from leastwise.prepare.survey.replay import replayed
from leastwise.prepare.survey.scan import wanted_for
from leastwise.recipe.filter import Key
from leastwise.records import Record
from leastwise.values.kinds import ValueCounts
from leastwise.values.reading import Reading, is_text

if TYPE_CHECKING:
    from leastwise.passes.cluster import Cluster

_STAGE = N_("predicting")


class _Prediction(Record, frozen=True):
    """Predicts the chunks of one table. It may travel to a Dask worker, so it does not hold the table."""

    predictor: Predictor
    matched: Matched
    level: float
    explain: bool

    def __call__(self, chunk: Chunk, key: Key) -> pl.DataFrame:
        return self.predictor.predict(chunk, self.matched, self.level, explain=self.explain)

    def beside(self, chunk: Chunk, key: Key) -> pl.DataFrame:
        """The input's columns, and then the predictions."""
        frame = self(chunk, key)
        inputs = []
        taken = {*frame.columns, *chunk.columns}
        for name, cells in chunk.columns.items():
            # Predicting on earlier output must not lose its columns.
            clashes = name in frame.columns
            while clashes and name in taken:
                name = f"input_{name}"
            inputs.append(pl.Series(name, cells, nan_to_null=isinstance(cells, np.ndarray)))
        return pl.DataFrame([*inputs, *frame.get_columns()])


def predict(predictor: Predictor, data: Any, options: RunOptions, level: float, *, explain: bool) -> pl.DataFrame:
    if options.scheduler is not None or options.client is not None:
        raise LeastwiseError(
            _("Rows do not travel back from a cluster."), _("Use predict_to, which writes them in parts.")
        )
    return watched(lambda: pl.concat(_frames(predictor, data, options, level, explain=explain)))


def reasons(predictor: Predictor, data: Any, options: RunOptions) -> Iterator[pl.DataFrame]:
    """The lines of a predictor that gives reasons, batch by batch."""
    if options.scheduler is not None or options.client is not None:
        raise LeastwiseError(_("Reasons are not worked out on a cluster."), _("Leave out --scheduler."))
    first = 0
    for frame in _frames(predictor, data, options, predictor.fitted.account.inference.level):
        yield listed_reasons(frame, first)
        first += frame.height


def beside(predictor: Predictor, data: Any, options: RunOptions, level: float) -> pl.DataFrame:
    """What `predict_to` writes, as one frame."""
    return pl.concat(_frames(predictor, data, options, level, with_inputs=True), how="vertical_relaxed")


def _frames(
    predictor: Predictor,
    data: object,
    options: RunOptions,
    level: float,
    *,
    explain: bool = False,
    with_inputs: bool = False,
) -> Iterator[pl.DataFrame]:
    runner = Threads(options)
    table = opened(runner, data, predictor, options)
    matched = predictor.match(table, options, weighing_in(table, predictor.fitted.recipe.weights))
    prediction = _Prediction(predictor, matched, level, explain)
    if with_inputs:
        return runner.stream(_STAGE, table, Projection(tuple(table.head)), prediction.beside)
    return runner.stream(_STAGE, table, wanted_by(table, matched), prediction)


def predict_to(predictor: Predictor, data: Any, out: Any, options: RunOptions, level: float, *, explain: bool) -> int:
    """Write the input's columns and the predictions to a path or a binary stream, and count the rows."""
    path, stream = (out, None) if isinstance(out, str | os.PathLike) else (None, out)
    with running(options) as runner:
        table = opened(runner, data, predictor, options)
        if stream is None:
            refuse_overwrite(out, table.paths)
        matched = predictor.match(table, options, weighing_in(table, predictor.fitted.recipe.weights))
        function = _Prediction(predictor, matched, level, explain).beside
        wanted = Projection(tuple(table.head))
        if not isinstance(runner, Threads):
            return cast("Cluster", runner).write_parts(table, wanted, function, out)
        rows = 0
        marks = {name: r.style.decimal if r.kind == "number" else None for name, r in matched.values()}
        numbers = {} if stream else plan_output(out, table, marks)
        if sep := separator_of(path):
            wanted = replace(wanted_by(table, matched), columns=wanted.columns, rewritten=sep)
        frames = runner.stream(_STAGE, table, wanted, function)
        with writing(path, stream, numbers) as write, closing(frames):
            for frame in frames:
                write(frame)
                rows += frame.height
        return rows


def without_target(predictor: Predictor, table: Table, options: RunOptions, most: int) -> list[Unknown]:
    """The predictions for the first rows of the model's own table whose target is blank."""
    recipe = predictor.fitted.recipe
    matched = predictor.match(table, options, recipe.target.inputs | weighing_in(table, recipe.weights))

    def predicted(chunk: Chunk, key: Key) -> list[Unknown]:
        targets = recipe.target.values(replayed(chunk, matched, recipe).columns[recipe.target.column])
        if not len(blank := np.flatnonzero(np.isnan(targets))):
            return []
        frame = predictor.predict(chunk.take(blank), matched, predictor.fitted.account.inference.level, explain=False)
        first = frame["prediction"].is_not_null().arg_true().head(most)
        return [
            Unknown(name_place(chunk.origin, chunk.places, at), *map(row.get, Unknown.__struct_fields__[1:]))  # type: ignore[arg-type]
            for at, row in zip(blank[first.to_numpy()].tolist(), frame[first].iter_rows(named=True))
        ]

    with closing(Threads(options).stream(_STAGE, table, wanted_by(table, matched), predicted)) as found:
        return list(islice(chain.from_iterable(found), most))


def opened(runner: Runner, data: object, predictor: Predictor, options: RunOptions) -> Table:
    """New rows, read as the model's own were. The table that it was fitted to may still be open."""
    if isinstance(data, Table):
        return data
    fitted = predictor.fitted
    table = runner.open(data, " ".join([*predictor.readings, *fitted.recipe.target.inputs]))
    table.na_is_text = fitted.account.source.get("na") == "text"
    return with_lags(runner, table, fitted.recipe.lags, options)


def weighing_in(table: Table, *roles: tuple[str, Reading] | None) -> dict[str, Reading]:
    """Those of a recipe's columns of weights and counts that the new table has."""
    return {name: reading for name, reading in filter(None, roles) if match_column(name, table.head)}


def wanted_by(table: Table, matched: Matched, as_text: Iterable[str] = ()) -> Projection:
    readings = dict(matched.values()) or {next(iter(table.head)): Reading("category")}
    if "sep" not in table.details:
        return Projection(tuple(readings))
    head = {name: ValueCounts.of(table.head[name]) for name in readings if is_text(table.head[name])}
    return wanted_for(readings, head, set(as_text))
