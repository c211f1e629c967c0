"""The likelihood's quadratic approximation for a basis's weights: dense within each curve.

Larger bases and group effects are drawn later, so the approximation has those averaged out.
"""

from __future__ import annotations

import numpy as np

from formulaic_bayes.graph.expressions import Expression
from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.predictors import Basis, Varying
from formulaic_bayes.plan.conditional import Derivatives, Quadratic, Split

_JITTER = 1e-10


def approximate(block: Latent, splits: tuple[Split, ...], at: Derivatives) -> Quadratic:
    """With E the part of the basis B that later terms cannot mimic, H = BᵀWE.

    For the score s, b = Eᵀs + EᵀW(η − before), where η is the whole predictor.
    """
    ((predictor, before, (basis,), later),) = splits
    assert isinstance(basis, Basis)
    by_row = np.maximum(at.curvature[predictor, predictor], 0)
    others, exposed, reference = at.values[before], basis.matrix.value, basis.likely_scales
    for term in sorted(later, key=lambda term: isinstance(term, Basis)):
        exposed, added = _without(term, exposed, by_row, at)
        others = others + added
    weighted = by_row[:, None] * exposed
    anchor = at.score[predictor] @ exposed + others @ weighted
    sizes = basis.blocks if reference is None else list(map(len, reference))
    runs, blocks = [slice(end - n, end) for n, end in zip(sizes, np.cumsum(sizes), strict=True)], []
    for own in runs:
        blocks.append(_nearest_semidefinite(basis.matrix.value[:, own].T @ weighted[:, own]))
        anchor[own] += blocks[-1] @ at.values[block.name][own]
    if reference is None:
        rows = [row[n:] for each in blocks for n, row in enumerate(each)]
        band = np.array([np.append(row, np.zeros(max(sizes) - len(row))) for row in rows])
        return Quadratic("Banded", {"curvature": band}, anchor, weighted)
    linear = anchor - at.values[before] @ weighted
    found = [
        _preconditioned(scales, basis.matrix.value[:, own], each, linear[own])
        for scales, own, each in zip(reference, runs, blocks, strict=True)
    ]
    stacked = {name: np.stack([each[name] for each in found]) for name in found[0]}
    return Quadratic("Preconditioned", stacked, anchor, weighted)


def _preconditioned(
    s: np.ndarray, basis: np.ndarray, curvature: np.ndarray, linear: np.ndarray
) -> dict[str, np.ndarray]:
    """A curve too large to factorise at every gradient is factorised at its likely scales s."""
    # Weights that share one scale keep their prior in any axes, so take the data's.
    rotation = np.eye(len(s)) if np.ptp(s) else np.linalg.eigh(basis.T @ basis)[1]
    curvature = rotation.T @ curvature @ rotation
    np.fill_diagonal(curvature, np.abs(np.diag(curvature)))
    e = (1 + s**2 * np.diag(curvature)) ** -0.5
    precision = np.diag(e**2) + (s * e)[:, None] * curvature * (s * e)
    root = np.linalg.inv(np.linalg.cholesky(precision + _JITTER * np.eye(len(s)))).T
    pulled = root @ (root.T @ (s * e * (linear @ rotation))) / (s * e)
    return {"rotation": rotation, "curvature": curvature, "root": root, "pulled": pulled}


def _without(
    term: Expression, columns: np.ndarray, by_row: np.ndarray, at: Derivatives
) -> tuple[np.ndarray, np.ndarray]:
    """The columns' residuals from a ridge regression on a later term, and that term's values."""
    added = np.zeros(len(columns))
    if isinstance(term, Basis) and (name := term.weights.name) in at.variances:
        scaled = term.matrix.value * np.sqrt(at.variances[name])
        weighted = scaled.T * by_row
        precision = np.eye(len(weighted)) + weighted @ scaled
        columns = columns - scaled @ np.linalg.solve(precision, weighted @ columns)
        added = term.matrix.value @ at.values[name]
    elif isinstance(term, Varying) and (name := term.effects.name) in at.variances:
        for n, loads in enumerate(term.designs(len(at.values[name])), term.first):
            variance = at.variances[name][n]
            # Absolute row sums bound the curvature, where a row has several members.
            total = (by_row * abs(loads).sum(axis=1)) @ abs(loads)
            shrunk = variance / (1 + variance * total)
            columns = columns - loads @ (shrunk[:, None] * (loads.T @ (by_row[:, None] * columns)))
            added += loads @ at.values[name][:, n]
    return columns, added


def _nearest_semidefinite(matrix: np.ndarray) -> np.ndarray:
    """Scaling first keeps this accurate for columns in very different units."""
    sizes = np.sqrt(np.abs(np.diag(matrix)))
    sizes[sizes == 0] = 1
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / sizes / sizes[:, None])
    root = sizes[:, None] * vectors * np.sqrt(np.maximum(values, 0))
    return root @ root.T
