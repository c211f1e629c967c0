"""Processes over ordered levels, each reduced to one form:

x[t] = lags[t] @ (x[t − 1], …, x[t − p]) + scale[t] @ innovation[t]
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpyro.distributions import biject_to

from formulaic_bayes.linalg import batched
from formulaic_bayes.priors.elementwise import between
from formulaic_bayes.terms.groups import cholesky

_SQUARINGS = 45


class Steps(NamedTuple):
    """`lags` is k by pk, and `scale` k by k and lower triangular; the last axis is the step."""

    lags: Array
    scale: Array


class Autoregression(NamedTuple):
    """A VAR(p). Entry n of `stages` is for a step with only n before it, by process."""

    stages: tuple[Steps, ...]

    @property
    def ar(self) -> Array:
        """Processes by lag, to and from."""
        lags = self.stages[-1].lags
        return lags.reshape(len(lags), -1, len(lags), lags.shape[-1]).transpose(3, 1, 0, 2)

    @property
    def cov(self) -> Array:
        return cholesky.squared(self.stages[-1].scale)

    @property
    def radius(self) -> Array:
        """The companion matrix's largest absolute eigenvalue, as the limit of ‖Aⁿ‖^(1/n)."""
        lags = lax.stop_gradient(self.stages[-1].lags)
        size, width, count = lags.shape
        shifts = np.broadcast_to(
            np.eye(width - size, width)[:, :, None], (width - size, width, count)
        )

        def square(power: Array, weight: Array) -> tuple[Array, Array]:
            norm = jnp.maximum(jnp.abs(power).max(axis=(0, 1)), 1e-300)
            return batched.product(power / norm, power / norm), weight * jnp.log(norm)

        weights = jnp.asarray(0.5 ** np.arange(_SQUARINGS))
        return jnp.exp(lax.scan(square, jnp.concatenate([lags, shifts]), weights)[1].sum(axis=0))


def stationary(marginal: Array, persistence: Array) -> Autoregression:
    """The stationary VAR with marginal covariance LLᵀ, started from its stationary distribution.

    Any matrix A gives a partial autocorrelation P = chol(I + AAᵀ)⁻¹A, whose singular values are
    below 1, and Whittle's recursion turns these into the best predictors of each order (Ansley
    and Kohn 1986; Heaps 2023).
    """
    matrices = batched.batched(persistence, 3)
    order, size = matrices.shape[:2]
    eye = jnp.asarray(batched.identity(size))
    root = marginal
    back_root, back_inverse = root, batched.solve(root, eye)
    forward: list[Array] = []
    backward: list[Array] = []
    stages = [_stage([], root, order)]
    for free in matrices:
        shrink = batched.solve(
            batched.cholesky(eye + batched.product(free, batched.transpose(free))), eye
        )
        partial = batched.product(shrink, free)
        newest = batched.product(root, batched.product(partial, back_inverse))
        newest_back = batched.product(
            back_root, batched.transpose(batched.solve_transposed(root, partial))
        )
        forward, backward = (
            _update(forward, backward, newest),
            _update(backward, forward, newest_back),
        )
        grow = batched.cholesky(eye + batched.product(batched.transpose(free), free))
        back_root = batched.transpose(batched.solve(grow, batched.transpose(back_root)))
        back_inverse = batched.product(batched.transpose(grow), back_inverse)
        root = batched.product(root, shrink)
        stages.append(_stage(forward, root, order))
    return Autoregression(tuple(stages))


def from_zero(scale: Array, ar: Array) -> Autoregression:
    """The VAR with these lag matrices and innovations, taking effects before the start as zero."""
    matrices = list(batched.batched(ar, 3))
    order = len(matrices)
    return Autoregression(tuple(_stage(matrices[:n], scale, order) for n in range(order + 1)))


def unroll(process: Autoregression, which: Array, position: Array) -> Steps:
    """Each step's coefficients, given its process and its position in its series."""
    count = process.stages[-1].lags.shape[-1]
    index = jnp.minimum(position, len(process.stages) - 1) * count + which
    tables = (jnp.concatenate(each, axis=-1) for each in zip(*process.stages, strict=True))
    return Steps(*(table[..., index] for table in tables))


def conditional_autoregression(rho: Array, scale: Array, which: Array, position: Array) -> Steps:
    """Precision (D − rho W) ⊗ Σ⁻¹, where W joins adjacent steps and D counts their neighbours.

    Eliminating the steps from last to first leaves each with a precision d given the one before.
    """
    rho = jnp.ravel(rho)[which]
    has_earlier = position > 0
    has_later = jnp.append(has_earlier[1:], False)
    neighbours = jnp.maximum(1.0 * has_earlier + has_later, 1)

    def eliminate(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        precision = step[0] - step[1] / later
        return precision, precision

    precision = lax.scan(eliminate, jnp.ones(()), (neighbours, has_later * rho**2), reverse=True)[1]
    lags = batched.identity(len(scale)) * (has_earlier * rho / precision)
    return Steps(lags, scale[..., which] / jnp.sqrt(precision))


def departed(
    common: Array, shifts: Array, lower: float | None = None, upper: float | None = None
) -> Array:
    """Values that depart from a common one by these shifts, on the unconstrained scale."""
    constrain = biject_to(between(lower, upper))
    return constrain(constrain.inv(common) + shifts)


def _update(own: list[Array], other: list[Array], newest: Array) -> list[Array]:
    pairs = zip(own, reversed(other), strict=True)
    return [*(mine - batched.product(newest, theirs) for mine, theirs in pairs), newest]


def _stage(lags: list[Array], scale: Array, order: int) -> Steps:
    unused = [jnp.zeros_like(scale)] * (order - len(lags))
    return Steps(jnp.concatenate([*lags, *unused], axis=1), scale)
