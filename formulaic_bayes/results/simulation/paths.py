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


def writers(model: CompiledModel) -> dict[str, list[str]]:
    """For each column that a simulation changes, the responses whose draws do so."""
    responses, table = model.bound.responses, model.bound.table
    found: dict[str, list[str]] = {}
    for each in responses:
        for column in each.outcome.columns(table) | {x.name for x in each.payoffs(table)}:
            found.setdefault(column, []).append(each.name)
    for paid in (x for each in responses for x in each.payoffs(table) if len(found[x.name]) > 1):
        first, second, *_ = found[paid.name]
        raise UsageError(
            f"Simulating `{first}` and `{second}` would each write the column `{paid}`, since a "
            "rule's outcome is what its own choice is paid.",
            paid.span,
            f"Copy `{paid}` under another name, and give the copy to this rule and the schedule.",
        )
    return found


def rounds(model: CompiledModel, written: Mapping[str, list[str]]) -> Iterator[list[Response]]:
    """The responses in batches, each of which depends only on earlier ones, given the `writers`."""
    responses, order = model.bound.responses, TopologicalSorter[str]()
    for each in responses:
        paid = {x.name for x in each.payoffs(model.bound.table)}
        read = (column for column in _reads(model, each) if column not in paid)
        order.add(each.name, *(x for column in read for x in written.get(column, ())))
    try:
        order.prepare()
    except CycleError as circle:
        chain = " -> ".join(f"`{name}`" for name in circle.args[1])
        cause = f"Responses predict one another in a circle ({chain}), so none can be drawn first."
        raise UsageError(cause, remedy="Remove one of those terms, or write `a ~~ b`.") from None
    while ready := order.get_ready():
        yield [each for each in responses if each.name in ready]
        order.done(*ready)


def without_leftovers(model: CompiledModel, table: Table, written: Collection[str]) -> Table:
    """Empty the `written` columns outside their responses' own rows, where nothing was drawn.

    A value stays if another response was drawn from it, since the model takes it as given there.
    """
    responses = model.bound.responses
    if all(each.used.all() for each in responses):
        return table
    kept = dict.fromkeys(written, np.zeros(len(table), dtype=bool))
    for each in responses:
        needed = {x.name for x in each.rows.columns()} | each.outcome.columns(table)
        for column in needed.union(_reads(model, each)) & kept.keys():
            kept[column] = kept[column] | each.used
    return table.with_columns({x: table.column_named(x).where(rows) for x, rows in kept.items()})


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
