"""The unused columns that an analysis reads too, to check for an order in time and for groups of rows."""

from itertools import islice

import polars as pl
from msgspec.structs import replace

from leastwise.io.table import Table
from leastwise.prepare.column_names import is_named_as_code, is_named_as_id
from leastwise.prepare.request import Request
from leastwise.values.parsing.dates import looks_like_date

_MOST_DATES = 3
_MOST_LABELS = 8


def with_unused(request: Request, table: Table) -> Request:
    """The request that also reads a few unused columns: dates, and with named terms, those that may name groups."""
    others = [name for name in request.names if name not in request.columns]
    dates = islice((name for name in others if not request.options.time and _is_date(table.head[name])), _MOST_DATES)
    labels = [name for name in others if request.assumes_independence and _may_name_groups(table.head[name])]
    labels.sort(
        key=lambda name: (not (is_named_as_id(name) or is_named_as_code(name)), table.head[name].is_unique().all())
    )
    return replace(request, unused=(*dates, *labels[:_MOST_LABELS]))


def _is_date(head: pl.Series) -> bool:
    if head.dtype != pl.String:
        return head.dtype in (pl.Date, pl.Datetime)
    first = head.drop_nulls().head(20)
    return bool(2 * looks_like_date(first).sum() > len(first))


def _may_name_groups(head: pl.Series) -> bool:
    """Whether a column's first rows are labels or whole numbers."""
    if head.dtype == pl.String or head.dtype.is_numeric():
        if (head.cast(pl.Float64, strict=False) % 1 != 0).any():
            return False
    elif head.dtype not in (pl.Categorical, pl.Enum):
        return False
    # Sorted groups change rarely, and a column that often changes among a few values has too few for units.
    return not (head.n_unique() < 10 < head.rle().len() or _is_date(head))
