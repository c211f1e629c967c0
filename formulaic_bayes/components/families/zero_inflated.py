from __future__ import annotations

import numpy as np

from formulaic_bayes.components.families.base import Counts, Family, register_family
from formulaic_bayes.components.families.two_part import TwoPart
from formulaic_bayes.components.links import Array, Linked
from formulaic_bayes.deferred import jnp, random


@register_family
class ZeroInflated(TwoPart):
    """y is 0 with probability `zero`, and otherwise a count that may itself be 0."""

    name = "zero_inflated"
    gate = "zero"

    @classmethod
    def accepts(cls, inner: type[Family]) -> bool:
        return issubclass(inner, Counts)

    def gate_shares(self, y: np.ndarray) -> np.ndarray:
        return (y == 0) / 2

    def log_density(self, y: Array, zero: Linked, amount: Linked, **rest: Linked) -> Array:
        counted = zero.log_complement + self.inner.log_density(y, mu=amount, **rest)
        return jnp.where(y == 0, jnp.logaddexp(zero.log, counted), counted)

    def mean(self, zero: Linked, amount: Linked, **rest: Linked) -> Array:
        return jnp.exp(zero.log_complement) * self.inner.mean(mu=amount, **rest)

    def sample(self, key: Array, zero: Linked, amount: Linked, **rest: Linked) -> Array:
        gate_key, count_key = random.split(key)
        counts = self.inner.sample(count_key, mu=amount, **rest)
        return jnp.where(random.bernoulli(gate_key, zero.value), 0, counts)
