"""Reparameterize weights whose prior scales are unknown.

Each set of weights is drawn given the coefficients and the smaller sets. The larger sets and the
group effects come later, so its approximation to the likelihood has those averaged out.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from formulaic_bayes.graph.bases import Basis
from formulaic_bayes.graph.expressions import Data, Expression, Ref, call, leaves
from formulaic_bayes.graph.nodes import Derived, Fixed, Graph, Latent, Parameter, Predictor, Varying
from formulaic_bayes.graph.priors import default
from formulaic_bayes.plan.conditional import Probe, Reach, Whitened, membership

# Treating weights jointly costs the cube of their number at every gradient.
_MOST_JOINT_COEFFICIENTS = 64
_JITTER = 1e-10


@dataclass(frozen=True, eq=False, kw_only=True)
class _WhitenedWeights(Whitened):
    basis: Basis
    scales: Expression
    later: tuple[Expression, ...]
    kernel: ClassVar[str] = "inference.reparameterization.by_weight"

    @property
    def rows(self) -> int:
        return len(self.basis.matrix.value)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.block.fitted.value.shape

    @property
    def expression(self) -> Expression:
        (reach,), rows = self.reaches, self.rows
        so_far = (
            Ref(reach.before) if reach.before else Data(f"{reach.predictor}.zeros", np.zeros(rows))
        )
        evidence = (Data(name, value) for name, value in self.guess.items())
        return call(self.kernel, self.block.name, self.scales, *evidence, so_far)

    def refit(self, probe: Probe) -> dict[str, np.ndarray]:
        """With E the part of the basis B that later terms cannot mimic, H = BᵀWE.

        For the score s, b = Eᵀs + EᵀW(η − before), where η is the whole predictor.
        """
        (reach,), name, basis = self.reaches, self.block.name, self.basis.matrix.value
        by_row = np.maximum(probe.curvature[reach.predictor, reach.predictor], 0)
        others = before = probe.values[reach.before] if reach.before else np.zeros(len(basis))
        exposed = basis
        for term in self.later:
            exposed, added = _without(term, exposed, by_row, probe)
            others = others + added
        weighted = by_row[:, None] * exposed
        anchor = probe.score[reach.predictor] @ exposed + others @ weighted
        blocks, start = [], 0
        for size in self.sizes:
            own = slice(start, start + size)
            blocks.append(_nearest_semidefinite(basis[:, own].T @ weighted[:, own]))
            anchor[own] += blocks[-1] @ probe.values[name][own]
            start += size
        found = self.packed(blocks, anchor - before @ weighted)
        found |= {"anchor": anchor, "weighted": weighted}
        return {f"{name}.{key}": value for key, value in found.items()}

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.basis.blocks

    def packed(self, blocks: list[np.ndarray], pull: np.ndarray) -> dict[str, np.ndarray]:
        """H's blocks, as the kernel takes them."""
        band = np.zeros((len(pull), self.bandwidth + 1))
        for into, row in zip(
            band, (row[at:] for x in blocks for at, row in enumerate(x)), strict=True
        ):
            into[: len(row)] = row
        return {"curvature": band}


@dataclass(frozen=True, eq=False, kw_only=True)
class _WeightsNearReference(_WhitenedWeights):
    """For a basis too large to factorise at every gradient."""

    kernel = "priors.shrinkage.near_reference"

    def guessed(self, graph: Graph) -> Self:
        """From the usual guess of no curve, a length scale drifts to where it misses a cycle."""
        if self.basis.likely_fit is None:
            return super().guessed(graph)
        (weights, precision), (reach,), rows = (
            self.basis.likely_fit,
            self.reaches,
            np.ones(self.rows),
        )
        predictor, name = graph[reach.predictor], reach.predictor
        assert isinstance(predictor, Predictor)
        values = {self.block.name: weights, reach.before or "": rows * predictor.location}
        probe = Probe(values, {name: 0 * rows}, {(name, name): precision * rows}, {})
        return replace(self, guess=self.refit(probe))

    @property
    def sizes(self) -> tuple[int, ...]:
        assert self.basis.likely_scales is not None
        return tuple(map(len, self.basis.likely_scales))

    def packed(self, blocks: list[np.ndarray], pull: np.ndarray) -> dict[str, np.ndarray]:
        assert self.basis.likely_scales is not None
        bases = np.split(self.basis.matrix.value, len(blocks), axis=1)
        pulls, found = np.split(pull, len(blocks)), []
        for s, basis, block, own in zip(
            self.basis.likely_scales, bases, blocks, pulls, strict=True
        ):
            # Weights that share one scale keep their prior in any axes, so take the data's.
            rotation = np.eye(len(s)) if np.ptp(s) else np.linalg.eigh(basis.T @ basis)[1]
            curvature = rotation.T @ block @ rotation
            np.fill_diagonal(curvature, np.abs(np.diag(curvature)))
            e = (1 + s**2 * np.diag(curvature)) ** -0.5
            precision = np.diag(e**2) + (s * e)[:, None] * curvature * (s * e)
            root = np.linalg.inv(np.linalg.cholesky(precision + _JITTER * np.eye(len(s)))).T
            pulled = root @ (root.T @ (s * e * (own @ rotation))) / (s * e)
            found.append((rotation, curvature, root, pulled))
        names = "rotation", "curvature", "root", "pulled"
        return dict(zip(names, map(np.stack, zip(*found, strict=True)), strict=True))


def whiten_weights(graph: Graph) -> Graph:
    for predictor in graph.of_kind(Predictor):
        for term in predictor.terms:
            if isinstance(term, Fixed):
                graph = _set_apart(graph, predictor.name, term)
    for predictor in graph.of_kind(Predictor):
        if any(isinstance(term, Basis) for term in predictor.terms):
            graph = _whiten(graph, predictor)
    return graph


def _set_apart(graph: Graph, name: str, term: Fixed) -> Graph:
    """Make the coefficients that have unknown scales the weights of a basis of their own."""
    node, predictor = graph[term.coefficients.name], graph[name]
    if not isinstance(node, Parameter) or node.scales is None:
        return graph
    assert isinstance(predictor, Predictor)
    at = np.flatnonzero([prior.is_scaled for prior in node.priors])
    centre = np.zeros(len(at)) if node.centre is None else node.centre[at - 1]
    weights = replace(node, name=f"{node.name}.shrunk", report=None)
    priors = tuple(default("fixed", 0) if prior.is_scaled else prior for prior in node.priors)
    rest = replace(node, name=f"{node.name}.rest", priors=priors, scales=None, report=None)
    places = Data(f"{weights.name}.at", at), Data(f"{weights.name}.centre", centre)
    whole = call("priors.shrinkage.rejoined", Ref(rest.name), Ref(weights.name), *places)
    basis = Basis(
        Data(f"{weights.name}.basis", term.matrix.value[:, at] - centre, by_row=True),
        Ref(weights.name),
        (len(at),) if len(at) <= _MOST_JOINT_COEFFICIENTS else (1,) * len(at),
    )
    kept = (each for each in predictor.terms if each is not term)
    terms = (replace(term, coefficients=Ref(rest.name)), basis, *kept)
    return graph.with_nodes(
        [
            rest,
            weights,
            Derived(node.name, whole, report=node.labels),
            replace(predictor, terms=terms),
        ]
    )


def _whiten(graph: Graph, predictor: Predictor) -> Graph:
    bases = [term for term in predictor.terms if isinstance(term, Basis)]
    bases.sort(key=lambda basis: sum(basis.blocks))
    others = [term for term in predictor.terms if not isinstance(term, Basis)]
    effects = [term for term in others if _is_latent(graph, term)]
    known = tuple(term for term in others if not _is_latent(graph, term))
    for at, basis in enumerate(bases):
        node = graph[basis.weights.name]
        assert isinstance(node, Parameter)
        name = f"{predictor.name}.before.{node.name}"
        before = [Predictor(name, known, predictor.location, predictor.unit)] if known else []
        size = sum(basis.blocks)
        fitted = Data(f"{node.name}.fitted", np.arange(size))
        block = Latent(
            node.name, call("priors.shrinkage.normal", node.scales), fitted, report=node.report
        )
        kind = _WhitenedWeights if basis.likely_scales is None else _WeightsNearReference
        coordinates = kind(
            block,
            (Reach(predictor.name, name if known else None, (), ()),),
            max(basis.blocks) - 1,
            basis=basis,
            scales=node.scales,
            later=(*effects, *bases[at + 1 :]),
        )
        graph = graph.with_nodes(
            [*before, replace(block, coordinates=coordinates.guessed(graph))],
            f"{node.name} is whitened by its conditional posterior.",
        )
        known = (*(Ref(each.name) for each in before), basis)
    return graph.with_nodes([replace(predictor, terms=(*known, *effects))])


def _is_latent(graph: Graph, expression: Expression) -> bool:
    """Whether it reads any block of effects or of weights, however indirectly."""
    parents = (graph[leaf.name] for leaf in leaves(expression) if isinstance(leaf, Ref))
    return any(
        isinstance(node, Latent) or (isinstance(node, Parameter) and node.scales is not None)
        for node in graph.in_dependency_order(parents)
    )


def _without(
    term: Expression, columns: np.ndarray, by_row: np.ndarray, probe: Probe
) -> tuple[np.ndarray, np.ndarray]:
    """The columns' residuals from a ridge regression on a later term, and that term's values."""
    added = np.zeros(len(columns))
    if isinstance(term, Basis) and (name := term.weights.name) in probe.variances:
        scaled = term.matrix.value * np.sqrt(probe.variances[name])
        weighted = scaled.T * by_row
        precision = np.eye(len(weighted)) + weighted @ scaled
        columns = columns - scaled @ np.linalg.solve(precision, weighted @ columns)
        added = term.matrix.value @ probe.values[name]
    elif isinstance(term, Varying) and (name := term.effects.name) in probe.variances:
        members = membership(term, len(probe.values[name]))
        for at in range(term.width):
            loads = members if term.columns is None else members * term.columns.value[:, [at]]
            variance = probe.variances[name][term.first + at]
            # Absolute row sums bound the curvature, where a row has several members.
            total = (by_row * abs(loads).sum(axis=1)) @ abs(loads)
            shrunk = variance / (1 + variance * total)
            columns = columns - loads @ (shrunk[:, None] * (loads.T @ (by_row[:, None] * columns)))
            added += loads @ probe.values[name][:, term.first + at]
    return columns, added


def _nearest_semidefinite(matrix: np.ndarray) -> np.ndarray:
    """Scaling first keeps this accurate for columns in very different units."""
    sizes = np.sqrt(np.abs(np.diag(matrix)))
    sizes[sizes == 0] = 1
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / sizes / sizes[:, None])
    root = sizes[:, None] * vectors * np.sqrt(np.maximum(values, 0))
    return root @ root.T
