"""Mixed models against lme4 and lmerTest, and the random intercept that automatic choice gives."""

import json
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from effort import sized
from scipy.special import expit

import leastwise as lw
from leastwise.fitting.mixed.sums import MixedPass

pytestmark = pytest.mark.filterwarnings("error")
REFERENCE = Path(__file__).parents[1] / "reference"
ROWS = pl.read_csv(REFERENCE / "mixed.csv")
ANSWERS = json.loads((REFERENCE / "mixed.json").read_text())


def fitted(answer, **options):
    references = {"arm": "a"} if "arm" in answer["formula"] else None
    given = {"family": answer["family"], "weights": answer["weights"], "reference": references}
    return lw.fit(answer["formula"], ROWS, **given, **options)


def means(model, rows):
    found = model.predict(rows)
    return found["probability" if "probability" in found else "prediction"].to_numpy()


@pytest.mark.parametrize("answer", ANSWERS, ids=lambda answer: answer["formula"])
def test_estimates_errors_and_variances_are_lme4s(answer):
    model = fitted(answer)
    tolerance = {"rel": 1e-4, "abs": 1e-5} if answer["family"] == "linear" else {"rel": 1e-3, "abs": 1e-4}
    gain = model.metrics["train"]["log_likelihood"] - answer["log_likelihood"]
    assert -1e-6 < gain < 1e-3
    # Where lme4 stopped short of the optimum, its figures are that much less exact.
    tolerance["rel"] *= 5 if gain > 1e-5 else 1
    assert model.coefficients["estimate"].to_list() == pytest.approx(answer["estimates"], **tolerance)
    assert model.coefficients["std_error"].to_list() == pytest.approx(answer["errors"], **tolerance)
    assert np.log(model.coefficients["p_value"].to_numpy() + 1e-30) == pytest.approx(
        np.log(np.add(answer["p_values"], 1e-30)), rel=0.01, abs=1e-3
    )
    assert sorted(model.variances["std_dev"]) == pytest.approx(answer["deviations"], **tolerance)
    assert model.variances["correlation"].drop_nulls().to_list() == pytest.approx(answer["correlations"], abs=1e-3)
    assert means(model, ROWS.head(10)) == pytest.approx(answer["fitted"], rel=1e-3)


@pytest.mark.parametrize("answer", [ANSWERS[at] for at in (2, 6, 10, 11)], ids=lambda answer: answer["formula"])
def test_batches_saving_sql_and_the_formula_give_the_same_model(answer, tmp_path):
    model = fitted(answer)
    rows = pl.concat([ROWS.head(20), ROWS.head(5).with_columns(school=pl.lit(99, pl.Int64))])
    expected = means(model, rows)
    assert means(fitted(answer, batch_rows=170), rows) == pytest.approx(expected, rel=1e-5)
    assert means(fitted(answer | {"formula": model.to_dict()["formula"]}), rows) == pytest.approx(expected, rel=1e-5)
    model.save(tmp_path / "model.json")
    opened = lw.load(tmp_path / "model.json")
    assert opened.predict(rows).equals(model.predict(rows))
    assert opened.random_effects.equals(model.random_effects)
    column = "probability" if answer["family"] == "logistic" else "prediction"
    found = duckdb.sql(model.to_sql("rows")).pl()[column]
    assert found.to_numpy() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("answer", [ANSWERS[at] for at in (2, 6)], ids=lambda answer: answer["formula"])
def test_the_folds_of_one_pass_score_as_those_of_a_pass_each(answer, monkeypatch):
    def plain(summing, data, folds):
        return (summing.over(data.without_fold(fold, folds))[0] for fold in range(folds))

    def errors(**options):
        metrics = lw.analyze(answer["formula"], ROWS, **options).model.metrics
        return metrics["cv"]["mse"], metrics["new_units"]["mse"]

    # Small batches leave some folds without a row.
    quick = errors(), errors(batch_rows=len(ROWS) - 2)
    monkeypatch.setattr(MixedPass, "without_each_fold", plain)
    assert np.array(quick) == pytest.approx(np.tile(errors(), (2, 1)), rel=1e-6)


def test_a_balanced_layout_has_the_closed_forms():
    random = np.random.default_rng(0)
    y = 2 * random.normal(size=(12, 1)) + random.normal(size=(12, 5))
    model = lw.fit("y ~ 1 + (1 | g)", {"g": np.repeat(np.arange(12), 5), "y": y.ravel()})
    within = y.var(axis=1, ddof=1).mean()
    between = y.mean(axis=1).var(ddof=1) - within / 5
    shrunk = between / (between + within / 5)
    assert model.variances["group"].to_list() == ["g", "Residual"]
    assert model.variances["share"][0] == pytest.approx(between / (between + within), rel=1e-5)
    assert model.random_effects["effect"].to_numpy() == pytest.approx(shrunk * (y.mean(axis=1) - y.mean()), rel=1e-5)
    assert model.random_effects["std_error"][0] == pytest.approx((shrunk * within / 5) ** 0.5, rel=1e-5)
    assert model.to_dict()["inference"]["df"] == pytest.approx(11, rel=1e-3)


def test_a_variance_of_zero_is_said_plainly():
    model = lw.fit("flat ~ x + (1 | rater)", ROWS)
    assert model.variances["std_dev"][0] == 0
    assert [each["code"] for each in model.to_dict()["findings"]] == ["zero_variance"]


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x + (1 | school) + (1 + x | school)", {}, "same random effect twice"),
        ("y ~ x + (1 | school) | rater", {}, "not both"),
        ("y ~ x + (1 | school)", {"cluster": "rater"}, "errors of its own"),
        ("count ~ x + (1 | school)", {"family": "negative-binomial"}, "no random effects"),
        ("y ~ s(x) + (1 + x | school)", {}, "no random slopes"),
        ("y ~ x + (1 | log(x))", {}, "Only columns"),
    ],
)
def test_what_cannot_be_done_is_refused(formula, options, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(formula, ROWS, **options)


def test_a_curve_stands_beside_a_random_intercept():
    rows = ROWS.with_columns(pl.col("y") + 2 * pl.col("x").sin())
    curved = lw.fit("y ~ s(x) + sector + (1 | school)", rows)
    known = lw.fit("y ~ x + wave + sector + (1 | school)", rows.with_columns(wave=pl.col("x").sin()))
    assert curved.variances["std_dev"].to_numpy() == pytest.approx(known.variances["std_dev"].to_numpy(), rel=0.05)
    errors = (each.coefficients.filter(name="sector")["std_error"][0] for each in (curved, known))
    assert next(errors) == pytest.approx(next(errors), rel=0.1)


def visits(seed, units, kind="number", each=6, bend=0.0):
    """`age` and `dose` have no effect, but the dose goes with the patient's own. `weight` and `x` have one."""
    random = np.random.default_rng(seed)
    own, age, weight = np.repeat(random.normal(size=(3, units)), each, axis=1)
    x, noise, dose = random.normal(size=(3, units * each))
    eta = 0.8 * own + 0.7 * weight + 0.5 * x + bend * np.sin(2 * x)
    y = {
        "number": eta + noise,
        "classes": random.random(len(x)) < expit(eta),
        "counts": random.poisson(np.exp(eta / 2)),
    }
    names = np.repeat(random.permutation(units) + 1_000 * (seed + 1), each)
    return pl.DataFrame({"patient": names, "age": age, "weight": weight, "x": x, "dose": dose + own, "y": y[kind]})


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("bend", [0.0, 1.5])
def test_repeated_units_get_a_random_intercept_and_new_ones_are_predicted_from_their_columns(as_text, bend):
    rows, fresh = (visits(seed, units, bend=bend) for seed, units in ((0, 150), (1, 900)))
    rows, fresh = (each.with_columns(pl.format("P{}", "patient")) if as_text else each for each in (rows, fresh))
    model = lw.analyze(rows, target="y").model
    assert (model.variances["group"][0], model.shape) == ("patient", "curved" if bend else "straight")
    assert [each.columns for each in model.findings if each.code == "unit_confounding"] == [["dose"]] * bool(bend)
    weight = model.coefficients.filter(name="weight").row(0, named=True)
    assert weight["ci_low"] < 0.7 < weight["ci_high"]
    predicted = model.predict(fresh)
    assert 0.93 < fresh["y"].is_between(predicted["lower"], predicted["upper"]).mean() < 0.97
    assert model.metrics["new_units"]["mse"] == pytest.approx(model.evaluate(fresh)["mse"], rel=0.15)
    assert lw.fit(rows, target="y", keep="patient").variances.is_empty()


@pytest.mark.parametrize("width", [3, 5, 12])
@pytest.mark.parametrize("effect", ["of each unit", "line", "wave", "step", "none"])
def test_units_that_are_numbered_arm_by_arm_are_told_from_a_measurement_with_bands(effect, width):
    def is_unit(seed):
        random = np.random.default_rng(seed)
        number = np.repeat(np.arange(48), 10)
        effects = {"of each unit": random.normal(size=48)[number], "line": number / 4, "wave": 3 * np.sin(number / 3)}
        effects |= {"step": number > 30, "none": 0}
        x, noise = random.normal(size=(2, len(number)))
        arms = [f"from {each}" for each in number // width * width]
        rows = {"n": number, "arm": arms, "x": x, "y": x + 2 * effects[effect] + noise}
        return "n" in lw.fit(rows, target="y").variances["group"]

    assert [is_unit(seed) for seed in range(10)] == [effect == "of each unit"] * 10


def test_ordinary_categories_and_numbers_stay_as_they_are():
    random = np.random.default_rng(0)
    age, region = random.integers(18, 70, 2_000), random.integers(0, 15, 2_000)
    rows = {"age": age, "band": age // 10, "region": [f"r{each}" for each in region]}
    assert lw.fit(
        rows | {"y": np.sin(age / 5) + region % 3 + random.normal(size=2_000)}, target="y"
    ).variances.is_empty()


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "units"), [("number", 10), ("number", 60), ("classes", 30), ("counts", 15)])
def test_null_columns_of_the_unit_and_of_the_row_are_seldom_significant(kind, units):
    family = "poisson" if kind == "counts" else "auto"
    runs = sized(100, 300)
    tables = (lw.fit(visits(seed, units, kind), target="y", family=family).coefficients for seed in range(runs))
    significant = pl.concat(tables).filter(pl.col("name").is_in(["age", "dose"]), pl.col("p_value") < 0.05)
    assert all(100 * count <= 7 * runs for count in significant["name"].value_counts()["count"])


def test_the_ports_of_two_tickets_do_not_set_the_effect_of_the_port(shared):
    """All but two of the Titanic's tickets have one port."""
    model = lw.analyze(shared / "tables" / "titanic.csv", target="Survived").model
    assert model.metrics["new_units"]["auc"] > 0.81
    assert any("only rows with the same Ticket" in note and "Embarked" not in note for note in model.to_dict()["notes"])


def test_one_stray_value_does_not_set_the_slope_of_a_column_that_is_otherwise_constant_within_units():
    random = np.random.default_rng(0)
    patient = np.repeat(np.arange(80), 5)
    weight = random.normal(75, 12, 80).round(1)[patient]
    y = 0.1 * weight + random.normal(size=80)[patient] + random.normal(size=400)
    weight[0] += 0.1
    sex = np.where(patient % 2, "f", "m")
    model = lw.fit({"patient": [f"p{each}" for each in patient], "sex": sex, "weight": weight, "y": y}, target="y")
    assert model.variances["group"][0] == "patient"
    assert model.coefficients.filter(name="weight")["estimate"][0] == pytest.approx(0.1, abs=0.03)
