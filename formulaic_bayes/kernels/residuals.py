"""One of several Gaussian responses whose residuals are correlated."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array, random

from formulaic_bayes.kernels import small
from formulaic_bayes.kernels.responses import Response


class Correlated(dist.Distribution):
    """The standardised residuals are Le, for a correlation's Cholesky factor L and independent e.

    The density is given the `earlier` responses' observed values, so the densities of all the
    responses multiply to the joint one. Means and draws are given no outcome, and the responses'
    draws from one key are a draw of them all together.
    """

    support = dist.constraints.real

    def __init__(
        self, own: Response, earlier: Sequence[tuple[Response, Array]], factor: Array
    ) -> None:
        self.own, self.earlier = own, earlier
        self.factor = factor[: len(earlier) + 1, : len(earlier) + 1]
        super().__init__(batch_shape=own.batch_shape)

    def log_prob(self, value: Array) -> Array:
        pairs = (*self.earlier, (self.own, value))
        residuals = jnp.stack([(y - each.mean) / each.part("sigma") for each, y in pairs])
        innovation = small.solve(self.factor, residuals)[-1]
        scale = self.factor[-1, -1] * self.own.part("sigma")
        return dist.Normal().log_prob(innovation) - jnp.log(scale)

    @property
    def mean(self) -> Array:
        return self.own.mean

    def part(self, name: str) -> Array:
        return self.own.part(name)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        residual = sum(
            loading * random.normal(random.fold_in(key, at), sample_shape + self.batch_shape)
            for at, loading in enumerate(self.factor[-1])
        )
        return self.mean + self.part("sigma") * residual
