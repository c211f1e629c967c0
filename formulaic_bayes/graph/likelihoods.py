"""A likelihood, which declares its unit and its weights."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from enum import Enum

import numpy as np

from formulaic_bayes.graph.expressions import (
    Data,
    Expression,
    Operation,
    call,
)
from formulaic_bayes.graph.nodes import Node


class Unit(Enum):
    """The sets of rows that are independent of one another, given the unknowns that are kept."""

    ROW = "a row, given its group effects"
    RUN = "a trial, given the subject's parameters and earlier trials"
    PERSON = "a person, with the trait integrated out"


@dataclass(frozen=True, eq=False)
class Likelihood(Node):
    """A distribution for the `observed` values, which are independent from `unit` to unit.

    `unit_of_row` numbers the units where one spans several rows. Each row's log density is
    multiplied by the product of the `weights`, be they counts, a user's weights, or masks of
    missing, held-out and padded rows. `noise_of` names a likelihood whose random numbers this
    one's simulations share.
    """

    distribution: Expression
    observed: Data
    unit: Unit
    _: KW_ONLY
    unit_of_row: Data | None = None
    weights: tuple[Data, ...] = ()
    noise_of: str = ""

    @property
    def weighted_distribution(self) -> Expression:
        if not self.weights:
            return self.distribution
        weights = Operation("*", self.weights)
        return call("families.distribution.Weighted", self.distribution, weights)

    @property
    def definition(self) -> Expression:
        return (self.weighted_distribution, self.observed)

    @property
    def row_weights(self) -> np.ndarray:
        ones = np.ones(self.observed.value.shape[-1])
        return np.prod([ones, *(each.value for each in self.weights)], axis=0)

    def weighted_by(self, weights: Data) -> Likelihood:
        return replace(self, weights=(*self.weights, weights))
