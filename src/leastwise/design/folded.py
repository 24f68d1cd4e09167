"""A model's columns, with each fold's summary of them."""

from collections.abc import Collection, Sequence
from functools import cached_property

from leastwise.clean.recipe import Recipe
from leastwise.core.summary import Summary, total
from leastwise.design.encoder import Encoder
from leastwise.design.terms import Term
from leastwise.records import Record


class Folded(Record, frozen=True):
    """With gaps, `folds` are of the rows as prediction fills them and `weighed` as least squares takes them.

    `unfilled` is then the same model with the mean in every gap, from which fills for fewer terms can be learned.
    """

    encoder: Encoder
    folds: tuple[Summary, ...]
    weighed: tuple[Summary, ...] = ()
    unfilled: "Folded | None" = None

    @cached_property
    def summary(self) -> Summary:
        return total(self.folds)

    def restricted(self, terms: Sequence[Term], recipe: Recipe | None = None) -> "Folded":
        """These terms alone, with the mean in their gaps."""
        whole = self.unfilled or self
        encoder, columns = whole.encoder.restricted(terms, recipe)
        return Folded(encoder, tuple(fold.take(columns) for fold in whole.folds))

    def without(self, columns: Collection[str]) -> "Folded":
        """The model less every term that reads one of these input columns."""
        terms = self.encoder.design.terms
        return self.restricted([term for term in terms if not set(term.columns) & set(columns)]) if columns else self
