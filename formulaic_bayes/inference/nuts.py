"""A run of NumPyro's NUTS transitions for one chain, as a function to compile."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax, random
from numpyro.infer import hmc_util

from formulaic_bayes.codegen.density import Arrays, Density
from formulaic_bayes.codegen.hoisting import specialise
from formulaic_bayes.inference.chains import (
    UNEVALUATED,
    Chain,
    Run,
    Trace,
    Tuning,
    longest_run,
)
from formulaic_bayes.inference.draws import DEEPEST_TREE


def advance(
    density: Density, data: Arrays, tuning: Tuning, chain: Chain, run: Run
) -> tuple[Chain, Trace]:
    size, (mass, proposal) = density.dimension, tuning
    potential = specialise(density.potential, data, chain.x)
    kinetic = hmc_util.euclidean_kinetic_energy
    _, leapfrog = hmc_util.velocity_verlet(lambda x: potential(mass.position(x)), kinetic)
    _, average = hmc_util.dual_averaging()

    def moved(chain: Chain, key: Array) -> Array:
        """The chain's x after its Metropolis steps."""
        position = mass.position(chain.x)
        offering = proposal._replace(is_fitted=proposal.is_fitted & (run.step_size != 0))
        return chain.x + offering.step(key, potential, position, chain.potential)

    def grown(start: Any, key: Array, step_size: Array, depth: Any) -> Any:
        depths = (depth, DEEPEST_TREE)
        return hmc_util.build_tree(
            leapfrog, kinetic, start, jnp.ones(size), step_size, key, max_tree_depth=depths
        )

    def evaluated_and_grown(start: Any, key: Array, step_size: Array) -> Any:
        """A first tree of no length finds the gradient, which is thus compiled only once."""

        def stage(is_real: Array, last: Any) -> Any:
            at = hmc_util.IntegratorState(
                last.z_proposal, start.r, last.z_proposal_pe, last.z_proposal_grad
            )
            return grown(at, key, is_real * step_size, jnp.where(is_real, run.depth, 1))

        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(grown, start, key, step_size, 1))
        first = blank._replace(z_proposal=start.z, z_proposal_pe=jnp.float64(UNEVALUATED))
        return lax.fori_loop(0, 2, stage, first)

    def transition(row: Array, state: tuple[Chain, Trace]) -> tuple[Chain, Trace]:
        chain, trace = state
        key = random.fold_in(random.wrap_key_data(chain.key, impl="threefry2x32"), chain.iteration)
        momentum_key, tree_key, move_key = random.split(key, 3)
        adapting = run.step_size < 0
        step_size = jnp.where(adapting, jnp.exp(chain.averaging[0]), run.step_size)
        momentum = random.normal(momentum_key, (size,))
        start = hmc_util.IntegratorState(chain.x, momentum, chain.potential, chain.gradient)
        if len(proposal.at):
            start = start._replace(z=moved(chain, move_key))
            tree = evaluated_and_grown(start, tree_key, step_size)
        else:
            tree = grown(start, tree_key, step_size, run.depth)
        acceptance = tree.sum_accept_probs / tree.num_proposals
        averaged = average(run.target - acceptance, chain.averaging)
        averaging = jax.tree.map(partial(jnp.where, adapting), averaged, chain.averaging)
        x, energy, gradient = tree.z_proposal, tree.z_proposal_pe, tree.z_proposal_grad
        statistics = (
            -energy, tree.z_proposal_energy, acceptance, step_size,
            tree.depth, tree.num_proposals, tree.diverging,
        )  # fmt: skip
        latest = Trace(mass.position(x), gradient, jnp.array(statistics, dtype=float))
        return (
            Chain(x, energy, gradient, averaging, chain.key, chain.iteration + 1),
            jax.tree.map(lambda rows, value: rows.at[row].set(value), trace, latest),
        )

    rows = longest_run(size)
    empty = Trace(
        jnp.zeros((rows, size)), jnp.zeros((rows, size)), jnp.zeros((rows, len(tuning.statistics)))
    )
    return lax.fori_loop(0, run.transitions, transition, (chain, empty))
