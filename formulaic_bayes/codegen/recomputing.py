"""What the unplanned model makes of draws that it is handed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from formulaic_bayes.codegen.compiling import compiled, precision
from formulaic_bayes.codegen.density import Arrays
from formulaic_bayes.codegen.emit import Emitted
from formulaic_bayes.codegen.sites import sites_of
from formulaic_bayes.graph.nodes import Graph, Latent, Parameter


def log_densities(graph: Graph, emitted: Emitted, draws: Arrays) -> np.ndarray:
    """For each draw, the log density of the data, and that of the unknowns up to a constant."""

    def totals(sites: dict[str, Any]) -> jax.Array:
        found = jnp.zeros(2)
        for site in (each for each in sites.values() if each["type"] == "sample"):
            log_density = jnp.sum(site["fn"].log_prob(site["value"]))
            found = found.at[int(not site["is_observed"])].add(log_density)
        return found

    return _at_each_draw(graph, emitted, draws, "log densities", totals)


def log_prior(graph: Graph, emitted: Emitted, draws: Arrays) -> np.ndarray:
    """For each draw, that of the priors that the user can set, up to a constant.

    The distribution of group effects is part of the model, so is left out.
    """
    free = [x.name for x in graph.of_kind(Parameter) if len(x.free) and not x.is_weights]

    def total(sites: dict[str, Any]) -> jax.Array:
        return sum((sites[x]["fn"].log_prob(sites[x]["value"]) for x in free), jnp.zeros(()))

    return _at_each_draw(graph, emitted, draws, ("log prior", free), total)


def derived(graph: Graph, emitted: Emitted, draws: Arrays, names: list[str]) -> Arrays:
    """The values of nodes that follow from the unknowns."""

    def values(sites: dict[str, Any]) -> Arrays:
        return {name: sites[name]["value"] for name in names}

    return _at_each_draw(graph, emitted, draws, ("derived", names), values)


def _at_each_draw(
    graph: Graph, emitted: Emitted, draws: Arrays, purpose: object, read: Callable[[Any], Any]
) -> Any:
    # Persons' residuals are not kept, so any fixed and varied values stand in for them.
    personal = {
        node.name: np.cos(np.arange(node.report.size)).reshape(node.report.shape)
        for node in graph.of_kind(Latent)
        if node.is_personal and node.report
    }

    def run(data: Arrays, unknowns: Arrays) -> Any:
        def one(values: Arrays) -> Any:
            return read(sites_of(emitted, data, handlers.substitute(data={**values, **personal})))

        return jax.lax.map(one, unknowns)

    arguments = (dict(emitted.data), {node.name: draws[node.name] for node in graph.unknowns})
    program, _ = compiled((purpose, emitted.source), arguments, lambda: (run, arguments, None))
    with precision():
        return jax.device_get(program(*arguments))
