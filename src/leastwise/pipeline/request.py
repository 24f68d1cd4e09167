"""The user's options, resolved against a table's column names."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.formula.parser import parse_formula
from leastwise.formula.spelling import columns_of, label
from leastwise.formula.tree import Formula, Name
from leastwise.schema import Options, find_column, flag, match_column
from leastwise.wording import argument, quoted

ROLES = ("weights", "counts", "cluster")


@dataclass(frozen=True)
class Request:
    """Every name in `options` is spelt as the table spells it. `marks` are each column's `--na` texts."""

    options: Options
    formula: Formula
    names: tuple[str, ...]
    marks: dict[str, tuple[str, ...]]

    @property
    def automatic(self) -> bool:
        return self.formula.dotted

    @property
    def fills(self) -> bool:
        return self.options.missing == "impute" or (self.options.missing == "auto" and self.automatic)

    @cached_property
    def target(self) -> str:
        return columns_of(self.formula.target)[0]

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(c for term in self.formula.terms for v in term for c in columns_of(v)))

    @cached_property
    def roles(self) -> dict[str, str]:
        return {role: column for role in ROLES if (column := getattr(self.options, role))}

    @property
    def available(self) -> list[str]:
        """The columns that `.` stands for."""
        taken = {self.target, *self.options.drop, *self.roles.values()}
        return [name for name in self.names if name not in taken]

    @cached_property
    def chosen(self) -> frozenset[str]:
        """The columns that leastwise may leave out, because the user did not ask for them by name."""
        options = self.options
        asked = {*options.keep, *self.formula.written, *options.categorical, *options.map, *options.reference}
        return frozenset(self.predictors) - asked if self.automatic else frozenset()


def resolve(options: Options, names: Sequence[str]) -> Request:
    known = dict.fromkeys(names)
    options = replace(
        options,
        **{key: find_column(name, known) for key in ("target", *ROLES) if (name := getattr(options, key)) is not None},
        **{key: _columns(getattr(options, key), known) for key in ("features", "drop", "categorical")},
        **{key: {find_column(c, known): v for c, v in getattr(options, key).items()} for key in ("map", "reference")},
    )
    formula = _formula(options, names)
    terms = {":".join(map(label, term)): None for term in formula.terms} if options.keep else {}
    options = replace(options, keep=_columns(options.keep, known | terms))
    request = Request(options, formula, tuple(names), _marks(options.na, known))

    for role, column in {"drop": request.target * (request.target in options.drop), **request.roles}.items():
        if column == request.target:
            raise LeastwiseError(f"{quoted(column)} is the target, and is also given to {flag(role)}.", "Choose one.")
    for column in options.drop:
        if column in request.predictors or column in options.keep:
            raise LeastwiseError(f"{quoted(column)} is both asked for and given to --drop.", "Choose one.")
    for column in set(options.map) & {*options.categorical, *options.reference}:
        raise LeastwiseError(f"--map makes {quoted(column)} a number, so it cannot be a category too.", "Choose one.")
    return request


def command_line(request: Request, source: object) -> str:
    """The command that repeats an analysis. Data that came from no file stands as DATA."""
    files: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    words = (
        [os.fspath(file) for file in files] if all(isinstance(file, str | os.PathLike) for file in files) else ["DATA"]
    )
    words, defaults = [argument(word) for word in words], Options()
    for name in sorted(Options.__struct_fields__, key=lambda name: name not in ("target", "formula")):
        value = getattr(request.options, name)
        if name in ("client", "progress", "scheduler", "batch_rows") or value == getattr(defaults, name):
            continue
        if name == "map":
            value = {column: ",".join(f"{k}:{v:.17g}" for k, v in codes.items()) for column, codes in value.items()}
        if isinstance(value, dict):
            value = tuple(f"{column}={setting}" for column, setting in value.items())
        elif isinstance(value, tuple) and name != "na" and not any("," in item for item in value):
            value = ",".join(value)
        for text in map(str, value if isinstance(value, tuple) else [value]):
            words.append(
                flag(name) if value is True else f"{flag(name)}{'=' if text[:1] == '-' else ' '}{argument(text)}"
            )
    return " ".join(["leastwise analyze", *words])


def _formula(options: Options, names: Sequence[str]) -> Formula:
    unavailable = {*options.drop, *(getattr(options, role) for role in ROLES)}
    if options.formula is not None:
        formula = parse_formula(options.formula, names, unavailable)
        if options.target not in (None, columns_of(formula.target)[0]):
            raise LeastwiseError("--target and the formula name different targets.", "The formula alone is enough.")
        return formula
    if options.target is None:
        raise LeastwiseError(
            "Name the column to explain.", f"Give --target, as in --target {argument(names[-1])}, or --formula."
        )
    if options.target in options.features:
        raise LeastwiseError(
            f"The target {quoted(options.target)} is among the features.", "Take it out: it cannot explain itself."
        )
    features = options.features or [name for name in names if name not in unavailable and name != options.target]
    return Formula(Name(options.target), tuple((Name(name),) for name in features), dotted=not options.features)


def _columns(texts: Sequence[str], names: Collection[str]) -> tuple[str, ...]:
    """Each text is one name, or several between commas. The longest run that is a name wins."""
    found = []
    for text in texts:
        parts = [text] if text in names else text.split(",")
        while parts:
            runs = (size for size in range(min(len(parts), 5), 1, -1) if ",".join(parts[:size]).strip() in names)
            size = next(runs, len(parts) if len(parts) < 5 and match_column(",".join(parts), names) else 1)
            name, parts = ",".join(parts[:size]), parts[size:]
            if name.strip() or len(text.split(",")) == 1:
                found.append(find_column(name, names))
    return tuple(dict.fromkeys(found))


def _marks(texts: Sequence[str], names: Collection[str]) -> dict[str, tuple[str, ...]]:
    marks: dict[str, tuple[str, ...]] = dict.fromkeys(names, ())
    for text in texts:
        column, equals, mark = text.partition("=")
        for name in [find_column(column, names)] if equals and column else names:
            marks[name] += (mark if equals and column else text,)
    return marks
