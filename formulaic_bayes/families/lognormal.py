from __future__ import annotations

import numpy as np

from formulaic_bayes.families.base import POSITIVE, Auxiliary, Family, register_family
from formulaic_bayes.families.gaussian import Gaussian
from formulaic_bayes.families.links import Array, Linked, Typical
from formulaic_bayes.families.tails import Tails
from formulaic_bayes.graph.expressions import Expression, call
from formulaic_bayes.lazy import jnp

_ON_LOG_SCALE = Gaussian()


@register_family
class Lognormal(Family):
    """log y ~ normal(mu, sigma), so the mean is exp(mu + sigma²/2)."""

    name = "lognormal"
    support = POSITIVE
    links = ("identity",)
    auxiliary_names = ("sigma",)

    def typical(self, part: str, y: np.ndarray) -> Typical:
        return self.link.typical(np.log(y))

    def auxiliaries(self, y: np.ndarray) -> dict[str, Auxiliary]:
        return _ON_LOG_SCALE.auxiliaries(np.log(y))

    def on_normal_scale(self, y: np.ndarray) -> np.ndarray:
        return np.log(y)

    def in_numpyro(self, mu: Expression, sigma: Expression) -> Expression:
        return call("dist.LogNormal", mu, sigma)

    def log_density(self, y: Array, mu: Linked, sigma: Linked) -> Array:
        log_y = jnp.log(y)
        return _ON_LOG_SCALE.log_density(log_y, mu, sigma) - log_y

    def log_tails(self, y: Array, mu: Linked, sigma: Linked) -> Tails:
        return _ON_LOG_SCALE.log_tails(jnp.log(y), mu, sigma)

    def mean(self, mu: Linked, sigma: Linked) -> Array:
        return jnp.exp(mu.value + sigma.value**2 / 2)

    def sample(self, key: Array, mu: Linked, sigma: Linked) -> Array:
        return jnp.exp(_ON_LOG_SCALE.sample(key, mu, sigma))
