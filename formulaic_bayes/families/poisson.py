from __future__ import annotations

from formulaic_bayes.families.base import ByMean, Counts, register_family
from formulaic_bayes.families.links import Array, Linked
from formulaic_bayes.families.tails import Tails, gamma_tails
from formulaic_bayes.graph.expressions import Expression, call
from formulaic_bayes.lazy import jnp, random, special

# JAX's sampler works in single precision, and its variance drifts above about this rate.
_LARGEST_EXACT_RATE = 1e4


@register_family
class Poisson(Counts, ByMean):
    """P(y) = mu^y exp(−mu) / y!."""

    name = "poisson"
    links = ("log", "identity", "sqrt")

    def in_numpyro(self, mu: Expression) -> Expression:
        return call("dist.Poisson", mu)

    def log_density(self, y: Array, mu: Linked) -> Array:
        return y * mu.log - mu.value - special.gammaln(y + 1)

    def log_zero(self, mu: Linked) -> Array:
        return -mu.value

    def log_tails(self, y: Array, mu: Linked) -> Tails:
        return gamma_tails(y + 1, mu.log).swapped

    def sample(self, key: Array, mu: Linked) -> Array:
        return poisson_draws(key, mu.value)

    def sample_positive(self, key: Array, mu: Linked) -> Array:
        """The first event, given that it falls in the period, plus the events after it."""
        first_key, rest_key = random.split(key)
        used = -jnp.log1p(random.uniform(first_key, mu.eta.shape) * jnp.expm1(-mu.value))
        return 1 + poisson_draws(rest_key, jnp.maximum(mu.value - used, 0))


def poisson_draws(key: Array, rate: Array) -> Array:
    """Large rates use the Cornish–Fisher expansion, whose error is of order 1/rate in the CDF."""
    small_key, large_key = random.split(key)
    z = random.normal(large_key, rate.shape)
    large = jnp.round(rate + jnp.sqrt(rate) * z + (z**2 - 1) / 6)
    is_small = rate < _LARGEST_EXACT_RATE
    return jnp.where(is_small, random.poisson(small_key, jnp.where(is_small, rate, 0)), large)
