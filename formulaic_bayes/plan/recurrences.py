"""The sampler needs only each run's total likelihood; `kernels.forward` has the mathematics."""

from __future__ import annotations

from dataclasses import replace

from formulaic_bayes.graph.expressions import Call, call
from formulaic_bayes.graph.nodes import Graph, Likelihood


def sum_within_runs(graph: Graph) -> Graph:
    """A wrapped likelihood, as when some rows are held out, keeps its value for each row."""
    for node in graph.of_kind(Likelihood):
        match node.distribution:
            case Call("learning.Choices", (learner,)):
                graph = graph.with_nodes(
                    [replace(node, distribution=call("forward.Runs", learner))],
                    f"Each run of {node.name} is summed as it goes, and differentiated forwards "
                    "unless a parameter changes within it.",
                )
    return graph
