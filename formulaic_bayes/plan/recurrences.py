"""The sampler needs only each run's total likelihood; `kernels.forward` has the mathematics."""

from __future__ import annotations

from dataclasses import replace

from formulaic_bayes.graph.expressions import Ref, call
from formulaic_bayes.graph.nodes import Graph, Likelihood, Recurrence


def sum_within_runs(graph: Graph) -> Graph:
    for likelihood in graph.of_kind(Likelihood):
        for parent in graph.parents(likelihood):
            if isinstance(parent, Recurrence):
                graph = graph.with_nodes(
                    [replace(likelihood, distribution=call("forward.Runs", Ref(parent.name)))],
                    f"Each run of {likelihood.name} is summed as it goes, and differentiated "
                    "forwards unless a parameter changes within it.",
                )
    return graph
