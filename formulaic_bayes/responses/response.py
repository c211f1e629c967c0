"""A bound response, as results see it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from formulaic_bayes.data.table import Table
from formulaic_bayes.graph.likelihoods import Unit
from formulaic_bayes.responses.outcome import Outcome
from formulaic_bayes.syntax.nodes import Name
from formulaic_bayes.terms.builder import OwnRows, standing_in


@dataclass(frozen=True)
class Response:
    """What results need to know of a response. `node` names its likelihood in the graph.

    `asked` names the data that say whose probability is wanted, if the response has categories.
    `reads` are the columns that a draw of it depends on, apart from any traits' predictors.
    `rows` finds its own in any table.
    """

    unit: ClassVar[Unit] = Unit.ROW

    name: str
    node: str
    outcome: Outcome
    rows: OwnRows
    parameters: tuple[str, ...] = ()
    reads: tuple[Name, ...] = ()
    asked: str | None = None

    @property
    def used(self) -> np.ndarray:
        """Its own among the fitted rows."""
        return self.rows.used

    def observes(self, table: Table) -> np.ndarray:
        """Which of a table's rows have a likelihood for this response."""
        return self.rows.counting(table)

    @property
    def subject(self) -> tuple[Name, ...]:
        """The columns that say whose history a row continues."""
        return self.rows.sequencing.subject if self.rows.sequencing else ()

    def runs(self, table: Table) -> np.ndarray:
        """Each row's run, within which it depends on earlier rows; a row is one by default."""
        return self.rows.sequencing(table).run if self.rows.sequencing else np.arange(len(table))

    def cells(self, table: Table) -> np.ndarray:
        """The element of this response's predictors that each row reads."""
        return np.arange(len(table))

    def payoffs(self, table: Table) -> list[Name]:
        """The columns, besides its own, that a draw of it decides."""
        return []

    def as_columns(self, drawn: np.ndarray, table: Table) -> dict[str, Any]:
        """Values simulated for the fitted rows. Those that are not its own stay as they were."""
        if self.used.all():
            return self.outcome.as_column(drawn, table)
        merged = {}
        for name, values in self.outcome.as_column(drawn, standing_in(table, self.used)).items():
            new = pd.Series(values, table.frame.index)
            cells = pd.Series(np.where(self.used, new, table.column_named(name)), new.index)
            is_coded = isinstance(new.dtype, pd.CategoricalDtype)
            merged[name] = (
                cells.where(cells.isin(new.cat.categories)).astype(new.dtype)
                if is_coded
                else cells.infer_objects()
            )
        return merged

    def log_jacobian(self, table: Table) -> np.ndarray:
        found, rows = np.zeros(len(table)), np.flatnonzero(self.observes(table))
        if len(rows):
            found[rows] = self.outcome.log_jacobian(table.take(rows))
        return found
