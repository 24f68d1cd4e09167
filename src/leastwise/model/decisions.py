"""Whom to act on, given a probability: gains and lift, and the threshold that costs least."""

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.families import Family
from leastwise.language import _
from leastwise.model.answers import Gain, Threshold
from leastwise.stats.scores import BinarySums
from leastwise.wording import number


class Decisions:
    """The rows by falling out-of-fold probability, with running totals of their weight and of the positive class."""

    def __init__(self, family: Family, calls: BinarySums) -> None:
        ranks = calls.ranks.ordered()
        seen = np.flatnonzero(ranks.positives + ranks.negatives > 0)[::-1]
        self._probabilities = family.chance_at(ranks.scores[seen])
        self._true_positives, self._false_positives = (
            np.append(0.0, np.cumsum(w[seen])) for w in (ranks.positives, ranks.negatives)
        )
        self._called = self._true_positives + self._false_positives
        self._threshold = calls.threshold
        self._class = f"{family.target.column} = {family.target.classes[1]}"

    def gains(self) -> list[Gain]:
        """The cumulative gains at each tenth of the rows. Rows that tie across a tenth are shared out evenly."""
        # Rows that have none of the class have no share of it to capture.
        if not self._true_positives[-1]:
            return []
        called = self._called
        gains = []
        for share in (tenth / 10 for tenth in range(1, 11)):
            rows = share * float(called[-1])
            caught = float(np.interp(rows, called, self._true_positives))
            threshold = float(self._probabilities[called.searchsorted(rows * (1 - 1e-12)) - 1])
            captured = caught / float(self._true_positives[-1])
            message = _(
                "The top {share} of rows by probability holds {captured} of those with {outcome}, "
                "{lift} times its share.",
                share=f"{share:.0%}",
                captured=f"{captured:.0%}",
                outcome=self._class,
                lift=f"{captured / share:.1f}",
            )
            gains.append(Gain(share, rows, threshold, caught, caught / rows, captured, captured / share, message))
        return gains

    def probability(self, share: float) -> float:
        """The average probability of this share of the rows, from the top."""
        called = self._called
        expected = np.append(0.0, np.cumsum(self._probabilities * np.diff(called)))
        return float(np.interp(share * called[-1], called, expected) / (share * called[-1]))

    def threshold(self, false_positive: float, false_negative: float) -> Threshold:
        """The threshold of least cost, midway between two rows. Of equal ones, the nearest to Bayes' threshold."""
        probabilities = self._probabilities
        missed = self._true_positives[-1] - self._true_positives
        costs = (false_positive * self._false_positives + false_negative * missed) / self._called[-1]
        cuts = np.concatenate([[1.0], (probabilities[:-1] + probabilities[1:]) / 2, [0.0]])
        # Probabilities that are clipped or rounded to the same value cannot be told apart.
        possible = np.concatenate([[probabilities[0] < 1], probabilities[:-1] > probabilities[1:], [True]])
        theory = false_positive / (false_positive + false_negative)
        best = np.lexsort((np.abs(cuts - theory), np.where(possible, costs, np.inf)))[0]
        usual = costs[np.count_nonzero(probabilities >= self._threshold)]
        cut, cost, alarms, misses = (float(each[best]) for each in (cuts, costs, self._false_positives, missed))
        message = _(
            "If a false alarm costs {false_positive} and a miss {false_negative}, the best threshold is "
            "{cut}: it costs {cost} a row, against {usual} at {threshold}.",
            false_positive=number(false_positive),
            false_negative=number(false_negative),
            cut=number(cut),
            cost=number(cost),
            usual=number(usual),
            threshold=number(self._threshold),
        )
        return Threshold(cut, cost, float(usual), theory, alarms, misses, message)


def required(decisions: Decisions | None) -> Decisions:
    if decisions is None:
        raise LeastwiseError(
            _("Gains, costs and thresholds need a target of two classes."), _("Give --positive to make one.")
        )
    return decisions
