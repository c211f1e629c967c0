"""Sample coefficients in their design's QR basis, so that units and collinearity cost nothing."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.graph.predictors import Fixed, Predictor
from formulaic_bayes.graph.priors import INF


def decorrelate_coefficients(graph: Graph) -> Graph:
    changed = []
    for predictor in graph.of_kind(Predictor):
        for term in (each for each in predictor.terms if isinstance(each, Fixed)):
            coefficients = graph[term.coefficients.name]
            assert isinstance(coefficients, Parameter)
            changed.append(
                replace(coefficients, spread=_basis(coefficients, term.root / predictor.unit))
            )
    if not changed:
        return graph
    return graph.with_nodes(changed, "Coefficients are sampled in the QR basis of their design.")


def _basis(coefficients: Parameter, root: np.ndarray) -> np.ndarray:
    """R⁻¹, where RᵀR is the precision that a linear model would give the unbounded coefficients."""
    priors = coefficients.priors
    unbounded = [at for at in coefficients.free if priors[at].cut_to(-INF, INF) == (-INF, INF)]
    basis = np.diag(coefficients.spread)
    if unbounded:
        from_priors = np.diag([1 / prior.by_name.get("scale", INF) for prior in priors])
        if coefficients.centre is not None:
            from_priors[0, 1:] = from_priors[0, 0] * coefficients.centre
        stacked = np.vstack([root, from_priors])[:, unbounded]
        norms = np.linalg.norm(stacked, axis=0)
        inverse = np.linalg.inv(np.linalg.qr(stacked / norms, mode="r")) / norms[:, None]
        basis[np.ix_(unbounded, unbounded)] = inverse
    return basis
