"""`monitor` is quiet on rows like those of training, and names what changed, ranked by its effect on predictions."""

import json
from functools import cache

import drift
import numpy as np
import polars as pl
import pytest
from models import make

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("error")


def rows(count, seed=1):
    return drift.population(count, np.random.default_rng(seed))


@cache
def fitted(kind="linear"):
    return lw.fit(rows(5_000, 0), **drift.MODELS[kind])


def found(result):
    return {(finding.code, *finding.columns): finding.severity for finding in result.findings}


def column(result, name):
    return result.columns.row(by_predicate=pl.col("column") == name, named=True)


@pytest.mark.parametrize("kind", make.MODELS)
def test_every_kind_of_model_is_quiet_on_its_own_rows_and_sees_a_new_unit(kind, tmp_path):
    table = make.houses()
    make.fitted(kind, table).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    assert not model.monitor(table).findings
    name = "area" if "area" in model.monitor(table).columns["column"] else "age"
    result = model.monitor(table.with_columns(pl.col(name).cast(pl.String).str.replace(r"^(\d+)", "${1}00")))
    assert ("changed_unit", name) in found(result)
    assert name in result.summary()
    json.dumps(result.to_dict(), allow_nan=False)
