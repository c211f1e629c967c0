"""A model is of the values that a user's functions gave when it was built."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from formulaic_bayes.data.arithmetic import Arithmetic, columns_of
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import Error, UsageError
from formulaic_bayes.syntax.nodes import Call, Program, Relation


@dataclass(frozen=True)
class Called:
    """A call to a user's function, with its values on the fitted rows of one table."""

    call: Call
    table: Table
    values: np.ndarray

    def refuse_change(self) -> None:
        now = Arithmetic(self.call)(self.table)
        if not np.allclose(now, self.values, rtol=1e-6, atol=1e-12 * np.abs(self.values).max()):
            raise UsageError(
                f"`{self.call}` no longer gives the fitted rows the values that it gave them.",
                self.call.span,
                "Restore whatever the function reads, or build and fit the model again. It must "
                "give the same values every time.",
            )


def calls_made(program: Program, fitted: Table) -> Iterator[Called]:
    sides = (x for each in program.of_kind(Relation) for x in (each.left, each.right))
    nodes = (x for side in sides for x in side.walk())
    for call in dict.fromkeys(
        x for x in nodes if isinstance(x, Call) and x.name in fitted.functions
    ):
        for table in (fitted, *fitted.tables.values()):
            try:
                gaps = [table.column(name).isna() for name in columns_of(call, table)]
                rows = table.take(np.flatnonzero(~np.any([np.zeros(len(table)), *gaps], axis=0)))
                if len(rows):
                    yield Called(call, rows, Arithmetic(call)(rows))
            except Error:
                continue  # The call is for another table.
