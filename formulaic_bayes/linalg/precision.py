"""The structures that a block's likelihood curvature H may have.

For effects Sx, where x is standard normal, x has the conditional precision RRᵀ = I + SᵀHS. Each
structure's `draw` gives x = R⁻ᵀ(R⁻¹Sᵀb + z) and log det R, which stay stable as an sd nears zero.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from formulaic_bayes.linalg import banded, batched


class ByLevel(NamedTuple):
    """H and S are terms by terms by levels, or have one matrix for all the levels."""

    matrices: Array

    def factorise(self, scale: Array, linear: Array) -> tuple[Array, Array]:
        """R and R⁻¹Sᵀb."""
        across = batched.transpose(scale)
        curvature = batched.product(across, batched.product(self.matrices, scale))
        root = batched.cholesky(batched.identity(len(scale)) + curvature)
        return root, batched.solve(root, batched.times(across, linear))

    def draw(self, scale: Array, linear: Array, z: Array) -> tuple[Array, Array]:
        root, middle = self.factorise(scale, linear)
        log_det = jnp.broadcast_to(jnp.log(batched.diagonal(root)), z.shape).sum()
        return batched.solve_transposed(root, middle + z), log_det


class Banded(NamedTuple):
    """Row j holds H[j, j], H[j + 1, j], and so on. S is given by its diagonal."""

    band: Array

    def draw(self, scale: Array, linear: Array, z: Array) -> tuple[Array, Array]:
        size, width = self.band.shape
        ahead = jnp.minimum(jnp.arange(size)[:, None] + jnp.arange(width), size - 1)
        band = jnp.eye(1, width) + scale[:, None] * self.band * scale[ahead]
        if width > 1:
            return banded.draw(band, scale * linear, z)
        root = jnp.sqrt(band[:, 0])
        return (scale * linear / root + z) / root, jnp.log(root).sum()


class Preconditioned(NamedTuple):
    """Dense blocks, at the square of their size and not the cube. S is given by its diagonal s.

    A diagonal H would give x the sds e = (1 + s²h)^(−1/2), and the means se² `pulled`. The `root`
    corrects that for the rest of H at some reference scales, and one Newton step follows the mean
    away from them. All are by block, in the axes of a `rotation` that commutes with S.
    """

    rotation: Array
    blocks: Array
    root: Array
    pulled: Array

    def draw(self, scale: Array, linear: Array, z: Array) -> tuple[Array, Array]:
        rotation, blocks, root, pulled = self
        s, linear, z = (each.reshape(pulled.shape) for each in (scale, linear, z))
        e = (1 + s**2 * jnp.diagonal(blocks, axis1=1, axis2=2)) ** -0.5
        start = s * e**2 * pulled
        slope = s * (_times(rotation, linear, "ji") - _times(blocks, s * start)) - start
        x = start + e * _times(root, _times(root, e * slope, "ji") + z)
        return _times(rotation, x).ravel(), -jnp.log(e * jnp.diagonal(root, axis1=1, axis2=2)).sum()


type Curvature = ByLevel | Banded | Preconditioned


def _times(matrices: Array, vectors: Array, axes: str = "ij") -> Array:
    return jnp.einsum(f"c{axes},cj->ci", matrices, vectors)
