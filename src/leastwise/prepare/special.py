"""Special values: numbers such as -7 and -8 that get an effect each, and no place on their column's line or curve.

They are those of `--special`, and the codes for missing whose rows differ in their outcome from the other codes' rows.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.language import _
from leastwise.passes.runner import Runner
from leastwise.prepare.request import Request
from leastwise.prepare.survey.first_pass import SpecialValues, Survey, profiles_under
from leastwise.prepare.target.rule import target_of
from leastwise.recipe.filter import numbers
from leastwise.recipe.profile import NumberProfile
from leastwise.recipe.recipe import FEWEST_ROWS, TargetRule
from leastwise.stats.distributions import two_sided
from leastwise.values.batch import Batch
from leastwise.values.reading import stored_forms, with_codes
from leastwise.wording import argument, quoted

_ALPHA = 0.01
Codes = Mapping[str, Sequence[float]]


def find_special_values(runner: Runner, found: Survey, request: Request) -> None:
    """Set the survey's special values. Codes among them no longer mean missing."""
    named = request.options.special
    for column in named:
        _require_number_term(column, found, request)
    codes: dict[str, list[float]] = {}
    for suspect in found.missing_codes:
        if suspect.column in request.droppable and found.readings[suspect.column].kind == "number":
            codes.setdefault(suspect.column, []).append(suspect.code)
    candidates = {column: own for column, own in codes.items() if len(own) > 1} | named
    if not candidates:
        return
    sums = runner.run(_("checking codes"), partial(_outcomes, target_of(found, request), candidates))
    columns_with = Counter(suspect.code for suspect in found.missing_codes)
    without = {column: with_codes(found.readings[column], values) for column, values in named.items()}
    others = found.profiles | (runner.run(_("checking codes"), partial(profiles_under, without)) if named else {})
    for column, own in candidates.items():
        if not (values := named.get(column) or _differing(own, sums[column], columns_with)):
            continue
        rows = dict(zip(own, sums[column][:, 0].astype(int).tolist()))
        seen = others[column]
        assert isinstance(seen, NumberProfile)
        if not seen.present:
            raise LeastwiseError(
                _("All values of {column} are special.", column=quoted(column)),
                _("Use --categorical {column}.", column=argument(column)),
            )
        if absent := [value for value in values if not rows[value]]:
            problem = _(
                "{column} is never {absent} in a row that has a target.",
                column=quoted(column),
                absent=f"{absent[0]:.15g}",
            )
            raise LeastwiseError(problem, _("Take that value out of --special, or out of --na if it is there too."))
        found.missing_codes = [each for each in found.missing_codes if each.column != column or each.code not in values]
        reading = found.readings[column]
        found.readings[column] = replace(
            reading, codes=tuple(c for c in reading.codes if c not in stored_forms(values))
        )
        found.special[column] = SpecialValues({value: rows[value] for value in values}, seen.mean)


def _require_number_term(column: str, found: Survey, request: Request) -> None:
    is_number = column in request.predictors and found.readings[column].kind == "number"
    if not is_number or column in request.factors or column in (*request.offset_inputs, *request.roles.values()):
        raise LeastwiseError(
            _(
                "--special is for numbers that are only among the terms, and {column} is not one.",
                column=quoted(column),
            ),
            _("Leave it out of --special. Each level of a category has an effect of its own already."),
        )


def _outcomes(target: TargetRule, codes: Codes, batch: Batch) -> dict[str, np.ndarray]:
    """For each code of each column: its rows, and the sums of their targets and of the squares of those."""
    y = target.values(batch.columns[target.column])
    powers = np.vander(np.nan_to_num(y), 3, increasing=True) * ~np.isnan(y)[:, None]
    return {
        column: np.array([np.isin(numbers(batch, column), stored_forms([code])) @ powers for code in own])
        for column, own in codes.items()
    }


def _differing(codes: Sequence[float], sums: np.ndarray, columns_with: Mapping[float, int]) -> list[float]:
    """The codes whose average target differs, by a t test, from that of the one that goes on meaning missing.

    That is the code that most columns have, since rows that lack everything tell nothing of any one column.
    """
    rows, totals, squares = sums.T
    usual = max(range(len(codes)), key=lambda at: (rows[at] >= FEWEST_ROWS, columns_with[codes[at]], rows[at]))
    with np.errstate(divide="ignore", invalid="ignore"):
        means = totals / rows
        df = rows.sum() - np.count_nonzero(rows)
        variance = np.nansum(squares - totals * means) / df
        p_values = two_sided((means - means[usual]) / np.sqrt(variance * (1 / rows + 1 / rows[usual])), df)
    return [code for code, count, p_value in zip(codes, rows, p_values) if count >= FEWEST_ROWS and p_value < _ALPHA]
