"""A question about new rows, in one pass."""

from collections.abc import Callable, Iterable, Mapping

import polars as pl

from leastwise.formula.spelling import columns_of
from leastwise.formula.statements import parse_condition
from leastwise.inference.margins.asking import Asking, By
from leastwise.inference.margins.questions import Question
from leastwise.io.table import Projection, Table
from leastwise.language import N_
from leastwise.model.predict import Matched, Predictor
from leastwise.names import find_columns
from leastwise.options import AskOptions
from leastwise.passes.start import running
from leastwise.pipeline.apply import opened, wanted_by, weighing_in
from leastwise.prepare.survey.replay import as_labels, natural_readings
from leastwise.values.reading import Derived, Reading

# A question may look at the first rows, under the names that the model has for its columns.
Posed = Callable[[Mapping[str, pl.Series]], Question]


def ask(predictor: Predictor, data: object, pose: Posed, options: AskOptions) -> pl.DataFrame:
    recipe = predictor.fitted.recipe
    with running(options) as runner:
        table = opened(runner, data, predictor, options)
        weighing = weighing_in(table, recipe.weights, recipe.counts)
        matched = predictor.match(table, options, weighing)
        question = pose({column: table.head[name] for column, (name, _) in matched.items()})
        by, where, wanted = grouping_of(table, matched, weighing, options)
        asking = Asking(question, matched, by, where)
        level = options.level or predictor.fitted.account.inference.level
        return asking.table(runner.load(N_("averaging"), table, wanted, asking), level)


def grouping_of(
    table: Table, matched: Matched, weighing: Iterable[str], options: AskOptions
) -> tuple[dict[str, By], Derived | None, Projection]:
    """How to read the columns of `--by`, the condition of `--where`, and all the columns to ask the table for."""
    known = dict(matched.values())
    by = {}
    where = None
    for name in find_columns([options.by] if isinstance(options.by, str) else options.by, table.head):
        reading = known[name] if name in known and known[name].kind == "category" else as_labels(table, name)
        by[name] = By(reading, None if "sep" in table.details else table.head[name].dtype)
    if options.where is not None:
        condition = parse_condition(options.where, table.head)
        others = [name for name in columns_of(condition) if name not in known]
        where = Derived.of(condition, known | natural_readings(table, others, options))
    more = {name: (name, Reading("category")) for name in (*by, *(where.readings if where else ()))}
    return by, where, wanted_by(table, {**more, **matched}, [*weighing, *more])
