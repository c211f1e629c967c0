"""Passes that may change a graph's coordinates or its density's form, and never its posterior."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.plan.blocks import update_by_level
from formulaic_bayes.plan.centre_intercepts import centre_intercepts
from formulaic_bayes.plan.duplicate_rows import merge_duplicate_rows
from formulaic_bayes.plan.forward_mode import sum_within_runs
from formulaic_bayes.plan.marginalize import marginalize_traits
from formulaic_bayes.plan.metropolis import choose_metropolis
from formulaic_bayes.plan.pad import plan_padding
from formulaic_bayes.plan.qr import decorrelate_coefficients
from formulaic_bayes.plan.reparameterize import reparameterize
from formulaic_bayes.plan.sufficient_statistics import reduce_to_sufficient_statistics

LATER_PASSES = (reparameterize, decorrelate_coefficients, sum_within_runs)
PASSES_FOR_GRADIENTS = (
    marginalize_traits,
    *LATER_PASSES,
    merge_duplicate_rows,
    reduce_to_sufficient_statistics,
    choose_metropolis,
    centre_intercepts,
    plan_padding,
)
"""Those that leave a posterior which is near normal in the sampler's coordinates."""
PASSES = (update_by_level, *PASSES_FOR_GRADIENTS)


def plan(graph: Graph, passes: Iterable[Callable[[Graph], Graph]] = PASSES) -> Graph:
    for improve in passes:
        graph = improve(graph)
    return graph


def spell_out(graph: Graph) -> Graph:
    """No plan: the model's own coordinates, and NumPyro's own distributions where it has them."""
    return replace(centre_intercepts(graph), in_plain_numpyro=True)
