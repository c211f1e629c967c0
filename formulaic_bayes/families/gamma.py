from __future__ import annotations

import numpy as np

from formulaic_bayes.families.base import POSITIVE, Auxiliary, ByMean, register_family
from formulaic_bayes.families.links import Array, Linked
from formulaic_bayes.families.tails import Tails, gamma_tails
from formulaic_bayes.graph.expressions import Expression, Operation, call
from formulaic_bayes.graph.priors import default
from formulaic_bayes.lazy import jnp, random, special


@register_family
class Gamma(ByMean):
    """y ~ gamma(shape, rate = shape/mu): the mean is mu and the variance mu²/shape."""

    name = "gamma"
    support = POSITIVE
    links = ("log", "identity", "inverse")
    auxiliary_names = ("shape",)

    def auxiliaries(self, y: np.ndarray) -> dict[str, Auxiliary]:
        by_moments = float(np.mean(y) ** 2 / np.var(y))
        return {"shape": Auxiliary(default("lognormal", np.log(by_moments), 2.5), by_moments)}

    def in_numpyro(self, mu: Expression, shape: Expression) -> Expression:
        return call("dist.Gamma", shape, Operation("/", (shape, mu)))

    def log_density(self, y: Array, mu: Linked, shape: Linked) -> Array:
        log_ratio = jnp.log(y) - mu.log
        kernel = shape.value * (shape.log + log_ratio - jnp.exp(log_ratio))
        return kernel - jnp.log(y) - special.gammaln(shape.value)

    def log_tails(self, y: Array, mu: Linked, shape: Linked) -> Tails:
        return gamma_tails(shape.value, jnp.log(y) + shape.log - mu.log)

    def sample(self, key: Array, mu: Linked, shape: Linked) -> Array:
        draws = mu.value * random.gamma(key, shape.value) / shape.value
        # A small shape can underflow to zero, which is outside the support.
        return jnp.maximum(draws, np.finfo(float).tiny)
