"""A curved model's coefficients: average slopes and differences, under the straight model's names and in its units."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise.fitting.additive.estimate import AdditiveEstimate
from leastwise.fitting.estimate import finite_list, wald_figures
from leastwise.fitting.fit import Fit
from leastwise.inference.margins.averages import Averager, Change, Figures, Groups
from leastwise.inference.margins.held import HeldAxes
from leastwise.language import N_, _
from leastwise.linalg.covariance import four_digits
from leastwise.model.fitted import Fitted
from leastwise.model.predict import Predictor
from leastwise.model.results import Coefficient
from leastwise.recipe.recipe import CategoryRule, NumberRule, Recipe, Rows
from leastwise.stats.distributions import two_sided
from leastwise.terms.design import INTERCEPT, Term
from leastwise.values.reading import Reading

_AVERAGED_ROWS = 4_000
# Where those are a sample, its error is judged from so many parts of it.
_BATCHES = 8
# The levels of a wider category are averaged over fewer rows, and their covariances are not kept.
_MANY_LEVELS = 50
# A slope is taken over so many standard deviations each way: further where values repeat, since rows then stand on the
# knots, and a step between two close ones would decide it.
_STEP = 0.01
_STEP_AT_TIES = 0.1
_INESTIMABLE = N_("no test: other columns repeat its line, so their shares of the effect cannot be told")


def average_slopes(fit: Fit, whole: Fitted) -> tuple[list[Coefficient], np.ndarray]:
    """The debiased table, and the factor of its covariance, with NaN for the rows whose covariance is not kept.

    `whole` is the model with every term that was a candidate.
    """
    estimate = fit.estimate
    assert isinstance(estimate, AdditiveEstimate)
    straight = estimate.screened
    averages = _Averages(fit, whole)
    found: dict[int, Figures] = {}
    for term, span in straight.term_spans:
        if term.name in estimate.term_df or fit.estimate is fit.full.estimate:
            found |= zip(span.tolist(), averages.of(term, straight.recipe))
    # The intercept puts the straight line with these slopes through the average row.
    means = estimate.data_gram.means + straight.shift
    intercept = averages.overall()
    for column, figures in found.items():
        intercept -= figures.mapped(partial(np.multiply, means[column]))
    if straight.design.shows_intercept:
        found[0] = intercept

    listing = [each for each in whole.family.listing(straight.width) if each.column in found]
    signs = np.array([each.sign for each in listing])
    batches = signs[:, None] * [found[each.column].values[0, :, each.predictor] for each in listing]
    gradients = signs[:, None] * [found[each.column].gradients[0, :, each.predictor].mean(axis=0) for each in listing]
    values, variances = whole.estimates.inferred(batches.mean(axis=1), gradients)
    columns = np.array([each.column for each in listing])
    variances += np.where(columns > 0, batches.var(axis=1) * averages.unsampled / (_BATCHES - 1), 0.0)
    terms = [INTERCEPT if column == 0 else straight.design.terms[straight.owners[column]].name for column in columns]
    inestimable = np.isin(terms, list(estimate.inestimable))
    errors = np.where(inestimable, np.nan, np.sqrt(variances))

    inference = whole.account.inference
    statistic, low, high = wald_figures(values, errors, inference.df, inference.level)
    spreads = estimate.data_gram.deviations
    standardized = np.where(columns > 0, values * spreads[columns], np.nan)
    standardized /= (spreads[-1] or np.nan) if fit.prepared.family.fixed_weights else 1.0
    cells = map(finite_list, [values, errors, statistic, two_sided(statistic, inference.df), low, high, standardized])
    names = [each.name or straight.names[each.column] for each in listing]
    notes = [_(_INESTIMABLE) if each else None for each in inestimable]
    table = list(map(Coefficient, names, terms, *cells, notes, [each.label for each in listing]))

    sizes = np.bincount(straight.owners + 1)[straight.owners[columns] + 1]
    kept = (sizes <= _MANY_LEVELS) & ~inestimable
    root = np.transpose(np.linalg.qr((gradients[kept] @ whole.estimates.tested.covariance.factor).T, "r"))
    factor = np.full((len(table), root.shape[1]), np.nan)
    factor[kept] = four_digits(root)
    return table, factor


class _Averages:
    """Figures of one line each, with a group for each batch of the rows. Outcomes are linear predictors."""

    def __init__(self, fit: Fit, whole: Fitted) -> None:
        data = fit.prepared.data
        held = HeldAxes(Predictor(whole))
        self._predictor = held.predictor
        self._whole = whole
        self._rows = held.rows(data.sample(whole.recipe, _AVERAGED_ROWS))
        self.unsampled = 1 - len(self._rows) / data.train
        self._averager = self._in_batches(self._rows)
        self._scale = whole.family.reported

    def _in_batches(self, rows: Rows) -> Averager:
        count = _BATCHES if self.unsampled else 1
        return Averager(self._predictor, rows, Groups(np.arange(len(rows)) % count, count))

    def overall(self) -> Figures:
        found = self._at([{}])
        return replace(found, values=found.values - self._whole.family.target.offset)

    def _at(self, changes: Sequence[Change]) -> Figures:
        averager = self._averager
        if len(changes) > _MANY_LEVELS:
            every = max(len(self._rows) * len(changes) // (_AVERAGED_ROWS * _MANY_LEVELS), 1)
            averager = self._in_batches(self._rows.take(np.arange(0, len(self._rows), every)))
        return averager.at(changes, self._scale).over(averager.weight.mean(keepdims=True))

    def of(self, term: Term, straight: Recipe) -> Iterator[Figures]:
        """For each column of a straight term, as far as the model has it."""
        rules = self._whole.recipe.rules
        if term in self._whole.design.terms:
            yield from self._parametric(term)
        elif not any(term.name == axis.rule for part in self._predictor.encoder.parts for axis in part):
            return
        elif isinstance(own := rules.get(term.name), CategoryRule):
            before = straight.rules[term.name]
            assert isinstance(before, CategoryRule)
            means = self._at([{own.name: code} for code in own.codes_of(pl.Series(before.levels)).clip(0)])
            yield from (means[at : at + 1] - means[:1] for at in range(1, len(before.levels)))
        else:
            yield self._slope(term.name)
            if (gap := f"gap({term.name})") in self._rows.values:
                both = self._at([{gap: 0}, {gap: 1}])
                yield both[1:] - both[:1]

    def _slope(self, name: str) -> Figures:
        """Over the rows that have a value."""
        values = self._rows.values[name]
        rule = self._whole.recipe.rules.get(name) or NumberRule(
            name, name, Reading("number"), values.min(), values.max()
        )
        assert isinstance(rule, NumberRule)
        present = ~self._rows.gaps.get(name, np.zeros(len(values), bool))
        per = present / (np.average(present, weights=self._rows.weights) or 1.0)
        distinct = len(np.unique(values[present]))
        if distinct == 2:
            ends = np.unique(values[present])
            both = self._at([{name: end} for end in ends])
            return (both[1:] - both[:1]).over(np.ptp(ends, keepdims=True))
        step = (_STEP_AT_TIES if distinct < len(values) / 2 else _STEP) * (values.std() or rule.high - rule.low)
        return self._averager.slope(rule, self._scale, per, step).over(self._averager.weight.mean(keepdims=True))

    def _parametric(self, term: Term) -> Iterator[Figures]:
        """Its own coefficients, times the average slope of the scale."""
        encoder = self._predictor.encoder
        beta = self._whole.estimates.beta
        slopes = np.average(self._scale(self._averager.eta)[1], axis=2, weights=self._rows.weights)
        span = encoder.spans[[each.name for each in encoder.design.terms].index(term.name)]
        for places in self._predictor.places[span]:
            gradients = np.zeros((1, self._averager.groups.count, len(slopes), len(beta)))
            for predictor, place in enumerate(places):
                gradients[..., place] += slopes[:, predictor]
            yield Figures(gradients @ beta, gradients, np.ones(gradients.shape[:-1]))
