"""Which columns repeat others: exactly (aliased) or nearly (collinear)."""

import numpy as np

from leastwise.clean.recipe import MISSING
from leastwise.core.solve import Solution
from leastwise.core.summary import Summary
from leastwise.design.encoder import Encoder
from leastwise.inference import Estimate, centred_solution, vifs
from leastwise.results import Finding
from leastwise.wording import equation, listed, number

_MOST_FINDINGS = 12


def aliased(encoder: Encoder, summary: Summary, solution: Solution) -> list[Finding]:
    """One finding for each relation, however many columns repeat it."""
    if not solution.relations:
        return []
    sizes, coded = np.sqrt(summary.squares[:-1]), set(encoder.layout.coded.tolist())
    owners = [None, *(term for term in encoder.design.terms for _ in term.names)]
    alike: dict[str, list[int]] = {}
    members: dict[str, list[int]] = {}
    for column, relation in solution.relations.items():
        pulls = np.abs(relation) * sizes
        support = [int(at) for at in np.flatnonzero(pulls > 1e-7 * sizes[column]) if at]
        reach = np.abs(relation[1:] * summary.shift[1:-1]).sum() + sizes[column] / summary.weight**0.5
        parts = [(float(relation[at]), encoder.names[at]) for at in support[:8]]
        right = equation("", parts, float(relation[0]) * (abs(relation[0]) > 1e-9 * reach)) + " + ..." * (
            len(support) > 8
        )
        alike.setdefault(right, []).append(column)
        members[right] = support
    findings = []
    for right, columns in list(alike.items())[:_MOST_FINDINGS]:
        names = [encoder.names[column] for column in columns]
        inputs = [name for at in columns + members[right] for name in getattr(owners[at], "columns", ())]
        message = f"{names[0]}{right}, so it is not estimable."
        message += f" The same holds for {listed(names[1:])}." * (len(names) > 1)
        levels = all(at in coded or encoder.names[at].endswith(f"[{MISSING}]") for at in columns)
        remedy = "Nothing is lost: the other columns carry its effect." if levels else "Leave out one of these columns."
        findings.append(Finding("aliased", "low" if levels else "medium", list(dict.fromkeys(inputs)), message, remedy))
    if rest := [column for columns in list(alike.values())[_MOST_FINDINGS:] for column in columns]:
        inputs = [name for at in rest for name in getattr(owners[at], "columns", ())]
        message = f"{listed(encoder.names[at] for at in rest)} also repeat earlier columns, and are not estimable."
        findings.append(Finding("aliased", "low", list(dict.fromkeys(inputs)), message, "Leave out the finer column."))
    return findings


def collinearity(estimate: Estimate, limit: float) -> list[Finding]:
    """Groups of main effects that move together, each around a term whose VIF is above the limit."""
    terms = estimate.encoder.design.terms
    main = [index for index, term in enumerate(terms) if len(term.variables) == 1 and len(estimate.groups[index])]
    values = dict(zip(main, vifs(estimate, main).tolist()))
    high = sorted((index for index in main if values[index] > limit), key=lambda index: -values[index])
    if not high:
        return []
    factor, sizes = centred_solution(estimate, main).factor, np.sqrt(estimate.summary.squares[:-1])
    findings: list[Finding] = []
    told: set[int] = set()
    for index in high:
        if index in told or len(findings) == _MOST_FINDINGS:
            continue
        group = estimate.groups[index]
        lead = group[np.argmax(np.linalg.norm(factor[group], axis=1) * sizes[group])]
        # A row of the inverse is the regression of its column on all the others.
        pulls = np.abs(factor @ factor[lead]) * sizes
        strengths = {other: float(np.linalg.norm(pulls[estimate.groups[other]])) for other in main if other != index}
        ranked = sorted(strengths, key=lambda other: -strengths[other])[:4]
        partners = [other for other in ranked if strengths[other] >= 0.3 * strengths[ranked[0]]]
        told |= {index, *partners}
        columns = list(dict.fromkeys(column for member in [index, *partners] for column in terms[member].columns))
        # x beside its own square is one curve, not two columns to tell apart.
        if len(columns) > 1:
            message = (
                f"{terms[index].name} moves together with {listed(terms[other].name for other in partners)} "
                f"(VIF {number(values[index])}), which makes its standard error "
                f"{number(values[index] ** 0.5, 2)} times as large."
            )
            remedy = "Predictions are not harmed. To read their effects apart, keep one of them or combine them."
            findings.append(Finding("collinearity", "medium", columns, message, remedy, values[index]))
    return findings
