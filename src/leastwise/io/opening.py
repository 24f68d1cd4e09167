"""The entry point for data: whatever the user gave, opened as a Table."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

import numpy as np
import polars as pl
from msgspec.structs import force_setattr, replace

from leastwise.errors import LeastwiseError
from leastwise.io.bundles import SMALL_BYTES, Bundle, KeyedPart, bundled, can_bundle
from leastwise.io.columns import count_named, positional_name
from leastwise.io.finding import find_files
from leastwise.io.forks import refuse_fork
from leastwise.io.formats.columnar import open_arrow, open_parquet
from leastwise.io.formats.databases import database_of, open_database
from leastwise.io.formats.json_lines import open_json
from leastwise.io.formats.labelled import open_labelled
from leastwise.io.frames.lazy import open_dask, open_lazy
from leastwise.io.frames.memory import MemoryPart, from_memory
from leastwise.io.frames.objects import comes_from
from leastwise.io.inputs import File
from leastwise.io.table import HEAD_ROWS, Partition, Table
from leastwise.io.text.decoding import encoding_that_spells
from leastwise.io.text.delimited import open_text
from leastwise.language import _
from leastwise.options import FileOptions
from leastwise.wording import listed, quoted, short_names

_MANY_FILES = 8


def open_table(data: object, options: FileOptions, asked: str = "") -> Table:
    """Open files (a path, a glob, a folder, `-`, or a list), a database, a frame, an array, a dict, rows or (X, y).

    `asked` is text that has the names of the columns that are needed.
    """
    refuse_fork()
    if isinstance(data, str | os.PathLike):
        data = [data]
    if isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data):
        return _open_named(data, options, asked)
    _refuse_query(options)
    if isinstance(data, pl.LazyFrame):
        return _table([open_lazy(data)], [], options)
    if comes_from(data, "dask") and hasattr(data, "dtypes"):
        return _table(open_dask(data), [], options)
    return _table([MemoryPart.of(from_memory(data))], [], options)


def _table(parts: list[Partition], paths: list[str], options: FileOptions) -> Table:
    in_memory = all(isinstance(part, MemoryPart) for part in parts)
    return Table(_head(parts), parts, in_memory, paths, parts[0].details, options.batch_rows)


def _refuse_query(options: FileOptions) -> None:
    if options.query or options.table:
        raise LeastwiseError(
            _("--query and --table need one database."),
            _("Give it as sqlite:///FILE, duckdb:///FILE or postgresql://HOST/NAME."),
        )


def _open_named(names: Sequence[str | os.PathLike[str]], options: FileOptions, asked: str) -> Table:
    database = database_of(names[0]) if len(names) == 1 else None
    files = [] if database else [file for name in names for file in find_files(name)]
    if len(files) == 1 and files[0].signature in ("sqlite", "duckdb"):
        database = files[0].signature, files[0].path
    if database:
        kind, where = database
        return _table([open_database(kind, where, options)], [] if kind == "postgresql" else [where], options)
    _refuse_query(options)
    table = _open_files(files, options, asked)
    guess = table.details.get("encoding", "utf-8")
    if options.encoding or guess.startswith("utf"):
        return table
    encoding = encoding_that_spells(asked, table.head, guess)
    return table if encoding == guess else _open_files(files, replace(options, encoding=encoding), asked)


def _open_files(files: list[File], options: FileOptions, asked: str) -> Table:
    _refuse_repeats(files)
    # Findings name these files, and are saved and shared. A scratch copy lives as long as its record, so that is kept.
    for file, name in zip(files, short_names([file.name for file in files])):
        force_setattr(file, "name", name)
    # Bundles travel to workers, and a client or a callback among the options could not.
    options = FileOptions(**{name: getattr(options, name) for name in FileOptions.__struct_fields__})
    by_archive = groupby(files, lambda file: file.source or file.path)
    files = [file for _, members in by_archive for file in _without_documentation(list(members), options, asked)]
    open_file = partial(_open_file, options, asked, sum(file.size for file in files))
    models = open_file(files[0])
    parts = _checked_parts(None, files[0], models)
    first = parts[0]
    open_alone = partial(_open_further, open_file, (files[0].name, first.names))
    if len(files) > _MANY_FILES and _are_alike(files) and can_bundle(model := models[0]):
        bundle = partial(Bundle, model, open_alone, names=first.names, details=first.details)
        parts = [bundle(run) if run[0].size <= SMALL_BYTES else open_alone(run[0])[0] for run in bundled(files)]
    else:
        parts += [part for file in files[1:] for part in open_alone(file)]
    return _table(parts, [file.source or file.path for file in files], options)


def _without_documentation(members: list[File], options: FileOptions, asked: str) -> list[File]:
    """The members of an archive less its read-me files and codebooks, which share no column with the data.

    The data is the member with most of the columns that are `asked` for, or else the largest.
    """
    if len(members) == 1:
        return members
    names: dict[str, set[str]] = defaultdict(set)
    for file in members:
        try:
            names[file.name].update(_open_file(options, asked, file.size, file)[0].names)
        except LeastwiseError:
            # Prose may fail to open as a table. Such a file is told by its name, lest damaged data be passed over.
            if not re.search(r"(?i)(read.?me|licen[sc]e|notes|codebook|descr|info)[^/]*$", file.name):
                raise
    data = max(members, key=lambda file: (count_named(names[file.name], asked), file.size))
    return [file for file in members if file is data or names[file.name] & names[data.name]]


def _are_alike(files: list[File]) -> bool:
    return len({(file.signature, tuple(file.keys)) for file in files}) == 1


def _open_further(
    open_file: Callable[[File], list[Partition]], first: tuple[str, list[str]], file: File
) -> list[Partition]:
    return _checked_parts(first, file, open_file(file))


def _checked_parts(first: tuple[str, list[str]] | None, file: File, parts: list[Partition]) -> list[Partition]:
    """A file's parts with the columns that its folders give. All must have the columns of the `first` file."""
    if file.keys:
        parts = [
            KeyedPart(part, file, names=list(dict.fromkeys([*part.names, *file.keys])), details=part.details)
            for part in parts
        ]
    source, names = first or (_("its first sheet"), parts[0].names)
    for part in parts:
        extra = sorted(set(part.names) - set(names))
        absent = sorted(set(names) - set(part.names))
        if extra or absent:
            place = file.place(int(part.details["header_row"])) if "encoding" in part.details else file.name
            places = {
                "place": place,
                "source": source,
                "added": listed(map(quoted, extra)),
                "lacking": listed(map(quoted, absent)),
            }
            if extra and absent:
                problem = _("{place} has other columns than {source}: it has {added}, and lacks {lacking}.", **places)
            elif extra:
                problem = _("{place} has other columns than {source}: it has {added}.", **places)
            else:
                problem = _("{place} has other columns than {source}: it lacks {lacking}.", **places)
            raise LeastwiseError(problem, _("Give tables that have the same columns."))
    return parts


def _open_file(options: FileOptions, asked: str, size: int, file: File) -> list[Partition]:
    """One part, unless sheets are pooled. `size` is that of all the table's files."""
    parts: Sequence[Partition]
    match format := options.format or file.format():
        case "csv" | "tsv":
            parts = [open_text(file, options)]
        case "json" | "jsonl":
            parts = [open_json(file, format, options.encoding)]
        case "dta" | "sav" | "sas7bdat" | "xpt":
            parts = [open_labelled(file, format, options.encoding)]
        case "parquet":
            parts = [open_parquet(file)]
        case "arrow":
            parts = [open_arrow(file)]
        case "sqlite" | "duckdb":
            raise LeastwiseError(
                _("{name} is a database.", name=file.name), _("Name it alone, with --table or --query.")
            )
        case _:
            from leastwise.io.formats.sheets import open_sheets

            parts = open_sheets(file, options, asked)
    weight = file.size / size / len(parts)
    return [replace(part, weight=weight, details={"format": format, **part.details}) for part in parts]


def _refuse_repeats(files: list[File]) -> None:
    [(path, count)] = Counter(file.path for file in files).most_common(1)
    if count > 1:
        raise LeastwiseError(
            _("{path} is named twice, so its rows would count twice.", path=path), _("Name each file once.")
        )


def _head(parts: Sequence[Partition]) -> dict[str, pl.Series]:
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
        head = found
        rows += len(chunk.places)
        if rows >= HEAD_ROWS:
            break
    return head


def _series(column: pl.Series | np.ndarray, at: int) -> pl.Series:
    return pl.Series(positional_name(at), column) if isinstance(column, np.ndarray) else column
