"""A response as if it were normal and on one part's scale, for a rough look before any fitting."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from formulaic_bayes.data import weighted
from formulaic_bayes.families.links import Link
from formulaic_bayes.graph.expressions import Data

type Given = Mapping[str, Data]
"""Any `trials`, and any known `sigma`."""


class StandIn(NamedTuple):
    """`values` follow the part's predictor, up to sign, level and a modest factor.

    A row is worth its `precision` times its count, which is zero if it says nothing of the part.
    """

    values: np.ndarray
    counts: np.ndarray
    precision: np.ndarray | float = 1.0

    @classmethod
    def of_shares(cls, shares: np.ndarray, counts: np.ndarray, link: Link) -> StandIn:
        return cls(shares * _slope(link, _mean(shares, counts)), counts)

    @classmethod
    def of_log_counts(cls, y: np.ndarray, counts: np.ndarray) -> StandIn:
        """Near zero, the mean of this logarithm changes far more slowly than the mean's."""
        return cls(np.log(y + 0.5) * (1 + 1 / (_mean(y, counts) or 1)), counts)

    @classmethod
    def of_numbers(cls, y: np.ndarray, counts: np.ndarray, link: Link, is_wild: bool) -> StandIn:
        """The tails are drawn in where a few wild rows would be all that least squares saw."""
        slope = _slope(link, _mean(y, counts))
        if is_wild:
            low, middle, high = weighted.quantiles(y, counts, [0.1, 0.5, 0.9])
            y = (high - low) * np.arcsinh((y - middle) / (high - low)) if high > low else y
        return cls(y * slope, counts)


def _mean(values: np.ndarray, counts: np.ndarray) -> float:
    return float(weighted.mean(values, counts)) if counts.any() else 0.0


def _slope(link: Link, mean: float) -> float:
    """|g′| at the mean, or 1 where the link does not reach it."""
    lower, upper = link.bounds
    if link.is_identity or not lower < mean < upper:
        return 1.0
    step = 1e-4 * min(mean - lower, upper - mean)
    return abs(link.forward(mean + step) - link.forward(mean - step)) / (2 * step)
