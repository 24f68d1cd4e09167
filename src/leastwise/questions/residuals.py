"""How each row sits in the fit: its residual, its leverage and how far it pulls the coefficients."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from leastwise.checks.check import Inspected, Inspector, room
from leastwise.clean.batch import Batch
from leastwise.clean.filter import observed
from leastwise.clean.reading import Reading
from leastwise.clean.recipe import Rows
from leastwise.core.covariance import Whitener
from leastwise.estimate.inference import finite
from leastwise.estimate.robust import Viewer
from leastwise.model.analysis import Points
from leastwise.model.answers import Miss
from leastwise.model.fitted import Fitted
from leastwise.model.predict import Matched, Predictor
from leastwise.options import FileOptions
from leastwise.prepare.replay import replayed
from leastwise.questions.averages import pieces
from leastwise.sources.table import Chunk, Table

MISSES = 10
COLUMNS = ("fitted", "residual", "standardized", "leverage", "cooks_distance")


class Diagnosing(Predictor):
    """Adds R's `fitted`, `rstandard`, `hatvalues` and `cooks.distance`, whatever errors the model was fitted with."""

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        estimates, encoder = fitted.estimates, self.encoder
        sigma = estimates.sigma if fitted.family.free_scale else 1.0
        bread = estimates.bread
        if fitted.account.inference.se == "classical" and estimates.factor is not None and sigma:
            bread = estimates.factor / sigma
        whitener = None if bread is None else Whitener(encoder.layout, bread)
        rank = sum(each.estimate is not None for each in fitted.account.coefficients)
        viewer = Viewer(encoder, estimates.beta, fitted.family, whitener)
        self._inspector = Inspector(viewer, sigma or np.nan, np.nan, rank, fitted.account.rows.train, np.nan)

    def match(self, table: Table, options: FileOptions, extra: Mapping[str, Reading]) -> dict[str, tuple[str, Reading]]:
        return super().match(table, options, {**extra, **self.fitted.recipe.target.inputs})

    def predict(self, chunk: Chunk, matched: Matched, level: float, *, explain: bool) -> pl.DataFrame:
        frame = super().predict(chunk, matched, level, explain=explain)
        frame = frame.with_columns(self._figures(replayed(chunk, matched, self.fitted.recipe)))
        reason = (
            pl.when(pl.col("residual").is_null())
            .then(pl.lit("the target is missing, or a value that the model cannot take"))
            .when(pl.col("leverage").is_null())
            .then(pl.lit("this kind of model has no leverage"))
            .when(pl.col("standardized").is_null())
            .then(pl.lit("the row is fitted exactly, or is far from all training rows"))
        )
        return frame.with_columns(note=pl.coalesce("note", reason))

    @np.errstate(all="ignore")
    def _figures(self, batch: Batch) -> list[pl.Series]:
        """Null where a row lacks what a figure needs. A row with a new level has no leverage."""
        out = np.full((len(COLUMNS), len(batch)), np.nan)
        rows = observed(batch, self.fitted.recipe)
        for index, piece in pieces(self, rows):
            eta = self.eta(piece)
            fitted = np.where(self.lacking(piece), np.nan, self.fitted.family.derivatives(eta)[0])
            residual = self.encoder.response(piece, strict=False) - fitted
            out[:2, index] = fitted, residual
            if not piece.unknown and len(known := np.flatnonzero(np.isfinite(residual))):
                out[2:, np.arange(len(rows))[index][known]] = self._influence(piece.take(known))
        out[~np.isfinite(out)] = np.nan
        return [pl.Series(name, values, nan_to_null=True) for name, values in zip(COLUMNS, out)]

    def _influence(self, rows: Rows) -> np.ndarray:
        seen = Inspected(self._inspector, rows)
        if seen.leverage is None or seen.cooks is None:
            return np.full((3, len(rows)), np.nan)
        free = np.where(np.isfinite(room(seen.leverage)), 1.0, np.nan)
        return np.array([seen.scaled / np.sqrt(room(seen.leverage)) * free, seen.leverage, seen.cooks * free])


def misses(points: Points) -> list[Miss]:
    """The rows with the largest standardized residuals, which the plotted points always hold."""
    worst = np.argsort(-np.abs(points.standardized), kind="stable")[:MISSES]
    figures = (points.actual, points.predicted, points.standardized)
    return [Miss(points.labels[row], *(finite(each[row]) for each in figures)) for row in worst]
