"""What the ordinal and categorical families share: a probability for each of some categories."""

from __future__ import annotations

from abc import abstractmethod
from copy import copy
from typing import Any, Self

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.data.levels import numbers_of
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError
from formulaic_bayes.families.base import Family, Support
from formulaic_bayes.families.links import Array, Linked
from formulaic_bayes.lazy import jnp, random
from formulaic_bayes.syntax.nodes import Node

CHANCE = "chance of the category asked"


class Categories(Family):
    """A response is its category's score: its own number or code, or else its place, from 1.

    The mean is the mean score, and the part `CHANCE` is the probability of the score `asked`.
    """

    support = Support("categories", np.isfinite, discrete=True)
    levels: tuple[str, ...] = ()

    @abstractmethod
    def learn_levels(self, node: Node, table: Table) -> tuple[str, ...]: ...

    def for_response(self, node: Node, table: Table) -> Self:
        learned = copy(self)
        learned.levels = levels = self.learn_levels(node, table)
        remedy = "Merge some, or model the response as a number."
        limits.enforce(len(levels), limits.CATEGORIES, "categories", remedy, node.span)
        if len(levels) < 2:
            cause = f"`{self}` needs two or more categories, but `{node}` has {len(levels)}."
            raise DataError(cause, node.span, "Check the column.")
        return learned

    @property
    def scores(self) -> np.ndarray:
        numbers = numbers_of(self.levels)
        if len(set(numbers[~np.isnan(numbers)])) == len(self.levels):
            return numbers
        return np.arange(1.0, len(self.levels) + 1)

    @property
    def chances(self) -> tuple[str, ...]:
        """The kinds of prediction that are each category's probability."""
        return tuple(f"P({level})" for level in self.levels)

    @property
    def kinds(self) -> dict[str, float | None]:
        """Kinds of prediction, each with the score whose probability it is; None is the mean."""
        return dict(zip(self.chances, self.scores, strict=True))

    def describe_links(self) -> list[str]:
        """The link leads to the categories' probabilities, so no part has it."""
        return [f"{self.link.name} link"]

    @abstractmethod
    def describe(self) -> str:
        """The categories, for the printed model."""

    @abstractmethod
    def log_probabilities(self, /, *args: Any, **parameters: Any) -> Array:
        """With the categories along a last axis."""

    def log_density(self, y: Array, scores: Linked, asked: Linked, **rest: Linked) -> Array:
        is_chosen = jnp.expand_dims(y, -1) == scores.value
        return jnp.where(is_chosen, self.log_probabilities(**rest), 0).sum(axis=-1)

    def mean(self, scores: Linked, asked: Linked, **rest: Linked) -> Array:
        return (jnp.exp(self.log_probabilities(**rest)) * scores.value).sum(axis=-1)

    def part_value(self, name: str, /, **parameters: Linked) -> Array:
        if name == CHANCE:
            return jnp.exp(self.log_density(parameters["asked"].value, **parameters))
        return super().part_value(name, **parameters)

    def sample(self, key: Array, scores: Linked, asked: Linked, **rest: Linked) -> Array:
        at_most = jnp.cumsum(jnp.exp(self.log_probabilities(**rest)), axis=-1)
        place = (at_most[..., :-1] < random.uniform(key, (*at_most.shape[:-1], 1))).sum(axis=-1)
        drawn = jnp.take_along_axis(scores.value, place[..., None], axis=-1)[..., 0]
        return jnp.where(jnp.abs(at_most[..., -1] - 1) < 1e-6, drawn, jnp.nan)
