"""Do a few rows decide the result?"""

import numpy as np

from leastwise.clean.dates import day
from leastwise.clean.recipe import NumberRule, Rows
from leastwise.core.logistic import chances
from leastwise.core.merging import Largest
from leastwise.inference import Estimate
from leastwise.results import Finding, Severity
from leastwise.wording import counted, listed, number

NAMED_ROWS = 5
# Cook's distance times the number of coefficients is the squared move, in standard errors, of whatever moves most.
_LEAST_MOVE = 3.0


def cooks_distance(squares: np.ndarray, leverage: np.ndarray, rank: int) -> np.ndarray:
    """From squared residuals in units of sigma. It is undefined at leverage 1, and 0 here."""
    room = np.where(leverage < 1 - 1e-9, 1 - leverage, np.inf)
    return squares * leverage / (rank * room * room)


def suspects(largest: Largest, rank: int) -> np.ndarray:
    """The positions of the rows worth naming, most influential first."""
    return largest.positions[(largest.values > 0.5) | (largest.values * rank > _LEAST_MOVE**2)][:NAMED_ROWS]


def influential(estimate: Estimate, rows: Rows, cooks: np.ndarray) -> list[Finding]:
    """`rows` are the suspects, and `cooks` their distances."""
    assert estimate.solution
    encoder, order = estimate.encoder, np.argsort(-cooks)
    matrix = encoder.matrix(rows)
    eta = matrix @ estimate.beta
    mean, variance = chances(eta) if estimate.logistic else (eta, np.ones(len(rows)))
    root = np.sqrt(variance * (1.0 if rows.precisions is None else rows.precisions))
    # Woodbury's identity gives the fit without these rows: exactly for least squares, and one step for a logistic fit.
    white = matrix @ estimate.solution.factor * root[:, None]
    pull = np.linalg.pinv(np.eye(len(rows)) - white @ white.T, 1e-9, True) @ (
        (encoder.response(rows) - mean) / variance * root
    )
    change = -estimate.solution.factor @ (white.T @ pull)
    errors = estimate.classical().std_errors
    moves = np.nan_to_num(np.abs(change) / np.where(errors > 0, errors, np.nan))[1:]

    odd = [_oddest(estimate, rows, matrix, row) for row in order]
    message = f"{counted(len(rows), 'row')} {'pulls' if len(rows) == 1 else 'pull'} the fit far more than the rest: "
    message += f"{listed((f'{rows.place(row)} ({text})' for row, (_, text) in zip(order, odd)), 4)}. "
    message += f"The largest Cook's distance is {number(cooks.max(), 2)}."
    if len(moves):
        most = int(np.argmax(moves)) + 1
        before, after = estimate.theta[most], estimate.theta[most] + change[most]
        message += f" Without {'it' if len(rows) == 1 else 'them'}, {encoder.names[most]} moves "
        message += f"from {number(before)} to {number(after)}."
    severity: Severity = "high" if cooks.max() > 1 else "medium" if cooks.max() > 0.1 else "low"
    remedy = "Check those rows for typing errors. If they are real, compare the fits with and without them."
    columns, places = list(dict.fromkeys(column for column, _ in odd)), [int(rows.places[row]) for row in order]
    return [Finding("influential", severity, columns, message, remedy, float(cooks.max()), places)]


def _oddest(estimate: Estimate, rows: Rows, matrix: np.ndarray, row: int) -> tuple[str, str]:
    """The row's most unusual number, or its target where none stands out."""
    encoder, plain = estimate.encoder, estimate.plain
    spread = np.sqrt(plain.squares[:-1] / plain.weight)
    apart = np.abs(matrix[row] - plain.means[:-1]) / np.where(spread > 0, spread, np.inf)
    target = encoder.recipe.target
    best, found = (
        4.0,
        (target.column, str(target.classes[int(rows.y[row])]) if target.classes else number(rows.y[row], 6)),
    )
    for term, span in zip(encoder.design.terms, encoder.spans):
        rule = encoder.recipe.rules.get(term.columns[0]) if len(term.columns) == 1 else None
        if isinstance(rule, NumberRule) and span[0] in encoder.layout.dense and apart[span[0]] > best:
            value = rows.values[rule.name][row] + rule.origin
            best, found = apart[span[0]], (rule.column, day(value) if rule.reading.kind == "date" else number(value, 6))
    return found[0], " ".join(found)
