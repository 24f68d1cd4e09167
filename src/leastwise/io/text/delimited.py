"""Delimited text, read in blocks that polars parses on any thread."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Self

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.io.columns import PARTITION_BYTES, Column, positional_name
from leastwise.io.guard import risky_columns, unguarded, without_formulas
from leastwise.io.inputs import File
from leastwise.io.structure.footer import TAIL_ROWS, count_footer
from leastwise.io.structure.header import SAMPLE_COLUMNS, stripped
from leastwise.io.structure.totals import find_totals, may_have_totals
from leastwise.io.table import LINE, Chunk, Partition, Projection, Readers
from leastwise.io.text.blocks import BLOCK_BYTES, NO_SEP, TextBlock, parsed_later, read_blocks
from leastwise.io.text.decoding import Decoder, Pieces
from leastwise.io.text.dialect import TextLayout, find_layout
from leastwise.io.text.records import Records
from leastwise.io.text.sections import Breaks, find_breaks
from leastwise.language import _, ngettext
from leastwise.options import FileOptions

_SHORT_BYTES = 2**16
# What a record can be: a row, or one of the kinds of line that are skipped.
_SKIPPED = ("title", "blank", "footer", "total")
_ROW, _TITLE, _BLANK, _FOOTER, _TOTAL = range(5)


class TextPart(Partition, frozen=True):
    """The bytes of a file from `start` to `stop`, which begin on `line`, and are read `block_bytes` at a time.

    `totals` are the lines that add up others, or None if the foot of the file could not be seen when it was opened.
    """

    file: File
    layout: TextLayout
    encoding: str | None
    all_rows: bool
    block_bytes: int
    start: int = 0
    stop: int | None = None
    line: int = 1
    totals: list[int] | None = None

    def beginning(self) -> Self:
        return replace(self, block_bytes=BLOCK_BYTES // 8)

    def chunks(self, wanted: Projection) -> Readers:
        decoder = Decoder(self.file.name, self.encoding)
        above = Counter({} if self.start else self.layout.above)
        # Rows that are written again are held as bytes, as cells, as lines and as output.
        for block, breaks in self._blocks(decoder, self.block_bytes // (4 if wanted.rewritten else 1)):
            records = block.records
            kinds = self._kinds(block, breaks)
            rows = np.flatnonzero(kinds == _ROW)
            lines = records.lines[rows]
            skipped = above + Counter(dict(zip(_SKIPPED, np.bincount(kinds[kinds != _ROW])[1:].tolist())))
            padded = lines[records.fields[rows] < self.layout.needed].tolist()
            whole = Chunk({}, lines, self.file.origin, dict(skipped), padded, block.share, decoder.encoding)
            whole.passed = [("total", self._place(records, at)) for at in np.flatnonzero(kinds == _TOTAL)[:1]]
            if breaks.other is not None:
                whole.passed.append(("other table", self._place(records, breaks.other)))
            yield from parsed_later(whole, rows, wanted.batch_rows, partial(self.columns, records, wanted))
            above.clear()

    def split(self) -> list[Partition]:
        """Only a scan from the start can tell where a record begins, and on which line, so this reads the file."""
        whole = self.start == 0 and self.stop is None and not self.file.compressed and not self.layout.spacing
        if not whole or self.file.size < 2 * PARTITION_BYTES or _is_utf16_or_32(self.encoding):
            return [self]
        decoder = Decoder(self.file.name, self.encoding)
        sizes = []
        lines = []
        for block in read_blocks(self.file.pieces(BLOCK_BYTES), decoder, self.layout.sep, 1, self._skip):
            records = block.records
            if decoder.is_first_beyond_ascii(records.data):
                decoder.detect(records.data)
            sizes.append(len(records.data) - block.unterminated if block.last else int(records.bounds[block.stop]))
            lines.append(int(records.lines[0]))
        starts = (self.file.size - np.cumsum(sizes[::-1])[::-1]).tolist()
        step = max(PARTITION_BYTES // BLOCK_BYTES, 1)
        cuts = [(0, 1), *list(zip(starts, lines))[step:-1:step]]
        stops = [start for start, _ in cuts[1:]] + [None]
        known = replace(self, encoding=decoder.encoding)
        return [replace(known, start=start, stop=stop, line=line) for (start, line), stop in zip(cuts, stops)]

    @property
    def _skip(self) -> int:
        return 0 if self.start else self.layout.first_line - 1

    def _blocks(self, decoder: Decoder, size: int) -> Iterator[tuple[TextBlock, Breaks]]:
        """The blocks up to the end of the table."""
        pieces: Pieces = decoder.decode(self.file.pieces(size, self.start, self.stop))
        if self.layout.spacing:
            pieces = self.layout.spacing.delimit(pieces, self.file.name)
        for block in read_blocks(pieces, decoder, self.layout.sep, self.line, self._skip):
            breaks = self.breaks(block.records)
            if breaks.other is None:
                yield block, breaks
                continue
            if self.stop is not None:
                raise self._too_long(
                    _(
                        "{name} has another table, from line {line}.",
                        name=self.file.name,
                        line=f"{block.records.lines[breaks.other]:,}",
                    )
                )
            yield TextBlock(block.records, breaks.other, block.share, last=True), breaks
            return

    def breaks(self, records: Records) -> Breaks:
        if self.all_rows or len(self.names) == 1:
            return Breaks([])
        return find_breaks(self.layout.heading, records, self.file)

    def _place(self, records: Records, at: int) -> str:
        return self.file.place(records.lines[at])

    def _kinds(self, block: TextBlock, breaks: Breaks) -> np.ndarray:
        """What each of a block's records is."""
        records = block.records
        is_foot = block.last and self.stop is None
        kinds = np.zeros(len(records), np.int8)
        # In a single column, a blank line is how a missing value is written.
        if len(self.names) > 1:
            kinds[records.blank] = _BLANK
        kinds[np.isin(records.lines[:-1], self._totals_in(block, is_foot))] = _TOTAL
        kinds[breaks.repeats] = _TITLE
        kinds = kinds[: block.stop]
        if is_foot:
            self._mark_foot(block, kinds)
        return kinds

    def _totals_in(self, block: TextBlock, is_foot: bool) -> list[int]:
        """The lines of the totals. The foot of a packed file cannot be seen until its last block has been read."""
        if self.totals is not None or not is_foot:
            return self.totals or []
        records = block.records
        last = np.flatnonzero(~records.blank[: block.stop])[-TAIL_ROWS:]
        foot = stripped(self._rows(records, last).rows())
        if not may_have_totals(foot[::-1], self.layout.heading.numeric, np.inf):
            return []
        totals = self.find_totals()
        if totals and totals[0] < records.lines[last[0]]:
            raise self._too_long(
                _("{name} has subtotals, as on line {line}.", name=self.file.name, line=f"{totals[0]:,}")
            )
        return totals

    def columns(self, records: Records, wanted: Projection, rows: np.ndarray) -> dict[str, Column]:
        """The wanted columns of some records."""
        for at in records.overflowing(rows, len(self.names))[:1]:
            raise LeastwiseError(
                _("{place} has {fields}, but the table has {count}.", **self._widths(records, at)),
                _("Put quotes round a value that holds the separator, or check --sep and --header-row."),
            )
        if self.layout.bare_na and not wanted.na_is_text:
            records = records.without_bare_na or records
        if wanted.rewritten:
            return self._as_written(records, wanted, rows) or self._parse(records, Projection(wanted.columns), rows)
        return self._parse(records, wanted, rows) if wanted.columns else {}

    def _as_written(self, records: Records, wanted: Projection, rows: np.ndarray) -> dict[str, Column] | None:
        """The columns and the lines, if those can be written again as they are, with any quotes that they have."""
        width = len(self.names)
        if wanted.rewritten != records.sep or not len(rows) or width < 2 or list(wanted.columns) != self.names:
            return None
        lengths = records.bounds[rows + 1] - records.bounds[rows]
        if (
            not records.are_plain_lines
            or (records.fields[rows] != width).any()
            or lengths.max() > limits.CELL_CHARACTERS
        ):
            return None
        columns = self._parse(records, wanted, rows)
        frame = pl.DataFrame(list(columns.values()))
        if (
            risky_columns(frame)
            or not np.isfinite([float(cells.sum()) for cells in frame if cells.dtype.is_float()]).all()
        ):
            return None
        lines = pl.scan_lines(b"\n" + records.text(rows), name=LINE).collect().to_series()
        return columns | {LINE: lines[rows - rows[0] + 1]}

    def _parse(self, records: Records, wanted: Projection, rows: np.ndarray) -> dict[str, Column]:
        position_of = {name: at for at, name in enumerate(self.names)}
        kinds = {position_of[name]: pl.Float64 if name in wanted.floats else pl.String for name in wanted.columns}
        try:
            frame = records.parse(rows, kinds, wanted.decimal)
        except pl.exceptions.PolarsError as error:
            if wanted.floats:
                return self._parse(records, Projection(wanted.columns), rows)
            raise self.file.damaged(error) from None
        frame = without_formulas(frame) if records.quoted and b"=" in records.data else frame
        frame = unguarded(frame) if b"'" in records.data else frame
        return {name: frame.get_column(positional_name(at)) for name, at in zip(wanted.columns, kinds)}

    def _widths(self, records: Records, at: int) -> dict[str, str]:
        """What a message says of a record with too many or too few fields."""
        fields = ngettext("{count} field", "{count} fields", records.fields[at])
        return {"place": self._place(records, at), "fields": fields, "count": f"{len(self.names):,}"}

    def _mark_foot(self, block: TextBlock, kinds: np.ndarray) -> None:
        """Mark as blank or as footer all that follows the last row of the last block."""
        records = block.records
        blank = records.blank[: block.stop]
        if len(self.names) == 1:
            blank = blank & (np.diff(records.bounds) <= len("\r\n"))
        filled = np.flatnonzero((kinds == _ROW) & ~blank)
        if len(filled) and not self.all_rows:
            last = filled[-TAIL_ROWS:]
            filled = filled[: len(filled) - count_footer(self._rows(records, last), np.cumsum(blank)[last])]
        end = filled.max(initial=-1) + 1
        if block.unterminated and end == len(records) > 0 and records.fields[-1] < self.layout.needed:
            raise LeastwiseError(
                _(
                    "{place} has {fields}, but the table has {count}, and no line end: the file seems to be cut off.",
                    **self._widths(records, end - 1),
                ),
                _("Copy or export it again, or remove that line."),
            )
        kinds[end:] = np.where(blank[end:], _BLANK, _FOOTER)

    def _rows(self, records: Records, rows: np.ndarray) -> pl.DataFrame:
        """The first columns of some records, as text."""
        return records.cells(rows, min(len(self.names), SAMPLE_COLUMNS))

    def find_totals(self) -> list[int]:
        """The lines that add up others. This reads the whole file."""
        whole = replace(self, start=0, stop=None, line=1)

        def pieces() -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
            for block, breaks in whole._blocks(Decoder(self.file.name, self.encoding), BLOCK_BYTES // 4):
                kept = np.setdiff1d(np.flatnonzero(~block.records.blank[: block.stop]), breaks.repeats)
                if len(kept):
                    yield self._rows(block.records, kept), block.records.lines[kept]

        return find_totals(pieces(), self.layout.heading.numeric)

    def _too_long(self, problem: str) -> LeastwiseError:
        return LeastwiseError(problem, _("Save the table alone as an unpacked file, or give --all-rows."))


def open_text(file: File, options: FileOptions) -> TextPart:
    decoder = Decoder(file.name, options.encoding)
    layout = find_layout(file, decoder, options)
    details = {} if layout.sep == NO_SEP else {"sep": "spaces" if layout.spacing else layout.sep}
    details.update(encoding=decoder.encoding or "utf-8", header_row=str(layout.header_line))
    part = TextPart(file, layout, decoder.encoding, options.all_rows, BLOCK_BYTES, names=layout.names, details=details)
    if options.all_rows or len(layout.names) == 1:
        return replace(part, totals=[])
    if layout.may_have_totals:
        return replace(part, totals=part.find_totals())
    if file.size > _SHORT_BYTES and (file.compressed or _is_utf16_or_32(part.encoding)):
        return part
    return replace(part, totals=part.find_totals() if _may_end_in_total(part) else [])


def _may_end_in_total(part: TextPart) -> bool:
    """Whether the last lines call for a search. All of a short file is looked at, since another table may follow."""
    file = part.file
    start = 0 if file.size <= _SHORT_BYTES else file.size - 2**14
    text = next(file.pieces(2**22, start))[0].decode(part.encoding or "utf-8", "replace").replace('"', "")
    sep = None if part.layout.spacing else part.layout.sep
    lines = text.splitlines()[1 if start else part.layout.first_line - 1 :]
    rows = [line.split(sep, SAMPLE_COLUMNS) for line in reversed(lines) if line.strip(f" {part.layout.sep}")]
    return may_have_totals(rows, part.layout.heading.numeric, file.size)


def _is_utf16_or_32(encoding: str | None) -> bool:
    return (encoding or "").startswith(("utf-16", "utf-32"))
