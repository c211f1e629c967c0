"""Choose the coordinates in which each latent block is sampled."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formulaic_bayes.graph.expressions import Data, Expression, Ref, call, leaves
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent, scaled_weights
from formulaic_bayes.graph.nodes import Derived, Parameter
from formulaic_bayes.graph.predictors import Basis, Fixed, Predictor, Varying
from formulaic_bayes.graph.priors import default
from formulaic_bayes.plan import curvature_of_effects, curvature_of_weights
from formulaic_bayes.plan.conditional import Conditional, Split

# In rows' worth of information. Below the first, the prior outweighs the data on each level; above
# the second, the data pin the process down too tightly for non-centred chains to move.
_WEAK_FOR_A_LEVEL = 1.0
_WEAK_IN_ALL = 150.0
# Treating weights jointly costs the cube of their number at every gradient.
_MOST_JOINT_COEFFICIENTS = 64


def reparameterize(graph: Graph) -> Graph:
    """Each block is drawn given all that does not depend on it, but for the blocks still to come.

    Weights come before effects, and among each the blocks with fewer levels come first.
    """
    for predictor in graph.of_kind(Predictor):
        for term in (each for each in predictor.terms if isinstance(each, Fixed)):
            graph = _set_apart(graph, predictor.name, term)
    pending = []
    for block in sorted(graph.of_kind(Latent), key=lambda x: (not x.is_weights, x.shape[0])):
        terms = [term for each in graph.of_kind(Predictor) for term in _terms_of(each, block)]
        if block.coordinates:
            continue
        if terms and _is_weakly_informed(block, terms[0]):
            remark = f"{block.name} is non-centred, as each level has little data."
            drawn = call("inference.reparameterization.noncentred", block.name, block.distribution)
            graph = graph.with_nodes([replace(block, coordinates=drawn)], remark)
        elif terms:
            pending.append(block)
    for at, block in enumerate(pending):
        graph = _by_its_conditional(graph, block, pending[at + 1 :])
    return graph


def _terms_of(predictor: Predictor, block: Latent) -> tuple[Varying | Basis, ...]:
    linear = (term for term in predictor.terms if isinstance(term, Varying | Basis))
    return tuple(term for term in linear if Ref(block.name) in leaves(term))


def _is_weakly_informed(block: Latent, term: Varying | Basis) -> bool:
    """The conditional of shared memberships is costly or rough, and weak data do not repay it."""
    if block.distribution.may_explode or not isinstance(term, Varying) or term.weights is None:
        return False
    weights = term.weights.value
    totals = np.abs(weights).sum(axis=1, keepdims=True)
    shares = weights / np.where(totals > 0, totals, 1)
    return bool((shares**2).sum() < min(_WEAK_FOR_A_LEVEL * block.shape[0], _WEAK_IN_ALL))


def _by_its_conditional(graph: Graph, block: Latent, to_come: list[Latent]) -> Graph:
    """Split each predictor into what is known before this block, and the rest."""

    def depends(term: Expression) -> bool:
        """A trait may carry this very block into a response's predictor."""
        read = (graph[leaf.name] for leaf in leaves(term) if isinstance(leaf, Ref))
        return graph[block.name] in graph.in_dependency_order(read)

    nodes, splits = [], []
    for predictor in graph.of_kind(Predictor):
        if not (own := _terms_of(predictor, block)):
            continue
        later = tuple(term for other in to_come for term in _terms_of(predictor, other))
        rest = tuple(term for term in predictor.terms if term in later or depends(term))
        name, rows = f"{predictor.name}.before.{block.name}", own[0].by_row
        if known := tuple(term for term in predictor.terms if term not in rest):
            before = Predictor(name, known, predictor.location, predictor.unit)
            nodes += [before, replace(predictor, terms=(Ref(name), *rest))]
        else:
            zeros = Data(f"{name}.zeros", np.zeros(len(rows.value)), rows.by_row)
            nodes.append(Predictor(name, (zeros,), 0.0, predictor.unit))
        splits.append(Split(predictor.name, name, own, later))
    graph = graph.with_nodes(nodes)
    approximate = curvature_of_effects.approximate
    how = "as a banded whole" if block.memory else "level by level"
    if block.is_weights:
        approximate, how = curvature_of_weights.approximate, "as the weights of a basis"
    conditional = Conditional(block, tuple(splits), approximate).guessed(graph)
    remark = f"{block.name} is reparameterized by its conditional posterior, {how}."
    return graph.with_nodes([replace(block, coordinates=conditional)], remark)


def _set_apart(graph: Graph, name: str, term: Fixed) -> Graph:
    """Make the coefficients that have unknown scales the weights of a basis of their own."""
    node, predictor = graph[term.coefficients.name], graph[name]
    if not isinstance(node, Parameter) or node.scales is None:
        return graph
    assert isinstance(predictor, Predictor)
    at = np.flatnonzero([prior.is_scaled for prior in node.priors])
    centre = np.zeros(len(at)) if node.centre is None else node.centre[at - 1]
    weights = scaled_weights(f"{node.name}.shrunk", node.scales, len(at))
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
