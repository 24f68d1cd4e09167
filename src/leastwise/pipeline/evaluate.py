"""`evaluate`: a model's scores on new rows, in all and by group, in one pass."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.fitting.scoring import strict
from leastwise.inference.margins.asking import By
from leastwise.inference.margins.grouping import GroupKey, Labels, grouped, in_order, label_frame
from leastwise.io.table import Chunk
from leastwise.language import N_, _, sentences
from leastwise.linalg.merging import merge
from leastwise.model.groups import members
from leastwise.model.means import MeanSums
from leastwise.model.predict import Matched, Predictor
from leastwise.model.results import listed_drops
from leastwise.options import AskOptions
from leastwise.passes.start import running
from leastwise.pipeline.apply import opened, weighing_in
from leastwise.pipeline.ask import grouping_of
from leastwise.prepare.survey.replay import replayed
from leastwise.prepare.survey.scan import rows_where
from leastwise.recipe.filter import Key, RowFilter, observed
from leastwise.recipe.recipe import input_of
from leastwise.records import Record, to_builtins
from leastwise.stats.scores import Additive, Scores, Tally
from leastwise.values.batch import Batch, Codes
from leastwise.values.reading import Derived, Reading, read
from leastwise.wording import quoted


class Evaluation(Additive, frozen=True):
    """The sums that score some rows, if any can be scored, and how many were `dropped` for each reason."""

    sums: Tally | None
    means: MeanSums | None
    dropped: dict[str, int]

    def scores(self) -> Scores | None:
        return strict(self.sums.scores() | self.means.scores()) if self.sums and self.means else None


class Evaluator:
    """Scores a batch of new rows. `weighing` has the columns of weights and counts that they have."""

    def __init__(self, predictor: Predictor, weighing: dict[str, Reading]) -> None:
        recipe = predictor.fitted.recipe
        needed = {input_of(rule): rule.reading for rule in recipe.rules.values() if not rule.keeps_missing}
        self.predictor = predictor
        self._filter = RowFilter(recipe.target, needed | weighing, tuple(weighing))

    def __call__(self, batch: Batch) -> Evaluation:
        predictor = self.predictor
        family = predictor.fitted.family
        usable, dropped = self._filter.usable(batch)
        total = Evaluation(None, None, dropped)
        rows = observed(batch.take(usable) if dropped else batch, predictor.fitted.recipe)
        for piece in rows.pieces(predictor.encoder.block_rows) if len(rows) else ():
            # A score too large to hold is null.
            with np.errstate(over="ignore", invalid="ignore"):
                seen = predictor.predicted(piece, strict=True)
                total += Evaluation(family.tally(seen), MeanSums.of(family, seen), {})
        return total


class _ByGroup(Record, frozen=True):
    labels: dict[GroupKey, Labels]
    evaluations: dict[GroupKey, Evaluation]

    def __add__(self, other: "_ByGroup") -> "_ByGroup":
        return _ByGroup(_bounded(other.labels | self.labels), merge(self.evaluations, other.evaluations))


def evaluate(predictor: Predictor, data: Any, options: AskOptions) -> Scores:
    """The scores of all rows that pass `where`. With `by`, `groups` has those of each group after its `levels`."""
    recipe = predictor.fitted.recipe
    target = recipe.target
    if options.level is not None:
        raise LeastwiseError(_("Scores have no intervals, so evaluate takes no level."), _("Leave it out."))
    with running(options) as runner:
        table = opened(runner, data, predictor, options)
        weighing = weighing_in(table, recipe.weights, recipe.counts)
        matched = predictor.match(table, options, target.inputs | weighing)
        by, where, wanted = grouping_of(table, matched, weighing, options)
        function = partial(_evaluated, Evaluator(predictor, weighing), matched, by, where)
        whole, parts = runner.load(N_("scoring"), table, wanted, function)
    if not (scores := whole.scores()):
        problem = _("No row can be scored.")
        if whole.dropped:
            problem = _("No row can be scored: dropped are {reasons}.", reasons=listed_drops(whole.dropped))
        hint = _("Rows need a value of {target} like those that the model was fitted on.", target=quoted(target.column))
        raise LeastwiseError(problem, sentences(hint, _("They must also pass --where.") if where else None))
    if whole.dropped:
        scores["dropped"] = whole.dropped
    if by:
        names = label_frame(list(parts.labels.values()), {name: each.dtype for name, each in by.items()})
        own = [parts.evaluations[key].scores() or {"rows": 0} for key in parts.labels]
        scores["groups"] = [{"levels": to_builtins(names.row(at, named=True)), **own[at]} for at in in_order(names)]
    return scores


def _evaluated(
    evaluator: Evaluator, matched: Matched, by: Mapping[str, By], where: Derived | None, chunk: Chunk, key: Key
) -> tuple[None, tuple[Evaluation, _ByGroup]]:
    chunk = rows_where(chunk, where) if where else chunk
    batch = replayed(chunk, matched, evaluator.predictor.fitted.recipe)
    parts = _ByGroup({}, {})
    if by and len(batch):
        typed = (read(chunk.columns[name], each.reading).column for name, each in by.items())
        groups, labels = grouped([column for column in typed if isinstance(column, Codes)], len(batch))
        batches = (batch.take(rows) for _code, rows in members(groups.codes))
        parts = _ByGroup(_bounded(labels), dict(zip(labels, map(evaluator, batches))))
    return None, (evaluator(batch), parts)


def _bounded(labels: dict[GroupKey, Labels]) -> dict[GroupKey, Labels]:
    if len(labels) > limits.GROUPS:
        raise LeastwiseError(
            _("There are more than {limit} groups to score.", limit=f"{limits.GROUPS:,}"),
            _("Give --by a coarser column, or score some rows with --where."),
        )
    return labels
