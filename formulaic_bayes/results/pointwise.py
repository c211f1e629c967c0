"""The log likelihood of each unit, over all of a model's responses."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from formulaic_bayes.binding.bound import Bound
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import UsageError
from formulaic_bayes.lazy import xr
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.responses.outcome import Outcome
from formulaic_bayes.responses.response import Response
from formulaic_bayes.results import persons
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.predictions import Query, response_named

type Blocks = Iterator[tuple[slice, np.ndarray]]


def by_response(bound: Bound, read: Callable[[Outcome, Table], np.ndarray]) -> np.ndarray:
    """Responses by fitted rows: what `read` finds in each one's own rows, and 0 in the rest."""
    found = np.zeros((len(bound.responses), len(bound.table)))
    for values, response in zip(found, bound.responses, strict=True):
        rows = np.flatnonzero(response.observes(bound.table))
        values[rows] = read(response.outcome, bound.table.take(rows))
    return found


def whole(fit: Fitted, data: Any, response: str | None, tables: Any) -> xr.DataArray:
    """For one response; but a person's likelihood is not a sum over items, so is given whole."""
    model = fit.model
    if not model.bound.measurement:
        query = Query(model, response_named(model, response), "log_likelihood", seed=fit.seed)
        return query.whole(query.rows_of(data, tables), fit.posterior, "unit")
    if response is not None:
        cause = "With the trait integrated out, a person's answers have one likelihood."
        raise UsageError(cause, remedy="Leave out `response`.")
    query = Query(model, model.bound.responses[0], "log_likelihood")
    table = query.rows_of(data, tables)
    blocks = unit_likelihoods(model, table, fit.posterior.pooled(), fit.seed)
    return query.whole(table, fit.posterior, "unit", blocks).rename("person")


def unit_likelihoods(
    model: CompiledModel,
    table: Table,
    draws: Mapping[str, np.ndarray],
    seed: int,
    conditional: bool = False,
) -> Blocks:
    """Draws by rows, a block of rows at a time. Traits are integrated out unless `conditional`."""

    def summed(responses: list[Response], table: Table) -> Blocks:
        queries = (Query(model, each, "log_likelihood", seed=seed) for each in responses)
        for each in zip(*(query.blocks(table, draws) for query in queries), strict=True):
            yield each[0][0], sum((block for _, block in each[1:]), each[0][1])

    if conditional or not model.bound.measurement:
        yield from summed(list(model.bound.responses), table)
        return
    apart = summed(persons.apart_from_traits(model), table)
    # Blocks of the two kinds differ in height, so the rows of one are held until they are wanted.
    held = np.zeros((len(next(iter(draws.values()))), 0))
    for rows, block in persons.log_likelihoods(model, table, draws, seed):
        while held.shape[1] < block.shape[1] and (more := next(apart, None)):
            held = np.hstack([held, more[1]])
        yield rows, block + held[:, : block.shape[1]] if held.size else block
        held = held[:, block.shape[1] :]
