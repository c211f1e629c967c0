"""The nodes of a measurement model: traits, and the items that measure them."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from formulaic_bayes.graph.expressions import Data, Expression, Ref, Structured, call
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.likelihoods import Likelihood
from formulaic_bayes.graph.nodes import Derived
from formulaic_bayes.graph.predictors import Predictor

PERSONS, POPULATION = "traits.rows", "traits.population"
"""The names of the data with an element for each person, and of the traits' distribution."""


@dataclass(frozen=True, eq=False)
class Residual(Structured):
    """One trait's column of the block that has an effect for each row."""

    effects: Ref
    at: int

    @property
    def expression(self) -> Expression:
        return call("items.population.column", self.effects, self.at)


@dataclass(frozen=True, eq=False)
class Trait(Predictor):
    """Each row's score. About its `mean` it has this `sd`, perhaps by row, and any skew `delta`.

    `origin` is the mean at the predictors' means, where that is not 0. `rough` is a guess at the
    fitted persons' scores.
    """

    owner: str
    mean: Ref | None
    origin: Ref | None
    sd: Expression
    delta: Ref | None
    rough: np.ndarray

    @property
    def with_mean(self) -> tuple[str, str | None]:
        return self.name, self.mean.name if self.mean else None

    @property
    def residuals(self) -> str:
        return next(term.effects.name for term in self.terms if isinstance(term, Residual))


class Slopes(NamedTuple):
    """A node of slopes, and the residual sd against which each is standardised.

    `locations` are the nodes of any difficulties or thresholds that are unknowns themselves.
    """

    slopes: str
    noise: np.ndarray | float
    locations: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Bank(Derived):
    """Items of one type, as one `items.densities.Bank`, with a column for each group's copy.

    `points` are the answers, by column, from whose densities that of any answer follows.
    `information` is a guess at the most that each column tells of the trait. The slopes are
    `signed` if only a convention tells the trait from its mirror image.
    """

    _: KW_ONLY
    trait: Ref
    points: Data
    is_continuous: bool
    information: np.ndarray
    signed: Slopes | None


@dataclass(frozen=True, eq=False)
class Item(Structured):
    """The distribution of one item's answers. `column` gives each row's column of the bank."""

    bank: Ref
    column: Data
    trait: Ref

    @property
    def expression(self) -> Expression:
        return call("items.densities.Item", self.bank, self.column, self.trait)


def items_of(graph: Graph) -> dict[Likelihood, Item]:
    return {
        node: node.distribution
        for node in graph.of_kind(Likelihood)
        if isinstance(node.distribution, Item)
    }
