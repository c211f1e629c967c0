"""Log probabilities of tails and intervals, which keep their precision however small they are.

JAX's incomplete gamma and beta functions underflow, and lack some derivatives. Here the smaller
tail is a sum over fixed nodes, so it has every derivative and needs no loop.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from formulaic_bayes.families.links import Array, Linked, log1mexp
from formulaic_bayes.lazy import jax, jnp, lax, nn, special

# The trapezoidal rule after u = exp(t − exp(−t)), which suits integrands that decay exponentially.
_STEP = 1 / 6
_GRID = _STEP * np.arange(-20, 24)
_NODES = np.exp(_GRID - np.exp(-_GRID))
_WEIGHTS = _STEP * _NODES * (1 + np.exp(-_GRID))


class Tails(NamedTuple):
    """log P(Y ≤ y) and log P(Y > y)."""

    below: Array
    above: Array

    @classmethod
    def of(cls, below: Linked) -> Tails:
        return cls(below.log, below.log_complement)

    @classmethod
    def from_one(cls, tail: Array, is_below: Array) -> Tails:
        tail = jnp.minimum(tail, -np.finfo(float).eps)
        both = cls(tail, log1mexp(tail))
        return both.where(is_below, both.swapped)

    @property
    def swapped(self) -> Tails:
        return Tails(self.above, self.below)

    def where(self, condition: Array, otherwise: Tails) -> Tails:
        return Tails(*(jnp.where(condition, a, b) for a, b in zip(self, otherwise, strict=True)))


NOTHING, EVERYTHING = Tails(-math.inf, 0.0), Tails(0.0, -math.inf)


def log_between(start: Tails, end: Tails) -> Array:
    """log P(start < Y ≤ end), as a difference within whichever tail is the smaller."""
    is_low = end.below < start.above
    return log_difference(
        jnp.where(is_low, end.below, start.above), jnp.where(is_low, start.below, end.above)
    )


def log_difference(larger: Array, smaller: Array) -> Array:
    """log(exp(larger) − exp(smaller)); −∞, with a finite gradient, where nothing is left."""
    is_left = smaller < larger
    return jnp.where(is_left, larger + log1mexp(jnp.where(is_left, smaller - larger, -1)), -jnp.inf)


def log_decaying_integral(log_ratio: Callable[[Array], Array], rate: Array) -> Array:
    """log ∫ exp(log_ratio(u)) du over u > 0, for a concave function that is 0 at 0.

    The integrand should have fallen by a factor of about e at u = 1/rate.
    """
    scale = lax.stop_gradient(1 / rate)
    shape = (-1, *[1] * jnp.ndim(scale))
    # The cap acts only on the rounding error of huge arguments.
    heights = jnp.exp(jnp.minimum(log_ratio(scale * _NODES.reshape(shape)), 5))
    return jnp.log(scale * jnp.sum(_WEIGHTS.reshape(shape) * heights, axis=0))


def gamma_tails(shape: Array, log_x: Array) -> Tails:
    """Of gamma(shape, 1) at x, by integrating the density of log x away from its bulk."""
    x = jnp.exp(log_x)
    is_below = x < shape + 1
    away, rate = jnp.where(is_below, -1.0, 1.0), jnp.abs(x - shape) + jnp.sqrt(x)
    rest = log_decaying_integral(
        lambda u: shape * away * u - x * jnp.expm1(away * u),
        jnp.where(is_below, jnp.minimum(rate, shape), rate),
    )
    return Tails.from_one(shape * log_x - x - special.gammaln(shape) + rest, is_below)


def beta_tails(a: Array, b: Array, log_odds: Array) -> Tails:
    """Of beta(a, b) at x, by integrating the density of logit x away from its bulk."""
    is_below = log_odds < jnp.log((a + 1) / (b + 1))
    normaliser = log_beta(a, b)
    a, b = jnp.where(is_below, a, b), jnp.where(is_below, b, a)
    log_odds = jnp.where(is_below, log_odds, -log_odds)
    x, rest_of_x = nn.sigmoid(log_odds), nn.sigmoid(-log_odds)
    rate = jnp.abs(a * rest_of_x - b * x) + jnp.sqrt((a + b) * x * rest_of_x)
    rest = log_decaying_integral(
        lambda u: -a * u - (a + b) * jnp.log1p(x * jnp.expm1(-u)), jnp.minimum(rate, a)
    )
    height = a * nn.log_sigmoid(log_odds) + b * nn.log_sigmoid(-log_odds) - normaliser
    return Tails.from_one(height + rest, is_below)


def log_beta(a: Array, b: Array) -> Array:
    return special.gammaln(a) + special.gammaln(b) - special.gammaln(a + b)


def differentiated_forwards(function: Callable[..., Array], *arguments: Array) -> Array:
    """An elementwise function that holds a loop of unknown length, which has no reverse mode.

    The result is differentiable in the first two arguments, and may have leading axes of its own.
    """
    wrapped = jax.custom_jvp(function)

    @wrapped.defjvp
    def _(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
        first, second, *rest = primals
        ones = (jnp.ones_like(first),)
        value, by_first = jax.jvp(lambda x: function(x, second, *rest), (first,), ones)
        _, by_second = jax.jvp(lambda x: function(first, x, *rest), (second,), ones)
        return value, by_first * tangents[0] + by_second * tangents[1]

    return wrapped(*jnp.broadcast_arrays(*(jnp.asarray(each, float) for each in arguments)))
