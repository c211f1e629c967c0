"""Samejima's graded response model: cumulative logits, whose cuts must increase."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from formulaic_bayes.errors import PriorError, UsageError
from formulaic_bayes.families.links import Array
from formulaic_bayes.families.ordinal import Cumulative
from formulaic_bayes.graph.expressions import Expression, Ref, call
from formulaic_bayes.graph.nodes import Derived
from formulaic_bayes.graph.priors import INF, Prior, default
from formulaic_bayes.graph.thresholds import Thresholds
from formulaic_bayes.items.answers import Column
from formulaic_bayes.items.types.base import (
    Items,
    ItemType,
    Split,
    location_names,
    priors_on,
    register_item_type,
)
from formulaic_bayes.lazy import jnp

_CLEAR_SLOPE = 0.5


@register_item_type
class Graded(ItemType):
    name, increasing = "graded", True
    equation = "logit P(y >= k) = {slope}({trait} - threshold[k])"

    def items(self) -> Items:
        slope, near = self.slopes(self.logistic_slopes())
        cuts = self.cuts(slope, near, self.cumulative_odds(near))
        return Items(Cumulative(), slope, {"threshold": self.by_step(cuts)}, 0.3 * near**2)

    def either_side(self, column: Column) -> np.ndarray:
        below = np.cumsum(column.counts)[:-1]
        return np.array([below, len(column.rows) - below])

    @property
    def _is_first(self) -> np.ndarray:
        """Of each cut. If all are their columns' first, there is no order to keep."""
        return np.diff(self.owner.value, prepend=-1) > 0

    def slope_priors(self, near: np.ndarray, unit: np.ndarray) -> list[Prior]:
        priors = super().slope_priors(near, unit)
        if self._is_first.all() or not priors_on(location_names(self.columns), self.scale.priors):
            return priors
        for column in compress(self.columns, near < -_CLEAR_SLOPE):
            raise PriorError(
                f"`{column.item.name}` runs against the other items, but a graded item with "
                "priors on its thresholds must have a positive slope.",
                column.item.listed.node.span,
                "Reverse it with a minus sign.",
            )
        return [replace(each, side=1) for each in priors]

    def free_locations(self, priors: list[Prior], near: np.ndarray, size: np.ndarray) -> Expression:
        """Each column's thresholds increase, so they have a node of their own."""
        if self._is_first.all():
            return super().free_locations(priors, near, size)
        names = location_names(self.columns)
        nodes = tuple(
            self.parameter(
                self.location,
                list(compress(names, own)),
                list(compress(priors, own)),
                np.sort(near[own]),
                size[own],
                1.0,
                kind=Thresholds,
                shift=0.0,
                weights=self.constant("weights", np.full(own.sum(), 1 / own.sum())),
                increasing=True,
            )
            for own in self.owner.value == np.arange(len(self.columns))[:, None]
        )
        return call("jnp.concatenate", nodes)

    def free_cuts(
        self, slope: Ref, by_cut: Expression, priors: list[Prior], near: np.ndarray, size: Any
    ) -> tuple[Ref, Split]:
        """Beneath the cuts lie each column's first, and the gaps."""
        if (is_first := self._is_first).all():
            return super().free_cuts(slope, by_cut, priors, near, size)
        names = list(compress(location_names(self.columns, "cut"), is_first))
        first = self.parameter("cut", names, priors[0], near[is_first], 1, slope, reported=False)
        gaps = self.parameter(
            "gap",
            [each.label("gap", level) for each in self.columns for level in each.item.levels[1:-1]],
            default("exponential", 0.3),
            np.diff(near, prepend=0)[~is_first],
            reported=False,
            bounds=(0, INF),
        )

        def split(cuts: np.ndarray) -> dict[str, np.ndarray]:
            rises = np.diff(cuts, prepend=0)[~is_first]
            if (rises <= 0).any() or np.isnan(rises[~np.isnan(cuts[~is_first])]).any():
                remedy = "Set them from the first on, rising for a positive slope and else falling."
                raise UsageError("These thresholds do not suit a graded item.", remedy=remedy)
            return {first.name: cuts[is_first], gaps.name: rises}

        value = call("items.types.graded.accumulate", first, gaps, self.owner)
        return self.builder.add(Derived, f"{self.prefix}.cuts", value), split


def accumulate(first: Array, gaps: Array, column: Array) -> Array:
    """Increasing cuts, from each column's first and the gaps; `column` gives each cut's."""
    climbed, before = jnp.cumsum(jnp.pad(gaps, (1, 0))), jnp.arange(len(column)) - column
    return first[column] + climbed[before] - climbed[before[jnp.searchsorted(column, column)]]
