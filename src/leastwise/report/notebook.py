"""The terminal's summary as a piece of HTML, which takes its looks from the notebook."""

from collections.abc import Iterable
from html import escape

from leastwise.report.tables import TextTable
from leastwise.report.terminal import Terminal
from leastwise.report.text import printable


class Notebook(Terminal):
    """Each of its lines is an element."""

    def heading(self, text: str, style: str = "") -> None:
        self.lines.append(_tag("h4", text))

    def say(self, *texts: str, indent: int = 0) -> None:
        self.lines += [_tag("p", text) for text in texts if text]

    def aside(self, text: str) -> None:
        self.say(text)

    def verbatim(self, *lines: str) -> None:
        self.lines += [_tag("pre", line, ' style="margin:0"') for line in lines]

    def hang(self, label: str, text: str, style: str = "", cells: int = 0) -> None:
        self.lines.append(f"<p>{_tag('b', label)} {_tag('span', text)}</p>")

    def cells(self, table: TextTable) -> None:
        def row(tag: str, texts: Iterable[str]) -> str:
            sides = ["left"] * table.words + ["right"] * len(table.head)
            return "".join(_tag(tag, text, f' style="text-align:{side}"') for text, side in zip(texts, sides))

        body = "".join(f"<tr>{row('td', texts)}</tr>" for texts in table.rows)
        self.lines.append(f"<table><thead><tr>{row('th', table.head)}</tr></thead><tbody>{body}</tbody></table>")

    def text(self) -> str:
        # The classes keep a notebook from reading the text between two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(self.lines)}</div>'


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(printable(text))}</{name}>"
