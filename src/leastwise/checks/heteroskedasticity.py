"""Are the errors about as large for all rows, and do the conclusions depend on it?"""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.checks.check import SURE, Case, Check, Inspected, Verdict, powers_of
from leastwise.fitting.covariance.robust import ScoreSums, hc_errors, hc_sums
from leastwise.fitting.estimate import centred_solution, coefficients
from leastwise.language import N_, _, sentences
from leastwise.linalg.gram import Gram, gram_of
from leastwise.linalg.solve import solve
from leastwise.linalg.weights import times_weights
from leastwise.model.analysis import RobustComparison
from leastwise.model.results import Coefficient, Finding, Severity
from leastwise.stats import distributions
from leastwise.stats.scores import Scores
from leastwise.terms.encoder import Encoder
from leastwise.wording import listed, number

# How much the error variance differs between rows, as a share of its mean.
_SLIGHT = 0.15
_NOTABLE = 0.3
# Beyond this many columns HC3 errors cost more than the fit, so they wait for a sign that they are needed.
_ALWAYS_COMPARED = 1_000


class AuxiliarySums(NamedTuple):
    """The residuals' `powers`, and the sums of their sizes and of their squares with each regressor and then with eta.

    The `unweighted` Gram matrix has eta for its target, and is None where the fit's own would do.
    """

    powers: np.ndarray
    sizes: np.ndarray
    squares: np.ndarray
    hc3: ScoreSums | None
    unweighted: Gram | None


class Heteroskedasticity(Check[AuxiliarySums]):
    seeks = N_("uneven errors")

    def sums(self, seen: Inspected) -> AuxiliarySums | None:
        rows = seen.rows
        block = seen.regressors
        is_straight = block is seen.view.block
        if not seen.family.has_residuals or (is_straight and seen.leverage is None):
            return None
        errors = seen.scaled
        if not seen.family.fixed_weights:
            errors = (
                seen.view.residuals / seen.inspector.spread * (1 if rows.precisions is None else rows.precisions**0.5)
            )
        sizes = np.abs(errors)
        repeated = times_weights(sizes, rows.counts)
        eta = seen.view.eta - seen.view.block.offset - seen.inspector.centre
        unweighted = None
        if rows.precisions is not None or not is_straight:
            block = replace(block, values=np.vstack([block.values[:-1], eta]))
            unweighted = gram_of(block, rows.counts, seen.inspector.regressors.shift, rows.total)
        hc3 = hc_sums(seen.view, rows, 2, seen.leverage) if is_straight and seen.leverage is not None else None
        with_sizes, with_squares = (np.append(block.sums(line), line @ eta) for line in (repeated, repeated * sizes))
        return AuxiliarySums(powers_of(errors, rows), with_sizes, with_squares, hc3, unweighted)

    def judge(self, case: Case, sums: AuxiliarySums) -> Verdict:
        estimate = case.estimate
        request = case.fit.prepared.request
        options = request.options
        if not case.has_spread(sums.powers):
            return Verdict()
        if gram := sums.unweighted:
            allowed = estimate.regressors.allowed if estimate.is_shrunk else estimate.live
            centred = solve(gram, allowed | (np.arange(len(allowed)) == 0))
            means = gram.means
            variations = gram.squares
        else:
            centred = centred_solution(estimate, list(range(len(estimate.groups))))
            means = np.append(estimate.data_gram.means[:-1], 0.0)
            of_eta = estimate.data_gram.variation(np.arange(1, len(estimate.beta)), estimate.beta[1:])
            variations = np.append(estimate.data_gram.squares[:-1], of_eta)
        about_means = sums.squares - sums.squares[0] * means
        explained = about_means[:-1] @ centred.factor
        if estimate.is_shrunk and centred.rss > 1e-6 * variations[-1]:
            # What a curved model predicts is no sum of the regressors, so it is one more of them.
            explained = np.append(explained, (about_means[-1] - about_means[:-1] @ centred.beta) / centred.rss**0.5)
        test = _breusch_pagan(sums.powers, explained, centred.rank - 1 + len(explained) - centred.factor.shape[1])
        trend = _clearest_trend(estimate.regressors, centred.live, sums, means, variations)
        # The squares' heavy tail makes Breusch-Pagan too eager in a short table.
        is_uneven = (test["variation"] or 0) >= _SLIGHT and (trend or test["p_value"] < SURE / 3)
        compared = []
        whitener = case.inspector.maker.whitener
        if sums.hc3 and whitener and (estimate.encoder.width <= _ALWAYS_COMPARED or is_uneven):
            classical = coefficients(estimate, options.level, estimate.classical())
            hc3 = coefficients(estimate, options.level, hc_errors(estimate, whitener, "hc3", sums.hc3))
            compared = [_compared(*both, options.alpha) for both in zip(classical, hc3)]
        # Where errors are uneven by nature, they get robust standard errors unless the user says otherwise.
        matters = estimate.family.assumes_normal_errors or options.se == "classical"
        is_found = matters and (is_uneven or request.revisions.has_uneven_errors)
        findings = [_finding(case, test, trend or _("for some rows than for others"), compared)] if is_found else []
        return Verdict(findings, {"breusch_pagan": test}, compared)


def _breusch_pagan(powers: np.ndarray, projections: np.ndarray, df: int) -> Scores:
    """Koenker's n R² of the squared residuals on some columns, from their `projections` on an orthonormal basis.

    `variation` is the standard deviation of the rows' error variances over their mean, less what chance gives.
    """
    rows, _, squares, _, fourths = powers
    spread = fourths - squares**2 / rows
    if not df or spread <= 1e-12 * fourths:
        return {"statistic": None, "df": df, "p_value": None, "variation": None}
    explained = float(np.square(projections).sum())
    statistic = float(rows * explained / spread)
    variation = math.sqrt(max(explained - df * spread / rows, 0.0) / rows) / (squares / rows)
    p_value = float(distributions.joint(statistic, df, None))
    return {"statistic": statistic, "df": df, "p_value": p_value, "variation": float(variation)}


def _clearest_trend(
    encoder: Encoder, live: np.ndarray, sums: AuxiliarySums, means: np.ndarray, variations: np.ndarray
) -> str | None:
    """Where the errors are larger, by Glejser's test of their sizes on the prediction and on each number column.

    It sees in a hundred rows what Breusch-Pagan, which squares the residuals and tests all columns at once, misses.
    The `means` and `variations` are unweighted, and end with eta's.
    """
    rows = sums.powers[0]
    columns = [-1, *(int(at) for at in encoder.layout.dense[1:] if live[at])]
    names = [_("the prediction"), *(encoder.names[at] for at in columns[1:])]
    products = sums.sizes - sums.sizes[0] * means
    squares = variations[columns] * (sums.powers[2] - sums.sizes[0] ** 2 / rows)
    if rows <= 2 or not (squares > 0).all():
        return None
    r = np.clip(products[columns] / np.sqrt(squares), -1 + 1e-12, 1 - 1e-12)
    best = int(np.argmax(np.abs(r).round(9)))
    p_value = distributions.two_sided(r[best] * math.sqrt((rows - 2) / (1 - r[best] ** 2)), rows - 2)
    # This allows for having picked the clearest.
    if not p_value * len(names) < 2 * SURE:
        return None
    return _("where {what} is high", what=names[best]) if r[best] > 0 else _("where {what} is low", what=names[best])


def _compared(classical: Coefficient, hc3: Coefficient, alpha: float) -> RobustComparison:
    p_values = classical.p_value, hc3.p_value
    changes = {p_value < alpha for p_value in p_values if p_value is not None} == {True, False}
    return RobustComparison(classical.name, classical.std_error, hc3.std_error, *p_values, changes)


def _finding(case: Case, test: Scores, where: str, compared: list[RobustComparison]) -> Finding:
    estimate = case.estimate
    changed = [row.name for row in compared[estimate.encoder.design.shows_intercept :] if row.changes]
    detail = _("Breusch-Pagan is {statistic} on {df} df.", statistic=number(test["statistic"]), df=test["df"])
    if changed:
        detail = sentences(
            detail,
            _(
                "With HC3 standard errors, which allow for that, the verdict changes for {changed}.",
                changed=listed(changed, 4),
            ),
        )
    elif compared:
        detail = sentences(detail, _("With HC3 standard errors, which allow for that, no verdict changes."))
    severity: Severity = "medium" if test["variation"] >= _NOTABLE else "low"
    message = _(
        "The model misses by more {where}, so its intervals are too narrow there and too wide elsewhere.", where=where
    )
    remedy = _("Use --se robust, or try a logged target.") if case.fit.prepared.loggable else _("Use --se robust.")
    if case.errors not in (None, "classical"):
        severity = "low"
        message = _(
            "The model misses by more {where}, so the ranges of single predictions are too narrow there and "
            "too wide elsewhere.",
            where=where,
        )
        remedy = _("The effects' intervals allow for this.")
    if estimate.intervals:
        severity = "low"
        message = _("The model misses by more {where}.", where=where)
        remedy = _("The ranges of single predictions are fitted to the errors, and follow their size.")
    return Finding("heteroskedasticity", severity, [case.target], message, remedy, test["statistic"], detail=detail)
