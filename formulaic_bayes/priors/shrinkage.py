"""Normal weights whose scales are unknown: those of smooths, and coefficients under a horseshoe."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from formulaic_bayes.data.curves import spectra


def normal(scales: Array) -> dist.Distribution:
    return dist.Normal(0.0, scales)


def spectral(sd: Array, lengths: Sequence[Array], half_range: Array, frequencies: Array) -> Array:
    """The sds of a Gaussian process's weights, curve after curve."""
    relative = jnp.stack([jnp.ravel(each) for each in lengths], axis=1) / half_range
    return jnp.ravel(jnp.reshape(sd, (-1, 1)) * spectra(frequencies, relative, jnp))


def horseshoe(overall: Array, local: Array, slab_variance: Array, units: Array) -> Array:
    """The regularised horseshoe's scales (Piironen and Vehtari 2017): τλ, levelling off at c."""
    return units * (1 / (overall * local) ** 2 + 1 / slab_variance) ** -0.5


def rejoined(rest: Array, weights: Array, at: Array, centre: Array) -> Array:
    """Coefficients from those `at` some places, and the rest with their intercept at `centre`."""
    return jnp.asarray(rest).at[at].set(weights).at[0].add(-jnp.sum(centre * weights))
