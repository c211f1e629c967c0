"""A monotonic effect's steps."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array


def shares(breaks: Array) -> Array:
    """The simplex in which each element takes its break's share of what is left."""
    left = jnp.concatenate([jnp.ones(1), jnp.cumprod(1 - breaks)])
    return left * jnp.append(breaks, 1)


def climbed(simplex: Array, levels: Array) -> Array:
    """Each row's height above the first level, in average steps."""
    return len(simplex) * jnp.concatenate([jnp.zeros(1), jnp.cumsum(simplex)])[levels]
