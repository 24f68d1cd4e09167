"""Saved models: those of every released format still open, and damaged ones are refused."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from conftest import close

import leastwise as lw
from leastwise.store import VERSION

FOLDER = Path(__file__).parent / "models"
SAVED = sorted(path for path in FOLDER.glob("v*/*.json") if ".predictions" not in path.name)
saved = pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")


def rows_for(path):
    """The rows that a saved model's predictions were recorded on: its own, or those that the folder shares."""
    return own if (own := path.with_suffix(".csv")).exists() else path.with_name("rows.csv")


def holds(now, then):
    """Whether everything that was saved is still there. Later versions may add keys."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_every_format_version_has_fixtures():
    assert {path.parent.name for path in SAVED} == {f"v{version}" for version in range(1, VERSION + 1)}


@saved
def test_a_released_model_opens_whole_and_predicts_as_it_did(path):
    model = lw.load(path)
    assert holds(model.to_dict(), json.loads(path.read_bytes())["model"]["account"])
    then = json.loads(path.with_suffix(".predictions.json").read_text())
    now = model.explain(rows_for(path)).to_dict(as_series=False)
    assert [note is None for note in now.pop("note")] == [note is None for note in then.pop("note")]
    assert {name: now[name] for name in then} == close(then, 1e-10, 1e-9)
    assert model.to_dict()["target"] in model.summary()


@saved
def test_saving_again_reformatting_and_pickling_change_nothing(path, tmp_path):
    model, rows = lw.load(path), rows_for(path)
    model.save(tmp_path / "again.json")
    pretty = json.dumps(json.loads((tmp_path / "again.json").read_bytes()), indent=2, sort_keys=True)
    (tmp_path / "pretty.json").write_text(pretty)
    for copy in (lw.load(tmp_path / "pretty.json"), pickle.loads(pickle.dumps(model))):
        assert copy.to_dict() == model.to_dict()
        assert copy.predict(rows).equals(model.predict(rows))


def test_any_damage_is_refused_or_harmless(tmp_path):
    source, rng = FOLDER / "v1" / "transformed.json", np.random.default_rng(0)
    text, expected = source.read_bytes(), lw.load(source).to_dict()
    refused = 0
    for at in rng.integers(len(text) - 1, size=150):
        for damaged in (text[:at], text[:at] + bytes([text[at] ^ 1 << rng.integers(8)]) + text[at + 1 :]):
            (tmp_path / "model.json").write_bytes(damaged)
            try:
                assert lw.load(tmp_path / "model.json").to_dict() == expected
            except lw.LeastwiseError as error:
                refused += "model.json" in str(error)
    assert refused > 280


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"format": "leastwise model", "version": VERSION + 1, "model": 1}))
    with pytest.raises(lw.LeastwiseError, match="Upgrade leastwise"):
        lw.load(tmp_path / "model.json")


def test_a_model_cannot_be_changed():
    model = lw.load(SAVED[0])
    with pytest.raises(AttributeError):
        model.fitted = None
    before = model.theta.copy()
    model.theta[:] = 0
    model.to_dict()["metrics"]["train"].clear()
    assert np.array_equal(model.theta, before, equal_nan=True)
    assert model.metrics["train"]
