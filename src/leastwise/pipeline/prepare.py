"""From a surveyed table to the rows that train, the recipe and the design."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from leastwise import limits
from leastwise.clean import choice
from leastwise.clean.batch import Batch, Numbers
from leastwise.clean.filter import RowFilter, RowPlan, numbers, split
from leastwise.clean.levels import MISSING_WORDS, LevelIndex
from leastwise.clean.profile import LevelProfile, NumberProfile, Profile, profile
from leastwise.clean.reading import Reading, settle
from leastwise.clean.recipe import CategoryRule, Recipe, Rows, Rule, TargetRule
from leastwise.core.scores import Spread
from leastwise.design.encoder import Encoder
from leastwise.design.splines import choose_knots
from leastwise.design.terms import Design, build_terms, rule_names
from leastwise.design.values import learners
from leastwise.errors import LeastwiseError
from leastwise.formula.spelling import columns_of, label
from leastwise.formula.tree import Call, Expression, Product
from leastwise.pipeline.ledger import Ledger
from leastwise.pipeline.passes import Data
from leastwise.pipeline.request import Request
from leastwise.pipeline.runner import Runner
from leastwise.pipeline.survey import Survey
from leastwise.results import RowCounts
from leastwise.wording import argument, counted, listed, number, quoted

KNOT_ROWS = 100_000
# A rule's name, and the column and reading that it is made from.
Sources = dict[str, tuple[str, Reading]]


@dataclass
class Prepared:
    """`log_weights` is the sum of the logs of the training rows' precisions, and `lowest` their least target."""

    request: Request
    data: Data
    recipe: Recipe
    design: Design
    rows: RowCounts
    ledger: Ledger
    clusters: int | None
    log_weights: float
    lowest: float

    @property
    def logistic(self) -> bool:
        return self.recipe.target.classes is not None and self.request.options.family != "linear"


def prepare(runner: Runner, survey: Survey, request: Request) -> Prepared:
    options, ledger = request.options, Ledger(survey, request)
    target = _target(survey, request)
    products = _worthwhile(survey, request, ledger)
    sources = _sources(products, survey)
    data, counts = _split(runner, survey, request, target, [column for column, _ in sources.values()])
    profiles, log_weights = _training_profiles(data, survey, request, target, sources)

    rules = _rules(sources, profiles, survey, request, ledger)
    products = [term for term in products if all(name in rules for v in term for name in rule_names(v))]
    if not products and (request.automatic or not request.formula.intercept):
        raise LeastwiseError(f"No column is left to explain {quoted(request.target)}.", ledger.reasons())
    weights, repeats = ((name, survey.readings[name]) if name else None for name in (options.weights, options.counts))
    recipe = Recipe(target, rules, weights, repeats)
    terms = build_terms(products, request.formula.intercept, rules)
    design = Design(request.formula.target, terms, request.formula.intercept, {})

    clusters = None
    if options.cluster:
        labels = _cluster_labels(options.cluster, profiles["", "cluster"], data, recipe)
        cluster = (options.cluster, _as_levels(survey.readings[options.cluster]), LevelIndex(labels))
        data = Data(runner, RowPlan(data.plan.filter, data.plan.shares, cluster), data.train, data.test, data.seed)
        clusters = len(labels)
    outcome = profiles["", "target"]
    assert isinstance(outcome, NumberProfile)
    _require_variation(request.target, target, outcome)
    return Prepared(
        request, data, recipe, _learn(data, design, recipe), counts, ledger, clusters, log_weights, outcome.low
    )


def _target(survey: Survey, request: Request) -> TargetRule:
    name, options = request.target, request.options
    if name in survey.verdicts and (doubt := survey.verdicts[name].doubt) and survey.readings[name].kind == "number":
        raise doubt
    boolean = survey.table.head[name].dtype == pl.Boolean
    reading = survey.readings[name]
    rule = choice.target_rule(name, reading, survey.profiles[name], options.family, options.positive, boolean)
    if isinstance(request.formula.target, Call):
        if reading.kind == "category" or options.positive or options.family == "logistic":
            raise LeastwiseError(f"{label(request.formula.target)} needs a number target.", "Use the column as it is.")
        return TargetRule(name, reading)
    return rule


def _worthwhile(survey: Survey, request: Request, ledger: Ledger) -> list[Product]:
    """The terms that remain without the columns that cannot be read, or that automatic choice leaves out unseen."""
    head = survey.table.head
    for name in request.predictors:
        verdict, reading, whole = survey.verdicts.get(name), survey.readings[name], survey.profiles[name]
        if verdict and verdict.doubt and reading.kind in ("number", "date"):
            if name not in request.chosen or reading.kind == "number":
                raise verdict.doubt
            ledger.leave_out(name, "its dates could be day-first or month-first", "--date-format")
            ledger.find(
                "ambiguous_dates", "medium", [name], f"{verdict.doubt.problem} It is left out.", verdict.doubt.hint
            )
        elif name in request.chosen and (reason := choice.reason_to_leave_out(whole)):
            ledger.leave_out(name, reason, "--keep" if whole.present else None)
    left = [name for name in request.predictors if name not in ledger.left_out]
    for name in left if len(left) > 1 else ():
        reading, whole = survey.readings[name], survey.profiles[name]
        if name in request.chosen and reading.kind == "number" and isinstance(whole, NumberProfile):
            first = name == request.names[0]
            if choice.is_identifier(name, first, whole, head[name], reading):
                ledger.leave_out(name, "it is an identifier or a row index", kind="identifier")
    terms = request.formula.terms
    return [term for term in terms if not any(c in ledger.left_out for v in term for c in columns_of(v))]


def _as_levels(reading: Reading) -> Reading:
    return (
        reading
        if reading.kind == "category"
        else replace(reading, kind="category", marks=reading.marks + MISSING_WORDS)
    )


def _sources(products: list[Product], survey: Survey) -> Sources:
    sources = {}
    for variable in dict.fromkeys(variable for term in products for variable in term):
        for name, column in zip(rule_names(variable), columns_of(variable)):
            sources[name] = column, survey.readings[column] if name == column else _as_levels(survey.readings[column])
    return sources


def _split(
    runner: Runner, survey: Survey, request: Request, target: TargetRule, used: list[str]
) -> tuple[Data, RowCounts]:
    options = request.options
    needed = [*([] if request.fills else used), *request.roles.values()]
    required = {name: survey.readings[name] for name in needed if survey.profiles[name].missing}
    weighing = tuple(filter(None, (options.weights, options.counts)))
    rule = RowFilter(target, required, weighing, options.missing == "error")
    usable, dropped = survey.sizes, {}
    if (
        required
        or weighing
        or survey.profiles[target.column].missing
        or target.reading != survey.readings[target.column]
    ):
        usable, dropped = runner.run("counting rows", partial(_count, rule))
    shares = split(usable, options.train_rows, options.test_size, options.seed)
    read, used_rows, train = sum(survey.sizes.values()), sum(usable.values()), sum(s.train for s in shares.values())
    if not train:
        reasons = listed(f"{count:,} for {reason}" for reason, count in dropped.items())
        raise LeastwiseError(
            f"None of the {read:,} rows is left to train on: {'all are held out' if used_rows else reasons}.",
            "Use --missing impute, --drop the emptiest columns, or hold out fewer rows.",
        )
    counts = RowCounts(read, used_rows, train, used_rows - train, dropped, survey.skipped)
    return Data(runner, RowPlan(rule, shares), train, used_rows - train, options.seed), counts


def _count(rule: RowFilter, batch: Batch) -> tuple[dict[Any, int], dict[str, int]]:
    rows, dropped = rule.usable(batch)
    return {batch.key: len(rows)}, dropped


def _training_profiles(
    data: Data, survey: Survey, request: Request, target: TargetRule, sources: Sources
) -> tuple[dict[Any, Profile], float]:
    """The profile of each rule's values, of the target and of the clusters. The survey's serve where all rows train."""
    options = request.options
    derived = any(name != column for name, (column, _) in sources.items())
    if data.train == sum(survey.sizes.values()) and not derived and not request.roles:
        whole = survey.profiles[target.column]
        outcome = whole if target.classes is None else NumberProfile(data.train, 0, 0.0, 1.0, np.nan)
        if isinstance(whole, LevelProfile) or (whole.low < whole.high and not target.rest):
            return {**survey.profiles, ("", "target"): outcome}, 0.0
    wanted: dict[Any, tuple[str, Reading]] = dict(sources.items())
    if options.cluster:
        wanted["", "cluster"] = options.cluster, _as_levels(survey.readings[options.cluster])
    return data.runner.run("learning levels", partial(_profiles, data.plan, wanted, options.weights, options.counts))


def _profiles(
    plan: RowPlan, wanted: dict[Any, tuple[str, Reading]], weights: str | None, counts: str | None, batch: Batch
) -> Any:
    batch = plan.select(batch)[0]
    if not len(batch):
        return None
    repeats, target = None if counts is None else numbers(batch, counts), plan.filter.target
    profiles = {("", "target"): profile(Numbers.of(target.values(batch.columns[target.column])))}
    for key, (name, reading) in wanted.items():
        column = settle(batch.columns[name], reading)
        column = Numbers.of(column.values) if isinstance(column, Numbers) else column
        profiles[key] = profile(column, repeats, limit=limits.CLUSTERS * (key == ("", "cluster")))
    logs = np.zeros(1) if weights is None else np.log(numbers(batch, weights)) * (1.0 if repeats is None else repeats)
    return profiles, float(logs.sum())


def _rules(
    sources: Sources, profiles: dict[Any, Profile], survey: Survey, request: Request, ledger: Ledger
) -> dict[str, Rule]:
    options, rules = request.options, {}
    for name, (column, reading) in sources.items():
        seen, dtype = profiles[name], survey.table.head[column].dtype
        pools = request.automatic and column not in options.keep
        declared = dtype.categories.to_list() if isinstance(dtype, pl.Enum) else ()
        policy = choice.Policy(pools, request.fills, options.reference.get(column), declared)
        if (
            column in request.chosen
            and seen is not survey.profiles[column]
            and (why := choice.reason_to_leave_out(seen))
        ):
            ledger.leave_out(column, f"in the training rows {why}")
            continue
        rule: Rule
        if isinstance(seen, NumberProfile):
            rule, notes = choice.number_rule(name, reading, seen, policy)
        else:
            rule, notes = choice.category_rule(name, column, reading, seen, policy)
            if len(rule.levels) < 2 or (rule.other == 0 and column in request.chosen):
                _leave_out_category(column, seen, ledger)
                continue
        rules[name] = rule
        ledger.note(column, *notes)
    for column in options.reference:
        mine = [rule for rule in rules.values() if rule.column == column]
        if mine and not any(isinstance(rule, CategoryRule) for rule in mine):
            raise LeastwiseError(
                f"--reference needs a category, and {quoted(column)} is not one.",
                f"Add --categorical {argument(column)}.",
            )
    return rules


def _leave_out_category(column: str, seen: LevelProfile, ledger: Ledger) -> None:
    levels = len(seen.tally.keys)
    if levels < 2:
        ledger.leave_out(column, "it has a single level, which cannot be estimated", None)
        if column not in ledger.request.chosen:
            message = f"{column} has a single level in the training rows, so it has no coefficient."
            ledger.find("aliased", "medium", [column], message, "Leave it out, or add rows with other levels.")
    elif levels > 0.9 * seen.present or not seen.complete:
        ledger.leave_out(column, "it is an identifier or free text", kind="identifier")
    else:
        ledger.leave_out(column, f"too few of its {levels:,} levels have {choice.FEWEST_ROWS} rows")


def _cluster_labels(name: str, seen: Profile, data: Data, recipe: Recipe) -> pl.Series:
    assert isinstance(seen, LevelProfile)
    if not seen.complete or len(seen.tally.keys) > limits.CLUSTERS:
        raise LeastwiseError(
            f"{quoted(name)} has more than {limits.CLUSTERS:,} clusters, which is the limit.",
            "Cluster on a coarser column, or use --se hc1.",
        )
    if len(seen.tally.keys) < 2:
        first = data.pick(recipe, np.zeros(1, np.intp)).place(0)
        raise LeastwiseError(
            f"{quoted(name)} has a single cluster: from {first} on it is always {quoted(seen.tally.labels[0])}.",
            "Clustered errors need at least two, and better dozens. Cluster on a finer column, or use --se hc3.",
        )
    return seen.tally.labels.sort()


def _require_variation(name: str, target: TargetRule, outcome: NumberProfile) -> None:
    if outcome.low == outcome.high:
        value = number(outcome.low, 6) if target.classes is None else quoted(target.classes[int(outcome.low)])
        raise LeastwiseError(
            f"The target {quoted(name)} is constant: it is {value} in all {counted(outcome.present, 'training row')}.",
            "There is nothing to explain. Choose another target, or more rows.",
        )
    choice.require_moderate(name, outcome)


def _learn(data: Data, design: Design, recipe: Recipe) -> Design:
    """The design with each `scale`'s mean and deviation and each `ns`'s knots. A nested one waits for a later pass."""
    calls = {label(c): c for term in design.terms for variable in term.variables for c in learners(variable)}
    while ready := [c for key, c in calls.items() if key not in design.learned and _is_ready(c, design)]:
        encoder, learned = Encoder(design, recipe), dict(design.learned)
        spreads = data.visit("learning terms", encoder, partial(_spreads, encoder, [call.argument for call in ready]))
        sample = data.sample(recipe, KNOT_ROWS) if any(call.size for call in ready) else None
        for call, spread in zip(ready, spreads):
            if spread.low == spread.high:
                raise LeastwiseError(
                    f"{label(call)} needs values that vary, and all are {spread.low:g}.", "Leave it out."
                )
            if sample is not None and call.size:
                values = encoder.numbers(call.argument, sample)
                learned[label(call)] = choose_knots(values, sample.counts, call.size, spread.low, spread.high)
            else:
                learned[label(call)] = spread.mean, (spread.squares / (spread.weight - 1)) ** 0.5
        design = replace(design, learned=learned)
    return design


def _is_ready(call: Call, design: Design) -> bool:
    return all(label(inner) in design.learned for inner in learners(call.argument))


def _spreads(encoder: Encoder, expressions: list[Expression], rows: Rows) -> tuple[Spread, ...]:
    return tuple(Spread.of(encoder.numbers(expression, rows), rows.counts) for expression in expressions)
