"""The curved model: chosen on a sample, estimated on all rows, and scored on rows that had no say in either."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import msgspec
import numpy as np

from leastwise import limits
from leastwise.clean.filter import folds_of
from leastwise.clean.recipe import CategoryRule, Recipe, Rows
from leastwise.core.pieces import Cross, Pieces
from leastwise.core.shortening import shortened
from leastwise.core.smoothing import Smoothed, smooth
from leastwise.core.spread import Scale, Spread, widening
from leastwise.design.axes import Part, cells_in, rules_of
from leastwise.design.cells import CellEncoder, placed
from leastwise.design.terms import Design, Term, rule_names
from leastwise.estimate.curved_gaps import reading_only, unknowns, widenings, with_curved_fills
from leastwise.estimate.inference import Estimate
from leastwise.estimate.new_units import unit_of
from leastwise.estimate.scoring import HeldOut, Scoreboard, Scored, Scorer, score
from leastwise.estimate.stock import Stock
from leastwise.estimate.structure import Trial, Weighing, choose, observed
from leastwise.families import Family
from leastwise.families.family import Seen
from leastwise.formula.tree import Name
from leastwise.model.fitted import Estimates, relative_variance
from leastwise.passes.data import reduce_rows
from leastwise.passes.threads import in_order
from leastwise.prepare.offers import axes_for, trimmed, widened
from leastwise.prepare.prepared import Prepared

SAMPLE_ROWS, _MOST_SAMPLE_ROWS = 30_000, 120_000
# With fewer telling rows than this, in all or for each column, the choices would flatter a score that left them out.
REPEAT_BELOW, _REPEAT_BELOW_EACH = 2_500, 150
_MOST_PASSES, _STRIDE = 12, 3.0


@dataclass(frozen=True)
class Curved:
    """`freedom` has each term's effective degrees of freedom, and `sample` is cleaned by the model's recipe.

    The board's held-out etas are on the scale of the straight model's family, since folds may differ in their link.
    """

    prepared: Prepared
    family: Family
    encoder: CellEncoder
    estimates: Estimates
    freedom: list[float]
    board: Scoreboard
    sample: Rows

    def scored(self, part: str) -> Scored:
        return self.board[0, part]


def stock_of(prepared: Prepared, straight: Estimate, size: int) -> tuple[Stock, Recipe]:
    """All that a curved model may be made of, on a sample of at most this size."""
    recipe = with_curved_fills(prepared, straight.encoder.recipe, widened(prepared, straight.encoder), size)
    sample = prepared.data.sample(recipe, size)
    kept = [name for name, rule in recipe.rules.items() if rule.column not in prepared.request.chosen]
    return Stock(axes_for(recipe, straight.encoder.design, sample), sample, kept), recipe


def fit_curved(prepared: Prepared, straight: Estimate) -> Curved:
    """`straight` is the full straight model, whose columns and family it starts from."""
    data, options, plain = prepared.data, prepared.request.options, straight.plain
    # A row of the rarer of two classes tells about as much as two rows of a number.
    telling = min(2 * straight.family.telling_rows(plain)[0], plain.rows)
    stock, recipe = stock_of(prepared, straight, int(min(SAMPLE_ROWS * plain.rows / telling, _MOST_SAMPLE_ROWS)))
    # An offset is on the straight model's scale, which leaves no choice of link.
    sample, families = (
        stock.sample,
        [straight.family] if prepared.design.offsets else straight.family.curved(prepared.lowest),
    )
    fold = folds_of(sample, options.folds, data.seed)
    repeats = len(sample) == data.train and telling < max(REPEAT_BELOW, _REPEAT_BELOW_EACH * len(recipe.rules))
    chosen = partial(_chosen, stock, straight, families)
    tasks = [partial(chosen, np.flatnonzero(fold != each)) for each in range(options.folds * repeats)]
    trial, *without = in_order([partial(chosen, slice(None)), *tasks])

    fits = _on_all_rows(prepared, recipe, trial, 1 if repeats else options.folds)
    encoder, estimates, freedom, betas = _assembled(prepared, recipe, trial, fits)
    family, kept = trial.weighing.family, 0 if data.train <= limits.OUT_OF_FOLD_ROWS else None
    scorer, typical = (
        Scorer(family, encoder, betas[:, None], data.seed, kept=kept),
        float(np.exp(prepared.log_weights / plain.rows)),
    )
    smearing, board = score(data, scorer, typical)
    if (0, "train") not in board:
        board |= data.reduce("scoring", encoder, scorer)
    if smearing:
        estimates = replace(estimates, smearing=float(smearing.factors[0, 0]), smearing_weight=smearing.weight)
    # The trimmed recipe numbers levels anew.
    same = all(rule is recipe.rules[name] for name, rule in encoder.recipe.rules.items()) and recipe is recipe.saved
    rows = sample if same else data.pick(encoder.recipe, np.asarray(sample.positions))
    factor = estimates.smearing ** relative_variance(estimates.smearing_weight, rows.precisions)
    if repeats:
        held_out = np.empty(len(sample))
        for each, other in enumerate(without):
            at = np.flatnonzero(fold == each)
            held_out[at] = other.weighing.family.straightened(other.predict(at, trial.seen.offset[at]))[0]
        held = [HeldOut(rows.places, rows.origins, fold.astype(np.int8), rows.y, held_out, factor)]
        board[0, "cv"] = Scored(
            straight.family.tally(Seen(rows.y, held_out, rows.weights, rows.counts, trial.seen.offset, factor)),
            None,
            held,
        )
    else:
        held_out = family.straightened(encoder.block(rows).eta(betas)[np.arange(len(rows)), fold + 1])[0]
        held = [each._replace(eta=family.straightened(each.eta)[0]) for each in board[0, "cv"].held_out or ()]
        board[0, "cv"] = board[0, "cv"]._replace(held_out=held)
    if (unit := unit_of(prepared, straight.encoder)) and unit in recipe.rules:
        eta = family.straightened(_without_units(prepared, recipe, trial, fits, unit))[0]
        board[0, "new_units"] = Scored(
            straight.family.tally(Seen(rows.y, eta, rows.weights, rows.counts, smearing=factor))
        )
    spreads, fills = unknowns(encoder, estimates.beta, rows)
    encoder = CellEncoder(encoder.design, msgspec.structs.replace(encoder.recipe, fills=fills))
    estimates = replace(estimates, spreads=spreads)
    if not family.target.classes:
        predictions = straight.family.outcome(held_out, factor)
        errors = (rows.y - predictions) / np.sqrt(relative_variance(typical, rows.precisions))
        eta = encoder.block(rows).eta(estimates.beta)
        noise = float(np.mean(np.square(family.working(eta, encoder.response(rows))[1] - eta))) or np.inf
        expected = {name: spread / noise for name, spread in spreads.items()}
        gaps = widenings(encoder.recipe, rows, errors / Scale.of(predictions, errors, top=0.2)(predictions), expected)
        errors /= widening(gaps, rows.gaps)
        spread = Spread.of(predictions, errors, 0.0 if prepared.lowest >= 0 else None, typical)
        estimates = replace(estimates, spread=replace(spread, gaps=gaps))
    return Curved(prepared, family, encoder, estimates, freedom, board, rows)


def _chosen(stock: Stock, straight: Estimate, families: Sequence[Family], at: np.ndarray | slice) -> Trial:
    return choose(stock, families, observed(straight, stock.sample, at))


@dataclass(frozen=True)
class _Summing:
    """One pass at `beta`, which gives each fold's cross-products. The last `lone` cells are one category's."""

    encoder: CellEncoder
    parts: list[Part]
    lone: int
    weighing: Weighing
    beta: np.ndarray
    folds: int
    seed: int

    def __call__(self, rows: Rows) -> tuple[tuple[Cross, ...], np.ndarray]:
        """Beside them is each cell's weight."""
        pieces = Pieces(placed(self.parts, rows), self.lone)
        offset = self.encoder.offset(rows)
        eta = pieces.times(self.beta) + self.weighing.centre + offset
        weights, target = self.weighing(eta, self.encoder.response(rows), rows.weights)
        target -= offset
        shares = pieces.sums(np.ones(len(rows)) if rows.weights is None else rows.weights)
        if self.folds == 1:
            return (pieces.cross(weights, target),), shares
        fold = folds_of(rows, self.folds, self.seed)
        members = (np.flatnonzero(fold == each) for each in range(self.folds))
        return tuple(pieces.take(at).cross(weights[at], target[at]) for at in members), shares


@dataclass(frozen=True)
class _Fits:
    """The fit to all rows and then without each fold, with the cells of `parts` in order, and the cells' `shares`."""

    parts: list[Part]
    fits: list[Smoothed]
    shares: np.ndarray


def _on_all_rows(prepared: Prepared, recipe: Recipe, trial: Trial, folds: int) -> _Fits:
    """Newton's method from the sample's fit, which one pass ends if the weights are fixed."""
    data, weighing, rows = prepared.data, trial.weighing, trial.seen.rows * prepared.data.train / len(trial.eta)
    beta = trial.reopened() if len(trial.eta) < data.train else trial.beta
    parts, (priors, sizes) = trial.parts, trial.priors()
    encoder, lone = _encoder(prepared.design, recipe, parts), cells_in(trial.lone) if trial.lone else 0
    for count in range(_MOST_PASSES):
        summing = _Summing(encoder, parts, lone, weighing, beta, folds, data.seed)
        crosses, shares = data.reduce("summing curves", encoder, summing)
        whole, steps = reduce(add, crosses), 6 * (count < 2 and len(trial.eta) < data.train)
        fit = smooth(priors, priors.rotated(whole), rows, sizes, weighing.dispersion, steps)
        fit = fit.pruned(weighing.dispersion) if steps else fit
        step, sizes = fit.beta - beta, fit.sizes
        if weighing.family.fixed_weights or whole.squares(step) < (weighing.dispersion or fit.dispersion):
            break
        beta = beta + step / max(np.abs(step).max() / _STRIDE, 1.0)
    rotated = [priors.rotated(cross) for cross in crosses] if folds > 1 else []
    others = (reduce(add, rotated[:each] + rotated[each + 1 :]) for each in range(len(rotated)))
    return _Fits(parts, [fit, *(Smoothed(priors, each, rows, sizes) for each in others)], shares / shares[0])


def _without_units(prepared: Prepared, recipe: Recipe, trial: Trial, found: _Fits, unit: str) -> np.ndarray:
    """Each sampled row's eta, by the same parts fitted to the folds that lack its unit."""
    fit, sample, rule = found.fits[0], trial.stock.sample, recipe.rules[unit]
    codes, folds, seed = sample.values[unit].astype(np.intp), prepared.request.options.folds, prepared.data.seed
    pooled = codes == (rule.other if isinstance(rule, CategoryRule) else -1)
    sample = replace(sample, units=np.where(pooled, np.arange(len(sample)), codes))
    encoder, lone = _encoder(prepared.design, recipe, found.parts), cells_in(trial.lone) if trial.lone else 0
    summing = _Summing(encoder, found.parts, lone, trial.weighing, fit.beta, folds, seed)
    rotated = [fit.priors.rotated(cross) for cross in reduce_rows(sample, encoder, summing)[0]]
    others = (reduce(add, rotated[:each] + rotated[each + 1 :]) for each in range(folds))
    betas = np.column_stack([Smoothed(fit.priors, each, trial.seen.rows, fit.sizes).beta for each in others])
    etas = Pieces(placed(found.parts, sample)).times(betas) + trial.weighing.centre
    return etas[np.arange(len(sample)), folds_of(sample, folds, seed)]


def _assembled(
    prepared: Prepared, recipe: Recipe, trial: Trial, found: _Fits
) -> tuple[CellEncoder, Estimates, list[float], np.ndarray]:
    """The model of the parts that are left, term by term, and a column of cells for each fit."""
    fit, ends = found.fits[0], np.cumsum([1, *map(cells_in, found.parts)])
    spans = [*fit.priors.components[1:], slice(-1, None)]
    live = [at for at, span in zip(range(len(found.parts)), spans) if fit.sizes[span].any()]
    recipe, parts = trimmed(recipe, [found.parts[at] for at in live], trial.stock.kept)
    offsets = {name for offset in prepared.design.offsets for name in rule_names(offset)}
    recipe = reading_only(recipe, offsets.union(*map(rules_of, parts)))
    encoder, places = _encoder(prepared.design, recipe, parts), dict(zip(parts, live))
    cells = np.hstack([0, *(np.arange(ends[places[part]], ends[places[part] + 1]) for part in encoder.parts)])
    freedom = [sum(float(fit.freedom[spans[places[part]]].sum()) for part in t.parts) for t in encoder.design.terms]

    betas = np.column_stack([each.beta for each in found.fits])[cells]
    betas[0] += trial.weighing.centre
    dispersion = trial.weighing.dispersion or fit.dispersion
    # What ties the lone levels to the other cells would make the file many times larger, and only narrows intervals.
    factor = np.pad(fit.factor, ((0, len(fit.shrink)), (0, 0)))[cells] * dispersion**0.5
    alone = np.pad(fit.shrink, (len(fit.factor), 0))[cells] * dispersion
    factor, rest = shortened(factor, found.shares[cells])
    estimates = Estimates(np.zeros(len(cells)), betas[:, 0], found.shares[cells], factor, None, 1.0, None)
    return encoder, replace(estimates, alone=alone + rest), freedom, betas


def _encoder(design: Design, recipe: Recipe, parts: Sequence[Part]) -> CellEncoder:
    """A term for each column in the table's order, and then one for each pair of columns."""
    order = {name: at for at, name in enumerate(recipe.rules)}
    grouped: dict[tuple[str, ...], list[Part]] = {}
    for part in parts:
        grouped.setdefault(tuple(sorted(rules_of(part), key=order.__getitem__)), []).append(part)
    terms = tuple(
        Term(":".join(names), tuple(map(Name, names)), (False,) * len(names), (), (), parts=tuple(grouped[names]))
        for names in sorted(grouped, key=lambda names: (len(names), [order[name] for name in names]))
    )
    design = msgspec.structs.replace(design, terms=terms, intercept=True, less_offsets=False, shape="curved")
    return CellEncoder(design, recipe)
