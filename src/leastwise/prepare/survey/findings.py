"""The findings of the first pass: codes for missing values, and rows that were skipped or too short."""

from collections.abc import Iterator

from leastwise.language import _, ngettext, sentences
from leastwise.model.results import Finding
from leastwise.prepare.survey.first_pass import Survey
from leastwise.prepare.survey.scan import Scanned
from leastwise.prepare.survey.sentinels import Suspect
from leastwise.values.parsing.dates import day
from leastwise.wording import argument, listed, marks_as_missing, number


def code_findings(survey: Survey) -> Iterator[Finding]:
    """One for each value, such as -999, that was taken to mean missing or that may."""
    for suspects in _by_code(survey.missing_codes):
        columns = [suspect.column for suspect in suspects]
        message = sentences(_occurrences(survey, suspects), _("It is treated as missing."))
        remedy = _("If it is a real value, undo that with --keep {columns}.", columns=argument(",".join(columns)))
        yield Finding("sentinel", "low", columns, message, remedy)
    for suspects in _by_code(survey.possible_codes):
        columns = [suspect.column for suspect in suspects]
        code = spelt_code(survey, suspects[0])
        message = sentences(_occurrences(survey, suspects), _("It may be a code for missing."))
        options = f"--na {argument(code)}" if len(columns) > 3 else marks_as_missing(columns, [code])
        yield Finding("sentinel", "medium", columns, message, _("If so, give {options}.", options=options))


def spelt_code(survey: Survey, suspect: Suspect) -> str:
    """A code as the user would type it."""
    return day(suspect.code) if survey.readings[suspect.column].kind == "date" else f"{suspect.code:.15g}"


def _by_code(suspects: list[Suspect]) -> list[list[Suspect]]:
    codes = dict.fromkeys(suspect.code for suspect in suspects)
    return [[suspect for suspect in suspects if suspect.code == code] for code in codes]


def _occurrences(survey: Survey, suspects: list[Suspect]) -> str:
    first = suspects[0]
    spell = day if survey.readings[first.column].kind == "date" else number
    return ngettext(
        "{code} occurs {count} time in {columns}, apart from the other values ({low} to {high} in {column}).",
        "{code} occurs {count} times in {columns}, apart from the other values ({low} to {high} in {column}).",
        sum(suspect.repeats for suspect in suspects),
        code=spelt_code(survey, first),
        columns=listed((suspect.column for suspect in suspects), 4),
        low=spell(first.rest.low),
        high=spell(first.rest.high),
        column=first.column,
    )


def row_findings(seen: Scanned) -> Iterator[Finding]:
    """Totals, a second table, labelled codes for no answer, and rows with too few fields."""
    first_places = dict(reversed(seen.passed))
    if place := first_places.get("total"):
        message = ngettext(
            "Left out as totals of the rows around them: {count} row, first {place}.",
            "Left out as totals of the rows around them: {count} rows, first {place}.",
            seen.skipped["total"],
            place=place,
        )
        yield Finding("totals", "low", [], message, _("If they are rows in their own right, give --all-rows."))
    if place := first_places.get("other table"):
        message = _("Another table starts at {place}. It was left out, with all that follows.", place=place)
        remedy = _("To read it instead, give its header's number as --header-row. To pool the two, give --all-rows.")
        yield Finding("other_table", "medium", [], message, remedy)
    if codes := dict.fromkeys(text for kind, text in seen.passed if kind == "nonresponse"):
        message = _("Codes whose labels mark them as no answer count as missing: {codes}.", codes=listed(codes))
        yield Finding("labelled_missing", "low", [], message, _("If they are real values, remove their labels."))
    if seen.padded:
        counts, places = zip(*seen.padded)
        place = places[0]
        message = ngettext(
            "{count} row had too few fields, first {place}. Their last columns count as missing.",
            "{count} rows had too few fields, first {place}. Their last columns count as missing.",
            sum(counts),
            place=place,
        )
        remedy = _("Check that no field is lost from the middle of those rows.")
        yield Finding("short_rows", "medium", [], message, remedy)
