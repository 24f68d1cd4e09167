"""A model written out whole, as SQL or as a workbook. `describe` gives its arithmetic, and both are made from that."""

import os
from pathlib import Path

from leastwise.errors import LeastwiseError
from leastwise.export.describe import describe
from leastwise.files import replacing
from leastwise.model.fitted import Fitted


def to_sql(fitted: Fitted, table: str, dialect: str, *, explain: bool) -> str:
    from leastwise.export.sql import query

    return query(describe(fitted), table, dialect, explain=explain)


def write(fitted: Fitted, path: str | os.PathLike[str], table: str, dialect: str, *, explain: bool) -> None:
    """By the path's ending. A workbook always has the contributions, and no use for a table or a dialect."""
    ending = Path(path).suffix.lower()
    if ending == ".xlsx":
        from leastwise.export.workbook import workbook

        content = workbook(describe(fitted))
    elif ending == ".sql":
        content = to_sql(fitted, table, dialect, explain=explain).encode()
    else:
        raise LeastwiseError(f"Cannot tell from its name what {path} is to be.", "End the name with .sql or .xlsx.")
    with replacing(path) as scratch:
        scratch.write_bytes(content)
