"""Figures of memberships, and of a grouping's effects."""

from __future__ import annotations

from typing import Any

import numpy as np

from formulaic_bayes.display.plots import canvas
from formulaic_bayes.display.plots.canvas import BANDS, FAINT, MODEL, Axes, Figure, plain
from formulaic_bayes.errors import UsageError
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.terms.grid import Grid
from formulaic_bayes.validation import choose


def plot_attendance(model: CompiledModel, grouping: str | None = None) -> Figure:
    """Which levels of an `mm` term each client belongs to, in order of first attendance."""
    grid = _grid(
        [each for each in model.bound.grids if each.layout.weighted], grouping, "an `mm` term"
    )
    table = model.bound.rows_placed_by(grid)
    members = grid.layout(table)
    steps, rows = members.levels.in_terms_of(grid.labels).codes, members.rows
    if keys := grid.layout.required(table):
        # A client's repeated measurements share one line.
        rows = table.column(keys[0]).factorize()[0][rows]
    rows = np.unique(rows, return_inverse=True)[1]
    first = np.full(rows.max() + 1, len(grid.labels))
    np.minimum.at(first, rows, steps)
    line = np.argsort(np.argsort(first, kind="stable"))[rows] + 1
    figure, ((axes,),) = canvas.grid(1, 1, (8, 5))
    size = np.clip(min(450 / len(grid.labels), 280 / len(first)), 0.7, 9)
    axes.plot(steps, line, "s", color=MODEL, markersize=size, markeredgewidth=0, rasterized=True)
    axes.set(ylabel="clients, by first attendance", ylim=(len(first) + 1, 0))
    _label_steps(axes, grid)
    return figure


def plot_effects(fit: Fitted, grouping: str | None = None) -> Figure:
    """A grouping's effects by level, as a band where the levels have an order."""
    grids = sorted(fit.model.bound.grids, key=lambda grid: not grid.options.serial)
    grid, pooled = _grid(grids, grouping, "a group term"), fit.posterior.pooled()
    terms = [
        (term, pooled[node.name][:, :, at])
        for node in fit.model.graph.effects
        if node.report
        and node.report.quantity == f"{grid.layout.name}.effect"
        and node.report.plates[0].levels == grid.labels
        for at, term in enumerate(node.report.plates[1].levels)
    ]
    if not terms:
        raise UsageError(f"`{grid.layout.name}` reports no effects.", remedy="Use `plot_subjects`.")
    figure, column = canvas.grid(len(terms), 1, (8, 1.2 + 2 * len(terms)), sharex=True)
    ends = np.cumsum([len(run) for run in grid.runs.values()])
    for axes, (term, draws) in zip(column[:, 0], terms, strict=True):
        bands = np.quantile(draws, BANDS, axis=0)
        if grid.options.serial or grid.layout.weighted:
            for steps in np.split(np.arange(ends[-1]), ends[:-1]):
                _band(axes, steps, bands[:, steps])
        else:
            canvas.intervals(axes, np.arange(ends[-1]), bands, upright=True)
        axes.axhline(0, color=FAINT, linewidth=0.8, zorder=0)
        axes.set_ylabel(plain(term, 24, 2))
        _label_steps(axes, grid)
        axes.label_outer()
    canvas.footnote(figure, "Median effects, with 50% and 95% intervals.")
    return figure


def _band(axes: Axes, steps: np.ndarray, bands: np.ndarray) -> None:
    look: dict[str, Any] = {"color": MODEL, "rasterized": len(steps) > canvas.CROWD}
    for band, alpha in ((0, 0.18), (1, 0.3)):
        axes.fill_between(steps, bands[band], bands[-1 - band], alpha=alpha, linewidth=0, **look)
    axes.plot(steps, bands[2], **look)


def _grid(grids: list[Grid], grouping: str | None, needed: str) -> Grid:
    if not grids:
        raise UsageError(f"This plot needs {needed}, and the model has none.")
    named = {grid.layout.name: grid for grid in reversed(grids)}
    grouping = grids[0].layout.name if grouping is None else grouping
    choose("grouping", grouping, list(named))
    return named[grouping]


def _label_steps(axes: Axes, grid: Grid) -> None:
    canvas.name_ticks(axes, grid.labels, room=70)
    axes.set_xlabel(plain(grid.layout.name))
    for end in np.cumsum([len(run) for run in grid.runs.values()])[:-1]:
        axes.axvline(end - 0.5, color=FAINT, linewidth=0.8, linestyle=":")
