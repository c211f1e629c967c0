"""A response as if it were normal and on one part's scale, for a rough look before any fitting."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from formulaic_bayes.data import weighted
from formulaic_bayes.families.base import Family
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.families.links import Link
from formulaic_bayes.families.ordinal import Ordinal
from formulaic_bayes.families.two_part import TwoPart
from formulaic_bayes.graph.expressions import Data


class StandIn(NamedTuple):
    """`values` follow the part's predictor, up to sign, level and a modest factor.

    A row is worth its `precision` times its count, which is zero if it says nothing of the part.
    """

    values: np.ndarray
    counts: np.ndarray
    precision: np.ndarray | float = 1.0


def stand_in(
    family: Family, part: str, y: np.ndarray, counts: np.ndarray, given: Mapping[str, Data]
) -> StandIn:
    """`given` holds any `trials`, and any known `sigma`."""
    link = family.link
    if isinstance(family, TwoPart):
        if part == family.gate:
            return _shares(1.0 * (y == 0), counts, link)
        return stand_in(family.inner, "mu", y, counts * (y != 0), given)
    if isinstance(family, Categories):
        place = np.argmax(y[:, None] == family.scores, axis=1)
        if isinstance(family, Ordinal):
            return _shares(place / (len(family.levels) - 1), counts, link)
        is_own = place == family.levels.index(part)
        return _shares(1.0 * is_own, counts * (is_own | (place == 0)), link)
    if "trials" in given:
        trials = given["trials"].value
        shares = _shares(y / np.maximum(trials, 1), counts * trials, link).values
        return StandIn(shares, counts * (trials > 0), trials)
    if link.bounds == (0, 1):
        return _shares(y, counts, link)
    if family.support.bounds[0] == 0 and not family.support.discrete:
        return StandIn(np.log(np.where(y > 0, y, 1)), counts * (y > 0))
    mean = _mean(y, counts)
    if family.support.discrete and link.name == "log":
        # Near zero, the mean of this logarithm changes far more slowly than the mean's.
        return StandIn(np.log(y + 0.5) * (1 + 1 / (mean or 1)), counts)
    if "nu" in family.auxiliary_names:
        # Otherwise a few wild rows would be all that least squares saw.
        low, middle, high = weighted.quantiles(y, counts, [0.1, 0.5, 0.9])
        y = (high - low) * np.arcsinh((y - middle) / (high - low)) if high > low else y
    precision = given["sigma"].value ** -2.0 if "sigma" in given else 1.0
    return StandIn(y * _slope(link, mean), counts, precision)


def _shares(shares: np.ndarray, counts: np.ndarray, link: Link) -> StandIn:
    return StandIn(shares * _slope(link, _mean(shares, counts)), counts)


def _mean(values: np.ndarray, counts: np.ndarray) -> float:
    return float(weighted.mean(values, counts)) if counts.any() else 0.0


def _slope(link: Link, mean: float) -> float:
    """|g′| at the mean, or 1 where the link does not reach it."""
    lower, upper = link.bounds
    if link.name == "identity" or not lower < mean < upper:
        return 1.0
    step = 1e-4 * min(mean - lower, upper - mean)
    return abs(link.forward(mean + step) - link.forward(mean - step)) / (2 * step)
