"""Writing output so that nothing is lost."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from leastwise.errors import LeastwiseError
from leastwise.language import _

PathLike = str | os.PathLike[str]


def resolved(path: PathLike) -> Path:
    """Where writing to `path` would write."""
    return Path(os.path.realpath(os.path.expanduser(path)))


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once the block has finished."""
    final = resolved(path)
    if final.exists() and not final.is_file():
        problem = _("Cannot write {path}: it is not an ordinary file.", path=path)
        raise LeastwiseError(problem, _("Give the name of a file."))
    scratch = final.with_name(f".leastwise-{os.urandom(6).hex()}{final.suffix}")
    try:
        with explained_writing(path):
            scratch.touch(exist_ok=False)
            if final.exists():
                shutil.copymode(final, scratch)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(final)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def explained_writing(path: PathLike) -> Iterator[None]:
    """Turn the system's refusal into a message about `path`."""
    try:
        yield
    except OSError as error:
        problem = _("Cannot write {path}: {reason}.", path=path, reason=error.strerror or error)
        raise LeastwiseError(problem, _("Check that the folder exists and has room.")) from error


def require_page(path: PathLike) -> None:
    """Raise if the name for a report promises another kind of file."""
    if Path(path).suffix.lower() not in ("", ".html", ".htm"):
        problem = _("Cannot write {path}: a report is a web page.", path=path)
        raise LeastwiseError(problem, _("End its name with .html."))


def refuse_overwrite(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Raise if `output` is one of `inputs`, under whatever name, or is a folder that holds one."""
    final = resolved(output)
    for source in inputs:
        real = Path(os.path.realpath(source))
        if real == final or (final.exists() and real.exists() and final.samefile(real)):
            problem = _("The output {path} is also an input or another output.", path=output)
            raise LeastwiseError(problem, _("Choose another name."))
        if final in real.parents:
            problem = _("The output {path} is a folder that holds an input.", path=output)
            raise LeastwiseError(problem, _("Choose another name."))


def write_page(path: PathLike, inputs: Iterable[PathLike], html: str) -> None:
    """Write a report, unless it would replace one of its `inputs`."""
    refuse_overwrite(path, inputs)
    require_page(path)
    with replacing(path) as scratch:
        scratch.write_text(html, "utf-8")
