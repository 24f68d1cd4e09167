"""One machine: the same answers however the rows arrive, in few passes, and nothing lost when a run breaks."""

import os
import signal
import sys
from collections import Counter

import numpy as np
import polars as pl
import pytest
from scale import MODELS, PARTS, ROWS, assert_same, finish, in_memory, mixed, start, write_parts

import leastwise as lw
from leastwise.io.table import HEAD_ROWS
from leastwise.io.text import delimited
from leastwise.io.text.records import Records
from leastwise.passes import spill, threads
from leastwise.recipe import profile

TABLE = mixed()
LINEAR = MODELS["linear"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses signals and resource limits")
COMMAND = """
    import os, resource, signal, sys, time
    from leastwise import api, cli
    from leastwise.passes import threads
    signal.signal(signal.SIGINT, signal.default_int_handler)
    {}
    sys.exit(cli.main(sys.argv[1:]))
"""
FULL_DISK = "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"


@pytest.fixture
def csv(tmp_path):
    TABLE.write_csv(tmp_path / "table.csv")
    return tmp_path / "table.csv"


@pytest.fixture
def spilled(monkeypatch):
    """Hold only the first few batches, and list the writes of the others."""
    writes, write = [], spill.Spill._write
    monkeypatch.setattr(threads, "HELD_BYTES", 20_000)
    monkeypatch.setattr(spill.Spill, "_write", lambda self, arrays: writes.append(self) or write(self, arrays))
    return writes


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_table_needs_what_the_comparisons_claim():
    for family in ("linear", "logistic"):
        result = in_memory(lw.fit, family).to_dict()
        assert result["family"] == family
        assert "noise" in [step["term"] for step in result["selection"]["steps"]]
        assert {"town[Zug]", "size[(missing)]"} <= {row["name"] for row in result["selection"]["full"]["coefficients"]}
    assert in_memory(lw.fit, "linear").to_dict()["inference"]["clusters"] == 60
    assert "Zug" not in TABLE["town"].head(ROWS - ROWS // PARTS)


@pytest.mark.slow
@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize("verb", [lw.fit, lw.analyze])
class TestTheSameAnswer:
    @pytest.mark.parametrize("batch_rows", [97, 1_000, ROWS - 1])
    def test_streamed(self, csv, verb, family, batch_rows):
        assert_same(verb(csv, batch_rows=batch_rows, **MODELS[family]), in_memory(verb, family))

    def test_spilled_from_several_files(self, tmp_path, spilled, verb, family):
        folder = write_parts(TABLE, tmp_path / "in", "parquet")
        assert_same(verb(folder / "*.parquet", batch_rows=300, **MODELS[family]), in_memory(verb, family))
        assert len(spilled) > PARTS
        assert spilled[0]._file.closed

    def test_lazy(self, csv, verb, family):
        assert_same(verb(pl.scan_csv(csv), batch_rows=500, **MODELS[family]), in_memory(verb, family))


def test_a_dask_frame_needs_no_cluster():
    frame = pytest.importorskip("dask.dataframe").from_pandas(TABLE.to_pandas(), npartitions=PARTS)
    assert_same(lw.fit(frame, **LINEAR), in_memory(lw.fit, "linear"))


def test_progress_counts_up_to_the_whole_in_every_pass(csv):
    events = []
    lw.fit(csv, target="price", features=["age"], batch_rows=600, progress=events.append)
    for stage in ("reading", "summing"):
        mine = [event for event in events if event.stage == stage]
        assert [event.rows for event in mine] == [600, 1_200, 1_800, 2_400]
        assert [event.share for event in mine] == pytest.approx([0.25, 0.5, 0.75, 1])
        assert mine[0].seconds_left > 0 == pytest.approx(mine[-1].seconds_left)


@pytest.mark.parametrize(
    ("verb", "options", "most"),
    [
        (lw.fit, {"target": "age", "features": ["noise", "shop"]}, 2),
        # The full and the simplified model each fill their gaps, and take two passes for clusters that are a term.
        (lw.fit, LINEAR, 11),
        # Each of the two likelihood ratio tests is a refit.
        (lw.fit, {"target": "sold", "features": ["age", "shop"]}, 13),
        (lw.analyze, {"target": "noise", "features": ["age", "shop"]}, 4),
    ],
)
def test_passes_are_few_and_text_is_parsed_once(csv, spilled, monkeypatch, verb, options, most):
    parsed, parse, passes = [], Records.parse, Counter()

    def counted(self, rows, *more):
        # The layout is found from a few cells before any pass.
        parsed.append(len(rows) * (sys._getframe(1).f_code is delimited.TextPart._parse.__code__))
        return parse(self, rows, *more)

    monkeypatch.setattr(Records, "parse", counted)
    verb(csv, batch_rows=400, progress=lambda event: passes.update([event.stage] * (event.rows == ROWS)), **options)
    assert spilled
    assert passes["reading"] == 1
    assert sum(parsed) == ROWS + HEAD_ROWS
    # A sample touches only the rows that it takes.
    assert passes.total() - passes["sampling"] <= most, passes


def test_an_identifier_is_recognized_without_being_collected(monkeypatch):
    rows, held, add = 7 * profile.TRACKED_LEVELS, [], profile.LevelProfile.__add__

    def watched(left, right):
        total = add(left, right)
        held.append(sum(len(part.keys) for part in total.parts))
        return total

    monkeypatch.setattr(profile.LevelProfile, "__add__", watched)
    x, noise = np.random.default_rng(0).normal(size=(2, rows))
    table = pl.DataFrame({"x": x, "y": x + noise}).with_columns(tag=pl.format("tag {}x", pl.int_range(rows)))
    (tag,) = (column for column in lw.fit(table, target="y").to_dict()["columns"] if column["column"] == "tag")
    assert (tag["kind"], tag["used"]) == ("identifier", False)
    assert max(held) <= 2 * profile.TRACKED_LEVELS


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_file_that_changes_during_a_pass_gives_no_result(tmp_path, out, format):
    folder = write_parts(TABLE, tmp_path / "in", format)
    (out / "rows.csv").write_text("earlier")
    model = in_memory(lw.fit, "linear")
    for run in (lambda **o: lw.fit(folder, **LINEAR, **o), lambda **o: model.predict_to(folder, out / "rows.csv", **o)):
        with pytest.raises(lw.LeastwiseError, match="changed while it was being read"):
            run(batch_rows=20, progress=lambda event: event.rows == 20 and write_parts(TABLE.reverse(), folder, format))
    assert contents(out) == {"rows.csv": b"earlier"}


def test_a_file_that_changes_between_passes_is_not_read_again(csv, spilled):
    def change(event):
        if event.stage != "reading":
            TABLE.head(50).write_csv(csv)

    assert_same(lw.fit(csv, batch_rows=400, progress=change, **LINEAR), in_memory(lw.fit, "linear"))
    assert pl.read_csv(csv).height == 50


@pytest.mark.slow
@posix
@pytest.mark.parametrize("name", ["model.json", "rows.csv", "rows.parquet", "spill"])
def test_a_full_disk_leaves_the_earlier_output(csv, out, tmp_path, name):
    in_memory(lw.fit, "linear").save(tmp_path / "model.json")
    (out / name).write_text("earlier")
    arguments = ["fit", csv, "-t", "price", "--save"]
    if name.startswith("rows"):
        arguments = ["predict", tmp_path / "model.json", csv, "--out"]
    setup = FULL_DISK + "; threads.HELD_BYTES = 0" * (name == "spill")
    status, _, err = finish(start(COMMAND.format(setup), *arguments, out / name, env=os.environ | {"TMPDIR": str(out)}))
    assert status == 2, err
    assert err.startswith("Error: Cannot keep the table's columns" if name == "spill" else "Error: Cannot write")
    assert contents(out) == {name: b"earlier"}


@posix
def test_a_kill_while_saving_leaves_the_earlier_model(csv, out):
    (out / "model.json").write_text("earlier")
    # The system kills the process in the middle of the write.
    setup = (
        f"signal.signal(signal.SIGXFSZ, signal.SIG_DFL); resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); {FULL_DISK}"
    )
    process = start(COMMAND.format(setup), "fit", csv, "-t", "price", "--save", out / "model.json")
    assert finish(process)[0] == -signal.SIGXFSZ
    left = contents(out)
    assert left.pop("model.json") == b"earlier"
    assert [len(content) for content in left.values()] == [2000]


@posix
@pytest.mark.parametrize("verb", ["fit", "predict"])
def test_ctrl_c_leaves_no_output_and_no_spill(csv, out, tmp_path, verb):
    in_memory(lw.fit, "linear").save(tmp_path / "model.json")
    pause = "lambda _, rows, share, n=iter(range(99)): next(n) == 5 and (print(flush=True), time.sleep(100))"
    arguments = ["-", "-t", "price", "--save", out / "m.json"]
    if verb == "predict":
        arguments = [tmp_path / "model.json", "-", "--out", out / "rows.parquet"]
    code = COMMAND.format(f"threads.HELD_BYTES = 0; threads.Meter.advance = {pause}")
    with csv.open() as piped:
        process = start(code, verb, *arguments, "--batch-rows=100", stdin=piped, env=os.environ | {"TMPDIR": str(out)})
    assert process.stdout.readline() == "\n"
    assert os.listdir(out)
    process.send_signal(signal.SIGINT)
    assert finish(process, 20) == (130, "", "")
    assert os.listdir(out) == []
