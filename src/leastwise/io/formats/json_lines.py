"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.io.columns import Column, positional_name, unique_names
from leastwise.io.formats.columnar import FAILURES
from leastwise.io.frames.memory import MemoryPart, from_memory
from leastwise.io.inputs import File, empty
from leastwise.io.table import Chunk, Origin, Partition, Projection, Readers
from leastwise.io.text import bitmasks
from leastwise.io.text.blocks import BLOCK_BYTES, NO_SEP, TextBlock, parsed_later, read_blocks
from leastwise.io.text.decoding import Decoder
from leastwise.io.text.records import NEWLINE, QUOTE, Records
from leastwise.language import N_, _
from leastwise.wording import quoted

_TWO_LINES = re.compile(rb'\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{\s*"')
_CORRECT = N_("Correct that line. If the file is cut off, copy or export it again.")


class LinesPart(Partition, frozen=True):
    """JSON Lines. The columns are the keys that occur in the first block."""

    file: File
    encoding: str

    def chunks(self, wanted: Projection) -> Readers:
        for block, rows in _blocks(self.file, self.encoding):
            skipped = {"blank": blank} if (blank := block.stop - len(rows)) else {}
            whole = Chunk({}, block.records.lines[rows], self.file.origin, skipped, share=block.share)
            yield from parsed_later(whole, rows, wanted.batch_rows, partial(self._columns, block.records, wanted))

    def _columns(self, records: Records, wanted: Projection, rows: np.ndarray) -> dict[str, Column]:
        found = _parse(self.file, records, rows)
        for name in found.keys() - self.names:
            first = records.lines[rows[np.argmax(pl.Series(found[name]).is_not_null().to_numpy())]]
            raise LeastwiseError(
                _(
                    "{place} has the key {name}, which the first lines do not have.",
                    place=self.file.place(first),
                    name=quoted(name),
                ),
                _("Add that key to the first line, with the value null."),
            )
        absent = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
        return {name: pl.Series(positional_name(at), found.get(name, absent)) for at, name in enumerate(wanted.columns)}


def open_json(file: File, format: str, encoding: str | None) -> Partition:
    """JSON Lines is streamed, whatever the extension says. Other JSON is one value, which is read whole."""
    decoder = Decoder(file.name, encoding)
    pieces = decoder.decode(file.pieces(BLOCK_BYTES))
    try:
        start = next(pieces, (b"", 0))[0]
        if not start.strip():
            raise empty(file.name)
        decoder.check_text(start)
        if start.lstrip()[:1] == b"[" or not (format == "jsonl" or _TWO_LINES.match(start)):
            text = b"".join([start, *(piece for piece, _ in pieces)])
            _check_depth(text, file.name, 1)
            document = _loads(text, file.name, 1)
            return MemoryPart.of(from_memory(_table_in(document, file.name), Origin(file.name)))
    except UnicodeError as error:
        raise decoder.failure(error, 1) from None
    encoding = decoder.encoding or "utf-8"
    block, rows = next(_blocks(file, encoding))
    names = unique_names(_parse(file, block.records, rows), file.name)
    return LinesPart(file, encoding, names=names, details={"format": "jsonl"})


def _blocks(file: File, encoding: str) -> Iterator[tuple[TextBlock, np.ndarray]]:
    """Each block, with those of its lines that are not blank."""
    decoder = Decoder(file.name, encoding)
    for block in read_blocks(decoder.decode(file.pieces(BLOCK_BYTES)), decoder, NO_SEP, quoting=False):
        yield block, np.flatnonzero(~block.records.blank[: block.stop])


def _parse(file: File, records: Records, rows: np.ndarray) -> dict[str, Column]:
    if not len(rows):
        return {}
    text = bytes(records.text(rows))
    _check_depth(text, file.name, records.lines[rows[0]])
    # Python's parser names the line at fault, and also reads the NaN that Python writes.
    with suppress(*FAILURES):
        frame = pl.read_ndjson(text, infer_schema_length=None)
        if frame.height == len(rows):
            return dict(zip(unique_names(frame.columns, file.name), frame))
    objects = []
    for line, written in zip(records.lines[rows], np.array(text.split(b"\n"), object)[rows - rows[0]]):
        objects.append(_loads(written, file.name, line))
        if not isinstance(objects[-1], dict):
            raise LeastwiseError(_("{place} is not a JSON object.", place=file.place(line)), _(_CORRECT))
    return from_memory(objects).columns if any(objects) else {}


def _check_depth(text: bytes, name: str, line: int) -> None:
    """The memory that polars takes grows with the square of the depth."""
    codes = np.frombuffer(text.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    outside = ~bitmasks.between(bitmasks.where_equal(codes, QUOTE))
    places = bitmasks.positions(bitmasks.where_equal(codes, *b"[]{}") & outside)
    depths = np.cumsum(np.where(np.isin(codes[places], list(b"[{")), 1, -1))
    for at in places[depths > limits.JSON_DEPTH][:1]:
        raise LeastwiseError(
            _(
                "{name}, line {line} is nested over {limit} deep.",
                name=name,
                line=f"{line + (codes[:at] == NEWLINE).sum():,}",
                limit=limits.JSON_DEPTH,
            ),
            _("Give each row as an object whose values are numbers or text."),
        )


def _loads(text: bytes, name: str, line: int) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        problem = getattr(error, "msg", _("it is too deep or too long"))
        raise LeastwiseError(
            _("{name}, line {line} is not valid JSON: {problem}.", name=name, line=f"{line:,}", problem=problem),
            _(_CORRECT),
        ) from None


def _table_in(document: object, name: str) -> object:
    """The rows of a document: itself, the one list of objects that it wraps, or pandas' `split` layout."""
    if not document or not isinstance(document, dict | list):
        raise empty(name)
    if isinstance(document, list):
        return document
    if isinstance(document.get("columns"), list) and isinstance(rows := document.get("data"), list):
        names = unique_names(document["columns"], name)
        if all(isinstance(row, list) and len(row) == len(names) for row in rows):
            return {column: [row[at] for row in rows] for at, column in enumerate(names)}
    lists = [item for item in document.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
    if len(lists) == 1:
        return lists[0]
    if all(isinstance(item, dict) for item in document.values()):
        labels = dict.fromkeys(label for item in document.values() for label in item)
        return {column: [item.get(label) for label in labels] for column, item in document.items()}
    return document
