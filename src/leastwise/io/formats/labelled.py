"""Stata, SPSS and SAS files, whose numbers get their meaning from each variable's display format and value labels."""

import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from leastwise.io.columns import unranked
from leastwise.io.frames.memory import MemoryPart, from_memory
from leastwise.io.inputs import File, import_optional
from leastwise.io.table import Origin
from leastwise.language import _
from leastwise.wording import listed, quoted

_EPOCH = datetime(1960, 1, 1)
_SPSS_EPOCH = datetime(1582, 10, 14)
_DAY = 86_400
# For each package: the formats of times, the seconds in one stored unit, and the origin, which a duration lacks.
_SAS_TIMES = {
    r"(DATETIME|DATEAMPM|DT[A-Z]+|[BE]8601(D[NTXZ]|LX)|IS8601D[NTZ]|NLDATM[A-Z]*|MDYAMPM|EURDFDT)": (1, _EPOCH),
    r"(TIME|TIMEAMPM|HHMM|HOUR|MMSS|TOD|([BE]|IS)8601(T[MXZ]|LZ)|NLTIM[A-Z]+)": (1, None),
    r"(DATE|DAY|(DDMM|MMDD|MM|MON)YY[A-Z]?|YY[MQ][A-Z]*|YEAR|MONTH|MONNAME|QTRR?|DOWNAME|WEEK[A-Z]+|WORDDAT[EX]"
    r"|JUL[A-Z]+|([BE]|IS)8601DA|NLDATE[A-Z]*|EURDF[A-Z]+|NENGO|MINGUO)": (_DAY, _EPOCH),
}
_TIMES: dict[str, Mapping[str, tuple[float, datetime | None]]] = {
    "dta": {r"%-?t?d.*": (_DAY, _EPOCH), r"%-?tc.*": (0.001, _EPOCH)},
    "sav": {r"([AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR)": (1, _SPSS_EPOCH), r"[DM]?TIME": (1, None)},
}
_STATA_PERIODS_IN_YEAR = {"w": 52, "m": 12, "q": 4, "h": 2}
_NONRESPONSE = re.compile(
    r"\b(do(es)? ?n.?t know|not (applic|answer|asked|avail|stated|known|ascert|report|in universe)|refus|declined"
    r"|no (answer|resp|data)|prefer not|missing|inappl|unknown|skip|(dk|na|n/a|niu|nsp|ns/nc)\b|keine angabe|verweig"
    r"|wei(ß|ss) nicht|ne sait pas|n(o|ão) sabe|no contesta|non sa\b|weet niet)|不知道|拒[绝絕答]|不[适適]用|無回答",
    re.IGNORECASE,
)


def open_labelled(file: File, format: str, encoding: str | None) -> MemoryPart:
    library = import_optional("pyreadstat", _("A Stata, SPSS or SAS file"), "stats")
    read = getattr(library, f"read_{'xport' if format == 'xpt' else format}")
    with file.parsing(library.ReadstatError, library.PyreadstatError, UnicodeError, OverflowError):
        # The library's own conversion knows few formats, and wraps a duration at 24 hours.
        raw, about = read(file.path, output_format="dict", encoding=encoding, disable_datetime_conversion=True)
        labels = about.variable_value_labels
        if format == "sas7bdat" and (catalog := _catalog(Path(file.path))):
            formats = library.read_sas7bcat(str(catalog), output_format="dict")[1].value_labels
            labels = {name: formats.get(label) for name, label in about.variable_to_label.items()}
    rows = from_memory(raw, Origin(file.name))
    for name, values in rows.columns.items():
        column = pl.Series(values)
        if named := labels.get(name):
            column, missing = _with_labels(column, named, ordinal=about.variable_measure.get(name) == "ordinal")
            if missing:
                rows.passed.append(
                    ("nonresponse", _("{name} ({labels})", name=quoted(name), labels=listed(map(quoted, missing), 3)))
                )
        if column.dtype.is_numeric():
            column = _with_format(column, about.original_variable_types.get(name) or "", format)
        rows.columns[name] = column
    return MemoryPart.of(rows)


def _catalog(path: Path) -> Path | None:
    """SAS keeps labels in a file of their own."""
    return next(filter(Path.is_file, [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]), None)


def _with_format(numbers: pl.Series, display: str, package: str) -> pl.Series:
    """The dates, times or durations that the numbers stand for under the format `display`, or else the numbers."""
    if period := re.match(r"%-?t([wmqh])", display):
        per_year = _STATA_PERIODS_IN_YEAR[period[1]]
        count = pl.lit(numbers).cast(pl.Int32, strict=False)
        # Stata's weeks start again on each first of January.
        offset = pl.format("{}w" if per_year == 52 else "{}mo", count % per_year * max(12 // per_year, 1))
        return pl.select(pl.date(_EPOCH.year + count // per_year, 1, 1).dt.offset_by(offset)).to_series()
    for pattern, (seconds, origin) in _TIMES.get(package, _SAS_TIMES).items():
        if re.fullmatch(rf"{pattern}[\d.]*", display, re.IGNORECASE):
            counted = numbers.cast(pl.Float64) * seconds
            elapsed = (counted * 1000).round().cast(pl.Duration("ms"), strict=False)
            times = elapsed if origin is None else pl.select(origin + pl.lit(elapsed)).to_series()
            is_date = origin and (counted % _DAY == 0).all()
            return times.cast(pl.Date) if is_date else times
    return numbers


def _with_labels(codes: pl.Series, labels: Mapping[Any, str], *, ordinal: bool) -> tuple[pl.Series, list[str]]:
    """A labelled variable as a category or as numbers, and the labels of the values that were made missing.

    A variable with few labelled values, such as the ends of a scale, stays numeric. Nonresponse has no place on a
    numeric or an ordinal scale, and is missing there. Among unordered categories it is one more level.
    """
    numeric = codes.dtype.is_numeric()
    codes = codes.cast(pl.Float64).fill_nan(None) if numeric else codes.replace("", None)
    labels = {float(code) if numeric else code: labels[code] for code in labels if isinstance(code, str) != numeric}
    seen = set(codes.drop_nulls().unique())
    unlabelled = seen - labels.keys()
    nonresponse = {code for code, label in labels.items() if _NONRESPONSE.search(label)}
    is_quantity = numeric and 2 * len(unlabelled) >= len(labels.keys() - nonresponse)
    if is_quantity:
        nonresponse |= _special_codes(labels, nonresponse, np.sort(list(unlabelled)))
    missing = nonresponse if is_quantity or ordinal else set()
    codes = codes.replace(list(missing), None) if missing else codes
    if not is_quantity:
        levels = {code: labels.get(code) or str(code).removesuffix(".0") for code in sorted({*labels, *seen} - missing)}
        names = list(levels.values())
        dtype = pl.Enum(list(dict.fromkeys(names))) if ordinal else unranked(names)
        codes = codes.replace_strict(list(levels), names, return_dtype=dtype)
    return codes, [labels[code] for code in sorted(missing & seen)]


def _special_codes(labels: Mapping[float, str], nonresponse: set[float], values: np.ndarray) -> set[float]:
    """The labelled codes that are no quantities, whatever their language, given the sorted unlabelled `values`.

    These lie outside the values, by more than any gap among them or on the other side of zero, or they belong to a
    block of negative codes for nonresponse. Zero, and a top code such as `8 or more`, are quantities.
    """
    if not len(values):
        return set()
    reach = 2 * np.diff(values).max(initial=1)
    special = set()
    for code, label in labels.items():
        if code == 0 or re.search(r"\d", label.replace(f"[{code:g}]", "").removeprefix(f"{code:g}.")):
            continue
        if code < 0 and -code not in labels:
            is_apart = values[0] >= 0 or not nonresponse.isdisjoint([code - 1, code + 1]) or code < values[0] - reach
        else:
            # The far end of a scale may lie above all answers too, but is not spelt with a leading 7, 8 or 9.
            is_apart = code > values[-1] + reach and bool(re.fullmatch(r"[789]*\d", f"{code:.0f}"))
        if is_apart:
            special.add(code)
    return special
