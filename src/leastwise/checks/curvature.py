"""Is each number's link with the target a straight line?"""

from dataclasses import dataclass

from leastwise.checks.check import SURE
from leastwise.model.results import Finding, Severity
from leastwise.wording import percent

_MOST_FINDINGS = 3


@dataclass(frozen=True)
class Bend:
    """What `curve` gains over a straight line in `column`: a share of the residual sum, and its p-value."""

    column: str
    curve: str
    share: float
    p_value: float


def nonlinearity(bends: list[Bend], notable: float) -> list[Finding]:
    """`notable` is the share from which a bend matters."""
    clear = [bend for bend in bends if bend.p_value * len(bends) < 2 * SURE and bend.share > notable / 2]
    findings = []
    for bend in sorted(clear, key=lambda bend: -bend.share)[:_MOST_FINDINGS]:
        message = (
            f"A straight line does not suit {bend.column}: "
            f"a curve explains {percent(bend.share)} of what the model misses."
        )
        remedy = f"Use {bend.curve} in a formula. Until then, its slope is only an average."
        severity: Severity = "medium" if bend.share > notable else "low"
        findings.append(Finding("nonlinearity", severity, [bend.column], message, remedy, bend.share))
    return findings
