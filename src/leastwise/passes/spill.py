"""Typed batches kept for later passes: in memory while they are few, and then in a temporary file."""

import math
import mmap
import tempfile
import threading
from collections.abc import Callable
from typing import IO

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.language import _
from leastwise.values.batch import Batch, Codes, Column, Numbers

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
        arrays = [array for column in batch.columns.values() for array in _arrays(column)]
        if isinstance(batch.places, np.ndarray):
            arrays.append(batch.places)
        start, length, spans = self._write(arrays)
        shapes = {name: _shape(column) for name, column in batch.columns.items()}
        bare = replace(batch, columns={}, places=batch.places if isinstance(batch.places, range) else range(0))

        def fetch() -> Batch:
            assert self._file
            # Mapped pages are read only where a pass looks, and are given back with the batch.
            region = mmap.mmap(self._file.fileno(), length, offset=start, access=mmap.ACCESS_READ)
            stored = (np.frombuffer(region, dtype, count, offset) for dtype, count, offset in spans)
            columns = {name: _restored(shape, stored.__next__) for name, shape in shapes.items()}
            return replace(bare, columns=columns, places=next(stored, bare.places))

        return fetch

    def _write(self, arrays: list[np.ndarray]) -> tuple[int, int, list[tuple[np.dtype, int, int]]]:
        spans = []
        length = 0
        try:
            with self._lock:
                self._file = self._file or tempfile.TemporaryFile(prefix="leastwise-")  # noqa: SIM115
                start = self._file.tell()
                for array in arrays:
                    spans.append((array.dtype, len(array), length))
                    length += self._file.write(np.ascontiguousarray(array).data)
                    length += self._file.write(bytes(-array.nbytes % 8))
                self._file.write(bytes(-length % mmap.ALLOCATIONGRANULARITY))
                self._file.flush()
        except OSError as error:
            raise LeastwiseError(
                _(
                    "Cannot keep the table's columns in {folder}: {reason}.",
                    folder=tempfile.gettempdir(),
                    reason=error.strerror,
                ),
                _("Make room there, or set TMPDIR to a folder that has some."),
            ) from error
        return start, length, spans


def size_of(batch: Batch) -> int:
    """The bytes that a batch takes in memory."""
    return sum(map(_size, batch.columns.values())) + getattr(batch.places, "nbytes", 0)


def _size(column: Column) -> int:
    if isinstance(column, Numbers):
        return sum(array.nbytes for array in _arrays(column))
    return column.codes.nbytes + 3 * column.keys.nbytes + int(column.labels.estimated_size())


def _arrays(column: Column) -> list[np.ndarray]:
    if isinstance(column, Numbers):
        return [column.values, *([] if column.gaps is None else [column.gaps])]
    # Not through Arrow, which would wait its turn among polars' threads.
    labels = msgspec.msgpack.encode(column.labels.to_list())
    return [column.codes, np.frombuffer(labels, np.uint8), column.keys]


def _shape(column: Column) -> tuple[bool, float, float, float] | None:
    return (column.gaps is not None, column.low, column.high, column.total) if isinstance(column, Numbers) else None


def _restored(shape: tuple[bool, float, float, float] | None, array: Callable[[], np.ndarray]) -> Column:
    if shape is None:
        return Codes(array(), pl.Series(msgspec.msgpack.decode(array().data), dtype=pl.String), array())
    return Numbers(array(), array() if shape[0] else None, *shape[1:])
