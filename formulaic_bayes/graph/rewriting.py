"""The same graph over other arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from formulaic_bayes.graph.expressions import (
    Attribute,
    Call,
    Data,
    Function,
    Index,
    Method,
    Operation,
    Structured,
)
from formulaic_bayes.graph.nodes import Graph, Node

_COMPOUND = (Node, Call, Attribute, Index, Method, Operation, Function, Structured)


def with_arrays(graph: Graph, arrays: Mapping[str, np.ndarray]) -> Graph:
    """These arrays take the place of their namesakes."""

    def rewritten(part: Any) -> Any:
        match part:
            case Data(name):
                return replace(part, value=arrays.get(name, part.value))
            case _ if isinstance(part, _COMPOUND):
                assert is_dataclass(part)
                own = {each.name: rewritten(getattr(part, each.name)) for each in fields(part)}
                return replace(part, **own)
            case tuple():
                return getattr(type(part), "_make", tuple)(map(rewritten, part))
        return part

    return graph.with_nodes(map(rewritten, graph.nodes))
