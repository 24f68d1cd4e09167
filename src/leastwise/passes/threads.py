"""Running passes on the threads of this machine."""

import math
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import cast

import numpy as np

from leastwise.io.opening import open_table
from leastwise.io.table import Chunk, Projection, Table
from leastwise.linalg.merging import merge
from leastwise.linalg.tasks import in_order
from leastwise.options import RunOptions
from leastwise.passes.runner import Meter, Reader, Result
from leastwise.passes.spill import HELD_BYTES, Fetch, Spill
from leastwise.values.batch import Batch


class Threads:
    """A `Runner` that keeps typed batches in memory, and spills them to a temporary file if they are many."""

    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._spill = Spill(0)
        self._batches: list[tuple[int, Fetch]] = []
        # Once glibc has freed a block this large, it stops handing each step's arrays back to the system.
        np.empty(30 * 2**20, np.uint8)

    def open(self, data: object, asked: str = "") -> Table:
        return open_table(data, self._options, asked)

    def close(self) -> None:
        self._batches = []
        self._spill.close()

    def stream(self, stage: str, table: Table, wanted: Projection, function: Reader[Result]) -> Generator[Result]:
        """`function(chunk, key)` for each chunk, in order."""
        wanted, function = table.reading(wanted, function)

        def work(reader: Callable[[], Chunk], key: tuple[int, int]) -> tuple[int, float, Result]:
            chunk = reader()
            return len(chunk.places), chunk.share, function(chunk, key)

        meter = Meter(stage, self._options.progress)
        parts = enumerate(table.partitions)
        tasks = (partial(work, r, (i, j)) for i, part in parts for j, r in enumerate(part.readers(wanted)))
        with closing(in_order(tasks)) as results:
            for rows, share, result in results:
                meter.advance(rows, share)
                yield result

    def load(
        self, stage: str, table: Table, wanted: Projection, function: Reader[tuple[Batch | None, Result]]
    ) -> Result:
        self.close()
        self._spill = spill = Spill(math.inf if table.in_memory else HELD_BYTES)

        def work(chunk: Chunk, key: tuple[int, int]) -> tuple[tuple[int, Fetch] | None, Result]:
            batch, result = function(chunk, key)
            return (len(batch), spill.keep(batch, chunk.share)) if batch else None, result

        total = None
        with closing(self.stream(stage, table, wanted, work)) as results:
            for kept, result in results:
                self._batches += [kept] if kept else []
                total = merge(total, result)
        return cast(Result, total)

    def run(self, stage: str, function: Callable[[Batch], Result | None]) -> Result:
        total = None
        meter = Meter(stage, self._options.progress)
        rows = sum(size for size, _ in self._batches)
        tasks = (partial(lambda fetch: function(fetch()), fetch) for _, fetch in self._batches)
        with closing(in_order(tasks)) as results:
            for result, (size, _) in zip(results, self._batches):
                total = merge(total, result)
                meter.advance(size, size / rows)
        return cast(Result, total)
