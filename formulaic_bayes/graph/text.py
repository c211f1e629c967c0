"""The model as a reader wants it: equations, then priors."""

from __future__ import annotations

from itertools import groupby

import numpy as np

from formulaic_bayes.errors import listing
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.likelihoods import Likelihood, Unit
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.graph.predictors import Predictor
from formulaic_bayes.graph.recurrences import Recurrence
from formulaic_bayes.graph.thresholds import Thresholds


def equations(graph: Graph) -> list[str]:
    """From the likelihoods inwards."""
    kinds = (Likelihood, Recurrence, Predictor)
    nodes = sorted(graph.nodes, key=lambda node: [not isinstance(node, kind) for kind in kinds])
    return [node.equation for node in nodes if node.equation]


def units(graph: Graph) -> str:
    """Beside a run or a person, a row of another response is no unit of its own."""
    kinds = graph.units - {Unit.ROW} or graph.units
    return f"The likelihood's unit is {', or '.join(x.value for x in Unit if x in kinds)}."


def priors(graph: Graph) -> list[str]:
    lines = [line for node in graph.of_kind(Parameter) for line in _priors_of(node)]
    width = min(max((len(name) for name, _ in lines), default=0), 40)
    return [f"{name:<{width}} {prior}" for name, prior in lines]


def _priors_of(node: Parameter) -> list[tuple[str, str]]:
    if node.joint:
        return [(node.labels.quantity, str(node.joint.prior))]
    described = [_described(node, at) for at in range(len(node.priors))]
    if len(set(described)) == 1 and not node.labels.own_names:
        return [(node.labels.quantity, described[0])]
    lines = []
    for prior, run in groupby(node.labels.entries(node.name), lambda entry: described[entry.index]):
        alike = list(run)
        labels = [entry.label for entry in alike]
        is_shared = not node.labels.is_of_coefficients or node.priors[alike[0].index].is_scaled
        brief = len(labels) > 3 and is_shared
        lines += [(listing(labels, 1), prior)] if brief else [(label, prior) for label in labels]
    return lines


def _described(node: Parameter, at: int) -> str:
    prior = node.priors[at]
    if prior.name == "fixed":
        return str(prior)
    (lower, upper), own = prior.cut_to(*node.bounds), prior.cut_to(-np.inf, np.inf)
    remarks = [f"above {lower:g}"] * (lower > own[0]) + [f"below {upper:g}"] * (upper < own[1])
    if prior.is_scaled:
        remarks.append("on standardised coefficients")
    if prior.side:
        remarks.append("on one side of 0")
    is_shifted = isinstance(node, Thresholds) and prior.default and node.shift != 0
    if is_shifted or (at == 0 and node.centre is not None):
        remarks.append("at a typical row")
    return ", ".join([str(prior), *remarks])
