"""Normal answers, as in factor analysis, censored at any floor and ceiling."""

from __future__ import annotations

import math

import numpy as np

from formulaic_bayes.families.gaussian import Gaussian
from formulaic_bayes.graph.expressions import Data, Expression, Operation, call
from formulaic_bayes.graph.priors import INF, default
from formulaic_bayes.items.answers import Column
from formulaic_bayes.items.types.base import Items, ItemType, register_item_type


@register_item_type
class Continuous(ItemType):
    name, location, is_continuous = "continuous", "difficulty", True
    equation = "y ~ normal({slope}({trait} - difficulty), sigma)"
    options = ("slope", "lb", "ub")

    def items(self) -> Items:
        scored, loadings = [each.item.scored for each in self.columns], self.loadings()
        mean, sd = np.nanmean(scored, axis=1), np.nanstd(scored, axis=1)
        slope, near = self.slopes(loadings * sd, sd)
        cuts = self.cuts(slope, near, -mean, -mean, sd)
        noise = sd * np.sqrt(1 - loadings**2)
        priors = [default("lognormal", math.log(0.6 * each), 1) for each in sd]
        given = {"cut": cuts, "sigma": self.auxiliary("sigma", priors, noise, (0, INF))}
        return Items(Gaussian(), slope, given, (near / noise) ** 2, noise)

    def points(self) -> np.ndarray:
        """Three inner values, then any bounds."""
        answers = (each.item.y for each in self.columns)
        inside = (np.linspace(np.nanmin(y), np.nanmax(y), 5)[1:-1] for y in answers)
        return np.column_stack([[*each, *self.section.ends.values()] for each in inside])

    def bank(self, items: Items, points: Data) -> Expression:
        """The answers to a reversed item keep their sign, so its mu changes its own."""
        signs = self.constant("direction", [float(each.item.direction) for each in self.columns])
        ends = {k: np.full(len(self.columns), v) for k, v in self.section.ends.items()}
        return call(
            "items.densities.NormalBank",
            items.family.kernel,
            slope=Operation("*", (signs, items.slope)),
            intercept=Operation("*", (-1, signs, items.parameters["cut"])),
            sigma=items.parameters["sigma"],
            **{name: self.constant(name, values) for name, values in ends.items()},
        )

    def either_side(self, column: Column) -> np.ndarray:
        y = column.item.y[column.rows]
        return np.array([[np.sum(y != self.section.ceiling)], [np.sum(y != self.section.floor)]])
