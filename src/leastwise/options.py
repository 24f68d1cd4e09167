"""What the user asked for: the options of the command and of Python, checked once."""

import difflib
import math
import os
import unicodedata
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.wording import listed, quoted

Share = Annotated[float, Meta(gt=0, lt=1)]
Format = Literal["csv", "tsv", "parquet", "arrow", "json", "jsonl", "xlsx", "xls", "ods"]


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    """A frozen record that goes to JSON and back."""


class Progress(Record, frozen=True):
    """What a `progress=` callback receives, once for each batch."""

    stage: str
    rows: int
    share: float | None
    seconds_left: float | None


class FileOptions(Record, frozen=True):
    """How to read a file. What is None is found from the file itself."""

    format: Format | None = None
    sep: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header_row: Annotated[int, Meta(ge=0)] | None = None
    sheet: str | int | None = None
    date_format: str | None = None
    batch_rows: Annotated[int, Meta(ge=1)] | None = None


class RunOptions(FileOptions, frozen=True):
    """How to read a file, and who runs the passes."""

    scheduler: str | None = None
    client: Any = None
    progress: Any = None


class Options(RunOptions, frozen=True):
    """The options of `fit` and `analyze`."""

    target: str | None = None
    formula: str | None = None
    features: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    map: dict[str, dict[str, float]] = {}
    reference: dict[str, str] = {}
    na: tuple[str, ...] = ()
    missing: Literal["auto", "drop", "impute", "error"] = "auto"
    train_rows: Annotated[int, Meta(ge=1)] | None = None
    test_size: Share | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    folds: Annotated[int, Meta(ge=2, le=limits.FOLDS)] = 5
    family: Literal["auto", "linear", "logistic"] = "auto"
    positive: str | None = None
    threshold: Annotated[float, Meta(ge=0, le=1)] = 0.5
    weights: str | None = None
    counts: str | None = None
    penalty: Literal["ridge", "lasso", "elastic-net"] | None = None
    strength: Annotated[float, Meta(gt=0, lt=1e300)] | None = None
    l1_ratio: Annotated[float, Meta(ge=0, le=1)] = 0.5
    se: Literal["classical", "hc0", "hc1", "hc2", "hc3"] | None = None
    cluster: str | None = None
    level: Share = 0.95
    select: bool = False
    max_vif: Annotated[float, Meta(ge=1)] | None = None
    alpha: Share = 0.05
    criterion: Literal["p", "aic", "bic"] = "p"


_CONFLICTS = [
    ("formula", "features", "A formula names its own terms."),
    ("train_rows", "test_size", "Each holds rows out in its own way."),
    ("penalty", "select", "A lasso does its own selection."),
    ("penalty", "se", "Penalized coefficients have no standard errors."),
    ("scheduler", "client", "Each names a cluster."),
]
_WORDS = {"format", "missing", "family", "penalty", "se", "criterion"}


def builtin(value: Any) -> Any:
    """A numpy scalar or a path as the built-in value that it stands for."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if getattr(value, "shape", None) == () else value


def to_builtins(record: Any) -> Any:
    """Records as the dictionaries and lists that JSON holds."""
    return msgspec.to_builtins(record, enc_hook=builtin)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read_options(keywords: Mapping[str, Any], kind: type[RunOptions] = Options) -> Any:
    """Check keywords, given as Python values or as the command's text, and return them as `kind`."""
    types = _field_types(kind)
    values = {}
    for name, given in keywords.items():
        if name not in types:
            raise LeastwiseError(f"There is no option {quoted(name)}.", _nearest(name, types))
        if given is None:
            continue
        value = _SPELLINGS.get(name, _word if name in _WORDS else builtin)(given)
        try:
            values[name] = msgspec.convert(value, types[name])
        except msgspec.ValidationError as error:
            raise LeastwiseError(f"{flag(name)} cannot be {quoted(given)}.", _expected(types[name], error)) from None
    for first, second, reason in _CONFLICTS:
        if values.get(first) and values.get(second):
            raise LeastwiseError(f"{flag(first)} and {flag(second)} cannot be used together.", reason)
    if "strength" in values and "penalty" not in values:
        raise LeastwiseError("--strength needs a penalty.", "Add --penalty ridge, lasso or elastic-net.")
    if "cluster" in values and values.get("se", "hc1") != "hc1":
        raise LeastwiseError("--cluster gives its own standard errors (CR1).", "Leave out --se.")
    return kind(**values)


def match_column(name: str, names: Collection[str]) -> str | None:
    """The column called `name`, or the only one that differs from it in letter case or spacing alone."""
    if name in names:
        return name
    matches = [other for other in names if _folded(other) == _folded(name)]
    return matches[0] if len(matches) == 1 else None


def find_column(name: str, names: Collection[str], advice: str = "") -> str:
    """As `match_column`, but a name that matches nothing is an error that suggests the nearest, or gives `advice`."""
    found = match_column(name, names)
    if found is None:
        raise LeastwiseError(f"There is no column {quoted(name)}.", _nearest(name, names, advice))
    return found


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _nearest(name: str, names: Collection[str], advice: str = "") -> str:
    close = difflib.get_close_matches(_folded(name)[:200], {_folded(other)[:200] for other in names}, n=1)
    if close:
        return f"Did you mean {' or '.join(quoted(other) for other in names if _folded(other)[:200] in close)}?"
    return advice or f"Choose from {listed([quoted(other) for other in names], 15)}."


_TYPES: dict[type, dict[str, Any]] = {}


def _field_types(kind: type[RunOptions]) -> dict[str, Any]:
    if kind not in _TYPES:
        _TYPES[kind] = {field.name: field.type for field in msgspec.structs.fields(kind)}
    return _TYPES[kind]


def _expected(kind: Any, error: Exception) -> str:
    info = msgspec.inspect.type_info(kind)
    for option in getattr(info, "types", [info]):
        if isinstance(option, msgspec.inspect.LiteralType):
            return f"Choose from {', '.join(quoted(value) for value in option.values)}."
    return str(error).replace("`", "").replace(" | null", "") + "."


def _word(value: Any) -> Any:
    return value.lower().lstrip(".").replace("_", "-") if isinstance(value, str) else value


def _label(value: Any) -> Any:
    value = builtin(value)
    return str(value) if isinstance(value, int | float) else value


def _texts(value: Any) -> list[Any]:
    many = isinstance(value, Collection) and not isinstance(value, str)
    return [_label(item) for item in value] if many else [_label(value)]


def _pairs(value: Any, example: str) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return {_label(column): setting for column, setting in value.items()}
    pairs = [str(text).partition("=") for text in _texts(value)]
    for column, equals, _ in pairs:
        if not equals:
            raise LeastwiseError(f"{quoted(column)} does not name a column and its setting.", f"Write {example}.")
    return {column: setting for column, _, setting in pairs}


def _mappings(value: Any) -> dict[str, dict[str, float]]:
    example = "--map 'Gender=Female:0,Male:1'"
    mappings = {}
    for column, codes in _pairs(value, example).items():
        try:
            items = codes.items() if isinstance(codes, Mapping) else [item.rsplit(":", 1) for item in codes.split(",")]
            mappings[column] = {_label(level): float(code) for level, code in items}
            valid = all(math.isfinite(code) for code in mappings[column].values())
        except (AttributeError, TypeError, ValueError):
            valid = False
        if not valid:
            raise LeastwiseError(f"--map must give each value of {quoted(column)} a number.", f"Write {example}.")
    return mappings


def _missing_marks(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [f"{column}={mark}" for column, marks in value.items() for mark in _texts(marks)]
    return _texts(value)


# Lists keep their commas here: only the table can tell whether `a,b` is one column or two.
_SPELLINGS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["features", "drop", "keep", "categorical"], _texts),
    **dict.fromkeys(["target", "positive", "weights", "counts", "cluster"], _label),
    "map": _mappings,
    "reference": lambda value: {k: _label(v) for k, v in _pairs(value, "--reference COLUMN=LEVEL").items()},
    "na": _missing_marks,
}
