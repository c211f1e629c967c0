"""A model's nodes, and the questions that passes and results ask of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from formulaic_bayes.graph.expressions import (
    Data,
    Ref,
    leaves,
)
from formulaic_bayes.graph.labels import Labels
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.likelihoods import Likelihood, Unit
from formulaic_bayes.graph.nodes import Node, Parameter


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in the order in which results report them, and the planner's remarks.

    `padding` has the lengths to which the sampler should extend some of the data, and
    `metropolis` the parameters that take independence Metropolis steps. With `in_plain_numpyro`,
    each `Structured` is emitted in its `ordinary` spelling.
    """

    nodes: tuple[Node, ...]
    remarks: tuple[str, ...] = ()
    padding: Mapping[str, int] = field(default_factory=dict)
    metropolis: tuple[str, ...] = ()
    in_plain_numpyro: bool = False

    def __getitem__(self, name: str) -> Node:
        return self._by_name[name]

    def of_kind[Kind](self, kind: type[Kind]) -> list[Kind]:
        return [node for node in self.nodes if isinstance(node, kind)]

    @property
    def effects(self) -> list[Latent]:
        """The blocks whose levels are groups, steps or persons, so may be new, zero or averaged."""
        return [node for node in self.of_kind(Latent) if not node.is_weights]

    @property
    def unknowns(self) -> list[Node]:
        """The nodes whose draws settle all the others, but for persons' traits."""
        blocks = [node for node in self.of_kind(Latent) if not node.is_personal]
        return [*self.of_kind(Parameter), *blocks]

    @property
    def units(self) -> set[Unit]:
        return {node.unit for node in self.of_kind(Likelihood)}

    @property
    def reported(self) -> list[Node]:
        personal = [node for node in self.of_kind(Latent) if node.is_personal]
        return [node for node in self.nodes if node.report and node not in personal]

    @property
    def stored(self) -> list[str]:
        """The nodes whose values are kept: those reported, and the parameters beneath them."""
        kept = {*self.reported, *self.of_kind(Parameter)}
        return [node.name for node in self.nodes if node in kept]

    def with_nodes(self, nodes: Iterable[Node], *remarks: str) -> Graph:
        """A graph in which these nodes replace their namesakes, or else are added."""
        merged = self._by_name | {node.name: node for node in nodes}
        return replace(self, nodes=tuple(merged.values()), remarks=(*self.remarks, *remarks))

    def weighted_by(self, weights: Data) -> Graph:
        """A graph in which each row counts this many times as much, in every likelihood."""
        return self.with_nodes(node.weighted_by(weights) for node in self.of_kind(Likelihood))

    def without(self, names: Iterable[str]) -> Graph:
        """A graph that lacks these nodes, and all that depend on them."""
        gone = set(names)
        for node in self.in_dependency_order():
            if any(parent.name in gone for parent in self.parents(node)):
                gone.add(node.name)
        return replace(self, nodes=tuple(node for node in self.nodes if node.name not in gone))

    def beneath(self, nodes: Iterable[Node]) -> Graph:
        """A graph of just these nodes and those that they depend on."""
        kept = set(self.in_dependency_order(nodes))
        return replace(self, nodes=tuple(node for node in self.nodes if node in kept))

    def in_dependency_order(self, ends: Iterable[Node] | None = None) -> list[Node]:
        done: dict[str, Node] = {}

        def visit(node: Node) -> None:
            if node.name not in done:
                for parent in self.parents(node):
                    visit(parent)
                done[node.name] = node

        for node in (*self.of_kind(Parameter), *self.nodes) if ends is None else ends:
            visit(node)
        return list(done.values())

    def parents(self, node: Node) -> Iterator[Node]:
        return (self[leaf.name] for leaf in leaves(node.definition) if isinstance(leaf, Ref))

    @cached_property
    def data(self) -> dict[str, Data]:
        found = leaves(tuple(node.definition for node in self.nodes))
        fitted = [node.fitted for node in self.of_kind(Latent)]
        return {leaf.name: leaf for leaf in (*found, *fitted) if isinstance(leaf, Data)}

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The data's values, in a dict that the caller may change."""
        return {name: each.value for name, each in self.data.items()}

    @cached_property
    def population_labels(self) -> Labels:
        return self._labels(per_unit=False)

    @cached_property
    def all_labels(self) -> Labels:
        return Labels([*self.population_labels.entries, *self._labels(per_unit=True).entries])

    def _labels(self, per_unit: bool) -> Labels:
        return Labels(
            entry
            for node in self.reported
            if node.report and node.report.per_unit == per_unit
            for entry in node.report.entries(node.name)
        )

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    def __str__(self) -> str:
        lines = [
            ("data", _sized(data.name, data.value.shape), "by row" if data.by_row else "")
            for data in self.data.values()
        ]
        for node in self.in_dependency_order():
            report = node.labels if isinstance(node, Parameter) else node.report
            plates = [f"{plate.name}={len(plate)}" for plate in report.plates] if report else []
            lines.append((type(node).__name__.lower(), _sized(node.name, plates), _relation(node)))
        return "\n".join(f"{kind:<11}{name} {rest}".rstrip() for kind, name, rest in lines)

    __repr__ = __str__


def _sized(name: str, sizes: Iterable[object]) -> str:
    shown = ", ".join(map(str, sizes))
    return f"{name}[{shown}]" if shown else name


def _relation(node: Node) -> str:
    match node:
        case Parameter():
            return f"~ {', '.join(dict.fromkeys(prior.name for prior in node.priors))}"
        case Latent() | Likelihood():
            return f"~ {node.distribution}"
    return f"= {node.definition}"
