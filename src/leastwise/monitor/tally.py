"""What one pass gathers from new rows: exact counts and sums, and a sample for the distributions of the columns."""

from collections.abc import Mapping

import numpy as np

from leastwise.inference.contributions import Contributions
from leastwise.linalg.merging import merge
from leastwise.linalg.weights import times_weights
from leastwise.model.means import MeanSums
from leastwise.recipe.filter import Key, numbers
from leastwise.recipe.profile import LevelProfile, level_profile
from leastwise.recipe.recipe import CategoryRule, Recipe, Rows, Rule, concatenate
from leastwise.records import Record
from leastwise.stats.scores import Additive, weighted_sum
from leastwise.values.batch import MISSING_KEY, Batch, Codes
from leastwise.values.levels import MISSING_WORDS, encode
from leastwise.values.reading import ParsedColumn, settle

SAMPLE_ROWS = 10_000
_TEXTS = 100
# A larger contribution counts as undefined, so that sums and squares stay finite.
_LARGEST = 1e100


class Reservoir(Record, frozen=True):
    """A uniform sample that merges: the rows with the smallest random `keys`, in pieces."""

    keys: list[np.ndarray]
    pieces: list[Rows]

    def __add__(self, other: "Reservoir") -> "Reservoir":
        both = Reservoir(self.keys + other.keys, self.pieces + other.pieces)
        # Joining the pieces copies them, so it is put off until they are many.
        return both._trimmed() if sum(map(len, both.keys)) > 10 * SAMPLE_ROWS else both

    def rows(self) -> Rows:
        return self._trimmed().pieces[0]

    def _trimmed(self) -> "Reservoir":
        keys = np.concatenate(self.keys)
        limit = _largest_kept(keys)
        rows = concatenate([piece.take(np.flatnonzero(own <= limit)) for piece, own in zip(self.pieces, self.keys)])
        return Reservoir([keys[keys <= limit]], [rows])


class DriftTally(Additive, frozen=True):
    """Of all `rows`, those that are `predicted` give the sums of the `contributions`, the `means` and the `sample`.

    `squared_counts` is the sum of the squares of the rows' counts. `undefined` counts rows by the contribution that has
    no value, `missing` by column, and `new_levels` by absorbed set. `unrecognized` has each rule's new levels, or the
    texts that it could not read.
    """

    rows: float
    squared_counts: float
    predicted: float
    contributions: np.ndarray
    means: MeanSums | None
    undefined: np.ndarray
    missing: dict[str, float]
    new_levels: dict[str, float]
    unrecognized: dict[str, LevelProfile]
    sample: Reservoir | None

    @property
    def effective_rows(self) -> float:
        """Kish's effective sample size."""
        return self.rows**2 / self.squared_counts


def tally_batch(
    contributions: Contributions, reads: Mapping[str, ParsedColumn], batch: Batch, key: Key
) -> tuple[DriftTally, np.ndarray]:
    """The batch's tally, and the indices of its rows that have a prediction."""
    predictor = contributions.predictor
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
    usable &= ~predictor.unimputable(rows, reads.values())
    sums = np.zeros(len(contributions.columns))
    undefined = np.zeros(len(sums))
    means = None
    step = predictor.encoder.block_rows
    for start in range(0, len(rows), step):
        piece = rows.take(slice(start, start + step))
        kept = usable[start : start + step]
        values = contributions.of_piece(piece)
        weights = times_weights(kept * 1.0, piece.counts)
        with np.errstate(all="ignore"):
            failed = np.flatnonzero(~(np.abs(values @ np.ones(len(sums))) < _LARGEST))
        undefined += weights[failed] @ ~(np.abs(values[failed]) < _LARGEST)
        values[failed] = 0.0
        # This is a view of `usable`.
        kept[failed] = False
        sums += weights @ values
        if kept.any():
            own = piece if kept.all() else piece.take(np.flatnonzero(kept))
            means = merge(means, MeanSums.of(predictor.fitted.family, predictor.predicted(own)))
    predicted = np.flatnonzero(usable)
    keys = np.random.default_rng(key).random(len(predicted))
    drawn = keys <= _largest_kept(keys)
    unrecognized = {name: _unrecognized(rule, reads[rule.column], counts) for name, rule in recipe.rules.items()}
    tally = DriftTally(
        rows=rows.total,
        squared_counts=rows.total if counts is None else float(counts @ counts),
        predicted=weighted_sum(usable, counts),
        contributions=sums,
        means=means,
        undefined=undefined,
        missing=_missing(recipe, rows),
        new_levels={name: weighted_sum(codes < 0, counts) for name, codes in rows.levels.items()},
        unrecognized={name: texts for name, texts in unrecognized.items() if texts and texts.present},
        sample=Reservoir([keys[drawn]], [rows.take(predicted[drawn])]) if len(predicted) else None,
    )
    return tally, predicted


def _missing(recipe: Recipe, rows: Rows) -> dict[str, float]:
    """A column is missing where all of its rules lack a value."""
    counts: dict[str, float] = {}
    for name, rule in recipe.rules.items():
        count = weighted_sum(rows.gaps[name], rows.counts) if name in rows.gaps else 0.0
        counts[rule.column] = min(counts.get(rule.column, count), count)
    return counts


def _largest_kept(keys: np.ndarray) -> float:
    return np.partition(keys, SAMPLE_ROWS - 1)[SAMPLE_ROWS - 1] if len(keys) > SAMPLE_ROWS else 1.0


def _unrecognized(rule: Rule, typed: ParsedColumn, counts: np.ndarray | None) -> LevelProfile | None:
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
