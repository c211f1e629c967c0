"""A model with other responses and the very same priors.

Default priors follow the observed responses, so building the model again would change them.
"""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes import plan as planner
from formulaic_bayes.components.builder import Need
from formulaic_bayes.graph.expressions import Attribute, Call, Data, Function, Operation, Structured
from formulaic_bayes.graph.nodes import Node
from formulaic_bayes.model import Model


def with_responses(model: Model, simulated: pd.DataFrame) -> Model:
    """`simulated` is a table from `model.simulate`."""
    table = replace(model.bound.table, frame=simulated)
    arrays = model.bound.encode(table, set(Need))
    graph = model.graph.with_nodes(_holding(node, arrays) for node in model.graph.nodes)
    # A plain `Model`, since a blueprint with responses can be fitted.
    swapped = copy(model)
    swapped.__class__ = Model
    for name, member in vars(Model).items():
        if isinstance(member, cached_property):
            vars(swapped).pop(name, None)
    swapped.bound = replace(
        model.bound, graph=graph, table=table, whole_table=table, rows=np.arange(len(table))
    )
    swapped.graph, swapped.planned = graph, planner.plan(graph) if model.plan else graph
    return swapped


def _holding(part: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """A node or an expression, with these arrays in place of their namesakes."""
    match part:
        case Data(name):
            return replace(part, value=arrays.get(name, part.value))
        case Node() | Call() | Attribute() | Operation() | Function() | Structured():
            own = {each.name: getattr(part, each.name) for each in fields(part)}  # type: ignore[arg-type]
            return replace(part, **{k: _holding(v, arrays) for k, v in own.items()})  # type: ignore[type-var]
        case tuple() if not hasattr(part, "_fields"):
            return tuple(_holding(each, arrays) for each in part)
    return part
