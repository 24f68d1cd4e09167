"""A model's arithmetic as spreadsheet formulas over lookup tables. A missing value is an error value.

No formula may depend on the regional settings of the program that calculates it.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Literal

import numpy as np
from xlsxwriter.utility import quote_sheetname, xl_col_to_name

from leastwise.export.arithmetic import Bands, Cell, Folded, Input, Levels, LookupTable, Op, Operand, Step, cells_of
from leastwise.export.translation.axes import BLANKS, SPACES
from leastwise.export.translation.known import Inexact
from leastwise.language import _
from leastwise.records import Record

Sheet = Literal["Slopes", "Tables", "Matching"]
Entry = str | float | None
# Of a sheet of blocks: after a line about the sheet, a blank one, and the first block's title and headings.
FIRST_ROW = 5
# Excel takes 8,192 characters and 64 nested functions in a formula. A longer operand than this gets a cell of its own.
_LONGEST_OPERAND = 800
_LONGEST_FORMULA = 8_192
_PATTERNS = {
    "number": "IF(ISNUMBER({0}),{0},NA())",
    "date": "IF(ISNUMBER({0}),{0}-DATE(1970,1,1),NA())",
    # As text, a boolean is in the user's language, and a number has the user's decimal mark, as 3/2 has.
    "text": 'IFERROR(IF(ISLOGICAL({0}),IF({0},"true","false"),'
    'IF(ISNUMBER({0}),SUBSTITUTE({0}&"",MID(3/2,2,1),"."),{0}&"")),"")',
    "/": "({0}/{1})",
    "^": "IF({1}=0,{0}*0+1,POWER({0},{1}))",
    "whole power": "POWER({0},{1})",
    "ln": "LN({0})",
    "exp": "EXP(MAX({0},-700))",
    "logistic": "(1/(1+EXP(MIN(-{0},700))))",
    "normal": "NORMSDIST({0})",
    "sqrt": "SQRT({0})",
    "abs": "ABS({0})",
    "year": "YEAR({0}+DATE(1970,1,1))",
    "month": "MONTH({0}+DATE(1970,1,1))",
    "first word": 'LEFT({0},FIND(" ",{0}&" ")-1)',
    "later words": 'MID({0},FIND(" ",{0}&" ")+1,9999)',
    "join": "({0}&{1})",
    "floor": "INT({0})",
    "least": "MIN({0},{1})",
    "greatest": "MAX({0},{1})",
    "if": "IF({0},{1},{2})",
    "or else": "IFERROR({0},{1})",
    "is missing": "ISERROR({0})",
    "unless": "IF({0}={1},NA(),{0})",
}
# ASC makes wide letters narrow, but also katakana and some punctuation, which are to stay as they are.
_HARMED_BY_ASC = re.compile("[\u2015-\u30ff]")
_PLACEHOLDER = re.compile("\x00([0-9]+)\x00")


class Block(Record, frozen=True):
    """A table in plain view, under its title and headings."""

    title: str
    headings: list[str]
    rows: list[list[Entry]]


class FormulaWriter:
    """Gathers the `variables` that each row of data needs, with their formulas, and the `blocks` that all rows share.

    The first variables are the inputs. A formula names a variable by a placeholder, which `placed` makes an address.
    """

    def __init__(self, inputs: list[Input]) -> None:
        self.variables: list[tuple[str, str]] = []
        self.blocks: dict[Sheet, list[Block]] = {"Slopes": [], "Tables": [], "Matching": []}
        self._known: dict[object, str] = {given.column: self.variable(given.column, "") for given in inputs}
        self._add("Slopes", Block(_("Terms without a table"), [_("term"), _("figure"), _("value")], []))

    def variable(self, name: str, formula: str) -> str:
        """Add a variable. Its placeholder is as long as any address, so that a formula's length is known."""
        self.variables.append((name, formula))
        return f"\x00{len(self.variables) - 1:017}\x00"

    def input(self, given: Input) -> str:
        return self._known[given.column]

    def joined(self, operator: str, operands: Iterable[str]) -> str:
        """Any number of operands with an operator between them, or nothing if there are none."""
        first, *rest = list(operands) or [""]
        return reduce(lambda before, operand: f"{self._short(before)}{operator}{operand}", rest, first)

    def formula(self, value: Operand, cells: dict[Cell, str] | None = None) -> str:
        match value:
            case Input(_, kind):
                return _PATTERNS[kind].format(self.input(value))
            case Step():
                if value not in self._known:
                    self._known[value] = self.variable(value.name, self.formula(value.value))
                return self._known[value]
            case Op("spaced", [text]) | Folded(text, "exact"):
                return f"TRIM({self._substituted(self.formula(text), dict.fromkeys(SPACES, ' '))})"
            case Op(operator, operands):
                parts = [self._short(self.formula(operand, cells)) for operand in operands]
                pattern = _PATTERNS.get(operator)
                return pattern.format(*parts) if pattern else f"({self.joined(operator, parts)})"
            case Folded(text, _, swaps):
                return self._folded(self.formula(text), swaps)
            case LookupTable():
                return self.formula(value.body, self._cells(value))
            case Cell():
                assert cells
                return cells[value]
            case str():
                return text_formula(value)
            case bool():
                return f"{value}()".upper()
            case float() | int() if math.isfinite(value):
                return str(value + 0).removesuffix(".0").upper()
        return "NA()"

    def choices(self, given: Input) -> str:
        """The range that lists an input's levels."""
        block = Block(
            _("{column}: the drop-down list", column=given.column), [_("level")], [[level] for level in given.choices]
        )
        return self._add("Matching", block)(0, 0)

    def _short(self, formula: str) -> str:
        return formula if len(formula) <= _LONGEST_OPERAND else self.variable(_("part of a long formula"), formula)

    def _folded(self, text: str, swaps: dict[str, str]) -> str:
        text = text if _HARMED_BY_ASC.search("".join(swaps)) else f"ASC({text})"
        # Programs disagree on the lower case of İ and Σ, and Turkish settings have another for I.
        needed = {old: new for old, new in swaps.items() if old.lower() != new or old in "İΣ"} | {"I": "i"}
        # CLEAN removes the first three blanks.
        return f"LOWER(CLEAN({self._substituted(text, needed | dict.fromkeys(' ' + BLANKS[3:], ''))}))"

    def _substituted(self, text: str, swaps: dict[str, str]) -> str:
        for old, new in swaps.items():
            sought = text_formula(old) if old >= " " else f"CHAR({ord(old)})"
            text = f"SUBSTITUTE({self._short(text)},{sought},{text_formula(new)})"
        return text

    def _cells(self, table: LookupTable) -> dict[Cell, str]:
        """Lay a table out, and give the formula that finds each of its cells."""
        cells = cells_of(table.body)
        if not table.axes:
            slopes = self.blocks["Slopes"][0].rows
            first = FIRST_ROW + len(slopes)
            slopes += [[table.name, cell.heading, float(cell.values)] for cell in cells]
            return {cell: f"{sheet_reference('Slopes')}!$C${row}" for row, cell in enumerate(cells, first)}
        numbers = np.column_stack([np.broadcast_to(cell.values, table.shape).ravel() for cell in cells])
        names = itertools.product(*(axis.labels for axis in table.axes))
        rows = [[*labels, *row] for labels, row in zip(names, numbers.tolist())]
        headings = [*(axis.name for axis in table.axes), *(cell.heading for cell in cells)]
        columns = self._add("Tables", Block(table.name, headings, rows))
        row = self._row(table.axes[0])
        for axis in table.axes[1:]:
            row = self.variable(f"{table.name} row", f"({row}-1)*{len(axis.labels)}+{self._row(axis)}")
        return {cell: f"INDEX({columns(at, at)},{row})" for at, cell in enumerate(cells, len(table.axes))}

    def _row(self, axis: Levels | Bands) -> str:
        """The variable that holds an axis's row, counted from 1."""
        if axis not in self._known:
            formula = self._band(axis) if isinstance(axis, Bands) else self._level(axis)
            self._known[axis] = self.variable(f"{axis.name} row", formula)
        return self._known[axis]

    def _band(self, axis: Bands) -> str:
        rows: list[list[Entry]] = [[label, edge] for edge, label in zip(axis.edges, axis.labels[1:])]
        edges = self._add("Matching", Block(axis.name, [_("band"), _("edge")], rows))(1, 1)
        return f"1+SUMPRODUCT(--({edges}{'<=' if axis.edge_in == 'above' else '<'}{self.formula(axis.number)}))"

    def _level(self, axis: Levels) -> str:
        key = self.formula(axis.key)
        default = axis.default + 1
        matching = axis.key.value.matching if isinstance(axis.key.value, Folded) else None
        listed = {spelling: row for spelling, row in axis.rows.items() if spelling is not None}
        if matching == "exact":
            # TRIM also joins the spaces within a text.
            listed = {" ".join(str(text).split()): row for text, row in listed.items()}
            if len(listed) < len(axis.rows):
                raise Inexact(_("levels of {column} differ only in their spaces", column=axis.name))
        rows: list[list[Entry]] = [
            [spelling, _other_spelling(str(spelling)) if matching == "merge" else " ", axis.labels[row], row + 1]
            for spelling, row in listed.items()
        ]
        found = f"IF(ISERROR({key}),NA(),0)"
        if rows:
            columns = self._add("Matching", Block(axis.name, [_("value"), _("or"), _("level"), _("row number")], rows))
            # MATCH would take * and ? for wildcards.
            same = f"EXACT({columns(0, 1)},{key})" if matching else f"({columns(0, 1)}={key})"
            found = f"SUMPRODUCT({same}*({columns(3, 3)}-{default}))"
        return f"IFERROR({default}+{found},{axis.rows.get(None, axis.default) + 1})"

    def _add(self, sheet: Sheet, block: Block) -> Callable[[int, int], str]:
        """Add a block. The result gives the range of its rows from one column to another."""
        top = FIRST_ROW + sum(len(earlier.rows) + 3 for earlier in self.blocks[sheet])
        bottom = top + len(block.rows) - 1
        self.blocks[sheet].append(block)
        return lambda left, right: (
            f"{sheet_reference(sheet)}!${xl_col_to_name(left)}${top}:${xl_col_to_name(right)}${bottom}"
        )


def sheet_reference(sheet: str) -> str:
    """How a formula names a sheet, whose name is in the user's language."""
    return str(quote_sheetname(_(sheet)))


def placed(formula: str, address: Callable[[int], str]) -> str:
    """The formula with the `address` of each variable that it names."""
    if len(formula) > _LONGEST_FORMULA - _LONGEST_OPERAND:
        raise Inexact(_("a name or a level is longer than a formula can hold"))
    return _PLACEHOLDER.sub(lambda found: address(int(found[1])), formula)


def text_formula(text: str) -> str:
    """A formula's text may have 255 characters in one piece."""
    pieces = [text[at : at + 120].replace("\x00", "").replace('"', '""') for at in range(0, len(text) or 1, 120)]
    return "&".join(f'"{piece}"' for piece in pieces)


def _other_spelling(key: str) -> str:
    """The same level with a decimal zero or a full stop, or else a text that no key can be."""
    if re.fullmatch("-?[0-9]+", key):
        return f"{key}.0"
    return f"{key}." if key[-1:].isalpha() else " "
