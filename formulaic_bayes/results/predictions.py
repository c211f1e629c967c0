"""The model's answers for each row of a table, under each draw."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulaic_bayes import limits
from formulaic_bayes.binding.responses import Response
from formulaic_bayes.components.builder import Need
from formulaic_bayes.components.families.categories import CHANCE, Categories
from formulaic_bayes.data.table import Table
from formulaic_bayes.deferred import xr
from formulaic_bayes.errors import UsageError, listing, suggest
from formulaic_bayes.results import persons
from formulaic_bayes.results.posterior import Posterior, by_draw
from formulaic_bayes.results.summary import describe

if TYPE_CHECKING:
    from formulaic_bayes.model import Model

GROUPS = ("keep", "zero", "new")
# So many rows' draws stay in the processor's cache; a power of two would crowd part of it.
_ROWS_A_STRIP = 136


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
        family = chosen.outcome.family
        kinds = (*family.parts, *family.kinds) if isinstance(family, Categories) else None
        choose("kind", kind, ("mean", "response", *(kinds or chosen.parameters)))
        choose("groups", groups, GROUPS)
        return cls(model, chosen, kind, groups, seed)

    @property
    def _category_kinds(self) -> Mapping[str, float | None]:
        family = self.response.outcome.family
        return family.kinds if isinstance(family, Categories) else {}

    def by_category(self) -> dict[str, Query]:
        """The mean of a response of categories is a probability for each; else there are none."""
        family = self.response.outcome.family
        if self.kind != "mean" or not isinstance(family, Categories):
            return {}
        kinds = zip(family.levels, family.chances, strict=True)
        return {level: replace(self, kind=kind) for level, kind in kinds}

    @property
    def needs(self) -> set[Need]:
        outcome = self.response.outcome
        is_moved = any(self.kind in addition.moves for addition in outcome.additions)
        wanted = {
            Need.ALWAYS: True,
            Need.GROUPS: self.groups != "zero",
            Need.NOISE: is_moved
            or self.kind not in ("mean", *outcome.family.parts, *self._category_kinds),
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
        if self.response.asked and self.kind in self._category_kinds:
            score = self._category_kinds[self.kind]
            question = question._replace(kind="mean" if score is None else CHANCE)
            data[self.response.asked] = np.asarray(score or 0.0)
        elif self.by_category():
            remedy = f"Give `kind=` one of: {listing(x.kind for x in self.by_category().values())}."
            raise UsageError(f"`{self.response.name}` has no one mean.", remedy=remedy)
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
        """By chain, draw and row, and then by category where the answer is their probabilities.

        Any `blocks` take the place of this query's own.
        """
        (chains, draws), categories = posterior.shape, self.by_category()
        queries = list(categories.values()) or [self]
        shape = (chains * draws, len(table), len(queries))
        remedy = "Ask for fewer rows at a time, or use `predict_summary`."
        limits.enforce(math.prod(shape), limits.RESULT_CELLS, "draws times rows", remedy)
        values = np.empty(shape)
        for at, query in enumerate(queries):
            for rows, block in blocks or query.blocks(table, posterior.pooled()):
                values[:, rows, at] = block
        labels: dict[str, Any] = {axis: table.frame.index.to_flat_index()}
        labels |= {"category": list(categories)} if categories else {}
        values = values.reshape(chains, draws, *map(len, labels.values()))
        return by_draw(values, **labels).rename(self.response.name)

    def described(self, table: Table, posterior: Posterior, prob: float) -> pd.DataFrame:
        """A summary of each row's draws, or of each category's within each row."""
        if categories := self.by_category():
            each = {name: x.described(table, posterior, prob) for name, x in categories.items()}
            by_category = pd.concat(each, names=["category"])
            by_row = np.arange(len(by_category)).reshape(len(each), -1).T.ravel()
            levels = [*range(1, by_category.index.nlevels), 0]
            return by_category.iloc[by_row].reorder_levels(levels)
        strips = (
            x for _, block in self.blocks(table, posterior.pooled()) for x in in_strips(block)
        )
        described = pd.concat(describe(strip, [""] * len(strip), prob) for strip in strips)
        return described.set_axis(table.frame.index)


def in_strips(block: np.ndarray) -> Iterator[np.ndarray]:
    """From draws by rows, a few rows at a time by draws, with each row together in memory."""
    for start in range(0, block.shape[1], _ROWS_A_STRIP):
        yield block[:, start : start + _ROWS_A_STRIP].copy().T.copy()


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
