"""Typed batches kept for later passes: in memory while they are few, and then in a temporary file."""

import io
import math
import mmap
import pickle
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import msgspec
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.language import _
from leastwise.values.batch import Batch, Column, Numbers

HELD_BYTES = 200 * 2**20
Fetch = Callable[[], Batch]


class Spill:
    """The file has no name, so the system removes it however the process ends."""

    def __init__(self, budget: float) -> None:
        self._room = self._budget = budget
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def close(self) -> None:
        if self._file:
            self._file.close()

    def keep(self, batch: Batch, share: float) -> Fetch:
        """A call that gives the batch back. Where its `share` shows the table to be long, none of it is held."""
        size = size_of(batch)
        with self._lock:
            self._room -= math.inf if share and size / share > 2 * self._budget else size
            if self._room >= 0 or not len(batch):
                return lambda: batch
        arrays: list[pickle.PickleBuffer] = []
        _BatchPickler(rest := io.BytesIO(), 5, buffer_callback=arrays.append).dump(batch)
        return self._write([rest.getbuffer(), *(array.raw() for array in arrays)])

    def _write(self, buffers: list[memoryview]) -> Fetch:
        spans = []
        length = 0
        try:
            with self._lock:
                self._file = file = self._file or tempfile.TemporaryFile(prefix="leastwise-")  # noqa: SIM115
                start = file.tell()
                for buffer in buffers:
                    spans.append(slice(length, length + len(buffer)))
                    length += file.write(buffer) + file.write(bytes(-len(buffer) % 8))
                file.write(bytes(-length % mmap.ALLOCATIONGRANULARITY))
                file.flush()
        except OSError as error:
            raise LeastwiseError(
                _(
                    "Cannot keep the table's columns in {folder}: {reason}.",
                    folder=tempfile.gettempdir(),
                    reason=error.strerror,
                ),
                _("Make room there, or set TMPDIR to a folder that has some."),
            ) from error
        return partial(_fetched, file, start, spans)


class _BatchPickler(pickle.Pickler):
    def reducer_override(self, item: object) -> Any:
        # Labels do not go through Arrow, which would wait its turn among polars' threads.
        return (_labels, (msgspec.msgpack.encode(item.to_list()),)) if isinstance(item, pl.Series) else NotImplemented


def _labels(packed: bytes) -> pl.Series:
    return pl.Series(msgspec.msgpack.decode(packed), dtype=pl.String)


def _fetched(file: IO[bytes], start: int, spans: list[slice]) -> Batch:
    """The arrays are views of mapped pages, which are read only where a pass looks, and given back with the batch."""
    region = memoryview(mmap.mmap(file.fileno(), spans[-1].stop, offset=start, access=mmap.ACCESS_READ))
    rest, *arrays = (region[span] for span in spans)
    return pickle.loads(rest, buffers=arrays)


def size_of(batch: Batch) -> int:
    """The bytes that a batch takes in memory."""
    return sum(map(_size, batch.columns.values())) + getattr(batch.places, "nbytes", 0)


def _size(column: Column) -> int:
    if isinstance(column, Numbers):
        return column.values.nbytes + getattr(column.gaps, "nbytes", 0)
    return column.codes.nbytes + 3 * column.keys.nbytes + int(column.labels.estimated_size())
