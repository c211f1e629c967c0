"""Tables of the items' parameters, and of their information along a trait."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.errors import UsageError
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.items.answers import Column
from formulaic_bayes.results.draws import persons
from formulaic_bayes.results.draws.summary import describe
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.items.traits import columns_of, one_trait, span_of
from formulaic_bayes.validation import choose

_CURVE_DRAWS = 200


def item_table(fit: Fitted, statistic: str = "median") -> pd.DataFrame:
    """A row for each item, and for each group under `dif=`, with a column for each parameter.

    `statistic` is "median", "mean", "sd", "lower" or "upper".
    """
    choose("statistic", statistic, ("median", "mean", "sd", "lower", "upper"))
    entries = fit.model.graph.population_labels.entries
    stacked = fit.posterior.stacked(entries).reshape(len(entries), -1)
    values = describe(stacked, [each.label for each in entries], 0.95)[statistic]
    others = sorted({each.quantity.rpartition(".")[2] for each in entries} - {"dif"})
    quantities = list(dict.fromkeys(["slope", "difficulty", *others, "dif"]))
    rows = [
        {"trait": trait.owner, "type": each.item.section.kind.name}
        | _parameters(each, quantities, values)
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
    answers = pd.Series([len(x.rows) for x in columns], [x.item.name for x in columns])
    shares = answers / answers.groupby(level=0).transform("sum")
    table = pd.DataFrame(curves.mean(axis=0)[0] * shares.to_numpy()[:, None], answers.index)
    table = table.groupby(level=0, sort=False).sum().T.set_axis(pd.Index(grid, name=chosen.owner))
    total = table.sum(axis=1)
    return pd.concat([table, total.rename("test"), (total**-0.5).rename("se")], axis=1)


def curves_of(
    fit: Fitted, trait: Trait, grid: np.ndarray, wanted: str
) -> tuple[list[Column], np.ndarray]:
    """The trait's columns, and draws by layers by those columns by the grid."""
    from formulaic_bayes.results.items.item_curves import of_banks

    draws = fit.posterior.thinned(_CURVE_DRAWS)
    scores = {trait.name: grid + persons.origin_shifts(fit.posterior, draws)[trait.name]}
    curves = np.array(list(of_banks(fit.model.graph, draws, scores, wanted)))
    return [column for each, column in columns_of(fit) if each is trait], curves


def _finite(values: Any) -> np.ndarray:
    numbers = pd.to_numeric(pd.Series(np.ravel(values)), errors="coerce").to_numpy(float)
    if not len(numbers) or not np.isfinite(numbers).all():
        raise UsageError(
            f"`at` cannot be {values!r}.", remedy="Give numbers, as in `at=[-1, 0, 1]`."
        )
    return numbers


def _parameters(column: Column, quantities: list[str], values: pd.Series) -> dict[str, float]:
    """Thresholds are numbered from the lowest step, so that items with other codes line up."""
    found = {quantity: column.label(quantity)[1] for quantity in quantities}
    for at, (low, high) in enumerate(pairwise(column.item.levels), start=1):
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
