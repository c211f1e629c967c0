"""Tables of the items' parameters, and of their information along a trait."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, cast

import numpy as np
import pandas as pd

from formulaic_bayes.errors import UsageError
from formulaic_bayes.items.columns import Column
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.predictions import choose
from formulaic_bayes.results.summary import describe
from formulaic_bayes.results.traits import columns_of, curves_of, one_trait, span_of


def item_table(fit: Fitted, statistic: str = "median") -> pd.DataFrame:
    """A row for each item, and for each group under `dif=`, with a column for each parameter.

    `statistic` is "median", "mean", "sd", "lower" or "upper".
    """
    choose("statistic", statistic, ("median", "mean", "sd", "lower", "upper"))
    entries = fit.model.graph.population_labels.entries
    stacked = fit.posterior.stacked(entries).reshape(len(entries), -1)
    values = describe(stacked, [each.label for each in entries], 0.95)[statistic]
    rows = [
        {"trait": trait.owner, "type": each.item.section.kind.name} | _parameters(each, values)
        for trait, each in columns_of(fit)
    ]
    table = pd.DataFrame(rows, _column_index([each for _, each in columns_of(fit)]))
    return table[sorted(table, key=lambda name: "[" in name)]


def information(
    fit: Fitted, trait: str | None = None, at: Iterable[float] | None = None
) -> pd.DataFrame:
    """Each item's Fisher information at values of the trait, then the `test`'s and its `se`.

    Under `dif=` an item's information is its groups' average, weighted by their answers.
    """
    chosen = one_trait(fit, trait)
    grid = span_of(fit, chosen) if at is None else _finite(at)
    columns, curves = curves_of(fit, chosen, grid, "information")
    weights, names = np.array([len(x.rows) for x in columns]), [x.item.name for x in columns]
    table = (
        pd.DataFrame(curves.mean(axis=0)[0] * weights[:, None])
        .groupby(np.array(names), sort=False)
        .sum()
    )
    table = table.div(pd.Series(weights).groupby(np.array(names)).sum(), axis=0).loc[table.index]
    table = table.T.set_axis(pd.Index(grid, name=chosen.owner))
    total = table.sum(axis=1)
    return pd.concat([table, total.rename("test"), (total**-0.5).rename("se")], axis=1)


def _finite(values: Iterable[float]) -> np.ndarray:
    numbers = pd.to_numeric(pd.Series(np.ravel(cast("Any", values))), errors="coerce").to_numpy(
        float
    )
    if not len(numbers) or not np.isfinite(numbers).all():
        raise UsageError(
            f"`at` cannot be {values!r}.", remedy="Give numbers, as in `at=[-1, 0, 1]`."
        )
    return numbers


def _parameters(column: Column, values: pd.Series) -> dict[str, float]:
    """Thresholds are numbered from the lowest step, so that items with other codes line up."""
    levels, found = column.item.levels, {}
    for quantity in ("slope", "difficulty", "guess", "sigma", "dif"):
        found[quantity] = column.label(quantity)[1]
    for at, (low, high) in enumerate(pairwise(levels), start=1):
        found[f"threshold[{at}]"] = column.label("threshold", f"{low}|{high}")[1]
        found |= {f"{x}[{high}]": column.label(x, high)[1] for x in ("slope", "intercept")}
    known = {name: float(values[label]) for name, label in found.items() if label in values}
    return known if column.item.section.free_slope else {"slope": 1.0} | known


def _column_index(columns: list[Column]) -> pd.Index:
    names = [each.item.name for each in columns]
    if all(each.group is None for each in columns):
        return pd.Index(names, name="item")
    return pd.MultiIndex.from_arrays(
        [names, [x.group or "" for x in columns]], names=["item", "group"]
    )
