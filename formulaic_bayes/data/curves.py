"""Bases for smooth functions. Each learns from the fitted values, and then encodes any."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from formulaic_bayes.data import weighted


@dataclass(frozen=True)
class Bends:
    """The natural cubic splines on some knots, less the straight lines.

    The columns' second derivatives are orthonormal, so independent normal weights give the
    smoothing spline's penalty, ∫f″². Over the fitted values, each column is orthogonal to every
    line, and standard normal weights give a curve whose mean square is 1 on average. Past the end
    knots, each column goes on straight. With `heights`, the columns pass through those instead.
    """

    knots: np.ndarray
    lines: np.ndarray
    size: float = 1.0
    heights: np.ndarray | None = None

    @classmethod
    def learn(
        cls, x: np.ndarray, count: int, counts: np.ndarray | None = None, ripple: float = 0.0
    ) -> Bends:
        """`ripple` is the variance of a further, independent departure at each knot.

        The penalty alone charges a cycle by the fourth power of its frequency, and so can prefer
        a flat line to a plain one. With a ripple, the charge levels off.
        """
        counts = np.ones(len(x)) if counts is None else counts
        distinct, shares = np.unique(x[counts > 0]), np.linspace(0, 1, count)
        knots = np.quantile(distinct, shares)
        bends = cls(knots, np.zeros((2, count - 2)))._standardised(x, counts)
        if not ripple:
            return bends
        # Heights are measured from the line through the two ends.
        t = bends._unitless(knots[1:-1])
        from_line = np.column_stack([t - 1, np.eye(count - 2), -t])
        root = from_line @ np.hstack([bends(knots), np.sqrt(ripple) * np.eye(count)])
        heights = np.pad(np.linalg.cholesky(root @ root.T), ((1, 1), (0, 0)))
        return cls(knots, 0 * bends.lines, heights=heights)._standardised(x, counts)

    def _standardised(self, x: np.ndarray, counts: np.ndarray) -> Bends:
        root, raw, straight = np.sqrt(counts)[:, None], self(x), self.straight(x)
        lines = np.linalg.lstsq(root * straight, root * raw)[0]
        squares = ((raw - straight @ lines) ** 2).sum(axis=1)
        return replace(self, lines=lines, size=float(np.sqrt(weighted.mean(squares, counts))))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        t = self._unitless(x)
        inside = np.clip(t, 0, 1)
        curves = self._curves()
        values = curves(inside) + (t - inside)[:, None] * curves(inside, 1)
        return (values - self.straight(x) @ self.lines) / self.size

    def _curves(self) -> Any:
        from scipy.interpolate import make_interp_spline

        knots = self._unitless(self.knots)
        if self.heights is not None:
            return make_interp_spline(knots, self.heights, bc_type="natural")
        gaps = np.diff(knots)
        # f″ is linear between knots and zero at the ends; this is ∫f″² in its inner values.
        beside = np.diag(gaps[1:-1] / 6, 1)
        penalty = np.diag((gaps[:-1] + gaps[1:]) / 3) + beside + beside.T
        second = np.pad(np.linalg.inv(np.linalg.cholesky(penalty)).T, ((1, 1), (0, 0)))
        return make_interp_spline(knots, second, k=1).antiderivative(2)

    def _unitless(self, x: np.ndarray) -> np.ndarray:
        return (x - self.knots[0]) / np.ptp(self.knots)

    def straight(self, x: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(x)), self._unitless(x)])


class Box(NamedTuple):
    """Distances from the inputs' midpoints, in half-ranges, and a default number of frequencies.

    A wall at distance d from a point takes exp(−2d²/ℓ²) of its variance, so the `longest` length
    scale keeps that to about 1% a wall, or less, at the fitted values. Inputs are held at `reach`,
    short of the `wall`, where every basis function is zero.
    """

    wall: float
    reach: float
    longest: float
    frequencies: int

    def zoomed(self, zoom: float) -> Box:
        """For length scales so many times shorter, which let the walls come closer."""
        wall, reach = (1 + (each - 1) / zoom for each in (self.wall, self.reach))
        frequencies = round(self.frequencies * zoom * wall / self.wall)
        return Box(wall, reach, self.longest / zoom, frequencies)


BOXES = {1: Box(4.0, 2.5, 1.5, 64), 2: Box(2.5, 1.6, 1.0, 16)}
"""By the number of inputs."""

# Keeps the variances of the highest frequencies from underflowing.
_JITTER = 1e-14

# The frequencies above this many over the length scale hold about 1% of the variance or less.
_BANDWIDTH = 3.0


@dataclass(frozen=True)
class Waves:
    """The Laplacian's eigenfunctions on a box round the fitted inputs (Solin and Särkkä 2020).

    With weights whose variances are a kernel's spectral density at their `frequencies`, they add
    up to nearly that kernel's Gaussian process. `orders` counts each one's half-waves by input.
    """

    middle: np.ndarray
    half_range: np.ndarray
    orders: np.ndarray
    box: Box

    @classmethod
    def learn(cls, x: np.ndarray, count: int, zoom: float = 1.0) -> Waves:
        orders = np.array(list(product(range(1, count + 1), repeat=x.shape[1])))
        # The corners of the grid lie beyond the bandwidth that its sides allow.
        orders = orders[np.linalg.norm(orders, axis=1) < count + 0.5]
        half_range = np.ptp(x, axis=0) / 2
        orders = orders[np.argsort(_symmetry(orders), kind="stable")]
        return cls(x.min(axis=0) + half_range, half_range, orders, BOXES[x.shape[1]].zoomed(zoom))

    @property
    def frequencies(self) -> np.ndarray:
        """In radians per half-range, functions by inputs."""
        return np.pi * self.orders / (2 * self.box.wall)

    @property
    def length_scales(self) -> tuple[float, float]:
        """The range, in half-ranges, over which this basis is accurate."""
        return _BANDWIDTH / float(self.frequencies.max()), self.box.longest

    @property
    def blocks(self) -> tuple[int, ...]:
        """Odd and even functions are nearly orthogonal, which divides a large basis in four."""
        if len(self.middle) == 1:
            return (len(self.orders),)
        return tuple(np.bincount(_symmetry(self.orders)).tolist())

    def __call__(self, x: np.ndarray) -> np.ndarray:
        wall, reach, *_ = self.box
        inside = np.clip((x - self.middle) / self.half_range, -reach, reach) + wall
        values = np.ones((len(x), len(self.orders)))
        for column, frequencies in zip(inside.T, self.frequencies.T, strict=True):
            values *= np.sin(column[:, None] * frequencies) / np.sqrt(wall)
        return values


def spectra(frequencies: Any, lengths: Any, xp: Any = np) -> Any:
    """The root of the squared-exponential kernel's spectral density, for each row of `lengths`."""
    by_input = lengths[:, None] * xp.exp(-0.5 * (lengths[:, None] * frequencies) ** 2)
    return xp.sqrt((np.sqrt(2 * np.pi) * by_input).prod(axis=-1) + _JITTER)


def _symmetry(orders: np.ndarray) -> np.ndarray:
    return (orders % 2) @ 2 ** np.arange(orders.shape[1])
