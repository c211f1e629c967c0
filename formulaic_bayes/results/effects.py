"""Average marginal effects: set a column for every row, predict, average, and take differences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from formulaic_bayes.components.builder import Need
from formulaic_bayes.components.groups.grid import Grid
from formulaic_bayes.data.levels import Coded, crossed, label
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import UsageError, listing, suggest
from formulaic_bayes.results import scenarios
from formulaic_bayes.results.estimates import Estimates
from formulaic_bayes.results.posterior import Posterior
from formulaic_bayes.results.predictions import Query
from formulaic_bayes.syntax.nodes import Name, Relation


def effect(
    posterior: Posterior,
    queries: Sequence[Query],
    column: str,
    data: Any,
    values: Any,
    at: Mapping[str, Any],
    by: Sequence[str],
    members: Any,
    prob: float,
) -> Estimates:
    model = queries[0].model
    fitted, table = model.bound.table, queries[0].rows_of(data)
    predictors = {name.name: name for name, need in model.bound.required if need != Need.OUTCOME}
    for each in (column, *at):
        if each not in predictors:
            remedy = suggest(str(each), predictors, "predictors")
            raise UsageError(f"`{each}` is not a predictor in this model.", remedy=remedy)
    name = predictors[column]
    nodes = (node for each in model.program.of_kind(Relation) for node in each.right.walk())
    uses = [node for node in nodes if name in node.walk()]
    strata = _strata(table, by)
    labels, draws, notes = [], [], []
    for query, chosen in product(queries, product(*map(np.atleast_1d, at.values()))):
        settings = dict(zip(at, chosen, strict=True))
        held = table.with_columns(settings)
        changes = scenarios.contrasts(name, uses, fitted, held, values)
        moved = [predictors[each] for each in settings] + (
            [name] if np.ndim(changes[0].low) == 0 else []
        )
        averages = _Averages(posterior, query, strata, _grids_moved(query, moved), members)
        notes += averages.notes()
        baseline = averages(held, settings | {column: changes[0].low}, column)
        for change in changes:
            changed = averages(held, settings | {column: change.high}, column)
            draws += list((changed - baseline) / change.per)
            prefix = "" if query.kind == "mean" else f"{query.kind}."
            fixed = [f"{each}={label(value)}" for each, value in settings.items()]
            for stratum in strata.labels:
                given = ", ".join([*fixed, *([f"{':'.join(by)}={stratum}"] if by else [])])
                labels.append(prefix + change.label + (f" | {given}" if given else ""))
    if not isinstance(outcome := queries[0].response.outcome.node, Name):
        notes.append(f"Effects are on the scale of {outcome}.")
    return Estimates.of(np.reshape(draws, (-1, *posterior.shape)), labels, prob, notes)


def _strata(table: Table, by: Sequence[str]) -> Coded:
    if not by:
        return Coded(np.zeros(len(table), dtype=int), ("",))
    return crossed([Coded.of(table.column_named(each)) for each in by])


type _Moved = list[tuple[Grid, dict[str, set[str]]]]


def _grids_moved(query: Query, columns: list[Name]) -> _Moved:
    """Each membership grouping, with the values of these columns that go with having no members."""
    bound, found = query.model.bound, []
    for grid in bound.grids if query.groups != "zero" else ():
        if grid.layout.weighted:
            outside = {
                each.name: scenarios.values_without_members(grid, each, bound.table)
                for each in columns
            }
            found.append((grid, {name: values for name, values in outside.items() if values}))
    return found


@dataclass(frozen=True)
class _Averages:
    """Each stratum's mean answer by draw, with columns set to given values."""

    posterior: Posterior
    query: Query
    strata: Coded
    grids: _Moved
    members: Any

    def notes(self) -> list[str]:
        if self.members is not None and not self.grids:
            remedy = 'It needs an `mm` term, and `groups` other than "zero".'
            raise UsageError("`members` has nothing to act on.", remedy=remedy)
        moves = [
            (grid.layout.name, *each) for grid, outside in self.grids for each in outside.items()
        ]
        if self.members is None:
            return [
                f"Changing {name} would move rows into or out of {grouping}, so those effects are "
                "held at zero. Give `members=` to say what the rows would attend."
                for grouping, name, _ in moves
            ]
        if isinstance(self.members, Mapping):
            return []
        exceptions = [f"{name}={value}" for _, name, values in moves for value in sorted(values)]
        unless = f", but none at {listing(exceptions)}" if exceptions else " on both sides"
        return [f"Every row has the given members{unless}."]

    def __call__(self, table: Table, settings: Mapping[str, Any], column: str) -> np.ndarray:
        wanted = {}
        for grid, outside in self.grids:
            if isinstance(self.members, Mapping):
                wanted[grid.layout.name] = grid, self._members_at(settings[column])
            elif self.members is not None or outside:
                is_outside = any(label(settings[name]) in each for name, each in outside.items())
                wanted[grid.layout.name] = grid, None if is_outside else self.members
        table, origin = scenarios.with_members(
            table.with_columns(settings), wanted, self.query.seed
        )
        belongs = self.strata.codes[origin] == np.arange(len(self.strata.labels))[:, None]
        shares = belongs / belongs.sum(axis=1, keepdims=True)
        blocks = self.query.blocks(table, self.posterior.pooled())
        return sum((shares[:, rows] @ block.T for rows, block in blocks), np.zeros(()))

    def _members_at(self, value: Any) -> Any:
        by_label = {label(key): members for key, members in self.members.items()}
        if np.ndim(value) or label(value) not in by_label:
            remedy = "Give an entry for each value compared, with None for no members."
            raise UsageError("`members` does not cover the values compared.", remedy=remedy)
        return by_label[label(value)]
