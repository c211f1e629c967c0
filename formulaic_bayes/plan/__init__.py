"""Graph-to-graph passes. Each may change the sampler's coordinates, and never the posterior."""

from formulaic_bayes.graph.nodes import Graph
from formulaic_bayes.plan.centring import choose_centring
from formulaic_bayes.plan.scaling import decorrelate_coefficients

PASSES = (decorrelate_coefficients, choose_centring)


def plan(graph: Graph) -> Graph:
    for improve in PASSES:
        graph = improve(graph)
    return graph
