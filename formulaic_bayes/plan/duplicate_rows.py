"""Rows that are alike in everything that the model reads are one row, counted so many times."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from formulaic_bayes.graph.expressions import Data
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.likelihoods import Likelihood, Unit
from formulaic_bayes.plan.conditional import resized

# With fewer, the sampler's own work outweighs the rows'.
FEWEST_ROWS = 2000
_MOST_DISTINCT_SHARE = 0.5


def merge_duplicate_rows(graph: Graph) -> Graph:
    """Rows that differ only in their weights merge too, so held-out rows change no array's size."""
    likelihoods = graph.of_kind(Likelihood)
    rows = len(likelihoods[0].observed.value)
    if graph.units != {Unit.ROW} or rows < FEWEST_ROWS:
        return graph
    unweighted = graph.with_nodes(replace(node, weights=()) for node in likelihoods)
    by_row = {name: data.value for name, data in unweighted.data.items() if data.by_row}
    kinds = np.zeros(rows, dtype=np.int64)
    for column in (each for value in by_row.values() for each in value.reshape(rows, -1).T):
        kinds = pd.factorize(kinds * rows + pd.factorize(column, use_na_sentinel=False)[0])[0]
        if kinds.max() >= _MOST_DISTINCT_SHARE * rows:
            return graph
    first = np.unique(kinds, return_index=True)[1]
    merged = resized(unweighted, {name: value[first] for name, value in by_row.items()})
    counts = (Data(f"{x.name}.count", np.bincount(kinds, x.row_weights), True) for x in likelihoods)
    return merged.with_nodes(
        map(Likelihood.weighted_by, merged.of_kind(Likelihood), counts),
        f"Duplicate rows are merged, which leaves {len(first):,}.",
    )
