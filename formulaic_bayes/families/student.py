from __future__ import annotations

import numpy as np

from formulaic_bayes.families.base import Auxiliary, ByMean, register_family
from formulaic_bayes.families.gaussian import Gaussian
from formulaic_bayes.families.links import Array, Linked
from formulaic_bayes.families.tails import Tails, beta_tails, log_beta
from formulaic_bayes.graph.expressions import Expression, call
from formulaic_bayes.graph.priors import default
from formulaic_bayes.lazy import jnp, random


@register_family
class Student(ByMean):
    """y = mu + sigma t, where t has nu > 1 degrees of freedom, so that the mean exists."""

    name = "student"
    links = ("identity", "log", "inverse")
    auxiliary_names = ("sigma", "nu")
    additions = ("se",)

    def auxiliaries(self, y: np.ndarray) -> dict[str, Auxiliary]:
        nu = Auxiliary(default("gamma", 2, 0.1), near=8.0, link="logm1")
        return Gaussian().auxiliaries(y) | {"nu": nu}

    def in_numpyro(self, mu: Expression, sigma: Expression, nu: Expression) -> Expression:
        return call("dist.StudentT", nu, mu, sigma)

    def log_density(self, y: Array, mu: Linked, sigma: Linked, nu: Linked) -> Array:
        z = (y - mu.value) * (1 / sigma.value)
        normaliser = log_beta(nu.value / 2, 0.5) + nu.log / 2 + sigma.log
        return -(nu.value + 1) / 2 * jnp.log1p(z**2 * (1 / nu.value)) - normaliser

    def log_tails(self, y: Array, mu: Linked, sigma: Linked, nu: Linked) -> Tails:
        """2 asinh(t/√nu) is the logit of a beta(nu/2, nu/2) variable."""
        log_odds = 2 * jnp.arcsinh((y - mu.value) / (sigma.value * jnp.sqrt(nu.value)))
        return beta_tails(nu.value / 2, nu.value / 2, log_odds)

    def sample(self, key: Array, mu: Linked, sigma: Linked, nu: Linked) -> Array:
        return mu.value + sigma.value * random.t(key, nu.value, mu.eta.shape)
