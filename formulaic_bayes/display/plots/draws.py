"""Figures of labelled draws: densities, traces and forests."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.display.plots import canvas
from formulaic_bayes.display.plots.canvas import (
    ALARM,
    BANDS,
    CROWD,
    FAINT,
    MODEL,
    Axes,
    Figure,
    plain,
)
from formulaic_bayes.errors import UsageError
from formulaic_bayes.graph.labels import Entry
from formulaic_bayes.results.draws.posterior import find_all
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.validation import Names, one_or_several

_DENSITIES, _TRACES = 24, 8
_MOST_AXES = 10
_MOST_TRACED_DRAWS = 2000
_READING = "Medians, with thick 50% and thin 95% intervals."


def chosen(fit: Fitted, labels: Names) -> list[Entry]:
    """The entries asked for, or else the population-level ones that are not fixed."""
    graph = fit.model.graph
    if labels is None:
        entries = graph.population_labels.entries
        entries = [each for each in entries if np.ptp(fit.posterior.stacked([each]))] or entries
    else:
        entries = find_all(graph, one_or_several(labels))
    if not entries:
        raise UsageError("There are no labels to plot.", remedy="Name at least one.")
    return entries


def plot_posterior(fit: Fitted, labels: Names = None) -> Figure:
    """Each label's density, with its median and intervals."""
    every = chosen(fit, labels)
    entries = every[:_DENSITIES] if labels is None else every
    _enforce_panels(entries)
    figure, panels = canvas.panels(len(entries), 4 if len(entries) <= 40 else 8, (2.5, 1.8))
    for axes, entry in zip(panels, entries, strict=True):
        draws = fit.posterior.stacked([entry]).ravel()
        bands = np.quantile(draws, BANDS)
        if _draw_density(axes, draws, MODEL):
            x, height = axes.lines[0].get_data()
            axes.fill_between(x, height, color=MODEL, alpha=0.18, linewidth=0)
        canvas.intervals(axes, np.zeros(1), bands[:, None])
        _bare(axes)
        canvas.title(axes, plain(entry.label, 26, 2))
    left_out = f" These are the first {len(entries)} of {len(every):,} labels; name any others."
    canvas.footnote(figure, _READING + left_out * (len(entries) < len(every)))
    return figure


def plot_trace(fit: Fitted, labels: Names = None) -> Figure:
    """Each chain's draws in order; by default, of the labels that mixed most slowly."""
    if fit.approximate:
        cause = "An approximate fit has no chains to trace."
        raise UsageError(cause, remedy='Use `plot_posterior`, or fit with `method="nuts"`.')
    entries = every = chosen(fit, labels)
    if labels is None and len(every) > _TRACES:
        sizes = fit.summary()["ess_bulk"]
        slowest = sorted(every, key=lambda entry: sizes[entry.label])[:_TRACES]
        entries = [entry for entry in every if entry in slowest]
    _enforce_panels(entries)
    size = (9, 0.9 + 1.3 * len(entries))
    figure, panels = canvas.grid(len(entries), 2, size, width_ratios=(1, 2.4))
    chains, count = fit.posterior.shape
    steps = np.arange(0, count, math.ceil(count / _MOST_TRACED_DRAWS))
    diverged = np.nonzero(fit.sampled.statistics.get("diverging", np.zeros((0, 0))))[1]
    for (left, right), entry in zip(panels, entries, strict=True):
        for chain, draws in enumerate(fit.posterior.stacked([entry])[0]):
            colour = canvas.colour(chain)
            _draw_density(left, draws, colour)
            right.plot(steps, draws[steps], color=colour, linewidth=0.5, alpha=0.7, rasterized=True)
        if len(diverged):
            foot = right.get_xaxis_transform()
            right.vlines(np.unique(diverged), 0, 0.1, ALARM, transform=foot, rasterized=True)
        right.margins(x=0)
        _bare(left)
        canvas.title(left, plain(entry.label, 70))
    notes = [
        "Each chain has a colour; chains that have mixed look alike." * (chains > 1),
        "Red ticks mark divergences." * bool(len(diverged)),
        f"These {len(entries)} of {len(every):,} labels mixed most slowly." * (entries != every),
    ]
    canvas.footnote(figure, " ".join(notes))
    return figure


def plot_forest(fit: Fitted, labels: Names = None) -> Figure:
    """Each label's median and intervals. Each kind of quantity has its own axis."""
    kinds: dict[str, list[Entry]] = {}
    for entry in (entries := chosen(fit, labels)):
        kinds.setdefault(_kind(fit, entry), []).append(entry)
    groups = list(kinds.values()) if len(kinds) <= _MOST_AXES else [entries]
    # In a crowd, only the small groups keep their names.
    are_named = [len(group) * len(entries) <= CROWD**2 for group in groups]
    heights = [
        0.22 * (len(group) + 0.6) if is_named else 4
        for group, is_named in zip(groups, are_named, strict=True)
    ]
    longest = min(max(len(entry.label) for entry in entries), 50)
    size = (5.5 + 0.065 * longest, 0.5 + sum(heights) + 0.36 * len(groups))
    figure, panels = canvas.grid(len(groups), 1, size, height_ratios=heights)
    figure.get_layout_engine().set(hspace=0)  # type: ignore[union-attr, call-arg]
    for axes, group, is_named in zip(panels[:, 0], groups, are_named, strict=True):
        bands = np.transpose([np.quantile(fit.posterior.stacked([x]), BANDS) for x in group])
        rows = np.arange(len(group))
        canvas.intervals(axes, rows, bands if is_named else bands[:, np.argsort(bands[2])])
        if is_named:
            axes.set_yticks(rows, [plain(entry.label, 50) for entry in group])
            axes.grid(axis="y", color=FAINT, alpha=0.15)
        else:
            axes.set_yticks([])
            axes.set_ylabel(f"{plain(group[0].quantity)}: {len(group):,} labels, by median")
        if bands.min() < 0 < bands.max() or np.abs(bands).min() < 2 * np.ptp(bands):
            axes.axvline(0, color=FAINT, linewidth=0.8, zorder=0)
        axes.set_ylim(len(group) - 0.2, -0.8)
        axes.tick_params(left=False, labeltop=is_named and len(group) > 40)
        axes.spines["left"].set_visible(False)
    canvas.footnote(figure, _READING if all(are_named) else "Medians, with 50% and 95% intervals.")
    return figure


def _kind(fit: Fitted, entry: Entry) -> str:
    report, last = fit.model.graph[entry.node].report, entry.quantity.rpartition(".")[2]
    return "coef" if report and report.is_of_coefficients and last != "Intercept" else last


def _draw_density(axes: Axes, draws: np.ndarray, colour: str) -> bool:
    """Whether there was one to draw. The outermost draws would squeeze the rest, so they go."""
    low, high = np.quantile(draws, [0.001, 0.999], method="nearest")
    if low < high:
        axes.plot(*canvas.density(draws[(draws >= low) & (draws <= high)]), color=colour, lw=1.2)
    return bool(low < high)


def _bare(axes: Axes) -> None:
    """A density's height says nothing that its shape does not."""
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axes.locator_params("x", nbins=4)
    axes.ticklabel_format(axis="x", scilimits=(-3, 5))


def _enforce_panels(entries: Sequence[Entry]) -> None:
    remedy = "Name fewer, or use `plot_forest`, which takes any number."
    limits.enforce(len(entries), limits.PANELS, "labels for one figure", remedy)
