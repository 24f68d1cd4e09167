"""The groups of `--by`: which there are, and what each one's own fit starts from."""

from collections.abc import Collection
from functools import partial

from msgspec.structs import replace

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.language import _
from leastwise.model.groups import Division
from leastwise.passes.runner import Runner
from leastwise.prepare.prepared import Prepared
from leastwise.prepare.request import Request, columns_in
from leastwise.prepare.rows.profiling import profile_of
from leastwise.prepare.survey.first_pass import Survey
from leastwise.recipe.filter import Key
from leastwise.recipe.profile import LevelProfile, Profile
from leastwise.terms.design import inputs_of
from leastwise.terms.encoder import Encoder
from leastwise.values.batch import Batch
from leastwise.values.reading import Reading
from leastwise.wording import quoted


def division_of(survey: Survey, request: Request) -> Division:
    name = request.roles["by"]
    seen = survey.profiles[name]
    assert isinstance(seen, LevelProfile)
    if not seen.complete or len(seen.tally.keys) > limits.GROUPS:
        problem = _(
            "{name} has more than {limit} groups, which is the limit.", name=quoted(name), limit=f"{limits.GROUPS:,}"
        )
        raise LeastwiseError(problem, _("Give --by a coarser column, or absorb this one."))
    return Division(name, survey.readings[name], tuple(seen.tally.labels))


def group_request(pooled: Prepared, encoder: Encoder, *, select: bool) -> Request:
    """The same request, with the columns that were chosen on all rows and what their terms learned there."""
    request = pooled.request
    kept = set(inputs_of(encoder.design.terms))
    terms = [term for term in request.formula.terms if kept.issuperset(columns_in(term))]
    formula = replace(request.formula, terms=tuple(terms), written=tuple(kept))
    options = replace(request.options, by=None, select=select, family=pooled.family.name)
    return replace(request, options=options, formula=formula, pooled_encoder=encoder)


def survey_group(runner: Runner, whole: Survey, request: Request) -> Survey:
    """One group's survey, from a runner that sees its rows alone. Columns are read as in the `whole` table."""
    names = dict.fromkeys([*request.columns, request.target])
    sizes, profiles = runner.run(_("surveying groups"), partial(_surveyed, whole.readings, names, request.target))
    scanned = replace(whole.scanned, sizes=sizes, profiles=profiles, outside=0)
    return replace(whole, scanned=scanned)


def _surveyed(
    readings: dict[str, Reading], names: Collection[str], target: str, batch: Batch
) -> tuple[dict[Key, int], dict[str, Profile]]:
    profiles = {name: profile_of(batch, name, readings[name], target=name == target) for name in names}
    return {batch.key: len(batch)}, profiles
