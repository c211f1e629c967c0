"""A normal distribution fitted to a density's curvature, at a cost linear in the dimension."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

type Gradient = Callable[[np.ndarray], np.ndarray]

_DIAGONAL_PROBES = 64
_FLATTEST = 1e-10


@dataclass(frozen=True)
class Shape:
    """The map from standard normal noise to a departure from the centre.

    The precision is [[A, B], [Bᵀ, D]], with A for the `dense` coordinates and a diagonal D for the
    `rest`. `root` is a square root of (A − BD⁻¹Bᵀ)⁻¹, and `follow` is −D⁻¹Bᵀ. `scale` holds each
    coordinate's sd given all the others.
    """

    dense: np.ndarray
    rest: np.ndarray
    root: np.ndarray
    follow: np.ndarray
    scale: np.ndarray

    @classmethod
    def at(
        cls, gradient: Gradient, centre: np.ndarray, steps: np.ndarray, dense: np.ndarray
    ) -> Shape:
        """By central differences of the gradient. D is Hutchinson's estimate, from random signs."""
        rest = np.setdiff1d(np.arange(len(centre)), dense)

        def times_hessian(places: np.ndarray, signs: np.ndarray | float) -> np.ndarray:
            move = np.zeros(len(centre))
            move[places] = signs * steps[places]
            return (gradient(centre + move) - gradient(centre - move)) * steps / 2

        # Everything is in units of the steps, until the last line.
        rows = np.reshape([times_hessian(at, 1.0) for at in dense], (len(dense), len(centre)))
        diagonal = np.zeros(len(centre))
        diagonal[dense] = rows[:, dense].diagonal()
        generator = np.random.default_rng(0)
        for _ in range(_DIAGONAL_PROBES if len(rest) else 0):
            signs = generator.choice([-1.0, 1.0], len(rest))
            diagonal[rest] += signs * times_hessian(rest, signs)[rest] / _DIAGONAL_PROBES
        if not (np.isfinite(rows).all() and np.isfinite(diagonal).all()):
            raise FloatingPointError
        diagonal = np.maximum(np.abs(diagonal), _FLATTEST * steps**2)
        follow = -(rows[:, rest] / diagonal[rest]).T
        schur = (rows[:, dense] + rows[:, dense].T) / 2 + rows[:, rest] @ follow
        unit = diagonal[dense] ** -0.5
        values, vectors = np.linalg.eigh(unit[:, None] * schur * unit)
        # Away from the mode a direction may curve the wrong way; its size is still a guide.
        root = unit[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), _FLATTEST))
        follow = steps[rest, None] * follow / steps[dense]
        return cls(dense, rest, steps[dense, None] * root, follow, steps * diagonal**-0.5)

    def __call__(self, noise: np.ndarray) -> np.ndarray:
        """For noise whose last axis is the coordinates."""
        moved = self.scale * noise
        moved[..., self.dense] = mixed = noise[..., self.dense] @ self.root.T
        moved[..., self.rest] += mixed @ self.follow.T
        return moved

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient with respect to the departure, as one with respect to the noise."""
        pulled = self.scale * gradient
        pulled[self.dense] = (gradient[self.dense] + gradient[self.rest] @ self.follow) @ self.root
        return pulled
