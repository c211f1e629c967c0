"""Ordered categories. A higher `mu` favours higher ones, and thresholds stand for the intercept."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from formulaic_bayes.data.levels import NUMBER, in_order
from formulaic_bayes.data.missing_codes import refuse_missing_codes
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import categories, level_named, raw_values
from formulaic_bayes.errors import DataError, FormulaError, listing
from formulaic_bayes.families.base import register_family
from formulaic_bayes.families.categories import (
    Categories,
    Softmax,
    ending_with,
    pick,
    starting_with,
)
from formulaic_bayes.families.links import (
    LINKS,
    PROBABILITY_LINKS,
    Array,
    Link,
    Linked,
    Typical,
    log1mexp,
)
from formulaic_bayes.families.stand_ins import Given, StandIn
from formulaic_bayes.families.tails import Tails, log_difference
from formulaic_bayes.graph.expressions import Expression, call
from formulaic_bayes.lazy import jax, jnp
from formulaic_bayes.syntax.arguments import Arguments, items
from formulaic_bayes.syntax.nodes import Call, Node


class Ordinal(Categories):
    """F is the inverse link, and threshold k lies between categories k and k + 1."""

    links = PROBABILITY_LINKS
    auxiliary_names = ("threshold",)
    vectors = ("threshold", "scores")
    increasing: ClassVar[bool] = False

    @classmethod
    def read(cls, node: Call) -> Self:
        arguments = Arguments(node, ["link"], ["levels"])
        family = cls(arguments.choice("link", cls.offered_links()))
        if listed := arguments.get("levels"):
            family.levels = tuple(map(level_named, items(listed)))
            if len(set(family.levels)) < len(family.levels):
                raise FormulaError("A level is listed twice.", listed.span, "List each once.")
        return family

    def learn_levels(self, node: Node, table: Table) -> tuple[str, ...]:
        if self.levels:
            return self.levels
        refuse_missing_codes(
            node, table, "ordered", f"list them all in `{self.name}(levels=[...])`"
        )
        levels = categories(node, table, keep_unused=True).labels
        dtype = raw_values(node, table).dtype
        is_declared = isinstance(dtype, pd.CategoricalDtype) and (
            dtype.ordered or list(levels) not in (in_order(levels), sorted(levels))
        )
        if not is_declared and all(map(NUMBER.fullmatch, levels)):
            return tuple(in_order(levels))
        if is_declared or len(levels) < 3 or _is_numbered(levels):
            return levels
        example = listing((f'"{level}"' for level in levels), 8)
        raise DataError(
            f"`{node}` holds text, whose order is unknown.",
            node.span,
            f"List it from lowest to highest, as in `{self}(levels=[{example}])`, or make it an "
            "ordered categorical.",
        )

    @property
    def parts(self) -> Mapping[str, Link]:
        return {"mu": LINKS["identity"]}

    @property
    def cuts(self) -> tuple[str, ...]:
        return tuple(f"{low}|{high}" for low, high in pairwise(self.levels))

    @property
    def kinds(self) -> dict[str, float | None]:
        """Where one number must stand for the mean, it is the mean score."""
        return super().kinds | {"score": None, "mean": None}

    def typical(self, part: str, y: np.ndarray) -> Typical:
        return Typical(0.0, self.link.unit or 1.0)

    def stand_in(self, part: str, y: np.ndarray, counts: np.ndarray, given: Given) -> StandIn:
        place = np.argmax(y[:, None] == self.scores, axis=1)
        return StandIn.of_shares(place / (len(self.levels) - 1), counts, self.link)

    @abstractmethod
    def thresholds_for(self, counts: np.ndarray) -> np.ndarray:
        """The thresholds that give categories in these proportions when `mu` is 0."""

    def _on_link_scale(self, shares: np.ndarray) -> np.ndarray:
        return np.array([self.link.forward(each) for each in shares])

    def written(self, parameters: list[str]) -> str:
        return f"{super().written(parameters)}, with the {self.link.name} link"

    def describe(self) -> str:
        return " < ".join(self.levels)

    @property
    def kernel(self) -> Expression:
        return call("families.distribution.family", self.name, self.link.name)


@register_family
class Cumulative(Ordinal):
    """P(y ≤ k) = F(threshold[k] − mu), so the thresholds increase."""

    name = "cumulative"
    increasing = True

    def thresholds_for(self, counts: np.ndarray) -> np.ndarray:
        return self._on_link_scale(np.cumsum(counts)[:-1] / counts.sum())

    def log_density(self, y: Array, scores: Linked, asked: Any = None, **rest: Linked) -> Array:
        """Two values of F serve a row, both from the smaller tail, so that nothing cancels."""
        place = jnp.argmax(jnp.expand_dims(y, -1) == scores.value, axis=-1)
        mu, is_void = rest["mu"].value, jnp.isnan(scores.value)
        inner = jnp.where(is_void[..., 1:], jnp.inf, rest["threshold"].value)
        lower, upper = starting_with(-jnp.inf, inner), ending_with(jnp.inf, inner)
        start, end = pick(lower, place) - mu, pick(upper, place) - mu
        if self.link.is_log_odds:
            # F(end) − F(start) = F(end) F(−start) (1 − exp(start − end)); the last is free of mu.
            of_width = log1mexp(jnp.where(is_void, -1, lower - upper))
            return pick(of_width, place) + _log_logistics(end, -start)
        is_last = place == (~is_void).sum(axis=-1) - 1
        is_end, is_low = is_last | (place == 0), ~is_last & ((place == 0) | (start + end < 0))
        near, far = jnp.where(is_low, end, start), jnp.where(is_low, start, end)
        larger = Linked(self.link.name, near).log_chance_of(is_low)
        smaller = Linked(self.link.name, jnp.where(is_end, 0, far)).log_chance_of(is_low)
        return log_difference(larger, jnp.where(is_end, -jnp.inf, smaller))


@register_family
class Adjacent(Ordinal, Softmax):
    """P(y = k + 1, given that it is k or k + 1) = F(mu − threshold[k])."""

    name = "adjacent"

    def thresholds_for(self, counts: np.ndarray) -> np.ndarray:
        return -self._on_link_scale(counts[1:] / (counts[1:] + counts[:-1]))

    def log_odds(self, mu: Linked, threshold: Linked) -> Array:
        steps = Linked(self.link.name, mu.value[..., None] - threshold.value).log_odds
        return jnp.cumsum(steps, axis=-1)

    def each_log_odds(self, **parameters: Linked) -> Sequence[Array]:
        """Under the logit, only the thresholds need summing, and not every row's steps."""
        if not self.link.is_log_odds:
            return super().each_log_odds(**parameters)
        passed = jnp.unstack(jnp.cumsum(parameters["threshold"].value, axis=-1), axis=-1)
        return [k * parameters["mu"].value - cut for k, cut in enumerate(passed, start=1)]


@register_family
class Sequential(Ordinal):
    """P(y = k, given y ≥ k) = F(threshold[k] − mu)."""

    name = "sequential"

    def thresholds_for(self, counts: np.ndarray) -> np.ndarray:
        return self._on_link_scale((counts / np.cumsum(counts[::-1])[::-1])[:-1])

    def log_probabilities(self, scores: Linked, mu: Linked, threshold: Linked) -> Array:
        stops, passes = Tails.of(Linked(self.link.name, threshold.value - mu.value[..., None]))
        stops = jnp.where(jnp.isnan(scores.value[..., 1:]), 0, stops)
        return ending_with(0, stops) + starting_with(0, jnp.cumsum(passes, axis=-1))


def _log_logistics(a: Array, b: Array) -> Array:
    """log σ(a) + log σ(b). It and its derivatives share two exponentials and one logarithm."""

    def small(x: Array) -> Array:
        return jnp.exp(jnp.where(x < 0, x, -x))

    def total(a: Array, b: Array) -> Array:
        linear = jnp.where(a < 0, a, 0) + jnp.where(b < 0, b, 0)
        return linear - jnp.log1p(small(a) + small(b) + small(a) * small(b))

    def with_change(at: tuple[Array, Array], steps: tuple[Array, Array]) -> tuple[Array, Array]:
        by_a, by_b = (jnp.where(x < 0, 1, small(x)) / (1 + small(x)) for x in at)
        return total(*at), by_a * steps[0] + by_b * steps[1]

    differentiable = jax.custom_jvp(total)
    differentiable.defjvp(with_change)
    return differentiable(a, b)


def _is_numbered(levels: tuple[str, ...]) -> bool:
    """Whether labels such as `1 poor` and `2 fair` lead with increasing numbers."""
    leading = [float(found[0]) for level in levels if (found := re.match(r"\d+", level))]
    return len(leading) == len(levels) and all(low < high for low, high in pairwise(leading))
