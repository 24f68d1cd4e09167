"""A file for each family of models. No other package asks which family it has."""

from leastwise.families.family import Family, Target
from leastwise.families.linear import Linear, LinearProbability, Logged
from leastwise.families.logistic import Logistic

# The first family that takes a target is its default.
FAMILIES: tuple[type[Family], ...] = (Logistic, LinearProbability, Logged, Linear)


def family_for(name: str, target: Target) -> Family:
    """The family that `--family name` means for this target."""
    return next(kind(target) for kind in FAMILIES if name in ("auto", kind.name) and kind.takes(target))


def named(name: str) -> type[Family]:
    """The plainest family of this name, for its words."""
    return next(kind for kind in reversed(FAMILIES) if kind.name == name)
