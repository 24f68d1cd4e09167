"""Many small files read as one, and the columns that a partitioned folder keeps in its names."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Self, TypeGuard

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.io.columns import Column
from leastwise.io.formats.columnar import FAILURES, ParquetPart, scan_parquet
from leastwise.io.frames.arrow_types import plain
from leastwise.io.frames.streamed import by_position
from leastwise.io.inputs import File
from leastwise.io.structure.footer import NOTE
from leastwise.io.structure.totals import may_have_totals
from leastwise.io.table import Chunk, Origin, Partition, Projection, Readers, Unit
from leastwise.io.text.delimited import TextPart
from leastwise.io.text.records import Records
from leastwise.io.text.sections import Breaks

# The columns of several files, and for each row the index of its file and its place there.
Joined = tuple[dict[str, Column], np.ndarray, np.ndarray]
SMALL_BYTES = 2**19
_BUNDLE_BYTES = 2**23
_BUNDLE_ROWS = 2**17
_HEAD_FILES = 32
_LONE_RETURN = re.compile(rb"\r(?!\n)")


class KeyedPart(Partition, frozen=True):
    """A part of a file that lies in folders such as `region=north`."""

    part: Partition
    file: File

    def head(self) -> Chunk:
        return self._keyed(self.part.head, self.names)

    def readers(self, wanted: Projection) -> Readers:
        return (partial(self._keyed, read, wanted.columns) for read in self.part.readers(_own(wanted, self.part)))

    def split(self) -> list[Partition]:
        return [replace(self, part=part) for part in self.part.split()]

    def _keyed(self, read: Callable[[], Chunk], names: Sequence[str]) -> Chunk:
        chunk = read()
        which = np.zeros(len(chunk.places), np.uint32)
        return replace(chunk, columns=_with_keys(chunk.columns, names, [self.file], which))


class Bundle(Partition, frozen=True):
    """Small files that are expected to be laid out as `template`'s is. One that is not is opened by `open_alone`."""

    template: TextPart | ParquetPart
    open_alone: Callable[[File], list[Partition]]
    files: list[File]

    @property
    def file(self) -> File:
        return self.files[0]

    def beginning(self) -> Self:
        return replace(self, files=self.files[:_HEAD_FILES])

    def chunks(self, wanted: Projection) -> Readers:
        template = self.template
        if isinstance(template, ParquetPart):
            yield from self._chunks(wanted, self.files, _joined_parquet(template, self.files, wanted), "row")
            return
        header = next(template.file.pieces(SMALL_BYTES))[0].partition(b"\n")[0] + b"\n"
        bodies = ((file, _body(template, file, header)) for file in self.files)
        for is_plain, run in groupby(bodies, lambda pair: bool(pair[1])):
            files, texts = zip(*run)
            yield from self._chunks(wanted, files, _joined_text(template, texts, wanted) if is_plain else None, "line")

    def _chunks(self, wanted: Projection, files: Sequence[File], joined: Joined | None, unit: Unit) -> Readers:
        if joined is None:
            return (read for file in files for read in self.open_alone(file)[0].readers(wanted))
        columns, which, places = joined
        origins = np.array([Origin(file.name, unit) for file in files], object)
        share = self.template.weight / self.template.file.size * sum(file.size for file in files)
        whole = Chunk(_with_keys(columns, wanted.columns, files, which), places, origins[which], share=share)
        return whole.readers(wanted.batch_rows or _BUNDLE_ROWS)


def _joined_text(template: TextPart, texts: Sequence[bytes], wanted: Projection) -> Joined | None:
    records = Records(b"".join(texts), template.layout.sep)
    starts = np.cumsum([0, *map(len, texts)])
    firsts = np.searchsorted(records.bounds, starts).clip(max=len(records))
    whole = (records.bounds[firsts] == starts).all() and (records.fields == len(template.names)).all()
    # Reading the files one by one raises any error again, with the right file and line.
    with suppress(LeastwiseError):
        if whole and not records.unclosed and not records.blank.any() and template.breaks(records) == Breaks([]):
            which = np.repeat(np.arange(len(texts)), np.diff(firsts))
            columns = template.columns(records, _own(wanted, template), np.arange(len(records)))
            return columns, which, records.lines[:-1] - records.lines[firsts][which] + 2
    return None


def _joined_parquet(template: ParquetPart, files: Sequence[File], wanted: Projection) -> Joined | None:
    names = _own(wanted, template).columns
    paths = pl.Enum([file.path for file in files])
    # Polars refuses files whose columns or types differ from the first's.
    with suppress(*FAILURES):
        scan = scan_parquet(files, "\0path")
        if scan.collect_schema().names()[:-1] == template.names:
            *columns, sources = scan.select(
                *by_position(map(template.names.index, names)), pl.last().cast(paths)
            ).collect()
            for file in files:
                file.check()
            which = sources.to_physical().to_numpy()
            return dict(zip(names, map(plain, columns))), which, np.arange(len(which)) - which.searchsorted(which) + 1
    return None


def bundled(files: Sequence[File]) -> Iterator[list[File]]:
    """The files in order, in runs that are small enough to be read at once."""
    run: list[File] = []
    size = 0
    for file in files:
        if run and (size + file.size > _BUNDLE_BYTES or file.size > SMALL_BYTES or run[-1].size > SMALL_BYTES):
            yield run
            run = []
            size = 0
        run.append(file)
        size += file.size * (4 if file.compressed or file.signature == "parquet" else 1)
    yield run


def can_bundle(part: Partition) -> TypeGuard[TextPart | ParquetPart]:
    """Whether a file is Parquet, or text that has a header on its first line and then rows and nothing else."""
    if isinstance(part, TextPart):
        layout = part.layout
        simple = (layout.header_line, layout.first_line) == (1, 2) and len(layout.names) > 1 and not layout.spacing
        return simple and part.encoding in (None, "utf-8", "utf-8-sig") and not part.head().skipped
    return isinstance(part, ParquetPart) and not part.enums


def _body(template: TextPart, file: File, header: bytes) -> bytes:
    """The rows of a file, or nothing if it may hold more than plain rows under that header."""
    pieces = file.pieces(8 * SMALL_BYTES)
    text = next(pieces, (b"", 0))[0] if file.compressed else file.read(0, file.size)
    if not text.startswith(header) or (file.compressed and any(pieces)) or _LONE_RETURN.search(text):
        return b""
    try:
        rows = text[len(header) :].decode()
    except UnicodeError:
        return b""
    ends = [rows.partition("\n")[0], rows.rstrip().rpartition("\n")[2]]
    cells = [line.replace('"', "").split(template.layout.sep) for line in ends]
    if not rows or NOTE.match(ends[1]) or may_have_totals(cells, template.layout.heading.numeric, len(text)):
        return b""
    return text[len(header) :] + b"\n" * (not rows.endswith("\n"))


def _own(wanted: Projection, part: Partition) -> Projection:
    """What is wanted of the columns that a file holds itself."""
    own = set(part.names)
    # Lines as they are written lack what the folders say.
    floats = frozenset() if wanted.rewritten else wanted.floats
    return replace(wanted, columns=tuple(name for name in wanted.columns if name in own), floats=floats, rewritten=None)


def _with_keys(
    columns: dict[str, Column], names: Sequence[str], files: Sequence[File], which: np.ndarray
) -> dict[str, Column]:
    """The named columns. Those that are not at hand come from the folders, where row i is of `files[which[i]]`."""
    return {
        name: columns[name]
        if name in columns
        else pl.Series("key", [file.keys[name] for file in files], pl.String)[which]
        for name in names
    }
