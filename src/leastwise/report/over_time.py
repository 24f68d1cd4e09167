"""What to say beside the score of a forecast: its horizon, its bias, and how the last value does."""

from leastwise.language import N_, _, sentences
from leastwise.model.analysis import OverTime
from leastwise.report import formats as show
from leastwise.stats.scores import Scores

_LAST = "last_value_"


def last_value(scores: Scores) -> Scores:
    """The scores of repeating the last value that stand among these, under the usual keys."""
    return {key.removeprefix(_LAST): value for key, value in scores.items() if key.startswith(_LAST)}


def is_beaten(scores: Scores) -> bool:
    """Whether repeating the last value does as well as the model."""
    own = last_value(scores)
    if "accuracy" in own:
        return bool(own["accuracy"] > scores["accuracy"])
    return None not in (own.get("mae"), scores.get("mae")) and own["mae"] <= scores["mae"]


def against_last_value(scores: Scores, seen: OverTime | None) -> str:
    """What follows the sentence that gives these scores, or nothing."""
    own = last_value(scores)
    if "accuracy" in own:
        said = _("Repeating the last value labels {own} correctly.", own=show.percent(own["accuracy"]))
    elif own.get("mae") is None or scores.get("mae") is None:
        return ""
    else:
        template = N_("Repeating the last value, one step ahead, is off by {error}.")
        if is_beaten(scores):
            template = N_("Repeating the last value, one step ahead, is off by {error}, so the model does not beat it.")
        said = _(template, error=show.rough(own["mae"]))
    if not seen or not seen.shared or is_beaten(scores):
        return said
    caveat = _(
        "That value is an average over all rows of one {time}, which is easy to beat. If a column tells those rows "
        "apart, give it as --unit.",
        time=seen.column,
    )
    return sentences(said, caveat)


def latest_forecasts(seen: OverTime, *, in_percent: bool) -> str:
    """How far ahead the latest forecasts looked, and their bias."""
    size = show.percent(abs(seen.bias) / seen.level) if in_percent and seen.level > 0 else show.rough(abs(seen.bias))
    template = N_("Its latest forecasts, up to {horizon} ahead, were {size} too high on average.")
    if seen.bias < 0:
        template = N_("Its latest forecasts, up to {horizon} ahead, were {size} too low on average.")
    return _(template, horizon=seen.horizon, size=size)
