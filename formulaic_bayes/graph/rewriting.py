"""The same graph over other arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from formulaic_bayes.graph.expressions import COMPOUND, Data, with_parts
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.nodes import Node


def with_arrays(graph: Graph, arrays: Mapping[str, np.ndarray]) -> Graph:
    """These arrays take the place of their namesakes."""

    def rewritten(part: Any) -> Any:
        if isinstance(part, Data):
            return replace(part, value=arrays.get(part.name, part.value))
        return with_parts(part, rewritten) if isinstance(part, (Node, *COMPOUND)) else part

    return graph.with_nodes(map(rewritten, graph.nodes))
