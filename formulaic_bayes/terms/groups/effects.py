"""Distributions of group effects, levels by terms, and their way to the rows."""

from __future__ import annotations

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array, lax, random
from jax.scipy.special import gammaln

from formulaic_bayes.linalg import banded, batched
from formulaic_bayes.linalg.precision import Banded, Curvature
from formulaic_bayes.terms.groups.markov import Steps


class Effects(dist.Distribution):
    """A linear map of independent innovations: standard normal, or Student-t with `df`.

    Innovations and `scale` have the levels on their last axis.
    """

    support = dist.constraints.real_matrix

    def __init__(self, scale: Array, shape: tuple[int, ...], df: Array | None = None) -> None:
        self.scale, self.df = scale, df
        super().__init__(event_shape=shape)

    def from_innovations(self, innovations: Array) -> Array:
        raise NotImplementedError

    def innovations(self, effects: Array) -> Array:
        raise NotImplementedError

    def conditional_draw(self, curvature: Curvature, b: Array, z: Array) -> tuple[Array, Array]:
        """The effects u = R⁻ᵀ(R⁻¹b + z), where RRᵀ = P + H, and the prior's log density of z."""
        x, log_det = curvature.draw(self.scale, b.T, z)
        return self.from_innovations(x), self.innovation_log_prob(x) - log_det

    def innovation_log_prob(self, innovations: Array) -> Array:
        return self.innovation_log_probs(innovations).sum()

    def innovation_log_probs(self, innovations: Array) -> Array:
        """One for each level."""
        size, squares = len(innovations), (innovations**2).sum(axis=0)
        if (df := self.df) is None:
            return -0.5 * squares - 0.5 * size * math.log(2 * math.pi)
        constant = gammaln((df + size) / 2) - gammaln(df / 2) - 0.5 * size * jnp.log(df * math.pi)
        return constant - 0.5 * (df + size) * jnp.log1p(squares / df)

    def log_prob(self, value: Array) -> Array:
        log_scale = jnp.log(batched.diagonal(self.scale)).sum(axis=0).mean() * self.event_shape[0]
        return self.innovation_log_prob(self.innovations(value)) - log_scale

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        keys = random.split(key, math.prod(sample_shape))
        draws = jax.vmap(lambda each: self.from_innovations(self.fresh_innovations(each)))(keys)
        return draws.reshape(sample_shape + self.event_shape)

    def complete(self, key: Array, given: Array) -> Array:
        """The given effects, with draws in place of NaN that follow on from them."""
        unknown = jnp.isnan(given)
        implied = self.innovations(jnp.where(unknown, 0, given))
        drawn = self.from_innovations(jnp.where(unknown.T, self.fresh_innovations(key), implied))
        return jnp.where(unknown, drawn, given)

    def fresh_innovations(self, key: Array) -> Array:
        normal_key, scale_key = random.split(key)
        draws = random.normal(normal_key, self.event_shape).T
        if self.df is None:
            return draws
        return draws / jnp.sqrt(
            random.chisquare(scale_key, self.df, self.event_shape[:1]) / self.df
        )


class Independent(Effects):
    """Each level's effects are its process's `scale` times an innovation."""

    def __init__(self, scale: Array, process: Array, df: Array | None = None) -> None:
        by_level = scale if scale.shape[-1] == 1 else scale[..., process]
        super().__init__(by_level, (len(process), len(scale)), df)

    def from_innovations(self, innovations: Array) -> Array:
        return batched.times(self.scale, innovations).T

    def innovations(self, effects: Array) -> Array:
        return batched.solve(self.scale, effects.T)


class Weights(Effects):
    """A basis's weights, as one level with a term for each: independent normals with these sds."""

    support = dist.constraints.real_vector

    def __init__(self, sds: Array) -> None:
        super().__init__(sds, sds.shape)

    def from_innovations(self, innovations: Array) -> Array:
        return self.scale * innovations

    def innovations(self, effects: Array) -> Array:
        return effects / self.scale

    def log_prob(self, value: Array) -> Array:
        return self.innovation_log_prob(value / self.scale) - jnp.log(self.scale).sum()


class Markov(Effects):
    """Each step's effects are a linear function of the p before them, plus a scaled innovation."""

    def __init__(self, steps: Steps, df: Array | None = None) -> None:
        self.lags = steps.lags
        self.order = steps.lags.shape[1] // len(steps.lags)
        super().__init__(steps.scale, (steps.scale.shape[-1], len(steps.scale)), df)

    def from_innovations(self, innovations: Array) -> Array:
        def step(recent: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            lags, shock = inputs
            current = batched.times(lags, recent) + shock
            return jnp.concatenate([current, recent[: -len(current)]]), current

        inputs = (jnp.moveaxis(self.lags, -1, 0), batched.times(self.scale, innovations).T)
        return lax.scan(step, jnp.zeros(self.lags.shape[1]), inputs)[1]

    def innovations(self, effects: Array) -> Array:
        padded = jnp.pad(effects.T, ((0, 0), (self.order, 0)))
        recent = [padded[:, self.order - lag : -lag] for lag in range(1, self.order + 1)]
        return batched.solve(
            self.scale, effects.T - batched.times(self.lags, jnp.concatenate(recent))
        )

    def conditional_draw(self, curvature: Curvature, b: Array, z: Array) -> tuple[Array, Array]:
        """P is banded where the map from innovations is not, so this draws u directly."""
        assert isinstance(curvature, Banded)
        band = curvature.band + self._precision_band(curvature.band.shape[1])
        flat, log_det = banded.draw(band, b.ravel(), z.ravel())
        effects = flat.reshape(self.event_shape)
        return effects, self.log_prob(effects) - log_det

    def _precision_band(self, width: int) -> Array:
        """P is the sum over steps of GᵀG, where G takes the last p + 1 steps to an innovation."""
        steps, size = self.event_shape
        order = self.order
        oldest_first = self.lags.reshape(size, order, size, steps)[:, ::-1].reshape(size, -1, steps)
        current = jnp.broadcast_to(batched.identity(size), (size, size, steps))
        innovate = batched.solve(self.scale, jnp.concatenate([-oldest_first, current], axis=1))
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


class Loading(NamedTuple):
    """How some of a block's terms reach the rows.

    `levels` gives each row's level, or with `weights` its several levels. The terms from `first`
    on are multiplied by `columns`; without those, one term is added as it is.
    """

    levels: Array
    weights: Array | None = None
    columns: Array | None = None
    first: int = 0


def to_rows(effects: Array, loading: Loading) -> Array:
    index, weights, columns, first = loading

    def of_term(at: int) -> Array:
        values = (
            effects[:, first + at]
            .at[index]
            .get(mode="promise_in_bounds", wrap_negative_indices=False)
        )
        return values if weights is None else (values * weights).sum(axis=1)

    if columns is None:
        return of_term(0)
    head, *rest = (of_term(at) * columns[:, at] for at in range(columns.shape[1]))
    return sum(rest, head)
