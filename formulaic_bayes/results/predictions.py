"""The model's answers for each row of a table, under each draw."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from formulaic_bayes import limits
from formulaic_bayes.binding.responses import Response
from formulaic_bayes.components.builder import Need
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import UsageError, listing, suggest
from formulaic_bayes.results import persons
from formulaic_bayes.results.posterior import Posterior, by_draw

if TYPE_CHECKING:
    from formulaic_bayes.model import Model

GROUPS = ("keep", "zero", "new")


def choose(name: str, value: object, choices: tuple[str, ...] | list[str]) -> None:
    if value not in choices:
        raise UsageError(
            f"`{name}` cannot be {value!r}.", remedy=suggest(str(value), choices, "choices")
        )


@dataclass(frozen=True)
class Query:
    """One question about one response."""

    model: Model
    response: Response
    kind: str
    groups: str = "keep"
    seed: int = 0
    reads_answers: bool = True

    @classmethod
    def of(cls, model: Model, response: str | None, kind: str, groups: str, seed: int) -> Query:
        chosen = response_named(model, response)
        choose("kind", kind, ("mean", "response", *chosen.parameters))
        choose("groups", groups, GROUPS)
        return cls(model, chosen, kind, groups, seed)

    @property
    def needs(self) -> set[Need]:
        wanted = {
            Need.ALWAYS: True,
            Need.GROUPS: self.groups != "zero",
            Need.NOISE: self.kind not in ("mean", *self.response.outcome.family.parts),
            Need.OUTCOME: self.kind == "log_likelihood",
        }
        return {need for need, is_wanted in wanted.items() if is_wanted}

    def rows_of(self, data: Any, tables: Mapping[str, Any] | None = None) -> Table:
        """The usable rows of new data, or else the fitted rows."""
        bound = self.model.bound
        if data is None and not tables:
            return bound.table
        table = Table.read(
            bound.table.frame if data is None else data,
            tables,
            bound.table.functions,
            "the new table",
        )
        return bound.usable(
            replace(table, tables={**bound.table.tables, **table.tables}), self.needs
        )

    def blocks(
        self, table: Table, draws: Mapping[str, np.ndarray]
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Draws by rows, for a block of rows at a time."""
        from formulaic_bayes.backend.evaluate import Question, by_blocks

        model = self.model
        data = {**model.forward.data, **model.bound.encode(table, self.needs)}
        question = Question(self.response.node, self.kind)
        shift = self.response.outcome.log_jacobian(table) if self.kind == "log_likelihood" else None
        for chunk, arrays, scores in persons.scored(self, table, data, draws):
            for within, block in by_blocks(
                model.graph,
                model.forward,
                arrays,
                draws,
                question,
                self.groups,
                self.seed,
                scores,
                chunk.start,
            ):
                rows = slice(chunk.start + within.start, chunk.start + within.stop)
                yield rows, block if shift is None else block + shift[rows]

    def whole(
        self, table: Table, posterior: Posterior, axis: str, blocks: Any = None
    ) -> xr.DataArray:
        chains, draws = posterior.shape
        remedy = "Ask for fewer rows at a time, or use `predict_summary`."
        limits.enforce(chains * draws * len(table), limits.RESULT_CELLS, "draws times rows", remedy)
        values = np.empty((chains * draws, len(table)))
        for rows, block in blocks or self.blocks(table, posterior.pooled()):
            values[:, rows] = block
        labels = {axis: table.frame.index.to_flat_index()}
        return by_draw(values.reshape(chains, draws, -1), **labels).rename(self.response.name)


def response_named(model: Model, name: str | None) -> Response:
    responses = {response.name: response for response in model.bound.responses}
    if name is None and len(responses) > 1:
        raise UsageError(
            "This model has several responses.",
            remedy=f"Give `response=` one of: {listing(responses)}.",
        )
    name = next(iter(responses)) if name is None else name
    choose("response", name, list(responses))
    return responses[name]
