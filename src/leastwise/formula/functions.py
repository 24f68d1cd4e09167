"""The functions of a formula: their spellings in R and Python, and what each makes of its arguments."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, cast, get_args

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.formula.spelling import columns_of, label
from leastwise.formula.tokens import BACKTICKS, Cursor, Token
from leastwise.formula.tree import (
    DATE_PARTS,
    Bins,
    Call,
    Constant,
    Expression,
    Function,
    Name,
    Operation,
    Operator,
    Text,
    is_category,
    walk,
)
from leastwise.language import N_, _, sentences
from leastwise.wording import alternatives, listed, quoted

_FUNCTIONS = (*get_args(Function), "pmin", "pmax", "ifelse", "relevel", "offset")
_ALIASES = {
    **dict.fromkeys(["factor", "as.factor", "as.character"], "C"),
    **{"minimum": "pmin", "maximum": "pmax", "where": "ifelse", "if_else": "ifelse", "absolute": "abs", "fabs": "abs"},
    **{"ln": "log", "months": "month", "weekdays": "weekday", "isna": "is.na", "isnan": "is.na", "isnull": "is.na"},
    **{name: name for name in (*_FUNCTIONS, "power", "square", "Q", "Treatment")},
}
_PACKAGES = ("np.", "numpy.", "pd.", "math.")
# What to write for the functions that people bring and we lack.
_INSTEAD = {
    "bs cr cc rcs": N_("Write ns(x, 4) for a natural spline."),
    "s te ti lo": N_("Write + s(x) for a curve, or + s(a, b) for a surface."),
    "standardize zscore center mean sd std": N_("Write scale(x) to centre and standardize."),
    "min": N_("Write pmin(a, b)."),
    "max": N_("Write pmax(a, b)."),
    "clip": N_("Write pmin(pmax(x, low), high)."),
    "pow": N_("Write I(x^2)."),
    "expm1": N_("Write I(exp(x) - 1)."),
    "as.numeric as.integer int float": N_("Write I(x > 5): a condition counts as 1 or 0. --map gives levels numbers."),
    "interaction i": N_("Write a:b."),
    "ordered": N_("Write C(x), or --order for an ordered target."),
    "cbind": N_("Write cbind(successes, failures) as the whole target."),
    "wday dayofweek day_name": N_("Write weekday(date)."),
    "quarter": N_("Write cut(month(date), c(0, 3, 6, 9, 12))."),
    "l L shift": N_("Write lag(x, 1), with --time."),
    "d D": N_("Write diff(x), with --time."),
    "qcut ntile round floor ceiling": N_("Write cut(x, c(0, 10, 20)) for intervals."),
    "between": N_("Write x >= low & x <= high."),
    "as.Date Timestamp to_datetime": N_('Write a date in quotes: day >= "2020-01-31".'),
}
# The keywords of the arguments after the first, in order.
_SIGNATURES = {
    "log": ("base",),
    "poly": ("degree", "raw"),
    "ns": ("df",),
    "lag": ("k",),
    "diff": ("lag",),
    "cut": ("breaks", "labels", "include.lowest", "right"),
    "relevel": ("ref",),
    "C": ("contrast",),
    "power": ("exponent",),
}
# Correct calls, for the hint of an error.
_EXAMPLES = {
    "log": ["log(x)", "log10(x)"],
    "poly": ["poly(x, 3)"],
    "ns": ["ns(x, 3)"],
    "lag": ["lag(x, 1)"],
    "cut": ["cut(x, c(0, 18, 65, Inf))"],
    "relevel": ['relevel(x, ref = "level")'],
    "C": ["C(x)", 'relevel(C(x), ref = "level")'],
    "power": ["I(x^2)"],
    "ifelse": ["ifelse(x > 0, x, 0)"],
    "pmin": ["pmin(x, 0)"],
    "pmax": ["pmax(x, 0)"],
}
_KEYWORDS = {"bins": "breaks", "include_lowest": "include.lowest", "n": "k", "periods": "k"}
_MOST = {"poly": limits.POLY_DEGREE, "ns": limits.SPLINE_DF, "cut": limits.LEVELS}
_TRUE = Constant(1.0)
# These make levels or several columns, or are no term at all.
OUTERMOST = ("C", "cut", "relevel", "poly", "ns", "offset")


class Argument(NamedTuple):
    """`value` is a list where the text had `c(...)` or `[...]`."""

    start: Token
    keyword: str | None
    value: Expression | list[Expression]


def function_named(token: Token, cursor: Cursor) -> str:
    """Our name for a function, or an error that shows what to write."""
    name = next((token.text.removeprefix(start) for start in _PACKAGES if token.text.startswith(start)), token.text)
    if name in _ALIASES:
        return _ALIASES[name]
    instead = next((_(ours) for theirs, ours in _INSTEAD.items() if name in theirs.split()), None)
    hint = instead or sentences(
        _("The functions are {names}.", names=listed(_FUNCTIONS, len(_FUNCTIONS))), _(BACKTICKS)
    )
    raise cursor.error(token, _("There is no function {name}", name=quoted(token.text)), hint)


class Application:
    """One function with its arguments. `tree()` checks them, and sets `reference` if they chose a level."""

    def __init__(self, function: str, token: Token, arguments: Sequence[Argument], cursor: Cursor) -> None:
        self.function = function
        self.token = token
        self.arguments = arguments
        self.cursor = cursor
        self.keywords = _SIGNATURES.get(function, ())
        self.reference: str | None = None

    def tree(self) -> Expression:
        function = cast(Function, self.function)
        if self.function in ("pmin", "pmax", "ifelse"):
            return self._operation()
        first = self._expression(self.arguments[0])
        given = self._by_keyword()
        if self.function in ("Q", "Treatment"):
            return first
        self._check_variable(first)
        match self.function:
            case "C" | "relevel":
                return self._category(first, *given.values())
            case "square":
                return Operation("^", (first, Constant(2.0)))
            case "power":
                return Operation("^", (first, self._expression(self._needed(given, "exponent"))))
            case "cut":
                return self._cut(first, given)
            case "log" if given:
                return Operation("/", (Call("log", first), Call("log", self._expression(given["base"]))))
            case "poly" if "raw" in given and given["raw"].value != _TRUE:
                raise self._error(
                    given["raw"], N_("{function}() gives raw powers"), _("Orthogonal ones predict the same.")
                )
            case "poly" | "ns":
                return Call(function, first, self._whole_number(self._needed(given, self.keywords[0])))
            case "lag" | "diff":
                periods = self._whole_number(*given.values()) if given else 1
                return Call(function, first, None if (function, periods) == ("diff", 1) else periods)
            case "offset":
                return first
        return Call(function, first)

    def _category(self, first: Expression, chosen: Argument | None = None) -> Expression:
        """`chosen` names the reference level, which `relevel` must have."""
        relevels = self.function == "relevel"
        self.reference = _level(self._expression(chosen)) if chosen else None
        if self.reference is None and (chosen or relevels):
            raise self._error(chosen or self.arguments[0], N_("{function}() needs a level in quotes"))
        return first if is_category(first) or (relevels and isinstance(first, Name)) else Call("C", first)

    def _check_variable(self, first: Expression) -> None:
        argument = self.arguments[0]
        columns = columns_of(first)
        if isinstance(first, Text):
            raise self._error(argument, N_("{function}() takes no text"), _(BACKTICKS))
        if self.function in (*DATE_PARTS, "is.na") and not isinstance(first, Name):
            raise self._error(argument, N_("{function}() takes the name of a column and nothing else"))
        if self.function in ("scale", "lag", "diff") and not columns:
            raise self._error(argument, N_("{function}() of a constant has no meaning"), _("It must name a column."))
        if self.function in ("C", "cut", "relevel"):
            learns = any(isinstance(part, Call) and part.function in ("scale", "lag", "diff") for part in walk(first))
            if len(columns) != 1 or learns:
                raise self._error(
                    argument, N_("{function}() takes the name of a column, or arithmetic on one"), _("Write I(a > b).")
                )

    def _operation(self) -> Expression:
        operands = tuple(map(self._expression, self.arguments))
        for argument in self.arguments:
            if argument.keyword or isinstance(argument.value, Text):
                raise self._error(argument, N_("{function}() takes numbers and columns only"))
        if len(operands) != 3 if self.function == "ifelse" else len(operands) < 2:
            raise self._error(self.arguments[-1], N_("{function}() has the wrong number of arguments"))
        return Operation(cast(Operator, self.function), operands)

    def _cut(self, first: Expression, given: dict[str, Argument]) -> Expression:
        breaks = self._needed(given, "breaks")
        size = None
        edges = []
        if isinstance(breaks.value, list):
            edges = sorted(item.value if isinstance(item, Constant) else math.nan for item in breaks.value)
            if len(edges) < 3 or not all(low < high for low, high in pairwise(edges)):
                raise self._error(breaks, N_("{function}() needs three or more different numbers as its breaks"))
        elif isinstance(first, Name):
            size = self._whole_number(breaks)
        else:
            raise self._error(breaks, N_("{function}() of anything but a column needs its breaks"))
        labels: tuple[str, ...] = ()
        if named := given.get("labels"):
            labels = tuple(filter(None, map(_level, named.value))) if isinstance(named.value, list) else ()
            if not len({text.casefold().strip() for text in labels}) == len(labels) == (size or len(edges) - 1):
                raise self._error(named, N_("{function}() needs a different label for each interval"))
        right = "right" not in given or self._truth(given["right"])
        lowest = "include.lowest" in given and self._truth(given["include.lowest"])
        finite = tuple(edge if math.isfinite(edge) else None for edge in edges)
        return Call("cut", first, size, Bins(finite, right, lowest, labels))

    def _by_keyword(self) -> dict[str, Argument]:
        """The arguments after the first, by keyword. Only the first of them may go without its keyword."""
        given: dict[str, Argument] = {}
        for argument in self.arguments[1:]:
            keyword = _KEYWORDS.get(argument.keyword or "", argument.keyword) or next(iter(self.keywords), None)
            if keyword is None or keyword not in self.keywords or keyword in given:
                if not self.keywords:
                    raise self._error(argument, N_("{function}() takes one variable"))
                template = N_("{function}() takes one variable and its {keywords}")
                raise self._error(argument, template, keywords=listed(self.keywords))
            given[keyword] = argument
        return given

    def _needed(self, given: dict[str, Argument], keyword: str) -> Argument:
        if keyword not in given:
            raise self._error(self.arguments[0], N_("{function}() needs its {keyword}"), keyword=keyword)
        return given[keyword]

    def _expression(self, argument: Argument) -> Expression:
        if isinstance(argument.value, list):
            raise self._error(argument, N_("{function}() takes no list here"))
        return argument.value

    def _whole_number(self, argument: Argument) -> int:
        value = argument.value
        most = _MOST.get(self.function, 1_000_000)
        if not isinstance(value, Constant) or not 1 <= value.value <= most or value.value % 1:
            raise self._error(argument, N_("{function}() needs a whole number from 1 to {most}"), most=f"{most:,}")
        return int(value.value)

    def _truth(self, argument: Argument) -> bool:
        if argument.value not in (Constant(0.0), _TRUE):
            raise self._error(argument, N_("{function}() needs TRUE or FALSE for {keyword}"), keyword=argument.keyword)
        return argument.value == _TRUE

    def _error(self, argument: Argument, template: str, hint: str = "", **places: object) -> LeastwiseError:
        """The template's place `function` gets the function as the user spelt it. The usual hint is an example."""
        examples = _EXAMPLES.get(self.function, [f"{self.function}(x)"])
        hint = hint or _("Write {example}.", example=alternatives(examples))
        return self.cursor.error(argument.start, _(template, function=self.token.text, **places), hint)


def _level(value: Expression) -> str | None:
    return value.value if isinstance(value, Text) else label(value) if isinstance(value, Constant) else None
