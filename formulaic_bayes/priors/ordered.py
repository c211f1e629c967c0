"""The prior, and unconstrained coordinates, for `graph.thresholds.Thresholds`."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array, lax, random
from numpyro.distributions import transforms

from formulaic_bayes.priors.elementwise import MOST_TRIES, Joined, Mapped, between


class Shifted(Mapped):
    """`base` describes the thresholds, less `shift` where they are `centred`."""

    def __init__(self, base: Joined, shift: Array, centred: Array) -> None:
        self.base, self.shift, self.offset = base, shift, centred * shift
        self.free = base.free
        self.floored, self.capped, self.fixed = (
            np.full(base.size, x) for x in (False, False, True)
        )
        for piece, at in base.pieces:
            self.floored[at], self.capped[at] = piece.lower is not None, piece.upper is not None
            self.fixed[at] = False
        self.unbounded = ~(self.floored | self.capped | self.fixed)
        super().__init__(event_shape=base.event_shape)

    def allows(self, value: Array) -> Array:
        return self.base.support(value - self.offset)

    def log_prob(self, value: Array) -> Array:
        return self.base.log_prob(value - self.offset)

    def complete(self, key: Array, given: Array) -> Array:
        drawn = self.base.complete(key, given - self.offset) + self.offset
        return jnp.where(jnp.isnan(given), drawn, given)

    def constrain(self, x: Array) -> tuple[Array, Array]:
        """The thresholds at an unconstrained x, and the log Jacobian up to a constant."""
        value, log_jacobian = self.base.constrain(x)
        return value + self.unbounded * self.shift, log_jacobian

    def unconstrain(self, value: Array) -> Array:
        return self.base.unconstrain(value - self.unbounded * self.shift)


class Increasing(Shifted):
    """The same, given that the thresholds increase. Those in a list in `alike` share a prior."""

    def __init__(
        self,
        base: Joined,
        shift: Array,
        centred: Array,
        weights: Array,
        alike: Sequence[Sequence[int]],
    ) -> None:
        super().__init__(base, shift, centred)
        self.weights, self.alike = weights, alike

    def allows(self, value: Array) -> Array:
        return super().allows(value) & (jnp.diff(value) > 0).all()

    def complete(self, key: Array, given: Array) -> Array:
        """By rejection, after sorting draws that are exchangeable."""
        unordered = super().complete

        def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
            drawn = unordered(random.fold_in(key, state[0]), given)
            for places in self.alike:
                sorts = jnp.isnan(given) & np.isin(np.arange(self.base.size), places)
                in_order = jnp.sort(jnp.where(sorts, drawn, jnp.nan))
                drawn = jnp.where(sorts, in_order[jnp.cumsum(sorts) - 1], drawn)
            return state[0] + 1, drawn

        def unfinished(state: tuple[Array, Array]) -> Array:
            return (state[0] < MOST_TRIES) & (jnp.diff(state[1]) <= 0).any()

        drawn = lax.while_loop(unfinished, attempt, attempt((jnp.array(0), given)))[1]
        return jnp.where((jnp.diff(drawn) > 0).all(), drawn, given)

    def constrain(self, x: Array) -> tuple[Array, Array]:
        """x is the thresholds' weighted mean and their log gaps, unless a prior bounds some."""
        if not self.unbounded.all():
            return self._in_turn(x, forwards=True)
        ladder = jnp.cumsum(jnp.concatenate([jnp.zeros(1), jnp.exp(x[1:])]))
        return ladder + x[0] - jnp.sum(self.weights * ladder) + self.shift, jnp.sum(x[1:])

    def unconstrain(self, value: Array) -> Array:
        if not self.unbounded.all():
            return self._in_turn(value, forwards=False)[0]
        return jnp.append(jnp.sum(self.weights * value) - self.shift, jnp.log(jnp.diff(value)))

    def _in_turn(self, given: Array, forwards: bool) -> tuple[Array, Array]:
        """Each threshold lies above the one before, and below whatever caps the later ones."""
        floors, ceilings = (
            jnp.where(self.fixed, self.base.fixed, end) for end in (-jnp.inf, jnp.inf)
        )
        for piece, own in self.base.pieces:
            floors = floors if piece.lower is None else floors.at[own].set(piece.lower)
            ceilings = ceilings if piece.upper is None else ceilings.at[own].set(piece.upper)
        results: list[Array] = []
        previous, log_jacobian = jnp.array(-jnp.inf), jnp.zeros(())
        for at in range(self.base.size):
            if self.fixed[at]:
                previous = self.base.fixed[at]
                results += [previous] * forwards
                continue
            lower = jnp.maximum(previous, floors[at]) if at or self.floored[at] else None
            upper = ceilings[at:].min() if (self.capped | self.fixed)[at:].any() else None
            step = dist.biject_to(between(lower, upper))
            if lower is None and upper is None:
                step = transforms.AffineTransform(self.shift, 1.0)
            x = given[np.sum(~self.fixed[:at])] if forwards else step.inv(given[at])
            previous = step(x)
            results.append(previous if forwards else x)
            log_jacobian += step.log_abs_det_jacobian(x, previous)
        return jnp.stack(results), log_jacobian
