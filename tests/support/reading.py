"""Ways to read a source's cells as they are, before any cleaning."""

from collections import Counter
from types import SimpleNamespace

from leastwise.io.opening import open_table
from leastwise.io.table import Projection
from leastwise.options import FileOptions


def gather(table, partitions=None, wanted=None):
    chunks = chunks_of(table, partitions, wanted)
    return SimpleNamespace(
        table=table,
        chunks=chunks,
        names=list(table.head),
        rows=[row for chunk in chunks for row in zip(*chunk.columns.values())],
        places=[int(place) for chunk in chunks for place in chunk.places],
        skipped=dict(sum((Counter(chunk.skipped) for chunk in chunks), Counter())),
        padded=[place for chunk in chunks for place in chunk.padded],
    )


def chunks_of(table, partitions=None, wanted=None):
    wanted, _ = table.reading(wanted or Projection(tuple(table.head)), None)
    return [read() for part in partitions or table.partitions for read in part.readers(wanted)]


def values(data, **options):
    table = open_table(data, FileOptions(**options))
    chunks = chunks_of(table)
    return {name: [value for chunk in chunks for value in chunk.columns[name]] for name in table.head}
