"""The Weibull family, and the exponential, which is its case of shape 1."""

from __future__ import annotations

import math

import numpy as np

from formulaic_bayes.families.base import POSITIVE, Auxiliary, ByMean, register_family
from formulaic_bayes.families.links import Array, Linked
from formulaic_bayes.families.tails import Tails
from formulaic_bayes.graph.priors import default
from formulaic_bayes.lazy import jnp, random, special


@register_family
class Weibull(ByMean):
    """P(Y > y) = exp(−(y/scale)^shape), where scale = mu/Γ(1 + 1/shape), so the mean is mu."""

    name = "weibull"
    support = POSITIVE
    links = ("log", "identity", "inverse")
    auxiliary_names = ("shape",)

    def auxiliaries(self, y: np.ndarray) -> dict[str, Auxiliary]:
        by_moments = math.pi / math.sqrt(6) / float(np.std(np.log(y)))
        return {"shape": Auxiliary(default("lognormal", np.log(by_moments), 1.5), by_moments)}

    def log_density(self, y: Array, mu: Linked, shape: Linked) -> Array:
        log_hazard = shape.value * (jnp.log(y) - _log_scale(mu, shape))
        return shape.log - jnp.log(y) + log_hazard - jnp.exp(log_hazard)

    def log_tails(self, y: Array, mu: Linked, shape: Linked) -> Tails:
        return Tails.of(Linked("cloglog", shape.value * (jnp.log(y) - _log_scale(mu, shape))))

    def sample(self, key: Array, mu: Linked, shape: Linked) -> Array:
        draws = jnp.exp(_log_scale(mu, shape) - random.gumbel(key, mu.eta.shape) / shape.value)
        # A small shape can underflow to zero, which is outside the support.
        return jnp.maximum(draws, np.finfo(float).tiny)


def _log_scale(mu: Linked, shape: Linked) -> Array:
    return mu.log - special.gammaln(1 + 1 / shape.value)


@register_family
class Exponential(ByMean):
    """P(Y > y) = exp(−y/mu): mu is the mean, and not the rate."""

    name = "exponential"
    support = POSITIVE
    links = ("log", "identity", "inverse")

    def log_density(self, y: Array, mu: Linked) -> Array:
        return -mu.log - y * jnp.exp(-mu.log)

    def log_tails(self, y: Array, mu: Linked) -> Tails:
        return Tails.of(Linked("cloglog", jnp.log(y) - mu.log))

    def sample(self, key: Array, mu: Linked) -> Array:
        return Weibull().sample(key, mu, Linked("identity", 1.0))
