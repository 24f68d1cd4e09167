"""Dropping the rows that lack a needed value, and splitting the others into training and test rows."""

from functools import partial

from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.language import _
from leastwise.model.results import listed_drops
from leastwise.passes.data import Data
from leastwise.passes.runner import Runner
from leastwise.prepare.columns.ledger import Ledger
from leastwise.prepare.columns.sources import Sources
from leastwise.prepare.request import Request
from leastwise.prepare.rows.twins import find_twins, holding_out_cases, note_twins
from leastwise.prepare.survey.first_pass import Survey
from leastwise.recipe.filter import Key, RowFilter, RowPlan, split
from leastwise.recipe.recipe import TargetRule
from leastwise.values.batch import Batch


def split_rows(runner: Runner, ledger: Ledger, target: TargetRule, sources: Sources) -> tuple[Data, dict[str, int]]:
    """The usable rows, and the number of the others by reason. With `--time`, all of them train until `in_time`."""
    survey = ledger.survey
    request = ledger.request
    options = request.options
    seen = survey.scanned
    rule = _row_filter(survey, request, target, sources)
    lacks_target = survey.profiles[target.column].missing or target.reading != survey.readings[target.column]
    usable = seen.sizes
    dropped = dict[str, int]()
    if rule.required or rule.weighing or lacks_target:
        usable, dropped = runner.run(_("counting rows"), partial(_count, rule))
    shares = split(usable) if options.time else split(usable, options.train_rows, options.test_size, options.seed)
    rows = sum(usable.values())
    train = sum(share.train for share in shares.values())
    if not train:
        read = f"{seen.rows:,}"
        problem = _("None of the {rows} rows is left to train on: all are held out.", rows=read)
        if not rows:
            problem = _(
                "None of the {rows} rows is left to train on: {reasons}.", rows=read, reasons=listed_drops(dropped)
            )
        raise LeastwiseError(problem, _("Use --missing impute, --drop the emptiest columns, or hold out fewer rows."))
    dropped = ({"--where": seen.outside} if seen.outside else {}) | dropped
    data = Data(runner, RowPlan(rule, shares), train, rows - train, options.seed)
    # Where the user has said how rows belong together, that decides.
    if options.time or options.counts or options.by or request.grouping or request.pooled_encoder:
        return data, dropped
    whole = Data(runner, RowPlan(rule, split(usable)), rows, 0, options.seed)
    columns = [target.column, *sorted(column for column, reading in sources.values() if not reading.derived)]
    if not (cases := find_twins(whole, {name: survey.readings[name] for name in columns})):
        return data, dropped
    note_twins(ledger, cases)
    if options.test_size:
        data, cases = holding_out_cases(whole, cases, options.test_size)
    return replace(data, plan=replace(data.plan, whole=cases)), dropped


def _row_filter(survey: Survey, request: Request, target: TargetRule, sources: Sources) -> RowFilter:
    """It requires a value in each column that has blanks which nothing will impute."""
    options = request.options
    unimputed = {} if request.imputes else sources
    needed = [column for column, reading in unimputed.values() if not reading.derived]
    required = {
        name: survey.readings[name] for name in (*needed, *request.never_imputed) if survey.profiles[name].missing
    }
    required |= {name: reading for name, (_column, reading) in unimputed.items() if reading.derived}
    weighing = tuple(filter(None, (options.weights, options.counts, options.trials)))
    return RowFilter(target, required, weighing, options.missing == "error")


def _count(rule: RowFilter, batch: Batch) -> tuple[dict[Key, int], dict[str, int]]:
    rows, dropped = rule.usable(batch)
    return {batch.key: len(rows)}, dropped
