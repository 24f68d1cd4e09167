"""From a surveyed table to the rows that train, the recipe and the design."""

from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.families import Family, family_for
from leastwise.formula.tree import Product
from leastwise.language import _
from leastwise.model.results import RowCounts
from leastwise.passes.data import Data
from leastwise.passes.runner import Runner
from leastwise.prepare.columns.candidates import candidate_terms
from leastwise.prepare.columns.clusters import without_cluster_terms
from leastwise.prepare.columns.ledger import Ledger
from leastwise.prepare.columns.rules import learn_rules
from leastwise.prepare.columns.side_tables import leave_out_side_tables
from leastwise.prepare.columns.sources import sources_of
from leastwise.prepare.panel.levels import Panel, find_panel
from leastwise.prepare.panel.timeline import Timeline, in_time, with_forward_folds
from leastwise.prepare.request import Request
from leastwise.prepare.rows.profiling import profile_training_rows
from leastwise.prepare.rows.splitting import split_rows
from leastwise.prepare.stateful_terms import learn_terms
from leastwise.prepare.survey.first_pass import Survey
from leastwise.prepare.target.classes import with_classes
from leastwise.prepare.target.family import choose_family, require_room
from leastwise.prepare.target.rule import target_of
from leastwise.recipe.filter import Cases
from leastwise.recipe.groups import Grouping
from leastwise.recipe.recipe import CategoryRule, Recipe
from leastwise.records import MutableRecord
from leastwise.terms.design import Design, build_terms, describe_target, random_effects, rule_names
from leastwise.wording import quoted

# With more cases than this for each row, too few rows are twins for the errors to be clustered by case.
_FEW_REPEATS = 0.8


class Prepared(MutableRecord):
    """All that an estimator needs: the rows, the `recipe` that cleans them, and the `design` of the model matrix."""

    request: Request
    family: Family
    data: Data
    recipe: Recipe
    design: Design
    rows: RowCounts
    ledger: Ledger
    panel: Panel
    timeline: Timeline | None
    # Of the training rows: the least target, and how many lack each rule's value.
    lowest: float
    gaps: dict[str, float]
    # Of their precision weights as given: the sum of the logs, and the arithmetic and harmonic means.
    log_weights: float
    mean_weight: float
    harmonic_weight: float

    @property
    def clusters(self) -> int | None:
        """The number of clusters, or with two ways of clustering the smaller number."""
        return min(map(len, self.panel.clusters)) if self.request.clusters else None

    @property
    def cases(self) -> Cases | None:
        """The cases that rows repeat, if the errors are clustered by them.

        Named terms keep the errors that R gives, and so does a table of which few rows are repeats.
        """
        whole = self.data.plan.whole
        if not isinstance(whole, Cases) or len(whole) > _FEW_REPEATS * self.data.train:
            return None
        return whole if self.request.automatic and not self.request.options.se else None

    def has_coefficients(self, grouping: Grouping) -> bool:
        """Whether each of its levels has a coefficient of its own."""
        return _is_term(grouping, self.recipe)

    @property
    def loggable(self) -> bool:
        return self.family.can_be_logged(self.lowest)


def prepare(runner: Runner, survey: Survey, request: Request) -> Prepared:
    """Choose the terms and the rows, and then learn the rules and the design from the training rows."""
    options = request.options
    formula = request.formula
    ledger = Ledger(survey, request)
    target = with_classes(runner, survey, request, target_of(survey, request))
    leave_out_side_tables(runner, ledger)
    products = candidate_terms(ledger)
    sources = sources_of([*products, *request.random_slopes, formula.offsets], ledger)

    data, dropped = split_rows(runner, ledger, target, sources)
    data, timeline = in_time(data, survey, request) if options.time else (data, None)
    unstarted = family_for(options.family, describe_target(formula.target, target, options.threshold))
    data, panel = find_panel(data, request, survey.readings, unstarted)
    if timeline:
        data = with_forward_folds(data, timeline.times, options.folds)
    training = profile_training_rows(data, survey, request, sources)

    weights, counts = ((name, survey.readings[name]) if name else None for name in (options.weights, options.counts))
    recipe = Recipe(target, learn_rules(sources, training.rules, ledger), weights, counts)
    family = choose_family(survey, request, data, recipe)
    recipe = without_cluster_terms(recipe, data, family, ledger)
    recipe = replace(recipe, lags=request.lags, sets=tuple(each.grouping for each in panel.random))
    design = _design(products, recipe, family, panel, ledger)
    require_room(family, design)
    # Folds hold whole clusters, unless each has a coefficient or effects that a fold without it could not estimate.
    whole = (each for each in panel.clusters if request.clusters and not panel.nested and not _is_term(each, recipe))
    data = replace(data, plan=replace(data.plan, whole=next(whole, data.plan.whole)))
    design = learn_terms(data, design, recipe)

    weighed_rows, log_weights, weight_sum, inverse_sum = training.weights.tolist()
    mean_weight = weight_sum / weighed_rows
    # Where the dispersion is fixed, large weights would pass for more rows. Only classical errors ask for that.
    if options.weights and not family.estimates_scale and options.se != "classical":
        data = replace(data, plan=replace(data.plan, unit_weight=mean_weight))
    scanned = survey.scanned
    read = scanned.rows + scanned.outside
    return Prepared(
        request,
        family,
        data,
        recipe,
        design,
        RowCounts(read, data.train + data.test, data.train, data.test, dropped | panel.dropped, scanned.skipped),
        ledger,
        panel,
        timeline,
        lowest=training.target.low,
        gaps={name: training.rules[name].missing for name in recipe.rules},
        log_weights=log_weights,
        mean_weight=mean_weight,
        harmonic_weight=weighed_rows / inverse_sum,
    )


def _design(products: list[Product], recipe: Recipe, family: Family, panel: Panel, ledger: Ledger) -> Design:
    """The design of those `products` for which the recipe has every rule."""
    request = ledger.request
    formula = request.formula
    rules = recipe.rules
    products = [term for term in products if all(name in rules for each in term for name in rule_names(each))]
    if not products and ((request.automatic and not formula.random) or not formula.intercept):
        problem = _("No column is left to explain {target}.", target=quoted(request.target))
        raise LeastwiseError(problem, ledger.why_none_is_left())
    return Design(
        formula.target,
        build_terms(products, formula.intercept, rules),
        formula.intercept,
        request.pooled_encoder.design.learned if request.pooled_encoder else {},
        offsets=formula.offsets,
        less_offsets=family.fixed_weights and bool(formula.offsets),
        absorbed=panel.absorbed,
        random=tuple(
            random_effects([term for term in formula.random if term.columns == grouping.columns], rows, rules)
            for grouping, rows in panel.random
        ),
    )


def _is_term(grouping: Grouping, recipe: Recipe) -> bool:
    return any(isinstance(rule, CategoryRule) and rule.column == grouping.name for rule in recipe.rules.values())
