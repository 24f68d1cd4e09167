"""The frozen records that a fit and an analysis consist of. Undefined figures are None."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import msgspec
import numpy as np

from leastwise.clean.recipe import Recipe
from leastwise.design.terms import Design
from leastwise.records import Record

Severity = Literal["high", "medium", "low"]
# Figures by name, for each of `train`, `test` and `cv`. A part that was not scored is None.
Scores = dict[str, Any]
Metrics = dict[str, Scores | None]


class RowCounts(Record, frozen=True):
    """`read` is `used` plus all of `dropped`. `skipped` counts titles, blank lines and footers, which are no rows."""

    read: int
    used: int
    train: int
    test: int
    dropped: dict[str, int]
    skipped: dict[str, int]


class ColumnAccount(Record, frozen=True):
    """What became of one input column. The note names the option that undoes a decision."""

    column: str
    kind: str
    used: bool
    note: str


class Coefficient(Record, frozen=True):
    """`note` gives the reason for whatever is None."""

    name: str
    term: str
    estimate: float | None
    std_error: float | None
    statistic: float | None
    p_value: float | None
    ci_low: float | None
    ci_high: float | None
    standardized: float | None
    note: str | None


class TermTest(Record, frozen=True):
    """A Type II test: F for a linear model, Wald's chi-square for a logistic one."""

    term: str
    df: int
    statistic: float | None
    p_value: float | None
    vif: float | None


class Finding(Record, frozen=True):
    """`value` is the number behind the verdict, and `rows` are places in the user's file."""

    code: str
    severity: Severity
    columns: list[str]
    message: str
    remedy: str
    value: float | None = None
    rows: list[int] = msgspec.field(default_factory=list)


def by_severity(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))


class Removal(Record, frozen=True):
    """A term that selection dropped. `reason` is `vif`, `p_value`, `aic`, `bic` or `aliased`."""

    term: str
    reason: str
    value: float | None


class Candidate(Record, frozen=True):
    metrics: Metrics
    coefficients: list[Coefficient]


class Selection(Record, frozen=True):
    steps: list[Removal]
    kept: list[str]
    full: Candidate
    simplified: Candidate


class Penalty(Record, frozen=True):
    kind: str
    strength: float
    l1_ratio: float
    chosen_by: Literal["user", "cross-validation"]


class Inference(Record, frozen=True):
    """How errors, tests and intervals were made. `df` is None where they use the normal distribution."""

    method: Literal["least squares", "maximum likelihood", "firth", "penalized"]
    se: Literal["classical", "hc0", "hc1", "hc2", "hc3", "cluster"] | None
    level: float
    df: float | None
    clusters: int | None
    after_selection: bool
    precision: Literal["double", "extended"]
    exact_fit: bool


class Account(Record, frozen=True):
    """All that `Model.to_dict` shows. `notes` are sentences that a reader needs beside the figures."""

    target: str
    family: Literal["linear", "logistic"]
    positive: str | int | float | bool | None
    formula: str
    source: dict[str, str]
    rows: RowCounts
    columns: list[ColumnAccount]
    coefficients: list[Coefficient]
    terms: list[TermTest]
    metrics: Metrics
    findings: list[Finding]
    selection: Selection | None
    inference: Inference
    penalty: Penalty | None
    notes: list[str]


@dataclass(frozen=True)
class Estimates:
    """What prediction needs, for model columns less their `shift`. Column 0 is the intercept's.

    The linear predictor is (x - shift) @ beta and its variance |(x - shift) @ factor|², with `factor` upper
    triangular, or None for a penalized fit. `means` is the average training row, shifted. `smearing` is Duan's factor.
    |(x - shift) @ tripwire| is above 1 for a row that breaks a relation between aliased columns.
    """

    shift: np.ndarray
    beta: np.ndarray
    means: np.ndarray
    factor: np.ndarray | None
    sigma: float | None
    smearing: float
    threshold: float
    tripwire: np.ndarray | None


@dataclass(frozen=True)
class Fitted:
    """A whole model, without rows."""

    recipe: Recipe
    design: Design
    estimates: Estimates
    account: Account


class Correlation(Record, frozen=True):
    a: str
    b: str
    r: float | None
    p_value: float | None


class Effect(Record, frozen=True):
    """One sentence about a term. A category has one for each level; curves and interactions have no single figure.

    `estimate` and its interval are for `step`, in `unit`: the target's own, percent for a logged target, or
    percentage points (an average marginal effect) for a two-valued one.
    """

    term: str
    kind: Literal["slope", "level", "curve", "interaction"]
    message: str
    level: str | None = None
    step: str | None = None
    unit: Literal["target", "percent", "points"] = "target"
    estimate: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    odds_ratio: float | None = None
    odds_low: float | None = None
    odds_high: float | None = None


class Suggestion(Record, frozen=True):
    message: str
    formula: str
    cv: Scores


class RobustComparison(Record, frozen=True):
    """A coefficient's classical and HC3 errors, and whether they disagree at `--alpha`."""

    name: str
    std_error: float | None
    hc3_std_error: float | None
    p_value: float | None
    hc3_p_value: float | None
    changes: bool


@dataclass(frozen=True)
class Points:
    """A bounded sample of training rows with the most extreme rows added, which `extreme` marks.

    `actual` and `predicted` are in the target's own units (0/1 and a probability for a logistic model); `fitted` and
    `residual` are on the model's scale. `standardized` residuals allow for weight and leverage. `labels` are places
    in the user's file. `inputs` holds the cleaned values of the columns that the model uses (codes for a category),
    and `contributions` each term's part of `fitted`.
    """

    labels: list[str]
    extreme: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray
    fitted: np.ndarray
    residual: np.ndarray
    standardized: np.ndarray
    leverage: np.ndarray | None
    cooks: np.ndarray | None
    inputs: dict[str, np.ndarray]
    contributions: dict[str, np.ndarray]


@dataclass(frozen=True)
class Ranking:
    """Rows of each class by rising score, in at most 1,000 groups, from the `part` (cv, test or train) named.

    A group holds the scores from its `lower` bound up to the next one's; `mean` is their average.
    """

    part: str
    lower: np.ndarray
    mean: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray


@dataclass(frozen=True)
class Analyzed:
    """A model and all that `analyze` adds. The model's account already holds all findings, worst first.

    `importance` is by term, largest first. `diagnostics` holds the checks' statistics whether or not they gave a
    finding. `histogram` is the bin edges and counts of all training residuals. `command` reproduces the analysis.
    """

    fitted: Fitted
    importance: dict[str, float]
    importance_measure: str
    correlations: list[Correlation]
    effects: list[Effect]
    suggestions: list[Suggestion]
    diagnostics: dict[str, Any]
    robust: list[RobustComparison]
    points: Points
    histogram: tuple[np.ndarray, np.ndarray]
    ranking: Ranking | None
    command: str
    notes: list[str] = field(default_factory=list)
