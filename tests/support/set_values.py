"""Fits whose draws all have given values, for comparison with a density written by hand."""

import numpy as np
import pandas as pd

import formulaic_bayes as fb
from formulaic_bayes.codegen.queries import derived
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.inference.draws import Attempt, Draws, Settings
from formulaic_bayes.results.simulation.tables import _given


def fit_at(model, values, draws=4):
    """A fit whose every draw has these values, and for the other labels one draw of the prior."""
    graph = model.graph
    given = _given(graph, values)
    for node in graph.of_kind(Parameter):
        given[node.name] = np.where(
            np.isnan(given[node.name]), node.near.reshape(node.labels.shape), given[node.name]
        )
    kept = [name for name in graph.stored if not name.endswith(".score")]
    used = derived(graph, model.forward, {name: x[None] for name, x in given.items()}, kept)
    assert not [each for each in graph.of_kind(Latent) if not each.is_personal]
    stacked = {name: np.tile(used[name], (1, draws, *[1] * (used[name].ndim - 1))) for name in kept}
    return fb.Fit(model, Draws(stacked, {}, Settings(0, 1, draws), (Attempt(0.8, 1, 0, draws),)))


def value_of(fit):
    return lambda label: fit.draws(label).values[0, 0]


def pick(log_chances, answer, first=0):
    return 0 if pd.isna(answer) else log_chances[int(answer) - first]
