"""A model with its checks, explanations and report."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from leastwise import limits
from leastwise.api.base import Immutable, frame_of, run_options
from leastwise.api.model import Model
from leastwise.errors import LeastwiseError
from leastwise.files import PathLike, write_page
from leastwise.language import _
from leastwise.model.analysis import Analyzed, Correlation, Effect, Suggestion
from leastwise.model.answers import Gain, Threshold
from leastwise.model.decisions import required
from leastwise.model.results import Finding, Selection
from leastwise.options import read_options
from leastwise.pipeline import apply
from leastwise.records import to_builtins
from leastwise.report.trust import judgement

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

# The fields of an `Analyzed` that its JSON has as they are.
_IN_JSON = (
    "importance_measure", "correlations", "effects", "suggestions", "diagnostics", "robust", "command", "misses",
    "blank_targets", "gains", "threshold",
)  # fmt: skip


class Analysis(Immutable):
    """A model with its checks, explanations and report."""

    analyzed: Analyzed
    model: Model

    _reading: dict[str, Any]

    def __init__(self, analyzed: Analyzed, sources: Sequence[str] = (), reading: dict[str, Any] | None = None) -> None:
        vars(self).update(analyzed=analyzed, model=Model(analyzed.fitted, sources), _reading=reading or {})

    def predictions(self, data: Any) -> pl.DataFrame:
        """The table with its predictions, as `out=` writes it. `data` is read with the analysis's file options."""
        return apply.beside(self.model._predictor, data, run_options(self._reading), self.model._level(None))

    @property
    def findings(self) -> list[Finding]:
        return self.model.findings

    @property
    def verdict(self) -> dict[str, str]:
        """Whether to rely on the model: a `code` and a `message`."""
        return judgement(self.analyzed).to_dict()

    @cached_property
    def straight(self) -> Model:
        """The straight-line model, which is `model` too unless curves were adopted."""
        return Model(self.analyzed.straight, self.model._sources) if self.analyzed.straight else self.model

    @property
    def correlations(self) -> pl.DataFrame:
        return frame_of(self.analyzed.correlations, Correlation)

    @property
    def selection(self) -> Selection | None:
        """The straight model's simplification, unless the curved model has one of its own."""
        return self.analyzed.fitted.account.selection or self.straight.fitted.account.selection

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
        return frame_of(required(self.analyzed.decisions).gains(), Gain)

    def best_threshold(self, false_positive: float = 1.0, false_negative: float = 1.0) -> Threshold:
        """The threshold at which the two kinds of error, at these costs, cost least out of fold."""
        read_options({"costs": [false_positive, false_negative]})
        return required(self.analyzed.decisions).threshold(float(false_positive), float(false_negative))

    def out_of_fold(self) -> pl.DataFrame:
        """Each training row's prediction by the folds that lacked it."""
        if self.analyzed.out_of_fold is None:
            problem = _(
                "Out-of-fold predictions are kept for at most {limit} training rows.",
                limit=f"{limits.OUT_OF_FOLD_ROWS:,}",
            )
            raise LeastwiseError(problem, _("Train on fewer, with --train-rows or --where."))
        return self.analyzed.out_of_fold.clone()

    @cached_property
    def figures(self) -> "dict[str, Figure]":
        """The report's plotly figures, by name."""
        from leastwise.report.charts.figures import plotly_figures

        return plotly_figures(self.analyzed)

    def report(self, path: PathLike) -> None:
        """Write one HTML file that works offline."""
        from leastwise.report.html import report_html

        write_page(path, self.model._sources, report_html(self.analyzed))

    def summary(self, verbose: bool = False, color: bool = False) -> str:
        from leastwise.report.terminal import Terminal, analysis_summary

        return analysis_summary(Terminal(color, verbose), self.analyzed)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        analyzed = self.analyzed
        out = self.model.to_dict()
        out["verdict"] = self.verdict
        out["selection"] = to_builtins(self.selection)
        for term in out["terms"]:
            term["importance"] = analyzed.importance[term["term"]]
        out["notes"] += analyzed.notes
        out["equation"] = self.model.equation
        straight = self.straight.fitted.account
        out["straight"] = {
            p: to_builtins(getattr(straight, p)) for p in ("coefficients", "terms", "metrics", "findings")
        }
        return out | {part: to_builtins(getattr(analyzed, part)) for part in _IN_JSON}

    def _repr_html_(self) -> str:
        from leastwise.report.notebook import Notebook
        from leastwise.report.terminal import analysis_summary

        return analysis_summary(Notebook(), self.analyzed)
