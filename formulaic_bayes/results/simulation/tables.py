"""New tables drawn from a model, with some unknowns set and the rest from their priors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes import limits
from formulaic_bayes.binding.bound import Bound
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import PriorError, UsageError, listing
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.graph.nodes import Derived, Parameter
from formulaic_bayes.lazy import xr
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.responses.additions import Weights
from formulaic_bayes.results.draws.posterior import Posterior, find
from formulaic_bayes.results.prediction.predictions import Question
from formulaic_bayes.results.simulation.paths import (
    predictors_in,
    rounds,
    without_leftovers,
    writers,
)
from formulaic_bayes.results.simulation.schedules import World
from formulaic_bayes.rules.statement import RuleResponse
from formulaic_bayes.syntax.nodes import Name
from formulaic_bayes.validation import check_whole, chosen_seed


def simulate(
    model: CompiledModel,
    values: Mapping[str, Any] | None = None,
    *,
    schedule: Any = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """The rows used, with new responses. `values` sets labels; the rest come from the prior.

    A response that predicts another is drawn first, and its new values are used.
    The table's `attrs["parameters"]` holds every population-level value used, and
    `attrs["values"]` each pooled subject's. A learning rule needs a `schedule` of payoffs.
    """
    values = {} if values is None else values
    return table_and_unknowns(model, values, chosen_seed(seed), schedule)[0]


def prior_predict(
    model: CompiledModel,
    data: Any = None,
    kind: str = "response",
    *,
    draws: int = 1000,
    groups: str = "keep",
    seed: int | None = None,
    response: str | None = None,
    tables: Mapping[str, Any] | None = None,
) -> xr.DataArray:
    """As `Fit.predict`, with every unknown drawn from its prior. The draws form one chain."""
    question = Question.of(model, response, kind, groups, chosen_seed(seed))
    return question.whole(question.rows_of(data, tables), prior(model, draws, question.seed))


def table_and_unknowns(
    model: CompiledModel, values: Mapping[str, Any], seed: int, schedule: Any = None
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    if not isinstance(values, Mapping | pd.Series):
        raise UsageError("`values` maps labels to numbers.", remedy='Write `{"sigma": 1}`.')
    table, used = simulated(model, _given(model.graph, values), seed, schedule)
    return table.frame, used


def simulated(
    model: CompiledModel,
    given: Mapping[str, np.ndarray],
    seed: int,
    schedule: Any,
    groups: str = "keep",
) -> tuple[Table, dict[str, np.ndarray]]:
    """A table that records its true values, and the unknowns: those that are NaN are drawn."""
    from formulaic_bayes.codegen.evaluate import Evaluator, Stream
    from formulaic_bayes.codegen.queries import Values

    graph, bound = model.graph, model.bound
    query = Values((*(response.node for response in bound.responses), *graph.stored))
    draws = {name: each[None] for name, each in given.items()}
    table, payoffs = _expanded(bound), np.random.default_rng([seed, 1])
    written, rules = writers(model), bound.responses_of(RuleResponse)
    worlds = {each.name: World(each, table, schedule, written, payoffs) for each in rules}
    if schedule is not None and not worlds:
        raise UsageError("Only a learning rule takes a schedule.", remedy="Leave it out.")
    # One seed gives every round the same unknowns, and the same noise for linked residuals.
    for responses in rounds(model, written):
        data = predictors_in(model, table)
        for each in worlds.values():
            data |= each.data(model, table)
        evaluator = Evaluator(graph, query, data, model.forward, groups)
        found = {k: x[0] for k, x in evaluator(draws, seed, stream=Stream.SIMULATION).items()}
        used = {name: found[name] for name in graph.stored}
        truth = _population_values(graph, used)
        for response in responses:
            drawn, world = found[response.node], worlds.get(response.name)
            if not np.isfinite(drawn[world.posed(table)] if world else drawn).all():
                cause = f"These parameters give values of `{response.name}` that are not finite."
                raise UsageError(cause, remedy="Set more of them, or tighten their priors.")
            table = table.with_columns(
                world.as_columns(drawn) if world else response.as_columns(drawn, table)
            )
    table = bound.as_given(without_leftovers(model, table, written), written)
    table.frame.attrs = {"parameters": truth}
    if pooled := {each.node for each in bound.pools} | {x.name for x in graph.of_kind(Trait)}:
        table.frame.attrs["values"] = {
            each.label: float(used[each.node].flat[each.index])
            for each in graph.all_labels.entries
            if each.node in pooled
        }
    return table, used


def _expanded(bound: Bound) -> Table:
    """A frequency table as its expanded rows, since each of those has an outcome of its own."""
    table, (first, *others) = bound.table, bound.responses
    weighing = next((x for x in first.outcome.additions if isinstance(x, Weights)), None)
    if others or not weighing or not isinstance(column := weighing.x.node, Name):
        return table
    counts = weighing.weights(table)
    if weighing.scaled or (counts % 1).any() or counts.max() == 1:
        return table
    remedy = "Simulate from fewer rows, or without `weights()`."
    limits.enforce(int(counts.sum()), limits.EXPANDED_ROWS, "rows to simulate", remedy)
    table = table.take(np.repeat(np.arange(len(table)), counts.astype(int)))
    return replace(table, frame=table.frame.reset_index(drop=True)).with_columns({column.name: 1})


def _population_values(graph: Graph, used: Mapping[str, np.ndarray]) -> dict[str, float]:
    values = {x.label: float(used[x.node].flat[x.index]) for x in graph.population_labels.entries}
    if undrawn := [label for label, value in values.items() if np.isnan(value)]:
        cause = (
            f"The priors of {listing(undrawn)} are flat or nearly empty, so cannot be drawn from."
        )
        raise UsageError(cause, remedy="Give these values, or proper priors.")
    return values


def prior(model: CompiledModel, count: int, seed: int) -> Posterior:
    """So many draws of every unknown from its prior, as one chain."""
    graph = model.graph
    check_whole("draws", count, 1)
    size = sum(node.report.size for node in graph.nodes if node.report)
    limits.enforce(size * count, limits.RESULT_CELLS, "values to keep", "Take fewer draws.")
    elements = [(x, each) for x in graph.of_kind(Parameter) for each in x.labels.entries(x.name)]
    if flat := [each.label for node, each in elements if node.priors[each.index].name == "flat"]:
        raise PriorError(
            f"A flat prior cannot be drawn from, and these have one: {listing(flat, 8)}.",
            remedy="Remove that `prior` statement, or name a proper distribution in it.",
        )

    from formulaic_bayes.codegen.evaluate import Evaluator, Stream
    from formulaic_bayes.codegen.queries import DRAWS_AT_ONCE, Values

    unset = {
        name: np.broadcast_to(each, (max(count, DRAWS_AT_ONCE), *each.shape))
        for name, each in _given(graph, {}).items()
    }
    evaluator = Evaluator(graph, Values(tuple(graph.stored)), emitted=model.forward)
    values = {name: x[:count] for name, x in evaluator(unset, seed, stream=Stream.PRIOR).items()}
    failed = {name: np.isnan(each).any(axis=0).ravel() for name, each in values.items()}
    if empty := [each.label for _, each in elements if failed[each.node][each.index]]:
        cause = f"The priors of {listing(empty, 8)} lie almost wholly outside the possible values."
        raise PriorError(cause, remedy="Move them, so that they can be drawn from.")
    return Posterior(graph, {name: each[None] for name, each in values.items()})


def _given(graph: Graph, values: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """An array for each unknown, with NaN where the user set nothing."""
    shapes = {node.name: node.report.shape for node in graph.nodes if node.report}
    shapes |= {node.name: node.labels.shape for node in graph.of_kind(Parameter)}
    given: dict[str, np.ndarray] = {}
    # A single label overrides a pattern or a quantity that covers it.
    found = {name: find(graph, name) for name in dict(values)}
    for name, entries in sorted(found.items(), key=lambda pair: -len(pair[1])):
        for entry, value in zip(entries, _numbers(name, values[name], len(entries)), strict=True):
            array = given.setdefault(entry.node, np.full(shapes[entry.node], np.nan))
            array.flat[entry.index] = value
    _solve_for_unknowns(graph, given, shapes)
    unknowns = {}
    for node in graph.unknowns:
        unknowns[node.name] = array = given.get(node.name, np.full(shapes[node.name], np.nan))
        if isinstance(node, Parameter):
            node.refuse_impossible(array)
    return unknowns


def _numbers(name: str, value: Any, count: int) -> np.ndarray:
    try:
        numbers = np.broadcast_to(np.ravel(np.asarray(value, dtype=float)), count)
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        several = f", or one for each of its {count} labels" * (count > 1)
        remedy = f"Give one finite number{several}."
        raise UsageError(f"`{name}` cannot be {value!r}.", remedy=remedy)
    return numbers


def _solve_for_unknowns(
    graph: Graph, given: dict[str, np.ndarray], shapes: Mapping[str, tuple[int, ...]]
) -> None:
    """Replace the values of derived quantities by those of the parameters beneath them."""
    for node in reversed(graph.in_dependency_order()):
        if not isinstance(node, Derived) or node.name not in given:
            continue
        if node.invert is None:
            cause = f"`{node.name}` follows from other parameters, so it cannot be set."
            raise UsageError(cause, remedy="Leave it out.")
        for name, value in node.invert(given).items():
            given[name] = np.reshape(value, shapes[name])
