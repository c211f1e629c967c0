"""Conditional effects: predictions along one or two predictors, with the rest held still."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes import limits
from formulaic_bayes.data import weighted
from formulaic_bayes.data.levels import label
from formulaic_bayes.errors import UsageError, listing, suggest
from formulaic_bayes.graph.likelihoods import Unit
from formulaic_bayes.results.draws.estimates import Estimates
from formulaic_bayes.results.estimands.predictors import (
    counted_values,
    fixed_values,
    levels,
    right_sides,
)
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.prediction.predictions import Question
from formulaic_bayes.syntax.nodes import Chain, Name, Node, Relation

_POINTS = 100
_MOST_CURVES = 12


@dataclass(frozen=True)
class Predictor:
    """A column's `values` along an axis, the `few` that tell lines apart, and where it rests."""

    name: str
    is_discrete: bool
    values: Sequence[Any]
    few: Sequence[Any]
    rest: Any


@dataclass(frozen=True)
class Curve:
    """`table` is indexed by the `predictors`, and then by category if the response has them.

    `held` has the other columns' values.
    """

    predictors: tuple[Predictor, ...]
    table: pd.DataFrame
    held: Mapping[str, Any]

    @property
    def moves(self) -> bool:
        """False if a predictor belongs only to another response or part."""
        means, axes = self.table["mean"], set(range(self.table.index.nlevels))
        others = (sorted(axes - {at}) for at in range(len(self.predictors)))
        along = (means.groupby(level=each) if each else means for each in others)
        return all(np.max(each.max() - each.min()) > 1e-12 * means.abs().max() for each in along)


def conditional_effects(
    fit: Fitted,
    effect: str | Sequence[str],
    *,
    kind: str = "mean",
    at: Mapping[str, Any] | None = None,
    prob: float = 0.95,
    response: str | None = None,
) -> pd.DataFrame:
    """Predictions along one predictor, or two as in `"age:sex"`, with group effects at zero.

    Other predictors rest at their means or reference levels, which `attrs["held"]` lists.
    `at` moves them, or gives the values of those shown.
    """
    conditions = Conditions(fit, response, kind, at)
    return conditions.curves([conditions.asked(effect)], prob)[0].table


def held_still(question: Question, held: Mapping[str, Any]) -> list[str]:
    settings = [f"{name} = {brief(value)}" for name, value in held.items()]
    settings += ["group effects at zero"] * bool(question.bound.grids)
    return settings + ["traits at their means"] * question.has_traits


def brief(value: object) -> str:
    return label(float(f"{value:.4g}")) if isinstance(value, float) else label(value)


class Conditions:
    """The predictors that a question depends on, and the settings that the user has fixed."""

    def __init__(
        self, fit: Fitted, response: str | None, kind: str, at: Mapping[str, Any] | None
    ) -> None:
        question = Question.of(fit.model, response, kind, "zero", fit.seed)
        self.question, self.posterior, bound = question, fit.posterior, question.bound
        if question.response.unit is Unit.RUN:
            cause = "A rule's predictions depend on earlier trials, so no predictor can be varied."
            raise UsageError(cause, remedy="Use `contrast`, `plot_subjects` or `plot_choices`.")
        names = {name.name: name for name, need in bound.required if need in question.needs}
        self.predictors = {text: self._read(name) for text, name in names.items()}
        self.at = fixed_values(at)
        for name in self.at:
            self._named(name)

    def asked(self, effect: str | Sequence[str]) -> tuple[str, ...]:
        """One name, two in a list, or two joined by a colon."""
        if isinstance(effect, str):
            effect = [effect] if effect in self.predictors else effect.split(":")
        if np.ndim(effect) != 1 or not 1 <= len(set(effect)) == len(effect) <= 2:
            remedy = 'Name one predictor or two, as in `"age"` or `"age:sex"`.'
            raise UsageError(f"{effect!r} cannot be shown as an effect.", remedy=remedy)
        return tuple(self._named(str(name).strip()).name for name in effect)

    def to_show(self, effect: str | Sequence[str] | None, prob: float) -> list[Curve]:
        curves = self.usual(prob) if effect is None else self.curves([self.asked(effect)], prob)
        if not curves:
            cause = (
                f"No population-level predictor moves the `{self.question.kind}` of this response."
            )
            raise UsageError(cause, remedy="Try another `kind`, or `plot_posterior`.")
        return curves

    def usual(self, prob: float) -> list[Curve]:
        """Each predictor that matters alone, and then each pair that the formula multiplies."""
        nodes = right_sides(self.question.model)
        found: list[tuple[str, ...]] = [(name,) for node in nodes for name in self._within(node)]
        for node in nodes:
            if isinstance(node, Chain) and set(node.operators) <= {"*", ":", "/"}:
                for sides in combinations(map(self._within, node.operands), 2):
                    pairs = (pair for pair in product(*sides) if pair[0] != pair[1])
                    found += [self._continuous_first(pair) for pair in pairs]
        several = [name for name, values in self.at.items() if len(values) > 1]
        if several:
            found = [tuple(dict.fromkeys([name, *several])) for name, *_ in found]
            found = [each for each in found if len(each) == 2] or [tuple(several)[:2]]
        effects = [x for x in dict.fromkeys(found) if self._size(x) <= limits.EFFECT_POINTS]
        curves = self.curves(effects[:_MOST_CURVES], prob)
        return [curve for curve in curves if curve.moves]

    def curves(self, effects: Sequence[tuple[str, ...]], prob: float) -> list[Curve]:
        """All the effects' points go through the model as one table, for one compilation."""
        if not effects:
            return []
        held = [self._held(effect) for effect in effects]
        settings = pd.concat(map(self._grid, effects, held), ignore_index=True)
        rows = self.question.bound.table.take(np.zeros(len(settings), dtype=int))
        rows = rows.with_columns({name: column.to_numpy() for name, column in settings.items()})
        described = self.question.described(rows, self.posterior, prob)
        categories, curves = list(self.question.by_category()), []
        for effect, own in zip(effects, held, strict=True):
            axes, names = self._axes(effect), effect
            if categories:
                axes, names = [*axes, categories], (*names, "category")
            index = pd.MultiIndex.from_product(axes, names=names)
            table, described = Estimates(described.iloc[: len(index)]), described.iloc[len(index) :]
            table.index = index if len(axes) > 1 else index.get_level_values(0)
            table.attrs, still = {"held": own}, held_still(self.question, own)
            table.notes = (f"Not averaged: {listing(still)}.",) if still else ()
            curves.append(Curve(tuple(self.predictors[name] for name in effect), table, own))
        return curves

    def _held(self, effect: tuple[str, ...]) -> dict[str, Any]:
        held = {name: each.rest for name, each in self.predictors.items() if name not in effect}
        for name in held.keys() & self.at.keys():
            if len(self.at[name]) > 1:
                remedy = f'Give it one, or show it too, as in `"{effect[0]}:{name}"`.'
                raise UsageError(f"`at` holds `{name}` at several values.", remedy=remedy)
            held[name] = self.at[name][0]
        return held

    def _grid(self, effect: tuple[str, ...], held: Mapping[str, Any]) -> pd.DataFrame:
        remedy = "Choose fewer values with `at`."
        limits.enforce(self._size(effect), limits.EFFECT_POINTS, "points in an effect", remedy)
        frame = pd.DataFrame(list(product(*self._axes(effect))), columns=list(effect))
        return pd.concat([frame, pd.DataFrame(held, index=frame.index)], axis=1)

    def _axes(self, effect: tuple[str, ...]) -> list[Sequence[Any]]:
        usual = self.predictors[effect[0]].values, self.predictors[effect[-1]].few
        return [
            list(dict.fromkeys(self.at[name])) if name in self.at else values
            for name, values in zip(effect, usual, strict=False)
        ]

    def _size(self, effect: tuple[str, ...]) -> int:
        return math.prod(map(len, self._axes(effect)))

    def _named(self, name: str) -> Predictor:
        if name not in self.predictors:
            remedy = suggest(str(name), self.predictors, "predictors")
            raise UsageError(f"`{name}` is not a population-level predictor.", remedy=remedy)
        return self.predictors[name]

    def _within(self, node: Node) -> list[str]:
        names = (each.name for each in node.walk() if isinstance(each, Name))
        return [name for name in names if name in self.predictors]

    def _continuous_first(self, pair: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(pair, key=lambda name: self.predictors[name].is_discrete))

    def _read(self, name: Name) -> Predictor:
        value_of, order = levels(self.question, name, if_binary=True)
        if values := list(value_of.values()):
            return Predictor(name.name, True, values, values, value_of[order[0]])
        x, weights = counted_values(self.question, name)
        mean, sd = float(weighted.mean(x, weights)), weighted.sample_sd(x, weights)
        few = np.unique(np.clip(mean + sd * np.arange(-1, 2), x.min(), x.max()))
        # A column on the left, such as a number of trials, may need a value that occurs.
        is_addition = any(
            name in x.left.walk() for x in self.question.model.program.of_kind(Relation)
        )
        rest = np.quantile(x, 0.5, method="inverted_cdf", weights=weights) if is_addition else mean
        values = np.linspace(x.min(), x.max(), _POINTS).tolist()
        return Predictor(name.name, False, values, few.tolist(), float(rest))
