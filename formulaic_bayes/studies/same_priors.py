"""A model with other responses and the very same priors.

Default priors follow the observed responses, so building the model again would change them.
"""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from formulaic_bayes import plan as planner
from formulaic_bayes.graph.rewriting import with_arrays
from formulaic_bayes.model import Model
from formulaic_bayes.terms.builder import Need


def with_responses(model: Model, simulated: pd.DataFrame) -> Model:
    """`simulated` is a table from `model.simulate`."""
    table = replace(model.bound.table, frame=simulated)
    arrays = model.bound.encode(table, set(Need))
    graph = with_arrays(model.graph, arrays)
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
