"""Choose the parameters that take independence Metropolis steps between transitions."""

from __future__ import annotations

from dataclasses import replace

from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.plan.conditional import Conditional

# With more, hardly any proposal is accepted.
_MOST_PARAMETERS = 16


def choose_metropolis(graph: Graph) -> Graph:
    """Those of processes. Non-centred effects would move too far with each proposal."""
    blocks = [
        x for x in graph.of_kind(Latent) if x.memory and isinstance(x.coordinates, Conditional)
    ]
    laws = [replace(block, coordinates=None) for block in blocks]
    beneath = [
        x for x in graph.in_dependency_order(laws) if isinstance(x, Parameter) and len(x.free)
    ]
    if not 0 < sum(len(node.free) for node in beneath) <= _MOST_PARAMETERS:
        return graph
    names = ", ".join(block.name for block in blocks)
    remark = f"Between transitions, the parameters of {names} take independence Metropolis steps."
    return replace(graph.with_nodes([], remark), metropolis=tuple(node.name for node in beneath))
