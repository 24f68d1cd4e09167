"""A mixed model as a straight one whose Gram matrix is that of generalized least squares.

Linear models follow lme4 and lmerTest: REML, with Satterthwaite's degrees of freedom. Logistic and Poisson models
follow `glmer`: the Laplace approximation, with errors from its Hessian in all the parameters.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec import field
from msgspec.structs import asdict, replace

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.fitting.estimate import Estimate, StandardErrors
from leastwise.fitting.fit import Fit
from leastwise.fitting.irls import unconverged
from leastwise.fitting.least_squares import FOLD_DIGITS, LeastSquares
from leastwise.fitting.mixed.criterion import Laplace, Restricted, Roots, Solved, with_effects
from leastwise.fitting.mixed.sums import MixedPass
from leastwise.fitting.scoring import LinearPredictor
from leastwise.language import _
from leastwise.linalg.covariance import semidefinite_root
from leastwise.linalg.gram import Gram
from leastwise.linalg.solve import solve
from leastwise.linalg.solvers.blocked import MixedSums
from leastwise.linalg.solvers.minimize import minimum
from leastwise.model.results import Finding, Method
from leastwise.passes.data import Data
from leastwise.prepare.prepared import Prepared
from leastwise.stats.scores import Scores
from leastwise.terms.design import INTERCEPT, RandomEffects
from leastwise.terms.encoder import Encoder
from leastwise.terms.fold_grams import FoldGrams
from leastwise.wording import listed, quoted

# A column's unit means join the model if they vary by so many standard errors more than chance gives.
_BETWEEN_UNITS = 2.0
# And if the columns that are constant within units leave this much of their spread.
_NEW_PART = 0.2
# A column counts as constant within units if it has less than this share of its variation there, and less than that
# of so many rows. Its slope within them would rest on a few stray rows, yet predict the differences between new units.
_WITHIN_SHARE = 0.02
_WITHIN_ROWS = 20
# So many standard errors show that a column goes with the units' own effects.
_CONFOUNDED = 2.5
# With more coefficients, the log determinant's small part in their errors does not repay a fit for each.
_MOST_DIFFERENCED = 60


class MixedEstimate(Estimate, frozen=True, kw_only=True):
    """Its encoder holds the predicted effects. `criterion` is -2 log likelihood but for a constant of the family.

    `confounded` are the model columns whose effects between units clearly differ from those within them.
    """

    confounded: list[int]
    criterion: float
    parameters: int
    model_errors: StandardErrors

    @property
    def residual_df(self) -> float:
        return self.working_gram.rows - self.rank

    @property
    def bread(self) -> None:
        return None

    def training_scores(self, log_weights: float, seen: Scores) -> Scores:
        """The scores of the rows count their groups' predicted effects."""
        likelihood = (log_weights - self.criterion) / 2
        scores: Scores = {
            "sigma": self.variance**0.5,
            "scale": "target",
            "adj_r2": None,
            "f_statistic": None,
            "f_p_value": None,
        }
        if not self.family.fixed_weights:
            deviance = (seen.get("mean_deviance") or 2 * seen.get("log_loss", 0.0)) * self.data_gram.weight
            # What the rows' own likelihood has beyond their deviance is the saturated model's.
            likelihood = seen.get("log_likelihood", -deviance / 2) + (deviance - self.criterion) / 2
            scores = {"deviance": deviance}
        count = self.rank + self.parameters + self.family.fixed_weights
        criteria = {"aic": 2 * count - 2 * likelihood, "bic": np.log(self.data_gram.rows) * count - 2 * likelihood}
        return scores | {"log_likelihood": likelihood} | criteria


class _Problem:
    """One set of columns under the random effects, with its variance parameters estimated."""

    def __init__(self, prepared: Prepared, grams: FoldGrams) -> None:
        self._prepared = prepared
        self._family = family = prepared.family
        self._data_gram = data_gram = grams.total
        self._encoder = encoder = grams.encoder
        self._linear = solve(data_gram, encoder.allowed)
        self._live = np.flatnonzero(self._linear.live)
        self._is_automatic = bool(prepared.request.revisions.unit)
        sets = encoder.design.random
        widths = [(len(each.rows) - 1) * len(each.blocks) for each in sets]
        self._order = order = np.argsort(np.negative(widths), kind="stable").tolist()
        _require_room(sets[order[0]], widths, encoder.width)
        self._levels = [len(sets[at].rows) - 1 for at in order]
        data = prepared.data if family.fixed_weights else prepared.data.at_hand(encoder.recipe)
        self._summing = MixedPass(family, encoder, order, self._live, np.empty((0, self._levels[0])))
        sums = self._summing.over(data)[0]
        self._roots = Roots(
            [sets[at] for at in order], _moments(sums, [len(sets[at].blocks) for at in order], self._levels)
        )
        averaged, means = self._unit_means(sums) if self._is_automatic else (np.empty(0, int), np.empty(0))
        self._averaged: np.ndarray = averaged
        if len(means):
            self._summing = replace(self._summing, unit_means=means)
            sums = self._summing.over(data)[0]
        self._df = max(data_gram.rows - len(sums.dense) + 2, 1.0)
        self._criterion: Restricted | Laplace = Restricted(sums, self._levels, self._df)
        if not family.fixed_weights:
            start = np.append(
                family.null_beta(data_gram, intercept=encoder.design.intercept)[self._live],
                np.zeros(len(self._summing.unit_means)),
            )
            self._criterion = Laplace(data, self._summing, start, restricted=self._is_automatic)
        least = minimum(self._figures, self._roots.start)
        if least is None:
            raise unconverged()
        self._minimum = least
        self.found = self._criterion(self._roots(self._roots.snapped(least.point)))

    def _unit_means(self, sums: MixedSums) -> tuple[np.ndarray, np.ndarray]:
        """The columns that differ both between and within units, and the units' centred means of them (Mundlak 1978).

        Beside those, such a column's coefficient is that within units, which the units' own effects cannot confound.
        """
        weights = sums.diagonal[:, 0, 0]
        totals = sums.first_dense[:, :-2]
        means = totals / weights[:, None] - totals.sum(axis=0) / weights.sum()
        between = weights @ means**2
        within = np.diag(sums.dense)[:-2] - (totals**2).T @ (1 / weights)
        units = len(weights)
        chance = within * (units - 1) / max(self._data_gram.rows - units, 1) * (1 + _BETWEEN_UNITS * (2 / units) ** 0.5)
        varies = within > min(_WITHIN_SHARE, _WITHIN_ROWS / self._data_gram.rows) * (within + between)
        chosen = np.flatnonzero(varies & (between > chance))
        # Each mean costs a degree of freedom between units, so the clearest come first, and none that repeats others.
        chosen = chosen[np.argsort(-between[chosen] / within[chosen])]
        constant = int(np.count_nonzero(~varies))
        columns = np.column_stack([means[:, ~varies][:, 1:], means[:, chosen[: max(units - constant, 0) // 2]]])
        sizes = np.abs(np.diag(np.linalg.qr(columns, "r"))) / np.maximum(
            np.linalg.norm(columns, axis=0)[:units], 1e-300
        )
        kept = np.flatnonzero(sizes[constant - 1 :] > _NEW_PART)
        return self._live[chosen[kept]], columns.T[constant - 1 :][kept]

    def _figures(self, parameters: np.ndarray) -> np.ndarray:
        """The criterion, the coefficients, and the logs of their variances."""
        found = self._criterion(self._roots(parameters))
        return np.r_[found.criterion, found.beta, np.log(np.diag(self._covariance(found)))]

    def _dispersion(self, found: Solved) -> float:
        return found.rss / self._df if self._family.fixed_weights else 1.0

    def _covariance(self, found: Solved) -> np.ndarray:
        """Of the coefficients as the user has them, given the variance parameters."""
        shift = self._encoder.shift[self._live]
        covariance = found.information.inverse * self._dispersion(found)
        covariance[0] -= shift @ covariance[: len(shift)]
        covariance[:, 0] -= covariance[:, : len(shift)] @ shift
        return covariance

    def without_each_fold(self, data: Data, folds: int) -> list[Solved]:
        """At the same variance parameters."""
        roots = self.found.roots
        if isinstance(self._criterion, Laplace):
            return [self._criterion.on(data.without_fold(fold, folds))(roots) for fold in range(folds)]
        return [
            Restricted(sums, self._levels, self._df)(roots) for sums in self._summing.without_each_fold(data, folds)
        ]

    def gram(self, found: Solved) -> Gram:
        """Over the model's columns, with the unit means partialled out. It solves to the coefficients."""
        dense = found.factor.dense.copy()
        dense[-1] -= dense[-2]
        dense[:, -1] -= dense[:, -2]
        own = np.append(np.arange(len(self._live)), -1)
        means = np.arange(len(self._live), len(found.beta))
        cross = dense[np.ix_(means, own)]
        lines = np.zeros((self._encoder.width + 1,) * 2)
        kept = np.append(self._live, -1)
        lines[np.ix_(kept, kept)] = (
            dense[np.ix_(own, own)] - cross.T @ np.linalg.lstsq(dense[np.ix_(means, means)], cross)[0]
        )
        return Gram(lines, self._encoder.shift, self._data_gram.rows - len(means))

    def encoder(self, found: Solved, beta: np.ndarray) -> Encoder:
        """With the effects that go with these coefficients. A unit's effect includes the part of its means."""
        count = len(self._live)
        own = beta[self._live] - self._encoder.shift[-1] * (self._live == 0)
        dense = found.factor.dense
        of_means = np.linalg.lstsq(dense[count:-2, count:-2], dense[count:-2, -1] - dense[count:-2, :count] @ own)[0]
        effects = [u @ root.T for u, root in zip(found.spherical(np.append(own, of_means)), found.roots)]
        explained = of_means @ self._summing.unit_means
        effects[0][:, 0] += explained * (found.factor.first.sums.diagonal[:, 0, 0] > 0)
        if found is not self.found:
            return with_effects(self._encoder, self._order, effects)
        dispersion = self._dispersion(found)
        priors = (root @ root.T for root in found.roots)
        covariances = [
            dispersion * np.vstack([each, prior[None]]) for each, prior in zip(found.factor.covariances, priors)
        ]
        covariances[0][-1, 0, 0] += explained.var()
        return with_effects(self._encoder, self._order, effects, covariances)

    def estimate(self) -> MixedEstimate:
        found = self.found
        gram = self.gram(found)
        solution = solve(gram, self._linear.live)
        deviance = None if self._family.fixed_weights else found.criterion
        method: Method = "maximum likelihood" if deviance and not self._is_automatic else "restricted likelihood"
        errors = self._errors(solution.live)
        encoder = self.encoder(found, solution.beta)
        estimate = Estimate(
            self._family, encoder, self._data_gram, gram, solution.beta, solution.theta, method, solution
        )
        estimate = replace(estimate, linear=self._linear, deviance=deviance, findings=_vanished(encoder.design.random))
        estimate = replace(estimate, notes=_within_notes(encoder, self._averaged))
        # The test of a unit mean's coefficient is Hausman's.
        ratios = (found.beta / np.sqrt(np.diag(self._covariance(found))))[len(self._live) :]
        confounded = self._averaged[np.abs(ratios) > _CONFOUNDED].tolist()
        return MixedEstimate(
            **asdict(estimate),
            confounded=confounded,
            criterion=found.criterion,
            parameters=len(self._minimum.point),
            model_errors=errors,
        )

    def _errors(self, live: np.ndarray) -> StandardErrors:
        found = self.found
        count = len(found.beta)
        # Parameters that the criterion does not depend on, as at a variance of 0, add nothing.
        curvatures, directions = np.linalg.eigh(self._minimum.hessian)
        spread = directions[:, curvatures > 1e-3] * np.sqrt(2 / curvatures[curvatures > 1e-3])
        moves = self._minimum.jacobian.T @ spread
        covariance = found.information.inverse * self._dispersion(found)
        dfs = None
        if isinstance(self._criterion, Laplace) and not self._is_automatic:
            if count <= _MOST_DIFFERENCED:
                covariance = np.linalg.inv(self._criterion.information(found))
            covariance = covariance + moves[:count] @ moves[:count].T
        else:
            dfs = np.full(len(live), self._df)
            dfs[self._live] = 1 / (np.square(moves[count:]).sum(axis=1) / 2 + 1 / self._df)[: len(self._live)]
            # Counts that vary more than Poisson's would widen the errors, as in a quasi-likelihood.
            covariance = covariance * (
                1.0 if self._family.fixed_weights or self._family.target.classes else max(found.rss / self._df, 1.0)
            )
        factor = np.zeros((len(live),) * 2)
        own = covariance[: len(self._live), : len(self._live)][::-1, ::-1]
        sizes = np.sqrt(np.abs(np.diag(own)))
        factor[np.ix_(self._live, self._live)] = (sizes[:, None] * semidefinite_root(own / np.outer(sizes, sizes)))[
            ::-1, ::-1
        ]
        intercept = factor[0] - self._encoder.shift[:-1] @ factor
        df = None if dfs is None else float(dfs[self._live].min())
        return StandardErrors("classical", factor, intercept, df, ~live, dfs=dfs)


def _moments(sums: MixedSums, sizes: Sequence[int], levels: Sequence[int]) -> list[np.ndarray]:
    """Each set's mean products of its columns."""
    totals = [sums.diagonal.sum(axis=0)]
    start = 0
    for size, count in zip(sizes[1:], levels[1:]):
        at = np.arange(start, start + size * count).reshape(count, size)
        totals.append(sums.others[at[:, :, None], at[:, None]].sum(axis=0))
        start += size * count
    return [each / each[0, 0] for each in totals]


def _within_notes(encoder: Encoder, averaged: np.ndarray) -> tuple[str, ...]:
    if not len(averaged):
        return ()
    note = _(
        "For {columns}, only rows with the same {unit} are compared, so that differences between units cannot confound "
        "the effects. That widens their intervals.",
        columns=listed(encoder.inputs(sorted(averaged.tolist()))),
        unit=encoder.design.random[0].name,
    )
    return (note,)


def _require_room(largest: RandomEffects, widths: Sequence[int], columns: int) -> None:
    if (others := sum(widths) - max(widths)) > limits.MODEL_COLUMNS:
        problem = _(
            "Beside {group}, {others} random effects pass the limit of {limit}.",
            group=quoted(largest.name),
            others=f"{others:,}",
            limit=f"{limits.MODEL_COLUMNS:,}",
        )
        raise LeastwiseError(problem, _("Give fewer sets of groups, or coarser ones."))
    if (cells := max(widths) * (columns + others)) > limits.LEVEL_CELLS:
        problem = _(
            "The groups times the model's columns are {cells}, and the limit is {limit}.",
            cells=f"{cells:,}",
            limit=f"{limits.LEVEL_CELLS:,}",
        )
        raise LeastwiseError(problem, _("Use fewer terms, or coarser groups."))


def unit_confounding(straight: Estimate) -> list[Finding]:
    """For a curved model, which lacks the unit means that the `straight` one needed."""
    if not isinstance(straight, MixedEstimate) or not straight.confounded:
        return []
    columns = straight.encoder.inputs(straight.confounded)
    unit = straight.encoder.design.random[0].name
    message = _(
        "The curved model's effect of {columns} is mixed up with the differences between levels of {unit}.",
        columns=listed(columns),
        unit=unit,
    )
    remedy = _("Predictions are not harmed. For the effect within each {unit}, give --shape straight.", unit=unit)
    return [Finding("unit_confounding", "medium", columns, message, remedy)]


def _vanished(sets: Sequence[RandomEffects]) -> list[Finding]:
    findings = []
    for each in sets:
        assert each.covariances is not None
        for name, block, variance in zip(each.names, each.blocks, np.diag(each.covariances[-1])):
            if block < 0 or variance:
                continue
            if name == INTERCEPT:
                message = _(
                    "The averages differ no more between levels of {group} than chance explains: their variance is 0.",
                    group=each.name,
                )
            else:
                message = _(
                    "The slopes of {name} differ no more between levels of {group} than chance explains: "
                    "their variance is 0.",
                    name=name,
                    group=each.name,
                )
            remedy = _(
                "That is a result and no fault. The estimates are those of the model without this random effect."
            )
            findings.append(Finding("zero_variance", "low", list(each.columns), message, remedy))
    return findings


class Mixed(LeastSquares, frozen=True):
    """`problems` are by the names of their terms, and `in_folds` are the full model's fits without each fold."""

    problems: dict[tuple[str, ...], _Problem] = field(default_factory=dict)
    in_folds: list[Solved] = field(default_factory=list)

    @property
    def summed_folds(self) -> int:
        return 1

    def estimate(self, grams: FoldGrams, start: np.ndarray | None = None) -> Estimate:
        self.problems[tuple(grams.encoder.names)] = problem = _Problem(self.prepared, grams)
        return problem.estimate()

    def _problem(self, estimate: Estimate) -> _Problem:
        return self.problems[tuple(estimate.encoder.names)]

    def with_errors(self, estimate: Estimate) -> Estimate:
        assert isinstance(estimate, MixedEstimate)
        return replace(estimate, errors=estimate.model_errors)

    def training_grams(self, grams: FoldGrams, estimate: Estimate) -> list[Gram]:
        problem = self._problem(estimate)
        self.in_folds[:] = problem.without_each_fold(self.prepared.data, self.folds)
        return [problem.gram(each) for each in self.in_folds]

    def train(self, grams: FoldGrams) -> Fit:
        fit = super().train(grams)
        return self._with_effects(fit, fit)

    def simplify(self, grams: FoldGrams, full: Fit) -> Fit:
        return self._with_effects(super().simplify(grams, full), full)

    def _with_effects(self, fit: Fit, full: Fit) -> Fit:
        """Each refit with the effects that go with its coefficients."""
        problem = self._problem(full.estimate)
        in_folds = (problem.encoder(found, each.beta) for found, each in zip(self.in_folds, fit.refits[1:]))
        refits = [_with_random(each, own) for each, own in zip(fit.refits, [fit.estimate.encoder, *in_folds])]
        return replace(fit, refits=refits, by_unit=partial(self._by_unit, fit.estimate))

    def _by_unit(self, estimate: Estimate, data: Data) -> list[LinearPredictor]:
        problem = self._problem(estimate)
        whole = LinearPredictor(estimate.family, estimate.encoder.saved, estimate.beta)
        refits = [whole]
        for found in problem.without_each_fold(data, self.folds):
            beta = solve(problem.gram(found), estimate.live, FOLD_DIGITS).beta
            refits.append(_with_random(replace(whole, beta=beta), problem.encoder(found, beta)))
        return refits


def _with_random(predictor: LinearPredictor, source: Encoder) -> LinearPredictor:
    encoder = predictor.encoder
    design = replace(encoder.design, random=source.design.random)
    return replace(predictor, encoder=Encoder(design, encoder.recipe, encoder.shift))
