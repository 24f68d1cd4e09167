"""What a terminal and a notebook show."""

import re
import shlex
import sys

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.demo import used_cars
from leastwise.report import formats
from leastwise.report.text import clip, grid, width, wrap

ESCAPES = "\x1b[2J\x1b]0;title\x07\x9b31m\u202e"


@pytest.fixture(scope="module")
def cars():
    return lw.analyze(used_cars(), target="Price", shape="straight")


@pytest.fixture
def rows():
    random = np.random.default_rng(1)
    x, group = random.normal(size=300), random.choice(["a", "b", "c"], 300)
    y = 10 + x + (group == "b") + random.normal(size=300)
    return pl.DataFrame({"x": x, "group": group, "noise": random.normal(size=300), "y": y})


def flat(text):
    return " ".join(text.split())


def test_the_verdict_is_short_and_whole(cars):
    text, result = cars.summary(), cars.to_dict()
    assert len(text.splitlines()) <= 60
    for heading in ("How well it predicts", "What matters most", "What to worry about", "What to try", "The data"):
        assert heading in text
    assert f"{result['metrics']['cv']['r2']:.3f}" in text
    assert f"{result['selection']['simplified']['metrics']['cv']['r2']:.3f}" in text
    assert flat(result["findings"][0]["message"]) in flat(text)
    assert all(column["column"] in text for column in result["columns"] if not column["used"])
    assert "Std error" not in text


def test_the_first_lines_set_the_error_against_a_typical_value_and_guessing(rows):
    analysis, y = lw.analyze(rows, target="y"), rows["y"].to_numpy()
    off, typical, guess = analysis.model.metrics["cv"]["mae"], np.sort(y)[149], np.abs(y - y.mean()).mean()
    top = flat("\n".join(analysis.summary().splitlines()[:8]))
    assert "y goes most with x" in top
    stated = re.search(r"off by (\S+) on average, which is (\S+)% of the typical y \((\S+)\).* off by (\S+)\.", top)
    assert [*map(float, stated.groups())] == pytest.approx([off, 100 * off / typical, typical, guess], rel=0.01)


@pytest.mark.parametrize(
    ("signal", "typo", "verdict"),
    [
        (0, 1, "Do not rely on its predictions."),
        (0.5, 1, "Use it only as a rough guide."),
        (3, 1, "You can rely on it for rows like these."),
        (3, 15, "Do not rely on it yet."),
    ],
)
def test_there_is_one_verdict(signal, typo, verdict):
    x, noise = np.random.default_rng(2).normal(size=(2, 2000))
    y = 50 + signal * x + noise
    x[np.argmax(x)] *= typo
    text = lw.analyze({"x": x, "y": y}, target="y", shape="straight").summary()
    assert text.splitlines()[2] == verdict


def test_statistics_wait_for_verbose(cars):
    jargon = r"Cook|VIF|HC3|kurtosis|Breusch|ns\("
    assert not re.search(jargon, cars.summary().partition("How well it predicts")[0])
    assert "Cook's distance" in flat(cars.summary(verbose=True))


def test_the_suggested_formula_can_be_copied(cars):
    line = next(line for line in cars.summary().splitlines() if line.lstrip().startswith("-f "))
    assert shlex.split(line) == ["-f", cars.to_dict()["suggestions"][0]["formula"]]


@pytest.mark.parametrize("verbose", [False, True])
def test_only_what_is_for_copying_passes_80_columns(cars, verbose):
    for line in [*cars.summary(verbose=verbose).splitlines(), *cars.model.summary(verbose=verbose).splitlines()]:
        assert width(line) <= 80 or line.lstrip().startswith(("-f ", "leastwise "))


def test_verbose_and_fit_show_every_coefficient(cars):
    for text in (cars.summary(verbose=True), cars.model.summary()):
        assert all(name in text for name in cars.model.coefficients["name"])
        assert "VIF" in text


def test_a_long_table_is_cut_but_keeps_every_term(rows):
    wide = rows.with_columns(group=pl.format("level {}", pl.int_range(300) % 100))
    model = lw.fit(wide, formula="y ~ group + x", categorical="group")
    assert re.search(r"\d+ more rows with --verbose", model.summary())
    assert re.search(r"^  x +\d", model.summary().partition("Terms")[0], re.MULTILINE)
    assert model.summary(verbose=True).count("group[") == 99


def test_chinese_names_line_up(rows):
    text = lw.fit(rows.rename({"x": "面积（平方米）", "group": "区"}), target="y").summary()
    table = text.partition("Coefficients\n")[2].splitlines()[:6]
    assert "面积（平方米）" in "".join(table)
    assert len({width(line) for line in table}) == 1


def test_escapes_and_markup_in_names_do_nothing(rows):
    hostile = rows.with_columns(pl.col("group") + ESCAPES).rename({"x": "[red]x" + ESCAPES, "y": "<b>y" + ESCAPES})
    analysis = lw.analyze(hostile, target="<b>y" + ESCAPES)
    for text in (analysis.summary(), analysis.summary(verbose=True), analysis.model.summary()):
        assert not set(text) & set("\x1b\x07\x9b\u202e")
        assert "[red]x\\x1b[2J" in text
    assert re.sub(r"\x1b\[[\d;]+m", "", analysis.summary(color=True)) == analysis.summary()
    for html in (analysis._repr_html_(), analysis.model._repr_html_()):
        assert "&lt;b&gt;y" in html
        assert "<b>y" not in html
        assert "<table>" in html and "\x1b" not in html


@pytest.mark.parametrize(
    ("terminal", "no_color", "colored"), [(True, "", True), (True, "1", False), (False, "", False)]
)
def test_colour_is_for_terminals_that_want_it(run_command, rows, tmp_path, monkeypatch, terminal, no_color, colored):
    rows.write_csv(tmp_path / "rows.csv")
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    assert ("\x1b[" in run_command("fit", tmp_path / "rows.csv", "-t", "y").out) == colored


def test_the_modelled_class_is_named(rows):
    labelled = rows.with_columns(y=pl.when(pl.col("y") > 10.5).then(pl.lit("Yes")).otherwise(pl.lit("No")))
    analysis = lw.analyze(labelled, target="y")
    for text in (analysis.summary(), analysis.model.summary()):
        assert text.startswith("y = Yes: logistic model")
        assert "Baseline" in text


def test_what_is_not_estimable_has_no_number_and_gives_its_reason(rows):
    model = lw.fit(rows.with_columns(twin=pl.col("x") + 2), formula="y ~ x + twin")
    assert re.search(r"^  twin( +n/a){5}$", model.summary(), re.MULTILINE)
    assert model.fitted.account.coefficients[-1].note in flat(model.summary())


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ x - 1"},
        {"formula": "log(y) ~ x"},
        {"target": "y", "select": True},
        {"target": "y", "penalty": "ridge"},
    ],
)
def test_notes_stand_beside_the_figures(rows, options):
    analysis = lw.analyze(rows, **options)
    notes = analysis.model.fitted.account.notes
    assert notes
    for text in (analysis.summary(), analysis.summary(verbose=True), analysis.model.summary()):
        assert all(note in flat(text) for note in notes)
        assert not re.search(r"\b(None|nan)\b", text)


def test_dropped_rows_are_counted_by_reason(rows):
    model = lw.fit(rows.with_columns(y=pl.when(pl.int_range(300) >= 7).then("y")), target="y")
    (reason,) = model.to_dict()["rows"]["dropped"]
    assert f"300 rows read, 293 used. Dropped: 7 ({reason})" in flat(model.summary())


def test_rounding_never_makes_a_figure_look_perfect_or_nil():
    assert [formats.score(value) for value in (0.99999, 1.0, None)] == [">0.999", "1.000", "n/a"]
    assert [formats.percent(value) for value in (1e-5, 0.99999, 0.0)] == ["<0.1%", ">99.9%", "0.0%"]
    assert [formats.figure(value) for value in (4.2189e-7, 1234567.8, -0.5)] == ["4.219e-07", "1,234,568", "-0.5000"]


def test_text_is_measured_in_cells():
    assert [width(text) for text in ("abc", "价格", "e\u0301")] == [3, 4, 1]
    assert clip("价格" * 10 + "end", 12) == "价格价格…end"
    assert [width(line) for line in wrap("价" * 50, 2)] == [80, 24]
    assert grid([["Name", "p"], ["n" * 78, "0.5"]])[1:] == ["  " + "n" * 78, " " * 77 + "0.5"]
