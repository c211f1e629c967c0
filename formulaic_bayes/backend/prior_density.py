"""The log density of the priors that the user can set, at each draw."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from numpyro import handlers

from formulaic_bayes.backend.compiling import compiled, precision
from formulaic_bayes.backend.emit import Emitted
from formulaic_bayes.graph.nodes import Graph, Parameter


def log_prior(graph: Graph, emitted: Emitted, draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """Up to a constant. The distribution of group effects is part of the model, so is left out."""
    free = [
        node.name for node in graph.of_kind(Parameter) if len(node.free) and not node.is_weights
    ]
    unknowns = [node.name for node in graph.unknowns]

    def of_draw(data: Any, values: Any) -> jax.Array:
        with handlers.block():
            model = handlers.seed(handlers.substitute(emitted.load(), values), 0)
            sites = handlers.trace(model).get_trace(data)
        return sum((sites[name]["fn"].log_prob(values[name]) for name in free), jax.numpy.zeros(()))

    arguments = (dict(emitted.data), {name: draws[name] for name in unknowns})
    program, _ = compiled(
        ("log_prior", emitted.source),
        arguments,
        lambda: (jax.vmap(of_draw, (None, 0)), arguments, None),
    )
    with precision():
        return np.asarray(program(*arguments))
