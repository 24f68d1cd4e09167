"""The ends of a prediction's intervals as arithmetic."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import starmap
from typing import cast

import numpy as np

from leastwise.export.arithmetic import Cell, Input, LookupTable, Step, Value, clipped, dot, op, product, total
from leastwise.export.translation.basis import Basis, linear_spline, polynomial, table_of
from leastwise.export.translation.terms import Terms
from leastwise.families.log_link import LOGNORMAL_ROUNDS, LogLinkFamily
from leastwise.families.poisson import Poisson
from leastwise.families.tweedie import Tweedie
from leastwise.model.fitted import Fitted
from leastwise.model.predict import Predictor
from leastwise.recipe.recipe import NumberRule
from leastwise.records import Record
from leastwise.stats.conformal import TOP_SIZE, Scale, Spread

# Stands for the standard error of the linear predictor, which takes a matrix to work out.
ERROR = Input("standard error", "number", "", 0.0)
# The variance from imputing more variables than this would take too much of the page.
_MOST_IMPUTED = 80


class ColumnRun(Record, frozen=True):
    """The model columns from `start` on, which are the products of those of the `bases`, the first changing fastest."""

    start: int
    bases: list[Basis]


class Intervals:
    """For the report's page. Its script finds `ERROR` from the `runs`, and then works out the `ends`."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        self._predictor = Predictor(fitted)
        self._terms = Terms(fitted)
        self._columns = self._terms.columns
        self._missing_and_new = cache(self._indicators)
        # Of any one row, for what all rows share.
        self._forecast = self._predictor.forecast(np.zeros(1), np.zeros(1), fitted.account.inference.level, None)

    def runs(self) -> list[ColumnRun]:
        """All the model columns but the intercept's."""
        encoder = self._predictor.encoder
        runs = [
            ColumnRun(int(at[0]), [*map(self._terms.smooths.basis, part[::-1])])
            for part, at in encoder.part_columns.items()
        ]
        for term, span in encoder.term_spans:
            if term.names:
                runs.append(ColumnRun(int(span[0]), self._terms.bases(term)))
            for name, at in zip(term.indicators[::-1], span[::-1].tolist()):
                runs.append(ColumnRun(at, [polynomial(name, self._columns.is_missing(name))]))
        return runs

    def _indicators(self, name: str) -> tuple[Value, Value]:
        """1 where a rule's value is missing, and 1 where it is a level without a coefficient. Elsewhere they are 0."""
        rule = self._fitted.recipe.rules[name]
        if isinstance(rule, NumberRule):
            return Step(f"{name} is missing", self._columns.is_missing(name)), 0.0
        axis = self._columns.observed_levels(name)
        new, blank = np.eye(len(axis.labels))[-2:]
        unknown = new + blank * (rule.missing is None)
        gap, lost = (Step(name, LookupTable(name, (axis,), Cell("lacks", marks))) for marks in (blank, unknown))
        return gap, lost

    def _unknown_variances(self) -> Iterator[Value]:
        """What missing values and new levels add to the variance of eta, as `unknown_variances` has it."""
        recipe = self._fitted.recipe
        for name, spread in self._fitted.estimates.spreads.items():
            gap, unknown = self._missing_and_new(name)
            counts = name not in (*recipe.groups, *recipe.formulas)
            yield spread * (op("greatest", gap, unknown) if counts else unknown)
        if not (fills := recipe.fills):
            return
        # The variance of the imputed values' contribution, as a quadratic form in the slopes of those that are missing.
        lacks = [self._missing_and_new(column.name) for column in fills.imputed for _ in range(column.size)]
        if len(lacks) > _MOST_IMPUTED:
            yield op("if", total([gap for gap, _ in lacks]), None, 0.0)
            return
        slopes = [Step("slope", gap * slope) for (gap, _), slope in zip(lacks, fills.slopes)]
        errors = [
            Step("error", op("if", total(lacks[at]), row[at] * slopes[at], dot(-row, slopes)))
            for at, row in enumerate(fills.formula)
        ]
        yield clipped(total(error * dot(row, errors) for error, row in zip(errors, fills.covariance)), 0.0, np.inf)
        yield dot(fills.correction, slopes) ** 2

    def ends(self, eta: Step) -> dict[str, Value]:
        """The ends of the intervals, by their names in `predict`.

        A new row's is an additive model's conformal interval, or quantiles of a count or an amount, or else a Wald
        interval if the family gives one.
        """
        family = self._fitted.family
        forecast = self._forecast
        variance = Step("variance of the sum", total([ERROR**2, *self._effect_variances(), *self._unknown_variances()]))
        ends = self._wald(eta, variance + float(forecast.smearing_error) ** 2, float(forecast.smearing))
        if spread := self._fitted.estimates.spread:
            ends += self._conformal(eta, variance, spread)
        elif isinstance(family, LogLinkFamily):
            ends += [self._quantile(eta, variance, family, side) for side in (-1, 1)]
        elif np.isfinite(family.predictions(forecast)["lower"]).all():
            ends += self._wald(eta, variance + float(forecast.variance))
        return dict(zip(["mean_lower", "mean_upper", "lower", "upper"], ends))

    def _wald(self, eta: Step, variance: Value, smearing: float = 1.0) -> list[Value]:
        reach = self._forecast.reach * op("sqrt", variance)
        return [self._outcome(end, smearing) for end in (eta - reach, eta + reach)]

    def _outcome(self, eta: Value, smearing: float = 1.0) -> Value:
        """As `Family.outcome`."""
        family = self._fitted.family
        smeared: Value = Step("sum", eta + np.log(smearing) if family.smears else eta)
        return family.link.expression(smeared, op)

    def _quantile(self, eta: Step, eta_variance: Step, family: LogLinkFamily, side: int) -> Value:
        """One end for a count or an amount, as `LogLinkFamily.predictions` gives it."""
        forecast = self._forecast
        # A variance function is plain arithmetic, so it takes a node as well as an array.
        noise = cast(Callable[[Value, object], Value], family.variance)
        mean = Step("mean", op("exp", eta))
        if forecast.is_mixed:
            for _round in range(LOGNORMAL_ROUNDS):
                own = Step("own variance", noise(mean + 0.5, forecast.variance) / (mean + 0.5) ** 2)
                move = op("sqrt", eta_variance + own) - op("sqrt", own)
                mean = Step("moved mean", op("exp", eta + side * forecast.reach * move))
        # Otherwise the error of eta makes the mean lognormal.
        factor = 1.0 if forecast.is_mixed else Step("factor", op("exp", clipped(eta_variance, 0.0, 9.0)))
        variance = noise(mean, forecast.variance) * factor + mean**2 * (factor - 1.0)
        share = (1 + side * forecast.level) / 2
        if isinstance(family, Tweedie):
            return op("compound quantile", mean, variance, share, family.power)
        if isinstance(family, Poisson) and family.target.has_zeros and not family.counts:
            return op("compound quantile", mean, variance, share, 1.0)
        return op("count quantile" if family.counts else "amount quantile", mean, variance, share)

    def _effect_variances(self) -> Iterator[Value]:
        """What is not known of a row's absorbed and random effects, as `Predictor._unknown` has it."""
        groupings = {grouping.name: grouping for grouping in self._fitted.recipe.sets}

        def by_level(name: str, values: np.ndarray) -> Value:
            """The last value is that of a new level, for which a table has 0."""
            return self._terms.by_level(groupings[name], values - values[-1]) + values[-1]

        yield from starmap(by_level, self._predictor.effect_variances.items())
        for each in self._fitted.design.random:
            assert each.covariances is not None
            columns: list[Value] = [1.0, *self._terms.slope_columns(each)]
            for a, b in np.ndindex(len(columns), len(columns)):
                yield columns[a] * columns[b] * by_level(each.name, each.covariances[:, a, b])

    def _conformal(self, eta: Step, variance: Step, spread: Spread) -> list[Value]:
        """An additive model's ends, as `Spread.bounds` gives them. `variance` is that of eta."""
        estimates = self._fitted.estimates

        def raised(at: Value) -> Value:
            return _power(self._outcome(at), spread.power)

        prediction = Step("prediction", self._outcome(eta, estimates.smearing))
        centre = Step("centre", _power(prediction, spread.power))
        factors = [_interpolated(centre, spread.scale)]
        if spread.typical_variance is not None:
            excess = Step("excess error", op("sqrt", clipped(variance - spread.typical_variance, 0.0, np.inf)))
            width = raised(eta + excess) - raised(eta - excess)
            extra = width / 2 * TOP_SIZE / _interpolated(Step("median", raised(eta)), spread.scale)
            factors.append(op("sqrt", 1.0 + extra**2))
        for each in estimates.stretches:
            basis = self._terms.smooths.basis(each.axis)
            factors.append(1.0 + table_of("errors", [basis], each.extra, 0 * each.extra))
        reach = Step("reach", product(factors))
        lowest = -np.inf if spread.lowest is None else spread.lowest
        lower, upper = (
            clipped(_power(centre + multiple * reach, 1 / spread.power), lowest, np.inf)
            for multiple in spread.multiples(self._forecast.level)
        )
        return [
            lower,
            upper if spread.highest is None else op("least", upper, op("greatest", prediction, spread.highest)),
        ]


def _power(value: Value, power: float) -> Value:
    return value if power == 1 else clipped(value, 0.0, np.inf) ** power


def _interpolated(x: Step, scale: Scale) -> Value:
    """`scale(x)`, which is linear between its points and constant beyond them."""
    stops = np.unique(scale.at)
    return table_of("size", [linear_spline("prediction", x, tuple(stops))], scale(stops), 0 * stops)
