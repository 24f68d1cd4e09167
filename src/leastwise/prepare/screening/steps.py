"""The steps of screening, in order: leaks, noisy categories, row numbers, exact sums, blanks and aliased covariates."""

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.language import _
from leastwise.linalg.solve import solve
from leastwise.prepare.columns.identifiers import numbers_sorted_rows
from leastwise.prepare.prepared import Prepared
from leastwise.prepare.screening.categories import omission, without_noisy_categories
from leastwise.prepare.screening.equations import Leak, find_leaks, find_sums
from leastwise.prepare.screening.group_level import without_group_level_estimates
from leastwise.prepare.screening.missingness import report_informative_missingness, without_chance_groups
from leastwise.recipe.recipe import NumberRule, Rows
from leastwise.terms.fold_grams import FoldGrams
from leastwise.wording import argument, listed

# Without its leaks, a model with an adjusted R squared below this explains too little for them to be leaks.
_LAW_BELOW = 0.1
# The F statistic above which a likely identifier stays. Chance gives it to about one in 500.
_CLEAR_F = 10.0


def screen(prepared: Prepared, grams: FoldGrams, sample: Rows) -> FoldGrams:
    """The model without the columns that automatic choice rejects. Named columns only get findings."""
    grams = _without_leaks(prepared, grams, list(find_leaks(prepared.data, grams.encoder, sample)))
    grams = without_noisy_categories(prepared, grams)
    grams = _without_identifiers(prepared, grams, sample)
    if prepared.request.automatic and grams.total.rows > grams.encoder.width:
        grams = _without_sums(prepared, grams, sample)
    report_informative_missingness(prepared, grams, sample)
    if prepared.request.automatic and not prepared.family.fixed_weights:
        merged = without_chance_groups(prepared, grams, sample)
        # Levels are numbered anew.
        sample = sample if merged is grams else prepared.data.pick(merged.encoder.recipe, np.asarray(sample.positions))
        grams = merged
    # A penalty shares an effect among the columns that could carry it.
    return grams if prepared.request.penalty else without_group_level_estimates(prepared, grams, sample)


def _without_leaks(prepared: Prepared, grams: FoldGrams, leaks: list[Leak]) -> FoldGrams:
    if not leaks:
        return grams
    ledger = prepared.ledger
    target = prepared.request.target
    law = _is_law(prepared, grams.without({column for leak in leaks for column in leak.columns}))
    gone = []
    for equation, columns, may_be_law in leaks:
        free = [] if law else [column for column in columns if column in prepared.request.droppable]
        names = argument(",".join(free))
        if free and may_be_law:
            raise LeastwiseError(
                _("{equation} to the last digit, which could be a measured law or a leak.", equation=equation),
                _(
                    "If {target} was measured by itself, give --keep {names}. If one side was worked out from the "
                    "other, give --drop {names}.",
                    target=target,
                    names=names,
                ),
            )
        gone += free
        for column in free:
            ledger.leave_out(column, _("it gives the target away, as {equation}", equation=equation))
        if free:
            message = _(
                "{equation}, so a model would only repeat it. Left out: {free}.", equation=equation, free=listed(free)
            )
            remedy = _(
                "If they are known before {target} is, bring them back with --keep {names}.", target=target, names=names
            )
        else:
            if law:
                message = _("{equation}. Little else explains it, so it is fitted as an exact law.", equation=equation)
            else:
                message = _("{equation}. It is fitted as asked.", equation=equation)
            remedy = _(
                "If {columns} cannot be known before {target}, the score means nothing: use --drop.",
                columns=listed(columns),
                target=target,
            )
        ledger.add_finding("leak", "medium" if free else "high", columns, message, remedy)
    return grams.without(gone)


def _is_law(prepared: Prepared, rest: FoldGrams) -> bool:
    """Whether the terms that remain without the leaks explain so little that the table must be about them."""
    # Two classes obey no law: a column that gives them away is a copy, however little else explains.
    if prepared.family.target.classes and rest.encoder.design.terms:
        return False
    gram = rest.total
    fit = solve(gram, np.ones(gram.width, bool), 0)
    adjusted = 1 - fit.rss / gram.squares[-1] * (gram.rows - 1) / max(gram.rows - fit.rank, 1)
    return bool(adjusted < _LAW_BELOW)


def _without_sums(prepared: Prepared, grams: FoldGrams, sample: Rows) -> FoldGrams:
    """Of number columns that add up to one another, give up the one least correlated with the target."""
    encoder = grams.encoder
    gram = grams.total
    free = prepared.request.droppable
    plain = {
        term.name: int(span[0])
        for term, span in encoder.term_spans
        if isinstance(encoder.recipe.rules.get(term.name), NumberRule) and term.columns == (term.name,)
    }
    correlations = np.abs(gram.entries[-1] - gram.entries[0] * gram.means[-1])
    correlations /= np.sqrt(np.maximum(gram.squares, 1e-300)) * np.sqrt(gram.squares[-1] or 1.0)
    names = sorted(plain, key=lambda name: (name in free, -round(correlations[plain[name]], 9), name))
    found = find_sums(prepared.data, encoder, sample, names, free)
    for name, identity in found.items():
        prepared.ledger.leave_out(name, _("it adds nothing, as {identity}", identity=identity))
        message = _(
            "{identity}, so {name}, the least correlated with the target, is left out.", identity=identity, name=name
        )
        remedy = _("To give up another, use --keep {name}.", name=argument(name))
        prepared.ledger.add_finding("aliased", "low", [name, *identity.columns], message, remedy)
    return grams.without(found)


def _without_identifiers(prepared: Prepared, grams: FoldGrams, sample: Rows) -> FoldGrams:
    """What looks like an identifier stays if it clearly explains the target, and not because the rows were sorted."""
    ledger = prepared.ledger
    terms = grams.encoder.design.terms
    gone = list[str]()
    for term in terms:
        if term.name in ledger.possible_identifiers and len(gone) + 1 < len(terms):
            f = omission(grams, term, [other for other in terms if other is not term]).f
            if f > _CLEAR_F and not numbers_sorted_rows(sample.values[term.name], sample.y, prepared.rows.read):
                ledger.note(term.name, _("it looks like an identifier, but explains the target (--drop)"))
            else:
                gone.append(term.name)
                ledger.leave_out_identifier(term.name)
    return grams.without(gone)
