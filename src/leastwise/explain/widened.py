"""One summary of a sample that holds the model's columns and every change worth trying, so that none needs a refit."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from leastwise import limits
from leastwise.checks.curvature import Bend
from leastwise.clean.filter import folds_of
from leastwise.clean.recipe import CategoryRule, NumberRule, Rows
from leastwise.core import distributions
from leastwise.core.logistic import losses, working
from leastwise.core.solve import solve
from leastwise.core.summary import Summary, summarize, total
from leastwise.design.encoder import Encoder
from leastwise.design.splines import choose_knots
from leastwise.design.terms import build_terms, category_of
from leastwise.design.values import evaluate, untransform
from leastwise.formula.spelling import label, source
from leastwise.formula.tree import Call, Expression, Name, Product
from leastwise.inference import Estimate

_BY_IMPORTANCE, _BY_BEND, _PAIRED = 12, 6, 6
_MOST_CODES, _MOST_PAIR_COLUMNS, _SPLINE_DF = 24, 12, 3


@dataclass(frozen=True)
class _Partial:
    """The open columns and the targets, with the fixed columns taken out: cross-products and held-out rows."""

    gram: np.ndarray
    moments: np.ndarray
    squares: np.ndarray
    members: np.ndarray
    columns: np.ndarray
    targets: np.ndarray


class Widened:
    """`forms` lists the ways to write each open number column, the plain one first. `pairs` may interact."""

    def __init__(
        self, estimate: Estimate, sample: Rows, ranked: list[str], lowest: float, folds: int, seed: int
    ) -> None:
        self.logistic, self._rows = estimate.logistic, replace(sample, values=dict(sample.values))
        base, design = estimate.encoder, estimate.encoder.design
        self._rules, self._learned = dict(base.recipe.rules), dict(design.learned)
        self.targets = [design.target]
        if not design.logged and not base.recipe.target.classes and lowest >= 0:
            self.targets.append(Call("log" if lowest else "log1p", design.target))
        eta = base.block(sample).times(estimate.beta)
        weights, outcomes = self._outcomes(eta)

        room = limits.MODEL_COLUMNS - base.width > 1_000
        self.forms = {
            name: self._forms(name) for name in self._open(estimate, ranked, (outcomes[0] - eta) * weights) if room
        }
        self.pairs = self._pairs(estimate, ranked) if room else []
        added: list[Product] = [(form,) for forms in self.forms.values() for form in forms[1:]]
        added += [product for pair in self.pairs for product in itertools.product(*map(self._straight, pair))]
        terms = build_terms([*(term.variables for term in design.terms), *added], design.intercept, self._rules)
        recipe = msgspec.structs.replace(base.recipe, rules=self._rules)
        encoder = Encoder(msgspec.structs.replace(design, terms=terms, learned=self._learned), recipe)
        block = encoder.block(self._rows, strict=False)
        np.nan_to_num(block.values, copy=False, posinf=0.0, neginf=0.0)
        if design.intercept:
            block.values[1:] -= block.values[1:].mean(axis=1, keepdims=True)
            self._offsets = outcomes @ weights / weights.sum()
        else:
            self._offsets = np.zeros(len(outcomes))
        self._centred = outcomes - self._offsets[:, None]

        spans = {term.variables: span[: len(span) - len(term.indicators)] for term, span in zip(terms, encoder.spans)}
        products: list[Product] = [*((Name(name),) for name in self.forms), *added]
        opened = [spans[product] for product in products]
        self._at = np.concatenate([np.empty(0, np.intp), *opened])
        ends = np.cumsum([len(span) for span in opened], dtype=np.intp)
        self._spans = {product: np.arange(end - len(span), end) for product, span, end in zip(products, opened, ends)}
        self._fixed = np.append(estimate.live, np.zeros(encoder.width - base.width, bool))
        self._fixed[self._at] = False
        self._split(block, weights, folds_of(sample, folds, seed), encoder)

    def _outcomes(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = self._rows
        prior = np.ones(len(rows)) if rows.weights is None else rows.weights
        if self.logistic:
            weights, outcome = working(eta, rows.y)
            return prior * weights, outcome[None]
        return prior, np.array([evaluate(target, lambda _: rows.y, {}) for target in self.targets])

    def _open(self, estimate: Estimate, ranked: list[str], scores: np.ndarray) -> list[str]:
        """Plain numbers that matter most, and those whose residuals bend most: a U shape has no importance yet."""
        terms = estimate.encoder.design.terms
        elsewhere = {
            column
            for term in terms
            if not isinstance(term.variables[0], Name) or len(term.variables) > 1
            for column in term.columns
        }
        alive = {term.name for term, span in zip(terms, estimate.encoder.spans) if estimate.live[span[0]]}
        names = [n for n in ranked if isinstance(self._rules.get(n), NumberRule) and n in alive and n not in elsewhere]

        def bend(name: str) -> float:
            values = self._rows.values[name]
            squares = np.square(values - values.mean())
            return float(abs(scores @ (squares - squares.mean())) / (squares.std() or np.inf))

        return names[:_BY_IMPORTANCE] + sorted(names[_BY_IMPORTANCE:], key=bend, reverse=True)[:_BY_BEND]

    def _forms(self, name: str) -> list[Expression]:
        rule, values, plain = self._rules[name], self._rows.values[name], Name(name)
        assert isinstance(rule, NumberRule)
        distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        forms: list[Expression] = [plain]
        number = rule.reading.kind != "date"
        if number and len(distinct) > 2 and rule.low > 0 and rule.high > 2 * rule.low:
            forms.append(Call("log", plain))
        elif number and len(distinct) > 8 and rule.low == 0 and rule.high > max(4 * values.mean(), 10):
            forms.append(Call("log1p", plain))
        if len(distinct) > 7 and counts.max() < 0.6 * len(values):
            forms.append(Call("ns", plain, _SPLINE_DF))
            self._learned[label(forms[-1])] = choose_knots(values, self._rows.counts, _SPLINE_DF, rule.low, rule.high)
        if number and 2 < len(distinct) <= min(_MOST_CODES, len(values) / 10) and not (distinct % 1).any():
            forms.append(Call("C", plain))
            key, levels = label(forms[-1]), tuple(map(str, distinct))
            self._rules[key] = CategoryRule(key, name, rule.reading, levels, tuple(counts / len(values)))
            self._rows.values[key] = codes
        return forms

    def _straight(self, variable: Expression) -> list[Expression]:
        """The forms of a variable that can interact."""
        forms = self.forms.get(label(variable), [variable]) if isinstance(variable, Name) else [variable]
        return [form for form in forms if form == variable or getattr(form, "function", "") not in ("ns", "C")]

    def _pairs(self, estimate: Estimate, ranked: list[str]) -> list[Product]:
        terms = {term.name: term for term in estimate.encoder.design.terms}
        sizes = {name: len(term.names) - len(term.indicators) for name, term in terms.items()}
        main = [n for n in ranked if len(terms[n].variables) == 1 and sizes[n] <= _MOST_PAIR_COLUMNS]
        main = [n for n in main if sizes[n] == 1 or category_of(terms[n].variables[0], self._rules)][:_PAIRED]
        present, order = [set(term.variables) for term in terms.values()], list(terms)
        pairs = [
            (terms[a].variables[0], terms[b].variables[0])
            for a, b in itertools.combinations(sorted(main, key=order.index), 2)
            if sizes[a] * sizes[b] <= _MOST_PAIR_COLUMNS and terms[a].columns != terms[b].columns
        ]
        return [pair for pair in pairs if set(pair) not in present]

    def _split(self, block: Any, weights: np.ndarray, fold: np.ndarray, encoder: Encoder) -> None:
        groups = [np.flatnonzero(fold == index) for index in np.unique(fold)]
        blocks = [block.take(members) for members in groups]
        summaries = [summarize(part, weights[m], encoder.shift, len(m)) for part, m in zip(blocks, groups)]
        weighed = self._centred * weights
        moments = np.array([[part.sums(line[m]) for line in weighed] for part, m in zip(blocks, groups)])
        squares = np.array([(weighed * self._centred)[:, m].sum(axis=1) for m in groups])

        def partial(summary: Summary, others: list[int], held: int | None) -> _Partial:
            factor, moment = solve(summary, self._fixed, 0).factor, moments[others].sum(axis=0).T
            white = factor.T @ np.hstack([summary.gram[:-1, self._at], moment])
            fits, count = factor @ white, len(self._at)
            fits[self._at, np.arange(count)] -= 1.0
            members = groups[held] if held is not None else np.empty(0, np.intp)
            explained = blocks[held].times(fits) if held is not None else np.empty((0, fits.shape[1]))
            own = summary.gram[np.ix_(self._at, self._at)]
            gram = own - white[:, :count].T @ white[:, :count] + np.diag(1e-9 * np.diag(own) + 1e-300)
            return _Partial(
                gram,
                moment[self._at] - white[:, :count].T @ white[:, count:],
                squares[others].sum(axis=0) - np.square(white[:, count:]).sum(axis=0),
                members,
                -explained[:, :count],
                self._centred[:, members].T - explained[:, count:],
            )

        every = list(range(len(groups)))
        self._whole = partial(total(summaries), every, None)
        self._folds = [partial(total(summaries, [k]), every[:k] + every[k + 1 :], k) for k in every if len(every) > 1]

    @property
    def rows(self) -> int:
        return len(self._rows)

    def has(self, product: Product) -> bool:
        return product in self._spans

    def _columns(self, products: list[Product]) -> np.ndarray:
        return np.concatenate([np.empty(0, np.intp), *(self._spans[product] for product in products)])

    def losses(self, target: int, models: list[list[Product]]) -> np.ndarray:
        """Models by rows: each row's cross-validated loss, as squared error in the target's own units or log loss."""
        rows, columns = self._rows, [self._columns(products) for products in models]
        residuals = np.zeros((len(models), len(rows)))
        for part in self._folds:
            betas = np.zeros((len(models), len(self._at)))
            for beta, at in zip(betas, columns):
                beta[at] = np.linalg.solve(part.gram.take(at, 0).take(at, 1), part.moments[at, target])
            residuals[:, part.members] = part.targets[:, target] - betas @ part.columns.T
        eta = self._centred[target] + self._offsets[target] - residuals
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        if self.logistic:
            return losses(eta, rows.y) * weights
        if isinstance(self.targets[target], Call):
            smearing = np.exp(np.clip(residuals, -5, 5)) @ weights / weights.sum()
            eta = untransform(self.targets[target], np.minimum(eta, 150.0), smearing[:, None])
        return np.square(rows.y - eta) * weights

    def bends(self) -> list[Bend]:
        """For each open column, what its most flexible form gains over a straight line."""
        whole, straight = self._whole, [(Name(name),) for name in self.forms]

        def residual(products: list[Any]) -> float:
            at = self._columns(products)
            return float(
                whole.squares[0]
                - whole.moments[at, 0] @ np.linalg.solve(whole.gram[np.ix_(at, at)], whole.moments[at, 0])
            )

        before, found = residual(straight), []
        for name, forms in self.forms.items():
            curves = [form for form in forms if getattr(form, "function", "") in ("ns", "C")]
            df = len(self._spans[curves[0],]) - 1 if curves else 0
            spare = self._rows.total - self._fixed.sum() - len(straight) - df
            if df and spare > 0 and before > 1e-7 * whole.squares[0]:
                after = max(residual([(curves[0],) if term == (Name(name),) else term for term in straight]), 1e-300)
                gain = max(before - after, 0.0)
                p_value = (
                    distributions.joint(gain, df, None)
                    if self.logistic
                    else distributions.joint(gain * spare / after, df, spare)
                )
                found.append(
                    Bend(
                        name, source(curves[0]), gain / (self._rows.total if self.logistic else before), float(p_value)
                    )
                )
        return found
