"""Simulations of the curved model's automatic choices: python -m benchmarks.choices"""

import numpy as np
import polars as pl
from scipy.special import expit

import leastwise as lw

COLUMNS = 16


def table(rows: int, seed: int, bend: float, two_valued: bool) -> pl.DataFrame:
    """Four columns matter, and the other twelve are noise."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(COLUMNS, rows))
    eta = (x[0] + x[1] / 2 + x[2] / 4) + bend * (np.sin(2 * x[3]) + x[0] * x[1] / 2)
    y = random.random(rows) < expit(eta) if two_valued else 20 + eta + 1.5 * random.normal(size=rows)
    return pl.DataFrame({f"x{at}": line for at, line in enumerate(x)} | {"y": y})


def flattery(rows: int, two_valued: bool, runs: int) -> str:
    """The cross-validated score less that on fresh rows, each beyond the straight model's, which cancels the luck."""
    key, gaps, dropped = "auc" if two_valued else "r2", [], []
    for seed in range(runs):
        analysis = lw.analyze(table(rows, seed, 1.0, two_valued), target="y", shape="curved")
        fresh = table(20_000, 1_000 + seed, 1.0, two_valued)
        curved, straight = (m.metrics["cv"][key] - m.evaluate(fresh)[key] for m in (analysis.model, analysis.straight))
        gaps.append(curved - straight)
        dropped += [f"x{at}" not in analysis.model.terms["term"] for at in range(4, COLUMNS)]
    return f"{np.mean(gaps):+.4f} ± {np.std(gaps) / runs**0.5:.4f}; {np.mean(dropped):.0%} of noise dropped"


def adopted(rows: int, two_valued: bool, runs: int) -> str:
    models = (lw.fit(table(rows, seed, 0.0, two_valued), target="y", shape="auto") for seed in range(runs))
    return f"{sum(model.shape == 'curved' for model in models)} of {runs}"


if __name__ == "__main__":
    for two_valued in (False, True):
        # The longest tables are just past the length up to which every fold repeats the choices.
        longest = 7_000 if two_valued else 3_500
        for rows in (100, 500, longest):
            print(
                f"{rows:,} rows, two-valued {two_valued}: a straight truth is curved in", adopted(rows, two_valued, 20)
            )
        for rows in (500, longest):
            print(f"{rows:,} rows, two-valued {two_valued}: cv less fresh", flattery(rows, two_valued, 20), flush=True)
