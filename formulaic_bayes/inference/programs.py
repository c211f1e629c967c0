"""The compiled programs of a fit: a run of transitions, the reported values, and the probe.

NumPyro is imported only to build one, so a fit from the cache does without it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property, partial, reduce
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import Array, lax

from formulaic_bayes.codegen.compiling import Traced, compiled, lower
from formulaic_bayes.codegen.emit import Emitted
from formulaic_bayes.codegen.standardizing import places
from formulaic_bayes.families.base import foreign_families
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.likelihoods import Likelihood
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.inference.block_tuning import BlockTuning
from formulaic_bayes.inference.chains import Chain, Run, Trace, Tuning, longest_run
from formulaic_bayes.inference.mass_matrix import MassMatrix
from formulaic_bayes.inference.metropolis_parameters import Proposal
from formulaic_bayes.plan.blocks import Centred
from formulaic_bayes.plan.conditional import Conditional, Derivatives

if TYPE_CHECKING:
    from formulaic_bayes.codegen.density import Arrays, Density

type Advance = Callable[[Arrays, Tuning, list[Chain], Run], tuple[list[Chain], list[Trace]]]

_REFIT_SHARES = (1.0, 0.7, 0.4)


class Programs:
    """Each program is compiled, or loaded, by the first thread to ask for it."""

    def __init__(self, graph: Graph, emitted: Emitted) -> None:
        self._graph, self._emitted, self._data = graph, emitted, dict(emitted.data)
        self.is_tracing = threading.Event()
        self.conditionals = [
            block.coordinates
            for block in graph.of_kind(Latent)
            if isinstance(block.coordinates, Conditional)
        ]

    @cached_property
    def _density(self) -> Density:
        from formulaic_bayes.codegen.density import Density

        return Density(self._emitted)

    @cached_property
    def _traced(self) -> Traced:
        """These programs reach a user's family through the gradient, which is quicker to trace."""

        def build() -> Any:
            examples = (self._data, np.zeros(self._density.dimension))
            return jax.value_and_grad(self._density.potential, 1), examples, None

        return Traced.of(lower(build)[0]) if foreign_families(self._emitted.source) else Traced()

    def _compile(self, name: object, build: Callable[[], Any]) -> Any:
        return compiled((name, self._emitted.source), self._data, build, self._traced)

    def advance(self, team: int) -> tuple[Advance, Tuning]:
        """The sampler's program for a `team` of so many chains, and the tuning to start from."""

        def build() -> Any:
            self.is_tracing.set()
            function, tuning = self._kernel()
            chain = Chain.at(np.zeros(self._density.dimension), 1.0, np.zeros(2, np.uint32), 0)
            if team > 1:
                function, chain = jax.vmap(function, (None, None, 0, None)), _stack([chain] * team)
            return function, (self._data, tuning, chain, Run.evaluate()), tuning

        def advance(data: Arrays, tuning: Tuning, chains: list[Chain], run: Run) -> Any:
            if team == 1:
                chain, trace = jax.tree.map(np.asarray, program(data, tuning, chains[0], run))
                return [chain], [trace]
            moved = jax.device_get(program(data, tuning, _stack(chains), run))
            return tuple([jax.tree.map(itemgetter(at), x) for at in range(team)] for x in moved)

        program, first_tuning = self._compile(("advance", team, self._graph.metropolis), build)
        return advance, first_tuning

    def _kernel(self) -> tuple[Callable[..., Any], Any]:
        from formulaic_bayes.inference import blocks, nuts

        density = self._density
        for block in self._graph.of_kind(Latent):
            if isinstance(plan := block.coordinates, Centred):
                levels = places(density.sizes, [f"{block.name}.z"]).reshape(block.shape[::-1])
                first = BlockTuning.first(
                    levels, places(density.sizes, plan.hyperparameters), density.dimension
                )
                return partial(blocks.advance, density, block.name), first
        mass = MassMatrix.identity(density.sizes, self._latent_sites())
        proposal = Proposal.unfitted(
            places(density.sizes, self._graph.metropolis), density.dimension
        )
        return partial(nuts.advance, density), Tuning(mass, proposal)

    def report(self) -> Callable[[Arrays, np.ndarray], dict[str, np.ndarray]]:
        """From a trace's positions to every value that results need, without padding."""
        names = self._graph.stored
        blocks = (each for each in self._graph.of_kind(Latent) if each.by_level)
        real = {each.name: np.s_[:, : each.report.shape[0]] for each in blocks if each.report}

        def values(data: Arrays, positions: Array) -> dict[str, Array]:
            return lax.map(partial(self._density.values, data, names=names), positions)

        def build() -> Any:
            size = self._density.dimension
            return values, (self._data, np.zeros((longest_run(size), size))), None

        def report(data: Arrays, positions: np.ndarray) -> dict[str, np.ndarray]:
            found = program(data, positions)
            return {name: np.asarray(each)[real.get(name, ...)] for name, each in found.items()}

        program, _ = self._compile("report", build)
        return report

    def probe(self) -> Callable[[Arrays, np.ndarray], Any]:
        """From a position to what refitting the blocks' conditionals needs."""
        splits = [split for each in self.conditionals for split in each.splits]
        names = [each.block.name for each in self.conditionals] + [each.before for each in splits]
        predictors = list(dict.fromkeys(split.predictor for split in splits))
        likelihoods = [node.name for node in self._graph.of_kind(Likelihood)]

        def build() -> Any:
            probe = partial(
                self._density.probe, names=names, predictors=predictors, likelihoods=likelihoods
            )
            return probe, (self._data, np.zeros(self._density.dimension)), None

        return self._compile("probe", build)[0]

    def refitted(
        self, data: Arrays, probe: Derivatives, potential: Callable[[Arrays], float], dimension: int
    ) -> Arrays:
        """The data with each block's conditional posterior approximated at the probed draws.

        A refit that lands somewhere far worse, as a Newton step can, is shortened or dropped.
        """
        if not probe.is_finite:
            return data
        ceiling = potential(data) + 5 * dimension
        wanted = {k: v for block in self.conditionals for k, v in block.refit(probe).items()}
        for share in _REFIT_SHARES:
            mixed = {k: share * v + (1 - share) * np.asarray(data[k]) for k, v in wanted.items()}
            if potential(moved := {**data, **jax.device_put(mixed)}) < ceiling:
                return moved
        return data

    def _latent_sites(self) -> set[str]:
        return self._density.sizes.keys() - {node.name for node in self._graph.of_kind(Parameter)}


def mean_probe(program: Callable[..., Any], data: Arrays, positions: np.ndarray) -> Derivatives:
    probes = (Derivatives.of(*jax.device_get(program(data, at))) for at in positions)
    return jax.tree.map(lambda x: x / len(positions), reduce(partial(jax.tree.map, np.add), probes))


def _stack(chains: list[Chain]) -> Chain:
    return jax.tree.map(lambda *each: np.stack(each), *chains)
