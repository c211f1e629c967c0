"""Many draws of a model's unknowns from their priors."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np
from jax import Array, random
from numpyro import handlers

from formulaic_bayes.codegen.compiling import compiled, precision
from formulaic_bayes.codegen.density import Arrays
from formulaic_bayes.codegen.emit import Emitted
from formulaic_bayes.codegen.sites import sites_of
from formulaic_bayes.graph.nodes import Graph

_BATCH = 50


def draw_prior(graph: Graph, emitted: Emitted, count: int, seed: int) -> dict[str, np.ndarray]:
    """Draws by stored node. They come in batches, so one compilation serves any count."""

    def draw(data: Arrays, key: Array, numbers: Array) -> Any:
        def one(number: Array) -> dict[str, Array]:
            own = random.fold_in(random.wrap_key_data(key, impl="threefry2x32"), number)
            sites = sites_of(emitted, data, handlers.seed(rng_seed=own))
            return {name: sites[name]["value"] for name in graph.stored}

        return jax.lax.map(one, numbers)

    # The spawn key keeps these apart from the outcomes that are drawn with the same seed.
    key = np.random.SeedSequence(seed, spawn_key=(1,)).generate_state(2)
    example = (dict(emitted.data), key, np.arange(_BATCH))
    program, _ = compiled(("prior", emitted.source), example, lambda: (draw, example, None))
    with precision():
        data = jax.device_put(example[0])
        batches = [
            jax.device_get(program(data, key, np.arange(first, first + _BATCH)))
            for first in range(0, count, _BATCH)
        ]
    return {name: np.concatenate([each[name] for each in batches])[:count] for name in graph.stored}
