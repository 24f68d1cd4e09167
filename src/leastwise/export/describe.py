"""A fitted model as arithmetic, from a row's cells to the columns of its prediction."""

from functools import partial
from itertools import chain

from leastwise.design.cells import encoder_for
from leastwise.design.terms import rule_names
from leastwise.export.arithmetic import Arithmetic, Contribution, Step, Value, op, total
from leastwise.export.columns import Columns
from leastwise.export.curves import Curves
from leastwise.export.expressions import Expressions
from leastwise.export.fills import FilledColumns
from leastwise.export.known import blaming, require_known
from leastwise.export.links import outputs_of
from leastwise.export.terms import contribution
from leastwise.formula.spelling import columns_of, label
from leastwise.model.fitted import Fitted
from leastwise.model.shapes import Shapes
from leastwise.wording import quoted


def describe(fitted: Fitted) -> Arithmetic:
    design, estimates, rules = fitted.design, fitted.estimates, fitted.recipe.rules
    with blaming("This model"):
        require_known(fitted)
        columns = FilledColumns(fitted.recipe, fitted.recipe.fills) if fitted.recipe.fills else Columns(fitted.recipe)
    expressions = Expressions(lambda leaf: columns.number(label(leaf)), design.learned)
    centres, family = estimates.shift + estimates.means, fitted.family
    made = (
        Curves(Shapes(fitted), columns).contribution
        if design.shape == "curved"
        else partial(contribution, columns, expressions)
    )
    parts = []
    for term, span in zip(design.terms, encoder_for(design, fitted.recipe, estimates.shift).spans):
        with blaming(f"The term {quoted(term.name)}"):
            require_known([term, *(rules[name] for variable in term.variables for name in rule_names(variable))])
            parts.append(
                Contribution(term.name, term.columns, made(term.name, term, estimates.beta[span], centres[span]))
            )
    if design.offsets:
        name = f"offset({' + '.join(map(label, design.offsets))})"
        with blaming(f"The term {quoted(name)}"):
            require_known([rules[rule] for offset in design.offsets for rule in rule_names(offset)])
            value = Step("offset effect", total([*map(expressions.value, design.offsets), -family.target.offset]))
        parts.append(Contribution(name, tuple(dict.fromkeys(chain(*map(columns_of, design.offsets)))), value))
    # The centres are rounded, and the baseline makes up for that.
    baseline = float((centres - estimates.shift) @ estimates.beta) + family.target.offset
    eta = Step("sum", total([baseline, *(part.value for part in parts)]))
    with blaming("This model"):
        outputs = outputs_of(fitted, eta, columns.cells)
    explanation: dict[str, Value] = {"baseline": baseline}
    explanation |= {f"contribution:{part.term}": op("if", op("is missing", eta), None, part.value) for part in parts}
    inputs = list(columns.cells.inputs.values())
    return Arithmetic(family.target.column, inputs, outputs, explanation, family.scale_words, baseline, parts)
