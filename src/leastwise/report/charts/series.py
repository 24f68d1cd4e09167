"""The numbers behind the figures, worked out from an analysis's sample, histogram and ranking."""

import numpy as np
from scipy.special import ndtr, ndtri

from leastwise.model.analysis import Analyzed, Points, Ranking
from leastwise.model.series import Series
from leastwise.records import Record


def thinned(points: Points, most: int) -> np.ndarray:
    """The positions of at most `most` points: the extreme rows, and the rest evenly spaced."""
    extreme = np.flatnonzero(points.extreme)[: most // 2]
    ordinary = np.flatnonzero(~points.extreme)
    return np.concatenate([ordinary[spaced(len(ordinary), most - len(extreme))], extreme])


def spaced(count: int, most: int) -> np.ndarray:
    """At most `most` of the positions below `count`, the first and last among them."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def usual(analyzed: Analyzed) -> np.ndarray:
    """Marks the points that stand for the table: all of a small one, and otherwise not the extremes that were added."""
    return ~analyzed.points.extreme | (len(analyzed.points.labels) >= analyzed.fitted.account.rows.train)


def scatter(analyzed: Analyzed, series: Series, most: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Rows around a straight model's line of a number: each is the line with its own error, a partial residual.

    With a single column those are the rows themselves. None where the target is no number, or is drawn as a rate.
    """
    fitted = analyzed.fitted
    places = series.along.places
    target = fitted.family.target
    if places is None or series.by or fitted.design.shape == "curved" or target.classes or target.exposure:
        return None
    points = analyzed.points
    x = points.inputs[series.along.name]
    line = np.interp(x, places, series.predictions[0])
    multiplies = fitted.family.link.name == "log"
    y = line * points.actual / points.predicted if multiplies else line + points.actual - points.predicted
    inside = np.flatnonzero(usual(analyzed) & (places[0] <= x) & (x <= places[-1]) & np.isfinite(y))
    shown = inside[spaced(len(inside), most)]
    return (x[shown], y[shown]) if len(shown) else None


def bulk(values: np.ndarray, fair: np.ndarray) -> tuple[float, float] | None:
    """The range of the values without those far outside the `fair` ones, or None if none is that far."""
    typical = values[np.isfinite(values) & fair]
    values = values[np.isfinite(values)]
    if not len(typical):
        return None
    low, high = np.quantile(typical, [0.02, 0.98])
    near = values[(values >= low - 1.5 * (high - low)) & (values <= high + 1.5 * (high - low))]
    return (near.min(), near.max()) if low < high and len(near) < len(values) else None


def normal_quantiles(points: Points, rows: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Expected and observed standardized residuals. An extreme row stands for itself, a sampled row for many."""
    shown = thinned(points, most)
    shown = shown[np.isfinite(points.standardized[shown])]
    shown = shown[np.argsort(points.standardized[shown])]
    extreme = points.extreme[shown]
    weight = np.where(extreme, 1.0, max((rows - extreme.sum()) / max((~extreme).sum(), 1), 1))
    return ndtri((weight.cumsum() - weight / 2) / max(weight.sum(), 1)), points.standardized[shown]


def histogram(edges: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The histogram without its empty ends, and with bins merged where the rows are few."""
    step = 1 if counts.sum() >= 1_000 else 2 if counts.sum() >= 100 else 3
    starts = np.arange(0, len(counts), step)
    edges = np.append(edges[starts], edges[-1])
    counts = np.add.reduceat(counts, starts)
    filled = np.flatnonzero(counts)
    first = max(filled[0] - 1, 0)
    stop = filled[-1] + 2
    return edges[first : stop + 1], counts[first:stop]


def normal_counts(edges: np.ndarray, counts: np.ndarray) -> np.ndarray | None:
    """What a histogram's bins would hold under a normal distribution of the same mean and spread."""
    if np.count_nonzero(counts) < 2:
        return None
    scaled = (edges - edges[0]) / (edges[-1] - edges[0])
    middles = (scaled[1:] + scaled[:-1]) / 2
    mean = np.average(middles, weights=counts)
    spread = np.sqrt(np.average((middles - mean) ** 2, weights=counts))
    return counts.sum() * np.diff(ndtr((scaled - mean) / spread))


def trend(x: np.ndarray, y: np.ndarray, bins: int = 15) -> tuple[np.ndarray, np.ndarray]:
    """The averages of `x` and `y` in equal groups by rising `x`, each of at least 20 rows."""
    order = np.argsort(x)
    order = order[np.isfinite(x[order] + y[order])]
    enough = len(order) >= 60 and x[order[0]] < x[order[-1]]
    groups = np.array_split(order, min(bins, len(order) // 20)) if enough else []
    return np.array([x[group].mean() for group in groups]), np.array([y[group].mean() for group in groups])


class Cuts(Record, frozen=True):
    """The outcome of calling every row positive from each group of a ranking upward. The last cut calls none."""

    true_positive: np.ndarray
    false_positive: np.ndarray
    false_negative: np.ndarray
    true_negative: np.ndarray
    recall: np.ndarray
    false_alarms: np.ndarray
    precision: np.ndarray
    accuracy: np.ndarray


def cuts(ranking: Ranking) -> Cuts:
    hits, alarms = (np.append(counts[::-1].cumsum()[::-1], 0.0) for counts in (ranking.positives, ranking.negatives))
    missed = hits[0] - hits
    passed = alarms[0] - alarms
    with np.errstate(invalid="ignore"):
        shares = hits / hits[0], alarms / alarms[0], hits / (hits + alarms), (hits + passed) / (hits[0] + alarms[0])
    return Cuts(hits, alarms, missed, passed, *shares)


def calibration(ranking: Ranking, bins: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In groups of about equal size: the predicted share, the actual share, and the gap that chance allows (2 SE)."""
    sizes = ranking.positives + ranking.negatives
    group = ((sizes.cumsum() - sizes / 2) / sizes.sum() * np.clip(sizes.sum() // 20, 2, bins)).astype(int)
    rows, scores, positives = (
        np.bincount(group, part) for part in (sizes, np.where(sizes > 0, ranking.mean, 0) * sizes, ranking.positives)
    )
    filled = rows > 0
    predicted = scores[filled] / rows[filled]
    chance = 2 * np.sqrt(np.maximum(predicted * (1 - predicted), 0) / rows[filled])
    return predicted, positives[filled] / rows[filled], chance
