"""The account of the data: what became of each column, and the findings met on the way to a fit."""

from collections.abc import Collection
from typing import Literal

from leastwise.clean import dates
from leastwise.clean.levels import MISSING_WORDS, are_among
from leastwise.clean.profile import LevelProfile, NumberProfile
from leastwise.clean.sentinels import Suspect
from leastwise.model.results import ColumnAccount, Finding, Severity
from leastwise.prepare.request import Request
from leastwise.prepare.survey import Survey
from leastwise.wording import argument, counted, listed, number, quoted

Undo = Literal["--keep", "--date-format"]
_SPELT: dict[Undo | None, str] = {"--keep": " (--keep {})", "--date-format": " (--date-format)", None: ""}


class Ledger:
    def __init__(self, survey: Survey, request: Request) -> None:
        self.survey, self.request = survey, request
        self.left_out: dict[str, str] = {}
        self._kinds: dict[str, str | None] = {}
        self.findings: list[Finding] = []
        self._notes: dict[str, list[str]] = {}
        for alike in _by_code(survey.codes):
            self._note_code(alike)
        for alike in _by_code(survey.doubtful):
            self._note_doubtful_code(alike)
        if padded := survey.seen.padded:
            rows, first = counted(sum(count for count, _ in padded), "row"), padded[0][1]
            message = f"{rows} had too few fields, first {first}. Their last columns count as missing."
            self.find("short_rows", "medium", [], message, "Check that no field is lost from the middle of those rows.")

    def note(self, column: str, *notes: str) -> None:
        self._notes.setdefault(column, []).extend(notes)

    def leave_out(self, column: str, reason: str, undo: Undo | None = "--keep", kind: str | None = None) -> None:
        self.left_out[column] = f"left out: {reason}{_SPELT[undo].format(argument(column))}"
        self._kinds[column] = kind

    def find(self, code: str, severity: Severity, columns: list[str], message: str, remedy: str) -> None:
        self.findings.append(Finding(code, severity, columns, message, remedy))

    def reasons(self) -> str:
        """Why no column is left."""
        if not self.left_out:
            return "If the table has more columns than this, check --sep and --header-row."
        return "; ".join(f"{quoted(column)} is {reason}" for column, reason in list(self.left_out.items())[:4]) + "."

    def close(self, used: Collection[str]) -> tuple[list[ColumnAccount], list[Finding]]:
        """Every input column's account, and all findings, for a model that reads the `used` columns."""
        request = self.request
        roles = {request.target: "the target"} | {column: f"the {role}" for role, column in request.roles.items()}
        accounts, findings = [], list(self.findings)
        for name in request.names:
            in_use = name in used or name in roles
            if in_use:
                notes = [roles.get(name), self._spelling(name), *self._notes.get(name, ())]
                notes += [self._unread(name, findings), self._nearly_numbers(name, findings)]
                findings += self._suspect_dates(name)
            elif name in self.left_out:
                notes = [self.left_out[name], self._nearly_numbers(name, findings)]
            else:
                notes = ["left out by --drop" if name in request.options.drop else "not among the terms"]
            accounts.append(ColumnAccount(name, self._kind(name), in_use, "; ".join(filter(None, notes))))
        return accounts, findings

    def _kind(self, name: str) -> str:
        reading = self.survey.readings.get(name)
        if reading is None:
            return "unread"
        return self._kinds.get(name) or ("number" if reading.kind == "mapped" else reading.kind)

    def _spelling(self, name: str) -> str:
        reading, verdict = self.survey.readings[name], self.survey.verdicts.get(name)
        if reading.kind == "mapped":
            return "numbered by --map"
        if not verdict or verdict.reading.kind != reading.kind:
            return ""
        return "; ".join(filter(None, [reading.style.unit and f"in {reading.style.unit}", verdict.remark]))

    def _unread(self, name: str, findings: list[Finding]) -> str | None:
        """The note on texts that a number or date column lost. More than words for missing also earn a finding."""
        unread = self.survey.seen.unread.get(name)
        if not unread or not unread.present:
            return None
        tally, reading = unread.tally, self.survey.readings[name]
        shown = [f"{quoted(label)} ({count:,.0f})" for label, count in zip(tally.labels.head(4), tally.counts)]
        if len(tally.keys) > len(shown):
            shown.append(f"{'' if unread.complete else 'over '}{counted(len(tally.keys) - len(shown), 'other value')}")
        if lost := unread.present - tally.counts[are_among(tally.keys, MISSING_WORDS)].sum():
            share = float(lost / (lost + self.survey.profiles[name].present))
            kind = f"{reading.kind} in {reading.style.unit}" if reading.style.unit else reading.kind
            message = f"{name} has {counted(lost, 'value')} that cannot be read as a {kind}: {listed(shown)}."
            remedy = "Mend them in the file, converting any other unit. Until then they count as missing."
            findings.append(Finding("unreadable", "medium" if share > 0.05 else "low", [name], message, remedy, share))
        return f"read as missing: {listed(shown)}"

    def _nearly_numbers(self, name: str, findings: list[Finding]) -> str | None:
        """The note on a category that was probably meant to be a number, which also earns a finding."""
        verdict, seen = self.survey.verdicts.get(name), self.survey.profiles[name]
        if not verdict or verdict.numbers < 0.7 or name in self.request.as_levels:
            return None
        if not isinstance(seen, LevelProfile) or len(seen.tally.keys) < 8:
            return None
        labels = seen.tally.labels
        words = labels.filter(~labels.str.contains("[0-9]"))
        words = (words if len(words) else labels.filter(~labels.str.contains(r"^[-+]?[0-9.,]+$"))).head(3)
        if not len(words):
            return None
        message = f"{name} is read as text, since only {verdict.numbers:.0%} of it is numbers. "
        message += f"It also holds {listed(map(quoted, words))}."
        marks = " ".join(f"--na {argument(f'{name}={word}')}" for word in words)
        remedy = f"If it is a number, mark the rest as missing, as with {marks}."
        findings.append(Finding("unreadable", "medium", [name], message, remedy, 1 - verdict.numbers))
        return f"only {verdict.numbers:.0%} numbers (--na)"

    def _suspect_dates(self, name: str) -> list[Finding]:
        """Numbers that may be dates, and dates whose two-digit years may be in the wrong century."""
        kind, seen = self.survey.readings[name].kind, self.survey.profiles[name]
        if not isinstance(seen, NumberProfile) or not seen.low < seen.high:
            return []
        if kind == "number" and dates.is_compact(seen.low) and dates.is_compact(seen.high):
            message = f"{name} runs from {seen.low:.0f} to {seen.high:.0f}, like dates, but is read as a number."
            remedy = "If it holds dates, give --date-format %Y%m%d."
        elif kind == "date" and name in self.survey.verdicts and dates.fills_short_years(seen.low, seen.high):
            message = f"{name} runs from {dates.day(seen.low)} to {dates.day(seen.high)}, as two-digit years can."
            remedy = "If some are in the wrong century, write the years with four digits."
        else:
            return []
        return [Finding("ambiguous_dates", "medium", [name], message, remedy)]

    def _note_code(self, alike: list[Suspect]) -> None:
        columns, (code, message) = [suspect.column for suspect in alike], self._describe(alike)
        remedy = f"If it is a real value, undo that with --keep {argument(','.join(columns))}."
        self.find("sentinel", "low", columns, f"{message} It is treated as missing.", remedy)
        for suspect in alike:
            self.note(suspect.column, f"{code} means missing in {counted(suspect.repeats, 'row')} (--keep)")

    def _note_doubtful_code(self, alike: list[Suspect]) -> None:
        columns, (code, message) = [suspect.column for suspect in alike], self._describe(alike)
        marks = [code] if len(columns) > 3 else [f"{column}={code}" for column in columns]
        remedy = f"If so, give {' '.join(f'--na {argument(mark)}' for mark in marks)}."
        self.find("sentinel", "medium", columns, f"{message} It may be a code for missing.", remedy)

    def _describe(self, alike: list[Suspect]) -> tuple[str, str]:
        """A code as the user would type it, and a sentence on where it occurs."""
        first = alike[0]
        if self.survey.readings[first.column].kind == "date":
            code, low, high = dates.day(first.code), dates.day(first.rest.low), dates.day(first.rest.high)
        else:
            code, low, high = f"{first.code:.15g}", number(first.rest.low), number(first.rest.high)
        times, columns = counted(sum(s.repeats for s in alike), "time"), listed((s.column for s in alike), 4)
        return (
            code,
            f"{code} occurs {times} in {columns}, apart from the other values ({low} to {high} in {first.column}).",
        )


def _by_code(suspects: list[Suspect]) -> list[list[Suspect]]:
    groups: dict[float, list[Suspect]] = {}
    for suspect in suspects:
        groups.setdefault(suspect.code, []).append(suspect)
    return list(groups.values())
