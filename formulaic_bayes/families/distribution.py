"""A family as a NumPyro distribution: the one object that fits, scores, predicts and simulates."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array

from formulaic_bayes.families.base import FAMILIES, Family
from formulaic_bayes.families.links import Linked
from formulaic_bayes.families.tails import Tails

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


class Weighted(dist.Distribution):
    """Each row counts as `weights` rows. One of weight 0 adds nothing, be it impossible."""

    support = dist.constraints.real

    def __init__(self, unweighted: dist.Distribution, weights: Array) -> None:
        self.unweighted, self.weights = unweighted, weights
        super().__init__(batch_shape=unweighted.batch_shape)

    def log_prob(self, value: Array) -> Array:
        return jnp.where(self.weights > 0, self.weights * self.unweighted.log_prob(value), 0)

    @property
    def mean(self) -> Array:
        return self.unweighted.mean

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.unweighted.sample(key, sample_shape)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unweighted, name)
