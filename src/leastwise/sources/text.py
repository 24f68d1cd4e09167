"""Delimited text, read in blocks that polars parses on any thread."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.options import FileOptions
from leastwise.sources.blocks import BLOCK_BYTES, NO_SEP, Stretch, read_blocks
from leastwise.sources.columns import PARTITION_BYTES, check_cells, key, spans
from leastwise.sources.decoding import Decoder
from leastwise.sources.footer import TAIL_COLUMNS, TAIL_ROWS, count_footer
from leastwise.sources.inputs import File
from leastwise.sources.layout import Arrangement, find_layout
from leastwise.sources.records import Records
from leastwise.sources.table import HEAD_ROWS, Chunk, Partition, Wanted
from leastwise.wording import counted


@dataclass(frozen=True)
class TextPart:
    """The bytes of a file from `start` to `stop`, which begin on `line`. `weight` is the file's share of the table."""

    file: File
    layout: Arrangement
    encoding: str | None
    batch_rows: int | None
    weight: float
    start: int = 0
    stop: int | None = None
    line: int = 1

    @property
    def names(self) -> list[str]:
        return self.layout.names

    @property
    def details(self) -> dict[str, str]:
        sep = {} if self.layout.sep == NO_SEP else {"sep": self.layout.sep}
        return {**sep, "encoding": self.encoding or "utf-8", "header_row": str(self.layout.header_line)}

    def head(self) -> Chunk:
        return next(self._readers(Wanted(tuple(self.names)), HEAD_ROWS, BLOCK_BYTES // 8))()

    def readers(self, wanted: Wanted) -> Iterator[Callable[[], Chunk]]:
        return self._readers(wanted, self.batch_rows, BLOCK_BYTES)

    def split(self) -> list[Partition]:
        """Only a scan from the start can tell where a record begins, and on which line, so this reads the file."""
        whole = self.start == 0 and self.stop is None and not self.file.compressed
        if not whole or self.file.size < 2 * PARTITION_BYTES or (self.encoding or "").startswith(("utf-16", "utf-32")):
            return [self]
        decoder = Decoder(self.file.name, self.encoding)
        sizes, lines = [], []
        for block in read_blocks(self.file.pieces(BLOCK_BYTES), decoder, self.layout.sep, 1, self._skip):
            records = block.records
            if decoder.is_telling(records.data):
                decoder.settle(records.data)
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

    def _blocks(self, decoder: Decoder, size: int) -> Iterator[Stretch]:
        pieces = decoder.decode(self.file.pieces(size, self.start, self.stop))
        return read_blocks(pieces, decoder, self.layout.sep, self.line, self._skip)

    def _readers(self, wanted: Wanted, batch_rows: int | None, size: int) -> Iterator[Callable[[], Chunk]]:
        decoder = Decoder(self.file.name, self.encoding)
        places = {name: at for at, name in enumerate(self.names)}
        positions = {name: places[name] for name in wanted.columns}
        skipped = {} if self.start else dict(self.layout.above)
        for block in self._blocks(decoder, size):
            end = self._end_of_rows(block, skipped) if block.last and self.stop is None else block.stop
            for start, stop in spans(0, end, batch_rows or max(end, 1)):
                share = self.weight * block.share * ((stop - start) / end if end else 1)
                chunk = Chunk({}, range(0), f"{self.file.name}, line", skipped, [], share, decoder.encoding)
                yield partial(self._fill, chunk, block.records, start, stop, positions, wanted)
                skipped = {}

    def _fill(
        self, blank: Chunk, records: Records, start: int, stop: int, positions: dict[str, int], wanted: Wanted
    ) -> Chunk:
        self._check_widths(records, start, stop)
        frame = self._parse(records, start, stop, positions, wanted) if positions else pl.DataFrame()
        lines, short = records.lines[start:stop], records.fields[start:stop] < self.layout.needed
        skipped = dict(blank.skipped)
        # In a single column, a blank line is how a missing value is written.
        if len(self.names) > 1 and (gaps := records.blank[start:stop]).any():
            frame, lines, short = frame.filter(~gaps) if positions else frame, lines[~gaps], short[~gaps]
            skipped["blank"] = skipped.get("blank", 0) + int(gaps.sum())
        chunk = replace(
            blank,
            columns={name: frame.get_column(key(at)) for name, at in positions.items()},
            places=lines,
            skipped={kind: count for kind, count in skipped.items() if count},
            padded=lines[short].tolist(),
        )
        return check_cells(chunk)

    def _parse(
        self, records: Records, start: int, stop: int, positions: dict[str, int], wanted: Wanted
    ) -> pl.DataFrame:
        for floats in dict.fromkeys([wanted.floats, frozenset()]):
            kinds = {at: pl.Float64 if name in floats else pl.String for name, at in positions.items()}
            try:
                return records.parse(start, stop, kinds, wanted.decimal)
            except pl.exceptions.PolarsError as error:
                failure = error
        raise self.file.damaged(failure)

    def _check_widths(self, records: Records, start: int, stop: int) -> None:
        for at in records.overflowing(len(self.names), start, stop)[:1]:
            raise LeastwiseError(
                f"{self._widths(records, at)}.",
                "Put quotes round a value that holds the separator, or check --sep and --header-row.",
            )

    def _widths(self, records: Records, at: int) -> str:
        place = f"{self.file.name}, line {records.lines[at]:,}"
        return f"{place} has {counted(records.fields[at], 'field')}, but the table has {len(self.names):,}"

    def _end_of_rows(self, block: Stretch, skipped: dict[str, int]) -> int:
        """Where the rows of the last block end. What lies beyond is added to `skipped`."""
        records = block.records
        blank = records.blank
        if len(self.names) == 1:
            blank = blank & (np.diff(records.bounds) <= len("\r\n"))
        filled = np.flatnonzero(~blank)
        footer = self._count_footer(records, filled) if len(filled) else 0
        end = int(filled[-footer - 1]) + 1 if len(filled) else 0
        if block.unterminated and end == len(records) > 0 and records.fields[-1] < self.layout.needed:
            raise LeastwiseError(
                f"{self._widths(records, end - 1)}, and no line end: the file seems to be cut off.",
                "Copy or export it again, or remove that line.",
            )
        skipped.update(footer=footer, blank=skipped.get("blank", 0) + len(records) - end - footer)
        return end

    def _count_footer(self, records: Records, filled: np.ndarray) -> int:
        last = filled[-TAIL_ROWS:]
        width = min(len(self.names), TAIL_COLUMNS)
        tail = records.cells(last[0], last[-1] + 1, width)[last - last[0]]
        whole = len(last) == len(filled) and records.lines[0] == self.layout.first_line
        return count_footer(tail, np.diff(last, prepend=last[0]) > 1, None if whole else partial(self._cells, width))

    def _cells(self, width: int) -> Iterator[pl.DataFrame]:
        """The first columns of the whole file, with its foot."""
        whole = replace(self, start=0, stop=None, line=1)
        for block in whole._blocks(Decoder(self.file.name, self.encoding), BLOCK_BYTES):
            yield block.records.cells(0, block.stop, width)


def open_text(file: File, options: FileOptions, weight: float) -> TextPart:
    decoder = Decoder(file.name, options.encoding)
    layout = find_layout(file, decoder, options)
    return TextPart(file, layout, decoder.encoding, options.batch_rows, weight)
