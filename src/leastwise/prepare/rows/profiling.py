"""The profiles of the training rows, from which the rules are learned."""

from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.language import _, ngettext
from leastwise.options import Options
from leastwise.passes.data import Data
from leastwise.prepare.columns.rules import require_moderate
from leastwise.prepare.columns.sources import Sources
from leastwise.prepare.request import Request
from leastwise.prepare.survey.first_pass import Survey
from leastwise.recipe.filter import numbers
from leastwise.recipe.profile import NumberProfile, Profile, number_profile, profile
from leastwise.recipe.recipe import TargetRule
from leastwise.stats.scores import weighted_sum
from leastwise.values.batch import Batch, Numbers
from leastwise.values.reading import Reading, settle
from leastwise.wording import number, quoted


class TrainingProfile(NamedTuple):
    """Profiles of the training rows: of the target, and of each rule's values.

    `weights` has the sums of 1 and of the logs of the precisions, of the precisions and of their inverses.
    """

    target: NumberProfile
    rules: dict[str, Profile]
    weights: np.ndarray = np.array([1.0, 0.0, 1.0, 1.0])


def profile_training_rows(data: Data, survey: Survey, request: Request, sources: Sources) -> TrainingProfile:
    """A target that does not vary in them is refused."""
    target = data.plan.filter.target
    profiled = partial(_profiled, target, sources, request.options)
    training = _from_survey(data, survey, request, sources) or data.run(_("learning levels"), profiled)
    outcome = training.target
    if outcome.low == outcome.high:
        classes = None if target.trials else target.classes
        value = quoted(classes[int(outcome.low)]) if classes else number(outcome.low, 6)
        raise LeastwiseError(
            ngettext(
                "The target {name} is constant: it is {value} in all {count} training row.",
                "The target {name} is constant: it is {value} in all {count} training rows.",
                outcome.present,
                name=quoted(request.target),
                value=value,
            ),
            _("There is nothing to explain. Choose another target, or more rows."),
        )
    require_moderate(request.target, outcome)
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
    outcome = number_profile(Numbers.of(target.values(batch.columns[target.column])))
    repeats = numbers(batch, options.counts) if options.counts else None
    rules = {name: profile_of(batch, *source, repeats) for name, source in sources.items()}
    if not options.weights:
        return TrainingProfile(outcome, rules)
    weights = numbers(batch, options.weights)
    lines = np.ones(len(weights)), np.log(weights), weights, 1 / weights
    return TrainingProfile(outcome, rules, np.array([weighted_sum(line, repeats) for line in lines]))
