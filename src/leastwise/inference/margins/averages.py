"""The one mechanism: predict on changed rows, average by group, and carry the gradient in the coefficients.

Only the terms that a change touches are encoded again. With eta = x @ beta and a prediction m(eta), the gradient of
a sum of predictions is the sum of m'(eta) x.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.inference.hypotheses import NO_ERRORS, RESTS_ON_UNTESTED
from leastwise.language import N_, _
from leastwise.linalg.model_matrix import ModelMatrix
from leastwise.model.fitted import Fitted, relative_variance
from leastwise.model.predict import Predictor
from leastwise.recipe.recipe import NumberRule, Rows
from leastwise.records import Record
from leastwise.stats.scores import Additive
from leastwise.wording import listed

# New values of some rules, for each row or for all alike.
Change = Mapping[str, np.ndarray | float]
# From eta (predictors by rows) to what is averaged (outcomes by rows), and to its derivatives (outcomes by eta).
Scale = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
Index = int | slice | np.ndarray | tuple[slice, np.ndarray | int]
_STEP = 1e-5
_STACKED_ROWS = 30_000


class Figures(Additive, frozen=True):
    """Sums or averages, by line, group and outcome, of which there is one unless the target has several classes.

    The `gradients` have a last axis of coefficients. `sizes` are their scale, against which a broken relation between
    aliased columns is judged.
    """

    values: np.ndarray
    gradients: np.ndarray
    sizes: np.ndarray

    def __getitem__(self, index: Index) -> "Figures":
        return self.mapped(lambda part: part[index])

    def __sub__(self, other: "Figures") -> "Figures":
        return Figures(self.values - other.values, self.gradients - other.gradients, self.sizes + other.sizes)

    def over(self, weights: np.ndarray) -> "Figures":
        """The averages, given each group's weight."""
        each = weights[:, None]
        return Figures(self.values / each, self.gradients / each[..., None], self.sizes / each)

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Figures":
        return Figures(*map(function, (self.values, self.gradients, self.sizes)))


def joined(parts: Sequence[Figures], axis: int = 0) -> Figures:
    return Figures(*(np.concatenate(each, axis) for each in zip(*((p.values, p.gradients, p.sizes) for p in parts))))


class Groups(Record, frozen=True):
    """Each row's group, from 0 to less than `count`."""

    codes: np.ndarray
    count: int

    def totals(self, lines: np.ndarray) -> np.ndarray:
        """The sums along a last axis of rows. The groups become the second axis."""
        flat = lines.reshape(-1, len(self.codes))
        sums = flat.sum(axis=1) if self.count == 1 else [np.bincount(self.codes, line, self.count) for line in flat]
        return np.moveaxis(np.reshape(sums, (*lines.shape[:-1], self.count)), -1, 1)


def in_target_units(averager: "Averager") -> Scale:
    family = averager.predictor.fitted.family
    estimates = averager.predictor.fitted.estimates
    smearing = estimates.smearing ** relative_variance(estimates.smearing_weight, averager.rows.precisions)
    # An eta may have a copy of the rows for each of several changes.
    return lambda eta: family.expected(eta, np.resize(smearing, eta.shape[1]) if np.ndim(smearing) else smearing)


def per_exposure(fitted: Fitted, rows: Rows) -> Rows:
    """The rows with one unit of any exposure each, whose predictions are rates."""
    name = fitted.family.target.exposure
    return replace(rows, values=rows.values | {name: np.ones(len(rows))}) if name in rows.values else rows


def in_proportion(scale: Scale) -> Scale:
    """The logarithm, of which only slopes are wanted."""

    def logged(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, slope = scale(eta)
        return np.log(np.abs(value)), slope / value[:, None]

    return logged


def on_link_scale(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return eta, np.eye(len(eta))[..., None] * np.ones(eta.shape[1])


class Averager:
    """Some rows and their predictions. Each method gives weighted sums by group, which merge from piece to piece."""

    def __init__(self, predictor: Predictor, rows: Rows, groups: Groups | None = None) -> None:
        self.predictor = predictor
        self.rows = rows
        self.groups = groups or Groups(np.zeros(len(rows), np.intp), 1)
        self._places = predictor.places
        self.beta = predictor.fitted.estimates.beta[self._places]
        self.weights = rows.row_weights
        # Absorbed effects move with the coefficients so as to keep the rows' predictions about where they are.
        self._anchored = bool(predictor.fitted.design.absorbed)
        self.block = predictor.encoder.averaged(rows)
        with np.errstate(all="ignore"):
            self.eta = self.block.eta(self.beta).T

    def thinned(self, count: int) -> "Averager":
        """At most so many rows, spread evenly over the order of eta, and shifted to have the average prediction."""
        if count >= len(self.rows):
            return self
        ranks = ((np.arange(count) + 0.5) * len(self.rows) / count).astype(int)
        few = Averager(self.predictor, self.rows.take(np.sort(np.argsort(self.eta[0], kind="stable")[ranks])))
        wanted = self._average()[0]
        most = few.eta.std()
        for _step in range(3):
            average, slopes = few._average()
            few.eta = few.eta + np.linalg.lstsq(slopes, wanted - average)[0].clip(-most, most)[:, None]
        return few

    def _average(self) -> list[np.ndarray]:
        return [np.average(each, axis=-1, weights=self.weights) for each in in_target_units(self)(self.eta)]

    @property
    def weight(self) -> np.ndarray:
        """Of each group."""
        return self.groups.totals(self.weights[None])[0]

    @cached_property
    def _column_sums(self) -> np.ndarray:
        return _products(self.block, self.weights, self.groups)

    def at(self, changes: Sequence[Change], scale: Scale) -> Figures:
        """A line for each of these changes to the same rules: the predictions under it."""
        part = _Part(self, changes[0])
        together = max(_STACKED_ROWS // len(self.rows), 1)
        starts = range(0, len(changes), together)
        return joined([self._stacked(part, changes[at : at + together], scale) for at in starts])

    @np.errstate(all="ignore")
    def moves(self, changes: Sequence[Change], scale: Scale) -> np.ndarray:
        """How far each row's prediction moves under each of these changes, as outcomes by lines by rows."""
        values = scale(_Part(self, changes[0]).predicted(changes)[1])[0]
        return values.reshape(len(values), len(changes), -1) - scale(self.eta)[0][:, None]

    @np.errstate(all="ignore")
    def _stacked(self, part: "_Part", changes: Sequence[Change], scale: Scale) -> Figures:
        """The same from one block, which has a copy of the rows for each change."""
        lines = len(changes)
        groups = self.groups
        block, eta = part.predicted(changes)
        values, slopes = scale(eta)
        codes = np.add.outer(np.arange(lines) * groups.count, groups.codes).ravel()
        own = _products(block, slopes * np.tile(self.weights, lines), Groups(codes, lines * groups.count))
        own = np.moveaxis(own.reshape(*own.shape[:2], lines, groups.count, -1), 2, 0)
        values, slopes = (np.moveaxis(each.reshape(*each.shape[:-1], lines, -1), -2, 0) for each in (values, slopes))
        self._require_finite(values.reshape(-1, len(self.rows)), changes[0])
        # On a linear scale all rows have the least slope, and the columns that stay are not visited again.
        least = slopes.min(axis=-1, keepdims=True)
        products = least[..., None] * self._column_sums + _products(self.block, (slopes - least) * self.weights, groups)
        before = products[..., 1:].copy() if self._anchored else 0.0
        products[..., part.columns] = own
        products[..., 1:] -= before
        return self._figures(values * self.weights, products, np.abs(slopes) * self.weights)

    @np.errstate(all="ignore")
    def slope(self, rule: NumberRule, scale: Scale, per: np.ndarray | float = 1.0, over: float = 0.0) -> Figures:
        """One line: the derivative in a number, for a step of `per`.

        The model columns' own is a central difference, `over` so much each way if that is given.
        """
        groups = self.groups
        values = self.rows.values[rule.name]
        extent = rule.high - rule.low or 1.0
        part = _Part(self, [rule.name])
        # A step in proportion to the value stays where logs and roots are defined.
        step = _STEP * (np.where(values > 0, np.minimum(values, extent), extent) if rule.low >= 0 else extent / 4)
        high = values + (over or step)
        low = values - (over or step)
        if self.predictor.fitted.design.shape == "curved":
            # A curve has another slope beyond its range, which is not that of the rows at its ends.
            high = np.minimum(high, np.maximum(values, rule.high))
            low = np.maximum(low, np.minimum(values, rule.low))
        (above, rise), (below, fall) = (part.changed({rule.name: moved}) for moved in (high, low))
        weights = self.weights * per / (high - low)
        move = rise - fall
        slope, ahead, behind = (scale(self.eta + side * move)[1] for side in (0, 0.5, -0.5))
        # A row on a kink, such as a floor at zero, is no sign of curvature.
        bend = np.where(np.abs(ahead - behind) < np.maximum(np.abs(ahead), np.abs(behind)), ahead - behind, 0.0)
        slope = slope * weights
        self._require_finite(changes := (slope * move).sum(axis=1), [rule.name])
        products = _products(self.block, bend * weights, groups)
        products[..., 1:] *= not self._anchored
        products[..., part.columns] += _products(above, slope, groups) - _products(below, slope, groups)
        return self._figures(changes[None], products[None], (np.abs(slope) * (high - low) / extent)[None])

    def _figures(self, values: np.ndarray, products: np.ndarray, sizes: np.ndarray) -> Figures:
        """The first axes are of lines and outcomes. `products` go on by predictor, group and model column."""
        groups = self.groups
        lines, outcomes = products.shape[:2]
        gradients = np.zeros((lines, groups.count, outcomes, self._places.max() + 1))
        for predictor, places in enumerate(self._places.T):
            gradients[..., places] += products[:, :, predictor].swapaxes(1, 2)
        return Figures(groups.totals(values), gradients, groups.totals(sizes.sum(axis=2)))

    def _require_finite(self, values: np.ndarray, changed: Collection[str]) -> None:
        if not (finite := np.isfinite(values).all(axis=0)).all():
            problem = N_("The answer for {row} is undefined or too large.")
            if changed:
                problem = N_("The answer for {row} is undefined or too large once {columns} is changed.")
            raise LeastwiseError(
                _(problem, row=self.rows.place(int(finite.argmin())), columns=listed(changed)),
                _("Keep to values that the model's functions take, or leave such rows out with --where."),
            )


def _products(block: ModelMatrix, lines: np.ndarray, groups: Groups) -> np.ndarray:
    """X.T @ line within each group. A last axis of rows becomes two, of groups and of model columns."""
    sums = block.sums_by(lines.reshape(-1, len(block)), groups.codes, groups.count)
    return sums.reshape(*lines.shape[:-1], groups.count, -1)


class _Part:
    """The terms that read some rules, and what they and the offsets add to eta."""

    def __init__(self, averager: Averager, names: Collection[str]) -> None:
        self._rows = averager.rows
        self._whole_eta = averager.eta
        self._encoder, self.columns = averager.predictor.encoder_for(names)
        self._beta = averager.beta[self.columns] * (self.columns > 0)[:, None]

    @cached_property
    def eta(self) -> np.ndarray:
        return self.changed({})[1]

    def predicted(self, changes: Sequence[Change]) -> tuple[ModelMatrix, np.ndarray]:
        """As `changed`, with the whole model's eta."""
        block, eta = self.changed(*changes)
        return block, np.tile(self._whole_eta, len(changes)) + (eta - np.tile(self.eta, len(changes)))

    def changed(self, *changes: Change) -> tuple[ModelMatrix, np.ndarray]:
        """The rows under each change in turn."""
        rows = self._rows
        count = len(rows)
        if len(changes) > 1:
            read = {name for term in self._encoder.design.terms for name in term.rules}
            read.update(self._encoder.design.offset_rules)
            values, gaps = ({name: each[name] for name in read & each.keys()} for each in (rows.values, rows.gaps))
            rows = replace(rows, values=values, gaps=gaps).take(np.tile(np.arange(count), len(changes)))
        values = {name: np.concatenate([np.broadcast_to(each[name], count) for each in changes]) for name in changes[0]}
        # A value that is set is no longer unknown, but a row whose value was missing stays marked so, unless the
        # change sets that mark too.
        gaps = {name: values.get(f"gap({name})", marks) for name, marks in rows.gaps.items()}
        unknown = {name: marks for name, marks in rows.unknown.items() if name not in values}
        shares = {key: share for key, share in rows.shares.items() if key[0] not in values}
        rows = replace(rows, values=rows.values | values, gaps=gaps, unknown=unknown, shares=shares)
        block = self._encoder.averaged(rows)
        return block, block.eta(self._beta).T


def pieces(predictor: Predictor, rows: Rows) -> Iterator[tuple[np.ndarray | slice, Rows]]:
    """Pieces small enough to encode, each after its indices. Rows with a new level, which need more room, are apart."""
    most = predictor.encoder.block_rows
    unknown = np.any([np.zeros(len(rows), bool), *rows.unknown.values()], axis=0)
    for start in range(0, len(rows), most):
        span = slice(start, start + most)
        known = np.flatnonzero(~unknown[span]) + start if unknown[span].any() else span
        if len(piece := rows.take(known)):
            yield known, replace(piece, unknown={})
    indices = np.flatnonzero(unknown)
    most = 2**22 // predictor.encoder.width + 1
    yield from ((indices[at : at + most], rows.take(indices[at : at + most])) for at in range(0, len(indices), most))


class Judged(Record, frozen=True):
    """Figures with their standard errors. NaN is undefined, for the reason in `notes`."""

    values: np.ndarray
    errors: np.ndarray
    notes: np.ndarray


def judged(predictor: Predictor, figures: Figures, changed: Collection[str], *, alone: bool = True) -> Judged:
    """The delta method, for averages in which the rules named `changed` were varied.

    Unless they must vary `alone`, a figure may include what aliased columns would have added, as a coefficient does.
    """
    estimates = predictor.fitted.estimates
    values = figures.values.copy()
    gradients = figures.gradients
    errors = np.full(values.shape, np.nan)
    notes = np.full(values.shape, _(NO_ERRORS), object)
    own = predictor.encoder_for(changed)[1][1:]

    def rests_on(columns: np.ndarray) -> np.ndarray:
        sizes = np.abs(gradients[..., predictor.places[columns].ravel()]).max(axis=-1, initial=0.0)
        return sizes > 1e-9 * figures.sizes

    if estimates.covariance:
        values, variances = estimates.inferred(values, gradients)
        # The smearing factor moves every prediction as the intercept does.
        errors = np.sqrt(variances + np.square(gradients[..., 0] * estimates.smearing_error))
        untested = rests_on(np.intersect1d(own, predictor.untested))
        errors[untested] = np.nan
        notes[untested] = _(RESTS_ON_UNTESTED)
        notes[~untested] = None
    if alone:
        unseen = rests_on(np.intersect1d(own, predictor.inestimable))
        for places in predictor.places.T if estimates.estimability is not None else ():
            columns = gradients[..., places]
            # Where predictors share their slopes, as ordered classes do, they share the average row too.
            sharing = predictor.places[0, predictor.places[-1] == places[-1]]
            columns[..., 0] = gradients[..., sharing].sum(axis=-1)
            unseen |= np.abs(columns @ estimates.estimability) > figures.sizes
        values[unseen] = np.nan
        errors[unseen] = np.nan
        notes[unseen] = _("not estimable: the training rows never vary these columns apart")
    return Judged(values, errors, notes)
