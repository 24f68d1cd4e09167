"""The `note` of a prediction: what had to be done about a row's values, or why the row has no prediction."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from leastwise.language import N_, _
from leastwise.recipe.recipe import CategoryRule, NumberRule, Rows, Rule, spoken
from leastwise.values.batch import MISSING_KEY, Codes, Numbers
from leastwise.values.levels import MISSING_WORDS, are_among, keys_of
from leastwise.values.reading import ParsedColumn, settle
from leastwise.wording import clauses

# A mask of rows, and what is said of them.
Note = tuple[np.ndarray, str]


def rule_notes(rule: Rule, typed: ParsedColumn, rows: Rows, *, imputed: bool) -> Iterator[Note]:
    """The rows in which a column's value is new, out of range, unreadable or missing."""
    values = settle(typed.column, rule.reading)
    gaps = rows.gaps.get(rule.name)
    column = rule.name if rule.reading.derived else rule.column
    if isinstance(rule, CategoryRule):
        assert isinstance(values, Codes)
        new = ~rule.lookup(values.keys, values.labels)[1] & (values.keys != MISSING_KEY)
        if new.any():
            note = _(
                "{column} has a new or rare level: {treatment}", column=column, treatment=_counted_as(rule, rule.other)
            )
            yield new.take(values.codes), note
    else:
        assert isinstance(values, Numbers)
        if values.low - rule.origin < rule.low or values.high - rule.origin > rule.high:
            cleaned = rows.values[rule.name]
            yield (
                (cleaned < rule.low) | (cleaned > rule.high),
                _("{column} is outside the range of the training data", column=column),
            )
        if typed.foreign is not None and gaps is not None:
            foreign = _mask(typed.foreign, len(rows))
            yield foreign, _("{column} has a unit that the training data lacked: no prediction", column=column)
            gaps = gaps & ~foreign
    if gaps is None:
        return
    treatment = _("estimated from the other columns") if imputed else _treatment_of_missing(rule)
    if typed.odd is not None and typed.text is not None:
        means_missing = are_among(keys_of(typed.text.gather(typed.odd)), MISSING_WORDS)
        unread = gaps & _mask(typed.odd[~means_missing], len(rows))
        template = N_("{column} could not be read: {treatment}")
        if rule.reading.kind == "date":
            template = N_("{column} could not be read (--date-format): {treatment}")
        yield unread, _(template, column=column, treatment=treatment)
        gaps = gaps & ~unread
    yield gaps, _("{column} is missing: {treatment}", column=column, treatment=treatment)


def _counted_as(rule: CategoryRule, code: int | None) -> str:
    return _("average effect used") if code is None else _("counted as {level}", level=spoken(rule.levels[code]))


def _treatment_of_missing(rule: Rule) -> str:
    if not rule.keeps_missing:
        return _("no prediction")
    return _("mean used") if isinstance(rule, NumberRule) else _counted_as(rule, rule.missing)


def _mask(indices: np.ndarray, length: int) -> np.ndarray:
    mask = np.zeros(length, bool)
    mask[indices] = True
    return mask


def note_column(notes: Sequence[Note], length: int) -> pl.Series:
    """The notes of each row in one text. Each combination that occurs is spelt once."""
    combination = np.zeros(length, np.intp)
    texts: list[str | None] = [None]
    for mask, note in notes:
        if not mask.any():
            continue
        before, renumbered = np.unique(combination[mask], return_inverse=True)
        combination[mask] = renumbered + len(texts)
        texts += [clauses([texts[index], note]) for index in before.tolist()]
    return pl.Series("note", texts, pl.String)[combination]
