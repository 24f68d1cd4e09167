"""The words of a formula, a cursor over them, and errors that point at a character."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.language import N_, _
from leastwise.wording import quoted

T = TypeVar("T")
BACKTICKS = N_("Put a name with spaces or signs in backticks: `Unit price`.")

# All of Unicode past ASCII counts as a letter: \w would split Hindi and Thai names at their vowel marks.
_LETTER = r"[^\s\x00-\-/:-@\[-^`{-\x9f]"
_TOKEN = re.compile(
    rf"(?P<number>(?>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?))(?!{_LETTER})"
    rf"|(?P<sign>\.(?!{_LETTER}))|(?P<word>{_LETTER}+)|`(?P<quoted>(?:[^`\\]|\\.)*+)`"
    r"""|(?P<text>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')|(?P<other>\*\*|[<>=!]=|<>|&&|\|\||%in%|\S)""",
    re.DOTALL,
)
_SIGNS = {"**": "^", "<>": "!=", "&&": "&", "||": "|"}
_EXCERPT = 30


class Token(NamedTuple):
    """`kind` is `number`, `word`, `quoted` (a name in backticks), `text` (in quotes), `end`, or the sign itself."""

    kind: str
    text: str
    position: int


def is_word(name: str) -> bool:
    """Whether a column's name can stand without backticks."""
    match = _TOKEN.match(name)
    return match is not None and match["word"] == name


class Cursor:
    """Reads the tokens of one text from left to right. Errors call the text by the template `noun`.

    `phrases` maps spellings to the names that they stand for. Each is one token, whatever signs it holds.
    """

    def __init__(self, text: str, noun: str, phrases: Mapping[str, str] | None = None) -> None:
        self.text = text
        self.noun = _(noun)
        if len(text) > limits.FORMULA_CHARACTERS:
            problem = _(
                "The {noun} has {count} characters, and the limit is {limit}.",
                noun=self.noun,
                count=f"{len(text):,}",
                limit=f"{limits.FORMULA_CHARACTERS:,}",
            )
            raise LeastwiseError(problem, _("In a formula, a . stands for all other columns."))
        self._rest = _with_phrases(text, phrases) if phrases else map(_token, _TOKEN.finditer(text))
        self._end = Token("end", "", len(text.rstrip()))
        self._depth = 0
        self.next = next(self._rest, self._end)
        self.after = next(self._rest, self._end)

    def take(self) -> Token:
        token = self.next
        self.next = self.after
        self.after = next(self._rest, self._end)
        return token

    def at_call(self, function: str) -> bool:
        """Whether the next tokens are this function's name and an opening parenthesis."""
        return self.next[:2] == ("word", function) and self.after.kind == "("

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
            raise self.too_deep(self.next, _("Write it with fewer parentheses."))
        result = read()
        self._depth -= 1
        return result

    def too_deep(self, token: Token, hint: str) -> LeastwiseError:
        return self.error(
            token, _("The {noun} nests more than {limit} levels deep", noun=self.noun, limit=limits.FORMULA_DEPTH), hint
        )

    def unexpected(self, wanted: str, hint: str = "") -> LeastwiseError:
        token = self.next
        if token.kind == "`":
            return self.error(token, _("A backtick is never closed"), _(BACKTICKS))
        if token.kind in ("'", '"'):
            return self.error(token, _("A quotation mark is never closed"), _(BACKTICKS))
        if token.kind == "end":
            return self.error(token, _("The {noun} needs {wanted} but ends", noun=self.noun, wanted=wanted), hint)
        found = quoted(_visible(token.text))
        return self.error(
            token, _("The {noun} needs {wanted} but has {found}", noun=self.noun, wanted=wanted, found=found), hint
        )

    def error(self, token: Token, problem: str, hint: str = "") -> LeastwiseError:
        """`problem` has no full stop. The hint ends with two lines: an excerpt, and a caret under the token."""
        at = token.position
        before = "..." * (at > _EXCERPT) + _visible(self.text[max(at - _EXCERPT, 0) : at])
        after = _visible(self.text[at : at + _EXCERPT]) + "..." * (len(self.text) > at + _EXCERPT)
        pointer = f"\n  {before}{after}\n  {' ' * sum(map(_width, before))}^"
        position = at + 1
        return LeastwiseError(
            _("{problem} (at character {position}).", problem=problem, position=f"{position:,}"), hint + pointer
        )


def _token(match: re.Match[str]) -> Token:
    kind = match.lastgroup or ""
    text = match[kind]
    if kind in ("quoted", "text"):
        text = re.sub(r"\\(.)", r"\1", text[1:-1] if kind == "text" else text, flags=re.DOTALL)
    elif kind in ("sign", "other"):
        kind = _SIGNS.get(text, text)
    return Token(kind, text, match.start())


def _with_phrases(text: str, phrases: Mapping[str, str]) -> Iterator[Token]:
    """The tokens, taking the longest phrase wherever one starts. Spaces within a phrase do not matter."""
    bare = "".join(text.split())
    present = {key: name for phrase, name in phrases.items() if (key := "".join(phrase.split())) and key in bare}
    spelt = (r"\s*".join(map(re.escape, key)) for key in sorted(present, key=len, reverse=True))
    # A phrase must not end within a longer name, or within a number such as 2.5.
    pattern = re.compile(rf"(?:{'|'.join(spelt) or '(?!)'})(?!{_LETTER}|[(\[:])")
    at = 0
    while match := _TOKEN.search(text, at):
        phrase = pattern.match(text, match.start())
        phrase = None if phrase and match["number"] and phrase.end() <= match.end() else phrase
        yield Token("quoted", present["".join(phrase[0].split())], match.start()) if phrase else _token(match)
        at = (phrase or match).end()


def _visible(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " if letter.isspace() else "?" for letter in text)


def _width(letter: str) -> int:
    """Cells that a character takes in a terminal."""
    if unicodedata.category(letter) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(letter) in "WF" else 1
