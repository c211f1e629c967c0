"""The log likelihood of each unit, over all of a model's responses."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from formulaic_bayes.binding.bound import Bound
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import UsageError
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.lazy import xr
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.responses.outcome import Outcome
from formulaic_bayes.results import persons
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.predictions import Question, response_named

type Blocks = Iterator[tuple[slice, np.ndarray]]


def by_response(bound: Bound, read: Callable[[Outcome, Table], np.ndarray]) -> np.ndarray:
    """Responses by fitted rows: what `read` finds in each one's own rows, and 0 in the rest."""
    found = np.zeros((len(bound.responses), len(bound.table)))
    for values, response in zip(found, bound.responses, strict=True):
        rows = np.flatnonzero(response.observes(bound.table))
        values[rows] = read(response.outcome, bound.table.take(rows))
    return found


def log_likelihood(
    fit: Fitted,
    data: Any = None,
    *,
    response: str | None = None,
    tables: Mapping[str, Any] | None = None,
) -> xr.DataArray:
    """The normalised log density of each unit, by chain and draw, on the data's own scale."""
    model = fit.model
    joined = persons.responses_to_traits(model)
    if response is None and joined:
        question = Question(model, joined[0], "log_likelihood")
        table = question.rows_of(data, tables)
        blocks = unit_likelihoods(model, table, fit.posterior.pooled(), fit.seed)
        return question.whole(table, fit.posterior, "unit", blocks).rename("person")
    question = Question(model, response_named(model, response), "log_likelihood", seed=fit.seed)
    if question.response in joined:
        cause = "With the trait integrated out, a person's answers have one likelihood."
        raise UsageError(cause, remedy="Leave out `response`.")
    return question.whole(question.rows_of(data, tables), fit.posterior, "unit")


def unit_likelihoods(
    model: CompiledModel, table: Table, draws: Arrays, seed: int, conditional: bool = False
) -> Blocks:
    """Draws by rows, a block of rows at a time. Traits are integrated out unless `conditional`."""
    joined = [] if conditional else persons.responses_to_traits(model)
    streams = [persons.log_likelihoods(model, table, draws)] if joined else []
    for response in model.bound.responses:
        if response not in joined:
            streams.append(
                Question(model, response, "log_likelihood", seed=seed).blocks(table, draws)
            )
    return _summed(*streams)


def _summed(first: Blocks, *others: Blocks) -> Blocks:
    """Responses' blocks may differ in height, so rows are held until they are wanted."""
    held: list[list[np.ndarray]] = [[] for _ in others]
    for rows, total in first:
        height = total.shape[1]
        for stream, pieces in zip(others, held, strict=True):
            while sum(each.shape[1] for each in pieces) < height:
                pieces.append(next(stream)[1])
            block = np.hstack(pieces) if len(pieces) > 1 else pieces[0]
            total = total + block[:, :height]
            pieces[:] = [block[:, height:]] if block.shape[1] > height else []
        yield rows, total
