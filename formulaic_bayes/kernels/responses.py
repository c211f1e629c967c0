"""A family as a NumPyro distribution: the one object that fits, scores, predicts and simulates."""

from __future__ import annotations

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from formulaic_bayes.components.families.base import FAMILIES, Family
from formulaic_bayes.components.families.tails import Tails
from formulaic_bayes.components.links import Linked

__all__ = ["Linked", "Masked", "Response", "family", "log_of_square"]
_LEAST_ROOT = 1e-3


def family(name: str, *settings: object) -> Family:
    """A registered family. Its links arrive with its parameters."""
    return FAMILIES[name](*settings)  # type: ignore[arg-type]


def log_of_square(root: Array) -> Array:
    """log η², which from just above zero goes on down along its tangent.

    Were a negative root squared, the posterior would have a mode for each place of its sign change.
    """
    above = jnp.maximum(root, _LEAST_ROOT)
    return 2 * (jnp.log(above) + (root - above) / _LEAST_ROOT)


class Response(dist.Distribution):
    """One value a row. A parameter is a `Linked` predictor, or a plain value."""

    support = dist.constraints.real

    def __init__(self, family: Family, **parameters: Linked | Array) -> None:
        self.family = family
        self.parameters = {
            name: value if isinstance(value, Linked) else Linked("identity", value)
            for name, value in parameters.items()
        }
        shapes = (
            jnp.shape(each.eta)[: -1 if name in family.vectors else None]
            for name, each in self.parameters.items()
        )
        super().__init__(batch_shape=jnp.broadcast_shapes(*shapes))

    def log_prob(self, value: Array) -> Array:
        return self.family.log_density(value, **self.parameters)

    def tails(self, value: Array) -> Tails:
        return self.family.tails(value, **self.parameters)

    @property
    def mean(self) -> Array:
        return jnp.broadcast_to(self.family.mean(**self.parameters), self.batch_shape)

    def part(self, name: str) -> Array:
        return jnp.broadcast_to(self.family.part_value(name, **self.parameters), self.batch_shape)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        def spread_out(name: str, each: Linked) -> Linked:
            own = jnp.shape(each.eta)[-1:] if name in self.family.vectors else ()
            shape = sample_shape + self.batch_shape + own
            return Linked(each.link.name, jnp.broadcast_to(each.eta, shape))

        parameters = {name: spread_out(name, each) for name, each in self.parameters.items()}
        return self.family.sample(key, **parameters)


class Masked(dist.Distribution):
    """A response of which only the `kept` rows, or shares of rows, add to the likelihood."""

    support = dist.constraints.real

    def __init__(self, response: dist.Distribution, kept: Array) -> None:
        self.response, self.kept = response, kept
        super().__init__(batch_shape=response.batch_shape)

    def log_prob(self, value: Array) -> Array:
        return jnp.where(self.kept, self.kept * self.response.log_prob(value), 0)
