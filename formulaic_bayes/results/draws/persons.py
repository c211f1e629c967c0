"""Draws of the persons' scores, which the sampler may have integrated out."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.data.table import Table
from formulaic_bayes.graph.expressions import Arrays, Data, Operation, Ref
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.measurement import PERSONS, Trait
from formulaic_bayes.inference.draws import pooled
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.results.draws.posterior import Posterior

_CHUNK_CELLS = 2**25


class WithScores(dict[str, np.ndarray]):
    """A fit's values. Scores that were integrated out are drawn back when first looked up."""

    def __init__(self, model: CompiledModel, values: Arrays, seed: int) -> None:
        super().__init__(values)
        self._model, self._seed = model, seed
        self._drawn: Arrays = {}

    def __missing__(self, name: str) -> np.ndarray:
        model, shape = self._model, next(iter(self.values())).shape[:2]
        if not self._drawn and name in (each.name for each in model.graph.of_kind(Trait)):
            table = model.bound.table
            size = len(table) * shape[0] * shape[1]
            limits.enforce(size, limits.RESULT_CELLS, "scores to keep", "Use `fit.scores()`.")
            parts = scored(model, table, model.graph.arrays, pooled(self), self._seed)
            self._drawn = {name: np.hstack([x[name] for _, _, x in parts]).reshape(*shape, -1)}
        return self._drawn[name]


def chunks(graph: Graph, arrays: Arrays, draws: Arrays) -> Iterator[tuple[slice, Arrays]]:
    """As many persons at a time as can have a number for every draw and trait."""
    rows, count = len(arrays[PERSONS]), len(next(iter(draws.values())))
    pieces = -(-rows * max(count, 1000) * len(graph.of_kind(Trait)) // _CHUNK_CELLS)
    height = -(-rows // pieces)
    by_row = [name for name, each in graph.data.items() if each.by_row]
    for start in range(0, rows, height):
        own = slice(start, min(start + height, rows))
        yield own, {**arrays, **{name: arrays[name][own] for name in by_row}}


def origin_shifts(posterior: Posterior, draws: Arrays) -> dict[str, np.ndarray]:
    """By trait, draws by 1: how far its mean at the predictors' means lies from its posterior mean.

    That moves all persons and all items together, so it is no part of a score's error.
    """
    graph, found = posterior.graph, {}
    for trait in graph.of_kind(Trait):
        origin = np.zeros(len(next(iter(draws.values()))))
        match graph[trait.origin.name].definition if trait.origin else None:
            case Operation("@", (Data(value=means), Ref(coefficients))):
                centre = posterior.values[coefficients].mean(axis=(0, 1))
                origin = (draws[coefficients] - centre) @ means
        found[trait.name] = origin[:, None]
    return found


def drawn_scores(graph: Graph, arrays: Arrays, draws: Arrays, seed: int) -> dict[str, np.ndarray]:
    """Each trait's draws by persons, given the persons' answers to the items."""
    from formulaic_bayes.inference.marginalize import marginalized

    batches = marginalized(graph, arrays, draws, together=False, seed=seed).batches(draws)
    drawn = np.concatenate([batch[:, 0].copy() for _, _, batch in batches])
    return {trait.name: drawn[:, at] for at, trait in enumerate(graph.of_kind(Trait))}


def scored(
    model: CompiledModel, table: Table, arrays: Arrays, draws: Arrays, seed: int
) -> Iterator[tuple[slice, Arrays, Arrays]]:
    """Some rows, their data, and their scores: the fit's own, or else drawn given their answers."""
    names = [each.name for each in model.graph.of_kind(Trait)]
    if table is model.bound.table and names[0] in draws:
        yield slice(0, len(table)), arrays, {name: draws[name] for name in names}
        return
    for rows, own in chunks(model.graph, arrays, draws):
        yield rows, own, drawn_scores(model.graph, own, draws, seed + rows.start + 1)
