"""How a model's average prediction runs along a column.

An effect's sentence and its picture are both made from this.
"""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from msgspec.structs import replace

from leastwise.recipe.recipe import Rule
from leastwise.records import Record
from leastwise.terms.axes import View

# A level with fewer rows is no example.
FEWEST_SHOWN_ROWS = 10
MOST_PICTURES = 40


class SeriesPoint(Record, frozen=True):
    """The average prediction `at` a value of a column, and in an interaction `by` a value of the other."""

    at: str | float
    by: str | None
    prediction: float
    ci_low: float | None
    ci_high: float | None
    rows: float


class Stops(Record, frozen=True):
    """The values that one `view` of a column is set to, with their labels and the `rows` that lie at or near each.

    A curve has `places`, which are cleaned values. Levels have none, and may be a few `among` more. Some are
    `ordered` of themselves, as months are.
    """

    name: str
    view: View
    labels: list[str]
    rows: np.ndarray
    places: np.ndarray | None = None
    among: int = 0
    ordered: bool = False


class Inferred(Record, frozen=True):
    """A curved model's debiased predictions at the stops of each line in turn, with their covariance.

    Of a single line, the `p_value` is that of a test that they are equal, and `change` is from the first stop to the
    last, on the link's scale and then in the outcome, each with its interval.
    """

    values: np.ndarray
    covariance: np.ndarray
    p_value: float = np.nan
    change: np.ndarray | None = None

    def errors(self, contrasts: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum((contrasts @ self.covariance * contrasts).sum(axis=-1), 0.0))


class Series(Record, frozen=True):
    """Partial dependence (Friedman 2001): the average prediction with every row set to each stop `along` a column.

    `outcomes` has the predictions and the two ends of their intervals, each by outcome, stop of `by` and stop `along`.
    There is one outcome, unless there are several `classes`, of which the series speaks of the one at `outcome`.
    A map has one line, and its stops are longitudes and `latitudes` in pairs. Series with one `key` are one picture.
    `tied` names a number of the series and then the columns that nearly determine it, if there are such. The
    `followers` of a map are numbers that follow from the place, and are set with it.
    """

    term: str
    key: str
    along: Stops
    by: Stops | None
    outcomes: np.ndarray
    classes: tuple[str, ...]
    outcome: int
    inferred: Inferred | None = None
    latitudes: Stops | None = None
    tied: tuple[str, ...] = ()
    followers: tuple[str, ...] = ()

    @property
    def bounded(self) -> np.ndarray:
        return self.outcomes[:, self.outcome]

    @property
    def predictions(self) -> np.ndarray:
        return self.bounded[0]

    @property
    def class_(self) -> str | None:
        return self.classes[self.outcome] if self.classes else None

    def of_class(self, label: str | None) -> "Series":
        return self if label is None else replace(self, outcome=self.classes.index(label))

    def points(self, rule: Rule | None) -> tuple[SeriesPoint, ...]:
        """`rule` is that of the column along which it runs."""
        along = self.along
        is_number = along.view == "value" and not (rule and (rule.reading.kind == "date" or rule.reading.mapping))
        places: Sequence[str | float] = along.labels
        if is_number and along.places is not None:
            places = along.places.tolist()
        shares = self.by.rows / self.by.rows.sum() if self.by else np.ones(1)
        others: list[str | None] = [None] * len(places)
        if second := self.by or self.latitudes:
            others = np.repeat(second.labels, len(places) if self.by else 1).tolist()
        figures = np.where(np.isfinite(self.bounded), self.bounded, np.array(None)).reshape(3, -1).tolist()
        rows = np.outer(shares, along.rows).round(1).ravel().tolist()
        return tuple(map(SeriesPoint, cycle(places), others, *figures, rows))


def well_attested(rows: np.ndarray) -> np.ndarray:
    """The stops with enough rows to be an example, and at least two."""
    return np.flatnonzero(rows >= min(FEWEST_SHOWN_ROWS - 0.5, np.sort(rows)[-2:][0]))
