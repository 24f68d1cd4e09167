"""Tail areas and quantiles. Degrees of freedom of None mean the large-sample limit."""

from typing import Any

import numpy as np
from scipy import special


def two_sided(statistic: Any, df: float | None) -> Any:
    """The p-value of a t or z statistic."""
    tail = -np.abs(statistic)
    return 2 * (special.ndtr(tail) if df is None else special.stdtr(df, tail))


def joint(wald: Any, df: Any, residual_df: float | None) -> Any:
    """The p-value of a Wald sum of squares on `df` degrees of freedom: F, or chi-square in the limit."""
    return special.chdtrc(df, wald) if residual_df is None else special.fdtrc(df, residual_df, wald / df)


def critical(level: float, df: float | None) -> float:
    """How many standard errors a two-sided interval reaches."""
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if df is None else special.stdtrit(df, tail))


logistic = special.expit
