"""The mass matrix, learned from draws and gradients, and held as a root of its inverse.

If the draws have covariance C and their gradients covariance G, the normal distribution nearest in
Fisher divergence has covariance Σ with ΣGΣ = C (Seyboldt, Carlson and Carpenter's adaptation for
nutpie). For a normal posterior that is exact as soon as the draws outnumber the dimensions, even
while the chains are still drifting, which is why a short warm-up is enough.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from formulaic_bayes.codegen.standardizing import places

_MOST_DENSE = 160
_LARGEST_DENSE_LATENT = 60


class MassMatrix(NamedTuple):
    """position = scale × x, except that the elements `at` are `dense @ x[at]`."""

    scale: Any
    at: Any
    dense: Any

    @classmethod
    def identity(cls, sizes: Mapping[str, int], latent: Collection[str]) -> MassMatrix:
        """The dense part takes the parameters and then small blocks of effects, while they fit."""
        small = (x for x, n in sizes.items() if x not in latent or n <= _LARGEST_DENSE_LATENT)
        at = dense_places(sizes, small, latent, _MOST_DENSE)
        return cls(np.ones(sum(sizes.values())), at, np.eye(len(at)))

    def position(self, x: Any) -> Any:
        """For JAX arrays, inside the sampler."""
        mixed = (self.dense * x[self.at]).sum(axis=1)
        return (self.scale * x).at[self.at].set(mixed, unique_indices=True)

    def coordinates(self, positions: np.ndarray) -> np.ndarray:
        x = positions / self.scale
        x[..., self.at] = positions[..., self.at] @ np.linalg.inv(self.dense).T
        return x

    def adapted(self, positions: np.ndarray, gradients: np.ndarray) -> MassMatrix:
        """A better one, from chains by draws of positions and of gradients with respect to x.

        Each chain is centred on itself, so that chains in different modes do not inflate it.
        """
        x, g = (
            (each - each.mean(axis=1, keepdims=True)).reshape(-1, each.shape[-1])
            for each in (self.coordinates(positions), gradients)
        )
        with np.errstate(all="ignore"):
            factor = np.sqrt(x.std(axis=0) / g.std(axis=0))
        moved = np.isfinite(factor) & (factor > 0)
        factor = np.where(moved, factor, 1)
        if not moved[self.at].all():
            return self
        own = factor[self.at]
        mixing = _square_root_of_covariance(x[:, self.at] / own, g[:, self.at] * own)
        return MassMatrix(self.scale * factor, self.at, self.dense @ (own[:, None] * mixing))


def dense_places(
    sizes: Mapping[str, int], sites: Iterable[str], latent: Collection[str], room: int
) -> np.ndarray:
    """The coordinates of as many of these sites as fit: parameters first, and small ones first."""
    taken: list[str] = []
    for name in sorted(sites, key=lambda name: (name in latent, sizes[name])):
        if sum(sizes[each] for each in (*taken, name)) <= room:
            taken.append(name)
    return places(sizes, taken)


def _square_root_of_covariance(x: np.ndarray, g: np.ndarray) -> np.ndarray:
    """Σ^½, shrunk towards the identity as far as the draws are few."""
    draws, size = x.shape
    sizes = x.std(axis=0)
    ridge = np.diag(sizes**2) * 0.1 * size / draws
    of_x, of_g = x.T @ x / draws + ridge, g.T @ g / draws + ridge
    inverse_root = _power(of_g, -0.5)
    root = _power(of_g, 0.5)
    return _power(inverse_root @ _power(root @ of_x @ root, 0.5) @ inverse_root, 0.5)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    floor = 1e-14 * values.max(initial=0)
    return (vectors * np.maximum(values, floor) ** exponent) @ vectors.T
