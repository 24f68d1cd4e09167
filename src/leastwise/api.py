"""The Python interface. `Model` and `Analysis` hold records, and delegate all work."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import IO, TYPE_CHECKING, Any, NoReturn, overload

import msgspec
import numpy as np
import polars as pl

from leastwise import limits, store
from leastwise.clean.recipe import Label
from leastwise.core.scores import Scores
from leastwise.errors import LeastwiseError
from leastwise.explain.groups import Fits
from leastwise.files import refuse_overwrite, replacing, require_page
from leastwise.model.absorbed import absorbed_effects
from leastwise.model.analysis import Analyzed, Correlation, Effect, Suggestion
from leastwise.model.answers import Difference, Gain, Test, Threshold
from leastwise.model.decisions import required
from leastwise.model.fitted import Fitted
from leastwise.model.groups import Grouped, GroupPredictor
from leastwise.model.monitoring import Drift, Monitored
from leastwise.model.predict import Predictor
from leastwise.model.results import Coefficient, Finding, Selection, TermTest
from leastwise.model.shapes import Point, Shapes
from leastwise.options import AskOptions, Options, RunOptions, TableOptions, read_options
from leastwise.pipeline import apply
from leastwise.pipeline import fit as fitting
from leastwise.pipeline.ask import Posed, ask
from leastwise.pipeline.groups import fit_groups
from leastwise.questions import hypotheses
from leastwise.questions.figures import Means, Scenario, Slopes
from leastwise.questions.residuals import COLUMNS as DIAGNOSTICS
from leastwise.questions.residuals import Diagnosing
from leastwise.records import to_builtins

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from leastwise.render.paper.table import ModelTable

Names = str | Sequence[str] | None
Path = str | os.PathLike[str]


@overload
def fit(*given: Any, by: str, **options: Any) -> "Models": ...
@overload
def fit(*given: Any, **options: Any) -> "Model": ...
def fit(*given: Any, **options: Any) -> "Model | Models":
    """Fit a model: `fit(data, target="y")`, `fit("y ~ x", data)` or `fit(X, y)`.

    The data is a file, a glob or a frame. The options are the command's, with `_` for `-`.
    """
    source, checked = _arguments(given, options)
    if checked.costs:
        raise LeastwiseError("--costs needs out-of-fold predictions.", "Use analyze, which makes them.")
    return Model(*fitting.fit(source, checked)) if checked.by is None else Models(*fit_groups(source, checked))


def analyze(*given: Any, **options: Any) -> "Analysis":
    """As `fit`, and also cross-validate, simplify, check and explain the model."""
    from leastwise.pipeline import analyze as analyzing

    if options.get("by") is not None:
        hint = "Compare the groups with fit --by, analyze one with --where, or let terms interact with the group."
        raise LeastwiseError("An analysis is of one model, so analyze takes no --by.", hint)
    return Analysis(*analyzing.analyze(*_arguments(given, options)))


def load(path: Path) -> "Model | Models":
    """Open what `save` or `--save` wrote."""
    saved = store.load(path)
    return Model(saved) if isinstance(saved, Fitted) else Models(Fits(saved.comparison, list(saved.models)))


def table(models: Any, **options: Any) -> "ModelTable":
    """Models side by side, for a paper. They come as a list, or as a mapping from each one's heading.

    The options are `title`, `names` for the headings, `digits`, `stars`, `omit` (terms) and `labels` (new names).
    """
    from leastwise.render.paper.table import ModelTable

    models = [models] if isinstance(models, Model | Analysis | str | os.PathLike) else models
    given = list(models.values() if isinstance(models, Mapping) else models)
    opened = [load(m) if isinstance(m, str | os.PathLike) else m.model if isinstance(m, Analysis) else m for m in given]
    if len(opened) == 1 and isinstance(opened[0], Models):
        models, opened = opened[0], list(opened[0].values())
    if not opened or not all(isinstance(model, Model) for model in opened):
        raise LeastwiseError("A table needs models, or the files that they were saved in.", "Write lw.table([a, b]).")
    headings = list(map(str, models)) if isinstance(models, Mapping) else []
    sources = [*(m for m in given if isinstance(m, str | os.PathLike)), *(s for m in opened for s in m._sources)]
    return ModelTable(
        [model.fitted.account for model in opened],
        read_options(options | {"names": options.get("names") or headings}, TableOptions),
        sources,
    )


def _running(options: Mapping[str, object]) -> RunOptions:
    return read_options(options, RunOptions)


def _arguments(given: Sequence[object], options: dict[str, object]) -> tuple[object, Options]:
    """`given` is the data and y, either of which may be a keyword instead, after a formula if there is one."""
    values = [*given, *(options.pop(name) for name in ("data", "y") if name in options)]
    if len(values) > 1 and isinstance(values[0], str) and "~" in values[0] and values[1] is not None:
        if options.get("formula") is not None:
            raise LeastwiseError("The formula is given twice.", 'Write lw.fit("y ~ x", data).')
        options["formula"] = values.pop(0)
    if len(values) not in (1, 2):
        raise LeastwiseError("Give the data, or X and y, and the rest as keywords.", 'Write lw.fit(data, target="y").')
    data, y = [*values, None][:2]
    if isinstance(y, str):
        raise LeastwiseError("The second argument is the values of y, not a name.", "Write target=... or formula=... .")
    return data if y is None else (data, y), read_options(options)


def _frame(records: Sequence[msgspec.Struct], kind: type[msgspec.Struct]) -> pl.DataFrame:
    types = {
        str: pl.String,
        str | None: pl.String,
        int: pl.Int64,
        int | None: pl.Int64,
        float: pl.Float64,
        float | None: pl.Float64,
    }
    schema = {field.encode_name: types.get(field.type, pl.String) for field in msgspec.structs.fields(kind)}
    return pl.DataFrame([msgspec.structs.astuple(record) for record in records], schema, orient="row")


class _Immutable(ABC):
    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A {type(self).__name__} cannot be changed.")

    @abstractmethod
    def summary(self) -> str: ...

    def __repr__(self) -> str:
        return self.summary()


class _Predicting(_Immutable):
    """What one model and models by group can both do with rows."""

    _sources: Sequence[str]

    @abstractmethod
    def _made(self, make: Callable[[Fitted], Predictor]) -> Predictor: ...

    @cached_property
    def _predictor(self) -> Predictor:
        return self._made(Predictor)

    def predict(self, rows: Any, level: float | None = None, **options: Any) -> pl.DataFrame:
        """One row for each input row: `prediction`, its intervals at `level`, and a `note` where one is due."""
        return apply.predict(self._calling(options), rows, _running(options), self._level(level), explain=False)

    def explain(self, rows: Any, level: float | None = None, **options: Any) -> pl.DataFrame:
        """As `predict`, with a `baseline` and a `contribution:TERM` that sum to the prediction on the model's scale."""
        return apply.predict(self._calling(options), rows, _running(options), self._level(level), explain=True)

    def predict_to(
        self, rows: Any, out: Path | IO[bytes], explain: bool = False, level: float | None = None, **options: Any
    ) -> int:
        """Stream the input's columns and the predictions to a file, and return how many rows were written."""
        predictor = self._calling(options)
        return apply.predict_to(predictor, rows, out, _running(options), self._level(level), explain=explain)

    def residuals(self, rows: Any, **options: Any) -> pl.DataFrame:
        """For each row: `fitted`, `residual`, `standardized`, `leverage` and `cooks_distance`, on the model's scale."""
        return self.predict(rows, residuals=True, **options).select(*DIAGNOSTICS, "note")

    def _calling(self, options: dict[str, object]) -> Predictor:
        """The predictor for the `threshold` and `residuals` among these options, which are taken out of them."""
        threshold, kind = options.pop("threshold", None), Diagnosing if options.pop("residuals", None) else Predictor
        if threshold is None:
            return self._predictor if kind is Predictor else self._made(kind)
        return self._made(lambda fitted: kind(fitted.at_threshold(read_options({"threshold": threshold}).threshold)))

    def _level(self, level: float | None) -> float:
        return self._predictor.fitted.account.inference.level if level is None else read_options({"level": level}).level

    @property
    @abstractmethod
    def _whole(self) -> Fitted | Grouped: ...

    def save(self, path: Path) -> None:
        refuse_overwrite(path, self._sources)
        store.save(self._whole, path)

    def to_sql(self, table: str, dialect: str = "duckdb", *, explain: bool = False) -> str:
        """One SELECT of the table's columns and the predictions, and with `explain` each term's contribution."""
        from leastwise import export

        return export.to_sql(self._whole, table, dialect, explain=explain)

    def export(self, path: Path, table: str = "data", dialect: str = "duckdb", *, explain: bool = False) -> None:
        """Write the query of `to_sql` to a `.sql` file, or a workbook that calculates to an `.xlsx` file."""
        from leastwise import export

        refuse_overwrite(path, self._sources)
        export.write(self._whole, path, table, dialect, explain=explain)


class Model(_Predicting):
    """A fitted model. It holds no rows, and predicts from raw ones."""

    fitted: Fitted

    def __init__(self, fitted: Fitted, sources: Sequence[str] = ()) -> None:
        vars(self).update(fitted=fitted, _sources=sources)

    def __reduce__(self) -> tuple[object, ...]:
        return Model, (self.fitted, self._sources)

    def _made(self, make: Callable[[Fitted], Predictor]) -> Predictor:
        return make(self.fitted)

    @property
    def coefficients(self) -> pl.DataFrame:
        return _frame(self.fitted.account.coefficients, Coefficient)

    @property
    def terms(self) -> pl.DataFrame:
        return _frame(self.fitted.account.terms, TermTest)

    @property
    def shape(self) -> str:
        """`straight` or `curved`."""
        return self.fitted.design.shape

    @property
    def link(self) -> str:
        """The function of the target's mean that the terms add up to."""
        return self.fitted.family.link

    @property
    def shapes(self) -> pl.DataFrame:
        """A curved model's effect at every knot, level and cell, on the link's scale. A straight model has no rows."""
        return _frame(list(Shapes(self.fitted).table()) if self.shape == "curved" else [], Point)

    @property
    def absorbed(self) -> pl.DataFrame:
        """Each absorbed level's effect, on the link's scale. Those of the first set hold the intercept."""
        return absorbed_effects(self.fitted)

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

    def evaluate(self, rows: Any, **options: Any) -> Scores:
        """Scores on rows that have the target, shaped like `metrics["test"]`."""
        return apply.evaluate(self._calling(options), rows, _running(options))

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
        column: str,
        by: Names = None,
        pairs: bool = False,
        at: Sequence[object] | None = None,
        **options: Any,
    ) -> pl.DataFrame:
        """The average prediction with every row set to each level, or to each value `at`; or the differences."""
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
    def _whole(self) -> Fitted:
        return self.fitted

    def summary(self, verbose: bool = False, color: bool = False) -> str:
        from leastwise.render.terminal import model_text

        return model_text(self.fitted.account, verbose, color)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return to_builtins(self.fitted.account)

    def _repr_html_(self) -> str:
        from leastwise.render.notebook import model_html

        return model_html(self.fitted.account)


class Models(_Predicting, Mapping[Label, Model]):
    """A model for each group, by its level. It predicts each row by its own group's model."""

    _fits: Fits

    def __init__(self, fits: Fits, sources: Sequence[str] = ()) -> None:
        vars(self).update(_fits=fits, _sources=sources)

    def __reduce__(self) -> tuple[object, ...]:
        return Models, (Fits(self._fits.comparison, self._fits.all()), self._sources)

    def __len__(self) -> int:
        return len(self._fits.models)

    def __iter__(self) -> Iterator[Label]:
        return iter(self._fits.comparison.values)

    def __getitem__(self, level: object) -> Model:
        return Model(self._fits.model(self._fits.place(level)), self._sources)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or name not in {*vars(Model), "fitted"}:
            raise AttributeError(name)
        problem = f"This holds a model for each group, and {name} needs one model."
        raise _NeedsOne(problem, "Choose one, as in models[level], or fit that group alone with --where.")

    def _made(self, make: Callable[[Fitted], Predictor]) -> Predictor:
        comparison = self._fits.comparison
        return GroupPredictor(comparison.division, make(comparison.pooled), list(map(make, self._fits.all())))

    @property
    def pooled(self) -> Model:
        """One model of all groups' rows. The columns were chosen for it, and it has the findings about them."""
        return Model(self._fits.comparison.pooled, self._sources)

    @property
    def coefficients(self) -> pl.DataFrame:
        """All groups' coefficients, after a column of their levels."""
        return self._fits.table(lambda fitted: _frame(fitted.account.coefficients, Coefficient))

    @property
    def differences(self) -> pl.DataFrame:
        """The tests that the groups share all coefficients, and each term's."""
        return _frame(self._fits.comparison.differences, Difference)

    @property
    def skipped(self) -> dict[str, str]:
        """The groups that could not be fitted, with the reason."""
        return dict(self._fits.comparison.skipped)

    @property
    def _whole(self) -> Grouped:
        return Grouped(self._fits.comparison, self._fits.all())

    def summary(self, verbose: bool = False, color: bool = False) -> str:
        from leastwise.render.groups import groups_text

        return groups_text(self._fits, lambda: self.coefficients, verbose=verbose)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        comparison = self._fits.comparison
        groups = [{"level": level, **model.to_dict()} for level, model in self.items()]
        rest = {"differences": to_builtins(comparison.differences), "skipped": self.skipped}
        return {"by": comparison.division.column, "groups": groups, **rest, "pooled": self.pooled.to_dict()}


class _NeedsOne(LeastwiseError, AttributeError):
    """A message for the user, which `hasattr` can take too."""


class Monitoring(_Immutable):
    """New rows set against a model's training rows."""

    fitted: Fitted
    monitored: Monitored
    _sources: Sequence[str]

    def __init__(self, fitted: Fitted, monitored: Monitored, sources: Sequence[str] = ()) -> None:
        vars(self).update(fitted=fitted, monitored=monitored, _sources=sources)

    @property
    def findings(self) -> list[Finding]:
        return list(self.monitored.findings)

    @property
    def columns(self) -> pl.DataFrame:
        return _frame(self.monitored.columns, Drift).cast({"missing": pl.Float64})

    @property
    def metrics(self) -> dict[str, Scores | None]:
        return to_builtins(self.monitored.metrics)

    def report(self, path: Path) -> None:
        """Write one short HTML file that works offline."""
        from leastwise.render.monitoring import monitored_html

        require_page(path)
        refuse_overwrite(path, self._sources)
        with replacing(path) as scratch:
            scratch.write_text(monitored_html(self.monitored, self.fitted.account), "utf-8")

    def summary(self, verbose: bool = False, color: bool = False) -> str:
        from leastwise.render.monitoring import monitored_text

        return monitored_text(self.monitored, self.fitted.account, verbose=verbose, color=color)

    def to_dict(self) -> Scores:
        """What `--json` prints."""
        parts = ("rows", "moved_prediction", "findings", "columns", "metrics", "notes")
        return {part: to_builtins(getattr(self.monitored, part)) for part in parts}


class Analysis(_Immutable):
    """A model with its checks, explanations and report."""

    analyzed: Analyzed
    model: Model

    def __init__(self, analyzed: Analyzed, sources: Sequence[str] = ()) -> None:
        vars(self).update(analyzed=analyzed, model=Model(analyzed.fitted, sources))

    @property
    def findings(self) -> list[Finding]:
        return self.model.findings

    @cached_property
    def straight(self) -> Model:
        """The straight-line model, which is `model` too unless curves were adopted."""
        return Model(self.analyzed.straight, self.model._sources) if self.analyzed.straight else self.model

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

    @property
    def misses(self) -> pl.DataFrame:
        """The ten training rows that the model misses most."""
        return pl.DataFrame(to_builtins(self.analyzed.misses), strict=False)

    @property
    def gains(self) -> pl.DataFrame:
        """Gains and lift for each tenth of the rows, by falling out-of-fold probability."""
        return _frame(required(self.analyzed.decisions).gains(), Gain)

    def best_threshold(self, false_positive: float = 1.0, false_negative: float = 1.0) -> Threshold:
        """The threshold at which the two kinds of error, at these costs, cost least out of fold."""
        read_options({"costs": [false_positive, false_negative]})
        return required(self.analyzed.decisions).threshold(float(false_positive), float(false_negative))

    def out_of_fold(self) -> pl.DataFrame:
        """Each training row's prediction by the folds that lacked it."""
        if self.analyzed.out_of_fold is None:
            problem = f"Out-of-fold predictions are kept for at most {limits.OUT_OF_FOLD_ROWS:,} training rows."
            raise LeastwiseError(problem, "Train on fewer, with --train-rows or --where.")
        return self.analyzed.out_of_fold.clone()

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
        straight = self.straight.fitted.account
        out["straight"] = {
            p: to_builtins(getattr(straight, p)) for p in ("coefficients", "terms", "metrics", "findings")
        }
        parts: tuple[str, ...] = (
            "importance_measure",
            "correlations",
            "effects",
            "suggestions",
            "diagnostics",
            "robust",
            "command",
        )
        parts += ("misses", "gains", "threshold")
        return out | {part: to_builtins(getattr(analyzed, part)) for part in parts}

    def _repr_html_(self) -> str:
        from leastwise.render.notebook import analysis_html

        return analysis_html(self.analyzed)
