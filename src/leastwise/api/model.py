"""One fitted model, and what monitoring it gives."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.api.base import Immutable, Names, Predicting, frame_of
from leastwise.files import PathLike, write_page
from leastwise.inference import hypotheses
from leastwise.inference.margins.questions import Means, Scenario, Slopes
from leastwise.model.answers import Test
from leastwise.model.fitted import Fitted
from leastwise.model.group_effects import absorbed_effects, random_effects_of
from leastwise.model.monitoring import Drift, Monitored
from leastwise.model.predict import Predictor
from leastwise.model.results import Coefficient, Finding, TermTest, VarianceComponent
from leastwise.model.shapes import Point, Shapes
from leastwise.options import AskOptions, RunOptions, read_options
from leastwise.pipeline.ask import Posed, ask
from leastwise.pipeline.evaluate import evaluate
from leastwise.records import to_builtins
from leastwise.stats.scores import Scores


class Model(Predicting):
    """A fitted model. It holds no rows, and predicts from raw ones."""

    fitted: Fitted

    def __init__(self, fitted: Fitted, sources: Sequence[str] = ()) -> None:
        vars(self).update(fitted=fitted, _sources=sources)

    def __reduce__(self) -> tuple[object, ...]:
        return Model, (self.fitted, self._sources)

    def _predictor_from(self, make: Callable[[Fitted], Predictor]) -> Predictor:
        return make(self.fitted)

    @property
    def coefficients(self) -> pl.DataFrame:
        return frame_of(self.fitted.account.coefficients, Coefficient)

    @property
    def terms(self) -> pl.DataFrame:
        return frame_of(self.fitted.account.terms, TermTest)

    @property
    def shape(self) -> str:
        """`straight` or `curved`."""
        return self.fitted.design.shape

    @property
    def link(self) -> str:
        """The function of the target's mean that the terms add up to."""
        return self.fitted.family.link.name

    @property
    def equation(self) -> str | None:
        """`TARGET = ...`, for a straight model with one linear predictor. Other models have none."""
        from leastwise.report.sentences.equation import equation_of

        return equation_of(self.fitted)

    @property
    def shapes(self) -> pl.DataFrame:
        """A curved model's effect at every knot, level and cell, on the link's scale. A straight model has no rows."""
        return frame_of(list(Shapes(self.fitted).table()) if self.shape == "curved" else [], Point)

    @property
    def absorbed(self) -> pl.DataFrame:
        """Each absorbed level's effect, on the link's scale. Those of the first set hold the intercept."""
        return absorbed_effects(self.fitted)

    @property
    def variances(self) -> pl.DataFrame:
        """A mixed model's variance components, as standard deviations on the link's scale."""
        return frame_of(self.fitted.account.variances, VarianceComponent)

    @property
    def random_effects(self) -> pl.DataFrame:
        """Each level's predicted random effects."""
        return random_effects_of(self.fitted)

    @property
    def theta(self) -> np.ndarray:
        """The coefficients, intercept first. One that is not estimable is NaN."""
        return np.array([coefficient.estimate for coefficient in self.fitted.account.coefficients], float)

    @property
    def metrics(self) -> dict[str, Any]:
        return to_builtins(self.fitted.account.metrics)

    @property
    def findings(self) -> list[Finding]:
        return list(self.fitted.account.findings)

    @property
    def covariance(self) -> np.ndarray:
        """In the order of `coefficients`, and NaN for one that has no error."""
        lines = hypotheses.Coefficients.of(self.fitted).lines
        return lines @ lines.T

    def evaluate(self, rows: Any, by: Names = None, **options: Any) -> Scores:
        """Scores on rows that have the target, shaped like `metrics["test"]`. With `by`, `groups` has each group's."""
        return evaluate(self._predictor_for(options), rows, read_options({**options, "by": by}, AskOptions))

    def test(self, *hypothesis: str | Sequence[str], level: float | None = None) -> Test:
        """Test `"a = b"`, in any arithmetic of the coefficients. Several hypotheses are tested jointly."""
        texts = [text for each in hypothesis for text in (each if isinstance(each, list | tuple) else [each])]
        return hypotheses.test(self.fitted, texts, self._level(level))

    def slopes(
        self, rows: Any, column: str, by: Names = None, elasticity: bool = False, **options: Any
    ) -> pl.DataFrame:
        """The average slope of the prediction in a column, over all rows or within each group of them."""
        return self._ask(rows, partial(Slopes, self._predictor, column, elasticity=elasticity), by, options)

    def means(
        self,
        rows: Any,
        column: str | Sequence[str],
        by: Names = None,
        pairs: bool = False,
        at: Sequence[object] | None = None,
        **options: Any,
    ) -> pl.DataFrame:
        """The average prediction with every row set to each level, or to each value `at`; or the differences.

        With several columns, rows are set to every combination. `at` then belongs to the last column, and `pairs`
        compares the levels of the first within each combination of the others.
        """
        return self._ask(rows, partial(Means, self._predictor, column, at=at, pairs=pairs), by, options)

    def scenario(self, rows: Any, changes: Mapping[str, object], by: Names = None, **options: Any) -> pl.DataFrame:
        """The change in the average prediction with columns set to constants or expressions, as in `"price * 1.05"`."""
        return self._ask(rows, lambda _: Scenario(self._predictor, changes), by, options)

    def _ask(self, rows: object, pose: Posed, by: Names, options: Mapping[str, object]) -> pl.DataFrame:
        return ask(self._predictor, rows, pose, read_options({**options, "by": by}, AskOptions))

    def monitor(self, rows: Any, **options: Any) -> "Monitoring":
        """How new rows, with or without the target, differ from the training rows, and what that does."""
        from leastwise.pipeline.monitor import monitor

        return Monitoring(self.fitted, *monitor(self._predictor, rows, read_options(options, RunOptions)))

    @property
    def _saved(self) -> Fitted:
        return self.fitted

    def summary(self, verbose: bool = False, color: bool = False) -> str:
        from leastwise.report.terminal import Terminal, model_summary

        return model_summary(Terminal(color, verbose), self.fitted)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        account = to_builtins(self.fitted.account)
        del account["quoted_cells"]
        return account

    def _repr_html_(self) -> str:
        from leastwise.report.notebook import Notebook
        from leastwise.report.terminal import model_summary

        return model_summary(Notebook(), self.fitted)


class Monitoring(Immutable):
    """New rows set against a model's training rows."""

    fitted: Fitted
    monitored: Monitored
    _sources: Sequence[str]

    def __init__(self, fitted: Fitted, monitored: Monitored, sources: Sequence[str] = ()) -> None:
        vars(self).update(fitted=fitted, monitored=monitored, _sources=sources)

    @property
    def verdict(self) -> dict[str, str]:
        """Whether the model can still be used: a `code` and a `message`."""
        return self.monitored.verdict.to_dict()

    @property
    def findings(self) -> list[Finding]:
        return list(self.monitored.findings)

    @property
    def columns(self) -> pl.DataFrame:
        return frame_of(self.monitored.columns, Drift).cast({"missing": pl.Float64})

    @property
    def metrics(self) -> dict[str, Scores | None]:
        return to_builtins(self.monitored.metrics)

    def report(self, path: PathLike) -> None:
        """Write one short HTML file that works offline."""
        from leastwise.report.monitoring import monitored_html

        write_page(path, self._sources, monitored_html(self.monitored, self.fitted.account))

    def summary(self, verbose: bool = False, color: bool = False) -> str:
        from leastwise.report.monitoring import monitored_summary
        from leastwise.report.terminal import Terminal

        return monitored_summary(Terminal(color, verbose), self.monitored, self.fitted.account)

    def to_dict(self) -> Scores:
        """What `--json` prints."""
        parts = ("rows", "prediction_change", "findings", "columns", "metrics", "notes")
        out = {"verdict": self.verdict, "moved_prediction": self.monitored.prediction_change}
        return out | {part: to_builtins(getattr(self.monitored, part)) for part in parts}
