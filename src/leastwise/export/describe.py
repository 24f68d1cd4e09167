"""A fitted model as arithmetic, from a row's cells to the columns of its prediction."""

from leastwise.design.encoder import Encoder
from leastwise.design.terms import rule_names
from leastwise.export.arithmetic import Arithmetic, Contribution, Step, Value, op, total
from leastwise.export.columns import Columns
from leastwise.export.expressions import Expressions
from leastwise.export.fills import FilledColumns
from leastwise.export.known import blaming, require_known
from leastwise.export.links import outputs_of
from leastwise.export.terms import contribution
from leastwise.formula.spelling import label
from leastwise.model.fitted import Fitted
from leastwise.wording import quoted


def describe(fitted: Fitted) -> Arithmetic:
    design, estimates, rules = fitted.design, fitted.estimates, fitted.recipe.rules
    with blaming("This model"):
        require_known(fitted)
        columns = FilledColumns(fitted.recipe, fitted.recipe.fills) if fitted.recipe.fills else Columns(fitted.recipe)
    expressions = Expressions(lambda leaf: columns.number(label(leaf)), design.learned)
    centres = estimates.shift + estimates.means
    parts = []
    for term, span in zip(design.terms, Encoder(design, fitted.recipe).spans):
        with blaming(f"The term {quoted(term.name)}"):
            require_known([term, *(rules[name] for variable in term.variables for name in rule_names(variable))])
            value = contribution(term.name, term, estimates.beta[span], centres[span], columns, expressions)
        parts.append(Contribution(term.name, term.columns, value))
    # The centres are rounded, and the baseline makes up for that.
    baseline = float((centres - estimates.shift) @ estimates.beta)
    eta = Step("sum", total([baseline, *(part.value for part in parts)]))
    with blaming("This model"):
        outputs = outputs_of(fitted, eta, columns.cells)
    explanation: dict[str, Value] = {"baseline": baseline}
    explanation |= {f"contribution:{part.term}": op("if", op("is missing", eta), None, part.value) for part in parts}
    inputs, family = list(columns.cells.inputs.values()), fitted.family
    return Arithmetic(family.target.column, inputs, outputs, explanation, family.scale_words, baseline, parts)
