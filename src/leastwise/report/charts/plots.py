"""Plotly figures as plain dicts, which need none of plotly's slow imports: the marks, the axes and the looks."""

import html
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leastwise.records import Record
from leastwise.report.text import clip, printable, width

Spec = dict[str, Any]
BLUE, ORANGE, GREY, INK, GRID = "#2563a8", "#c8571b", "#8a94a1", "#1d2733", "#e9edf1"
SERIES = [BLUE, ORANGE, "#1b8a6b", "#8455b5", "#9a7b00", "#5a6673"]
PAPER, ZERO = "#ffffff", "#c5ccd4"
# Heat maps go from orange through white to blue.
WARM, BLANK, COOL = "#e08a57", "#f7f7f7", "#6ba1dc"
_ON_DARK = dict(zip(SERIES, ["#7ab3f0", "#f0955f", "#56c9a6", "#bb98e6", "#d9bb4a", "#b4bec9"]))
_ON_DARK |= {INK: "#e3e8ee", GRID: "#2b343f", ZERO: "#566270", PAPER: "#1b222b"}
_ON_DARK |= {WARM: "#9c4a1c", BLANK: "#242d38", COOL: "#2f66a6"}
# The page wraps or shortens names further where it has no room for them.
NAME = 80
FONT = 'system-ui, -apple-system, "Segoe UI", Roboto, "Noto Sans", sans-serif'
LEGEND: Spec = {"orientation": "h", "y": 1.02, "yanchor": "bottom"}
DASHED = {"color": INK, "width": 1.1, "dash": "dash"}
SHARE = {"tickformat": ".0%", "range": [-0.02, 1.02]}


class Chart(Record, frozen=True):
    """A figure, with its title and how to read it as plain text. A `wide` one needs the page's whole width."""

    title: str
    reading: str
    figure: Spec
    wide: bool = False


@lru_cache
def label(text: str, most: int = NAME) -> str:
    """A user's text for plotly, which would otherwise act on tags, `%{fields}` and `$mathematics$`."""
    return html.escape(clip(printable(text), most), quote=False).replace("$", "&#36;").replace("{", "&#123;")


def numbers(values: ArrayLike) -> list[float]:
    """Values to about a millionth of their typical spread. In JSON, one that is not finite becomes null."""
    array = np.asarray(values, dtype=float)
    if len(finite := array[np.isfinite(array)]):
        middle = np.sort(finite)[len(finite) // 2]
        # Plotly cannot scale an axis to values that differ only by rounding.
        spread = max(np.sort(np.abs(finite - middle))[len(finite) // 2], abs(middle) * 1e-6)
        if 1e-15 < spread < 1e15:
            array = array.round(6 - math.floor(math.log10(spread)))
    return array.tolist()


def faded(color: str, opacity: float) -> str:
    return f"rgba({','.join(str(part) for part in bytes.fromhex(color[1:]))},{opacity})"


# What the page puts for each colour, and for the start of its `faded` form, in a dark theme.
DARK = _ON_DARK | {faded(a, 1).removesuffix(",1)"): faded(b, 1).removesuffix(",1)") for a, b in _ON_DARK.items()}


def dots(x: ArrayLike, y: ArrayLike, hover: Sequence[str] | None = None, color: str = BLUE, **more: object) -> Spec:
    """Points, fainter the more there are. `hover` must have been through `label`."""
    marker = {"color": faded(color, 0.3 if np.size(x) > 500 else 0.7), "size": 5 if np.size(x) > 100 else 7}
    tips = {"hoverinfo": "x+y"} if hover is None else {"hovertext": list(hover), "hoverinfo": "x+y+text"}
    return {"type": "scatter", "mode": "markers", "x": numbers(x), "y": numbers(y), "marker": marker, **tips, **more}


def line(x: ArrayLike, y: ArrayLike, color: str = BLUE, **more: object) -> Spec:
    style = {"line": {"color": color, "width": 2.2}, "hoverinfo": "x+y"}
    return {"type": "scatter", "mode": "lines", "x": numbers(x), "y": numbers(y), **style, **more}


def guide(x: ArrayLike, y: ArrayLike) -> Spec:
    """A dashed line to compare with."""
    return line(x, y, line=DASHED, hoverinfo="skip")


DIAGONAL = guide([0, 1], [0, 1])


def band(x: np.ndarray, low: np.ndarray, high: np.ndarray, color: str = BLUE) -> Spec:
    known = np.isfinite(low + high)
    outline = np.append(x[known], x[known][::-1]), np.append(low[known], high[known][::-1])
    return line(*outline, line={"width": 0}, fill="toself", fillcolor=faded(color, 0.14), hoverinfo="skip")


def whiskers(middle: ArrayLike, low: ArrayLike, high: ArrayLike, color: str = BLUE) -> Spec:
    above = np.subtract(high, middle)
    below = np.subtract(middle, low)
    return {"array": numbers(above), "arrayminus": numbers(below), "color": color, "thickness": 1.5, "width": 0}


def bars(values: Sequence[float], texts: Sequence[str]) -> Spec:
    """Horizontal bars for the axis that `names` makes."""
    tips = {"text": list(texts), "textposition": "outside", "cliponaxis": False, "hoverinfo": "skip"}
    places = {"x": numbers(values), "y": list(range(len(values)))}
    return {"type": "bar", "orientation": "h", "marker": {"color": BLUE}, **places, **tips}


def heat_map(values: Spec, colors: Sequence[str], lowest: int) -> Spec:
    """Cells that show their `text`, coloured from the `lowest` value up to 1."""
    scale = [[at / (len(colors) - 1), color] for at, color in enumerate(colors)]
    texts = {"texttemplate": "%{text}", "textfont": {"color": INK}, "hoverinfo": "text", "hoverongaps": False}
    looks = {"colorscale": scale, "zmin": lowest, "zmax": 1, "xgap": 2, "ygap": 2, "showscale": False}
    return {"type": "heatmap", **values, **texts, **looks}


def axis(title: str = "", **more: object) -> Spec:
    looks = {"gridcolor": GRID, "zerolinecolor": ZERO, "automargin": True}
    ticks = {"ticks": "", "ticklabelstandoff": 4, "exponentformat": "SI"}
    return {"title": {"text": label(title), "standoff": 8, "font": {"size": 12}}, **looks, **ticks, **more}


def names(texts: Sequence[str], title: str = "", *, downward: bool = True) -> Spec:
    """An axis of names at 0, 1, 2 and so on, so that two names never merge and none is read as a number or date."""
    ends = [-0.6, len(texts) - 0.4]
    ticks: Spec = {"tickvals": list(range(len(texts))), "ticktext": [label(text) for text in texts]}
    if not downward:
        # Left to choose an angle, plotly may hide the last name or never settle on its margins.
        crowded = max(width(text) + 1 for text in texts) * len(texts) > 36
        ticks |= {"tickangle": -40 * crowded, "ticklabeloverflow": "allow"}
    return axis(title, range=ends[::-1] if downward else ends, showgrid=False, zeroline=False, **ticks)


def figure(data: Sequence[Spec], x: Spec, y: Spec, rows: int | None = None, **more: object) -> Spec:
    """`rows` sizes a figure whose vertical axis holds that many names."""
    layout = {
        "height": 320 if rows is None else 50 + 24 * rows,
        # A figure that is being printed has no time to find its own margins.
        "margin": {"l": 10, "r": 20, "t": 10, "b": 48 if x["title"]["text"] else 24},
        "font": {"family": FONT, "size": 12, "color": INK},
        "paper_bgcolor": PAPER,
        "plot_bgcolor": PAPER,
        "showlegend": "legend" in more,
        "hovermode": "closest",
    }
    return {"data": list(data), "layout": {**layout, "xaxis": x, "yaxis": y, **more}}
