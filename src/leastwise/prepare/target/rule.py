"""The rule that turns the target's column into the numbers or classes that are fitted."""

import re
from itertools import compress

import polars as pl
from msgspec.structs import replace

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.families import classes_wanted
from leastwise.formula.spelling import label
from leastwise.formula.tree import Call
from leastwise.io.columns import ordered_levels
from leastwise.language import _, ngettext, sentences
from leastwise.prepare.request import Request
from leastwise.prepare.survey.first_pass import Survey
from leastwise.prepare.target.classes import find_class, is_number
from leastwise.prepare.target.event import event_of
from leastwise.recipe.profile import LevelProfile, NumberProfile
from leastwise.recipe.recipe import MOST_LEVELS, Label, TargetRule
from leastwise.values.levels import MISSING_WORDS, TRUTHS, match
from leastwise.values.reading import Derived
from leastwise.wording import argument, listed, marks_as_missing, quoted

_NOTHING = ("none", "nil")


def target_of(survey: Survey, request: Request) -> TargetRule:
    """Whether the target is a number or has classes. Three or more classes are not yet in their order."""
    name = request.target
    options = request.options
    rule = TargetRule(name, survey.readings[name])
    kind = rule.reading.kind
    if request.definition:
        survey.require_readable(*request.target_inputs)
        rule = replace(rule, computed=Derived.of(request.definition, survey.readings))
    survey.require_readable(*request.where_inputs)
    if request.trials:
        return replace(rule, classes=(0, 1), trials=Derived.of(request.trials, survey.readings))
    if kind == "date":
        raise LeastwiseError(
            _("The target {name} holds dates.", name=quoted(name)), _("Turn them into a number, such as days.")
        )
    if kind == "number":
        survey.require_readable(name)
    # How many classes the family needs: "none", "two" or "many". With "auto" the values decide.
    wanted = classes_wanted(options.family)
    if wanted in ("auto", "two") and options.positive is None:
        _refuse_coded_answers(survey, name)
    seen = survey.profiles[name]
    if not seen.present:
        raise LeastwiseError(_("The target {name} has no values.", name=quoted(name)), _("Choose another --target."))
    if isinstance(seen, LevelProfile):
        classified = _of_text(rule, seen, wanted, options.positive, survey.table.head[name].dtype)
    else:
        classified = _of_numbers(rule, seen, wanted, options.positive)
    if not isinstance(request.formula.target, Call):
        return classified
    if kind == "category" or options.positive or wanted in ("two", "many"):
        raise LeastwiseError(
            _("{target} needs a number target.", target=label(request.formula.target)), _("Use the column as it is.")
        )
    return rule


def _of_numbers(rule: TargetRule, seen: NumberProfile, wanted: str, positive: str | None) -> TargetRule:
    name = quoted(rule.column)
    low = _label(seen.low)
    high = _label(seen.high)
    if positive is not None:
        value = pl.Series([positive]).cast(pl.Float64, strict=False)[0]
        if value is None or not low <= value <= high:
            raise LeastwiseError(
                _("The target {name} never is {value}.", name=name, value=quoted(positive)), _("Check --positive.")
            )
        if seen.between or value not in (low, high):
            return _against_rest(rule, _label(value))
        return replace(rule, classes=(high, low) if value == low else (low, high))
    if not seen.between and wanted != "none" and ((low, high) == (0, 1) or wanted in ("two", "many")):
        return replace(rule, classes=(low, high))
    if wanted == "two":
        raise LeastwiseError(
            _("This family needs a target of two values, and {name} has more.", name=name),
            _("Give --positive VALUE to fit one value against the rest, or use --family linear."),
        )
    return rule


def _of_text(rule: TargetRule, seen: LevelProfile, wanted: str, positive: str | None, dtype: pl.DataType) -> TargetRule:
    name = quoted(rule.column)
    labels = seen.tally.labels.head(MOST_LEVELS).to_list()
    words = list(compress(labels, match(labels, MISSING_WORDS) < 0))
    marks = MISSING_WORDS
    # Beside mild and severe, though not beside yes and no, none is an answer.
    if wanted == "auto" and positive is None and not all(word.lower() in TRUTHS for word in words):
        marks = tuple(mark for mark in marks if mark not in _NOTHING)
        words = [label for label in labels if label in words or label.lower() in _NOTHING]
    has_blanks = 2 <= len(words) < len(labels) and (len(words) == 2 or not positive)
    if has_blanks and wanted != "many" and not ordered_levels(dtype):
        rule = replace(rule, reading=replace(rule.reading, marks=rule.reading.marks + marks))
        labels = words
    values = listed(map(quoted, labels), 8)
    if len(labels) == 1:
        raise LeastwiseError(
            _("The target {name} is constant: every row is {values}.", name=name, values=values), _("Choose another.")
        )
    if len(labels) == 2:
        event = event_of(labels, dtype) if positive is None else find_class(rule, positive, labels)
        labels.sort(key=lambda label: label == event)
        return replace(rule, classes=tuple(label == "true" if dtype == pl.Boolean else label for label in labels))
    if positive is not None:
        return _against_rest(rule, find_class(rule, positive, labels))
    if wanted == "many" or (wanted == "auto" and _are_classes(labels)):
        return replace(rule, classes=tuple(labels))
    count = f"{len(seen.tally.keys):,}"
    problem = _("The target {name} is text with {count} values: {values}.", name=name, count=count, values=values)
    raise LeastwiseError(problem, _ways_out(labels))


def _against_rest(rule: TargetRule, event: Label) -> TargetRule:
    return replace(rule, classes=(f"not {event}", event), rest=True)


def _label(value: float) -> int | float:
    return int(value) if value.is_integer() else value


def _are_classes(labels: list[str]) -> bool:
    """Few enough, and not numbers with a word or two among them."""
    numbers = sum(map(is_number, labels))
    return len(labels) <= limits.CLASSES and not len(labels) / 2 < numbers < len(labels)


def _ways_out(labels: list[str]) -> str:
    """What to do about a target of many words."""
    words = [label for label in labels if not re.search(r"\d", label)]
    if 0 < len(words) < len(labels) / 2:
        return _(
            "If it is a number, mark the rest as missing, as in --na {word}. Or give --positive.",
            word=argument(words[0]),
        )
    classes = _("To fit them all, give --order or --family multinomial.") if len(labels) <= limits.CLASSES else ""
    return sentences(
        _("To fit one against the rest, give it as in --positive {label}.", label=argument(labels[0])), classes
    )


def _refuse_coded_answers(survey: Survey, name: str) -> None:
    """A line through 1 for yes, 2 for no and 9 for no answer means nothing."""
    suspects = [s for s in survey.possible_codes if s.column == name and s.rest.is_two_valued]
    if not suspects:
        return
    low, high = (f"{value:g}" for value in suspects[0].rest.lowest)
    codes = [f"{suspect.code:.15g}" for suspect in suspects]
    marks = marks_as_missing([name], codes)
    raise LeastwiseError(
        ngettext(
            "The target {name} is {low} or {high}, apart from {codes} in {count} row, which may stand for no answer.",
            "The target {name} is {low} or {high}, apart from {codes} in {count} rows, which may stand for no answer.",
            sum(suspect.repeats for suspect in suspects),
            name=quoted(name),
            low=low,
            high=high,
            codes=listed(codes),
        ),
        _(
            "If so, give {marks} with --positive {low} or --positive {high}, whichever is yes. If they are "
            "all real amounts, give --keep {name}.",
            marks=marks,
            low=low,
            high=high,
            name=argument(name),
        ),
    )
