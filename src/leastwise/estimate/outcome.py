"""What the passes of a fit leave behind, and the account that users get of it."""

from dataclasses import dataclass
from typing import Any

from leastwise.checks.dependence import collinearity
from leastwise.estimate.inference import Estimate, coefficients, finite, term_tests
from leastwise.estimate.scoring import Scorer
from leastwise.estimate.selection import MAX_VIF, Selected
from leastwise.model.results import Account, Candidate, Estimates, Fitted, Inference, Metrics, Selection, by_severity
from leastwise.prepare.prepared import Prepared
from leastwise.wording import number, quoted


@dataclass(frozen=True)
class Outcome:
    """The full model and, after selection, the simplified one. `sums` are the scoring pass's, by model and part."""

    prepared: Prepared
    estimates: list[Estimate]
    metrics: list[Metrics]
    selected: Selected | None
    scorer: Scorer
    sums: dict[tuple[int, str], Any]

    @property
    def adopted(self) -> int:
        return int(self.prepared.request.options.select)


def describe(outcome: Outcome) -> Fitted:
    """The adopted model, with the account of how it came about."""
    prepared, estimate = outcome.prepared, outcome.estimates[outcome.adopted]
    options, encoder, errors = prepared.request.options, estimate.encoder, estimate.errors
    tables = [coefficients(each, options.level) for each in outcome.estimates]
    selection = None
    if outcome.selected:
        kept = [term.name for term in outcome.estimates[1].encoder.design.terms]
        selection = Selection(outcome.selected.steps, kept, *map(Candidate, outcome.metrics, tables))
    used = {column for term in encoder.design.terms for column in term.columns}
    for term in outcome.estimates[0].encoder.design.terms if outcome.adopted else ():
        for column in set(term.columns) - used:
            prepared.ledger.leave_out(column, "selection dropped it")
    columns, findings = prepared.ledger.close(used)
    findings += estimate.findings + (collinearity(estimate, options.max_vif or MAX_VIF) if selection else [])

    exact = estimate.solution is not None and not estimate.logistic and estimate.solution.rss == 0
    precision: Any = "double" if estimate.summary.low is None else "extended"
    kind, df = (errors.kind, errors.df) if errors else (None, None)
    inference = Inference(estimate.method, kind, options.level, df, prepared.clusters, options.select, precision, exact)
    smearing = 1.0 if outcome.scorer.smearing is None else float(outcome.scorer.smearing[outcome.adopted, 0])
    classes = encoder.recipe.target.classes
    account = Account(
        target=prepared.request.target,
        family="logistic" if estimate.logistic else "linear",
        positive=classes[1] if classes else None,
        formula=encoder.design.formula,
        source=prepared.ledger.survey.source,
        rows=prepared.rows,
        columns=columns,
        coefficients=tables[outcome.adopted],
        terms=term_tests(estimate),
        metrics=outcome.metrics[outcome.adopted],
        findings=by_severity(findings),
        selection=selection,
        inference=inference,
        penalty=estimate.penalty,
        notes=_notes(estimate, inference, smearing),
    )
    sigma = None if estimate.logistic else finite(estimate.variance**0.5)
    factor = errors.factor if errors and estimate.residual_df > 0 else None
    estimates = Estimates(
        encoder.shift[:-1],
        estimate.beta,
        estimate.plain.means[:-1],
        factor,
        sigma,
        smearing,
        options.threshold,
        estimate.tripwire,
    )
    return Fitted(encoder.recipe, encoder.design, estimates, account)


def _notes(estimate: Estimate, inference: Inference, smearing: float) -> list[str]:
    design, target, penalty = estimate.encoder.design, estimate.encoder.recipe.target, estimate.penalty
    notes = []
    if inference.method == "firth":
        notes.append("This is Firth's fit, since ordinary logistic coefficients would be infinite.")
    if inference.exact_fit:
        notes.append("The fit is exact: what remains is within the rounding of the data, so there are no tests.")
    if inference.after_selection:
        notes.append("The p-values and intervals come after selection on the same rows, so they look too sure.")
    if not design.intercept and not estimate.logistic:
        notes.append("Without an intercept R² is uncentred, as in R, and the centred one stands beside it.")
    if design.logged:
        notes.append(
            f"Predictions are means in the units of {quoted(target.column)}, not medians: they are transformed back "
            f"with Duan's smearing factor, {number(smearing, 4)}. The training R² is on the log scale."
        )
    if penalty:
        chosen = "given" if penalty.chosen_by == "user" else "chosen by cross-validation"
        notes.append(
            f"The {penalty.kind} penalty has strength {number(penalty.strength)}, {chosen}. It pulls coefficients "
            "towards zero, so the usual p-values and intervals would be wrong, and there are none."
        )
    return notes
