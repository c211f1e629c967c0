from __future__ import annotations

import math

import numpy as np

from formulaic_bayes.families.base import Auxiliary, ByMean, register_family
from formulaic_bayes.families.links import Array, Linked
from formulaic_bayes.families.tails import Tails
from formulaic_bayes.graph.expressions import Expression, call
from formulaic_bayes.graph.priors import default
from formulaic_bayes.lazy import random


@register_family
class Gaussian(ByMean):
    """y ~ normal(mu, sigma)."""

    name = "gaussian"
    links = ("identity", "log", "inverse")
    auxiliary_names = ("sigma",)
    additions = ("se",)

    def auxiliaries(self, y: np.ndarray) -> dict[str, Auxiliary]:
        sd = float(np.std(y))
        return {"sigma": Auxiliary(default("student_t", 3, 0, sd), near=sd)}

    def on_normal_scale(self, y: np.ndarray) -> np.ndarray:
        return y

    def in_numpyro(self, mu: Expression, sigma: Expression) -> Expression:
        return call("dist.Normal", mu, sigma)

    def log_density(self, y: Array, mu: Linked, sigma: Linked) -> Array:
        z = (y - mu.value) * (1 / sigma.value)
        return -0.5 * z**2 - sigma.log - 0.5 * math.log(2 * math.pi)

    def log_tails(self, y: Array, mu: Linked, sigma: Linked) -> Tails:
        return Tails.of(Linked("probit", (y - mu.value) / sigma.value))

    def sample(self, key: Array, mu: Linked, sigma: Linked) -> Array:
        return mu.value + sigma.value * random.normal(key, mu.eta.shape)
