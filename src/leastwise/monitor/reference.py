"""The few figures that a model keeps of its training rows."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.clean.recipe import NumberRule, Rows
from leastwise.model.fitted import Fitted
from leastwise.model.monitoring import Reference
from leastwise.model.predict import Predictor
from leastwise.prepare.prepared import Prepared

SAMPLE_ROWS = 1_000
QUANTILES = np.array([0.01, *np.arange(1, 10) / 10, 0.99])


@dataclass(frozen=True)
class Predicted:
    """Rows that each count once, though they are worth `worth` independent ones, with what the model makes of them.

    `parts` is rows by terms. `residuals` and `covered` are of the rows that have a target, or an interval too.
    """

    rows: Rows
    worth: float
    parts: np.ndarray
    residuals: np.ndarray
    covered: np.ndarray

    @classmethod
    def of(cls, predictor: Predictor, rows: Rows) -> "Predicted":
        worth = float(len(rows))
        if rows.counts is not None:
            worth, ends = rows.counts.sum() ** 2 / np.square(rows.counts).sum(), np.cumsum(rows.counts)
            rows = rows.take(ends.searchsorted((np.arange(10_000) + 0.5) * ends[-1] / 10_000))
        pieces = rows.pieces(predictor.encoder.block_rows)
        parts = np.concatenate([predictor.contributions(piece) for piece in pieces])
        if not len(rows.y) or predictor.fitted.family.predictors > 1:
            return cls(rows, worth, parts, rows.y[:0], rows.y[:0])
        eta, error, _ = map(np.concatenate, zip(*map(predictor.linear, pieces)))
        columns = predictor.outcomes(rows, eta, error, predictor.fitted.account.inference.level, rows.precisions)
        residuals = rows.y - np.asarray(columns.get("probability", columns["prediction"]))
        lower, upper = np.asarray(columns["lower"]), np.asarray(columns["upper"])
        covered = ((lower <= rows.y) & (rows.y <= upper))[~np.isnan(rows.y + lower)]
        return cls(rows, worth, parts, residuals[np.isfinite(residuals)], covered)


def size_of(values: np.ndarray) -> np.ndarray:
    """The spread along the first axis: the standard deviation of normal values, and less swayed by a few wild ones."""
    return np.abs(values - values.mean(axis=0)).mean(axis=0) * np.sqrt(np.pi / 2)


def with_reference(fitted: Fitted, prepared: Prepared) -> Fitted:
    sample = Predicted.of(Predictor(fitted), prepared.data.sample(fitted.recipe, SAMPLE_ROWS))
    rows, rules, read = sample.rows, fitted.recipe.rules, prepared.ledger.survey.profiles
    names = [name for name, rule in rules.items() if isinstance(rule, NumberRule)]
    values = np.empty((len(names), len(rows)))
    for line, name in zip(values, names):
        line[:] = np.where(rows.gaps[name], np.inf, rows.values[name]) if name in rows.gaps else rows.values[name]
    values.sort(axis=1)
    present = (values < np.inf).sum(axis=1, keepdims=True)
    quantiles = np.take_along_axis(values, (present * QUANTILES).astype(np.intp), axis=1)
    below = np.array([line.searchsorted(cuts, "right") for line, cuts in zip(values, quantiles)])
    gaps = {rule.column: (seen := read[rule.column]).missing / (seen.missing + seen.present) for rule in rules.values()}
    reference = Reference(
        sample.worth,
        tuple(names),
        quantiles,
        below.reshape(quantiles.shape) / np.maximum(present, 1),
        {column: share for column, share in gaps.items() if share},
        sample.parts.mean(axis=0),
        size_of(sample.parts),
        float(size_of(sample.parts.sum(axis=1))),
        float(sample.residuals.mean()) if len(sample.residuals) else 0.0,
        float(np.square(sample.residuals.clip(-1e140, 1e140)).mean()) if len(sample.residuals) else 0.0,
        float(sample.covered.mean()) if len(sample.covered) else None,
    )
    return replace(fitted, reference=reference)
