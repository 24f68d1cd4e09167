"""What the objects that users hold have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from numbers import Integral
from typing import IO, Any

import msgspec
import polars as pl
from msgspec.structs import astuple, fields

from leastwise import store
from leastwise.errors import LeastwiseError
from leastwise.files import PathLike, refuse_overwrite
from leastwise.inference.reasons import Reasoning
from leastwise.inference.residuals import COLUMNS as DIAGNOSTICS
from leastwise.inference.residuals import Diagnosing
from leastwise.io.write import writing
from leastwise.language import KeepsLanguage, _
from leastwise.model.fitted import Fitted
from leastwise.model.groups import Grouped
from leastwise.model.predict import Predictor
from leastwise.options import RunOptions, read_options
from leastwise.pipeline import apply

Names = str | Sequence[str] | None


def run_options(options: Mapping[str, object]) -> RunOptions:
    return read_options(options, RunOptions)


def frame_of(records: Sequence[msgspec.Struct], kind: type[msgspec.Struct]) -> pl.DataFrame:
    """A row for each record of this kind, with a column for each field even if there is no record."""
    types = {int: pl.Int64, int | None: pl.Int64, float: pl.Float64, float | None: pl.Float64}
    schema = {field.encode_name: types.get(field.type, pl.String) for field in fields(kind)}
    return pl.DataFrame([astuple(record) for record in records], schema, orient="row")


class Immutable(KeepsLanguage, ABC):
    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A {type(self).__name__} cannot be changed.")

    @abstractmethod
    def summary(self) -> str: ...

    def __repr__(self) -> str:
        return self.summary()


class Predicting(Immutable):
    """What one model and models by group can both do with rows."""

    _sources: Sequence[str]

    @abstractmethod
    def _predictor_from(self, make: Callable[[Fitted], Predictor]) -> Predictor:
        """A predictor for all rows, in which `make` gives that of each fitted model."""

    @cached_property
    def _predictor(self) -> Predictor:
        return self._predictor_from(Predictor)

    def predict(self, rows: Any, level: float | None = None, **options: Any) -> pl.DataFrame:
        """One row for each input row: `prediction`, its intervals at `level`, and a `note` where one is due."""
        return apply.predict(
            self._predictor_for(options), rows, run_options(options), self._level(level), explain=False
        )

    def explain(self, rows: Any, level: float | None = None, **options: Any) -> pl.DataFrame:
        """As `predict`, with a `baseline` and a `contribution:TERM` that sum to the prediction on the model's scale."""
        return apply.predict(self._predictor_for(options), rows, run_options(options), self._level(level), explain=True)

    def predict_to(
        self, rows: Any, out: PathLike | IO[bytes], explain: bool = False, level: float | None = None, **options: Any
    ) -> int:
        """Stream the input's columns and the predictions to a file, and return how many rows were written."""
        predictor = self._predictor_for(options)
        return apply.predict_to(predictor, rows, out, run_options(options), self._level(level), explain=explain)

    def reasons(self, rows: Any, top: int = 4, **options: Any) -> pl.DataFrame:
        """Each `row`'s `top` reasons by `rank`, and a line for all others: the `columns`, their `value` and `change`.

        A row's changes lead from the training rows' average prediction to its own. Rows count from 0.
        """
        return pl.concat(self._reasons(rows, top, options)).drop("prediction")

    def reasons_to(self, rows: Any, out: PathLike | IO[bytes], top: int = 4, **options: Any) -> int:
        """Stream the lines of `reasons` to a file, each with its row's `prediction`, and return how many there were."""
        if isinstance(out, str | os.PathLike):
            refuse_overwrite(out, [str(rows)] if isinstance(rows, str | os.PathLike) else [])
        lines = 0
        with writing(out) if isinstance(out, str | os.PathLike) else writing(None, out) as write:
            for frame in self._reasons(rows, top, options):
                write(frame)
                lines += frame.height
        return lines

    def _reasons(self, rows: object, top: int, options: dict[str, Any]) -> Iterator[pl.DataFrame]:
        if not isinstance(top, Integral) or top < 1:
            raise LeastwiseError(
                _("A row needs 1 or more reasons, not {top}.", top=repr(top)), _("Write --reasons 4 or top=4.")
            )
        return apply.reasons(self._predictor_from(partial(Reasoning, top=top)), rows, run_options(options))

    def residuals(self, rows: Any, **options: Any) -> pl.DataFrame:
        """For each row: `fitted`, `residual`, `standardized`, `leverage` and `cooks_distance`, on the model's scale."""
        return self.predict(rows, residuals=True, **options).select(*DIAGNOSTICS, "note")

    def _predictor_for(self, options: dict[str, object]) -> Predictor:
        """The predictor for the `threshold` and `residuals` among these options, which are taken out of them."""
        threshold = options.pop("threshold", None)
        kind = Diagnosing if options.pop("residuals", None) else Predictor
        if threshold is None:
            return self._predictor if kind is Predictor else self._predictor_from(kind)
        return self._predictor_from(
            lambda fitted: kind(fitted.at_threshold(read_options({"threshold": threshold}).threshold))
        )

    def _level(self, level: float | None) -> float:
        return self._predictor.fitted.account.inference.level if level is None else read_options({"level": level}).level

    @property
    @abstractmethod
    def _saved(self) -> Fitted | Grouped: ...

    def save(self, path: PathLike) -> None:
        refuse_overwrite(path, self._sources)
        store.save(self._saved, path)

    def to_sql(self, table: str, dialect: str = "duckdb", *, explain: bool = False) -> str:
        """One SELECT of the table's columns and the predictions, and with `explain` each term's contribution."""
        from leastwise import export

        return export.to_sql(self._saved, table, dialect, explain=explain)

    def export(self, path: PathLike, table: str = "data", dialect: str = "duckdb", *, explain: bool = False) -> None:
        """Write the query of `to_sql` to a `.sql` file, or a workbook that calculates to an `.xlsx` file."""
        from leastwise import export

        refuse_overwrite(path, self._sources)
        export.write(self._saved, path, table, dialect, explain=explain)
