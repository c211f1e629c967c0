"""The log likelihood of each row, and of each unit that cross-validation leaves out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from formulaic_bayes.binding.bound import Bound
from formulaic_bayes.data.levels import Coded, crossed
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import UsageError
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.measurement import Trait
from formulaic_bayes.lazy import xr
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.responses.outcome import Outcome
from formulaic_bayes.responses.response import Response
from formulaic_bayes.results.comparison.own_effects import OwnEffects
from formulaic_bayes.results.draws import persons
from formulaic_bayes.results.draws.posterior import by_draw
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.prediction.predictions import (
    Blocks,
    Question,
    gathered,
    in_strips,
    new_table,
    response_named,
)
from formulaic_bayes.terms.builder import Need

type Measure = Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]]
"""Some columns, from log likelihoods, draws by units, and those units' counts."""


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
    model, joined = fit.model, _responses_to_traits(fit.model)
    if response is None and joined:
        table = model.bound.table
        if data is not None or tables:
            table = new_table(model, table.frame if data is None else data, tables)
            table = model.bound.usable(table, set(Need))
        values = joint(fit, table, "Ask for fewer rows at a time.")
        return by_draw(values, unit=table.frame.index.to_flat_index()).rename("person")
    question = Question(model, response_named(model, response), "log_likelihood", seed=fit.seed)
    if question.response in joined:
        cause = "With the trait integrated out, a person's answers have one likelihood."
        raise UsageError(cause, remedy="Leave out `response`.")
    return question.whole(question.rows_of(data, tables), fit.posterior, "unit")


def joint(fit: Fitted, table: Table, remedy: str) -> np.ndarray:
    """Chains by draws by rows, over all the responses. The `remedy` is for too many of those."""
    blocks = _by_row(fit, table, fit.posterior.pooled())
    return gathered([blocks], fit.posterior, table, remedy)[..., 0]


def _by_row(fit: Fitted, table: Table, draws: Arrays, conditional: bool = False) -> Blocks:
    """Traits are integrated out unless `conditional`."""
    model = fit.model
    joined = [] if conditional else _responses_to_traits(model)
    streams = [_of_persons(model.bound, joined, table, draws)] if joined else []
    for response in model.bound.responses:
        if response not in joined:
            question = Question(model, response, "log_likelihood", seed=fit.seed)
            streams.append(question.blocks(table, draws))
    return _summed(*streams)


def _responses_to_traits(model: CompiledModel) -> list[Response]:
    """The responses that a trait affects. With it integrated out, they have one likelihood."""
    graph = model.graph
    left = {node.name for node in graph.without(x.name for x in graph.of_kind(Trait)).nodes}
    return [response for response in model.bound.responses if response.node not in left]


def _of_persons(bound: Bound, responses: list[Response], table: Table, draws: Arrays) -> Blocks:
    from formulaic_bayes.inference.marginalize import marginalized

    graph = bound.graph.beneath(bound.graph[each.node] for each in responses)
    shift = np.sum([each.log_jacobian(table) for each in responses], axis=0)
    for rows, arrays in persons.chunks(graph, bound.encode(table, set(Need)), draws):
        yield rows, marginalized(graph, arrays, draws)(draws) + shift[rows]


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


class Units:
    """A fit's log likelihood by unit: each row, or the sum within each level of a column.

    A row of weight w stands for w units, which is its `counts`. A person's likelihood is given the
    scores if `conditional`, and otherwise has them integrated out.
    """

    def __init__(self, fit: Fitted, by: str | None, conditional: bool = False) -> None:
        self.fit, self.conditional, table = fit, conditional, fit.model.bound.table
        self.of_row, self.index = np.arange(len(table)), table.frame.index
        self.summed = by is not None
        if by is not None:
            columns = [
                table.column_named(x) for x in ([by] if str(by) in table else str(by).split(":"))
            ]
            for each in columns:
                cause = f"`{by}` must give each row's unit"
                table.refuse(each.isna(), each, cause, None, "Fill it in.")
            coded = crossed([Coded.of(each) for each in columns])
            self.of_row, self.index = coded.codes, pd.Index(coded.labels, name=by)
        self.counts = np.ones(len(self.index)) if self.summed else _counts(fit.model.bound)
        self._observes = np.zeros(len(table), dtype=bool)

    @property
    def draws(self) -> dict[str, np.ndarray]:
        posterior = self.fit.posterior
        traits = self.fit.model.graph.of_kind(Trait) if self.conditional else []
        scores = {each.name: np.concatenate(posterior.values[each.name]) for each in traits}
        return posterior.pooled() | scores

    def blocks(self, draws: Arrays | None = None) -> Iterator[np.ndarray]:
        """Draws by units, a block of units at a time, each times its count."""
        draws = draws or self.draws
        by_row = _by_row(self.fit, self.fit.model.bound.table, draws, self.conditional)
        count = len(next(iter(draws.values())))
        sums = np.zeros((len(self.index) * self.summed, count))
        for rows, block in by_row:
            self._observes[rows] |= block[:: -(-count // 16)].any(axis=0)
            if not self.summed:
                yield block
                continue
            units, places = np.unique(self.of_row[rows], return_inverse=True)
            ones = (np.ones(len(places)), (places, np.arange(len(places))))
            sums[units] += sparse.csr_array(ones) @ block.T
        if self.summed:
            yield sums.T

    def table(self, measure: Measure, draws: Arrays | None = None) -> pd.DataFrame:
        """A measure of one count of each unit that observes anything, indexed by its number."""
        parts, start = [], 0
        for strip in (each for block in self.blocks(draws) for each in in_strips(block)):
            counts, start = self.counts[start : start + len(strip)], start + len(strip)
            if (counts != 1).any():
                strip /= counts[:, None]
            parts.append(measure(strip.T, counts) | {"count": counts})
        columns = {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
        return pd.DataFrame(columns).iloc[np.unique(self.of_row[self._observes])]

    @cached_property
    def own_effects(self) -> OwnEffects:
        """Ask after `table`, which finds the rows that observe nothing."""
        of_row = np.where(self._observes, self.of_row, -1)
        return OwnEffects(self.fit, of_row, 1 / self.counts[self.of_row])


def _counts(bound: Bound) -> np.ndarray:
    """A row whose responses differ in weight is not so many copies of any one row, and is one."""
    if not any(each.outcome.additions for each in bound.responses):
        return np.ones(len(bound.table))
    weights = by_response(bound, Outcome.weights)
    lowest, highest = weights.min(axis=0, where=weights > 0, initial=np.inf), weights.max(axis=0)
    return np.where(lowest == highest, highest, 1.0)
