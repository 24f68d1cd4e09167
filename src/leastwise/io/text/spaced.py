"""Text whose columns are set apart by spaces, as R, pandas and instruments print it, made into delimited text."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.io.structure.header import is_value, is_word
from leastwise.io.text.blocks import LINE_BYTES, line_too_long, normalize_line_ends
from leastwise.io.text.decoding import Pieces
from leastwise.language import _
from leastwise.records import Record

_WORD = r'"(?:[^"\\]|\\.|"")*"|[^ \t]+'
_NUMBER = re.compile(r"[-+−$€£]?[\d.,]*\d([eE][-+]?\d+)?%?")
_RULE = r"^[-=+ \t]*(--|==)[-=+ \t]*$"


class Spacing(Record, frozen=True):
    """Rows of `width` fields under a `header` line. If they are aligned, no text covers the positions `cuts`."""

    width: int
    header: int
    cuts: tuple[int, ...] = ()

    def delimit(self, pieces: Pieces, name: str) -> Iterator[tuple[bytes, float]]:
        """The same lines, with tabs between their fields."""
        rest = b""
        line = 1
        for piece, share in pieces:
            whole, end, rest = normalize_line_ends(rest + piece).rpartition(b"\n")
            if len(rest) > LINE_BYTES:
                raise line_too_long(name, line)
            yield self.delimited(whole, name, line) if end else b"", share
            line += whole.count(b"\n") + len(end)
        if rest:
            yield self.delimited(rest, name, line), 0.0

    def delimited(self, text: bytes, name: str, first: int) -> bytes:
        """The same for whole lines without their last line end, which begin on the line `first`."""
        line = pl.first().str.strip_chars_end().str.replace(_RULE, "")
        below = pl.row_index().cast(pl.Int64) + first - self.header
        # numpy writes its header as a comment.
        line = pl.when(below == 0).then(line.str.replace("^#", " ")).otherwise(line)
        words = line.str.extract_all(_WORD)
        # What does not fit is a title or a note, and stays one field.
        alone = '"' + line.str.strip_chars().str.replace_all('"', '""') + '"'
        fields: pl.Expr = pl.when(words.list.len() == self.width).then(
            words.list.join("\t").str.replace_all(r'\\"', '""')
        )
        if self.cuts:
            fits = pl.all_horizontal(line.str.slice(cut, 1).is_in(["", " "]) for cut in self.cuts)
            edges = zip((0, *self.cuts), (*self.cuts, None))
            cells = (line.str.slice(start, stop and stop - start).str.strip_chars() for start, stop in edges)
            fields = pl.when(fits).then(pl.concat_str(cells, separator="\t")).otherwise(fields)
        numbers = words.list.eval(pl.element().str.contains(r"^[-+.]*[0-9]")).list.sum()
        # R leaves the column of row names unnamed.
        header = pl.when((words.list.len() == self.width - 1) & (below == 0)).then("\t" + words.list.join("\t"))
        found = pl.DataFrame({"line": text.decode().split("\n")}).select(
            fields=pl.coalesce(pl.when(below >= 0).then(fields), header, alone),
            lost=(below > 0) & fields.is_null() & (numbers * 2 >= pl.max_horizontal(words.list.len(), self.width)),
        )
        for at in found["lost"].arg_true()[:1]:
            raise LeastwiseError(
                _(
                    "{name}, line {line} does not have the {width} fields of the other rows.",
                    name=name,
                    line=f"{first + at:,}",
                    width=f"{self.width:,}",
                ),
                _("Where spaces part the columns, write NA for a missing value, and quote a value that holds a space."),
            )
        return (found["fields"].str.join("\n").item() + "\n").encode()


def find_spacing(sample: bytes, line: int, *, given: bool = False) -> Spacing | None:
    """How spaces part the columns of text that begins on `line`. Unless `given`, None if it is better read as one."""
    numbered = enumerate(sample.decode(errors="replace").split("\n"), line)
    places, lines = zip(*((at, text.rstrip()) for at, text in numbered if text.strip() and not re.match(_RULE, text)))
    words = [re.findall(_WORD, text.removeprefix("#")) for text in lines]
    rows = [at for at, row in enumerate(words) if at and any(map(is_value, row)) and lines[at][0] != "#"]
    rows = rows or list(range(1, len(lines)))
    if not rows:
        return Spacing(len(words[0]), line) if given else None
    width = int(np.bincount([len(words[at]) for at in rows]).argmax())
    rows = [at for at in rows if abs(len(words[at]) - width) <= 2] or rows
    # The header is the line above the first row, or above a line of units in brackets.
    top = rows[0] - 1
    top -= top > 0 and all(word[0] in "([" for word in words[top])
    # Fixed-width columns come first, since their values may hold spaces. Otherwise each word is a field.
    cuts = () if lines[top][0] == "#" else _cuts([lines[top], *(lines[at] for at in rows[: max(len(rows) - 1, 3)])])
    names = len(words[top])
    phrases = len(re.split("  +", lines[top].strip()))
    if cuts and (len(cuts) + 1 >= min(names, width) or len(cuts) + 1 == phrases):
        return Spacing(len(cuts) + 1, places[top], cuts)
    full = [words[at] for at in rows if len(words[at]) == width]
    numbers = [np.mean([bool(_NUMBER.fullmatch(cell)) for cell in column]) > 0.5 for column in zip(*full)]
    # `engine size` above `998 CC` is one column.
    padded = width > 2 or '"' in lines[top] or "  " in lines[rows[0]].strip()
    has_numbers = any(numbers[1:]) or (any(numbers) and padded)
    named = names == width or (names == width - 1 and padded) or not any(map(is_word, words[top]))
    return Spacing(width, places[top]) if given or (has_numbers and named and len(full) * 2 > len(rows)) else None


def _cuts(lines: list[str]) -> tuple[int, ...]:
    """A position in each gutter of a table that is padded with spaces. Only the first column may lack a name."""
    if not any("  " in line for line in lines) or any("\t" in line or len(line) > 10**4 for line in lines):
        return ()
    width = max(map(len, lines))
    ink = np.array([[character != " " for character in line.ljust(width)] for line in lines])
    spans = [match.span() for match in re.finditer("x+", "".join(np.where(ink.any(axis=0), "x", " ")))]
    gutters = [start - stop for (_, stop), (start, _) in pairwise(spans)]
    kept = set(range(len(gutters)))
    for at, (start, stop) in enumerate(spans):
        # A span with no name, or with no values, is another word of its nearer neighbour's.
        if not ink[1:, start:stop].any() or (at and not ink[0, start:stop].any()):
            kept.discard(min({at - 1, at} & {*range(len(gutters))}, key=gutters.__getitem__, default=-1))
    return tuple(spans[at][1] for at in sorted(kept))
