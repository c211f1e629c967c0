"""Metropolis steps for each level of a block, between NUTS transitions.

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
from formulaic_bayes.linalg import batched

_PROPOSALS = 12


def level_updates(density: Density, data: Arrays) -> Callable[[Array, Array], Array]:
    """From a key and a position, that position with the block's coordinates after their steps."""
    (name,) = density.jumping
    places = density.places(name)

    def update(key: Array, position: Array) -> Array:
        site = density.sites(data, position)[name]
        block, levels = site["fn"], site["value"].shape[-1]
        likelihood, level_of_run = block.runs
        root, middle = block.curvature.factorise(block.prior.scale, block.linear.T)

        def log_likelihoods(z: Array) -> Array:
            runs = density.sites(data, position.at[places].set(z.ravel()))[likelihood]
            return jax.ops.segment_sum(runs["fn"].log_prob(runs["value"]), level_of_run, levels)

        def propose(key: Array, z: Array) -> Array:
            """Draw a random share of each level's innovations x anew, where z = Rᵀx − middle."""
            share_key, pick_key, draw_key = random.split(key, 3)
            share = random.uniform(share_key, (levels,), minval=0.2, maxval=1.2)
            innovations = jnp.where(
                random.uniform(pick_key, z.shape) < share,
                block.prior.fresh_innovations(draw_key),
                batched.solve_transposed(root, middle + z),
            )
            return batched.times(batched.transpose(root), innovations) - middle

        def step(number: Array, state: tuple[Array, Array]) -> Any:
            z, current = state
            proposal_key, accept_key = random.split(random.fold_in(key, number))
            # The first proposal is the present state, so that the likelihood is compiled only once.
            proposal = jnp.where(number > 0, propose(proposal_key, z), z)
            proposed = log_likelihoods(proposal)
            accepted = jnp.log(random.uniform(accept_key, (levels,))) < proposed - current
            return jnp.where(accepted, proposal, z), jnp.where(accepted, proposed, current)

        z, _ = lax.fori_loop(0, 1 + _PROPOSALS, step, (site["value"], jnp.full(levels, -jnp.inf)))
        return position.at[places].set(z.ravel())

    return update
