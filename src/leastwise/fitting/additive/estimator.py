"""A generalized additive model: chosen on a sample, estimated on all rows, and scored on rows that had no say in it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec.structs import astuple, replace

from leastwise.families.family import Family
from leastwise.fitting.additive.candidates import Brief, CandidateTerms
from leastwise.fitting.additive.debiasing import Refit, penalized_sandwich, posterior
from leastwise.fitting.additive.estimate import AdditiveEstimate
from leastwise.fitting.additive.extrapolation import damped_trends
from leastwise.fitting.additive.imputation import with_imputed_numbers
from leastwise.fitting.additive.interactions import Allowance
from leastwise.fitting.additive.intervals import calibrated, with_unknowns
from leastwise.fitting.additive.penalized_irls import AdditiveModel, PenalizedIRLS, Schedule, Smoothed
from leastwise.fitting.additive.search import Search
from leastwise.fitting.additive.selection import selected
from leastwise.fitting.constraints.monotone import cost_note, inequalities
from leastwise.fitting.covariance.robust import error_kind, meat_of
from leastwise.fitting.crossval.metrics import scored
from leastwise.fitting.estimate import StandardErrors
from leastwise.fitting.fit import Fit
from leastwise.fitting.irls import Reweighted, Reweighting
from leastwise.fitting.scoring import LinearPredictor
from leastwise.formula.spelling import label
from leastwise.language import N_
from leastwise.linalg.covariance import Covariance
from leastwise.linalg.gram import Gram, total
from leastwise.linalg.solve import solve
from leastwise.linalg.solvers.least_distance import least_move
from leastwise.linalg.solvers.reml import PenalizedFit
from leastwise.linalg.solvers.score_tests import design_effect
from leastwise.linalg.tasks import in_order
from leastwise.model.fitted import Debiased
from leastwise.model.results import ErrorKind
from leastwise.passes.data import Data
from leastwise.prepare.additive_levels import widened
from leastwise.prepare.axes import coordinates, smoothed_terms
from leastwise.prepare.prepared import Prepared
from leastwise.prepare.request import Request
from leastwise.recipe.filter import folds_of, rows_by_fold
from leastwise.recipe.imputation_weights import WeightedRecipe
from leastwise.recipe.recipe import Rows
from leastwise.terms.encoder import Encoder

_SAMPLE_ROWS = 30_000
_MOST_SAMPLE_ROWS = 120_000
# With fewer informative rows than this, in all or for each column, the folds repeat the whole search. On more rows,
# its choices flatter the score by less than 0.01.
_REPEAT_BELOW = 3_000
_REPEAT_BELOW_EACH = 200
# A Gram matrix is too large to make for every few rows.
_PASS_ROWS = 32_000
_DESIGN_EFFECT_ROUNDS = 3
# A fit's own noise is about 1 in deviance for each degree of freedom. A Newton step that saves this share of that
# leaves far less again, so it is the last.
_LAST_STEP = 0.1

T = TypeVar("T")


class Screened(NamedTuple):
    """The straight columns that screening left, and their Gram matrix."""

    encoder: Encoder
    gram: Gram


class _InFold(NamedTuple):
    """The model without a fold, before and after any `--select`."""

    full: LinearPredictor
    delivered: LinearPredictor


def fit_additive(prepared: Prepared, screened: Screened) -> Fit:
    """The scored model of the columns that screening left."""
    data = prepared.data
    options = prepared.request.options
    informative = prepared.family.informative_rows(screened.gram)[0]
    size = int(np.clip(_SAMPLE_ROWS * screened.gram.rows / informative / 2, _SAMPLE_ROWS, _MOST_SAMPLE_ROWS))
    candidates = _candidates(prepared, screened.encoder, size)
    effect = _design_effect(prepared.family, candidates)
    is_short = informative / effect < max(_REPEAT_BELOW, _REPEAT_BELOW_EACH * len(candidates.recipe.rules))
    repeats = bool(data.plan.progress) or (is_short and len(candidates.sample) == data.train)

    if repeats:
        chosen, in_folds = _searched_with_folds(prepared, candidates, effect)
        whole = _on_all_rows(prepared, chosen, 1)
    else:
        whole = _on_all_rows(prepared, _searched(prepared, candidates, effect, None), options.folds)
        in_folds = _without_each_fold(prepared, whole, _predictors)
    whole = replace(whole, grams=[total(whole.grams)])
    models = [whole]
    fits = [_fit(prepared, screened, whole, [each.full for each in in_folds])]
    if options.select:
        simplified, steps = selected(whole, options)
        models.append(simplified)
        fits.append(replace(_fit(prepared, screened, simplified, [each.delivered for each in in_folds]), steps=steps))
    adopted = scored(fits)
    fits = [
        _inferred(fit, model, at > 0) for at, (fit, model) in enumerate(zip(adopted.selection or [adopted], models))
    ]
    return replace(fits[-1], selection=fits if options.select else ())


def _candidates(prepared: Prepared, straight: Encoder, size: int) -> CandidateTerms:
    recipe = replace(
        widened(prepared, straight),
        sets=tuple(each.grouping for each in (*prepared.panel.sets, *prepared.panel.random)),
    )
    recipe = with_imputed_numbers(prepared, straight.recipe, recipe, size)
    chosen = prepared.request.droppable
    kept = [name for name, rule in recipe.rules.items() if rule.column not in chosen]
    kept += [term.name for term in straight.design.terms if term.name not in recipe.rules]
    # Weights are divided by their mean, or by a dispersion in the loss, except where the dispersion is estimated.
    precision = 1.0 if prepared.family.has_unit_dispersion else prepared.mean_weight / prepared.data.plan.unit_weight
    smoothed = smoothed_terms(straight.design, prepared.request.formula)
    pairs = [set(pair) for pair in (*prepared.request.interactions, *_named_surfaces(prepared.request))]
    brief = Brief(smoothed, kept, prepared.request.directions, precision, pairs)
    return CandidateTerms(straight, recipe, prepared.data.sample(recipe, size), brief)


def _design_effect(family: Family, candidates: CandidateTerms) -> float:
    """How many rows are worth one independent row, where rows repeat within cases.

    A smooth term would otherwise follow each case's own error. It is measured on the main effects' residuals, in
    rounds of which the first counts a case as one row.
    """
    sample = candidates.sample
    if sample.units is None and sample.counts is None:
        return 1.0
    # Counted rows that agree in every column are one case, whether they are copies or a table of frequencies.
    keys = np.column_stack([*sample.values.values()]) if sample.units is None else sample.units
    cases = np.unique(keys, return_inverse=True, axis=0)[1]
    sizes = np.bincount(cases, sample.counts)
    effect = most = float(sizes @ sizes / sizes.sum())
    for _ in range(_DESIGN_EFFECT_ROUNDS):
        search = Search(candidates, slice(None), effect, Allowance(0))
        ratio = design_effect(search.tests(search.main_effects(family)).scores, cases, sample.counts)
        if ratio > 0.8 * effect:
            break
        effect = max(ratio, 1.0)
    return min(effect, most)


def _searched_with_folds(
    prepared: Prepared, candidates: CandidateTerms, effect: float
) -> tuple[Smoothed, list[_InFold]]:
    """The model that the sample chooses, and those that it chooses without each fold."""
    data = prepared.data
    folds = prepared.request.options.folds
    dealt = folds_of(candidates.sample, folds, data.seed)
    # In time the first fold is never scored, so the second one's search stands in for its own.
    first = 1 if data.plan.progress else 0
    training = [data.plan.training(dealt, fold, folds) for fold in range(first, folds)]
    chosen, *refits = in_order(partial(_searched, prepared, candidates, effect, rows) for rows in [None, *training])
    return chosen, [_predictors(prepared, each) for each in refits[:first] + refits]


def _searched(prepared: Prepared, candidates: CandidateTerms, effect: float, rows: np.ndarray | None) -> Smoothed:
    """The model that these rows of the sample choose.

    Earlier rows in time place their own knots, as a forecast must.
    """
    if rows is not None and prepared.data.plan.progress:
        candidates = candidates.on(rows)
        rows = None
    search = Search(
        candidates, slice(None) if rows is None else rows, effect, _interactions(prepared.request, candidates)
    )
    return search.best(prepared.family)


def _named_surfaces(request: Request) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(map(label, pair)) for pair in request.formula.smooths if len(pair) == 2)


def _interactions(request: Request, candidates: CandidateTerms) -> Allowance:
    """Named terms get none unless they are asked for."""
    asked = request.options.interactions
    surfaces = _named_surfaces(request)
    if surfaces or request.interactions:
        return Allowance(named=request.interactions, surfaces=surfaces, most=0)
    places = coordinates(candidates.recipe) if not request.formula.smooths else ()
    if isinstance(asked, int):
        return Allowance(asked, 0.0, surfaces=places * bool(asked))
    return Allowance(surfaces=places) if asked or (request.automatic and not request.formula.smooths) else Allowance(0)


def _on_all_rows(prepared: Prepared, chosen: Smoothed, folds: int) -> Smoothed:
    """The chosen model, with a working Gram matrix for each of so many folds that has every plain axis in it.

    Where there are more rows than the sample's, what shrank to nothing gets another chance.
    """
    data = prepared.data
    candidates = chosen.model.candidates
    is_sampled = len(candidates.sample) < data.train
    least = is_sampled / chosen.fit.equations.square[0, 0]
    components = dict(chosen.start.components)
    for axis in filter(candidates.is_plain, candidates.axes):
        components[axis,] = np.maximum(components.get((axis,), 0.0), least)
    before = chosen.model
    model = AdditiveModel(candidates, before.family, components, before.encoder.shift[-1], before.design_effect)

    def reweigh(beta: np.ndarray) -> Reweighted:
        step = partial(_by_fold, model.family, model.encoder, beta, folds, data.seed)
        return data.reduce(N_("summing curves"), model.encoder, step, most=_PASS_ROWS * folds)

    settled = 1 + _LAST_STEP * chosen.fit.effective_df
    schedule = Schedule(smoothing=2 * is_sampled, updates=3, prunes=True, settled=settled)
    return PenalizedIRLS(model, reweigh, schedule).from_start(replace(chosen.start, components=components))


def _by_fold(family: Family, encoder: Encoder, beta: np.ndarray, folds: int, seed: int, rows: Rows) -> Reweighted:
    """Rows are dealt before they are encoded, which keeps each fold's bases in the cache."""
    step = Reweighting(family, encoder, beta, observed=not family.loss.canonical)
    each = list(map(step, rows_by_fold(rows, folds, seed)))
    return Reweighted(tuple(one.grams[0] for one in each), sum(one.deviance for one in each), [])


def _without_each_fold(prepared: Prepared, whole: Smoothed, kept: Callable[[Prepared, Smoothed], T]) -> list[T]:
    """What is `kept` of the same terms and variance components without each fold. For a GLM that is one Newton step.

    A fit's matrices are large, so they last only until that is known.
    """
    model = whole.model
    folds = len(whole.grams)

    def without(fold: int) -> T:
        training = total(whole.grams, prepared.data.plan.withheld([fold], folds))
        fit = PenalizedFit(model.priors, model.equations(training), whole.fit.components)
        return kept(prepared, whole.solved_as(fit))

    return list(in_order(partial(without, fold) for fold in range(folds)))


def _predictors(prepared: Prepared, smoothed: Smoothed) -> _InFold:
    options = prepared.request.options
    full = _predictor(prepared, _constrained(prepared, smoothed))
    if not options.select:
        return _InFold(full, full)
    return _InFold(full, _predictor(prepared, _constrained(prepared, selected(smoothed, options)[0])))


def _constrained(prepared: Prepared, smoothed: Smoothed) -> Smoothed:
    """The nearest coefficients that keep to the request's directions, in the metric of the penalized fit."""
    if not prepared.request.directions:
        return smoothed
    model = smoothed.model
    matrix = inequalities(prepared, model.encoder)
    move = least_move(matrix @ posterior(smoothed.fit).factor, matrix @ smoothed.beta)
    return replace(smoothed, b=smoothed.b + smoothed.fit.factor @ move, constraint_cost=float(move @ move))


def _predictor(prepared: Prepared, smoothed: Smoothed) -> LinearPredictor:
    """Absorbed or random effects leave the coefficients for the design. Absorbed ones average 0 there."""
    model = smoothed.model
    beta = damped_trends(model.family, model.encoder, smoothed.beta)
    if not prepared.design.sets:
        return LinearPredictor(model.family, model.encoder, beta)
    weights = smoothed.fit.equations.diagonal
    effects = beta[-len(weights) :]
    design = replace(model.encoder.design, terms=model.encoder.design.terms[:-1])
    for absorbed in prepared.design.absorbed:
        mean = np.average(effects, weights=weights)
        beta[0] += mean
        effects = (effects - mean) * (weights > 0)
        design = replace(
            design, absorbed=(replace(absorbed, effects=np.append(effects, 0), weights=np.append(weights, 0)),)
        )
    for random in prepared.design.random:
        variances = smoothed.dispersion * np.append(smoothed.fit.level_variances, smoothed.fit.variances[-1])
        random = replace(random, effects=np.append(effects, 0), slopes=np.empty((0, len(variances))))
        design = replace(design, random=(replace(random, covariances=variances[:, None, None]),))
    encoder = Encoder(design, model.encoder.recipe, np.append(model.encoder.shift[: design.width], 0.0))
    return LinearPredictor(model.family, encoder, beta[: design.width])


def _as_saved(refits: list[LinearPredictor]) -> list[LinearPredictor]:
    """Rows are scored as `predict` cleans them, and not as they are weighted for the fit."""
    return [replace(each, encoder=each.encoder.saved) for each in refits]


def _without_sets(prepared: Prepared, smoothed: Smoothed, covariance: Covariance) -> Covariance:
    """The covariance of the coefficients that `_predictor` keeps."""
    if not prepared.design.sets:
        return covariance
    shares = smoothed.fit.equations.diagonal / smoothed.fit.equations.diagonal.sum()
    factor = np.asarray(covariance.factor)
    kept = covariance.take(np.arange(len(factor) - len(shares)))
    if prepared.design.absorbed:
        np.asarray(kept.factor)[0] += shares @ factor[-len(shares) :]
    return kept


def _fit(prepared: Prepared, screened: Screened, whole: Smoothed, in_folds: list[LinearPredictor]) -> Fit:
    whole = _constrained(prepared, whole)
    refits = [_predictor(prepared, whole), *in_folds]
    model = whole.model
    family, encoder, beta = astuple(refits[0])
    gram = total(whole.grams)
    means = gram.means[: encoder.width]
    if not family.fixed_weights or encoder.saved is not encoder:
        sums = prepared.data.reduce(N_("averaging curves"), encoder.saved, partial(_column_sums, encoder.saved))
        means = sums / sums[0]
    live = frozenset(part for part in encoder.parts if whole.part_df(part) > 0)
    places = family.places(encoder.width)
    term_df = {
        term.name: sum(map(whole.part_df, term.parts))
        if term.parts
        else int(np.count_nonzero(beta[np.unique(places[span])]))
        for term, span in encoder.term_spans
    }
    information = _without_sets(prepared, whole, posterior(whole.fit)) * (1 / model.design_effect)
    estimate = AdditiveEstimate(
        family,
        encoder,
        screened.gram,
        gram,
        beta,
        beta,
        "restricted likelihood",
        linear=solve(screened.gram, screened.encoder.allowed),
        straight=screened.encoder,
        means=means,
        live_parts=live,
        term_df={name: df for name, df in term_df.items() if df},
        effective_df=whole.fit.effective_df,
        scale=whole.dispersion,
        information=information.compressed(importance_of(family, encoder, means)),
    )
    if prepared.request.directions:
        share = whole.constraint_cost * model.design_effect / (whole.deviance or 1.0)
        estimate = replace(estimate, notes=(cost_note(prepared, share),))
    return Fit(prepared, estimate, _as_saved(refits), by_unit=partial(_by_unit, prepared, whole))


def importance_of(family: Family, encoder: Encoder, means: np.ndarray) -> np.ndarray:
    """How much each coefficient's variance matters to the rows."""
    places = family.places(encoder.width)
    weights = np.ones(places.max() + 1)
    weights[places[encoder.layout.width :]] = means[encoder.layout.width :, None]
    return weights


def _column_sums(encoder: Encoder, rows: Rows) -> np.ndarray:
    return encoder.block(rows).sums(rows.row_weights)


def _by_unit(prepared: Prepared, whole: Smoothed, data: Data) -> list[LinearPredictor]:
    """The model, and the same terms fitted without each fold of this data."""
    model = whole.model
    options = prepared.request.options
    step = partial(_by_fold, model.family, model.encoder, whole.beta, options.folds, options.seed)
    grams = data.reduce(N_("summing curves"), model.encoder, step, most=_PASS_ROWS * options.folds).grams
    in_folds = _without_each_fold(prepared, replace(whole, grams=grams), _predictor)
    return _as_saved([_predictor(prepared, whole), *in_folds])


def _inferred(fit: Fit, smoothed: Smoothed, is_simplified: bool) -> Fit:
    """The scored fit with its prediction intervals, its covariance and its debiased coefficients."""
    prepared = fit.prepared
    model = smoothed.model
    assert isinstance(fit.estimate, AdditiveEstimate)
    sample = model.candidates.sample
    if isinstance(recipe := model.encoder.recipe, WeightedRecipe):
        sample = prepared.data.sample(recipe.saved, len(sample))
    estimate = calibrated(fit, with_unknowns(fit.estimate, sample), model.candidates, sample)
    asked = error_kind(prepared)
    kind = _kind_of_errors(prepared, estimate, model.candidates)
    df = estimate.residual_df if estimate.family.estimates_scale else None
    for each in prepared.design.random:
        # What is constant within groups is known from as many cases as there are groups.
        df = max(len(each.rows) - 3.0, 1.0)
    errors = StandardErrors(kind, estimate.information.factor, np.zeros(1), df, np.zeros(len(estimate.beta), bool))
    scale = estimate.variance if kind == "classical" else smoothed.dispersion
    meat = None
    if kind != "classical":
        found = meat_of(prepared, replace(estimate, encoder=model.encoder, beta=smoothed.beta), kind)
        errors = replace(errors, df=df and min(df, found.df), clusters=found.clusters, lags=found.lags)
        # Clusters allow for the design effect themselves.
        meat = partial(found.times, 1 / model.design_effect ** (2 if found.clusters else 1))

    importance = importance_of(estimate.family, estimate.encoder, estimate.means)
    covariance = estimate.information * (scale * model.design_effect)
    if meat and (asked != "classical" and (prepared.request.options.se or prepared.clusters)):
        robust = penalized_sandwich(smoothed.fit, meat, scale, 1.0)
        covariance = _without_sets(prepared, smoothed, robust).compressed(importance)
    refit = Refit(smoothed, estimate.live_parts if is_simplified else estimate.encoder.parts)
    unbiased = _without_sets(prepared, smoothed, penalized_sandwich(refit.fit, meat, scale, refit.prior_ratios))
    debiased = Debiased(_predictor(prepared, smoothed.solved_as(refit.fit)).beta, unbiased)
    errors = replace(errors, factor=covariance.factor, diagonal=covariance.diagonal)
    inestimable = frozenset(part[0].rule for part in refit.inestimable)
    return replace(fit, estimate=replace(estimate, errors=errors, debiased=debiased, inestimable=inestimable))


def _kind_of_errors(prepared: Prepared, estimate: AdditiveEstimate, candidates: CandidateTerms) -> ErrorKind:
    """A number's errors are robust unless asked otherwise. A long table is spared that pass if its errors are even."""
    kind = error_kind(prepared)
    if (
        kind != "classical"
        or prepared.request.options.se
        or not (estimate.family.estimates_scale and estimate.intervals)
    ):
        return kind
    # The residuals of a level that is always 0 say nothing of its variance.
    if estimate.family.separating(estimate.data_gram, estimate.straight.layout.coded).any():
        return kind
    is_even = not estimate.stretches and estimate.intervals.is_even and estimate.family.fixed_weights
    return "classical" if is_even and len(candidates.sample) < prepared.data.train else "hc1"
