"""Persons' likelihoods and scores under given draws, with their traits integrated out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from jax import Array

from formulaic_bayes.codegen.emit import emit
from formulaic_bayes.codegen.evaluate import Run, by_batches, picking
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.measurement import items_of
from formulaic_bayes.graph.nodes import Graph, Parameter
from formulaic_bayes.inference import importance_sampling
from formulaic_bayes.plan.marginalize import NODES, WIDTHS, Integration, first_rule, is_integrable
from formulaic_bayes.plan.trapezoid import Rule

# The most by which a rule may miss one person's log likelihood, and the sum over persons.
_FOR_ONE, _FOR_ALL = 1e-3, 0.05
_MOST_NODES = 1000
_PROBES = 48


@dataclass(frozen=True)
class _ByRule:
    """`scores` is None for log likelihoods, and else says whether rows share their uniform."""

    node: str
    scores: bool | None
    breadth: int

    def answer(self, run: Run, key: Array, draw: Array) -> Array:
        site = run({})[self.node]
        if self.scores is None:
            return site["fn"].log_prob(site["value"])
        return site["fn"].scores(picking(key, draw, len(site["value"]), self.scores))[:, None]


def log_likelihoods(graph: Graph, arrays: Arrays, draws: Arrays, seed: int) -> Iterator[np.ndarray]:
    """Draws by persons, a batch of draws at a time."""
    if is_integrable(graph) and (found := accurate(Integration.of(graph, arrays), arrays, draws)):
        return _evaluate(found, arrays, draws, None, seed)
    return importance_sampling.log_likelihoods(graph, arrays, draws, seed)


def scores(
    graph: Graph, arrays: Arrays, draws: Arrays, seed: int, together: bool
) -> Iterator[np.ndarray]:
    """A batch at a time: draws, by a value and its mean and variance, by traits, by persons.

    Only the items count. With `together`, a person's result does not depend on the other persons.
    """
    graph = graph.beneath(items_of(graph))
    if is_integrable(graph):
        # A rule of the model's own, and a fine one, since the draws interpolate between its nodes.
        start = replace(Integration.of(graph, arrays), rule=first_rule(graph).finer(1.7))
        if found := accurate(start, arrays, draws):
            return _evaluate(found, arrays, draws, together, seed)
    return importance_sampling.scores(graph, arrays, draws, seed, together)


def accurate(integration: Integration, arrays: Arrays, draws: Arrays) -> Integration | None:
    """This integration, or else one with a better rule, or None if no rule of fair size will do.

    A rule is accurate if, at the most extreme draws, a wider and a finer one agree with it.
    """
    probes, rule = _probes(integration.source, draws), integration.rule
    while len(rule) <= _MOST_NODES:
        wide = rule.wider(True, True)
        own, lower, widest, finest = (
            _by_rule(integration, each, 2 * len(wide), arrays, probes)
            for each in (rule, rule.wider(True, False), wide, wide.finer(2))
        )
        short = _differ(own, lower), _differ(lower, widest)
        if _differ(widest, finest):
            rule = rule.finer(1.4 if np.abs(widest - finest).max() < 1 else 2)
        elif any(short):
            rule = rule.wider(*short)
        else:
            return replace(integration, rule=rule)
    return None


def _differ(one: np.ndarray, other: np.ndarray) -> bool:
    """The sum's allowance grows as the posterior's log density varies more, with the persons."""
    errors = one - other
    allowed = _FOR_ALL * max(1, errors.shape[1] / 10_000)
    return not (np.abs(errors).max() < _FOR_ONE and np.abs(errors.sum(axis=1)).max() < allowed)


def _probes(graph: Graph, draws: Arrays) -> dict[str, np.ndarray]:
    """The draws in which some parameter is furthest out, and others spread evenly."""
    nodes = graph.of_kind(Parameter)
    values = np.hstack([draws[node.name].reshape(len(draws[node.name]), -1) for node in nodes])
    distance = np.abs(values - values.mean(axis=0)) / (values.std(axis=0) + 1e-300)
    extremes = np.unique([values.argmax(axis=0), values.argmin(axis=0)])
    extremes = extremes[np.argsort(-distance[extremes].max(axis=1))][: _PROBES * 3 // 4]
    evenly = np.linspace(0, len(values) - 1, _PROBES - len(extremes)).astype(int)
    return {name: each[np.append(extremes, evenly)] for name, each in draws.items()}


def _by_rule(
    integration: Integration, rule: Rule, count: int, arrays: Arrays, draws: Arrays
) -> np.ndarray:
    """Rules padded to one size share one compiled program."""
    size = 1 << count.bit_length()
    nodes, widths = rule.nodes_and_widths(size)
    batches = _evaluate(integration, {**arrays, NODES: nodes, WIDTHS: widths}, draws, None, 0)
    return np.concatenate(list(batches))


def _evaluate(
    integration: Integration, arrays: Arrays, draws: Arrays, together: bool | None, seed: int
) -> Iterator[np.ndarray]:
    graph, rows = integration.graph, len(integration.tiles.seat)
    emitted = emit(graph)
    data = emitted.data_for(graph, arrays)
    tiles, seats, width = integration.tiles.features.shape
    cells = max(tiles * (seats + width), rows if together is not None else 0) * len(data[NODES])
    question = _ByRule(integration.likelihood.name, together, 1 + cells // rows)
    for _, _, answers in by_batches(graph, emitted, data, draws, question, "keep", seed):
        yield answers
