"""Turning a file's bytes into UTF-8."""

import codecs
import re
from collections.abc import Iterable, Iterator

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.wording import quoted

Pieces = Iterable[tuple[bytes, float]]

_NARROW = ["utf_8", "cp1252", "gb18030", "big5", "cp932"]
_WIDE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_SAMPLE_BYTES = 2**16
_CONTROLS = bytes([*range(9), *range(14, 27), 28, 29, 30, 31])
_HINT = "Name its encoding with --encoding, or its format with --format."


class Decoder:
    """Decodes one reading of a file. Unless it was given, `encoding` stays None for as long as the text is ASCII."""

    def __init__(self, name: str, encoding: str | None) -> None:
        self.name = name
        self.encoding = _standard(encoding) if encoding else None

    def decode(self, pieces: Pieces) -> Iterator[tuple[bytes, float]]:
        """The pieces in UTF-8, without a byte order mark. The caller, who knows the line, catches UnicodeError."""
        decoder = None
        following = iter(pieces)
        for piece, share in following:
            if self.is_telling(piece):
                more, extra = next(following, (b"", 0.0))
                piece, share = piece + more, share + extra
                self.settle(piece)
            if self.encoding:
                mark = b"" if decoder else codecs.BOM_UTF8
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                piece = decoder.decode(piece).encode().removeprefix(mark)
            yield piece, share
        if decoder:
            decoder.decode(b"", final=True)

    def is_telling(self, piece: bytes) -> bool:
        """Whether this is the first piece that is not plain ASCII."""
        return self.encoding is None and (_is_wide(piece) or not piece.isascii())

    def settle(self, piece: bytes) -> None:
        from charset_normalizer import from_bytes

        choices = _WIDE if _is_wide(piece) else _NARROW
        matches = from_bytes(_sample(piece), cp_isolation=choices, threshold=10, preemptive_behaviour=False)
        if not matches:
            raise self.binary()
        # The library ranks by how much the text looks like prose, which `€12` and `−3` do not. Bytes in another
        # narrow encoding are all but never valid UTF-8.
        valid = choices is _NARROW and any("utf_8" in match.could_be_from_charset for match in matches)
        self.encoding = _standard("utf_8" if valid else matches[0].encoding)

    def check_text(self, text: bytes) -> None:
        """Raise if the start of the decoded file has too many control characters to be text."""
        start = text[:_SAMPLE_BYTES]
        if len(start) - len(start.translate(None, _CONTROLS)) > max(len(start) / 50, 2):
            raise self.binary()

    def binary(self) -> LeastwiseError:
        return LeastwiseError(f"{self.name}, line 1: this is a binary file, or text in an unknown encoding.", _HINT)

    def failure(self, error: UnicodeError, line: int) -> LeastwiseError:
        """What to raise when the piece that begins on `line` cannot be decoded."""
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        return LeastwiseError(f"{self.name}, line {line:,} is cut off or is not {self.encoding} text.", _HINT)


def _standard(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise LeastwiseError(
            f"There is no encoding {quoted(encoding)}.", "Try utf-8, utf-16, cp1252, gbk, big5 or shift-jis."
        ) from None
    return codecs.lookup(encoding).name


def _is_wide(piece: bytes) -> bool:
    return piece.count(b"\0", 0, 200) > 2 or piece.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _sample(piece: bytes) -> bytes:
    """Whole lines from the first that is not ASCII, with a little of the text before it."""
    if _is_wide(piece):
        return piece[:_SAMPLE_BYTES]
    first = int(np.argmax(np.frombuffer(piece, np.uint8) > 127))
    end = re.compile(rb"[\r\n]").search(piece, first + _SAMPLE_BYTES)
    stop = end.end() if end else piece.rfind(b"\n", first) + 1 or len(piece)
    if piece[stop - 1] > 127 and stop > first + _SAMPLE_BYTES:
        # A line this long may be cut inside a character, and would then not pass for UTF-8.
        stop = next((at for at in range(stop - 1, stop - 5, -1) if not 0x80 <= piece[at] < 0xC0), stop)
    return piece[max(first - 500, 0) : stop]
