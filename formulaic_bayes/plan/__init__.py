"""Passes that may change a graph's coordinates or its density's form, and never its posterior."""

from collections.abc import Callable, Iterable

from formulaic_bayes.graph.nodes import Graph
from formulaic_bayes.plan.duplicate_rows import merge_duplicate_rows
from formulaic_bayes.plan.forward_mode import sum_within_runs
from formulaic_bayes.plan.marginalize import plan_traits
from formulaic_bayes.plan.metropolis import choose_leaps
from formulaic_bayes.plan.pad import plan_padding
from formulaic_bayes.plan.qr import decorrelate_coefficients
from formulaic_bayes.plan.reparameterize import choose_centring
from formulaic_bayes.plan.reparameterize_weights import whiten_weights
from formulaic_bayes.plan.sufficient_statistics import condense_regressions

LATER_PASSES = (whiten_weights, decorrelate_coefficients, choose_centring, sum_within_runs)
PASSES = (
    plan_traits,
    *LATER_PASSES,
    merge_duplicate_rows,
    condense_regressions,
    choose_leaps,
    plan_padding,
)


def plan(graph: Graph, passes: Iterable[Callable[[Graph], Graph]] = PASSES) -> Graph:
    for improve in passes:
        graph = improve(graph)
    return graph
