"""What the changes in new rows have done to the predictions, and so how severe they are."""

from collections.abc import Sequence

import numpy as np

from leastwise.inference.contributions import Contributions
from leastwise.language import N_, _
from leastwise.model.monitoring import Reference
from leastwise.model.results import Severity
from leastwise.monitor.contributions import PredictedSample, robust_spread
from leastwise.wording import number, quoted

# The least impact of each severity, as a share of the spread of the linear predictor in training.
_IMPACTS = (0.4, 0.15, 0.05)
# The spreads of training come from a sample, so an excess below this share of the new spread may be chance.
_CLEARLY_WIDER = 0.2
_SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low")


def severity_of(size: float, least: tuple[float, float, float] = _IMPACTS, notable: bool = False) -> Severity | None:
    """A `notable` change is at least low, whatever its size."""
    return next((severity for severity, bound in zip(_SEVERITIES, least) if size >= bound), "low" if notable else None)


def largest(changes: np.ndarray) -> float | None:
    """The change of the class that moved most, or the only one."""
    change = float(changes[np.abs(changes).argmax()])
    return change if np.isfinite(change) else None


def places_of(changes: np.ndarray, classes: Sequence[object]) -> dict[str, str]:
    """For a sentence, the `size` of the largest change, and the `label` of its class if it is in percentage points."""
    sizes = np.abs(changes)
    if not classes:
        return {"size": number(sizes[0])}
    # Of two classes, the one change is that of the second.
    return {"size": number(100 * sizes.max(), 2), "label": quoted(classes[sizes.argmax() if len(classes) > 2 else 1])}


class Impact:
    """`means` are those of the contributions in the new rows. A `move` is a change in each linear predictor's mean."""

    def __init__(
        self, contributions: Contributions, reference: Reference, sample: PredictedSample | None, means: np.ndarray
    ) -> None:
        self._fitted = contributions.predictor.fitted
        self._membership = contributions.membership
        self._sample = sample
        self._spread = reference.spread or 1e-300
        # By contribution.
        self.mean_changes = means - reference.centres if sample else np.zeros(len(means))
        self._spread_changes = robust_spread(sample.contributions) - reference.sizes if sample else self.mean_changes

    def of(self, shares: np.ndarray) -> tuple[np.ndarray, float]:
        """The move that these shares of the contributions make, and the larger of its size and the change in spread."""
        move = shares * self.mean_changes @ self._membership
        return move, max(self.size(move), self.size(shares * self._spread_changes @ self._membership))

    def size(self, move: np.ndarray) -> float:
        return float(np.linalg.norm(move)) / self._spread

    def changes(self, move: np.ndarray, shares: np.ndarray | None = None) -> np.ndarray:
        """What a move has done to the average prediction, or to each class's probability.

        Under a link, a wider spread moves the average too, so that of these `shares` of the contributions counts.
        """
        if not self._sample:
            return np.full(1, np.nan)
        family = self._fitted.family
        eta = self._sample.eta
        before = eta - move
        if shares is not None:
            parts = self._sample.contributions
            excess = self._spread_changes / np.maximum(robust_spread(parts), 1e-300)
            excess[excess < _CLEARLY_WIDER] = 0.0
            widening = (parts - parts.mean(axis=0)) * (shares * excess) @ self._membership
            before -= widening if eta.ndim > 1 else widening[:, 0]
        smearing = self._fitted.estimates.smearing
        with np.errstate(all="ignore"):
            return (family.outcomes(eta, smearing) - family.outcomes(before, smearing)).mean(axis=1)

    def in_words(self, cause: str, changes: np.ndarray) -> str:
        """A sentence whose subject is `cause`, such as "That lowers the average prediction by 12."."""
        change = largest(changes)
        if change is None:
            return _("{cause} moves the predictions beyond all measure.", cause=cause)
        if classes := self._fitted.family.target.classes:
            rise = N_("{cause} raises the average probability of {label} by {size} points.")
            fall = N_("{cause} lowers the average probability of {label} by {size} points.")
        else:
            rise = N_("{cause} raises the average prediction by {size}.")
            fall = N_("{cause} lowers the average prediction by {size}.")
        return _(rise if change > 0 else fall, cause=cause, **places_of(changes, classes))

    def sentence(self, move: np.ndarray, size: float, shares: np.ndarray | None = None) -> str:
        if not severity_of(size):
            return _("That hardly moves the predictions.")
        if self.size(move) < size / 2:
            return _("That changes how widely the predictions range, more than their average.")
        return self.in_words(_("That"), self.changes(move, shares))
