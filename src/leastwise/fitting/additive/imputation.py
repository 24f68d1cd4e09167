"""Missing values in an additive model, which follows the straight model's choice of what to impute and to discount."""

from msgspec.structs import asdict, replace

from leastwise.prepare.imputation import MOST_IMPUTED_LEVELS, learn_imputation
from leastwise.prepare.prepared import Prepared
from leastwise.recipe.imputation import Imputation, ImputedColumn
from leastwise.recipe.imputation_weights import WeightedRecipe
from leastwise.recipe.recipe import NumberRule, Recipe

# A level that is missing stands for any, which biases the other effects by about this many times its variance.
_CATEGORY_BIAS = 50.0


def with_imputed_numbers(prepared: Prepared, straight: Recipe, recipe: Recipe, size: int) -> Recipe:
    """The `recipe` with formulas for numbers, learned on so many rows unless the straight model's serve.

    Rows that lack a category weigh less instead.
    """
    if not isinstance(straight, WeightedRecipe) or not (before := straight.fills):
        return recipe
    numbers = [column.name for column in before.imputed if not column.codes]
    # Larger categories are numbered anew once the model is chosen, so no formula reads them.
    rules = {n: r for n, r in recipe.rules.items() if isinstance(r, NumberRule) or len(r.levels) <= MOST_IMPUTED_LEVELS}
    narrow = replace(recipe, rules=rules)
    fills: Imputation | None = None
    if rules == straight.rules and len(numbers) == len(before.imputed):
        fills = _within_ranges(before, narrow)
    elif numbers and (fills := learn_imputation(narrow, prepared.data.sample(narrow, size), numbers)):
        fills = replace(fills, slopes=before.slopes[[before.spans[name].start for name in fills.spans]])
    categories = {name: variance for name, variance in before.column_variances.items() if name not in numbers}
    seldom = (name for name in categories if prepared.gaps[name] <= prepared.data.train / 3)
    biases = straight.weighting.biases | {name: _CATEGORY_BIAS * categories[name] for name in seldom}
    variances = straight.weighting.variances | categories
    # The straight model's dispersion and damping do not carry over to another link.
    weighting = replace(straight.weighting, variances=variances, biases=biases, damping=0.0, scale=0.0)
    return WeightedRecipe(**asdict(replace(recipe, fills=fills, groups=straight.groups)), weighting=weighting)


def _within_ranges(straight: Imputation, recipe: Recipe) -> Imputation:
    """The straight model's formulas for numbers, without its correction, and kept to where the curves are known."""
    rules = (recipe.rules[name] for name in straight.spans)
    bounded = tuple(ImputedColumn(rule.name, (rule.low, rule.high)) for rule in rules if isinstance(rule, NumberRule))
    return replace(straight, imputed=bounded, correction=0 * straight.correction)
