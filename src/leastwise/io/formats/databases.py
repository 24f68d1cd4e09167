"""A query's rows from SQLite, DuckDB or PostgreSQL. The query runs once, and can change nothing."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

import polars as pl
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.io.frames.arrow_types import from_arrow
from leastwise.io.frames.objects import to_column
from leastwise.io.inputs import import_optional, reason
from leastwise.io.spool import SpoolPart, spool
from leastwise.language import N_, _
from leastwise.options import FileOptions

if TYPE_CHECKING:
    import pyarrow

# The names of a query's columns, and its batches of rows as lists of columns.
QueryResult = tuple[list[str], Iterable[list[pl.Series]]]

_URL = re.compile(r"(postgres(?:ql)?|sqlite|duckdb)(?:\+\w+)?://(.*)", re.IGNORECASE | re.DOTALL)
_PIECE_CELLS = 2**20
# A whole number with more digits than a double holds is an identifier.
_LONG_INTEGER = r"^[0-9]{16,}$"
_ENCODE = N_("In a name, a password or a setting, write @ as %40, ? as %3F, & as %26 and % as %25, or set PGPASSWORD.")


def database_of(given: object) -> tuple[str, str] | None:
    """The kind of database that a URL names, and its path or its address after `//`."""
    found = _URL.fullmatch(given) if isinstance(given, str) else None
    if not found:
        return None
    if found[1].lower().startswith("postgres"):
        return "postgresql", found[2]
    # As in SQLAlchemy, a third slash starts the path, and a fourth makes it absolute.
    return found[1].lower(), os.path.expanduser(found[2].removeprefix("/"))


def open_database(kind: str, where: str, options: FileOptions) -> SpoolPart:
    name = _("the PostgreSQL database") if kind == "postgresql" else where
    if not (options.query or options.table):
        raise LeastwiseError(
            _("No rows of {name} are named.", name=name), _("Name them with --table, or with --query.")
        )
    if kind != "postgresql" and not os.path.isfile(where):
        raise LeastwiseError(
            _("There is no file {name}.", name=name),
            _("Write {kind}:///relative.db or {kind}:////absolute.db.", kind=kind),
        )
    query = options.query or f"SELECT * FROM {_table_name(options.table or '')}"
    reader = {"sqlite": _sqlite, "duckdb": _duckdb, "postgresql": _postgresql}[kind]
    with reader(where, query, name) as (names, frames):
        if not names:
            raise LeastwiseError(_("The query gives no columns from {name}.", name=name), _("Give a SELECT."))
        part = spool(names, frames, name)
    return replace(part, details={"format": kind})


def _table_name(table: str) -> str:
    """`schema.table`, with each part in quotes."""
    parts = re.findall(r'"((?:[^"]|"")+)"|([^.]+)', table)
    return ".".join('"' + (inner or bare.replace('"', '""')) + '"' for inner, bare in parts)


def sqlite_uri(path: PurePath) -> str:
    """The URI that opens a file for reading. SQLite allows no host, so a Windows share's server goes in the path."""
    return re.sub(r"^file://(?!/)", "file:////", path.as_uri()) + "?mode=ro"


@contextmanager
def _sqlite(path: str, query: str, name: str) -> Iterator[QueryResult]:
    """SQLite's cells each have their own type, and its Arrow driver gives up at the first that is unlike the rest."""
    import sqlite3

    with _explained(name, sqlite3.Error), closing(sqlite3.connect(sqlite_uri(Path(path).resolve()), uri=True)) as link:
        link.text_factory = lambda text: text.decode(errors="replace")
        cursor = link.execute(query)
        names = [column[0] for column in cursor.description or ()]
        batches = iter(lambda: cursor.fetchmany(_PIECE_CELLS // len(names) + 1), [])
        yield names, ([pl.Series(to_column(cells, "")) for cells in zip(*rows)] for rows in batches)


@contextmanager
def _duckdb(path: str, query: str, name: str) -> Iterator[QueryResult]:
    duckdb = import_optional("duckdb", "DuckDB", "databases")
    import_optional("pyarrow", "DuckDB", "databases")
    with _explained(name, duckdb.Error), duckdb.connect(path, read_only=True) as link:
        rows = link.sql(query)
        yield ([], []) if rows is None else _from_batches(rows.to_arrow_reader(2**16))


@contextmanager
def _postgresql(address: str, query: str, name: str) -> Iterator[QueryResult]:
    from sqlglot import TokenType, tokenize
    from sqlglot.errors import TokenError

    driver = import_optional("adbc_driver_postgresql.dbapi", "PostgreSQL", "databases")
    import_optional("pyarrow", "PostgreSQL", "databases")
    with (
        _explained(name, driver.Error, TokenError),
        driver.connect(libpq_uri(address)) as link,
        link.cursor() as cursor,
    ):
        cursor.execute("SET TRANSACTION READ ONLY")
        # Money comes as a count of the smallest unit, which lc_monetary decides.
        cursor.execute("SELECT 1::money")
        [[minor_units]] = cursor.fetchall()
        # The driver puts the query in brackets, where a final semicolon or comment would break it.
        ends = [token.end for token in tokenize(query, "postgres") if token.token_type != TokenType.SEMICOLON]
        cursor.execute(query[: max(ends, default=0) + 1])
        yield _from_batches(cursor.fetch_record_batch(), minor_units)


def libpq_uri(address: str) -> str:
    """The URI for an address. Its user, host, database and settings are handed over exactly as they were given.

    Only the password is percent-encoded, since libpq would end it at an @ or a /, and take the rest for the host.
    """
    location = re.split(r"\?\w+=", address)[0]
    credentials, at, _ignored = location.rpartition("@")
    if not at and "@" in address.partition("/")[0]:
        raise LeastwiseError(
            _("The database's address has an @ that may or may not stand before its host."), _(_ENCODE)
        )
    user, colon, password = credentials.partition(":")
    return f"postgresql://{user}{colon}{quote(unquote(password), safe='')}{address[len(credentials) :]}"


def _from_batches(reader: "pyarrow.RecordBatchReader", minor_units: int = 1) -> QueryResult:
    kinds = [(field.metadata or {}).get(b"POSTGRESQL:type", b"").decode() for field in reader.schema]
    batches = ([_column(array, kind, minor_units) for array, kind in zip(batch.columns, kinds)] for batch in reader)
    return reader.schema.names, batches


def _column(array: "pyarrow.Array", kind: str, minor_units: int) -> pl.Series:
    """The driver hands PostgreSQL's `numeric` over as text, `money` as integers, and an enum's labels as bytes."""
    column = from_arrow(array, "")
    if kind == "numeric":
        return column if column.str.contains(_LONG_INTEGER).any() else column.cast(pl.Float64, strict=False)
    if column.dtype == pl.Binary and (kind.startswith("unnamed") or kind == "citext"):
        return pl.Series(to_column(column.to_list(), ""))
    return column / minor_units if kind == "money" else column


@contextmanager
def _explained(name: str, *failures: type[Exception]) -> Iterator[None]:
    # A failure in the midst of the rows reaches us through Arrow, as one of these.
    failures += (OSError, ValueError)
    try:
        yield
    except LeastwiseError:
        raise
    except failures as error:
        # libpq quotes the piece of an address that it cannot parse, which may be a piece of the password.
        if re.search(r"\bURI\b|percent-encoded|invalid (integer|port|\w+ value)", str(error)):
            raise LeastwiseError(_("The database's address is not a valid connection URI."), _(_ENCODE)) from None
        raise LeastwiseError(
            _("Cannot read from {name}: {reason}.", name=name, reason=reason(error)),
            _("Check the address, the password, and --table or --query."),
        ) from None
