"""The words of a formula, a cursor over them, and errors that point at a character."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.wording import quoted

T = TypeVar("T")
BACKTICKS = "Put a name with spaces or signs in backticks: `Unit price`."
TOO_DEEP = f"The formula nests more than {limits.FORMULA_DEPTH} levels deep"

# All of Unicode past ASCII counts as a letter: \w would split Hindi and Thai names at their vowel marks.
_LETTER = r"[^\s\x00-\-/:-@\[-^`{-\x9f]"
_TOKEN = re.compile(
    rf"(?P<number>(?>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?))(?!{_LETTER})"
    rf"|(?P<sign>\.(?!{_LETTER}))|(?P<word>{_LETTER}+)|`(?P<quoted>(?:[^`\\]|\\.)*+)`|(?P<other>\*\*|\S)",
    re.DOTALL,
)
_EXCERPT = 30


class Token(NamedTuple):
    """`kind` is `number`, `word`, `quoted` (a name in backticks), `end`, or the sign itself."""

    kind: str
    text: str
    position: int


def is_word(name: str) -> bool:
    """Whether a column's name can stand without backticks."""
    match = _TOKEN.match(name)
    return match is not None and match["word"] == name


class Cursor:
    """Reads the tokens of one formula from left to right."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._rest = map(_token, _TOKEN.finditer(text))
        self._end = Token("end", "", len(text.rstrip()))
        self._depth = 0
        self.next = next(self._rest, self._end)

    def take(self) -> Token:
        token, self.next = self.next, next(self._rest, self._end)
        return token

    def accept(self, *kinds: str) -> Token | None:
        return self.take() if self.next.kind in kinds else None

    def expect(self, kind: str, wanted: str, hint: str = "") -> Token:
        if self.next.kind != kind:
            raise self.unexpected(wanted, hint)
        return self.take()

    def nested(self, read: Callable[[], T]) -> T:
        """Run `read` one level further in. Every recursion of the parser passes here."""
        self._depth += 1
        if self._depth > limits.FORMULA_DEPTH:
            raise self.error(self.next, TOO_DEEP, "Write it with fewer parentheses.")
        result = read()
        self._depth -= 1
        return result

    def unexpected(self, wanted: str, hint: str = "") -> LeastwiseError:
        token = self.next
        if token.kind == "`":
            return self.error(token, "A backtick is never closed", BACKTICKS)
        found = "ends" if token.kind == "end" else f"has {quoted(_visible(token.text))}"
        return self.error(token, f"The formula needs {wanted} but {found}", hint)

    def error(self, token: Token, problem: str, hint: str = "") -> LeastwiseError:
        """`problem` has no full stop. The hint ends with two lines: an excerpt, and a caret under the token."""
        at = token.position
        before = "..." * (at > _EXCERPT) + _visible(self.text[max(at - _EXCERPT, 0) : at])
        after = _visible(self.text[at : at + _EXCERPT]) + "..." * (len(self.text) > at + _EXCERPT)
        pointer = f"\n  {before}{after}\n  {' ' * sum(map(_width, before))}^"
        return LeastwiseError(f"{problem} (at character {at + 1:,}).", hint + pointer)


def _token(match: re.Match[str]) -> Token:
    kind = match.lastgroup or ""
    text = match[kind]
    if kind == "quoted":
        text = re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)
    elif kind in ("sign", "other"):
        kind = "^" if text == "**" else text
    return Token(kind, text, match.start())


def _visible(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " if letter.isspace() else "?" for letter in text)


def _width(letter: str) -> int:
    """Cells that a character takes in a terminal."""
    if unicodedata.category(letter) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(letter) in "WF" else 1
