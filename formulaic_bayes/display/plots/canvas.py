"""What all figures share: colours, panels, users' text, and how they reach the screen."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from formulaic_bayes.lazy import mpl

# An alias is not evaluated until it is read, so these annotate without loading matplotlib.
type Artist = mpl.artist.Artist
type Axes = mpl.axes.Axes
type Figure = mpl.figure.Figure

MODEL, FAINT, ALARM = "#3b7cb3", "#8a8f98", "#c4402f"
# Readers with the common kinds of colour blindness can tell these apart.
SERIES = (MODEL, "#e08214", "#1b9e77", "#b2559b", "#56b4e9", "#8c613c", "#c9b400", "#666666")
_PALE = "#bcd4e8"
CROWD = 300
BANDS = (0.025, 0.25, 0.5, 0.75, 0.975)


def showing[**P](draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """`draw` for users: pyplot knows its figure, so that `plt.show()` and notebooks display it.

    The report calls it bare, so as to leave no figure open.
    """

    @wraps(draw)
    def shown(*arguments: P.args, **options: P.kwargs) -> Figure:
        import matplotlib.pyplot as plt

        return plt.figure(draw(*arguments, **options))

    return shown


def blank(width: float, height: float) -> Figure:
    from formulaic_bayes.display.plots.picture import Picture

    layout = mpl.layout_engine.ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.06)
    return Picture(figsize=(width, height), layout=layout)


def tidy(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize="small")
    return axes


def grid(
    rows: int, columns: int, size: tuple[float, float], **options: Any
) -> tuple[Figure, np.ndarray]:
    """A figure of this size in inches, and its panels by row and column."""
    figure = blank(*size)
    table = figure.subplots(rows, columns, squeeze=False, **options)
    for axes in table.flat:
        tidy(axes)
    return figure, table


def panels(count: int, across: int, each: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """So many panels in even rows of at most `across`. A lone one is drawn larger."""
    rows = math.ceil(count / across)
    columns = math.ceil(count / rows)
    zoom = 1.5 if count == 1 else 1
    figure = blank(zoom * each[0] * columns, 0.4 + zoom**0.5 * each[1] * rows)
    places = figure.add_gridspec(rows, columns)
    return figure, [tidy(figure.add_subplot(places[at])) for at in range(count)]


def colour(series: int) -> str:
    return SERIES[series % len(SERIES)]


def ink() -> Any:
    """The colour of observed data, which follows the user's style."""
    return mpl.rcParams["text.color"]


def plain(text: object, width: int = 40, lines: int = 1) -> str:
    """Users' text, shortened in the middle to fit, and never read as mathematics."""
    words = " ".join("".join(x if x.isprintable() else " " for x in str(text)).split())
    if len(words) > (room := width * lines):
        words = f"{words[: room // 2]}…{words[-(room // 2 - 1) :]}"
    return "\n".join(textwrap.wrap(words, width)).replace("$", r"\$")


def title(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", fontsize="medium")


def footnote(figure: Figure, text: str) -> None:
    """How to read the figure, beneath it."""
    width = int(figure.get_figwidth() * 14)
    figure.supxlabel(plain(text, width, lines=4), fontsize="small", color="#6b7078")


def legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    figure.legend(
        handles, labels, loc="outside upper right", ncols=8, frameon=False, fontsize="small"
    )


def name_ticks(axes: Axes, names: Sequence[object], room: int = 40) -> None:
    """Name the whole numbers of the x axis, which has room for about so many letters."""
    labels, each = [plain(name, 20) for name in names], room // len(names) - 1
    if each >= 9:
        axes.set_xticks(range(len(names)), [plain(name, each, 3) for name in names])
        return
    ticks = len(labels) if len(labels) <= room // 2 else room // 4
    if ticks == len(labels):
        axes.set_xticks(range(ticks), labels)
    else:
        axes.xaxis.set_major_locator(mpl.ticker.MaxNLocator(nbins=ticks, integer=True))
        axes.xaxis.set_major_formatter(
            lambda at, _: labels[int(at)] if 0 <= at < len(labels) else ""
        )
    if ticks * (max(map(len, labels)) + 1) > room:
        axes.tick_params("x", labelrotation=40, labelrotation_mode="xtick")


def intervals(axes: Axes, at: np.ndarray, bands: np.ndarray, upright: bool = False) -> None:
    """Medians with thick 50% and thin 95% intervals, from quantiles at `BANDS`."""
    lines, place = (axes.vlines, (at, bands[2])) if upright else (axes.hlines, (bands[2], at))
    if len(at) > CROWD:
        # The lines merge into bands, which only their shades can tell apart.
        lines(at, bands[0], bands[4], color=_PALE, linewidth=1, rasterized=True)
        lines(at, bands[1], bands[3], color=MODEL, linewidth=1, rasterized=True)
        axes.plot(*place, ".", color=ink(), markersize=1.5, rasterized=True)
        return
    lines(at, bands[0], bands[4], color=MODEL, linewidth=1.1)
    lines(at, bands[1], bands[3], color=MODEL, linewidth=3.2)
    axes.plot(*place, "o", color=MODEL, markerfacecolor="white", markersize=4.5)


def density(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ArviZ's density estimate, made on the unit interval so that units do not matter."""
    from arviz_stats.base import array_stats

    low, extent = values.min(), np.ptp(values)
    x, height, _ = array_stats.kde((values - low) / extent, grid_len=256, bw="silverman")
    return low + extent * x, height / extent
