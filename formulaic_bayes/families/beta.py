from __future__ import annotations

import numpy as np

from formulaic_bayes.families.base import PROPORTIONS, Auxiliary, ByMean, register_family
from formulaic_bayes.families.links import PROBABILITY_LINKS, Array, Linked
from formulaic_bayes.families.tails import Tails, beta_tails
from formulaic_bayes.graph.priors import default
from formulaic_bayes.lazy import jnp, random, special


@register_family
class Beta(ByMean):
    """y ~ beta(mu phi, (1 − mu) phi): the mean is mu and the variance mu(1 − mu)/(1 + phi)."""

    name = "beta"
    support = PROPORTIONS
    links = PROBABILITY_LINKS
    auxiliary_names = ("phi",)

    def auxiliaries(self, y: np.ndarray) -> dict[str, Auxiliary]:
        by_moments = max(float(np.mean(y) * (1 - np.mean(y)) / np.var(y)) - 1, 0.1)
        return {"phi": Auxiliary(default("lognormal", np.log(by_moments), 2.5), by_moments)}

    def log_density(self, y: Array, mu: Linked, phi: Linked) -> Array:
        a, b = shapes(mu, phi)
        normaliser = special.gammaln(a) + special.gammaln(b) - special.gammaln(phi.value)
        return (a - 1) * jnp.log(y) + (b - 1) * jnp.log1p(-y) - normaliser

    def log_tails(self, y: Array, mu: Linked, phi: Linked) -> Tails:
        return beta_tails(*shapes(mu, phi), special.logit(y))

    def sample(self, key: Array, mu: Linked, phi: Linked) -> Array:
        # Small shapes can round to 0 or 1, which are outside the support.
        draws = random.beta(key, *shapes(mu, phi))
        return jnp.clip(draws, np.finfo(float).tiny, np.nextafter(1, 0))


def shapes(mu: Linked, phi: Linked) -> tuple[Array, Array]:
    """mu phi and (1 − mu) phi, kept large enough for their reciprocals' squares to be finite."""
    a, b = (jnp.exp(jnp.maximum(each + phi.log, -300)) for each in (mu.log, mu.log_complement))
    return a, b
