"""Counts, amounts, several classes and quantiles through the whole product."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from conftest import close

import leastwise as lw

TABLE = Path(__file__).parent / "reference" / "families.csv"
FEATURES = ["x", "z", "g", "h"]
MODELS = {
    "poisson": {"target": "claims", "exposure": "years"},
    "negative-binomial": {"target": "visits", "family": "negative-binomial", "exposure": "years"},
    "gamma": {"target": "cost", "family": "gamma"},
    "probit": {"target": "bought", "family": "probit"},
    "multinomial": {"target": "choice"},
    "ordinal": {"target": "rating", "family": "ordinal"},
    "quantile": {"target": "wild", "quantile": 0.8},
}
families = pytest.mark.parametrize("family", MODELS)


@pytest.fixture(scope="module")
def table():
    return pl.read_csv(TABLE)


def fit(data, family, **options):
    return lw.fit(data, **{"features": FEATURES} | MODELS[family] | options)


@families
@pytest.mark.parametrize(
    "options",
    [{}, {"weights": "w", "select": True}, {"cluster": "site", "test_size": 0.2}, {"penalty": "lasso", "folds": 3}],
    ids=str,
)
def test_analysis(table, tmp_path, family, options):
    analysis = lw.analyze(table, features=FEATURES, **MODELS[family], **options)
    result, model = analysis.to_dict(), analysis.model
    key = model.fitted.family.explained[0]
    assert result["family"] == family
    assert -0.02 < result["metrics"]["cv"][key] < result["metrics"]["train"][key]
    assert max(result["terms"], key=lambda term: term["importance"])["term"] == "x"
    assert family in analysis.summary(verbose=True)
    analysis.report(tmp_path / "report.html")
    model.save(tmp_path / "model.json")
    assert lw.load(tmp_path / "model.json").explain(table).equals(model.explain(table))
    if "test_size" not in options:
        assert model.evaluate(table)[key] == close(result["metrics"]["train"][key], 1e-9)


@families
def test_gaps_keep_their_rows(table, family):
    gappy = table.with_columns(z=pl.when(pl.int_range(pl.len()) % 7 > 0).then("z"))
    options = MODELS[family]
    model = lw.analyze(gappy.select(*FEATURES, "years", options["target"]), **options, shape="straight").model
    slopes = [each.coefficients.filter(name="x")["estimate"].to_numpy() for each in (model, fit(table, family))]
    assert model.to_dict()["rows"]["train"] == len(table)
    assert np.abs(slopes[0] - slopes[1]).max() < 0.05
