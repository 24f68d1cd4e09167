"""What is not known of the linear predictor where a column's value is not."""

import numpy as np

from leastwise.clean.recipe import MISSING, CategoryRule
from leastwise.core.summary import Summary
from leastwise.design.encoder import Encoder
from leastwise.design.terms import rule_names


def spreads(encoder: Encoder, plain: Summary, beta: np.ndarray) -> dict[str, float]:
    """For each rule, the mean square by which its main effects differ from what a gap in it is taken to be."""
    spans: dict[str, list[int]] = {}
    for term, span in zip(encoder.design.terms, encoder.spans):
        for name in rule_names(term.variables[0]) if len(term.variables) == 1 else ():
            spans.setdefault(name, []).extend(at for at in span if not encoder.names[at].endswith(f"[{MISSING}]"))
    out = {}
    for name, columns in spans.items():
        rule, own = encoder.recipe.rules[name], beta[columns]
        if len(columns) == 1:
            squares = float(own[0] ** 2 * plain.squares[columns[0]])
        else:
            squares = float(own @ plain.centred(np.array(columns, np.intp)) @ own)
        if isinstance(rule, CategoryRule) and rule.missing == 0 and len(columns) < len(rule.levels):
            squares += float(own @ plain.means[columns]) ** 2 * plain.weight
        out[name] = max(squares, 0.0) / plain.weight
    return out
