from __future__ import annotations

import math

import numpy as np

from formulaic_bayes.families.base import Auxiliary, ByMean, register_family
from formulaic_bayes.families.gaussian import Gaussian
from formulaic_bayes.families.links import Array, Linked
from formulaic_bayes.families.tails import Tails, log_decaying_integral
from formulaic_bayes.graph.priors import default
from formulaic_bayes.lazy import jnp, random, special

_HALF_NORMAL_MEAN = math.sqrt(2 / math.pi)


@register_family
class SkewNormal(ByMean):
    """y has mean mu and sd sigma, and is linear in z = delta |u| + √(1 − delta²) v.

    u and v are standard normal, so z has the density 2 φ(z) Φ(slant z), where the slant is
    delta/√(1 − delta²).
    """

    name = "skew_normal"
    links = ("identity", "log", "inverse")
    auxiliary_names = ("sigma", "delta")

    def auxiliaries(self, y: np.ndarray) -> dict[str, Auxiliary]:
        # The likelihood is flat at no skew, so chains start on the side that the data lean to.
        near = math.copysign(0.5, np.mean((y - y.mean()) ** 3))
        delta = Auxiliary(default("uniform", -1, 1), near, link="atanh")
        return Gaussian().auxiliaries(y) | {"delta": delta}

    def log_density(self, y: Array, mu: Linked, sigma: Linked, delta: Linked) -> Array:
        location, scale, slant = _direct(mu, sigma, delta)
        return _log_standard((y - location) / scale, slant) - jnp.log(scale)

    def log_tails(self, y: Array, mu: Linked, sigma: Linked, delta: Linked) -> Tails:
        location, scale, slant = _direct(mu, sigma, delta)
        is_below = y < location
        away = jnp.where(is_below, -1.0, 1.0)
        z, slant = away * (y - location) / scale, away * slant
        height, precision = _log_standard(z, slant), 1 + jnp.minimum(slant, 0) ** 2
        rest = log_decaying_integral(
            lambda u: _log_standard(z + u, slant) - height, z * precision + jnp.sqrt(precision)
        )
        return Tails.from_one(height + rest, is_below)

    def sample(self, key: Array, mu: Linked, sigma: Linked, delta: Linked) -> Array:
        location, scale, slant = _direct(mu, sigma, delta)
        u, v = random.normal(key, (2, *mu.eta.shape))
        return location + scale * (slant * jnp.abs(u) + v) / jnp.sqrt(1 + slant**2)


def _direct(mu: Linked, sigma: Linked, delta: Linked) -> tuple[Array, Array, Array]:
    """The location, scale and slant of z."""
    mean_of_z = _HALF_NORMAL_MEAN * delta.value
    scale = sigma.value / jnp.sqrt(1 - mean_of_z**2)
    slant = delta.value / jnp.sqrt(jnp.maximum(1 - delta.value**2, 1e-12))
    return mu.value - scale * mean_of_z, scale, slant


def _log_standard(z: Array, slant: Array) -> Array:
    return math.log(_HALF_NORMAL_MEAN) - z**2 / 2 + special.log_ndtr(slant * z)
