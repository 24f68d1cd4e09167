"""The candidate terms: the formula's, less the columns that the first pass rules out, and indicators of odd values."""

from collections.abc import Iterator

from leastwise.formula.tree import Call, Constant, Name, Operation, Product, Text
from leastwise.language import _, sentences
from leastwise.prepare.column_names import is_named_as_id, is_unnamed
from leastwise.prepare.columns.identifiers import as_identifier
from leastwise.prepare.columns.ledger import Ledger
from leastwise.prepare.levels import is_balanced, repeating_rare_levels
from leastwise.prepare.request import Request, columns_in
from leastwise.recipe.profile import LevelProfile, NumberProfile, Profile
from leastwise.recipe.recipe import FEWEST_ROWS

_MOST_MISSING = 0.95


def candidate_terms(ledger: Ledger) -> list[Product]:
    """The terms without the columns that automatic choice leaves out on sight. Their blanks then cost no rows."""
    request = ledger.request
    for name in request.predictors:
        if name not in ledger.left_out:
            _check_column(name, ledger)
    left = [name for name in request.predictors if name not in ledger.left_out]
    for name in left:
        if len(left) > 1 and name in request.droppable:
            match as_identifier(name, ledger.survey, is_first=name == request.names[0]):
                case "yes":
                    ledger.leave_out_identifier(name)
                case "maybe":
                    ledger.possible_identifiers.append(name)
    terms = dict.fromkeys([*request.formula.terms, *_indicators(ledger)])
    return [term for term in terms if ledger.left_out.keys().isdisjoint(columns_in(term))]


def _indicators(ledger: Ledger) -> Iterator[Product]:
    """A term for each bound such as `10+`, whose true values would bias the slope, and for each special value."""
    predictors = ledger.request.predictors
    for name in predictors:
        for value in ledger.note_bounds(name):
            yield (Call("I", Operation("==", (Name(name), Constant(value)))),)
    for name, special in ledger.survey.special.items():
        if name in predictors:
            yield from ((Call("I", special_indicator(name, value)),) for value in special.rows)


def special_indicator(column: str, value: float) -> Operation:
    """A comparison with a text reads the column as it was written, and not the rule that replaces the value."""
    return Operation("==", (Name(column), Text(f"{value:.15g}")))


def _check_column(name: str, ledger: Ledger) -> None:
    """Leave out a column that is empty, unreadable, constant, or a category of rare levels only."""
    survey = ledger.survey
    is_droppable = name in ledger.request.droppable
    whole = survey.profiles[name]
    if is_unnamed(name) and not whole.present:
        ledger.leave_out(name, _("it has no name and no values"), None)
    elif doubt := survey.doubt(name):
        if not is_droppable or survey.readings[name].kind == "number":
            raise doubt
        ledger.leave_out(name, _("the order of day and month in its dates is unclear"), "--date-format")
        ledger.add_finding(
            "ambiguous_dates", "medium", [name], sentences(doubt.problem, _("It is left out.")), doubt.hint
        )
    elif is_droppable and (reason := reason_to_leave_out(whole)):
        # A single level has no coefficient, whoever asks for it.
        single = isinstance(whole, LevelProfile) and len(whole.tally.keys) == 1 and not whole.missing
        ledger.leave_out(name, reason, "--keep" if whole.present and not single else None)
    elif is_droppable and isinstance(whole, LevelProfile) and _all_rare(whole, ledger.request):
        leave_out_category(name, whole, ledger)


def _all_rare(whole: LevelProfile, request: Request) -> bool:
    """Whether no level has rows enough. The survey does not know how often rows repeat."""
    if request.options.counts or is_balanced(whole) or repeating_rare_levels(whole):
        return False
    return bool(whole.tally.counts[0] < FEWEST_ROWS)


def leave_out_category(column: str, seen: LevelProfile, ledger: Ledger) -> None:
    levels = len(seen.tally.keys)
    if (levels > 1 and seen.complete and not is_named_as_id(column)) or 1 < levels <= 0.9 * seen.present:
        ledger.sparse_categories.append(column)
    if levels < 2:
        ledger.leave_out(column, _("it has a single level, which cannot be estimated"), None)
        if column not in ledger.request.droppable:
            message = _("{column} has a single level in the training rows, so it has no coefficient.", column=column)
            ledger.add_finding(
                "aliased", "medium", [column], message, _("Leave it out, or add rows with other levels.")
            )
    elif levels > 0.9 * seen.present or not seen.complete:
        ledger.leave_out(column, _("it is an identifier or free text"), kind="identifier")
    else:
        ledger.leave_out(
            column,
            _(
                "too few of its {levels} levels have {fewest_rows} rows",
                levels=f"{levels:,}",
                fewest_rows=FEWEST_ROWS,
            ),
        )


def reason_to_leave_out(profile: Profile) -> str | None:
    """Why a column says too little to be worth a term."""
    if not profile.present:
        return _("it is empty")
    share = profile.missing / (profile.missing + profile.present)
    if share > _MOST_MISSING:
        return _("{share} of it is missing", share=f"{share:.0%}")
    single = profile.low == profile.high if isinstance(profile, NumberProfile) else len(profile.tally.keys) == 1
    return _("it is constant") if single and profile.missing < FEWEST_ROWS else None
