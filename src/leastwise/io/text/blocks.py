"""Cutting a stream of text into blocks of whole records, in flat memory."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np
from msgspec.structs import replace

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.io.columns import Column, spans
from leastwise.io.table import Chunk, Readers
from leastwise.io.text import bitmasks
from leastwise.io.text.decoding import Decoder, Pieces
from leastwise.io.text.records import NEWLINE, RETURN, Records
from leastwise.language import _
from leastwise.records import MutableRecord

BLOCK_BYTES = 2**24
NO_SEP = "\x1f"
LINE_BYTES = 2**26
_HELD_RECORDS = 50
_LINE_END = re.compile(rb"\n|\r(?=[^\n])")


class TextBlock(MutableRecord):
    """The first `stop` of `records`. `unterminated` says that the text ended without a line end, and was given one."""

    records: Records
    stop: int
    share: float
    last: bool
    unterminated: bool = False


def read_blocks(
    pieces: Pieces, decoder: Decoder, sep: str, line: int = 1, skip: int = 0, *, quoting: bool = True
) -> Iterator[TextBlock]:
    """Every record once, in order, from text that begins on `line`, less its first `skip` lines.

    The last block has the last fifty records that are not blank, so it has the whole foot of the table.
    """
    line += skip
    rest = b""
    waiting = b""
    share = 0.0
    try:
        for piece, its_share in _without_lines(pieces, skip):
            if waiting:
                records = _scan(rest + waiting, sep, line, decoder.name, quoting=quoting, last=False)
                stop = _held_from(records)
                rest = records.data[records.bounds[stop] :]
                line = int(records.lines[stop])
                if stop:
                    yield TextBlock(records, stop, share, last=False)
                    share = 0.0
            waiting = piece
            share += its_share
    except UnicodeError as error:
        raise decoder.failure(error, line + (rest + waiting).count(b"\n")) from None
    data = rest + waiting
    unterminated = data[-1:] not in b"\r\n"
    if data[-1:] not in b"\n":
        data = data.removesuffix(b"\r") + b"\n"
    records = _scan(data, sep, line, decoder.name, quoting=quoting, last=True)
    yield TextBlock(records, len(records), share, last=True, unterminated=unterminated)


def parsed_later(
    whole: Chunk, rows: np.ndarray, size: int | None, parse: Callable[[np.ndarray], dict[str, Column]]
) -> Readers:
    """A block's `rows` in chunks of at most `size`. `whole` has all about them but the columns, which `parse` gives."""

    def read(start: int, stop: int) -> Chunk:
        return replace(whole.between(start, stop), columns=parse(rows[start:stop]))

    return (partial(read, *span) for span in spans(0, len(rows), size or len(rows) + 1))


def normalize_line_ends(data: bytes) -> bytes:
    """Make a lone CR an LF. One at the very end stays, since an LF may follow it."""
    if RETURN not in data:
        return data
    codes = np.frombuffer(data, np.uint8)
    returns = bitmasks.positions(bitmasks.where_equal(codes[:-1], RETURN))
    lone = returns[codes[returns + 1] != NEWLINE]
    if not len(lone):
        return data
    codes = codes.copy()
    codes[lone] = NEWLINE
    return codes.tobytes()


def _without_lines(pieces: Pieces, count: int) -> Pieces:
    """The text after its first `count` lines. Titles are skipped by the line, since their quotes need not pair."""
    rest = b""
    for piece, share in pieces:
        if count:
            rest += piece
            start = 0
            for end in islice(_LINE_END.finditer(rest), count):
                start = end.end()
                count -= 1
            piece, rest = (b"", rest[start:]) if count else (rest[start:], b"")
        yield piece, share


def _scan(data: bytes, sep: str, line: int, name: str, *, quoting: bool, last: bool) -> Records:
    records = Records(normalize_line_ends(data), sep, line, quoting=quoting)
    left = len(data) - records.bounds[-1]
    open_quote = records.quoted and records.data.find(NEWLINE, records.bounds[-1]) >= 0
    if records.unclosed or (open_quote and (last or left > 4 * limits.CELL_CHARACTERS)):
        raise unclosed_quote(name, records.unclosed or int(records.lines[-1]))
    if left > LINE_BYTES:
        raise line_too_long(name, int(records.lines[-1]))
    return records


def unclosed_quote(name: str, line: int) -> LeastwiseError:
    return LeastwiseError(
        _("{name}, line {line}: a quote is opened and not closed.", name=name, line=f"{line:,}"),
        _("Close it or remove it. If the file is cut off, copy or export it again."),
    )


def line_too_long(name: str, line: int) -> LeastwiseError:
    return LeastwiseError(
        _("{name}, line {line} is over {limit} bytes long.", name=name, line=f"{line:,}", limit=f"{LINE_BYTES:,}"),
        _("Give a table with one row on each line."),
    )


def _held_from(records: Records) -> int:
    """The first record to hold over for the next block."""
    filled = np.flatnonzero(~records.blank)
    first = int(filled[-_HELD_RECORDS]) if len(filled) >= _HELD_RECORDS else 0
    return first if len(records.data) - records.bounds[first] <= LINE_BYTES // 2 else len(records)
