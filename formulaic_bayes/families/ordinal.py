"""Ordered categories. A higher `mu` favours higher ones, and thresholds stand for the intercept."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Mapping
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from formulaic_bayes.data.levels import NUMBER, in_order, label
from formulaic_bayes.data.missing_codes import refuse_missing_codes
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import categories, raw_values
from formulaic_bayes.errors import DataError, FormulaError, listing
from formulaic_bayes.families.base import register_family
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.families.links import LINKS, PROBABILITY_LINKS, Array, Link, Linked, Typical
from formulaic_bayes.families.tails import EVERYTHING, NOTHING, Tails, log_between, log_difference
from formulaic_bayes.graph.expressions import Expression, call
from formulaic_bayes.lazy import jnp, nn
from formulaic_bayes.syntax.arguments import Arguments, items
from formulaic_bayes.syntax.nodes import Call, Node, Text


class Ordinal(Categories):
    """F is the inverse link, and threshold k lies between categories k and k + 1."""

    links = PROBABILITY_LINKS
    auxiliary_names = ("threshold",)
    vectors = ("threshold", "scores")
    increasing: ClassVar[bool] = False

    @classmethod
    def read(cls, node: Call) -> Self:
        arguments = Arguments(node, ["link"], ["levels"])
        family = cls(arguments.choice("link", cls.links))
        if listed := arguments.get("levels"):
            family.levels = tuple(
                label(each.value) if isinstance(each, Text) else str(each).strip("`")
                for each in items(listed)
            )
            if len(set(family.levels)) < len(family.levels):
                raise FormulaError("A level is listed twice.", listed.span, "List each once.")
        return family

    def learn_levels(self, node: Node, table: Table) -> tuple[str, ...]:
        if self.levels:
            return self.levels
        refuse_missing_codes(
            node, table, "ordered", f"list them all in `{self.name}(levels=[...])`"
        )
        levels, dtype = (
            categories(node, table, keep_unused=True).labels,
            raw_values(node, table).dtype,
        )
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

    def _stopping(self, mu: Linked, threshold: Linked) -> Tails:
        """log F(threshold − mu), and its complement."""
        return Tails.of(Linked(self.link.name, threshold.value - mu.value[..., None]))


@register_family
class Cumulative(Ordinal):
    """P(y ≤ k) = F(threshold[k] − mu), so the thresholds increase."""

    name = "cumulative"
    increasing = True

    def thresholds_for(self, counts: np.ndarray) -> np.ndarray:
        return self._on_link_scale(np.cumsum(counts)[:-1] / counts.sum())

    def log_probabilities(self, mu: Linked, threshold: Linked) -> Array:
        at = self._stopping(mu, threshold)
        start = Tails(*map(_starting_with, NOTHING, at))
        end = Tails(*map(_ending_with, EVERYTHING, at))
        return log_between(start, end)

    def log_density(self, y: Array, scores: Linked, asked: Linked, **rest: Linked) -> Array:
        """Under a symmetric link, two values of F serve a row, whatever the categories."""
        if not self.link.symmetric:
            return super().log_density(y, scores, asked, **rest)
        mu, threshold = rest["mu"].value, jnp.asarray(rest["threshold"].value)
        place, count = jnp.argmax(jnp.expand_dims(y, -1) == scores.value, axis=-1), len(threshold)
        start = threshold[jnp.maximum(place - 1, 0)] - mu
        end = threshold[jnp.minimum(place, count - 1)] - mu
        mirrored = (place == count) | ((place > 0) & (start + end > 0))
        larger = Linked(self.link.name, jnp.where(mirrored, -start, end)).log
        smaller = Linked(self.link.name, jnp.where(mirrored, -end, start)).log
        return log_difference(larger, jnp.where((place == 0) | (place == count), -jnp.inf, smaller))


@register_family
class Adjacent(Ordinal):
    """P(y = k + 1, given that it is k or k + 1) = F(mu − threshold[k])."""

    name = "adjacent"

    def thresholds_for(self, counts: np.ndarray) -> np.ndarray:
        return -self._on_link_scale(counts[1:] / (counts[1:] + counts[:-1]))

    def log_probabilities(self, mu: Linked, threshold: Linked) -> Array:
        steps = Linked(self.link.name, mu.value[..., None] - threshold.value).log_odds
        return nn.log_softmax(_starting_with(0, jnp.cumsum(steps, axis=-1)))


@register_family
class Sequential(Ordinal):
    """P(y = k, given y ≥ k) = F(threshold[k] − mu)."""

    name = "sequential"

    def thresholds_for(self, counts: np.ndarray) -> np.ndarray:
        return self._on_link_scale((counts / np.cumsum(counts[::-1])[::-1])[:-1])

    def log_probabilities(self, mu: Linked, threshold: Linked) -> Array:
        stops, passes = self._stopping(mu, threshold)
        return _ending_with(0, stops) + _starting_with(0, jnp.cumsum(passes, axis=-1))


def _starting_with(first: float, values: Array) -> Array:
    return jnp.concatenate([jnp.full_like(values[..., :1], first), values], axis=-1)


def _ending_with(last: float, values: Array) -> Array:
    return jnp.concatenate([values, jnp.full_like(values[..., :1], last)], axis=-1)


def _is_numbered(levels: tuple[str, ...]) -> bool:
    """Whether labels such as `1 poor` and `2 fair` lead with increasing numbers."""
    leading = [float(found[0]) for level in levels if (found := re.match(r"\d+", level))]
    return len(leading) == len(levels) and all(low < high for low, high in pairwise(leading))
