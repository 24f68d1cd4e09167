"""NIST's Statistical Reference Datasets for linear least squares, with default settings."""

import json
from fractions import Fraction

import polars as pl
import pytest

import leastwise as lw

PROBLEMS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{n}" for n in range(1, 6))]


def problem(shared, name):
    """The problem's file, its formula and its certified values."""
    certified = json.loads((shared / "nist" / "certified.json").read_text())[name]
    right = f"poly(x, {certified['degree']})" if certified["degree"] else "x1 + x2 + x3 + x4 + x5 + x6"
    return shared / "nist" / f"{name}.csv", f"y ~ {int(certified['intercept'])} + {right}", certified


def worst_error(values, certified):
    """The largest relative error, or the absolute one where the certified value is 0."""
    assert None not in values
    pairs = zip(map(Fraction, values), map(Fraction, certified), strict=True)
    return float(max(abs(value - exact) / (abs(exact) or 1) for value, exact in pairs))


@pytest.mark.parametrize("name", PROBLEMS)
def test_thirteen_digits(door, shared, name):
    path, formula, certified = problem(shared, name)
    result = door("fit", path, formula=formula)
    assert worst_error([row["estimate"] for row in result["coefficients"]], certified["coef"]) <= 1e-13
    assert worst_error([row["std_error"] for row in result["coefficients"]], certified["std_error"]) <= 1e-13
    train = result["metrics"]["train"]
    assert worst_error([train["sigma"], train["r2"]], [certified["residual_sd"], certified["r_squared"]]) <= 1e-13
    assert result["inference"]["exact_fit"] == (name in ("Wampler1", "Wampler2"))


@pytest.mark.parametrize("name", ["Longley", "Filip"])
def test_ten_digits_at_a_million_rows(shared, name):
    path, formula, certified = problem(shared, name)
    table = pl.read_csv(path)
    repeats = -(-1_000_000 // table.height)
    repeated = table.select(pl.all().gather(pl.int_range(repeats * table.height) % table.height))
    assert worst_error(lw.fit(repeated, formula=formula).theta.tolist(), certified["coef"]) <= 1e-10
