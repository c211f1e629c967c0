"""The sign of a trait whose slopes are all free, which the data cannot tell."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from formulaic_bayes.graph.nodes import Graph, Parameter
from formulaic_bayes.graph.priors import Prior
from formulaic_bayes.graph.traits import Bank


@dataclass(frozen=True)
class Signed(Prior):
    """A prior cut to one side of zero. On one slope, it keeps one of two mirror images."""

    sign: int = 1

    def cut_to(self, lower: float, upper: float) -> tuple[float, float]:
        return (max(lower, 0), upper) if self.sign > 0 else (lower, min(upper, 0))

    def __str__(self) -> str:
        return f"{super().__str__()}, on one side of 0, to settle the trait's sign"


def turned_upright(graph: Graph, draws: Mapping[str, np.ndarray] | None = None) -> Graph:
    """The graph, mirrored for each trait whose standardised slopes sum below zero.

    The slopes are those of the `draws`, or else the starting values.
    """
    slopes: dict[str, list[Parameter]] = {}
    totals: dict[str, float] = {}
    for bank in graph.of_kind(Bank):
        if bank.signed is not None:
            node, noise = graph[bank.signed.slopes], bank.signed.noise
            assert isinstance(node, Parameter)
            a = node.near[None] if draws is None else draws[node.name]
            own = float((a / np.hypot(a, noise)).mean(axis=0).sum())
            totals[bank.trait.name] = totals.get(bank.trait.name, 0) + own
            slopes.setdefault(bank.trait.name, []).append(node)
    mirrored = [_mirrored(node) for trait in totals if totals[trait] < 0 for node in slopes[trait]]
    return graph.with_nodes(mirrored) if mirrored else graph


def _mirrored(node: Parameter) -> Parameter:
    priors = (replace(x, sign=-x.sign) if isinstance(x, Signed) else x for x in node.priors)
    return replace(node, near=-node.near, priors=tuple(priors))
