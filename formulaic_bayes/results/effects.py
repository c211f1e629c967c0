"""Average marginal effects: set a column for every row, predict, average, and take differences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from formulaic_bayes.components.builder import Need
from formulaic_bayes.data.arithmetic import is_numeric, numbers
from formulaic_bayes.data.levels import Coded, crossed, label
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import Factor, is_factor_call, learn
from formulaic_bayes.errors import UsageError, suggest
from formulaic_bayes.results.estimates import Estimates
from formulaic_bayes.results.posterior import Posterior
from formulaic_bayes.results.predictions import Query
from formulaic_bayes.results.scenarios import Attendance
from formulaic_bayes.syntax.nodes import Call, Chain, Name, Node, Relation


class _Change(NamedTuple):
    """Each of `highs`, by label, against `low`. A slope has arrays by row, and divides by `per`."""

    low: Any
    highs: Mapping[str, Any]
    per: np.ndarray | None = None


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
    # A change passes through the traits, so those come from their population.
    queries = [replace(each, reads_answers=False) for each in queries]
    model, bound = queries[0].model, queries[0].model.bound
    queries = [each for query in queries for each in query.by_category().values() or [query]]
    if not isinstance(at, Mapping) or not all(map(np.size, at.values())):
        raise UsageError(f"`at` cannot be {at!r}.", remedy='Write, say, `at={"age": [20, 40]}`.')
    predictors = {name.name: name for name, need in bound.required if need != Need.OUTCOME}
    for each in (column, *at):
        if not isinstance(each, str) or each not in predictors:
            remedy = suggest(str(each), predictors, "predictors")
            raise UsageError(f"`{each}` is not a predictor in this model.", remedy=remedy)
    name = predictors[column]
    table = max(queries, key=lambda query: len(query.needs)).rows_of(data)
    nodes = (node for each in model.program.of_kind(Relation) for node in each.right.walk())
    uses = [node for node in nodes if name in node.walk()]
    strata = _strata(table, by)
    weights = queries[0].response.outcome.weights(table) if data is None else np.ones(len(table))
    counts = weights * (strata.codes == np.arange(len(strata.labels))[:, None])
    for at_fault in np.flatnonzero(~counts.any(axis=1)):
        cause = f"Every row of the stratum `{strata.labels[at_fault]}` has a weight of zero."
        raise UsageError(cause, remedy="Give `data=` the rows to average over.")
    labels, draws, notes = [], [], []
    for query, chosen in product(queries, product(*map(np.atleast_1d, at.values()))):
        settings = dict(zip(at, chosen, strict=True))
        change = _change(name, uses, bound.table, table.with_columns(settings), values)
        moved = [predictors[each] for each in settings] + [name] * (change.per is None)
        attendance = Attendance.of(
            bound, bound.grids if Need.GROUPS in query.needs else (), moved, members
        )
        notes += attendance.notes()
        average = _Average(posterior, query, table, counts, settings, moved, attendance, change.per)
        baseline = average(column, change.low)
        prefix = "" if query.kind == "mean" else f"{query.kind}."
        fixed = [f"{each}={label(value)}" for each, value in settings.items()]
        for shown, high in change.highs.items():
            draws += list(average(column, high) - baseline)
            for stratum in strata.labels:
                given = ", ".join([*fixed, *([f"{':'.join(by)}={stratum}"] if by else [])])
                labels.append(prefix + shown + (f" | {given}" if given else ""))
    if not isinstance(outcome := queries[0].response.outcome.node, Name):
        notes.append(f"Effects are on the scale of {outcome}.")
    return Estimates.of(np.reshape(draws, (-1, *posterior.shape)), labels, prob, notes)


def _change(name: Name, uses: list[Node], fitted: Table, table: Table, values: Any) -> _Change:
    """Each level against the reference, the higher of two values against the lower, or the slope.

    `uses` are the formula's expressions that hold the column.
    """
    if values is not None:
        if np.ndim(values) != 1 or len(values) < 2:
            raise UsageError("`values` needs two or more values.", remedy="Write `values=(0, 1)`.")
        low, *rest = values
        return _Change(low, {f"{name.name}[{label(high)} - {label(low)}]": high for high in rest})
    column = fitted.column(name)
    as_factor = next(
        (node for node in uses if is_factor_call(node) and name in node.children), None
    )
    is_monotonic = any(isinstance(x, Call) and x.name == "mo" and name in x.children for x in uses)
    if as_factor or is_monotonic or not is_numeric(column):
        coded, factor = Coded.of(column), learn(as_factor, fitted) if as_factor else None
        low, *rest = factor.levels if isinstance(factor, Factor) else coded.labels
        value_of = dict(zip(coded.values(), column, strict=True))
        return _Change(value_of[low], {f"{name.name}[{high}]": value_of[high] for high in rest})
    x = numbers(name, fitted)
    if len(distinct := np.unique(x)) == 2:
        return _Change(distinct[0], {name.name: distinct[1]})
    if any(
        is_factor_call(node) or (isinstance(node, Chain) and node.operators[0][0] in "<>=!")
        for node in uses
    ):
        cause = f"The model jumps as `{name}` changes, so it has no slope."
        raise UsageError(cause, remedy="Name the values to compare, as in `values=(0, 3)`.")
    sd, x = float(np.std(x)) or 1.0, numbers(name, table)
    # A positive column may be under a log, which bends most where it is small.
    step = 1e-5 * (np.minimum(sd, x) if (x > 0).all() else np.full(len(x), sd))
    return _Change(x - step, {name.name: x + step}, 2 * step)


def _strata(table: Table, by: Sequence[str]) -> Coded:
    if not by:
        return Coded(np.zeros(len(table), dtype=int), ("",))
    return crossed([Coded.of(table.column_named(each)) for each in by])


@dataclass(frozen=True)
class _Average:
    """Each stratum's mean answer by draw, with `settings` and one more column set.

    A row keeps its groups, unless one of the `moved` columns is the grouping itself.
    `counts` is strata by rows: how often each row counts in each.
    """

    posterior: Posterior
    query: Query
    table: Table
    counts: np.ndarray
    settings: Mapping[str, Any]
    moved: list[Name]
    attendance: Attendance
    per: np.ndarray | None

    def __call__(self, column: str, value: Any) -> np.ndarray:
        settings, query = {**self.settings, column: value}, self.query
        origin, members = self.attendance.apply(self.table, settings, value, query.seed)
        for grid in query.model.bound.grids if Need.GROUPS in query.needs else ():
            if grid.layout.name not in members and not set(self.moved) & set(
                grid.layout.required(self.table)
            ):
                members[grid.layout.name] = grid.layout(self.table.take(origin))
        table = replace(self.table.with_columns(settings).take(origin), members=members)
        belongs = self.counts[:, origin]
        shares = belongs / belongs.sum(axis=1, keepdims=True)
        shares = shares if self.per is None else shares / self.per[origin]
        blocks = query.blocks(table, self.posterior.pooled())
        return sum((shares[:, rows] @ block.T for rows, block in blocks), np.zeros(()))
