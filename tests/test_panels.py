"""Absorbed effects, two-way clusters and HAC errors, against fixest, sandwich and plain regressions on dummies."""

import json
from pathlib import Path

import polars as pl
import pytest

import leastwise as lw

REFERENCE = Path(__file__).parent / "reference"
ANSWERS = json.loads((REFERENCE / "panels.json").read_text())
PANEL = pl.read_csv(REFERENCE / "panel.csv")


def named(case):
    return " ".join(map(str, case["options"].values()))


@pytest.mark.parametrize("case", ANSWERS["panel"], ids=named)
def test_agrees_with_fixest(case):
    model = lw.fit(REFERENCE / "panel.csv", **case["options"])
    # fixest takes a Poisson model's errors from the weights of its last step but one.
    close = 1e-6 if "family" in case["options"] else 1e-9
    assert model.to_dict()["rows"]["train"] == case["rows"]
    for key, tolerance in (("estimate", 1e-9), ("std_error", close), ("p_value", 100 * close)):
        assert model.coefficients[key].to_list() == pytest.approx(case[key], rel=tolerance), key
    assert {key: model.metrics["train"][key] for key in case["train"]} == pytest.approx(case["train"], rel=1e-9)
    if "log(z) ~" not in case["options"]["formula"]:
        assert model.predict(PANEL)["prediction"][case["at"]].to_list() == pytest.approx(case["fitted"], rel=1e-7)


@pytest.mark.parametrize("case", ANSWERS["series"], ids=named)
def test_agrees_with_sandwich(case):
    model = lw.fit(REFERENCE / "series.csv", **case["options"])
    assert model.to_dict()["rows"]["train"] == case["rows"]
    for key in ("estimate", "std_error"):
        assert model.coefficients[key].to_list() == pytest.approx(case[key], rel=1e-7), key
