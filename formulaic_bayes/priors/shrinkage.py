"""Normal weights whose scales are unknown: those of smooths, and coefficients under a horseshoe."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from formulaic_bayes.data.curves import JITTER


def normal(scales: Array) -> dist.Distribution:
    return dist.Normal(0.0, scales)


def near_reference(
    name: str,
    scales: Array,
    rotation: Array,
    curvature: Array,
    root: Array,
    pulled: Array,
    anchor: Array,
    weighted: Array,
    so_far: Array,
) -> Array:
    """As `whitening.by_weight`, at the square of a curve's size and not the cube.

    A diagonal H would give the standard weights sds e = (1 + s²h)^(−1/2), and means se² `pulled`.
    The `root` M corrects that for the rest of H at some reference scales, and one Newton step
    follows the mean away from them. All but b are by curve, and in the axes of its `rotation`.
    """

    def times(matrix: Array, vector: Array) -> Array:
        return jnp.einsum("cij,cj->ci", matrix, vector)

    def times_transposed(matrix: Array, vector: Array) -> Array:
        return jnp.einsum("cji,cj->ci", matrix, vector)

    s = scales.reshape(pulled.shape)
    z = numpyro.sample(f"{name}.z", dist.ImproperUniform(dist.constraints.real, (), scales.shape))
    e = (1 + s**2 * jnp.diagonal(curvature, axis1=1, axis2=2)) ** -0.5
    pull = times_transposed(rotation, (anchor - so_far @ weighted).reshape(s.shape))
    start = s * e**2 * pulled
    slope = s * (pull - times(curvature, s * start)) - start
    standard = start + e * times(root, times_transposed(root, e * slope) + z.reshape(s.shape))
    log_jacobian = jnp.log(e * jnp.diagonal(root, axis1=1, axis2=2)).sum()
    numpyro.factor(f"{name}.density", dist.Normal().log_prob(standard).sum() + log_jacobian)
    return numpyro.deterministic(name, times(rotation, s * standard).ravel())


def spectral(sd: Array, lengths: Sequence[Array], half_range: Array, frequencies: Array) -> Array:
    """The root of the squared-exponential kernel's spectral density, curve after curve."""
    relative = jnp.stack([jnp.ravel(each) for each in lengths], axis=1) / half_range
    by_input = relative[:, None] * jnp.exp(-0.5 * (relative[:, None] * frequencies) ** 2)
    density = (math.sqrt(2 * math.pi) * by_input).prod(axis=-1)
    return jnp.ravel(jnp.reshape(sd, (-1, 1)) * jnp.sqrt(density + JITTER))


def horseshoe(overall: Array, local: Array, slab_variance: Array, units: Array) -> Array:
    """The regularised horseshoe's scales (Piironen and Vehtari 2017): τλ, levelling off at c."""
    return units * (1 / (overall * local) ** 2 + 1 / slab_variance) ** -0.5


def rejoined(rest: Array, weights: Array, at: Array, centre: Array) -> Array:
    """Coefficients from those `at` some places, and the rest with their intercept at `centre`."""
    return jnp.asarray(rest).at[at].set(weights).at[0].add(-jnp.sum(centre * weights))
