"""Banks of items: how an answer depends on the trait t.

A bank's arrays have its columns on their last axis. An answer is the data's own number, and NaN,
which has log density 0, where there is none.
"""

from __future__ import annotations

import math
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array, nn, random
from jax.scipy.special import log_ndtr, ndtr

# An intercept that no trait overcomes, and whose gradient stays finite.
_NEVER = 1e4
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Softmax(NamedTuple):
    """P(y = values[k]) ∝ exp(slopes[k] t + intercepts[k]). NaN values pad the shorter items."""

    values: Array
    slopes: Array
    intercepts: Array

    def log_density(self, y: Array, t: Array) -> Array:
        logits = [a * t + d for a, d in zip(self.slopes, self.intercepts, strict=True)]
        top = jax.lax.stop_gradient(reduce(jnp.maximum, logits))
        log_total = top + jnp.log(sum(jnp.exp(each - top) for each in logits))
        chosen = _pick(y, self.values, self.slopes) * t + _pick(y, self.values, self.intercepts)
        return jnp.where(jnp.isnan(y), 0, chosen - log_total)


class Graded(NamedTuple):
    """logit P(y ≥ values[k]) = slope × t − cuts[k], with cuts of ∓∞ at the two ends.

    σ(u) − σ(l) = σ(u) σ(−l) (1 − exp(l − u)), in which the last factor is free of t.
    """

    values: Array
    slope: Array
    cuts: Array

    def log_density(self, y: Array, t: Array) -> Array:
        below, above = self.cuts[:-1], self.cuts[1:]
        widths = jnp.where(jnp.isnan(self.values), 1, above - below)
        z = self.slope * t
        too_low = jnp.exp(jnp.minimum(_pick(y, self.values, below) - z, 300))
        too_high = jnp.exp(jnp.minimum(z - _pick(y, self.values, above), 300))
        of_width = _pick(y, self.values, jnp.log(-jnp.expm1(-widths)))
        return jnp.where(jnp.isnan(y), 0, of_width - jnp.log((1 + too_low) * (1 + too_high)))


class Guessing(NamedTuple):
    """P(y = values[1]) = guess + (1 − guess) σ(slope × t − cut)."""

    values: Array
    slope: Array
    cut: Array
    guess: Array

    def log_density(self, y: Array, t: Array) -> Array:
        z = self.slope * t - self.cut
        wrong = jnp.log1p(-self.guess) + nn.log_sigmoid(-z)
        right = jnp.log(self.guess + (1 - self.guess) * nn.sigmoid(z))
        return jnp.where(jnp.isnan(y), 0, jnp.where(y == self.values[1], right, wrong))


class Continuous(NamedTuple):
    """y ~ normal(direction × (slope × t − cut), sigma), censored at any `floor` and `ceiling`."""

    direction: Array
    slope: Array
    cut: Array
    sigma: Array
    floor: Array | None = None
    ceiling: Array | None = None

    def centre(self, t: Array) -> Array:
        return self.direction * (self.slope * t - self.cut)

    def log_density(self, y: Array, t: Array) -> Array:
        is_gap = jnp.isnan(y)
        z = (jnp.where(is_gap, 0, y) - self.centre(t)) * (1 / self.sigma)
        density = -0.5 * z**2 - (jnp.log(self.sigma) + _LOG_ROOT_TWO_PI)
        for sign, bound in ((1, self.floor), (-1, self.ceiling)):
            if bound is not None:
                beyond = log_ndtr(sign * (bound - self.centre(t)) / self.sigma)
                density = jnp.where(y == bound, beyond, density)
        return jnp.where(is_gap, 0, density)

    def ends(self, t: Array) -> tuple[Array, Array]:
        """The floor and the ceiling, in sds from the centre; 30 is as good as none."""
        low, high = (
            jnp.full(jnp.shape(self.centre(t)), far)
            if bound is None
            else (bound - self.centre(t)) / self.sigma
            for far, bound in ((-30.0, self.floor), (30.0, self.ceiling))
        )
        return low, high


type Bank = Softmax | Graded | Guessing | Continuous


def adjacent(values: Array, slope: Array, cuts: Array) -> Softmax:
    """log P(k)/P(k − 1) = slope × t − cuts[k − 1]."""
    intercepts = -jnp.cumsum(jnp.pad(cuts, ((1, 0), (0, 0))), axis=0)
    return nominal(values, jnp.arange(1.0, len(values))[:, None] * slope, intercepts[1:])


def nominal(values: Array, slopes: Array, intercepts: Array) -> Softmax:
    """From the slopes and intercepts of every category but the first."""
    slopes, intercepts = (jnp.pad(each, ((1, 0), (0, 0))) for each in (slopes, intercepts))
    return Softmax(values, slopes, jnp.where(jnp.isnan(values), -_NEVER, intercepts))


def graded(values: Array, slope: Array, cuts: Array) -> Graded:
    inner = jnp.where(jnp.isnan(values[1:]), _NEVER, cuts)
    return Graded(
        values, slope, jnp.pad(inner, ((1, 1), (0, 0)), constant_values=(-_NEVER, _NEVER))
    )


def accumulate(first: Array, gaps: Array, column: Array) -> Array:
    """Increasing cuts, from each column's first and the gaps; `column` gives each cut's."""
    climbed, before = jnp.cumsum(jnp.pad(gaps, (1, 0))), jnp.arange(len(column)) - column
    return first[column] + climbed[before] - climbed[before[jnp.searchsorted(column, column)]]


def at(values: Array, places: Array) -> Array:
    return values[places]


def closing(steps: Array) -> Array:
    """The last of some steps that sum to zero."""
    return -steps.sum(keepdims=True)


def columns(bank: Bank, which: Array) -> Bank:
    return jax.tree.map(lambda each: each[..., which], bank)


def every_column(bank: Bank) -> Bank:
    """The bank with a last axis, along which t may run."""
    return jax.tree.map(lambda each: each[..., None], bank)


def chances(bank: Softmax | Graded | Guessing, t: Array) -> Array:
    """Each category's probability, on a new first axis."""
    return jnp.where(jnp.isnan(bank.values), 0, jnp.exp(bank.log_density(bank.values, t)))


def curves(bank: Bank, t: Array) -> Array:
    """The categories' chances, or a continuous item's mean alone."""
    return moments(bank, t)[0][None] if isinstance(bank, Continuous) else chances(bank, t)


def moments(bank: Bank, t: Array) -> tuple[Array, Array]:
    """The answer's mean and variance."""
    if not isinstance(bank, Continuous):
        shares, values = chances(bank, t), jnp.nan_to_num(bank.values)
        mean = (shares * values).sum(axis=0)
        return mean, (shares * (values - mean) ** 2).sum(axis=0)
    low, high = bank.ends(t)
    below, above = ndtr(low), ndtr(-high)
    first = low * below + high * above + _phi(low) - _phi(high)
    second = low**2 * below + high**2 * above + _inner_square(low, high)
    return bank.centre(t) + bank.sigma * first, bank.sigma**2 * (second - first**2)


def information(bank: Bank, t: Array) -> Array:
    """Fisher's: the mean square of d log p(y | t)/dt."""
    if not isinstance(bank, Continuous):
        _, scores = jax.jvp(lambda x: bank.log_density(bank.values, x), (t,), (jnp.ones_like(t),))
        return (chances(bank, t) * scores**2).sum(axis=0)
    low, high = bank.ends(t)
    censored = sum(jnp.exp(-(z**2) - 2 * _LOG_ROOT_TWO_PI - log_ndtr(z)) for z in (low, -high))
    return (bank.slope / bank.sigma) ** 2 * (_inner_square(low, high) + censored)


def draw(key: Array, bank: Bank, t: Array) -> Array:
    if isinstance(bank, Continuous):
        centre = bank.centre(t)
        noise = bank.sigma * random.normal(key, centre.shape)
        return jnp.clip(centre + noise, bank.floor, bank.ceiling)
    reached = jnp.cumsum(chances(bank, t), axis=0)
    place = (reached < random.uniform(key, reached.shape[1:]) * reached[-1]).sum(axis=0)
    return jnp.take_along_axis(bank.values, place[None], 0)[0]


class Item(dist.Distribution):
    """One item's answers, given each row's trait."""

    support = dist.constraints.real

    def __init__(self, bank: Bank, column: Array, trait: Array) -> None:
        self.bank, self.trait = columns(bank, column), trait
        super().__init__(batch_shape=column.shape)

    def log_prob(self, value: Array) -> Array:
        return self.bank.log_density(value, self.trait)

    @property
    def mean(self) -> Array:
        return moments(self.bank, self.trait)[0]

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        keys = random.split(key, math.prod(sample_shape))
        drawn = jax.vmap(lambda each: draw(each, self.bank, self.trait))(keys)
        return drawn.reshape(sample_shape + self.batch_shape)


class Answers(dist.Distribution):
    """A whole bank's answers, columns by rows, given each row's trait."""

    support = dist.constraints.real

    def __init__(self, bank: Bank, trait: Array) -> None:
        self.bank, self.trait = bank, trait
        super().__init__(batch_shape=trait.shape)

    def log_prob(self, value: Array) -> Array:
        return every_column(self.bank).log_density(value, self.trait).sum(axis=0)


def _pick(y: Array, values: Array, options: Array) -> Array:
    """The option, along the first axis, whose value is y; for no answer, the first."""
    shape = (len(values), *[1] * (y.ndim - values.ndim + 1), *values.shape[1:])
    place = jnp.argmax(y == values.reshape(shape), axis=0)
    return jnp.take_along_axis(options.reshape(shape), place[None], 0, "promise_in_bounds")[0]


def _phi(z: Array) -> Array:
    return jnp.exp(-0.5 * z**2 - _LOG_ROOT_TWO_PI)


def _inner_square(low: Array, high: Array) -> Array:
    """∫ z² φ(z) dz from low to high."""
    return ndtr(high) - ndtr(low) + low * _phi(low) - high * _phi(high)
