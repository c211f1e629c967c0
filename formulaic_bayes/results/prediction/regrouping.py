"""Which groups a table's rows are in, when a question sets columns or speaks of the population."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from formulaic_bayes.binding.bound import Bound
from formulaic_bayes.data.levels import Coded, crossed
from formulaic_bayes.data.memberships import Members
from formulaic_bayes.data.sequences import combinations
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import UsageError, listing
from formulaic_bayes.graph.likelihoods import Unit
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.syntax.nodes import Call, Chain, Name, Node, Relation
from formulaic_bayes.terms.grid import Grid


def _group_names(model: CompiledModel, bound: Bound) -> set[Name]:
    """The columns that do nothing but say which group a row is in."""
    relations = model.program.of_kind(Relation)
    names = {name for grid in bound.grids for name in grid.layout.required(bound.table)}
    spans = {grid.span for grid in model.bound.grids}
    calls = {
        x for each in relations for x in each.walk() if isinstance(x, Call) and x.span in spans
    }
    used = {name for each in relations for name in _outside_groupings(each.right, calls)}
    used |= {name for each in relations for name in each.left.walk()}
    return {x for x in names if x not in used and all(x != y.options.by for y in bound.grids)}


def _outside_groupings(node: Node, calls: Collection[Node]) -> Iterator[Node]:
    """The `calls` are the terms that make groups without a bar."""
    if isinstance(node, Chain) and node.operators[0] in ("|", "||"):
        yield from node.operands[0].walk()
    elif node not in calls:
        yield node
        for child in node.children:
            yield from _outside_groupings(child, calls)


def groupings_set(
    model: CompiledModel, bound: Bound, changed: Name, fixed: Collection[Name]
) -> tuple[frozenset[str], frozenset[str]]:
    """The groupings that a question puts rows into, and those of them that it is about.

    It must set all of a grouping's columns. A changed column that has another role, such as the
    arm of a trial, takes no row out of its group.
    """
    names, table = _group_names(model, bound), bound.table
    columns = {x.layout.name: set(x.layout.required(table)) for x in bound.grids}
    chosen = {*fixed, *({changed} & names)}
    moving = {grouping: each for grouping, each in columns.items() if each and each <= chosen}
    for name in (chosen & names).difference(*moving.values()):
        rest = next(each for each in columns.values() if name in each) - chosen
        others = listing(sorted(f"`{each}`" for each in rest))
        cause = f"`{name}` names a group only together with {others}."
        raise UsageError(cause, remedy=f"Fix {others} too, with `at=`.")
    return frozenset(moving), frozenset(x for x, each in moving.items() if each & names)


def with_groupings(model: CompiledModel, bound: Bound, table: Table) -> Table:
    """The table, with a stand-in for each absent grouping column that a population ignores."""
    grids = (grid for grid in bound.grids if _needs_own_levels(bound, grid))
    needed = {name for grid in grids for name in grid.layout.required(bound.table)}
    absent = [name for name in _group_names(model, bound) - needed if name.name not in table]
    return table.with_columns({x.name: bound.table.column(x).iloc[0] for x in absent})


def _needs_own_levels(bound: Bound, grid: Grid) -> bool:
    """Whether the distribution of a row's effects, or their use, depends on its level."""
    is_regressed = any(each.grid is grid and each.covariates for each in bound.pools)
    has_history = any(each.unit is Unit.RUN for each in bound.readers(grid))
    return _is_bound_to_levels(grid) or is_regressed or has_history


def _is_bound_to_levels(grid: Grid) -> bool:
    return grid.layout.weighted or grid.options.serial or bool(grid.options.levels)


def in_new_groups(bound: Bound, table: Table, kept: Collection[str], apart: bool) -> Table:
    """Each row in a new group, of the population that the row's own `by=` column names.

    Rows share one where nothing tells their groups apart, unless these are to stay `apart`. The
    `kept` groupings are left alone.
    """
    members = dict(table.members)
    for name in dict.fromkeys(grid.layout.name for grid in bound.grids):
        grids = [grid for grid in bound.grids if grid.layout.name == name]
        if name in kept or any(map(_is_bound_to_levels, grids)):
            continue
        splits = filter(None, (grid.options.varies_with for grid in grids))
        keys = [Coded.of(table.column(each)) for each in splits]
        if apart or any(_needs_own_levels(bound, grid) for grid in grids):
            if not keys:
                continue
            keys.append((members.get(name) or grids[0].layout(table)).levels)
        coded = crossed(keys) if keys else Coded(np.zeros(len(table), dtype=np.int32), ("",))
        levels = Coded(coded.codes, tuple(f"(new {each})" for each in coded.labels))
        members[name] = Members(np.arange(len(table)), levels, np.ones(len(table)))
    return replace(table, members=members)


def in_own_groups(
    bound: Bound, table: Table, moving: Collection[str], subject: Sequence[Name]
) -> Table:
    """A table whose rows stay in their groups, and in the runs of their `subject`, whatever is set.

    The `moving` groupings follow their columns.
    """
    members = dict(table.members)
    for grid in bound.grids:
        if grid.layout.name not in (*members, *moving):
            members[grid.layout.name] = grid.layout(table)
    if len(subject) > 1 and not moving:
        # Subjects whose numbers recur in each group would merge if the group were set.
        table = table.with_columns({subject[-1].name: combinations(table, subject)})
    return replace(table, members=members)
