"""Backward selection on a summary: first by VIF, then by p-value, AIC or BIC. Terms go whole."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from leastwise.core import distributions
from leastwise.core.covariance import centred_log_det, inflations, wald
from leastwise.core.solve import Solution, solve
from leastwise.core.summary import Summary
from leastwise.design.encoder import Encoder
from leastwise.results import Step
from leastwise.schema import Options

MAX_VIF = 10.0
AFFORDABLE = 0.005
# Below this many digits, updating an inverse would lose what solving afresh keeps.
_STABLE_DIGITS = 7


class _Shrinking:
    """A fit from which terms are dropped one by one, by low-rank updates of the inverse cross-products V."""

    def __init__(self, summary: Summary, allowed: np.ndarray, spans: list[np.ndarray]) -> None:
        self.summary, self.allowed, self._spans = summary, allowed.copy(), spans
        self._start()

    def _start(self) -> None:
        self.fit: Solution = solve(self.summary, self.allowed, _STABLE_DIGITS)
        if self.fit.relations:
            self._stable = solve(self.summary, self.fit.live, 0).digits >= _STABLE_DIGITS
        else:
            self._stable = self.fit.digits >= _STABLE_DIGITS
        self.groups = [span[self.fit.live[span]] for span in self._spans]
        self.df = np.array([len(group) for group in self.groups])
        self.beta, self.rss, self.rank = self.fit.beta.copy(), self.fit.rss, self.fit.rank
        self._inverse = self.fit.factor @ self.fit.factor.T
        self._pending = np.empty((0, len(self.beta)))
        # Terms of one size are handled together: their numbers, their columns, and their diagonal blocks of V.
        self._stacks = []
        for size in set(self.df.tolist()) - {0}:
            terms = np.flatnonzero(self.df == size)
            columns = np.array([self.groups[term] for term in terms])
            self._stacks.append((terms, columns, self._inverse[columns[:, :, None], columns[:, None, :]]))

    def losses(self) -> np.ndarray:
        """How much the residual sum would grow without each term. NaN for one that is gone."""
        if not self._stable:
            return np.array([wald(self.beta, self.fit.factor, group) for group in self.groups])
        out = np.full(len(self.df), np.nan)
        for terms, columns, blocks in self._stacks:
            here = self.df[terms] > 0
            beta = self.beta[columns[here]]
            solved = (
                beta / blocks[here, 0] if beta.shape[1] == 1 else np.linalg.solve(blocks[here], beta[..., None])[..., 0]
            )
            out[terms[here]] = (beta * solved).sum(axis=1)
        return out

    def vifs(self, own: list[np.ndarray], log_dets: dict[bytes, float]) -> np.ndarray:
        """GVIF^(1/df) of the live columns among each term's `own`, which come first in it."""
        groups = [mine[self.fit.live[mine]] if df else mine[:0] for mine, df in zip(own, self.df)]
        if not self._stable:
            return inflations(self.summary, self.fit, groups)
        out, squares = np.full(len(groups), np.nan), self.summary.squares
        for terms, _, blocks in self._stacks:
            for term, block in zip(terms, blocks):
                if (size := len(group := groups[term])) == 1:
                    out[term] = block[0, 0] * squares[group[0]]
                elif size:
                    if group.tobytes() not in log_dets:
                        log_dets[group.tobytes()] = centred_log_det(self.summary, group)
                    out[term] = math.exp((np.linalg.slogdet(block[:size, :size])[1] + log_dets[group.tobytes()]) / size)
        return out

    def drop(self, term: int) -> None:
        group = self.groups[term]
        self.allowed[self._spans[term]] = False
        if not len(group):
            return
        # A column that was aliased with this term can be estimated again.
        sizes = np.sqrt(np.diag(self.summary.gram))
        relations = (item for item in self.fit.relations.items() if self.allowed[item[0]])
        if not self._stable or any((np.abs(r[group]) * sizes[group] > 1e-6 * sizes[c]).any() for c, r in relations):
            return self._start()
        lines = self._inverse[group] - self._pending[:, group].T @ self._pending
        root = np.linalg.inv(np.linalg.cholesky(lines[:, group]))
        lines, scores = root @ lines, root @ self.beta[group]
        self.beta -= scores @ lines
        self.rss, self.rank, self.df[term] = self.rss + float(scores @ scores), self.rank - len(group), 0
        for _, columns, blocks in self._stacks:
            part = lines[:, columns].transpose(1, 2, 0)
            blocks -= part @ part.transpose(0, 2, 1)
        self._pending = np.vstack([self._pending, lines])
        if len(self._pending) >= 128:
            self._inverse -= self._pending.T @ self._pending
            self._pending = self._pending[:0]


@dataclass(frozen=True)
class Selected:
    """`kept` numbers the terms that stay. `beta` fits them, in the columns of the full model."""

    kept: list[int]
    steps: list[Step]
    beta: np.ndarray
    live: np.ndarray


def select(
    summary: Summary, encoder: Encoder, options: Options, keep: Collection[str], null_deviance: float | None = None
) -> Selected:
    """Simplify a model. With its `null_deviance` it is logistic: tests are Wald's, and R² is McFadden's."""
    terms, spans = encoder.design.terms, encoder.spans
    state = _Shrinking(summary, encoder.allowed, spans)
    kept, steps = np.ones(len(terms), bool), []
    protected = np.array(
        [t.name in keep or (len(t.variables) == 1 and bool(set(t.columns) & set(keep))) for t in terms], bool
    )
    inside = {
        i: [j for j, t in enumerate(terms) if term.contains(t)]
        for i, term in enumerate(terms)
        if len(term.variables) > 1
    }

    def droppable() -> np.ndarray:
        free = kept & ~protected
        free[[part for whole, parts in inside.items() if kept[whole] for part in parts]] = False
        return free & (encoder.design.intercept or kept.sum() > 1)

    def drop(term: int, reason: str, value: float | None) -> None:
        kept[term] = False
        steps.append(Step(terms[term].name, reason, value))
        state.drop(term)

    for term in np.flatnonzero((state.df == 0) & droppable()).tolist():
        drop(term, "aliased", None)

    main = np.array([len(term.variables) == 1 for term in terms], bool)
    among = state
    if not (main.all() and encoder.design.intercept):
        allowed = np.zeros(encoder.width, bool)
        allowed[np.concatenate([[0], *(spans[term] for term in np.flatnonzero(main & kept))])] = True
        among = _Shrinking(summary, allowed, spans)
    own = [span[: len(span) - len(term.indicators)] for term, span in zip(terms, spans)]
    total = null_deviance or float(summary.squares[-1] if encoder.design.intercept else summary.gram[-1, -1])
    affordable = AFFORDABLE * total if options.max_vif is None else math.inf
    log_dets: dict[bytes, float] = {}
    while terms and (high := droppable() & ((vifs := among.vifs(own, log_dets)) > (options.max_vif or MAX_VIF))).any():
        losses = np.where(high, np.nan_to_num(state.losses(), nan=0.0), np.inf)
        term = int(np.argmin(losses))
        if losses[term] > affordable:
            break
        drop(term, "vif", float(vifs[term]))
        if among is not state:
            among.drop(term)

    while (free := np.flatnonzero(droppable() & (state.df > 0))).size and state.rss > 0 and summary.rows > state.rank:
        losses, df = state.losses()[free], state.df[free]
        if options.criterion == "p":
            spare = None if null_deviance else summary.rows - state.rank
            statistics = losses if spare is None else losses * spare / state.rss
            # Among terms of one size the least statistic has the largest p-value, so few need the distribution.
            weakest = [np.flatnonzero(df == size)[np.argmin(statistics[df == size])] for size in np.unique(df)]
            values, free = distributions.joint(statistics[weakest], df[weakest], spare), free[weakest]
            worst = int(np.argmax(values))
            stays = not values[worst] > options.alpha
        else:
            cost = 2.0 if options.criterion == "aic" else math.log(summary.rows)
            values = (losses if null_deviance else summary.rows * np.log1p(losses / state.rss)) - cost * df
            worst = int(np.argmin(values))
            stays = not values[worst] < 0
        if stays:
            break
        drop(int(free[worst]), "p_value" if options.criterion == "p" else options.criterion, float(values[worst]))
    live = state.fit.live & state.allowed
    return Selected(np.flatnonzero(kept).tolist(), steps, np.where(live, state.beta, 0.0), live)
