"""Counterfactual memberships: what the rows of a table would attend."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.data.arithmetic import is_numeric, numbers
from formulaic_bayes.data.levels import Coded, label
from formulaic_bayes.data.memberships import Members
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import UsageError, listing
from formulaic_bayes.graph.likelihoods import Unit
from formulaic_bayes.results.prediction.predictions import Question
from formulaic_bayes.syntax.nodes import Name
from formulaic_bayes.terms.grid import Grid
from formulaic_bayes.validation import check_whole

# Enough to give every row every start in a trial of ordinary size.
_MOST_SCENARIO_ROWS = 20_000
# A few controls may have attended, and theirs is still the arm without members.
_CROSSOVER = 0.2
_BY_CHANCE = 0.01
_LEAST_LENDERS = 256


@dataclass(frozen=True)
class Consecutive:
    steps: int


def consecutive(steps: int) -> Consecutive:
    """For `members=`: every row attends this many consecutive steps, from a random start."""
    check_whole("steps", steps, 1)
    return Consecutive(steps)


class Attendance:
    """Memberships under a change to some columns.

    `moved` has each grouping that is set, with the columns' values that go with having no members.
    `counts` are the fitted rows' weights.
    """

    def __init__(self, question: Question, changed: list[Name], members: Any) -> None:
        self.question, self.members, table = question, members, question.bound.table
        self.counts = question.response.outcome.weights(table)
        grids = () if question.groups == "zero" else question.bound.grids
        shared = [grid for grid in grids if grid.layout.weighted]
        pairs = [(x, _values_without_members(x, changed, table, self.counts)) for x in shared]
        self.moved = [(grid, outside) for grid, outside in pairs if outside]
        if members is not None and not self.moved:
            if len({grid.layout.name for grid in shared}) != 1:
                remedy = 'It needs just one `mm` term to apply to, and `groups` other than "zero".'
                raise UsageError("`members` cannot be used here.", remedy=remedy)
            self.moved = pairs

    def _is_averaged(self, grid: Grid) -> bool:
        alike = (each for each in self.question.bound.grids if each.layout.name == grid.layout.name)
        return self.question.groups == "population" and not any(
            each.options.serial for each in alike
        )

    def notes(self) -> list[str]:
        moves = [(grid, *each) for grid, outside in self.moved for each in outside.items()]
        if self.members is None:
            return [
                f"Changing {name} would move rows into or out of {grid.layout.name}, so "
                + (
                    "rows attend as the fitted rows with that value do."
                    if self._is_averaged(grid)
                    else "those effects are held at zero."
                )
                + " Give `members=` to say what the rows would attend."
                for grid, name, _ in moves
            ]
        if isinstance(self.members, Mapping):
            return []
        exceptions = [f"{name}={value}" for _, name, values in moves for value in sorted(values)]
        unless = f", but none at {listing(exceptions)}" if exceptions else " on both sides"
        return [f"Every row has the given members{unless}."]

    def apply(
        self, table: Table, settings: Mapping[str, Any], value: Any, seed: int
    ) -> tuple[np.ndarray, dict[str, Members]]:
        """The table's rows, repeated to cover the possible starts, and their members by grouping.

        Each row gets every start where that is affordable; otherwise they are spread evenly.
        """
        if self.members is None:
            return self._as_fitted(table, settings, seed)
        choices = []
        for grid, outside in self.moved:
            is_outside = any(_key(settings[name]) in values for name, values in outside.items())
            by_value = isinstance(self.members, Mapping)
            wanted = self._at(value) if by_value else None if is_outside else self.members
            options = self._choices(grid, wanted)
            are_alike = self._is_averaged(grid) and not grid.processes
            choices.append(options[:1] if are_alike else options)
        repeats = min(max(map(len, choices), default=1), max(1, _MOST_SCENARIO_ROWS // len(table)))
        origin = np.repeat(np.arange(len(table)), repeats)
        generator, members = np.random.default_rng(seed), {}
        for (grid, _), options in zip(self.moved, choices, strict=True):
            picked = generator.permutation(len(options))[np.arange(len(origin)) % len(options)]
            coded = Coded.of(pd.Series(options.ravel(), dtype=object))
            levels = Coded(coded.codes.reshape(options.shape)[picked].ravel(), coded.labels)
            rows = np.repeat(np.arange(len(origin)), options.shape[1])
            weights = np.full(len(rows), self._weight(grid, options.shape[1]))
            members[grid.layout.name] = Members(rows, levels, weights)
        return origin, members

    def _as_fitted(
        self, table: Table, settings: Mapping[str, Any], seed: int
    ) -> tuple[np.ndarray, dict[str, Members]]:
        """Where only their weights matter, memberships are lent by fitted rows, spread evenly."""
        fitted, members = self.question.bound.table, {}
        has_history = self.question.response.unit is Unit.RUN
        is_lent = any(self._is_averaged(grid) for grid, _ in self.moved) and not has_history
        repeats = -(-_LEAST_LENDERS // len(table)) if is_lent else 1
        offsets = (np.random.default_rng(seed).permutation(len(table)) + 0.5) / len(table)
        shares = (offsets[:, None] + np.arange(repeats)).ravel() / repeats
        for grid, outside in self.moved:
            counts = self.counts * self._is_averaged(grid)
            for name, values in outside.items():
                keys, wanted = fitted.column_named(name).map(_key), _key(settings[name])
                counts = counts * ~keys.isin(values).to_numpy() * (wanted not in values)
                alike = counts * (keys == wanted).to_numpy()
                counts = alike if alike.any() else counts
            # With nobody to lend any, this points past the last row, which has no members.
            lenders = np.searchsorted(np.cumsum(counts), shares * counts.sum(), side="right")
            members[grid.layout.name] = _lent(grid.layout(fitted), lenders)
        return np.repeat(np.arange(len(table)), repeats), members

    def _at(self, value: Any) -> Any:
        by_key = {_key(each): members for each, members in self.members.items()}
        if np.ndim(value) or _key(value) not in by_key:
            remedy = "Give an entry for each value compared, with None for no members."
            raise UsageError("`members` does not cover the values compared.", remedy=remedy)
        return by_key[_key(value)]

    def _choices(self, grid: Grid, members: Any) -> np.ndarray:
        """The equally likely lists of levels, one a row."""
        if isinstance(members, Consecutive):
            if not grid.options.serial:
                in_time = Grid(grid.layout, replace(grid.options, var=1), grid.span)
                grid = in_time.learn(self.question.bound.whole_table)
            runs = [run for run in grid.runs.values() if len(run) >= members.steps]
            if not runs:
                cause = f"No series of `{grid.layout.name}` has {members.steps} steps."
                raise UsageError(
                    cause, remedy=f"The longest has {max(map(len, grid.runs.values()))}."
                )
            windows = (np.lib.stride_tricks.sliding_window_view(run, members.steps) for run in runs)
            return np.concatenate(list(windows))
        if members is not None and (isinstance(members, str) or not isinstance(members, Iterable)):
            remedy = "Give a list of levels, `fb.consecutive(n)`, or a dict of those by value."
            raise UsageError(f"`members` cannot be {members!r}.", remedy=remedy)
        listed = [label(each) for each in (() if members is None else members)]
        if unknown := sorted(set(listed) - set(grid.labels)):
            cause = f"`{grid.layout.name}` has no level {listing(unknown, 5)}."
            raise UsageError(cause, remedy=f"Its levels are: {listing(grid.labels)}.")
        return np.array([listed], dtype=object)

    def _weight(self, grid: Grid, count: int) -> float:
        """Each member's weight, on the pattern of the fitted rows: shares of 1, or a constant."""
        fitted = grid.layout(self.question.bound.table)
        if not count or np.allclose(
            np.bincount(fitted.rows, fitted.weights)[fitted.rows], 1, atol=0.05
        ):
            return 1 / max(count, 1)
        if np.ptp(fitted.weights) == 0:
            return fitted.weights[0]
        raise UsageError(
            f"The weights of `{grid.layout.name}` are neither shares of 1 nor all equal, so "
            "`members` does not say what they would be.",
            remedy="Call `predict` on tables that hold the members and their weights.",
        )


def _lent(members: Members, lenders: np.ndarray) -> Members:
    """Each row has the memberships of its lender."""
    borrowers = pd.DataFrame({"lender": lenders, "row": range(len(lenders))})
    entries = pd.DataFrame({"lender": members.rows, "entry": range(len(members.rows))})
    rows, picked = borrowers.merge(entries)[["row", "entry"]].to_numpy().T
    levels = replace(members.levels, codes=members.levels.codes[picked])
    return Members(rows, levels, members.weights[picked], members.ordered)


def _values_without_members(
    grid: Grid, names: list[Name], fitted: Table, counts: np.ndarray
) -> dict[str, set[str]]:
    """By column, the values, such as a control arm, whose rows have next to no memberships.

    Among many values, some lack members by chance; those do not count.
    """
    from scipy.special import bdtr

    counts, found = counts / min(1, counts[counts > 0].mean()), {}
    attends = counts * np.isin(np.arange(len(fitted)), grid.layout(fitted).rows)
    for name in names:
        column = fitted.column(name)
        coded = Coded.of(pd.Series(numbers(name, fitted)) if is_numeric(column) else column)
        rows, attending = np.bincount(coded.codes, counts), np.bincount(coded.codes, attends)
        elsewhere = (attends.sum() - attending) / np.maximum(rows.sum() - rows, 1)
        outside = attending < _CROSSOVER * elsewhere * rows
        if (values := np.count_nonzero(rows)) > 2:
            whole = (np.round(each).astype(int) for each in (attending, rows))
            outside &= bdtr(*whole, attends.sum() / rows.sum()) * values < _BY_CHANCE
        if outside.any():
            found[name.name] = {_key(coded.labels[at]) for at in np.flatnonzero(outside)}
    return found


def _key(value: Any) -> str:
    """A value's label, with true and false the same as 1 and 0."""
    return {"True": "1", "False": "0"}.get(label(value), label(value))
