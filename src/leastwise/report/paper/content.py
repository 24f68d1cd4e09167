"""What the table holds: a column for each model, coefficients over their errors, then scores and notes."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.language import N_, _, ngettext
from leastwise.model.results import Account, Coefficient, VarianceComponent
from leastwise.names import COMMA, find_columns
from leastwise.options import TableOptions
from leastwise.records import Record
from leastwise.report import formats as show
from leastwise.report.formats import UNDEFINED
from leastwise.report.sentences.vocabulary import named
from leastwise.report.text import printable
from leastwise.terms.design import INTERCEPT
from leastwise.wording import listed

_STARS = (0.05, 0.01, 0.001)
_SCORES = {
    ("train", "r2"): "R²",
    ("train", "adj_r2"): N_("Adjusted R²"),
    ("train", "r2_within"): N_("Within R²"),
    ("train", "mcfadden_r2"): N_("McFadden's R²"),
    ("train", "deviance_r2"): N_("Deviance R²"),
    ("train", "pseudo_r2"): N_("Pseudo-R²"),
    ("train", "auc"): "AUC",
    ("train", "sigma"): N_("Residual std. error"),
    ("train", "theta"): "Theta",
    ("train", "power"): N_("Variance power"),
    ("train", "log_likelihood"): N_("Log likelihood"),
    ("train", "aic"): "AIC",
    ("train", "bic"): "BIC",
    ("cv", "r2"): N_("R², cross-validated"),
    ("cv", "auc"): N_("AUC, cross-validated"),
    ("test", "r2"): N_("R², test rows"),
    ("test", "auc"): N_("AUC, test rows"),
}
_RATIOS = {
    "logit": N_("odds ratios"),
    "cumulative logit": N_("odds ratios"),
    "softmax": N_("odds ratios"),
    "log": N_("ratios"),
}
_TOTALS = ("log_likelihood", "aic", "bic")


class Figure(NamedTuple):
    """A number as it is shown: to `decimals` places, or with an exponent where that is None."""

    value: float
    decimals: int | None
    before: str = ""
    after: str = ""

    @property
    def digits(self) -> str:
        return f"{self.value:.2e}" if self.decimals is None else f"{self.value:z.{self.decimals}f}"

    def __str__(self) -> str:
        return f"{self.before}{self.digits}{self.after}"


Cell = str | Figure
Row = list[Cell]


class Content(Record, frozen=True):
    """Every row begins with its name. All text is printable, and means nothing but itself."""

    title: str
    head: Row
    estimates: list[Row]
    scores: list[Row]
    notes: list[str]

    @property
    def rows(self) -> list[Row]:
        return [self.head, *self.estimates, *self.scores]


def content_of(
    models: Sequence[Account], options: TableOptions, references: Sequence[Mapping[str, str]] = ()
) -> Content:
    """A term in `omit` gets one line that says which models have it.

    `references` has, for each model, the name of each category's reference level by its term.
    """
    names = options.names or [f"({number})" for number in range(1, len(models) + 1)]
    if len(names) == 1 < len(models):
        names = [name.strip() for name in re.split(COMMA, names[0])]
    if len(names) != len(models):
        raise LeastwiseError(
            _(
                "There are {names} for {models}.",
                names=ngettext("{count} name", "{count} names", len(names)),
                models=ngettext("{count} model", "{count} models", len(models)),
            ),
            _("Give one each."),
        )
    omit = find_columns(options.omit, dict.fromkeys(each.term for model in models for each in model.coefficients))
    found = [{each.label: each for each in model.coefficients if each.term not in omit} for model in models]
    ratios = [_ratios(model) if options.ratios else None for model in models]
    if options.ratios and not any(ratios):
        raise LeastwiseError(_("None of these models has odds or rate ratios."), _("Leave out --ratios."))
    options = replace(options, intervals=options.intervals or options.ratios)
    estimates = _estimates(found, ratios, references or [{}] * len(models), options)
    held = [{each.term for each in model.coefficients} | set(model.absorbed) for model in models]
    sets = dict.fromkeys([*omit, *(name for model in models for name in model.absorbed)])
    scores: list[Row] = [
        [_label(term, options), *(_("Yes") if term in own else _("No") for own in held)] for term in sets
    ]
    scores += _variances(models, options)
    scores += [
        [_("Target"), *(_label(_target(model), options) for model in models)],
        [_("Family"), *(named(model.family) for model in models)],
        [_("Standard errors"), *map(_errors, models)],
        [_("Rows"), *(Figure(model.rows.train, 0) for model in models)],
    ]
    if options.ratios:
        scores.insert(-2, [_("Estimates"), *(_(kind or N_("coefficients")) for kind in ratios)])
    for (part, key), name in _SCORES.items():
        values = [(model.metrics.get(part) or {}).get(key) for model in models]
        if any(value is not None for value in values):
            scores.append([_(name), *(_score(value, 1 if key in _TOTALS else options.digits) for value in values)])
    levels = listed(dict.fromkeys(show.coverage(model.inference.level) for model in models))
    note = (
        _("{levels} confidence intervals are in brackets.", levels=levels)
        if options.intervals
        else _("Standard errors are in parentheses.")
    )
    notes = [note] * any(model.inference.se for model in models)
    notes += [", ".join(f"{'*' * n} p < {p}" for n, p in enumerate(_STARS, 1)) + "."] * bool(options.stars and notes)
    notes += _cautions(names, models, found)
    [head] = _printable([["", *names]])
    return Content(
        printable(options.title), head, _printable(estimates), _printable(scores), list(map(printable, notes))
    )


def _estimates(
    found: list[dict[str, Coefficient]],
    ratios: list[str | None],
    references: Sequence[Mapping[str, str]],
    options: TableOptions,
) -> list[Row]:
    """The rows of each coefficient that any model has, after those of its term's reference levels."""
    term_of = {name: each.term for own in found for name, each in own.items()}
    # A level that is one model's reference may have a coefficient, and so a row, in another.
    names: dict[str, None] = {}
    for name, term in term_of.items():
        names |= dict.fromkeys([*(own[term] for own in references if term in own and own[term] not in term_of), name])
    rows: list[Row] = []
    for name in names:
        top, *below = zip(*(_lines(own.get(name), options, is_ratio=bool(kind)) for own, kind in zip(found, ratios)))
        rows.append([_label(name, options), *(cell or _reference(name, own) for cell, own in zip(top, references))])
        rows += [["", *line] for line in below if any(line)]
    return rows


def _label(name: str, options: TableOptions) -> str:
    return options.labels.get(name, name)


def _ratios(account: Account) -> str | None:
    """What the exponentials of the coefficients are, if they mean anything."""
    if account.family in ("poisson", "negative-binomial"):
        return N_("rate ratios")
    # A curved model of a number gives its coefficients in the target's units, whatever its link.
    is_in_units = account.shape == "curved" and account.family == "linear" and "(" not in _target(account)
    return None if is_in_units else _RATIOS.get(account.link)


def _reference(name: str, references: Mapping[str, str]) -> Cell:
    return _("reference") if name in references.values() else ""


def _lines(coefficient: Coefficient | None, options: TableOptions, *, is_ratio: bool) -> tuple[Cell, Cell, Cell]:
    """The estimate, its error or interval, and its p-value.

    There are more places where the usual ones would leave the error under two digits.
    """
    if coefficient is None or coefficient.estimate is None:
        return "" if coefficient is None else UNDEFINED, "", ""
    figures = np.array([coefficient.estimate, coefficient.ci_low, coefficient.ci_high], float)
    with np.errstate(over="ignore"):
        value, low, high = (np.exp(figures) if is_ratio else figures).tolist()
    error = coefficient.std_error
    p = coefficient.p_value
    size = (error or value) * (value if is_ratio and error else 1)
    places = _places(size, options.digits) if abs(value) < 1e12 else None
    marks = "*" * sum(options.stars and p is not None and p < limit for limit in _STARS)
    doubt: Cell = "" if error is None else Figure(error, places, "(", ")")
    if options.intervals:
        ends = (Figure(end, places if abs(end) < 1e12 else None) for end in (low, high))
        doubt = "" if math.isnan(low) else "[{}, {}]".format(*ends)
    exact: Cell = ""
    if options.p_values and p is not None:
        exact = Figure(p, 3 if p >= 0.001 else None, "p = ") if p else "p < 1e-300"
    return Figure(value, places, "", marks), doubt, exact


def _variances(models: Sequence[Account], options: TableOptions) -> list[Row]:
    """The variance components, with the intraclass correlations and the numbers of groups."""
    found = [dict(pair for each in model.variances for pair in _component(each, options)) for model in models]
    keys = sorted(dict.fromkeys(key for own in found for key in own), key=lambda key: key[0])
    return [[key[1], *(own.get(key, "") for own in found)] for key in keys]


def _component(each: VarianceComponent, options: TableOptions) -> Iterable[tuple[tuple[int, str], Cell]]:
    """Each figure after its row's rank and name. The residual has no term."""
    group = _label(each.group, options)
    name = group
    if each.term is None:
        name = options.labels.get(each.group, _("Residual"))
    elif each.term != INTERCEPT:
        name = _("{term} by {group}", term=_label(each.term, options), group=group)
    yield (each.term is None, _("SD: {name}", name=name)), Figure(each.std_dev, _places(each.std_dev, options.digits))
    if each.correlation is not None:
        yield (2, _("Correlation: {name}", name=name)), Figure(each.correlation, options.digits)
    if each.levels is not None:
        yield (4, _("Groups: {group}", group=group)), Figure(each.levels, 0)
        if each.share is not None:
            yield (3, _("ICC: {group}", group=group)), Figure(each.share, options.digits)


def _places(value: float, digits: int) -> int | None:
    needed = 1 - math.floor(math.log10(abs(value))) if value else 0
    return max(digits, needed) if needed <= max(digits, 8) and abs(value) < 1e12 else None


def _score(value: object, digits: int) -> Cell:
    return Figure(value, digits if abs(value) < 1e12 else None) if isinstance(value, int | float) else ""


def _target(account: Account) -> str:
    written = account.formula.partition(" ~ ")[0].replace("`", "")
    return written if account.positive in (None, 1) else f"{written} = {account.positive}"


def _errors(account: Account) -> str:
    inference = account.inference
    if inference.se == "cluster":
        counts = " x ".join(f"{count:,}" for count in inference.clustered.values() or [inference.clusters])
        return _("{counts} clusters", counts=counts)
    return (
        _("none") if inference.se is None else inference.se.upper() if inference.se[0] == "h" else named(inference.se)
    )


def _cautions(names: Sequence[str], models: Sequence[Account], found: list[dict[str, Coefficient]]) -> list[str]:
    """What a reader would otherwise take wrongly, with the models that it holds for."""
    said: dict[str, list[str]] = {}
    for name, account, own in zip(names, models, found):
        inference = account.inference
        penalty = account.penalty
        train = account.metrics.get("train") or {}
        cautions = {
            _("R² is in the target's own units, not on the log scale"): "r2_target" in train
            and train.get("scale") != "log",
            _("{mark} marks what the data cannot estimate", mark=UNDEFINED): any(
                each.estimate is None for each in own.values()
            ),
            _("Terms were selected on the same rows, so p-values are too small"): inference.after_selection,
            _("Only rows with {condition}", condition=account.where): account.where,
            _("Curved, so the coefficients are average slopes and differences, shrunk"): account.shape == "curved",
            _("Fitted with Firth's penalty"): inference.method == "firth",
            _("Shrunk by a {kind} penalty, and so without errors", kind=penalty and named(penalty.kind)): penalty,
        }
        for caution in filter(cautions.get, cautions):
            said.setdefault(caution, []).append(name)
    if len(names) == 1:
        return [_("{sentence}.", sentence=caution) for caution in said]
    return [_("{name}: {text}.", name=caution, text=listed(some)) for caution, some in said.items()]


def _printable(rows: Iterable[Sequence[Cell]]) -> list[Row]:
    return [[printable(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
