"""Finding leaks and exact sums. A sample of the training rows proposes an equation, and all of them decide."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.language import _
from leastwise.passes.data import Data
from leastwise.prepare.screening.identities import (
    FEWEST_SPARE_ROWS,
    LOOSEST_FIT,
    Columns,
    Identity,
    Tally,
    borne_out,
    fit_identity,
    standardized,
)
from leastwise.prepare.screening.leaks import find_identity
from leastwise.recipe.recipe import CategoryRule, NumberRule, Recipe, Rows
from leastwise.terms.encoder import Encoder

_MOST_LEAKS = 10
_FEW_VARIED = 20
_SEARCHED_CELLS = 2**23


class Leak(NamedTuple):
    """An equation that gives the target. `columns` are those that must go to break it."""

    text: str
    columns: list[str]
    may_be_law: bool = False


def find_leaks(data: Data, encoder: Encoder, sample: Rows) -> Iterator[Leak]:
    """The identities that give the target, and the categories of which each level has one value of it."""
    recipe = encoder.recipe
    target = recipe.target.column
    sample = _varied(data, recipe, sample)
    values = _number_values(recipe, sample)
    for _leak in range(_MOST_LEAKS):
        found = find_identity(target, values)
        if not found or not _holds(data, encoder, partial(_tally, found, recipe)):
            break
        leak = Leak(str(found), found.leaking_columns(values), found.may_be_law(values))
        yield leak
        for name in leak.columns:
            del values[name]
    for rule in recipe.rules.values():
        if isinstance(rule, CategoryRule) and (tally := _relabelling(rule, sample)) and _holds(data, encoder, tally):
            text = _("{target} follows from the level of {column}", target=target, column=rule.column)
            yield Leak(text, [rule.column])


def find_sums(
    data: Data, encoder: Encoder, sample: Rows, names: list[str], free: Collection[str]
) -> dict[str, Identity]:
    """The `free` columns that follow from those before them in `names`, each with its identity."""
    found: dict[str, Identity] = {}
    values = _number_values(encoder.recipe, sample)
    candidates = list(_near_sums(names, sample.values))
    if sample.gaps.keys() & names:
        # Imputed values hide a sum, so the complete rows are searched too.
        candidates += _near_sums([name for name in names if np.mean(sample.gaps.get(name, 0)) <= 0.2], values)
    for name, others in candidates:
        others = [other for other in others if other not in found]
        if name not in free or name in found or not others:
            continue
        identity = fit_identity(name, others, values)
        if identity and _holds(data, encoder, partial(_tally, identity, encoder.recipe)):
            found[name] = identity
    return found


def _holds(data: Data, encoder: Encoder, tally: Callable[[Rows], Tally]) -> bool:
    return borne_out(data.reduce(_("checking an equation"), encoder, tally))


def _varied(data: Data, recipe: Recipe, sample: Rows) -> Rows:
    """The sample, or where the target nearly always has one value, rows among which it varies."""
    if len(sample) == data.train or np.count_nonzero(sample.y != np.median(sample.y)) >= _FEW_VARIED:
        return sample
    more = data.sample(recipe, max(_SEARCHED_CELLS // (len(sample.values) + 1), len(sample)))
    varied = more.y != np.median(more.y)
    return more.take(np.concatenate([np.flatnonzero(part)[: len(sample) // 2] for part in (varied, ~varied)]))


def _relabelling(rule: CategoryRule, sample: Rows) -> Callable[[Rows], Tally] | None:
    """The tally of the claim that a category's level gives the target, if the sample bears that out."""
    levels = len(rule.levels)
    if len(set(sample.y[: 2 * levels].tolist())) > levels:
        return None
    values, outcomes = np.unique(sample.y, return_inverse=True)
    codes = sample.values[rule.name]
    seen = np.bincount(codes, minlength=levels) > 0
    if not 1 < len(values) <= seen.sum() <= min(len(sample) // 5, len(sample) - FEWEST_SPARE_ROWS):
        return None
    table = np.zeros((levels, len(values)))
    np.add.at(table, (codes, outcomes), 1)
    by_level = np.where(seen, values[table.argmax(axis=1)], np.nan)
    tally = partial(_relabelled, rule.name, by_level, values[table.sum(axis=0).argmax()])
    return tally if borne_out(tally(sample)) else None


def _near_sums(names: list[str], values: Columns) -> Iterator[tuple[str, list[str]]]:
    """Each column that those before it nearly explain in the complete rows, with the ones that take part."""
    if len(names) < 2:
        return
    table = np.array([values[name] for name in names])
    table = table[:, ~np.isnan(table).any(axis=0)]
    room = table.shape[1] - FEWEST_SPARE_ROWS
    if room < 2:
        return
    z = standardized(table[:room])
    # Row j of the inverse Cholesky factor is the regression of column j on those before it, over its residual's norm.
    inverse = np.abs(np.linalg.inv(np.linalg.cholesky(z @ z.T + 1e-11 * np.eye(len(z)))))
    for index in np.flatnonzero(inverse.diagonal() > LOOSEST_FIT**-0.5):
        slopes = inverse[index, :index] / inverse[index, index]
        yield names[index], [names[at] for at in np.argsort(-slopes)[:40] if slopes[at] > 1e-6]


def _number_values(recipe: Recipe, rows: Rows) -> dict[str, np.ndarray]:
    """The observed values of the number columns, and the untransformed target."""
    values = {name: rows.observed(name) for name, rule in recipe.rules.items() if isinstance(rule, NumberRule)}
    return values | {recipe.target.column: rows.y}


def _tally(identity: Identity, recipe: Recipe, rows: Rows) -> Tally:
    return identity.tally(_number_values(recipe, rows))


def _relabelled(name: str, outcomes: np.ndarray, usual: float, rows: Rows) -> Tally:
    """The rows whose level gives their target, those whose level has an outcome, and those of them that are unusual."""
    expected = outcomes[rows.values[name]]
    known = ~np.isnan(expected)
    return int((expected == rows.y).sum()), int(known.sum()), int((rows.y[known] != usual).sum())
