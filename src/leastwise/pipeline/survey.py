"""The first pass: read and type every row, keep the typed batches, and profile each column.

Readings are guessed from the first rows and checked against all of them. Only a wrong guess reads the source again.
"""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise import limits
from leastwise.clean import sentinels
from leastwise.clean.batch import Batch, Numbers
from leastwise.clean.kinds import Evidence, Verdict, decide_all, typed_reading
from leastwise.clean.levels import MISSING_WORDS, encode, keys_of
from leastwise.clean.profile import LevelProfile, NumberProfile, Profile, level_profile, profile
from leastwise.clean.reading import LEADING_ZERO, Read, Reading, is_text, read, settle
from leastwise.errors import LeastwiseError
from leastwise.pipeline.request import Request
from leastwise.pipeline.runner import Runner
from leastwise.sources.table import Chunk, Table, Wanted
from leastwise.wording import argument, quoted

_ODD_VALUES = 2_000


@dataclass
class Survey:
    """`sizes` counts each batch's rows, by key. `unread` holds the values that a number or date column lost."""

    table: Table
    readings: dict[str, Reading]
    verdicts: dict[str, Verdict]
    profiles: dict[str, Profile]
    unread: dict[str, LevelProfile]
    sizes: dict[tuple[int, int], int]
    skipped: dict[str, int]
    padded: tuple[int, str] | None
    source: dict[str, str]
    sentinels: list[sentinels.Sentinel]


class _First(str):
    """A text of which a merge keeps the earliest."""

    def __add__(self, other: object) -> "_First":
        return self


def survey(runner: Runner, table: Table, request: Request) -> Survey:
    columns = list(dict.fromkeys([request.target, *request.predictors, *request.roles.values()]))
    head = {name: Evidence.of(table.head[name]) for name in columns if is_text(table.head[name])}
    decide = partial(decide_all, marks=request.marks, options=request.options, sep=table.details.get("sep"))
    verdicts, evidence = decide(head), head
    unusual: dict[str, LevelProfile] = {}
    for attempt in range(3):
        readings = {name: _reading(name, table, verdicts, request) for name in columns}
        watched = {name: watch for name in head if (watch := _watch(readings[name], verdicts[name], head[name]))}
        wanted = wanted_for(readings, head, {*watched, *request.roles.values()})
        typed = {name: replace(r, day_first=True) if watched.get(name) == "day" else r for name, r in readings.items()}
        seen = runner.load("reading", table, wanted, partial(_type, typed, watched, request, len(table.paths) == 1))
        rows = sum(seen["sizes"].values())
        if rows <= len(table.head[request.target]) or attempt == 2:
            break
        unusual |= seen["unusual"]
        fuller = {n: whole for n in head if (whole := _whole(head[n], n, readings[n], seen, unusual.get(n)))}
        if not fuller:
            break
        evidence = evidence | fuller
        verdicts = decide(evidence)
        revised = {name: _reading(name, table, verdicts, request) for name in columns}
        if all(_equivalent(revised[name], typed[name]) or verdicts[name].doubt for name in head):
            readings = {
                name: readings[name] if name in head and verdicts[name].doubt else typed[name] for name in columns
            }
            break
    if not rows:
        raise LeastwiseError("The table has column names but no rows.", "Check the file, --sheet and --header-row.")
    source = table.details | ({"encoding": str(seen["encoding"])} if seen["encoding"] else {})
    padded = seen["padded"] and (seen["padded"][0], str(seen["padded"][1]))
    found = Survey(
        table, readings, verdicts, seen["profiles"], seen["unread"], seen["sizes"], seen["skipped"], padded, source, []
    )
    _find_sentinels(runner, found, request)
    return found


def wanted_for(readings: dict[str, Reading], head: dict[str, Evidence], as_text: set[str]) -> Wanted:
    """Ask a text source to parse the columns of plain numbers itself, which is quicker than going through text."""
    styles = {
        name: r.style for name, r in readings.items() if r.kind == "number" and name in head and name not in as_text
    }
    commas = {name for name, style in styles.items() if style.decimal == ","}
    decimal = "," if commas else "."
    plain = [name for name, style in styles.items() if not commas and style.affixes is None]
    plain += [name for name in commas if head[name].values.str.contains(r"^-?[0-9]+(,[0-9]+)?$").all()]
    if not commas:
        plain = [name for name in plain if not head[name].values.cast(pl.Float64, strict=False).has_nulls()]
    return Wanted(tuple(readings), frozenset(plain), decimal)


def _reading(name: str, table: Table, verdicts: dict[str, Verdict], request: Request) -> Reading:
    """The column's natural reading, as the options change it."""
    options, marks = request.options, request.marks[name]
    natural = verdicts[name].reading if name in verdicts else typed_reading(table.head[name].dtype, marks)
    if name in options.map:
        return Reading("mapped", marks, mapping=tuple(options.map[name].items()))
    as_levels = name in options.categorical or (name == options.cluster and name not in request.predictors)
    if natural.kind == "category" or not (as_levels or marks):
        return natural
    if as_levels:
        return Reading("category", marks + MISSING_WORDS)
    codes = read(pl.Series(marks), replace(natural, marks=())).column.values  # type: ignore[union-attr]
    return replace(natural, codes=tuple(codes[~np.isnan(codes)].tolist()))


def _watch(reading: Reading, verdict: Verdict, head: Evidence) -> str | None:
    """What later rows could reveal although they read without trouble: a day past 12, or a code's leading zero."""
    if reading.kind == "date":
        return "day" if verdict.doubt else None
    if reading.kind != "number" or not len(head.values) or not re.fullmatch(r"[0-9]{2,}", head.values[0]):
        return None
    return "zeros" if head.values.str.contains(f"^[0-9]{{{len(head.values[0])}}}$").all() else None


def _equivalent(a: Reading, b: Reading) -> bool:
    return replace(a, style=replace(a.style, affixes=None)) == replace(b, style=replace(b.style, affixes=None))


def _type(
    readings: dict[str, Reading],
    watched: dict[str, str],
    request: Request,
    one_file: bool,
    chunk: Chunk,
    key: tuple[int, int],
) -> tuple[Batch, dict[str, Any]]:
    batch = Batch({}, chunk.places, chunk.origin.rpartition(", ")[2] if one_file else chunk.origin, key)
    seen: dict[str, Any] = {"profiles": {}, "unread": {}, "unusual": {}, "sizes": {key: len(batch)}}
    seen |= {"skipped": dict(chunk.skipped), "encoding": chunk.encoding and _First(chunk.encoding)}
    seen["padded"] = (len(chunk.padded), _First(f"{chunk.origin} {chunk.padded[0]}")) if chunk.padded else None
    for name, reading in readings.items():
        cells = chunk.columns[name]
        typed = read(cells, reading)
        batch.columns[name] = column = settle(typed.column, reading) if reading.codes else typed.column
        limit = limits.CLUSTERS * (name == request.options.cluster)
        seen["profiles"][name] = profile(column, target=name == request.target, limit=limit)
        if typed.odd is not None or (name in watched and is_text(cells)):
            seen["unread"][name], seen["unusual"][name] = _oddities(typed, cells, watched.get(name))
        if reading.kind == "mapped" and typed.odd is not None and typed.text is not None:
            value = typed.text[int(typed.odd[0])]
            raise LeastwiseError(
                f"--map does not cover {quoted(value)}, which {quoted(name)} holds in {batch.place(typed.odd[0])}.",
                f"Give it a number too, or treat it as missing with --na {argument(f'{name}={value}')}.",
            )
    for role in ("weights", "counts"):
        if column_name := request.roles.get(role):
            check_weights(role, column_name, chunk.columns[column_name], batch)
    return batch, seen


def check_weights(role: str, name: str, cells: pl.Series | np.ndarray, batch: Batch) -> None:
    column = batch.columns[name]
    if not isinstance(column, Numbers):
        raise LeastwiseError(f"--{role} needs numbers, and {quoted(name)} is a category.", "Name another column.")
    bad = (column.values < 0) | (column.values > 1e100) | ((column.values % 1 > 0) & (role == "counts"))
    if column.gaps is not None:
        # An array has no other way to say "missing" than NaN. Elsewhere NaN is a failed calculation.
        raw = pl.Series(cells, nan_to_null=isinstance(cells, np.ndarray)).cast(pl.Float64, strict=False)
        bad |= raw.is_finite().not_().fill_null(False).to_numpy()
    if bad.any():
        row = int(np.argmax(bad))
        raise LeastwiseError(
            f"{quoted(name)} is {str(cells[row]).strip()} in {batch.place(row)}.",
            "Weights must be finite and not negative."
            if role == "weights"
            else "Counts must be whole and not negative.",
        )


def _oddities(typed: Read, cells: Any, watch: str | None) -> tuple[LevelProfile, LevelProfile]:
    """The texts that could not be read, and those that could but may change the reading."""
    assert isinstance(typed.column, Numbers)
    text, values = cells.cast(pl.String) if typed.text is None else typed.text, typed.column.values
    odd = np.empty(0, np.intp) if typed.odd is None else typed.odd
    unusual = odd[~np.isnan(values[odd])]
    if watch == "zeros":
        short = np.flatnonzero(values < 10.0 ** (text.str.len_bytes().to_numpy() - 1.0).clip(0, 300))
        unusual = np.union1d(unusual, short[text.gather(short).str.contains(LEADING_ZERO).to_numpy()])
    elif watch == "day" and typed.column.low <= typed.column.high:
        days = pl.Series(values, nan_to_null=True).floor().cast(pl.Int32).cast(pl.Date).dt.day()
        unusual = np.union1d(unusual, [days.arg_max() or 0])
    unread, other = (
        level_profile(encode(text.gather(r), ()), limit=_ODD_VALUES) for r in (odd[np.isnan(values[odd])], unusual)
    )
    return unread, other


def _whole(
    head: Evidence, name: str, reading: Reading, seen: dict[str, Any], unusual: LevelProfile | None
) -> Evidence | None:
    """Evidence for the whole column, if it could change the verdict. The head stands for all that was usual."""
    whole = seen["profiles"][name]
    if isinstance(whole, LevelProfile):
        return _evidence(whole) if whole.tally.labels.head(2_000).str.contains("[0-9]").any() else None
    odd = [part for part in (seen["unread"].get(name), unusual) if part and part.present]
    if not odd or reading.kind == "mapped":
        return None
    usual = head.where(~np.isin(keys_of(head.values), np.concatenate([part.tally.keys for part in odd])))
    rows = max(whole.present - (unusual.present if unusual else 0), 1)
    return sum(map(_evidence, odd), Evidence(usual.values, usual.counts * rows / max(usual.counts.sum(), 1)))


def _evidence(levels: LevelProfile) -> Evidence:
    """The most frequent values as they are, and a spread of the rest that carries their weight."""
    tally = levels.tally
    picked = np.union1d(
        np.arange(min(len(tally.keys), 500)), np.arange(0, len(tally.keys), len(tally.keys) // 1_000 + 1)
    )
    counts = tally.counts[picked]
    if len(picked) > 500:
        counts[500:] *= (levels.present - counts[:500].sum()) / counts[500:].sum()
    return Evidence(tally.labels.gather(picked), counts)


def _find_sentinels(runner: Runner, found: Survey, request: Request) -> None:
    """Judge the suspect codes, and under automatic choice make the certain ones missing."""
    suspects = {
        name: codes
        for name in (request.target, *request.predictors)
        if found.readings[name].kind == "number" and isinstance(whole := found.profiles[name], NumberProfile)
        if name not in request.options.keep and (codes := sentinels.suspects(whole))
    }
    if not suspects:
        return
    rests = runner.run("checking codes", partial(_rests, suspects))
    judged = sentinels.judge({(n, code): rest for n in suspects for code, rest in zip(suspects[n], rests[n])})
    found.sentinels = [sentinels.Sentinel(s.column, s.code, s.rest, s.certain and request.automatic) for s in judged]
    changed = {}
    for sentinel in found.sentinels:
        if sentinel.certain:
            reading = found.readings[sentinel.column]
            found.readings[sentinel.column] = changed[sentinel.column] = replace(
                reading, codes=(*reading.codes, sentinel.code)
            )
    if changed:
        found.profiles |= runner.run("checking codes", partial(_profiles, changed))


def _rests(suspects: dict[str, list[float]], batch: Batch) -> dict[str, Any]:
    return {name: sentinels.rest_of(batch.columns[name], codes) for name, codes in suspects.items()}  # type: ignore[arg-type]


def _profiles(readings: dict[str, Reading], batch: Batch) -> dict[str, Profile]:
    return {name: profile(settle(batch.columns[name], reading), target=True) for name, reading in readings.items()}
