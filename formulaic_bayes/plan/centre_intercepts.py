"""An intercept whose prior is at a typical row becomes a parameter for that row's value."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formulaic_bayes.graph.expressions import Attribute, Data, Index, Method, Operation, Ref, call
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.nodes import Derived, Parameter
from formulaic_bayes.graph.priors import INF


def centre_intercepts(graph: Graph) -> Graph:
    for node in graph.of_kind(Parameter):
        is_unbounded = [prior.cut_to(*node.bounds) == (-INF, INF) for prior in node.priors]
        if node.centre is None or not is_unbounded[0] or 0 not in node.free:
            continue
        centre = np.append(0, node.centre)
        near, spread = node.near.copy(), node.spread.copy()
        near[0] += centre @ near
        if spread.ndim == 2:
            spread[0] += (centre * is_unbounded) @ spread
        centred = replace(
            node, name=f"{node.name}.centred", report=None, near=near, spread=spread, centre=None
        )
        shift = Operation("@", (Data(f"{node.name}.typical_row", centre), Ref(centred.name)))
        intercept = Index(Attribute(call("jnp.asarray", Ref(centred.name)), "at"), 0)
        value = Method(intercept, "subtract", (shift,))
        graph = graph.with_nodes([centred, Derived(node.name, value, report=node.labels)])
    return graph
