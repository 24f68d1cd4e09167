"""Does the model predict what cannot be: a negative amount, or a probability above 1?"""

import numpy as np

from leastwise.checks.check import Case, Check, Inspected, Verdict
from leastwise.fitting.fit import Fit
from leastwise.language import N_, _, ngettext
from leastwise.linalg.merging import Largest
from leastwise.model.results import Finding, Severity
from leastwise.stats.scores import weighted_sum
from leastwise.wording import number, percent

# How many such rows there are, and the lowest prediction, negated.
Outside = tuple[float, Largest]


class Impossible(Check[Outside]):
    seeks = N_("impossible predictions")

    def sums(self, seen: Inspected) -> Outside | None:
        if not (ends := seen.family.possible(seen.inspector.lowest)):
            return None
        eta = seen.view.eta
        rounding = 1e-9 * seen.inspector.spread
        outside = (eta < ends[0] - rounding) | (eta > ends[1] + rounding)
        return weighted_sum(outside, seen.rows.counts), Largest.of(-eta, seen.rows.positions, 1)

    def extremes(self, fit: Fit, sums: Outside) -> list[Largest]:
        return [sums[1]]

    def judge(self, case: Case, sums: Outside) -> Verdict:
        count = sums[0]
        lowest = -sums[1].values[0]
        estimate = case.estimate
        if not count:
            return Verdict()
        share = count / estimate.data_gram.rows
        ends = estimate.family.possible(case.inspector.lowest)
        affected = ngettext(
            "{count} training row ({share})", "{count} training rows ({share})", count, share=percent(share)
        )
        if ends and np.isfinite(ends[1]):
            message = _("The score is outside 0 to 1, and so is no probability, for {affected}.", affected=affected)
            remedy = _("Leave out --family linear to fit a logistic model.")
        else:
            message = _(
                "{target} is never negative, yet the model predicts below zero for {affected}, down to {lowest}.",
                target=case.target,
                affected=affected,
                lowest=number(lowest),
            )
            remedy = _("Take such predictions as near zero, or try a logged target.")
        severity: Severity = "medium" if share >= 0.02 and count >= 5 else "low"
        return Verdict([Finding("impossible_prediction", severity, [case.target], message, remedy, share)])
