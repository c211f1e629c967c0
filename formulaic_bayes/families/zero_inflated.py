from __future__ import annotations

import numpy as np

from formulaic_bayes.families.base import PROPORTIONS, Counts, Family, register_family
from formulaic_bayes.families.links import Array, Linked
from formulaic_bayes.families.two_part import TwoPart
from formulaic_bayes.lazy import jnp, random


@register_family
class ZeroInflated(TwoPart):
    """y is 0 with probability `zero`, and otherwise a proportion, or a count that may be 0."""

    name = "zero_inflated"
    gate = "zero"
    otherwise = " For amounts that cannot themselves be zero, write `hurdle(link, family)`."

    @classmethod
    def accepts(cls, inner: type[Family]) -> bool:
        return issubclass(inner, Counts) or inner.support is PROPORTIONS

    def gate_shares(self, y: np.ndarray) -> np.ndarray:
        return (y == 0) / (2 if self.inner.support.discrete else 1)

    def log_density(self, y: Array, zero: Linked, amount: Linked, **rest: Linked) -> Array:
        support = self.inner.support
        possible = y if support.discrete else jnp.where(y == 0, support.inside, y)
        counted = zero.log_complement + self.inner.log_density(possible, mu=amount, **rest)
        at_zero = jnp.logaddexp(zero.log, counted) if support.discrete else zero.log
        return jnp.where(y == 0, at_zero, counted)

    def log_shares(self, zero: Linked, **rest: Linked) -> tuple[Array, Array]:
        return self.log_density(jnp.zeros(()), zero, **rest), zero.log_complement

    def mean(self, zero: Linked, amount: Linked, **rest: Linked) -> Array:
        return jnp.exp(zero.log_complement) * self.inner.mean(mu=amount, **rest)

    def sample(self, key: Array, zero: Linked, amount: Linked, **rest: Linked) -> Array:
        gate_key, count_key = random.split(key)
        counts = self.inner.sample(count_key, mu=amount, **rest)
        return jnp.where(random.bernoulli(gate_key, zero.value), 0, counts)
