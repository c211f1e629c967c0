"""Bock's nominal response model, for categories that have no order."""

from __future__ import annotations

import numpy as np

from formulaic_bayes.families.categorical import Categorical
from formulaic_bayes.graph.expressions import call
from formulaic_bayes.graph.priors import default
from formulaic_bayes.items.answers import Column
from formulaic_bayes.items.types.base import (
    CUT_WIDTH,
    Items,
    ItemType,
    location_names,
    register_item_type,
)


@register_item_type
class Nominal(ItemType):
    name, location, is_ordered = "nominal", "intercept", False
    equation = "log P(k)/P(first) = slope[k] * {trait} + intercept[k]"

    def items(self) -> Items:
        means = [self._mean_score_by_level(each) for each in self.columns]
        slopes, near = self.slopes(np.concatenate([1.5 * (x[1:] - x[0]) for x in means]))
        intercepts = self.parameter(
            "intercept",
            location_names(self.columns),
            default("normal", 0, CUT_WIDTH),
            np.concatenate([np.log(each.shares[1:] / each.shares[0]) for each in self.columns]),
            per_trait=call("jnp.negative", slopes),
        )
        information = (near[self.places.value] ** 2).max(axis=1) / 4
        return Items(Categorical(), slopes, {"intercept": self.by_step(intercepts)}, information)

    def _mean_score_by_level(self, column: Column) -> np.ndarray:
        rest, counts = self.scale.rough.rest(column.item)[column.rows], column.counts
        return np.bincount(column.scored.astype(int), rest, len(counts)) / (counts + 2)
