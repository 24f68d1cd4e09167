"""Resolving the options against a table's column names, which gives a `Request`."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from leastwise.errors import LeastwiseError
from leastwise.families import family_name
from leastwise.formula.lags import with_columns
from leastwise.formula.parser import parse_formula
from leastwise.formula.spelling import columns_of, label
from leastwise.formula.statements import parse_condition
from leastwise.formula.tree import (
    Call,
    Formula,
    Name,
    RandomTerm,
    distinct_sets,
)
from leastwise.language import _
from leastwise.names import find_column, find_columns
from leastwise.options import Options
from leastwise.prepare.refusals import require_consistent
from leastwise.prepare.request import ROLES, Request, column_sets, columns_in, set_aside, successes_and_failures
from leastwise.values.levels import Matching, keys_of
from leastwise.wording import argument, listed, quoted


def resolve(options: Options, names: Sequence[str]) -> Request:
    known = dict.fromkeys(names)
    options = _spelt_as_in_table(options, known)
    formula = _formula(options, names)
    if counts := successes_and_failures(formula):
        if options.trials not in (None, *columns_in(counts)):
            raise LeastwiseError(_("--trials and cbind() cannot be used together."), _("Each gives the trials."))
        if options.family == "auto":
            options = replace(options, family="logistic")
    is_family_unnamed = options.family == "auto" and not (options.power or options.positive)
    options = replace(options, family=family_name(options))
    if isinstance(formula.target, Call) and formula.target.function == "C":
        options = replace(options, categorical=(*options.categorical, *columns_of(formula.target)))
        formula = replace(formula, target=formula.target.argument)
    terms = {":".join(map(label, term)): None for term in formula.terms} if options.keep else {}
    options = replace(options, keep=find_columns(options.keep, known | terms))
    formula = _with_options(formula, options, known)
    is_all_automatic = options.family == "auto" and formula.dotted and not formula.written
    request = Request(
        options,
        formula,
        tuple(names),
        missing_texts=_by_column(options.na, known),
        matchings=_matchings(options, known),
        where=None if options.where is None else parse_condition(options.where, names),
        clusters=column_sets(options.cluster, known),
        family_is_open=is_family_unnamed and (is_all_automatic or bool(options.exposure)),
    )
    require_consistent(request)
    return _with_lag_columns(request) if request.lagged else request


def _spelt_as_in_table(options: Options, names: Collection[str]) -> Options:
    spelt: dict[str, object] = {}
    for key in ("target", "exposure", *ROLES):
        if (name := getattr(options, key)) is not None:
            spelt[key] = find_column(name, names)
    for key in ("features", "drop", "categorical", "increasing", "decreasing"):
        spelt[key] = find_columns(getattr(options, key), names)
    for key in ("map", "notation", "reference", "special"):
        spelt[key] = {find_column(name, names): setting for name, setting in getattr(options, key).items()}
    return replace(options, **spelt)


def _with_options(formula: Formula, options: Options, names: Collection[str]) -> Formula:
    """The formula with what `--exposure`, `--absorb`, `--random` and `--literal` say."""
    if options.exposure is not None:
        offsets = dict.fromkeys([*formula.offsets, Call("log", Name(options.exposure))])
        formula = replace(formula, offsets=tuple(offsets))
    if absorbed := distinct_sets([*formula.absorbed, *column_sets(options.absorb, names)]):
        formula = replace(formula, absorbed=absorbed, intercept=True)
    random = dict.fromkeys([*formula.random, *map(RandomTerm, column_sets(options.random, names))])
    return replace(formula, random=tuple(random), dotted=formula.dotted and not options.literal)


def _formula(options: Options, names: Sequence[str]) -> Formula:
    """The one that was written, or that `--target` and `--features` stand for."""
    unavailable = set_aside(options).union(*column_sets((*options.absorb, *options.random), names))
    if options.formula is not None:
        formula = parse_formula(options.formula, names, unavailable)
        if options.target not in (None, *columns_of(formula.target)):
            raise LeastwiseError(
                _("--target and the formula name different targets."), _("The formula alone is enough.")
            )
        return formula
    if options.target is None:
        raise LeastwiseError(
            _("Name the column to explain."),
            _("Give --target, as in --target {column}, or --formula.", column=argument(names[-1])),
        )
    if options.target in options.features:
        raise LeastwiseError(
            _("The target {target} is among the features.", target=quoted(options.target)),
            _("Take it out: it cannot explain itself."),
        )
    features = options.features or [name for name in names if name not in unavailable and name != options.target]
    return Formula(Name(options.target), tuple((Name(name),) for name in features), dotted=not options.features)


def _by_column(texts: Sequence[str], names: Collection[str]) -> dict[str, tuple[str, ...]]:
    """The values of an option such as `--na`: `column=text` is one column's, and a bare text is every column's."""
    marks: dict[str, tuple[str, ...]] = dict.fromkeys(names, ())
    for text in texts:
        column, equals, mark = text.partition("=")
        # The sign in a text such as <=5 does not follow a column's name.
        if equals and (column in names or any(map(str.isalnum, column))):
            marks[find_column(column, names)] += (mark,)
        else:
            marks = {name: (*own, text) for name, own in marks.items()}
    return marks


def _matchings(options: Options, names: Collection[str]) -> dict[str, Matching]:
    """A --map that numbers two spellings differently keeps them apart, as --spellings exact does."""
    matchings: dict[str, Matching] = {}
    for column, words in _by_column(options.spellings, names).items():
        for word in words:
            if word not in ("exact", "merge"):
                raise LeastwiseError(
                    _("--spellings cannot be {word}.", word=quoted(word)),
                    _("Choose from {choices}.", choices=listed(["'exact'", "'merge'"])),
                )
            matchings[column] = "exact" if word == "exact" else "merge"
    for column, codes in options.map.items():
        keys = keys_of(list(codes)).tolist()
        if len(set(zip(keys, codes.values()))) > len(set(keys)):
            matchings[column] = "exact"
    return matchings


def _with_lag_columns(request: Request) -> Request:
    """The request in which each `lag` and `diff` is a column, which is added to the table before the first pass."""
    formula = request.formula
    lagged = request.lagged
    if name := next((name for name in lagged if name in request.names), None):
        raise LeastwiseError(
            _("A term and a column are both called {name}.", name=quoted(name)), _("Rename the column.")
        )
    formula = replace(
        formula,
        target=with_columns(formula.target),
        terms=tuple(tuple(map(with_columns, term)) for term in formula.terms),
        offsets=tuple(map(with_columns, formula.offsets)),
        written=(*formula.written, *lagged),
    )
    return replace(request, formula=formula, missing_texts=request.missing_texts | dict.fromkeys(lagged, ()))
