"""A table of trials, as the arrays that a rule runs over."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data.arithmetic import is_numeric
from formulaic_bayes.data.memberships import Members
from formulaic_bayes.data.options import Codes
from formulaic_bayes.data.sequences import Sequencing, combinations
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError
from formulaic_bayes.syntax.nodes import Name

_SUBJECT_COLUMNS = ("subject", "subjID", "participant")


@dataclass(frozen=True)
class Cells:
    """Trials that agree on every column that the predictors read share one row of predictors.

    Usually that is one row a subject, so the predictors cost nothing beside the recurrence.
    Predictors that are `by_row` keep every row, and a cell's trials read its first.
    """

    columns: tuple[Name, ...]
    by_row: bool

    def index(self, table: Table) -> np.ndarray:
        cell = combinations(table, self.columns)
        return np.unique(cell, return_index=True)[1][cell] if self.by_row else cell

    def __call__(self, table: Table) -> Table:
        first = np.unique(self.index(table), return_index=True)[1]
        place = np.full(len(table), -1)
        place[first] = np.arange(len(first))
        members = {name: _of_rows(each, place) for name, each in table.members.items()}
        return replace(table.take(first), members=members)


def _of_rows(members: Members, place: np.ndarray) -> Members:
    """`place` gives each row's new number, or −1 to leave it out."""
    kept = np.flatnonzero(place[members.rows] >= 0)
    levels = replace(members.levels, codes=members.levels.codes[kept])
    return replace(
        members, rows=place[members.rows][kept], levels=levels, weights=members.weights[kept]
    )


@dataclass(frozen=True)
class Trials:
    """`arguments` reads each of the rule's, with NaN for a gap; `shown` precede the choice."""

    sequencing: Sequencing
    cells: Cells
    options: Codes
    arguments: Mapping[str, Callable[[Table], np.ndarray]]
    shown: Sequence[str]

    def __call__(self, table: Table) -> dict[str, np.ndarray]:
        """The fields of `rules.learner.Trials`, and each argument as `given.name`."""
        runs, choice = self.sequencing(table), self.options(table)
        given = {name: read(table) for name, read in self.arguments.items()}

        def has_all(names: Iterable[str]) -> np.ndarray:
            return ~np.isnan(sum((given[name] for name in names), np.zeros(len(table))))

        def filled(values: np.ndarray, otherwise: float) -> np.ndarray:
            """A gap takes a value that does occur, so that masked arithmetic stays finite."""
            stand_in = np.append(values[~np.isnan(values)], otherwise)[0]
            return runs.arranged(np.where(np.isnan(values), stand_in, values), stand_in)

        posed, answered = has_all(self.shown), ~np.isnan(choice)
        cell = runs.arranged(self.cells.index(table), -1)
        cell = np.where(cell < 0, cell[0], cell)
        return {
            "choice": filled(choice, self.options.numbers[0]),
            "posed": runs.arranged(posed, False),
            "scored": runs.arranged(posed & answered, False),
            "learned": runs.arranged(answered & has_all(given), False),
            "cell": cell[0] if (cell == cell[0]).all() else cell,
            "step": runs.step,
            "run": runs.run,
        } | {f"given.{name}": filled(values, 1.0) for name, values in given.items()}


def refuse_unused_order(sequencing: Sequencing, table: Table) -> None:
    """A column that plainly says whose a trial is, or when, should not be overlooked."""
    if not Convention.STRICT_INPUT.in_force:
        return
    subject = next((name for name in _SUBJECT_COLUMNS if name in table), None)
    if not sequencing.subject and subject and table.column_named(subject).nunique() > 1:
        cause = f"The whole table is taken as one learner's, though `{subject}` has several."
        remedy = f"Add `pool({subject})`, or `subject={subject}`. If it is one, drop that column."
        raise DataError(cause, remedy=remedy)
    if sequencing.trial is None and "trial" in table:
        trial = table.column_named("trial")
        if is_numeric(trial) and (trial.groupby(sequencing(table).run).diff() < 0).any():
            cause = "Trials are taken in the order of the rows, which is not that of `trial`."
            remedy = (
                "Add `trial=trial`, and `reset=` for blocks. If the rows' order is right, drop it."
            )
            raise DataError(cause, remedy=remedy)
