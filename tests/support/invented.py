"""Fits with made-up draws, for tests of what follows from draws."""

import numpy as np

import formulaic_bayes as fb
from formulaic_bayes.codegen.queries import derived
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.inference.draws import Attempt, Draws, Settings


def invented(formula, data, draws=4, **building):
    """Every unknown is uniform on (0.2, 0.8), which suits scales and correlations too."""
    model, rng = fb.Model(formula, data, **building), np.random.default_rng(0)
    graph = model.graph
    shapes = {node.name: node.labels.shape for node in graph.of_kind(Parameter)}
    shapes |= {node.name: node.report.shape for node in graph.of_kind(Latent)}
    values = {name: rng.uniform(0.2, 0.8, (draws, *shape)) for name, shape in shapes.items()}
    if rest := [name for name in graph.stored if name not in values]:
        values |= derived(graph, model.forward, values, rest)
    values = {name: each[None] for name, each in values.items()}
    return fb.Fit(model, Draws(values, {}, Settings(1, 1, draws), (Attempt(0.8, 1, 0, draws),)))
