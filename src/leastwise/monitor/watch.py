"""What one pass notes of new rows: exact counts and sums, and a sample for the shapes of the columns."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.clean.batch import MISSING_KEY, Batch, Codes
from leastwise.clean.filter import Key, numbers
from leastwise.clean.levels import MISSING_WORDS, encode
from leastwise.clean.profile import LevelProfile, level_profile
from leastwise.clean.reading import Read, settle
from leastwise.clean.recipe import CategoryRule, Rows, Rule, concatenate
from leastwise.core.scores import Additive, weighted_sum
from leastwise.model.predict import Predictor

SAMPLE_ROWS = 10_000
_TEXTS = 100


@dataclass(frozen=True)
class Drawn:
    """The rows with the lowest random `lots`, in pieces. Joining them is put off until they are many."""

    lots: list[np.ndarray]
    pieces: list[Rows]

    def __add__(self, other: "Drawn") -> "Drawn":
        both = Drawn(self.lots + other.lots, self.pieces + other.pieces)
        return both.joined() if sum(map(len, both.lots)) > 10 * SAMPLE_ROWS else both

    def joined(self) -> "Drawn":
        bar = _bar(np.concatenate(self.lots))
        kept = [np.flatnonzero(lots <= bar) for lots in self.lots]
        rows = concatenate([piece.take(at) for piece, at in zip(self.pieces, kept)])
        return Drawn([np.concatenate([lots[at] for lots, at in zip(self.lots, kept)])], [rows])


@dataclass(frozen=True)
class Watched(Additive):
    """Of all `rows`, those `predicted` give the `parts`, which are each term's sum of contributions, and the `sample`.

    `squares` is the sum of the squares of the rows' counts. `gaps` counts missing values, and `strange` holds the new
    levels of a category or the unread texts of a number, by rule.
    """

    rows: float
    squares: float
    predicted: float
    parts: np.ndarray
    gaps: dict[str, float]
    strange: dict[str, LevelProfile]
    sample: Drawn | None


def watch(predictor: Predictor, reads: Mapping[str, Read], batch: Batch, key: Key) -> Watched:
    recipe = predictor.fitted.recipe
    rows = recipe.clean(batch)
    rows.precisions, rows.counts = (
        np.nan_to_num(numbers(batch, role[0])) if role and role[0] in reads else None
        for role in (recipe.weights, recipe.counts)
    )
    if recipe.target.column in batch.columns:
        rows.y = recipe.target.values(batch.columns[recipe.target.column])
    counts = rows.counts
    usable = np.ones(len(rows), bool) if rows.weights is None else rows.weights > 0
    usable &= ~predictor.lacking(rows)
    for typed in reads.values():
        if typed.foreign is not None:
            usable[typed.foreign] = False
    sums, start = np.zeros(len(predictor.fitted.design.terms)), 0
    for piece in rows.pieces(predictor.encoder.block_rows) if len(rows) else ():
        parts, fine = predictor.contributions(piece), usable[start : start + len(piece)]
        fine &= np.abs(parts @ np.ones(len(sums))) < 1e100
        weights = fine * (1.0 if piece.counts is None else piece.counts)
        sums += weights @ parts if fine.all() else weights[fine] @ parts[fine]
        start += len(piece)
    at = np.flatnonzero(usable)
    lots = np.random.default_rng(key).random(len(at))
    drawn = lots <= _bar(lots)
    strange = {name: _strange(rule, reads[rule.column], counts) for name, rule in recipe.rules.items()}
    return Watched(
        rows.total,
        rows.total if counts is None else float(counts @ counts),
        weighted_sum(usable, counts),
        sums,
        {name: weighted_sum(gaps, counts) for name, gaps in rows.gaps.items()},
        {name: texts for name, texts in strange.items() if texts and texts.present},
        Drawn([lots[drawn]], [rows.take(at[drawn])]) if len(at) else None,
    )


def _bar(lots: np.ndarray) -> float:
    return np.partition(lots, SAMPLE_ROWS - 1)[SAMPLE_ROWS - 1] if len(lots) > SAMPLE_ROWS else 1.0


def _strange(rule: Rule, typed: Read, counts: np.ndarray | None) -> LevelProfile | None:
    if isinstance(rule, CategoryRule):
        column = settle(typed.column, rule.reading)
        assert isinstance(column, Codes)
        keys = np.where(rule.lookup(column.keys, column.labels)[1], MISSING_KEY, column.keys)
        return level_profile(Codes(column.codes, column.labels, keys), counts, _TEXTS) if keys.any() else None
    if rule.reading.derived or typed.odd is None or typed.text is None or typed.column.gaps is None:
        return None
    unread = typed.odd[typed.column.gaps[typed.odd]]
    return level_profile(
        encode(typed.text.gather(unread), MISSING_WORDS), None if counts is None else counts[unread], _TEXTS
    )
