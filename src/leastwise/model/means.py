"""A model's average prediction for some rows, beside the average of their target."""

import numpy as np

from leastwise.families.family import Family, Predicted
from leastwise.stats.scores import Additive, Scores


class MeanSums(Additive, frozen=True):
    """Weighted sums in the target's units or of probabilities. Several classes have a `predicted` one each."""

    weight: float
    predicted: np.ndarray
    actual: float

    @classmethod
    def of(cls, family: Family, seen: Predicted) -> "MeanSums":
        weights = np.ones(len(seen.eta)) if seen.weights is None else seen.weights
        y = seen.y if len(seen.y) else np.zeros(len(weights))
        with np.errstate(all="ignore"):
            outcomes = family.outcomes(seen.eta, seen.smearing)
            return cls(float(weights.sum()), outcomes @ weights, float(y @ weights))

    def scores(self) -> Scores:
        """Several classes have no one average."""
        if len(self.predicted) > 1:
            return {}
        return {"mean_predicted": self.predicted[0] / self.weight, "mean_actual": self.actual / self.weight}
