"""The peers of a curved fit. They choose their own smoothness, so there is no answer to compare."""

import subprocess
import time

_BAM = """
suppressPackageStartupMessages(library(mgcv))
given <- commandArgs(TRUE); rows <- as.integer(given[2]); names <- given[-(1:2)]
table <- setNames(as.data.frame(matrix(readBin(given[1], "double", rows * length(names)), rows)), names)
formula <- reformulate(sprintf("s(%s)", head(names, -1)), "y")
cat(system.time(bam(formula, data = table, discrete = TRUE, nthreads = parallel::detectCores()))[["elapsed"]])
"""


def boosting(table):
    from sklearn.ensemble import HistGradientBoostingRegressor

    x, y = table.arrays
    return lambda: HistGradientBoostingRegressor().fit(x, y) and None


def bam(table):
    """Only the fit is timed, by R itself."""
    names, path = [*table.numbers, "y"], f"{table.stem}.doubles"
    table.polars.select(names).to_numpy().T.tofile(path)

    def run():
        started = time.perf_counter()
        seconds = subprocess.check_output(["Rscript", "-e", _BAM, path, str(table.shape.rows), *names], text=True)
        run.excluded = time.perf_counter() - started - float(seconds)

    return run
