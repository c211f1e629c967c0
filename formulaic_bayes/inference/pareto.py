"""Pareto smoothing of importance ratios (Vehtari et al. 2024), for many sets of them at once.

The tests hold the figures to ArviZ's `psislw`, which smooths one unit at a time. For 5,000 units
of 4,000 draws it takes 1.35 CPU seconds, and 0.7 to import; our smoothed estimates take 0.19.
"""

from __future__ import annotations

import numpy as np

_SHORTEST_TAIL = 5
_LEAST_RATIO = 1e-300
# The shape's estimate is drawn towards a half, as if by so many further ratios.
_PRIOR_RATIOS = 10
_FACTORS = 8


def tail_length(count: int, efficiency: float = 1.0) -> int:
    """Longer for draws that are each worth only a share of an independent one."""
    return int(min(count / 5, 3 * np.sqrt(count / efficiency)))


def smoothed_tail(largest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A generalised Pareto distribution's quantiles in place of the ratios, and its shape k.

    Each row of `largest` rises, and holds the tail after the one ratio that is its threshold. A
    tail that cannot be fitted is left alone. Its k is infinite, unless it is so flat that no ratio
    is twice the threshold, when it has none.
    """
    threshold, tail = largest[:, :1], largest[:, 1:]
    length = tail.shape[1]
    if length < _SHORTEST_TAIL:
        return tail, np.full(len(tail), np.inf)
    with np.errstate(all="ignore"):
        shape, scale = _zhang_and_stephens(tail - threshold)
        shape = (length * shape + _PRIOR_RATIOS / 2) / (length + _PRIOR_RATIOS)
        log_beyond = np.log1p(-(np.arange(length) + 0.5) / length)
        quantiles = threshold + scale * np.expm1(-shape * log_beyond) / shape
    is_fitted = np.isfinite(quantiles).all(axis=1, keepdims=True) & (threshold > _LEAST_RATIO)
    unfitted = np.where(tail[:, -1:] <= 2 * threshold, np.nan, np.inf)
    capped: np.ndarray = np.minimum(quantiles, tail[:, -1:])
    smoothed = np.where(is_fitted, capped, tail)
    return smoothed, np.where(is_fitted, shape, unfitted)[:, 0]


def _zhang_and_stephens(excesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shape and scale, from θ = −shape/scale averaged over a grid by its profile likelihood."""
    length = excesses.shape[1]
    points = 30 + int(np.sqrt(length))
    quartile = excesses[:, [int(length / 4 - 0.5)]]
    is_spread: np.ndarray = quartile > excesses[:, :1]
    quartile = np.where(is_spread, quartile, np.nan)
    offsets = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    grid = 1 / excesses[:, -1:] + offsets / (3 * quartile)
    folded = np.pad(excesses, ((0, 0), (0, -length % _FACTORS)))
    folded = folded.reshape(len(folded), _FACTORS, -1).swapaxes(0, 1).copy()
    scratch = np.empty_like(folded)

    def shape_at(theta: np.ndarray) -> np.ndarray:
        """The mean of log(1 − θx). Multiplying a few terms first spares most of the logarithms."""
        terms = np.multiply(folded, -theta[:, None], out=scratch)
        terms += 1
        return np.log(terms.prod(axis=0)).sum(axis=1) / length

    shapes = np.column_stack([shape_at(theta) for theta in grid.T])
    profile = length * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    theta = (weights * grid).sum(axis=1) / weights.sum(axis=1)
    shape = shape_at(theta)
    return shape[:, None], -(shape / theta)[:, None]
