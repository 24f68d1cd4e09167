"""Parsing a formula and expanding its operators into terms, as R's `terms()` does."""

from collections.abc import Collection, Iterable, Sequence

from leastwise import limits
from leastwise.formula.spelling import columns_of, label, source
from leastwise.formula.tokens import BACKTICKS, Token
from leastwise.formula.tree import (
    COMPARISONS,
    Call,
    Constant,
    Expression,
    Formula,
    Name,
    Operation,
    Product,
    RandomTerm,
    distinct_sets,
    walk,
)
from leastwise.formula.variables import ExpressionParser
from leastwise.language import N_, _, sentences

_Numbers = frozenset[int]
# Each term, as the numbers of its variables, with those of them that the text names and a `.` did not merely bring.
Terms = dict[_Numbers, _Numbers]

# Terms that repeat or cancel never reach the limit on terms, so the work of forming them has a limit of its own.
_STEPS = 100 * limits.FORMULA_TERMS
_EXAMPLE = N_("Write the target, then ~, then the terms: Price ~ Age + Fuel.")
# The hint for each sign that cannot stand between terms.
_MISPLACED = {
    **dict.fromkeys([*COMPARISONS, "=", "&"], N_("Write a condition inside I(), as in I(age > 50).")),
    "/": N_("Write a ratio as I(a/b), and b nested in a as a + a:b."),
    "|": N_("Write y ~ x | firm to absorb firms, or y ~ x + (1 | firm) for random effects. There are no instruments."),
    "$": N_("Write the column's name alone."),
}


def parse_formula(text: str, columns: Sequence[str], unavailable: Collection[str] = ()) -> Formula:
    """Parse `text` against a table's columns. A `.` stands for all but the target's columns and the `unavailable`.

    Any text gives a formula or a `LeastwiseError`. No tree in the result is taller than `limits.FORMULA_DEPTH`.
    """
    return _FormulaParser(text, columns, unavailable).formula()


class _FormulaParser(ExpressionParser):
    """Recursive descent, from the loosest operator to the tightest: + and -, then *, then :, then ^.

    `numbers` numbers the variables as they appear, and `adding` is false within what a minus subtracts.
    """

    def __init__(self, text: str, columns: Sequence[str], unavailable: Collection[str]) -> None:
        super().__init__(text, columns)
        self.unavailable = unavailable
        self.numbers: dict[Expression, int] = {}
        self.dot: Terms | None = None
        self.targets: tuple[str, ...] = ()
        self.offsets: list[Expression] = []
        self.random: list[RandomTerm] = []
        self.smooths: list[Product] = []
        self.intercept = True
        self.says_intercept = False
        self.adding = True
        self.steps = 0

    def formula(self) -> Formula:
        target = self._left_side()
        tilde = self.expect("~", "'~'", sentences(_(_EXAMPLE), _(BACKTICKS)))
        terms = self._sum()
        absorbed = self._absorbed() if self.accept("|") else ()
        self._close("end", _("an operator (+ - * : ^)"))
        if not terms and not self.intercept:
            raise self.error(tilde, _("The formula has neither a term nor an intercept"), _(_EXAMPLE))
        # A column that is absorbed or an offset is no "other column".
        groups = (*absorbed, *(term.columns for term in self.random))
        taken = {Name(column) for group in (*groups, *map(columns_of, self.offsets)) for column in group}
        unasked = {number for variable, number in self.numbers.items() if variable in taken}
        terms = {term: named for term, named in terms.items() if not (term - named) & unasked}
        variables = list(self.numbers)
        named = sorted(frozenset().union(*terms.values()))
        return Formula(
            target,
            self._products(terms),
            self.intercept,
            dotted=self.dot is not None,
            written=tuple(dict.fromkeys(column for number in named for column in columns_of(variables[number]))),
            offsets=tuple(dict.fromkeys(self.offsets)),
            absorbed=absorbed,
            references=tuple(self.references.items()),
            random=tuple(dict.fromkeys(self.random)),
            smooths=tuple(self.smooths),
        )

    def _close(self, kind: str, wanted: str) -> None:
        self.expect(kind, wanted, _(_MISPLACED.get(self.next.kind, BACKTICKS)))

    def _left_side(self) -> Expression:
        start = self.next
        if start.kind in ("~", "end") or "~" not in self.text:
            raise self.error(start, _("The formula has no target before a '~'"), _(_EXAMPLE))
        is_counted = self.at_call("cbind")
        written = self._successes_and_failures() if is_counted else self.expression(outermost=("C",))
        self.require_column(written, start)
        if any(isinstance(part, Call) and part.function in ("scale", "is.na") for part in walk(written)):
            hint = _("Use the column as it is. Each coefficient is also given standardized.")
            raise self.error(start, _("The target cannot hold scale() or is.na()"), hint)
        self.targets = columns_of(written)
        # One part of a ratio or a difference may well explain it.
        self.target = self.targets[0] if len(self.targets) == 1 else None
        return _as_target(written)

    def _successes_and_failures(self) -> Operation:
        hint = _("Write the successes and then the failures, as in cbind(dead, n - dead).")
        self.take()
        sides = []
        for mark in "(,":
            self.expect(mark, f"'{mark}'", hint)
            sides.append(self.nested(self.expression))
        self.expect(")", "')'", hint)
        return Operation("cbind", tuple(sides))

    def _absorbed(self) -> tuple[tuple[str, ...], ...]:
        """Columns joined by + and, within one set, by : or fixest's ^."""
        sets: list[dict[str, None]] = [{}]
        while True:
            sets[-1][self._grouping_column()] = None
            if self.accept("+"):
                sets.append({})
            elif not self.accept(":", "^"):
                return distinct_sets(sets)

    def _sum(self) -> Terms:
        terms = self._signed()
        while sign := self.accept("+", "-"):
            if sign.kind == "+":
                self._add(terms, self._signed().items(), sign)
            else:
                for term in self._signed(subtracted=True):
                    terms.pop(term, None)
        return terms

    def _signed(self, subtracted: bool = False) -> Terms:
        """As in R, a minus with nothing on its left subtracts from nothing: in `x + -1` it only sets the intercept."""
        minuses = 0
        while sign := self.accept("+", "-"):
            minuses += sign.kind == "-"
        outside = self.adding
        self.adding ^= (minuses + subtracted) % 2 == 1
        terms = self._cross()
        self.adding = outside
        return {} if minuses else terms

    def _cross(self) -> Terms:
        terms = self._interaction()
        while sign := self.accept("*"):
            right = self._interaction()
            products = self._multiply(terms, right, sign)
            self._add(terms, [*right.items(), *products.items()], sign)
        return terms

    def _interaction(self) -> Terms:
        terms = self._power()
        while sign := self.accept(":"):
            terms = self._multiply(terms, self._power(), sign)
        return terms

    def _power(self) -> Terms:
        start = self.next
        terms = base = self._factor()
        if sign := self.accept("^"):
            order = self._interaction_order()
            if start.kind not in ("(", ".") and base:
                # R reads x^2 as x without a word, which is never what was meant.
                variable = source(list(self.numbers)[min(next(iter(base)))])
                raise self.error(
                    sign,
                    _("Outside I(), ^ crosses terms"),
                    _("Write I({variable}^{order}).", variable=variable, order=order),
                )
            for _round in range(min(order - 1, max(len(base), 1))):
                terms = self._multiply(base, terms, sign)
        return terms

    def _interaction_order(self) -> int:
        order = float(self.next.text) if self.next.kind == "number" else 0.0
        if not 1 <= order <= limits.FORMULA_DEPTH or not order.is_integer():
            wanted = _("a whole number from 1 to {limit} as the order of the interactions", limit=limits.FORMULA_DEPTH)
            raise self.unexpected(wanted)
        self.take()
        return int(order)

    def _products(self, terms: Terms) -> tuple[Product, ...]:
        """The terms in R's order: main effects first, and each one's variables as they first appeared."""
        variables = list(self.numbers)
        return tuple(tuple(variables[number] for number in sorted(term)) for term in sorted(terms, key=len))

    def _factor(self) -> Terms:
        if self.accept("("):
            return self._bracketed()
        if self.at_call("s"):
            return self._smooth()
        if token := self.accept("."):
            return self._add({}, self._others().items(), token)
        if token := self.accept("number"):
            if float(token.text) not in (0, 1):
                hint = _("Put arithmetic in I(), and a name that is a number in backticks.")
                raise self.error(token, _("The only numbers among terms are 0 and 1, for the intercept"), hint)
            self.intercept = (float(token.text) == 1) == self.adding
            self.says_intercept = True
            return {}
        start = self.next
        is_offset = self.at_call("offset")
        variable = self.variable(_("a term"))
        if is_offset:
            if not self.adding:
                raise self.error(start, _("An offset can only be added"), _("Write + offset(-x)."))
            self.offsets.append(variable)
            return {}
        if isinstance(variable, Call) and variable.function in ("month", "weekday"):
            variable = Call("C", variable)
        elif isinstance(variable, Operation) and variable.operator in ("^", "/"):
            variable = Call("I", variable)
        term = self._term(variable)
        return {term: term}

    def _bracketed(self) -> Terms:
        """Terms in brackets, or a random term as lme4 writes it, which has an intercept of its own."""
        outside = self.intercept
        self.intercept = True
        self.says_intercept = False
        terms = self.nested(self._sum)
        if bar := self.accept("|"):
            self._random(terms, bar)
            terms = {}
        if bar or not self.says_intercept:
            self.intercept = outside
        self._close(")", "')'")
        return terms

    def _random(self, terms: Terms, bar: Token) -> None:
        """What follows the bar of a random term: `g`, `a:b`, or `a / b`, which is `a` and `a:b`."""
        slopes = self._products(terms)
        if not self.adding or not (slopes or self.intercept):
            raise self.error(bar, _("A random term must add an intercept or a slope"), _("Write + (1 | school)."))
        blocks = [(slopes, self.intercept)]
        if self.text.startswith("||", bar.position):
            blocks = [((), True)] if self.intercept else []
            blocks += [((slope,), False) for slope in slopes]
        columns: dict[str, None] = {}
        while True:
            columns[self._grouping_column()] = None
            sign = self.accept(":", "/")
            if not sign or sign.kind == "/":
                self.random += [RandomTerm(tuple(columns), *block) for block in blocks]
            if not sign:
                return

    def _grouping_column(self) -> str:
        start = self.next
        match self.variable(_("a column of groups")):
            case Name(column) | Call("C", Name(column)):
                return column
        hint = _("Write y ~ x | firm + state:year, or y ~ x + (1 | school).")
        raise self.error(start, _("Only columns can be absorbed or be groups"), hint)

    def _smooth(self) -> Terms:
        """`s(x)`, or `s(a, b)` with a curve of each."""
        start = self.take()
        self.take()
        arguments = [self.nested(self.expression)]
        while self.accept(",") and self.after.kind != "=":
            arguments.append(self.nested(self.expression))
        self.expect(")", "')'", _("s() takes one or two columns, and finds its own smoothness."))
        if len(arguments) > 2 or not self.adding:
            raise self.error(start, _("s() adds a curve of one column, or a surface of two"), _("Write + s(x)."))
        variables = tuple(Call("I", each) if isinstance(each, Operation) else each for each in arguments)
        for variable in variables:
            self.require_column(variable, start)
        self.smooths += [(variable,) for variable in variables]
        if len(set(variables)) == 2:
            self.smooths.append(variables)
        return {term: term for term in map(self._term, variables)}

    def _term(self, variable: Expression) -> _Numbers:
        return frozenset([self.numbers.setdefault(variable, len(self.numbers))])

    def _others(self) -> Terms:
        if self.dot is None:
            left_out = {*self.targets, *self.unavailable}
            self.dot = {self._term(Name(name)): frozenset() for name in self.columns if name not in left_out}
        return self.dot

    def _add(self, terms: Terms, more: Iterable[tuple[_Numbers, _Numbers]], sign: Token) -> Terms:
        for term, named in more:
            self.steps += 1
            terms[term] = terms[term] | named if term in terms else named
            if len(terms) > limits.FORMULA_TERMS or self.steps > _STEPS:
                problem = _("The formula expands to more than {limit} terms", limit=f"{limits.FORMULA_TERMS:,}")
                raise self.error(sign, problem, _("Name fewer columns or fewer interactions."))
        return terms

    def _multiply(self, left: Terms, right: Terms, sign: Token) -> Terms:
        if not left or not right:
            hint = _("0 and 1 only set the intercept, and an offset stands alone.")
            raise self.error(sign, _("'{sign}' needs terms to cross", sign=sign.text), hint)
        terms = self._add({}, ((a | b, left[a] | right[b]) for a in left for b in right), sign)
        if max(map(len, terms)) > limits.FORMULA_DEPTH:
            raise self.error(sign, _("An interaction has more than {limit} variables", limit=limits.FORMULA_DEPTH))
        return terms


def _as_target(written: Expression) -> Expression:
    """The target as a column, perhaps a computed one, inside the logarithm that predictions undo."""
    match written:
        case Name() | Call("C", Name()):
            return written
        case Call("I", Name() | Call("log" | "log1p") as inner) | Call("C", inner):
            return _as_target(inner)
        case Call("log", Operation("+", [inner, Constant(1.0)] | [Constant(1.0), inner])):
            return _as_target(Call("log1p", inner))
        case Call("log" | "log1p" as function, inner):
            return Call(function, inner if isinstance(inner, Name) else Name(label(inner), inner))
        case Operation("cbind"):
            return Name(label(written), written)
    whole = written if isinstance(written, Call) else Call("I", written)
    return Name(label(whole), whole)
