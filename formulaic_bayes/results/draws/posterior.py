"""Draws, found by their labels."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from formulaic_bayes.errors import UsageError, suggest
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.labels import Entry
from formulaic_bayes.inference.draws import pooled
from formulaic_bayes.lazy import xr


def find(graph: Graph, name: str) -> list[Entry]:
    """The entries with this label, of this quantity, or fitting this pattern."""
    if not isinstance(name, str):
        raise UsageError(f"A label is text, not {name!r}.", remedy='Write one such as "Intercept".')
    population = graph.population_labels
    if found := population.find(name) or graph.all_labels.find(name):
        return found
    units = [
        node.report.quantity for node in graph.reported if node.report and node.report.per_unit
    ]
    remedy = suggest(name, [*population.names(), *units], "labels")
    if parts := population.matching(f"*.{name}"):
        remedy = f"Did you mean {' or '.join(f'`{entry.label}`' for entry in parts[:4])}?"
    raise UsageError(f"No result is labelled `{name}`.", remedy=remedy)


def find_all(graph: Graph, names: Iterable[str]) -> list[Entry]:
    return list(dict.fromkeys(entry for name in names for entry in find(graph, name)))


def by_draw(values: np.ndarray, **coordinates: Iterable[object]) -> xr.DataArray:
    """An array with axes chain and draw, and then the named ones."""
    axes = {"chain": range(values.shape[0]), "draw": range(values.shape[1])} | coordinates
    return xr.DataArray(values, {name: np.asarray(each) for name, each in axes.items()}, list(axes))


@dataclass(frozen=True)
class Posterior:
    """`values` holds each node's draws, with axes chain and draw in front."""

    graph: Graph
    values: Mapping[str, np.ndarray]

    @property
    def shape(self) -> tuple[int, int]:
        chains, draws = next(iter(self.values.values())).shape[:2]
        return chains, draws

    def stacked(self, entries: Sequence[Entry]) -> np.ndarray:
        """Entries by chains by draws."""
        columns = [
            self.values[each.node].reshape(*self.shape, -1)[..., each.index] for each in entries
        ]
        return np.array(columns).reshape(len(entries), *self.shape)

    def pooled(self) -> dict[str, np.ndarray]:
        return pooled(self.values)

    def picked(self, numbers: np.ndarray | list[int]) -> dict[str, np.ndarray]:
        """The pooled draws with these numbers."""
        return {name: each[numbers] for name, each in self.pooled().items()}

    def thinned(self, count: int) -> dict[str, np.ndarray]:
        """At most so many pooled draws, spread evenly over all the chains."""
        total = math.prod(self.shape)
        return self.picked(np.linspace(0, total - 1, min(count, total)).astype(int))

    def labelled(self, name: str) -> xr.DataArray:
        entries = find(self.graph, name)
        values = np.moveaxis(self.stacked(entries), 0, -1)
        if len(entries) == 1 and "*" not in name.replace(entries[0].label, ""):
            return by_draw(values[..., 0]).rename(entries[0].label)
        return by_draw(values, label=[entry.label for entry in entries]).rename(name)


def safe_name(label: str) -> str:
    """A DataTree reads `/` as a path, so the division slash stands in for it."""
    return label.replace("/", "∕")
