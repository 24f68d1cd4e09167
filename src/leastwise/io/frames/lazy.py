"""Frames that are computed as they are read: polars lazy frames and Dask frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.io.columns import unique_names
from leastwise.io.frames.memory import MemoryPart, from_memory
from leastwise.io.frames.streamed import StreamedPart, by_position
from leastwise.io.inputs import reason
from leastwise.io.table import HEAD_ROWS, Chunk, Origin, Partition, Projection, Readers
from leastwise.language import _


class LazyPart(StreamedPart, frozen=True):
    frame: pl.LazyFrame

    def frames(self, positions: list[int], size: int) -> Iterator[pl.DataFrame]:
        query = self.frame.select(by_position(positions))
        with computing():
            batches = iter([query.head(self.stop).collect()] if self.stop else query.collect_batches(chunk_size=size))
            first = next(batches, None)
            yield query.clear().collect() if first is None else first
            yield from batches


def open_lazy(frame: pl.LazyFrame) -> LazyPart:
    with computing():
        return LazyPart(frame, names=unique_names(frame.collect_schema().names()))


class DaskPart(Partition, frozen=True):
    """One partition of a Dask frame. A cluster computes `delayed` on a worker, and reads `holding(result)` there."""

    delayed: Any
    number: int

    def holding(self, frame: object) -> MemoryPart:
        rows = from_memory(frame, Origin(_("partition {number}", number=self.number)))
        return MemoryPart(rows, names=self.names, weight=self.weight)

    def head(self) -> Chunk:
        with computing():
            return self.holding(self.delayed.head(HEAD_ROWS).compute()).head()

    def readers(self, wanted: Projection) -> Readers:
        with computing():
            frame = self.delayed.compute()
        return self.holding(frame).readers(wanted)


def open_dask(frame: Any) -> list[Partition]:
    frame = frame.to_frame() if frame.ndim == 1 else frame
    # Levels that Dask does not know differ between partitions, so they declare no order.
    unknown = [name for name, dtype in frame.dtypes.items() if dtype == "category" and not frame[name].cat.known]
    parts = (frame.astype(dict.fromkeys(unknown, object)) if unknown else frame).to_delayed()
    names = unique_names(frame.columns)
    return [DaskPart(part, at, names=names, weight=1 / len(parts)) for at, part in enumerate(parts, 1)]


@contextmanager
def computing() -> Iterator[None]:
    """The computation is the user's own, and may fail in any way."""
    try:
        yield
    except (LeastwiseError, MemoryError):
        raise
    except Exception as error:
        raise LeastwiseError(
            _("The frame could not be computed: {reason}.", reason=reason(error)),
            _("Check that it can be collected by itself."),
        ) from error
