"""Parsing one variable: a column, or a function of arithmetic on columns."""

import math
import unicodedata
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import cast, get_args

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.formula.spelling import columns_of
from leastwise.formula.tokens import BACKTICKS, TOO_DEEP, Cursor, Token
from leastwise.formula.tree import Call, Constant, Expression, Function, Name, Operation, Operator
from leastwise.names import find_column, match_column
from leastwise.wording import listed, quoted

_FUNCTIONS: dict[str, Function] = {**{name: name for name in get_args(Function)}, "factor": "C"}
_OUTERMOST = ("C", "poly", "ns")
_SIZES = {"poly": ("degree", limits.POLY_DEGREE), "ns": ("df", limits.SPLINE_DF)}

# A tree with its height. A chain such as a + b + c grows taller without any parenthesis.
Tree = tuple[Expression, int]


class Variables:
    """Reads variables from a cursor. Once `target` is set, naming that column is an error."""

    def __init__(self, cursor: Cursor, columns: Sequence[str]) -> None:
        self.cursor = cursor
        self.columns = dict.fromkeys(columns)
        self.target: str | None = None

    def read(self, wanted: str) -> Expression:
        start = self.cursor.next
        variable, _ = self._named(wanted, outermost=True)
        self._require_column(variable, start)
        return variable

    def whole_number(self, what: str, most: int) -> int:
        wanted = f"a whole number from 1 to {most} as {what}"
        token = self.cursor.next
        if token.kind != "number" or not 1 <= float(token.text) <= most or not float(token.text).is_integer():
            raise self.cursor.unexpected(wanted)
        return int(float(self.cursor.take().text))

    def _named(self, wanted: str, outermost: bool = False) -> Tree:
        token = self.cursor.accept("word", "quoted")
        if token is None:
            raise self.cursor.unexpected(wanted, BACKTICKS)
        if token.kind == "word" and self.cursor.accept("("):
            return self._call(token, outermost)
        return Name(self._column(token)), 0

    def _column(self, token: Token) -> str:
        name = token.text
        if name not in self.columns:
            try:
                name = match_column(name, self._alike.get(_outline(name), ())) or find_column(name, self.columns)
            except LeastwiseError as error:
                split = token.kind == "word" and any(name in other and other != name for other in self.columns)
                raise self.cursor.error(token, error.problem[:-1], error.hint + f" {BACKTICKS}" * split) from None
        if name == self.target:
            raise self.cursor.error(token, f"The target {quoted(name)} cannot also be a predictor", "Leave it out.")
        return name

    @cached_property
    def _alike(self) -> dict[str, list[str]]:
        """Short lists for `match_column`, which would otherwise read all columns for each name in the wrong case."""
        groups: dict[str, list[str]] = {}
        for column in self.columns:
            groups.setdefault(_outline(column), []).append(column)
        return groups

    def _call(self, token: Token, outermost: bool) -> Tree:
        function = _FUNCTIONS.get(token.text)
        if function is None:
            hint = f"The functions are {listed(_FUNCTIONS, len(_FUNCTIONS))}. {BACKTICKS}"
            raise self.cursor.error(token, f"There is no function {quoted(token.text)}", hint)
        if function in _OUTERMOST and not outermost:
            raise self.cursor.error(token, f"{token.text}() cannot stand inside another function", "Make it a term.")
        start = self.cursor.next
        argument, height = self.cursor.nested(self._sum)
        if function == "C" and not isinstance(argument, Name):
            raise self.cursor.error(start, f"{token.text}() takes the name of a column and nothing else")
        if function == "scale":
            self._require_column(argument, start)
        size = self._size(function) if function in _SIZES else None
        self.cursor.expect(")", "')'", BACKTICKS)
        return Call(function, argument, size), self._taller(height, token)

    def _size(self, function: str) -> int:
        """The arguments of `poly` or `ns` after the first."""
        cursor, size = self.cursor, None
        keyword, most = _SIZES[function]
        example = f"Write {function}(x, 3)."
        while size is None or (function == "poly" and cursor.next.kind == ","):
            cursor.expect(",", f"the {keyword} of {function}()", example)
            word = cursor.accept("word")
            if word and word.text == "raw" and function == "poly":
                self._raw()
                continue
            if size is not None or (word and word.text != keyword):
                raise cursor.error(word or cursor.next, f"{function}() takes one variable and its {keyword}", example)
            if word:
                cursor.expect("=", "'='", example)
            size = self.whole_number(f"the {keyword} of {function}()", most)
        return size

    def _raw(self) -> None:
        self.cursor.expect("=", "'='")
        if self.cursor.next.text not in ("TRUE", "True", "true", "T"):
            raise self.cursor.unexpected("raw = TRUE", "poly() gives raw powers. Orthogonal ones predict the same.")
        self.cursor.take()

    def _sum(self) -> Tree:
        return self._chain(self._product, "+", "-")

    def _product(self) -> Tree:
        return self._chain(self._signed, "*", "/")

    def _chain(self, read: Callable[[], Tree], *signs: str) -> Tree:
        tree = read()
        while sign := self.cursor.accept(*signs):
            tree = self._operation(sign, tree, read())
        return tree

    def _signed(self) -> Tree:
        """As in R and in mathematics, -a^2 is -(a^2) and a^b^c is a^(b^c)."""
        if sign := self.cursor.accept("+", "-"):
            tree = self.cursor.nested(self._signed)
            return tree if sign.kind == "+" else self._operation(sign, tree)
        tree = self._operand()
        if sign := self.cursor.accept("^"):
            return self._operation(sign, tree, self.cursor.nested(self._signed))
        return tree

    def _operand(self) -> Tree:
        if self.cursor.accept("("):
            tree = self.cursor.nested(self._sum)
            self.cursor.expect(")", "')'", BACKTICKS)
            return tree
        if token := self.cursor.accept("number"):
            if math.isinf(float(token.text)):
                raise self.cursor.error(token, f"The number {quoted(token.text)} is too large")
            return Constant(float(token.text)), 0
        return self._named("a column or a number")

    def _operation(self, sign: Token, *trees: Tree) -> Tree:
        operands, heights = zip(*trees)
        return Operation(cast(Operator, sign.kind), operands), self._taller(max(heights), sign)

    def _taller(self, height: int, token: Token) -> int:
        if height >= limits.FORMULA_DEPTH:
            raise self.cursor.error(token, TOO_DEEP, "Group a long sum in parentheses: I((a + b) + (c + d)).")
        return height + 1

    def _require_column(self, expression: Expression, start: Token) -> None:
        if not columns_of(expression):
            raise self.cursor.error(start, "This part of the formula is constant", "It must name a column.")


def _outline(name: str) -> str:
    return "".join(unicodedata.normalize("NFD", name).casefold().split())
