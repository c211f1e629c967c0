"""Round up the numbers of rows and of levels, so that like tables share a compiled program.

Added rows are masked out of the likelihood. An added level has no rows and starts a series of its
own, so its effect integrates to one whatever the parameters are. The posterior of the rest stays.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formulaic_bayes.graph.expressions import Data
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.likelihoods import Likelihood, Unit
from formulaic_bayes.plan.conditional import resized
from formulaic_bayes.sizes import rounded_up

# With more rows, sampling the added ones would cost more than compiling.
_MOST_ROWS = 50_000
_FINER_FROM = 2048
_ROWS_STEP, _LEVELS_STEP = 64, 8


def plan_padding(graph: Graph) -> Graph:
    """Only the sampler pads, so the source and arguments that users see keep the true sizes."""
    rows = {name: len(data.value) for name, data in graph.data.items() if data.by_row}
    if graph.units != {Unit.ROW} or not 0 < max(rows.values(), default=0) <= _MOST_ROWS:
        return graph
    lengths = {name: bucket(count, _ROWS_STEP) for name, count in rows.items()}
    sizes = [f"{max(lengths.values()):,} rows"]
    for block in (each for each in graph.of_kind(Latent) if each.by_level):
        levels = bucket(len(block.fitted.value), _LEVELS_STEP)
        lengths |= {data.name: levels for data in block.by_level}
        sizes.append(f"{levels:,} levels of {block.name}")
    remark = f"The sampler pads to {', '.join(sizes)}, so that like tables share its program."
    return replace(graph.with_nodes([], remark), padding=lengths)


def padded(graph: Graph) -> Graph:
    """The graph with the lengths that `plan_padding` chose."""
    if not graph.padding:
        return graph
    arrays = {
        name: _lengthened(data, graph.padding[name])
        for name, data in graph.data.items()
        if name in graph.padding
    }
    masked = [
        _masked(node, graph.padding[node.observed.name])
        for node in graph.of_kind(Likelihood)
        if node.observed.by_row
    ]
    return resized(replace(graph.with_nodes(masked), padding={}), arrays)


def bucket(size: int, step: int) -> int:
    """A multiple of the step, and the nearer to the size the more that the excess would cost."""
    return rounded_up(size, 3 + (size > _FINER_FROM) + 2 * (size > _MOST_ROWS), step)


def _lengthened(data: Data, length: int) -> np.ndarray:
    """Real rows are repeated, since a masked row that is impossible would poison the gradient."""
    widths = [(0, length - len(data.value))] + [(0, 0)] * (data.value.ndim - 1)
    return np.pad(data.value, widths, "wrap" if data.by_row else "constant")


def _masked(node: Likelihood, length: int) -> Likelihood:
    is_real = np.arange(length) < len(node.observed.value)
    return node.weighted_by(Data(f"{node.name}.is real", 1.0 * is_real))
