"""What the ordinal and categorical families share: a probability for each of some categories."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from functools import reduce
from typing import Any, Self

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.data.levels import numbers_of
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import categories
from formulaic_bayes.errors import DataError, listing
from formulaic_bayes.families.base import Family, Support
from formulaic_bayes.families.links import Array, Linked
from formulaic_bayes.lazy import jax, jnp, lax, nn, random
from formulaic_bayes.syntax.nodes import Node

CHANCE = "chance of the category asked"
_MOST_UNROLLED = 12


class Categories(Family):
    """A response is its category's score: its own number or code, or else its place, from 1.

    The mean is the mean score, and the part `CHANCE` is the probability of the score `asked`.
    Items that are taken together may differ in their number of categories, so `scores` may end in
    NaN, which is no category.
    """

    support = Support("categories", np.isfinite, discrete=True)
    levels: tuple[str, ...] = ()

    def learn_levels(self, node: Node, table: Table) -> tuple[str, ...]:
        return categories(node, table).labels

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

    def describe(self) -> str:
        """The categories, for the printed model."""
        return listing(self.levels)

    def log_probabilities(self, scores: Linked, /, *args: Any, **rest: Any) -> Array:
        """With the categories along a last axis. A family defines this, or else `log_density`."""
        return jax.vmap(lambda y: self.log_density(y, scores, **rest), -1, -1)(scores.value)

    def probabilities(self, scores: Linked, **rest: Linked) -> Array:
        found = jnp.exp(self.log_probabilities(scores, **rest))
        return jnp.where(jnp.isnan(scores.value), 0, found)

    def log_density(self, y: Array, scores: Linked, asked: Any = None, **rest: Linked) -> Array:
        is_chosen = jnp.expand_dims(y, -1) == scores.value
        return jnp.where(is_chosen, self.log_probabilities(scores, **rest), 0).sum(axis=-1)

    def mean(self, scores: Linked, asked: Any = None, **rest: Linked) -> Array:
        return (self.probabilities(scores, **rest) * jnp.nan_to_num(scores.value)).sum(axis=-1)

    def part_value(self, name: str, /, **parameters: Linked) -> Array:
        if name == CHANCE:
            return jnp.exp(self.log_density(parameters["asked"].value, **parameters))
        return super().part_value(name, **parameters)

    def sample(self, key: Array, scores: Linked, asked: Any = None, **rest: Linked) -> Array:
        at_most = jnp.cumsum(self.probabilities(scores, **rest), axis=-1)
        place = (at_most[..., :-1] < random.uniform(key, (*at_most.shape[:-1], 1))).sum(axis=-1)
        return jnp.where(jnp.abs(at_most[..., -1] - 1) < 1e-6, pick(scores.value, place), jnp.nan)


class Softmax(Categories):
    """Categories with given log odds against the first."""

    @abstractmethod
    def log_odds(self, /, *args: Any, **parameters: Any) -> Array:
        """With the later categories along a last axis."""

    def each_log_odds(self, **parameters: Linked) -> Sequence[Array]:
        return jnp.unstack(self.log_odds(**parameters), axis=-1)

    def log_probabilities(self, scores: Linked, **rest: Linked) -> Array:
        logits = starting_with(0, self.log_odds(**rest))
        return nn.log_softmax(logits, where=~jnp.isnan(scores.value))

    def log_density(self, y: Array, scores: Linked, asked: Any = None, **rest: Linked) -> Array:
        """XLA fuses a sum of a few arrays, but not one over an axis, which takes twice as long."""
        if scores.value.shape[-1] > _MOST_UNROLLED:
            return super().log_density(y, scores, **rest)
        later, odds = jnp.unstack(scores.value, axis=-1)[1:], self.each_log_odds(**rest)
        logits = [jnp.where(jnp.isnan(x), -jnp.inf, z) for x, z in zip(later, odds, strict=True)]
        top: Array = lax.stop_gradient(reduce(jnp.maximum, logits, jnp.zeros(())))
        chosen: Array = sum(jnp.where(y == x, z, 0) for x, z in zip(later, odds, strict=True))
        return chosen - top - jnp.log(sum(jnp.exp(each - top) for each in [jnp.zeros(()), *logits]))


def pick(options: Array, place: Array) -> Array:
    """The option at each place, along the last axis."""
    options = jnp.expand_dims(options, range(place.ndim + 1 - options.ndim))
    place = jnp.expand_dims(place, range(options.ndim - 1 - place.ndim))
    return jnp.take_along_axis(options, place[..., None], -1, "promise_in_bounds")[..., 0]


def starting_with(first: float, values: Array) -> Array:
    return jnp.concatenate([jnp.full_like(values[..., :1], first), values], axis=-1)


def ending_with(last: float, values: Array) -> Array:
    return jnp.concatenate([values, jnp.full_like(values[..., :1], last)], axis=-1)
