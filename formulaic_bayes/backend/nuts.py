"""A run of NumPyro's NUTS transitions for one chain, as a function to compile."""

from __future__ import annotations

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax, random
from numpyro.infer import hmc_util

from formulaic_bayes.backend.chains import DEEPEST_TREE, STATISTICS, Chain, Run, Trace, longest_run
from formulaic_bayes.backend.density import Arrays, Density
from formulaic_bayes.backend.jumps import jumper
from formulaic_bayes.backend.metric import Metric
from formulaic_bayes.kernels.hoisting import specialise


def advance(
    density: Density, data: Arrays, metric: Metric, chain: Chain, run: Run
) -> tuple[Chain, Trace]:
    size = density.dimension
    potential = specialise(density.potential, data, chain.x)
    kinetic = hmc_util.euclidean_kinetic_energy
    begin, leapfrog = hmc_util.velocity_verlet(lambda x: potential(metric.position(x)), kinetic)
    _, average = hmc_util.dual_averaging()

    def transition(row: Array, state: tuple[Chain, Trace]) -> tuple[Chain, Trace]:
        chain, trace = state
        key = random.fold_in(random.wrap_key_data(chain.key, impl="threefry2x32"), chain.iteration)
        momentum_key, tree_key = random.split(key)
        adapting = run.step_size < 0
        step_size = jnp.where(adapting, jnp.exp(chain.averaging[0]), run.step_size)
        momentum = random.normal(momentum_key, (size,))
        start = hmc_util.IntegratorState(chain.x, momentum, chain.potential, chain.gradient)
        if density.jumping:
            places = density.places(*density.jumping)
            jumped = jumper(density, data)(random.fold_in(key, 2), metric.position(chain.x))
            start = begin(chain.x.at[places].set(jumped[places] / metric.scale[places]), momentum)
        tree = hmc_util.build_tree(
            leapfrog, kinetic, start, jnp.ones(size), step_size, tree_key,
            max_tree_depth=(run.depth, DEEPEST_TREE),
        )  # fmt: skip
        acceptance = tree.sum_accept_probs / tree.num_proposals
        averaged = average(run.target - acceptance, chain.averaging)
        averaging = jax.tree.map(partial(jnp.where, adapting), averaged, chain.averaging)
        x, energy, gradient = tree.z_proposal, tree.z_proposal_pe, tree.z_proposal_grad
        statistics = (
            -energy, tree.z_proposal_energy, acceptance, step_size,
            tree.depth, tree.num_proposals, tree.diverging,
        )  # fmt: skip
        latest = Trace(metric.position(x), gradient, jnp.array(statistics, dtype=float))
        return (
            Chain(x, energy, gradient, averaging, chain.key, chain.iteration + 1),
            jax.tree.map(lambda rows, value: rows.at[row].set(value), trace, latest),
        )

    rows = longest_run(size)
    empty = Trace(
        jnp.zeros((rows, size)), jnp.zeros((rows, size)), jnp.zeros((rows, len(STATISTICS)))
    )
    return lax.fori_loop(0, run.transitions, transition, (chain, empty))
