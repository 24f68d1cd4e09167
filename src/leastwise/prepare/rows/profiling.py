"""The profiles of the training rows, from which the rules are learned."""

from functools import partial

import numpy as np
from msgspec import field

from leastwise.errors import LeastwiseError
from leastwise.language import _, ngettext
from leastwise.linalg.merging import merge
from leastwise.options import Options
from leastwise.passes.data import Data
from leastwise.prepare.columns.rules import require_moderate
from leastwise.prepare.columns.sources import Sources
from leastwise.prepare.request import Request
from leastwise.prepare.survey.first_pass import Survey
from leastwise.recipe.filter import numbers
from leastwise.recipe.profile import NumberProfile, Profile, profile
from leastwise.recipe.recipe import TargetRule
from leastwise.records import MutableRecord
from leastwise.stats.scores import weighted_sum
from leastwise.values.batch import Batch, Numbers
from leastwise.values.reading import Reading, settle
from leastwise.wording import number, quoted


class TrainingProfile(MutableRecord):
    """Profiles of the training rows: of the target, and of each rule's values."""

    target: NumberProfile
    rules: dict[str, Profile] = field(default_factory=dict)
    log_weights: float = 0.0
    # The sums of the precisions, of their inverses and of 1.
    weights: np.ndarray = field(default_factory=lambda: np.ones(3))

    def __add__(self, other: "TrainingProfile") -> "TrainingProfile":
        rules = merge(self.rules, other.rules)
        logs = self.log_weights + other.log_weights
        return TrainingProfile(self.target + other.target, rules, logs, self.weights + other.weights)


def profile_training_rows(data: Data, survey: Survey, request: Request, sources: Sources) -> TrainingProfile:
    """A target that does not vary in them is refused."""
    target = data.plan.filter.target
    profiled = partial(_profiled, target, sources, request.options)
    training = _from_survey(data, survey, request, sources) or data.run(_("learning levels"), profiled)
    _require_variation(request.target, target, training.target)
    return training


def profile_of(
    batch: Batch, column: str, reading: Reading, counts: np.ndarray | None = None, *, target: bool = False
) -> Profile:
    """A column's profile in a batch that was taken from a larger one, whose range and total its numbers still have."""
    values = settle(batch.columns[column], reading)
    return profile(Numbers.of(values.values) if isinstance(values, Numbers) else values, counts, target=target)


def _from_survey(data: Data, survey: Survey, request: Request, sources: Sources) -> TrainingProfile | None:
    """The survey's profiles, if they serve: where every row trains, once, on its columns as they were read."""
    derived = any(name != column or reading != survey.readings[column] for name, (column, reading) in sources.items())
    if data.train < survey.scanned.rows or derived or request.options.weights or request.options.counts:
        return None
    target = data.plan.filter.target
    whole = survey.profiles[request.target]
    if isinstance(whole, NumberProfile):
        if target.classes is None or target.trials:
            return TrainingProfile(whole, survey.profiles)
        if whole.low == whole.high or target.rest:
            return None
    return TrainingProfile(NumberProfile(data.train, 0, 0.0, 1.0, np.nan), survey.profiles)


def _profiled(target: TargetRule, sources: Sources, options: Options, batch: Batch) -> TrainingProfile:
    outcome = profile(Numbers.of(target.values(batch.columns[target.column])))
    assert isinstance(outcome, NumberProfile)
    training = TrainingProfile(outcome)
    repeats = numbers(batch, options.counts) if options.counts else None
    training.rules = {name: profile_of(batch, *source, repeats) for name, source in sources.items()}
    if options.weights:
        weights = numbers(batch, options.weights)
        training.log_weights = weighted_sum(np.log(weights), repeats)
        training.weights = np.array(
            [weighted_sum(part, repeats) for part in (weights, 1 / weights, np.ones(len(weights)))]
        )
    return training


def _require_variation(name: str, target: TargetRule, outcome: NumberProfile) -> None:
    if outcome.low == outcome.high:
        classes = None if target.trials else target.classes
        value = quoted(classes[int(outcome.low)]) if classes else number(outcome.low, 6)
        raise LeastwiseError(
            ngettext(
                "The target {name} is constant: it is {value} in all {count} training row.",
                "The target {name} is constant: it is {value} in all {count} training rows.",
                outcome.present,
                name=quoted(name),
                value=value,
            ),
            _("There is nothing to explain. Choose another target, or more rows."),
        )
    require_moderate(name, outcome)
