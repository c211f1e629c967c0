"""The model's answers for each row of a table, under each draw."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulaic_bayes import conventions, limits
from formulaic_bayes.binding.bound import Bound
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import UsageError, listing
from formulaic_bayes.families.categories import CHANCE, Categories
from formulaic_bayes.graph.expressions import Arrays
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.likelihoods import Unit
from formulaic_bayes.lazy import xr
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.responses.response import Response
from formulaic_bayes.results.draws import persons
from formulaic_bayes.results.draws.posterior import Posterior, by_draw
from formulaic_bayes.results.draws.summary import describe
from formulaic_bayes.results.fitted import Fitted
from formulaic_bayes.results.prediction import regrouping
from formulaic_bayes.terms.builder import Need
from formulaic_bayes.validation import choose, one_of

if TYPE_CHECKING:
    from formulaic_bayes.codegen.queries import Site
    from formulaic_bayes.inference.cubature import Rule
    from formulaic_bayes.inference.population import PopulationMean

type Blocks = Iterator[tuple[slice, np.ndarray]]
"""Some rows at a time, and an array of draws by those."""

_GROUPS = ("keep", "population", "zero", "new")
_TRIAL_CELLS = 2**22
# So many rows' draws stay in the processor's cache; a power of two would crowd part of it.
_ROWS_A_STRIP = 136


def predict(
    fit: Fitted,
    data: Any = None,
    kind: str = "mean",
    *,
    groups: str = "keep",
    seed: int | None = None,
    response: str | None = None,
    tables: Mapping[str, Any] | None = None,
) -> xr.DataArray:
    """Predictions by chain, draw and row, for new data or else the fitted rows.

    `kind` is "mean", "response" (a simulated outcome) or a parameter's name. `groups` is
    "keep" (fitted levels keep their effects, and new ones are drawn), "population"
    (exchangeable effects are integrated out), "zero" or "new". The mean of an ordinal or
    categorical response is each category's probability, along a further axis.
    """
    question = Question.of(fit.model, response, kind, groups, fit.seed_or(seed))
    return question.whole(question.rows_of(data, tables), fit.posterior)


def predict_summary(
    fit: Fitted,
    data: Any = None,
    kind: str = "mean",
    *,
    prob: float = 0.95,
    groups: str = "keep",
    seed: int | None = None,
    response: str | None = None,
    tables: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Each row's mean, median, sd and interval under `predict`, in bounded memory."""
    question = Question.of(fit.model, response, kind, groups, fit.seed_or(seed))
    return question.described(question.rows_of(data, tables), fit.posterior, prob)


@dataclass(frozen=True)
class Question:
    """One question about one response.

    The `kept` groupings keep their fitted effects where those of others are averaged over.
    """

    model: CompiledModel
    response: Response
    kind: str
    groups: str = "keep"
    seed: int = 0
    reads_answers: bool = True
    kept: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls, model: CompiledModel, response: str | None, kind: str, groups: str, seed: int
    ) -> Question:
        chosen = response_named(model, response)
        family = chosen.outcome.family
        kinds = (*family.parts, *family.kinds) if isinstance(family, Categories) else None
        choose("kind", kind, ("mean", "response", *(kinds or chosen.parameters)))
        choose("groups", groups, _GROUPS)
        return cls(model, chosen, kind, groups, seed)

    @cached_property
    def bound(self) -> Bound:
        """Just this response's rows, columns and groupings."""
        return self.model.bound.narrowed(self.response)

    @cached_property
    def graph(self) -> Graph:
        """The response and what lies beneath it."""
        return self.model.graph.beneath([self.model.graph[self.response.node]])

    @property
    def has_traits(self) -> bool:
        return any(block.is_personal for block in self.graph.effects)

    @property
    def category_kinds(self) -> Mapping[str, float | None]:
        family = self.response.outcome.family
        return family.kinds if isinstance(family, Categories) else {}

    def by_category(self) -> dict[str, Question]:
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
            or self.kind not in ("mean", *outcome.family.parts, *self.category_kinds),
            Need.OUTCOME: self.kind == "log_likelihood",
        }
        return {need for need, is_wanted in wanted.items() if is_wanted}

    def rows_of(self, data: Any, tables: Mapping[str, Any] | None = None) -> Table:
        """The usable rows of new data, or else the fitted rows."""
        if data is None and not tables:
            return self.bound.table
        table = new_table(self.model, self.bound.table.frame if data is None else data, tables)
        if self.groups == "population":
            table = regrouping.with_groupings(self.model, self.bound, table)
        return self.bound.usable(table, self.needs)

    @property
    def site(self) -> Site:
        from formulaic_bayes.codegen.queries import Site

        if self.response.asked and self.kind in self.category_kinds:
            is_mean = self.category_kinds[self.kind] is None
            return Site(self.response.node, "mean" if is_mean else CHANCE)
        return Site(self.response.node, self.kind)

    @cached_property
    def population(self) -> PopulationMean | None:
        """The effects to average over, if any reach the response."""
        from formulaic_bayes.inference.population import PopulationMean

        effects, blocks = self.graph.effects, []
        if self.groups == "population":
            blocks = [x for x in effects if not x.memory and x.grouping not in self.kept]
        elif self.groups == "keep" and not self.reads_answers:
            blocks = [x for x in effects if x.is_personal]
        if not blocks or self.kind == "response":
            return None
        is_part = self.kind in self.response.outcome.family.parts
        has_history = self.response.unit is Unit.RUN and not is_part
        return PopulationMean(self.model.graph, self.site, blocks, has_history)

    def encoded(self, table: Table) -> Arrays:
        if self.groups == "population":
            table = regrouping.in_new_groups(self.bound, table, self.kept, self.kind == "response")
        # Other responses bear on this one only through residuals or traits.
        rows, is_alone = self.response.rows, self.kind != "log_likelihood" and not self.has_traits
        present = {rows.response: rows(table, self.needs)} if is_alone else None
        bound = self.model.bound
        data = bound.encode(table, self.needs, present, bound.graph_for(self.response))
        return self.population.prepared(data) if self.population else data

    def rule(self, trial: Callable[[Rule, Arrays], Any], draws: Arrays) -> Rule | None:
        """Points to average over that are enough for a `cubature.Trial`, if any are needed."""
        from formulaic_bayes.inference.cubature import Diverges

        try:
            return self.population.rule(trial, draws) if self.population else None
        except Diverges:
            raise UsageError(
                f"The `{self.kind}` of `{self.response.name}` has no finite average over the "
                "population, as happens with Student-t effects under a log link, effects under an "
                "inverse link, or effects on a lognormal's `sigma`.",
                remedy='Give `groups="zero"` for a typical group, or "keep" for those fitted.',
            ) from None

    def blocks(self, table: Table, draws: Arrays) -> Blocks:
        data = self.encoded(table)

        def trial(rule: Rule, some: Arrays) -> tuple[np.ndarray, np.ndarray]:
            stride = -(-len(table) * len(next(iter(some.values()))) // _TRIAL_CELLS)
            answers = np.hstack(
                [x[::stride].copy() for _, x in self.answers(table, data, some, rule)]
            )
            return answers, np.abs(answers)

        yield from self.answers(table, data, draws, self.rule(trial, draws))

    def answers(self, table: Table, encoded: Arrays, draws: Arrays, rule: Rule | None) -> Blocks:
        """As `blocks`, from the table's `encoded` data and a `rule`."""
        from formulaic_bayes.codegen.evaluate import Evaluator
        from formulaic_bayes.inference.population import RULE

        model, query, seed = self.model, self.population or self.site, self.seed
        data: dict[str, Any] = {**encoded, RULE: rule and rule.padded()}
        # Only a simulated response draws from the population, and the rest keep what is left.
        groups = "keep" if self.groups == "population" and self.kind != "response" else self.groups
        if self.response.asked and self.kind in self.category_kinds:
            data[self.response.asked] = np.asarray(self.category_kinds[self.kind] or 0.0)
        elif self.by_category():
            remedy = f"Give `kind=` one of: {listing(x.kind for x in self.by_category().values())}."
            raise UsageError(f"`{self.response.name}` has no one mean.", remedy=remedy)
        shift = self.response.log_jacobian(table) if self.kind == "log_likelihood" else None
        chunks: Any = [(slice(0, len(table)), data, None)]
        if self.has_traits and self.reads_answers and self.groups == "keep":
            chunks = persons.scored(model, table, data, draws, seed)
        for chunk, arrays, scores in chunks:
            evaluator = Evaluator(model.graph, query, arrays, model.forward, groups)
            for within, block in evaluator.blocks(draws, seed, given=scores, first_row=chunk.start):
                rows = slice(chunk.start + within.start, chunk.start + within.stop)
                yield rows, block if shift is None else block + shift[rows]

    def whole(self, table: Table, posterior: Posterior, axis: str = "row") -> xr.DataArray:
        """By chain, draw and row, and then by category where the answer is their probabilities."""
        categories, draws = self.by_category(), posterior.pooled()
        streams = [each.blocks(table, draws) for each in categories.values() or [self]]
        remedy = "Ask for fewer rows at a time, or use `predict_summary`."
        values = gathered(streams, posterior, table, remedy)
        labels: dict[str, Any] = {axis: table.frame.index.to_flat_index()}
        labels |= {"category": list(categories)} if categories else {}
        values = values if categories else values[..., 0]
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


def new_table(model: CompiledModel, data: Any, tables: Mapping[str, Any] | None = None) -> Table:
    """Read as the fitted table was, and with its further tables unless others are given."""
    fitted = model.bound.table
    with conventions.only(model.conventions):
        table = Table.read(data, tables, fitted.functions, "the new table")
    return replace(table, tables={**fitted.tables, **table.tables})


def gathered(
    streams: Sequence[Blocks], posterior: Posterior, table: Table, remedy: str
) -> np.ndarray:
    """Chains by draws by rows by streams."""
    shape = (math.prod(posterior.shape), len(table), len(streams))
    limits.enforce(math.prod(shape), limits.RESULT_CELLS, "draws times rows", remedy)
    values = np.empty(shape)
    for at, stream in enumerate(streams):
        for rows, block in stream:
            values[:, rows, at] = block
    return values.reshape(*posterior.shape, *shape[1:])


def in_strips(block: np.ndarray) -> Iterator[np.ndarray]:
    """From draws by rows, a few rows at a time by draws, with each row together in memory."""
    for start in range(0, block.shape[1], _ROWS_A_STRIP):
        yield block[:, start : start + _ROWS_A_STRIP].copy().T.copy()


def response_named(model: CompiledModel, name: str | None) -> Response:
    return one_of("response", name, {x.name: x for x in model.bound.responses}, "responses")
