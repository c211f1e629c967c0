"""Effects drawn through coordinates in which their conditional posterior is nearly standard normal.

Given the other unknowns, the effects u have prior precision P, and the log likelihood is roughly
bᵀu − uᵀHu/2. With RRᵀ = P + H, the sampler moves z, where

    u = R⁻ᵀ(R⁻¹b + z),

and the density gains the Jacobian −log det R. That is an exact change of variables for any H and
b: the approximation only decides how easy z is to sample. H = 0 gives the non-centred form, and a
large H the centred one, level by level.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array, random

from formulaic_bayes.linalg import banded, batched
from formulaic_bayes.terms.groups.effects import Effects, Independent, Loading, Markov, to_rows


class Evidence(NamedTuple):
    """The likelihood's approximation: H is `curvature`, and b is `anchor` − ZᵀWη.

    η holds the predictors `so_far`, without this block; W is `weights`, predictors by predictors
    by rows; and Z is given by the `loadings` of each predictor.
    """

    curvature: Array
    anchor: Array
    weights: Array
    so_far: Sequence[Array]
    loadings: Sequence[Sequence[Loading]]

    def pull(self) -> Array:
        def spread(effects: Array) -> list[Array | int]:
            return [sum(to_rows(effects, loading) for loading in each) for each in self.loadings]

        weighted = [
            sum(w * eta for w, eta in zip(row, self.so_far, strict=True)) for row in self.weights
        ]
        return self.anchor - jax.linear_transpose(spread, self.anchor)(weighted)[0]


class Jumping(dist.ImproperUniform):
    """Coordinates z = Rᵀe − m of innovations e, which can be offered draws from their prior."""

    def __init__(
        self, prior: Independent, root: Array, middle: Array, likelihood: str, level_of_run: Array
    ) -> None:
        self.prior, self.root, self.middle = prior, root, middle
        self.likelihood, self.level_of_run = likelihood, level_of_run
        super().__init__(dist.constraints.real, (), middle.shape)

    def redrawn(self, key: Array, z: Array) -> Array:
        """A random share of each level's innovations, which must be independent, is drawn anew."""
        share_key, pick_key, draw_key = random.split(key, 3)
        share = random.uniform(share_key, z.shape[-1:], minval=0.2, maxval=1.2)
        innovations = jnp.where(
            random.uniform(pick_key, z.shape) < share,
            self.prior.fresh_innovations(draw_key),
            batched.solve_transposed(self.root, self.middle + z),
        )
        return batched.times(batched.transpose(self.root), innovations) - self.middle


def noncentred(name: str, prior: Effects) -> Array:
    """The sampler moves the innovations."""
    innovations = _coordinates(name, prior.event_shape[::-1])
    return _record(name, prior.colour(innovations), prior.innovation_log_prob(innovations))


def by_level(
    name: str, prior: Independent, evidence: Evidence, runs: tuple[str, Array] | None = None
) -> Array:
    """For independent levels, with H as terms by terms by levels, or one H for them all.

    Working with the innovations L⁻¹u keeps this stable as an sd approaches zero. `runs` names a
    likelihood and gives each of its runs' level, for the sake of `inference.metropolis_levels`.
    """
    scale, across = prior.scale, batched.transpose(prior.scale)
    curvature = batched.product(across, batched.product(evidence.curvature, scale))
    root = batched.cholesky(batched.identity(len(scale)) + curvature)
    middle = batched.solve(root, batched.times(across, evidence.pull().T))
    z = numpyro.sample(
        f"{name}.z", Jumping(prior, root, middle, *runs) if runs else _flat(middle.shape)
    )
    innovations = batched.solve_transposed(root, middle + z)
    log_det = jnp.broadcast_to(jnp.log(batched.diagonal(root)), middle.shape).sum()
    log_density = prior.innovation_log_prob(innovations) - log_det
    return _record(name, prior.colour(innovations), log_density)


def by_band(name: str, prior: Markov, evidence: Evidence) -> Array:
    """For a process, at a cost linear in its steps. Row j of H's band is H[j, j], H[j + 1, j], …"""
    band = evidence.curvature + _precision_band(prior, evidence.curvature.shape[1])
    solved, log_det = banded.colour(
        band, evidence.pull().ravel(), _coordinates(name, band.shape[:1])
    )
    effects = solved.reshape(prior.event_shape)
    return _record(name, effects, prior.log_prob(effects) - log_det)


def by_weight(
    name: str, scales: Array, curvature: Array, anchor: Array, weighted: Array, so_far: Array
) -> Array:
    """For independent weights, with P = diag(scales)⁻² and b = anchor − so_far @ weighted.

    `curvature` is H's band. Working with weights / scales keeps this stable as a scale nears zero.
    """
    size, width = curvature.shape
    ahead = jnp.minimum(jnp.arange(size)[:, None] + jnp.arange(width), size - 1)
    band = jnp.eye(1, width) + scales[:, None] * curvature * scales[ahead]
    pull, z = scales * (anchor - so_far @ weighted), _coordinates(name, (size,))
    if width > 1:
        standard, log_det = banded.colour(band, pull, z)
    else:
        root = jnp.sqrt(band[:, 0])
        standard, log_det = (pull / root + z) / root, jnp.log(root).sum()
    log_density = dist.Normal().log_prob(standard).sum() - log_det
    return _record(name, scales * standard, log_density)


def _coordinates(name: str, shape: tuple[int, ...]) -> Array:
    return numpyro.sample(f"{name}.z", _flat(shape))


def _flat(shape: tuple[int, ...]) -> dist.Distribution:
    return dist.ImproperUniform(dist.constraints.real, (), shape)


def _record(name: str, effects: Array, log_density: Array) -> Array:
    numpyro.factor(f"{name}.density", log_density)
    return numpyro.deterministic(name, effects)


def _precision_band(prior: Markov, width: int) -> Array:
    """P is the sum over steps of GᵀG, where G takes the last p + 1 steps to an innovation."""
    steps, size = prior.event_shape
    order = prior.order
    oldest_first = prior.lags.reshape(size, order, size, steps)[:, ::-1].reshape(size, -1, steps)
    current = jnp.broadcast_to(batched.identity(size), (size, size, steps))
    innovate = batched.solve(prior.scale, jnp.concatenate([-oldest_first, current], axis=1))
    window = batched.product(batched.transpose(innovate), innovate)
    reach = len(window)
    # Skewing the rows puts window[j, j + d] at [j, d].
    skewed = jnp.pad(window, ((0, 1), (0, reach), (0, order))).reshape(-1, steps + order)
    skewed = skewed[: reach * (2 * reach + 1)].reshape(reach, 2 * reach + 1, -1)[:, :reach]
    band = sum(
        skewed[at * size : (at + 1) * size, :, order - at : order - at + steps]
        for at in range(order + 1)
    )
    return jnp.pad(
        jnp.moveaxis(band, -1, 0).reshape(steps * size, reach), ((0, 0), (0, width - reach))
    )


LevelProposal = Jumping
