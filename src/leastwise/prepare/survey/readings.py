"""Each column's reading: the one that its values call for, as the options change it."""

import numpy as np
import polars as pl
from msgspec import field
from msgspec.structs import replace

from leastwise.io.table import Table
from leastwise.prepare.column_names import is_named_as_id
from leastwise.prepare.request import Request
from leastwise.prepare.survey.scan import Scanned
from leastwise.recipe.profile import NumberProfile
from leastwise.records import MutableRecord
from leastwise.values.kinds import InferenceContext, InferredType, ValueCounts, infer_types, majority_mark
from leastwise.values.letter_case import case_matters
from leastwise.values.levels import MISSING_WORDS, Matching, are_among
from leastwise.values.parsing.dates import PERIODS
from leastwise.values.parsing.numbers import are_plain
from leastwise.values.reading import Reading, as_levels, values_of, with_codes

_WHOLE = r"^\s*-?(0|[1-9][0-9]{0,14})(\.0)?\s*$"


class ReadingChooser(MutableRecord):
    """Chooses the readings, and is asked again whenever a pass adds to what is known.

    `evidence` is what is known of each text column. In the `cased` ones, letter case tells levels apart.
    A column that only groups rows is quickest as numbers, but the `labelled` ones were found to need their text.
    """

    table: Table
    request: Request
    evidence: dict[str, ValueCounts]
    cased: set[str]
    labelled: set[str] = field(default_factory=set)

    @classmethod
    def from_head(cls, table: Table, request: Request) -> "ReadingChooser":
        """One that knows only the table's first rows."""
        texts = [name for name in request.columns if table.head[name].dtype in (pl.String, pl.Time)]
        # What --na takes for missing never reaches a profile, so there the first rows must tell.
        cased = {name for name in request.columns if request.missing_texts[name] and is_cased(table.head[name])}
        return cls(table, request, {name: ValueCounts.of(table.head[name]) for name in texts}, cased)

    def decide(self) -> tuple[dict[str, InferredType], dict[str, Reading]]:
        request = self.request
        amounts = {*request.target_inputs, *request.roles.values(), *request.options.keep, *request.factors}
        marks = {name: request.missing_texts[name] for name in request.columns}
        setting = InferenceContext(
            marks, request.options, self.table.details.get("sep"), amounts, request.options.notation
        )
        types = infer_types(self.table.head, self.evidence, setting)
        return types, {name: self._reading(name, inferred) for name, inferred in types.items()}

    @property
    def decimal_labels(self) -> set[str]:
        """The columns that only group rows and hold fractions. They stay numbers unless `1.1` meets `1.10`."""
        names = (
            name for name in self.request.grouping if name in self.evidence and name not in self.request.valued_columns
        )
        return {name for name in names if self.evidence[name].values.str.contains(r"\.0*[1-9]").any()}

    def may_hide_thousands(self, name: str, types: dict[str, InferredType], seen: Scanned) -> bool:
        """Whether the first rows were all like `640` or all like `1.050`, and later ones seem to be the other."""
        whole = seen.profiles[name]
        if not isinstance(whole, NumberProfile) or whole.magnitude >= 1_000 or self.request.options.decimal:
            return False
        if majority_mark(*(inferred.votes for inferred in types.values())):
            return False
        first = self.evidence[name].values.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
        if (first % 1).any():
            return whole.high % 1 == 0 and whole.high > first.max()
        return bool(len(first) and whole.total % 1)

    def loses_groups(self, name: str, seen: Scanned) -> bool:
        """Whether a column that only groups rows has values that numbers would lose or merge."""
        whole = seen.profiles[name]
        unread = seen.unread.get(name)
        if name in self.request.valued_columns or not isinstance(whole, NumberProfile):
            return False
        lost = unread is not None and unread.present and not are_among(unread.tally.keys, MISSING_WORDS).all()
        return bool(lost or whole.magnitude >= 2**53)

    def _groups_by_text(self, name: str, inferred: InferredType) -> bool:
        """Whether a column that only groups rows must be read as text to keep its groups apart."""
        if name in self.request.valued_columns or name not in self.evidence:
            return False
        if inferred.reading.kind == "date":
            return not self._has_values(name, inferred)
        texts = self.evidence[name].present(inferred.reading.marks).values
        if name in self.decimal_labels and inferred.reading.kind == "number" and are_plain(texts):
            return self._loses_codes(name, inferred)
        return not texts.str.contains(_WHOLE).all()

    def _reading(self, name: str, inferred: InferredType) -> Reading:
        request = self.request
        natural = inferred.reading
        marks = self.request.missing_texts[name]
        if name in request.options.map:
            mapping = tuple(request.options.map[name].items())
            return Reading("mapped", marks, mapping=mapping, matching=request.matchings.get(name, "merge"))
        if natural.kind == "category" or name in self.cased:
            return _levels(natural.marks, self._matching(name))
        labels = name in request.as_levels or name in self.labelled or self._groups_by_text(name, inferred)
        if name in request.as_levels and self._has_values(name, inferred):
            return as_levels(self._with_marked_codes(name, natural))
        if labels or (name in request.factors and self._loses_codes(name, inferred)):
            return _levels(marks + MISSING_WORDS, request.matchings.get(name) or self._matching_of_numbers(name))
        if natural.kind == "date" and inferred.doubt:
            # Either order will do to find the row that settles it.
            natural = replace(natural, day_first=True)
        if "sheet" in self.table.details and natural.kind == "number" and _may_be_percentages(self.table.head[name]):
            natural = replace(natural, style=replace(natural.style, percent=0.01))
        return self._with_marked_codes(name, natural)

    def _with_marked_codes(self, name: str, reading: Reading) -> Reading:
        """The reading under which `--na 99` also covers 99.0."""
        if not (marks := self.request.missing_texts[name]):
            return reading
        codes = values_of(pl.Series(marks), replace(reading, marks=()))
        return with_codes(reading, codes[~np.isnan(codes)].tolist())

    def _has_values(self, name: str, inferred: InferredType) -> bool:
        """Whether a column of labels holds dates or typed decimals, which are the same level in any spelling."""
        if inferred.reading.kind == "date":
            return not inferred.doubt and inferred.reading.date_format != PERIODS
        dtype = self.table.head[name].dtype
        return dtype.is_float() or dtype.is_decimal()

    def _matching(self, name: str) -> Matching:
        """How the spellings in a column of words match. Codes and identifiers must match exactly."""
        request = self.request
        labels = name in request.as_levels or name in request.factors or name in request.grouping
        exact = name in self.cased or (name != request.target and (labels or is_named_as_id(name)))
        return request.matchings.get(name) or (
            "exact" if exact and self.table.head[name].dtype != pl.Boolean else "merge"
        )

    def _matching_of_numbers(self, name: str) -> Matching:
        """Among whole numbers `4.0` matches `4`, since pandas writes integers so in a column that has blanks."""
        return (
            "exact"
            if name in self.evidence and self.evidence[name].values.str.contains(r"[.,](?:0*[1-9]|00)|[0-9][eE]").any()
            else "merge"
        )

    def _loses_codes(self, name: str, inferred: InferredType) -> bool:
        """Whether its codes would not stay apart as numbers, as `1.1` and `1.10` or long ones would not."""
        natural = inferred.reading
        if name not in self.evidence:
            return self.table.head[name].dtype.is_integer()
        # Where a reading would need an option or lose a value, the texts are levels enough.
        if inferred.doubt or natural.date_format == PERIODS or natural.style.others or natural.style.bounded:
            return True
        texts = self.evidence[name].present(natural.marks).values.str.strip_chars()
        if natural.kind != "number" or not are_plain(texts):
            return False
        if self._matching_of_numbers(name) == "merge":
            return not texts.str.contains(r"[.eE]").any() or bool(texts.str.contains("[0-9]{16}").any())
        return texts.cast(pl.Float64).n_unique() < texts.n_unique()


def is_cased(head: pl.Series) -> bool:
    """Whether letter case tells apart the levels in a column's first rows."""
    return not head.dtype.is_numeric() and case_matters(ValueCounts.of(head).values.to_list())


def _levels(marks: tuple[str, ...], matching: Matching) -> Reading:
    """A category's reading. Where case tells levels apart, a word for missing is listed in each usual case."""
    if matching == "exact":
        words = [mark for mark in marks if mark in MISSING_WORDS]
        cased = (case for w in words for case in (w.upper(), w.title(), w.title()[:-1] + w[-1].upper()))
        marks = tuple(dict.fromkeys([*marks, *cased]))
    return Reading("category", marks, matching=matching)


def _may_be_percentages(head: pl.Series) -> bool:
    """Whether a workbook's numbers are as small as its cells that show as percentages are."""
    sizes = head.drop_nulls().abs().to_numpy() if head.dtype == pl.Float64 else np.empty(0)
    return bool((sizes % 1).any() and np.median(sizes) <= 1)
