"""How much each term matters: its Shapley share of R², which is its gain averaged over the orders of adding terms."""

import numpy as np

from leastwise.inference import Estimate

EXACT_TERMS = 13
_RIDGE = 1e-10


def importance(estimate: Estimate, explained: float, seed: int) -> tuple[dict[str, float], str]:
    """Shares that sum to `explained`, largest first, and the name of the measure."""
    terms, summary = estimate.encoder.design.terms, estimate.summary
    present = sorted(
        (i for i, group in enumerate(estimate.groups) if len(group)), key=lambda i: -len(estimate.groups[i])
    )
    of = "McFadden's R²" if estimate.logistic else "R²"
    shares, measure = np.zeros(len(terms)), f"Shapley share of {of} (LMG)"
    if estimate.penalty:
        measure = f"share of {of}, in proportion to the variance of each term's contribution"
        for index, group in enumerate(estimate.groups):
            shares[index] = estimate.beta[group] @ estimate.plain.centred(group) @ estimate.beta[group]
    elif present:
        columns = np.concatenate([*(estimate.groups[index] for index in present), [-1]])
        centre = estimate.encoder.design.intercept
        matrix = summary.centred(columns) if centre else summary.gram[np.ix_(columns, columns)]
        scale = np.maximum(np.diag(matrix), 1e-300) ** -0.5
        matrix = matrix * np.outer(scale, scale) + _RIDGE * np.eye(len(columns))
        sizes = np.array([len(estimate.groups[index]) for index in present])
        # An interaction joins only after the terms that it contains; otherwise the shares would depend on offsets.
        needs = [
            [j for j, other in enumerate(present) if terms[index].contains(terms[other])]
            if len(terms[index].variables) > 1
            else []
            for index in present
        ]
        left = len(columns) - np.cumsum(sizes)
        if len(present) <= EXACT_TERMS and (2.0 ** np.arange(1, len(present) + 1) * left**2).max() < 2e7:
            shares[present] = _exact(matrix, sizes, needs)
        else:
            pairs = int(np.clip(1e9 / len(columns) ** 3, 6 if len(columns) < 1_500 else 1, 100))
            shares[present] = _sampled(matrix, sizes, needs, pairs, seed)
            measure += f", from {2 * pairs} seeded orderings"
        measure += ", divided as in the fit's last weighted least squares step" * estimate.logistic
    shares = np.maximum(shares, 0.0)
    shares *= explained / shares.sum() if shares.any() else 0.0
    return {terms[index].name: float(shares[index]) for index in np.argsort(-shares, kind="stable")}, measure


def _exact(matrix: np.ndarray, sizes: np.ndarray, needs: list[list[int]]) -> np.ndarray:
    # Sweeping each term out of, or not out of, all matrices so far gives the residual of every subset, by bit mask.
    swept = matrix[None]
    for size in sizes:
        rest, overlap = swept[:, size:, size:], swept[:, :size, size:]
        swept = np.concatenate(
            [rest, rest - overlap.transpose(0, 2, 1) @ np.linalg.solve(swept[:, :size, :size], overlap)]
        )
    residuals, masks = swept[:, 0, 0], np.arange(len(swept))
    required = [sum(1 << other for other in others) for others in needs]
    joins = [masks[(masks >> term & 1 == 0) & (masks & need == need)] for term, need in enumerate(required)]
    # Count the orders that lead to each subset, and those that lead on from it.
    before, after, level = (masks == 0) * 1.0, (masks == masks[-1]) * 1.0, np.bitwise_count(masks)
    for count in range(len(sizes)):
        for term, starts in enumerate(joins):
            up, down = starts[level[starts] == count], starts[level[starts] == len(sizes) - 1 - count]
            before[up | 1 << term] += before[up]
            after[down] += after[down | 1 << term]
    gains = [
        before[s] * after[s | 1 << term] @ (residuals[s] - residuals[s | 1 << term]) for term, s in enumerate(joins)
    ]
    return np.array(gains) / before[-1]


def _sampled(matrix: np.ndarray, sizes: np.ndarray, needs: list[list[int]], pairs: int, seed: int) -> np.ndarray:
    """Each random order is also taken backwards, which cancels much of the noise."""
    owner, draws = np.repeat(np.arange(len(sizes)), sizes), np.random.default_rng(seed).random((pairs, len(sizes)))
    gains, depth = np.zeros(len(sizes)), np.array([len(others) for others in needs])
    for keys in np.vstack([draws, 1 - draws]):
        ranks = keys.copy()
        for term in np.flatnonzero(depth):
            ranks[term] = max(keys[term], keys[needs[term]].max()) + 1e-12 * depth[term]
        order = np.append(np.argsort(ranks[owner], kind="stable"), len(owner))
        steps = np.linalg.cholesky(matrix.take(order, axis=0).take(order, axis=1))[-1, :-1]
        gains += np.bincount(owner[order[:-1]], steps**2, len(sizes))
    return gains / (2 * pairs)
