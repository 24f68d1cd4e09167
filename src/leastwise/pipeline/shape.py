"""When a curved model is tried, and when it takes the straight one's place."""

import numpy as np

from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.families.family import Family
from leastwise.fitting.additive.estimator import Screened, fit_additive
from leastwise.fitting.additive.lack_of_fit import CLEAR, LackOfFitTests
from leastwise.fitting.fit import Fit
from leastwise.fitting.irls import ConvergenceError
from leastwise.formula.tree import Call
from leastwise.language import _
from leastwise.linalg.weights import times_weights
from leastwise.prepare.prepared import Prepared
from leastwise.recipe.recipe import CategoryRule, Rows
from leastwise.terms.design import inputs_of

SAMPLE_ROWS = 10_000
_COMPARED_ROWS = 30_000
_FEWEST_ROWS = 40
_FEWEST_TESTED_ROWS = 20
_FEWEST_SPARE_ROWS = 10
# On so many rows, residuals that promise nothing settle it.
_LONG = 4_000
# Shrinking alone may gain enough where there are this many coefficients for each row.
_THIN = 0.04
# With fewer rows or events for each coefficient, a model that is not shrunk overfits (Vittinghoff and McCulloch 2007),
# so any gain will do.
_FEW_ROWS_EACH = 5
# The curves must save this part of what a suggested change of terms must.
_PART_OF_GAIN = 1 / 4
# A standard error leaves out the luck of the fits themselves, for which so much deviance is added.
_LEAST_DEVIANCE = 10.0
# So that no few rows decide, this share of the differences in loss is pulled in at each end.
_WINSORIZED = 0.01
# Curves that save this share of the whole loss are adopted even so: lines that fail wildly on a few rows are not safe.
_FAR_WORSE = 0.28
_SEPARATED = 0.95


def _asks_for_lines(prepared: Prepared) -> bool:
    """Whether the user named terms, or gave an option whose point is the straight model's coefficients."""
    request = prepared.request
    options = request.options
    written = request.formula.written or (request.formula.random and not request.revisions.unit)
    named = not request.automatic or bool(written) or isinstance(request.formula.target, Call)
    least_squares = options.family != "auto" and prepared.family.fixed_weights
    given = options.random, options.select, options.penalty, options.se, options.cluster, request.formula.absorbed
    return named or least_squares or any(given)


def wanted(prepared: Prepared, default: str) -> str:
    """`straight`, `curved`, or `auto` for whichever is better. `default` is the command's."""
    options = prepared.request.options
    shape = options.shape or ("straight" if _asks_for_lines(prepared) else default)
    if prepared.request.formula.smooths and (options.shape == "straight" or options.penalty):
        raise LeastwiseError(
            _("s() is a curve that finds its own penalty."), _("Leave out --shape and --penalty, or write ns(x, 3).")
        )
    if (
        prepared.request.formula.smooths
        or prepared.request.interactions
        or (options.interactions and shape == "straight")
    ):
        shape = "curved"
    columns = len(inputs_of(prepared.design.terms))
    formula = prepared.request.formula
    obstacles = [
        (prepared.family.solver == "quantile", _("The quantile family has no curved form.")),
        (prepared.data.train < _FEWEST_ROWS, _("A curved model needs {rows} training rows.", rows=_FEWEST_ROWS)),
        (
            columns > limits.CURVED_COLUMNS,
            _("A curved model takes at most {limit} columns.", limit=limits.CURVED_COLUMNS),
        ),
        (not columns or not formula.intercept, _("A curved model needs a column, and an intercept.")),
        (len(prepared.design.sets) > 1, _("A curved model takes one set of absorbed effects or of random intercepts.")),
        (prepared.request.random_slopes, _("A curved model has no random slopes.")),
        (options.max_vif, _("A curved model has no VIFs for --max-vif to limit.")),
    ]
    obstacle = next((words for holds, words in obstacles if holds), None)
    if obstacle and shape == "curved":
        raise LeastwiseError(obstacle, _("Use --shape straight."))
    return "straight" if obstacle else shape


def lack_of_fit_tests(straight: Fit, sample: Rows) -> LackOfFitTests | None:
    """None if the model is penalized, absorbs effects or has too few residuals."""
    full = straight.full.estimate
    is_short = full.residual_df < _FEWEST_SPARE_ROWS or len(sample) < _FEWEST_TESTED_ROWS
    if full.penalty or full.encoder.design.absorbed or is_short or not full.variance > 0:
        return None
    return None if full.family.solver == "quantile" else LackOfFitTests(full, sample)


def adopted(straight: Fit, shape: str, tests: LackOfFitTests | None) -> Fit:
    """The curved model if it is asked for or is clearly better, and otherwise the straight one."""
    screened = Screened(straight.full.estimate.encoder, straight.full.estimate.data_gram)
    if shape == "curved":
        return fit_additive(straight.prepared, screened)
    if shape == "straight" or not _is_promising(straight, tests):
        return straight
    try:
        curved = fit_additive(straight.prepared, screened)
    except ConvergenceError:
        message = _("Curves were tried, but their fit did not converge, so the model is straight.")
        remedy = _("Check for columns that give the target away.")
        straight.prepared.ledger.add_finding("unconverged", "low", [], message, remedy)
        return straight
    return curved if _is_clearly_better(curved, straight, tests) else straight


def _is_promising(straight: Fit, tests: LackOfFitTests | None) -> bool:
    prepared = straight.prepared
    full = straight.full.estimate
    # Where numbers separate the classes, a line leaves no error for a curve to mend.
    separating = [*full.separated, *(column for term in full.prior_terms for column in full.encoder.spans[term])]
    accuracy = (straight.metrics["train"] or {}).get("accuracy", 0.0)
    if np.setdiff1d(separating, [0, *full.encoder.levels]).size and accuracy > _SEPARATED:
        return False
    if tests is None or prepared.data.train < _LONG:
        return full.variance > 0 or full.residual_df <= 0
    pooled = any(isinstance(rule, CategoryRule) and rule.other for rule in full.encoder.recipe.rules.values())
    if (
        pooled
        or prepared.ledger.sparse_categories
        or full.encoder.width > _THIN * full.family.informative_rows(full.data_gram)[0]
    ):
        return True
    # In units of the dispersion, which only classes do not estimate.
    deviance = 2 * ((straight.full.metrics["cv"] or {}).get("log_loss") or 0.5)
    promised = sum(tests.overall.parts.values()) + tests.overall.bent
    return promised > full.family.least_gain * _PART_OF_GAIN * deviance / 3


def _is_clearly_better(curved: Fit, straight: Fit, tests: LackOfFitTests | None) -> bool:
    """By the one-standard-error rule (Breiman and others 1984) on paired out-of-fold losses.

    The curves must also beat the simplified straight model, which needs none to shed useless columns. Where its
    residuals show no bend, luck is the likelier cause of a gain. No test is needed if the straight model is far worse,
    or is worse at all and has too few rows for its coefficients.
    """
    family = straight.estimate.family
    rows, after = _losses(curved, family)
    full = straight.full.estimate
    has_few_rows = family.informative_rows(full.data_gram)[0] < _FEW_ROWS_EACH * full.model_df
    # Each coefficient's noise costs about 1 in deviance on new rows, which is all that shrinking can save.
    is_overfitted = has_few_rows and full.model_df > _LEAST_DEVIANCE
    decisive_share = 0.0 if is_overfitted else _FAR_WORSE
    if after.sum() < (1 - decisive_share) * _losses(straight, family)[1].sum():
        return True
    cases = np.arange(len(rows)) if rows.units is None else np.unique(rows.units, return_inverse=True)[1]
    shows_nothing = tests is not None and not tests.overall.parts and tests.overall.bent * len(tests.sample) < CLEAR

    def share_saved(rival: Fit) -> float:
        """Or 0 where it may be chance."""
        losses = _losses(rival, family)[1]
        savings = losses - after
        savings = savings.clip(*np.quantile(savings, [_WINSORIZED, 1 - _WINSORIZED]))
        before = losses.clip(max=np.quantile(losses, 1 - _WINSORIZED)).sum()
        dispersion = 1.0 if family.has_unit_dispersion else 2 * before / rows.total
        luck = _LEAST_DEVIANCE * (1 + shows_nothing) * dispersion / 2
        error = np.linalg.norm(np.bincount(cases, savings - savings.mean()))
        return float(savings.sum() / (before or 1.0)) if savings.sum() > error + luck else 0.0

    return min(map(share_saved, straight.selection or [straight])) > family.least_gain * _PART_OF_GAIN


def _losses(fit: Fit, family: Family) -> tuple[Rows, np.ndarray]:
    """A sample of the rows, and the weighted loss of each one's out-of-fold prediction."""
    assert fit.scorer
    encoder = fit.scorer.encoder
    rows, _, seen = fit.scorer.out_of_fold(fit.prepared.data.sample(encoder.recipe, _COMPARED_ROWS))
    losses = np.minimum(family.loss.value(seen.eta, encoder.response(rows)), 1e140)
    return rows, times_weights(losses, rows.weights)
