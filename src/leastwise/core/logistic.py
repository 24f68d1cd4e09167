"""Logistic regression as weighted least squares: regress z = eta + (y - p) / w on X with weights w = p (1 - p)."""

import numpy as np

# Below this a weight only makes the working target overflow; w x z, which drives the fit, stays right.
_LEAST_WEIGHT = 1e-14


def chances(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """p and p (1 - p), accurate in both tails."""
    odds = np.exp(-np.abs(eta))
    likelier = 1 / (1 + odds)
    odds *= likelier
    return np.where(eta > 0, likelier, odds), odds * likelier


def losses(eta: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row's negative log likelihood."""
    return np.log1p(np.exp(-np.abs(eta))) + np.maximum(eta, 0.0) - y * eta


def working(eta: np.ndarray, y: np.ndarray, leverage: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the working target. With each row's `leverage`, those of Firth's adjusted likelihood."""
    chance, weights = chances(eta)
    np.maximum(weights, _LEAST_WEIGHT, out=weights)
    residuals = y - chance
    if leverage is not None:
        residuals += leverage * (0.5 - chance)
        weights *= 1 + leverage
    return weights, eta + residuals / weights


def null_deviance(weight: float, share: float) -> float:
    """The deviance of a model that gives every row the chance `share`, which is the share of positives."""
    return float(-2 * weight * (share * np.log(share) + (1 - share) * np.log1p(-share)))
