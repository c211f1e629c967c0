"""Choose the coordinates in which each block of effects is sampled."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from formulaic_bayes.graph.expressions import Expression, Ref, Structured, call, leaves
from formulaic_bayes.graph.nodes import Graph, Latent, Predictor, Varying
from formulaic_bayes.plan.conditional import Reach, Whitened
from formulaic_bayes.plan.reparameterize_weights import whiten_weights
from formulaic_bayes.sizes import rounded_up

# In rows' worth of information. Below the first, the prior outweighs the data on each level; above
# the second, the data pin the process down too tightly for non-centred chains to move.
_WEAK_FOR_A_LEVEL = 1.0
_WEAK_IN_ALL = 150.0
_WIDEST_BAND = 24


@dataclass(frozen=True, eq=False)
class _Noncentred(Structured):
    block: Latent

    @property
    def expression(self) -> Expression:
        return call(
            "inference.reparameterization.noncentred", self.block.name, self.block.distribution
        )


def choose_centring(graph: Graph) -> Graph:
    """Each block is whitened given the coefficients and the blocks that have fewer levels."""
    blocks = sorted(graph.of_kind(Latent), key=lambda block: len(block.fitted.value))
    blocks = [block for block in blocks if _uses(graph, block)]
    weak = [block for block in blocks if _is_weakly_informed(graph, block)]
    for block in weak:
        remark = f"{block.name} is non-centred, as each level has little data."
        graph = graph.with_nodes([replace(block, coordinates=_Noncentred(block))], remark)
    pending = [block for block in blocks if block not in weak]
    while pending:
        graph = _whiten(graph, pending[0], [block.name for block in pending])
        pending = pending[1:]
    return graph


def _uses(graph: Graph, block: Latent) -> dict[str, list[Varying]]:
    uses = {each.name: _terms_of(each, block.name) for each in graph.of_kind(Predictor)}
    return {name: terms for name, terms in uses.items() if terms}


def _terms_of(predictor: Predictor, block: str) -> list[Varying]:
    varying = (term for term in predictor.terms if isinstance(term, Varying))
    return [term for term in varying if term.effects.name == block]


def _block_of(term: Expression) -> str | None:
    return term.effects.name if isinstance(term, Varying) else None


def _is_weakly_informed(graph: Graph, block: Latent) -> bool:
    """Whitening shared memberships is costly or rough, and weak data do not repay it."""
    if block.distribution.may_explode:
        return False
    term = next(iter(_uses(graph, block).values()))[0]
    if term.weights is None:
        return False
    weights = term.weights.value
    totals = np.abs(weights).sum(axis=1, keepdims=True)
    shares = weights / np.where(totals > 0, totals, 1)
    return bool((shares**2).sum() < min(_WEAK_FOR_A_LEVEL * len(block.fitted.value), _WEAK_IN_ALL))


def _whiten(graph: Graph, block: Latent, pending: list[str]) -> Graph:
    """Split each predictor into what is known before this block, and the rest."""

    def is_known(term: Expression) -> bool:
        """A trait may carry this very block into a response's predictor."""
        read = graph.in_dependency_order(graph[x.name] for x in leaves(term) if isinstance(x, Ref))
        return _block_of(term) not in pending and graph[block.name] not in read

    split, reaches = [], []
    for name, terms in _uses(graph, block).items():
        predictor = graph[name]
        assert isinstance(predictor, Predictor)
        known = tuple(term for term in predictor.terms if is_known(term))
        rest = tuple(term for term in predictor.terms if not is_known(term))
        before = Predictor(f"{name}.before.{block.name}", known, predictor.location, predictor.unit)
        if known:
            split += [before, replace(predictor, terms=(Ref(before.name), *rest))]
        later = (term for other in pending[1:] for term in _terms_of(predictor, other))
        reaches.append(Reach(name, before.name if known else None, tuple(terms), tuple(later)))
    coordinates = Whitened(block, tuple(reaches), _bandwidth(block, reaches[0].terms[0]))
    how = "as a banded whole" if block.memory else "level by level"
    return graph.with_nodes(
        [*split, replace(block, coordinates=coordinates.guessed(graph))],
        f"{block.name} is whitened by its conditional posterior, {how}.",
    )


def _bandwidth(block: Latent, term: Varying) -> int:
    """How many steps apart two effects may be and still be treated jointly."""
    if not block.memory or term.weights is None:
        return block.memory
    assert block.report is not None
    index, member = term.index.value, term.weights.value != 0
    spans = np.where(member, index, 0).max(axis=1) - np.where(member, index, index.max()).min(
        axis=1
    )
    reach = rounded_up(int(spans.max()) + 1)
    return max(block.memory, min(reach, _WIDEST_BAND // block.report.shape[1]) - 1)


def reparameterize(graph: Graph) -> Graph:
    return choose_centring(whiten_weights(graph))
