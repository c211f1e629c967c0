"""Figures of memberships, of effects over time, and of the model against the data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from formulaic_bayes.components.families.two_part import TwoPart
from formulaic_bayes.components.groups.grid import Grid
from formulaic_bayes.errors import UsageError
from formulaic_bayes.graph.nodes import Latent
from formulaic_bayes.results.predictions import Query, choose

if TYPE_CHECKING:
    from formulaic_bayes.model import Model
    from formulaic_bayes.results.fit import Fit

_MODEL, _DATA = "#3b7cb3", "#1a1a1a"
_REPLICATES = 200
_CURVES = 50


def attendance(model: Model, grouping: str | None) -> Figure:
    """A line for each client who attended, in order of first attendance."""
    grid = _grid(
        [each for each in model.bound.grids if each.layout.weighted], grouping, "an `mm` term"
    )
    table = model.bound.table
    members = grid.layout(table)
    steps, rows = members.levels.in_terms_of(grid.labels).codes, members.rows
    if keys := grid.layout.required(table):
        # A client's repeated measurements share one line.
        rows = table.column(keys[0]).factorize()[0][rows]
    rows = np.unique(rows, return_inverse=True)[1]
    first = np.full(rows.max() + 1, len(grid.labels))
    np.minimum.at(first, rows, steps)
    line = np.argsort(np.argsort(first, kind="stable"))[rows] + 1
    figure, axes = plt.subplots(figsize=(8, 5), layout="constrained")
    size = np.clip(min(450 / len(grid.labels), 280 / len(first)), 0.7, 9)
    axes.plot(steps, line, "s", color=_MODEL, markersize=size, markeredgewidth=0)
    axes.set(ylabel="clients, by first attendance", ylim=(len(first) + 1, 0))
    _label_steps(axes, grid)
    return figure


def effects_over_time(fit: Fit, grouping: str | None) -> Figure:
    """Each term's median effect by step, with 50% and 95% bands."""
    grid = _grid(
        [each for each in fit.model.bound.grids if each.options.serial]
        or list(fit.model.bound.grids),
        grouping,
        "a group term",
    )
    reports = {node.name: node.report for node in fit.model.graph.of_kind(Latent) if node.report}
    pooled = fit.posterior.pooled()
    panels = [
        (term, pooled[name][:, :, at])
        for name, report in reports.items()
        if report.quantity == f"{grid.layout.name}.effect"
        and report.plates[0].levels == grid.labels
        for at, term in enumerate(report.plates[1].levels)
    ]
    size = (8, 1 + 2.2 * len(panels))
    figure, column = plt.subplots(
        len(panels), squeeze=False, sharex=True, figsize=size, layout="constrained"
    )
    ends = np.cumsum([len(run) for run in grid.runs.values()])
    for axes, (term, draws) in zip(column[:, 0], panels, strict=True):
        quantiles = np.quantile(draws, [0.025, 0.25, 0.5, 0.75, 0.975], axis=0)
        for steps in np.split(np.arange(ends[-1]), ends[:-1]):
            for band, alpha in ((0, 0.18), (1, 0.3)):
                lower, upper = quantiles[[band, -1 - band]][:, steps]
                axes.fill_between(steps, lower, upper, color=_MODEL, alpha=alpha, linewidth=0)
            axes.plot(steps, quantiles[2, steps], color=_MODEL)
        axes.axhline(0, color=_DATA, linewidth=0.6)
        axes.set_ylabel(_plain(term))
        _label_steps(axes, grid)
        axes.label_outer()
    column[0, 0].set_title("Median effect, with 50% and 95% intervals", loc="left")
    return figure


def predictive_check(fit: Fit, query: Query) -> Figure:
    """Replicated data beside the observed; a two-part family shows its zeros and amounts apart."""
    table, outcome = fit.model.bound.table, query.response.outcome
    pooled = fit.posterior.pooled()
    picked = np.linspace(0, np.prod(fit.posterior.shape) - 1, _REPLICATES).astype(int)
    blocks = query.blocks(table, {name: each[picked] for name, each in pooled.items()})
    replicated, y = np.hstack([block for _, block in blocks]), outcome(table)
    name, two_part = _plain(str(outcome.node)), isinstance(outcome.family, TwoPart)
    figure, row = plt.subplots(
        1, 1 + two_part, squeeze=False, figsize=(5 + 4 * two_part, 3.8), layout="constrained"
    )
    amounts = row[0, -1]
    if two_part:
        row[0, 0].hist((replicated == 0).mean(axis=1), bins="auto", color=_MODEL, alpha=0.5)
        row[0, 0].axvline((y == 0).mean(), color=_DATA, linewidth=2)
        row[0, 0].set(title="Zeros", xlabel=f"share of rows with {name} = 0", ylabel="replicates")
        amounts.set(
            title="Amounts", xscale="log" if min(y.min(), replicated.min()) >= 0 else "linear"
        )
    curves = [(each, _MODEL, 0.2, 0.8) for each in replicated[:: _REPLICATES // _CURVES]]
    lines = [
        amounts.ecdf(shown, color=colour, alpha=alpha, linewidth=width)
        for values, colour, alpha, width in [*curves, (y, _DATA, 1, 2)]
        if len(shown := values[values != 0] if two_part else values)
    ]
    amounts.legend([lines[-1], lines[0]], ["observed", "replicated"], frameon=False)
    amounts.set(xlabel=f"{name}, where not zero" if two_part else name, ylabel="cumulative share")
    return figure


def _grid(grids: list[Grid], grouping: str | None, needed: str) -> Grid:
    if not grids:
        raise UsageError(f"This plot needs {needed}, and the model has none.")
    named = {grid.layout.name: grid for grid in reversed(grids)}
    grouping = grids[0].layout.name if grouping is None else grouping
    choose("grouping", grouping, list(named))
    return named[grouping]


def _label_steps(axes: Axes, grid: Grid) -> None:
    labels = grid.labels
    axes.xaxis.set_major_locator(MaxNLocator(nbins="auto", integer=True))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda at, _: _plain(labels[int(at)]) if 0 <= at < len(labels) else "")
    )
    axes.set_xlabel(_plain(grid.layout.name))
    for end in np.cumsum([len(run) for run in grid.runs.values()])[:-1]:
        axes.axvline(end - 0.5, color=_DATA, linewidth=0.6, linestyle=":")


def _plain(text: str) -> str:
    """matplotlib would read text between dollar signs as mathematics."""
    return text.replace("$", r"\$")
