"""The sampler needs only each run's total likelihood; `kernels.forward` has the mathematics."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formulaic_bayes.graph.expressions import Call, Data, call
from formulaic_bayes.graph.nodes import Graph, Latent, Likelihood, Node, Recurrence
from formulaic_bayes.plan.evidence import Whitened

# With fewer parameters a subject seldom has two modes.
_FEWEST_TO_JUMP = 3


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
                graph = _with_jumps(graph, node.name, graph[str(learner)])
    return graph


def _with_jumps(graph: Graph, likelihood: str, learner: Node) -> Graph:
    """`backend.jumps` needs one block, of independent innovations, with each run in one level."""
    match graph.of_kind(Latent), learner:
        case [Latent(coordinates=Whitened() as whitened) as block], Recurrence(
            trials=Call(keywords=fields)
        ):
            term, cell = whitened.reaches[0].terms[0], dict(fields)["cell"]
            assert isinstance(cell, Data) and isinstance(block.distribution, Call) and block.report
            levels = np.atleast_2d(term.index.value[cell.value])
            is_plain = not (
                block.memory or term.weights or "df" in dict(block.distribution.keywords)
            )
            if (
                is_plain
                and (levels == levels[0]).all()
                and block.report.shape[1] >= _FEWEST_TO_JUMP
            ):
                runs = (likelihood, Data(f"{block.name}.level of run", levels[0]))
                return graph.with_nodes(
                    [replace(block, coordinates=replace(whitened, runs=runs))],
                    f"Between transitions, each level of {block.name} may jump to another mode.",
                )
    return graph
