"""Time absorbed effects beside R's fixest, on panels whose workers move between firms in different ways.

python -m benchmarks.panels [PATTERN] [--rscript PATH]
python -m benchmarks.panels --memory 30000000
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import leastwise as lw

YEARS = 11
TERMS = "x1 + x2 | worker + firm + year"
# The way that workers move, the family, and the least that fixest's time over ours should be.
CASES = [("free", "linear", 1.5), ("free", "poisson", 1.5), ("few", "linear", 20)]
CASES += [(moves, "linear", None) for moves in ("spells", "tree")]
FIXEST = """
library(fixest); setFixest_notes(FALSE)
given <- commandArgs(TRUE); rows <- read.csv(given[1]); setFixest_nthreads(as.integer(given[4]))
fit <- function() get(given[3])(as.formula(given[2]), rows, cluster = ~firm)
times <- c()
while (length(times) < 7 && sum(times) < 6) times <- c(times, system.time(model <- fit())[["elapsed"]])
cat(sprintf("[%.4f, %.15g, %.15g]", min(times), coef(model)[1], se(model)[1]))
"""


def firms_of(moves: str, workers: int, firms: int, draw: np.random.Generator) -> np.ndarray:
    rows = workers * YEARS
    home, chance = draw.integers(firms, size=workers).repeat(YEARS), draw.random(rows)
    anywhere = draw.integers(firms, size=rows)
    if moves == "free":
        return anywhere
    if moves == "few":
        return np.where(chance < 0.05, (home + draw.choice([-1, 1], rows)) % firms, home)
    spell = np.cumsum((chance < 0.03) | (np.arange(rows) % YEARS == 0))
    if moves == "spells":
        sizes = 1 / np.arange(1, firms + 1)
        return draw.choice(firms, spell[-1] + 1, p=sizes / sizes.sum())[spell]
    # Firms are the nodes of a tree, and a move is to a near ancestor.
    return (home + 1 >> np.minimum(draw.geometric(0.6, spell[-1] + 1) - 1, 3)[spell]).clip(1) - 1


def panel(moves: str, workers: int = 100_000, firms: int = 4_400, seed: int = 0) -> pl.DataFrame:
    draw, rows = np.random.default_rng(seed), workers * YEARS
    worker, firm, year = np.arange(rows) // YEARS, firms_of(moves, workers, firms, draw), np.arange(rows) % YEARS
    effects = sum(draw.normal(size=codes.max() + 1)[codes] for codes in (worker, firm, year))
    x1, x2, noise = draw.normal(size=(3, rows))
    x1 += 0.3 * effects
    eta = 0.5 * x1 - 0.25 * x2 + effects
    columns = {"worker": worker, "firm": firm, "year": 2010 + year, "x1": x1, "x2": x2}
    return pl.DataFrame(columns | {"y": eta + noise, "visits": draw.poisson(np.exp(1 + 0.3 * eta))})


def compare(moves: str, family: str, target: float | None, given: argparse.Namespace, folder: Path) -> bool:
    table, linear = panel(moves, seed=given.seed), family == "linear"
    formula, times = f"{'y' if linear else 'visits'} ~ {TERMS}", []
    while len(times) < 7 and sum(times) < 6:
        started = time.perf_counter()
        model = lw.fit(table, formula=formula, family=family, cluster="firm")
        times.append(time.perf_counter() - started)
    table.write_csv(folder / "panel.csv")
    arguments = [folder / "panel.csv", formula, "feols" if linear else "fepois", str(os.cpu_count())]
    (folder / "fit.R").write_text(FIXEST)
    seconds, *theirs = json.loads(subprocess.check_output([given.rscript, folder / "fit.R", *arguments]))
    ours, ratio = model.coefficients.select("estimate", "std_error").row(0), seconds / min(times)
    agree = all(math.isclose(a, b, rel_tol=1e-4) for a, b in zip(ours, theirs))
    verdict = (f"{target}x" + ", missed" * (ratio < target) if target else "") + f" DISAGREES: {theirs}" * (not agree)
    print(f"| {moves}, {family} | {min(times):.3g} s | {seconds:.3g} s | **{ratio:.1f}x** | {verdict} |", flush=True)
    return agree


def memory(moves: str, rows: int, folder: Path) -> None:
    """The command on a long file, which is written in pieces so that this process stays small."""
    path, pieces = folder / "long.csv", math.ceil(rows / 1e6)
    with path.open("wb") as file:
        for piece in range(pieces):
            workers = rows // pieces // YEARS
            table = panel(moves, workers, 50_000, piece).with_columns(pl.col("worker") + piece * workers)
            table.write_csv(file, include_header=not piece, float_precision=4)
    for sets in ("firm + year", "worker + firm + year"):
        command = [sys.executable, "-m", "leastwise", "fit", path, "--formula", f"y ~ x1 + x2 | {sets}", "--json"]
        started = time.perf_counter()
        with subprocess.Popen([*command, "--cluster", "firm"], stdout=subprocess.PIPE) as process:
            used = json.load(process.stdout)["rows"]["train"]
            peak = os.wait4(process.pid, 0)[2].ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        print(f"{moves}, {used:,} rows, {sets}: {time.perf_counter() - started:.1f} s, {peak:,.0f} MB", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.panels", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the cases that match, such as 'free, linear'")
    parser.add_argument("--rscript", default="Rscript", help="an Rscript that has fixest")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--memory", type=int, metavar="ROWS", help="measure the command on a CSV file instead")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.memory:
            memory(given.pattern or "few", given.memory, Path(scratch))
            return 0
        print("| Case | leastwise | fixest | Ratio | Target |\n" + "|---" * 5 + "|")
        chosen = [case for case in CASES if re.search(given.pattern, ", ".join(case[:2]))]
        return 0 if all([compare(*case, given, Path(scratch)) for case in chosen]) else 1


if __name__ == "__main__":
    sys.exit(main())
