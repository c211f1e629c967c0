"""The compiled programs of a fit: a run of NUTS transitions, the reported values, and the probe."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property, partial, reduce
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, random
from numpyro.infer import hmc_util

from formulaic_bayes.backend.compiling import compiled
from formulaic_bayes.backend.density import Arrays, Density
from formulaic_bayes.backend.emit import Emitted
from formulaic_bayes.backend.jumps import jumper
from formulaic_bayes.backend.metric import Metric
from formulaic_bayes.graph.nodes import Graph, Latent, Likelihood, Parameter
from formulaic_bayes.kernels.hoisting import specialise
from formulaic_bayes.plan.evidence import Probe, Whitened

DEEPEST_TREE = 10
STATISTICS = ("lp", "energy", "acceptance_rate", "step_size", "tree_depth", "n_steps", "diverging")
_BUFFER_CELLS = 2**18
_LONGEST_RUN = 50
# Any finite point is an improvement on this, so a step of length zero from it is accepted.
_UNEVALUATED = 1e300


class Chain(NamedTuple):
    """A chain's state, in the coordinates x of its metric. `averaging` adapts the step size."""

    x: Any
    potential: Any
    gradient: Any
    averaging: Any
    key: Any
    iteration: Any

    @classmethod
    def at(cls, x: np.ndarray, step_size: float, key: np.ndarray, iteration: int) -> Chain:
        """A chain whose first transition must be `Run.evaluate`."""
        log_step = np.log(step_size)
        averaging = (log_step, log_step, np.float64(0), np.int64(0), log_step + np.log(2))
        return cls(
            x, np.float64(_UNEVALUATED), np.zeros_like(x), averaging, key, np.int64(iteration)
        )

    @property
    def is_finite(self) -> bool:
        return bool(self.potential < _UNEVALUATED and np.isfinite(self.gradient).all())

    @property
    def adapted_step_size(self) -> float:
        return float(np.exp(self.averaging[1]))


class Run(NamedTuple):
    """So many transitions. A negative `step_size` is adapted towards the `target` acceptance."""

    transitions: int
    step_size: float
    target: float
    depth: int

    @classmethod
    def evaluate(cls) -> Run:
        """Stay put, to learn the potential without compiling the gradient a second time."""
        return cls(1, 0.0, 0.0, 1)


class Trace(NamedTuple):
    """One row for each transition."""

    positions: Any
    gradients: Any
    statistics: Any


type Advance = Callable[[Arrays, Metric, list[Chain], Run], tuple[list[Chain], list[Trace]]]


class Programs:
    """Each program is compiled, or loaded, by the first thread to ask for it."""

    def __init__(self, graph: Graph, emitted: Emitted) -> None:
        self._graph, self._emitted, self._data = graph, emitted, dict(emitted.data)
        self.is_tracing = threading.Event()
        self.whitened = [
            block.coordinates
            for block in graph.of_kind(Latent)
            if isinstance(block.coordinates, Whitened)
        ]

    @cached_property
    def _density(self) -> Density:
        return Density(self._emitted)

    def _compile(self, name: object, build: Callable[[], Any]) -> Any:
        return compiled((name, self._emitted.source), self._data, build)

    def advance(self, team: int) -> tuple[Advance, Metric]:
        """The sampler's program for a `team` of so many chains, and the metric to start from."""

        def build() -> Any:
            self.is_tracing.set()
            metric = Metric.identity(
                self._density.sizes, self._latent_sites(), self._density.jumping
            )
            chain = Chain.at(np.zeros(self._density.dimension), 1.0, np.zeros(2, np.uint32), 0)
            function = partial(_advance, self._density)
            if team > 1:
                function, chain = jax.vmap(function, (None, None, 0, None)), _stack([chain] * team)
            return function, (self._data, metric, chain, Run.evaluate()), metric

        def advance(data: Arrays, metric: Metric, chains: list[Chain], run: Run) -> Any:
            if team == 1:
                chain, trace = jax.tree.map(np.asarray, program(data, metric, chains[0], run))
                return [chain], [trace]
            moved = jax.device_get(program(data, metric, _stack(chains), run))
            return tuple([jax.tree.map(itemgetter(at), x) for at in range(team)] for x in moved)

        program, first_metric = self._compile(("advance", team), build)
        return advance, first_metric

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
        """From a position to what refitting the whitened blocks needs."""
        reaches = [reach for each in self.whitened for reach in each.reaches]
        names = [each.block.name for each in self.whitened] + [
            r.before for r in reaches if r.before
        ]
        predictors = list(dict.fromkeys(reach.predictor for reach in reaches))
        likelihoods = [node.name for node in self._graph.of_kind(Likelihood)]

        def build() -> Any:
            probe = partial(
                self._density.probe, names=names, predictors=predictors, likelihoods=likelihoods
            )
            return probe, (self._data, np.zeros(self._density.dimension)), None

        return self._compile("probe", build)[0]

    def _latent_sites(self) -> set[str]:
        return self._density.sizes.keys() - {node.name for node in self._graph.of_kind(Parameter)}


def summed_probes(program: Callable[..., Any], data: Arrays, positions: np.ndarray) -> Probe:
    probes = (Probe.of(*jax.device_get(program(data, at))) for at in positions)
    return reduce(partial(jax.tree.map, np.add), probes)


def longest_run(dimension: int) -> int:
    return int(np.clip(_BUFFER_CELLS // dimension, 1, _LONGEST_RUN))


def _stack(chains: list[Chain]) -> Chain:
    return jax.tree.map(lambda *each: np.stack(each), *chains)


def _advance(
    density: Density, data: Arrays, metric: Metric, chain: Chain, run: Run
) -> tuple[Chain, Trace]:
    size = density.dimension
    potential = specialise(density.potential, data, chain.x)
    kinetic = hmc_util.euclidean_kinetic_energy
    begin, leapfrog = hmc_util.velocity_verlet(lambda x: potential(metric.position(x)), kinetic)
    _, average = hmc_util.dual_averaging()

    def transition(row: Array, state: tuple[Chain, Trace]) -> tuple[Chain, Trace]:
        chain, trace = state
        key = random.fold_in(random.wrap_key_data(chain.key, impl="threefry2x32"), chain.iteration)
        momentum_key, tree_key = random.split(key)
        adapting = run.step_size < 0
        step_size = jnp.where(adapting, jnp.exp(chain.averaging[0]), run.step_size)
        momentum = random.normal(momentum_key, (size,))
        start = hmc_util.IntegratorState(chain.x, momentum, chain.potential, chain.gradient)
        if density.jumping:
            places = density.places(*density.jumping)
            jumped = jumper(density, data)(random.fold_in(key, 2), metric.position(chain.x))
            start = begin(chain.x.at[places].set(jumped[places] / metric.scale[places]), momentum)
        tree = hmc_util.build_tree(
            leapfrog, kinetic, start, jnp.ones(size), step_size, tree_key,
            max_tree_depth=(run.depth, DEEPEST_TREE),
        )  # fmt: skip
        acceptance = tree.sum_accept_probs / tree.num_proposals
        averaged = average(run.target - acceptance, chain.averaging)
        averaging = jax.tree.map(partial(jnp.where, adapting), averaged, chain.averaging)
        x, energy, gradient = tree.z_proposal, tree.z_proposal_pe, tree.z_proposal_grad
        statistics = (
            -energy, tree.z_proposal_energy, acceptance, step_size,
            tree.depth, tree.num_proposals, tree.diverging,
        )  # fmt: skip
        latest = Trace(metric.position(x), gradient, jnp.array(statistics, dtype=float))
        return (
            Chain(x, energy, gradient, averaging, chain.key, chain.iteration + 1),
            jax.tree.map(lambda rows, value: rows.at[row].set(value), trace, latest),
        )

    rows = longest_run(size)
    empty = Trace(
        jnp.zeros((rows, size)), jnp.zeros((rows, size)), jnp.zeros((rows, len(STATISTICS)))
    )
    return lax.fori_loop(0, run.transitions, transition, (chain, empty))
