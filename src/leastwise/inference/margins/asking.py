"""One pass that puts a question to new rows, and the table of its answers."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.inference.margins.averages import Figures, Groups, pieces
from leastwise.inference.margins.grouping import GroupKey, Labels, grouped, in_order, label_frame
from leastwise.inference.margins.questions import Question
from leastwise.io.table import Chunk
from leastwise.language import _, sentences
from leastwise.linalg.merging import merge
from leastwise.model.predict import Matched
from leastwise.prepare.survey.replay import replayed
from leastwise.prepare.survey.scan import rows_where
from leastwise.recipe.filter import Key, numbers
from leastwise.records import Record
from leastwise.values.batch import Codes
from leastwise.values.reading import Derived, Reading, read


class By(NamedTuple):
    """How to read a column of groups, and the type to give its labels in. A text file's have none."""

    reading: Reading
    dtype: pl.DataType | None


class Asking(Record, frozen=True):
    """A question, with how to read the rows. `by` names columns of the new table."""

    question: Question
    matched: Matched
    by: Mapping[str, By]
    where: Derived | None

    def __call__(self, chunk: Chunk, key: Key) -> tuple[None, "Tallies | None"]:
        predictor = self.question.predictor
        recipe = predictor.fitted.recipe
        chunk = rows_where(chunk, self.where) if self.where else chunk
        batch = replayed(chunk, self.matched, recipe)
        rows = recipe.clean(batch)
        usable = ~predictor.unimputable(rows)
        for role, field in (("weights", "precisions"), ("counts", "counts")):
            if (named := getattr(recipe, role)) and named[0] in self.matched:
                setattr(rows, field, weights := numbers(batch, named[0]))
                usable &= weights > 0
        typed = (read(chunk.columns[name], each.reading).column for name, each in self.by.items())
        by = [column for column in typed if isinstance(column, Codes)]
        if not usable.all():
            kept = np.flatnonzero(usable)
            batch = batch.take(kept)
            rows = rows.take(kept)
            by = [column.take(kept) for column in by]
        if not len(rows):
            return None, None
        groups, labels = grouped(by, len(rows))
        most = limits.GRADIENT_CELLS // (self.question.lines * predictor.places.size * predictor.places.shape[1] ** 2)
        _require_room(groups.count, most)
        total = None
        for index, piece in pieces(predictor, rows):
            own = Groups(groups.codes[index], groups.count)
            averager = self.question.averager(piece, own)
            counts = np.bincount(own.codes, piece.counts, own.count)
            cells = batch.take(index)
            sums = self.question.sums(averager, cells)
            total = merge(total, (sums, averager.weight, counts, self.question.outside(piece, cells, own)))
        assert total
        return None, Tallies(labels, *total, most)

    def table(self, tallies: "Tallies | None", level: float) -> pl.DataFrame:
        if tallies is None:
            hint = _("Rows need a value of each column that the model has no fill for.")
            where = _("They must also pass --where.") if self.where else None
            raise LeastwiseError(_("There is no row to average over."), sentences(hint, where))
        names = label_frame(list(tallies.labels.values()), {name: each.dtype for name, each in self.by.items()})
        order = np.zeros(1, np.intp)
        if self.by:
            order = in_order(names)
        averages = tallies.figures.over(tallies.weights)
        fitted = self.question.predictor.fitted
        if fitted.design.absorbed:
            # The intercept's error is that of all training rows' average. Fewer rows rest on fewer effects.
            averages.gradients[..., 0] *= np.sqrt(np.maximum(fitted.account.rows.train / tallies.rows, 1.0))[:, None]
        answers = self.question.table(averages[:, order], tallies.outside[:, order], level)
        members = np.repeat(order, answers.height // len(order))
        answers.insert_column(answers.width - 2, pl.Series("rows", tallies.rows[members].round().astype(np.int64)))
        taken = [column.alias(f"input_{column.name}" if column.name in answers else column.name) for column in names]
        return pl.DataFrame([*(column.gather(members) for column in taken), *answers])


class Tallies(Record, frozen=True):
    """Sums with a place for each group in `labels`, of which there is room for `most`."""

    labels: dict[GroupKey, Labels]
    figures: Figures
    weights: np.ndarray
    rows: np.ndarray
    outside: np.ndarray
    most: int

    def __add__(self, other: "Tallies") -> "Tallies":
        labels = self.labels | {key: own for key, own in other.labels.items() if key not in self.labels}
        _require_room(len(labels), self.most)
        places = {key: at for at, key in enumerate(labels)}
        return Tallies(labels, *merge(self._spread(places), other._spread(places)), self.most)

    def _spread(self, places: Mapping[GroupKey, int]) -> tuple[Figures, np.ndarray, np.ndarray, np.ndarray]:
        own = [places[key] for key in self.labels]

        def widened(sums: np.ndarray) -> np.ndarray:
            out = np.zeros((len(sums), len(places), *sums.shape[2:]))
            out[:, own] = sums
            return out

        weights, rows = widened(np.array([self.weights, self.rows]))
        return self.figures.mapped(widened), weights, rows, widened(self.outside)


def _require_room(groups: int, most: int) -> None:
    if groups > min(most, limits.GROUPS):
        raise LeastwiseError(
            _("This question has room for {limit} groups, and there are more.", limit=f"{min(most, limits.GROUPS):,}"),
            _("Give --by a coarser column, name fewer levels with --at, or ask of some rows with --where."),
        )
