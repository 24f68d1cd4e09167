"""The apostrophe that keeps a spreadsheet from running text as a formula: put on in writing, and taken off in reading.

Text that already has such apostrophes gets one more, so that all text reads back as it was.
"""

import re

import numpy as np
import polars as pl

from leastwise.sources import bits

_SIGNS = r"=+\-@＝＋－＠"
_AT_START = rf"\s*[{_SIGNS}]|[\t\r]"
# Where a semicolon or a tab is the separator, a spreadsheet starts a new cell inside ours.
_WITHIN = rf'[ "]*[=＝]|"*[{_SIGNS}]\S'
_MOST_LOOKS = 10_000
_BREAK = r"[;\t\r\n]"
_SIGNED_NUMBER = (
    r"^ *(-[0-9.]*([0-9]e-[0-9]+)?|[+-][$€£¥₹]?[.,]?[0-9][0-9.,'\x{a0}\x{202f} ]*([eE][+-]?[0-9]+)?[%€]?) *$"
)


def guarded(frame: pl.DataFrame) -> pl.DataFrame:
    """The columns' names must be plain words."""

    def is_risky(text: pl.Expr) -> pl.Expr:
        formula = text.str.contains(rf"^'*(?:{_AT_START})|{_BREAK}'*(?:{_WITHIN})")
        return formula & ~text.str.contains(_SIGNED_NUMBER)

    # Parsing is the quickest way to clear the numbers.
    words = pl.col(pl.String).filter(~pl.col(pl.String).cast(pl.Float64, strict=False).is_finite().fill_null(False))
    risky = [found.name for found in frame.select(is_risky(words).any()) if found.item()]
    text = pl.col(risky)
    safe = text.str.replace_all(rf"({_BREAK})('*(?:{_WITHIN}))", "${1}'${2}")
    safe = safe.str.replace(rf"^('*(?:{_AT_START}))", "'${1}")
    return frame.with_columns(pl.when(is_risky(text)).then(safe).otherwise(text)) if risky else frame


def needs_nothing(text: bytes, sep: str, rows: int, columns: int) -> bool:
    """Whether cells that were written without quotes or guards needed neither. This is quicker than asking each."""
    if any(code in text for code in b'"=@+;\t\r\v\f'.replace(sep.encode(), b"")) or not text.isascii():
        return False
    codes = np.frombuffer(text, np.uint8)
    seps, ends = bits.where_equal(codes, ord(sep)), bits.where_equal(codes, ord("\n"))
    if (np.bitwise_count(seps).sum(), np.bitwise_count(ends).sum()) != (rows * (columns - 1), rows):
        return False
    edges, minus = seps | ends, bits.where_equal(codes, ord("-"))
    # A cell that starts with a space or an apostrophe may hide a minus, and a minus must start a number.
    before = bits.where_equal(codes, *b" '") if b" " in text or b"'" in text else np.zeros_like(edges)
    signs = minus & bits.following(edges, first=True)
    odd = bits.past(bits.following(signs), bits.where_digit(codes) | bits.where_equal(codes, ord("."))) & ~edges
    places = bits.positions(odd | (before & bits.following(edges, first=True)))
    return len(places) <= _MOST_LOOKS and all(
        re.match(rb"e-[0-9]+[,\t\n]", text[at : at + 8]) and text[at - 1 : at].isdigit() for at in places
    )


def unguarded(frame: pl.DataFrame) -> pl.DataFrame:
    texts = (column for column in frame.get_columns() if column.dtype == pl.String)
    marked = [column.name for column in texts if column.str.contains(rf"(?:^|{_BREAK})'").any()]
    bare = pl.col(marked).str.replace(rf"^'('*(?:{_AT_START}))", "${1}")
    return frame.with_columns(bare.str.replace_all(rf"({_BREAK})'('*(?:{_WITHIN}))", "${1}${2}")) if marked else frame


def unguarded_name(name: str) -> str:
    return re.sub(rf"^'(?='*(?:{_AT_START}))|(?<={_BREAK})'(?='*(?:{_WITHIN}))", "", name)
