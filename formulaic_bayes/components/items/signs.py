"""The sign of a trait whose slopes are all free, which the data cannot tell.

The posterior has two mirror images, and cutting one slope's prior to a `side` keeps one of them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from formulaic_bayes.graph.nodes import Graph, Parameter
from formulaic_bayes.graph.traits import Bank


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
    priors = (replace(each, side=-each.side) for each in node.priors)
    return replace(node, near=-node.near, priors=tuple(priors))
