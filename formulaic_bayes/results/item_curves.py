"""What the banks of items give at chosen values of their traits, for each draw."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, random

from formulaic_bayes.codegen.emit import emit
from formulaic_bayes.codegen.evaluate import Run, by_batches
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.measurement import Bank
from formulaic_bayes.graph.nodes import Graph, Likelihood
from formulaic_bayes.items import densities
from formulaic_bayes.plan.marginalize import by_banks


@dataclass(frozen=True)
class _OfBanks:
    """Layers by the banks' columns by rows. `depth` is the most categories of any item."""

    likelihoods: tuple[str, ...]
    wanted: str
    depth: int
    breadth: int

    def answer(self, run: Run, key: Array, draw: Array) -> Array:
        sites, found = run({}), []
        for at, name in enumerate(self.likelihoods):
            bank, t = densities.every_column(sites[name]["fn"].bank), sites[name]["fn"].trait
            if self.wanted == "information":
                layers = bank.information(t)[None]
            elif self.wanted == "replicates":
                layers = jnp.stack([*bank.moments(t), bank.draw(random.fold_in(key, at), t)])
            else:
                layers = bank.curves(t)
                layers = jnp.pad(layers, ((0, self.depth - len(layers)), (0, 0), (0, 0)))
            found.append(layers)
        return jnp.concatenate(found, axis=1)


def of_banks(
    graph: Graph, arrays: Arrays, draws: Arrays, scores: Arrays, wanted: str, seed: int = 0
) -> Iterator[np.ndarray]:
    """For each draw: layers by columns by rows, where `scores` has each trait's draws by rows.

    The layers of "replicates" are the mean, the variance and a simulated answer; those of "curves"
    are the categories' chances, or a continuous item's mean; "information" has one.
    """
    banks = graph.of_kind(Bank)
    graph = by_banks(graph, arrays)
    likelihoods = graph.of_kind(Likelihood)[-len(banks) :]
    graph = graph.beneath(likelihoods)
    emitted, depth = emit(graph), max(len(bank.points.value) for bank in banks)
    breadth = 4 * sum(bank.points.value.size for bank in banks)
    question = _OfBanks(tuple(each.name for each in likelihoods), wanted, depth, breadth)
    data = emitted.data_for(graph, arrays)
    for _, _, batch in by_batches(graph, emitted, data, draws, question, "keep", seed, scores):
        yield from batch
