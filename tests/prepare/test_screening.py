"""Levels, missing values, codes and identifiers: what is decided, and that the option named undoes it."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from conftest import close, coefficients, findings, terms
from tables import account, beside_noise, estimates, fitted, least_squares, left_out, written

import leastwise as lw
from leastwise.prepare.columns.identifiers import numbers_sorted_rows

pytestmark = pytest.mark.filterwarnings("error")

SIZES = np.random.default_rng(1).uniform(5, 100, 200).round(1)
TENTH = np.arange(200) % 10 == 0


def coded(code, values=SIZES):
    return np.where(TENTH, code, values)


def test_every_format_gives_the_same_fit(tmp_path):
    import pandas as pd

    rng = np.random.default_rng(0)
    level, day = rng.integers(0, 2, 200), rng.integers(0, 300, 200)
    table = beside_noise(coded(np.nan)).with_columns(
        g=np.array(["north", "south"])[level], d=pl.Series(day + 19_000).cast(pl.Date)
    )
    expected = least_squares(*(np.array(v)[~TENTH] for v in (table["y"], SIZES, table["x"], level, day - day.min())))
    writers = {"csv": "csv", "parquet": "parquet", "arrow": "ipc", "json": "json", "jsonl": "ndjson", "xlsx": "excel"}
    sources = [table, pd.DataFrame(table.to_dict(as_series=False))]
    for extension, writer in writers.items():
        sources.append(tmp_path / f"table.{extension}")
        getattr(table, f"write_{writer}")(sources[-1])
    for source in sources:
        result = fitted(source, reference="g=north", missing="drop", batch_rows=64)
        assert estimates(result)[1:] == close(list(expected)[1:], 1e-8)
        assert estimates(fitted(source, batch_rows=64)) == close(estimates(fitted(table)), 1e-8)


def test_case_and_spaces_make_no_level():
    table = beside_noise(["New York", "new york ", "NEWYORK", "New York", "Paris", " paris", "Paris"] * 5)
    expected = least_squares(table["y"], table["v"].str.contains("aris"), table["x"])
    assert coefficients(fitted(table)) == close(dict(zip(["Intercept", "v[Paris]", "x"], expected)), 1e-9)


def test_rare_levels_are_pooled_until_kept():
    table = beside_noise(["a"] * 20 + ["b"] * 10 + ["c"] * 3 + ["d"] * 3)
    assert list(coefficients(fitted(table))) == ["Intercept", "v[b]", "v[(other)]", "x"]
    assert list(coefficients(fitted(table.head(-3)))) == ["Intercept", "v[b]", "x"]
    assert list(coefficients(fitted(table, keep="v"))) == ["Intercept", "v[b]", "v[c]", "v[d]", "x"]
    assert list(coefficients(fitted(table, reference="v=c"))) == ["Intercept", "v[a]", "v[b]", "v[(other)]", "x"]


@pytest.mark.parametrize("sizes", [[4] * 6, [3, 4, 3], [2] * 5, [10, 9, 4], [12, 9, 3]])
def test_the_treatments_of_a_small_experiment_keep_their_effects(sizes):
    level = np.repeat(np.arange(len(sizes)), sizes)
    table = beside_noise(np.take(list("abcdef"), level)).with_columns(y=pl.col("y") + 5 * level)
    expected = least_squares(table["y"], *(level == code for code in range(1, len(sizes))), table["x"])
    assert estimates(fitted(table, reference="v=a" if sizes[0] < sizes[1] else None)) == close(list(expected), 1e-9)


def test_a_declared_category_of_digits_stays_one():
    assert (
        account(fitted(beside_noise(pl.Series(["1", "2", "3"] * 9, dtype=pl.Categorical))), "v")["kind"] == "category"
    )


def test_categorical_reference_and_map():
    table = beside_noise([1, 2, 3] * 20)
    v, x, y = table.to_numpy().T
    assert estimates(fitted(table, categorical="v", reference="v=2")) == close(
        list(least_squares(y, v == 1, v == 3, x)), 1e-9
    )
    assert estimates(fitted(table, map="v=1:1,2:4,3:9")) == close(list(least_squares(y, v**2, x)), 1e-9)


@pytest.mark.parametrize("gap", [np.nan, np.inf])
def test_the_modes_for_missing_numbers(gap):
    table = beside_noise(coded(gap))
    _, x, y = table.to_numpy().T
    filled = estimates(fitted(beside_noise(pl.Series(coded(np.nan), nan_to_null=True))))
    dropped = list(least_squares(y[~TENTH], SIZES[~TENTH], x[~TENTH]))
    assert estimates(fitted(table)) == close(filled, 1e-9)
    assert terms(fitted(table), "df") == {"v": 2, "x": 1}
    assert estimates(fitted(table, features="v,x", missing="impute")) == close(filled, 1e-9)
    assert estimates(fitted(table, features="v,x")) == close(dropped, 1e-9)
    assert estimates(fitted(table, missing="drop")) == close(dropped, 1e-9)
    assert fitted(table, missing="drop")["rows"]["dropped"] == {"missing v": 20}
    with pytest.raises(lw.LeastwiseError, match="'v' has no value"):
        fitted(table, missing="error")


def test_fills_come_from_the_training_rows():
    table = beside_noise(coded(np.nan, SIZES + np.arange(200)))
    assert estimates(fitted(table, train_rows=100)) == close(estimates(fitted(table.head(100))), 1e-9)


def test_a_row_without_a_target_never_trains():
    table = beside_noise(SIZES).with_columns(y=pl.when(pl.Series(~TENTH)).then("y"))
    assert fitted(table, missing="impute")["rows"]["dropped"] == {"missing y": 20}


@pytest.mark.parametrize(
    "cells", [[None] * 194 + [1.0, 2, 3, 4, 5, 6], [f"n{i}" if i % 2 else None for i in range(200)]]
)
def test_a_column_left_out_costs_no_rows(cells):
    result = fitted(beside_noise(cells), missing="drop")
    assert (left_out(result), result["rows"]["used"]) == ({"v"}, 200)


LATER = {
    "a leak": lambda t: {"a": t["y"] - t["x"].sin(), "b": t["x"].sin()},
    "an exact sum": lambda t: {"a": t["x"] - t["w"]},
    "many idle levels": lambda t: {"a": pl.Series([f"level {at % 61}" for at in range(len(t))])},
    "an identifier": lambda t: {"a_number": pl.Series(np.random.default_rng(1).permutation(10**6)[: len(t)])},
}


@pytest.mark.parametrize("make", LATER.values(), ids=LATER)
def test_a_column_left_out_after_a_look_at_the_target_costs_no_rows(make):
    table = beside_noise(np.cos(np.arange(1200) ** 2)).rename({"v": "w"}).with_columns(y=pl.col("y") + pl.col("w"))
    table = table.with_columns(w=pl.when(pl.int_range(1200) >= 7).then("w"))
    more = make(table.fill_null(0.0))
    gappy = next(iter(more))
    spoilt = table.with_columns(**more).with_columns(pl.when(pl.int_range(1200) % 4 > 0).then(gappy))
    result = fitted(spoilt, missing="drop")
    assert (left_out(result), result["rows"]["dropped"]) == (set(more), {"missing w": 7})
    assert estimates(result) == close(estimates(fitted(table, missing="drop")), 1e-9)
    assert len(result["findings"]) == len(fitted(table.with_columns(**more).drop_nulls())["findings"])


@pytest.mark.parametrize(
    ("cells", "mark"),
    [
        (coded("unknown", SIZES.astype(str)), "unknown"),
        (coded("<=5", SIZES.astype(str)), "<=5"),
        (coded(0.0), "v=0"),
        (coded(77.7).astype(np.float32), "77.7"),
        (coded("$0", np.char.add("$", SIZES.astype(str))), "v=$0"),
        (coded("c", np.where(SIZES > 50, "a", "b")), "v=C"),
        ([date(2000, 1, 1) if gap else date(2001, 1, 1 + i % 28) for i, gap in enumerate(TENTH)], "2000-01-01"),
    ],
)
def test_na_marks_values(cells, mark):
    assert fitted(beside_noise(cells), na=mark, missing="drop")["rows"]["dropped"]["missing v"] in (20, 21)


CERTAIN = {
    "an impossible sign": coded(-200),
    "single precision": coded(-99.9).astype(np.float32),
    "far beyond the rest": coded(9999),
    "two codes that hide each other": coded(np.where(np.arange(200) < 100, 777, 999)),
    "two codes beside answers": coded(np.where(np.arange(200) < 100, 98, 99), SIZES // 10),
    "two codes with decimals": coded(np.where(np.arange(200) < 100, 888.8, 999.9)),
    "small codes beside adults' ages": coded(np.where(np.arange(200) < 100, -1, -9), SIZES + 13),
    "-1 beside adults' ages": coded(-1, SIZES / 2 + 18),
    "a code at each end": coded(np.where(np.arange(200) < 100, -999, 9999)),
    "two codes": coded(np.where(np.arange(200) < 100, -999, -998)),
    "a date": [date(9999, 12, 31) if gap else date(2020, 1, 1 + i % 28) for i, gap in enumerate(TENTH)],
    "a date in text": ["1900-01-01" if gap else f"2020-01-{1 + i % 28:02}" for i, gap in enumerate(TENTH)],
}


@pytest.mark.parametrize("cells", CERTAIN.values(), ids=CERTAIN)
def test_a_certain_code_is_missing_until_kept(cells):
    table = beside_noise(cells)
    result = fitted(table, missing="drop", batch_rows=64)
    assert result["rows"]["dropped"] == {"missing v": 20}
    assert "--keep v" in findings(result, "sentinel")[0]["remedy"]
    assert fitted(table, missing="drop", keep="v")["rows"]["used"] == 200
    named = fitted(table, features="v")
    assert named["rows"]["used"] == 200
    assert "--na v=" in findings(named, "sentinel")[0]["remedy"]


def test_a_code_that_recurs_is_missing_in_the_target_too():
    table = beside_noise(coded(9999)).with_columns(y=pl.when(pl.int_range(200) < 7).then(9999).otherwise("y"))
    result = fitted(table)
    assert result["rows"]["dropped"] == {"missing y": 7}
    assert "y,v" in findings(result, "sentinel")[0]["remedy"]
    assert estimates(fitted(table, keep="y,v")) == close(list(least_squares(table["y"], table["v"], table["x"])), 1e-9)


def test_a_doubtful_code_gets_the_option_that_mends_it():
    table = beside_noise(coded(333))
    result = fitted(table, missing="drop")
    assert result["rows"]["used"] == 200
    assert "--na v=333" in findings(result, "sentinel")[0]["remedy"]
    mended = fitted(table, missing="drop", na="v=333")
    assert (mended["rows"]["used"], findings(mended, "sentinel")) == (180, [])


@pytest.mark.parametrize(
    "values",
    [
        [0, 900, 950, 1000],
        [-1, 0, 1],
        [-6, -2, 0, 0, 1, 2, 2, 3, 4, 6],
        [-80, 4, 25],
        [9.99, 19.99, 29.99, 99.99],
        [1, 10, 1000],
        [-100, 0, 50, 100],
        [9, 19, 29, 999],
        [19, 29, 99, 999],
        [5, 10, 20, 50, 99, 999],
        [0, 4.99, 10, 25, 49, 999],
        [10, 25, 50, 99, 250, 499, 9999],
        [3.5, 7.99, 12, 14.95, 19.99, 24, 39, 59, 999],
        list(range(-9, 10)),
        list(range(60, 100)),
    ],
)
def test_real_values_are_not_taken_for_codes(values):
    rng = np.random.default_rng(0)
    table = beside_noise(rng.choice(values, 200)).with_columns(w=rng.choice(values, 200))
    assert fitted(table, missing="drop")["rows"]["used"] == 200


def test_a_far_negative_code_is_not_hidden_by_a_near_one():
    result = fitted(beside_noise([*range(11)] * 16 + [-1] * 8 + [-9] * 12), missing="drop")
    assert result["rows"]["dropped"] == {"missing v": 12}


def test_prices_and_codes_are_told_apart():
    rng = np.random.default_rng(0)
    for _ in range(15):
        prices = [*rng.choice([5, 10, 15, 20, 25, 30], 3, replace=False), 50, *rng.choice([[49, 99], [59, 75]]), 999]
        scales = [np.arange(1, 6), np.arange(11), np.arange(18, 100), np.arange(20, 100, 5), [0, 25, 50, 75, 100]]
        answers = rng.choice(scales[rng.integers(5)], 180).tolist()
        assert fitted(beside_noise(rng.choice(prices, 200)), missing="drop")["rows"]["used"] == 200, prices
        assert fitted(beside_noise(answers + [999] * 20), missing="drop")["rows"]["used"] == 180, answers


def test_999_beside_a_few_chosen_amounts_is_only_pointed_out():
    result = fitted(beside_noise([5, 10, 20, 50, 999] * 20), missing="drop")
    assert result["rows"]["used"] == 100
    assert "--na v=999" in findings(result, "sentinel")[0]["remedy"]


@pytest.mark.parametrize("values", [[0, 1, 10, 100, 1000], [20, 50, 100], [0, 1, 2, 3, 4, 5, 8]])
def test_round_doses_and_counts_raise_no_doubt(values):
    assert not findings(fitted(beside_noise(values * 20)), "sentinel")


def test_a_negative_code_is_certain_in_a_column_of_wide_range():
    assert fitted(beside_noise([*range(90)] * 2 + [-7] * 20), missing="drop")["rows"]["dropped"] == {"missing v": 20}


DISTINCT = np.random.default_rng(0).permutation(100_000)[:200]


@pytest.mark.parametrize(
    ("name", "cells", "identifier"),
    [
        ("n", np.arange(1, 201), True),
        ("year", np.arange(1801, 2001), False),
        ("OrderID", DISTINCT, True),
        ("accountid", DISTINCT, True),
        ("paid", DISTINCT, False),
        ("store_id", DISTINCT % 7, False),
        ("remark", [f"text {i}" for i in DISTINCT], True),
    ],
)
def test_identifiers(name, cells, identifier, tmp_path):
    result = fitted(written(beside_noise(cells).rename({"v": name}), tmp_path))
    assert left_out(result) == ({name} if identifier else set())


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("dose_mg", np.arange(30)),
        ("fertilizer", np.arange(1, 31)),
        ("Reynolds number", DISTINCT[:30]),
        ("octane_no", DISTINCT[:30]),
    ],
)
@pytest.mark.parametrize("noise", [0.1, 1e-3])
def test_a_real_predictor_is_not_taken_for_an_identifier(name, cells, noise):
    table = beside_noise(cells).with_columns(y=pl.col("v") / np.std(cells) + noise * pl.col("y"))
    expected = least_squares(table["y"], cells, table["x"])
    assert estimates(fitted(table.rename({"v": name}))) == close(list(expected), 1e-8)


def beside_target(name, cells):
    """A table whose target follows these cells closely."""
    table = beside_noise(cells).with_columns(y=pl.col("y") + 3 * pl.col("v") / np.std(cells))
    return table.rename({"v": name})


@pytest.mark.parametrize("name", ["PARCELNO", "folio", "地番"])
@pytest.mark.parametrize("sold_twice", [0, 150])
def test_a_parcel_number_goes_although_it_follows_the_target(name, sold_twice):
    district, block, lot = np.random.default_rng(0).integers([[10], [0], [0]], [[36], [20], [999]], (3, 600))
    parcels = district * 10**9 + block * 10**4 + lot
    assert left_out(fitted(beside_target(name, np.append(parcels, parcels[:sold_twice])))) == {name}


def test_a_long_serial_number_goes_by_its_name():
    assert left_out(fitted(beside_target("acctnum", 40_000_000 + DISTINCT))) == {"acctnum"}


LONG_QUANTITIES = {
    "revenue": lambda random: 1e7 + random.lognormal(20, 2, 500),
    "gdp": lambda random: np.outer(random.lognormal(26, 1.5, 25), 1.03 ** np.arange(20)).ravel(),
    "logged_at": lambda random: 1.7e9 + np.add.outer(random.uniform(0, 3e7, 20), np.arange(25) * 7).ravel(),
    "at": lambda random: 1.7e12 + np.add.outer(random.uniform(0, 3e10, 20), np.arange(25) * 70).ravel(),
}


@pytest.mark.parametrize("name", LONG_QUANTITIES)
def test_long_whole_quantities_stay(name):
    assert not left_out(fitted(beside_target(name, LONG_QUANTITIES[name](np.random.default_rng(0)).round())))


def test_the_parcel_number_of_miami_goes(shared):
    assert left_out(lw.fit(shared / "harder" / "miami_housing.csv.gz", target="SALE_PRC").to_dict()) == {"PARCELNO"}


@pytest.mark.parametrize("name", ["n", "Unnamed: 0", "position", "list number"])
@pytest.mark.parametrize("rows", [40, 5000])
@pytest.mark.parametrize("target", [pl.col("y"), -pl.col("y").round(1), pl.col("y") > 0.3])
def test_the_index_of_a_table_sorted_by_its_target_goes(name, rows, target):
    table = beside_noise(np.zeros(rows)).sort("y").with_columns(v=np.arange(rows), y=target.cast(pl.Float64))
    assert left_out(fitted(table.rename({"v": name}))) == {name}


def test_a_stored_pandas_index_goes(tmp_path):
    import pandas as pd

    frame = pd.DataFrame(beside_noise(SIZES).to_dict(as_series=False))
    pd.concat([frame, frame]).sort_values("y").to_parquet(tmp_path / "table.parquet")
    assert left_out(fitted(tmp_path / "table.parquet")) == {"__index_level_0__"}


PAIRS = "notckd,ckd low,high control,case benign,malignant nonsmoker,smoker unpaid,paid <=50K,>50K normal,abnormal"
PAIRS += " no,yes F,T female,male absent,present alive,dead not_churned,churned ham,spam low-risk,high-risk B,M"


@pytest.mark.parametrize("pair", PAIRS.split())
def test_the_words_of_two_classes_say_which_is_modelled(pair):
    table = beside_noise(SIZES).drop("v")
    happened = table["y"].to_numpy() > 0
    words = fitted(table.with_columns(y=np.take(pair.split(","), happened)))
    assert estimates(words) == close(estimates(fitted(table.with_columns(y=happened * 1))), 1e-9)


@pytest.mark.parametrize("order", [["control", "case"], ["case", "control"], ["z", "a"]])
def test_a_declared_order_says_which_class_is_modelled(order):
    import pandas as pd
    import pyarrow

    x, y = beside_noise(SIZES).drop("v").to_numpy().T
    labels = np.take(order, y > 0)
    frame = pd.DataFrame({"x": x, "y": pd.Categorical(labels, order, ordered=True)})
    for table in (frame, pyarrow.table(frame), {"x": x, "y": pl.Series(labels, dtype=pl.Enum(order))}):
        assert estimates(fitted(table)) == close(estimates(fitted({"x": x, "y": (y > 0) * 1})), 1e-9)


def test_categories_in_no_order_leave_it_to_the_words():
    import pandas as pd

    frame = pd.DataFrame({"x": np.arange(40) % 7, "y": ["case", "control", "control", "case", "case"] * 8})
    assert estimates(fitted(frame.astype({"y": "category"}))) == close(estimates(fitted(frame)), 1e-9)


def test_one_instant_has_one_prediction_in_every_zone():
    import pandas as pd

    moments = pd.Series(pd.date_range("2024-03-01", periods=50, freq="7h", tz="Asia/Tokyo"))
    model = lw.fit(pd.DataFrame({"t": moments, "y": np.arange(50) + np.cos(np.arange(50))}), target="y")
    here, utc = moments.dt.tz_convert("America/Lima"), moments.dt.tz_convert("UTC")
    expected = model.predict({"t": moments})["prediction"].to_list()
    mixed = [moment.to_pydatetime() for pair in zip(here[::2], utc[1::2]) for moment in pair]
    for cells in (here, here.astype(str), mixed, pl.Series(mixed[:1]).append(pl.Series(list(here[1:])))):
        assert model.predict({"t": cells})["prediction"].to_list() == close(expected, 1e-9)


def test_a_dict_of_series_is_paired_by_index():
    import pandas as pd

    x = pd.Series(SIZES)
    assert estimates(fitted({"x": x, "y": (2 * x).sort_values()}, features="x")) == close([0, 2], 1e-9, 1e-9)


def test_an_index_stays_when_kept_or_alone():
    table = beside_noise(np.arange(200))
    assert "--keep v" in account(fitted(table), "v")["note"]
    assert not left_out(fitted(table, keep="v"))
    assert not left_out(fitted(table.drop("x")))


def test_many_levels_stay_only_if_they_explain():
    level = np.arange(1200) % 60
    table = beside_noise([f"level {code}" for code in level])
    assert left_out(fitted(table)) == {"v"}
    assert not left_out(fitted(table, keep="v"))
    assert not left_out(fitted(table.with_columns(y=pl.col("y") + level % 3)))


@pytest.mark.parametrize(("lowest", "highest", "rows"), [(18, 80, 52), (5, 30, 60)])
def test_small_negative_codes_are_missing_among_ages_and_real_among_temperatures(lowest, highest, rows):
    values = np.linspace(lowest, highest, 60).round()
    values[1:57:7] = [-1, -2] * 4
    assert fitted(beside_noise(values), missing="drop")["rows"]["train"] == rows


@pytest.mark.parametrize("name", ["Dosis", "x", "Mach number"])
def test_a_dose_stays_whatever_it_is_called(name):
    noise = np.random.default_rng(1).normal(size=(2, 30))
    assert not left_out(fitted(pl.DataFrame({name: range(30), "u": noise[0], "y": 2 * np.arange(30) + noise[1]})))


@pytest.mark.parametrize("rows", [30, 200])
def test_doses_and_sorted_rows_are_told_apart(rows):
    random, index = np.random.default_rng(0), np.arange(rows)
    doses = [index + random.normal(0, noise, rows) for noise in np.geomspace(0.05, 3, 200)]
    draws = [np.sort(draw(size=rows)) for draw in (random.normal, random.uniform, random.lognormal) for _ in range(70)]
    assert np.mean([numbers_sorted_rows(index, y, rows) for y in doses]) < 0.02
    assert np.mean([numbers_sorted_rows(index, y, rows) for y in draws]) > 0.95


def test_a_group_names_the_origin_that_its_dates_count_from():
    days = pl.date_range(pl.date(2020, 1, 1), pl.date(2020, 2, 29), eager=True)
    table = beside_noise(days).with_columns(month=pl.col("v").dt.month())
    groups = fitted(table, by="month")["groups"]
    assert [account(group, "v")["note"] for group in groups] == ["a trend in days since 2020-01-01"] * 2
