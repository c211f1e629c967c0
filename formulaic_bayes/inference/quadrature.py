"""Each person's likelihood, with one trait integrated out by the trapezoid rule.

An answer's log density is a linear function of its `features`, whose weights are the log densities
of a few `points`: for categories, the features pick one out, and for a normal density, which is
quadratic in y, they interpolate between three. So one matrix product gives every person's log
likelihood at every node. Persons are laid out in tiles, and a tile's persons share their nodes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import log_ndtr, logsumexp

from formulaic_bayes.items import densities, population
from formulaic_bayes.plan.tiles import Tiles


class Integrated(dist.Distribution):
    """The answers are in the tiles, so the observed value is not read.

    `rule` has the nodes for a standard variable, and the width that each stands for.
    A normal trait has the same nodes for all. A skewed one is ξ + ωz, where z has density
    2φ(z)Φ(αz); the nodes are for z, so that they crowd round its edge at 0 whatever the mean.
    If `sd` is by row, a tile's persons share theirs, and its nodes are spread by that.
    `offsets` says how many sds each person's mean lies from the centre of the shared nodes.
    """

    support = dist.constraints.real

    def __init__(
        self,
        banks: Sequence[tuple[densities.Bank, Array]],
        tiles: Tiles,
        rule: tuple[Array, Array],
        sd: Any,
        mean: Array | None = None,
        origin: Any = 0.0,
        delta: Array | None = None,
    ) -> None:
        self.banks, self.tiles, (z, widths) = banks, tiles, rule
        self.offsets = jnp.zeros(())
        if jnp.ndim(sd):
            sd = sd[tiles.row[:, :1]]
            origin = origin if mean is None else mean[tiles.row].mean(axis=1, keepdims=True)
        if delta is None:
            self.nodes, self.widths = origin + sd * z[None], sd * widths[None]
            if mean is not None:
                self.offsets = (mean[tiles.row] - origin) / sd
            log_density = -0.5 * (z - self.offsets[..., None]) ** 2
        else:
            omega = sd * population.stretch(delta)
            location = 0 if mean is None else mean[tiles.row[:, :1]]
            self.nodes = location + omega * (z[None] - delta * population.HALF_MEAN)
            self.widths = omega * widths[None]
            log_density = math.log(2) - 0.5 * z**2 + log_ndtr(delta / jnp.sqrt(1 - delta**2) * z)
        self.log_weights = log_density + jnp.log(widths / math.sqrt(2 * math.pi))
        super().__init__(batch_shape=tiles.seat.shape)

    @property
    def _log_joint(self) -> Array:
        """Tiles by seats by nodes."""
        flat = self.nodes.ravel()
        tables = (
            densities.every_column(bank).log_density(y[..., None], flat) for bank, y in self.banks
        )
        table = jnp.concatenate([each.reshape(-1, *self.nodes.shape) for each in tables])
        return self.tiles.features @ table.swapaxes(0, 1) + self.log_weights

    def _by_row(self, by_seat: Array) -> Array:
        return by_seat.reshape(-1, *by_seat.shape[2:])[self.tiles.seat]

    @property
    def log_sums(self) -> Array:
        """What the rule makes of each row's integral."""
        return self._by_row(logsumexp(self._log_joint, axis=-1))

    def log_prob(self, value: Array) -> Array:
        """With no answers the integral is exactly 1, and the rule's error is not a likelihood."""
        return jnp.where(self._by_row(self.tiles.features.any(axis=-1)), self.log_sums, 0)

    def scores(self, uniform: Array) -> Array:
        """A draw of each row's trait given its answers, then the trait's mean and variance.

        The draw spreads each node's mass over its width, and shrinks away the variance so added.
        """
        joint = self._log_joint
        shares = jnp.exp(joint - logsumexp(joint, axis=-1, keepdims=True))
        nodes = jnp.broadcast_to(self.nodes[:, None], shares.shape)
        widths = jnp.broadcast_to(self.widths[:, None], shares.shape)
        mean = (shares * nodes).sum(axis=-1)
        variance = (shares * (nodes - mean[..., None]) ** 2).sum(axis=-1)
        shrink = jnp.sqrt(variance / (variance + (shares * widths**2).sum(axis=-1) / 12))
        mean, variance, shrink = map(self._by_row, (mean, variance, shrink))
        count = shares.shape[-1]
        reached = jnp.cumsum(shares, axis=-1).reshape(-1, count)
        seat = self.tiles.seat
        # Bisection reads a few of each row's nodes, where counting would read them all.
        at = jnp.zeros_like(seat)
        for bit in reversed(range(count.bit_length())):
            further = jnp.minimum(at + (1 << bit), count - 1)
            at = jnp.where(reached[seat, further - 1] < uniform, further, at)
        past = (reached[seat, at] - uniform) / shares.reshape(-1, count)[seat, at]
        node, width = (each.reshape(-1, count)[seat, at] for each in (nodes, widths))
        drawn = node + (0.5 - past) * width
        return jnp.stack([mean + shrink * (drawn - mean), mean, variance])
