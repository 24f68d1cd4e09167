"""A file for each family of models. No other package asks which family it has."""

from leastwise.errors import LeastwiseError
from leastwise.families.family import Family, Target
from leastwise.families.gamma import Gamma
from leastwise.families.linear import Linear, LinearProbability, Logged
from leastwise.families.logistic import Logistic
from leastwise.families.multiplied import Multiplied
from leastwise.families.negative_binomial import NegativeBinomial
from leastwise.families.poisson import Poisson
from leastwise.wording import listed, quoted

# The first family that takes a target is its default.
FAMILIES: tuple[type[Family], ...] = (
    Logistic,
    LinearProbability,
    Logged,
    Linear,
    Poisson,
    NegativeBinomial,
    Gamma,
)
_OTHER_NAMES = {"gaussian": "linear", "binomial": "logistic"}


def family_name(given: str, exposure: str | None) -> str:
    """The name that `--family given` stands for, which may be `auto`."""
    name, names = _OTHER_NAMES.get(given, given), dict.fromkeys(["auto", *(kind.name for kind in FAMILIES)])
    if name not in names:
        raise LeastwiseError(f"--family cannot be {quoted(given)}.", f"Choose from {', '.join(map(quoted, names))}.")
    if exposure is None:
        return name
    rates = [kind.name for kind in FAMILIES if issubclass(kind, Multiplied)]
    if name not in ("auto", *rates):
        raise LeastwiseError(
            f"--exposure multiplies the mean, as the terms of a {listed(rates)} model do, and those of {name} do not.",
            "Use one of those families, or write offset(...) in a formula.",
        )
    return Poisson.name if name == "auto" else name


def family_for(name: str, target: Target) -> Family:
    """The family that `--family name` means for this target."""
    for kind in FAMILIES:
        if name in ("auto", kind.name) and kind.takes(target):
            return kind(target)
    what = f"has {len(target.classes)} classes" if target.classes else f"is inside {target.function}()"
    hint = "Leave out --family." if target.classes else "Use the column as it is: the family has its own link."
    raise LeastwiseError(f"The target {quoted(target.column)} {what}, which a {name} model does not take.", hint)


def named(name: str) -> type[Family]:
    """The plainest family of this name, for its words."""
    return next(kind for kind in reversed(FAMILIES) if kind.name == name)
