"""One rule's values in new rows, set against those of training."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from leastwise.clean.dates import day
from leastwise.clean.recipe import CategoryRule, NumberRule, Rows
from leastwise.model.monitoring import Bars, Reference
from leastwise.model.predict import Predictor
from leastwise.monitor import chance
from leastwise.monitor.reference import QUANTILES, Predicted
from leastwise.wording import number, percent, quoted

# A column that is less than this many times what it was may simply have grown.
_LEAST_FACTOR = 1.5
_BARS = 12


@dataclass(frozen=True)
class Shift:
    """`size` is the largest gap between the two samples' shares, of the values up to a point or of a set of levels.

    `p` is the chance of a like difference in one population. `words` follow the column's name in a sentence.
    """

    size: float | None
    p: float
    words: str
    bars: Bars | None = None
    rescaled: bool = False


def present(rows: Rows, name: str) -> np.ndarray:
    return rows.values[name][~rows.gaps[name]] if name in rows.gaps else rows.values[name]


def number_shift(rule: NumberRule, sample: Predicted, reference: Reference) -> Shift:
    line, values = reference.numbers.index(rule.name), np.sort(present(sample.rows, rule.name))
    quantiles, shares = reference.quantiles[line], reference.shares[line]
    if not len(values) or not np.isfinite(quantiles).all():
        return Shift(None, 1.0, "")
    cuts, first = np.unique(quantiles, return_index=True)

    def below(values: np.ndarray) -> np.ndarray:
        return values.searchsorted(cuts, "right") / len(values)

    # Values under a first cut that is the least value of training, as a count's 0 is, need a band of their own.
    lowest = [0.0, values.searchsorted(rule.low) / len(values)] if cuts[0] == rule.low else []
    edges = np.array([np.r_[lowest[:1], shares[first], 1.0], np.r_[lowest[1:], below(values), 1.0]])
    bands, size = np.diff(edges, prepend=0.0), float(np.abs(edges[1] - edges[0]).max())
    size = max(size, float(np.mean(values < rule.low)), float(np.mean(values > rule.high)))
    worths = np.array(
        [
            reference.rows * (1 - reference.gaps.get(rule.column, 0.0) * rule.keeps_missing),
            sample.worth * len(values) / len(sample.rows),
        ]
    )
    then, now = bands * worths[:, None]
    ranks = ndtri(np.clip((np.cumsum(then + now) - (then + now) / 2) / worths.sum(), 1e-3, 1 - 1e-3))
    p = min(
        chance.tilted(then, now, ranks) / 0.7,
        chance.tilted(then, now, ranks**2) / 0.2,
        chance.differing(then, now) / 0.1,
    )

    texts = [shown(rule, cut) for cut in cuts]
    labels = [*(f"below {texts[0]}" for _ in lowest[:1]), *(f"up to {text}" for text in texts), f"over {texts[-1]}"]
    bars, new = Bars(labels, *bands), values[(len(values) * QUANTILES).astype(np.intp)]
    if rule.reading.kind == "number" and len(cuts) > 1 and np.abs(quantiles[1:-1]).sum():
        factor = float(np.abs(new[1:-1]).sum() / np.abs(quantiles[1:-1]).sum())
        # A new unit keeps the shape, which a column that has only risen or fallen does not.
        misfit, risen = (
            np.abs(new - guess)[1:-1].mean() for guess in (quantiles * factor, quantiles + np.median(new - quantiles))
        )
        if (
            factor
            and abs(np.log(factor)) > np.log(_LEAST_FACTOR)
            and misfit < min(risen / 2, 0.25 * np.abs(new[1:-1]).mean())
        ):
            return Shift(size, p, times(factor), bars, True)
    middles = (
        f"{shown(rule, line[5])} ({shown(rule, line[1])} to {shown(rule, line[-2])})" for line in (new, quantiles)
    )
    return Shift(size, p, "has shifted: its median, with the middle 80%, is {} and was {}".format(*middles), bars)


def range_shift(rule: NumberRule, sample: Predicted, training_rows: float) -> Shift:
    """Without a reference, only the range and the mean of training are known."""
    values = present(sample.rows, rule.name)
    if not len(values):
        return Shift(None, 1.0, "")
    outside = float(np.mean((values < rule.low) | (values > rule.high)))
    p = chance.grown(2 / training_rows, training_rows, outside, sample.worth * len(values) / len(sample.rows))
    then, now = (rule.low + rule.high) / 2 if rule.fill is None else rule.fill, float(values.mean())
    if rule.reading.kind == "number" and rule.low >= 0 and min(then, now) > 0 and abs(np.log(now / then)) > np.log(5):
        return Shift(outside, p, times(now / then), None, True)
    mean = "" if rule.fill is None else f" and was {shown(rule, rule.fill)}"
    beyond = f", and {percent(outside)} of it is outside the range of training" if outside else ""
    return Shift(outside, p, f"has shifted: its mean is {shown(rule, now)}{mean}{beyond}")


def level_shift(rule: CategoryRule, sample: Predicted, predictor: Predictor, training_rows: float) -> Shift:
    """Among the levels that have rows of their own. Gaps and new levels are looked at apart."""
    rows = sample.rows
    codes = rows.values[rule.name][
        ~(rows.gaps.get(rule.name, np.False_) | rows.unknown.get(rule.name, np.zeros(len(rows), bool)))
    ]
    own = np.array([at for at in range(len(rule.levels)) if not at or at not in (rule.other, rule.missing)])
    then, now = (
        np.array(rule.shares)[own] * training_rows,
        np.bincount(codes, minlength=len(rule.levels))[own] * sample.worth / len(rows),
    )
    if not now.sum():
        return Shift(None, 1.0, "")
    effects = _level_effects(rule, rows, predictor)[own]
    order = np.argsort(effects)
    p = min(chance.tilted(then, now, effects) / 0.6, chance.differing(then[order], now[order]) / 0.4)
    then, now = then / then.sum(), now / now.sum()
    changed = np.argsort(-np.abs(now - then), kind="stable")[:_BARS]
    at = int(np.argmax(now - then))
    words = f"has shifted: {quoted(rule.levels[own[at]])} is {percent(now[at])} of it and was {percent(then[at])}"
    bars = Bars([rule.levels[level] for level in own[changed]], then[changed], now[changed])
    return Shift(float(np.abs(now - then).sum() / 2), p, words, bars)


def _level_effects(rule: CategoryRule, rows: Rows, predictor: Predictor) -> np.ndarray:
    """The linear predictor of one row at each level, up to a constant."""
    same = rows.take(np.zeros(len(rule.levels), np.intp))
    same.values[rule.name] = np.arange(len(rule.levels), dtype=rows.values[rule.name].dtype)
    same.gaps.pop(rule.name, None)
    same.unknown.pop(rule.name, None)
    return np.concatenate(
        [predictor.contributions(piece).sum(axis=1) for piece in same.pieces(predictor.encoder.block_rows)]
    )


def shown(rule: NumberRule, value: float) -> str:
    return day(value + rule.origin) if rule.reading.kind == "date" else number(value, 4)


def times(factor: float) -> str:
    size = f"{number(factor, 2)} times" if factor > 1 else f"1/{number(1 / factor, 2)} of"
    return f"is about {size} what it was, so its unit may have changed"
