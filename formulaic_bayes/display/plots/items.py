"""Figures of items, and of the traits that they measure."""

from __future__ import annotations

import numpy as np

from formulaic_bayes.display.plots import canvas
from formulaic_bayes.display.plots.canvas import FAINT, MODEL, SERIES, Axes, Figure, ink, plain
from formulaic_bayes.items.answers import Column
from formulaic_bayes.results.draws import persons
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.items import item_tables, traits
from formulaic_bayes.validation import Names, choose, one_or_several

_MOST_PANELS, _MOST_MAPPED, _MOST_NAMED = 30, 60, 8
_DRAWS = 50
_GROUP_LINES = ("-", "--", ":", "-.")


def plot_items(fit: Fitted, items: Names = None) -> Figure:
    """Each category's probability, or a continuous item's mean, along the trait."""
    known = list(dict.fromkeys(x.item.name for _, x in traits.columns_of(fit)))
    names = known[:_MOST_PANELS] if items is None else one_or_several(items)
    for name in names or [""]:
        choose("items", name, known)
    figure, panels = canvas.panels(len(names), 4, (2.9, 2.3))
    for trait in dict.fromkeys(
        x for x, column in traits.columns_of(fit) if column.item.name in names
    ):
        grid = traits.span_of(fit, trait)
        columns, curves = item_tables.curves_of(fit, trait, grid, "curves")
        for name, axes in zip(names, panels, strict=True):
            own = [at for at, column in enumerate(columns) if column.item.name == name]
            for number, at in enumerate(own):
                _draw_curves(axes, grid, columns[at], curves[:, :, at], number)
                axes.set_xlabel(plain(trait.owner))
    rest = f" The first {len(names)} of {len(known)} items."
    canvas.footnote(figure, "Medians and 95% bands." + rest * (items is None and known != names))
    return figure


def _draw_curves(
    axes: Axes, grid: np.ndarray, column: Column, curves: np.ndarray, group: int
) -> None:
    lower, median, upper = np.quantile(curves, [0.025, 0.5, 0.975], axis=0)
    style, levels = _GROUP_LINES[group % len(_GROUP_LINES)], column.item.levels
    for at, level in enumerate(levels or [""]):
        colour = canvas.colour(at)
        axes.fill_between(grid, lower[at], upper[at], color=colour, alpha=0.15, linewidth=0)
        axes.plot(grid, median[at], style, color=colour, linewidth=1.3)
        if level and not group:
            peak = int(np.clip(median[at].argmax(), 8, len(grid) - 9))
            place = (grid[peak], median[at, peak] + 0.03)
            axes.text(*place, plain(level, 12), color=colour, ha="center", fontsize="small")
    if column.group is not None:
        axes.plot([], [], style, color=ink(), label=plain(column.group, 12))
        axes.legend(frameon=False, fontsize="x-small", loc="center left")
    axes.set(ylim=(0, 1.15) if levels else None, ylabel="probability" if levels else "mean")
    canvas.title(axes, plain(column.item.name, 28))


def plot_information(fit: Fitted, trait: str | None = None) -> Figure:
    """Each item's information along the trait, beside the whole test's."""
    table = item_tables.information(fit, trait)
    figure, (of_items, of_test) = canvas.panels(2, 2, (4.2, 3.2))
    items, (test, se) = table.iloc[:, :-2], table.iloc[:, -2:].T.to_numpy()
    named = items.max().nlargest(_MOST_NAMED).index
    for name in items.columns.difference(named):
        of_items.plot(items[name], color=FAINT, linewidth=0.5, alpha=0.6)
    lines = [of_items.plot(items[x], color=y)[0] for x, y in zip(named, SERIES, strict=False)]
    canvas.legend(figure, lines, [plain(name, 14) for name in named])
    of_test.plot(table.index, test, color=MODEL)
    errors = of_test.twinx()
    errors.plot(table.index, se, "--", color=ink(), linewidth=1)
    errors.set(ylabel="standard error (dashed)", ylim=(0, 4 * se.min()))
    for axes, title in ((of_items, "Items"), (of_test, "Whole test")):
        axes.set(xlabel=plain(table.index.name), ylabel="information", ylim=(0, None))
        canvas.title(axes, title)
    return figure


def plot_person_item(fit: Fitted, trait: str | None = None) -> Figure:
    """The persons' scores above the items' thresholds, on one scale."""
    chosen = traits.one_trait(fit, trait)
    scores = traits.scores(fit, trait=trait).iloc[traits.respondents(fit, chosen)]
    shown = [owner is chosen and bool(x.item.levels) for owner, x in traits.columns_of(fit)]
    items = item_tables.item_table(fit)[shown]
    places = items.filter(regex=r"^threshold\[")
    if "difficulty" in items:
        alone = items["difficulty"].where(places.isna().all(axis=1))
        places = places.assign(difficulty=alone)
    places = places.dropna(how="all")
    places = places.iloc[np.argsort(places.mean(axis=1))]
    height = 0.22 * min(max(len(places), 4), _MOST_MAPPED)
    figure, axes = canvas.grid(2, 1, (7, height + 2.6), sharex=True, height_ratios=(1.6, height))
    (above,), (below,) = axes
    above.hist(scores["mean"], bins=40, color=MODEL)
    above.set_ylabel("persons")
    rows = np.arange(len(places))
    below.hlines(rows, places.min(axis=1), places.max(axis=1), color=FAINT, linewidth=0.8)
    for at, name in enumerate(places):
        colour = ink() if name == "difficulty" else canvas.colour(at)
        if places[name].notna().any():
            below.plot(places[name], rows, "o", color=colour, markersize=4, label=name)
    names = [" ".join(np.atleast_1d(each)).strip() for each in places.index]
    step = 1 + len(places) // _MOST_MAPPED
    below.set_yticks(rows[::step], [plain(name, 24) for name in names[::step]])
    # A weak item's thresholds may lie very far out, and would flatten the rest.
    low, high = scores["mean"].mean() + np.array([-6, 6]) * np.hypot(
        scores["mean"].std(), scores["sd"].mean()
    )
    below.set(
        xlabel=plain(chosen.owner),
        xlim=np.clip(below.get_xlim(), low, high),
        ylim=(-1, len(places)),
    )
    canvas.legend(figure, *below.get_legend_handles_labels())
    return figure


def plot_trait(fit: Fitted, trait: str | None = None) -> Figure:
    """The trait's distribution under the model, beside draws of the persons' scores."""
    chosen, draws = traits.one_trait(fit, trait), fit.posterior.thinned(_DRAWS)
    figure, (axes,) = canvas.panels(1, 1, (4.2, 3.0))
    graph, name = fit.model.graph, chosen.name
    scores = draws if name in draws else persons.drawn_scores(graph, graph.arrays, draws, fit.seed)
    given = scores[name] - persons.origin_shifts(fit.posterior, draws)[name]
    population = traits.population_draws(fit, chosen, draws)
    low, high = np.quantile([given, population], [0.0005, 0.9995])
    edges = np.linspace(low, high, 50).tolist()
    axes.hist(given.ravel(), edges, density=True, color=FAINT, alpha=0.5, label="given the answers")
    axes.plot(*canvas.density(population.ravel()), color=MODEL, label="the model's population")
    axes.set(xlabel=plain(chosen.owner), xlim=(low, high), yticks=[])
    axes.legend(frameon=False, fontsize="small")
    canvas.footnote(figure, "Both pool the persons and the posterior's draws; they should agree.")
    return figure
