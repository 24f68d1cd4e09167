"""The one mechanism: predict on changed rows, average by group, and carry the gradient in the coefficients.

Only the terms that a change touches are encoded again. With eta = x @ beta and a prediction m(eta), the gradient of
a sum of predictions is the sum of m'(eta) x.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import structs

from leastwise.clean.recipe import NumberRule, Rows
from leastwise.core.block import Block
from leastwise.core.scores import Additive
from leastwise.errors import LeastwiseError
from leastwise.formula.spelling import label
from leastwise.formula.tree import CONDITIONS, Call, Expression, Name, Operation, is_leaf
from leastwise.model.fitted import relative_variance
from leastwise.model.predict import Predictor
from leastwise.questions.hypotheses import NO_ERRORS, RESTS_ON_UNTESTED
from leastwise.wording import listed

# New values of some rules, for each row or for all alike.
Change = Mapping[str, np.ndarray | float]
# From eta to what is averaged, and to its derivative.
Scale = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
Index = int | slice | np.ndarray | tuple[slice, np.ndarray]
_STEP = 1e-5


@dataclass(frozen=True)
class Figures(Additive):
    """Sums or averages, by figure and then by group. The `gradients` have a last axis of coefficients.

    `sizes` are the gradients' scale, against which a broken relation between aliased columns is judged.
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
        return Figures(self.values / weights, self.gradients / weights[..., None], self.sizes / weights)

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Figures":
        return Figures(*map(function, (self.values, self.gradients, self.sizes)))


def joined(parts: Sequence[Figures], axis: int = 0) -> Figures:
    return Figures(*(np.concatenate(each, axis) for each in zip(*((p.values, p.gradients, p.sizes) for p in parts))))


@dataclass(frozen=True)
class Groups:
    """Each row's group, from 0 to less than `count`."""

    codes: np.ndarray
    count: int

    @classmethod
    def single(cls, rows: int) -> "Groups":
        return cls(np.zeros(rows, np.intp), 1)

    def totals(self, lines: np.ndarray) -> np.ndarray:
        """Lines by groups."""
        if self.count == 1:
            return lines.sum(axis=1, keepdims=True)
        return np.array([np.bincount(self.codes, line, self.count) for line in lines])

    def products(self, block: Block, lines: np.ndarray) -> np.ndarray:
        """Lines by groups by model columns: X.T @ line within each group."""
        layout, out = block.layout, np.zeros((len(lines), self.count, block.layout.width))
        if self.count == 1:
            out[:, 0, layout.dense], out[:, 0, layout.coded] = lines @ block.values[:-1].T, block.level_sums(lines).T
            return out
        for line, own in zip(lines, out):
            if line.any():
                own[:, layout.dense] = self.totals(block.values[:-1] * line).T
                for pack, code in zip(layout.packs, block.codes):
                    cells = np.bincount(code * self.count + self.codes, line, pack.cells * self.count)
                    own[:, pack.index] = pack.to_columns(cells.reshape(pack.cells, self.count)).T
        return out


def in_target_units(averager: "Averager") -> Scale:
    family, estimates = averager.predictor.fitted.family, averager.predictor.fitted.estimates
    smearing = estimates.smearing ** relative_variance(estimates.smearing_weight, averager.rows.precisions)
    return lambda eta: family.expected(eta, smearing)


def in_proportion(scale: Scale) -> Scale:
    """The logarithm, of which only slopes are wanted."""

    def logged(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, slope = scale(eta)
        return np.log(np.abs(value)), slope / value

    return logged


def on_link_scale(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return eta, np.ones_like(eta)


class Averager:
    """Some rows and their predictions. Each method gives weighted sums, which merge from piece to piece."""

    def __init__(self, predictor: Predictor, rows: Rows) -> None:
        self.predictor, self.rows, self.beta = predictor, rows, predictor.fitted.estimates.beta
        self.weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        self.block = predictor.encoder.averaged(rows)
        with np.errstate(all="ignore"):
            self.eta = self.block.eta(self.beta)

    def weight(self, groups: Groups) -> np.ndarray:
        return groups.totals(self.weights[None])[0]

    @np.errstate(all="ignore")
    def at(self, changes: Sequence[Change], scale: Scale, groups: Groups) -> Figures:
        """The predictions under each of these changes to the same rules."""
        part = _Part(self, changes[0])
        values, slopes, own = [], [], []
        for change in changes:
            block, eta = part.changed(change)
            value, slope = scale(self.eta + (eta - part.eta))
            self._require_finite(value, change)
            values.append(value * self.weights)
            slopes.append(slope * self.weights)
            own.append(groups.products(block, slopes[-1][None])[0])
        gradients = groups.products(self.block, np.array(slopes))
        gradients[..., part.columns] = own
        return Figures(groups.totals(np.array(values)), gradients, groups.totals(np.abs(slopes)))

    @np.errstate(all="ignore")
    def slope(self, rule: NumberRule, scale: Scale, groups: Groups, per: np.ndarray | float = 1.0) -> Figures:
        """The derivative in one number, for a step of `per`. The model columns' own is a central difference."""
        values, extent, part = self.rows.values[rule.name], rule.high - rule.low or 1.0, _Part(self, [rule.name])
        # A step in proportion to the value stays where logs and roots are defined.
        step = _STEP * (np.where(values > 0, np.minimum(values, extent), extent) if rule.low >= 0 else extent / 4)
        high, low = values + step, values - step
        (above, rise), (below, fall) = (part.changed({rule.name: moved}) for moved in (high, low))
        weights, move = self.weights * per / (high - low), rise - fall
        slope = scale(self.eta)[1] * weights
        bend = (scale(self.eta + move / 2)[1] - scale(self.eta - move / 2)[1]) * weights
        self._require_finite(slope * move, [rule.name])
        gradients = groups.products(self.block, bend[None])
        gradients[..., part.columns] += groups.products(above, slope[None]) - groups.products(below, slope[None])
        sizes = np.abs(slope) * (high - low) / extent
        return Figures(groups.totals((slope * move)[None]), gradients, groups.totals(sizes[None]))

    def _require_finite(self, values: np.ndarray, changed: Collection[str]) -> None:
        if not (finite := np.isfinite(values)).all():
            place = self.rows.place(int(finite.argmin()))
            raise LeastwiseError(
                f"The prediction for {place} is undefined or too large once {listed(changed)} is changed.",
                "Keep to values that the model's functions take, or leave such rows out with --where.",
            )


class _Part:
    """The terms that read some rules, and what they add to eta."""

    def __init__(self, averager: Averager, names: Collection[str]) -> None:
        encoder, self._averager = averager.predictor.encoder, averager
        self._encoder, self.columns = encoder.restricted(averager.predictor.terms_reading(names))
        self._beta = np.append(0.0, averager.beta[self.columns[1:]])

    @cached_property
    def eta(self) -> np.ndarray:
        return self.changed({})[1]

    def changed(self, change: Change) -> tuple[Block, np.ndarray]:
        rows = self._averager.rows
        values = {name: np.broadcast_to(value, len(rows)) for name, value in change.items()}
        # A value that is set is no longer unknown, but a row whose value was missing stays marked so.
        unknown = {name: marks for name, marks in rows.unknown.items() if name not in change}
        shares = {key: share for key, share in rows.shares.items() if key[0] not in change}
        rows = replace(rows, values=rows.values | values, unknown=unknown, shares=shares)
        block = self._encoder.averaged(rows)
        return block, block.times(self._beta)


def pieces(predictor: Predictor, rows: Rows) -> Iterator[tuple[np.ndarray | slice, Rows]]:
    """Pieces small enough to encode, each after its indices. Rows with a new level, which need more room, are apart."""
    most = predictor.encoder.block_rows
    unknown = np.any([np.zeros(len(rows), bool), *rows.unknown.values()], axis=0)
    for start in range(0, len(rows), most):
        span = slice(start, start + most)
        known = np.flatnonzero(~unknown[span]) + start if unknown[span].any() else span
        if len(piece := rows.take(known)):
            yield known, replace(piece, unknown={})
    indices, most = np.flatnonzero(unknown), 2**22 // predictor.encoder.width + 1
    yield from ((indices[at : at + most], rows.take(indices[at : at + most])) for at in range(0, len(indices), most))


class Held:
    """A model in which each condition, such as `age > 50`, is a column of its own. A slope then leaves jumps alone."""

    def __init__(self, predictor: Predictor) -> None:
        fitted, self._encoder = predictor.fitted, predictor.encoder
        self.conditions: dict[str, Expression] = {}
        terms = [structs.replace(t, variables=tuple(map(self._named, t.variables))) for t in fitted.design.terms]
        design = structs.replace(fitted.design, terms=tuple(terms))
        self.predictor = Predictor(replace(fitted, design=design)) if self.conditions else predictor

    def rows(self, rows: Rows) -> Rows:
        values = {name: self._encoder.numbers(condition, rows) for name, condition in self.conditions.items()}
        return replace(rows, values=rows.values | values)

    def _named(self, part: Expression) -> Expression:
        if is_leaf(part):
            return part
        if isinstance(part, Operation) and part.operator in CONDITIONS:
            self.conditions[label(part)] = part
            return Name(label(part), part)
        if isinstance(part, Operation):
            return Operation(part.operator, tuple(map(self._named, part.operands)))
        return structs.replace(part, argument=self._named(part.argument)) if isinstance(part, Call) else part


@dataclass(frozen=True)
class Judged:
    """Figures with their standard errors. NaN is undefined, for the reason in `notes`."""

    values: np.ndarray
    errors: np.ndarray
    notes: np.ndarray


def judged(predictor: Predictor, figures: Figures, changed: Collection[str], *, alone: bool = True) -> Judged:
    """The delta method, for averages in which the rules named `changed` were varied.

    Unless they must vary `alone`, a figure may include what aliased columns would have added, as a coefficient does.
    """
    estimates, values = predictor.fitted.estimates, figures.values.copy()
    errors, notes = np.full(values.shape, np.nan), np.full(values.shape, None, object)
    own = predictor.encoder.restricted(predictor.terms_reading(changed))[1][1:]
    if estimates.factor is None:
        notes[:] = NO_ERRORS
    else:
        untested = own[predictor.untested[own]]
        errors = np.linalg.norm(figures.gradients @ estimates.factor, axis=-1)
        # The smearing factor moves every prediction as the intercept does.
        errors = np.hypot(errors, figures.gradients[..., 0] * estimates.smearing_error)
        rests = (np.abs(figures.gradients[..., untested]) > 1e-9 * figures.sizes[..., None]).any(axis=-1)
        errors[rests], notes[rests] = np.nan, RESTS_ON_UNTESTED
    if alone:
        barred = np.intersect1d(own, predictor.encoder.barred)
        unseen = (np.abs(figures.gradients[..., barred]) > 1e-9 * figures.sizes[..., None]).any(axis=-1)
        if estimates.tripwire is not None:
            unseen |= np.abs(figures.gradients @ estimates.tripwire) > figures.sizes
        values[unseen], errors[unseen] = np.nan, np.nan
        notes[unseen] = "not estimable: the training rows never vary these columns apart"
    return Judged(values, errors, notes)
