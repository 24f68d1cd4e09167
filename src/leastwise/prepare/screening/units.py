"""The column that names repeated units, such as patients, which automatic choice gives a random intercept."""

from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.linalg.gram import gram_of
from leastwise.linalg.solve import solve
from leastwise.prepare.column_names import is_named_as_code, is_named_as_id, is_stored_index
from leastwise.prepare.prepared import Prepared
from leastwise.prepare.within import differing, matching_pairs, observed_table
from leastwise.recipe.profile import LevelProfile
from leastwise.recipe.recipe import CategoryRule, NumberRule, Rows, Rule
from leastwise.terms.encoder import Encoder

_FEWEST_UNITS = 10
# Without a column that is constant within them, units are many and have few rows each.
_MANY_UNITS = 30
_FEW_ROWS = 15
# A few levels with more rows than this each, such as months, are an ordinary category.
_MANY_ROWS = 150
# The score statistic above which correlation within units is clear: the normal distribution's upper 1% point.
_CLEAR = 2.33
# The pairs of rows from one unit on which a column is seen to be constant, and how many must differ by chance.
_PAIRS = 300
_TELLING_PAIRS = 10
# The correlation of neighbouring groups' means above which they follow a measurement. It takes so many groups to tell,
# and this ratio of mean squares, or noise would hide it.
_NEIGHBOURS_ALIKE = 0.5
_ORDERED_UNITS = 20
_LEAST_F = 5.0


class _Unit(NamedTuple):
    """A column that could name units, the score test of its residuals, and whether it earns a random intercept."""

    column: str
    score: float
    is_random: bool


def repeated_unit(prepared: Prepared) -> str | None:
    """Of the columns that could name units, the one within which the residuals are most clearly correlated.

    A unit within which neither the residuals nor any predictor is correlated would get a variance of 0, and so would
    change nothing.
    """
    request = prepared.request
    options = request.options
    has_groups = request.effect_sets or options.cluster or options.unit or options.by or request.pooled_encoder
    if has_groups or options.se or options.penalty or options.counts or request.directions or not prepared.family.mixes:
        return None
    units = _units(prepared, [column for column in request.predictors if column in request.droppable])
    return next((unit.column for unit in units if unit.is_random), None)


def unused_units(prepared: Prepared) -> list[str]:
    """The unused columns within which the residuals are clearly correlated, the clearest first."""
    return [unit.column for unit in _units(prepared, prepared.request.unused) if unit.score > _CLEAR]


def _units(prepared: Prepared, columns: Iterable[str]) -> list[_Unit]:
    """Those of the columns that could name units, by falling score."""
    if not (rules := _candidates(prepared, columns)):
        return []
    recipe = replace(prepared.recipe, rules=prepared.recipe.rules | rules)
    sample = prepared.data.sample(recipe, max(3_000, round(15 * prepared.data.train**0.5)))
    table = observed_table(sample)
    units = (_as_unit(prepared, rule, sample, table) for rule in rules.values())
    return sorted(filter(None, units), key=lambda unit: -unit.score)


def _as_unit(prepared: Prepared, rule: Rule, sample: Rows, table: np.ndarray) -> _Unit | None:
    """None unless the column's groups are many, repeat, and look like units more than like an ordinary category."""
    labels = np.where(sample.unknown.get(rule.name, False), np.nan, sample.observed(rule.name))
    # Each blank is a unit by itself.
    _labels, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True, equal_nan=False)
    # The number of training rows in a typical row's unit.
    typical_size = 1 + (sizes @ sizes / len(codes) - 1) * prepared.data.train / len(codes)
    if np.count_nonzero(sizes > 1) < _FEWEST_UNITS or typical_size < 1.5:
        return None
    others = {name: other for name, other in prepared.recipe.rules.items() if other.column != rule.column}
    covariates = [name for name in compress(sample.values, _are_constant(table, codes)) if name in others]
    # A column that is only checked needs no proof that it names units, unless a term may be a band of it.
    is_unused = rule.column in prepared.request.unused
    holds_labels = _names_units(rule, sample, covariates)
    if not (holds_labels or covariates or is_unused):
        return None
    are_many = len(sizes) >= _MANY_UNITS
    is_small = are_many and typical_size <= _FEW_ROWS
    is_hierarchy = covariates and (are_many or typical_size <= _MANY_ROWS)
    if not (is_hierarchy or is_small or is_unused):
        return None
    # Rows that only repeat their unit's target are copies, and leave no variance within units.
    if np.allclose(sample.y, (np.bincount(codes, sample.y) / sizes)[codes], rtol=1e-12, atol=0):
        return None
    group_level = {rule.column, *(others[name].column for name in covariates)}
    if covariates and not (holds_labels or _are_exchangeable(_residuals(prepared, sample, group_level), codes)):
        return None
    score = _score_test(_residuals(prepared, sample, {rule.column}), codes)
    if not covariates:
        return _Unit(rule.column, score, score > _CLEAR)
    varying = (sample.values[n] for n, r in others.items() if isinstance(r, NumberRule) and n not in covariates)
    return _Unit(
        rule.column, score, score > 0 or any(_score_test(each - each.mean(), codes) > _CLEAR for each in varying)
    )


def _candidates(prepared: Prepared, columns: Iterable[str]) -> dict[str, Rule]:
    """A rule for each column of labels or of whole numbers that has enough values. Only unused ones may have blanks."""
    survey = prepared.ledger.survey
    rules: dict[str, Rule] = {}
    for column in columns:
        seen = survey.profiles[column]
        if is_stored_index(column) or (seen.missing and column not in prepared.request.unused):
            continue
        reading = survey.readings[column]
        name = f" unit {column}"
        if isinstance(seen, LevelProfile):
            if _FEWEST_UNITS <= len(seen.tally.keys) < seen.present:
                rules[name] = CategoryRule(name, column, reading, tuple(seen.tally.labels), ())
        elif (
            survey.bare_numbers(column)
            and seen.high - seen.low >= _FEWEST_UNITS - 1
            and not (seen.low % 1 or seen.high % 1)
        ):
            rules[name] = NumberRule(name, column, reading, seen.low, seen.high)
    return rules


def _are_constant(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Whether each line of the table agrees in pairs of rows from one unit, and would often differ by chance."""
    first, second = matching_pairs(codes, _PAIRS)
    by_chance = differing(table, first, np.random.default_rng(0).permutation(second))
    return (differing(table, first, second) == 0) & (by_chance >= min(_TELLING_PAIRS, len(first) / 4))


def _names_units(rule: Rule, sample: Rows, covariates: list[str]) -> bool:
    """Whether a column holds labels: it is text, or named as a code, or its group-level covariates zigzag along it.

    A covariate that is only a band of a measurement, as an age group is of age, changes in one direction.
    """
    if isinstance(rule, CategoryRule) or is_named_as_code(rule.column) or is_named_as_id(rule.column):
        return True
    if not covariates:
        return False
    distinct, first = np.unique(sample.values[rule.name], return_index=True)
    changes = (np.diff(sample.values[name][first].astype(float)) for name in covariates)
    turns = (np.count_nonzero(np.diff(np.sign(each[each != 0]))) for each in changes)
    return any(count >= max(len(distinct) / 6, 3) for count in turns)


def _are_exchangeable(residuals: np.ndarray, codes: np.ndarray) -> bool:
    """Whether the groups' mean residuals clearly differ, and yet say little of the next group's in order.

    Units that are numbered one arm after another look like a measurement with its bands, but a measurement's effect is
    alike at neighbouring values. The residuals must hold all of that effect, so the bands cannot be in their fit.
    """
    sizes = np.bincount(codes)
    means = np.bincount(codes, residuals) / sizes
    within = np.square(residuals - means[codes]).sum() / (len(codes) - len(sizes))
    between = sizes @ means**2 / len(sizes)
    if len(sizes) < _ORDERED_UNITS or between <= _LEAST_F * within:
        return False
    return bool(np.corrcoef(means[1:], means[:-1])[0, 1] < _NEIGHBOURS_ALIKE)


def _residuals(prepared: Prepared, sample: Rows, without: set[str]) -> np.ndarray:
    """By least squares on the other columns, without any that has many levels itself."""
    terms = [term for term in prepared.design.terms if without.isdisjoint(term.columns) and term.width < _MANY_UNITS]
    encoder = Encoder(prepared.design, prepared.recipe).restricted(terms)[0]
    block = encoder.with_target(sample)
    block.values[1:] -= block.values[1:].mean(axis=1, keepdims=True)
    beta = solve(gram_of(block, None, encoder.shift, len(sample)), encoder.allowed, 0).beta
    return block.values[-1] - block.times(beta)


def _score_test(residuals: np.ndarray, codes: np.ndarray) -> float:
    """The score test of a random intercept's variance, as a standard normal statistic (Breusch and Pagan 1980)."""
    squares = np.bincount(codes, residuals**2)
    products = np.bincount(codes, residuals) ** 2 - squares
    variance = 2 * np.sum(squares**2 - np.bincount(codes, residuals**4))
    return float(products.sum() / np.sqrt(variance)) if variance > 0 else 0.0
