"""Whether the column that `--cluster` names is also a term, when the choice of terms is automatic."""

import numpy as np

from leastwise.clean.recipe import CategoryRule, Recipe, Rows
from leastwise.families import Family
from leastwise.passes.data import Data

_SAMPLE_ROWS = 20_000
# With fewer rows than this for each level's own coefficient, an iterated fit overstates the other coefficients.
_ROWS_TO_ITERATE = 30


def reason_to_spare(column: str, data: Data, recipe: Recipe, family: Family) -> str | None:
    """Why the clusters should not each get a coefficient, as they would without `--cluster`."""
    rule = recipe.rules.get(column)
    if not isinstance(rule, CategoryRule) or rule.other is not None or rule.merged:
        return "too few clusters have rows enough for a coefficient"
    if not family.fixed_weights and data.train < _ROWS_TO_ITERATE * len(rule.levels):
        return "coefficients for such small clusters would bias the others"
    sample = data.sample(recipe, _SAMPLE_ROWS)
    trait = next((name for name in recipe.rules if name != column and _is_trait(sample, name, column)), None)
    return trait and f"{trait} is the same within each cluster, and would have no estimate beside it"


def _is_trait(sample: Rows, name: str, column: str) -> bool:
    known = ~sample.gaps[name] if name in sample.gaps else slice(None)
    values, clusters = sample.values[name][known], sample.values[column][known]
    own = np.zeros(clusters.max(initial=0) + 1)
    own[clusters] = values
    return bool((own[clusters] == values).all())
