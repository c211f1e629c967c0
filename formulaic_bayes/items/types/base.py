"""A type of item: its slopes and locations, with their default priors. Imitate `nominal.py`.

Where a slope is free, the unknown beneath a threshold is the cut, slope × threshold, and the
default prior is on that: a weak item's threshold is a ratio with heavy tails, but its cut is well
determined. A `prior` statement on a threshold makes the thresholds the unknowns.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np

from formulaic_bayes.conventions import Convention
from formulaic_bayes.errors import UsageError, listing
from formulaic_bayes.families.base import Family
from formulaic_bayes.graph.expressions import (
    Attribute,
    Data,
    Expression,
    Index,
    Operation,
    Ref,
    call,
)
from formulaic_bayes.graph.labels import Labels, Plate, Report
from formulaic_bayes.graph.measurement import Bank, Slopes
from formulaic_bayes.graph.priors import Prior, default
from formulaic_bayes.graph.thresholds import Thresholds
from formulaic_bayes.items.answers import Column, ObservedItem
from formulaic_bayes.items.rough_scores import RoughScores
from formulaic_bayes.items.statement import Kind
from formulaic_bayes.syntax.nodes import PriorStatement
from formulaic_bayes.terms.builder import Builder

type Names = list[tuple[str, str]]
"""Each element's quantity and label."""
type Split = Callable[[np.ndarray], dict[str, np.ndarray]]
"""From values of the cuts to those of the unknowns beneath them."""

CUT_WIDTH = 4.0
_SLOPE_WIDTH = 2.5
# Chains start close to the guesses, so that none starts in the trait's mirror image.
_START = 0.15
_LOGISTIC_SD = math.pi / math.sqrt(3)


@dataclass(frozen=True)
class TraitScale:
    """The trait as items see it.

    `unit` is its plausible sd, and `origin` its mean at the predictors' means, if that is not 0.
    If only a convention tells its sign, it has `markers`, whose slopes keep theirs.
    """

    trait: str
    unit: float
    origin: Ref | None
    rough: RoughScores
    markers: Sequence[ObservedItem]
    priors: Sequence[PriorStatement]


def priors_on(names: Names, priors: Sequence[PriorStatement]) -> list[PriorStatement]:
    labels = Labels(_report("", names).entries(""))
    return [each for each in priors if labels.find(each.target.value)]


def slope_names(columns: Sequence[Column]) -> Names:
    if not columns[0].item.section.kind.is_ordered:
        return [each.label("slope", level) for each in columns for level in each.item.levels[1:]]
    return [each.label("slope") for each in columns]


def location_names(columns: Sequence[Column], quantity: str = "") -> Names:
    kind = columns[0].item.section.kind
    quantity = quantity or kind.location
    if kind.location == "threshold":
        return [each.label(quantity, x) for each in columns for x in between(each.item)]
    if not kind.is_ordered:
        return [each.label(quantity, x) for each in columns for x in each.item.levels[1:]]
    return [each.label(quantity) for each in columns]


def between(item: ObservedItem) -> list[str]:
    return [f"{low}|{high}" for low, high in pairwise(item.levels)]


class Items(NamedTuple):
    """Answers from the `family`, with mu = slope × trait + any `intercept` among the `parameters`.

    `information` and `noise` are guesses by column, at an answer's and at its residual sd.
    """

    family: Family
    slope: Ref | Data
    parameters: dict[str, Expression]
    information: np.ndarray
    noise: Any = _LOGISTIC_SD


class ItemType(Kind, ABC):
    """An instance binds the items of one call. `Kind` lists the attributes to set.

    Locations lie end to end for all the columns, and `owner` gives each one's column.
    """

    def __init__(self, builder: Builder, columns: list[Column], scale: TraitScale) -> None:
        self.builder, self.columns, self.scale = builder, columns, scale
        self.section = columns[0].item.section
        self.prefix = builder.fresh(f"{scale.trait}.{self.name}")
        counts = np.array([max(len(each.item.levels) - 1, 1) for each in columns])
        self.owner = self.constant("owner", np.repeat(np.arange(len(columns)), counts))
        steps = np.minimum(np.arange(counts.max()), counts[:, None] - 1)
        self.places = self.constant("places", (np.cumsum(counts) - counts)[:, None] + steps)
        self.locations: tuple[str, ...] = ()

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

    def add_bank(self, trait: Ref) -> Ref:
        points, items = self.constant("points", self.points()), self.items()
        slopes = Slopes(items.slope.name, items.noise, self.locations)
        return self.builder.add(
            Bank,
            f"{self.prefix}.items",
            self.bank(items, points),
            trait=trait,
            points=points,
            is_continuous=self.is_continuous,
            information=items.information,
            signed=slopes if self.scale.markers else None,
        )

    def slopes(self, guess: np.ndarray, size: Any = 1.0) -> tuple[Ref | Data, np.ndarray]:
        """From a guess at the change for one sd of the trait, and the size of a large change."""
        if not self.section.free_slope:
            return self.constant("ones", np.ones(len(guess))), np.ones(len(guess))
        near, unit = guess / self.scale.unit, np.broadcast_to(size / self.scale.unit, len(guess))
        priors = self.slope_priors(near, unit)
        owners = range(len(guess)) if self.is_ordered else self.owner.value
        for marker in self.scale.markers:
            if marked := [at for at, x in enumerate(owners) if self.columns[x].item is marker]:
                at = max(marked, key=lambda each: abs(near[each]))
                near[at] = near[at] or unit[at]
                priors[at] = replace(priors[at], side=int(np.sign(near[at])))
        return self.parameter("slope", slope_names(self.columns), priors, near, unit), near

    def slope_priors(self, near: np.ndarray, unit: np.ndarray) -> list[Prior]:
        return [default("normal", 0, _SLOPE_WIDTH * each) for each in unit]

    def cuts(
        self, slope: Ref | Data, slopes: np.ndarray, near: np.ndarray, mid: Any = 0, size: Any = 1
    ) -> Expression:
        """slope × location, from guesses at both; `mid` and `size` place the cuts' prior."""
        names, name = location_names(self.columns), self.location
        mid, size = (np.broadcast_to(each, len(near)) for each in (mid, size))
        priors = [default("normal", x, CUT_WIDTH * y) for x, y in zip(mid, size, strict=True)]
        if isinstance(slope, Data):
            return self.with_shifts(self.parameter(name, names, priors, near, size, per_trait=1.0))
        # A continuous item's difficulty is where its mean is 0, which may be far from any answer.
        is_far = mid.any() and Convention.DIF_FREES_VARIANCES.in_force
        by_cut = Index(slope, self.owner)
        zero = Operation("/", (self.constant("mid", mid), by_cut)) if is_far else None
        if priors_on(names, self.scale.priors):
            ratio = slopes[self.owner.value]
            widths = np.hypot(mid, CUT_WIDTH * size) / np.abs(ratio)
            priors = [default("normal", 0, each) for each in widths]
            locations = self.free_locations(priors, near / ratio, 0.2 * size / abs(ratio))
            return Operation("*", (by_cut, self.with_shifts(locations, zero)))
        cuts, split = self.free_cuts(slope, by_cut, priors, near, size)
        invert = partial(self._solve_for_cuts, slope, split)
        locations = self.derived(name, names, Operation("/", (cuts, by_cut)), invert=invert)
        self.with_shifts(locations, zero)
        return cuts

    def free_locations(self, priors: list[Prior], near: np.ndarray, size: np.ndarray) -> Expression:
        """The locations as the unknowns."""
        node = self.parameter(self.location, location_names(self.columns), priors, near, size, 1.0)
        self.locations = (node.name,)
        return node

    def free_cuts(
        self, slope: Ref, by_cut: Expression, priors: list[Prior], near: np.ndarray, size: Any
    ) -> tuple[Ref, Split]:
        """The cuts as the unknowns; `by_cut` has each one's slope."""
        names = location_names(self.columns, "cut")
        cuts = self.parameter("cut", names, priors, near, size, by_cut, reported=False)
        return cuts, lambda values: {cuts.name: values}

    def _solve_for_cuts(
        self, slope: Ref, split: Split, given: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        locations = given[f"{self.prefix}.{self.location}"]
        slopes = given.get(slope.name, np.full(len(self.columns), np.nan))
        cuts = slopes[self.owner.value] * locations
        if (np.isnan(cuts) != np.isnan(locations)).any():
            cause = f"A {self.location} is set, but not its item's slope."
            raise UsageError(cause, remedy="Set both.")
        return split(cuts)

    def with_shifts(self, locations: Expression, zero: Expression = None) -> Expression:
        """Report how much higher on the trait an item lies for each group than for its first.

        That is the difference in the locations, less any `zero`, averaged by their precisions.
        """
        first: dict[str, int] = {}
        names, weights = [], []
        for at, column in enumerate(self.columns):
            reference = first.setdefault(column.item.name, at)
            if reference != at and (own := self._precisions(column, self.columns[reference])).any():
                names.append(column.label("dif"))
                weights.append(np.zeros(len(self.owner.value)))
                weights[-1][self.owner.value == at] = own / own.sum()
                weights[-1][self.owner.value == reference] -= own / own.sum()
        if names:
            measured = Operation("-", (locations, zero)) if zero else locations
            shifts = Operation("@", (self.constant("contrasts", weights), measured))
            self.derived("dif", names, shifts)
        return locations

    def _precisions(self, column: Column, reference: Column) -> np.ndarray:
        """Of each location's difference, as for a log odds ratio: 1/(1/a + 1/b + 1/c + 1/d)."""
        counts = np.vstack([self.either_side(column), self.either_side(reference)])
        if not Convention.DIF_FREES_VARIANCES.in_force:
            return np.ones(counts.shape[1])
        if not (is_informed := counts.all(axis=0)).all():
            outcome = "is not reported"
            if is_informed.any():
                outcome = f"leaves out {listing(compress(between(column.item), ~is_informed))}"
            cause = "as one of its two groups gave too few kinds of answer"
            self.builder.notes.append(f"{column.label('dif')[1]} {outcome}, {cause}.")
        return is_informed / (1 / np.maximum(counts, 1)).sum(axis=0)

    def either_side(self, column: Column) -> np.ndarray:
        """Two rows: how many answers bound each of its locations from below, and from above."""
        return np.array([column.counts[:-1], column.counts[1:]])

    def by_step(self, flat: Expression) -> Expression:
        """Columns by steps, where a short item repeats its last."""
        return Index(flat, self.places)

    def constant(self, name: str, value: Any) -> Data:
        return self.builder.constant(f"{self.prefix}.{name}", value)

    def parameter(
        self,
        name: str,
        names: Names,
        priors: Any,
        near: Any,
        size: Any = 1,
        per_trait: Expression = None,
        **fields: Any,
    ) -> Ref:
        """A location moves by `per_trait` with the trait's origin, as does its default prior."""
        if per_trait is not None and self.scale.origin:
            fields |= {"kind": Thresholds, "shift": Operation("*", (per_trait, self.scale.origin))}
        report = _report(f"{self.prefix}.{name}", names)
        return self.builder.parameter(report, priors, near, _START * size, **fields)

    def auxiliary(self, name: str, priors: Any, near: Any, bounds: tuple[float, float]) -> Ref:
        """A further parameter of each column, which the trait's origin and sign leave alone."""
        names = [each.label(name) for each in self.columns]
        return self.parameter(name, names, priors, near, bounds=bounds)

    def derived(self, name: str, names: Names, value: Expression, **fields: Any) -> Ref:
        return self.builder.derived(_report(f"{self.prefix}.{name}", names), value, **fields)


ITEM_TYPES: dict[str, type[ItemType]] = {}


def register_item_type[T: type[ItemType]](kind: T) -> T:
    """Make a type available to `=~` statements, under its `name`."""
    ITEM_TYPES[kind.name] = kind
    return kind


def _report(quantity: str, names: Names) -> Report:
    plate = Plate("item", tuple(label for _, label in names))
    return Report(quantity, (plate,), own_names=tuple(names))
