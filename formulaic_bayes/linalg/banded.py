"""Cholesky factors of band matrices, at a cost linear in their size.

Row j of a band holds A[j, j], A[j + 1, j], and so on. The derivative is written out, as it then
needs only the factor: automatic differentiation stores several times as much, and is slower.
Each loop writes one row of a buffer in place, which costs half as much as carrying a block along.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


@jax.custom_vjp
def draw(band: Array, linear: Array, z: Array) -> tuple[Array, Array]:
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


draw.defvjp(_forward, _backward)


def _cholesky(band: Array) -> Array:
    """Each column is the band's, less its products with the columns that reach it."""
    size, width = band.shape

    def eliminate(at: Array, flat: Array) -> Array:
        earlier = _sheared(flat, 2 * width * at + width - 1, width - 1, width)
        column = _row(band, at) - earlier[:, 0] @ earlier
        return _written(flat, column * lax.rsqrt(column[0]), 2 * width * (at + width - 1))

    flat = lax.fori_loop(0, size, eliminate, jnp.zeros((size + width - 1) * 2 * width))
    return flat.reshape(-1, 2 * width)[width - 1 :, :width]


def _cholesky_backward(root: Array, of_root: Array) -> Array:
    """With S the derivative for the block of A that a column c reaches, c loses (S + Sᵀ)c."""
    size, width = root.shape
    is_first = jnp.arange(width) == 0

    def restore(done: Array, flat: Array) -> Array:
        at = size - 1 - done
        column, later = _row(root, at), _sheared(flat, 2 * width * at, width, width)
        of_column = _row(of_root, at) - ((later + later.T) * column).sum(axis=1)
        of_row = (of_column - is_first * (of_column @ column) / (2 * column[0])) / column[0]
        return _written(flat, of_row, 2 * width * at)

    flat = lax.fori_loop(0, size, restore, jnp.zeros((size + width) * 2 * width))
    return flat.reshape(-1, 2 * width)[:size, :width]


def _solve(root: Array, right: Array) -> Array:
    """R⁻¹b. Each value, once known, is taken out of the rows below it."""
    size, width = root.shape
    below = jnp.where(jnp.arange(width) == 0, 0, root / root[:, :1])

    def take_out(at: Array, values: Array) -> Array:
        reached = _read(values, at, width)
        return _written(values, reached - reached[0] * _row(below, at), at)

    return lax.fori_loop(0, size, take_out, jnp.pad(right, (0, width)))[:size] / root[:, 0]


def _solve_transposed(root: Array, right: Array) -> Array:
    size, width = root.shape
    weights = jnp.where(jnp.arange(width) == 0, 1, -root / root[:, :1])

    def solve_one(done: Array, values: Array) -> Array:
        at = size - 1 - done
        return _written(values, (_row(weights, at) @ _read(values, at, width))[None], at)

    return lax.fori_loop(0, size, solve_one, jnp.pad(right / root[:, 0], (0, width)))[:size]


def _sheared(flat: Array, start: Array, rows: int, width: int) -> Array:
    """Some rows of a band that is stored with as many zeros again, in their matrix's columns."""
    stride = 2 * width - 1
    return _read(flat, start, rows * stride).reshape(rows, stride)[:, :width]


def _ahead(values: Array, width: int) -> Array:
    """Element [j, d] is values[j + d]."""
    return jnp.pad(values, (0, width))[np.add.outer(range(len(values)), range(width))]


def _row(matrix: Array, at: Array) -> Array:
    return lax.dynamic_index_in_dim(matrix, at, keepdims=False, allow_negative_indices=False)


def _read(flat: Array, start: Array, length: int) -> Array:
    return lax.dynamic_slice(flat, (start,), (length,), allow_negative_indices=False)


def _written(flat: Array, values: Array, start: Array) -> Array:
    return lax.dynamic_update_slice(flat, values, (start,), allow_negative_indices=False)
