"""Real databases and a real spreadsheet program, to run exported models in."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import duckdb
import openpyxl
import polars as pl
import pytest
from adbc_driver_postgresql import dbapi

ERRORS = duckdb.Error, sqlite3.Error, dbapi.Error


def on_duckdb(query, frame):
    with duckdb.connect() as connection:
        connection.register("rows", frame.to_arrow())
        return pl.DataFrame(connection.sql(query))


def on_sqlite(query, frame):
    frame = frame.with_columns(pl.col(pl.Date, pl.Datetime).cast(pl.String))
    names = ", ".join('"{}"'.format(name.replace('"', '""')) for name in frame.columns)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE rows ({names})")
        connection.executemany(f"INSERT INTO rows VALUES ({', '.join('?' * frame.width)})", frame.rows())
        cursor = connection.execute(query)
        names = [column[0] for column in cursor.description]
        return pl.DataFrame(cursor.fetchall(), names, orient="row", infer_schema_length=None)


def on_postgres(url, query, frame):
    # Nothing is committed, so the table goes with the connection.
    with dbapi.connect(url) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("rows", frame.to_arrow(compat_level=pl.CompatLevel.oldest()), "replace")
        cursor.execute(query)
        return pl.from_arrow(cursor.fetch_arrow_table())


def fill(path, frame):
    """Paste rows into a workbook's sheet for many, and type the first into its calculator."""
    book = openpyxl.load_workbook(path)
    labels = {row[0].value: row[1] for row in book["Calculator"].iter_rows(max_col=2)}
    for heading in book["Rows"][1]:
        if heading.value in frame.columns:
            cells = [labels[heading.value], *(heading.offset(row + 1) for row in range(len(frame)))]
            for cell, value in zip(cells, [frame[heading.value][0], *frame[heading.value]]):
                cell.value = None if value != value or value in (float("inf"), float("-inf")) else value
                if isinstance(value, str):
                    cell.data_type = "s"
    book.save(path)


def recalculated(paths, folder):
    """Each workbook, with the values that LibreOffice finds for its formulas."""
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed")
    command = [
        "soffice",
        f"-env:UserInstallation={(folder / 'profile').as_uri()}",
        "--headless",
        "--convert-to",
        "xlsx",
    ]
    subprocess.run([*command, "--outdir", folder / "calculated", *paths], check=True, capture_output=True, timeout=600)
    return [openpyxl.load_workbook(folder / "calculated" / path.name, data_only=True) for path in paths]


def pasted_results(book, count):
    """The first rows of the sheet for many, by heading, up to the note."""
    headings, *rows = book["Rows"].iter_rows(max_row=count + 1, values_only=True)
    shown = headings[: headings.index("note") + 1]
    return {name: [None if row[at] == "" else row[at] for row in rows] for at, name in enumerate(shown)}
