"""What a type of item declares. `nominal.py` is the module to imitate."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from formulaic_bayes.families.base import Family
from formulaic_bayes.graph.expressions import Attribute, Data, Expression, Ref, call
from formulaic_bayes.graph.measurement import Bank, Slopes
from formulaic_bayes.items.columns import Column
from formulaic_bayes.items.parameters import (
    ItemParameters,
    Scale,
)
from formulaic_bayes.terms.builder import Builder

_LOGISTIC_SD = math.pi / math.sqrt(3)


class Items(NamedTuple):
    """Answers from the `family`, with mu = slope × trait + any `intercept` among the `parameters`.

    `information` and `noise` are guesses by column, at an answer's and at its residual sd.
    """

    family: Family
    slope: Ref | Data
    parameters: dict[str, Expression]
    information: np.ndarray
    noise: Any = _LOGISTIC_SD


class ItemType(ItemParameters, ABC):
    """An instance binds the items of one call. `sections.Kind` lists the attributes to set."""

    @abstractmethod
    def items(self) -> Items:
        """Add the unknowns, with starting values from the answers, and give them to a family."""

    def points(self) -> np.ndarray:
        """The categories' values by columns, padded with NaN."""
        values = (each.item.values for each in self.columns)
        return np.array(list(zip_longest(*values, fillvalue=np.nan)), dtype=float)

    def bank(self, items: Items, points: Data) -> Expression:
        slope = items.slope if self.is_ordered else self.by_step(items.slope)
        given = {"slope": slope, "scores": Attribute(points, "T"), **items.parameters}
        return call("items.densities.CategoryBank", items.family.kernel, **given)

    def loadings(self) -> np.ndarray:
        return np.array([self.scale.rough.loading(each.item) for each in self.columns])

    def logistic_slopes(self) -> np.ndarray:
        loadings = self.loadings()
        return _LOGISTIC_SD * loadings / np.sqrt(1 - loadings**2)

    def cumulative_odds(self, slopes: np.ndarray) -> np.ndarray:
        """Guesses at the cuts of a cumulative logit, whose marginal curves are flatter."""
        below = np.concatenate([np.cumsum(each.shares)[:-1] for each in self.columns])
        flattening = np.hypot(1, slopes * self.scale.unit / _LOGISTIC_SD)
        return np.log(below / (1 - below)) * flattening[self.owner.value]


ITEM_TYPES: dict[str, type[ItemType]] = {}


def register_item_type[T: type[ItemType]](kind: T) -> T:
    """Make a type available to `=~` statements, under its `name`."""
    ITEM_TYPES[kind.name] = kind
    return kind


def add_bank(
    builder: Builder, columns: list[Column], scale: Scale, trait: Ref, is_signed: bool
) -> Ref:
    own = ITEM_TYPES[columns[0].item.section.kind.name](builder, columns, scale)
    points, items = own.constant("points", own.points()), own.items()
    return builder.add(
        Bank,
        f"{own.prefix}.items",
        own.bank(items, points),
        trait=trait,
        points=points,
        is_continuous=own.is_continuous,
        information=items.information,
        signed=Slopes(items.slope.name, items.noise, own.locations) if is_signed else None,
    )
