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


class HalfStudentT(dist.FoldedDistribution):
    """Folded at its centre, so its density needs one evaluation and not two."""

    def __init__(self, df: Array, scale: Array) -> None:
        super().__init__(dist.StudentT(df, 0.0, scale))

    def log_prob(self, value: Array) -> Array:
        return self.base_dist.log_prob(value) + math.log(2)


class Piece(NamedTuple):
    """A distribution, cut to bounds, for the elements `at` (by default all). None is flat."""

    distribution: dist.Distribution | None
    at: Sequence[int] | None = None
    lower: Array | None = None
    upper: Array | None = None

    @property
    def support(self) -> constraints.Constraint:
        return between(self.lower, self.upper)

    def draw(self, key: Array, size: int) -> Array:
        """By rejection; NaN where the prior is flat or has almost no mass within the bounds."""
        unknown = jnp.full(size, jnp.nan)
        if (distribution := self.distribution) is None:
            return unknown

        def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
            tries, values = state
            proposed = distribution.sample(random.fold_in(key, tries))
            allowed = self.support(proposed)
            return tries + 1, jnp.where(jnp.isnan(values) & allowed, proposed, values)

        def unfinished(state: tuple[Array, Array]) -> Array:
            return (state[0] < MOST_TRIES) & jnp.isnan(state[1]).any()

        return lax.while_loop(unfinished, attempt, (jnp.array(0), unknown))[1]


class Mapped(dist.Distribution):
    """A prior that maps its own `free` elements, in an unconstrained vector, onto its values."""

    def complete(self, key: Array, given: Array) -> Array:
        """The given values, with draws in place of NaN."""
        raise NotImplementedError

    @property
    def support(self) -> constraints.Constraint:
        return Support(self)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        if sample_shape:
            keys = random.split(key, math.prod(sample_shape))
            return lax.map(self.sample, keys).reshape(sample_shape + self.event_shape)
        return self.complete(key, jnp.full(self.event_shape, jnp.nan))


class Joined(Mapped):
    """Independent pieces, up to a constant.

    Elements in no piece have their value in `fixed`.
    With `centre`, the first element's piece describes `value[0] + centre @ value[1:]`.
    """

    def __init__(self, *pieces: Piece, fixed: Array, centre: Array | None = None):
        self.size = math.prod(jnp.shape(fixed))
        self.pieces = [(piece, _selector(piece.at, self.size)) for piece in pieces]
        self.owned = [np.arange(self.size)[at] for _, at in self.pieces]
        self.free = np.sort(np.concatenate(self.owned))
        self.fixed, self.centre = fixed, centre
        super().__init__(event_shape=jnp.shape(fixed))

    def allows(self, value: Array) -> Array:
        flat = jnp.ravel(value)
        return jnp.stack([piece.support(flat[at]).all() for piece, at in self.pieces]).all()

    def constrain(self, x: Array) -> tuple[Array, Array]:
        """The value whose free elements are x, unconstrained, and the log Jacobian."""
        values, log_jacobian = [], jnp.zeros(())
        for (piece, _), own in zip(self.pieces, self.owned, strict=True):
            onto, u = dist.biject_to(piece.support), x[_selector(self.free.searchsorted(own), 0)]
            values.append(onto(u))
            log_jacobian += onto.log_abs_det_jacobian(u, values[-1]).sum()
        others = np.setdiff1d(np.arange(self.size), self.free)
        joined = jnp.concatenate([*values, jnp.ravel(self.fixed)[_selector(others, 0)]])
        order = np.argsort(np.concatenate([*self.owned, others]))
        return joined[_selector(order, 0)].reshape(self.event_shape), log_jacobian

    def unconstrain(self, value: Array) -> Array:
        flat = jnp.ravel(value)
        x = [dist.biject_to(piece.support).inv(flat[at]) for piece, at in self.pieces]
        return jnp.concatenate(x)[np.argsort(np.concatenate(self.owned))]

    def log_prob(self, value: Array) -> Array:
        flat = self._centred(jnp.ravel(value), 1)
        priors = (
            (piece.distribution, at) for piece, at in self.pieces if piece.distribution is not None
        )
        return sum((prior.log_prob(flat[at]).sum() for prior, at in priors), jnp.zeros(()))

    def complete(self, key: Array, given: Array) -> Array:
        drawn, given = jnp.ravel(self.fixed), jnp.ravel(given)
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


class Support(constraints.Constraint):
    def __init__(self, prior: Any) -> None:
        self.prior = prior

    @property
    def event_dim(self) -> int:
        return len(self.prior.event_shape)

    def __call__(self, value: Array) -> Array:
        return self.prior.allows(value)

    def feasible_like(self, prototype: Array) -> Array:
        return self.prior.constrain(jnp.zeros(len(self.prior.free)))[0]

    def tree_flatten(self) -> Any:
        return (self.prior,), (("prior",), {})


@dist.biject_to.register(Support)
class _OntoSupport(transforms.Transform):
    domain = constraints.real_vector

    def __init__(self, support: Support) -> None:
        self.prior = support.prior

    @property
    def codomain(self) -> constraints.Constraint:
        return self.prior.support

    def __call__(self, x: Array) -> Array:
        return self.prior.constrain(x)[0]

    def _inverse(self, value: Array) -> Array:
        return self.prior.unconstrain(value)

    def log_abs_det_jacobian(self, x: Array, y: Array, intermediates: Any = None) -> Array:
        return self.prior.constrain(x)[1]

    def forward_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return self.prior.event_shape

    def inverse_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return (len(self.prior.free),)

    def tree_flatten(self) -> Any:
        return (self.prior,), (("prior",), {})


def _selector(at: Sequence[int] | np.ndarray | None, size: int) -> slice | np.ndarray:
    """A slice where the elements are consecutive, which compiles to less than a gather."""
    indices = np.arange(size) if at is None else np.asarray(at, dtype=int)
    first = int(indices[0]) if len(indices) else 0
    consecutive = np.array_equal(indices, first + np.arange(len(indices)))
    return slice(first, first + len(indices)) if consecutive else indices
