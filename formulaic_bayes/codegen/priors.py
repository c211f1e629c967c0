"""A parameter's priors, as the call that builds their joint distribution."""

from __future__ import annotations

import numpy as np

from formulaic_bayes.graph.expressions import Data, Expression, call
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.graph.priors import FORMS, Prior
from formulaic_bayes.graph.thresholds import Thresholds


def prior_of(node: Parameter) -> Expression:
    if not isinstance(node, Thresholds):
        return _independent(node)
    centred = Data(f"{node.name}.centred", np.array([prior.default for prior in node.priors]))
    arguments = (_independent(node), node.shift, centred)
    if not node.increasing:
        return call("priors.ordered.Shifted", *arguments)
    alike: dict[Prior, list[int]] = {}
    for at in node.free.tolist():
        alike.setdefault(node.priors[at], []).append(at)
    return call(
        "priors.ordered.Increasing", *arguments, node.weights, tuple(map(_briefly, alike.values()))
    )


def _independent(node: Parameter) -> Expression:
    """Every number is passed as data, so that other priors of the same kinds need no compiling."""
    lower, upper = np.array([prior.cut_to(*node.bounds) for prior in node.priors]).T
    alike: dict[tuple[str, bool, bool], list[int]] = {}
    for at in node.free.tolist():
        kind = (node.priors[at].name, np.isfinite(lower[at]), np.isfinite(upper[at]))
        alike.setdefault(kind, []).append(at)
    pieces = []
    for number, ((prior, has_lower, has_upper), places) in enumerate(alike.items(), start=1):
        name, form = node.name if len(alike) == 1 else f"{node.name}.{number}", FORMS[prior]
        columns = np.array([node.priors[each].arguments for each in places], float).T
        arguments = (
            Data(f"{name}.{each}", column)
            for each, column in zip(form.arguments, columns, strict=True)
        )
        pieces.append(
            call(
                "priors.elementwise.Piece",
                call(form.kernel, *([node.scales] if form.scaled else arguments))
                if form.kernel
                else None,
                at=None if len(places) == len(node.priors) else _briefly(places),
                lower=Data(f"{name}.above", lower[places]) if has_lower else None,
                upper=Data(f"{name}.below", upper[places]) if has_upper else None,
            )
        )
    steps = node.spread if node.spread.ndim == 1 else np.diag(node.spread)
    near = np.array(list(map(_inside, node.priors, node.near, steps, lower, upper)))
    return call(
        "priors.elementwise.Joined",
        *pieces,
        near=Data(f"{node.name}.near", near.reshape(node.labels.shape)),
        spread=Data(f"{node.name}.spread", _spread(node, np.isfinite(lower) | np.isfinite(upper))),
        centre=None if node.centre is None else Data(f"{node.name}.centre", node.centre),
    )


def _briefly(places: list[int]) -> Expression:
    consecutive = range(places[0], places[-1] + 1)
    return consecutive if len(consecutive) == len(places) else tuple(places)


def _inside(prior: Prior, near: float, spread: float, lower: float, upper: float) -> float:
    """A starting value that the prior allows."""
    if prior.name == "fixed":
        return prior.arguments[0]
    if lower < near < upper:
        return near
    step = min(abs(spread), (upper - lower) / 2)
    return lower + step if near <= lower else upper - step


def _spread(node: Parameter, bounded: np.ndarray) -> np.ndarray:
    """A bounded element moves on a log or logit scale, which has no units."""
    free = node.free
    if node.spread.ndim == 1:
        return np.where(bounded, 0.5, node.spread)[free]
    return np.where(np.diag(bounded), 0.5, node.spread)[np.ix_(free, free)]
