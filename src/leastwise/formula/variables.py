"""Parsing an expression: columns and numbers, with functions, arithmetic and conditions."""

import math
import unicodedata
from collections.abc import Collection, Mapping
from functools import cached_property, partial
from typing import NoReturn, cast

from leastwise import limits
from leastwise.formula.functions import OUTERMOST, Application, Argument, function_named
from leastwise.formula.spelling import AMONG, BINDING, COMPARISON, NOT, OR, POWER, SIGN, columns_of, label
from leastwise.formula.tokens import BACKTICKS, Cursor, Token
from leastwise.formula.tree import COMPARISONS, Call, Constant, Expression, Name, Operation, Operator, Text, parts_of
from leastwise.language import N_, _, sentences
from leastwise.names import match_column, nearest
from leastwise.wording import quoted

_CONSTANTS = {"true": 1.0, "false": 0.0, "t": 1.0, "f": 0.0, "pi": math.pi, "inf": math.inf}
_WORDS = {"and": "&", "or": "|", "in": "in", "not": "not"}
_BINDING = BINDING | dict.fromkeys(["=", "in", "not"], COMPARISON)
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


class ExpressionParser(Cursor):
    """Reads the expressions of a text. Once `target` is set, naming that column is an error, except in `lag`.

    `references` gathers the levels that `relevel` chose, by label.
    """

    def __init__(
        self, text: str, columns: Collection[str], noun: str = N_("formula"), phrases: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(text, noun, phrases)
        self.columns = dict.fromkeys(columns)
        self.target: str | None = None
        self.references: dict[str, str] = {}
        self._compares = False
        # Each tree's height and nodes. Trees are kept so that ids stay theirs.
        self._extents: dict[int, tuple[int, int, Expression]] = {}

    def variable(self, wanted: str) -> Expression:
        """One variable of a formula: a column or a call."""
        start = self.next
        variable = self._named(wanted, OUTERMOST)
        self.require_column(variable, start)
        return variable

    def expression(self, loosest: int = OR, outermost: Collection[str] = ()) -> Expression:
        """All that follows, up to an operator that binds less tightly than `loosest`."""
        start = self.next
        tree = self._operations(loosest, outermost)
        self._require_number(tree, start)
        return tree

    def require_column(self, expression: Expression, start: Token) -> None:
        if not columns_of(expression):
            raise self.error(
                start, _("This part of the {noun} is constant", noun=self.noun), _("It must name a column.")
            )

    def _operations(self, loosest: int = OR, outermost: Collection[str] = ()) -> Expression:
        """As in R and in mathematics, -a^2 is -(a^2), a^b^c is a^(b^c), and a < b < c is both comparisons."""
        middle = None
        tree = self._operand(outermost)
        while (binds := _BINDING.get(kind := _operator(self.next), -1)) >= loosest:
            sign = self.take()
            if isinstance(tree, Call) and tree.function in OUTERMOST:
                raise self.error(
                    sign, _("{function}() cannot stand in arithmetic", function=tree.function), _("Make it a term.")
                )
            if binds == AMONG or kind in ("in", "not"):
                tree = self._among(tree, kind, sign)
                middle = None
            elif binds == COMPARISON:
                self._compares = True
                right = self._operations(binds + 1)
                self._compares = False
                made = self._comparison("==" if kind == "=" else kind, sign, middle or tree, right)
                tree = self._operation("&", sign, tree, made) if middle else made
                middle = right
            else:
                right = self.nested(partial(self._operations, SIGN)) if binds == POWER else self._operations(binds + 1)
                tree = self._operation(kind, sign, tree, right)
                middle = None
        return tree

    def _operand(self, outermost: Collection[str]) -> Expression:
        if sign := self.accept("+", "-"):
            tree = self.nested(partial(self._operations, SIGN))
            if tree == Constant(math.inf) and sign.kind == "-":
                return Constant(-math.inf)
            return tree if sign.kind == "+" else self._operation("-", sign, tree)
        if self.next.kind == "!" or (_operator(self.next) == "not" and self.next.text not in self.columns):
            return self._operation("!", self.take(), self.nested(partial(self._operations, NOT)))
        if self.accept("("):
            tree = self.nested(self._operations)
            self.expect(")", "')'", _(BACKTICKS))
            return tree
        if token := self.accept("text"):
            return Text(token.text)
        if token := self.accept("number"):
            if math.isinf(float(token.text)):
                raise self.error(token, _("The number {text} is too large", text=quoted(token.text)))
            return Constant(float(token.text))
        return self._named(_("a name or a number"), outermost)

    def _named(self, wanted: str, outermost: Collection[str]) -> Expression:
        token = self.accept("word", "quoted")
        if token is None:
            raise self.unexpected(wanted, _(BACKTICKS))
        if token.kind == "word":
            if self.accept("("):
                return self._call(token, outermost)
            word = token.text.removeprefix("np.").lower()
            if word in _CONSTANTS and word not in self._alike and token.text not in ("t", "f"):
                return Constant(_CONSTANTS[word])
        return Name(self._column(token))

    def _column(self, token: Token) -> str:
        name = token.text
        if name not in self.columns:
            name = match_column(name, self._alike.get(_outline(name), ())) or self._refuse_unknown(token)
        if name == self.target:
            raise self.error(
                token, _("The target {name} cannot also be a predictor", name=quoted(name)), _("Leave it out.")
            )
        return name

    def _refuse_unknown(self, token: Token) -> NoReturn:
        name = token.text
        hints = [nearest(name, self.columns)]
        if token.kind == "word" and any(name in column for column in self.columns):
            hints.append(_(BACKTICKS))
        if self._compares:
            hints.append(_('A level goes in quotes: "{name}".', name=name))
        raise self.error(token, _("There is no column {name}", name=quoted(name)), sentences(*hints))

    @cached_property
    def _alike(self) -> dict[str, list[str]]:
        """Short lists for `match_column`, which would otherwise read all columns for each name in the wrong case."""
        groups: dict[str, list[str]] = {}
        for column in self.columns:
            groups.setdefault(_outline(column), []).append(column)
        return groups

    def _call(self, token: Token, outermost: Collection[str]) -> Expression:
        target = self.target
        function = function_named(token, self)
        if function in OUTERMOST and function not in outermost:
            raise self.error(
                token, _("{function}() cannot stand inside another function", function=token.text), _("Make it a term.")
            )
        if function == "lag":
            self.target = None
        inner = ("C", "cut") if function in ("C", "relevel") else ()
        arguments = [self.nested(partial(self._argument, inner))]
        while self.accept(","):
            arguments.append(self.nested(self._argument))
        self.expect(")", "')'", _(BACKTICKS))
        self.target = target
        application = Application(function, token, arguments, self)
        tree = application.tree()
        if function == "Q" and isinstance(tree, Text):
            return Name(self._column(token._replace(text=tree.value)))
        if application.reference is not None:
            self.references[label(tree)] = application.reference
        return self._checked(tree, token)

    def _argument(self, outermost: Collection[str] = ()) -> Argument:
        keyword = None
        start = self.next
        if start.kind == "word" and self.after.kind == "=":
            keyword = self.take().text
            self.take()
        if self.next.kind == "[" or self.at_call("c"):
            return Argument(start, keyword, self._list())
        # A setting such as raw = T is no column, whatever the table holds.
        if keyword and self.next.text in ("T", "F"):
            return Argument(start, keyword, Constant(float(self.take().text == "T")))
        return Argument(start, keyword, self._operations(OR, outermost))

    def _list(self) -> list[Expression]:
        """Numbers or texts, in `c(...)`, `(...)` or `[...]`."""
        items: list[Expression] = []
        if self.next[:2] == ("word", "c"):
            self.take()
        opening = self.accept("[") or self.expect("(", _("a list"), _('Write c(1, 2) or c("a", "b").'))
        self._compares = True
        while not items or self.accept(","):
            start = self.next
            item = self.nested(self._operations)
            match item:
                case Operation("-", [Constant(value)]):
                    item = Constant(-value)
            if not isinstance(item, Constant | Text):
                raise self.error(start, _("A list holds numbers, or texts in quotes"))
            items.append(item)
        self._compares = False
        closing = "]" if opening.kind == "[" else ")"
        self.expect(closing, f"'{closing}'")
        return items

    def _among(self, tree: Expression, kind: str, sign: Token) -> Expression:
        if kind == "not":
            if _operator(self.next) != "in":
                raise self.unexpected("'in'")
            self.take()
        items = self._list()
        if any(isinstance(item, Text) for item in items):
            items = [item if isinstance(item, Text) else Text(label(item)) for item in items]
        among = self._comparison("%in%", sign, tree, *items)
        return self._operation("!", sign, among) if kind == "not" else among

    def _comparison(self, kind: str, sign: Token, left: Expression, *right: Expression) -> Expression:
        if isinstance(left, Text) and kind != "%in%":
            kind, left, right = _MIRRORED.get(kind, kind), right[0], (left,)
        if isinstance(right[0], Text) and not isinstance(left, Name):
            raise self.error(sign, _("Only a column can be compared with a text"), _("Compare with a number."))
        return self._operation(kind, sign, left, *right)

    def _operation(self, kind: str, sign: Token, *operands: Expression) -> Expression:
        return self._checked(Operation(cast(Operator, kind), operands), sign)

    def _checked(self, tree: Expression, token: Token) -> Expression:
        """A new node, once its operands are known to suit it and the tree is known not to be too tall."""
        parts = parts_of(tree)
        compares = isinstance(tree, Operation) and tree.operator in COMPARISONS
        for at, part in enumerate(parts):
            if not (compares and at and isinstance(part, Text)):
                self._require_number(part, token)
        extents = [self._extents.get(id(part), (0, 1)) for part in parts]
        height = 1 + max((extent[0] for extent in extents), default=0)
        nodes = 1 + sum(extent[1] for extent in extents)
        # a + b + c grows taller without any parenthesis, and a < b < c holds b twice, so nesting it doubles the nodes.
        if height > limits.FORMULA_DEPTH or nodes > limits.FORMULA_DEPTH * len(self.text):
            raise self.too_deep(token, _("Group a long sum in parentheses: I((a + b) + (c + d))."))
        self._extents[id(tree)] = height, nodes, tree
        return tree

    def _require_number(self, tree: Expression, token: Token) -> None:
        if isinstance(tree, Text):
            hint = sentences(_('Write region == "West".'), _(BACKTICKS))
            raise self.error(token, _("A text in quotes can only be compared with a column"), hint)
        if isinstance(tree, Constant) and math.isinf(tree.value):
            raise self.error(token, _("Inf can only be a break of cut()"))


def _operator(token: Token) -> str:
    return _WORDS.get(token.text.lower(), "") if token.kind == "word" else token.kind


def _outline(name: str) -> str:
    return "".join(unicodedata.normalize("NFD", name).casefold().split())
