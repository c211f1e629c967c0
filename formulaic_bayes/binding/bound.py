"""A formula bound to a table: the graph, and what it takes to apply the graph to another table."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from formulaic_bayes.binding.learning import Learning
from formulaic_bayes.binding.measurement import Measurement
from formulaic_bayes.binding.responses import Response
from formulaic_bayes.binding.rows import complete_rows
from formulaic_bayes.binding.traits import DISTRIBUTIONS
from formulaic_bayes.components.builder import Encoder, Need, Pooled
from formulaic_bayes.components.families.base import FAMILIES
from formulaic_bayes.components.groups.grid import Grid
from formulaic_bayes.components.rules.library import BUILT_IN
from formulaic_bayes.data.table import Table
from formulaic_bayes.graph.nodes import Graph
from formulaic_bayes.syntax.nodes import Name


@dataclass(frozen=True)
class Bound:
    """`table` holds the rows used, which are `rows` of `whole_table`."""

    graph: Graph
    whole_table: Table
    table: Table
    rows: np.ndarray
    responses: tuple[Response, ...]
    required: tuple[tuple[Name, Need], ...]
    encoders: tuple[Encoder, ...]
    grids: tuple[Grid, ...]
    notes: tuple[str, ...]
    pools: tuple[Pooled, ...] = ()
    learning: Learning | None = None
    measurement: Measurement | None = None

    @property
    def unit(self) -> str:
        """What one term of the likelihood describes."""
        if self.learning:
            return "a trial, given the subject's parameters and earlier trials"
        if self.measurement:
            return "a person, with the trait integrated out"
        return "a row, given its group effects"

    @property
    def family_names(self) -> tuple[str, ...]:
        """The calls that may stand as a response's family in a revised formula."""
        return (
            *FAMILIES,
            *BUILT_IN,
            *DISTRIBUTIONS,
            *(str(each.outcome.family) for each in self.responses),
        )

    def usable(self, table: Table, needs: Collection[Need]) -> Table:
        """The table's rows that have every value needed."""
        if self.learning:
            self.learning.trials.sequencing.refuse_broken_runs(table, (n for n, _ in self.required))
        if self.measurement:
            table = self.measurement.by_person(table, [name for name, _ in self.required])
        return table.take(
            complete_rows(table, (n for n, need in self.required if need in needs))[0]
        )

    def encode(self, table: Table, needs: Collection[Need]) -> dict[str, np.ndarray]:
        """The graph's data for a table of usable rows.

        Data that are not needed repeat the first fitted row, so that all of them are valid.
        """
        arrays = self.graph.arrays
        if table is self.table:
            return arrays
        for encoder in self.encoders:
            encoded = encoder.recipe(table) if encoder.need in needs else {}
            for key, data in encoder.data.items():
                if data.name not in arrays:
                    continue
                if key in encoded:
                    arrays[data.name] = encoded[key]
                elif data.by_row:
                    arrays[data.name] = np.repeat(data.value[:1], len(table), axis=0)
        return arrays
