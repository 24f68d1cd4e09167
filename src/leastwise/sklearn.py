"""scikit-learn estimators that take raw frames: text, dates and gaps need no encoder or imputer before them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from leastwise import api
from leastwise.errors import LeastwiseError
from leastwise.io.frames.memory import from_memory
from leastwise.language import _
from leastwise.terms.design import INTERCEPT

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import Tags
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        check_array,
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise ImportError('leastwise.sklearn needs scikit-learn. Run: pip install "leastwise[sklearn]"') from error

# Whatever scikit-learn or leastwise takes as X.
Features = Any
Columns = dict[str, pl.Series | np.ndarray]


@dataclass(repr=False, eq=False, kw_only=True)
class _Estimator(BaseEstimator):
    """The parameters are the options of `leastwise.fit`, and None leaves one at its default."""

    formula: str | None = None
    features: object = None
    drop: object = None
    keep: object = None
    categorical: object = None
    map: object = None
    special: object = None
    reference: object = None
    na: object = None
    spellings: object = None
    missing: str = "auto"
    decimal: str | None = None
    date_format: str | None = None
    penalty: str | None = None
    strength: float | None = None
    l1_ratio: float = 0.5
    select: bool = False
    shape: str | None = None
    interactions: object = None
    increasing: object = None
    decreasing: object = None
    random: object = None
    max_vif: float | None = None
    alpha: float = 0.05
    criterion: str = "p"
    se: str | None = None
    cluster: str | None = None
    level: float = 0.95
    folds: int = 5
    seed: int = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit(
        self, X: Features, y: ArrayLike, values: np.ndarray, sample_weight: ArrayLike | None, **fixed: object
    ) -> tuple[np.ndarray, np.ndarray]:
        """Set `model_`, and return the coefficients and the intercept of each class that has its own."""
        columns = self._columns(X, reset=True)
        self._names = list(columns)
        name = getattr(y, "name", None)
        target = _add(columns, (isinstance(name, str) and name.strip()) or "y", values)
        weights = None if sample_weight is None else _add(columns, "sample_weight", _weights(sample_weight, values))
        self.model_ = api.fit(columns, target=target, weights=weights, **self.get_params() | fixed)
        self.coef_names_ = np.array(self._names, object)
        lines: dict[str | None, dict[str, float]] = {}
        for each in self.model_.fitted.account.coefficients:
            lines.setdefault(each.class_, {})[each.name] = each.estimate or 0.0
        slopes = [_by_column(self.model_, theta, self._names) for theta in lines.values()]
        return np.array(slopes), np.array([theta.get(INTERCEPT, 0.0) for theta in lines.values()])

    def _columns(self, X: Features, *, reset: bool) -> Columns:
        if not hasattr(X, "columns"):
            X = check_array(X, dtype=None, ensure_all_finite="allow-nan", ensure_min_samples=1 + reset, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return dict(from_memory(X).columns)

    def _rows(self, X: Features) -> Columns:
        """Columns match by position, once scikit-learn has checked any names."""
        check_is_fitted(self, "model_")
        return dict(zip(self._names, self._columns(X, reset=False).values()))


@dataclass(repr=False, eq=False, kw_only=True)
class Regressor(RegressorMixin, _Estimator):
    """Regression of a number by `leastwise.fit`, whose options are the parameters.

    A formula calls the target by `y`'s name, or else `y`, and an array's columns `x1`, `x2`, ... After `fit`, `model_`
    is the `leastwise.Model`. `coef_` has one value for each column of X, which `coef_names_` names: a number's slope,
    the gap between a category's highest and lowest level, and 0 for a column that is left out or not estimable.
    The `exposure` and the `trials` are columns of X. With `trials`, it predicts a count or a share, as y is.
    """

    family: str = "auto"
    exposure: str | None = None
    trials: str | None = None
    power: float | None = None
    quantile: float | None = None

    def fit(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        is_implied = self.exposure or self.trials or self.power or self.quantile
        family = self.family if is_implied else self.family.replace("auto", "linear")
        coef, intercept = self._fit(X, y, _target(self, y), sample_weight, family=family)
        self.coef_ = coef[0]
        self.intercept_ = float(intercept[0])
        return self

    def predict(self, X: Features) -> np.ndarray:
        """NaN for a row that the model's options leave without a prediction."""
        rows = self._rows(X)
        # A target of 0s and 1s is a number here, though the model predicts its labels.
        target = self.model_.fitted.recipe.target
        if target.trials:
            chances = self.model_.predict(rows)["probability"].to_numpy(writable=True)
            names = target.trials.readings.keys() & rows.keys() if target.computed else ()
            return chances * np.prod([np.asarray(rows[name], float) for name in names], axis=0)
        if target.classes:
            return _linear(self.model_, rows)
        return self.model_.predict(rows)["prediction"].to_numpy(writable=True)


@dataclass(repr=False, eq=False, kw_only=True)
class Classifier(ClassifierMixin, _Estimator):
    """Logistic or multinomial regression, with parameters and attributes as for `Regressor`.

    With two classes the coefficients are for `classes_[1]`, which is predicted where its probability reaches
    `threshold`. With more, each class has a line of them, which is 0 for the first. The `family` may also be
    `probit`, or `ordinal`, which takes the classes in their sorted order and has one line.
    """

    family: str = "auto"
    threshold: float = 0.5

    def fit(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        values = _target(self, y)
        check_classification_targets(values)
        classes = np.unique(values if sample_weight is None else values[_weights(sample_weight, values) != 0])
        if len(classes) == 1:
            raise LeastwiseError(_("A classifier needs two classes or more."), _("y has one class."))
        if len(classes) == 2:
            coef, intercept = self._fit(
                X, y, values, sample_weight, family=self.family.replace("auto", "logistic"), positive=classes[1]
            )
        else:
            codes = np.minimum(classes.searchsorted(values), len(classes) - 1)
            coef, intercept = self._fit(X, y, codes, sample_weight, family=self.family.replace("auto", "multinomial"))
        first = int(len(coef) > 1)
        self.classes_ = classes
        self.coef_ = np.pad(coef, ((first, 0), (0, 0)))
        self.intercept_ = np.pad(intercept, (first, 0))
        return self

    def decision_function(self, X: Features) -> np.ndarray:
        """For two classes the linear predictor of `classes_[1]`. For more, the log of each probability."""
        rows = self._rows(X)
        return (
            _linear(self.model_, rows) if len(self.classes_) == 2 else np.log(np.maximum(self.predict_proba(X), 1e-300))
        )

    def predict_proba(self, X: Features) -> np.ndarray:
        rows = self._rows(X)
        if len(self.classes_) > 2:
            return self.model_.predict(rows).select(pl.selectors.starts_with("probability:")).to_numpy()
        eta = _linear(self.model_, rows)
        return self.model_.fitted.family.outcome(np.column_stack([-eta, eta]))

    def predict(self, X: Features) -> np.ndarray:
        chances = self.predict_proba(X)
        if (lost := np.isnan(chances[:, 1])).any():
            row = lost.argmax() + 1
            raise LeastwiseError(
                _("Row {row} has no prediction, and a class cannot be missing.", row=f"{row:,}"),
                _("Use missing='impute', or see the note that model_.predict gives."),
            )
        called = chances[:, 1] >= self.threshold if len(self.classes_) == 2 else chances.argmax(axis=1)
        return self.classes_[called.astype(int)]


def _by_column(model: api.Model, theta: dict[str, float], columns: list[str]) -> np.ndarray:
    """Each column's own coefficient. Where it has several, how far apart they are, counting the reference's 0."""
    effects: dict[str, list[float]] = {column: [] for column in columns}
    for term in model.fitted.design.terms:
        for column in effects.keys() & term.columns:
            effects[column] += [theta[name] for name in term.names if name in theta]
    spans = {column: own[0] if len(own) == 1 else np.ptp([0.0, *own]) for column, own in effects.items()}
    return np.array([theta[column] if column in theta and column != INTERCEPT else spans[column] for column in columns])


def _linear(model: api.Model, rows: Columns) -> np.ndarray:
    """The prediction on the model's scale, which a probability would round away in the tails."""
    parts = model.explain(rows).select("baseline", pl.selectors.starts_with("contribution:"))
    return parts.to_numpy().sum(axis=1)


def _target(estimator: _Estimator, y: ArrayLike) -> np.ndarray:
    if y is None:
        raise LeastwiseError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    return check_array(column_or_1d(y, warn=True), dtype=None, ensure_2d=False, input_name="y", estimator=estimator)


def _weights(given: ArrayLike, y: np.ndarray) -> np.ndarray:
    weights = column_or_1d(check_array(given, dtype=float, ensure_2d=False, input_name="sample_weight"))
    check_consistent_length(y, weights)
    if not weights.any():
        raise LeastwiseError(_("Every sample weight is zero."), _("Give some rows a weight."))
    return weights


def _add(columns: Columns, name: str, values: np.ndarray) -> str:
    """Add a column under a name that X does not use, and return that name."""
    while name in columns:
        name += "_"
    columns[name] = values
    return name
