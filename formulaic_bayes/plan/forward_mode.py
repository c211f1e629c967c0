"""The sampler needs only each run's total likelihood; `rules.forward_mode` has the mathematics."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formulaic_bayes.graph.expressions import Data, Ref, call
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.likelihoods import Likelihood
from formulaic_bayes.graph.predictors import Varying
from formulaic_bayes.graph.recurrences import Choices, Recurrence
from formulaic_bayes.plan.conditional import Conditional

# With fewer parameters a subject seldom has two modes.
_FEWEST_FOR_METROPOLIS = 3


def sum_within_runs(graph: Graph) -> Graph:
    for node in graph.of_kind(Likelihood):
        if not isinstance(node.distribution, Choices):
            continue
        learner = graph[node.distribution.recurrence.name]
        assert isinstance(learner, Recurrence)
        trials = {name: data.value for name, data in learner.trials}
        by_trial = np.zeros(trials["choice"].shape)
        by_trial[trials["step"], trials["run"]] = node.row_weights
        weights = Data(f"{node.name}.weights", by_trial) if node.weights else None
        runs = call("rules.forward_mode.Runs", Ref(learner.name), weights=weights)
        graph = graph.with_nodes(
            [replace(node, distribution=runs, weights=())],
            f"Each run of {node.name} is summed as it goes, with forward-mode derivatives "
            "unless a parameter changes within it.",
        )
        graph = _with_metropolis_steps(graph, node.name, trials["cell"])
    return graph


def _with_metropolis_steps(graph: Graph, likelihood: str, cell: np.ndarray) -> Graph:
    """These steps need one block of independent innovations, which only this likelihood reads.

    Each run must lie in one of its levels.
    """
    blocks = graph.of_kind(Latent)
    if len(blocks) != 1 or not isinstance(conditional := blocks[0].coordinates, Conditional):
        return graph
    block, term = blocks[0], conditional.splits[0].terms[0]
    unaffected = graph.without([block.name]).nodes
    readers = {x.name for x in graph.of_kind(Likelihood) if x not in unaffected}
    if readers != {likelihood} or not isinstance(term, Varying) or term.weights:
        return graph
    levels = np.atleast_2d(term.index.value[cell])
    are_tied = block.memory or block.distribution.is_student
    if are_tied or (levels != levels[0]).any() or block.shape[1] < _FEWEST_FOR_METROPOLIS:
        return graph
    runs = (likelihood, Data(f"{block.name}.level of run", levels[0]))
    return graph.with_nodes(
        [replace(block, coordinates=replace(conditional, runs=runs))],
        f"Between transitions, each level of {block.name} takes Metropolis steps.",
    )
