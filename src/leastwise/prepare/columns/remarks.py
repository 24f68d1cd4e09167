"""What is said of how one column was read: its note in the table of columns, and any findings."""

from collections.abc import Iterable

import numpy as np

from leastwise.language import _, ngettext
from leastwise.model.results import Finding, Severity
from leastwise.prepare.column_names import names_rows
from leastwise.prepare.request import Request
from leastwise.prepare.survey.first_pass import Survey
from leastwise.recipe.profile import LevelProfile, NumberProfile
from leastwise.values.kinds import ValueCounts, look_like_values
from leastwise.values.levels import MISSING_WORDS, are_among, keys_of
from leastwise.values.parsing import dates, notation
from leastwise.values.reading import is_text
from leastwise.wording import clauses, listed, marks_as_missing, quoted

# Text of fewer distinct values than this is a category, however it looks.
_FEWEST_VALUES = 8
_MOSTLY_NUMBERS = 0.7


class ReadingRemarks:
    """Each method gives one note on the `column`, or None, and may add to `findings`.

    The cells that they quote are added to `quoted_cells`, so that a shared file can withhold them.
    """

    def __init__(self, column: str, survey: Survey, request: Request, quoted_cells: dict[str, list[str]]) -> None:
        self.findings: list[Finding] = []
        self._column = column
        self._survey = survey
        self._request = request
        self._quoted_cells = quoted_cells
        self._reading = survey.readings[column]
        self._profile = survey.profiles[column]

    def spelling(self) -> str:
        """Its unit and notation, its special values, and which spellings count as one level."""
        column = self._column
        reading = self._reading
        style = reading.style
        if reading.kind == "mapped":
            return _("numbered by --map")
        notes = []
        if style.unit:
            notes.append(_("in seconds") if style.clock else _("in {unit}", unit=_spelt_out(style.unit)))
        if style.scale != 1:
            notes.append(_("12.5% is read as 0.125"))
        if style.flagged:
            notes.append(_("footnote flags are set aside"))
        notes.append(notation.describe(style))
        if special := self._survey.special.get(column):
            option = "--special" if column in self._request.options.special else "--na"
            for value, rows in special.rows.items():
                notes.append(
                    ngettext(
                        "{value} has an effect of its own in {count} row ({option})",
                        "{value} has an effect of its own in {count} rows ({option})",
                        rows,
                        value=f"{value:.15g}",
                        option=option,
                    )
                )
        if (typing := self._survey.types[column]).reading.kind == reading.kind:
            notes.append(typing.remark)
        if isinstance(self._profile, LevelProfile):
            if merged := self._profile.merged:
                spellings = listed(self._quote(merged), 4)
                notes.append(_("other spellings are merged: {spellings} (--spellings exact)", spellings=spellings))
            labels = self._profile.tally.labels
            is_exact = reading.matching == "exact" and column not in self._request.matchings
            if is_exact and len(np.unique(keys_of(labels))) < len(labels):
                notes.append(_("levels that differ only in case or spaces are kept apart (--spellings merge)"))
        return clauses(notes)

    def unreadable_cells(self) -> str | None:
        """The texts that a column of numbers or dates lost. Any but words for missing also earn a finding."""
        unread = self._survey.scanned.unread.get(self._column)
        if not unread or not unread.present:
            return None
        tally = unread.tally
        texts = self._quote(tally.labels.head(4))
        values = [_("{name} ({detail})", name=text, detail=f"{count:,.0f}") for text, count in zip(texts, tally.counts)]
        if others := len(tally.keys) - len(values):
            values.append(
                ngettext("{count} other value", "{count} other values", others)
                if unread.complete
                else ngettext("over {count} other value", "over {count} other values", others)
            )
        if lost := unread.present - tally.counts[are_among(tally.keys, MISSING_WORDS)].sum():
            share = float(lost / (lost + self._profile.present))
            kind = _("a date") if self._reading.kind == "date" else _("a number")
            if unit := self._reading.style.unit:
                kind = _("a number in {unit}", unit=_spelt_out(unit))
            message = ngettext(
                "{column} has {count} value that cannot be read as {kind}: {values}.",
                "{column} has {count} values that cannot be read as {kind}: {values}.",
                lost,
                column=self._column,
                kind=kind,
                values=listed(values),
            )
            remedy = _(
                "Mend them in the file, or convert another unit with --notation. Until then they count as missing."
            )
            self._find("unreadable", "medium" if share > 0.05 else "low", message, remedy, share)
        return _("read as missing: {values}", values=listed(values))

    def mostly_numbers(self) -> str | None:
        """A category that was probably meant to be a number."""
        column = self._column
        share = self._survey.types[column].numbers
        if share < _MOSTLY_NUMBERS or column in self._request.as_levels:
            return None
        if not isinstance(self._profile, LevelProfile) or len(labels := self._profile.tally.labels) < _FEWEST_VALUES:
            return None
        words = labels.filter(~labels.str.contains("[0-9]")).head(3)
        if words.is_empty():
            words = labels.filter(~labels.str.contains(r"^[-+]?[0-9.,]+$")).head(3)
        if words.is_empty():
            return None
        examples = listed(self._quote(words))
        message = _(
            "{column} is read as text, since only {share} of it is numbers. It also holds {examples}.",
            column=column,
            share=f"{share:.0%}",
            examples=examples,
        )
        options = marks_as_missing([column], words)
        remedy = _("If it is a number, mark the rest as missing, as with {options}.", options=options)
        self._find("unreadable", "medium", message, remedy, 1 - share)
        return _("only {share} numbers (--na)", share=f"{share:.0%}")

    def unknown_notation(self) -> str | None:
        """Text that was left out although it looks like numbers or dates."""
        if not isinstance(self._profile, LevelProfile) or names_rows(self._column):
            return None
        tally = self._profile.tally
        if len(tally.keys) < _FEWEST_VALUES or not look_like_values(
            ValueCounts(tally.labels[:500], tally.counts[:500])
        ):
            return None
        [example] = self._quote(tally.labels.head(1))
        message = _(
            "{column} looks like numbers or dates, such as {example}, but cannot be read as such.",
            column=self._column,
            example=example,
        )
        remedy = _("If it matters, give --date-format or --notation, or write it plainly in the file.")
        self._find("unreadable", "low", message, remedy)
        return _("not read as numbers or dates")

    def check_dates(self) -> None:
        """Find numbers that may be dates, and dates whose two-digit years may be in the wrong century."""
        column = self._column
        kind = self._reading.kind
        if not isinstance(self._profile, NumberProfile) or not self._profile.low < self._profile.high:
            return
        low = self._profile.low
        high = self._profile.high
        if kind == "number" and dates.is_compact(low) and dates.is_compact(high):
            message = _(
                "{column} runs from {low} to {high}, like dates, but is read as a number.",
                column=column,
                low=f"{low:.0f}",
                high=f"{high:.0f}",
            )
            self._find("ambiguous_dates", "medium", message, _("If it holds dates, give --date-format %Y%m%d."))
        elif kind == "date" and is_text(self._survey.table.head[column]) and dates.fills_short_years(low, high):
            message = _(
                "{column} runs from {low} to {high}, as two-digit years can.",
                column=column,
                low=dates.day(low),
                high=dates.day(high),
            )
            remedy = _("If some are in the wrong century, write the years with four digits.")
            self._find("ambiguous_dates", "medium", message, remedy)

    def _quote(self, cells: Iterable[str]) -> list[str]:
        texts = list(cells)
        self._quoted_cells.setdefault(self._column, []).extend(texts)
        return list(map(quoted, texts))

    def _find(self, code: str, severity: Severity, message: str, remedy: str, value: float | None = None) -> None:
        self.findings.append(Finding(code, severity, [self._column], message, remedy, value))


def _spelt_out(unit: str) -> str:
    """A unit as it can follow the word "in"."""
    return _("inches") if unit == "in" else unit
