"""Do a few rows decide the result?"""

import numpy as np

from leastwise.checks.check import EXTREME_ROWS, Case, Check, Inspected, Verdict
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.fit import Fit
from leastwise.language import N_, _, ngettext, sentences
from leastwise.linalg.covariance import ALONE
from leastwise.linalg.merging import Largest
from leastwise.linalg.weights import times_weights
from leastwise.model.results import Finding, Severity
from leastwise.recipe.recipe import NumberRule, Rows
from leastwise.values.parsing.dates import day
from leastwise.wording import listed, number

_NAMED_ROWS = 5
_LISTED_ROWS = 10
# Cook's distance times the number of coefficients is the squared move, in standard errors, of whatever moves most.
_LEAST_MOVE = 3.0
# Standard deviations from its mean at which a value is worth pointing out.
_UNUSUAL = 4.0


class Influence(Check[tuple[Largest, Largest]]):
    seeks = N_("influential rows")

    def sums(self, seen: Inspected) -> tuple[Largest, Largest] | None:
        if seen.leverage is None or seen.cooks is None:
            return None
        positions = seen.rows.positions
        # A curve gives a far-off row a piece of its own, so only what the row does to the others counts.
        cooks = seen.cooks * (1 - seen.leverage) if seen.view.block.smooths else seen.cooks
        return Largest.of(seen.leverage, positions, EXTREME_ROWS), Largest.of(cooks, positions, EXTREME_ROWS)

    def extremes(self, fit: Fit, sums: tuple[Largest, Largest]) -> list[Largest]:
        return list(sums)

    def judge(self, case: Case, sums: tuple[Largest, Largest]) -> Verdict:
        if case.is_exact:
            return Verdict()
        cooks = sums[1].values
        maker = case.inspector.maker
        rows = case.at(sums[1].positions[:_LISTED_ROWS])
        table = [
            {"row": int(place), "leverage": float(leverage), "cooks_distance": float(distance)}
            for place, leverage, distance in zip(rows.places, maker.leverage(maker.view(rows)), cooks)
        ]
        # Some knot or level of a shrunk model always rests on a few rows, and is meant to.
        moves_one = (cooks * case.inspector.rank > _LEAST_MOVE**2) & (not case.estimate.is_shrunk)
        count = min(np.count_nonzero((cooks > 0.5) | moves_one), _NAMED_ROWS)
        findings = [_influential(case.estimate, rows.take(slice(count)), float(cooks[0]))] if count else []
        return Verdict(findings, {"influence": table})


def _influential(estimate: Estimate, rows: Rows, largest: float) -> Finding:
    """`rows` are the suspects, of which the first has the `largest` Cook's distance."""
    matrix = estimate.regressors.matrix(rows)
    single = len(rows) == 1
    oddities = [_oddest(estimate, rows, matrix, row) for row in range(len(rows))]
    named = [
        _("{place} ({column} {value})", place=rows.place(row), column=column, value=value)
        for row, (column, value) in enumerate(oddities)
    ]
    detail = (
        _("Its Cook's distance is {distance}.", distance=number(largest, 2))
        if single
        else _("The largest Cook's distance is {distance}.", distance=number(largest, 2))
    )
    places = listed(named, 4)
    message = ngettext(
        "{count} unusual row sways the predictions: {places}.",
        "{count} unusual rows sway the predictions: {places}.",
        len(rows),
        places=places,
    )
    most, change = _most_moved(estimate, rows, matrix)
    if most:
        before = estimate.theta[most]
        after = before + change
        moved = number(after) if estimate.family.fixed_weights else _("about {value}", value=number(after))
        move = {"name": estimate.encoder.names[most], "before": number(before), "after": moved}
        if single:
            shift = _("Without it, the coefficient of {name} moves from {before} to {after}.", **move)
        else:
            shift = _("Without them, the coefficient of {name} moves from {before} to {after}.", **move)
        detail = sentences(detail, shift)
        message = _harm(estimate, most, before, after, len(rows), places)
    severity: Severity = "high" if largest > 1 else "medium" if largest > 0.1 else "low"
    remedy = _("Check them for typing errors. If the values are real, compare a fit without them.")
    if single:
        remedy = _("Check it for typing errors. If the values are real, compare a fit without it.")
    columns = list(dict.fromkeys(column for column, _ignored in oddities))
    lines = [int(place) for place in rows.places]
    return Finding("influential", severity, columns, message, remedy, largest, lines, detail)


def _harm(estimate: Estimate, column: int, before: float, after: float, count: int, rows: str) -> str:
    """What `count` rows do to a coefficient. Only a plain slope has a direction to speak of."""
    encoder = estimate.encoder
    inputs = encoder.inputs([column])
    places = {"name": listed(inputs), "places": rows}
    alone = sum(inputs[0] in term.inputs for term in encoder.design.terms) == 1
    if not alone or [encoder.names[column]] != inputs:
        return ngettext(
            "{count} unusual row sways what the model says of {name}: {places}.",
            "{count} unusual rows sway what the model says of {name}: {places}.",
            count,
            **places,
        )
    if before > 0 > after:
        return ngettext(
            "{count} unusual row makes more {name} seem to go with higher {outcome}, "
            "where the other rows say lower: {places}.",
            "{count} unusual rows make more {name} seem to go with higher {outcome}, "
            "where the other rows say lower: {places}.",
            count,
            outcome=estimate.family.subject[1],
            **places,
        )
    if before < 0 < after:
        return ngettext(
            "{count} unusual row makes more {name} seem to go with lower {outcome}, "
            "where the other rows say higher: {places}.",
            "{count} unusual rows make more {name} seem to go with lower {outcome}, "
            "where the other rows say higher: {places}.",
            count,
            outcome=estimate.family.subject[1],
            **places,
        )
    if abs(before) > abs(after):
        return ngettext(
            "{count} unusual row makes {name} seem to matter more than the other rows say: {places}.",
            "{count} unusual rows make {name} seem to matter more than the other rows say: {places}.",
            count,
            **places,
        )
    return ngettext(
        "{count} unusual row makes {name} seem to matter less than the other rows say: {places}.",
        "{count} unusual rows make {name} seem to matter less than the other rows say: {places}.",
        count,
        **places,
    )


def _most_moved(estimate: Estimate, rows: Rows, matrix: np.ndarray) -> tuple[int, float]:
    """The coefficient that moves by the most standard errors without these rows, or else 0, and its change.

    This is Woodbury's identity: exact for least squares, and one Newton step for any other fit. Coefficients that the
    other rows cannot estimate are passed over.
    """
    if not estimate.solution:
        return 0, 0.0
    factor = estimate.solution.factor
    eta = matrix @ estimate.beta + estimate.encoder.offset(rows)
    scores, variance = estimate.family.loss.score_and_weight(eta, estimate.encoder.response(rows))
    variance = np.maximum(variance, np.full(len(rows), 1e-200))
    root = np.sqrt(times_weights(variance, rows.weights))
    residuals = scores / variance * root
    white = matrix @ factor * root[:, None]
    eigenvalues, directions = np.linalg.eigh(np.eye(len(rows)) - white @ white.T)
    loadings = factor @ white.T @ directions
    shared = eigenvalues > ALONE
    change = -loadings[:, shared] @ (residuals @ directions[:, shared] / eigenvalues[shared])
    lost = np.linalg.norm(loadings[:, ~shared], axis=1) > 1e-4 * np.sqrt(estimate.solution.variances)
    errors = estimate.classical().std_errors
    moves = np.nan_to_num(np.abs(change) / np.where(~lost & (errors > 0), errors, np.inf))
    moves[0] = 0.0
    most = int(moves.argmax())
    return most, change[most]


def _oddest(estimate: Estimate, rows: Rows, matrix: np.ndarray, row: int) -> tuple[str, str]:
    """The column and value of the row's most unusual number, or of its target where none stands out."""
    encoder = estimate.regressors
    data_gram = estimate.data_gram.take(estimate.screened.restricted(encoder.design.terms)[1])
    spread = data_gram.deviations[:-1]
    apart = np.abs(matrix[row] - data_gram.means[:-1]) / np.where(spread > 0, spread, np.inf)
    farthest = _UNUSUAL
    oddest = None
    for term, span in encoder.term_spans:
        rule = encoder.recipe.rules.get(term.columns[0]) if len(term.columns) == 1 else None
        if isinstance(rule, NumberRule) and span[0] in encoder.layout.dense and apart[span[0]] > farthest:
            farthest = apart[span[0]]
            oddest = rule
    if oddest:
        value = rows.values[oddest.name][row] + oddest.origin
        return oddest.column, day(value) if oddest.reading.kind == "date" else number(value, 6)
    target = estimate.family.target
    label = target.label(rows.y[row])
    return target.column, number(label, 6) if isinstance(label, float) else str(label)
