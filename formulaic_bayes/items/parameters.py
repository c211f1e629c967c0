"""The slopes and locations of a section's items, with their default priors.

Where a slope is free, the unknown beneath a threshold is the cut, slope × threshold, and the
default prior is on that: a weak item's threshold is a ratio with heavy tails, but its cut is well
determined. A `prior` statement on a threshold makes the thresholds the unknowns.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, pairwise
from typing import Any

import numpy as np

from formulaic_bayes.conventions import Convention
from formulaic_bayes.errors import PriorError, UsageError, listing
from formulaic_bayes.graph.expressions import Data, Expression, Operation, Ref, call
from formulaic_bayes.graph.labels import Labels, Plate, Report
from formulaic_bayes.graph.nodes import Derived
from formulaic_bayes.graph.priors import INF, Prior, default
from formulaic_bayes.graph.thresholds import Thresholds
from formulaic_bayes.items.columns import Column, ReadItem
from formulaic_bayes.items.direction import Rough
from formulaic_bayes.syntax.nodes import PriorStatement
from formulaic_bayes.terms.builder import Builder

type Names = list[tuple[str, str]]
"""Each element's quantity and label."""

CUT_WIDTH = 4.0
_SLOPE_WIDTH, _CLEAR_SLOPE = 2.5, 0.5
# Chains start close to the guesses, so that none starts in the trait's mirror image.
_START = 0.15


@dataclass(frozen=True)
class Scale:
    """The trait as items see it.

    `unit` is its plausible sd, and `origin` its mean at the predictors' means, if that is not 0.
    The slopes of the `markers` keep their signs.
    """

    trait: str
    unit: float
    origin: Ref | None
    rough: Rough
    markers: Sequence[ReadItem]
    priors: Sequence[PriorStatement]


def priors_on(names: Names, priors: Sequence[PriorStatement]) -> list[PriorStatement]:
    labels = Labels(_report("", names).entries(""))
    return [each for each in priors if labels.find(each.target.value)]


def slope_names(columns: Sequence[Column]) -> Names:
    if columns[0].item.section.kind.form == "nominal":
        return [each.label("slope", level) for each in columns for level in each.item.levels[1:]]
    return [each.label("slope") for each in columns]


def location_names(columns: Sequence[Column], quantity: str = "") -> Names:
    kind = columns[0].item.section.kind
    quantity = quantity or kind.location
    if kind.location == "threshold":
        return [each.label(quantity, x) for each in columns for x in between(each.item)]
    if kind.form == "nominal":
        return [each.label(quantity, x) for each in columns for x in each.item.levels[1:]]
    return [each.label(quantity) for each in columns]


def between(item: ReadItem) -> list[str]:
    return [f"{low}|{high}" for low, high in pairwise(item.levels)]


class Unknowns:
    """Locations lie end to end for all the columns, and `owner` gives each one's column."""

    def __init__(self, builder: Builder, columns: list[Column], scale: Scale) -> None:
        self.builder, self.columns, self.scale = builder, columns, scale
        self.section = columns[0].item.section
        self.kind = self.section.kind
        self.name = builder.fresh(f"{scale.trait}.{self.kind.name}")
        counts = np.array([max(len(each.item.levels) - 1, 1) for each in columns])
        self.owner = self.constant("owner", np.repeat(np.arange(len(columns)), counts))
        steps = np.minimum(np.arange(counts.max())[:, None], counts - 1)
        self.places = self.constant("places", np.cumsum(counts) - counts + steps)
        self.is_first = np.diff(self.owner.value, prepend=-1) > 0
        self.locations: tuple[str, ...] = ()

    def slopes(self, guess: np.ndarray, size: Any = 1.0) -> tuple[Ref | Data, np.ndarray]:
        """From a guess at the change for one sd of the trait, and the size of a large change."""
        if not self.section.free_slope:
            return self.constant("ones", np.ones(len(guess))), np.ones(len(guess))
        near, unit = guess / self.scale.unit, np.broadcast_to(size / self.scale.unit, len(guess))
        priors = [default("normal", 0, _SLOPE_WIDTH * each) for each in unit]
        owners = self.owner.value if self.kind.form == "nominal" else range(len(guess))
        if self._is_graded and priors_on(location_names(self.columns), self.scale.priors):
            self._refuse_negative(near)
            priors = [replace(each, side=1) for each in priors]
        for marker in self.scale.markers:
            if marked := [at for at, x in enumerate(owners) if self.columns[x].item is marker]:
                at = max(marked, key=lambda each: abs(near[each]))
                near[at] = near[at] or unit[at]
                priors[at] = replace(priors[at], side=int(np.sign(near[at])))
        return self.parameter("slope", slope_names(self.columns), priors, near, unit), near

    def cuts(
        self, slope: Ref | Data, slopes: np.ndarray, near: np.ndarray, mid: Any = 0, size: Any = 1
    ) -> Expression:
        """slope × location, from guesses at both; `mid` and `size` place the cuts' prior."""
        names, name = location_names(self.columns), self.kind.location
        mid, size = (np.broadcast_to(each, len(near)) for each in (mid, size))
        priors = [default("normal", x, CUT_WIDTH * y) for x, y in zip(mid, size, strict=True)]
        if isinstance(slope, Data):
            return self.with_shifts(self.parameter(name, names, priors, near, size, per_trait=1.0))
        # A continuous item's difficulty is where its mean is 0, which may be far from any answer.
        is_far = mid.any() and Convention.DIF_FREES_VARIANCES.in_force
        by_cut = call("items.densities.at", slope, self.owner)
        zero = Operation("/", (self.constant("mid", mid), by_cut)) if is_far else None
        if priors_on(names, self.scale.priors):
            ratio = slopes[self.owner.value]
            widths = np.hypot(mid, CUT_WIDTH * size) / np.abs(ratio)
            priors = [default("normal", 0, each) for each in widths]
            locations = self._locations(priors, near / ratio, 0.2 * size / abs(ratio))
            return Operation("*", (by_cut, self.with_shifts(locations, zero)))
        labels = location_names(self.columns, "cut")
        if self._is_graded:
            cuts, *beneath = self._increasing_cuts(labels, slope, priors[0], near)
        else:
            cuts = self.parameter("cut", labels, priors, near, size, by_cut, reported=False)
            beneath = [cuts]
        invert = partial(self._solve_for_cuts, slope, beneath)
        locations = self.derived(name, names, Operation("/", (cuts, by_cut)), invert=invert)
        self.with_shifts(locations, zero)
        return cuts

    @property
    def _is_graded(self) -> bool:
        return self.kind.form == "graded" and not self.is_first.all()

    def _refuse_negative(self, slopes: np.ndarray) -> None:
        for column, slope in zip(self.columns, slopes, strict=True):
            if slope < -_CLEAR_SLOPE:
                raise PriorError(
                    f"`{column.item.name}` runs against the other items, but a graded item with "
                    "priors on its thresholds must have a positive slope.",
                    column.item.listed.node.span,
                    "Reverse it with a minus sign.",
                )

    def _locations(self, priors: list[Prior], near: np.ndarray, size: np.ndarray) -> Expression:
        """The locations as unknowns. A graded item's must increase, so each has its own node."""
        names, name = location_names(self.columns), self.kind.location
        if not self._is_graded:
            node = self.parameter(name, names, priors, near, size, per_trait=1.0)
            self.locations = (node.name,)
            return node
        nodes = []
        for at in range(len(self.columns)):
            own = np.flatnonzero(self.owner.value == at)
            nodes.append(
                self.parameter(
                    name,
                    [names[each] for each in own],
                    [priors[each] for each in own],
                    np.sort(near[own]),
                    size[own],
                    1.0,
                    kind=Thresholds,
                    shift=0.0,
                    weights=self.constant("weights", np.full(len(own), 1 / len(own))),
                    increasing=True,
                )
            )
        return call("jnp.concatenate", tuple(nodes))

    def _increasing_cuts(
        self, labels: Names, slope: Ref, prior: Prior, near: np.ndarray
    ) -> tuple[Ref, Ref, Ref]:
        """The cuts, and beneath them each column's first and the gaps."""
        firsts = [each for each, is_first in zip(labels, self.is_first, strict=True) if is_first]
        first = self.parameter("cut", firsts, prior, near[self.is_first], 1, slope, reported=False)
        gaps = self.parameter(
            "gap",
            [each.label("gap", level) for each in self.columns for level in each.item.levels[1:-1]],
            default("exponential", 0.3),
            np.diff(near, prepend=0)[~self.is_first],
            reported=False,
            bounds=(0, INF),
        )
        value = call("items.densities.accumulate", first, gaps, self.owner)
        return self.builder.add(Derived, f"{self.name}.cuts", value), first, gaps

    def _solve_for_cuts(
        self, slope: Ref, beneath: list[Ref], given: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        locations = given[f"{self.name}.{self.kind.location}"]
        slopes = given.get(slope.name, np.full(len(self.columns), np.nan))
        cuts = slopes[self.owner.value] * locations
        if (np.isnan(cuts) != np.isnan(locations)).any():
            cause = f"A {self.kind.location} is set, but not its item's slope."
            raise UsageError(cause, remedy="Set both.")
        if len(beneath) == 1:
            return {beneath[0].name: cuts}
        gaps = np.diff(cuts, prepend=0)[~self.is_first]
        if (gaps <= 0).any() or np.isnan(gaps[~np.isnan(cuts[~self.is_first])]).any():
            remedy = "Set them from the first on, rising for a positive slope and else falling."
            raise UsageError("These thresholds do not suit a graded item.", remedy=remedy)
        return {beneath[0].name: cuts[self.is_first], beneath[1].name: gaps}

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
        counts = np.vstack([column.either_side, reference.either_side])
        if not Convention.DIF_FREES_VARIANCES.in_force:
            return np.ones(counts.shape[1])
        if not (is_informed := counts.all(axis=0)).all():
            outcome = "is not reported"
            if is_informed.any():
                outcome = f"leaves out {listing(compress(between(column.item), ~is_informed))}"
            cause = "as one of its two groups gave too few kinds of answer"
            self.builder.notes.append(f"{column.label('dif')[1]} {outcome}, {cause}.")
        return is_informed / (1 / np.maximum(counts, 1)).sum(axis=0)

    def by_step(self, flat: Expression) -> Expression:
        """Steps by columns, where a short item repeats its last."""
        return call("items.densities.at", flat, self.places)

    def constant(self, name: str, value: Any) -> Data:
        return self.builder.constant(f"{self.name}.{name}", value)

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
        report = _report(f"{self.name}.{name}", names)
        return self.builder.parameter(report, priors, near, _START * size, **fields)

    def derived(self, name: str, names: Names, value: Expression, **fields: Any) -> Ref:
        report = _report(f"{self.name}.{name}", names)
        return self.builder.add(Derived, report.quantity, value, report=report, **fields)


def _report(quantity: str, names: Names) -> Report:
    plate = Plate("item", tuple(label for _, label in names))
    return Report(quantity, (plate,), own_names=tuple(names))
