"""Rows in time: lags, forward folds, the last value, and an order that nobody named."""

from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import plain
import polars as pl
import pytest

import leastwise as lw

PANEL = pl.read_csv(Path(__file__).parents[1] / "reference" / "panel.csv")
IN_TIME = {"time": "year", "unit": "worker"}
DAY = date(2021, 1, 4)
CALENDARS = {
    "every fifth year": [1850 + 5 * k for k in range(40)],
    "quarters as fractions": [2001 + k / 4 for k in range(40)],
    "months as rounded fractions": [round(2001 + k / 12, 2) for k in range(40)],
    "yyyymm": [(2020 + k // 12) * 100 + k % 12 + 1 for k in range(40)],
    "yyyymmdd": [int(f"{DAY + timedelta(k):%Y%m%d}") for k in range(40)],
    "days": [DAY + timedelta(k) for k in range(40)],
    "working days": [DAY + timedelta(k // 5 * 7 + k % 5) for k in range(40)],
    "weeks, one moved by a holiday": [DAY + timedelta(7 * k + (k == 9)) for k in range(40)],
    "month ends": [date(2020 + (k + 1) // 12, (k + 1) % 12 + 1, 1) - timedelta(1) for k in range(40)],
    "months as text": [f"{2020 + k // 12}-{k % 12 + 1:02}" for k in range(40)],
    "quarters as text": [f"{2010 + k // 4}Q{k % 4 + 1}" for k in range(40)],
    "weeks as text": [f"{DAY + timedelta(7 * k + 200):%G-W%V}" for k in range(40)],
    "quarter starts": [date(2010 + k // 4, k % 4 * 3 + 1, 1) for k in range(40)],
    "ten minutes": [datetime(2021, 1, 1, 22) + timedelta(minutes=10 * k) for k in range(40)],
}


def series(rows=120, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, rows))
    return pl.DataFrame({"t": np.arange(rows), "x": x, "y": 5 + x + np.sin(np.arange(rows) / 9) + noise / 3})


def shuffled(table):
    return table.sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.parametrize("calendar", CALENDARS)
def test_a_lag_follows_time_and_a_gap_is_a_gap(calendar):
    table = series(40).with_columns(t=pl.Series(CALENDARS[calendar]), before=pl.col("x").shift())
    kept = ~np.isin(np.arange(40), [13, 25, 26])
    model = lw.fit(shuffled(table.filter(kept)), formula="y ~ lag(x, 1)", time="t", batch_rows=7)
    usable = table.filter(kept & np.append(False, kept[:-1]))
    assert model.to_dict()["rows"]["dropped"] == {"missing lag(x, 1)": 3}
    assert model.theta == pytest.approx(plain.least_squares(plain.matrix(usable["before"]), usable["y"].to_numpy()))


def test_lags_nest_and_take_categories_and_rows_that_where_leaves_out():
    whole = PANEL.select("worker").unique().join(PANEL.select("year").unique(), how="cross")
    whole = whole.join(PANEL, ["worker", "year"], "left").sort("year")
    x, z, shift = pl.col("x"), pl.col("z"), pl.col("shift")
    columns = {"a": x.diff().shift(), "b": z.shift(2).log(), "c": shift.shift(), "d": (x * z).diff(2)}
    by_hand = whole.with_columns(**{name: each.over("worker") for name, each in columns.items()})
    formula = "y ~ lag(diff(x)) + log(lag(z, 2)) + lag(shift) + diff(x * z, 2)"
    model = lw.fit(PANEL, formula=formula, where="year > 2005", **IN_TIME)
    expected = lw.fit(by_hand, formula="y ~ a + b + c + d", where="year > 2005")
    assert model.theta == pytest.approx(expected.theta)
    assert lw.fit(PANEL, formula=model.to_dict()["formula"], where="year > 2005", **IN_TIME).theta == pytest.approx(
        model.theta
    )


def test_a_saved_model_forecasts_from_the_end_of_its_table(tmp_path):
    table = PANEL.with_columns(pl.format("w{}", "worker").alias("worker"))
    past, future = table.filter(pl.col("year") < 2012), table.filter(pl.col("year") == 2012)
    lw.fit(past, formula="y ~ x + lag(y, 1) + lag(shift, 2)", **IN_TIME).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    together, alone = model.predict(pl.concat([past, future])).tail(len(future)), model.predict(future.drop("y"))
    assert alone["prediction"].to_list() == together["prediction"].to_list()
    assert 10 < alone["prediction"].count() < len(future)
    assert alone.filter(pl.col("prediction").is_null())["note"].str.contains(r"lag\(.*is missing").all()
    assert model.evaluate(future)["rows"] == alone["prediction"].count()
    given = {"x": [0.0], "lag(y, 1)": [2.0], "lag(shift, 2)": ["day"]}
    assert model.predict(given)["prediction"][0] == pytest.approx(model.theta[0] + 2 * model.theta[2])
    future.write_csv(tmp_path / "new.csv")
    model.predict_to(tmp_path / "new.csv", tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["prediction"].to_list() == pytest.approx(alone["prediction"].to_list())


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ lag(x)"])
def test_two_rows_of_one_unit_and_time_are_named(formula, tmp_path):
    pl.concat([PANEL, PANEL[4]]).write_csv(tmp_path / "twice.csv")
    worker, year = PANEL.select("worker", "year").row(4)
    with pytest.raises(
        lw.LeastwiseError, match=f"2 rows have worker '{worker}' and year '{year}': line 6 and line 568"
    ):
        lw.fit(tmp_path / "twice.csv", formula=formula, **IN_TIME)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "y ~ lag(x)"}, "--time"),
        ({"formula": "y ~ x", "se": "hac"}, "--time"),
        ({"formula": "y ~ x", "unit": "worker"}, "--time"),
        ({"formula": "y ~ x", "lags": 2}, "--se hac"),
        ({"formula": "y ~ lag(x)", "time": "year"}, "--unit"),
        ({"formula": "y ~ x", "time": "year", "se": "hac"}, "--unit"),
        ({"formula": "y ~ x", "time": "shift"}, "needs dates or numbers"),
        ({"formula": "y ~ lag(x, 30)", **IN_TIME}, r"No row has a value of lag\(x, 30\)"),
        ({"formula": "y ~ x", "se": "hac", "lags": 12, **IN_TIME}, "only 12 times"),
    ],
)
def test_refusals_say_why(options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(PANEL, **options)


def test_each_fold_is_fitted_to_the_past_and_stands_beside_the_last_value():
    table = series()
    analysis = lw.analyze(shuffled(table), formula="y ~ x", time="t", test_size=1 / 6)
    x, y, metrics = plain.matrix(table["x"]), table["y"].to_numpy(), analysis.model.metrics
    forecast = np.concatenate([x[at : at + 20] @ plain.least_squares(x[:at], y[:at]) for at in range(20, 120, 20)])
    for part, rows in (("cv", np.arange(20, 100)), ("test", np.arange(100, 120))):
        assert metrics[part]["r2"] == pytest.approx(plain.r2(y[rows], forecast[rows - 20]))
        assert metrics[part]["last_value_r2"] == pytest.approx(plain.r2(y[rows], y[rows - 1]))
    actual, _, drawn = analysis.figures["over_time"].data
    assert actual.y == pytest.approx(y, abs=1e-4) and drawn.y[20:] == pytest.approx(forecast, abs=1e-4)
    assert "Repeating the last value" in " ".join(analysis.summary().split())


def test_the_last_value_is_the_units_own_and_a_time_is_not_split():
    model = lw.fit(PANEL, formula="y ~ x", test_size=0.2, **IN_TIME)
    trained = PANEL.filter(pl.col("year") < 2011)
    last = PANEL.sort("year").with_columns(last=pl.col("y").shift().over("worker").fill_null(trained["y"].mean()))
    tested = last.filter(pl.col("year") >= 2011)
    assert model.metrics["test"]["rows"] == len(tested)
    assert model.metrics["test"]["last_value_mae"] == pytest.approx((tested["y"] - tested["last"]).abs().mean())


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "log(y) ~ x"},
        {"formula": "y ~ x + g", "select": True},
        {"formula": "y ~ x | g"},
        {"formula": "I(y > 5) ~ x"},
        {"formula": "y ~ x + g", "penalty": "ridge", "strength": 0.1},
        {"formula": "y ~ x", "quantile": 0.5},
        {"formula": "y ~ x | g", "family": "poisson"},
        {"formula": "y ~ x + t", "shape": "curved"},
    ],
    ids=str,
)
def test_no_forecast_changes_with_the_future(options):
    table = series(300).with_columns(g=pl.format("g{}", pl.col("t") % 3))
    changed = table.with_columns(y=pl.when(pl.col("t") < 180).then("y").otherwise(11 - pl.col("y")))
    first, second = (lw.analyze(each, time="t", **options).out_of_fold() for each in (table, changed))
    assert first["row"].to_list() == list(range(61, 301))
    name = "probability" if "probability" in first else "prediction"
    # Rows 181 to 240 are forecast from the first 180. An iterated fold starts from the whole fit.
    assert first[name][:180].to_numpy() == pytest.approx(second[name][:180].to_numpy(), abs=0.02)
    assert (first[name][180:] - second[name][180:]).abs().mean() > 0.1


def dated(x, y):
    return shuffled(pl.DataFrame({"day": [DAY + timedelta(k) for k in range(len(x))], "x": x, "y": y}))


def serious(analysis):
    return {finding.code for finding in analysis.findings if finding.severity == "high"}


def test_two_random_walks_are_not_trusted():
    random = np.random.default_rng(0)
    for rows in (60, 200, 1_000) * 4:
        table = dated(*random.normal(size=(2, rows)).cumsum(axis=1))
        unasked = lw.analyze(table, formula="y ~ x")
        assert "spurious" in serious(unasked) and "latest" in unasked.model.metrics
    assert "spurious" in serious(lw.analyze(table, target="y"))
    assert "spurious" in serious(lw.analyze(table, formula="y ~ x", time="day", se="hac"))
    assert "last_value" in {finding.code for finding in lw.analyze(table, formula="y ~ x", time="day").findings}
    assert not serious(lw.analyze(table, formula="diff(y) ~ diff(x)", time="day"))


def test_the_latest_score_is_that_of_a_fit_to_earlier_rows(tmp_path):
    table = series(300)
    dated(table["x"], table["y"]).write_csv(tmp_path / "days.csv")
    analysis = lw.analyze(tmp_path / "days.csv", formula="y ~ x")
    x, y = plain.matrix(table["x"]), table["y"].to_numpy()
    latest = analysis.model.metrics["latest"]
    assert latest["r2"] == pytest.approx(plain.r2(y[240:], x[240:] @ plain.least_squares(x[:240], y[:240])))
    assert latest["time"] == "day" and "For a forecast" in " ".join(analysis.summary().split())


def test_independent_errors_get_no_latest_score():
    random = np.random.default_rng(0)
    walks = (random.normal(size=rows).cumsum() for rows in (40, 300) * 10)
    analyses = [lw.analyze(dated(x, x + random.normal(size=len(x))), formula="y ~ x") for x in walks]
    assert sum("latest" in analysis.model.metrics for analysis in analyses) <= 1


def test_errors_that_run_together_within_each_series_are_found():
    random, (shops, days) = np.random.default_rng(0), (30, 40)
    own, x = random.normal(size=(shops, days + 1)), random.normal(size=shops * days)
    errors = own[:, 1:] + own[:, :-1]
    errors += random.normal(size=days) / 2 - errors.mean(axis=0)
    table = pl.DataFrame({"day": [DAY + timedelta(k) for k in range(days)] * shops, "x": x, "y": x + errors.ravel()})
    assert "latest" in lw.analyze(table, formula="y ~ x").model.metrics
    assert "latest" not in lw.analyze(shuffled(table), formula="y ~ x").model.metrics


def test_the_latest_rows_score_the_penalty_that_a_fit_in_time_would_choose():
    random = np.random.default_rng(0)
    x = random.normal(size=(20, 150))
    y = x[:3].sum(axis=0) + 0.3 * random.normal(size=150).cumsum()
    days = np.datetime64("2024-01-01") + np.arange(150)
    rows = pl.DataFrame({"day": days, **{f"x{at}": each for at, each in enumerate(x)}, "y": y})
    latest = lw.analyze(rows, target="y", penalty="lasso").model.metrics["latest"]
    assert latest["r2"] == lw.fit(rows, target="y", penalty="lasso", time="day", test_size=0.2).metrics["test"]["r2"]
