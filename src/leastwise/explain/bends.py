"""What a curve in each number column gains over its straight line."""

from leastwise.checks.curvature import Bend
from leastwise.core import distributions
from leastwise.explain.candidates import is_flexible
from leastwise.explain.widened import Widened
from leastwise.formula.spelling import source
from leastwise.formula.tree import Name, Product


def bends(widened: Widened) -> list[Bend]:
    """Each column is bent by itself. The test is F, or without a free scale the score test."""
    forms, rows = widened.candidates.forms, widened.candidates.rows.total
    straight: list[Product] = [(Name(name),) for name in forms]
    before = widened.residual_squares(0, straight)
    # In a nearly exact fit the gains would be those of rounding.
    if before <= 1e-7 * widened.residual_squares(0, []):
        return []
    found = []
    for name, choices in forms.items():
        curve = next(filter(is_flexible, choices), None)
        if curve is None:
            continue
        bent = [(curve,) if term == (Name(name),) else term for term in straight]
        df = widened.width(bent) - len(straight)
        spare = rows - widened.fixed_columns - widened.width(bent)
        if spare <= 0:
            continue
        after = min(max(widened.residual_squares(0, bent), 1e-12 * before), before)
        gain = before - after
        if not widened.family.free_scale:
            share, p_value = gain / rows, distributions.joint(gain, df, None)
        else:
            share, p_value = gain / before, distributions.joint(gain * spare / after, df, spare)
        found.append(Bend(name, source(curve), min(share, 1.0), float(p_value)))
    return found
