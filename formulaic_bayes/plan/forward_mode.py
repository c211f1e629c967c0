"""The sampler needs only each run's total likelihood; `rules.forward_mode` has the mathematics."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formulaic_bayes.graph.expressions import Data, Ref, call
from formulaic_bayes.graph.nodes import Graph, Latent, Likelihood
from formulaic_bayes.graph.recurrences import Choices, Recurrence
from formulaic_bayes.plan.conditional import Whitened

# With fewer parameters a subject seldom has two modes.
_FEWEST_TO_JUMP = 3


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
        graph = _with_jumps(graph, node.name, trials["cell"])
    return graph


def _with_jumps(graph: Graph, likelihood: str, cell: np.ndarray) -> Graph:
    """These steps need one block of independent innovations, which only this likelihood reads.

    Each run must lie in one of its levels.
    """
    match graph.of_kind(Latent):
        case [Latent(coordinates=Whitened() as whitened) as block]:
            unaffected = graph.without([block.name]).of_kind(Likelihood)
            if {x.name for x in graph.of_kind(Likelihood) if x not in unaffected} != {likelihood}:
                return graph
            term = whitened.reaches[0].terms[0]
            assert block.report
            levels = np.atleast_2d(term.index.value[cell])
            is_plain = not (block.memory or term.weights or block.distribution.is_student)
            if (
                is_plain
                and (levels == levels[0]).all()
                and block.report.shape[1] >= _FEWEST_TO_JUMP
            ):
                runs = (likelihood, Data(f"{block.name}.level of run", levels[0]))
                return graph.with_nodes(
                    [replace(block, coordinates=replace(whitened, runs=runs))],
                    f"Between transitions, each level of {block.name} takes Metropolis steps.",
                )
    return graph
