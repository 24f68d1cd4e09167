"""Searching a sample for columns that give the target away."""

from collections.abc import Iterator

import numpy as np

from leastwise.prepare.screening.identities import (
    FEWEST_SPARE_ROWS,
    PRODUCT,
    SUM,
    Columns,
    Forms,
    Identity,
    fit_identity,
    standardized,
    transformed,
)

_MOST_STEPS = 16
_SINGLE_FORMS = [SUM, ("{}", "log({})"), ("log({})", "{}"), ("{}", "log1p({})"), ("log1p({})", "{}"), PRODUCT]
# Past this many columns, a fit to all of them costs more than the model's own.
_WIDEST_FIT = 500


def find_identity(target: str, values: Columns) -> Identity | None:
    """An identity for `target` among the other columns: a copy, a transform, a sum or a product."""
    fits = (fit_identity(target, names, values, forms) for names, forms in _candidates(target, values))
    return next((found for found in fits if found and found.is_bookkeeping(values)), None)


def _candidates(target: str, values: Columns) -> Iterator[tuple[list[str], Forms]]:
    """The sets of columns that are worth a fit, each with the forms of the two sides."""
    names = [name for name in values if name != target]
    y = values[target]
    if not names or len(y) < FEWEST_SPARE_ROWS + 2:
        return
    table = np.array([values[name] for name in names])
    for index in _monotone(y, table):
        yield from (([names[index]], forms) for forms in _SINGLE_FORMS)
    for chosen in _groups(y, table):
        yield [names[index] for index in chosen], SUM
    rows = y > 0
    if rows.mean() < 0.5 or np.ptp(y[rows]) == 0:
        return
    positive = np.flatnonzero((table > 0).sum(axis=1) > 4 * (table <= 0).sum(axis=1))
    for chosen in _groups(np.log(y[rows]), transformed(table[positive][:, rows], PRODUCT[1])):
        yield [names[index] for index in positive[chosen]], PRODUCT


def _monotone(y: np.ndarray, table: np.ndarray) -> list[int]:
    """Columns that nearly always move one way as y rises."""
    steps = np.diff(table[:, np.argsort(y)])
    up = (steps > 0).sum(axis=1)
    down = (steps < 0).sum(axis=1)
    return np.flatnonzero(np.minimum(up, down) < 0.1 * (up + down))[:20].tolist()


def _groups(y: np.ndarray, table: np.ndarray) -> Iterator[np.ndarray]:
    """Sets of columns that are worth a fit, and complete in enough rows for one."""
    present = ~np.isnan(table)
    order = np.argsort(-present.sum(axis=1), kind="stable")
    # Columns join from the most complete, while enough rows are complete in all of them.
    complete = np.logical_and.accumulate(present[order], axis=0).sum(axis=1)
    counts = sorted({int((complete >= share * len(y)).sum()) for share in (0.8, 0.1)} - {0})
    for count in counts:
        columns = np.sort(order[:count])
        rows = present[columns].all(axis=0)
        yield columns[_promising(y[rows], table[columns][:, rows])]
    if len(table) > max(counts, default=0):
        # With missing values all over, mean imputation only serves to find the few columns to try.
        means = np.nansum(table, axis=1) / np.maximum(present.sum(axis=1), 1)
        strongest = _forward(y, np.where(present, table, means[:, None]), 5)
        yield from (np.sort(strongest[:count]) for count in range(2, len(strongest) + 1))


def _promising(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """All columns where the rows can bear them, or else those that matter most."""
    room = max(len(y) - FEWEST_SPARE_ROWS - 1, 1)
    if len(x) <= min(room, 4 * _MOST_STEPS):
        return np.arange(len(x))
    forward = _forward(y, x, min(room, _MOST_STEPS))
    if len(x) > min(room, _WIDEST_FIT):
        return np.sort(forward)
    # Forward selection alone misses a target that is the small difference of two large columns.
    z = standardized(x)
    slopes = np.linalg.solve(z @ z.T + 1e-9 * np.eye(len(z)), z @ (y - y.mean()))
    return np.union1d(forward, np.argsort(-np.abs(slopes))[:_MOST_STEPS])


def _forward(y: np.ndarray, x: np.ndarray, count: int) -> np.ndarray:
    """The columns that forward selection takes first."""
    z = standardized(x)
    y = y - y.mean()
    left = np.einsum("ij,ij->i", z, z)
    basis = np.empty((0, len(y)))
    chosen = []
    for _ in range(count):
        best = int(np.argmax((z @ y) ** 2 / np.where(left > 1e-10, left, np.inf)))
        if left[best] <= 1e-10:
            break
        direction = z[best] - (basis @ z[best]) @ basis
        direction /= np.linalg.norm(direction)
        basis = np.vstack([basis, direction])
        y = y - (direction @ y) * direction
        left -= (z @ direction) ** 2
        chosen.append(best)
    return np.array(chosen or [0])
