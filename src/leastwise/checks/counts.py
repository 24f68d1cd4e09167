"""Do counts vary as their distribution says, and are as many of them 0?"""

import numpy as np
from scipy.special import chdtrc

from leastwise.checks.check import SURE, Case, Check, Inspected, Verdict
from leastwise.language import N_, _, sentences
from leastwise.model.results import Finding, Severity
from leastwise.stats import distributions
from leastwise.stats.scores import weighted_sum
from leastwise.wording import number, percent

_NOTABLE_DISPERSION = 1.25
# The share of the rows that are 0 beyond what is expected, and of the rows that are not 0 by which they fall short.
_NOTABLE_ZEROS = 0.02
_NOTABLE_SHORTFALL = 0.04


class Overdispersion(Check[np.ndarray]):
    seeks = N_("overdispersion")

    def sums(self, seen: Inspected) -> np.ndarray | None:
        if seen.family.zero_chance(seen.view.eta[:1]) is None or seen.family.other_parameters:
            return None
        y = seen.rows.y
        mean = seen.family.outcome(seen.view.eta)
        # Dean and Lawless's score, which rows with a tiny mean cannot sway as they do Pearson's.
        excess = np.square(y - mean) - y
        return np.array([weighted_sum(line, seen.rows.counts) for line in (excess, mean, np.square(mean))])

    def judge(self, case: Case, sums: np.ndarray) -> Verdict:
        excess, total, squares = sums
        dispersion = float(1 + excess / total)
        message = _(
            "{target} varies {dispersion} times as much as Poisson counts would.",
            target=case.target,
            dispersion=number(dispersion, 2),
        )
        remedy = _("--family negative-binomial models that, and its estimates can be more precise.")
        if case.errors == "classical":
            harm = _(
                "So the standard errors are about {factor} times too small.", factor=number(abs(dispersion) ** 0.5, 2)
            )
            message = sentences(message, harm)
            remedy = _(
                "Leave out --se classical. Or --family negative-binomial models that, and its estimates can be more "
                "precise."
            )
        elif case.errors:
            message = sentences(message, _("The standard errors and prediction intervals allow for that."))
        p_value = distributions.two_sided(excess / (2 * squares) ** 0.5, None)
        return _overdispersion(case, dispersion, float(p_value), message, remedy)


class ExtraBinomialVariation(Check[float]):
    """Pearson's test of whether the shares of several trials vary as the binomial distribution says."""

    seeks = N_("overdispersion")

    def sums(self, seen: Inspected) -> float | None:
        if not seen.family.target.has_trials:
            return None
        scores, weights = seen.family.loss.score_and_weight(seen.view.eta, seen.rows.y)
        return weighted_sum(scores**2 / weights, seen.rows.weights)

    def judge(self, case: Case, sums: float) -> Verdict:
        df = max(case.estimate.residual_df, 1)
        dispersion = float(sums / df)
        message = _(
            "The shares of successes vary {dispersion} times as much as independent trials would.",
            dispersion=number(dispersion, 2),
        )
        remedy = _("Look for a column that the trials of a row have in common.")
        if case.errors == "classical":
            factor = number(dispersion**0.5, 2)
            remedy = _("The standard errors are about {factor} times too small. Give --se hc1.", factor=factor)
        return _overdispersion(case, dispersion, float(chdtrc(df, sums)), message, remedy)


def _overdispersion(case: Case, dispersion: float, p_value: float, message: str, remedy: str) -> Verdict:
    """`dispersion` is the ratio of the variance to the distribution's own."""
    severity: Severity = "low" if case.errors != "classical" else "high" if dispersion > 2 else "medium"
    finding = Finding("overdispersion", severity, [case.target], message, remedy, dispersion)
    is_found = dispersion >= _NOTABLE_DISPERSION and p_value <= SURE
    return Verdict([finding] if is_found else [], {"overdispersion": {"ratio": dispersion, "p_value": p_value}})


class ExcessZeros(Check[np.ndarray]):
    seeks = N_("excess zeros")

    def sums(self, seen: Inspected) -> np.ndarray | None:
        if (chance := seen.family.zero_chance(seen.view.eta)) is None:
            return None
        lines = np.ones(len(chance)), seen.rows.y == 0, chance, chance * (1 - chance)
        return np.array([weighted_sum(line, seen.rows.counts) for line in lines])

    def judge(self, case: Case, sums: np.ndarray) -> Verdict:
        rows, zeros, expected, variance = sums.tolist()
        diagnostics: dict[str, object] = {"zeros": {"observed": zeros, "expected": expected}}
        surplus = zeros - expected
        notable = surplus > max(_NOTABLE_ZEROS * rows, _NOTABLE_SHORTFALL * (rows - expected))
        if not notable or distributions.two_sided(surplus / (variance + 1) ** 0.5, None) > SURE:
            return Verdict([], diagnostics)
        message = _(
            "{target} is 0 in {zeros} of rows, where the model's distribution expects {expected}. Its "
            "averages can still be right, but not its chance of a 0.",
            target=case.target,
            zeros=percent(zeros / rows),
            expected=percent(expected / rows),
        )
        remedy = _("If some rows can only be 0, fit whether there is any (logistic) and how many (--where) apart.")
        if not case.estimate.family.other_parameters:
            remedy = sentences(_("Try --family negative-binomial."), remedy)
        severity: Severity = "medium" if surplus > 0.1 * rows else "low"
        return Verdict([Finding("excess_zeros", severity, [case.target], message, remedy, surplus / rows)], diagnostics)
