"""Metropolis jumps for each level of a block, between NUTS transitions.

A learner's choices may have two explanations, such as slow learning or many lapses, and NUTS seldom
crosses between them. Given the population the subjects are independent, so each can be offered
values from the population at once, and accept them by its own likelihood ratio.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax, random

from formulaic_bayes.codegen.density import Arrays, Density

_OFFERS = 12


def jumper(density: Density, data: Arrays) -> Callable[[Array, Array], Array]:
    """From a key and a position, that position with the block's coordinates after their jumps."""
    (name,) = density.jumping
    places = density.places(name)

    def jump(key: Array, position: Array) -> Array:
        site = density.sites(data, position)[name]
        coordinates, levels = site["fn"], site["value"].shape[-1]

        def log_likelihoods(z: Array) -> Array:
            sites = density.sites(data, position.at[places].set(z.ravel()))
            runs = sites[coordinates.likelihood]
            by_run = runs["fn"].log_prob(runs["value"])
            return jax.ops.segment_sum(by_run, coordinates.level_of_run, levels)

        def offer(number: Array, state: tuple[Array, Array]) -> Any:
            z, current = state
            offer_key, accept_key = random.split(random.fold_in(key, number))
            # The first offer is the present state, so that the likelihood is compiled only once.
            offered = jnp.where(number > 0, coordinates.redrawn(offer_key, z), z)
            proposed = log_likelihoods(offered)
            accepted = jnp.log(random.uniform(accept_key, (levels,))) < proposed - current
            return jnp.where(accepted, offered, z), jnp.where(accepted, proposed, current)

        z, _ = lax.fori_loop(0, 1 + _OFFERS, offer, (site["value"], jnp.full(levels, -jnp.inf)))
        return position.at[places].set(z.ravel())

    return jump


level_updates = jumper
