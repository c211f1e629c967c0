"""Figures of conditional effects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes import limits
from formulaic_bayes.data.levels import label
from formulaic_bayes.display.plots import canvas
from formulaic_bayes.display.plots.canvas import MODEL, SERIES, Artist, Axes, Figure, plain
from formulaic_bayes.errors import listing
from formulaic_bayes.results.estimands.conditional_effects import (
    Conditions,
    Curve,
    Predictor,
    brief,
    held_still,
)
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.prediction.predictions import Question


def plot_conditional(
    fit: Fitted,
    effect: str | Sequence[str] | None = None,
    *,
    kind: str = "mean",
    at: Mapping[str, Any] | None = None,
    prob: float = 0.95,
    response: str | None = None,
) -> Figure:
    """A figure of `conditional_effects`; by default, of each predictor and interaction."""
    conditions = Conditions(fit, response, kind, at)
    return effects(conditions.question, conditions.to_show(effect, prob), prob)


def effects(question: Question, curves: Sequence[Curve], prob: float) -> Figure:
    """A panel for each curve: the first predictor runs along it, and a second sets the colour."""
    views = [view for curve in curves for view in _views(question, curve)]
    limits.enforce(len(views), limits.PANELS, "panels", "Name one predictor.")
    has_legend = any(len(curve.predictors) > 1 for _, curve in views)
    figure, panels = canvas.panels(len(views), 3 - has_legend, (4.6 if has_legend else 3.3, 2.8))
    for axes, (quantity, curve) in zip(panels, views, strict=True):
        _panel(axes, curve, room=60 if len(views) == 1 else 36)
        axes.set_ylabel(plain(quantity, 28, 2))
    held = {name: value for curve in curves for name, value in curve.held.items()}
    settings = held_still(question, held)
    note = f"Medians and {100 * prob:g}% intervals."
    canvas.footnote(figure, note + f" Held unless shown: {listing(settings, 8)}." * bool(settings))
    return figure


def _panel(axes: Axes, curve: Curve, room: int) -> None:
    first, *second = curve.predictors
    lines = list(curve.table.groupby(level=1, sort=False)) if second else [("", curve.table)]
    is_crowded, keys = len(lines) > len(SERIES), []
    for at, (_, table) in enumerate(lines):
        colour = MODEL if is_crowded else SERIES[at]
        if first.is_discrete:
            x = np.arange(len(table)) + 0.6 * ((at + 0.5) / len(lines) - 0.5)
            keys.append(_points(axes, x, table, colour, len(curve.table)))
            continue
        table = table.sort_index(level=0)
        x = table.index.get_level_values(0).to_numpy(float)
        if not is_crowded:
            axes.fill_between(x, table["lower"], table["upper"], color=colour, alpha=0.2, lw=0)
        thin: dict[str, Any] = {"linewidth": 0.7, "alpha": 0.4, "rasterized": True}
        keys += axes.plot(x, table["median"], color=colour, **(thin if is_crowded else {}))
        axes.margins(x=0)
    if first.is_discrete:
        levels = lines[0][1].index.get_level_values(0)
        canvas.name_ticks(axes, [*map(label, levels)], room)
        axes.set_xlim(-0.6, len(levels) - 0.4)
    axes.set_xlabel(plain(first.name, 36))
    if is_crowded:
        canvas.title(axes, f"Each of {len(lines):,} values of {plain(second[0].name, 20)}")
    elif second:
        show = label if second[0].is_discrete else brief
        axes.legend(
            keys,
            [plain(show(value), 16, 2) for value, _ in lines],
            title=plain(second[0].name, 16, 2),
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            frameon=False,
            fontsize="small",
            handlelength=1.2,
        )


def _points(axes: Axes, x: np.ndarray, table: pd.DataFrame, colour: str, count: int) -> Artist:
    weight = 1 if count <= 40 else 0.4
    axes.vlines(x, table["lower"], table["upper"], color=colour, linewidth=1.5 * weight)
    return axes.plot(x, table["median"], "o", color=colour, markersize=5.5 * weight)[0]


def _views(question: Question, curve: Curve) -> list[tuple[str, Curve]]:
    """What each panel's height measures, and its curve. Categories are lines, or else panels."""
    outcome, categories = question.response.outcome, list(question.by_category())
    name = str(outcome.node).replace("`", "")
    if categories and len(curve.predictors) == 1:
        category = Predictor(name, True, categories, categories, None)
        return [("probability", replace(curve, predictors=(*curve.predictors, category)))]
    if categories:
        tables = ((each, curve.table.xs(each, level=-1)) for each in categories)
        return [(f"P({name} = {each})", replace(curve, table=table)) for each, table in tables]
    if question.kind == "mean" and outcome.family.support.categories == 2:
        return [(f"P({name} = {getattr(outcome.values, 'levels', '01')[1]})", curve)]
    return [(name if question.kind == "response" else f"{question.kind} of {name}", curve)]
