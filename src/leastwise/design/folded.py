"""A model's columns, with each fold's summary of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from leastwise.clean.recipe import Recipe
from leastwise.core.summary import Summary, total
from leastwise.design.encoder import Encoder
from leastwise.design.terms import Term


@dataclass(frozen=True)
class Folded:
    encoder: Encoder
    folds: tuple[Summary, ...]

    @cached_property
    def summary(self) -> Summary:
        return total(self.folds)

    def restricted(self, terms: Sequence[Term], recipe: Recipe | None = None) -> "Folded":
        encoder, columns = self.encoder.restricted(terms, recipe)
        return Folded(encoder, tuple(fold.take(columns) for fold in self.folds))

    def without(self, columns: Collection[str]) -> "Folded":
        """The model less every term that reads one of these input columns."""
        terms = self.encoder.design.terms
        return self.restricted([term for term in terms if not set(term.columns) & set(columns)]) if columns else self
