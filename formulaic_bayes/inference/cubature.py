"""Points and weights for a mean over independent standard normals, as few as an answer needs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, roots_hermitenorm

from formulaic_bayes.sizes import rounded_up

MOST_POINTS = 1024
_ORDERS = (1, 3, 5, 7, 11, 15, 21, 31, 45, 65, 95, 141)
_LEAST_THINNED_ORDER = 11
# A rule that costs more may be less exact.
_ERROR_A_POINT = 1e-5
_UNSETTLED = 0.02
_ROUNDING = 1e-12
# At the centre, symmetry could hide that an answer depends on another axis.
_ASIDE = 0.7


class Rule(NamedTuple):
    """`points` is points by axes. If `shuffled`, they have equal weights and no order.

    The points may fall into runs that start at `breaks`. Each later run's mean, as a multiple of
    the answer at the origin, then multiplies the first's.
    """

    points: np.ndarray
    weights: np.ndarray
    shuffled: bool = False
    breaks: tuple[int, ...] = ()

    def padded(self) -> tuple[np.ndarray, ...]:
        """At one size, so that one program serves every rule.

        The `breaks` become edges: the runs' starts, with a run for each axis, and the end.
        """
        count, axes = self.points.shape
        return (
            np.pad(self.points, ((0, MOST_POINTS - count), (0, 0))),
            np.pad(self.weights, (0, MOST_POINTS - count)),
            np.asarray(self.shuffled),
            np.array([0, *self.breaks, *[count] * (axes - len(self.breaks))]),
        )


type Trial = Callable[[Rule], tuple[np.ndarray, np.ndarray]]
"""Some answers under a rule, draws by anything, and the size of what each is a difference of."""


class Diverges(ArithmeticError):
    """Finer rules do not settle on a value."""


def product(orders: Sequence[int]) -> Rule:
    """Gauss and Hermite's rule of each order, along its own axis."""
    nodes, weights = zip(*map(roots_hermitenorm, orders), strict=True)
    joint = np.prod(list(itertools.product(*(x / x.sum() for x in weights))), axis=1)
    return Rule(np.array(list(itertools.product(*nodes))), joint)


def along(axis: int, order: int, axes: int) -> Rule:
    """The rule of this order on one axis."""
    return product([order if each == axis else 1 for each in range(axes)])


def factorized(orders: Sequence[int]) -> Rule:
    """For f(z) = f₁(z₁) f₂(z₂) ..., whose mean is f(0) times each axis's mean over f(0)."""
    lines = [along(axis, order, len(orders)) for axis, order in enumerate(orders)]
    points, weights, *_ = zip(*lines, strict=True)
    return Rule(np.vstack(points), np.hstack(weights), breaks=tuple(np.cumsum(orders[:-1])))


def spread(axes: int, count: int) -> Rule:
    """Sobol's points in no order, then their mirror images, with exactly unit covariance."""
    from scipy.stats import qmc

    generator = np.random.default_rng(0)
    half = min(max(count // 2, rounded_up(4 * axes, bits=1)), MOST_POINTS // 2)
    points = generator.permutation(ndtri(qmc.Sobol(axes, seed=generator).random(half)))
    values, vectors = np.linalg.eigh(points.T @ points / half)
    points = points @ (vectors / np.sqrt(values)) @ vectors.T if axes < half else points
    return Rule(np.concatenate([points, -points]), np.full(2 * half, 0.5 / half), shuffled=True)


def sufficient(trial: Trial, axes: int, must_spread: bool) -> Rule:
    """The product of the lowest order that each axis needs, or if that is too large, Sobol's.

    An answer that is linear along an axis, or free of it, needs one point there. One that is a
    product over the axes, as a hurdle's mean is if its parts are independent, needs no grid.
    """
    aside = np.full((1, axes), _ASIDE)
    answers, sizes = trial(Rule(aside, np.ones(1)))
    counted = np.isfinite(answers)

    def errors(coarse: np.ndarray, fine: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            excess = np.maximum(np.abs(coarse - fine) - _ROUNDING * sizes, 0)
            relative = excess / (
                np.abs(fine) + np.median(np.abs(np.nan_to_num(fine)), axis=0) + 1e-300
            )
        return np.nan_to_num(relative[counted], nan=np.inf)

    def order_along(axis: int) -> int:
        def at(order: int) -> np.ndarray:
            line = along(axis, order, axes)
            sides = np.unique(np.vstack([aside, -aside]) * (np.arange(axes) != axis), axis=0)
            points = np.concatenate([line.points + side for side in sides])
            return trial(Rule(points, np.tile(line.weights, len(sides)) / len(sides)))[0]

        fine = at(_ORDERS[0])
        for order, next_order in itertools.pairwise(_ORDERS):
            coarse, fine = fine, at(next_order)
            if (errors(coarse, fine) <= _ERROR_A_POINT * order).all():
                return order
        if np.mean(errors(coarse, fine) > _UNSETTLED) > 0.25:
            raise Diverges
        return _ORDERS[-1]

    orders = [order_along(axis) for axis in range(axes)]
    while math.prod(orders) > MOST_POINTS and max(orders) > _LEAST_THINNED_ORDER:
        orders[orders.index(max(orders))] = _ORDERS[_ORDERS.index(max(orders)) - 1]
    if math.prod(orders) > (1 if must_spread else MOST_POINTS):
        return spread(axes, MOST_POINTS)
    grid, lines = product(orders), factorized(orders)
    if math.prod(orders) < 2 * sum(orders):
        return grid
    return lines if (errors(trial(lines)[0], trial(grid)[0]) <= _ERROR_A_POINT).all() else grid
