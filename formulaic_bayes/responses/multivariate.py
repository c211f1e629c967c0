"""One of several Gaussian responses whose residuals are correlated."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array, random

from formulaic_bayes.families.distribution import Response
from formulaic_bayes.linalg import batched
from formulaic_bayes.responses.recorded import Wrapped


class Correlated(Wrapped):
    """The standardised residuals are Le, for a correlation's Cholesky factor L and independent e.

    The density is given those `earlier` responses that the row has, so the densities of a row's
    responses multiply to their joint one. `patterns`, responses by patterns, marks which are there,
    and `pattern` is each row's. Means and draws are given no outcome, and the responses' draws
    from one key are a draw of them all together.
    """

    def __init__(
        self,
        own: Response,
        earlier: Sequence[tuple[Response, Array]],
        factor: Array,
        patterns: Array,
        pattern: Array,
    ) -> None:
        super().__init__(own)
        self.earlier = earlier
        self.factor = factor[: len(earlier) + 1, : len(earlier) + 1]
        self.present = jnp.asarray(patterns)[: len(earlier) + 1].at[-1].set(1)
        self.pattern = pattern if patterns.shape[1] > 1 else slice(None)

    def log_prob(self, value: Array) -> Array:
        """With the absent responses made uncorrelated, the last row of L⁻¹ gives the innovation."""
        pairs: list[tuple[Response | Wrapped, Array]] = [*self.earlier, (self, value)]
        identity = batched.identity(len(self.factor))
        residuals = jnp.stack([(y - each.mean) / each.part("sigma") for each, y in pairs])
        both = self.present[:, None] * self.present
        correlation = (
            both * batched.product(self.factor, batched.transpose(self.factor))
            + (1 - both) * identity
        )
        last = jnp.broadcast_to(identity[-1], self.present.shape)
        loadings = batched.solve_transposed(batched.cholesky(correlation), last)
        innovation = (loadings[:, self.pattern] * residuals).sum(axis=0)
        log_scale = jnp.log(self.part("sigma")) - jnp.log(loadings[-1])[self.pattern]
        return dist.Normal().log_prob(innovation) - log_scale

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        residual = sum(
            loading * random.normal(random.fold_in(key, at), sample_shape + self.batch_shape)
            for at, loading in enumerate(self.factor[-1])
        )
        return self.mean + self.part("sigma") * residual
