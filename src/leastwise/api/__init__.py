"""The Python interface. Its objects hold records, and delegate all work."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from leastwise import store
from leastwise.api.analysis import Analysis
from leastwise.api.groups import Models
from leastwise.api.model import Model, Monitoring
from leastwise.errors import LeastwiseError
from leastwise.files import PathLike
from leastwise.inference.groups import GroupFits
from leastwise.language import _, speaking
from leastwise.model.fitted import Fitted
from leastwise.names import find_language
from leastwise.options import FileOptions, Options, TableOptions, read_options
from leastwise.pipeline import fit as fitting
from leastwise.pipeline.groups import fit_groups

if TYPE_CHECKING:
    from leastwise.report.paper.table import ModelTable


__all__ = ["Analysis", "Model", "Models", "Monitoring", "analyze", "fit", "load", "table"]

Function = TypeVar("Function", bound=Callable[..., Any])


def _with_lang(function: Function) -> Function:
    """`function`, which also takes `lang`: the language of its errors, and of all that its result says."""

    @wraps(function)
    def spoken(*given: Any, lang: str | None = None, **options: Any) -> Any:
        with speaking(find_language(lang)):
            return function(*given, **options)

    return cast(Function, spoken)


@overload
def fit(*given: Any, by: str, **options: Any) -> "Models": ...
@overload
def fit(*given: Any, **options: Any) -> "Model": ...
@_with_lang
def fit(*given: Any, **options: Any) -> "Model | Models":
    """Fit a model: `fit(data, target="y")`, `fit("y ~ x", data)` or `fit(X, y)`.

    The data is a file, a glob or a frame. The options are the command's, with `_` for `-`.
    """
    source, checked = _arguments(given, options)
    if checked.costs:
        raise LeastwiseError(_("--costs needs out-of-fold predictions."), _("Use analyze, which makes them."))
    return Model(*fitting.fit(source, checked)) if checked.by is None else Models(*fit_groups(source, checked))


@_with_lang
def analyze(*given: Any, **options: Any) -> "Analysis":
    """As `fit`, and also cross-validate, simplify, check and explain the model.

    With `out`, the table is written to that file with its predictions, rows with a blank target included.
    """
    from leastwise.pipeline import analyze as analyzing

    if options.get("by") is not None:
        hint = _("Compare the groups with fit --by, analyze one with --where, or let terms interact with the group.")
        raise LeastwiseError(_("An analysis is of one model, so analyze takes no --by."), hint)
    out = options.pop("out", None)
    source, checked = _arguments(given, options)
    reading = {name: getattr(checked, name) for name in FileOptions.__struct_fields__}
    return Analysis(*analyzing.analyze(source, checked, out), reading)


def load(path: PathLike, lang: str | None = None) -> "Model | Models":
    """Open what `save` or `--save` wrote. Its findings and notes are said in the language `lang`."""
    with speaking(find_language(lang)):
        saved = store.load(path)
        return Model(saved) if isinstance(saved, Fitted) else Models(GroupFits(saved.comparison, list(saved.models)))


@_with_lang
def table(models: Any, **options: Any) -> "ModelTable":
    """Models side by side, for a paper. They come as a list, or as a mapping from each one's heading.

    The options are `title`, `names` for the headings, `digits`, `stars`, `omit` (terms) and `labels` (new names).
    `ratios`, `intervals`, `p_values` and `references` add what a journal may ask for.
    """
    from leastwise.report.paper.table import ModelTable

    models = [models] if isinstance(models, Model | Analysis | str | os.PathLike) else models
    given = list(models.values() if isinstance(models, Mapping) else models)
    opened = [load(m) if isinstance(m, str | os.PathLike) else m.model if isinstance(m, Analysis) else m for m in given]
    if len(opened) == 1 and isinstance(opened[0], Models):
        models = opened[0]
        opened = list(opened[0].values())
    if not opened or not all(isinstance(model, Model) for model in opened):
        raise LeastwiseError(
            _("A table needs models, or the files that they were saved in."), _("Write lw.table([a, b]).")
        )
    headings = list(map(str, models)) if isinstance(models, Mapping) else []
    sources = [*(m for m in given if isinstance(m, str | os.PathLike)), *(s for m in opened for s in m._sources)]
    return ModelTable(
        [model.fitted for model in opened],
        read_options(options | {"names": options.get("names") or headings}, TableOptions),
        sources,
    )


def _arguments(given: Sequence[object], options: dict[str, object]) -> tuple[object, Options]:
    """`given` is the data and y, either of which may be a keyword instead, after a formula if there is one."""
    values = [*given, *(options.pop(name) for name in ("data", "y") if name in options)]
    if len(values) > 1 and isinstance(values[0], str) and "~" in values[0] and values[1] is not None:
        if options.get("formula") is not None:
            raise LeastwiseError(_("The formula is given twice."), _('Write lw.fit("y ~ x", data).'))
        options["formula"] = values.pop(0)
    if len(values) not in (1, 2):
        raise LeastwiseError(
            _("Give the data, or X and y, and the rest as keywords."), _('Write lw.fit(data, target="y").')
        )
    data, y = [*values, None][:2]
    if isinstance(y, str):
        raise LeastwiseError(
            _("The second argument is the values of y, not a name."), _("Write target=... or formula=... .")
        )
    return data if y is None else (data, y), read_options(options)
