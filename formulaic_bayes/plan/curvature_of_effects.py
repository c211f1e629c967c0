"""The likelihood's quadratic approximation for a block of effects: by level, or banded."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from formulaic_bayes.graph.latent import Latent
from formulaic_bayes.graph.predictors import Varying
from formulaic_bayes.plan.conditional import Derivatives, Quadratic, Split
from formulaic_bayes.sizes import rounded_up

_WIDEST_BAND = 24


def approximate(block: Latent, splits: tuple[Split, ...], at: Derivatives) -> Quadratic:
    """At the effects' conditional mode, Pu = Zᵀs for the score s.

    So (P + H)u = Zᵀs + Hu, which is b at the predictors where the derivatives were taken.
    """
    names = [each.predictor for each in splits]
    weights = _positive_part(np.array([[at.curvature[a, b] for b in names] for a in names]))
    shares = [_unabsorbed(each, weights[n, n], at) for n, each in enumerate(splits)]
    weights = weights * np.sqrt(np.array(shares)[:, None] * shares)
    if is_shared := block.is_personal and len(names) > 1:
        # Persons are alike enough that one factorisation serves them all, at far less cost.
        weights = np.repeat(weights.mean(axis=-1, keepdims=True), weights.shape[-1], axis=-1)
    before = np.array([at.values[each.before] for each in splits])
    target = np.array([at.score[name] for name in names]) + (weights * before).sum(axis=1)
    terms = [[term for term in each.terms if isinstance(term, Varying)] for each in splits]
    (levels, size), columns = block.shape, _columns(terms)
    members, bandwidth = terms[0][0].membership(levels), _bandwidth(block, terms[0][0])
    inflation, is_wide = _taper_inflation(members, bandwidth)
    anchor = np.column_stack([members.T @ (column * target[n]) for n, column in columns])
    blocks = np.zeros((levels, size, bandwidth + 1, size))
    for a, (part_a, column_a) in enumerate(columns):
        for b, (part_b, column_b) in enumerate(columns):
            by_row = weights[part_a, part_b] * column_a * column_b
            blocks[:, a, :, b] = _diagonals(members, by_row * ~is_wide, bandwidth)
            if is_wide.any():
                wide = _diagonals(members, by_row * is_wide * inflation, bandwidth)
                blocks[:, a, :, b] += wide * _taper(bandwidth)
    anchor += _times(blocks, at.values[block.name])
    if block.memory:
        return Quadratic("Banded", {"curvature": _as_band(blocks)}, anchor, weights)
    by_level = blocks[: 1 if is_shared else None, :, 0].T.copy()
    return Quadratic("ByLevel", {"curvature": by_level}, anchor, weights)


def _columns(terms: list[list[Varying]]) -> list[tuple[int, np.ndarray | float]]:
    """For each of the block's terms in order, its predictor and its multiplier by row."""
    found = {
        term.first + at: (part, 1.0 if term.columns is None else term.columns.value[:, at])
        for part, own in enumerate(terms)
        for term in own
        for at in range(term.width)
    }
    return [found[at] for at in sorted(found)]


def _bandwidth(block: Latent, term: Varying) -> int:
    """How many steps apart two effects may be and still be treated jointly."""
    if not block.memory or term.weights is None:
        return block.memory
    index, member = term.index.value, term.weights.value != 0
    last, first = np.where(member, index, 0), np.where(member, index, index.max())
    reach = rounded_up(int((last.max(axis=1) - first.min(axis=1)).max()) + 1)
    return max(block.memory, min(reach, _WIDEST_BAND // block.shape[1]) - 1)


def _unabsorbed(split: Split, curvature: np.ndarray, at: Derivatives) -> np.ndarray:
    """The share of each row's curvature that the later, finer blocks leave for this one.

    Rows with curvature h in all, which share a level here and an effect of variance v there, tell
    this level only h/(1 + vh).
    """
    share, own = np.ones_like(curvature), split.terms[0]
    for term in reversed(split.later):
        assert isinstance(own, Varying) and isinstance(term, Varying)
        if own.weights or term.weights or term.effects.name not in at.variances:
            continue
        variances = at.variances[term.effects.name][term.first : term.first + term.width]
        variance = variances[0] if term.columns is None else term.columns.value**2 @ variances
        pairs = own.index.value.astype(np.int64) << 32 | term.index.value
        cell = np.unique(pairs, return_inverse=True)[1]
        share /= 1 + np.bincount(cell, variance * curvature * share)[cell]
    return share


def _positive_part(weights: np.ndarray) -> np.ndarray:
    """Each row's matrix, without the negative curvature that a heavy tail or a mixture can have."""
    diagonal = np.eye(len(weights), dtype=bool)
    if not weights[~diagonal].any():
        return np.maximum(weights, 0)
    values, vectors = np.linalg.eigh(np.moveaxis(weights, -1, 0))
    return np.einsum("nab,nb,ncb->acn", vectors, np.maximum(values, 0), vectors, order="C")


def _taper(bandwidth: int) -> np.ndarray:
    """Bartlett's window, which cuts a matrix to a band and leaves it positive semidefinite."""
    return 1 - np.arange(bandwidth + 1) / (bandwidth + 1)


def _pairs(members: sparse.csr_array, apart: int) -> sparse.csr_array:
    """The products of each row's weights that lie so many levels apart."""
    return members[:, : members.shape[1] - apart].multiply(members[:, apart:])


def _taper_inflation(members: sparse.csr_array, bandwidth: int) -> tuple[np.ndarray, np.ndarray]:
    """The factor that gives each row its total curvature back, and which rows outreach the band."""
    reach = range(min(bandwidth + 1, members.shape[1]))
    shares = abs(members)
    by_distance = np.array(
        [(2 - (apart == 0)) * _pairs(shares, apart).sum(axis=1) for apart in reach]
    )
    is_wide = by_distance.sum(axis=0) < (1 - 1e-9) * shares.sum(axis=1) ** 2
    kept = _taper(bandwidth)[: len(reach)] @ by_distance
    return np.maximum(1, members.sum(axis=1) ** 2 / np.where(kept > 0, kept, 1)), is_wide


def _diagonals(members: sparse.csr_array, by_row: np.ndarray, bandwidth: int) -> np.ndarray:
    """Element [j, d] is (Mᵀ diag(by_row) M)[j, j + d]."""
    levels = members.shape[1]
    found = np.zeros((levels, bandwidth + 1))
    if by_row.any():
        for apart in range(min(bandwidth + 1, levels)):
            found[: levels - apart, apart] = by_row @ _pairs(members, apart)
    return found


def _times(blocks: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """Hu, where blocks[j, :, d, :] is H's block for levels j and j + d."""
    result = np.einsum("jab,jb->ja", blocks[:, :, 0], effects)
    for apart in range(1, min(blocks.shape[2], len(effects))):
        block = blocks[:-apart, :, apart]
        result[:-apart] += np.einsum("jab,jb->ja", block, effects[apart:])
        result[apart:] += np.einsum("jab,ja->jb", block, effects[:-apart])
    return result


def _as_band(blocks: np.ndarray) -> np.ndarray:
    levels, size = blocks.shape[:2]
    rows = blocks.reshape(levels, size, -1)
    shifted = [np.pad(rows[:, at, at:], ((0, 0), (0, at))) for at in range(size)]
    return np.stack(shifted, axis=1).reshape(levels * size, -1)
