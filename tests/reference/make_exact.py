"""Write ill-conditioned tables and their least squares answers, worked to 300 digits by mpmath, beside this script.

    python tests/reference/make_exact.py

Every cell is a short decimal, and the answers are those of the decimals as written, as NIST's are.
"""

import json
from pathlib import Path

import mpmath as mp
import numpy as np

mp.mp.dps = 300
RANDOM = np.random.default_rng(1)


def decimals(values, places):
    return [f"{value:.{places}f}" for value in values]


def problem(name, formula, line, **columns):
    """`line` gives a row of the model matrix from the row's cells."""
    rows = [dict(zip(columns, map(mp.mpf, cells))) for cells in zip(*columns.values())]
    x, y = mp.matrix([line(**row) for row in rows]), mp.matrix([row["y"] for row in rows])
    w = mp.diag([row.get("w", 1) for row in rows])
    bread = (x.T * w * x) ** -1
    estimate = bread * x.T * w * y
    residual = y - x * estimate
    variance = (residual.T * w * residual)[0] / (x.rows - x.cols)
    pulls = bread * x.T * w * mp.diag(list(residual))
    answers = {
        "estimate": list(estimate),
        "classical": [mp.sqrt(variance * bread[j, j]) for j in range(x.cols)],
        "hc0": [mp.norm(pulls[j, :]) for j in range(x.cols)],
        "sigma": [mp.sqrt(variance)],
    }
    options = {"formula": formula} | ({"weights": "w"} if "w" in columns else {})
    digits = {key: [mp.nstr(value, 20) for value in values] for key, values in answers.items()}
    return {"name": name, "options": options, "columns": columns, **digits}


def problems():
    noise, a, b, c = RANDOM.normal(size=(4, 40))
    x = np.round(RANDOM.uniform(3, 9, 40) * 64) / 64
    yield problem(
        "ninth degree", "y ~ poly(x, 9)", lambda x, **_: [x**k for k in range(10)],
        x=decimals(x, 6), y=decimals(np.sin(x) + noise / 50, 4),
    )  # fmt: skip
    year = np.arange(1985, 2025)
    yield problem(
        "powers of a year", "y ~ poly(year, 4)", lambda year, **_: [year**k for k in range(5)],
        year=decimals(year, 0), y=decimals(100 * np.exp((year - 1985) / 25) + noise, 2),
    )  # fmt: skip
    yield problem(
        "far from zero", "y ~ t * a", lambda t, a, **_: [1, t, a, t * a],
        t=decimals(1.7e12 + np.round(500 * b), 0), a=decimals(np.round(20 * a), 0), y=decimals(a + b + noise, 3),
    )  # fmt: skip
    big = np.round(1e9 * a)
    yield problem(
        "near twins", "y ~ a + b + c", lambda a, b, c, **_: [1, a, b, c],
        a=decimals(big, 0), b=decimals(big + np.round(3 * b), 0), c=decimals(c, 3), y=decimals(a + b + c + noise, 3),
    )  # fmt: skip
    yield problem(
        "unlike units", "y ~ a + b", lambda a, b, **_: [1, a, b],
        a=[f"{value:.4f}e-40" for value in a], b=[f"{value:.4f}e40" for value in a + b / 3],
        y=decimals(a + b + noise, 3),
    )  # fmt: skip
    yield problem(
        "nearly exact", "y ~ a + b", lambda a, b, **_: [1, a, b],
        a=decimals(big, 0), b=decimals(np.round(1e6 * b), 0),
        y=decimals(3 * big - 7 * np.round(1e6 * b) + np.round(2 * noise), 0),
    )  # fmt: skip
    yield problem(
        "stiff weights", "y ~ poly(x, 3)", lambda x, **_: [x**k for k in range(4)],
        x=decimals(x, 6), w=[str(2 ** (40 * (row < 2))) for row in range(40)], y=decimals(x + noise, 3),
    )  # fmt: skip


if __name__ == "__main__":
    lines = ",\n".join(json.dumps(each, separators=(",", ":")) for each in problems())
    Path(__file__).with_name("exact.json").write_text(f"[\n{lines}\n]\n")
