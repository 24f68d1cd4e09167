"""A file to read: its format, and its bytes."""

import gzip
import importlib
import os
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import IO, cast
from urllib.parse import unquote

from msgspec import field

from leastwise.errors import LeastwiseError
from leastwise.io.table import Origin, Unit
from leastwise.language import _
from leastwise.records import Record

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}
_FORMATS = {
    **dict.fromkeys([".csv", ".txt"], "csv"),
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    **dict.fromkeys([".parquet", ".pq", ".parq"], "parquet"),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".xlsx", ".xlsm"], "xlsx"),
    **dict.fromkeys([".sav", ".zsav"], "sav"),
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xpt",
    ".json": "json",
    ".xls": "xls",
    ".ods": "ods",
}
_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PAR1\x15": "parquet",
    b"ARROW1\0": "arrow",
    b"\xff\xff\xff\xff": "arrow stream",
    b"PK\x03\x04": "xlsx",
    b"\xd0\xcf\x11\xe0": "xls",
    b"<stata_dta>": "dta",
    b"$FL2@(#)": "sav",
    b"$FL3@(#)": "sav",
    b"HEADER RECORD***": "xpt",
    b"SQLite format 3\0": "sqlite",
}
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


class File(Record, frozen=True, weakref=True):
    """A file as it was when first seen. `name` is what messages call it, and `signature` what its first bytes say.

    `keys` are the values that its folders give it, as `region=north` does. A copy has the path of its `source`.
    """

    path: str
    name: str
    size: int
    modified: int
    signature: str | None
    keys: dict[str, str | None] = field(default_factory=dict)
    source: str | None = None
    unit: Unit = "line"

    @property
    def origin(self) -> Origin:
        """The `unit` of a sheet's copy is the row."""
        return Origin(self.name, self.unit)

    def place(self, number: int) -> str:
        return self.origin.place(f"{number:,}")

    @property
    def compressed(self) -> bool:
        return self.signature in COMPRESSIONS.values()

    def check(self) -> None:
        """Raise if the file has gone or changed, so that no result comes from mixed data."""
        with explaining(self.name):
            now = os.stat(self.path)
        if (now.st_size, now.st_mtime_ns) != (self.size, self.modified):
            raise LeastwiseError(
                _("{name} changed while it was being read.", name=self.name),
                _("Run again when nothing is writing to it."),
            )

    def read(self, start: int, stop: int) -> bytes:
        with explaining(self.name), open(self.path, "rb") as raw:
            raw.seek(min(max(start, 0), self.size))
            data = raw.read(max(min(stop, self.size) - start, 0))
        self.check()
        return data

    def pieces(self, size: int, start: int = 0, stop: int | None = None) -> Iterator[tuple[bytes, float]]:
        """The unpacked bytes, `size` at a time, each piece with the share of the file that it took."""
        damage = (EOFError, zlib.error, gzip.BadGzipFile, *([zstd().ZstdError] if self.signature == "zstd" else []))
        with explaining(self.name), open(self.path, "rb") as raw:
            raw.seek(start)
            stream = through_codec(raw, self.signature, "rb")
            while True:
                with self.parsing(*damage):
                    piece = stream.read(size if stop is None else min(size, stop - start))
                if not piece:
                    return
                yield piece, (raw.tell() - start) / self.size
                start = raw.tell()

    @contextmanager
    def parsing(self, *failures: type[BaseException]) -> Iterator[None]:
        """Around a library's reading: these `failures` mean that the file is damaged, unless it has changed."""
        self.check()
        try:
            yield
        except failures as error:
            raise self.damaged(error) from None
        self.check()

    def damaged(self, error: BaseException) -> LeastwiseError:
        self.check()
        return LeastwiseError(
            _("{name} is cut off, damaged or in another format: {reason}.", name=self.name, reason=reason(error)),
            _("Copy or export it again, or name its format with --format."),
        )

    def format(self) -> str:
        """The format by the first bytes, else by the extension, else by the first character."""
        named = named_format(self.name)
        if self.signature and not self.compressed:
            return "ods" if (self.signature, named) == ("xlsx", "ods") else self.signature.removesuffix(" stream")
        # Many programs give the extension .xls to plain text.
        if named and named != "xls":
            return named
        start = next(self.pieces(256), (b"", 0))[0]
        return "json" if re.match(rb'\s*(\[\s*)?\{\s*"', start) else "csv"


def reason(error: BaseException) -> str:
    """The gist of another library's message."""
    return str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__


def import_optional(module: str, feature: str, group: str | None = None) -> ModuleType:
    """Import a package that only some need. `group` is the extra of ours that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise LeastwiseError(
            _("{feature} needs {package}, which is not installed.", feature=feature, package=package),
            _('Run: pip install "leastwise[{group}]"', group=group)
            if group
            else _("Run: pip install {package}", package=package),
        ) from None


def zstd() -> ModuleType:
    return importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def through_codec(raw: IO[bytes], compression: str | None, mode: str) -> IO[bytes]:
    """`raw` as seen through gzip or zstd, or else itself."""
    if compression == "gzip":
        return cast(IO[bytes], gzip.GzipFile("", mode, 6, raw))
    return zstd().open(raw, mode) if compression == "zstd" else raw


def named_format(name: str) -> str | None:
    stem, suffix = os.path.splitext(name.lower())
    return _FORMATS.get(os.path.splitext(stem)[1] if suffix in COMPRESSIONS else suffix)


def _keys(path: str) -> dict[str, str | None]:
    """What the innermost folders say, as far as they are named as `region=north` is."""
    keys: dict[str, str | None] = {}
    for folder in reversed(os.path.dirname(os.path.normpath(path)).split(os.sep) if "=" in path else []):
        name, equals, value = map(unquote, folder.partition("="))
        if not name or not equals:
            break
        keys = {name: None if value in ("", _NO_KEY) else value} | keys
    return keys


def file_at(path: str, name: str | None = None, source: str | None = None) -> File:
    """A pipe is copied, since it can be read only once."""
    name = name or path
    with explaining(name), open(path, "rb", buffering=0) as stream:
        if not stream.seekable():
            return scratch_file(partial(shutil.copyfileobj, stream), name)
        start = stream.read(16)
        status = os.fstat(stream.fileno())
    if not start:
        raise empty(name)
    marked = (kind for mark, kind in _SIGNATURES.items() if start.startswith(mark))
    signature = "duckdb" if start[8:12] == b"DUCK" and b"\0" in start else next(marked, None)
    return File(os.path.abspath(path), name, status.st_size, status.st_mtime_ns, signature, _keys(name), source)


def scratch_file(write: Callable[[IO[bytes]], object], name: str, source: str | None = None) -> File:
    """What can be read only once, such as a pipe, as a copy that lasts as long as its File."""
    with explaining(name):
        handle, path = tempfile.mkstemp(prefix="leastwise-")
        try:
            with open(handle, "wb") as copy:
                write(copy)
            file = file_at(path, name, source)
        except BaseException:
            os.unlink(path)
            raise
    weakref.finalize(file, Path(path).unlink, missing_ok=True)
    return file


def empty(name: str) -> LeastwiseError:
    return LeastwiseError(_("{name} is empty.", name=name), _("Give a table with a header and rows."))


@contextmanager
def explaining(name: str) -> Iterator[None]:
    """Put the system's refusal to read in our words."""
    try:
        yield
    except OSError as error:
        raise LeastwiseError(
            _("Cannot read {name}: {reason}.", name=name, reason=error.strerror or error),
            _("Check that it exists and that you may read it."),
        ) from None
