"""The usual things to ask of an `Evaluator`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, random

from formulaic_bayes.codegen.density import Arrays
from formulaic_bayes.codegen.emit import Emitted
from formulaic_bayes.codegen.evaluate import Evaluator, Query, Run
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.likelihoods import Likelihood
from formulaic_bayes.graph.nodes import Parameter

VALUE, STATES = "its own value", "all states"
DRAWS_AT_ONCE = 64


@dataclass(frozen=True)
class Site(Query):
    """By row, a likelihood's `mean`, a `response`, its `log_likelihood`, or a part by name.

    One that carries states has `STATES`, and any node with rows has its `VALUE`.
    """

    node: str
    kind: str

    @property
    def nodes(self) -> tuple[str, ...]:
        return (self.node,)

    def answer(self, run: Run, key: Array, draw: Array) -> Array:
        site = run()[self.node]
        if self.kind == VALUE:
            return site["value"]
        response = site["fn"]
        if self.kind == "log_likelihood":
            return response.log_prob(site["value"])
        if self.kind == "response":
            return response.sample(_noise(run.graph, self.node, key))
        if self.kind == STATES:
            return response.states
        return response.mean if self.kind == "mean" else response.part(self.kind)


@dataclass(frozen=True)
class Score(Query):
    """By row, the derivative of some likelihoods' log density with respect to a predictor."""

    predictor: str
    likelihoods: tuple[str, ...]

    @property
    def nodes(self) -> tuple[str, ...]:
        return self.likelihoods

    def answer(self, run: Run, key: Array, draw: Array) -> Array:
        def log_likelihood(values: Array) -> Array:
            return LogDensities((self.likelihoods,)).answer(
                run.given({self.predictor: values}), key, draw
            )[0]

        return jax.grad(log_likelihood)(run()[self.predictor]["value"])


@dataclass(frozen=True)
class Values(Query):
    """Some nodes' values by name. A likelihood's is simulated.

    A distribution that is conditional on observed responses can `act` on its own instead.
    """

    names: tuple[str, ...]
    breadth = 1

    @property
    def nodes(self) -> tuple[str, ...]:
        return self.names

    def answer(self, run: Run, key: Array, draw: Array) -> Arrays:
        def value(name: str, site: dict[str, Any]) -> Array:
            if not site.get("is_observed"):
                return site["value"]
            return getattr(site["fn"], "act", site["fn"].sample)(_noise(run.graph, name, key))

        return {name: value(name, site) for name, site in run().items() if name in self.names}

    def most_at_once(self, data: Arrays) -> tuple[int, int]:
        """Batches of one size let one compilation serve any greater number of draws."""
        return DRAWS_AT_ONCE, super().most_at_once(data)[1]


@dataclass(frozen=True)
class LogDensities(Query):
    """For each of some sets of sites, their total log density, up to a constant for priors."""

    sets: tuple[tuple[str, ...], ...]
    breadth = 8

    def answer(self, run: Run, key: Array, draw: Array) -> Array:
        sites, totals = run(), jnp.zeros(len(self.sets))
        for at, names in enumerate(self.sets):
            for site in (sites[name] for name in names):
                totals = totals.at[at].add(site["fn"].log_prob(site["value"]).sum())
        return totals


def _noise(graph: Graph, name: str, key: Array) -> Array:
    """A response's random numbers: its own, unless it shares another's."""
    sources = {node.name: node.noise_of or node.name for node in graph.of_kind(Likelihood)}
    return random.fold_in(key, list(sources).index(sources[name]))


def derived(graph: Graph, emitted: Emitted | None, draws: Arrays, names: list[str]) -> Arrays:
    """The values of nodes that follow from the unknowns."""
    return Evaluator(graph, Values(tuple(names)), emitted=emitted)(draws)


def log_densities(graph: Graph, emitted: Emitted, draws: Arrays) -> np.ndarray:
    """For each draw, the log density of the data, and that of the unknowns."""
    blocks, count = graph.of_kind(Latent), len(next(iter(draws.values())))
    unknowns = [x for x in graph.of_kind(Parameter) if len(x.free)] + blocks
    sets = tuple(tuple(x.name for x in each) for each in (graph.of_kind(Likelihood), unknowns))
    # Persons' residuals are not kept, so any fixed and varied values stand in for them.
    personal = {
        x.name: np.resize(np.cos(np.arange(x.report.size)), (count, *x.report.shape))
        for x in blocks
        if x.is_personal and x.report
    }
    return Evaluator(graph, LogDensities(sets), emitted=emitted)(draws, given=personal)


def log_prior(graph: Graph, emitted: Emitted, draws: Arrays) -> np.ndarray:
    """For each draw, that of the priors that the user can set, which group effects' are not."""
    free = tuple(x.name for x in graph.of_kind(Parameter) if len(x.free))
    return Evaluator(graph, LogDensities((free,)), emitted=emitted)(draws)[:, 0]
