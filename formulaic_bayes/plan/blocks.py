"""Sample a block level by level, where each level has series of its own to explain.

A series's gradient is dear, and a level's posterior may have several modes, so NUTS over them all
is slow. `inference.blocks` has the moves.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from formulaic_bayes.graph.expressions import (
    Data,
    Expression,
    Index,
    Operation,
    Ref,
    Structured,
    call,
    leaves,
)
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.likelihoods import Likelihood, Unit
from formulaic_bayes.graph.nodes import Derived, Parameter
from formulaic_bayes.graph.predictors import Predictor, Varying
from formulaic_bayes.graph.recurrences import Recurrence

# The parameters that a likelihood reads directly take random walks, which serve only for a few.
_MOST_READ_DIRECTLY = 12
# With fewer terms a level seldom has two modes, and with fewer trials too, NUTS is the faster.
_FEWEST_TERMS, _FEWEST_TRIALS = 4, 10_000


@dataclass(frozen=True, eq=False)
class Centred(Structured):
    """The sampler moves each level's effects plus the terms that are constant within the level.

    `means` has those terms' sum for each of the block's terms, less a typical value. Given such
    coordinates, the `hyperparameters` are independent of the data. `levels` gives the level of each
    unit of the likelihoods.
    """

    block: Latent
    means: tuple[Expression, ...]
    levels: tuple[tuple[str, Data], ...]
    hyperparameters: tuple[str, ...]

    @property
    def expression(self) -> Expression:
        kernel, block = "inference.reparameterization.centred", self.block
        return call(kernel, block.name, block.distribution, self.means, self.levels)


def update_by_level(graph: Graph) -> Graph:
    """The graph must have one block, of exchangeable levels, with each run in one of them."""
    if graph.units != {Unit.RUN} or len(blocks := graph.of_kind(Latent)) != 1:
        return graph
    if (block := blocks[0]).is_weights or block.memory:
        return graph
    trials = sum(len(node.observed.value) for node in graph.of_kind(Likelihood))
    if block.shape[1] < _FEWEST_TERMS and trials < _FEWEST_TRIALS:
        return graph
    own = {x: [t for t in x.terms if isinstance(t, Varying)] for x in graph.of_kind(Predictor)}
    first, *rest = (term for terms in own.values() for term in terms)
    if first.weights or any(term.index.name != first.index.name for term in rest):
        return graph
    index, levels = first.index.value, []
    for node in graph.of_kind(Likelihood):
        (recurrence,) = graph.beneath([node]).of_kind(Recurrence)
        if block not in graph.beneath([node]).nodes:
            return graph
        by_trial = np.atleast_2d(index[dict(recurrence.trials)["cell"].value])
        if (by_trial != by_trial[0]).any():
            return graph
        levels.append((node.name, Data(f"{node.name}.level of run", by_trial[0])))
    row_of_level = np.zeros(block.shape[0], dtype=np.int32)
    row_of_level[index] = np.arange(len(index))
    rows = Data(f"{block.name}.row of level", row_of_level)

    def is_constant(term: Expression) -> bool:
        read = graph.beneath(graph[x.name] for x in leaves(term) if isinstance(x, Ref))
        data = (*read.data.values(), *(x for x in leaves(term) if isinstance(x, Data)))
        by_row = (each.value for each in data if each.by_row)
        return block not in read.nodes and all((x == x[row_of_level[index]]).all() for x in by_row)

    means: list[Expression] = [None] * block.shape[1]
    split, cut = [], []
    for predictor, terms in own.items():
        intercepts = (x for x in terms if not x.columns or (x.columns.value[:, 0] == 1).all())
        constant = tuple(filter(is_constant, predictor.terms))
        if constant and (term := next(intercepts, None)):
            between = replace(predictor, name=f"{predictor.name}.between", terms=constant)
            within = tuple(each for each in predictor.terms if each not in constant)
            split += [between, replace(predictor, terms=(Ref(between.name), *within))]
            cut.append(replace(predictor, terms=within))
            typical = Data(f"{between.name}.typical", np.array(predictor.location))
            means[term.first] = Operation("-", (Index(Ref(between.name), rows), typical))
    held = graph.with_nodes([*cut, Derived(block.name, None)])
    read = held.beneath(held.of_kind(Likelihood)).of_kind(Parameter)
    if sum(len(each.free) for each in read) > _MOST_READ_DIRECTLY:
        return graph
    free = tuple(x.name for x in graph.of_kind(Parameter) if len(x.free) and x not in read)
    return graph.with_nodes(
        [*split, replace(block, coordinates=Centred(block, tuple(means), tuple(levels), free))],
        f"The levels of {block.name} take Metropolis steps side by side, in turn with the rest.",
    )
