"""The Python interface. `Model` and `Analysis` hold records, and delegate all work."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any

import msgspec
import numpy as np
import polars as pl

from leastwise import store
from leastwise.errors import LeastwiseError
from leastwise.files import refuse_overwrite, replacing, require_page
from leastwise.model.analysis import Analyzed, Correlation, Effect, Suggestion
from leastwise.model.fitted import Fitted
from leastwise.model.predict import Predictor
from leastwise.model.results import Coefficient, Finding, Selection, TermTest
from leastwise.options import Options, RunOptions, read_options
from leastwise.pipeline import apply
from leastwise.pipeline import fit as fitting
from leastwise.records import to_builtins

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Path = str | os.PathLike[str]


def fit(data: Any, y: Any = None, **options: Any) -> "Model":
    """Fit a model to a file, a glob, a frame, or arrays `X` and `y`.

    Name the column to explain with `target=`, or give `formula=`. The options are the command's, with `_` for `-`.
    """
    return Model(*fitting.fit(*_arguments(data, y, options)))


def analyze(data: Any, y: Any = None, **options: Any) -> "Analysis":
    """As `fit`, and also cross-validate, simplify, check and explain the model."""
    from leastwise.pipeline import analyze as analyzing

    return Analysis(*analyzing.analyze(*_arguments(data, y, options)))


def load(path: Path) -> "Model":
    """Open a model that `Model.save` or `--save` wrote."""
    return Model(store.load(path))


def _arguments(data: Any, y: Any, options: dict[str, Any]) -> tuple[object, Options]:
    if isinstance(y, str):
        raise LeastwiseError("The second argument is the values of y, not a name.", "Write target=... or formula=... .")
    return data if y is None else (data, y), read_options(options)


def _frame(records: Sequence[msgspec.Struct], kind: type[msgspec.Struct]) -> pl.DataFrame:
    types = {str: pl.String, str | None: pl.String, int: pl.Int64, float | None: pl.Float64}
    schema = {field.name: types.get(field.type, pl.String) for field in msgspec.structs.fields(kind)}
    return pl.DataFrame([msgspec.structs.astuple(record) for record in records], schema, orient="row")


class _Immutable(ABC):
    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A {type(self).__name__} cannot be changed.")

    @abstractmethod
    def summary(self) -> str: ...

    def __repr__(self) -> str:
        return self.summary()


class Model(_Immutable):
    """A fitted model. It holds no rows, and predicts from raw ones."""

    fitted: Fitted
    _sources: Sequence[str]

    def __init__(self, fitted: Fitted, sources: Sequence[str] = ()) -> None:
        vars(self).update(fitted=fitted, _sources=sources)

    def __reduce__(self) -> tuple[object, ...]:
        return Model, (self.fitted, self._sources)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.fitted)

    @property
    def coefficients(self) -> pl.DataFrame:
        return _frame(self.fitted.account.coefficients, Coefficient)

    @property
    def terms(self) -> pl.DataFrame:
        return _frame(self.fitted.account.terms, TermTest)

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

    def predict(self, rows: Any, level: float | None = None, **options: Any) -> pl.DataFrame:
        """One row for each input row: `prediction`, its intervals at `level`, and a `note` where one is due."""
        return apply.predict(
            self._predictor, rows, read_options(options, RunOptions), self._level(level), explain=False
        )

    def explain(self, rows: Any, level: float | None = None, **options: Any) -> pl.DataFrame:
        """As `predict`, with a `baseline` and a `contribution:TERM` that sum to the prediction on the model's scale."""
        return apply.predict(self._predictor, rows, read_options(options, RunOptions), self._level(level), explain=True)

    def predict_to(
        self, rows: Any, out: Path | IO[bytes], explain: bool = False, level: float | None = None, **options: Any
    ) -> int:
        """Stream the input's columns and the predictions to a file, and return how many rows were written."""
        return apply.predict_to(
            self._predictor, rows, out, read_options(options, RunOptions), self._level(level), explain=explain
        )

    def evaluate(self, rows: Any, **options: Any) -> dict[str, Any]:
        """Scores on rows that have the target, shaped like `metrics["test"]`."""
        return apply.evaluate(self._predictor, rows, read_options(options, RunOptions))

    def save(self, path: Path) -> None:
        refuse_overwrite(path, self._sources)
        store.save(self.fitted, path)

    def to_sql(self, table: str, dialect: str = "duckdb", *, explain: bool = False) -> str:
        """One SELECT of the table's columns and the predictions, and with `explain` each term's contribution."""
        from leastwise import export

        return export.to_sql(self.fitted, table, dialect, explain=explain)

    def export(self, path: Path, table: str = "data", dialect: str = "duckdb", *, explain: bool = False) -> None:
        """Write the query of `to_sql` to a `.sql` file, or a workbook that calculates to an `.xlsx` file."""
        from leastwise import export

        refuse_overwrite(path, self._sources)
        export.write(self.fitted, path, table, dialect, explain=explain)

    def summary(self, verbose: bool = False, color: bool = False) -> str:
        from leastwise.render.terminal import model_text

        return model_text(self.fitted.account, verbose, color)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return to_builtins(self.fitted.account)

    def _level(self, level: float | None) -> float:
        return self.fitted.account.inference.level if level is None else read_options({"level": level}).level

    def _repr_html_(self) -> str:
        from leastwise.render.notebook import model_html

        return model_html(self.fitted.account)


class Analysis(_Immutable):
    """A model with its checks, explanations and report."""

    analyzed: Analyzed
    model: Model

    def __init__(self, analyzed: Analyzed, sources: Sequence[str] = ()) -> None:
        vars(self).update(analyzed=analyzed, model=Model(analyzed.fitted, sources))

    @property
    def findings(self) -> list[Finding]:
        return self.model.findings

    @property
    def correlations(self) -> pl.DataFrame:
        return _frame(self.analyzed.correlations, Correlation)

    @property
    def selection(self) -> Selection | None:
        return self.analyzed.fitted.account.selection

    @property
    def importance(self) -> dict[str, float]:
        return dict(self.analyzed.importance)

    @property
    def effects(self) -> list[Effect]:
        return list(self.analyzed.effects)

    @property
    def suggestions(self) -> list[Suggestion]:
        return list(self.analyzed.suggestions)

    @cached_property
    def figures(self) -> "dict[str, Figure]":
        """The report's plotly figures, by name."""
        from leastwise.render.figures import plotly_figures

        return plotly_figures(self.analyzed)

    def report(self, path: Path) -> None:
        """Write one HTML file that works offline."""
        from leastwise.render.report import report_html

        refuse_overwrite(path, self.model._sources)
        require_page(path)
        with replacing(path) as scratch:
            scratch.write_text(report_html(self.analyzed), "utf-8")

    def summary(self, verbose: bool = False, color: bool = False) -> str:
        from leastwise.render.terminal import analysis_text

        return analysis_text(self.analyzed, verbose, color)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        analyzed, out = self.analyzed, self.model.to_dict()
        for term in out["terms"]:
            term["importance"] = analyzed.importance[term["term"]]
        out["notes"] += analyzed.notes
        parts = ("importance_measure", "correlations", "effects", "suggestions", "diagnostics", "robust", "command")
        return out | {part: to_builtins(getattr(analyzed, part)) for part in parts}

    def _repr_html_(self) -> str:
        from leastwise.render.notebook import analysis_html

        return analysis_html(self.analyzed)
