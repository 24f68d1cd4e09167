"""The account of the data: what became of each column, and the findings met on the way to a fit."""

import copy
from collections.abc import Collection
from typing import Literal

import numpy as np

from leastwise.families import Tweedie
from leastwise.language import N_, _, ngettext, sentences
from leastwise.model.results import ColumnAccount, Finding, Severity
from leastwise.prepare.columns.remarks import ReadingRemarks
from leastwise.prepare.request import Request
from leastwise.prepare.survey.findings import code_findings, row_findings, spelt_code
from leastwise.prepare.survey.first_pass import Survey
from leastwise.recipe.recipe import FEWEST_ROWS, CategoryRule
from leastwise.values.parsing.annotations import BOUND
from leastwise.values.reading import values_of
from leastwise.wording import argument, clauses, listed, quoted

_MOST_BOUNDS = 6
_ROLES = {
    "weights": N_("the weights"),
    "counts": N_("the counts"),
    "trials": N_("the trials"),
    "by": N_("the groups"),
    "time": N_("the time"),
    "unit": N_("the unit"),
}


class Ledger:
    """Collects the decisions on columns as they are made. `close` turns them into the result's `columns`."""

    def __init__(self, survey: Survey, request: Request) -> None:
        self.survey = survey
        self.request = request
        # The reason for each column that automatic choice has left out.
        self.left_out = dict(request.revisions.reasons)
        # Categories left out only because their levels have too few rows for coefficients that are not shrunk.
        self.sparse_categories: list[str] = []
        # For each pooled category whose rare levels could have effects of their own, a rule for just those levels.
        self.rare_levels: list[CategoryRule] = []
        # Columns that look like identifiers, and stay only if they turn out to explain the target.
        self.possible_identifiers: list[str] = []
        self.quoted_cells: dict[str, list[str]] = {}
        self.findings = [*request.revisions.findings, *code_findings(survey)]
        self._kinds: dict[str, str | None] = {}
        self._notes: dict[str, list[str]] = {}
        for suspect in survey.missing_codes:
            code = spelt_code(survey, suspect)
            self.note(
                suspect.column,
                ngettext(
                    "{code} means missing in {count} row (--keep)",
                    "{code} means missing in {count} rows (--keep)",
                    suspect.repeats,
                    code=code,
                ),
            )
        for column in request.target_inputs:
            self.note_bounds(column)
        if request.family_is_open and request.options.family == Tweedie.name:
            self.note(request.target, _("an amount that is often 0, so the family is Tweedie's (--family)"))
        self.findings += row_findings(survey.scanned)

    def copy(self) -> "Ledger":
        """One in which a model can note what it alone did."""
        other = copy.copy(self)
        other.left_out = dict(self.left_out)
        other._notes = {column: list(notes) for column, notes in self._notes.items()}
        return other

    def note(self, column: str, *notes: str) -> None:
        self._notes.setdefault(column, []).extend(notes)

    def add_finding(self, code: str, severity: Severity, columns: list[str], message: str, remedy: str) -> None:
        self.findings.append(Finding(code, severity, columns, message, remedy))

    def leave_out(
        self,
        column: str,
        reason: str,
        undo: Literal["--keep", "--date-format"] | None = "--keep",
        kind: str | None = None,
    ) -> None:
        """`undo` is the option that brings the column back, and `kind` what to call it in place of its reading's."""
        option = f"--keep {argument(column)}" if undo == "--keep" else undo
        self.left_out[column] = _("{reason} ({option})", reason=reason, option=option) if option else reason
        self._kinds[column] = kind

    def leave_out_identifier(self, column: str) -> None:
        self.leave_out(column, _("it is an identifier or a row index"), kind="identifier")

    def note_bounds(self, column: str) -> list[float]:
        """Account for censored values such as `10+`, and give those frequent enough for an effect of their own."""
        reading = self.survey.readings[column]
        seen = self.survey.scanned
        if not reading.style.bounded or column not in seen.unusual:
            return []
        tally = seen.unusual[column].tally
        is_bound = tally.labels.str.contains(BOUND).to_numpy()
        labels = tally.labels.filter(is_bound)
        counts = tally.counts[is_bound]
        values = values_of(labels, reading)
        is_target = column in self.request.target_inputs
        fewest = min(FEWEST_ROWS, max(0.05 * seen.profiles[column].present, 2))
        frequent = []
        for value in list(dict.fromkeys(values.tolist()))[:_MOST_BOUNDS]:
            rows = counts[values == value].sum()
            text = quoted(labels[int(np.argmax(values == value))])
            if rows >= fewest and not is_target:
                frequent.append(value)
                note = _(
                    "{text} is a bound, read as {value} in {rows} rows, with an effect of its own (--na)",
                    text=text,
                    value=f"{value:g}",
                    rows=f"{rows:,.0f}",
                )
            else:
                note = ngettext(
                    "{text} is a bound, read as {value} in {count} row (--na)",
                    "{text} is a bound, read as {value} in {count} rows (--na)",
                    rows,
                    text=text,
                    value=f"{value:g}",
                )
            self.note(column, note)
        if is_target and len(labels):
            message = ngettext(
                "{column} is only known to be {labels} in {count} row.",
                "{column} is only known to be {labels} in {count} rows.",
                counts.sum(),
                column=column,
                labels=listed(map(quoted, labels), 4),
            )
            remedy = _(
                "They are fitted at their bounds, which flattens the slopes. Use the exact values if they exist."
            )
            self.add_finding("bounded", "medium", [column], message, remedy)
        return sorted(frequent)

    def why_none_is_left(self) -> str:
        if not self.left_out:
            return _("If the table has more columns than this, check --sep and --header-row.")
        reasons = list(self.left_out.items())[:4]
        return sentences(
            *(_("{column} is left out: {reason}.", column=quoted(column), reason=reason) for column, reason in reasons)
        )

    def reading_notes(self, column: str) -> list[str]:
        """How a column was read, whatever a model then made of it."""
        remarks = self._remarks(column)
        return [remarks.spelling(), remarks.unreadable_cells() or ""]

    def close(self, used: Collection[str]) -> tuple[list[ColumnAccount], list[Finding]]:
        """Every input column's account, and all findings, for a model that reads the `used` columns."""
        roles = _roles(self.request)
        accounts = []
        findings = list(self.findings)
        for column in self.request.names:
            is_used = column in used or column in roles
            reason = self.left_out.get(column, "")
            if is_used:
                remarks = self._remarks(column)
                notes = [
                    roles.get(column),
                    reason and _("left out of the terms: {reason}", reason=reason),
                    remarks.spelling(),
                ]
                notes += [*self._notes.get(column, ()), remarks.unreadable_cells(), remarks.mostly_numbers()]
                remarks.check_dates()
                findings += remarks.findings
                note = clauses(notes)
            elif reason:
                remarks = self._remarks(column)
                reason = clauses([reason, remarks.mostly_numbers() or remarks.unknown_notation()])
                findings += remarks.findings
                note = _("left out: {reason}", reason=reason)
            elif column in self.request.options.drop:
                reason = _("by --drop")
                note = _("left out by --drop")
            else:
                note = reason = _("not among the terms")
            accounts.append(ColumnAccount(column, self._kind(column), is_used, note, "" if is_used else reason))
        return accounts, findings

    def _remarks(self, column: str) -> ReadingRemarks:
        return ReadingRemarks(column, self.survey, self.request, self.quoted_cells)

    def _kind(self, column: str) -> str:
        reading = self.survey.readings.get(column)
        if reading is None:
            return "unread"
        return self._kinds.get(column) or ("number" if reading.kind == "mapped" else reading.kind)


def _roles(request: Request) -> dict[str, str]:
    """What each column is used for besides being a term. Of several roles, the last one here is named."""
    if unit := request.revisions.unit:
        grouping = _("its rows repeat within units, which get a random intercept (--keep {unit})", unit=argument(unit))
    else:
        grouping = _("absorbed") if request.formula.absorbed else _("the groups of random effects")
    roles = dict.fromkeys(request.where_inputs, _("tested by --where"))
    roles |= dict.fromkeys(request.lag_inputs, _("looked back on"))
    roles |= {column: _("the cluster") for columns in request.clusters for column in columns}
    roles |= {column: grouping for columns in request.effect_sets for column in columns}
    roles |= dict.fromkeys(request.target_inputs, _("in the target") if request.definition else _("the target"))
    roles |= {column: _(_ROLES[role]) for role, column in request.roles.items()}
    for column in request.offset_inputs:
        roles[column] = _("the exposure") if column == request.options.exposure else _("the offset")
    return roles
