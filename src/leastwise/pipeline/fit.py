"""`fit`, step by step: survey, prepare, sum, estimate, select, score, describe, and perhaps curve."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from msgspec.structs import replace

from leastwise.fitting.additive.estimator import Screened, fit_additive
from leastwise.fitting.additive.lack_of_fit import LackOfFitTests
from leastwise.fitting.choice import estimator_for
from leastwise.fitting.constraints.straight import constrained
from leastwise.fitting.covariance.uneven_errors import understates_errors
from leastwise.fitting.crossval.last_value import with_last_value
from leastwise.fitting.crossval.metrics import scored
from leastwise.fitting.fit import Fit
from leastwise.fitting.imputation.training import with_imputation
from leastwise.inference.account import describe
from leastwise.io.frames.memory import is_pair
from leastwise.io.table import Table
from leastwise.linalg.blas import blas_for
from leastwise.model.fitted import Fitted
from leastwise.model.results import Removal
from leastwise.monitor.reference import with_reference
from leastwise.options import Options
from leastwise.passes.start import running
from leastwise.pipeline.shape import SAMPLE_ROWS, adopted, lack_of_fit_tests, wanted
from leastwise.prepare.gram_pass import sum_rows
from leastwise.prepare.panel.lags import learn_lags
from leastwise.prepare.prepared import Prepared, prepare
from leastwise.prepare.request import Request
from leastwise.prepare.resolving import resolve
from leastwise.prepare.revising import prepare_revised
from leastwise.prepare.special import find_special_values
from leastwise.prepare.survey.first_pass import survey
from leastwise.prepare.target.amounts import with_family_for_amounts
from leastwise.prepare.target.trials import with_shares
from leastwise.recipe.recipe import Rows
from leastwise.terms.design import Term


def fit(data: Any, options: Options) -> tuple[Fitted, list[str]]:
    """The model, and the files that it was read from."""
    with preparing(data, options) as prepared:
        fitted = with_last_value(fitted_on(prepared), prepared)
        return with_reference(fitted, prepared), prepared.ledger.survey.table.paths


def fitted_on(prepared: Prepared) -> Fitted:
    options = prepared.request.options
    shape = wanted(prepared, "straight")
    if shape == "curved":
        grams = with_imputation(prepared, sum_rows(prepared, 1))
        return describe(fit_additive(prepared, Screened(grams.encoder, grams.total)))
    if shape == "auto":
        return describe(compared(prepared, shape).adopted)
    return describe(scored(train(prepared, folds=0, selects=options.select)))


class ShapeChoice(NamedTuple):
    """The `adopted` fit, which may be the `straight` one, and the tests of that on a `sample` of its rows."""

    adopted: Fit
    straight: Fit
    sample: Rows
    tests: LackOfFitTests | None


def compared(prepared: Prepared, shape: str) -> ShapeChoice:
    """Cross-validate the straight model, and a curved one if this shape calls for it."""
    straight = _cross_validated(prepared)
    sample = prepared.data.sample(straight.full.estimate.encoder.recipe.saved, SAMPLE_ROWS)
    tests = lack_of_fit_tests(straight, sample)
    chosen = adopted(straight, shape, tests)
    if chosen is straight and shape == "auto":
        chosen = straight = _with_valid_errors(straight, sample)
    return ShapeChoice(chosen, straight, sample, tests)


def _cross_validated(prepared: Prepared) -> Fit:
    return scored(train(prepared, folds=prepared.request.options.folds, selects=True))


def _with_valid_errors(straight: Fit, sample: Rows) -> Fit:
    """A straight model that leastwise chose by itself, refitted with HC3 errors if its classical ones are too small."""
    prepared = straight.prepared
    request = prepared.request
    estimate = straight.full.estimate
    is_classical = estimate.errors and estimate.errors.kind == "classical" and estimate.family.assumes_normal_errors
    is_free = request.automatic and not request.options.se and not prepared.design.sets
    if not (is_classical and is_free and understates_errors(estimate, sample)):
        return straight
    request = request.revised(has_uneven_errors=True)
    refit = _cross_validated(prepare(prepared.data.runner, prepared.ledger.survey, request))
    # The first ledger has all that the second has, and also what trying curves has found.
    refit.prepared.ledger = prepared.ledger
    return refit


@contextmanager
def preparing(
    data: Any, options: Options, widened: Callable[[Request, Table], Request] | None = None
) -> Iterator[Prepared]:
    """The table, surveyed and prepared. Its rows can be visited until the block ends.

    `widened` may add to what is read.
    """
    with running(options) as runner:
        table = runner.open(data, " ".join(filter(None, [options.target, options.formula, *options.features])))
        # With X and y, the target is y unless a formula says how to use it.
        if is_pair(data) and options.target is None and options.formula is None:
            options = replace(options, target=list(table.head)[-1])
        table, request = learn_lags(runner, table, resolve(options, list(table.head)))
        request = widened(request, table) if widened else request
        found, request = with_shares(runner, survey(runner, table, request), request)
        find_special_values(runner, found, request)
        request = with_family_for_amounts(runner, found, request)
        with blas_for(found.scanned.rows, len(found.readings)):
            prepared = prepare_revised(runner, found, request, selected)
        with blas_for(prepared.data.train, prepared.design.width):
            yield prepared


def selected(prepared: Prepared) -> tuple[Sequence[Term], Sequence[Removal]]:
    """The terms that selection keeps, and its steps."""
    simple = train(prepared, folds=0, selects=True)[-1]
    return simple.estimate.encoder.design.terms, simple.steps


def train(prepared: Prepared, *, folds: int, selects: bool) -> list[Fit]:
    """The full model and any simplified one, each fitted to all training rows and without each of `folds`."""
    estimator = estimator_for(prepared, folds)
    grams = with_imputation(prepared, sum_rows(prepared, estimator.summed_folds, estimator.summed))
    full = estimator.train(grams)
    simple = estimator.simplify(grams, full) if selects else None
    return [constrained(each) for each in (full, simple) if each]
