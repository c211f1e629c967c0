"""A model with other responses and the very same priors.

Default priors follow the observed responses, so building the model again would change them.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from formulaic_bayes.graph.rewriting import with_arrays
from formulaic_bayes.model import Model
from formulaic_bayes.terms.builder import Need


def with_responses(model: Model, simulated: pd.DataFrame) -> Model:
    """`simulated` is a table from `model.simulate`."""
    table = replace(model.bound.table, frame=simulated)
    swapped = model.with_graph(with_arrays(model.graph, model.bound.encode(table, set(Need))))
    rows = np.arange(len(table))
    swapped.bound = replace(swapped.bound, table=table, whole_table=table, rows=rows)
    # A plain `Model`, since a blueprint with responses can be fitted.
    swapped.__class__ = Model
    return swapped
