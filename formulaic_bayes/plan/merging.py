"""Rows that are alike in everything that the model reads are one row, counted so many times."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from formulaic_bayes.graph.expressions import Call, Data, call
from formulaic_bayes.graph.nodes import Graph, Likelihood
from formulaic_bayes.plan.evidence import resized
from formulaic_bayes.plan.padding import has_independent_rows

# With fewer, the sampler's own work outweighs the rows'.
FEWEST_ROWS = 2000
_MOST_DISTINCT_SHARE = 0.5
_COUNTABLE = ("responses.Response", "additions.Truncated", "additions.Censored")


def merge_rows(graph: Graph) -> Graph:
    by_row = {name: data.value for name, data in graph.data.items() if data.by_row}
    rows, likelihoods = len(next(iter(by_row.values()), ())), graph.of_kind(Likelihood)
    laws = [node.distribution for node in likelihoods]
    is_countable = all(isinstance(law, Call) and law.function in _COUNTABLE for law in laws)
    if rows < FEWEST_ROWS or not (is_countable and has_independent_rows(graph)):
        return graph
    kinds = np.zeros(rows, dtype=np.int64)
    for column in (each for value in by_row.values() for each in value.reshape(rows, -1).T):
        kinds = pd.factorize(kinds * rows + pd.factorize(column, use_na_sentinel=False)[0])[0]
        if kinds.max() >= _MOST_DISTINCT_SHARE * rows:
            return graph
    _, first, counts = np.unique(kinds, return_index=True, return_counts=True)
    graph = resized(graph, {name: value[first] for name, value in by_row.items()})
    times = Data("rows alike", counts.astype(float), by_row=True)
    return graph.with_nodes(
        [
            replace(node, distribution=call("additions.Weighted", node.distribution, times))
            for node in graph.of_kind(Likelihood)
        ],
        f"Rows that are alike are merged, which leaves {len(first):,}.",
    )
