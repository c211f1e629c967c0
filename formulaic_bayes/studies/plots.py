"""Figures of a study's measures, and of a calibration's ranks."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from formulaic_bayes.display.plots import canvas
from formulaic_bayes.display.plots.canvas import FAINT, MODEL, Figure, plain
from formulaic_bayes.errors import UsageError
from formulaic_bayes.studies.uniformity import Uniformity

_BAND: dict[str, Any] = {"color": FAINT, "alpha": 0.3, "linewidth": 0}
_MOST_LABELS = 60


@canvas.showing
def measures(
    summary: pd.DataFrame, names: Sequence[str], labels: Sequence[str], prob: float
) -> Figure:
    _check_count(labels)
    keys = summary.index.to_frame(index=False)
    settings = keys.drop(columns=["model", "label"])
    shown = pd.Series([", ".join(map(str, row)) for row in settings.astype(object).to_numpy()])
    places, ticks = shown.factorize()
    models = list(keys["model"].unique())
    targets = {"bias": 0, "coverage": prob, "false_positive": 1 - prob, "effect_error": 0}
    width = min(max(3, 0.3 * len(ticks)), 12)
    size = (width * len(names), 2.3 * len(labels) + 0.8)
    figure, panels = canvas.grid(len(labels), len(names), size, sharex=True)
    for (row, column), axes in np.ndenumerate(panels):
        name = names[column]
        if name in targets:
            axes.axhline(targets[name], color=FAINT, linestyle=":", linewidth=1)
        for at, model in enumerate(models):
            own = ((keys["model"] == model) & (keys["label"] == labels[row])).to_numpy()
            x = places[own] + 0.5 * ((at + 0.5) / len(models) - 0.5)
            value, error = summary.loc[own, [name, f"{name}_mcse"]].to_numpy().T
            axes.errorbar(x, value, 2 * error, fmt="o", markersize=4, color=canvas.colour(at))
        canvas.title(axes, name.replace("_", " ") * (row == 0))
        axes.set_ylabel(plain(labels[row], 24, 2) * (column == 0))
        axes.set_xlim(-0.5, len(ticks) - 0.5)
        turn = 90 * (sum(map(len, ticks)) > 8 * width)
        axes.set_xticks(range(len(ticks)), [*map(plain, ticks)], rotation=turn)
    figure.supxlabel(plain(", ".join(settings), 80), fontsize="medium")
    canvas.legend(figure, panels[0, 0].containers, [*map(plain, models)])
    return figure


@canvas.showing
def ranks(
    by_label: Mapping[str, np.ndarray], uniformity: Callable[[int], Uniformity], level: float
) -> Figure:
    """A histogram with a 99% band for each bar, above the curve that the test reads."""
    _check_count(list(by_label))
    columns = min(len(by_label), 4)
    rows = math.ceil(len(by_label) / columns)
    figure = canvas.blank(3 * columns, 3.4 * rows)
    cells = figure.add_gridspec(rows, columns)
    for at, (label, values) in enumerate(by_label.items()):
        pair = cells[at].subgridspec(2, 1)
        above, below = (canvas.tidy(figure.add_subplot(pair[half])) for half in range(2))
        above.sharex(below)
        above.tick_params(labelbottom=False)
        count, test = len(values), uniformity(len(values))
        bins = 20 if count >= 400 else 10 if count >= 100 else 5
        above.axhspan(*stats.binom.interval(0.99, count, 1 / bins), **_BAND)
        above.hist(values, bins, range=(0, test.draws + 1), color=MODEL, rwidth=0.9)
        canvas.title(above, plain(label, 32))
        x = np.arange(1, test.draws + 1)
        below.fill_between(x, *(end / count - test.shares for end in test.band(level)), **_BAND)
        below.plot(x, test.at_or_below(values) / count - test.shares, color=MODEL)
        if at % columns == 0:
            above.set_ylabel("replications")
            below.set_ylabel("share below,\nless expected")
    figure.supxlabel("rank of the true value", fontsize="medium")
    return figure


def _check_count(labels: Sequence[str]) -> None:
    if len(labels) > _MOST_LABELS:
        cause = f"{len(labels):,} labels are too many for one figure."
        raise UsageError(cause, remedy=f"Pick at most {_MOST_LABELS} with `labels=`.")
