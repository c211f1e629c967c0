"""The Rasch model and its descendants, which are adjacent-category logits."""

from __future__ import annotations

from typing import Any

import numpy as np

from formulaic_bayes.families.ordinal import Adjacent
from formulaic_bayes.graph.expressions import Data, Expression, Index, Operation, Ref, call
from formulaic_bayes.graph.priors import default
from formulaic_bayes.items.answers import Column
from formulaic_bayes.items.types.base import (
    CUT_WIDTH,
    Items,
    ItemType,
    between,
    location_names,
    register_item_type,
)


@register_item_type
class GeneralisedPartialCredit(ItemType):
    name = "gpcm"
    equation = "log P(k)/P(k - 1) = {slope}({trait} - threshold[k])"

    def items(self) -> Items:
        spreads = np.array([max(np.std(each.scored), 0.5) for each in self.columns])
        slope, near = self.slopes(self.logistic_slopes() / np.maximum(1.1 * spreads, 1))
        step_odds = np.concatenate([-np.diff(np.log(each.shares)) for each in self.columns])
        cuts = self.by_step(self.cuts(slope, near, step_odds))
        return Items(Adjacent(), slope, {"threshold": cuts}, (near * spreads) ** 2)


@register_item_type
class PartialCredit(GeneralisedPartialCredit):
    name, free_slope = "pcm", False


@register_item_type
class TwoParameter(GeneralisedPartialCredit):
    name, location, is_binary = "twopl", "difficulty", True
    equation = "logit P(1) = {slope}({trait} - difficulty)"


@register_item_type
class Rasch(TwoParameter):
    name, free_slope = "rasch", False


@register_item_type
class RatingScale(PartialCredit):
    name, shares_categories = "rating_scale", True
    equation = f"{PartialCredit.equation}, with threshold[k] = difficulty + step[k]"

    def cuts(self, slope: Ref | Data, slopes: np.ndarray, near: np.ndarray, *_: Any) -> Expression:
        columns, prior = self.columns, default("normal", 0, CUT_WIDTH)
        near = near.reshape(len(columns), -1)
        names = [each.label("difficulty") for each in columns]
        difficulty = self.parameter("difficulty", names, prior, near.mean(axis=1), 1, 1.0)
        cuts: Expression = Index(difficulty, self.owner)
        if len(steps := between(columns[0].item)) > 1:
            quantity = self.prefix.replace(f".{self.name}", ".step")
            names = [(quantity, f"{quantity}[{each}]") for each in steps]
            free = self.parameter("step", names[:-1], prior, (near.mean(axis=0) - near.mean())[:-1])
            closing = call("jnp.negative", call("jnp.sum", free, keepdims=True))
            last = self.derived("last_step", names[-1:], closing)
            tiled = call("jnp.tile", call("jnp.concatenate", (free, last)), len(columns))
            cuts = Operation("+", (cuts, tiled))
        return self.with_shifts(self.derived("threshold", location_names(columns), cuts))

    def either_side(self, column: Column) -> np.ndarray:
        """The thresholds move together, so every answer bounds them all."""
        sides = super().either_side(column)
        return 0 * sides + sides.sum(axis=1, keepdims=True)
