"""Which of a target's two classes is the event that a model describes."""

import re
from collections.abc import Sequence

import polars as pl

from leastwise.io.columns import ordered_levels

_YES = "yes y true t positive pos + success ja oui si sí sim да tak ano evet igen kyllä 是 有 はい 예 阳性 陽性"
_NO = "no n false f none negative neg - nein nee nej non não нет nie ne hayır nem ei 否 无 いいえ 아니오 阴性 陰性"
_DENIAL = re.compile(r"(?:not?|non|never|without|un|in|im|dis)[\W_]*")
_DENYING = {"no", "not", "non", "none", "never", "without"}
# What is usually the event, and what it is usually compared with.
_EVENTS = (
    "case high higher above over more large severe present abnormal malignant disease diseased sick ill dead died "
    "death deceased fraud fraudulent spam default defaulted churn churned attrited left late delayed defective "
    "win won pass passed approved accepted treated exposed relapse malade krank enfermo"
)
_BASELINES = (
    "control low lower below under less small mild absent normal benign healthy alive living censored ham legitimate "
    "genuine retained stayed existing loss lost rejected denied declined placebo remission sain gesund sano"
)


def event_of(labels: Sequence[str], dtype: pl.DataType) -> str:
    """The higher in a declared order; or else the one that the words make the event; or else the later one."""
    listed = {label.strip(): at for at, label in enumerate(dtype.categories)} if isinstance(dtype, pl.Enum) else {}
    first, second = sorted(labels, key=lambda label: (listed.get(label, 0), label.lower()))
    if ordered_levels(dtype):
        return second
    return first if _claim(first.lower(), second.lower()) > _claim(second.lower(), first.lower()) else second


def _claim(label: str, other: str) -> tuple[int, ...]:
    """The reasons to take `label` for the event, the strongest first."""
    words, others = (re.findall(r"[^\W_]+", text) for text in (label, other))
    own = set(words) - set(others)
    denies = own & _DENYING or (label.endswith(other) and _DENIAL.fullmatch(label.removesuffix(other)))
    yes = (label in _YES.split()) - (label in _NO.split() and (label != "f" or other == "t"))
    yes += bool(own & {"positive", "yes"}) - bool(own & {"negative"})
    side = label.startswith((">", "≥")) + label.endswith("+") - label.startswith(("<", "≤"))
    return (
        -bool(denies),
        yes,
        bool(own.intersection(_EVENTS.split())) - bool(own.intersection(_BASELINES.split())),
        side,
    )
