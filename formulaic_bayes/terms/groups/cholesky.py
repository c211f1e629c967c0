"""Cholesky factors of covariance matrices, as arrays of terms by terms by processes."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array

from formulaic_bayes.linalg import batched


def correlation_factor(partials: Array, size: int) -> Array:
    """From canonical partial correlations, in row order below the diagonal."""
    filled = _lower_triangle(partials, size, -1)
    left, columns = jnp.ones(()), []
    for at in range(size):
        columns.append((filled[:, at] + batched.identity(size)[at]) * jnp.sqrt(left))
        left = left * (1 - filled[:, at] ** 2)
    return jnp.stack(columns, axis=1)


def bartlett_factor(elements: Array, size: int) -> Array:
    """W⁻¹, where the elements fill W's lower triangle and hold the squares of its diagonal."""
    filled, on_diagonal = _lower_triangle(elements, size, 0), batched.identity(size) == 1
    root = jnp.where(on_diagonal, jnp.sqrt(jnp.where(on_diagonal, filled, 1)), filled)
    return batched.solve(root, jnp.asarray(batched.identity(size)))


def scaled(sd: Array, factor: Array | None) -> Array:
    """diag(sd) times the factor, which is the identity if None."""
    sd = batched.batched(sd, 1)
    return sd[:, None] * (batched.identity(len(sd)) if factor is None else factor)


def squared(factor: Array) -> Array:
    """LLᵀ, with the processes first, as results report it."""
    return jnp.moveaxis(batched.product(factor, batched.transpose(factor)), -1, 0)


def mapped(matrix: Array, factor: Array) -> Array:
    """The factor of the covariance of Tx, for this matrix T and the factor of x's."""
    root = batched.product(matrix[:, :, None], factor)
    return batched.cholesky(batched.product(root, batched.transpose(root)))


def deviations(factor: Array) -> Array:
    return jnp.sqrt((factor**2).sum(axis=1)).T


def correlation(factor: Array) -> Array:
    return squared(factor / deviations(factor).T[:, None])


def _lower_triangle(elements: Array, size: int, offset: int) -> Array:
    rows, columns = np.tril_indices(size, offset)
    place = np.zeros((size, size), dtype=int)
    place[rows, columns] = np.arange(len(rows))
    return batched.batched(elements, 1)[place] * np.tri(size, k=offset)[:, :, None]
