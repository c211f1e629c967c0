"""Passes that may change a graph's coordinates or its density's form, and never its posterior."""

from collections.abc import Callable, Iterable

from formulaic_bayes.graph.nodes import Graph
from formulaic_bayes.plan.centring import choose_centring
from formulaic_bayes.plan.leaping import choose_leaps
from formulaic_bayes.plan.merging import merge_rows
from formulaic_bayes.plan.padding import plan_padding
from formulaic_bayes.plan.recurrences import sum_within_runs
from formulaic_bayes.plan.regressions import condense_regressions
from formulaic_bayes.plan.scaling import decorrelate_coefficients
from formulaic_bayes.plan.shrinkage import whiten_weights
from formulaic_bayes.plan.traits import plan_traits

LATER_PASSES = (whiten_weights, decorrelate_coefficients, choose_centring, sum_within_runs)
PASSES = (plan_traits, *LATER_PASSES, merge_rows, condense_regressions, choose_leaps, plan_padding)


def plan(graph: Graph, passes: Iterable[Callable[[Graph], Graph]] = PASSES) -> Graph:
    for improve in passes:
        graph = improve(graph)
    return graph
