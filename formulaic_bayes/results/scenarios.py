"""Counterfactual tables: a column set to other values, and memberships set to match."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtr

from formulaic_bayes.backend.draws import check_whole
from formulaic_bayes.components.groups.grid import Grid
from formulaic_bayes.data.arithmetic import is_numeric, numbers
from formulaic_bayes.data.levels import Coded, label
from formulaic_bayes.data.memberships import Members
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import Factor, is_factor_call, learn
from formulaic_bayes.errors import UsageError
from formulaic_bayes.syntax.nodes import Chain, Name, Node

# Enough to give every row every start in a trial of ordinary size.
_MOST_SCENARIO_ROWS = 20_000
# A few controls may have attended, and theirs is still the arm without members.
_CROSSOVER = 0.2
_BY_CHANCE = 0.01


@dataclass(frozen=True)
class Consecutive:
    """Attending so many consecutive steps of one series, from a random start."""

    steps: int

    def __post_init__(self) -> None:
        check_whole("steps", self.steps, 1)


def consecutive(steps: int) -> Consecutive:
    """For `members=`: every row attends this many consecutive steps, from a random start."""
    return Consecutive(steps)


class Contrast(NamedTuple):
    """(answer at `high` − answer at `low`) / `per`. Each end is one value, or one for each row."""

    label: str
    low: Any
    high: Any
    per: float = 1.0


def contrasts(
    name: Name, uses: list[Node], fitted: Table, table: Table, values: Any
) -> list[Contrast]:
    """Each level against the reference, the higher of two values against the lower, or the slope.

    `uses` are the formula's expressions that hold the column.
    """
    if values is not None:
        if np.ndim(values) != 1 or len(values) < 2:
            raise UsageError("`values` needs two or more values.", remedy="Write `values=(0, 1)`.")
        low, *rest = values
        return [Contrast(f"{name.name}[{label(high)} - {label(low)}]", low, high) for high in rest]
    column = fitted.column(name)
    as_factor = next(
        (node for node in uses if is_factor_call(node) and name in node.children), None
    )
    if as_factor or not is_numeric(column):
        coded, factor = Coded.of(column), learn(as_factor, fitted) if as_factor else None
        low, *rest = factor.levels if isinstance(factor, Factor) else coded.labels
        value_of = dict(zip(coded.values(), column, strict=True))
        return [Contrast(f"{name.name}[{high}]", value_of[low], value_of[high]) for high in rest]
    x = numbers(name, fitted)
    if len(distinct := np.unique(x)) == 2:
        return [Contrast(name.name, *distinct)]
    if any(
        is_factor_call(node) or (isinstance(node, Chain) and node.operators[0][0] in "<>=!")
        for node in uses
    ):
        cause = f"The model jumps as `{name}` changes, so it has no slope."
        raise UsageError(cause, remedy="Name the values to compare, as in `values=(0, 3)`.")
    step, x = 1e-5 * (float(np.std(x)) or 1.0), numbers(name, table)
    return [Contrast(name.name, x - step, x + step, 2 * step)]


def values_without_members(grid: Grid, name: Name, fitted: Table) -> set[str]:
    """The column's values, such as a control arm, whose rows have next to no memberships.

    Among many values, some lack members by chance; those do not count.
    """
    coded = Coded.of(fitted.column(name))
    attends = np.isin(np.arange(len(fitted)), grid.layout(fitted).rows)
    rows, attending = np.bincount(coded.codes), np.bincount(coded.codes, attends).astype(int)
    elsewhere = (attends.sum() - attending) / np.maximum(len(fitted) - rows, 1)
    outside = attending < _CROSSOVER * elsewhere * rows
    if len(rows) > 2:
        outside &= bdtr(attending, rows, attends.mean()) * len(rows) < _BY_CHANCE
    return {value for value, is_outside in zip(coded.labels, outside, strict=True) if is_outside}


def with_members(
    table: Table, wanted: Mapping[str, tuple[Grid, Any]], seed: int
) -> tuple[Table, np.ndarray]:
    """The table with these memberships by grouping, and the original row of each of its rows.

    Rows are repeated to cover the possible starts: all of them for each row where that is
    affordable, and otherwise evenly across the rows.
    """
    choices = {name: _choices(*pair) for name, pair in wanted.items()}
    most = max(map(len, choices.values()), default=1)
    repeats = min(most, max(1, _MOST_SCENARIO_ROWS // len(table)))
    origin = np.repeat(np.arange(len(table)), repeats)
    generator, members = np.random.default_rng(seed), {}
    for name, options in choices.items():
        picked = generator.permutation(len(options))[np.arange(len(origin)) % len(options)]
        count = options.shape[1]
        coded = Coded.of(pd.Series(options.ravel(), dtype=object))
        levels = Coded(coded.codes.reshape(options.shape)[picked].ravel(), coded.labels)
        rows = np.repeat(np.arange(len(origin)), count)
        members[name] = Members(rows, levels, np.full(len(rows), 1 / max(count, 1)))
    return replace(table.take(origin), members=members), origin


def _choices(grid: Grid, members: Any) -> np.ndarray:
    """The equally likely lists of levels, one a row."""
    if isinstance(members, Consecutive):
        runs = [run for run in grid.runs.values() if len(run) >= members.steps]
        if not runs:
            cause = f"No series of `{grid.layout.name}` has {members.steps} steps."
            raise UsageError(cause, remedy=f"The longest has {max(map(len, grid.runs.values()))}.")
        windows = (np.lib.stride_tricks.sliding_window_view(run, members.steps) for run in runs)
        return np.concatenate(list(windows))
    if members is not None and (isinstance(members, str) or not isinstance(members, Iterable)):
        remedy = "Give a list of levels, `fb.consecutive(n)`, or a dict of those by value."
        raise UsageError(f"`members` cannot be {members!r}.", remedy=remedy)
    return np.array([[label(each) for each in (() if members is None else members)]], dtype=object)
