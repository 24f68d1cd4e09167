"""Texts other than formulas that the same grammar reads: conditions on rows, new values, and hypotheses."""

from collections.abc import Collection, Mapping
from itertools import pairwise

from leastwise.formula.spelling import SUM
from leastwise.formula.tokens import BACKTICKS, Cursor, Token
from leastwise.formula.tree import COMPARISONS, CONDITIONS, Call, Constant, Expression, Name, Operation, walk
from leastwise.formula.variables import ExpressionParser
from leastwise.language import N_, _, sentences
from leastwise.names import match_column, nearest
from leastwise.wording import quoted

_SMOOTH = {"+", "-", "*", "/", "^", "I", "log", "log1p", "log10", "log2", "exp", "sqrt"}


def parse_expression(text: str, columns: Collection[str], noun: str = N_("expression")) -> Expression:
    """Arithmetic or a condition that each row can answer by itself. Names need no backticks here."""
    parser = ExpressionParser(
        text, columns, noun, {name: name for name in columns if " " in name.strip() or "(" in name}
    )
    start = parser.next
    expression = parser.expression()
    parser.expect("end", _("an operator"), sentences(_('Write as in year >= 2020 & region == "West".'), _(BACKTICKS)))
    for part in walk(expression):
        if isinstance(part, Call) and part.function in ("scale", "lag", "diff"):
            raise parser.error(
                start,
                _(
                    "The {noun} cannot hold {function}(), which looks at other rows",
                    noun=parser.noun,
                    function=part.function,
                ),
            )
    return expression


def parse_condition(text: str, columns: Collection[str]) -> Expression:
    """What `--where` takes: a comparison, logic, or a column of yes and no."""
    match condition := parse_expression(text, columns, N_("condition")):
        case Name() | Call("is.na"):
            return condition
        case Operation(operator) if operator in CONDITIONS and any(isinstance(part, Name) for part in walk(condition)):
            return condition
    cursor = Cursor(text, N_("condition"))
    raise cursor.error(cursor.next, _("The condition compares no column with anything"), _("Write as in year >= 2020."))


def parse_hypothesis(text: str, spellings: Mapping[str, str]) -> list[Expression]:
    """What `a = b`, `a = b = c` or `a = 0, b = 0` says is zero. `spellings` names the coefficients."""
    parser = _HypothesisParser(text, spellings.values(), N_("hypothesis"), spellings)
    start = parser.next
    zeros: list[Expression] = []
    while not zeros or parser.accept(","):
        sides = [parser.expression(SUM)]
        while parser.accept("=", "=="):
            sides.append(parser.expression(SUM))
        zeros += [Operation("-", pair) for pair in pairwise(sides if sides[1:] else [*sides, Constant(0.0)])]
    hint = _("Tests are two-sided: write a = b.") if parser.next.kind in COMPARISONS else parser.hint(text)
    parser.expect("end", _("'=' or an operator"), hint)
    for zero in zeros:
        if not any(isinstance(part, Name) for part in walk(zero)):
            raise parser.error(start, _("The hypothesis names no coefficient"), parser.hint(text))
        for part in walk(zero):
            step = part.operator if isinstance(part, Operation) else part.function if isinstance(part, Call) else "+"
            if step not in _SMOOTH:
                raise parser.error(
                    start, _("A hypothesis cannot hold {step}", step=step), _("Use arithmetic, exp, log and sqrt.")
                )
    return zeros


class _HypothesisParser(ExpressionParser):
    def hint(self, text: str) -> str:
        return nearest(text.partition("=")[0].strip(), self.columns)

    def _column(self, token: Token) -> str:
        if name := match_column(token.text, self.columns):
            return name
        written = token.text if token.kind == "quoted" else self.text[token.position :].split()[0]
        raise self.error(token, _("There is no coefficient {written}", written=quoted(written)), self.hint(written))
