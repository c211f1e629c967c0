from __future__ import annotations

import numpy as np

from formulaic_bayes.families.base import Auxiliary, ByMean, Counts, register_family
from formulaic_bayes.families.links import Array, Linked
from formulaic_bayes.families.poisson import poisson_draws
from formulaic_bayes.families.tails import Tails, beta_tails
from formulaic_bayes.graph.expressions import Expression, call
from formulaic_bayes.graph.priors import default
from formulaic_bayes.lazy import jnp, nn, random, special


@register_family
class NegativeBinomial(Counts, ByMean):
    """Poisson with a gamma-distributed rate: the mean is mu and the variance mu + mu²/shape."""

    name = "negbinomial"
    links = ("log", "identity", "sqrt")
    auxiliary_names = ("shape",)

    def auxiliaries(self, y: np.ndarray) -> dict[str, Auxiliary]:
        return {"shape": Auxiliary(default("lognormal", 1, 2), near=2.0)}

    def in_numpyro(self, mu: Expression, shape: Expression) -> Expression:
        return call("dist.NegativeBinomial2", mu, shape)

    def log_density(self, y: Array, mu: Linked, shape: Linked) -> Array:
        log_odds = mu.log - shape.log
        ways = special.gammaln(y + shape.value) - special.gammaln(shape.value)
        return (
            ways - special.gammaln(y + 1) + y * log_odds - (y + shape.value) * nn.softplus(log_odds)
        )

    def log_zero(self, mu: Linked, shape: Linked) -> Array:
        return -shape.value * nn.softplus(mu.log - shape.log)

    def log_tails(self, y: Array, mu: Linked, shape: Linked) -> Tails:
        return beta_tails(shape.value, y + 1, shape.log - mu.log)

    def sample(self, key: Array, mu: Linked, shape: Linked) -> Array:
        rate_key, count_key = random.split(key)
        rate = mu.value * random.gamma(rate_key, shape.value) / shape.value
        return poisson_draws(count_key, rate)

    def sample_positive(self, key: Array, mu: Linked, shape: Linked) -> Array:
        """The first event, at time t ≤ 1, plus those after it.

        P(T > t) = (1 + t mu/shape)^−shape, and the rate given t is gamma(shape + 1, shape/mu + t).
        """
        first_key, rate_key, rest_key = random.split(key, 3)
        chance = random.uniform(first_key, mu.eta.shape) * jnp.expm1(self.log_zero(mu, shape))
        inverse_odds = shape.value / mu.value
        first = inverse_odds * jnp.expm1(-jnp.log1p(chance) / shape.value)
        rate = random.gamma(rate_key, shape.value + 1) / (inverse_odds + first)
        return 1 + poisson_draws(rest_key, rate * jnp.maximum(1 - first, 0))
