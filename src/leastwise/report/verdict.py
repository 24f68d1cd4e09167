"""The sentences that open every account of a model, wherever it is shown."""

import sys
from collections import Counter, defaultdict

import numpy as np

from leastwise.families.logistic import as_share
from leastwise.inference.suggestions import curve_gain
from leastwise.language import N_, _, ngettext, sentences
from leastwise.model.analysis import Analyzed, OverTime
from leastwise.model.results import Account, Finding, why_dropped
from leastwise.model.series import Series
from leastwise.records import Record
from leastwise.report import formats as show
from leastwise.report.over_time import against_last_value
from leastwise.report.sentences.curves import says_nothing
from leastwise.report.sentences.vocabulary import named
from leastwise.report.tables import PARTS, captioned, ranked_effects
from leastwise.report.text import capitalized
from leastwise.stats.scores import Scores
from leastwise.wording import enumerated, listed

ALL = sys.maxsize
RARE = 0.1
# Errors in the table come first, and last what leaves the predictions as they are.
_URGENCY = {"leak": 0, "influential": 0, "aliased": 2, "collinearity": 2, "heteroskedasticity": 2, "non_normal": 2}
_WHERE = {
    "cv": N_("On rows it had not seen (cross-validation)"),
    "test": N_("On the test rows"),
    "train": N_("On the rows it was fitted to"),
}
_LATER = _WHERE | {
    "cv": N_("On later rows than it had seen (forward folds)"),
    "test": N_("On the latest rows, held out"),
}


class Driver(Record, frozen=True):
    """Important `columns`, with a `series` of their main `term`. `length` is a part of the greatest importance."""

    term: str
    columns: tuple[str, ...]
    share: str
    length: float
    sentence: str
    series: Series | None

    @property
    def name(self) -> str:
        return listed(self.columns)


def subject(account: Account) -> str:
    """What is modelled, the class included."""
    return as_share(account.target) if account.positive is None else f"{account.target} = {account.positive}"


def predicted(analyzed: Analyzed, series: Series | None = None) -> str:
    """What a picture of a column measures."""
    account = analyzed.fitted.account
    if series and series.class_ is not None:
        return _("Chance of {event}", event=f"{account.target} = {series.class_}")
    family = analyzed.fitted.family
    if family.target.classes and not family.target.has_trials:
        return _("Chance of {event}", event=subject(account))
    return _("Predicted {subject}", subject=family.subject[0] if series else account.target)


def description(account: Account) -> str:
    is_curved = account.shape == "curved"
    words = [_("curved")] * is_curved + ([named(account.penalty.kind)] if account.penalty else [])
    words += [named(account.family)] * (not is_curved or account.family != "linear")
    words += [_("mixed")] * bool(account.variances)
    kind = words.pop()
    for qualifier in reversed(words):
        kind = _("{qualifier} {noun}", qualifier=qualifier, noun=kind)
    return _(
        "{kind} model with {terms}, fitted to {rows}",
        kind=kind,
        terms=_terms(len(account.terms)),
        rows=_rows(account.rows.train),
    )


def introduction(account: Account) -> str:
    return capitalized(_("{sentence}.", sentence=description(account)))


def best_part(account: Account) -> str:
    """The rows to judge the model by."""
    return next((part for part in PARTS if account.metrics.get(part)), "train")


def best_scores(account: Account) -> Scores:
    return _as_judged(account.metrics.get(best_part(account)) or {})


def _as_judged(scores: Scores) -> Scores:
    """Successes in trials are judged as the share that they are."""
    return {"r2": scores["share_r2"], "mae": scores["share_mae"]} if "share_mae" in scores else scores


def performance(account: Account, seen: OverTime | None = None) -> str:
    scores = best_scores(account)
    where = _((_LATER if account.time else _WHERE)[best_part(account)])
    said = [_("{where}, {claim}.", where=where, claim=_claim(account, scores))]
    if scores.get("recall") is not None and not is_ranked(scores):
        said.append(
            _(
                "It finds {recall} of the rows with {event}.",
                recall=show.percent(scores["recall"]),
                event=subject(account),
            )
        )
    elif _has_average_error(scores):
        said.append(_("Its predictions are off by {error} on average.", error=show.rough(scores["mae"])))
    said.append(against_last_value(scores, seen))
    if new := account.metrics.get("new_units"):
        # A stranger is never truly easier to predict. Where it seems so, the folds fell luckier.
        if any((new.get(key) or 0.0) > (scores.get(key) or 1.0) for key in ("r2", "auc")):
            said.append(_("It does no worse for a {unit} that it has not seen.", unit=new["unit"]))
        else:
            said.append(
                _("For a {unit} that it has not seen, {miss}.", unit=new["unit"], miss=_miss(account, _as_judged(new)))
            )
    if latest := account.metrics.get("latest"):
        said.append(
            _(
                "For a forecast, go by the latest fifth by {time}, predicted from earlier rows alone: there {miss}.",
                time=latest["time"],
                miss=_miss(account, _as_judged(latest)),
            )
        )
        said.append(against_last_value(latest, seen))
    return sentences(*said)


def _has_average_error(scores: Scores) -> bool:
    is_mean = "accuracy" not in scores and "pseudo_r2" not in scores
    return is_mean and scores.get("mae") is not None and scores.get("scale") != "log"


def _miss(account: Account, scores: Scores) -> str:
    """The one figure by which to set these scores against those before them."""
    if is_ranked(scores):
        return _("it ranks {share} of such pairs rightly", share=show.percent(scores["auc"]))
    if "accuracy" in scores:
        return _("it labels {share} correctly", share=show.percent(scores["accuracy"]))
    if _has_average_error(scores):
        return _("it is off by {error}", error=show.rough(scores["mae"]))
    return _claim(account, scores)


def _claim(account: Account, scores: Scores) -> str:
    if is_ranked(scores):
        return _(
            "the model ranks a row with {event} above one without in {share} of pairs",
            event=subject(account),
            share=show.percent(scores["auc"]),
        )
    if "accuracy" in scores:
        template = N_(
            "the model labels {right} of rows correctly, against {guessed} for always guessing the commonest class"
        )
        if "auc" in scores:
            template = N_(
                "the model labels {right} of rows correctly, against {guessed} for always guessing the commoner class"
            )
        return _(
            template, right=show.percent(scores["accuracy"]), guessed=show.percent(scores.get("baseline_accuracy"))
        )
    if "pseudo_r2" in scores:
        return _(
            "the model's quantile loss is {saved} less than a constant's, and {below} of rows are at or below it",
            saved=show.percent(scores["pseudo_r2"]),
            below=show.percent(scores["share_below"]),
        )
    r2 = scores.get("r2_target") if scores.get("scale") == "log" else scores.get("r2_centred", scores.get("r2"))
    if r2 is None:
        return _("R² is not defined")
    if r2 <= 0:
        return _("the model predicts {target} no better than its average does", target=subject(account))
    return _("the model accounts for {r2} of the variation in {target}", r2=show.percent(r2), target=subject(account))


def event_share(scores: Scores) -> float:
    """The share of the rows that are of the modelled class, of two. It is 1 for any other target."""
    cells = scores.get("confusion")
    return (cells["true_positive"] + cells["false_negative"]) / sum(cells.values()) if cells else 1.0


def is_ranked(scores: Scores) -> bool:
    """Whether labels say little of a model of two classes: the event is rare, or few rows reach the threshold."""
    share = event_share(scores)
    return share < RARE or (share < 0.5 and scores["accuracy"] <= scores["baseline_accuracy"])


def drivers(analyzed: Analyzed, most: int) -> list[Driver]:
    """Terms that read the same columns count as one, under the most important of them."""
    columns = {term.name: term.columns for term in analyzed.fitted.design.terms}
    # Both coordinates of a map count with the term of the two.
    maps = {each.term: each.key for each in analyzed.series if each.latitudes}
    leaders: dict[frozenset[str], str] = {}
    shares: dict[str, float] = defaultdict(float)
    for name, share in analyzed.importance.items():
        if share > 0:
            term = maps.get(name, name)
            shares[leaders.setdefault(frozenset(columns[term]), term)] += share
    return [
        Driver(term, columns[term], show.percent(share), share / max(shares.values()), *_told(analyzed, term))
        for term, share in Counter(shares).most_common(most)
    ]


def _told(analyzed: Analyzed, term: str) -> tuple[str, Series | None]:
    """The first of a term's series that shows something, and its sentence. Blanks that matter as much are told too."""
    own = [(sentence, series) for series, sentence in captioned(analyzed) if series.term == term]
    if not own:
        return next((effect.message for effect in ranked_effects(analyzed) if effect.term == term), ""), None
    (sentence, lead), *rest = [
        each for each in own if len(own) == 1 or not says_nothing(each[1], analyzed.fitted)
    ] or own
    blanks = [words for words, other in rest if other.along.view == "gap" and 2 * _variance(other) > _variance(lead)]
    return sentences(sentence, *blanks), lead


def _variance(series: Series) -> float:
    return float(np.cov(series.predictions[0], aweights=series.along.rows + 1e-9, ddof=0))


def measure(analyzed: Analyzed) -> str:
    """What the drivers' percentages are, without the method."""
    family = analyzed.fitted.family
    scale = _(family.scale_words) if family.smears else ""
    if family.target.has_trials:
        return _("share of the variation between single trials")
    if analyzed.fitted.account.absorbed:
        return _("share of the variation that the absorbed effects leave{scale}", scale=scale)
    return _("share of the variation{scale}", scale=scale)


def worries(account: Account, most: int) -> list[Finding]:
    """The worst findings. Among equally severe ones a new kind goes before a repeat, and then the more urgent.

    Columns that repeat others do a curved model no harm, so those are told only where all findings are.
    """
    findings = account.findings
    if account.shape == "curved" and most < ALL:
        findings = [finding for finding in findings if finding.code != "aliased"]
    firsts = {finding.code: finding for finding in reversed(findings)}
    severities = [finding.severity for finding in findings]

    def place(each: Finding) -> tuple[int, bool, int]:
        return severities.index(each.severity), each is not firsts[each.code], _URGENCY.get(each.code, 1)

    return sorted(findings, key=place)[:most]


def all_clear(analyzed: Analyzed) -> str:
    """What to say where there are no findings."""
    if not analyzed.sought:
        return _("The fit is exact, so there are no residuals to check.")
    return _(
        "The checks looked for {sought}, and found none. They cannot tell whether a column that matters is missing, "
        "or whether new rows will be like these.",
        sought=listed(analyzed.sought, 20),
    )


def other_models(analyzed: Analyzed) -> str:
    if not analyzed.straight:
        return simplification(analyzed.fitted.account)
    gain = curve_gain(analyzed.straight, analyzed.fitted)
    straight = simplification(analyzed.straight.account, "--shape straight --select")
    return sentences(gain, _("All in this section is of the straight model."), straight)


def simplification(account: Account, options: str = "--select") -> str:
    selection = account.selection
    if selection is None or account.shape == "curved":
        return ""
    if not selection.steps:
        return _("Selection found no term to drop.")
    dropped = listed((step.term for step in selection.steps), 5)
    if account.inference.after_selection:
        return _("Selection dropped {dropped} from the full model.", dropped=dropped)
    return _(
        "The simplified model keeps {terms} and drops {dropped}; {options} adopts it.",
        options=f"{options} --se hc3" if account.inference.se == "hc3" else options,
        terms=_terms(len(selection.kept)),
        dropped=dropped,
    )


def rows(account: Account) -> str:
    counts = account.rows
    template = N_("{rows} read, all used") if counts.used == counts.read else N_("{rows} read, {used} used")
    usage = _(template, rows=_rows(counts.read), used=f"{counts.used:,}")
    split = N_("{sentence}: {train} to train and {test} to test.") if counts.test else N_("{sentence}.")
    said = [_(split, sentence=usage, train=f"{counts.train:,}", test=f"{counts.test:,}")]
    for words, reasons in {
        N_("Dropped: {counts}."): counts.dropped,
        N_("Lines skipped: {counts}."): counts.skipped,
    }.items():
        if parts := [
            _("{name} ({detail})", name=f"{count:,}", detail=named(why_dropped(code)))
            for code, count in reasons.items()
            if count
        ]:
            said.append(_(words, counts=listed(parts, 8)))
    return sentences(*said, account.where and _("The condition: {condition}", condition=account.where))


def _rows(count: int) -> str:
    return ngettext("{count} row", "{count} rows", count)


def _terms(count: int) -> str:
    return ngettext("{count} term", "{count} terms", count)


def method(account: Account) -> str:
    """How the estimates and their errors were made."""
    inference = account.inference
    if penalty := account.penalty:
        template = N_("Penalty: {kind}, with strength {strength} (chosen by {chooser}).")
        if penalty.kind == "elastic-net":
            template = N_("Penalty: {kind}, with strength {strength} (chosen by {chooser}) and L1 ratio {ratio}.")
        chooser = _("you") if penalty.chosen_by == "user" else _("cross-validation")
        return _(
            template,
            kind=named(penalty.kind),
            strength=show.rough(penalty.strength),
            chooser=chooser,
            ratio=f"{penalty.l1_ratio:g}",
        )
    template = N_("Fitted by {method}, with {errors}.")
    if inference.df is not None:
        template = N_("Fitted by {method}, with {errors} on {df} degrees of freedom.")
        if account.variances:
            template = N_("Fitted by {method}, with {errors} on at least {df} degrees of freedom.")
    sets = [
        ngettext("{name} ({count} level)", "{name} ({count} levels)", levels, name=name)
        for name, levels in account.absorbed.items()
    ]
    return sentences(
        _(template, method=named(inference.method), errors=_errors(account), df=show.count(inference.df)),
        _("Absorbed: {sets}.", sets=listed(sets, 20)) if sets else "",
    )


def _errors(account: Account) -> str:
    inference = account.inference
    if inference.se == "hac":
        authors = "Driscoll-Kraay" if account.unit else "Newey-West"
        return ngettext(
            "{authors} standard errors ({count} lag)",
            "{authors} standard errors ({count} lags)",
            inference.lags or 0,
            authors=authors,
        )
    if inference.se != "cluster":
        return _("{kind} standard errors", kind=named(inference.se)) if inference.se else _("no standard errors")
    if kinds := [
        _("{name} ({count} groups)", name=name, count=show.count(count)) for name, count in inference.clustered.items()
    ]:
        return _("standard errors clustered by {kinds}", kinds=listed(kinds))
    return _("standard errors clustered in {count} groups", count=show.count(inference.clusters))


def notes(analyzed: Analyzed) -> list[str]:
    return list(dict.fromkeys([*analyzed.fitted.account.notes, *analyzed.notes]))


def reading(account: Account) -> str:
    """How the file was read."""
    details = [f"{named(name)} {repr(value) if name == 'sep' else value}" for name, value in account.source.items()]
    return _("The file: {details}.", details=enumerated(details)) if details else ""


def omissions(account: Account) -> list[str]:
    """The columns that the model does not use, by reason."""
    reasons = defaultdict(list)
    for column in account.columns:
        if not column.used:
            reasons[column.reason].append(column.column)
    return [
        _("Left out {columns}: {reason}.", columns=listed(columns), reason=reason)
        for reason, columns in reasons.items()
    ]
