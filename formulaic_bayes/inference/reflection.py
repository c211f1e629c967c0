"""Draws reflected into one of a trait's two mirror images; `items.signs` says how."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.measurement import Slopes, Trait
from formulaic_bayes.graph.nodes import Derived
from formulaic_bayes.inference.draws import pooled
from formulaic_bayes.items.signs import mirror, signed_slopes


def upright(graph: Graph, values: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    """These values, by chain and draw, with each trait's slopes summing above zero on average."""
    reflected: dict[str, np.ndarray] = {}
    for trait in graph.of_kind(Trait):
        signs = mirror(graph, trait)
        if signs and (is_reversed := _is_reversed(signed_slopes(graph, trait), values)).any():
            for name in signs.keys() & values.keys():
                reflected.setdefault(name, values[name].copy())[is_reversed] *= signs[name]
    if not reflected:
        return values
    from formulaic_bayes.codegen import queries

    values, shape = {**values, **reflected}, is_reversed.shape
    following = [node.name for node in graph.of_kind(Derived) if node.name in values]
    found = queries.derived(graph, None, pooled(values), following)
    return values | {name: each.reshape(*shape, *each.shape[1:]) for name, each in found.items()}


def _is_reversed(banks: list[Slopes], values: Mapping[str, np.ndarray]) -> np.ndarray:
    """By chain and draw, whether the standardised slopes point against their principal axis.

    Each draw's own sum would not do: with half the items keyed each way, it is about zero.
    """
    slopes = np.dstack([values[x.slopes] / np.hypot(values[x.slopes], x.noise) for x in banks])
    rows = np.concatenate(slopes)
    along = np.sign(slopes @ np.linalg.eigh(rows.T @ rows)[1][:, -1])
    return along * (along * slopes.sum(axis=-1)).sum() < 0
