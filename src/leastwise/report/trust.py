"""How far off a model is beside guessing, and the one verdict on whether to rely on it."""

from typing import Literal, NamedTuple

from leastwise.language import N_, _, ngettext, sentences
from leastwise.model.analysis import Analyzed
from leastwise.model.answers import Gain
from leastwise.model.results import Judgement
from leastwise.report import formats as show
from leastwise.report import verdict
from leastwise.report.over_time import is_beaten, latest_forecasts
from leastwise.wording import listed, number

# For each score, the first that a model has: below what it is little better than guessing, and below what it is rough.
_BARS = {"auc": (0.55, 0.8), "mcfadden_r2": (0.02, 0.3), "pseudo_r2": (0.02, 0.3), "deviance_r2": (0.02, 0.5)}
_BARS |= {"r2": (0.02, 0.5)}
# The same for the lift of the top tenth, which judges a model of rare events. These match the bars of the AUC.
_LIFTS = (1.3, 3.0)
# A rate is miscalibrated if it is off by more than this part of itself, and by more than so many standard errors.
_MISCALIBRATED = 0.2
_SURE = 2.6
# Forecasts are biased if their mean error is more than this part of their mean absolute error.
_BIASED = 0.5
# An average error above this part of a typical amount is rough, whatever share of the variation is accounted for.
_ROUGH = 1 / 3
# An average error above this part of guessing's is barely better.
_BARELY = 0.9
_BEATEN = N_("Repeating the last value forecasts better.")
_FOR_ONE_ROW = {
    "none": N_("For single rows it predicts little better than guessing, which does the estimates no harm."),
    "rough": N_("For single rows its predictions are rough, which does the estimates no harm."),
    "good": N_("Its predictions clearly beat guessing."),
}
_QUANTILE_WORDS = {"pseudo_r2": N_("less loss than a constant"), "share_below": N_("of rows at or below")}


def _average_error(analyzed: Analyzed) -> float | None:
    """None unless the model predicts a mean."""
    scores = verdict.best_scores(analyzed.fitted.account)
    return None if "pseudo_r2" in scores else scores.get("mae")


def _relative_error(analyzed: Analyzed) -> float | None:
    """As a part of a typical value, which means something only for a target that is never negative."""
    off = _average_error(analyzed)
    stick = analyzed.yardstick
    return off / stick.typical if off is not None and stick.lowest >= 0 and stick.typical else None


def _top_tenth(analyzed: Analyzed) -> tuple[Gain, float] | None:
    """Where a model is judged by its ranking: the rows that it ranks highest, and the probability that it gave them."""
    is_ranked = verdict.is_ranked(verdict.best_scores(analyzed.fitted.account))
    if not analyzed.decisions or not is_ranked or not analyzed.gains:
        return None
    top = analyzed.gains[0]
    return top, analyzed.decisions.probability(top.share)


class ErrorSize(NamedTuple):
    """How far off a model is: in `figures`, each with the words that go under it, and in one `sentence`."""

    figures: list[tuple[str, str]]
    sentence: str


def error_size(analyzed: Analyzed) -> ErrorSize:
    account = analyzed.fitted.account
    scores = verdict.best_scores(account)
    subject = verdict.subject(account)
    if (off := _average_error(analyzed)) is not None:
        return _of_a_mean(analyzed, show.rough(off), subject)
    if ranked := _top_tenth(analyzed):
        top, probability = ranked
        rate, predicted, usual = map(show.percent, (top.rate, probability, analyzed.gains[-1].rate))
        return ErrorSize(
            [(rate, _("rate in its top tenth")), (predicted, _("predicted there")), (usual, _("rate in all rows"))],
            _(
                "In the tenth of the rows that it ranks highest, {rate} have {subject}, where it predicted "
                "{predicted}. Of all rows, {usual} do.",
                rate=rate,
                subject=subject,
                predicted=predicted,
                usual=usual,
            ),
        )
    if "accuracy" in scores:
        wrong, guessed = (show.percent(1 - scores[key]) for key in ("accuracy", "baseline_accuracy"))
        template = N_("It labels {wrong} of rows wrongly, against {guessed} by guessing.")
        if (recall := scores.get("recall")) is not None:
            template = N_(
                "It labels {wrong} of rows wrongly, against {guessed} by guessing, and finds {found} of those with "
                "{subject}."
            )
        return ErrorSize(
            [(wrong, _("labelled wrongly")), (guessed, _("by guessing"))],
            _(template, wrong=wrong, guessed=guessed, found=show.percent(recall), subject=subject),
        )
    figures = [(show.percent(scores.get(key)), _(words)) for key, words in _QUANTILE_WORDS.items()]
    return ErrorSize(figures, verdict.performance(account))


def _of_a_mean(analyzed: Analyzed, off: str, target: str) -> ErrorSize:
    stick = analyzed.yardstick
    guess = show.rough(stick.guess)
    typical = show.rough(stick.typical)
    figures = [(off, _("average error")), (guess, _("by guessing")), (typical, _("typical {target}", target=target))]
    if stick.rows < analyzed.fitted.account.rows.train:
        guess, typical = (_("about {value}", value=value) for value in (guess, typical))
    template = N_("Predictions are off by {off} on average, where the typical {target} is {typical}.")
    if (share := _relative_error(analyzed)) is not None:
        template = N_("Predictions are off by {off} on average, which is {share}% of the typical {target} ({typical}).")
    sentence = _(template, off=off, share=number(100 * (share or 0), 2), target=target, typical=typical)
    return ErrorSize(figures, sentences(sentence, _("Guessing the average is off by {guess}.", guess=guess)))


def leading(analyzed: Analyzed) -> str:
    """What goes with the target, in one sentence."""
    columns = list(dict.fromkeys(column for driver in verdict.drivers(analyzed, 3) for column in driver.columns))
    account = analyzed.fitted.account
    is_skilless = _skill(analyzed) == "none"
    if columns and account.time and is_skilless:
        template = N_("In the rows that it was fitted to, {subject} goes most with {columns}.")
    elif not columns or (is_skilless and not (_is_about_estimates(analyzed) and _clear_terms(analyzed))):
        template = N_("No column was found to tell much of {subject}.")
    elif account.absorbed:
        template = N_("Allowing for {absorbed}, {subject} goes most with {columns}.")
    else:
        template = N_("{subject} goes most with {columns}.")
    return _(template, absorbed=listed(account.absorbed), subject=verdict.subject(account), columns=listed(columns))


def _skill(analyzed: Analyzed) -> Literal["none", "rough", "good"]:
    scores = verdict.best_scores(analyzed.fitted.account)
    if verdict.event_share(scores) < verdict.RARE and analyzed.gains and (scores["auc"] or 0) >= _BARS["auc"][0]:
        lift = analyzed.gains[0].lift
        return "none" if lift < _LIFTS[0] else "rough" if lift < _LIFTS[1] else "good"
    for key, (least, good) in _BARS.items():
        if (score := scores.get(key)) is not None:
            is_rough = score < good or (_relative_error(analyzed) or 0) > _ROUGH
            return "none" if score < least else "rough" if is_rough else "good"
    return "none"


def _is_about_estimates(analyzed: Analyzed) -> bool:
    return analyzed.named and any(each.p_value is not None for each in analyzed.fitted.account.coefficients[1:])


def _clear_terms(analyzed: Analyzed) -> bool:
    account = analyzed.fitted.account
    p_values = [each.p_value for each in account.terms] + [each.p_value for each in account.coefficients[1:]]
    return any(p is not None and p < 1 - account.inference.level for p in p_values)


def _is_miscalibrated(analyzed: Analyzed) -> bool:
    if not (ranked := _top_tenth(analyzed)):
        return False
    top, probability = ranked
    noise = (probability * (1 - probability) / top.rows) ** 0.5
    return bool(abs(top.rate - probability) > max(_MISCALIBRATED * probability, _SURE * noise))


def _forecasts(analyzed: Analyzed) -> tuple[str, bool]:
    """A sentence on the latest forecasts of a mean, if there were any, and whether they were biased."""
    seen = analyzed.over_time
    account = analyzed.fitted.account
    off = (account.metrics.get("latest") or {}).get("mae", _average_error(analyzed))
    if not seen or not seen.bias or off is None or _average_error(analyzed) is None:
        return "", False
    return latest_forecasts(seen, in_percent=analyzed.yardstick.lowest >= 0), abs(seen.bias) > _BIASED * off


def judgement(analyzed: Analyzed) -> Judgement:
    """The first verdict that holds, from the gravest. `docs/report.md` has the table."""
    account = analyzed.fitted.account
    severities = [finding.severity for finding in account.findings]
    skill = _skill(analyzed)
    forecasts, biased = _forecasts(analyzed)
    beaten = is_beaten(verdict.best_scores(account)) or is_beaten(account.metrics.get("latest") or {})
    doubts = severities.count("medium")
    worry = (
        ngettext(
            "The checks found {count} thing to look into.", "The checks found {count} things to look into.", doubts
        )
        if doubts
        else _("The checks found nothing serious.")
    )

    def judged(code: str, level: Literal["high", "medium", "good"], title: str, *reasons: str) -> Judgement:
        return Judgement(code, level, title, sentences(*reasons, forecasts))

    if count := severities.count("high"):
        first = ngettext("Settle {count} serious problem first.", "Settle {count} serious problems first.", count)
        weak = _("As it stands, it is little better than guessing.") if skill == "none" else ""
        return judged("serious_problem", "high", _("Do not rely on it yet."), first, weak, _(_BEATEN) if beaten else "")
    if _is_about_estimates(analyzed):
        use = _("Do not forecast with it: repeating the last value does better.") if beaten else _(_FOR_ONE_ROW[skill])
        if doubts or beaten or biased:
            return judged("estimates_with_care", "medium", _("Use its estimates with care."), worry, use)
        return judged(
            "estimates_reliable", "good", _("You can rely on its estimates, within their intervals."), worry, use
        )
    if skill == "none":
        reason = _(
            "They are little better than guessing. An effect may still be real, if its interval leaves out zero."
        )
        return judged("no_skill", "high", _("Do not rely on its predictions."), reason)
    if beaten:
        return judged("no_forecast", "high", _("Do not forecast with it."), _(_BEATEN))
    if _is_miscalibrated(analyzed):
        reason = _("It ranks rows better than guessing does, but its highest probabilities are off.")
        return judged(
            "ranking_only", "medium", _("Use it to rank rows, and not for their probabilities."), reason, worry
        )
    if skill == "rough":
        off = _average_error(analyzed)
        how = _("It beats guessing, but is often far off.")
        if off is not None and off > _BARELY * analyzed.yardstick.guess:
            how = _("For one row it barely beats guessing, so use it for averages over many.")
        return judged("rough", "medium", _("Use it only as a rough guide."), how, worry)
    if doubts or biased:
        return judged("with_care", "medium", _("Use it with care."), _("It clearly beats guessing."), worry)
    return judged(
        "reliable", "good", _("You can rely on it for rows like these."), _("It clearly beats guessing."), worry
    )
