"""Equations that hold between columns, row by row, to the precision that the values were written with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from leastwise.wording import equation

MOST_COLUMNS = 5
FEWEST_SPARE_ROWS = 10
HOLDS_ON = 0.99
# Rounding that is coarser than this, beside the spread, would let any good fit pass for an identity.
_COARSEST = 0.02
_TRANSFORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "{}": np.positive,
    "log({})": np.log,
    "log1p({})": np.log1p,
    "sqrt({})": np.sqrt,
    "{}^2": np.square,
    "1/{}": np.reciprocal,
}


@dataclass(frozen=True)
class Identity:
    """forms[0](left) = constant + the sum of factor x forms[1](column), within `tolerance`.

    `steps` is each side's rounding, the left one first: a fixed part and a part relative to the value.
    """

    left: str
    columns: tuple[str, ...]
    factors: tuple[float, ...]
    constant: float
    steps: tuple[tuple[float, float], ...]
    forms: tuple[str, str] = ("{}", "{}")

    def __str__(self) -> str:
        parts = [(float(f"{b:.5g}"), self.forms[1].format(name)) for b, name in zip(self.factors, self.columns)]
        return equation(self.forms[0].format(self.left), parts, float(f"{self.constant:.5g}"))

    def misses(self, values: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each row's gap between the two sides, and how much of it rounding could explain. NaN where incomplete."""
        gap, allowed = np.full(len(values[self.left]), self.constant), 1e-13 * abs(self.constant)
        forms = [self.forms[0], *[self.forms[1]] * len(self.columns)]
        with np.errstate(all="ignore"):
            for name, factor, form, steps in zip((self.left, *self.columns), (-1.0, *self.factors), forms, self.steps):
                value, step = _TRANSFORMS[form](values[name]), steps[0] + steps[1] * np.abs(values[name])
                gap += factor * value
                allowed += abs(factor) * (
                    np.abs(_TRANSFORMS[form](values[name] + step) - value) + 1e-13 * np.abs(value)
                )
        return np.abs(gap), np.asarray(allowed)

    def tally(self, values: Mapping[str, np.ndarray]) -> tuple[int, int]:
        """On how many complete rows it holds, and how many there are."""
        gap, allowed = self.misses(values)
        return int((gap <= allowed).sum()), int((~np.isnan(gap)).sum())


def mostly(holds: float, rows: float, share: float = HOLDS_ON) -> bool:
    """Whether it is that share of the rows. One typo is forgiven in a short table too."""
    return rows > 0 and rows - holds <= max((1 - share) * rows, rows >= 20)


def find_identity(target: str, values: Mapping[str, np.ndarray]) -> Identity | None:
    """An identity for `target` among a sample's other columns, which are NaN where missing."""
    names = [name for name in values if name != target]
    y = values[target]
    if not names or len(y) < FEWEST_SPARE_ROWS + 2:
        return None
    table = np.array([values[name] for name in names])
    present = ~np.isnan(table)
    for index in _monotone(y, table, present):
        for forms in [("{}", form) for form in _TRANSFORMS] + [(form, "{}") for form in list(_TRANSFORMS)[1:]]:
            if found := fit_identity(target, [names[index]], values, forms=forms):
                return found
    # Columns join from the most complete, while enough rows are complete in all of them.
    order = np.argsort(-present.sum(axis=1), kind="stable")
    complete = np.logical_and.accumulate(present[order], axis=0).sum(axis=1)
    counts = {int((complete >= share * len(y)).sum()) for share in (0.8, 0.1)}
    for count in sorted(count for count in counts if count > 1):
        rows = present[order[:count]].all(axis=0)
        chosen = order[:count][_promising(y[rows], table[order[:count]][:, rows])]
        if found := fit_identity(target, [names[index] for index in chosen], values, MOST_COLUMNS):
            return found
    return None


def fit_identity(
    left: str,
    names: list[str],
    values: Mapping[str, np.ndarray],
    most: int | None = None,
    forms: tuple[str, str] = ("{}", "{}"),
) -> Identity | None:
    """The identity that gives `left` from at most `most` of `names`, if the sample bears one out."""
    with np.errstate(all="ignore"):
        y = _TRANSFORMS[forms[0]](values[left])
        x = _TRANSFORMS[forms[1]](np.array([values[name] for name in names]))
    rows = np.isfinite(y) & np.isfinite(x).all(axis=0)
    y, x = y[rows], x[:, rows]
    if len(y) < FEWEST_SPARE_ROWS + 2 or not (kept := _without_typos(y, x)).any():
        return None
    y, x = y[kept], x[:, kept]
    chosen = _needed(y, x, most or len(names))
    if not chosen or len(y) + (~kept).sum() - len(chosen) - 1 < FEWEST_SPARE_ROWS:
        return None
    names, x = [names[index] for index in chosen], x[chosen]
    centred = (x - x.mean(axis=1, keepdims=True)).T
    sizes = np.linalg.norm(centred, axis=0)
    factors = np.linalg.lstsq(centred / sizes, y - y.mean(), rcond=None)[0] / sizes
    steps = [_rounding(values[name][rows][kept]) for name in [left, *names]]
    # Whole numbers are counts and exact, unless the left side was rounded just as coarsely.
    steps[1:] = [(0.0, 0.0) if s[0] == 0.5 and abs(b) > 3 * steps[0][0] else s for s, b in zip(steps[1:], factors)]
    sample = {name: values[name][rows] for name in [left, *names]}
    for rounding in ([(0.0, 0.0)] * len(steps), steps):
        # Rounder factors come first, so that a sum reads as one. Fitted factors are a little off, hence the margin.
        margin = tuple((1.3 * fixed, 1.3 * relative) for fixed, relative in rounding)
        for digits in (1, 3, 17):
            plain = np.array([float(f"{factor:.{digits}g}") for factor in factors])
            offset = float(np.mean(y - plain @ x))
            for constant in (0.0, float(f"{offset:.{digits + 1}g}")):
                found = Identity(left, tuple(names), tuple(plain.tolist()), constant, margin, forms)
                gap, allowed = found.misses(sample)
                fine = np.median(allowed) <= _COARSEST * y.std()
                if fine and mostly((gap <= allowed).sum(), len(gap), HOLDS_ON - 0.01):
                    return found
    return None


def _monotone(y: np.ndarray, table: np.ndarray, present: np.ndarray) -> list[int]:
    """Columns that nearly always move one way as y rises."""
    order = np.argsort(y)
    rises = np.diff(y[order]) > 0
    steps = np.diff(table[:, order], axis=1)
    up, down = (steps > 0).sum(axis=1), (steps < 0).sum(axis=1)
    for index in np.flatnonzero(~present.all(axis=1)):
        own = np.diff(table[index, order][present[index, order]])
        up[index], down[index] = (own > 0).sum(), (own < 0).sum()
    # With few distinct values of y, a typo is a large share of the moves.
    few = np.minimum(up, down) <= (0.02 * len(y) + 1 if rises.sum() < 20 else 0.1 * (up + down))
    return np.flatnonzero(few & (up + down > 0))[:20].tolist()


def _promising(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """All columns where the rows can bear them, or those that forward selection takes first."""
    room = min(len(y) // 4, 64) if len(y) > 40 else max(len(y) - FEWEST_SPARE_ROWS - 1, 1)
    if len(x) <= room:
        return np.arange(len(x))
    x, y = x - x.mean(axis=1, keepdims=True), y - y.mean()
    squares = np.einsum("ij,ij->i", x, x)
    left, basis, chosen = squares.copy(), np.empty((0, len(y))), []
    for _ in range(min(room, 16)):
        best = int(np.argmax((x @ y) ** 2 / np.where(left > 1e-10 * squares, left, np.inf)))
        if left[best] <= 1e-10 * squares[best]:
            break
        direction = x[best] - (basis @ x[best]) @ basis
        direction /= np.linalg.norm(direction)
        basis, y = np.vstack([basis, direction]), y - (direction @ y) * direction
        left -= (x @ direction) ** 2
        chosen.append(best)
    return np.array(chosen or [0])


def _standardized(x: np.ndarray) -> np.ndarray:
    x = x - x.mean(axis=1, keepdims=True)
    return x / np.maximum(np.sqrt(np.einsum("ij,ij->i", x, x)), 1e-300)[:, None]


def _without_typos(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The rows left once the worst 2% are set aside, or none where even those fit too loosely for an identity."""
    kept = np.ones(len(y), bool)
    for last in (False, False, True):
        z, centred = _standardized(x[:, kept]), y[kept] - y[kept].mean()
        solved = np.linalg.inv(z @ z.T + 1e-12 * np.eye(len(z))) @ z
        residuals = centred - (solved @ centred) @ z
        spread = centred @ centred
        if residuals @ residuals <= 1e-16 * spread or last:
            break
        # A typo in a column has so much leverage that only the residual from the other rows' fit shows it.
        apart = np.abs(residuals) / np.sqrt(np.maximum(1 - 1 / len(centred) - np.einsum("ij,ij->j", z, solved), 1e-9))
        if len(y) >= 20:
            kept[np.flatnonzero(kept)[np.argsort(-apart)[: max(len(y) // 100, 1)]]] = False
        if np.median(apart) > 0.3 * np.sqrt(spread / len(centred)) and apart.max() < 8 * np.median(apart):
            return np.zeros_like(kept)
    return kept & (spread > 0 and residuals @ residuals <= _COARSEST**2 * spread)


def _needed(y: np.ndarray, x: np.ndarray, most: int) -> list[int]:
    """Drop columns, the least needed first, while the fit stays about as close. Empty where too many must stay."""
    z, y = _standardized(x), _standardized(y[None])[0]
    gram, moments = z @ z.T + 1e-12 * np.eye(len(z)), z @ y
    chosen = list(range(len(z)))
    floor = float(np.square(y - np.linalg.solve(gram, moments) @ z).sum())
    while len(chosen) > 1:
        inverse = np.linalg.inv(gram[np.ix_(chosen, chosen)])
        losses = (inverse @ moments[chosen]) ** 2 / np.diag(inverse)
        # The ridge makes twin columns share a loss of its own size.
        if losses.min() > max(floor, 1e-11):
            break
        del chosen[len(losses) - 1 - int(np.argmin(losses[::-1]))]
    return chosen if len(chosen) <= most else []


def _rounding(values: np.ndarray) -> tuple[float, float]:
    """Half the last printed place: in decimals, and in significant digits or float32's."""
    sizes = np.abs(values[values != 0])[:300]
    if not len(sizes):
        return 0.0, 0.0

    def places(numbers: np.ndarray, most: int) -> int | None:
        scaled = numbers * 10.0 ** np.arange(most + 1)[:, None]
        whole = (np.abs(scaled - np.round(scaled)) <= 4e-16 * scaled).mean(axis=1) >= 0.98
        return int(np.argmax(whole)) if whole.any() else None

    decimals = places(sizes, 12)
    mantissas = sizes / 10.0 ** np.floor(np.log10(sizes))
    digits = places(mantissas, 14)
    single = (np.minimum(sizes, 1e38).astype(np.float32) == sizes).all() and decimals != 0
    # A fixed number of significant digits shows as small values that have more decimals than large ones.
    largest = np.floor(np.log10(sizes.max()))
    significant = digits is not None and digits >= 3 and (decimals is None or digits < decimals + largest)
    relative = max(0.5 * 10.0 ** -(digits or 0) if significant else 0.0, 2.0**-23 if single else 0.0)
    return 0.0 if decimals is None else 0.5 * 10.0**-decimals, relative


def copies_target(y: np.ndarray, codes: np.ndarray) -> dict[int, float] | None:
    """The value of y for each level, where a category's level nearly always gives it away."""
    values, outcome = np.unique(y, return_inverse=True)
    levels = np.count_nonzero(np.bincount(codes))
    if not 1 < len(values) <= levels <= len(y) // 5 or len(y) - levels < FEWEST_SPARE_ROWS:
        return None
    table = np.zeros((codes.max() + 1, len(values)))
    np.add.at(table, (codes, outcome), 1)
    errors, blind = len(y) - table.max(axis=1).sum(), len(y) - table.sum(axis=0).max()
    if not mostly(len(y) - errors, len(y)) or errors > 0.1 * blind:
        return None
    return {int(code): float(values[table[code].argmax()]) for code in np.flatnonzero(table.any(axis=1))}
