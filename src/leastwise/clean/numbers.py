"""Numbers as people write them: decimal commas, grouped thousands, currencies, units, accounting negatives."""

import re
from typing import Literal

import polars as pl

from leastwise.schema import Record

Mark = Literal[".", ","]
NUMBER_SHARE = 0.95

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|INR|JPY|CNY|RMB|CHF|CAD|AUD|BRL|SEK|NOK|DKK|PLN|Rs\.?|kr\.?)"
_PARTS = (
    rf"^(?<open>\()? *(?<sign>[-+])? *(?<before>{_CURRENCY})? *(?<inner>[-+(])? *"
    r"(?<digits>[0-9][0-9.,' ]*[0-9]|[0-9]|[.,][0-9]+)\.?(?<exponent>[eE][-+]?[0-9]+)?(?<close>\))? *"
    r"(?<after>[\p{L}\p{Sc}%‰°/\x22][^0-9()]{0,11}?[23]?)? *(?<end>[)-])?$"
)
_MAGNITUDES = {
    **{"k": 1e3, "thousand": 1e3, "万": 1e4, "lakh": 1e5, "lac": 1e5, "million": 1e6, "mn": 1e6, "mio": 1e6},
    **{"cr": 1e7, "crore": 1e7, "亿": 1e8, "billion": 1e9, "bn": 1e9},
}
_SIGNS = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "inr": "₹", "rs": "₹"}
ANY_UNIT = "*"


class Style(Record, frozen=True):
    """How one column writes its numbers.

    `unit` is the one unit that is read; a bare number is taken to be in it. `affixes` is the usual text before and
    after the digits, or None where the numbers are plain. It only makes reading faster.
    """

    decimal: Mark = "."
    unit: str = ""
    affixes: tuple[str, str] | None = None
    percent: float = 1.0


def _valid(decimal: Mark) -> str:
    point, groups = (r"\.", r"[,' ]") if decimal == "." else (",", r"[.' ]")
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{groups}[0-9]{{2,3}})*{groups}[0-9]{{3}}"
    return rf"(?:(?:{whole})(?:{point}[0-9]+)?|{point}[0-9]+)"


def _digits(text: pl.Expr, decimal: Mark, also: tuple[str, ...] = ()) -> pl.Expr:
    """Valid text without its grouping and the strings in `also`, as a number."""
    swaps = {**dict.fromkeys([*filter(None, also), ",", ".", "'", " ", ")"], ""), "(": "-", decimal: "."}
    return text.str.replace_many(swaps, leftmost=True).cast(pl.Float64, strict=False)


def dissect(values: pl.Series) -> pl.DataFrame:
    """Each text's value under a decimal point (`.`) and under a decimal comma (`,`), with its `unit` and affixes."""
    text = pl.first().str.normalize("NFKC").str.strip_chars().str.replace_many({"−": "-", "–": "-", "’": "'"})
    parts = values.to_frame("v").select(text.str.extract_groups(_PARTS)).unnest("v").fill_null("")
    opened, closed = pl.col("open") + pl.col("sign") + pl.col("inner"), pl.col("close") + pl.col("end")
    signs = {"": 1.0, "+": 1.0, "-": -1.0, "()": -1.0}
    sign = (opened + closed).replace_strict(signs, default=None, return_dtype=pl.Float64)
    marks: tuple[Mark, Mark] = (".", ",")
    unit = (pl.col("before") + pl.col("after")).str.to_lowercase().str.replace_all(r" |\.$", "")
    return parts.select(
        *(
            pl.when(pl.col("digits").str.contains(f"^{_valid(mark)}$"))
            .then(sign * _digits(pl.col("digits") + pl.col("exponent"), mark))
            .alias(mark)
            for mark in marks
        ),
        unit=unit.str.replace(r"^([a-z]{2}[a-z]+)s$", "${1}").replace(_SIGNS),
    )


def parse_usual(text: pl.Series, style: Style) -> pl.Series:
    """The values that are written the column's usual way, and null for the rest."""
    if style.affixes is None:
        return text.cast(pl.Float64, strict=False)
    before, after = (pl.escape_regex(affix) for affix in style.affixes)
    body = f"{_valid(style.decimal)}{after}"
    usual = pl.first().str.contains(rf"^(?:(?:-?{before}|{before}-){body}|\({before}{body}\))$")
    value = _digits(pl.first(), style.decimal, style.affixes)
    return text.to_frame("v").select(pl.when(usual).then(value)).to_series()


def parse_any(text: pl.Series, style: Style) -> tuple[pl.Series, pl.Series]:
    """Values in any spelling, null where unreadable or in another unit, and where an unexpected unit was ignored."""
    parts = dissect(text)
    value = parts[style.decimal].fill_null(parts["," if style.decimal == "." else "."])
    factors = {unit: _factor(unit, style) for unit in parts["unit"].unique()}
    ignored = [unit for unit in factors if style.unit == ANY_UNIT and not _harmless(unit) and unit not in _MAGNITUDES]
    factor = parts["unit"].replace_strict(factors, return_dtype=pl.Float64)
    return value * factor, parts["unit"].is_in(pl.Series(ignored, dtype=pl.String).implode())


def _factor(unit: str, style: Style) -> float | None:
    if unit in ("", style.unit):
        return 1.0
    (currency, size), (own_currency, own_size) = _magnitude(unit), _magnitude(style.unit)
    if (size != 1 or own_size != 1) and (style.unit == ANY_UNIT or currency in ("", own_currency)):
        return size / own_size
    return None if style.unit != ANY_UNIT else style.percent if unit == "%" else 1.0


def _magnitude(unit: str) -> tuple[str, float]:
    """`$k` as ($, 1000); any other unit as itself and 1."""
    currency = unit[:1] if unit[:1] in "$€£₹¥" else ""
    size = _MAGNITUDES.get(unit[len(currency) :])
    return (currency, size) if size else (unit, 1.0)


def _harmless(unit: str) -> bool:
    return unit in ("", "%", *"$€£₹¥")


def decimal_votes(parts: pl.DataFrame) -> tuple[float, float]:
    """The weight of values that only a point explains, and of those that only a comma does."""
    point, comma = parts["."].is_not_null(), parts[","].is_not_null()
    return float(parts["count"].filter(point & ~comma).sum()), float(parts["count"].filter(comma & ~point).sum())


def choose_style(parts: pl.DataFrame, decimal: Mark, column: str) -> Style | None:
    """The style of dissected values with their `text` and `count`, or None where they are labels such as `2Story`."""
    units = dict(parts.group_by("unit").agg(pl.col("count").sum()).sort("count", "unit", descending=True).iter_rows())
    families: dict[str, float] = {}
    for unit, count in units.items():
        families[_magnitude(unit)[0]] = families.get(_magnitude(unit)[0], 0.0) + count
    family = max(families, key=lambda name: families[name])
    share = families[family] / sum(families.values())
    if share < NUMBER_SHARE and (share < 0.5 or len(parts) < 3 * len(families)):
        return None
    named = [unit for unit in families if unit]
    if not family and len(named) == 1 and (_harmless(named[0]) or named[0] in re.split(r"[\W_]+", column.lower())):
        family = named[0]
    # Where `5k` stands beside `500`, a bare number is itself and not a number of thousands.
    unit = family if family in units or "" in units else next(u for u in units if _magnitude(u)[0] == family)
    usual = parts.filter(pl.col("unit") == unit).sort("count", descending=True)["text"].head(200)
    if decimal == "." and not usual.cast(pl.Float64, strict=False).has_nulls():
        return Style(decimal, unit)
    ends = usual.str.replace_all(r"[-+()]", "").str.extract_groups(r"^([^0-9]*?)[.,]?[0-9](?:.*[0-9])?([^0-9]*)$")
    before, after = ends.mode().sort()[0].values()
    safe = bool(unit) == bool((before or "").strip() + (after or "").strip()) and not unit[-1:].isdigit()
    return Style(decimal, unit, (before or "", after or "") if safe else ("", ""))
