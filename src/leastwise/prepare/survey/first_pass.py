"""The first pass: read and type every row, profile each column, and find the codes that mean missing."""

from functools import partial

import numpy as np
import polars as pl
from msgspec import field
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.io.table import Projection, Table
from leastwise.language import _, sentences
from leastwise.passes.runner import Runner
from leastwise.prepare.request import Request
from leastwise.prepare.survey import sentinels
from leastwise.prepare.survey.loading import load_typed
from leastwise.prepare.survey.scan import Scan, Scanned
from leastwise.recipe.filter import numbers
from leastwise.recipe.profile import NumberProfile, Profile, profile
from leastwise.records import MutableRecord, Record
from leastwise.values.batch import Batch
from leastwise.values.kinds import InferredType
from leastwise.values.reading import Reading, settle, values_of, with_codes
from leastwise.wording import argument, listed, quoted


class SpecialValues(Record, frozen=True):
    """A column's values that get an effect each, with their `rows`, and the `mean` of its other values."""

    rows: dict[float, int]
    mean: float


class Survey(MutableRecord):
    """What the first pass found. `types` are what each column's values suggest, and `readings` what is used.

    `missing_codes` are values such as -999 that were taken to mean missing, and `possible_codes` those that were not.
    """

    table: Table
    readings: dict[str, Reading]
    types: dict[str, InferredType]
    scanned: Scanned
    missing_codes: list[sentinels.Suspect] = field(default_factory=list)
    possible_codes: list[sentinels.Suspect] = field(default_factory=list)
    special: dict[str, SpecialValues] = field(default_factory=dict)

    @property
    def profiles(self) -> dict[str, Profile]:
        return self.scanned.profiles

    @property
    def source(self) -> dict[str, str]:
        """How the table was read."""
        return self.table.details | ({"encoding": self.scanned.encodings[0]} if self.scanned.encodings else {})

    def bare_numbers(self, name: str) -> NumberProfile | None:
        """The column's profile, if it holds numbers without a unit."""
        profile = self.profiles[name]
        reading = self.readings[name]
        return (
            profile
            if isinstance(profile, NumberProfile) and reading.kind == "number" and not reading.style.unit
            else None
        )

    def first_values(self, name: str) -> np.ndarray:
        """The numbers in a column's first rows, without the missing ones."""
        values = values_of(self.table.head[name], self.readings[name])
        return values[~np.isnan(values)]

    def require_readable(self, *names: str) -> None:
        for name in names:
            if doubt := self.doubt(name):
                raise doubt

    def doubt(self, name: str) -> LeastwiseError | None:
        """Why a column cannot be read without an option."""
        inferred = self.types.get(name)
        return inferred.doubt if inferred and self.readings[name].kind == inferred.reading.kind else None


def survey(runner: Runner, table: Table, request: Request) -> Survey:
    found = Survey(table, *load_typed(runner, table, request))
    if found.scanned.outside and not found.scanned.rows:
        problem = _(
            "None of the {outside} rows passes --where {where}.",
            outside=f"{found.scanned.outside:,}",
            where=argument(request.options.where or ""),
        )
        raise LeastwiseError(problem, sentences(*(_examples(name, table) for name in request.where_inputs[:3])))
    if not found.scanned.rows:
        raise LeastwiseError(
            _("The table has column names but no rows."), _("Check the file, --sheet and --header-row.")
        )
    _find_codes(runner, found, request)
    # The codes were real values when the rows were filtered and the target computed.
    computed_from = {*request.where_inputs, *(request.target_inputs if request.definition else ())}
    if any(suspect.column in computed_from for suspect in found.missing_codes):
        scan = Scan(found.readings, {}, request, len(table.paths) == 1)
        again = runner.load(_("reading"), table, Projection(tuple(found.readings)), scan)
        found.scanned = replace(again, unusual=found.scanned.unusual)
    if request.definition:
        found.readings[request.target] = Reading("number")
    return found


def _examples(name: str, table: Table) -> str:
    values = table.head[name].drop_nulls().cast(pl.String).unique(maintain_order=True).head(5)
    return _("{name} holds values such as {values}.", name=quoted(name), values=listed(map(quoted, values)))


def _find_codes(runner: Runner, found: Survey, request: Request) -> None:
    """Find the codes that may mean missing, and under automatic choice make the certain ones do so."""
    suspects = {}
    for name in (*request.target_inputs, *request.predictors):
        whole = found.profiles[name]
        if name in request.options.keep or name in request.options.map or not isinstance(whole, NumberProfile):
            continue
        if codes := sentinels.suspect_codes(whole, found.readings[name], partial(found.first_values, name)):
            suspects[name] = codes
    if not suspects:
        return
    rests = runner.run(_("checking codes"), partial(_other_values, suspects))
    for suspect, is_certain in sorted(sentinels.judged(suspects, rests, found.readings), key=lambda each: not each[1]):
        column = suspect.column
        if suspect.code in request.options.special.get(column, ()):
            continue
        if is_certain and request.automatic:
            found.missing_codes.append(suspect)
            found.readings[column] = with_codes(found.readings[column], [suspect.code])
        else:
            found.possible_codes.append(suspect)
    if changed := {suspect.column: found.readings[suspect.column] for suspect in found.missing_codes}:
        found.profiles.update(runner.run(_("checking codes"), partial(profiles_under, changed)))


def _other_values(suspects: dict[str, list[float]], batch: Batch) -> dict[str, sentinels.OtherValues]:
    return {name: sentinels.OtherValues.of(numbers(batch, name), codes) for name, codes in suspects.items()}


def profiles_under(readings: dict[str, Reading], batch: Batch) -> dict[str, Profile]:
    return {name: profile(settle(batch.columns[name], reading), target=True) for name, reading in readings.items()}
