"""Finding twins: rows that are the same case, as copies and repeat visits are, where no column names the case.

As in record linkage (Fellegi and Sunter 1969), the evidence is that rows agree in several columns at once far more
often than those columns' own frequencies explain. The crossed factors of an experiment agree only as often as that.
Columns that merely follow from one another agree too, so twins must also share a part of the target that similar rows
of other cases do not. That part is what a model could memorize.
"""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.language import _
from leastwise.passes.data import Data
from leastwise.prepare.columns.ledger import Ledger
from leastwise.prepare.within import ROW_BITS, matching_pairs
from leastwise.recipe.filter import Cases, RowPlan, hashed, in_levels, splitmix64, value_keys
from leastwise.values.batch import Batch
from leastwise.values.reading import Reading
from leastwise.wording import listed

_SAMPLE_ROWS = 10_000
_SAMPLE_CELLS = 200_000
# The search starts from each of this many columns, those with the most values first.
_STARTS = 8
# Fewer cases than this are settings or groups, and a column with this many values is a measurement.
_MANY = 20
# Twins share a column if their agreement in it, beyond chance, is at least this (Cohen's kappa).
_SHARED = 0.9
# Twins agree in the shared columns at least this many times as often as chance has it.
_LEAST_RATIO = 10
# Twins that are a smaller share of the rows than this change no score.
_LEAST_SHARE = 0.03
# The least correlation of twins' errors, and the most pairs on which it is measured.
_LEAST_CORRELATION = 0.2
_PAIRS = 400
# The size of a typical row's case, over the mean size.
_MOST_UNEVEN = 3.0


def find_twins(data: Data, readings: Mapping[str, Reading]) -> Cases | None:
    """The cases, if rows repeat them. `readings` has the target first, and then the predictors."""
    size = min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // len(readings), _SAMPLE_ROWS // 5))
    positions = data.sample_positions(size)
    among = None if positions is None else np.sort(positions)
    values = np.hstack(data.runner.run(_("sampling"), partial(_sampled, data.plan, readings, among)))
    search = _Search(
        values, np.array([reading.kind in ("number", "date") for reading in readings.values()]), data.train
    )
    if not (link := search.best()):
        return None
    names = list(readings)
    identifying = {names[at]: readings[names[at]] for at in link.key}
    return Cases(identifying, np.unique(link.hashes), tuple(names[at] for at in link.shared))


def holding_out_cases(data: Data, cases: Cases, share: float) -> tuple[Data, Cases]:
    """The data in which this share of the cases test, each with all of its rows, and the cases that train."""
    held = np.random.default_rng(data.seed).permutation(len(cases)) < min(share * len(cases), len(cases) - 1)
    return data.holding_out(partial(in_levels, [(cases, held)])), replace(cases, hashes=cases.hashes[~held])


def note_twins(ledger: Ledger, cases: Cases) -> None:
    message = _(
        "Rows that agree in {shared} seem to be the same case. Each case is kept whole when rows are held"
        " out, so the scores are those of new cases.",
        shared=listed(cases.shared, 4),
    )
    ledger.add_finding(
        "twins", "low", list(cases.shared), message, _("If a column names the cases, give it as --cluster.")
    )


def _sampled(
    plan: RowPlan, readings: Mapping[str, Reading], among: np.ndarray | None, batch: Batch
) -> list[np.ndarray]:
    return [np.array(value_keys(readings, plan.select(batch, among=among)[0].columns))]


def _agreement(counts: np.ndarray) -> float:
    """The probability that two different rows have the same value, given each value's count."""
    return float(counts @ (counts - 1) / max(counts.sum() * (counts.sum() - 1), 1))


class _Link(NamedTuple):
    """`repeats` rows have the `key` columns of an earlier row, and its other `shared` ones. `hashes` are of the key."""

    repeats: int
    key: list[int]
    shared: list[int]
    hashes: np.ndarray


class _Search:
    """A greedy search for the columns that identify a case. `values` is columns by rows, a sample of `total` rows."""

    def __init__(self, values: np.ndarray, numeric: np.ndarray, total: int) -> None:
        counts = [np.unique(column, return_counts=True)[1] for column in values]
        self._unshuffled = values
        self._tried: set[frozenset[int]] = set()
        self.numeric = numeric
        self.total = total
        self.levels = np.array([len(each) for each in counts])
        self.chances = np.array([_agreement(each) for each in counts])
        self.measured = numeric & (self.chances * _MANY < 1)
        # Classes and counts come out the same by chance, so only a measured target helps to identify a case.
        self.identifies = np.append(self.measured[0], np.ones(len(values) - 1, bool))

    @cached_property
    def values(self) -> np.ndarray:
        """The rows are shuffled from a fixed order, so that the file's order plays no part."""
        order = np.argsort(hashed(self._unshuffled))
        return self._unshuffled.take(np.random.default_rng(0).permutation(order), axis=1)

    @cached_property
    def _short(self) -> np.ndarray:
        """Rows by columns, as 32-bit hashes. Whole rows are compared several times as fast in this form."""
        return (splitmix64(self.values) >> 32).T.astype(np.uint32, order="C")

    def best(self) -> _Link | None:
        """Of the links that the starting columns lead to, the one that joins the most rows with like errors."""
        repeating = np.flatnonzero(self.identifies & (self.chances > 0))
        # Rows may agree too often by chance even in all of these columns at once.
        if self.chances[repeating].prod() * self.total > 1:
            return None
        starts = repeating[np.argsort(self.chances[repeating], kind="stable")][:_STARTS]
        links = sorted(filter(None, map(self._linked, sorted(starts, reverse=True))))
        # Different keys often lead to the same cases, which are tested once.
        distinct = {(link.repeats, *link.shared): link for link in links}
        return next(filter(self._share_errors, sorted(distinct.values(), reverse=True)), None)

    def _linked(self, start: int) -> _Link | None:
        """Starting with one column, the key takes in the column in which its matching rows agree most.

        That goes on until the matches are rare and other columns confirm them, or until another start has been there.
        """
        key = [start]
        hashes = hashed(self.values[key])
        while (columns := frozenset(key)) not in self._tried:
            self._tried.add(columns)
            first, second = matching_pairs(hashes >> ROW_BITS)
            if len(first) < max(_MANY / 2, _LEAST_SHARE * len(hashes) ** 2 / self.total):
                return None
            agreeing = np.ones(len(first), np.float32) @ (self._short.take(first, 0) == self._short.take(second, 0))
            kappas = (
                self.identifies
                * (agreeing.astype(float) / len(first) - self.chances)
                / np.maximum(1 - self.chances, 1e-12)
            )
            shared = np.flatnonzero(kappas >= _SHARED)
            if len(shared) > len(key) and self._are_cases(np.unique(hashes, return_counts=True)[1], shared):
                return _Link(len(first), key, shared.tolist(), hashes)
            kappas[key] = 0.0
            if kappas.max() * np.sqrt(len(first)) < 1:
                return None
            key.append(int(kappas.argmax()))
            hashes = splitmix64(hashes + self.values[key[-1]])
        return None

    def _are_cases(self, sizes: np.ndarray, shared: np.ndarray) -> bool:
        """Whether groups of these sizes, whose rows agree in the `shared` columns, are cases without a name."""
        observed = _agreement(sizes)
        chance = self.chances[shared].prod()
        if observed * _MANY > 1 or observed < _LEAST_RATIO * chance or chance * self.total > 1:
            return False
        # Rows that repeat a measured target are copies, whatever else they share.
        if 0 in shared:
            return True
        # Visits are about as many for each case. Where a few groups hold most of the rows, those are popular products.
        if sizes @ sizes / sizes.sum() > _MOST_UNEVEN * sizes.mean():
            return False
        # A category with a level for each group names it, and the model estimates that level.
        if (self.levels[shared][~self.numeric[shared]] > len(sizes) / 2).any():
            return False
        # A fractional design has few settings for its effects, and needs every one of them in training.
        return bool(self.measured[shared].any() or len(sizes) > 2 * (self.levels[shared] - 1).sum() + 2 * _MANY)

    def _share_errors(self, link: _Link) -> bool:
        """Whether matched rows' residuals are clearly closer than those of the most similar rows of other cases."""
        columns, residuals = self._linear_fit
        first, second = matching_pairs(link.hashes >> ROW_BITS, _PAIRS)
        features = columns[[at - 1 for at in link.shared if at]]
        distances = -2 * features[:, first].T @ features
        distances += np.square(features).sum(axis=0)
        distances[link.hashes[first, None] == link.hashes] = np.inf
        within = np.square(residuals[first] - residuals[second])
        between = np.square(residuals[first] - residuals[distances.argmin(axis=1)])
        gains = between - within
        return bool(gains.mean() > max(_LEAST_CORRELATION * between.mean(), 2 * gains.std() / np.sqrt(len(gains))))

    @cached_property
    def _linear_fit(self) -> tuple[np.ndarray, np.ndarray]:
        """The standardized predictors, and the residuals of a line through them.

        A level stands for its mean target, unless it has too few rows to have one that is not their own.
        """
        target, *lines = (
            line.view(float) if numeric else np.unique(line, return_inverse=True)[1]
            for line, numeric in zip(self.values, self.numeric)
        )
        target = _standardized(target)
        columns = []
        for line, numeric in zip(lines, self.numeric[1:]):
            if not numeric:
                sizes = np.bincount(line)
                line = (np.bincount(line, target) / sizes * (sizes >= _MANY))[line]
            columns.append(_standardized(line))
        matrix = np.array(columns).reshape(-1, len(target))
        return matrix, target - np.linalg.lstsq(matrix @ matrix.T, matrix @ target, rcond=1e-10)[0] @ matrix


def _standardized(values: np.ndarray) -> np.ndarray:
    """Blanks, and values too large to square, become the mean."""
    known = np.abs(values) < 1e150
    centred = np.where(known, values - values[known].sum() / max(known.sum(), 1), 0.0)
    return centred / (centred.std() or 1.0)
