"""The changes to a model that are worth trying: a logged target, other forms of its numbers, and interactions."""

import itertools
from collections import Counter
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from leastwise import limits
from leastwise.clean.recipe import CategoryRule, NumberRule, Rows, Rule
from leastwise.core.distributions import critical
from leastwise.design.encoder import Encoder
from leastwise.design.splines import choose_knots
from leastwise.design.terms import Term, build_terms, category_of
from leastwise.estimate.inference import Estimate
from leastwise.formula.spelling import label
from leastwise.formula.tree import Call, Expression, Name, Product

# How many columns get other forms, and how many interact: for their importance, and for what the residuals show.
_FORMS_BY_IMPORTANCE, _FORMS_BY_RESIDUALS = 12, 6
_PAIRED_BY_IMPORTANCE, _PAIRS_BY_RESIDUALS, _SCREENED = 6, 3, 40
_MOST_CODES, _MOST_PAIR_COLUMNS, _SPLINE_DF = 24, 12, 3
_WIDE_MODEL, _WIDE_TERM = 500, 100
_MOST_ADDED_COLUMNS = 1_000


@dataclass(frozen=True)
class Candidates:
    """`targets` and each number column's `forms` begin with the model's own. `pairs` may interact.

    `encoder` makes the model's columns and all the new ones from `rows`. `optional` are the terms that a change can
    add or take away, and `eta` is the model's linear predictor.
    """

    targets: list[Expression]
    forms: dict[str, list[Expression]]
    pairs: list[Product]
    optional: list[Product]
    encoder: Encoder
    rows: Rows
    eta: np.ndarray


def function_of(form: Expression) -> str:
    """The name of a form's outer function, or nothing for a column as it is."""
    return form.function if isinstance(form, Call) else ""


def is_flexible(form: Expression) -> bool:
    """Whether a form takes several coefficients."""
    return function_of(form) in ("ns", "C")


def propose(estimate: Estimate, sample: Rows, ranked: list[str], lowest: float) -> Candidates:
    """`ranked` names the terms by falling importance. `lowest` is the target's least value."""
    base, design = estimate.encoder, estimate.encoder.design
    eta = base.block(sample).times(estimate.beta)
    residuals = base.response(sample) - estimate.family.moments(eta)[0]
    scores = residuals if sample.weights is None else residuals * sample.weights
    targets = [design.target]
    if estimate.family.can_be_logged(lowest):
        targets.append(Call("log1p" if lowest == 0 else "log", design.target))

    draft = _Draft(estimate, sample)
    forms: dict[str, list[Expression]] = {}
    pairs: list[Product] = []
    if draft.width + _MOST_ADDED_COLUMNS <= limits.MODEL_COLUMNS:
        numbers = _plain_numbers(estimate, ranked)
        forms = {name: draft.add_forms(name) for name in _worth_bending(numbers, sample, scores)}
        pairs = _pairs(base, ranked, _twisted_pairs(numbers[:_SCREENED], sample, scores))
    added: list[Product] = [(form,) for choices in forms.values() for form in choices[1:]]
    for pair in pairs:
        added += itertools.product(*(_interacting_forms(variable, forms) for variable in pair))
    optional: list[Product] = [*((Name(name),) for name in forms), *added]
    return Candidates(targets, forms, pairs, optional, draft.encoder(added), draft.rows, eta)


class _Draft:
    """A copy of a model's terms, rules and sampled rows, to which each new form adds what it needs."""

    def __init__(self, estimate: Estimate, sample: Rows) -> None:
        self._base = base = estimate.encoder
        self._rules: dict[str, Rule] = dict(base.recipe.rules)
        self._learned = dict(base.design.learned)
        self._products: list[Product] = []
        self.rows, self.width = replace(sample, values=dict(sample.values)), base.width
        uses = Counter(column for term in base.design.terms for column in term.columns)
        for term, span in zip(base.design.terms, base.spans):
            wide = base.width > _WIDE_MODEL and len(span) > _WIDE_TERM
            if wide and term.full == (False,) and uses[term.columns[0]] == 1:
                self._collapse(term, estimate.beta[span])
            else:
                self._products.append(term.variables)

    def _collapse(self, term: Term, beta: np.ndarray) -> None:
        """Let a category's fitted effect stand in for its dummies, which are slow and too many for a sample."""
        rule = self._rules[term.name]
        self._rules[term.name] = NumberRule(rule.name, rule.column, rule.reading, 0.0, 0.0)
        self.rows.values[term.name] = np.append(0.0, beta)[self.rows.values[term.name]]
        self._products.append((Name(term.name),))
        self.width -= len(beta) - 1

    def add_forms(self, name: str) -> list[Expression]:
        """The ways to write a number column, simplest first."""
        rule, values, plain = self._rules[name], self.rows.values[name], Name(name)
        assert isinstance(rule, NumberRule)
        distinct, counts = np.unique(values, return_counts=True)
        is_date = rule.reading.kind == "date"
        forms: list[Expression] = [plain]
        if not is_date and len(distinct) > 2 and rule.low > 0 and rule.high > 2 * rule.low:
            forms.append(Call("log", plain))
        elif not is_date and len(distinct) > 8 and rule.low == 0 and rule.high > max(4 * values.mean(), 10):
            forms.append(Call("log1p", plain))
        if len(distinct) > 7 and counts.max() < 0.6 * len(values):
            forms.append(Call("ns", plain, _SPLINE_DF))
            self._learned[label(forms[-1])] = choose_knots(values, self.rows.counts, _SPLINE_DF, rule.low, rule.high)
        are_codes = 2 < len(distinct) <= min(_MOST_CODES, len(values) / 10) and not (distinct % 1).any()
        # A column may have the name C(x) already.
        if not is_date and are_codes and (key := label(Call("C", plain))) not in self._rules:
            forms.append(Call("C", plain))
            levels = tuple(map(str, distinct))
            self._rules[key] = CategoryRule(key, name, rule.reading, levels, tuple(counts / len(values)))
            self.rows.values[key] = distinct.searchsorted(values)
        return forms

    def encoder(self, added: list[Product]) -> Encoder:
        terms = build_terms([*self._products, *added], self._base.design.intercept, self._rules)
        design = msgspec.structs.replace(self._base.design, terms=terms, learned=self._learned)
        return Encoder(design, msgspec.structs.replace(self._base.recipe, rules=self._rules))


def _plain_numbers(estimate: Estimate, ranked: list[str]) -> list[str]:
    """The number columns that have a slope and appear in no other term."""
    encoder = estimate.encoder
    uses = Counter(column for term in encoder.design.terms for column in term.columns)
    sloped = {
        term.name
        for term, span in zip(encoder.design.terms, encoder.spans)
        if isinstance(encoder.recipe.rules.get(term.name), NumberRule) and estimate.live[span[0]]
    }
    return [name for name in ranked if name in sloped and uses[name] == 1]


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1.0)


def _worth_bending(numbers: list[str], sample: Rows, scores: np.ndarray) -> list[str]:
    """The most important, and those whose squares follow the residuals most: a U shape has no importance yet."""

    def bend(name: str) -> float:
        return abs(float(scores @ _standard(_standard(sample.values[name]) ** 2)))

    rest = sorted(numbers[_FORMS_BY_IMPORTANCE:], key=bend, reverse=True)
    return numbers[:_FORMS_BY_IMPORTANCE] + rest[:_FORMS_BY_RESIDUALS]


def _twisted_pairs(numbers: list[str], sample: Rows, scores: np.ndarray) -> list[tuple[str, str]]:
    """The pairs whose products follow the residuals most, although neither column may matter by itself."""
    if len(numbers) < 2:
        return []
    lines = np.array([_standard(sample.values[name]) for name in numbers])
    weighed = lines * _standard(scores)
    variances = np.square(weighed) @ np.square(lines).T
    first, second = np.triu_indices(len(numbers), 1)
    evidence = (np.square(weighed @ lines.T) / np.maximum(variances, 1e-300))[first, second]
    # The best of hundreds of pairs looks good by luck, and in cross-validation too, so the bar rises with their number.
    bar = critical(1 - 0.05 / len(evidence), None) ** 2
    best = np.argsort(-evidence)[:_PAIRS_BY_RESIDUALS]
    return [(numbers[first[at]], numbers[second[at]]) for at in best if evidence[at] > bar]


def _pairs(encoder: Encoder, ranked: list[str], twisted: list[tuple[str, str]]) -> list[Product]:
    """New interactions of few columns, each in the model's order of terms."""
    terms = {term.name: term for term in encoder.design.terms}
    order = {name: index for index, name in enumerate(terms)}
    sizes = {name: len(term.names) - len(term.indicators) for name, term in terms.items()}

    def can_interact(name: str) -> bool:
        variables = terms[name].variables
        simple = sizes[name] == 1 or category_of(variables[0], encoder.recipe.rules) is not None
        return len(variables) == 1 and simple and sizes[name] <= _MOST_PAIR_COLUMNS

    important = list(filter(can_interact, ranked))[:_PAIRED_BY_IMPORTANCE]
    taken = [set(term.variables) for term in terms.values() if len(term.variables) == 2]
    pairs: list[Product] = []
    for names in [*itertools.combinations(important, 2), *twisted]:
        a, b = sorted(names, key=order.__getitem__)
        pair = terms[a].variables + terms[b].variables
        if (
            sizes[a] * sizes[b] <= _MOST_PAIR_COLUMNS
            and terms[a].columns != terms[b].columns
            and set(pair) not in taken
        ):
            pairs.append(pair)
            taken.append(set(pair))
    return pairs


def _interacting_forms(variable: Expression, forms: dict[str, list[Expression]]) -> list[Expression]:
    """A new curve or category does not interact: that would take too many columns."""
    if isinstance(variable, Name) and variable.column in forms:
        return [form for form in forms[variable.column] if not is_flexible(form)]
    return [variable]
