"""Sums that score predictions. They merge by addition, like the summary."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.core.logistic import null_deviance

EXACT_RANKS = 100_000
_BINS = 2**16


@dataclass(frozen=True)
class Errors:
    """Weighted sums for a number target. The spread is merged about each side's own mean, so no offset costs digits."""

    rows: float
    weight: float
    mean: float
    spread: float
    squared: float
    absolute: float
    relative: float
    zero_rows: float
    zero_weight: float

    @classmethod
    def of(cls, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> "Errors":
        weight = float(weights.sum())
        mean = float(weights @ y) / weight
        errors, zero = np.abs(y - predicted), y == 0
        weighted = errors * weights
        return cls(
            float(counts.sum()),
            weight,
            mean,
            float(weights @ np.square(y - mean)),
            float(weighted @ errors),
            float(weighted.sum()),
            float((weighted / np.where(zero, np.inf, np.abs(y))).sum()),
            float(counts[zero].sum()),
            float(weights[zero].sum()),
        )

    def __add__(self, other: "Errors") -> "Errors":
        sums = {name: value + getattr(other, name) for name, value in vars(self).items()}
        gap = other.mean - self.mean
        sums["mean"] = self.mean + gap * other.weight / sums["weight"]
        sums["spread"] += gap * gap * self.weight * other.weight / sums["weight"]
        return Errors(**sums)

    def scores(self) -> dict[str, Any]:
        varies = self.spread > self.weight * (1e-15 * self.mean) ** 2
        return {
            "rows": round(self.rows),
            "r2": 1 - self.squared / self.spread if varies else None,
            "mse": self.squared / self.weight,
            "rmse": (self.squared / self.weight) ** 0.5,
            "mae": self.absolute / self.weight,
            "mape": 100 * self.relative / (self.weight - self.zero_weight) if self.zero_rows < self.rows else None,
            "mape_left_out": round(self.zero_rows),
        }


@dataclass(frozen=True)
class Ranks:
    """The weight of each class at each score: exact up to EXACT_RANKS rows, and beyond that in 65,536 bins."""

    scores: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray
    binned: bool = False

    def __add__(self, other: "Ranks") -> "Ranks":
        if not self.binned and not other.binned and len(self.scores) + len(other.scores) <= EXACT_RANKS:
            pairs = zip((self.scores, self.positives, self.negatives), (other.scores, other.positives, other.negatives))
            scores, positives, negatives = map(np.concatenate, pairs)
            return Ranks(scores, positives, negatives)
        a, b = self.in_bins(), other.in_bins()
        return Ranks(a.scores, a.positives + b.positives, a.negatives + b.negatives, True)

    def in_bins(self) -> "Ranks":
        """Bins that are even in t / (4 + |t|) for the score t, which is a log odds or stands in for one."""
        if self.binned:
            return self
        place = self.scores / (4 + np.abs(self.scores))
        bins = np.minimum(((place + 1) * (_BINS / 2)).astype(np.intp), _BINS - 1)
        return Ranks(_CENTRES, np.bincount(bins, self.positives, _BINS), np.bincount(bins, self.negatives, _BINS), True)

    def ordered(self) -> "Ranks":
        """One entry for each distinct score, rising."""
        if self.binned or len(self.scores) > EXACT_RANKS:
            return self.in_bins()
        # Equal rows must tie, although BLAS may round their scores differently in the last place.
        scores, group = np.unique(np.round(self.scores, 11), return_inverse=True)
        return Ranks(scores, np.bincount(group, self.positives), np.bincount(group, self.negatives))

    def auc(self) -> float | None:
        ranks = self.ordered()
        pairs = ranks.positives.sum() * ranks.negatives.sum()
        below = np.cumsum(ranks.negatives) - ranks.negatives / 2
        return float(ranks.positives @ below / pairs) if pairs else None


_PLACES = (np.arange(_BINS) + 0.5) / (_BINS / 2) - 1
_CENTRES = 4 * _PLACES / (1 - np.abs(_PLACES))


@dataclass(frozen=True)
class Calls:
    """Weighted sums for a two-valued target. `cells` is the confusion matrix, indexed by 2 x actual + predicted."""

    rows: float
    cells: np.ndarray
    brier: float
    loss: float
    ranks: Ranks

    def __add__(self, other: "Calls") -> "Calls":
        return Calls(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def scores(self, threshold: float, logistic: bool) -> dict[str, Any]:
        tn, fp, fn, tp = (int(cell) if cell.is_integer() else cell for cell in self.cells.tolist())
        weight = tn + fp + fn + tp
        share = (tp + fn) / weight
        scores = {
            "rows": round(self.rows),
            "threshold": threshold,
            "accuracy": (tp + tn) / weight,
            "baseline_accuracy": max(tp + fn, tn + fp) / weight,
            "auc": self.ranks.auc(),
            "precision": tp / (tp + fp) if tp + fp else None,
            "recall": tp / (tp + fn) if tp + fn else None,
            "f1": 2 * tp / (2 * tp + fp + fn) if tp + fp + fn else None,
            "brier": self.brier / weight,
            "confusion": {"true_positive": tp, "false_positive": fp, "false_negative": fn, "true_negative": tn},
        }
        if logistic:
            scores["log_loss"] = self.loss / weight
            scores["mcfadden_r2"] = 1 - 2 * self.loss / null_deviance(weight, share) if 0 < share < 1 else None
        return scores
