"""The family that a request means, with what it must know of the target's rows."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.families import Family, Target, family_for
from leastwise.formula.spelling import label
from leastwise.language import _
from leastwise.passes.data import Data
from leastwise.prepare.request import Request
from leastwise.prepare.stateful_terms import learn_terms
from leastwise.prepare.survey.first_pass import Survey
from leastwise.prepare.target.classes import declared_order
from leastwise.recipe.recipe import CategoryRule, Recipe, Rows
from leastwise.stats.scores import weighted_sum
from leastwise.terms.design import Design, describe_target, rule_names
from leastwise.terms.encoder import Encoder
from leastwise.wording import marks_as_missing, number, quoted


def choose_family(survey: Survey, request: Request, data: Data, recipe: Recipe) -> Family:
    """The family, with starting values from a pass over the target wherever it needs any."""
    options = request.options
    design = Design(request.formula.target, (), True, {}, offsets=request.formula.offsets)
    target = replace(
        describe_target(design.target, recipe.target, options.threshold),
        exposure=options.exposure or "",
        quantile=options.quantile or 0.5,
        ordered=bool(declared_order(survey, request, recipe.target.classes or ()))
        and request.target not in options.reference,
    )
    family = family_for(options.family, target)
    if family.needs_order and request.target in options.reference:
        raise LeastwiseError(
            _("An ordinal model has no reference class."), _("Give the classes in order with --order.")
        )
    if design.offsets and not family.takes_offsets:
        raise LeastwiseError(
            _("A {family} model takes no offset: it would suit no class.", family=family.name), _("Make it a term.")
        )
    if family.needs_order and not request.formula.intercept:
        raise LeastwiseError(_("An ordinal model's cut points are its intercepts."), _("Leave out the 0 or the - 1."))
    if not design.offsets and not family.needs and family.predictors == 1:
        return family
    for offset in design.offsets:
        if any(isinstance(recipe.rules.get(name), CategoryRule | None) for name in rule_names(offset)):
            raise LeastwiseError(
                _("The offset {offset} needs numbers.", offset=label(offset)), _("Give a column of numbers.")
            )
    null_model = Encoder(learn_terms(data, design, recipe), recipe).restricted([])[0]
    sums = partial(_checked_sums, family, null_model)
    weight, offsets, fractions, zeros, total, rows = data.reduce(_("checking the target"), null_model, sums).tolist()
    if data.test:
        data.reduce(_("checking the target"), null_model, sums, "test")
    family = family.started(total / weight, weight / rows, options.power)
    shares = _class_shares(data, null_model, target) if family.predictors > 1 else ()
    target = replace(target, offset=offsets / weight, whole=not fractions, has_zeros=bool(zeros), shares=shares)
    return replace(family, target=target)


def require_room(family: Family, design: Design) -> None:
    if family.predictors > 1 and (size := family.places(design.width).max() + 1) > limits.CLASS_COEFFICIENTS:
        raise LeastwiseError(
            _(
                "The model would have {size} coefficients, and the limit for several classes is {limit}.",
                size=f"{size:,}",
                limit=f"{limits.CLASS_COEFFICIENTS:,}",
            ),
            _("Name fewer columns with --features, or fit one class against the rest with --positive."),
        )


def _class_shares(data: Data, encoder: Encoder, target: Target) -> tuple[float, ...]:
    weights, counts, places = data.reduce(_("counting classes"), encoder, partial(_count, len(target.classes)))
    if len(rare := np.flatnonzero(counts < 2)):
        label = target.classes[rare[0]]
        if counts[rare[0]]:
            problem = _(
                "The class {label} of {column} has only one training row, {place}, so nothing can be learned of it.",
                label=quoted(label),
                column=quoted(target.column),
                place=places[rare[0]][0],
            )
        else:
            problem = _(
                "The class {label} of {column} has no training row, so nothing can be learned of it.",
                label=quoted(label),
                column=quoted(target.column),
            )
        option = marks_as_missing([target.column], [label])
        raise LeastwiseError(problem, _("Mend it if it is mistyped, or leave it out with {option}.", option=option))
    return tuple((weights / weights.sum()).tolist())


def _count(size: int, rows: Rows) -> tuple[np.ndarray, np.ndarray, dict[int, list[str]]]:
    """Each class's weight and rows, and where those of one row are."""
    codes = rows.y.astype(np.intp)
    counts = np.bincount(codes, rows.counts, size)
    places = {code: [rows.place(int(np.argmax(codes == code)))] for code in np.flatnonzero(counts == 1).tolist()}
    return np.bincount(codes, rows.weights, size), counts, places


def _checked_sums(family: Family, encoder: Encoder, rows: Rows) -> np.ndarray:
    """Weighted sums of 1, the offsets, the fractions, the zeros and the targets, and then the number of rows."""
    _require_possible(family, rows)
    lines = np.ones(len(rows)), np.broadcast_to(encoder.offset(rows), len(rows)), rows.y % 1 > 0, rows.y == 0, rows.y
    return np.array([*(weighted_sum(line, rows.weights) for line in lines), rows.total])


def _require_possible(family: Family, rows: Rows) -> None:
    """Refuse a target outside the family's support, and an exposure that is not positive."""
    column = family.target.column
    exposure = family.target.exposure
    if (wrong := family.impossible(rows.y)).any():
        row = int(wrong.argmax())
        value = rows.y[row]
        option = marks_as_missing([column], [f"{value:.15g}"])
        raise LeastwiseError(
            _(
                "{column} is {value} in {place}, and a {family} model needs {needs}.",
                column=quoted(column),
                value=number(value, 6),
                place=rows.place(row),
                family=family.name,
                needs=_(family.needs),
            ),
            _("Mend it, leave it out with {option}, or use another --family.", option=option),
        )
    if exposure and (wrong := rows.values[exposure] <= 0).any():
        row = int(wrong.argmax())
        value = rows.values[exposure][row]
        option = marks_as_missing([exposure], [f"{value:.15g}"])
        raise LeastwiseError(
            _(
                "The exposure {exposure} is {value} in {place}, and must be above 0.",
                exposure=quoted(exposure),
                value=number(value, 6),
                place=rows.place(row),
            ),
            _("It has no rate: leave such rows out with {option}.", option=option),
        )
