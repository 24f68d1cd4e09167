"""The one door for data: whatever the user gave, as a Table."""

import os
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.options import FileOptions
from leastwise.sources.columnar import open_columnar
from leastwise.sources.columns import key
from leastwise.sources.deferred import open_dask, open_lazy
from leastwise.sources.frames import HeldPart, hold
from leastwise.sources.inputs import File, find_files
from leastwise.sources.objects import open_json
from leastwise.sources.table import HEAD_ROWS, Chunk, Partition, Table
from leastwise.sources.text import open_text
from leastwise.sources.values import comes_from
from leastwise.wording import listed, quoted


class _Part(Partition, Protocol):
    @property
    def names(self) -> list[str]: ...

    def head(self) -> Chunk: ...


class _FilePart(_Part, Protocol):
    @property
    def details(self) -> dict[str, str]: ...


def open_table(data: object, options: FileOptions) -> Table:
    """Open files (a path, a glob, a folder, `-`, or a list of these), a frame, an array, a dict, rows or (X, y)."""
    if isinstance(data, str | os.PathLike):
        data = [data]
    if isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data):
        return _open_files([file for item in data for file in find_files(item)], options)
    parts: Sequence[_Part]
    if isinstance(data, pl.LazyFrame):
        parts = [open_lazy(data, options.batch_rows)]
    elif comes_from(data, "dask") and hasattr(data, "dtypes"):
        parts = open_dask(data, options.batch_rows)
    else:
        parts = [hold(data, options.batch_rows)]
    return Table(_head(parts), list(parts), isinstance(parts[0], HeldPart))


def _open_files(files: list[File], options: FileOptions) -> Table:
    _refuse_repeats(files)
    size = sum(file.size for file in files)
    formats = [options.format or file.format() for file in files]
    parts = [_open_file(file, format, options, file.size / size) for file, format in zip(files, formats)]
    for file, part in zip(files[1:], parts[1:]):
        _check_columns(file, part, files[0], parts[0].names)
    in_memory = all(isinstance(part, HeldPart) for part in parts)
    details = {"format": formats[0], **parts[0].details}
    return Table(_head(parts), list(parts), in_memory, [file.path for file in files], details)


def _open_file(file: File, format: str, options: FileOptions, weight: float) -> _FilePart:
    if format in ("csv", "tsv"):
        return open_text(file, options, weight)
    if format in ("parquet", "arrow"):
        return open_columnar(file, format, options, weight)
    if format in ("json", "jsonl"):
        return open_json(file, format, options, weight)
    from leastwise.sources.sheets import open_sheet

    return open_sheet(file, options, weight)


def _refuse_repeats(files: list[File]) -> None:
    seen = set()
    for file in files:
        if file.path in seen:
            raise LeastwiseError(f"{file.name} is named twice, so its rows would count twice.", "Name each file once.")
        seen.add(file.path)


def _check_columns(file: File, part: _FilePart, first: File, names: list[str]) -> None:
    ours, theirs = set(part.names), set(names)
    if ours == theirs:
        return
    extra = [quoted(name) for name in part.names if name not in theirs]
    absent = [quoted(name) for name in names if name not in ours]
    changes = [f"{verb} {listed(which)}" for verb, which in (("has", extra), ("lacks", absent)) if which]
    line = f", line {part.details['header_row']}" if "encoding" in part.details else ""
    raise LeastwiseError(
        f"{file.name}{line} has other columns than {first.name}: it {', and '.join(changes)}.",
        "Give files that have the same columns.",
    )


def _head(parts: Sequence[_Part]) -> dict[str, pl.Series]:
    """The first rows. Where the first parts are short, those that follow add theirs, while the types agree."""
    head: dict[str, pl.Series] = {}
    rows = 0
    for part in parts:
        chunk = part.head()
        found = {name: _series(chunk.columns[name], at) for at, name in enumerate(parts[0].names)}
        if rows and any(column.dtype != head[name].dtype for name, column in found.items()):
            break
        if rows:
            found = {name: pl.concat([head[name], column]).head(HEAD_ROWS) for name, column in found.items()}
        head, rows = found, rows + len(chunk.places)
        if rows >= HEAD_ROWS:
            break
    return head


def _series(column: pl.Series | np.ndarray, at: int) -> pl.Series:
    return pl.Series(key(at), column) if isinstance(column, np.ndarray) else column
