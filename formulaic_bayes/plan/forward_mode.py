"""The sampler needs only each run's total likelihood; `rules.forward_mode` has the mathematics."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formulaic_bayes.graph.expressions import Data, Ref, call
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.likelihoods import Likelihood
from formulaic_bayes.graph.recurrences import Choices, Recurrence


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
    return graph
