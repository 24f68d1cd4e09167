"""The table as users hold it."""

from collections.abc import Sequence
from pathlib import Path

from leastwise.errors import LeastwiseError
from leastwise.files import PathLike, refuse_overwrite, replacing
from leastwise.formula.spelling import label
from leastwise.language import KeepsLanguage, _
from leastwise.model.fitted import Fitted
from leastwise.options import TableOptions
from leastwise.report.paper import markup, office
from leastwise.report.paper.content import Figure, Row, content_of
from leastwise.terms.design import category_of
from leastwise.wording import alternatives

_MARKUPS = {".txt": markup.text, ".md": markup.markdown, ".html": markup.html, ".tex": markup.latex}
_DOCUMENTS = {".docx": office.word, ".xlsx": office.excel}


def _references(model: Fitted) -> dict[str, str]:
    """For each term that is a category, the name that its reference level would have as a coefficient."""
    names = {}
    for term in model.design.terms:
        variable, *others = term.variables
        if not others and (rule := category_of(variable, model.recipe.rules)):
            names[term.name] = f"{label(variable)}[{rule.levels[0]}]"
    return names


class ModelTable(KeepsLanguage):
    """Models side by side. It prints as text, and shows as a table in a notebook."""

    def __init__(self, models: Sequence[Fitted], options: TableOptions, sources: Sequence[PathLike] = ()) -> None:
        references = list(map(_references, models)) if options.references else []
        self._content = content_of([model.account for model in models], options, references)
        self._sources = sources

    def __repr__(self) -> str:
        return markup.text(self._content)

    def to_markdown(self) -> str:
        return markup.markdown(self._content)

    def to_html(self) -> str:
        return markup.html(self._content)

    def to_latex(self) -> str:
        return markup.latex(self._content)

    _repr_html_ = to_html

    def to_dict(self) -> dict[str, object]:
        """What `--json` prints: the rows, with figures at full precision. An error's row has no name."""

        def plain(rows: list[Row]) -> list[list[object]]:
            return [[cell.value if isinstance(cell, Figure) else cell or None for cell in row] for row in rows]

        content = self._content
        parts = {"models": content.head[1:], "estimates": plain(content.estimates), "scores": plain(content.scores)}
        return {"title": content.title, **parts, "notes": content.notes}

    def save(self, path: PathLike) -> None:
        """Write .txt, .md, .html, .tex, .docx or .xlsx, as the name ends."""
        refuse_overwrite(path, self._sources)
        ending = Path(path).suffix.lower()
        if ending in _DOCUMENTS:
            written = _DOCUMENTS[ending](self._content)
        elif ending in _MARKUPS:
            written = f"{_MARKUPS[ending](self._content)}\n".encode()
        else:
            hint = _("End its name with {endings}.", endings=alternatives([*_MARKUPS, *_DOCUMENTS]))
            raise LeastwiseError(_("Cannot tell how to write {path}.", path=path), hint)
        with replacing(path) as scratch:
            scratch.write_bytes(written)
