"""Blocks drawn through coordinates in which their conditional posterior is nearly standard normal.

Given the other unknowns, a block u has prior precision P, and the log likelihood is roughly
bᵀu − uᵀHu/2. With RRᵀ = P + H, the sampler moves z, where

    u = R⁻ᵀ(R⁻¹b + z),

and the density gains the Jacobian −log det R. That is an exact change of variables for any H and
b: the approximation only decides how easy z is to sample. H = 0 gives the non-centred form, and a
large H the centred one, level by level.
"""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from formulaic_bayes.linalg.precision import Curvature
from formulaic_bayes.terms.groups.effects import Effects, Loading, to_rows


class Centred(dist.ImproperUniform):
    """Effects plus their `mean`, terms by levels, with what `inference.blocks` needs of them."""

    def __init__(self, prior: Effects, mean: Array, levels: Sequence[tuple[str, Array]]) -> None:
        self.prior, self.centre, self.levels = prior, mean, levels
        super().__init__(dist.constraints.real, (), mean.shape)


def centred(
    name: str, prior: Effects, means: Sequence[Array | None], levels: Sequence[tuple[str, Array]]
) -> Array:
    mean = jnp.stack([jnp.zeros(prior.event_shape[0]) if x is None else x for x in means])
    effects = (numpyro.sample(f"{name}.z", Centred(prior, mean, levels)) - mean).T
    return _record(name, effects, prior.log_prob(effects))


def conditional(name: str, prior: Effects, curvature: Curvature, linear: Array) -> Array:
    """H is the `curvature` and b is `linear`."""
    z = numpyro.sample(f"{name}.z", _flat(prior))
    return _record(name, *prior.conditional_draw(curvature, linear, z))


def noncentred(name: str, prior: Effects) -> Array:
    """The sampler moves the innovations."""
    z = numpyro.sample(f"{name}.z", _flat(prior))
    return _record(name, prior.from_innovations(z), prior.innovation_log_prob(z))


def linear_term(
    anchor: Array, weights: Array, before: Sequence[Array], loadings: Sequence[Sequence[Loading]]
) -> Array:
    """b = anchor − ZᵀWη, for the predictors η as they stand `before` the block.

    W is `weights`, predictors by predictors by rows, and Z is given by each predictor's `loadings`.
    """

    def to_predictors(effects: Array) -> list[Array | int]:
        return [sum(to_rows(effects, loading) for loading in each) for each in loadings]

    weighted = [sum(w * eta for w, eta in zip(row, before, strict=True)) for row in weights]
    return anchor - jax.linear_transpose(to_predictors, anchor)(weighted)[0]


def _flat(prior: Effects) -> dist.Distribution:
    return dist.ImproperUniform(dist.constraints.real, (), prior.event_shape[::-1])


def _record(name: str, effects: Array, log_density: Array) -> Array:
    numpyro.factor(f"{name}.density", log_density)
    return numpyro.deterministic(name, effects)
