"""Rows as trials: each one's run, and its place within that run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from formulaic_bayes import limits
from formulaic_bayes.data import steps
from formulaic_bayes.data.levels import Coded, is_ordered
from formulaic_bayes.data.table import Table
from formulaic_bayes.syntax.nodes import Name


@dataclass(frozen=True)
class Runs:
    """Each row's `run`, and its `step` in that run, from 0."""

    run: np.ndarray
    step: np.ndarray

    def arranged(self, values: np.ndarray, padding: float) -> np.ndarray:
        """One value a row, as steps by runs."""
        grid = np.full((self.step.max() + 1, self.run.max() + 1), padding, dtype=values.dtype)
        grid[self.step, self.run] = values
        return grid


@dataclass(frozen=True)
class Sequencing:
    """Rows that agree on `subject` and `reset` form a run, in order of `trial` or else of rows."""

    subject: tuple[Name, ...]
    reset: tuple[Name, ...]
    trial: Name | None

    @property
    def columns(self) -> tuple[Name, ...]:
        return (*self.subject, *self.reset, *filter(None, [self.trial]))

    def __call__(self, table: Table) -> Runs:
        run = self._runs(table)
        rank = np.arange(len(table)) if self.trial is None else self._ranks(self.trial, table, run)
        step = pd.Series(rank).groupby(run).rank(method="first").to_numpy(np.int32) - 1
        lengths = np.bincount(run)
        what, remedy = "trials once runs are padded to one length", "Fit the longest runs apart."
        limits.enforce(int(lengths.max()) * len(lengths), limits.DESIGN_CELLS, what, remedy)
        return Runs(run, step)

    def refuse_broken_runs(self, table: Table, required: Iterable[Name]) -> None:
        """A run may be dropped whole for a missing value, but never lose some of its trials."""
        run = self._runs(table)
        for name in required:
            values = table.column(name)
            gaps = values.isna().to_numpy()
            is_partial = np.bincount(run, ~gaps) > 0
            cause = f"A trial cannot be dropped from its sequence, so `{name}` needs a value"
            table.refuse(gaps & is_partial[run], values, cause, name.span, "Fill it in.")

    def _runs(self, table: Table) -> np.ndarray:
        for name in self.columns:
            values = table.column(name)
            cause = f"`{name}` places each trial in its sequence"
            table.refuse(values.isna(), values, cause, name.span, "Fill it in, or remove the row.")
        return combinations(table, (*self.subject, *self.reset))

    def _ranks(self, trial: Name, table: Table, run: np.ndarray) -> np.ndarray:
        values = table.column(trial)
        coded = Coded.of(values, trial.span)
        if not is_ordered(values):
            coded = coded.in_terms_of(steps.in_sequence(coded.labels, trial.span))
        within = " and ".join(f"`{name}`" for name in (*self.subject, *self.reset))
        table.refuse(
            pd.DataFrame({"run": run, "rank": coded.codes}).duplicated(),
            values,
            f"Each `{trial}` must occur once" + (f" for each {within}" if within else ""),
            trial.span,
            "If the count starts again in each block, add `reset=block`; if there are several "
            "people, add `subject=` or `pool(subject)`; otherwise remove the repeated rows.",
        )
        return coded.codes


def combinations(table: Table, columns: Iterable[Name]) -> np.ndarray:
    """A code for each row, equal where the rows agree on all these columns."""
    # An empty cell, such as an empty membership, has the code −1 and is a value like any other.
    codes = [Coded.of(table.column(name).map(_hashable), name.span).codes for name in columns]
    alike = np.zeros(len(table), dtype=int)
    return pd.Series(alike).groupby([alike, *codes]).ngroup().to_numpy(np.int32, copy=True)


def _hashable(value: object) -> object:
    return str(list(value)) if isinstance(value, list | tuple | set | np.ndarray) else value
