"""Figures of subjects' parameters, and of choices over trials."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from formulaic_bayes.components.builder import Need
from formulaic_bayes.data.levels import Coded
from formulaic_bayes.results.contrasts import Subjects
from formulaic_bayes.results.learning import answers, evenly, learning_of, replays

if TYPE_CHECKING:
    from formulaic_bayes.results.fit import Fit

_PANELS_A_ROW = 3
_REPLICATES = 40
_MOST_BINS = 25


def subjects(parameters: Sequence[Subjects]) -> Figure:
    """Within each group, subjects in order of their medians, with 80% intervals."""
    width = min(len(parameters), _PANELS_A_ROW)
    height = math.ceil(len(parameters) / width)
    figure = plt.figure(figsize=(4 * width, 3.2 * height), layout="constrained")
    for place, each in enumerate(parameters, start=1):
        axes, groups = figure.add_subplot(height, width, place), each.groups.labels
        for at, group in enumerate(groups):
            bands = np.quantile(each.within(group), [0.1, 0.5, 0.9], axis=(0, 1))
            lower, median, upper = bands[:, np.argsort(bands[1])]
            x = at + np.linspace(-0.42, 0.42, len(median) + 2)[1:-1]
            axes.vlines(x, lower, upper, color=f"C{at}", alpha=0.35, linewidth=1)
            axes.plot(x, median, ".", color=f"C{at}")
            axes.hlines(each.within(group).mean(), at - 0.45, at + 0.45, "black", linewidth=1)
        axes.set_xticks(range(len(groups)), groups)
        axes.set_ylabel(each.pooled.parameter)
    figure.suptitle("Subjects' medians and 80% intervals, and each group's mean", fontsize="medium")
    return figure


def choices(fit: Fit, schedule: Any, by: str | None, seed: int) -> Figure:
    """A panel for each group and option. Trials are binned, and missed ones are left out."""
    trials, bound = learning_of(fit).trials, fit.model.bound
    table, options = bound.table, trials.options
    if schedule is None:
        data, picked = bound.encode(table, set(Need)), evenly(fit, _REPLICATES)
        simulated = np.concatenate(list(answers(fit, "response", data, picked, "keep", seed)))
    else:
        simulated = np.array([*map(options, replays(fit, schedule, _REPLICATES, "keep", seed))])
    by = by or next((x.grid.options.by.name for x in bound.pools if x.grid.options.by), None)
    groups = Coded.of(table.column_named(by)) if by else Coded(np.zeros(len(table)), ("all",))
    observed, step = options(table), trials.sequencing(table).step
    bins = step // math.ceil((step.max() + 1) / _MOST_BINS)
    shape = len(groups.labels), len(options.levels)
    size = (1 + 2.8 * shape[1], 0.9 + 2.2 * shape[0])
    figure, panels = plt.subplots(
        *shape, figsize=size, sharex=True, sharey=True, squeeze=False, layout="constrained"
    )
    for at, (group, row) in enumerate(zip(groups.labels, panels, strict=True)):
        used = (groups.codes == at) & ~np.isnan(observed)
        weights = (bins == np.unique(bins[used])[:, None]) & used
        weights = (weights / weights.sum(axis=1, keepdims=True)).T
        x = (step + 1) @ weights
        for level, number, axes in zip(options.levels, options.numbers, row, strict=True):
            shares = (simulated == number) @ weights
            axes.fill_between(x, *np.quantile(shares, [0.05, 0.95], axis=0), alpha=0.3, linewidth=0)
            kind = "one step ahead" if schedule is None else "simulated agents"
            axes.plot(x, shares.mean(axis=0), label=f"{kind}, with a 90% band")
            axes.plot(x, (observed == number) @ weights, ".", color="black", label="observed")
            axes.set_title(f"{group}: {level}" if by else level, fontsize="medium")
    figure.supxlabel("trial", fontsize="medium")
    figure.supylabel("share of choices", fontsize="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
