"""Linear algebra for many small matrices at once.

The matrix axes come first and any batch axes last, so that each step is one elementwise operation
over the batch. These fuse with their neighbours, where a LAPACK call for each matrix would not.
"""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array


def batched(values: Array, axes: int) -> Array:
    """An array with or without a leading batch axis, with that axis last."""
    shape = jnp.shape(values)
    return jnp.moveaxis(jnp.reshape(values, (-1, *shape[len(shape) - axes :])), 0, -1)


def identity(size: int) -> np.ndarray:
    return np.eye(size)[:, :, None]


def transpose(matrix: Array) -> Array:
    return jnp.swapaxes(matrix, 0, 1)


def diagonal(matrix: Array) -> Array:
    return jnp.stack([matrix[at, at] for at in range(len(matrix))])


def times(matrix: Array, vector: Array) -> Array:
    first, *rest = (matrix[:, at] * vector[at] for at in range(len(vector)))
    return sum(rest, first)


def product(left: Array, right: Array) -> Array:
    return times(left[:, :, None], right)


def cholesky(matrix: Array) -> Array:
    size, columns = len(matrix), []
    for at in range(size):
        column = matrix[:, at] / jnp.sqrt(matrix[at, at]) * (np.arange(size) >= at)[:, None]
        matrix = matrix - column[:, None] * column
        columns.append(column)
    return jnp.stack(columns, axis=1)


def solve(lower: Array, right: Array) -> Array:
    """L⁻¹b, for a vector or a matrix b."""
    return _substitute(lower, right, range(len(lower)))


def solve_transposed(lower: Array, right: Array) -> Array:
    """L⁻ᵀb."""
    return _substitute(transpose(lower), right, range(len(lower))[::-1])


def _substitute(triangle: Array, right: Array, order: range) -> Array:
    triangle = triangle[:, :, None] if right.ndim == triangle.ndim else triangle
    solved = {}
    for at in order:
        solved[at] = right[at] / triangle[at, at]
        right = right - triangle[:, at] * solved[at]
    return jnp.stack([solved[at] for at in sorted(solved)])
