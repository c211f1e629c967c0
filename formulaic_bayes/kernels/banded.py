"""Cholesky factors of band matrices, at a cost linear in their size.

Row j of a band holds A[j, j], A[j + 1, j], and so on. The derivative is written out, as it then
needs only the factor: automatic differentiation stores several times as much, and is slower.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array, lax


@jax.custom_vjp
def colour(band: Array, linear: Array, z: Array) -> tuple[Array, Array]:
    """u = R⁻ᵀ(R⁻¹b + z) and log det R, where RRᵀ = A."""
    return _forward(band, linear, z)[0]


def _forward(band: Array, linear: Array, z: Array) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
    root = _cholesky(band)
    middle = _solve(root, linear)
    u = _solve_transposed(root, middle + z)
    return (u, jnp.log(root[:, 0]).sum()), (root, middle, u)


def _backward(saved: tuple[Array, ...], cotangents: tuple[Array, Array]) -> tuple[Array, ...]:
    (root, middle, u), (of_u, of_log_det) = saved, cotangents
    of_z = _solve(root, of_u)
    of_linear = _solve_transposed(root, of_z)
    width = root.shape[1]
    of_root = -_ahead(u, width) * of_z[:, None] - _ahead(of_linear, width) * middle[:, None]
    of_root += (jnp.arange(width) == 0) * (of_log_det / root[:, :1])
    return _cholesky_backward(root, of_root), of_linear, of_z


colour.defvjp(_forward, _backward)


def _cholesky(band: Array) -> Array:
    """The carry is what the columns so far take from the block that is next."""

    def eliminate(owed: Array, row: Array) -> tuple[Array, Array]:
        column = row - owed[0]
        column *= lax.rsqrt(column[0])
        return jnp.pad(owed[1:, 1:] + column[1:, None] * column[1:], (0, 1)), column

    return lax.scan(eliminate, jnp.zeros((band.shape[1],) * 2), band)[1]


def _cholesky_backward(root: Array, of_root: Array) -> Array:
    """The carry is S + Sᵀ, where S is the derivative with respect to the forward carry."""
    width = root.shape[1]
    is_first = jnp.arange(width) == 0

    def restore(later: Array, row: Array) -> tuple[Array, Array]:
        column, of_column = row[:width], row[width:]
        later = jnp.pad(later[:-1, :-1], (1, 0))
        of_column += (later * column).sum(axis=1)
        of_row = (of_column - is_first * (of_column * column).sum() / (2 * column[0])) / column[0]
        return later - is_first[:, None] * of_row - of_row[:, None] * is_first, of_row

    rows = jnp.concatenate([root, of_root], axis=1)
    return lax.scan(restore, jnp.zeros((width, width)), rows, reverse=True)[1]


def _solve(root: Array, right: Array) -> Array:
    """R⁻¹b, which needs the band by rows of R and not by columns."""
    size, width = root.shape
    padded = jnp.pad(root, ((width - 1, 0), (0, 0)))
    rows = jnp.stack([padded[width - 1 - back :][:size, back] for back in range(width)], axis=1)
    return _substitute(rows, right, reverse=False)


def _solve_transposed(root: Array, right: Array) -> Array:
    return _substitute(root, right, reverse=True)


def _substitute(rows: Array, right: Array, reverse: bool) -> Array:
    """Each row holds its diagonal element, then its weights on the values solved most recently."""

    def solve_one(recent: Array, row: Array) -> tuple[Array, Array]:
        solved = row[:1] - (row[1:] * recent).sum()
        recent = jnp.concatenate([solved, recent[:-1]])
        return recent, recent

    scaled = jnp.concatenate([right[:, None], rows[:, 1:]], axis=1) / rows[:, :1]
    return lax.scan(solve_one, jnp.zeros(rows.shape[1] - 1), scaled, reverse=reverse)[1][:, 0]


def _ahead(values: Array, width: int) -> Array:
    """Element [j, d] is values[j + d]."""
    padded = jnp.pad(values, (0, width))
    return jnp.stack([padded[step:][: len(values)] for step in range(width)], axis=1)
