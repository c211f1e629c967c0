"""Figures of subjects' parameters, and of choices over trials."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from formulaic_bayes import limits
from formulaic_bayes.data.levels import Coded
from formulaic_bayes.display.plots import canvas
from formulaic_bayes.display.plots.canvas import MODEL, Figure, ink, plain
from formulaic_bayes.results.estimands.contrasts import Subjects, pooled_parameters
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.prediction.predictions import Question
from formulaic_bayes.results.simulation.learning import replays, rule_named
from formulaic_bayes.rules.statement import RuleResponse
from formulaic_bayes.validation import Names, one_or_several

_PANELS_A_ROW = 3
_REPLICATES = 40
_MOST_BINS = 25


def plot_subjects(fit: Fitted, parameters: Names = None, by: str | None = None) -> Figure:
    """Each subject's value of each pooled parameter, in order within its group."""
    names = one_or_several(parameters or pooled_parameters(fit))
    pooled = [Subjects(fit, name, by) for name in names]
    figure, panels = canvas.panels(len(pooled), _PANELS_A_ROW, (3.6, 2.9))
    for axes, each in zip(panels, pooled, strict=True):
        for at, group in enumerate(each.groups.labels):
            bands = np.quantile(each.within(group), [0.1, 0.5, 0.9], axis=(0, 1))
            lower, median, upper = bands[:, np.argsort(bands[1])]
            x = at + np.linspace(-0.42, 0.42, len(median) + 2)[1:-1]
            look: dict[str, Any] = {"color": canvas.colour(at), "rasterized": len(x) > 100}
            axes.vlines(x, lower, upper, alpha=0.35, linewidth=1, **look)
            axes.plot(x, median, ".", **look)
            axes.hlines(each.within(group).mean(), at - 0.45, at + 0.45, ink(), linewidth=1)
        canvas.name_ticks(axes, each.groups.labels)
        axes.set_ylabel(plain(each.pooled.parameter, 28))
    canvas.footnote(figure, "Subjects' medians and 80% intervals, and each group's mean.")
    return figure


def plot_choices(
    fit: Fitted,
    schedule: Any = None,
    *,
    by: str | None = None,
    seed: int | None = None,
    response: str | None = None,
) -> Figure:
    """Each option's share of choices over bins of trials, observed and simulated.

    With a schedule the agents learn from their own choices; without one, each simulated
    choice is one step ahead of the subject's own history. Missed trials are left out.
    """
    rule, bound = rule_named(fit, response), fit.model.bound
    table, options = bound.table, rule.trials.options
    by = by or next((x.grid.options.by.name for x in bound.pools if x.grid.options.by), None)
    groups = Coded.of(table.column_named(by)) if by else Coded(np.zeros(len(table)), ("all",))
    observed, step = options(table), rule.trials.sequencing(table).step
    bins = step // math.ceil((step.max() + 1) / _MOST_BINS)
    shape = len(groups.labels), len(options.levels)
    remedy = "Give `by=` a column with fewer groups, or use `plot_check`."
    limits.enforce(math.prod(shape), limits.PANELS, "groups times options", remedy)
    used = np.flatnonzero(~np.isnan(observed) & (groups.codes >= 0))
    keys = np.column_stack([groups.codes[used], bins[used]])
    cells, place, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    weights = sparse.csr_array((1 / counts[place], (place, used)), (len(cells), len(table)))

    def shares(chosen: np.ndarray) -> np.ndarray:
        """Options by cells, where a cell is one group's bin of trials."""
        return np.array([weights @ (chosen == number) for number in options.numbers])

    simulated = np.array([*map(shares, _simulated(fit, rule, schedule, fit.seed_or(seed)))])
    bands, means = np.quantile(simulated, [0.05, 0.95], axis=0), simulated.mean(axis=0)
    x, actual = weights @ (step + 1), shares(observed)
    size = (max(5.5, 1 + 2.3 * shape[1]), 1 + 2 * shape[0])
    figure, panels = canvas.grid(*shape, size, sharex=True, sharey=True)
    for at, (group, row) in enumerate(zip(groups.labels, panels, strict=True)):
        own = cells[:, 0] == at
        for option, (level, axes) in enumerate(zip(options.levels, row, strict=True)):
            axes.fill_between(x[own], *bands[:, option, own], color=MODEL, alpha=0.3, linewidth=0)
            axes.plot(x[own], means[option, own], color=MODEL)
            axes.plot(x[own], actual[option, own], ".", color=ink())
            canvas.title(axes, plain(f"{group}: {level}" if by else level, 26))
        row[0].set_ylabel("share of choices")
    for axes in panels[-1]:
        axes.set_xlabel("trial")
    kind = "one step ahead" if schedule is None else "simulated agents"
    canvas.legend(figure, axes.lines[::-1], ["observed", f"{kind}, with a 90% band"])
    return figure


def _simulated(fit: Fitted, rule: RuleResponse, schedule: Any, seed: int) -> Iterable[np.ndarray]:
    """Every trial's choice, in each replicate."""
    if schedule is not None:
        return map(rule.trials.options, replays(fit, schedule, _REPLICATES, "keep", seed))
    question, draws = (
        Question(fit.model, rule, "response", seed=seed),
        fit.posterior.thinned(_REPLICATES),
    )
    return np.hstack([block for _, block in question.blocks(fit.model.bound.table, draws)])
