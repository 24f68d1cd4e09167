"""Who runs a pass: threads on this machine. A pass is a map over batches and a merge in their order."""

import itertools
import math
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, Protocol

import numpy as np

from leastwise.clean.batch import Batch
from leastwise.core.blas import one_blas_thread
from leastwise.core.merging import merge
from leastwise.options import Progress, RunOptions
from leastwise.passes.spill import HELD_BYTES, Fetch, Spill
from leastwise.sources.opening import open_table
from leastwise.sources.table import Chunk, Table, Wanted

Typer = Callable[[Chunk, tuple[int, int]], tuple[Batch | None, Any]]
# Each thread holds a chunk of text and its columns, so more of them would only cost memory.
_MOST_THREADS = 16


class Runner(Protocol):
    """Functions given to a runner may travel to workers, so they must not hold the runner or any rows."""

    def open(self, data: Any) -> Table: ...

    def load(self, stage: str, table: Table, wanted: Wanted, function: Typer) -> Any:
        """Read the table. `function` gets each chunk and its key, and returns a batch to keep and a result to merge."""

    def run(self, stage: str, function: Callable[[Batch], Any]) -> Any:
        """Merge what `function` gives for each batch that the last `load` kept."""

    def close(self) -> None: ...


@contextmanager
def running(options: RunOptions) -> Iterator[Runner]:
    """The runner that the options ask for. On leaving, its spill and any cluster that it started are gone."""
    if options.scheduler is None and options.client is None:
        runner: Runner = Threads(options)
    else:
        from leastwise.passes.cluster import Cluster

        runner = Cluster(options)
    with closing(runner):
        yield runner


class Meter:
    """Tells a `progress` callback how far one pass has come."""

    def __init__(self, stage: str, callback: Callable[[Progress], object] | None) -> None:
        self._stage, self._callback = stage, callback
        self._rows, self._share, self._started = 0, 0.0, time.monotonic()

    def advance(self, rows: int, share: float | None) -> None:
        if self._callback:
            self._rows, self._share = self._rows + rows, min(self._share + (share or 0.0), 1.0)
            left = (time.monotonic() - self._started) * (1 / self._share - 1) if self._share else None
            self._callback(Progress(self._stage, self._rows, self._share or None, left))


class Threads:
    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._spill = Spill(0)
        self._batches: list[tuple[int, Fetch]] = []

    def open(self, data: Any) -> Table:
        return open_table(data, self._options)

    def close(self) -> None:
        self._batches = []
        self._spill.close()

    def stream(
        self, stage: str, table: Table, wanted: Wanted, function: Callable[..., Any]
    ) -> Generator[Any, None, None]:
        """`function(chunk, key)` for each chunk, in order."""

        def work(reader: Callable[[], Chunk], key: tuple[int, int]) -> tuple[int, float | None, Any]:
            chunk = reader()
            return len(chunk.places), chunk.share, function(chunk, key)

        meter = Meter(stage, self._options.progress)
        parts = enumerate(table.partitions)
        tasks = (partial(work, r, (i, j)) for i, part in parts for j, r in enumerate(part.readers(wanted)))
        with closing(in_order(tasks)) as results:
            for rows, share, result in results:
                meter.advance(rows, share)
                yield result

    def load(self, stage: str, table: Table, wanted: Wanted, function: Typer) -> Any:
        self.close()
        self._spill = spill = Spill(math.inf if table.in_memory else HELD_BYTES)

        def work(chunk: Chunk, key: tuple[int, int]) -> tuple[Any, Any]:
            batch, result = function(chunk, key)
            return batch and (len(batch), spill.keep(batch, chunk.share)), result

        total = None
        with closing(self.stream(stage, table, wanted, work)) as results:
            for kept, result in results:
                self._batches += [kept] if kept else []
                total = merge(total, result)
        return total

    def run(self, stage: str, function: Callable[[Batch], Any]) -> Any:
        total, meter, rows = None, Meter(stage, self._options.progress), sum(size for size, _ in self._batches)
        tasks = (partial(lambda fetch: function(fetch()), fetch) for _, fetch in self._batches)
        with closing(in_order(tasks)) as results:
            for result, (size, _) in zip(results, self._batches):
                total = merge(total, result)
                meter.advance(size, size / rows)
        return total


def in_order(tasks: Iterable[Callable[[], Any]]) -> Generator[Any, None, None]:
    """The tasks' results. A thread for each core works a few tasks ahead."""
    tasks = iter(tasks)
    first = list(itertools.islice(tasks, 2))
    if len(first) < 2:
        yield from (task() for task in first)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, _MOST_THREADS)
    # Once glibc has freed a block this large, it stops handing each task's arrays back to the system.
    np.empty(30 * 2**20, np.uint8)
    waiting: deque[Future[Any]] = deque()
    with one_blas_thread(), ThreadPoolExecutor(threads, "leastwise") as pool:
        try:
            for task in itertools.chain(first, tasks):
                waiting.append(pool.submit(task))
                if len(waiting) > threads + 1:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
