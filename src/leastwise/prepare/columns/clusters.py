"""Whether the column that `--cluster` names is also a term, when the choice of terms is automatic."""

from msgspec.structs import replace

from leastwise.families import Family
from leastwise.language import _
from leastwise.passes.data import Data
from leastwise.prepare.columns.ledger import Ledger
from leastwise.prepare.within import group_level_covariates
from leastwise.recipe.recipe import CategoryRule, Recipe

_SAMPLE_ROWS = 1_000
# With fewer rows a level than this, a GLM overstates its other coefficients (the incidental parameter problem).
_ROWS_TO_ITERATE = 30


def without_cluster_terms(recipe: Recipe, data: Data, family: Family, ledger: Ledger) -> Recipe:
    """The recipe without the columns of clusters that should not each get a coefficient."""
    for column, *others in ledger.request.clusters:
        is_droppable = not others and column in ledger.request.droppable and column in recipe.rules
        if is_droppable and (reason := _reason_to_leave_out(column, data, recipe, family)):
            ledger.leave_out(column, reason)
            recipe = replace(recipe, rules={name: rule for name, rule in recipe.rules.items() if name != column})
    return recipe


def _reason_to_leave_out(column: str, data: Data, recipe: Recipe, family: Family) -> str | None:
    rule = recipe.rules[column]
    if not isinstance(rule, CategoryRule) or rule.other is not None or rule.merged:
        return _("too few clusters have rows enough for a coefficient")
    if not family.fixed_weights and data.train < _ROWS_TO_ITERATE * len(rule.levels):
        return _("coefficients for such small clusters would bias the others")
    if covariates := group_level_covariates(data, recipe, [rule], data.sample(recipe, _SAMPLE_ROWS)).get(column):
        return _("{column} is the same within each cluster, and would have no estimate beside it", column=covariates[0])
    return None
