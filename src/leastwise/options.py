"""What the user asked for: the options of the command and of Python, checked once."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, inspect
from msgspec.structs import fields

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.language import N_, _
from leastwise.names import COMMA, flag, nearest
from leastwise.records import Record, builtin
from leastwise.wording import enumerated, listed, quoted

Texts = tuple[str, ...]
Share = Annotated[float, Meta(gt=0, lt=1)]
Cost = Annotated[float, Meta(gt=0, lt=1e100)]
Format = Literal[
    "csv", "tsv", "parquet", "arrow", "json", "jsonl", "xlsx", "xls", "ods", "dta", "sav", "sas7bdat", "xpt"
]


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
    all_rows: bool = False
    table: str | None = None
    query: str | None = None
    date_format: str | None = None
    batch_rows: Annotated[int, Meta(ge=1)] | None = None


class RunOptions(FileOptions, frozen=True):
    """How to read a file, and who runs the passes."""

    scheduler: str | None = None
    client: Any = None
    progress: Any = None


class AskOptions(RunOptions, frozen=True):
    """The options of a question about rows."""

    by: str | Texts = ()
    where: str | None = None
    level: Share | None = None


class Options(RunOptions, frozen=True):
    """The options of `fit` and `analyze`."""

    target: str | None = None
    formula: str | None = None
    features: Texts = ()
    drop: Texts = ()
    keep: Texts = ()
    categorical: Texts = ()
    map: dict[str, dict[str, float]] = msgspec.field(default_factory=dict)
    notation: dict[str, dict[str, float]] = msgspec.field(default_factory=dict)
    special: dict[str, tuple[float, ...]] = msgspec.field(default_factory=dict)
    reference: dict[str, str] = msgspec.field(default_factory=dict)
    literal: bool = False
    absorb: Texts = ()
    random: Texts = ()
    time: str | None = None
    unit: str | None = None
    where: str | None = None
    by: str | None = None
    na: Texts = ()
    spellings: Texts = ()
    missing: Literal["auto", "drop", "impute", "error"] = "auto"
    train_rows: Annotated[int, Meta(ge=1)] | None = None
    test_size: Share | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    folds: Annotated[int, Meta(ge=2, le=limits.FOLDS)] = 5
    family: str = "auto"
    exposure: str | None = None
    trials: str | None = None
    power: Annotated[float, Meta(gt=1, lt=2)] | None = None
    quantile: Share | None = None
    order: Texts = ()
    shape: Literal["auto", "straight", "curved"] | None = None
    interactions: Annotated[int, Meta(ge=0)] | Texts = ()
    increasing: Texts = ()
    decreasing: Texts = ()
    positive: str | None = None
    threshold: Annotated[float, Meta(ge=0, le=1)] = 0.5
    costs: tuple[Cost, Cost] | None = None
    weights: str | None = None
    counts: str | None = None
    penalty: Literal["ridge", "lasso", "elastic-net"] | None = None
    strength: Annotated[float, Meta(gt=0, lt=1e300)] | None = None
    l1_ratio: Annotated[float, Meta(ge=0, le=1)] = 0.5
    se: Literal["classical", "hc0", "hc1", "hc2", "hc3", "hac"] | None = None
    cluster: Texts = ()
    lags: Annotated[int, Meta(ge=0)] | None = None
    level: Share = 0.95
    select: bool = False
    max_vif: Annotated[float, Meta(ge=1)] | None = None
    alpha: Share = 0.05
    criterion: Literal["p", "aic", "bic"] = "p"


class TableOptions(Record, frozen=True):
    """The options of a table of models."""

    title: str = ""
    names: Texts = ()
    digits: Annotated[int, Meta(ge=0, le=15)] = 3
    stars: bool = True
    ratios: bool = False
    intervals: bool = False
    p_values: bool = False
    references: bool = False
    omit: Texts = ()
    labels: dict[str, str] = msgspec.field(default_factory=dict)


Kind = TypeVar("Kind", bound=Record)
_CONFLICTS = [
    ("table", "query", N_("Each names the rows of a database.")),
    ("formula", "features", N_("A formula names its own terms.")),
    ("train_rows", "test_size", N_("Each holds rows out in its own way.")),
    ("penalty", "select", N_("A lasso does its own selection.")),
    ("penalty", "se", N_("Penalized coefficients have no standard errors.")),
    ("scheduler", "client", N_("Each names a cluster.")),
]


def read_options(keywords: Mapping[str, object], kind: type[Kind] = Options) -> Kind:  # type: ignore[assignment]
    """Check keywords, given as Python values or as the command's text, and return them as `kind`."""
    types = _field_types(kind)
    values: dict[str, Any] = {}
    for name, given in keywords.items():
        if name not in types:
            raise LeastwiseError(_("There is no option {name}.", name=quoted(name)), nearest(name, types))
        if given is None:
            continue
        value = _CONVERTERS.get(name, _texts if types[name] == Texts else builtin)(given)
        try:
            values[name] = msgspec.convert(value, types[name])
        except msgspec.ValidationError:
            problem = _("{option} cannot be {value}.", option=flag(name), value=quoted(given))
            raise LeastwiseError(problem, _expected(types[name])) from None
    _require_agreement(values)
    return kind(**values)


def _require_agreement(values: Mapping[str, object]) -> None:
    """Refuse options that contradict each other, or that lack another which they need."""
    for first, second, reason in _CONFLICTS:
        if values.get(first) and values.get(second):
            problem = _("{first} and {second} cannot be used together.", first=flag(first), second=flag(second))
            raise LeastwiseError(problem, _(reason))
    if "penalty" in values and values.get("shape", "straight") != "straight":
        raise LeastwiseError(_("A curved model finds its own penalties."), _("Leave out --penalty, or --shape."))
    if values.get("interactions") and (values.get("shape") == "straight" or "penalty" in values):
        raise LeastwiseError(_("--interactions are those of a curved model."), _("In a formula, write a:b or a * b."))
    if "strength" in values and "penalty" not in values:
        raise LeastwiseError(_("--strength needs a penalty."), _("Add --penalty ridge, lasso or elastic-net."))
    if "time" not in values and ("unit" in values or values.get("se") == "hac"):
        option = "--unit" if "unit" in values else "--se hac"
        raise LeastwiseError(
            _("{option} needs the order of the rows.", option=option),
            _("Name the column of dates or periods with --time."),
        )
    if "lags" in values and values.get("se") != "hac":
        raise LeastwiseError(
            _("--lags is how far HAC errors look."), _("Add --se hac. A lagged term is written lag(x, 1).")
        )
    if values.get("cluster") and values.get("se", "hc1") != "hc1":
        raise LeastwiseError(_("--cluster gives its own standard errors (CR1)."), _("Leave out --se."))


@cache
def _field_types(kind: type) -> dict[str, type]:
    return {field.name: field.type for field in fields(kind)}


def _expected(kind: type) -> str:
    """The hint that says which values an option of this type takes."""
    info = inspect.type_info(kind)
    match wanted := getattr(info, "types", [info])[0]:
        case inspect.LiteralType():
            return _("Choose from {choices}.", choices=enumerated(map(quoted, wanted.values)))
        case inspect.BoolType():
            return _("Give True or False.")
        case inspect.IntType() | inspect.FloatType():
            ends = {">": wanted.gt, ">=": wanted.ge, "<": wanted.lt, "<=": wanted.le}
            bounds = listed(f"{sign} {end:.10g}" for sign, end in ends.items() if end is not None)
            if isinstance(wanted, inspect.IntType):
                return _("Give a whole number {bounds}.", bounds=bounds)
            return _("Give a number {bounds}.", bounds=bounds)
        case inspect.StrType():
            return _("Give a single name or text.")
    return _("Give text.")


def _word(value: object) -> object:
    """One of an option's fixed choices, in any letter case."""
    return value.lower().lstrip(".").replace("_", "-") if isinstance(value, str) else value


def _label(value: object) -> object:
    """A column's name or a level, which Python may give as a number."""
    return str(plain) if isinstance(plain := builtin(value), int | float) else plain


def _texts(value: object) -> list[object]:
    """They keep their commas: only the table can tell whether `a,b` is one column or two."""
    items = value if isinstance(value, Collection) and not isinstance(value, str) else [value]
    return [_label(item) for item in items]


def _numbers(value: object) -> list[float]:
    return [float(part) for text in _texts(value) for part in re.split(COMMA, str(text))]


def _pairs(value: object, example: str) -> dict[str, Any]:
    """A mapping, or texts such as `column=setting`, as a dictionary."""
    if isinstance(value, Mapping):
        return {str(_label(column)): setting for column, setting in value.items()}
    pairs = {}
    for text in _texts(value):
        column, equals, setting = str(text).partition("=")
        if not equals:
            raise LeastwiseError(
                _("{column} does not name a column and its setting.", column=quoted(column)),
                _("Write {example}.", example=example),
            )
        pairs[column] = setting
    return pairs


def _mappings(option: str, setting: str, value: object) -> dict[str, dict[str, float]]:
    example = f'{option} "{setting}"'
    mappings = {}
    for column, codes in _pairs(value, example).items():
        try:
            items = codes.items() if isinstance(codes, Mapping) else [item.rsplit(":", 1) for item in codes.split(",")]
            mappings[column] = {str(_label(level)): float(code) for level, code in items}
            valid = all(math.isfinite(code) for code in mappings[column].values())
        except (AttributeError, TypeError, ValueError):
            valid = False
        if not valid:
            raise LeastwiseError(
                _("{option} must give each value of {column} a number.", option=option, column=quoted(column)),
                _("Write {example}.", example=example),
            )
    return mappings


def _special_values(value: object) -> dict[str, list[float]]:
    """A column may be named several times."""
    example = "--special COLUMN=-7,-8"
    found: dict[str, list[float]] = {}
    for each in [value] if isinstance(value, Mapping) else _texts(value):
        for column, given in _pairs(each, example).items():
            try:
                values = _numbers(given)
            except ValueError:
                values = []
            if not values or not all(map(math.isfinite, values)):
                raise LeastwiseError(
                    _("--special must give numbers for {column}.", column=quoted(column)),
                    _("Write {example}.", example=example),
                )
            found[column] = list(dict.fromkeys([*found.get(column, ()), *values]))
    return found


def _costs(value: object) -> tuple[float, float]:
    try:
        return msgspec.convert(_numbers(value), tuple[Cost, Cost])
    except (ValueError, msgspec.ValidationError):
        problem = _("{option} cannot be {value}.", option="--costs", value=quoted(value))
        hint = _("Write the cost of a false alarm and then of a miss, both above 0, as in --costs 1,5.")
        raise LeastwiseError(problem, hint) from None


def _interactions(value: object) -> object:
    """A number of them, or texts. A pair of names may also be given as a tuple."""
    if isinstance(given := builtin(value), int) or (isinstance(given, str) and given.isdecimal()):
        return int(given)
    texts = [":".join(map(str, each)) if isinstance(each, tuple | list) else each for each in _texts(value)]
    return 0 if _word(given) == "none" or not texts else texts


def _missing_marks(value: object) -> list[object]:
    if isinstance(value, Mapping):
        return [f"{column}={mark}" for column, marks in value.items() for mark in _texts(marks)]
    return _texts(value)


# What turns each option's value, from Python or from the command, into its field's type, unless it is plain.
_CONVERTERS: dict[str, Callable[[object], object]] = {
    **dict.fromkeys(["shape", "format", "missing", "family", "penalty", "criterion"], _word),
    **dict.fromkeys(["target", "positive", "exposure", "trials", "weights", "counts", "time", "unit"], _label),
    "by": lambda value: names[0] if len(names := _texts(value)) == 1 else names,
    "costs": _costs,
    "interactions": _interactions,
    "labels": lambda value: _pairs(value, "--labels NAME=LABEL"),
    "map": partial(_mappings, "--map", "Gender=Female:0,Male:1"),
    "notation": partial(_mappings, "--notation", "likes=w:10000"),
    "order": lambda value: texts if len(texts := _texts(value)) != 1 else re.split(COMMA, str(texts[0])),
    "reference": lambda value: {k: _label(v) for k, v in _pairs(value, "--reference COLUMN=LEVEL").items()},
    **dict.fromkeys(["na", "spellings"], _missing_marks),
    "special": _special_values,
    "se": lambda value: "hc3" if _word(value) == "robust" else _word(value),
}
