"""Each form of item as a bank of `items.densities`, with starting values from the answers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from formulaic_bayes.graph.expressions import Data, Expression, Operation, Ref, call
from formulaic_bayes.graph.measurement import Bank, Slopes
from formulaic_bayes.graph.priors import INF, default
from formulaic_bayes.items.columns import Column
from formulaic_bayes.items.direction import Rough
from formulaic_bayes.items.parameters import CUT_WIDTH, Unknowns, between, location_names

_LOGISTIC_SD = math.pi / math.sqrt(3)


class _Made(NamedTuple):
    """`information` and `noise` are guesses by column, at an answer's and at its residual sd."""

    bank: Expression
    slope: Ref | Data
    information: np.ndarray
    noise: Any = _LOGISTIC_SD


def add_bank(unknowns: Unknowns, trait: Ref, is_signed: bool) -> Ref:
    points = unknowns.constant("points", _points(unknowns))
    made = _FORMS[unknowns.kind.form](unknowns, points)
    return unknowns.builder.add(
        Bank,
        f"{unknowns.name}.items",
        made.bank,
        trait=trait,
        points=points,
        is_continuous=unknowns.kind.form == "continuous",
        information=made.information,
        signed=Slopes(made.slope.name, made.noise, unknowns.locations) if is_signed else None,
    )


def _adjacent(unknowns: Unknowns, values: Data) -> _Made:
    spreads = _spreads(unknowns)
    slope, near = unknowns.slopes(_logistic_slopes(unknowns) / np.maximum(1.1 * spreads, 1))
    cuts = unknowns.cuts(slope, near, np.concatenate(list(map(_step_odds, unknowns.columns))))
    bank = call("items.densities.adjacent", values, slope, unknowns.by_step(cuts))
    return _Made(bank, slope, (near * spreads) ** 2)


def _rating(unknowns: Unknowns, values: Data) -> _Made:
    columns, prior = unknowns.columns, default("normal", 0, CUT_WIDTH)
    guesses = np.array(list(map(_step_odds, columns)))
    names = [each.label("difficulty") for each in columns]
    difficulty = unknowns.parameter("difficulty", names, prior, guesses.mean(axis=1), 1, 1.0)
    cuts: Expression = call("items.densities.at", difficulty, unknowns.owner)
    if len(steps := between(columns[0].item)) > 1:
        quantity = unknowns.name.replace(".rating_scale", ".step")
        names = [(quantity, f"{quantity}[{each}]") for each in steps]
        near = guesses.mean(axis=0) - guesses.mean()
        free = unknowns.parameter("step", names[:-1], prior, near[:-1])
        last = unknowns.derived("last_step", names[-1:], call("items.densities.closing", free))
        tiled = call("jnp.tile", call("jnp.concatenate", (free, last)), len(columns))
        cuts = Operation("+", (cuts, tiled))
    cuts = unknowns.with_shifts(unknowns.derived("threshold", location_names(columns), cuts))
    slope, _ = unknowns.slopes(np.ones(len(columns)))
    bank = call("items.densities.adjacent", values, slope, unknowns.by_step(cuts))
    return _Made(bank, slope, _spreads(unknowns) ** 2)


def _graded(unknowns: Unknowns, values: Data) -> _Made:
    slope, near = unknowns.slopes(_logistic_slopes(unknowns))
    cuts = unknowns.cuts(slope, near, _cumulative_odds(unknowns, near))
    return _Made(
        call("items.densities.graded", values, slope, unknowns.by_step(cuts)), slope, 0.3 * near**2
    )


def _guessing(unknowns: Unknowns, values: Data) -> _Made:
    slope, near = unknowns.slopes(_logistic_slopes(unknowns))
    cuts = unknowns.cuts(slope, near, _cumulative_odds(unknowns, near))
    names = [each.label("guess") for each in unknowns.columns]
    guess = unknowns.parameter("guess", names, default("beta", 2, 10), 0.15, bounds=(0, 1))
    return _Made(call("items.densities.Guessing", values, slope, cuts, guess), slope, near**2 / 4)


def _nominal(unknowns: Unknowns, values: Data) -> _Made:
    columns = unknowns.columns
    means = [_mean_score_by_level(each, unknowns.scale.rough) for each in columns]
    slopes, near = unknowns.slopes(np.concatenate([1.5 * (x[1:] - x[0]) for x in means]))
    intercepts = unknowns.parameter(
        "intercept",
        location_names(columns),
        default("normal", 0, CUT_WIDTH),
        np.concatenate([np.log(each.shares[1:] / each.shares[0]) for each in columns]),
        per_trait=call("jnp.negative", slopes),
    )
    bank = call(
        "items.densities.nominal", values, unknowns.by_step(slopes), unknowns.by_step(intercepts)
    )
    return _Made(bank, slopes, (near[unknowns.places.value] ** 2).max(axis=0) / 4)


def _continuous(unknowns: Unknowns, _: Data) -> _Made:
    items, section = [each.item for each in unknowns.columns], unknowns.section
    mean, sd = (np.array([f(item.scored) for item in items]) for f in (np.nanmean, np.nanstd))
    loadings = np.array([unknowns.scale.rough.loading(item) for item in items])
    slope, near = unknowns.slopes(loadings * sd, sd)
    cuts = unknowns.cuts(slope, near, -mean, -mean, sd)
    noise = sd * np.sqrt(1 - loadings**2)
    sigma = unknowns.parameter(
        "sigma",
        [each.label("sigma") for each in unknowns.columns],
        [default("lognormal", math.log(0.6 * each), 1) for each in sd],
        noise,
        bounds=(0, INF),
    )
    ends = {
        name: unknowns.constant(name, np.full(len(items), end))
        for name, end in (("floor", section.floor), ("ceiling", section.ceiling))
        if end is not None
    }
    direction = unknowns.constant("direction", [float(item.direction) for item in items])
    bank = call("items.densities.Continuous", direction, slope, cuts, sigma, **ends)
    return _Made(bank, slope, (near / noise) ** 2, noise)


_FORMS: dict[str, Callable[[Unknowns, Data], _Made]] = {
    "adjacent": _adjacent,
    "rating": _rating,
    "graded": _graded,
    "guessing": _guessing,
    "nominal": _nominal,
    "continuous": _continuous,
}


def _points(unknowns: Unknowns) -> np.ndarray:
    """The categories' values, padded with NaN; or three inner values, then any bounds."""
    items, section = [each.item for each in unknowns.columns], unknowns.section
    if unknowns.kind.form == "continuous":
        ends = [each for each in (section.floor, section.ceiling) if each is not None]
        inside = (np.linspace(np.nanmin(item.y), np.nanmax(item.y), 5)[1:-1] for item in items)
        return np.column_stack([np.append(each, ends) for each in inside])
    points = np.full((max(len(item.values) for item in items), len(items)), np.nan)
    for column, item in zip(points.T, items, strict=True):
        column[: len(item.values)] = item.values
    return points


def _logistic_slopes(unknowns: Unknowns) -> np.ndarray:
    loadings = np.array([unknowns.scale.rough.loading(each.item) for each in unknowns.columns])
    return _LOGISTIC_SD * loadings / np.sqrt(1 - loadings**2)


def _step_odds(column: Column) -> np.ndarray:
    return -np.diff(np.log(column.shares))


def _cumulative_odds(unknowns: Unknowns, slopes: np.ndarray) -> np.ndarray:
    below = np.concatenate([np.cumsum(each.shares)[:-1] for each in unknowns.columns])
    flattening = np.hypot(1, slopes * unknowns.scale.unit / _LOGISTIC_SD)
    return np.log(below / (1 - below)) * flattening[unknowns.owner.value]


def _spreads(unknowns: Unknowns) -> np.ndarray:
    return np.array([max(np.std(each.scored), 0.5) for each in unknowns.columns])


def _mean_score_by_level(column: Column, rough: Rough) -> np.ndarray:
    levels, count = column.scored.astype(int), len(column.item.levels)
    totals = np.bincount(levels, rough.rest(column.item)[column.rows], count)
    return totals / (np.bincount(levels, minlength=count) + 2)
