"""A fitted model as arithmetic, from a row's cells to the columns of its prediction."""

from itertools import chain

import numpy as np

from leastwise import limits
from leastwise.export.arithmetic import (
    Arithmetic,
    Contribution,
    Eta,
    Step,
    Value,
    first_of,
    op,
    total,
)
from leastwise.export.translation.cells import Cells
from leastwise.export.translation.columns import Columns
from leastwise.export.translation.known import Inexact, blaming, require_known
from leastwise.export.translation.links import outputs_of
from leastwise.export.translation.terms import Terms
from leastwise.formula.spelling import columns_of, label
from leastwise.formula.tree import Operation, walk
from leastwise.language import _
from leastwise.model.fitted import Fitted
from leastwise.model.groups import Grouped
from leastwise.recipe.groups import Grouping
from leastwise.recipe.recipe import NumberRule
from leastwise.terms.design import LevelEffects, RandomEffects, rule_names
from leastwise.terms.encoder import Encoder
from leastwise.wording import quoted


def describe(fitted: Fitted) -> Arithmetic:
    family = fitted.family
    estimates = fitted.estimates
    with blaming(_("This model")):
        require_known(fitted)
        terms = Terms(fitted)
    cells = terms.columns.cells
    betas = family.additive(estimates.beta, estimates.shift)
    sums = [_linear_predictor(name, beta, fitted, terms) for name, beta in betas.items()]
    required = _required(fitted, terms.columns)
    etas = [
        Step(f"sum{each.name}", total([each.baseline, *(part.value for part in each.contributions), *required]))
        for each in sums
    ]
    with blaming(_("This model")):
        outputs = outputs_of(fitted, etas, cells)
    explanation: dict[str, Value] = {}
    for each, eta in zip(sums, etas):
        explanation[f"baseline{each.name}"] = each.baseline
        for part in each.contributions:
            explanation[f"contribution:{part.term}{each.name}"] = op("if", op("is missing", eta), None, part.value)
    return Arithmetic(family.target.column, list(cells.inputs.values()), outputs, explanation, family.scale_words, sums)


def _required(fitted: Fitted, columns: Columns) -> list[Value]:
    """Values that are 0, but missing where a column without imputation is, since `predict` then gives no prediction.

    A missing value reaches the sum by itself, unless it is in a condition that may not look at it.
    """
    design = fitted.design
    names = [
        name
        for variable in chain(design.offsets, *(term.variables for term in design.terms))
        if any(isinstance(part, Operation) and part.operator in ("ifelse", "&", "|") for part in walk(variable))
        for name in rule_names(variable)
        if isinstance(rule := columns.rules[name], NumberRule) and not rule.keeps_missing
    ]
    return [op("if", op("is missing", columns.number(name)), None, 0.0) for name in dict.fromkeys(names)]


def _linear_predictor(name: str, beta: np.ndarray, fitted: Fitted, terms: Terms) -> Eta:
    design = fitted.design
    estimates = fitted.estimates
    rules = fitted.recipe.rules
    usual_offset = fitted.family.target.offset
    centres = estimates.shift + estimates.means
    parts = []
    for term, span in zip(design.terms, Encoder(design, fitted.recipe).spans):
        with blaming(_("The term {term}", term=quoted(term.name))):
            require_known([term, *(rules[rule] for variable in term.variables for rule in rule_names(variable))])
            value = terms.contribution(term.name + name, term, beta[span], centres[span])
        parts.append(Contribution(term.name, term.columns, value))
    if design.offsets:
        words = f"offset({' + '.join(map(label, design.offsets))})"
        with blaming(_("The term {term}", term=quoted(words))):
            require_known([rules[rule] for offset in design.offsets for rule in rule_names(offset)])
            value = Step("offset effect", total([*map(terms.expressions.value, design.offsets), -usual_offset]))
        parts.append(Contribution(words, tuple(dict.fromkeys(chain(*map(columns_of, design.offsets)))), value))
    for grouping, each in zip(fitted.recipe.sets, design.sets):
        with blaming(_("The set of effects {name}", name=quoted(each.name))):
            require_known([part.reading for part in grouping.parts])
            parts.append(Contribution(each.label, each.columns, _level_effects(grouping, each, terms)))
    # The centres are rounded, and the baseline makes up for that.
    return Eta(name, float((centres - estimates.shift) @ beta) + usual_offset, parts)


def _level_effects(grouping: Grouping, effects: LevelEffects, terms: Terms) -> Step:
    """The absorbed effect or random intercept of a row's level, plus its random slopes times their columns."""
    assert effects.effects is not None
    intercept = terms.by_level(grouping, effects.effects)
    if not isinstance(effects, RandomEffects) or not effects.terms:
        return intercept
    assert effects.slopes is not None
    pairs = zip(terms.slope_columns(effects), effects.slopes)
    slopes = (column * terms.by_level(grouping, values) for column, values in pairs)
    return Step(f"{effects.label} effect", total([intercept, *slopes]))


def describe_groups(grouped: Grouped) -> Arithmetic:
    """Every group's arithmetic, of which a row takes its own group's."""
    division = grouped.comparison.division
    with blaming(
        _("A model for each {column}", column=quoted(division.column)),
        _("Export each group's, as in models[level].export(path)."),
    ):
        if len(division.levels) > limits.EXPORTED_GROUPS:
            raise Inexact(_("there are more than {limit} groups", limit=limits.EXPORTED_GROUPS))
    models = list(map(describe, grouped.models))
    cells = Cells({})
    group = cells.level_number(division.column, division.reading, division.levels)

    def chosen(tables: list[dict[str, Value]]) -> dict[str, Value]:
        return {
            name: first_of(
                op("if", op("=", group, float(at)), each[name], None) for at, each in enumerate(tables) if name in each
            )
            for name in dict.fromkeys(chain(*tables))
        }

    inputs = {given.column: given for given in chain(cells.inputs.values(), *(model.inputs for model in models))}
    outputs = chosen([model.outputs for model in models])
    explanation = chosen([model.explanation for model in models])
    return Arithmetic(models[0].title, list(inputs.values()), outputs, explanation, "", [])
