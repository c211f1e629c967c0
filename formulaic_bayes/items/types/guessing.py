"""Birnbaum's three-parameter logistic model, in which the least able may guess right."""

from __future__ import annotations

from typing import Any

from formulaic_bayes.families.categories import Categories
from formulaic_bayes.families.links import Array, Linked
from formulaic_bayes.graph.expressions import Expression, call
from formulaic_bayes.graph.priors import default
from formulaic_bayes.items.types.base import Items, ItemType, register_item_type
from formulaic_bayes.lazy import jnp


@register_item_type
class ThreeParameter(ItemType):
    name, location, is_binary = "threepl", "difficulty", True
    equation = "P(1) = guess + (1 - guess) * logistic({slope}({trait} - difficulty))"

    def items(self) -> Items:
        slope, near = self.slopes(self.logistic_slopes())
        cuts = self.cuts(slope, near, self.cumulative_odds(near))
        guess = self.auxiliary("guess", default("beta", 2, 10), 0.15, (0, 1))
        return Items(Guessing(), slope, {"cut": cuts, "guess": guess}, near**2 / 4)


class Guessing(Categories):
    """P(the second category) = guess + (1 − guess) σ(mu − cut)."""

    links = ("logit",)

    @property
    def kernel(self) -> Expression:
        return call("items.types.guessing.Guessing")

    def log_density(self, y: Array, scores: Linked, asked: Any = None, **rest: Linked) -> Array:
        guess, knows = rest["guess"], Linked("logit", rest["mu"].value - rest["cut"].value)
        right = jnp.log(guess.value + (1 - guess.value) * knows.value)
        wrong = guess.log_complement + knows.log_complement
        return jnp.where(y == scores.value[..., 1], right, wrong)
