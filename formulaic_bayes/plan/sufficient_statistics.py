"""Cheaper forms for a response with many rows, whose predictors have coefficients alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from formulaic_bayes.graph.expressions import Data, Expression, Operation, Ref, call
from formulaic_bayes.graph.families import Capabilities, FromFamily, InverseLink
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.likelihoods import Likelihood, Unit
from formulaic_bayes.graph.nodes import Parameter
from formulaic_bayes.graph.predictors import Fixed, Predictor
from formulaic_bayes.plan.duplicate_rows import FEWEST_ROWS
from formulaic_bayes.plan.pad import bucket
from formulaic_bayes.sizes import rounded_up

# A block of the design should fit in a core's own cache.
_CELLS_A_BLOCK = 2**16
_BLOCK_ROWS = (256, 4096)
_MOST_COLUMNS_TO_FACTOR = 500


class _Linear(NamedTuple):
    link: Expression
    fixed: Fixed | None
    offset: np.ndarray | None


@dataclass(frozen=True)
class _Regression:
    """A likelihood taken apart. A parameter that is not `_Linear` is the same for every row."""

    name: str
    family: Capabilities
    parameters: Mapping[str, _Linear | Ref]
    y: np.ndarray
    weights: np.ndarray


def reduce_to_sufficient_statistics(graph: Graph) -> Graph:
    for node in graph.of_kind(Likelihood):
        if len(node.observed.value) < FEWEST_ROWS or not (whole := _taken_apart(graph, node)):
            continue
        unread = {each.name for each in graph.parents(node) if isinstance(each, Predictor)}
        for part in _factors(whole):
            if _has_sufficient_statistics(part):
                condensed, how = _by_squares(part), "reduced to sufficient statistics"
            else:
                condensed, how = _in_blocks(part), "summed in blocks of rows"
            graph = graph.with_nodes([condensed], f"The likelihood of {part.name} is {how}.")
        unread -= {parent.name for each in graph.nodes for parent in graph.parents(each)}
        graph = graph.without(unread)
    return graph


def _taken_apart(graph: Graph, node: Likelihood) -> _Regression | None:
    law = node.distribution
    if node.unit != Unit.ROW or not isinstance(law, FromFamily):
        return None
    parameters = {x: found for x, value in law.parameters if (found := _parameter(graph, value))}
    if len(parameters) < len(law.parameters):
        return None
    return _Regression(node.name, law.family, parameters, node.observed.value, node.row_weights)


def _parameter(graph: Graph, value: Expression) -> _Linear | Ref | None:
    match value:
        case Data(by_row=True):
            return _Linear("identity", None, value.value)
        case Ref(name) if isinstance(node := graph[name], Parameter) and not node.labels.shape:
            return value
        case InverseLink(link, Ref(name)) if type(node := graph[name]) is Predictor:
            fixed = [term for term in node.terms if isinstance(term, Fixed)]
            offsets = [term.value for term in node.terms if isinstance(term, Data) and term.by_row]
            if len(fixed) == 1 and len(offsets) == len(node.terms) - 1:
                return _Linear(link, fixed[0], np.sum(offsets, axis=0) if offsets else None)
    return None


def _factors(whole: _Regression) -> list[_Regression]:
    """The likelihood is split only if that lets one of its factors be reduced."""
    factors = [
        _Regression(
            whole.name + each.where,
            each.family,
            {own: whole.parameters[name] for own, name in each.parameters.items()},
            each.y,
            whole.weights * each.rows,
        )
        for each in whole.family.factors(whole.y)
    ]
    return factors if any(map(_has_sufficient_statistics, factors)) else [whole]


def _has_sufficient_statistics(part: _Regression) -> bool:
    match dict(part.parameters):
        case {"mu": _Linear("identity", Fixed(matrix)), "sigma": Ref(), **rest} if not rest:
            is_narrow = matrix.value.shape[1] <= _MOST_COLUMNS_TO_FACTOR
            return is_narrow and part.family.on_normal_scale(part.y[:1]) is not None
    return False


def _by_squares(part: _Regression) -> Likelihood:
    """With √w [X, y] = QR, the rows of R have the same sum of squared residuals as the table."""
    mu, y = part.parameters["mu"], part.family.on_normal_scale(part.y)
    assert isinstance(mu, _Linear) and mu.fixed and y is not None
    y = y if mu.offset is None else y - mu.offset
    used, width = np.flatnonzero(part.weights), mu.fixed.matrix.value.shape[1] + 1
    root = np.zeros((width, width))
    for rows in np.array_split(used, 1 + len(used) // _BLOCK_ROWS[1]):
        block = np.column_stack([mu.fixed.matrix.value[rows], y[rows]])
        root = np.linalg.qr(np.vstack([root, np.sqrt(part.weights[rows, None]) * block]), "r")
    name = f"{part.name}.squares"
    mean = Operation("@", (Data(f"{name}.design", root[:, :-1].copy()), mu.fixed.coefficients))
    count = Data(f"{name}.count", np.array(part.weights.sum()))
    law = call("inference.many_rows.Squares", mean, part.parameters["sigma"], count)  # type: ignore[arg-type]
    return Likelihood(part.name, law, Data(f"{name}.observed", root[:, -1].copy()), Unit.ROW)


def _in_blocks(part: _Regression) -> Likelihood:
    """A place with no weight repeats a row that has some, and so is sure to be possible."""
    linear = [each for each in part.parameters.values() if isinstance(each, _Linear)]
    designs = {each.fixed.matrix.name: each.fixed.matrix.value for each in linear if each.fixed}
    width = max(1, sum(each.shape[1] for each in designs.values()))
    height = int(np.clip(rounded_up(_CELLS_A_BLOCK // width + 1, bits=1) // 2, *_BLOCK_ROWS))
    height = min(height, rounded_up(len(part.y) // 8 + 1, bits=1))
    weights = np.pad(part.weights, (0, bucket(len(part.y), height) - len(part.y)))
    picked = np.where(weights > 0, np.arange(len(weights)), weights.argmax()).reshape(-1, height)

    def blocked(name: str, value: np.ndarray) -> Data:
        return Data(f"{part.name}.blocks.{name}", np.moveaxis(value[picked], 1, -1).copy())

    columns = {name: blocked(name, value) for name, value in designs.items()}

    def written(name: str, each: _Linear | Ref) -> Expression:
        if isinstance(each, Ref):
            return each
        return call(
            "inference.many_rows.Linear",
            each.link,
            coefficients=each.fixed and each.fixed.coefficients,
            columns=each.fixed and columns[each.fixed.matrix.name],
            offset=None if each.offset is None else blocked(f"{name}.offset", each.offset),
        )

    by_block = Data(f"{part.name}.blocks.weights", weights.reshape(picked.shape))
    parameters = {name: written(name, each) for name, each in part.parameters.items()}
    law = call("inference.many_rows.InBlocks", part.family.kernel, by_block, **parameters)
    return Likelihood(part.name, law, blocked("observed", part.y), Unit.ROW)
