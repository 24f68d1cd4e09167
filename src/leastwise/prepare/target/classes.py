"""The order of a target's classes, if it has three or more."""

from collections.abc import Sequence
from functools import partial
from itertools import compress

import numpy as np
from msgspec.structs import replace

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.families import classes_wanted, wants_order
from leastwise.io.columns import ordered_levels
from leastwise.language import _
from leastwise.passes.runner import Runner
from leastwise.prepare.levels import in_order
from leastwise.prepare.request import Request
from leastwise.prepare.survey.first_pass import Survey
from leastwise.recipe.recipe import Label, TargetRule
from leastwise.values.batch import Batch
from leastwise.values.levels import match
from leastwise.values.scales import scale_order
from leastwise.wording import argument, listed, quoted


def with_classes(runner: Runner, survey: Survey, request: Request, rule: TargetRule) -> TargetRule:
    """The rule with its classes in order, if it has three or more or is a number that must.

    That is the declared order, which may name classes that do not occur. Or they are sorted, with any reference first.
    """
    options = request.options
    column = quoted(rule.column)
    labels = rule.classes or ()
    if not labels and classes_wanted(options.family) == "many":
        values = sorted(runner.run(_("listing classes"), partial(_distinct, rule)))
        labels = tuple(map(int, values) if all(map(float.is_integer, values)) else values)
    if len(labels) < 3:
        return rule
    classes = {str(label): label for label in labels}
    texts = list(classes)
    order = declared_order(survey, request, labels)
    if wants_order(options.family) and not order and not all(map(is_number, labels)):
        found = listed(map(quoted, sorted(texts)), limits.CLASSES)
        problem = _("The classes of {column} have no order: {found}.", column=column, found=found)
        raise LeastwiseError(problem, _("List them from the lowest up, as in --order LOWEST,NEXT,HIGHEST."))
    if len(labels) > limits.CLASSES:
        raise LeastwiseError(
            _(
                "The target {column} has more than {limit} classes, which is the limit.",
                column=column,
                limit=limits.CLASSES,
            ),
            _("Group them, or fit one against the rest with --positive. A number can do without --family."),
        )
    reference = options.reference.get(rule.column)
    order = () if reference else order
    if order and (lacking := list(compress(texts, match(texts, order, rule.reading.matching) < 0))):
        raise LeastwiseError(
            _("--order lacks {lacking}, which {column} holds.", lacking=listed(map(quoted, lacking)), column=column),
            _(
                "List every class, lowest first, or leave rows out with --na {value}.",
                value=argument(f"{rule.column}={lacking[0]}"),
            ),
        )
    first = find_class(rule, reference, texts) if reference else None
    texts = sorted(in_order(texts, order, rule.reading.matching), key=lambda text: text != first)
    return replace(rule, classes=tuple(classes[text] for text in texts))


def find_class(rule: TargetRule, wanted: str, labels: Sequence[str]) -> str:
    """The class that the user named, as the table spells it."""
    [found] = match([wanted], labels, rule.reading.matching)
    if found < 0:
        problem = _("The target {name} never is {value}.", name=quoted(rule.column), value=quoted(wanted))
        raise LeastwiseError(problem, _("It holds {values}.", values=listed(map(quoted, labels), limits.CLASSES)))
    return labels[found]


def is_number(label: Label) -> bool:
    return not isinstance(label, str) or label.lstrip("+-").replace(".", "", 1).isdecimal()


def declared_order(survey: Survey, request: Request, labels: Sequence[Label]) -> tuple[str, ...]:
    """The order that `--order` or the target's type declares, or else that the words of a rating scale do."""
    if request.options.order or request.definition:
        return request.options.order
    by_words = len(labels) > 2 and (request.options.family == "auto" or wants_order(request.options.family))
    declared = ordered_levels(survey.table.head[request.target].dtype)
    return declared or (scale_order(list(map(str, labels))) if by_words else ())


def _distinct(rule: TargetRule, batch: Batch) -> dict[float, int]:
    """Enough of the target's values to pass the limit."""
    values = np.unique(rule.values(batch.columns[rule.column]))
    return dict.fromkeys(values[~np.isnan(values)][: limits.CLASSES + 1].tolist(), 1)
