"""What every runner of passes offers. A pass is a map over batches and a merge in their order."""

import time
from collections.abc import Callable
from typing import Protocol, TypeVar

from leastwise.io.table import Chunk, Projection, Table
from leastwise.options import Progress
from leastwise.values.batch import Batch

Result = TypeVar("Result")
Reader = Callable[[Chunk, tuple[int, int]], Result]


class Runner(Protocol):
    """Functions given to a runner may travel to workers, so they must not hold the runner or any rows."""

    def open(self, data: object, asked: str = "") -> Table: ...

    def load(
        self, stage: str, table: Table, wanted: Projection, function: Reader[tuple[Batch | None, Result]]
    ) -> Result:
        """Read the table. `function` gets each chunk and its key, and returns a batch to keep and a result to merge."""

    def run(self, stage: str, function: Callable[[Batch], Result | None]) -> Result:
        """Merge what `function` gives for each batch that the last `load` kept. Some batch must give something."""

    def close(self) -> None: ...


class Meter:
    """Tells a `progress` callback how far one pass has come."""

    def __init__(self, stage: str, callback: Callable[[Progress], object] | None) -> None:
        self._stage = stage
        self._callback = callback
        self._rows = 0
        self._share = 0.0
        self._started = time.monotonic()

    def advance(self, rows: int, share: float) -> None:
        if self._callback:
            self._rows += rows
            self._share = min(self._share + share, 1.0)
            left = (time.monotonic() - self._started) * (1 / self._share - 1) if self._share else None
            self._callback(Progress(self._stage, self._rows, self._share or None, left))
