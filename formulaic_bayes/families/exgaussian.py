from __future__ import annotations

import numpy as np

from formulaic_bayes.families.base import Auxiliary, ByMean, register_family
from formulaic_bayes.families.gaussian import Gaussian
from formulaic_bayes.families.links import Array, Linked
from formulaic_bayes.families.tails import Tails, log_difference
from formulaic_bayes.graph.priors import default
from formulaic_bayes.lazy import jnp, random, special


@register_family
class ExGaussian(ByMean):
    """y = normal(mu − 1/rate, sigma) + exponential(rate), so that mu is the mean of the sum."""

    name = "exgaussian"
    links = ("identity", "log", "inverse")
    auxiliary_names = ("sigma", "rate")

    def auxiliaries(self, y: np.ndarray) -> dict[str, Auxiliary]:
        near = 2 / float(np.std(y))
        rate = Auxiliary(default("lognormal", np.log(near), 1.5), near)
        return Gaussian().auxiliaries(y) | {"rate": rate}

    def log_density(self, y: Array, mu: Linked, sigma: Linked, rate: Linked) -> Array:
        return rate.log + _carried_past(y, mu, sigma, rate)[1]

    def log_tails(self, y: Array, mu: Linked, sigma: Linked, rate: Linked) -> Tails:
        z, carried = _carried_past(y, mu, sigma, rate)
        below, above = Tails.of(Linked("probit", z))
        return Tails(log_difference(below, carried), jnp.logaddexp(above, carried))

    def sample(self, key: Array, mu: Linked, sigma: Linked, rate: Linked) -> Array:
        normal_key, delay_key = random.split(key)
        delay = (random.exponential(delay_key, mu.eta.shape) - 1) / rate.value
        return Gaussian().sample(normal_key, mu, sigma) + delay


def _carried_past(y: Array, mu: Linked, sigma: Linked, rate: Linked) -> tuple[Array, Array]:
    """y's z-score under the normal part, and log P(that part ≤ y < the sum)."""
    z, ratio = (y - mu.value + 1 / rate.value) / sigma.value, rate.value * sigma.value
    return z, ratio * (ratio / 2 - z) + special.log_ndtr(z - ratio)
