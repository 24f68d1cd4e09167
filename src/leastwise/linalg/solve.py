"""Least squares from a Gram matrix G: find the unit upper triangular T that makes T' G T diagonal.

Column j of T is what remains of column j after those before it, so the target's column holds the coefficients, the
diagonal holds the residual sums, and an aliased column's holds its relation. A Gram matrix's `levels` come before all
other columns: taking them out only subtracts each level's means, and leaves a small problem of the same kind.
"""

from functools import cached_property
from typing import cast

import numpy as np

from leastwise.linalg.double_double import DoubleDouble, product, sliced, sliced_product
from leastwise.linalg.factors import DiagonalPlusLowRank, Factor, variances
from leastwise.linalg.gram import Gram
from leastwise.records import Record

WANTED_DIGITS = 10
_ROUNDING = 2.2e-16
# Doubles cannot tell a smaller share of a column's sum of squares from nothing.
_RESOLVED = 1e-11
# A residual this small beside the uncentred columns that make it is the rounding of the data itself.
_ALIASED = 1e-14
_EXACT_FIT = 2e-15
# Extended sums show no smaller residual of a shifted column, even one that was all zeros before its shift.
_UNSEEN = 1e-17
_ALWAYS_REFINED = 64
_STRIP = 192
_PROBES = np.array([[1.0], [2.3], [3.7], [5.1]])


class Solution(Record, frozen=True):
    """Coefficients for the shifted columns (`beta`) and as the user has them (`theta`), 0 where not `live`.

    factor @ factor.T is the inverse of the shifted cross-products, and `intercept_factor` takes the place of its first
    row for `theta`. `relations` gives each newly aliased column as a combination of the unshifted ones.
    `digits` is what doubles alone vouch for, and `log_det` belongs to the live columns' cross-products.
    """

    live: np.ndarray
    beta: np.ndarray
    theta: np.ndarray
    factor: Factor
    intercept_factor: np.ndarray
    rss: float
    relations: dict[int, np.ndarray]
    digits: float
    log_det: float

    @property
    def rank(self) -> int:
        return int(self.live.sum())

    @cached_property
    def measured(self) -> dict[bytes, tuple[float, float]]:
        """What `linalg.covariance.measure` has found."""
        return {}

    @cached_property
    def variances(self) -> np.ndarray:
        """The diagonal of the inverse."""
        return variances(self.factor)


def solve(gram: Gram, allowed: np.ndarray, digits: float = WANTED_DIGITS) -> Solution:
    """Fit the target on the `allowed` columns. Of aliased ones the later goes.

    An extended Gram matrix is solved in extended precision wherever doubles vouch for fewer than `digits`.
    """
    key = (allowed.tobytes(), None if gram.low is None else digits)
    if key not in gram.solved:
        arranged = gram
        fit = _solve(gram, allowed, digits)
        while len(arranged.levels) and len(late := _late_levels(arranged, fit)):
            arranged = arranged.with_rows_stored(late)
            fit = _solve(arranged, allowed, digits)
        gram.solved[key] = fit
    return cast(Solution, gram.solved[key])


def _late_levels(gram: Gram, fit: Solution) -> np.ndarray:
    """The levels that should have gone in place of an earlier column, since they are the last in its relation."""
    sizes = np.sqrt(gram.diagonal)
    levels = gram.levels
    late = list[int]()
    for column in (column for column in fit.relations if sizes[column]):
        parts = levels[np.abs(fit.relations[column][levels]) * sizes[levels] > 3 * _RESOLVED**0.5 * sizes[column]]
        late.extend(parts[parts > column][-1:])
    return np.array(late, np.intp)


def _solve(gram: Gram, allowed: np.ndarray, digits: float) -> Solution:
    width = gram.width
    rows = np.flatnonzero(np.append(allowed, True)[gram.stored])
    used = gram.stored[rows]
    levels = gram.levels[allowed[gram.levels]]
    empty = levels[~(filled := gram.diagonal[levels] > 0)]
    levels = levels[filled]
    index = (rows[:, None], used)
    whole = len(used) == width + 1
    diagonal = gram.diagonal[used]
    counts = gram.diagonal[levels]
    shift = gram.shift[used]
    # Powers of two scale without rounding.
    scale = np.ldexp(1.0, -(np.frexp(diagonal)[1] // 2))
    matrix = gram.entries if whole else gram.entries[index]
    sums = gram.entries[rows[:, None], levels]
    means = sums / counts
    floors = _RESOLVED / scale**2
    white, pivots = orthogonalize(matrix - means @ sums.T if len(levels) else matrix, floors)
    live = pivots > floors
    origin = np.where(used == 0, 1.0, -shift)
    # The further rows of T: for the unshifted intercept, and then for the levels.
    outer = np.concatenate([origin[None], -means.T]) @ white

    resolved = live[-1] and (live | (diagonal <= 0)).all()
    vouched = _digits(white, outer, live, scale, counts, gram.rows) if resolved else 0.0
    if gram.low is not None and vouched < digits:
        sizes = np.sqrt(np.abs(diagonal + shift * (2 * gram.entries[0, used] + shift * gram.weight))) * scale
        precise = DoubleDouble(matrix * scale[:, None] * scale, gram.low[index] * scale[:, None] * scale)
        if len(levels):
            precise_sums = DoubleDouble(sums, gram.low[rows[:, None], levels]) * scale[:, None]
            precise_means = precise_sums / DoubleDouble(gram.entries[0, levels], gram.low[0, levels])
            precise -= product(precise_means, precise_sums)
        remains = white / np.diag(white) / scale[:, None] * scale
        remains, correction, pivots, live, outer = _refine(
            precise, remains, pivots * scale**2, origin * scale, sizes, bool(allowed[0])
        )
        if len(levels):
            outer = np.vstack([outer, -product(precise_means.T, remains.T).high])
        lengths = np.append(np.where(live, pivots, 1.0)[:-1] ** -0.5, 1.0)
        white = remains @ correction * scale[:, None] * lengths
        outer = outer @ correction * lengths
        pivots = pivots / scale**2

    def spread(values: np.ndarray, of_levels: np.ndarray | float) -> np.ndarray:
        out = np.zeros(width)
        out[used[:-1]] = values[:-1]
        out[levels] = of_levels
        return out

    def combination(column: int) -> np.ndarray:
        out = spread(white[:, column], outer[1:, column])
        out[0] = outer[0, column] if allowed[0] else 0.0
        out[used[column] : used[column] + 1] = 0.0
        return out / -white[column, column] + 0.0

    theta = combination(len(used) - 1)
    dead = np.flatnonzero(~live[:-1])
    beta = theta.copy()
    relations = {int(used[column]): combination(int(column)) for column in dead}
    if allowed[0]:
        beta[0] = shift[-1] - white[0, -1] / white[-1, -1]
    white[:, dead] = outer[:, dead] = 0.0
    factor = white[:-1, :-1]
    if not whole:
        factor = np.zeros((width, len(gram.stored) - 1))
        factor[used[:-1, None], rows[:-1]] = white[:-1, :-1]
        factor[levels[:, None], rows[:-1]] = outer[1:, :-1]
    if len(gram.levels):
        own = spread(np.zeros(len(used)), counts**-0.5)
        places = np.arange(width)[:, None] == gram.stored[:-1]
    return Solution(
        live=spread(live, 1.0).astype(bool),
        beta=beta,
        theta=theta,
        factor=DiagonalPlusLowRank(own, factor, places * 1.0) if len(gram.levels) else factor,
        intercept_factor=spread(outer[0], 0.0),
        rss=float(pivots[-1]) if live[-1] else 0.0,
        relations=dict(sorted((relations | dict.fromkeys(empty.tolist(), np.zeros(width))).items())),
        digits=vouched,
        log_det=float(np.log(pivots[:-1][live[:-1]]).sum() + np.log(counts).sum()),
    )


def orthogonalize(gram: np.ndarray, floors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """T with each column divided by its length, and the squares of those lengths, which are the diagonal of T' G T.

    A column whose square is not above its floor is left undivided, and takes no part in later ones.
    """
    out = np.zeros(gram.shape)
    return out, _fill(out, gram, floors)


def _fill(out: np.ndarray, gram: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """By halves, in place, and in strips that skip the triangles' zeros.

    LAPACK's potrf and trtri are no quicker. Through scipy they hold the interpreter lock, and are slow to import.
    """
    size = len(gram)
    half = len(gram) // 2
    if size == 1:
        out[0] = gram[0] ** -0.5 if gram[0] > floors else 1.0
        return gram[0].copy()
    if size <= 64:
        try:
            upper = np.linalg.cholesky(gram).T
        except np.linalg.LinAlgError:
            pass
        else:
            if ((pivots := np.diag(upper) ** 2) > floors).all():
                out[:] = np.linalg.inv(upper)
                return pivots
    first = out[:half, :half]
    second = out[half:, half:]
    corner = out[:half, half:]
    pivots = _fill(first, gram[:half, :half], floors[:half])
    for strip in _strips(half):
        np.matmul(first[: strip.stop, strip].T, gram[: strip.stop, half:], out=corner[strip])
    corner[pivots <= floors[:half]] = 0.0
    spare = corner.T @ corner
    pivots = np.append(pivots, _fill(second, np.subtract(gram[half:, half:], spare, out=spare), floors[half:]))
    spare = times_triangle(-corner, second)
    for strip in _strips(half):
        np.matmul(first[strip, strip.start :], spare[strip.start :], out=corner[strip])
    return pivots


def times_triangle(matrix: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """matrix @ upper, without the work on that triangle's zeros."""
    out = np.empty(matrix.shape)
    for strip in _strips(len(upper)):
        np.matmul(matrix[:, : strip.stop], upper[: strip.stop, strip], out=out[:, strip])
    return out


def _strips(size: int) -> list[slice]:
    return [slice(start, min(start + _STRIP, size)) for start in range(0, size, _STRIP)]


def _digits(
    white: np.ndarray, outer: np.ndarray, live: np.ndarray, scale: np.ndarray, counts: np.ndarray, rows: float
) -> float:
    """The fewest digits among the residual sum, the variances and the coefficients, for errors of one rounding in G.

    A coefficient is measured against its standard error where that is the larger. All is in units of the scaled
    columns, in the order: those with lines, the unshifted intercept, the levels.
    """
    count = len(white) - 1
    sizes = np.concatenate([live[:-1] / scale[:-1], [1.0], np.sqrt(counts)])
    factor = white[:-1, :-1]
    further = outer[:, :-1] * live[:-1]
    target = np.append(white[:-1, -1], outer[:, -1]) * sizes
    of_levels = np.arange(len(sizes)) > count
    worst = size = float(
        target[:count] @ target[:count] + target[count + 1 :] @ target[count + 1 :] + (white[-1, -1] / scale[-1]) ** 2
    )
    squares = np.append(variances(factor), variances(further)) * sizes**2 + of_levels
    # Products with a few fixed vectors give the norms of the inverse's rows without forming it.
    probes = np.cos(_PROBES * np.arange(1, len(sizes) + 1) ** 2)
    scaled = probes * sizes
    inner = scaled[:, :count] @ factor + scaled[:, count + 1 :] @ further[1:]
    images = np.concatenate([inner @ factor.T, inner @ further.T], axis=1) * sizes + probes * of_levels
    if (seen := squares > 0).any():
        norms = np.sqrt(np.square(images).sum(axis=0) / 2)
        floors = np.maximum(np.abs(target), np.sqrt(squares / rows))
        worst = max(worst, (norms[seen] / squares[seen]).max(), (norms[seen] * size**0.5 / floors[seen]).max())
    return float(-np.log10(_ROUNDING * worst))


def _refine(
    gram: DoubleDouble, remains: np.ndarray, pivots: np.ndarray, origin: np.ndarray, sizes: np.ndarray, intercept: bool
) -> tuple[np.ndarray, ...]:
    """Correct T until T' G T, formed in extended precision, is nearly diagonal. Each round gains about ten digits.

    Returns T and its last correction apart, the diagonal, the live columns, and a row of T's unshifted intercepts.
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
        hard_slices = sliced(DoubleDouble(remains[:, hard].T))
        images = sliced_product(hard_slices, slices)
        nearly[hard] = images.high @ remains
        nearly[:, hard] = nearly[hard].T
        nearly[np.ix_(hard, hard)] = sliced_product(sliced(images), hard_slices).high
        pivots = np.diag(nearly).copy()

        bounds = sizes @ np.abs(remains)
        if intercept:
            bounds += sizes[0] * (np.abs(origin @ remains) / origin[0] - np.abs(remains[0]))
        vanished = ~dead & (pivots <= np.maximum(tolerance * bounds, _UNSEEN) ** 2)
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
        correction, shares = orthogonalize(nearly, np.full(size, _RESOLVED))
        correction *= lengths[:, None]
        correction /= np.diag(correction).copy()
        pivots = np.maximum(shares, 0.0) * pivots
        if (shares[~dead] > 0.5).all():
            break
    # Cancellation in the intercept can cost many digits, so its products stay exact until they are summed.
    intercepts = origin @ remains
    intercepts[hard] = product(DoubleDouble(remains[:, hard].T) * origin, np.ones((1, size))).high[:, 0]
    return remains, correction, pivots, ~dead, intercepts[None]
