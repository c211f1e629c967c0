"""What the banks of items give at chosen values of their traits, for each draw."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, random

from formulaic_bayes.codegen.evaluate import Evaluator, Query, Run
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.measurement import PERSONS, Bank, items_of
from formulaic_bayes.items.densities import every_column


@dataclass(frozen=True)
class _OfBanks(Query):
    """`items` names one likelihood of each bank, with its trait."""

    items: tuple[tuple[str, str], ...]
    wanted: str
    breadth: int

    def answer(self, run: Run, key: Array, draw: Array) -> Array:
        sites, found = run(), []
        for at, (item, trait) in enumerate(self.items):
            bank, t = every_column(sites[item]["fn"].bank), run.values[f"at {trait}"]
            if self.wanted == "replicates":
                found.append(jnp.stack([*bank.moments(t), bank.draw(random.fold_in(key, at), t)]))
            elif self.wanted == "information":
                found.append(bank.information(t)[None])
            else:
                found.append(bank.curves(t))
        depth = max(map(len, found))
        return jnp.hstack([jnp.pad(x, ((0, depth - len(x)), (0, 0), (0, 0))) for x in found])


def of_banks(
    graph: Graph, draws: Arrays, scores: Arrays, wanted: str, seed: int = 0
) -> Iterator[np.ndarray]:
    """For each draw: layers by columns by points, at some traits' `scores`, draws by points.

    The layers of "replicates" are the mean, the variance and a simulated answer; those of "curves"
    are the categories' chances, or a continuous item's mean; "information" has one.
    """
    banks = [each for each in graph.of_kind(Bank) if each.trait.name in scores]
    by_bank = {item.bank.name: node for node, item in items_of(graph).items()}
    items = tuple((by_bank[each.name].name, each.trait.name) for each in banks)
    cells = 4 * sum(x.points.value.size * scores[x.trait.name].shape[1] for x in banks)
    query = _OfBanks(items, wanted, 1 + cells // len(graph.arrays[PERSONS]))
    evaluator = Evaluator(graph.beneath(by_bank[each.name] for each in banks), query)
    given = {f"at {name}": each for name, each in scores.items()}
    for _, _, batch in evaluator.batches(draws, seed, given=given):
        yield from batch
