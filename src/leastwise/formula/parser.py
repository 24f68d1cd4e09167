"""Parsing a formula and expanding its operators into terms, as R's `terms()` does."""

from collections.abc import Collection, Sequence

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.formula.spelling import columns_of, source
from leastwise.formula.tokens import BACKTICKS, Cursor, Token
from leastwise.formula.tree import Call, Expression, Formula, Name
from leastwise.formula.variables import Variables

# Each term, as the numbers of its variables, with those of them that the text names and a `.` did not merely bring.
Terms = dict[frozenset[int], frozenset[int]]

# Terms that repeat or cancel never reach the limit on terms, so the work of forming them has a limit of its own.
_STEPS = 100 * limits.FORMULA_TERMS
_EXAMPLE = "Write the target, then ~, then the terms: Price ~ Age + Fuel."


def parse_formula(text: str, columns: Sequence[str], unavailable: Collection[str] = ()) -> Formula:
    """Parse `text` against a table's columns. A `.` stands for all but the target's column and the `unavailable`.

    Any text gives a formula or a `LeastwiseError`. No tree in the result is taller than `limits.FORMULA_DEPTH`.
    """
    if len(text) > limits.FORMULA_CHARACTERS:
        problem = f"The formula has {len(text):,} characters, and the limit is {limits.FORMULA_CHARACTERS:,}."
        raise LeastwiseError(problem, "A . stands for all other columns.")
    return _Parser(text, columns, unavailable).formula()


class _Parser:
    """Recursive descent, from the loosest operator to the tightest: + and -, then *, then :, then ^."""

    def __init__(self, text: str, columns: Sequence[str], unavailable: Collection[str]) -> None:
        self.cursor = Cursor(text)
        self.variables = Variables(self.cursor, columns)
        self.unavailable = unavailable
        self.numbers: dict[Expression, int] = {}
        self.dot: Terms | None = None
        self.intercept = True
        self.adding = True
        self.steps = 0

    def formula(self) -> Formula:
        target = self._target()
        tilde = self.cursor.expect("~", "'~'", f"{_EXAMPLE} {BACKTICKS}")
        terms = self._sum()
        divides = self.cursor.next.kind == "/"
        self.cursor.expect("end", "an operator (+ - * : ^)", "Write a ratio as I(a/b)." if divides else BACKTICKS)
        if not terms and not self.intercept:
            raise self.cursor.error(tilde, "The formula has neither a term nor an intercept", _EXAMPLE)
        variables = list(self.numbers)
        products = tuple(tuple(variables[number] for number in sorted(term)) for term in sorted(terms, key=len))
        named = sorted(frozenset().union(*terms.values()))
        written = dict.fromkeys(column for number in named for column in columns_of(variables[number]))
        return Formula(target, products, self.intercept, self.dot is not None, tuple(written))

    def _target(self) -> Expression:
        start = self.cursor.next
        if start.kind in ("~", "end") or "~" not in self.cursor.text:
            raise self.cursor.error(start, "The formula has no target before a '~'", _EXAMPLE)
        match target := self.variables.read("a target"):
            case Name(column) | Call("log" | "log1p", Name(column)):
                self.variables.target = column
                return target
        raise self.cursor.error(start, "The target must be a column, log(column) or log1p(column)")

    def _sum(self) -> Terms:
        terms = self._signed()
        while sign := self.cursor.accept("+", "-"):
            if sign.kind == "+":
                self._add(terms, self._signed(), sign)
            else:
                for term in self._signed(subtracted=True):
                    terms.pop(term, None)
        return terms

    def _signed(self, subtracted: bool = False) -> Terms:
        """As in R, a minus with nothing on its left subtracts from nothing: in `x + -1` it only sets the intercept."""
        minuses = 0
        while sign := self.cursor.accept("+", "-"):
            minuses += sign.kind == "-"
        outside = self.adding
        self.adding ^= (minuses + subtracted) % 2 == 1
        terms = self._cross()
        self.adding = outside
        return {} if minuses else terms

    def _cross(self) -> Terms:
        terms = self._interaction()
        while sign := self.cursor.accept("*"):
            right = self._interaction()
            products = self._multiply(terms, right, sign)
            self._add(terms, right, sign)
            self._add(terms, products, sign)
        return terms

    def _interaction(self) -> Terms:
        terms = self._power()
        while sign := self.cursor.accept(":"):
            terms = self._multiply(terms, self._power(), sign)
        return terms

    def _power(self) -> Terms:
        start = self.cursor.next
        terms = base = self._operand()
        if sign := self.cursor.accept("^"):
            order = self.variables.whole_number("the order of the interactions", limits.FORMULA_DEPTH)
            if start.kind not in ("(", ".") and base:
                # R reads x^2 as x without a word, which is never what was meant.
                variable = source(list(self.numbers)[min(next(iter(base)))])
                raise self.cursor.error(sign, "Outside I(), ^ crosses terms", f"Write I({variable}^{order}).")
            for _ in range(min(order - 1, max(len(base), 1))):
                terms = self._multiply(base, terms, sign)
        return terms

    def _operand(self) -> Terms:
        if self.cursor.accept("("):
            terms = self.cursor.nested(self._sum)
            self.cursor.expect(")", "')'", BACKTICKS)
            return terms
        if token := self.cursor.accept("."):
            return self._add({}, self._others(), token)
        if token := self.cursor.accept("number"):
            if float(token.text) not in (0, 1):
                hint = "Put arithmetic in I(), and a name that is a number in backticks."
                raise self.cursor.error(token, "The only numbers among terms are 0 and 1, for the intercept", hint)
            self.intercept = (float(token.text) == 1) == self.adding
            return {}
        term = self._term(self.variables.read("a term"))
        return {term: term}

    def _term(self, variable: Expression) -> frozenset[int]:
        return frozenset([self.numbers.setdefault(variable, len(self.numbers))])

    def _others(self) -> Terms:
        if self.dot is None:
            left_out = {self.variables.target, *self.unavailable}
            self.dot = {self._term(Name(name)): frozenset() for name in self.variables.columns if name not in left_out}
        return self.dot

    def _add(self, terms: Terms, more: Terms, sign: Token) -> Terms:
        self._spend(len(more), sign)
        for term, named in more.items():
            self._put(terms, term, named, sign)
        return terms

    def _multiply(self, left: Terms, right: Terms, sign: Token) -> Terms:
        if not left or not right:
            raise self.cursor.error(sign, f"'{sign.text}' needs terms to cross", "0 and 1 only set the intercept.")
        self._spend(len(left) * len(right), sign)
        terms: Terms = {}
        for first, first_named in left.items():
            for second, second_named in right.items():
                self._put(terms, first | second, first_named | second_named, sign)
        if max(map(len, terms)) > limits.FORMULA_DEPTH:
            raise self.cursor.error(sign, f"An interaction has more than {limits.FORMULA_DEPTH} variables")
        return terms

    def _put(self, terms: Terms, term: frozenset[int], named: frozenset[int], sign: Token) -> None:
        if term in terms:
            named |= terms[term]
        elif len(terms) == limits.FORMULA_TERMS:
            raise self._too_many(sign)
        terms[term] = named

    def _spend(self, steps: int, sign: Token) -> None:
        self.steps += steps
        if self.steps > _STEPS:
            raise self._too_many(sign)

    def _too_many(self, sign: Token) -> LeastwiseError:
        problem = f"The formula expands to more than {limits.FORMULA_TERMS:,} terms"
        return self.cursor.error(sign, problem, "Name fewer columns or fewer interactions.")
