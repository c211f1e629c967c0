"""The population of persons' traits, about their regression.

Trait k is sd × ω × (δ (|u| − √(2/π)) + √(1 − δ²) v[k]), with ω = 1/√(1 − 2δ²/π), one standard
normal u for the person, and correlated standard normals v (Azzalini and Dalla Valle 1996). So each
trait has mean 0 and its own sd, and is skew-normal with its own δ; δ = 0 is the normal.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr, ndtr, ndtri

from formulaic_bayes.linalg import batched
from formulaic_bayes.terms.groups import cholesky
from formulaic_bayes.terms.groups.effects import Independent

HALF_MEAN = math.sqrt(2 / math.pi)


class Population(Independent):
    """As effects, this is the part in v. `rows` has an element for each person, as may an sd."""

    def __init__(
        self, sds: Sequence[Any], deltas: Sequence[Any], factor: Array | None, rows: Array
    ) -> None:
        self.is_skewed = any(each is not None for each in deltas)
        sd = jnp.stack(jnp.broadcast_arrays(*sds), axis=-1)
        delta = jnp.stack([0.0 if x is None else x for x in deltas])
        self.lean = batched.batched(sd * stretch(delta) * delta, 1)
        scale = cholesky.scaled(sd * stretch(delta) * jnp.sqrt(1 - delta**2), factor)
        super().__init__(scale, jnp.arange(len(rows)))

    @property
    def covariance(self) -> Array:
        """Of the whole traits, with a last axis for persons, or of length 1 if they are alike."""
        of_lean = (1 - HALF_MEAN**2) * self.lean[:, None] * self.lean
        return batched.product(self.scale, batched.transpose(self.scale)) + of_lean

    def whole_log_prob(self, traits: Array) -> Array:
        """The density of whole traits, traits by rows, with u integrated out."""
        lean = batched.solve(self.scale, self.lean)
        x = batched.solve(self.scale, traits) + HALF_MEAN * lean
        precision = 1 + (lean**2).sum(axis=0)
        along = (lean * x).sum(axis=0) / jnp.sqrt(precision)
        constant = jnp.log(math.sqrt(2 * math.pi) * batched.diagonal(self.scale)).sum(axis=0)
        normal = -0.5 * ((x**2).sum(axis=0) - along**2 + jnp.log(precision)) - constant
        return normal + math.log(2) + log_ndtr(along) if self.is_skewed else normal


def stretch(delta: Array) -> Array:
    return 1 / jnp.sqrt(1 - (HALF_MEAN * delta) ** 2)


def standard(rows: Array) -> Independent:
    return Independent(jnp.ones((1, 1, 1)), rows)


def half_normal(standard: Array) -> Array:
    """|u| − √(2/π), as a smooth function of a standard normal."""
    return -ndtri(0.5 * ndtr(-standard[:, 0])) - HALF_MEAN


def skewed(population: Population, half: Array, at: int) -> Array:
    return population.lean[at] * half


def column(effects: Array, at: int) -> Array:
    return effects[:, at]


def correlation(population: Population) -> Array:
    first = population.covariance[..., 0]
    sd = jnp.sqrt(jnp.diag(first))
    return first / sd / sd[:, None]
