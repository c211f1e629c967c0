"""Independence Metropolis steps for a process's parameters, between NUTS transitions.

With the effects reparameterized, those parameters hardly depend on other coordinates, but their
posterior is far from normal and NUTS crosses it slowly. They are few, so draws from a Student-t
fitted in warm-up are often accepted, and each offer costs a density and no gradient.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax, random

from formulaic_bayes.inference.mass_matrix import MassMatrix

_OFFERS_A_DIMENSION = 2
_DEGREES = 8
_DRAWS_A_DIMENSION = 5


class Proposal(NamedTuple):
    """Offers `centre + root @ t` for the position's elements `at`, if it `is_fitted`.

    `to_x` turns a change in those elements into one in the mass matrix's coordinates.
    """

    at: Any
    centre: Any
    root: Any
    inverse_root: Any
    to_x: Any
    is_fitted: Any

    @classmethod
    def unfitted(cls, at: np.ndarray, dimension: int) -> Proposal:
        eye = np.eye(len(at))
        return cls(at, np.zeros(len(at)), eye, eye, np.zeros((len(at), dimension)), np.False_)

    def fitted(self, positions: np.ndarray, mass: MassMatrix) -> Proposal:
        """To the mean and covariance of these positions, chains by draws."""
        draws = np.concatenate(positions[..., self.at])
        if not len(self.at) or len(np.unique(draws, axis=0)) < _DRAWS_A_DIMENSION * len(self.at):
            return self.unfitted(self.at, len(mass.scale))
        values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(draws.T)))
        sds = np.sqrt(np.maximum(values, 1e-14 * values.max()) * (1 - 2 / _DEGREES))
        to_x = mass.coordinates(1.0 * (self.at[:, None] == np.arange(len(mass.scale))))
        return Proposal(self.at, draws.mean(0), vectors * sds, (vectors / sds).T, to_x, np.True_)

    def step(
        self, key: Array, potential: Callable[[Array], Array], position: Array, current: Array
    ) -> Array:
        """The change in x after all the offers, from a position whose potential is `current`."""
        size, start = len(self.at), position[self.at]

        def log_density(t: Array) -> Array:
            return -(_DEGREES + size) / 2 * jnp.log1p((t**2).sum(axis=-1) / _DEGREES)

        # Squared normals give the chi-squares and the exponentials, so one generator is compiled.
        noise = random.normal(key, (_OFFERS_A_DIMENSION * size, size + _DEGREES + 2))
        t = noise[:, :size] * lax.rsqrt((noise[:, size:-2] ** 2).mean(axis=1, keepdims=True))
        allowances = (noise[:, -2:] ** 2).mean(axis=1)
        offers, log_densities = self.centre + t @ self.root.T, log_density(t)

        def consider(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            held, cost = state
            offered = potential(position.at[self.at].set(offers[number])) + log_densities[number]
            accepted = jnp.isfinite(offered) & (offered < cost + allowances[number])
            return jnp.where(accepted, offers[number], held), jnp.where(accepted, offered, cost)

        first = start, current + log_density(self.inverse_root @ (start - self.centre))
        end, _ = lax.fori_loop(0, len(offers) * self.is_fitted, consider, first)
        return (end - start) @ self.to_x
