"""Learning the imputation formulas from a sample of rows. The target plays no part."""

from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from leastwise.linalg.solvers.em import fit_multivariate_normal
from leastwise.recipe.imputation import (
    CompleteColumn,
    Imputation,
    ImputedColumn,
    complete_matrix,
    patterns_of,
    variables_of,
)
from leastwise.recipe.recipe import NumberRule, Recipe, Rows, Rule

MOST_IMPUTED_LEVELS = 60
_MOST_VARIABLES = 400


def learn_imputation(
    recipe: Recipe, rows: Rows, names: Collection[str], unbounded: Collection[str] = ()
) -> Imputation | None:
    """Formulas for those of the `names` that have missing values in the rows, or None if none can have one.

    The `rows` are cleaned by the `recipe` without imputation. An imputed number stays within its training range, unless
    it is among the `unbounded`. The result's slopes and correction are 0.
    """
    counts = rows.repeats
    missing = {name: counts @ rows.gaps[name] for name in names if name in rows.gaps}
    imputed: list[ImputedColumn] = []
    # The columns that lack the most values have the first claim on a formula, and EM wants them last.
    for name in sorted(missing, key=lambda name: (missing[name], name), reverse=True):
        column = _imputed(recipe.rules[name], rows, bounded=name not in unbounded) if missing[name] else None
        if column and sum(each.size for each in [*imputed, column]) <= _MOST_VARIABLES:
            imputed.insert(0, column)
    if not imputed:
        return None
    chosen = {column.name for column in imputed}
    complete = tuple(_complete(rule) for name, rule in recipe.rules.items() if name not in chosen)
    at = np.arange(len(rows))
    patterns = patterns_of(imputed, rows, at)
    matrix = complete_matrix(complete, rows, at)
    regression, covariance = fit_multivariate_normal(matrix, variables_of(imputed, rows, at), patterns, counts)
    formula = patterns.pooled_regressions(covariance, counts) + np.eye(len(covariance))
    zeros = np.zeros(len(covariance))
    imputation = Imputation(complete, tuple(imputed), regression, covariance, formula, zeros, zeros, zeros)

    values = imputation.evaluate(*imputation.regressed(rows, at))
    averages = np.average(values, axis=1, weights=patterns.variables * counts)
    has_level = [bool(column.codes) and recipe.rules[column.name].marks_missing for column in imputed]
    return replace(imputation, centre=averages * np.repeat(has_level, patterns.sizes))


def _complete(rule: Rule) -> CompleteColumn:
    if isinstance(rule, NumberRule):
        return CompleteColumn(rule.name, rule.fill or 0.0)
    return CompleteColumn(rule.name, shares=rule.shares)


def _imputed(rule: Rule, rows: Rows, *, bounded: bool) -> ImputedColumn | None:
    """None for a column that does not vary in these rows, or has too many levels."""
    values = rows.values[rule.name][~rows.gaps[rule.name]]
    if not len(values) or values.min() == values.max():
        return None
    if isinstance(rule, NumberRule):
        return ImputedColumn(rule.name, (rule.low, rule.high) if bounded else None)
    codes = np.unique(values).tolist()
    return ImputedColumn(rule.name, codes=tuple(filter(None, codes))) if len(codes) <= MOST_IMPUTED_LEVELS else None
