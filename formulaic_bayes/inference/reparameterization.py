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
import numpyro
import numpyro.distributions as dist
from jax import Array

from formulaic_bayes.linalg.precision import Curvature
from formulaic_bayes.terms.groups.effects import Effects, Loading, to_rows


class LevelProposal(dist.ImproperUniform):
    """Coordinates that carry what `inference.metropolis_levels` needs to update each level."""

    def __init__(
        self, prior: Effects, curvature: Curvature, linear: Array, runs: tuple[str, Array]
    ) -> None:
        self.prior, self.curvature, self.linear, self.runs = prior, curvature, linear, runs
        super().__init__(dist.constraints.real, (), prior.event_shape[::-1])


def conditional(
    name: str,
    prior: Effects,
    curvature: Curvature,
    linear: Array,
    runs: tuple[str, Array] | None = None,
) -> Array:
    """H is the `curvature` and b is `linear`. `runs` names a likelihood, and each run's level."""
    flat = LevelProposal(prior, curvature, linear, runs) if runs else _flat(prior)
    z = numpyro.sample(f"{name}.z", flat)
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
