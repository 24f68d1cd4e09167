"""Least squares from a summary G: find the unit upper triangular T that makes T' G T diagonal.

Column j of T is what remains of column j after those before it, so the target's column holds the coefficients, the
diagonal holds the residual sums, and an aliased column's holds its relation.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np

from leastwise.core.summary import Summary
from leastwise.core.wide import Wide, product, sliced, sliced_product

WANTED_DIGITS = 10
_ROUNDING = 2.2e-16
# Doubles cannot tell a smaller share of a column's sum of squares from nothing.
_RESOLVED = 1e-11
# A residual this small beside the uncentred columns that make it is the rounding of the data itself.
_ALIASED, _EXACT_FIT = 1e-14, 2e-15
_ALWAYS_REFINED = 64
_STRIP = 256


@dataclass(frozen=True)
class Solution:
    """Coefficients for the shifted columns (`beta`) and as the user has them (`theta`), 0 where not `live`.

    factor @ factor.T is the inverse of the shifted cross-products, and `intercept_factor` takes the place of its first
    row for `theta`. `relations` gives each newly aliased column as a combination of the unshifted ones.
    `digits` is what doubles alone vouch for, and `log_det` belongs to the live columns' cross-products.
    """

    live: np.ndarray
    beta: np.ndarray
    theta: np.ndarray
    factor: np.ndarray
    intercept_factor: np.ndarray
    rss: float
    relations: dict[int, np.ndarray]
    digits: float
    log_det: float

    @property
    def rank(self) -> int:
        return int(self.live.sum())


def solve(summary: Summary, allowed: np.ndarray, digits: float = WANTED_DIGITS) -> Solution:
    """Fit the target on the `allowed` columns. Of aliased ones the later goes.

    An extended summary is solved in extended precision wherever doubles vouch for fewer than `digits`.
    """
    key = (allowed.tobytes(), None if summary.low is None else digits)
    if key not in summary.solved:
        summary.solved[key] = _solve(summary, allowed, digits)
    return cast(Solution, summary.solved[key])


def _solve(summary: Summary, allowed: np.ndarray, digits: float) -> Solution:
    used = np.append(np.flatnonzero(allowed), summary.width)
    whole = len(used) == len(summary.gram)
    index = (slice(None),) * 2 if whole else np.ix_(used, used)
    diagonal = np.diag(summary.gram)[used]
    # Powers of two scale without rounding.
    scale = np.ldexp(1.0, -(np.frexp(diagonal)[1] // 2))
    gram = summary.gram[index] * scale[:, None]
    gram *= scale
    # The unshifted intercept of a combination t of the scaled columns is origin @ t.
    origin = np.where(used == 0, 1.0, -summary.shift[used]) * scale

    remains, pivots = _orthogonalize(gram)
    live = pivots > _RESOLVED
    resolved = (live | (diagonal <= 0)).all()
    vouched = _digits(remains, pivots, live, origin, summary.rows) if resolved else 0.0
    if summary.low is not None and vouched < digits:
        shift = summary.shift[used]
        sizes = np.sqrt(np.abs(diagonal + shift * (2 * summary.gram[0, used] + shift * summary.weight))) * scale
        wide = Wide(gram, summary.low[index] * scale[:, None] * scale)
        remains, pivots, live, intercepts = _refine(wide, remains, pivots, origin, sizes, bool(allowed[0]))
    else:
        intercepts = origin @ remains

    def spread(values: np.ndarray) -> np.ndarray:
        out = np.zeros(summary.width)
        out[used[:-1]] = values[:-1]
        return out

    def combination(column: int) -> np.ndarray:
        out = spread(-remains[:, column] * scale / scale[column])
        out[0] = -intercepts[column] / scale[column] if allowed[0] else 0.0
        out[used[column] : used[column] + 1] = 0.0
        return out + 0.0

    theta = combination(len(used) - 1)
    beta = theta.copy()
    if allowed[0]:
        beta[0] = summary.shift[-1] - remains[0, -1] * scale[0] / scale[-1]
    lengths = np.where(live, 1 / np.sqrt(np.where(live, pivots, 1.0)), 0.0)
    factor = remains[:-1, :-1] * scale[:-1, None]
    factor *= lengths[:-1]
    if not whole:
        inner, factor = factor, np.zeros((summary.width, summary.width))
        factor[np.ix_(used[:-1], used[:-1])] = inner
    return Solution(
        live=spread(live).astype(bool),
        beta=beta,
        theta=theta,
        factor=factor,
        intercept_factor=spread(intercepts * lengths),
        rss=float(pivots[-1] / scale[-1] ** 2) if live[-1] else 0.0,
        relations={int(used[column]): combination(int(column)) for column in np.flatnonzero(~live[:-1])},
        digits=vouched,
        log_det=float(-2 * np.log((lengths * scale)[:-1][live[:-1]]).sum()),
    )


def _orthogonalize(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """T and the diagonal of T' G T. A column whose remainder is not resolved takes no part in later ones."""
    size = len(gram)
    if size == 1:
        return np.ones((1, 1)), gram[0].copy()
    if size <= 64:
        try:
            upper = np.linalg.cholesky(gram).T
        except np.linalg.LinAlgError:
            pass
        else:
            roots = np.diag(upper)
            if roots.min() ** 2 > _RESOLVED:
                return np.linalg.inv(upper / roots[:, None]), roots**2
    half = size // 2
    first, first_pivots = _orthogonalize(gram[:half, :half])
    overlap = _times_upper(gram[:half, half:].T, first).T
    lengths = np.where(first_pivots > _RESOLVED, np.maximum(first_pivots, _RESOLVED) ** -0.5, 0.0)[:, None]
    overlap *= lengths
    second, second_pivots = _orthogonalize(gram[half:, half:] - overlap.T @ overlap)
    out = np.zeros((size, size))
    out[:half, :half], out[half:, half:] = first, second
    out[:half, half:] = _upper_times(first, _times_upper(overlap * -lengths, second))
    return out, np.concatenate([first_pivots, second_pivots])


def _times_upper(matrix: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """matrix @ upper, in strips that skip the triangle's zeros, which are half the work."""
    strips = (slice(start, start + _STRIP) for start in range(0, len(upper), _STRIP))
    return np.hstack([matrix[:, : strip.stop] @ upper[: strip.stop, strip] for strip in strips])


def _upper_times(upper: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """upper @ matrix, likewise."""
    return np.vstack([upper[at : at + _STRIP, at:] @ matrix[at:] for at in range(0, len(upper), _STRIP)])


def _digits(remains: np.ndarray, pivots: np.ndarray, live: np.ndarray, origin: np.ndarray, rows: float) -> float:
    """The fewest digits among the residual sum, the variances and the coefficients, for errors of one rounding in G.

    A coefficient is measured against its standard error where that is the larger.
    """
    if not live[-1]:
        return 0.0
    target = remains[:, -1]
    size = float(target @ target)
    worst = size / pivots[-1]
    if live[:-1].any():
        factor = remains[:-1, :-1] * np.where(live, np.maximum(pivots, _RESOLVED) ** -0.5, 0.0)[:-1]
        intercept = origin[:-1] @ factor
        variances = np.append(np.einsum("ij,ij->i", factor, factor), intercept @ intercept)
        # Products with a few fixed vectors give the norms of the inverse's rows without forming it.
        probes = factor.T @ np.cos(np.outer(np.arange(1, len(factor) + 1) ** 2, [1.0, 2.3, 3.7, 5.1]))
        norms = np.sqrt(np.square(np.vstack([factor @ probes, intercept @ probes])).sum(axis=1) / 2)
        estimates = np.abs(np.append(target[:-1], origin @ target))
        floors = np.maximum(estimates, np.sqrt(variances * pivots[-1] / rows))
        seen = variances > 0
        worst = max(worst, (norms[seen] / variances[seen]).max(), (norms[seen] * size**0.5 / floors[seen]).max())
    return float(-np.log10(_ROUNDING * worst))


def _refine(
    gram: Wide, remains: np.ndarray, pivots: np.ndarray, origin: np.ndarray, sizes: np.ndarray, intercept: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Correct T until T' G T, formed in extended precision, is nearly diagonal. Each round gains about ten digits.

    Returns T, the diagonal, the live columns and each column's unshifted intercept.
    """
    size = len(pivots)
    slices = sliced(gram)
    tolerance = np.append(np.full(size - 1, _ALIASED), _EXACT_FIT)
    dead = np.zeros(size, bool)
    correction = np.eye(size)
    for round_ in range(12):
        remains = remains @ correction if round_ else remains
        hard = (np.einsum("ij,ij->j", remains, remains) > 1e3 * pivots) | (size <= _ALWAYS_REFINED)
        hard[-1] = True
        nearly = remains.T @ (gram.high @ remains)
        hard_slices = sliced(Wide(remains[:, hard].T))
        images = sliced_product(hard_slices, slices)
        nearly[hard] = images.high @ remains
        nearly[:, hard] = nearly[hard].T
        nearly[np.ix_(hard, hard)] = sliced_product(sliced(images), hard_slices).high
        pivots = np.diag(nearly).copy()

        bounds = sizes @ np.abs(remains)
        if intercept:
            bounds += sizes[0] * (np.abs(origin @ remains) / origin[0] - np.abs(remains[0]))
        vanished = ~dead & (pivots <= (tolerance * bounds) ** 2)
        # Doubles may have taken a vanished column for a live one, and mixed it into later columns.
        mixed = np.triu(remains, 1)[vanished].any(axis=0)
        dead |= vanished & ~mixed
        correction = np.eye(size)
        if mixed.any():
            gone = vanished & ~mixed
            correction[gone] -= np.triu(remains, 1)[gone]
            continue

        lengths = np.where(dead, 1.0, pivots) ** -0.5
        nearly *= np.outer(lengths, lengths)
        nearly[dead, dead] = 0.0
        correction, shares = _orthogonalize(nearly)
        correction *= lengths[:, None] / lengths
        pivots = np.maximum(shares, 0.0) * pivots
        if (shares[~dead] > 0.5).all():
            break
    # Cancellation in the intercept can cost many digits, so its products stay exact until they are summed.
    intercepts = origin @ remains
    intercepts[hard] = product(Wide(remains[:, hard].T) * origin, np.ones((1, size))).high[:, 0]
    return remains @ correction, pivots, ~dead, intercepts @ correction
