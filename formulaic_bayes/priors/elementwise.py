"""The prior of an array whose elements may each have their own distribution and bounds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array, lax, random
from numpyro.distributions import constraints, transforms

MOST_TRIES = 10_000


def between(lower: Any, upper: Any) -> constraints.Constraint:
    if lower is None:
        return constraints.real if upper is None else constraints.less_than(upper)
    return constraints.greater_than(lower) if upper is None else constraints.interval(lower, upper)


def symmetric_beta(shape: Array) -> dist.Distribution:
    """Beta(shape, shape), stretched over (−1, 1)."""
    stretch = transforms.AffineTransform(-1.0, 2.0, domain=constraints.unit_interval)
    return dist.TransformedDistribution(dist.Beta(shape, shape), stretch)


class Piece(NamedTuple):
    """A distribution, cut to bounds, for the elements `at` (by default all). None is flat."""

    distribution: dist.Distribution | None
    at: Sequence[int] | None = None
    lower: Array | None = None
    upper: Array | None = None

    def draw(self, key: Array, size: int) -> Array:
        """By rejection; NaN where the prior is flat or has almost no mass within the bounds."""
        unknown = jnp.full(size, jnp.nan)
        if (distribution := self.distribution) is None:
            return unknown

        def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
            tries, values = state
            proposed = distribution.sample(random.fold_in(key, tries))
            allowed = between(self.lower, self.upper)(proposed)
            return tries + 1, jnp.where(jnp.isnan(values) & allowed, proposed, values)

        def unfinished(state: tuple[Array, Array]) -> Array:
            return (state[0] < MOST_TRIES) & jnp.isnan(state[1]).any()

        return lax.while_loop(unfinished, attempt, (jnp.array(0), unknown))[1]


class Joined(dist.Distribution):
    """Independent pieces, up to a constant.

    Elements in no piece are fixed at their value in `near`. The sampler sees the others as x,
    where the value is constrain(unconstrain(near) + spread x), for a vector or a matrix `spread`.
    With `centre`, the first element's piece describes `value[0] + centre @ value[1:]`.
    """

    def __init__(self, *pieces: Piece, near: Array, spread: Array, centre: Array | None = None):
        self.size = math.prod(jnp.shape(near))
        self.pieces = [(piece, _selector(piece.at, self.size)) for piece in pieces]
        self.near, self.spread, self.centre = near, spread, centre
        super().__init__(event_shape=jnp.shape(near))

    @property
    def support(self) -> constraints.Constraint:
        return _Range(self)

    def log_prob(self, value: Array) -> Array:
        flat = self._centred(jnp.ravel(value), 1)
        priors = (
            (piece.distribution, at) for piece, at in self.pieces if piece.distribution is not None
        )
        return sum((prior.log_prob(flat[at]).sum() for prior, at in priors), jnp.zeros(()))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        if sample_shape:
            keys = random.split(key, math.prod(sample_shape))
            return lax.map(self.sample, keys).reshape(sample_shape + self.event_shape)
        return self.complete(key, jnp.full(self.event_shape, jnp.nan))

    def complete(self, key: Array, given: Array) -> Array:
        """The given values, with draws in place of NaN."""
        drawn, given = jnp.ravel(self.near), jnp.ravel(given)
        for (piece, at), piece_key in zip(
            self.pieces, random.split(key, len(self.pieces)), strict=True
        ):
            drawn = drawn.at[at].set(piece.draw(piece_key, len(drawn[at])))
        drawn = self._centred(jnp.where(jnp.isnan(given), drawn, given), -1)
        return jnp.where(jnp.isnan(given), drawn, given).reshape(self.event_shape)

    def _centred(self, flat: Array, sign: int) -> Array:
        if self.centre is None:
            return flat
        return jnp.concatenate([flat[:1] + sign * jnp.sum(self.centre * flat[1:]), flat[1:]])


class _Range(constraints.Constraint):
    def __init__(self, prior: Joined) -> None:
        self.prior = prior

    @property
    def event_dim(self) -> int:
        return len(self.prior.event_shape)

    def __call__(self, value: Array) -> Array:
        flat = jnp.ravel(value)
        inside = [
            between(piece.lower, piece.upper)(flat[at]).all() for piece, at in self.prior.pieces
        ]
        return jnp.stack(inside).all()

    def feasible_like(self, prototype: Array) -> Array:
        return self.prior.near

    def tree_flatten(self) -> Any:
        return (self.prior,), (("prior",), {})


class _Coordinates(transforms.Transform):
    """The map from the sampler's x to a `Joined` value. Its Jacobian leaves out a constant."""

    domain = constraints.real_vector

    def __init__(self, support: _Range) -> None:
        self.prior = prior = support.prior
        everything = np.arange(prior.size)
        owned = [everything[at] for _, at in prior.pieces]
        self.free = np.sort(np.concatenate(owned))
        self.order = np.concatenate([*owned, np.setdiff1d(everything, self.free)])
        self.maps = [
            (
                dist.biject_to(between(piece.lower, piece.upper)),
                at,
                _selector(self.free.searchsorted(own), 0),
            )
            for (piece, at), own in zip(prior.pieces, owned, strict=True)
        ]

    @property
    def codomain(self) -> constraints.Constraint:
        return self.prior.support

    def _unconstrained(self, x: Array) -> list[tuple[transforms.Transform, Array]]:
        spread, near = self.prior.spread, jnp.ravel(self.prior.near)
        moves = (spread * x).sum(axis=1) if spread.ndim == 2 else spread * x
        return [(each, each.inv(near[at]) + moves[among]) for each, at, among in self.maps]

    def __call__(self, x: Array) -> Array:
        fixed = jnp.ravel(self.prior.near)[_selector(self.order[len(self.free) :], 0)]
        values = jnp.concatenate([*(each(t) for each, t in self._unconstrained(x)), fixed])
        return values[_selector(np.argsort(self.order), 0)].reshape(self.prior.event_shape)

    def _inverse(self, value: Array) -> Array:
        spread, near, flat = self.prior.spread, jnp.ravel(self.prior.near), jnp.ravel(value)
        moves = jnp.concatenate(
            [each.inv(flat[at]) - each.inv(near[at]) for each, at, _ in self.maps]
        )
        moves = moves[np.argsort(self.order[: len(self.free)])]
        return jnp.linalg.solve(spread, moves) if spread.ndim == 2 else moves / spread

    def log_abs_det_jacobian(self, x: Array, y: Array, intermediates: Any = None) -> Array:
        pairs = self._unconstrained(x)
        return sum(
            (each.log_abs_det_jacobian(t, each(t)).sum() for each, t in pairs), jnp.zeros(())
        )

    def forward_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return self.prior.event_shape

    def inverse_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return (len(self.free),)

    def tree_flatten(self) -> Any:
        return (self.prior,), (("prior",), {})


dist.biject_to.register(_Range, _Coordinates)


def _selector(at: Sequence[int] | np.ndarray | None, size: int) -> slice | np.ndarray:
    """A slice where the elements are consecutive, which compiles to less than a gather."""
    indices = np.arange(size) if at is None else np.asarray(at, dtype=int)
    first = int(indices[0]) if len(indices) else 0
    consecutive = np.array_equal(indices, first + np.arange(len(indices)))
    return slice(first, first + len(indices)) if consecutive else indices
