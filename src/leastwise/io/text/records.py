"""Where the records of delimited text begin and end, and how many fields each has.

Polars pads a short row, passes a long one, and does not say which line a row came from. This scan supplies all three.
"""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import polars as pl

from leastwise.io.columns import positional_name
from leastwise.io.text import bitmasks

QUOTE, NEWLINE, RETURN, SPACE, TAB = b'"\n\r \t'


class Records:
    """The whole records at the start of `data`: UTF-8 whose lines end in LF or CRLF, beginning on `line`.

    Record i is `data[bounds[i]:bounds[i + 1]]` and begins on `lines[i]`. Both arrays have a last entry for whatever
    follows. `unclosed` is the line of a quote that ran over a line end and met another that cannot be its partner.
    """

    def __init__(self, data: bytes, sep: str, line: int = 1, *, quoting: bool = True) -> None:
        self.data = data
        self.sep = sep
        self.quoted = quoting and QUOTE in data
        self.unclosed: int | None = None
        self._loose = False
        self._codes = np.frombuffer(data, np.uint8, data.rfind(b"\n") + 1)
        self._seps = bitmasks.where_equal(self._codes, ord(sep))
        self._ends = newlines = bitmasks.where_equal(self._codes, NEWLINE)
        if self.quoted:
            outside = ~self._in_quotes(newlines, line)
            self._seps &= outside
            self._ends = newlines & outside
        self.bounds = np.append(0, bitmasks.positions(self._ends) + 1)
        self.lines = line + (
            bitmasks.count_before(newlines, self.bounds) if self.quoted else np.arange(len(self.bounds))
        )

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @cached_property
    def fields(self) -> np.ndarray:
        return np.diff(bitmasks.count_before(self._seps, self.bounds)) + 1

    @cached_property
    def blank(self) -> np.ndarray:
        """Which records hold nothing but separators, spaces and quotes."""
        starts = self.bounds[:-1]
        doubtful = np.isin(self._codes[starts], (ord(self.sep), QUOTE, NEWLINE, RETURN, SPACE, TAB))
        return np.diff(bitmasks.count_before(self._content, self.bounds)) == 0 if doubtful.any() else doubtful

    @cached_property
    def are_plain_lines(self) -> bool:
        """Whether each record is one line, and any quotes are regular and are not those of a formula like `="007"`."""
        is_wrapped = self.lines[-1] - self.lines[0] > len(self)
        return not self.quoted or not (self._loose or is_wrapped or (b"=" in self.data and b'="' in self.data))

    def row(self, at: int) -> list[str]:
        """The fields of one record, trimmed."""
        text = self.data[self.bounds[at] : self.bounds[at + 1]][: 2**16].decode(errors="replace")
        fields = next(csv.reader([text.replace("\r", "").replace("\n", " ")], delimiter=self.sep))
        return [field.strip() for field in fields]

    @cached_property
    def lone(self) -> np.ndarray:
        """Which records seem to have nothing beyond their first field."""
        lone = self.fields == 1
        ends = self.bounds[1:] - 1
        if RETURN in self.data[: self.bounds[min(len(self), 1)]]:
            ends -= self._codes[ends - 1] == RETURN
        padded = np.flatnonzero(self._codes[ends - 1] == ord(self.sep))
        lone[padded] = self._codes[ends[padded] - self.fields[padded] + 1] == ord(self.sep)
        return lone

    def without_digits(self) -> np.ndarray:
        """The records that have no digit."""
        return np.flatnonzero(~np.logical_or.reduceat(self._codes[: self.bounds[-1]] - ord("0") < 10, self.bounds[:-1]))

    def starting(self, text: bytes) -> np.ndarray:
        """The records that begin with `text`, or with the byte order mark of a file that was appended."""
        starts = self.bounds[:-1]
        first = self._codes[starts]
        found = np.flatnonzero(first == text[0])
        for at, code in enumerate(text[1:], 1):
            found = found[self._codes.take(starts[found] + at, mode="clip") == code]
        marked = np.flatnonzero(first == BOM_UTF8[0])
        return np.union1d(found, marked[self._codes[starts[marked] + 1] == BOM_UTF8[1]])

    def overflowing(self, rows: np.ndarray, width: int) -> np.ndarray:
        """Those of some records that have a value beyond their first `width` fields."""
        long = rows[self.fields[rows] > width]
        if not len(long):
            return long
        beyond = bitmasks.positions(self._seps)[bitmasks.count_before(self._seps, self.bounds[long]) + width - 1]
        return long[
            bitmasks.count_before(self._content, self.bounds[long + 1]) > bitmasks.count_before(self._content, beyond)
        ]

    def text(self, rows: np.ndarray) -> memoryview:
        """The bytes from the first of some records to the last."""
        return memoryview(self.data)[self.bounds[rows[0]] : self.bounds[rows[-1] + 1]] if len(rows) else memoryview(b"")

    def parse(self, rows: np.ndarray, kinds: Mapping[int, type[pl.DataType]], decimal: str = ".") -> pl.DataFrame:
        """Some records, in rising order. `kinds` gives the positions to read, and their types."""
        schema = {positional_name(at): kinds.get(at, pl.String) for at in range(max(kinds) + 1)}
        written = self.text(rows)
        body, sep, end = self._unquoted(written) if self._loose else (written, self.sep, "\n")
        # Polars takes the width from the first line, and takes bytes that start with `x^` for a compressed file.
        scan = pl.scan_csv(
            b"".join([(sep.join(schema) + end).encode(), body]),
            schema=schema,
            separator=sep,
            eol_char=end,
            quote_char='"' if self.quoted and not self._loose else None,
            null_values="" if self.quoted else None,
            truncate_ragged_lines=True,
            decimal_comma=decimal == ",",
        )
        frame = (scan if len(kinds) == len(schema) else scan.select(map(positional_name, kinds))).collect()
        return frame if frame.height == len(rows) else frame[rows - rows[0]]

    def cells(self, rows: np.ndarray, width: int) -> pl.DataFrame:
        """The first `width` fields of some records, as text."""
        return self.parse(rows, dict.fromkeys(range(width), pl.String))

    @cached_property
    def without_bare_na(self) -> "Records | None":
        """The same records with nothing in the fields that hold an unquoted NA, if there are any."""
        codes = self._codes
        starts = bitmasks.following(self._seps | self._ends, first=True)
        at = bitmasks.positions(starts & bitmasks.where_equal(codes, ord("N")))
        at = at[codes[at + 1] == ord("A")]
        at = at[np.isin(codes[at + 2], (ord(self.sep), RETURN, NEWLINE))]
        return Records(np.delete(codes, [at, at + 1]).tobytes(), self.sep, int(self.lines[0])) if len(at) else None

    @cached_property
    def _content(self) -> np.ndarray:
        return ~(self._seps | bitmasks.where_equal(self._codes, QUOTE, NEWLINE, RETURN, SPACE, TAB))

    def _in_quotes(self, newlines: np.ndarray, line: int) -> np.ndarray:
        """Mark what is inside quoted fields. As a rule every other quote opens one, at the edge of a field."""
        quotes = bitmasks.where_equal(self._codes, QUOTE)
        inside = bitmasks.between(quotes)
        edges = quotes | self._seps | newlines | bitmasks.where_equal(self._codes, RETURN)
        misplaced = (quotes & inside & ~bitmasks.following(edges, first=True)) | (
            bitmasks.following(quotes & ~inside) & ~edges
        )
        return self._in_loose_quotes(line) if misplaced.any() else inside

    def _in_loose_quotes(self, line: int) -> np.ndarray:
        """The same where some quotes are plain text, as in `5" disk`: only one at the start of a field opens it."""
        self._loose = True
        inside = np.zeros(len(self._codes), np.uint8)
        for field in self._quoted_field.finditer(self.data, 0, len(inside)):
            inside[field.start(1) : field.end(1)] = 1
            if (
                NEWLINE in field[1]
                and not self.unclosed
                and not self._field_end.match(self.data, field.end(), len(inside))
            ):
                self.unclosed = line + self.data.count(b"\n", 0, field.start())
        return bitmasks.where_equal(inside, 1)

    @property
    def _quoted_field(self) -> re.Pattern[bytes]:
        """A quote at the start of a field, perhaps after padding, and what stands between it and its partner."""
        edges = rf"\n{re.escape(self.sep)}"
        # A pattern that begins with the quote itself is searched for many times faster.
        return re.compile(rf'"(?:(?<![^{edges}]")|(?<=[ {edges}] "))((?:[^"]+|"")*+)"?'.encode())

    @property
    def _field_end(self) -> re.Pattern[bytes]:
        return re.compile(rf" *([\r\n{re.escape(self.sep)}]|$)".encode())

    def _unquoted(self, body: memoryview) -> tuple[bytes, str, str]:
        """Records without their quoting, and the unused control characters that then end a field and a record."""
        unused = (code for code in range(31, 0, -1) if code not in b"\t\n\r" and code not in self.data)
        marks = bytes([next(unused, 31), next(unused, 30)])
        table = bytes.maketrans(f"{self.sep}\n".encode(), marks)
        pieces = [
            piece.replace(b'""', b'"') if at % 2 else piece.translate(table, b"\r")
            for at, piece in enumerate(self._quoted_field.split(body))
        ]
        return b"".join(pieces), chr(marks[0]), chr(marks[1])
