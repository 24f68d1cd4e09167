"""Is each number's link with the target a straight line?"""

from dataclasses import dataclass

from leastwise.checks.residuals import SURE
from leastwise.results import Finding


@dataclass(frozen=True)
class Bend:
    """What `curve` gains over a straight line in `column`: a share of the residual sum, and its p-value."""

    column: str
    curve: str
    share: float
    p_value: float


def nonlinearity(bends: list[Bend], tried: int, logistic: bool) -> list[Finding]:
    # A two-valued target is mostly noise, so a smaller share of its residuals matters as much.
    notable = 0.01 if logistic else 0.03
    clear = [bend for bend in bends if bend.p_value * tried < 3 * SURE and bend.share > notable / 2]
    return [
        Finding(
            "nonlinearity",
            "medium" if bend.share > notable else "low",
            [bend.column],
            f"A straight line does not suit {bend.column}: a curve explains {bend.share:.0%} of what the model misses.",
            f"Use {bend.curve} in a formula. Until then, its slope is only an average.",
            bend.share,
        )
        for bend in sorted(clear, key=lambda bend: -bend.share)[:3]
    ]
