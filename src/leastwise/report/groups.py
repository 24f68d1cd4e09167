"""Models by group as text: side by side where they fit, and else how each coefficient ranges over them."""

from collections.abc import Callable

import polars as pl

from leastwise.inference.differences import ALL_TERMS
from leastwise.inference.groups import GroupFits
from leastwise.language import _, ngettext, sentences
from leastwise.options import TableOptions
from leastwise.report import formats as show
from leastwise.report import verdict
from leastwise.report.paper import markup
from leastwise.report.paper.content import content_of
from leastwise.report.sentences.vocabulary import named
from leastwise.report.tables import TextTable
from leastwise.report.terminal import Terminal
from leastwise.report.text import grid

SIDE_BY_SIDE = 6
LISTED = 5


def groups_text(fits: GroupFits, coefficients: Callable[[], pl.DataFrame], *, verbose: bool) -> str:
    comparison = fits.comparison
    body = _side_by_side(fits) if verbose or len(fits.models) <= SIDE_BY_SIDE else _ranges(coefficients())
    account = comparison.pooled.account
    division = comparison.division
    title = ngettext(
        "{subject}: a {family} model for {count} group of {column}",
        "{subject}: a {family} model for each of {count} groups of {column}",
        len(division.levels),
        subject=verdict.subject(account),
        family=named(account.family),
        column=division.column,
    )
    tests = comparison.differences
    kind = _("Chi-square") if tests[0].residual_df is None else "F"
    rows = [
        [
            _("(all)") if test.term == ALL_TERMS else test.term,
            show.statistic(test.statistic),
            show.count(test.df),
            show.p_value(test.p_value),
        ]
        for test in tests
    ]
    screen = Terminal()
    screen.heading(title)
    screen.verbatim("", body)
    screen.heading(_("Do the groups differ?"))
    if any(test.df for test in tests):
        screen.table(TextTable("", [_("Term"), kind, _("df"), "p"], rows), titled=False)
    screen.say(*dict.fromkeys(_("{name}: {text}.", name=show.UNDEFINED, text=test.note) for test in tests if test.note))
    skipped = [_("{name}: {text}", name=level, text=reason) for level, reason in comparison.skipped.items()]
    worries = [sentences(finding.message, finding.remedy) for finding in verdict.worries(account, LISTED)]
    screen.section(
        ngettext("{count} group without a model", "{count} groups without a model", len(skipped)), skipped[:LISTED]
    )
    screen.section(_("What to worry about, in all rows together"), worries)
    screen.section(_("The data"), [verdict.rows(account), *verdict.omissions(account)])
    return screen.text()


def _side_by_side(fits: GroupFits) -> str:
    accounts = [model.account for model in fits.all()]
    levels = fits.comparison.division.levels
    spans = (slice(first, first + SIDE_BY_SIDE) for first in range(0, len(levels), SIDE_BY_SIDE))
    return "\n\n".join(markup.text(content_of(accounts[span], TableOptions(names=levels[span]))) for span in spans)


def _ranges(coefficients: pl.DataFrame) -> str:
    estimate = pl.col("estimate")
    figures = [estimate.quantile(share, "linear").alias(str(share)) for share in (0, 0.5, 1)]
    labels = pl.concat_str("class", "name", separator=":", ignore_nulls=True)
    ranges = coefficients.group_by(labels, maintain_order=True).agg(*figures, estimate.count())
    rows = [[name, *map(show.figure, values), show.count(count)] for name, *values, count in ranges.iter_rows()]
    head = [_("Coefficient"), _("Least"), _("Median"), _("Greatest"), _("Groups")]
    return "\n".join([*grid([head, *rows]), "  " + _("--verbose and --json give each group's model.")])
