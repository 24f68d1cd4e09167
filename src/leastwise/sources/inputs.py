"""Finding the files that the user named, telling their format and reading their bytes."""

import glob
import gzip
import importlib
import os
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import IO, cast

from leastwise.errors import LeastwiseError

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}
_FORMATS = {
    **dict.fromkeys([".csv", ".txt"], "csv"),
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    **dict.fromkeys([".parquet", ".pq", ".parq"], "parquet"),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".xlsx", ".xlsm"], "xlsx"),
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
}


@dataclass(frozen=True)
class File:
    """A file as it was when first seen. `name` is what messages call it, and `signature` what its first bytes say."""

    path: str
    name: str
    size: int
    modified: int
    signature: str | None

    @property
    def compressed(self) -> bool:
        return self.signature in COMPRESSIONS.values()

    def check(self) -> None:
        """Raise if the file has gone or changed, so that no result comes from mixed data."""
        with _reading(self.name):
            now = os.stat(self.path)
        if (now.st_size, now.st_mtime_ns) != (self.size, self.modified):
            raise LeastwiseError(
                f"{self.name} changed while it was being read.", "Run again when nothing is writing to it."
            )

    def pieces(self, size: int, start: int = 0, stop: int | None = None) -> Iterator[tuple[bytes, float]]:
        """The unpacked bytes, `size` at a time, each piece with the share of the file that it took."""
        damage = (EOFError, zlib.error, gzip.BadGzipFile, *([zstd().ZstdError] if self.signature == "zstd" else []))
        with _reading(self.name), open(self.path, "rb") as raw:
            raw.seek(start)
            stream = packed(raw, self.signature, "rb")
            while True:
                try:
                    piece = stream.read(size if stop is None else min(size, stop - start))
                except damage as error:
                    raise self.damaged(error) from None
                self.check()
                if not piece:
                    return
                yield piece, (raw.tell() - start) / self.size
                start = raw.tell()

    def damaged(self, error: BaseException) -> LeastwiseError:
        self.check()
        return LeastwiseError(
            f"{self.name} is cut off, damaged or in another format: {reason(error)}.",
            "Copy or export it again, or name its format with --format.",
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


def zstd() -> ModuleType:
    return importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def packed(raw: IO[bytes], compression: str | None, mode: str) -> IO[bytes]:
    """`raw` as seen through gzip or zstd, or else itself."""
    if compression == "gzip":
        return cast(IO[bytes], gzip.GzipFile("", mode, 6, raw))
    return zstd().open(raw, mode) if compression == "zstd" else raw


def find_files(given: str | os.PathLike[str]) -> list[File]:
    """The files meant by a path, a folder, a glob or `-`. A real file's name is never read as a glob."""
    name = os.fsdecode(given)
    if name == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise LeastwiseError("Nothing is piped to standard input.", "Pipe a table in, or name a file.")
        return [_copied(sys.stdin.buffer, "standard input")]
    path = os.path.expanduser(name)
    if os.path.isdir(path):
        return [_file(part) for part in _parts(path)]
    if os.path.exists(path):
        return [_file(path)]
    if "://" in name:
        raise LeastwiseError(f"{name} is an address, not a file.", "Download it first.")
    matches = [] if "\0" in path else [match for match in glob.glob(path, recursive=True) if os.path.isfile(match)]
    if not matches:
        problem = f"No file matches {name}." if re.search(r"[*?]", name) else f"There is no file {name[:300]}."
        raise LeastwiseError(problem, "Check the name and the folder.")
    return [_file(match) for match in sorted(matches, key=_natural)]


def _parts(folder: str) -> list[str]:
    with _reading(folder):
        names = [name for name in os.listdir(folder) if name[0] not in "._~" and named_format(name)]
    paths = [path for name in names if os.path.isfile(path := os.path.join(folder, name))]
    if not paths:
        raise LeastwiseError(f"The folder {folder} holds no table files.", "Name a file, or a glob of files.")
    return sorted(paths, key=_natural)


def _natural(path: str) -> list[str | int]:
    """A sort key that puts part-2 before part-10."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"([0-9]+)", path))]


def named_format(name: str) -> str | None:
    path = Path(name.lower())
    return _FORMATS.get(Path(path.stem).suffix if path.suffix in COMPRESSIONS else path.suffix)


def _file(path: str, name: str | None = None) -> File:
    name = name or path
    with _reading(name), open(path, "rb") as stream:
        if not stream.seekable():
            return _copied(stream, name)
        start, status = stream.read(8), os.fstat(stream.fileno())
    if not start:
        raise empty(name)
    signature = next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), None)
    return File(os.path.abspath(path), name, status.st_size, status.st_mtime_ns, signature)


def _copied(stream: IO[bytes], name: str) -> File:
    """A pipe can be read only once, so keep a copy for as long as its File lives."""
    with _reading(name):
        handle, path = tempfile.mkstemp(prefix="leastwise-")
        try:
            with open(handle, "wb") as copy:
                shutil.copyfileobj(stream, copy)
            file = _file(path, name)
        except BaseException:
            os.unlink(path)
            raise
    weakref.finalize(file, Path(path).unlink, missing_ok=True)
    return file


def empty(name: str) -> LeastwiseError:
    return LeastwiseError(f"{name} is empty.", "Give a table with a header and rows.")


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LeastwiseError(
            f"Cannot read {name}: {error.strerror or error}.", "Check that it exists and that you may read it."
        ) from None
