"""A parameter's priors, as the call that builds their joint distribution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from formulaic_bayes.graph.expressions import Data, Expression, call
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.graph.priors import FORMS, INF, Prior
from formulaic_bayes.graph.thresholds import Thresholds

_HALVES = {
    "normal": "dist.HalfNormal",
    "cauchy": "dist.HalfCauchy",
    "student_t": "priors.elementwise.HalfStudentT",
}


def prior_of(node: Parameter, with_literals: bool) -> Expression:
    """Without literals every number is data, so other priors of these kinds need no compiling."""
    if not isinstance(node, Thresholds):
        return _ordinary(node, with_literals) or _joined(node)
    centred = Data(f"{node.name}.centred", np.array([prior.default for prior in node.priors]))
    arguments = (_joined(node), node.shift, centred)
    if not node.increasing:
        return call("priors.ordered.Shifted", *arguments)
    alike: dict[Prior, list[int]] = {}
    for at in node.free.tolist():
        alike.setdefault(node.priors[at], []).append(at)
    return call(
        "priors.ordered.Increasing", *arguments, node.weights, tuple(map(_briefly, alike.values()))
    )


def _ordinary(node: Parameter, with_literals: bool) -> Expression:
    """One of NumPyro's own distributions, if the priors are all of it, whole or halved at zero."""
    name, *others = {prior.name for prior in node.priors}
    form, ranges = FORMS[name], {prior.cut_to(*node.bounds) for prior in node.priors}
    if others or node.centre is not None or form.scaled or not form.kernel:
        return None
    data = _arguments(node.name, node.priors, node.labels.shape)
    arguments: dict[str, Expression] = dict(data)
    # The last argument of an array's prior gives it its shape.
    for each in list(data)[: -1 if node.labels.shape else None] if with_literals else ():
        if np.ptp(data[each].value) == 0:
            number = float(data[each].value.flat[0])
            arguments[each] = int(number) if number.is_integer() and abs(number) < 1e9 else number
    if all(x.cut_to(*node.bounds) == replace(x, side=0).cut_to(-INF, INF) for x in node.priors):
        return call(form.kernel, *arguments.values())
    if name not in _HALVES or ranges != {(0, INF)} or data["location"].value.any():
        return None
    if name == "student_t" and with_literals:
        return call("dist.FoldedDistribution", call(form.kernel, *arguments.values()))
    return call(_HALVES[name], *(value for each, value in arguments.items() if each != "location"))


def _arguments(name: str, priors: Sequence[Prior], shape: tuple[int, ...]) -> dict[str, Data]:
    columns = np.array([prior.arguments for prior in priors], float).T
    return {
        each: Data(f"{name}.{each}", column.reshape(shape))
        for each, column in zip(FORMS[priors[0].name].arguments, columns, strict=True)
    }


def _joined(node: Parameter) -> Expression:
    lower, upper = np.array([prior.cut_to(*node.bounds) for prior in node.priors]).T
    alike: dict[tuple[str, bool, bool], list[int]] = {}
    for at in node.free.tolist():
        kind = (node.priors[at].name, np.isfinite(lower[at]), np.isfinite(upper[at]))
        alike.setdefault(kind, []).append(at)
    pieces = []
    for number, ((prior, has_lower, has_upper), places) in enumerate(alike.items(), start=1):
        name, form = node.name if len(alike) == 1 else f"{node.name}.{number}", FORMS[prior]
        own = [node.priors[each] for each in places]
        arguments = [node.scales] if form.scaled else _arguments(name, own, (-1,)).values()
        pieces.append(
            call(
                "priors.elementwise.Piece",
                call(form.kernel, *arguments) if form.kernel else None,
                at=None if len(places) == len(node.priors) else _briefly(places),
                lower=Data(f"{name}.above", lower[places]) if has_lower else None,
                upper=Data(f"{name}.below", upper[places]) if has_upper else None,
            )
        )
    return call(
        "priors.elementwise.Joined",
        *pieces,
        fixed=fixed_values(node),
        centre=None if node.centre is None else Data(f"{node.name}.centre", node.centre),
    )


def fixed_values(node: Parameter) -> Data:
    """With zeros for the elements that are free."""
    values = [prior.arguments[0] if prior.name == "fixed" else 0.0 for prior in node.priors]
    return Data(f"{node.name}.fixed", np.reshape(values, node.labels.shape))


def _briefly(places: list[int]) -> Expression:
    consecutive = range(places[0], places[-1] + 1)
    return consecutive if len(consecutive) == len(places) else tuple(places)
