"""A block's mode and precision given all the other unknowns, for many independent units at once.

A unit is whatever shares no effect with another: a level, a person, or a held-out group. Effects
lie on the first axis and units on the last, as in `linalg.batched`. Since no two units share an
effect, one product with the whole Hessian gives the product with each unit's own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from formulaic_bayes.linalg import batched

type Factorize = Callable[[Callable[[Array], Array]], tuple[Array, Array, Array]]
"""From the product with a Hessian, the `root`, `scale` and `log_det` of a precision close to it."""

_MOST_STEPS = 40
# A unit has converged when its Newton step is shorter than this many conditional sds.
_SHORT_STEP = 0.5


class Gaussian(NamedTuple):
    """The precision is RRᵀ, where R is `root`. `scale` is R⁻ᵀ, and `log_det` is log |det R|."""

    mode: Array
    root: Array
    scale: Array
    log_det: Array

    def colour(self, standard: Array) -> Array:
        return self.mode + (self.scale * standard).sum(axis=1)

    def whiten(self, effects: Array) -> Array:
        return (self.root * (effects - self.mode)[:, None]).sum(axis=0)


def conditional(
    log_density: Callable[[Array], Array], start: Array, factorize: Factorize
) -> Gaussian:
    """By Newton's method, from a `log_density` that gives a number for each unit.

    A step that loses is quartered. Each unit stops by itself, so none affects another's result.
    """

    def total(effects: Array) -> tuple[Array, Array]:
        by_unit = log_density(effects)
        return by_unit.sum(), by_unit

    def newton(state: Any) -> Any:
        count, best, height, step, is_far = state
        trial = best.colour(step)
        slope, bend, reached = jax.linearize(jax.grad(total, has_aux=True), trial, has_aux=True)
        here = Gaussian(trial, *factorize(bend))
        pull = (here.scale * jnp.nan_to_num(slope)[:, None]).sum(axis=0)
        gains = is_far & ((reached > height) | (count == 0))
        moved = here, reached, pull, (pull**2).sum(axis=0) > _SHORT_STEP**2
        stayed = best, height, jnp.where(is_far, step / 4, step), is_far
        return count + 1, *jax.tree.map(lambda x, y: jnp.where(gains, x, y), moved, stayed)

    size, units = start.shape
    matrix, number = jnp.zeros((size, size, units)), jnp.zeros(units)
    first = 0, Gaussian(start, matrix, matrix, number), number, 0 * start, number == 0
    _, best, _, step, is_far = lax.while_loop(
        lambda state: (state[0] < _MOST_STEPS) & state[-1].any(), newton, first
    )
    return lax.stop_gradient(best._replace(mode=best.colour(jnp.where(is_far, 0, step))))


def separable(prior: Array) -> Factorize:
    """For a few effects with this `prior` precision, and a likelihood that is a sum over them.

    That takes one product however many they are. Curvature of the wrong sign is left out.
    """

    def factorize(bend: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
        identity, total = batched.identity(len(prior)), prior.sum(axis=1)
        curvature = jnp.maximum(-bend(jnp.ones_like(total)) - total, 0)
        root = batched.cholesky(prior + identity * curvature)
        scale = batched.solve_transposed(root, identity + 0 * root)
        return root, scale, jnp.log(batched.diagonal(root)).sum(axis=0)

    return factorize


def dense(spread: Array, flattest: Array | float) -> Factorize:
    """For any density, by a product for each effect. An effect with no `spread` is not there.

    In units of `spread`, each eigenvalue is replaced by its size, and is at least `flattest`.
    """

    def factorize(bend: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
        identity, unit = jnp.asarray(batched.identity(len(spread))), spread + (spread == 0)
        columns = jnp.nan_to_num(lax.map(lambda each: bend(each * spread), identity))
        precision = jnp.clip(identity * (spread == 0) - columns * spread, -1e100, 1e100)
        curvatures, axes = jnp.linalg.eigh(jnp.moveaxis(precision, -1, 0))
        roots, axes = jnp.sqrt(jnp.maximum(abs(curvatures.T), flattest)), jnp.moveaxis(axes, 0, -1)
        log_det = jnp.log(roots / unit).sum(axis=0)
        return axes * roots / unit[:, None], axes / roots * spread[:, None], log_det

    return factorize
