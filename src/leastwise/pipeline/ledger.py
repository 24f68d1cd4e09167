"""The account of the data: what became of each column, and the findings met on the way to a fit."""

from collections.abc import Collection

import numpy as np

from leastwise.clean.kinds import Verdict
from leastwise.clean.levels import MISSING_WORDS, keys_of
from leastwise.clean.profile import LevelProfile
from leastwise.clean.reading import Reading
from leastwise.clean.sentinels import Sentinel
from leastwise.pipeline.request import Request
from leastwise.pipeline.survey import Survey
from leastwise.results import ColumnAccount, Finding, Severity
from leastwise.wording import argument, counted, listed, number, quoted


class Ledger:
    def __init__(self, survey: Survey, request: Request) -> None:
        self.survey, self.request = survey, request
        self.left_out: dict[str, str] = {}
        self.findings: list[Finding] = []
        self._notes: dict[str, list[str]] = {}
        self._kinds: dict[str, str] = {}
        self._note_sentinels([sentinel for sentinel in survey.sentinels if sentinel.certain], True)
        self._note_sentinels([sentinel for sentinel in survey.sentinels if not sentinel.certain], False)
        if survey.padded:
            count, first = survey.padded
            message = f"{counted(count, 'row')} had too few fields, first {first}. Their last columns count as missing."
            self.find("short_rows", "medium", [], message, "Check that no field is lost from the middle of those rows.")

    def note(self, column: str, *notes: str) -> None:
        self._notes.setdefault(column, []).extend(notes)

    def leave_out(self, column: str, reason: str, undo: str | None = "--keep", kind: str | None = None) -> None:
        option = f"--keep {argument(column)}" if undo == "--keep" else undo
        self.left_out[column] = f"left out: {reason}" + (f" ({option})" if option else "")
        if kind:
            self._kinds[column] = kind

    def find(self, code: str, severity: Severity, columns: list[str], message: str, remedy: str) -> None:
        self.findings.append(Finding(code, severity, columns, message, remedy))

    def reasons(self) -> str:
        told = [f"{quoted(column)} is {reason}" for column, reason in list(self.left_out.items())[:4]]
        return (
            "; ".join(told) + "." if told else "If the table has more columns than this, check --sep and --header-row."
        )

    def close(self, used: Collection[str]) -> tuple[list[ColumnAccount], list[Finding]]:
        """Every input column's account, and all findings, for a model that reads the `used` columns."""
        request, survey = self.request, self.survey
        roles = {request.target: "the target"} | {column: f"the {role}" for role, column in request.roles.items()}
        accounts, findings = [], list(self.findings)
        for name in request.names:
            reading, in_use = survey.readings.get(name), name in used or name in roles
            if reading is None or not (in_use or name in self.left_out):
                why = "left out by --drop" if name in request.options.drop else "not among the terms"
                notes = [why]
            elif in_use:
                notes = [
                    *([roles[name]] if name in roles else []),
                    *_spelling(reading, survey.verdicts.get(name)),
                    *self._notes.get(name, ()),
                ]
                notes += self._unread(name, findings) + self._nearly_numbers(name, findings)
            else:
                notes = [self.left_out[name], *self._nearly_numbers(name, findings)]
            kind = self._kinds.get(name) or (reading.kind.replace("mapped", "number") if reading else "unread")
            accounts.append(ColumnAccount(name, kind, in_use, "; ".join(notes)))
        return accounts, findings

    def _unread(self, name: str, findings: list[Finding]) -> list[str]:
        unread = self.survey.unread.get(name)
        if not unread or not unread.present:
            return []
        tally, kind = unread.tally, self.survey.readings[name].kind
        values = listed((f"{quoted(v)} ({n:,.0f})" for v, n in zip(tally.labels.head(4), tally.counts)), 5)
        values += f" and {len(tally.keys) - 4:,} other values" * (len(tally.keys) > 4)
        lost = tally.counts[~np.isin(tally.keys, keys_of(MISSING_WORDS))].sum()
        if lost:
            share = lost / (lost + self.survey.profiles[name].present)
            unit = self.survey.readings[name].style.unit
            message = f"{name} has {counted(lost, 'value')} that cannot be read as a {kind}{f' in {unit}' * bool(unit)}"
            remedy = "Mend them in the file, converting any other unit. Until then they count as missing."
            findings.append(
                Finding(
                    "unreadable", "medium" if share > 0.05 else "low", [name], f"{message}: {values}.", remedy, share
                )
            )
        return [f"read as missing: {values}"]

    def _nearly_numbers(self, name: str, findings: list[Finding]) -> list[str]:
        verdict, seen = self.survey.verdicts.get(name), self.survey.profiles[name]
        if not verdict or verdict.numbers < 0.7 or not isinstance(seen, LevelProfile) or len(seen.tally.keys) < 8:
            return []
        words = seen.tally.labels.filter(~seen.tally.labels.str.contains(r"^[-+]?[0-9.,]+$")).head(3)
        if name in self.request.options.categorical or not len(words):
            return []
        message = f"{name} is read as text, since only {verdict.numbers:.0%} of it is numbers. "
        message += f"It also holds {listed(map(quoted, words))}."
        remedy = f"If it is a number, mark the rest as missing, as with --na {argument(f'{name}={words[0]}')}."
        findings.append(Finding("unreadable", "medium", [name], message, remedy, 1 - verdict.numbers))
        return [f"only {verdict.numbers:.0%} numbers (--na)"]

    def _note_sentinels(self, found: list[Sentinel], applied: bool) -> None:
        for code in dict.fromkeys(sentinel.code for sentinel in found):
            alike, text = [sentinel for sentinel in found if sentinel.code == code], f"{code:.15g}"
            columns, rest = [sentinel.column for sentinel in alike], alike[0].rest
            message = (
                f"{text} occurs {sum(sentinel.rest.repeats for sentinel in alike):,} times in {listed(columns, 4)}, "
                f"apart from the other values ({number(rest.low)} to {number(rest.high)} in {columns[0]})."
            )
            if applied:
                remedy = f"If it is a real value, undo that with --keep {argument(columns[0])}."
                self.find("sentinel", "low", columns, f"{message} It is treated as missing.", remedy)
                for sentinel in alike:
                    self.note(
                        sentinel.column, f"{text} means missing in {counted(sentinel.rest.repeats, 'row')} (--keep)"
                    )
            else:
                marks = [text] if len(columns) > 3 else [f"{column}={text}" for column in columns]
                remedy = f"If so, give {' '.join(f'--na {argument(mark)}' for mark in marks)}."
                self.find("sentinel", "medium", columns, f"{message} It may be a code for missing.", remedy)


def _spelling(reading: Reading, verdict: Verdict | None) -> list[str]:
    if reading.kind == "mapped":
        return ["numbered by --map"]
    if reading.kind == "date" and reading.day_first is not None:
        return [f"{'day' if reading.day_first else 'month'}-first dates (--date-format)"]
    style = reading.style
    return [f"in {style.unit}"] * bool(style.unit) + ["decimal commas (--decimal)"] * bool(
        style.decimal == "," and verdict and verdict.votes[1]
    )
