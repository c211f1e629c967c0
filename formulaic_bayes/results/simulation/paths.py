"""Responses that predict one another: the order in which to draw them, and their new data."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

import numpy as np

from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, UsageError
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.responses.response import Response
from formulaic_bayes.syntax.nodes import Name, Relation
from formulaic_bayes.terms.builder import Need


def rounds(model: CompiledModel, paid: Mapping[str, Collection[str]]) -> Iterator[list[Response]]:
    """The responses in batches, each of which depends only on earlier ones.

    `paid` has, by response, any further columns that a draw of it changes.
    """
    responses, table = model.bound.responses, model.bound.table
    owners: dict[str, list[str]] = {}
    for each in responses:
        for column in (*each.outcome.columns(table), *paid.get(each.name, ())):
            owners.setdefault(column, []).append(each.name)
    order = TopologicalSorter[str]()
    for each in responses:
        for column in _reads(model, each):
            is_paid = column in paid.get(each.name, ())
            order.add(
                each.name, *(x for x in owners.get(column, ()) if not (is_paid and x == each.name))
            )
        order.add(each.name)
    try:
        order.prepare()
    except CycleError as circle:
        chain = " -> ".join(f"`{name}`" for name in circle.args[1])
        cause = f"Responses predict one another in a circle ({chain}), so none can be drawn first."
        raise UsageError(cause, remedy="Remove one of those terms, or write `a ~~ b`.") from None
    while ready := order.get_ready():
        yield [each for each in responses if each.name in ready]
        order.done(*ready)


def _reads(model: CompiledModel, response: Response) -> list[str]:
    """Its own predictors, and those of the traits that it depends on."""
    names = list(response.reads)
    traits = {x.owner for x in model.graph.beneath([model.graph[response.node]]).of_kind(Trait)}
    for each in model.program.of_kind(Relation):
        if each.operator == "~" and isinstance(each.left, Name) and each.left.name in traits:
            names += [node for node in each.right.walk() if isinstance(node, Name)]
    return [name.name for name in names]


def predictors_in(model: CompiledModel, table: Table) -> dict[str, np.ndarray]:
    """The graph's data for the fitted rows, once some of their responses have been drawn anew."""
    try:
        present = {x.rows.response: x.used for x in model.bound.responses}
        is_alone = len(model.bound.responses) == 1
        arrays = model.bound.encode(
            table, set(Need) - {Need.OUTCOME}, None if is_alone else present
        )
    except DataError as error:
        cause = f"A simulated response cannot serve as a predictor. {error.cause}"
        remedy = "Choose a family or values that keep it within what the term accepts."
        raise UsageError(cause, error.span, remedy) from None
    for block in model.graph.effects:
        if not np.array_equal(arrays[block.fitted.name], block.fitted.value):
            cause = f"A simulated response gives `{block.name}` levels that the table lacks."
            raise UsageError(cause, remedy="Simulate the responses in turn, with a model for each.")
    return arrays
