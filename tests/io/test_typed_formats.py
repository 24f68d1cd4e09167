"""Sources that bring their own types: frames, arrays, Parquet, Arrow, JSON and sheets."""

import datetime
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import odf.table
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from odf.opendocument import OpenDocumentSpreadsheet
from pyarrow import feather
from reading import chunks_of, values

import leastwise as lw
from leastwise import limits
from leastwise.errors import LeastwiseError
from leastwise.io.columns import unranked
from leastwise.io.formats import columnar
from leastwise.io.opening import open_table
from leastwise.io.table import Projection
from leastwise.options import FileOptions

DATA = {"*": [i + 0.25 for i in range(20)], "^a$": [f"k{i % 3}" for i in range(20)]}
ROWS = [dict(zip(DATA, row)) for row in zip(*DATA.values())]


def dask_frame(data):
    return pytest.importorskip("dask.dataframe").from_pandas(pd.DataFrame(data), npartitions=3)


@pytest.mark.parametrize(
    "make",
    [dict, pl.DataFrame, pl.LazyFrame, pd.DataFrame, dask_frame, lambda d: pl.DataFrame(d).to_arrow(), lambda d: ROWS],
)
def test_frames(make):
    assert values(make(DATA), batch_rows=7) == DATA
    table = open_table(make(DATA), FileOptions(batch_rows=7))
    assert {name: column.to_list() for name, column in table.head.items()} == DATA
    assert [len(chunk.places) for chunk in chunks_of(table, pickle.loads(pickle.dumps(table.partitions)))] == [7, 7, 6]


WRITERS = {
    "t.parquet": lambda path: pl.DataFrame(DATA).write_parquet(path),
    "t[1].parquet": lambda path: path.write_bytes(pd.DataFrame(DATA).to_parquet()),
    "t.arrow": lambda path: pl.DataFrame(DATA).write_ipc(path),
    "t.arrows": lambda path: pl.DataFrame(DATA).write_ipc_stream(path),
    "t.jsonl": lambda path: pl.DataFrame(DATA).write_ndjson(path),
    "t.jsonl.gz": lambda path: pd.DataFrame(DATA).to_json(path, orient="records", lines=True),
    "lines.json": lambda path: pl.DataFrame(DATA).write_ndjson(path),
    "rows.json": lambda path: path.write_text(json.dumps(ROWS, indent=1)),
    "wrapped.json": lambda path: path.write_text(json.dumps({"count": 20, "data": ROWS})),
    "columns.json": lambda path: pd.DataFrame(DATA).to_json(path),
    "split.json": lambda path: pd.DataFrame(DATA).to_json(path, orient="split"),
    "t.xlsx": lambda path: pd.DataFrame(DATA).to_excel(path, index=False),
    "t.ods": lambda path: pd.DataFrame(DATA).to_excel(path, index=False),
    "t.xls": lambda path: write_xls(path),
}


def write_xls(path):
    book = pytest.importorskip("xlwt").Workbook()
    sheet = book.add_sheet("one")
    for column, (name, cells) in enumerate(DATA.items()):
        for row, cell in enumerate([name, *cells]):
            sheet.write(row, column, cell)
    book.save(path)


@pytest.mark.parametrize("name", WRITERS)
def test_formats_whole_and_cut_off(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    assert values(path) == values(path, batch_rows=7) == DATA
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 3])
    with pytest.raises(LeastwiseError, match="cut off"):
        values(path)


def test_parquet_splits_into_row_ranges(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "PARTITION_BYTES", 200)
    pl.DataFrame(DATA).write_parquet(tmp_path / "t.parquet")
    table = open_table(tmp_path / "t.parquet", FileOptions())
    chunks = chunks_of(table, pickle.loads(pickle.dumps(table.partitions[0].split())))
    assert len(chunks) > 2
    assert [place for chunk in chunks for place in chunk.places] == list(range(1, 21))
    assert [value for chunk in chunks for value in chunk.columns["*"]] == DATA["*"]


def test_json_lines_with_gaps_and_mixed_values(tmp_path):
    path = tmp_path / "t.jsonl"
    path.write_text('{"a": 0.12345678901234566, "b": 1}\n\n{"a": "n/a"}\n')
    assert values(path) == {"a": ["0.12345678901234566", "n/a"], "b": [1, None]}
    path.write_text('{"a": 1.5}\n{"a": NaN}\n{"a": 2}\n')
    assert np.array_equal(np.array(values(path)["a"], float), [1.5, np.nan, 2], equal_nan=True)
    path.write_text('{"a": 1}\n{"a": 2}\n[3]\n')
    with pytest.raises(LeastwiseError, match="line 3"):
        values(path)


def test_pandas_types():
    frame = pd.DataFrame(
        {
            0: pd.Categorical(["lo", None, "hi"], ["lo", "mid", "hi"]),
            "n": pd.array([1, None, 3], "Int64"),
            "b": pd.array([True, None, False], "boolean"),
            "mixed": [1.5, "n/a", pd.NA],
            "numbers": pd.Series([1, 2.5, None], dtype=object),
            "when": pd.to_datetime(["2020-01-02", None, "2020-01-03"]).tz_localize("Asia/Tokyo"),
            "f": np.float32([1, 2, 3]),
        }
    ).set_axis([7, 7, 3])
    found = values(frame.rename(columns={"b": "n"}))
    assert found == {
        "0": ["lo", None, "hi"],
        "n": [1, None, 3],
        "n_2": [True, None, False],
        "mixed": ["1.5", "n/a", None],
        "numbers": [1.0, 2.5, None],
        "when": [datetime.datetime(2020, 1, 1, 15), None, datetime.datetime(2020, 1, 2, 15)],
        "f": [1, 2, 3],
    }
    head = open_table(frame, FileOptions()).head
    assert (head["0"].dtype, head["f"].dtype) == (unranked(["lo", "mid", "hi"]), pl.Float32)


def test_pandas_without_pyarrow_and_no_early_imports():
    script = """
import sys
class Absent:
    def find_spec(name, *_):
        if name == "pyarrow":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent)
from leastwise.options import FileOptions
from leastwise.io.opening import open_table
open_table({"a": [1]}, FileOptions())
assert not {"pandas", "dask", "python_calamine", "chardet"} & set(sys.modules)
import pandas as pd
frame = pd.DataFrame({"a": ["x", None], "b": pd.array(["x", None], "string"), "c": pd.Categorical(["x", None])})
assert [column.to_list() for column in open_table(frame, FileOptions()).head.values()] == [["x", None]] * 3
assert "pyarrow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_floats_are_not_copied():
    array = np.arange(60.0).reshape(20, 3)
    for data in (array, pd.DataFrame(array, copy=False), (array[:, :2], array[:, 2])):
        for chunk in chunks_of(open_table(data, FileOptions(batch_rows=7))):
            assert all(np.shares_memory(column, array) for column in chunk.columns.values())


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"a": 1, " b": "x", "c": None, "d": np.float32(2)}, {"a": [1], "b": ["x"], "c": [None], "d": [2]}),
        ({"a": [1, 2], "b": "x"}, {"a": [1, 2], "b": ["x", "x"]}),
        ({"a": [2**70, 1]}, {"a": [str(2**70), "1"]}),
        ([{"a": 1}, {"b": 2}], {"a": [1, None], "b": [None, 2]}),
        ([[1, "u"], [2.5, "v"]], {"x1": [1, 2.5], "x2": ["u", "v"]}),
        ([1, 2], {"x1": [1, 2]}),
        (np.array(["u", "v"]), {"x1": ["u", "v"]}),
        (np.ma.masked_equal([[1.0], [9.0]], 9), {"x1": [1, None]}),
        ((np.eye(2), [3, 4]), {"x1": [1, 0], "x2": [0, 1], "y": [3, 4]}),
        (([1, 2], pd.Series(["u", "v"], name="t")), {"x1": [1, 2], "t": ["u", "v"]}),
        (({"y": [1]}, np.array([[2]])), {"y": [1], "y_2": [2]}),
        (pl.LazyFrame({"a": []}), {"a": []}),
    ],
)
def test_plain_values(data, expected):
    assert values(data) == expected


@pytest.mark.parametrize(
    "data",
    [
        None,
        5,
        b"a,b",
        [],
        {},
        [[1, 2], [3]],
        [[1], 2],
        {"a": [1], "b": [1, 2]},
        {"a": np.eye(2)},
        {"a": ["\ud800"]},
        np.zeros((2, 2, 2)),
        np.zeros((1, 20_001)),
        np.array([1j]),
        (np.eye(2), [1, 2, 3]),
        (np.eye(2), np.eye(2)),
        (np.eye(2), None),
        pl.LazyFrame({"a": ["x"]}).cast(pl.Int64),
    ],
)
def test_what_is_no_table_is_refused(data):
    with pytest.raises(LeastwiseError):
        values(data)


def test_untidy_workbook(tmp_path, capfd):
    path = tmp_path / "t.xlsx"
    with xlsxwriter.Workbook(path) as book:
        hidden, _, cover, sheet = (book.add_worksheet(name) for name in ("Old", "Empty", "Read me", "Data"))
        cover.write_column(0, 0, ["Prices", "Exported today"])
        hidden.write_column(0, 0, ["old", 1])
        sheet.activate()
        hidden.hide()
        rows = [["Prices"], [], [None, "k", "x", "x"], [None, "007", 1e-12, 1], [], [None, "NA", 0.1234567890123, 2]]
        for at, row in enumerate([*rows, [None, "b", "dirty", 4], [None, "Total", None, 7]]):
            sheet.write_row(at + 1, 0, row)
    assert values(path) == {"k": ["007", "NA", "b"], "x": ["1e-12", "0.1234567890123", "dirty"], "x_2": [1, 2, 4]}
    table = open_table(path, FileOptions())
    [chunk] = chunks_of(table)
    assert (list(chunk.places), chunk.skipped) == ([5, 7, 8], {"title": 1, "blank": 3, "footer": 1})
    assert table.details == {"format": "xlsx", "sheet": "Data", "header_row": "4"}
    assert values(path, sheet="old") == values(path, sheet=1) == {"old": [1]}
    assert values(path, sheet=1, header_row=0) == {"x1": ["old", "1"]}
    for sheet in ("Empty", "Other", 9):
        with pytest.raises(LeastwiseError, match=r"[Ss]heet"):
            values(path, sheet=sheet)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("record_rows", [1_000, 500, 10])
def test_arrow_record_batches_are_cut_or_joined_into_chunks(tmp_path, record_rows):
    frame = pl.DataFrame({"a": range(1_000), "b": [f"v{at}" for at in range(1_000)]})
    frame.write_ipc(tmp_path / "t.arrow", record_batch_size=record_rows)
    chunks = chunks_of(open_table(tmp_path / "t.arrow", FileOptions(batch_rows=50)), wanted=Projection(("b", "a")))
    assert pl.concat(pl.DataFrame(chunk.columns) for chunk in chunks).equals(frame.select("b", "a"))
    assert [chunk.places for chunk in chunks] == [range(at, at + 50) for at in range(1, 1_000, 50)]
    assert sum(chunk.share for chunk in chunks) == pytest.approx(1)


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="only Linux lists what is mapped")
@pytest.mark.parametrize("has_pyarrow", [True, False])
def test_an_arrow_file_is_never_mapped(tmp_path, monkeypatch, has_pyarrow):
    """A mapped file that is cut short ends the process."""
    pl.DataFrame(DATA).cast({pl.String: pl.Categorical}).write_ipc(tmp_path / "a.arrow", record_batch_size=3)
    pd.DataFrame(DATA).astype({"^a$": "category"}).to_feather(tmp_path / "b.arrow", chunksize=3)
    monkeypatch.setattr(columnar, "find_spec", lambda _: has_pyarrow)
    assert values(tmp_path / "a.arrow", batch_rows=4) == values(tmp_path / "b.arrow", batch_rows=4) == DATA
    chunks = chunks_of(open_table(tmp_path / "a.arrow", FileOptions(batch_rows=4)))
    with open("/proc/self/maps") as maps:
        assert chunks and "a.arrow" not in maps.read()


@pytest.mark.parametrize("ending", [None, "parquet", "arrow"])
def test_periods_and_wide_decimals(tmp_path, ending):
    def stored(table):
        if ending:
            (pq.write_table if ending == "parquet" else feather.write_feather)(table, tmp_path / f"t.{ending}")
        return values(tmp_path / f"t.{ending}" if ending else table)

    periods = pd.DataFrame({"p": pd.PeriodIndex(["2020Q2", None], freq="Q")})
    expected = {"p": [datetime.datetime(2020, 4, 1), None]}
    assert values(periods) == values(periods.astype(object)) == stored(pa.table(periods)) == expected
    wide = pa.table({"d": pa.array([Decimal("1.25"), None], pa.decimal256(50, 2)), "k": ["a", "b"]})
    assert stored(wide) == {"d": [1.25, None], "k": ["a", "b"]}


def test_a_dict_of_series_is_aligned_by_label():
    assert values({"a": pd.Series([1, 2]), "b": pd.Series([3, 4], [1, 0])}) == {"a": [1, 2], "b": [4, 3]}


def test_workbook_errors_durations_and_times(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Race"], ["x", "took", "mixed", "at"]]:
        book.active.append(row)
    took, at = datetime.timedelta(hours=27, seconds=5), datetime.time(2, 3)
    for row in [[1, took, took, at], ["#SPILL!", took, "DNF", at], [3, None, None, None]]:
        book.active.append(row)
    book.active["A4"].data_type = "e"
    book.save(tmp_path / "t.xlsx")
    found = values(tmp_path / "t.xlsx")
    assert found == {
        "x": [1, None, 3],
        "took": [took, took, None],
        "mixed": ["27:00:05", "DNF", None],
        "at": [at, at, None],
    }


def test_stray_cells_are_refused_but_stray_formats_are_not(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        for name, stray in (("formats", None), ("cells", 1)):
            sheet = book.add_worksheet(name)
            sheet.write_column(0, 0, ["x", 1, 2])
            for place in ("A1048576", "GS1"):
                sheet.write(place, stray, book.add_format({"bold": True}))
    assert values(tmp_path / "t.xlsx") == {"x": [1, 2]}
    with pytest.raises(LeastwiseError, match="stray cells as far as row 1,048,576 and column GS"):
        values(tmp_path / "t.xlsx", sheet="cells")


@pytest.mark.parametrize("name", ["t.json", "t.jsonl"])
def test_deep_json_is_refused(tmp_path, name):
    def write(depth):
        row = json.dumps({"x": '\\"' + "[" * 50 + "\\"})[:-1] + ', "y": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
        (tmp_path / name).write_text(f"{row}\n{row}\n" if name == "t.jsonl" else f"[{row}]")
        return tmp_path / name

    assert values(write(limits.JSON_DEPTH - 1))["x"][0].count("[") == 50
    with pytest.raises(LeastwiseError, match="line 1 is nested over 20 deep"):
        values(write(limits.JSON_DEPTH + 1))


@pytest.mark.parametrize("ending", ["dta", "sav", "xpt"])
def test_files_of_statistics_packages(tmp_path, ending):
    library = pytest.importorskip("pyreadstat")
    frame = pd.DataFrame(
        {"grade": [3.0, 1, 2, np.nan], "ease": [1.0, 4, 7, 2], "pay": [5.0, 99, 6, 7], "town": list("abca")}
    )
    labels = {"grade": {1: "low", 2: "mid", 3: "high"}, "ease": {1: "hard", 7: "easy"}}
    path, grades = tmp_path / f"t.{ending}", ["high", "low", "mid", None]
    if ending == "sav":
        library.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"pay": [99]})
    elif ending == "dta":
        frame["pay"] = pd.Series([5, "a", 6, 7], dtype=object)
        library.write_dta(frame, path, variable_value_labels=labels, missing_user_values={"pay": ["a"]})
    else:
        library.write_xport(frame.replace(99, np.nan), path)
        grades = [3, 1, 2, None]
    assert values(path) == {"grade": grades, "ease": [1, 4, 7, 2], "pay": [5, None, 6, 7], "town": list("abca")}
    if ending != "xpt":
        assert open_table(path, FileOptions()).head["grade"].dtype == unranked(["low", "mid", "high"])
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(LeastwiseError, match="cut off"):
        values(path)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="only some systems fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_to_spawn():
    values(DATA)
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(LeastwiseError, match="spawn"):
        pool.apply_async(values, [DATA]).get(20)


def test_stray_cells_in_an_open_document(tmp_path):
    book, sheet = OpenDocumentSpreadsheet(), odf.table.Table(name="far")
    for rows, blanks, filled in [(1, 80, 1), (1_000_000, 1, 0), (1, 1, 1)]:
        sheet.addElement(row := odf.table.TableRow(numberrowsrepeated=rows))
        row.addElement(odf.table.TableCell(numbercolumnsrepeated=blanks))
        if filled:
            row.addElement(odf.table.TableCell(valuetype="float", value=1))
    book.spreadsheet.addElement(sheet)
    book.save(tmp_path / "t.ods")
    with pytest.raises(LeastwiseError, match="row 1,000,002 and column CC"):
        values(tmp_path / "t.ods")


def test_a_model_that_read_times_as_dates_of_day_zero_still_does():
    moments = [datetime.datetime(1899, 12, 31, hour) for hour in (1, 5, 6, 12)]
    model = lw.fit({"at": moments, "y": [1, 5, 6, 12]}, formula="y ~ at")
    assert model.predict({"at": [datetime.time(9, 30)]})["prediction"][0] == pytest.approx(9.5)
