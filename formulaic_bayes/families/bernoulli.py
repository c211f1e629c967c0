from __future__ import annotations

from formulaic_bayes.families.base import BINARY, ByMean, register_family
from formulaic_bayes.families.links import PROBABILITY_LINKS, Array, Linked
from formulaic_bayes.graph.expressions import Expression, call
from formulaic_bayes.graph.families import log_odds
from formulaic_bayes.lazy import random


@register_family
class Bernoulli(ByMean):
    """P(y = 1) = mu."""

    name = "bernoulli"
    support = BINARY
    links = PROBABILITY_LINKS

    def in_numpyro(self, mu: Expression) -> Expression:
        return call("dist.Bernoulli", logits=log_odds(mu))

    def log_density(self, y: Array, mu: Linked) -> Array:
        return mu.log_chance_of(y == 1)

    def sample(self, key: Array, mu: Linked) -> Array:
        return random.bernoulli(key, mu.value).astype(float)
