"""The sign of a trait whose slopes are all free, which the data cannot tell.

The posterior has two mirror images. Cutting one slope's prior to a `side` keeps one of them, but
leaves a mode against the cut, in which that slope is 0 and all else is reversed. So where the two
images are exactly alike, nothing is cut, and `inference.reflection` reflects the draws instead.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formulaic_bayes.graph.expressions import Expression, Operation, Ref, leaves
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.measurement import Bank, Residual, Slopes, Trait
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.graph.predictors import Basis, Fixed, Predictor, Varying
from formulaic_bayes.graph.priors import Prior

type Signs = dict[str, np.ndarray | float]
"""By node, what to multiply its value by."""


def without_needless_cuts(graph: Graph) -> Graph:
    """Sets of items that no person links could turn round apart, so each keeps its cut."""
    for trait in graph.of_kind(Trait):
        names = [each.slopes for each in signed_slopes(graph, trait)]
        nodes = [node for node in graph.of_kind(Parameter) if node.name in names]
        whole = graph.with_nodes(
            replace(node, priors=tuple(replace(x, side=0) for x in node.priors)) for node in nodes
        )
        if sum(abs(x.side) for node in nodes for x in node.priors) == 1 and mirror(whole, trait):
            graph = whole
    return graph


def signed_slopes(graph: Graph, trait: Trait) -> list[Slopes]:
    return [x.signed for x in graph.of_kind(Bank) if x.signed and x.trait.name == trait.name]


def mirror(graph: Graph, trait: Trait) -> Signs | None:
    """The change of signs that reverses the trait and leaves the density as it is, if one does."""
    if not (banks := signed_slopes(graph, trait)):
        return None
    odd = [name for each in banks for name in (each.slopes, *each.locations)]
    odd += [trait.delta.name] if trait.delta else []
    columns: dict[str, set[int]] = {}
    for term in _odd_terms(graph, trait):
        if isinstance(term, Residual):
            columns[term.effects.name] = {term.at}
        elif isinstance(term, Varying):
            span = range(term.first, term.first + term.width)
            columns.setdefault(term.effects.name, set()).update(span)
        elif isinstance(term, Fixed | Basis | Operation):
            # The first node that such a term reads is the coefficient in which it is linear.
            odd.append(next(leaf.name for leaf in leaves(term) if isinstance(leaf, Ref)))
        else:
            return None
    signs: Signs = dict.fromkeys([trait.name, *odd], -1.0)
    for block in (each for each in graph.of_kind(Latent) if each.name in columns):
        if (own := _of_block(graph, block, columns[block.name])) is None:
            return None
        signs |= own
    for node in (each for each in graph.of_kind(Parameter) if each.name in signs):
        turned = np.broadcast_to(signs[node.name], node.labels.shape).ravel() < 0
        if not all(is_symmetric(node.priors[at]) for at in np.flatnonzero(turned)):
            return None
    return signs


def is_symmetric(prior: Prior) -> bool:
    """About zero."""
    lower, upper = prior.cut_to(-np.inf, np.inf)
    return lower == -upper and not any(prior.by_name.get(x) for x in ("location", "value"))


def _odd_terms(graph: Graph, trait: Trait) -> list[Expression]:
    """The trait's residual, its regression's terms, and the terms that it is a factor of."""
    found: list[Expression] = [term for term in trait.terms if isinstance(term, Residual)]
    for node in graph.of_kind(Predictor):
        for term in node.terms:
            read = [leaf.name for leaf in leaves(term) if isinstance(leaf, Ref)]
            is_in_mean = trait.mean and node.name == trait.mean.name and term is not trait.origin
            if is_in_mean or trait.name in read:
                found.append(term)
    return found


def _of_block(graph: Graph, block: Latent, columns: set[int]) -> Signs | None:
    """Reversing some of a block's terms reverses their correlations with the others."""
    assert block.report is not None
    own = np.array([-1.0 if at in columns else 1.0 for at in range(block.report.shape[1])])
    signs: Signs = {block.name: own}
    if (own < 0).all():
        return signs
    if block.memory:
        return None
    for node in graph.beneath([block]).of_kind(Parameter):
        if node.joint:
            # Partial correlations lie below the diagonal, and Bartlett's elements on it too.
            below = np.tril_indices(len(own), -1 if node.bounds == (-1, 1) else 0)
            signs[node.name] = np.outer(own, own)[below]
    return signs
