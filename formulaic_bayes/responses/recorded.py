"""A response as it was recorded: truncated, and then censored."""

from __future__ import annotations

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from formulaic_bayes.families import truncation
from formulaic_bayes.families.base import Family
from formulaic_bayes.families.distribution import Response
from formulaic_bayes.families.tails import EVERYTHING, NOTHING, Tails, log_between
from formulaic_bayes.responses.censoring import EXACT, INTERVAL, LEFT

# So that a bound of zero keeps a hurdle's zeros; it is lost in any other bound's rounding.
_JUST_BELOW = 1e-300


class Wrapped(dist.Distribution):
    """A response's distribution, which keeps whatever a subclass leaves alone."""

    support = dist.constraints.real

    def __init__(self, response: Response | Wrapped) -> None:
        self.response = response
        self.family: Family = response.family
        super().__init__(batch_shape=response.batch_shape)

    @property
    def mean(self) -> Array:
        return self.response.mean

    def part(self, name: str) -> Array:
        return self.response.part(name)

    def tails(self, value: Array) -> Tails:
        return self.response.tails(value)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.response.sample(key, sample_shape)


class Truncated(Wrapped):
    """The response, given lb ≤ y ≤ ub."""

    def __init__(self, response: Response, lb: Array | None = None, ub: Array | None = None):
        super().__init__(response)
        self.parameters = response.parameters
        self.start, self.end = jnp.array(-jnp.inf), jnp.array(jnp.inf)
        self.at_start, self.at_end = NOTHING, EVERYTHING
        discrete = self.family.support.discrete
        if lb is not None:
            self.start = jnp.ceil(lb) - 1 if discrete else lb - _JUST_BELOW
            self.at_start = response.tails(self.start)
        if ub is not None:
            self.end = jnp.floor(ub) if discrete else ub
            self.at_end = response.tails(self.end)
        self.log_mass = log_between(self.at_start, self.at_end)

    def log_prob(self, value: Array) -> Array:
        return self.response.log_prob(value) - self.log_mass

    def tails(self, value: Array) -> Tails:
        at = self.response.tails(jnp.clip(value, self.start, self.end))
        below, above = log_between(self.at_start, at), log_between(at, self.at_end)
        return Tails(below - self.log_mass, above - self.log_mass)

    @property
    def mean(self) -> Array:
        mean = self.family.mean_within(self.start, self.end, **self.parameters)
        return jnp.broadcast_to(mean, self.batch_shape)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        law = truncation.Truncated(self.family, self.parameters, self.start, self.end)
        return law.sample(key, sample_shape + self.batch_shape)


class Censored(Wrapped):
    """By its code, a row says that y = value, y ≤ value, y > value, or value < y ≤ upper."""

    def __init__(self, response: Response | Truncated, code: Array, upper: Array | None = None):
        super().__init__(response)
        self.code, self.upper = code, upper

    def log_prob(self, value: Array) -> Array:
        code, support = self.code, self.family.support
        at = self.tails(value)
        censored = jnp.where(code == LEFT, at.below, at.above)
        if self.upper is not None:
            censored = jnp.where(
                code == INTERVAL, log_between(at, self.tails(self.upper)), censored
            )
        # A censored value may lie on the support's edge, which would poison the gradient.
        on_edge = (code != EXACT) & ((value == support.bounds[0]) | (value == support.bounds[1]))
        exact = self.response.log_prob(jnp.where(on_edge, support.inside, value))
        return jnp.where(code == EXACT, exact, censored)
