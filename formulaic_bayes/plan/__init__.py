"""Graph-to-graph passes. Each may change the sampler's coordinates, and never the posterior."""

from formulaic_bayes.graph.nodes import Graph
from formulaic_bayes.plan.centring import choose_centring
from formulaic_bayes.plan.recurrences import sum_within_runs
from formulaic_bayes.plan.scaling import decorrelate_coefficients

PASSES = (decorrelate_coefficients, choose_centring, sum_within_runs)


def plan(graph: Graph) -> Graph:
    for improve in PASSES:
        graph = improve(graph)
    return graph
