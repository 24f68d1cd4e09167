"""Are there enough rows, and can the scores be believed?"""

import math

import numpy as np

from leastwise.checks.check import Case, RowlessCheck, Verdict
from leastwise.families.linear import LinkedMean
from leastwise.fitting.fit import Fit
from leastwise.language import N_, _, ngettext, sentences
from leastwise.linalg.merging import Largest
from leastwise.model.results import Finding, Severity
from leastwise.stats.scores import Deviances, Errors
from leastwise.wording import listed, number

_COMFORTABLE = 10
# In R².
_NOTABLE_SWAY = 0.05


class FewRows(RowlessCheck):
    seeks = N_("too few rows")

    def judge(self, case: Case, sums: tuple[()]) -> Verdict:
        estimate = case.estimate
        count = estimate.model_df
        rows, what, enough = estimate.family.informative_rows(estimate.data_gram)
        if not count or estimate.is_shrunk or (each := float(rows / count)) >= _COMFORTABLE:
            return Verdict()
        severity: Severity = "high" if each < enough / 2 else "medium" if each < enough else "low"
        message = _("{rows} are few for a model of this size, so its effects may be chance.", rows=what)
        detail = _(
            "They must support {coefficients}: {each} each, where ten is comfortable.",
            coefficients=ngettext("{count} coefficient", "{count} coefficients", count),
            each=number(each, 2),
        )
        remedy = _("Use fewer terms, as with --select, or --penalty ridge.")
        return Verdict([Finding("few_rows", severity, [], message, remedy, each, detail=detail)])


class Overfit(RowlessCheck):
    seeks = N_("overfitting")

    def judge(self, case: Case, sums: tuple[()]) -> Verdict:
        key, name = case.fit.prepared.family.explained
        train = case.scores("train")
        seen = train.get("r2_target", train.get("r2_centred", train.get(key)))
        unseen = case.scores("cv").get(key)
        if seen is None or unseen is None:
            return Verdict()
        gap = seen - unseen
        growth = (1 - unseen) / max(1 - seen, 1e-300)
        estimate = case.estimate
        design = estimate.encoder.design
        if design.random and not case.fit.prepared.timeline:
            # A group's effect is meant to follow its few rows. Generalized cross-validation gives the terms' part.
            growth = min(growth, max(1 - estimate.model_df / estimate.data_gram.rows, 1e-9) ** -2)
        # Errors half as large again are the ordinary cost of fitting, and in few rows luck adds to it.
        ordinary = 1 + 5.5 / estimate.data_gram.rows**0.5
        if gap < 0.05 or growth < max(ordinary, 1.5 if gap <= 0.25 else 0):
            return Verdict()
        severity: Severity = "high" if gap > 0.25 and growth > ordinary**2 else "medium"
        after = f"{unseen:.2f}" if unseen > -10 else _("far below zero")
        message = _("The model has learned chance patterns: it does worse on rows that it has not seen.")
        detail = _(
            "{name} falls from {seen} on the training rows to {after} in cross-validation.",
            name=_(name),
            seen=f"{seen:.2f}",
            after=after,
        )
        if case.fit.prepared.timeline:
            # The first forward folds learn from a small part of the rows, so their errors prove no overfitting.
            severity = "medium"
            message = _("The model does worse on later rows than on its own: it needs a longer past, or things change.")
        remedy = _("Go by the score on those. Fewer terms (--select) or a stronger --penalty narrow the gap.")
        if design.sets or design.shape == "curved":
            remedy = _("Go by the score on those. Fewer terms (--select) narrow the gap.")
        return Verdict([Finding("overfit", severity, [], message, remedy, gap, detail=detail)])


class FragileScore(RowlessCheck):
    """Do the worst rows make far more of the cross-validated squared error than normal errors would?"""

    def extremes(self, fit: Fit, sums: tuple[()]) -> list[Largest]:
        return [worst] if (worst := fit.scores["cv"].worst) else []

    def judge(self, case: Case, sums: tuple[()]) -> Verdict:
        # A counted row stands for many, so its large share is no sign of a few odd cases.
        if case.is_exact or case.sample.counts is not None:
            return Verdict()
        scored = case.fit.scores["cv"]
        errors, worst, _ignored = scored
        rows = case.inspector.rows
        # Counts and amounts are judged by their deviance, which expects large misses of large values.
        if not worst or not isinstance(errors, Errors) or isinstance(errors, Deviances):
            return Verdict()
        if rows < 10 * (count := len(worst.values)) or not errors.squared:
            return Verdict()
        share = float(worst.values.sum() / errors.squared)
        expected = count * 2 * math.log(rows / count) / rows
        if share <= max(0.2, 2 * expected):
            return Verdict()
        named = case.at(worst.positions)
        r2 = scored.scores().get("r2")
        places = listed(named.place(row) for row in range(count))
        message = ngettext(
            "Just {count} row is missed so badly that it sways the model's score: {places}.",
            "Just {count} rows are missed so badly that they sway the model's score: {places}.",
            count,
            places=places,
        )
        detail = _("They make {share} of the cross-validated squared error.", share=f"{share:.0%}")
        if r2 is not None and r2 > -10:
            better = 1 - (1 - r2) * (1 - share)
            detail = sentences(
                detail,
                _(
                    "If they were predicted well, R² would be {better} instead of {r2}.",
                    better=f"{better:.2f}",
                    r2=f"{r2:.2f}",
                ),
            )
        remedy = _("Check those rows, and go by the average error, which they sway less.")
        lines = [int(place) for place in named.places]
        severity: Severity = "low" if r2 is not None and (1 - r2) * share < _NOTABLE_SWAY else "medium"
        return Verdict([Finding("fragile_score", severity, [case.target], message, remedy, share, lines, detail)])


class Ceiling(RowlessCheck):
    """Do a curved model's predictions stop at a value where the rows pile up?"""

    def judge(self, case: Case, sums: tuple[()]) -> Verdict:
        estimate = case.estimate
        highest = estimate.family.mean_range[1]
        y = case.sample.y
        if not isinstance(estimate.family, LinkedMean) or np.count_nonzero(y == highest) < max(3, 0.01 * len(y)):
            return Verdict()
        share = float(np.average(y == highest, weights=case.sample.repeats))
        message = _(
            "{target} is exactly {value} in {share} of the rows and never higher, so predictions stop there.",
            target=case.target,
            value=number(highest, 12),
            share=f"{share:.0%}",
        )
        remedy = _("If the records were capped, the true values of such rows are higher than the model says.")
        return Verdict([Finding("ceiling", "low", [case.target], message, remedy, share)])


class Imbalance(RowlessCheck):
    def judge(self, case: Case, sums: tuple[()]) -> Verdict:
        scores = case.scores("cv")
        if "confusion" not in scores:
            return Verdict()
        baseline = scores["baseline_accuracy"]
        accuracy = scores["accuracy"]
        cells = scores["confusion"]
        # Accuracy misleads where guessing the common class already removes most of the errors that the model does.
        if baseline < 0.75 or (baseline < 0.9 and 1 - accuracy < 0.5 * (1 - baseline)):
            return Verdict()
        message = _(
            "Accuracy misleads here: always guessing the common class scores {baseline}, and the model {accuracy}.",
            baseline=f"{baseline:.1%}",
            accuracy=f"{accuracy:.1%}",
        )
        positives = cells["true_positive"], cells["false_negative"]
        negatives = cells["true_negative"], cells["false_positive"]
        found, missed = min(positives, negatives, key=sum)
        if found + missed:
            message = sentences(
                message, _("It finds {found} of the rare class.", found=f"{found / (found + missed):.0%}")
            )
        remedy = _("Go by how many it finds and how many alarms are false. --costs finds the best threshold.")
        return Verdict([Finding("imbalance", "low", [case.target], message, remedy, baseline)])
