"""Draws from, and the mean of, any family that is cut to an interval."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from formulaic_bayes.families.links import Array, Linked
from formulaic_bayes.families.tails import Tails, log_between
from formulaic_bayes.lazy import jnp, lax, random

_TINY, _MAGNITUDE_BITS = np.finfo(float).tiny, np.iinfo(np.int64).max
_SUMMED_EACH_SIDE = 100

# The trapezoidal rule after r = exp(π/2 sinh t), which copes with heavy tails and with poles.
_STEP = 1 / 16
_GRID = _STEP * np.arange(-52, 72)
_NODES = np.exp(np.pi / 2 * np.sinh(_GRID))
_WEIGHTS = _STEP * _NODES * np.pi / 2 * np.cosh(_GRID)


class Truncated:
    """A family given start < y ≤ end, for whole `start` and `end` if it is discrete."""

    def __init__(
        self, family: Any, parameters: Mapping[str, Linked], start: Array, end: Array
    ) -> None:
        self.family, self.parameters, self.start, self.end = family, parameters, start, end
        self.at_start, self.at_end = self._tails(start), self._tails(end)
        self.log_mass = log_between(self.at_start, self.at_end)

    def _tails(self, y: Array) -> Tails:
        return self.family.tails(jnp.asarray(y, float), **self.parameters)

    def _density(self, y: Array) -> Array:
        density = jnp.exp(self.family.log_density(y, **self.parameters) - self.log_mass)
        return jnp.where(jnp.isfinite(density), density, 0)

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self.quantile(random.uniform(key, shape, minval=_TINY))

    def quantile(self, share: Array, tolerance: float = 1e-10) -> Array:
        """The least y with that share at or below it, by bisecting the floats themselves.

        The search may stop at a y whose share is within the tolerance.
        """
        below = jnp.logaddexp(self.at_start.below, jnp.log(share) + self.log_mass)
        above = jnp.logaddexp(self.at_end.above, jnp.log1p(-share) + self.log_mass)
        discrete = self.family.support.discrete
        allowed = tolerance * jnp.exp(jnp.minimum(self.log_mass - jnp.minimum(below, above), 0))

        def halve(ranks: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = ranks
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            at = self._tails(y := _with_rank(middle))
            excess = jnp.where(below < above, at.below - below, above - at.above)
            # A tail can be NaN only where y is absurdly large or small.
            is_enough = jnp.where(jnp.isnan(excess), y > 1, excess >= 0)
            is_close = jnp.abs(excess) < allowed
            return (
                jnp.where(is_enough & ~is_close, low, middle),
                jnp.where(is_enough | is_close, middle, high),
            )

        def unfinished(ranks: tuple[Array, Array]) -> Array:
            low, high = ranks
            apart = (
                jnp.floor(_with_rank(high)) - jnp.floor(_with_rank(low)) > 1 if discrete else True
            )
            return jnp.any((low < high - 1) & apart)

        ends = [_rank(jnp.broadcast_to(each, below.shape)) for each in (self.start, self.end)]
        y = _with_rank(lax.while_loop(unfinished, halve, tuple(ends))[1])
        y = (
            jnp.floor(y)
            if discrete
            else jnp.minimum(y, np.nextafter(self.family.support.bounds[1], -np.inf))
        )
        return jnp.where(self.log_mass > -jnp.inf, jnp.where(jnp.abs(y) < _TINY, 0, y), jnp.nan)

    def mean(self) -> Array:
        """A rough median, plus the mean departure on each side of it.

        Counts near the median are summed. Any mass beyond them changes so slowly from count to
        count that it is integrated, as a density is.
        """
        median = self.quantile(0.5, tolerance=0.2)
        lower, upper = self.family.edges(**self.parameters)
        half = 0.5 * self.family.support.discrete
        first, last = jnp.maximum(self.start + 2 * half, lower), jnp.minimum(self.end, upper)
        gap, total = 0.0, median
        if self.family.support.discrete:
            gap, steps = _SUMMED_EACH_SIDE + half, np.arange(2.0 * _SUMMED_EACH_SIDE + 1)

            def term(step: Array) -> Array:
                y = median + step
                return jnp.where((first <= y) & (y <= last), step * self._density(y), 0)

            total += _summed(term, median, steps - _SUMMED_EACH_SIDE)
        scale = jnp.maximum(1 / self._density(median), gap)

        def side(away: int, extreme: Array, log_mass: Array) -> Array:
            begin = median + away * gap
            length = jnp.maximum(away * (extreme - begin) - half, 0)
            # Measuring from a nearby end takes the weight off any pole or spike there.
            origin = jnp.where(length < 50 * scale, extreme, begin)

            def term(node: Array, weight: Array) -> Array:
                squeeze = 1 / (1 + scale * node / length)
                y = begin + away * scale * node * squeeze
                return (y - origin) * self._density(y) * scale * weight * squeeze**2

            share = jnp.exp(log_mass - self.log_mass)
            return (origin - median) * share + _summed(term, median, _NODES, _WEIGHTS)

        total += side(-1, first, log_between(self.at_start, self._tails(median - gap)))
        return total + side(1, last, log_between(self._tails(median + gap), self.at_end))


def _summed(term: Callable[..., Array], like: Array, *columns: np.ndarray) -> Array:
    """One term at a time, so that memory does not grow with their number."""
    zeros = jnp.zeros_like(like)
    return lax.scan(lambda total, each: (total + term(*each), None), zeros, columns)[0]


def _rank(y: Array) -> Array:
    """An integer that orders floats as their values do."""
    bits = lax.bitcast_convert_type(jnp.asarray(y, float), jnp.int64)
    return jnp.where(bits < 0, -(bits & _MAGNITUDE_BITS), bits)


def _with_rank(rank: Array) -> Array:
    magnitude = lax.bitcast_convert_type(jnp.abs(rank), jnp.float64)
    return jnp.where(rank < 0, -magnitude, magnitude)
