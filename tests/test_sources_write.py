"""Writing frames to files and streams."""

import datetime
import gzip
import io

import openpyxl
import polars as pl
import pytest

from leastwise.errors import LeastwiseError
from leastwise.sources import write
from leastwise.sources.write import writing

FRAME = pl.DataFrame({"*": [0.1, None, -3.0], "=a": ["=1+1", "007", None], "on": [datetime.date(2020, 1, 2)] * 3})
TEXT = b"*,'=a,on\n" + b"0.1,'=1+1,2020-01-02\n,007,2020-01-02\n-3.0,,2020-01-02\n" * 2


def write_twice(path, stream=None, frame=FRAME):
    with writing(path, stream) as put:
        put(frame)
        put(frame)
    return path


def test_text(tmp_path):
    assert write_twice(tmp_path / "o.csv").read_bytes() == TEXT
    assert write_twice(tmp_path / "o.TSV").read_bytes() == TEXT.replace(b",", b"\t")
    assert gzip.decompress(write_twice(tmp_path / "o.csv.gz").read_bytes()) == TEXT


def test_only_formulas_get_an_apostrophe():
    plain, formulas = ["-200", "-4,5", "-", "+1.5e-3", "-5%", "a=b"], ["=A1", "@x", "+A1", "-1+2", "\t1", " =1"]
    stream = io.BytesIO()
    write_twice(None, stream, pl.DataFrame({"a": plain, "b": pl.Series(formulas, dtype=pl.Categorical)}))
    assert pl.read_csv(stream.getvalue()).rows() == [(a, "'" + b) for a, b in zip(plain, formulas)] * 2


def test_parquet(tmp_path):
    assert pl.read_parquet(write_twice(tmp_path / "o[1].parquet").read_bytes()).rows() == FRAME.rows() * 2
    assert len(list(tmp_path.iterdir())) == 1


def test_excel_keeps_text_as_text(tmp_path):
    sheet = openpyxl.load_workbook(write_twice(tmp_path / "o.xlsx")).active
    assert [cell.value for cell in sheet["A"]] == ["*", *FRAME["*"], *FRAME["*"]]
    assert [(cell.value, cell.data_type) for cell in sheet["B"][:3]] == [("=a", "s"), ("=1+1", "s"), ("007", "s")]
    assert sheet["C2"].value == datetime.datetime(2020, 1, 2)


def test_excel_limits(tmp_path, monkeypatch):
    with pytest.raises(LeastwiseError, match="32,767"):
        write_twice(tmp_path / "o.xlsx", frame=pl.DataFrame({"a": ["x" * 32_768]}))
    monkeypatch.setattr(write, "EXCEL_ROWS", 7)
    write_twice(tmp_path / "o.xlsx")
    monkeypatch.setattr(write, "EXCEL_ROWS", 6)
    with pytest.raises(LeastwiseError, match="at most 5 rows"):
        write_twice(tmp_path / "o.xlsx")


@pytest.mark.parametrize("name", ["o.csv", "o.parquet", "o.xlsx"])
def test_a_failure_leaves_the_earlier_file(tmp_path, name):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(KeyboardInterrupt), writing(tmp_path / name) as put:
        put(FRAME)
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("name", ["o.doc", "o.parquet.gz", "absent/o.csv"])
def test_bad_names(tmp_path, name):
    with pytest.raises(LeastwiseError):
        write_twice(tmp_path / name)
