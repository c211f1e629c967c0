"""A figure of the table that `compare` returns."""

from __future__ import annotations

import numpy as np
import pandas as pd

from formulaic_bayes.display.plots import canvas
from formulaic_bayes.display.plots.canvas import ALARM, FAINT, MODEL, Figure, plain
from formulaic_bayes.errors import UsageError

_COLUMNS = {"elpd_diff", "diff_se", "weight", "reliable"}


@canvas.showing
def plot_comparison(table: pd.DataFrame) -> Figure:
    """From `compare`'s table: each fit's distance from the best, and its stacking weight."""
    if not isinstance(table, pd.DataFrame) or not _COLUMNS.issubset(table.columns) or table.empty:
        remedy = "Write `fb.plot_comparison(fb.compare(fits))`."
        raise UsageError("This is not a table from `compare`.", remedy=remedy)
    names = [plain(_name(key, table.index.names), 50) for key in table.index]
    size = (6 + 0.065 * max(map(len, names)), 1.3 + (0.35 if len(table) < 20 else 0.2) * len(table))
    figure, ((left, right),) = canvas.grid(1, 2, size, sharey=True, width_ratios=(3.5, 1))
    rows, gap, se = np.arange(len(table)), table["elpd_diff"], table["diff_se"]
    colours = np.where(table["reliable"], MODEL, ALARM)
    left.axvline(0, color=FAINT, linewidth=0.8)
    for errors, width in ((2, 1.1), (1, 3.2)):
        left.hlines(rows, gap - errors * se, gap + errors * se, colours, linewidth=width)
    left.scatter(gap, rows, 26, "white", edgecolors=colours, zorder=3)
    left.set_yticks(rows, names)
    left.set(xlabel="elpd, less the best fit's", ylim=(len(table) - 0.4, -0.6))
    right.barh(rows, table["weight"], 0.55, color=colours, alpha=0.6)
    right.set(xlabel="stacking weight", xlim=(0, 1))
    for axes in (left, right):
        axes.tick_params(left=False)
    doubt = " Red scores cannot be trusted." * (not table["reliable"].all())
    canvas.footnote(figure, f"Lines span one and two standard errors of the difference.{doubt}")
    return figure


def _name(key: object, axes: list[str | None]) -> str:
    values = key if isinstance(key, tuple) and len(axes) > 1 else (key,)
    pairs = zip(axes, values, strict=True)
    return ", ".join(f"{axis} = {value}" if axis else str(value) for axis, value in pairs)
