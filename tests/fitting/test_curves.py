"""What a curved model finds, when it is adopted, and what it tells of itself."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from tables import account

import leastwise as lw
from leastwise.fitting.irls import unconverged

pytestmark = pytest.mark.filterwarnings("error")


def drawn(rows, seed=0):
    """The columns, and the truth: a bend in a, a line in b, a pair of c and g, and nothing in idle."""
    random = np.random.default_rng(seed)
    (a, b, c, idle), g = random.uniform(-2, 2, (4, rows)), random.choice(list("pqr"), rows, p=[0.5, 0.3, 0.2])
    truth = np.sin(2 * a) + 0.5 * b + c * (g == "q") + (g == "r")
    return pl.DataFrame({"a": a, "b": b, "c": c, "idle": idle, "g": g}), truth, random


def table(rows=3_000, seed=3):
    frame, truth, random = drawn(rows, seed)
    return frame.with_columns(y=truth + 0.4 * random.normal(size=rows))


@pytest.fixture(scope="module")
def analysis():
    return lw.analyze(table(), target="y")


def predicted(model, rows, column="prediction"):
    return model.predict(rows)[column].to_numpy()


def shape(model, term):
    own = model.shapes.filter(pl.col("term") == term)
    return own["at"].cast(pl.Float64).to_numpy(), own["effect"].to_numpy()


def test_bends_lines_and_pairs_are_found_and_the_idle_column_is_dropped(analysis):
    model, (rows, truth, _) = analysis.model, drawn(2_000, 1)
    assert (model.shape, model.link, model.terms["term"].to_list()) == ("curved", "identity", [*"abcg", "c:g"])
    assert np.std(predicted(model, rows.drop("idle")) - truth) < 0.06
    at, effects = shape(model, "b")
    assert effects == pytest.approx(np.polyval(np.polyfit(at, effects, 1), at), abs=1e-9)
    assert "shrank to nothing" in account(analysis.to_dict(), "idle")["note"]


def test_coefficients_keep_the_straight_names_and_are_averages(analysis):
    model, rows = analysis.model, table()
    assert model.coefficients["name"].equals(analysis.straight.coefficients["name"])
    assert model.coefficients["std_error"].null_count() == 0
    estimates = dict(model.coefficients.select("name", "estimate").rows())
    moved = predicted(model, rows.with_columns(pl.col("c") + 1e-6)) - predicted(model, rows)
    assert estimates["c"] == pytest.approx(moved.mean() / 1e-6, rel=0.01)
    at_q, at_p = (predicted(model, rows.with_columns(g=pl.lit(level))) for level in "qp")
    assert estimates["g[q]"] == pytest.approx(np.mean(at_q - at_p), abs=0.002)
    assert estimates["idle"] == pytest.approx(0, abs=0.02)


def test_the_straight_model_stays_in_the_analysis(analysis):
    result, straight = json.loads(json.dumps(analysis.to_dict(), allow_nan=False)), analysis.straight
    assert (result["shape"], straight.shape) == ("curved", "straight")
    assert straight.theta == pytest.approx(lw.fit(table(), target="y").theta)
    assert result["straight"]["metrics"]["cv"]["r2"] < result["metrics"]["cv"]["r2"] - 0.3
    assert all(term["p_value"] is not None and term["vif"] for term in result["straight"]["terms"])
    assert set(result["metrics"]["train"]) >= set(result["straight"]["metrics"]["train"])
    assert "The straight model's coefficients" in analysis.summary(verbose=True)


def test_fit_with_shape_auto_gives_the_same_model_and_it_survives_saving(analysis, tmp_path):
    lw.fit(table(), target="y", shape="auto", batch_rows=700).save(tmp_path / "model.json")
    model, rows = lw.load(tmp_path / "model.json"), table(50, 2)
    for column in ("prediction", "upper", "mean_upper"):
        assert predicted(model, rows, column) == pytest.approx(predicted(analysis.model, rows, column), rel=1e-5)
    assert model.shapes["effect"].to_numpy() == pytest.approx(analysis.model.shapes["effect"].to_numpy(), abs=1e-8)


def test_contributions_add_up_and_are_the_shapes(analysis):
    at, effects = shape(analysis.model, "a")
    parts = analysis.model.explain(table(len(at)).with_columns(a=at))
    total = parts.select(pl.sum_horizontal("baseline", "^contribution:.*$")).to_series()
    assert total.to_numpy() == pytest.approx(parts["prediction"].to_numpy(), abs=1e-12)
    assert parts["contribution:a"].to_numpy() == pytest.approx(effects, abs=1e-12)


def test_a_pair_holds_nothing_that_either_column_could_say_alone():
    random = np.random.default_rng(0)
    a, apart, noise = random.normal(size=(3, 4_000))
    rows = pl.DataFrame({"a": a, "b": 0.7 * a + 0.7 * apart, "y": a * (a + apart) + 0.3 * noise})
    pair = lw.fit(rows, target="y", shape="curved").explain(rows)["contribution:a:b"].to_numpy()
    alone = np.column_stack([np.vander(rows[name].to_numpy().clip(-3, 3), 3) for name in "ab"])
    assert np.var(alone @ np.linalg.lstsq(alone, pair)[0]) < 0.02 * np.var(pair)


def test_each_column_has_one_sentence_and_one_picture(analysis):
    said = {effect.term: effect for effect in analysis.effects}
    assert len(said) == len(analysis.effects) == len(analysis.model.terms)
    assert [word for word in said["a"].message.split() if word in ("rises", "falls")] == ["falls", "rises", "falls"]
    assert (said["b"].kind, said["b"].ci_low < 0.5 < said["b"].ci_high) == ("slope", True)
    assert "where g is q" in said["c:g"].message
    assert {f"shape:{name}" for name in "abcg"} <= set(analysis.figures)


@pytest.mark.parametrize("two_valued", [False, True])
def test_a_straight_truth_stays_straight(two_valued):
    shapes = []
    for seed, rows in enumerate([60, 100, 200, 400, 1_000, 3_000] * 2):
        frame, _, random = drawn(rows, seed)
        eta = (frame["a"] + 0.5 * frame["b"] + (frame["g"] == "q")).to_numpy()
        y = random.random(rows) < expit(eta) if two_valued else 10 + eta + random.normal(size=rows)
        shapes.append(lw.fit(frame.with_columns(y=y), target="y", shape="auto").shape)
    assert set(shapes) == {"straight"}


@pytest.mark.parametrize("bend", [0.0, 0.3])
def test_a_long_table_is_curved_only_if_its_residuals_promise_something(bend):
    frame, _, random = drawn(5_000)
    rows = frame.with_columns(y=pl.col("a") + bend * (2 * pl.col("b")).sin() + random.normal(size=5_000))
    stages = set()
    model = lw.fit(rows, target="y", shape="auto", progress=lambda seen: stages.add(seen.stage))
    assert (model.shape == "curved", "summing curves" in stages) == (bend > 0, bend > 0)


@pytest.mark.parametrize(
    "options",
    [
        {"features": "a,b"},
        {"family": "linear"},
        {"select": True},
        {"se": "hc3"},
        {"cluster": "g"},
        {"penalty": "ridge"},
    ],
    ids=str,
)
def test_options_about_coefficients_keep_a_model_straight_unless_the_shape_is_asked(options):
    rows = table(300)
    assert lw.analyze(rows, target="y", **options).model.shape == "straight"
    if "penalty" in options:
        with pytest.raises(lw.LeastwiseError, match="own penalties"):
            lw.fit(rows, target="y", shape="curved", **options)
    else:
        assert lw.analyze(rows, target="y", shape="auto", **options).model.shape == "curved"


def test_clustered_errors_allow_for_what_clusters_share():
    random = np.random.default_rng(0)
    firm = np.repeat(np.arange(100), 20)
    x, a = random.normal(size=100)[firm], random.uniform(-2, 2, 2_000)
    rows = pl.DataFrame({"x": x + 0.2 * random.normal(size=2_000), "a": a, "f": firm})
    rows = rows.with_columns(y=2 * rows["x"] + a + random.normal(size=100)[firm] + random.normal(size=2_000))
    errors = [
        lw.fit(rows, formula="y ~ x + a", **options).coefficients["std_error"][1]
        for options in ({"cluster": "f"}, {"cluster": "f", "shape": "curved"}, {"shape": "curved"})
    ]
    assert 0.8 * errors[0] < errors[1] < 2 * errors[0]
    assert errors[2] < errors[1] / 1.5


def test_one_mistyped_value_neither_bends_a_curve_nor_sends_it_far(analysis):
    rows = table()
    model = lw.fit(rows.with_columns(a=rows["a"].scatter(5, 6.5e6)), target="y", shape="curved")
    new = table(500, 1)
    assert np.abs(predicted(model, new) - predicted(analysis.model, new)).max() < 0.1
    assert np.abs(predicted(model, new.with_columns(a=1e12, b=-1e12))).max() < 10


def test_units_offsets_and_the_order_of_columns_change_nothing(analysis):
    def changed(rows):
        return rows.with_columns(a=pl.col("a") * 1e-6, b=pl.col("b") + 1e5, y=pl.col("y") * 1e4 - 1e7).select(
            "y", "g", "idle", "c", "b", "a"
        )

    model, new = lw.fit(changed(table()), target="y", shape="curved"), table(100, 1)
    assert (predicted(model, changed(new)) + 1e7) / 1e4 == pytest.approx(predicted(analysis.model, new), abs=1e-5)


def test_a_target_that_multiplies_gets_a_log_link_and_intervals_that_grow():
    def sales(rows, seed):
        frame, truth, random = drawn(rows, seed)
        return frame.with_columns(y=np.exp(truth) * random.gamma(3, 1 / 3, rows) * (random.random(rows) > 0.1))

    model, new = lw.analyze(sales(4_000, 0), target="y").model, sales(20_000, 1)
    seen = model.predict(new).with_columns(new["y"]).sort("prediction")
    assert (model.link, seen["lower"].min() >= 0) == ("log", True)
    assert seen["prediction"].mean() == pytest.approx(seen["y"].mean(), rel=0.04)
    covered = seen["y"].is_between(seen["lower"], seen["upper"]).to_numpy()
    assert 0.93 < covered.mean() < 0.985
    assert covered.reshape(5, -1).mean(axis=1).min() > 0.91


@pytest.mark.parametrize("most", [8.0, np.inf])
def test_effects_that_multiply_stop_at_a_ceiling_only_if_the_target_does(most):
    x = np.random.default_rng(0).uniform(0, 0.6, (7, 800))
    y = np.minimum(np.exp(x[1:].sum(axis=0) * 1.5 - 1.6 + x[0] / 4), most)
    rows = pl.DataFrame(dict(zip("abcdef", x[1:])) | {"y": y})
    model = lw.fit(rows, target="y", shape="curved")
    corner = predicted(model, dict.fromkeys("abcdef", (0.58,)))[0]
    assert (model.link, "Predictions stop at 8" in str(model.summary())) == (
        ("learned", True) if most == 8 else ("log", False)
    )
    assert corner == (8 if most == 8 else pytest.approx(np.exp(3.7), rel=0.1))


@pytest.mark.parametrize("link", ["identity", "log"])
def test_on_many_rows_the_link_that_needs_no_pairs_is_found(link):
    frame, _, random = drawn(9_000)
    eta = np.sin(2 * frame["a"].to_numpy()) + frame["b"].to_numpy() / 2 + 0.1 * random.normal(size=9_000)
    model = lw.fit(frame.with_columns(y=np.exp(eta) if link == "log" else eta + 3), formula="y ~ a + b", shape="curved")
    assert (model.link, model.terms["term"].to_list()) == (link, ["a", "b"])


def test_luck_in_shedding_columns_does_not_curve_a_short_straight_table():
    for seed in range(8):
        random = np.random.default_rng(seed)
        x = random.normal(size=(16, 100))
        y = 20 + x[0] + x[1] / 2 + x[2] / 4 + 1.5 * random.normal(size=100)
        assert (
            lw.fit({f"x{at}": line for at, line in enumerate(x)} | {"y": y}, target="y", shape="auto").shape
            == "straight"
        )


@pytest.mark.slow
def test_a_target_that_is_never_negative_is_never_predicted_so():
    frame, truth, random = drawn(1_500)
    rows = frame.with_columns(y=np.maximum(truth + 0.3 * random.normal(size=1_500) + 1.5, 0))
    assert lw.analyze(rows, target="y").model.predict(drawn(5_000, 1)[0])["prediction"].min() >= 0


@pytest.mark.parametrize("family", ["logistic", "poisson", "negative-binomial", "gamma"])
def test_classes_counts_and_amounts_curve_too(family):
    frame, truth, random = drawn(4_000)
    years, options = random.uniform(0.5, 4, 4_000), {} if family in ("logistic", "gamma") else {"exposure": "years"}
    mean = expit(truth) if family == "logistic" else np.exp(truth) * (years if options else 1)
    y = {
        "logistic": random.random(4_000) < mean,
        "poisson": random.poisson(mean),
        "negative-binomial": random.poisson(mean * random.gamma(3, 1 / 3, 4_000)),
        "gamma": random.gamma(3, mean / 3),
    }[family]
    rows = frame.with_columns(y=y, years=years)
    model = lw.analyze(rows, target="y", family=family, **options).model
    fitted = predicted(model, rows, "probability" if family == "logistic" else "prediction")
    assert (model.shape, "years" in model.terms["term"] and bool(options)) == ("curved", False)
    assert np.std(fitted - mean if family == "logistic" else np.log(fitted / mean)) < 0.08
    assert dict(model.coefficients.select("name", "estimate").rows())["b"] == pytest.approx(0.5, abs=0.08)
    if family == "negative-binomial":
        assert model.metrics["train"]["theta"] == pytest.approx(3, rel=0.15)


@pytest.mark.slow
def test_codes_seasons_weekdays_and_first_words():
    random = np.random.default_rng(0)
    till, day, make = random.integers(1, 60, 4_000), random.integers(0, 1_100, 4_000), random.integers(0, 8, 4_000)
    names = [f"Make{each} model {serial}" for each, serial in zip(make, random.integers(0, 10**6, 4_000))]
    truth = random.normal(size=60)[till] + np.cos(day * 2 * np.pi / 365.25) + (day % 7 == 5) + make / 3
    columns = {"till": till, "when": [date(2021, 1, 4) + timedelta(int(each)) for each in day], "name": names}
    rows = pl.DataFrame(columns | {"y": truth + 0.3 * random.normal(size=4_000)})
    analysis = lw.analyze(rows, target="y")
    assert np.std(predicted(analysis.model, rows.with_columns(pl.col("name").str.to_uppercase() + "0")) - truth) < 0.08
    assert analysis.model.terms["term"].to_list() == ["till", "when", "name"]
    assert any("highest on Saturday" in effect.message for effect in analysis.effects if effect.term == "when")
    assert analysis.model.shapes["at"].str.starts_with("Make").sum() < 10


def test_levels_are_shrunk_by_how_few_rows_they_have():
    random = np.random.default_rng(0)
    level = np.repeat(np.arange(400), [2, 40] * 200)
    y = random.normal(size=400)[level] + 2 * random.normal(size=len(level))
    rows = pl.DataFrame({"level": [f"l{each}" for each in level], "y": y})
    fitted = predicted(lw.fit(rows, target="y", shape="curved"), rows)
    means = (np.bincount(level, y) / np.bincount(level))[level]
    for size in (2, 40):
        own = np.bincount(level)[level] == size
        assert np.polyfit(means[own], fitted[own], 1)[0] == pytest.approx(size / (size + 4), abs=0.04)


def test_a_straight_fit_takes_a_stores_number_for_a_code():
    random = np.random.default_rng(0)
    store = random.integers(1, 9, 400)
    rows = pl.DataFrame({"Store": store, "rooms": store[::-1], "y": store % 3 + random.normal(size=400)})
    model = lw.fit(rows, target="y")
    assert dict(model.terms.select("term", "df").rows()) == {"Store": 7, "rooms": 1}
    assert model.evaluate(rows)["r2"] == pytest.approx(model.metrics["train"]["r2"])
    assert lw.fit(rows, target="y", keep="Store").terms["df"].to_list() == [1, 1]


def test_a_long_table_is_chosen_on_a_sample_and_estimated_whole():
    frame, truth, random = drawn(120_000)
    rows = frame.with_columns(y=truth + 0.012 * frame["idle"] + random.normal(size=120_000))
    model = lw.fit(rows, target="y", shape="curved", batch_rows=25_000)
    b, idle = (model.coefficients.row(at, named=True) for at in (2, 4))
    assert b["std_error"] == pytest.approx((120_000 * 4 / 3) ** -0.5, rel=0.25)
    assert (model.metrics["cv"]["rows"], idle["estimate"]) == (120_000, pytest.approx(0.012, abs=0.007))


def test_a_score_on_noise_is_not_flattered_by_the_choices():
    scores = []
    for seed in range(6):
        values = np.random.default_rng(seed).normal(size=(16, 150))
        rows = pl.DataFrame({f"x{at}": line for at, line in enumerate(values)})
        scores.append(lw.fit(rows, target="x0", shape="curved").metrics["cv"]["r2"])
    assert np.mean(scores) < 0


def test_zeros_that_a_column_sets_apart_do_not_blow_a_prediction_up():
    a, b, noise = np.random.default_rng(2).normal(size=(3, 5_300))
    rows = pl.DataFrame({"a": a, "b": b, "y": np.where(a > 2, np.abs(5 + b + noise), 0)})
    model = lw.fit(rows.head(300), target="y", shape="curved")
    assert model.metrics["cv"]["r2"] > -1
    assert model.predict(rows)["prediction"].max() < 2 * rows["y"].max()


def test_noise_leaves_a_model_of_no_terms():
    a, y = np.random.default_rng(0).normal(size=(2, 300))
    model = lw.analyze(pl.DataFrame({"a": a, "y": y}), target="y", shape="curved").model
    assert (len(model.terms), len(model.shapes)) == (0, 0)
    assert model.predict({"a": [1.0, 2.0]})["prediction"].to_list() == pytest.approx([y.mean()] * 2)


def test_intervals_widen_along_a_column_whose_errors_are_larger():
    def uneven(rows, seed):
        frame, truth, random = drawn(rows, seed)
        return frame.with_columns(y=truth + np.exp(frame["b"].abs() - 2) * random.normal(size=rows))

    model, new = lw.analyze(uneven(4_000, 0), target="y").model, uneven(20_000, 1)
    seen = model.predict(new).with_columns(new["y"], new["b"].abs()).sort("b")
    covered = seen["y"].is_between(seen["lower"], seen["upper"]).to_numpy().reshape(5, -1).mean(axis=1)
    widths = (seen["upper"] - seen["lower"]).to_numpy().reshape(5, -1).mean(axis=1)
    assert covered.min() > 0.89
    assert widths[-1] > 2.5 * widths[0]


def wide(rows, seed):
    """Twenty columns that share a cause, each with a small effect that levels off."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(20, rows)) + random.normal(size=rows)
    y = np.tanh(x).sum(axis=0) / 10 + 0.6 * random.normal(size=rows)
    return pl.DataFrame({f"x{at}": line for at, line in enumerate(x)} | {"y": y})


def test_a_short_wide_table_gets_a_model_that_does_not_follow_its_noise():
    fresh = wide(2_000, 99)
    models = [lw.fit(wide(45, seed), target="y", shape="auto") for seed in range(6)]
    assert sum(model.shape == "curved" for model in models) >= 5
    # The noise alone is 0.6, and least squares would be off by over 0.8.
    assert np.mean([model.evaluate(fresh)["rmse"] for model in models]) < 0.76


def test_counted_copies_are_not_taken_for_evidence():
    fresh, counts = table(2_000, 1), np.random.default_rng(0).integers(1, 50, 300)
    once = lw.fit(table(300), target="y", shape="curved")
    copied = lw.fit(table(300).with_columns(n=counts), target="y", counts="n", shape="curved")
    assert copied.evaluate(fresh)["rmse"] < 1.1 * once.evaluate(fresh)["rmse"]


@pytest.mark.slow
@pytest.mark.parametrize("copied", [0, 60])
def test_copies_among_frequencies_lower_the_evidence_only_as_far_as_they_must(copied):
    (frame, truth, random), (fresh, true, _) = drawn(200), drawn(2_000, 1)
    counts, is_copied = random.integers(5, 50, 200), np.arange(200) < copied
    at = np.repeat(np.arange(200), np.where(is_copied, 1, counts))
    rows = frame[at].with_columns(y=random.random(len(at)) < expit(truth[at]), n=np.where(is_copied, counts, 1)[at])
    rows = rows.group_by(pl.exclude("n"), maintain_order=True).sum()
    model = lw.fit(rows, formula="y ~ a + b + c + idle + g", counts="n", shape="curved", interactions="auto")
    assert np.std(predicted(model, fresh, "probability") - expit(true)) < (0.14 if copied else 0.06)


def test_a_table_of_frequencies_keeps_all_its_evidence():
    random = np.random.default_rng(0)
    x = np.arange(40.0)
    truth = expit(0.3 * np.sin(x / 2))
    yes = random.binomial(5_000, truth)
    rows = pl.DataFrame({"x": np.r_[x, x], "y": np.arange(80) < 40, "n": np.r_[yes, 5_000 - yes]})
    model = lw.fit(rows, formula="y ~ x", counts="n", shape="curved")
    assert predicted(model, rows.head(40), "probability") == pytest.approx(truth, abs=0.025)


def test_the_baseline_is_the_average_training_row_though_gaps_have_less_say():
    rows = table(1_000).with_columns(twin=pl.col("b") + pl.col("idle"), b=pl.when(pl.col("a") < 1).then("b"))
    explained = lw.fit(rows, target="y", drop="idle", shape="curved").explain(rows)
    assert explained["baseline"][0] == pytest.approx(explained["prediction"].mean(), abs=1e-9)
    assert np.abs(explained.select(pl.col("^contribution:.*$").mean()).row(0)).max() < 1e-9


def test_a_column_is_left_out_for_its_own_reason():
    found = lw.analyze(table().with_columns(site=pl.lit("n")), target="y", where="site == 'n'")
    assert "constant" in account(found.to_dict(), "site")["note"]
    assert "Left out idle: too little effect" in str(found.summary())


def test_a_few_rows_that_decide_the_score_are_named(analysis):
    spiked = table().with_columns(pl.col("y") + 12 * pl.int_range(pl.len()).is_in([5, 700, 2_000]))
    found = lw.analyze(spiked, target="y").to_dict()
    assert found["shape"] == "curved"
    (message,) = (each["message"] for each in found["findings"] if each["code"] == "fragile_score")
    assert "700" in message or "701" in message
    assert "fragile_score" not in [each["code"] for each in analysis.to_dict()["findings"]]


def test_the_interaction_that_saves_most_comes_first_though_it_lies_in_a_heavy_tail():
    draw = np.random.default_rng(0)
    sales = np.exp(draw.normal(0, 1.5, 4_000))
    discount, load = draw.uniform(-1, 1, (2, 4_000))
    depot = draw.integers(55, size=4_000)
    # The first product has about twenty times the variance of the second, whose evidence is spread over all rows.
    profit = sales * discount + 2 * draw.normal(size=55)[depot] * load + draw.normal(0, 0.3, 4_000)
    rows = {"sales": sales, "discount": discount, "load": load, "depot": [f"d{at}" for at in depot], "profit": profit}
    model = lw.fit(pl.DataFrame(rows), target="profit", shape="curved", interactions=1)
    assert [term for term in model.terms["term"] if ":" in term] == ["sales:discount"]


def test_that_curves_did_not_converge_is_still_said_when_the_straight_model_gets_robust_errors(monkeypatch):
    def fails(*_):
        raise unconverged()

    monkeypatch.setattr("leastwise.pipeline.shape.fit_additive", fails)
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    result = lw.analyze(pl.DataFrame({"x": x, "twice": 2 * x, "y": x + np.abs(x) * noise}), target="y").to_dict()
    assert result["inference"]["se"] == "hc3"
    codes = [finding["code"] for finding in result["findings"]]
    assert (codes.count("unconverged"), codes.count("aliased")) == (1, 1)


@pytest.mark.parametrize("seed", range(4))
def test_lines_that_fail_wildly_on_one_new_row_are_not_adopted(seed):
    size, near, apart, noise = np.random.default_rng(seed).normal(size=(4, 600))
    # Without the first row, the slopes of `near` and `twin` are huge and cancel. The true R² is 2/3.
    twin = near + 1e-3 * apart + 2 * (np.arange(600) == 0)
    rows = pl.DataFrame({"size": size, "near": near, "twin": twin, "y": size + near + noise})
    assert lw.analyze(rows, target="y").model.metrics["cv"]["r2"] > 0.5
