"""Plain text that lines up in a terminal, and in which a user's words can do nothing."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator

from leastwise.language import HAN, Message

WIDTH = 80
# A line may end after a space or beside a Chinese character, but keeps punctuation with the word that it belongs to.
_BREAK = re.compile(rf"(?<= )|(?<![（“「《(\['\"=])(?:(?<=[{HAN}])|(?=[{HAN}]))(?![ ，。、；：！？）”」》)\]'\",.;:])")
# Control characters, line separators, the overrides of writing direction, and lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""`text` with each control character spelt out, as in `\x1b`."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def capitalized(phrase: str) -> str:
    return Message("{Phrase}", {"Phrase": phrase})


def dictionary_order(level: str) -> tuple[float, str]:
    """A key that sorts numbers by their size, and then words by their letters."""
    try:
        size = float(level)
    except ValueError:
        size = math.inf
    return size if math.isfinite(size) else math.inf, level.casefold()


def width(text: str) -> int:
    """The terminal cells that `text` takes: two for a Chinese character, none for a combining accent."""
    return len(text) if text.isascii() else sum(map(_cells, text))


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _head(text: str, most: int) -> str:
    """The longest start of `text` that fits in `most` cells."""
    for index, character in enumerate(text):
        most -= _cells(character)
        if most < 0:
            return text[:index]
    return text


def clip(text: str, most: int) -> str:
    """`text` in at most `most` cells. The middle goes, since long names often differ only at the end."""
    if width(text) <= most:
        return text
    end = _head(text[::-1], most // 3)[::-1]
    return f"{_head(text, most - 1 - width(end))}…{end}"


def _words(text: str, most: int) -> Iterator[str]:
    for word in filter(None, _BREAK.split(text)):
        while width(word.rstrip(" ")) > most:
            yield (start := _head(word, most))
            word = word[len(start) :]
        yield word


def wrap(text: str, indent: int = 0, most: int = WIDTH) -> list[str]:
    """Printable lines of at most `most` cells, each indented."""
    room = most - indent
    lines = [""]
    for word in _words(printable(text), room):
        if width(lines[-1] + word.rstrip(" ")) <= room:
            lines[-1] += word
        else:
            lines.append(word)
    return [(" " * indent + line).rstrip() for line in lines]


def pad(text: str, cells: int, right: bool = False) -> str:
    gap = " " * (cells - width(text))
    return gap + text if right else text + gap


def grid(cells: Iterable[Iterable[str]], words: int = 1) -> list[str]:
    """Rows in indented columns: the first `words` to the left, the rest to the right.

    A first cell that is too long for the screen gets a line of its own, so that no name is cut.
    """
    rows = [list(map(printable, row)) for row in cells]
    widths = [max(map(width, column)) for column in zip(*rows)]
    widths[0] = min(widths[0], max(WIDTH - 2 * len(widths) - sum(widths[1:]), 0))
    lines = []
    for name, *rest in rows:
        if width(name) > widths[0]:
            lines += wrap(name, 2)
            name = ""
        padded = (pad(cell, widths[index], index >= words) for index, cell in enumerate([name, *rest]))
        lines.append(("  " + "  ".join(padded)).rstrip())
    return lines
