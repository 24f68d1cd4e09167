"""Which columns repeat others: exactly (aliased) or nearly (collinear).

A *relation* writes an aliased column as a linear combination of earlier ones, as R's `alias` does. Collinearity is
measured by the generalized variance inflation factor (Fox and Monette 1992).
"""

import numpy as np

from leastwise.fitting.estimate import Estimate, centred_solution, vifs
from leastwise.language import _, sentences
from leastwise.linalg.factors import Factor, variances
from leastwise.linalg.gram import Gram
from leastwise.linalg.solve import Solution, solve
from leastwise.model.results import Finding
from leastwise.terms.design import Term, inputs_of
from leastwise.terms.encoder import Encoder
from leastwise.wording import equation, listed, number

_MOST_FINDINGS = 12
_MOST_PARTS = 8
_MOST_PARTNERS = 4


def aliased(encoder: Encoder, gram: Gram, solution: Solution) -> list[Finding]:
    """One finding for each relation, however many columns repeat it."""
    if not solution.relations:
        return []
    sizes = np.sqrt(gram.squares[:-1])
    # By the right side of a relation: the columns that it gives, and those that it names.
    relations: dict[str, tuple[list[int], list[int]]] = {}
    for column, relation in solution.relations.items():
        support = [at for at in np.flatnonzero(np.abs(relation) * sizes > 1e-7 * sizes[column]).tolist() if at]
        reach = np.abs(relation[1:] * gram.shift[1:-1]).sum() + sizes[column] / gram.weight**0.5
        constant = float(relation[0]) if abs(relation[0]) > 1e-9 * reach else 0.0
        right = equation("", [(float(relation[at]), encoder.names[at]) for at in support[:_MOST_PARTS]], constant)
        if len(support) > _MOST_PARTS:
            right += " + ..."
        relations.setdefault(right, ([], support))[0].append(column)
    findings = [_relation_finding(encoder, right, *relations[right]) for right in list(relations)[:_MOST_FINDINGS]]
    if rest := [column for columns, _support in list(relations.values())[_MOST_FINDINGS:] for column in columns]:
        message = _(
            "{names} also repeat earlier columns, and get no effect.", names=listed(encoder.names[at] for at in rest)
        )
        findings.append(Finding("aliased", "low", encoder.inputs(rest), message, _("Leave out the finer column.")))
    return findings


def _relation_finding(encoder: Encoder, right: str, columns: list[int], support: list[int]) -> Finding:
    first, *others = (encoder.names[column] for column in columns)
    message = _("{equation}, so its own effect cannot be told.", equation=first + right)
    if others:
        message = sentences(message, _("The same holds for {others}.", others=listed(others)))
    inputs = encoder.inputs(columns + support)
    gaps = {at for term, span in encoder.term_spans for at in span[len(span) - len(term.indicators) :]}
    if all(at in encoder.layout.coded or at in gaps for at in columns):
        remedy = _(
            "Predictions are not harmed. The coefficients on the right include its effect, so read them as both."
        )
        return Finding("aliased", "low", inputs, message, remedy)
    return Finding("aliased", "medium", inputs, message, _("Leave out one of these columns."))


def estimability_check(encoder: Encoder, gram: Gram, solution: Solution) -> np.ndarray | None:
    """A vector whose product with a shifted row is beyond 1 in size only if the row breaks an aliasing relation.

    A prediction is estimable only if its row is orthogonal to the null space of the model matrix. Each relation gives
    one null vector. They are divided by their rounding tolerances and summed, so that one product tests them all.
    """
    if len(encoder.inestimable):
        solution = solve(gram, encoder.allowed | np.isin(np.arange(encoder.width), encoder.inestimable))
    if not solution.relations:
        return None
    shift = gram.shift[:-1]
    spreads = gram.deviations[:-1]
    check = np.zeros(gram.width)
    for count, (column, relation) in enumerate(solution.relations.items(), 2):
        null = -relation
        null[column] = 1.0
        tolerance = max(np.abs(null) @ (1e-6 * spreads + 1e-12 * np.abs(shift)), 1e-9 * (not spreads[column]))
        null[0] += null @ shift
        # Uneven weights keep two broken relations from cancelling.
        check += null * (1 + np.log(count) % 1) / tolerance
    return check


def collinearity(estimate: Estimate, limit: float) -> list[Finding]:
    """Groups of main effects that move together, each around a term whose VIF is above the limit."""
    terms = estimate.encoder.design.terms
    main = [index for index, term in enumerate(terms) if len(term.variables) == 1 and len(estimate.groups[index])]
    values = dict(zip(main, vifs(estimate, main).tolist()))
    high = sorted((index for index in main if values[index] > limit), key=lambda index: -values[index])
    if not high:
        return []
    factor = centred_solution(estimate, main).factor
    groups: list[list[int]] = []
    for index in high:
        if len(groups) == _MOST_FINDINGS or any(index in group for group in groups):
            continue
        partners = _partners(estimate, factor, index, main)
        if known := next((group for group in groups if set(partners) <= set(group)), None):
            known.append(index)
        else:
            groups.append([index, *partners])
    findings = [_group_finding([terms[index] for index in group], values[group[0]]) for group in groups]
    # x beside its own square is one curve, not two columns to tell apart.
    return [finding for finding in findings if len(finding.columns) > 1]


def _partners(estimate: Estimate, factor: Factor, index: int, among: list[int]) -> list[int]:
    """The terms that do most to predict this one. A row of the inverse is its column's regression on the others."""
    group = estimate.groups[index]
    sizes = np.sqrt(estimate.working_gram.squares[:-1])
    lead = group[np.argmax(variances(factor)[group] * sizes[group] ** 2)]
    slopes = np.abs(factor @ factor[lead]) * sizes
    strengths = {other: float(np.linalg.norm(slopes[estimate.groups[other]])) for other in among if other != index}
    ranked = sorted(strengths, key=lambda other: -strengths[other])[:_MOST_PARTNERS]
    return [other for other in ranked if strengths[other] >= 0.3 * strengths[ranked[0]]]


def _group_finding(group: list[Term], vif: float) -> Finding:
    lead, *others = dict.fromkeys(listed(term.inputs) for term in group)
    message = _(
        "{lead} moves together with {others}, so their effects are hard to tell apart.",
        lead=lead,
        others=listed(others),
    )
    detail = _(
        "The VIF of {name} is {vif}, so its interval is {factor} times as wide.",
        name=group[0].name,
        vif=number(vif),
        factor=number(vif**0.5, 2),
    )
    remedy = _("Predictions are not harmed. To read their effects apart, keep one of them or combine them.")
    return Finding("collinearity", "medium", inputs_of(group), message, remedy, vif, detail=detail)
