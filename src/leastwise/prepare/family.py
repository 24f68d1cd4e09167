"""The family that a request means, with what it must know of the target's rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.clean.recipe import CategoryRule, Recipe, Rows
from leastwise.core.scores import weighted_sum
from leastwise.design.encoder import Encoder
from leastwise.design.terms import Design, describe_target, rule_names
from leastwise.errors import LeastwiseError
from leastwise.families import Family, family_for
from leastwise.formula.spelling import label
from leastwise.passes.data import Data
from leastwise.prepare.learning import learn_terms
from leastwise.prepare.request import Request
from leastwise.wording import argument, number, quoted


def choose_family(request: Request, data: Data, recipe: Recipe) -> Family:
    options, design = request.options, Design(request.formula.target, (), True, {}, offsets=request.formula.offsets)
    target = replace(describe_target(design.target, recipe.target, options.threshold), exposure=options.exposure or "")
    family = family_for(options.family, target)
    if not design.offsets and not family.needs:
        return family
    for offset in design.offsets:
        if any(isinstance(recipe.rules.get(name), CategoryRule | None) for name in rule_names(offset)):
            raise LeastwiseError(f"The offset {label(offset)} needs numbers.", "Give a column of numbers.")
    bare = Encoder(learn_terms(data, design, recipe), recipe).restricted([])[0]
    look = partial(_look, family, bare)
    weight, offsets, fractions = data.reduce("checking the target", bare, look)
    if data.test:
        data.reduce("checking the target", bare, look, "test")
    return replace(family, target=replace(target, offset=float(offsets / weight), whole=not fractions))


def _look(family: Family, encoder: Encoder, rows: Rows) -> np.ndarray:
    """The rows' weight, their weighted offsets, and how many targets are fractions. Refuses what cannot be fitted."""
    column, exposure = family.target.column, family.target.exposure
    if (wrong := family.impossible(rows.y)).any():
        row = int(wrong.argmax())
        raise LeastwiseError(
            f"{quoted(column)} is {number(rows.y[row], 6)} in {rows.place(row)}, "
            f"and a {family.name} model needs {family.needs}.",
            f"Mend it, leave it out with --na {argument(f'{column}={rows.y[row]:.15g}')}, or use another --family.",
        )
    if exposure and (wrong := rows.values[exposure] <= 0).any():
        row = int(wrong.argmax())
        value = rows.values[exposure][row]
        raise LeastwiseError(
            f"The exposure {quoted(exposure)} is {number(value, 6)} in {rows.place(row)}, and must be above 0.",
            f"It has no rate: leave such rows out with --na {argument(f'{exposure}={value:.15g}')}.",
        )
    lines = np.ones(len(rows)), np.broadcast_to(encoder.offset(rows), len(rows)), rows.y != np.rint(rows.y)
    return np.array([weighted_sum(line, rows.weights) for line in lines])
