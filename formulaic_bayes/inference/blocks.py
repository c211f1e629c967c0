"""Sweeps of exact moves over a block's levels and the parameters, as a function to compile.

1. Given the parameters the levels are independent, so each takes its own Metropolis step, for one
   pass over the data and no gradient.
2. Given the levels the hyperparameters are independent of the data, so Hamiltonian steps are cheap.
3. Where the data say little about the levels, those two crawl. So the parameters also move while
   each level keeps its place in its conditional posterior, which interweaves two parameterizations
   (Yu and Meng 2011). Parameters that the likelihood reads directly move only in this way.

The likelihood is in single precision if warm-up found that accurate. Every draw is checked in
double, and an error counts as a divergence.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax, random
from numpyro.infer import hmc_util

from formulaic_bayes.codegen.density import Arrays, Density
from formulaic_bayes.codegen.hoisting import specialise
from formulaic_bayes.inference.block_tuning import BlockTuning
from formulaic_bayes.inference.chains import Chain, Run, Trace, longest_run
from formulaic_bayes.linalg import batched
from formulaic_bayes.linalg.precision import ByLevel
from formulaic_bayes.terms.groups.effects import Effects

_LEVEL_STEPS, _LEAPFROGS = 2, 4
_MOST_PARAMETER_STEPS = 6
_DEGREES = 5
# The largest error allowed in a level's log likelihood.
_ROUNDING = 0.01


class State(NamedTuple):
    """A position, and each level's log likelihood there."""

    position: Array
    log_likelihood: Array


class Population(NamedTuple):
    """The levels' distribution under some parameters, and its approximate conditional posterior.

    Levels have innovations x under the `prior`, about a `mean`. In the conditional, z = Rᵀx − m is
    about standard normal, for the `root` R and the `middle` m.
    """

    prior: Effects
    mean: Array
    root: Array
    middle: Array

    def innovations(self, values: Array) -> Array:
        return self.prior.innovations((values - self.mean).T)

    def values(self, innovations: Array) -> Array:
        return self.mean + self.prior.from_innovations(innovations).T

    def standardized(self, innovations: Array) -> Array:
        return batched.times(batched.transpose(self.root), innovations) - self.middle

    def unstandardized(self, z: Array) -> Array:
        return batched.solve_transposed(self.root, self.middle + z)

    def log_density_of(self, z: Array) -> Array:
        log_det = jnp.log(batched.diagonal(self.root)).sum()
        return self.prior.innovation_log_prob(self.unstandardized(z)) - log_det


class Moves:
    def __init__(self, density: Density, block: str, data: Arrays, tuning: BlockTuning) -> None:
        self.density, self.block, self.data, self.tuning = density, block, data, tuning

        def by_level(dtype: Any, data: Arrays, position: Array) -> Array:
            sites, count = density.sites(data, position)[0], tuning.levels.shape[1]
            readers = sites[f"{block}.z"]["fn"].levels
            by_run = ((sites[name]["fn"].log_prob_in(dtype), level) for name, level in readers)
            return sum((jax.ops.segment_sum(*each, count) for each in by_run), jnp.zeros(count))

        self.in_single, self.in_double = (
            jax.jit(specialise(partial(by_level, each), data, jnp.zeros(density.dimension)))
            for each in (jnp.float32, jnp.float64)
        )
        either = partial(lax.cond, tuning.is_single, self.in_single, self.in_double)
        self.log_likelihood = jax.jit(either)

    def log_prior(self, position: Array) -> Array:
        """Of the parameters and the levels."""
        shares = self.density.sites(self.data, position)[1]
        return sum((shares[name] for name in self.density.sizes), shares[f"{self.block}.density"])

    def population(self, position: Array) -> tuple[Population, Array]:
        """With the log prior of the parameters."""
        sites, shares = self.density.sites(self.data, position)
        law, curvature = sites[f"{self.block}.z"]["fn"], self.tuning.curvature
        linear = self.tuning.linear - batched.times(curvature, law.centre)
        factors = ByLevel(curvature).factorise(law.prior.scale, linear)
        log_prior = sum((shares[name] for name in self.density.sizes), jnp.zeros(()))
        return Population(law.prior, law.centre, *factors), log_prior

    def of_levels(self, key: Array, state: State) -> State:
        places, (population, _) = self.tuning.levels, self.population(state.position)
        log_prior = population.prior.innovation_log_probs

        def step(state: State, noise: tuple[Array, Array]) -> tuple[State, None]:
            (allowance, *uniform), values = noise[0], state.position[places]
            old = population.innovations(values)
            new, correction = self._proposal(population, old, uniform, noise[1])
            proposed = population.values(new)
            found = self.log_likelihood(state.position.at[places].set(proposed))
            gain = found - state.log_likelihood + log_prior(new) - log_prior(old) + correction
            accepted = jnp.log(allowance) < gain
            position = state.position.at[places].set(jnp.where(accepted, proposed, values))
            return State(position, jnp.where(accepted, found, state.log_likelihood)), None

        (uniform_key, normal_key), (terms, levels) = random.split(key), places.shape
        uniform = random.uniform(uniform_key, (_LEVEL_STEPS, 5, levels))
        normal = random.normal(normal_key, (_LEVEL_STEPS, terms + _DEGREES, levels))
        return lax.scan(step, state, (uniform, normal))[0]

    def _proposal(
        self, population: Population, old: Array, uniform: list[Array], normal: Array
    ) -> tuple[Array, Array]:
        """Innovations, and log q(old | new) − log q(new | old), from one of three kinds at random.

        A Student-t about the conditional suits a level with one mode. The difference of two
        archived draws (ter Braak and Vrugt 2008) follows any shape, and can span two modes. One
        innovation drawn afresh reaches where the archive has not been.
        """
        (kind, first, second, length), terms, archive = uniform, len(old), self.tuning.archive
        z, squares = normal[:terms], (normal[terms:] ** 2).mean(axis=0)

        def log_t(z: Array) -> Array:
            return -(_DEGREES + terms) / 2 * jnp.log1p((z**2).sum(axis=0) / _DEGREES)

        def archived(share: Array) -> Array:
            return jnp.take_along_axis(archive, (share * len(archive)).astype(int)[None, None], 0)[
                0
            ]

        t = z * lax.rsqrt(squares)
        stride = jnp.where(length > 0.9, 1, 2 * jnp.exp(-2 * length) / terms**0.5)
        difference = population.prior.innovations((archived(first) - archived(second)).T)
        redrawn = jnp.where(jnp.arange(terms)[:, None] == (first * terms).astype(int), z, old)
        kinds = [kind < 0.45, kind < 0.8]
        return (
            jnp.select(
                kinds, [population.unstandardized(t), old + stride * difference + 1e-3 * z], redrawn
            ),
            jnp.select(
                kinds,
                [log_t(population.standardized(old)) - log_t(t), 0],
                (redrawn**2 - old**2).sum(axis=0) / 2,
            ),
        )

    def of_hyperparameters(self, key: Array, state: State, step_size: Array) -> tuple[State, Any]:
        """With the move's chance of acceptance, and the gradient of the priors where it ends."""
        hyper, root, (normal_key, uniform_key) = (
            self.tuning.hyper,
            self.tuning.root,
            random.split(key),
        )
        momentum = random.normal(normal_key, hyper.shape)
        jitter, allowance = random.uniform(uniform_key, (2,))
        # A few short steps reach into any neck of the hyperparameters' own posterior.
        step = step_size * jnp.exp(-3 * jitter**3)

        def leapfrog(at: tuple[Array, Array], share: Array) -> Any:
            position, momentum = at
            height, slope = jax.value_and_grad(self.log_prior)(position)
            momentum += share * step * (root * slope[hyper, None]).sum(axis=0)
            moved = position.at[hyper].add(step * (root * momentum).sum(axis=1))
            return (moved, momentum), (position, height, slope)

        shares = jnp.array([0.5, *[1] * (_LEAPFROGS - 1), 0.5])
        (_, last), (path, heights, slopes) = lax.scan(leapfrog, (state.position, momentum), shares)
        gain = heights[-1] - heights[0] + (momentum**2 - last**2).sum() / 2
        chance = jnp.nan_to_num(jnp.exp(jnp.minimum(gain, 0)))
        end = jnp.where(allowance < chance, _LEAPFROGS, 0)
        return state._replace(position=path[end]), (chance, -slopes[end])

    def of_parameters(self, key: Array, state: State) -> State:
        """A random walk along one parameter's direction, in which the levels keep their z."""
        tuning = self.tuning

        def step(state: State, uniform: Array) -> tuple[State, None]:
            which, length, sign, allowance = uniform
            leader = jnp.sum(jnp.cumsum(tuning.chance) < which * tuning.chance.sum())
            stride = jnp.sign(sign - 0.5) * 2.5 * jnp.exp(-2 * length)
            position = state.position.at[tuning.parameters].add(stride * tuning.directions[leader])
            (old, before), (new, after) = map(self.population, (state.position, position))
            z = old.standardized(old.innovations(position[tuning.levels]))
            position = position.at[tuning.levels].set(new.values(new.unstandardized(z)))
            found = self.log_likelihood(position)
            gain = after - before + new.log_density_of(z) - old.log_density_of(z)
            accepted = jnp.log(allowance) < gain + (found - state.log_likelihood).sum()
            return jax.tree.map(partial(jnp.where, accepted), State(position, found), state), None

        count = min(1 + len(tuning.parameters) - len(tuning.hyper), _MOST_PARAMETER_STEPS)
        return (
            lax.scan(step, state, random.uniform(key, (count, 4)))[0]
            if len(tuning.chance)
            else state
        )


def advance(
    density: Density, block: str, data: Arrays, tuning: BlockTuning, chain: Chain, run: Run
) -> tuple[Chain, Trace]:
    moves, (_, average) = Moves(density, block, data, tuning), hmc_util.dual_averaging()
    adapting, size = run.step_size < 0, density.dimension

    def transition(row: Array, carried: tuple[Chain, State, Trace]) -> tuple[Chain, State, Trace]:
        chain, state, trace = carried
        key = random.fold_in(random.wrap_key_data(chain.key, impl="threefry2x32"), chain.iteration)
        step_size = jnp.where(adapting, jnp.exp(chain.averaging[0]), run.step_size)

        def sweep(number: Array, carried: Any) -> Any:
            (state, total, _), keys = carried, random.split(random.fold_in(key, number), 3)
            state = moves.of_levels(keys[0], moves.of_parameters(keys[1], state))
            state, (chance, gradient) = moves.of_hyperparameters(keys[2], state, step_size)
            return state, total + chance / tuning.sweeps, gradient

        sweeps = tuning.sweeps * (run.step_size != 0)
        state, acceptance, gradient = lax.fori_loop(0, sweeps, sweep, (state, 0.0, jnp.zeros(size)))
        # With no hyperparameters every move is accepted, and the step size would grow for ever.
        averaged = average(run.target - acceptance * (step_size < 4), chain.averaging)
        averaging = jax.tree.map(partial(jnp.where, adapting), averaged, chain.averaging)
        exact = moves.in_double(state.position)
        lp = exact.sum() + moves.log_prior(state.position)
        error = jnp.nan_to_num(jnp.abs(exact - moves.in_single(state.position)).max(), nan=jnp.inf)
        is_wrong = tuning.is_single & (error > _ROUNDING)
        statistics = jnp.array([lp, acceptance, step_size, sweeps, error, is_wrong])
        latest = Trace(state.position, gradient, statistics)
        chain = Chain(state.position, -lp, gradient, averaging, chain.key, chain.iteration + 1)
        return chain, state, jax.tree.map(lambda rows, x: rows.at[row].set(x), trace, latest)

    rows = longest_run(size)
    empty = Trace(*(jnp.zeros((rows, width)) for width in (size, size, len(tuning.statistics))))
    start = chain, State(chain.x, moves.log_likelihood(chain.x)), empty
    chain, _, trace = lax.fori_loop(0, run.transitions, transition, start)
    return chain, trace
