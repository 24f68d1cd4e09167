"""`monitor`: one pass that tallies and scores new rows, and then the findings."""

from functools import partial
from typing import Any

from leastwise.errors import LeastwiseError
from leastwise.inference.contributions import Contributions
from leastwise.io.table import Chunk
from leastwise.language import N_, _
from leastwise.model.monitoring import Monitored
from leastwise.model.predict import Matched, Predictor, read_matched
from leastwise.monitor.findings import DriftAnalysis
from leastwise.monitor.tally import DriftTally, tally_batch
from leastwise.names import match_column
from leastwise.options import RunOptions
from leastwise.passes.start import running
from leastwise.pipeline.apply import opened, wanted_by, weighing_in
from leastwise.pipeline.evaluate import Evaluation, Evaluator
from leastwise.prepare.survey.replay import replayed
from leastwise.recipe.filter import Key


def monitor(predictor: Predictor, data: Any, options: RunOptions) -> tuple[Monitored, list[str]]:
    """What has changed, and the files that were read."""
    recipe = predictor.fitted.recipe
    target = recipe.target.inputs
    contributions = Contributions(predictor)
    with running(options) as runner:
        table = opened(runner, data, predictor, options)
        weighing = weighing_in(table, recipe.weights, recipe.counts)
        scored = all(match_column(name, table.head) for name in target)
        matched = predictor.match(table, options, (target if scored else {}) | weighing)
        function = partial(_tally_chunk, contributions, matched, Evaluator(predictor, weighing) if scored else None)
        tally, evaluation = runner.load(N_("monitoring"), table, wanted_by(table, matched, weighing), function)
    if not tally or not tally.rows:
        raise LeastwiseError(_("There are no new rows to compare with training."), _("Check the table, or the query."))
    scores = evaluation.scores() if evaluation else None
    return DriftAnalysis(contributions, tally).result(scores), table.paths


def _tally_chunk(
    contributions: Contributions, matched: Matched, score: Evaluator | None, chunk: Chunk, key: Key
) -> tuple[None, tuple[DriftTally, Evaluation | None]]:
    reads = read_matched(chunk, matched)
    batch = replayed(chunk, matched, contributions.predictor.fitted.recipe, reads)
    tally, predicted = tally_batch(contributions, reads, batch, key)
    return None, (tally, score(batch if len(predicted) == len(batch) else batch.take(predicted)) if score else None)
