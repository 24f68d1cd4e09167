"""What a cluster's workers run. Dask may run any of it twice, so nothing here changes its arguments."""

import io
import pickle
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Generic

from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.io.frames.lazy import DaskPart
from leastwise.io.table import Chunk, Partition, Projection
from leastwise.io.write import writing
from leastwise.language import _
from leastwise.linalg.blas import one_blas_thread
from leastwise.linalg.merging import merge
from leastwise.options import RunOptions
from leastwise.passes.connection import Versions, require_same, versions
from leastwise.passes.runner import Result
from leastwise.passes.spill import size_of
from leastwise.records import Record
from leastwise.values.batch import Batch, Numbers


class Job(Record, Generic[Result], frozen=True):
    """A pass's function, which a worker fetches once. `versions` are the client's."""

    function: Callable[..., Result]
    wanted: Projection
    versions: Versions
    size: int

    def __sizeof__(self) -> int:
        return self.size

    def __call__(self, *args: object) -> Result:
        # A worker may have joined since the first check.
        require_same(_("A worker"), versions(), self.versions)
        with one_blas_thread():
            return self.function(*args)


class Loaded(Record, frozen=True):
    """One partition after the first pass. Dask spills it to disk by its `__sizeof__`."""

    batches: list[Batch]
    result: object
    rows: int
    share: float
    fingerprint: int

    def __sizeof__(self) -> int:
        return sum(map(size_of, self.batches))


def packed(function: Callable[..., object], wanted: Projection) -> bytes:
    """The job as bytes, without the client and the progress callback, which belong to this process."""
    from cloudpickle import Pickler

    class Packer(Pickler):
        def reducer_override(self, item: object) -> object:
            if isinstance(item, RunOptions):
                return replace(item, client=None, progress=None).__reduce__()
            return super().reducer_override(item)

    buffer = io.BytesIO()
    Packer(buffer).dump((function, wanted, versions()))
    return buffer.getvalue()


def unpacked(data: bytes) -> Job:
    function, wanted, theirs = pickle.loads(data)
    return Job(function, wanted, theirs, len(data))


def split(part: Partition) -> list[Partition]:
    return part.split()


def load(index: int, part: Partition, frame: object, job: Job) -> Loaded:
    """Read a partition, keep the batches that the job makes of it, and merge the job's results."""
    batches = []
    total = None
    rows = 0
    share = 0.0
    for chunk, (batch, result) in _mapped(index, part, frame, job):
        if batch:
            batches.append(batch)
        total = merge(total, result)
        rows += len(chunk.places)
        share += chunk.share
    return Loaded(batches, total, rows, share, hash(tuple(map(_fingerprint, batches))))


def write(index: int, part: Partition, frame: object, path: str, job: Job) -> Loaded:
    """Write the frames that the job makes of a partition to one file. The result is their number of rows."""
    with writing(path) as add:

        def written(*arguments: object) -> tuple[None, int]:
            add(rows := job.function(*arguments))
            return None, rows.height

        return load(index, part, frame, replace(job, function=written))


def extent(loaded: Loaded) -> tuple[int, float]:
    return loaded.rows, loaded.share


def first_result(index: int, loaded: Loaded) -> tuple[object, dict[int, tuple[int, int]]]:
    """The result, and by partition the kept rows' count and fingerprint."""
    return loaded.result, {index: (sum(map(len, loaded.batches)), loaded.fingerprint)}


def visit(index: int, loaded: Loaded, fingerprint: int, job: Job) -> object:
    if loaded.fingerprint != fingerprint:
        raise LeastwiseError(
            _(
                "Partition {index} was lost with its worker, and had changed when it was read again.",
                index=f"{index + 1:,}",
            ),
            _("Run again when nothing is writing to the table. A computed frame must give the same rows every time."),
        )
    return reduce(merge, map(job, loaded.batches), None)


def merged(results: list[object]) -> object:
    return reduce(merge, map(_copied, results))


def _copied(result: object) -> object:
    """A copy of just the containers that `merge` updates."""
    if isinstance(result, dict):
        return {key: _copied(value) for key, value in result.items()}
    return getattr(result, "_make", tuple)(map(_copied, result)) if isinstance(result, tuple) else result


def _mapped(index: int, part: Partition, frame: object, job: Job[Result]) -> Iterator[tuple[Chunk, Result]]:
    """`frame` is the computed partition of a Dask frame, or None."""
    for at, reader in enumerate((part.holding(frame) if isinstance(part, DaskPart) else part).readers(job.wanted)):
        chunk = reader()
        yield chunk, job(chunk, (index, at))


def _fingerprint(batch: Batch) -> int:
    """Files guard themselves against change, but nothing says what a Dask frame was computed from."""
    sums = (c.total if isinstance(c, Numbers) else int(c.keys.take(c.codes).sum()) for c in batch.columns.values())
    return hash((len(batch), *sums))
