"""A formula bound to a table: the graph, and what it takes to apply the graph to another table."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from formulaic_bayes.binding.own_functions import Called
from formulaic_bayes.data.table import Table
from formulaic_bayes.families.base import FAMILIES
from formulaic_bayes.graph.expressions import Data
from formulaic_bayes.graph.nodes import Graph, Latent
from formulaic_bayes.items.measurement import Measurement
from formulaic_bayes.items.trait import DISTRIBUTIONS
from formulaic_bayes.responses.response import Response
from formulaic_bayes.responses.rows import OwnRows, complete_rows
from formulaic_bayes.rules.library import BUILT_IN
from formulaic_bayes.rules.statement import Learning
from formulaic_bayes.syntax.nodes import Name
from formulaic_bayes.terms.builder import Encoder, Need, Pooled, standing_in
from formulaic_bayes.terms.groups.grid import Grid


@dataclass(frozen=True)
class Bound:
    """`table` holds the rows used, which are `rows` of `whole_table`.

    Each has the `shared` columns, and the columns of at least one response or item.
    """

    graph: Graph
    whole_table: Table
    table: Table
    rows: np.ndarray
    responses: tuple[Response, ...]
    shared: tuple[tuple[Name, Need], ...]
    encoders: tuple[Encoder, ...]
    grids: tuple[Grid, ...]
    notes: tuple[str, ...]
    pools: tuple[Pooled, ...] = ()
    learning: Learning | None = None
    measurement: Measurement | None = None
    calls: tuple[Called, ...] = ()
    factors: frozenset[Name] = frozenset()

    def responses_of[Kind](self, kind: type[Kind]) -> list[Kind]:
        return [each for each in self.responses if isinstance(each, kind)]

    def readers(self, source: Data | Grid) -> list[Response]:
        """The responses whose predictors read these data, or have this grouping."""
        encoders = (x for x in self.encoders if x.recipe is source or source in x.data.values())
        owners = {name for each in encoders for name in each.responses}
        return [each for each in self.responses if each.name in owners or not owners]

    def as_given(self, table: Table) -> Table:
        """The fitted rows, with any new values, in the layout of the user's table."""
        long = self.measurement and self.measurement.long
        return long.narrowed(table, self.whole_table) if long else table

    @property
    def family_names(self) -> tuple[str, ...]:
        """The calls that may stand as a response's family in a revised formula."""
        return (
            *FAMILIES,
            *BUILT_IN,
            *DISTRIBUTIONS,
            *(str(each.outcome.family) for each in self.responses),
        )

    @property
    def required(self) -> tuple[tuple[Name, Need], ...]:
        """Every column that the model reads."""
        return (*self.shared, *(x for each in self._own_rows for x in each.required))

    @property
    def _own_rows(self) -> list[OwnRows]:
        return [each.rows for each in self.responses if each.rows]

    def narrowed(self, response: Response) -> Bound:
        """Just this response's rows, columns and groupings, to read from and not to `encode`."""
        if response.used is None or len(self.responses) == 1:
            return self
        blocks = self.graph.beneath([self.graph[response.node]]).of_kind(Latent)
        grids = (x for x in self.grids if any(x.layout.name == y.grouping for y in blocks))
        own = np.flatnonzero(response.used)
        return replace(
            self,
            table=self.table if response.used.all() else self.table.take(own),
            rows=self.rows[own],
            responses=(response,),
            grids=self.grids if self.measurement else tuple(grids),
        )

    def rows_placed_by(self, grid: Grid) -> Table:
        """The fitted rows of the responses that have this grouping."""
        encoders = (each for each in self.encoders if each.recipe is grid)
        owners = {name for each in encoders for name in each.responses}
        used = [
            each.used for each in self.responses if each.name in owners and each.used is not None
        ]
        return self.table.take(np.flatnonzero(np.any(used, axis=0))) if used else self.table

    def usable(self, table: Table, needs: Collection[Need]) -> Table:
        """The table's rows that have every value needed; of several responses, they need none."""
        if self.learning:
            self.learning.trials.sequencing.refuse_broken_runs(table, (n for n, _ in self.required))
        if self.measurement:
            table = self.measurement.by_person(table, [name for name, _ in self.required])
        required = self.required if len(self.responses) == 1 else self.shared
        names = (name for name, need in required if need in needs)
        return table.take(complete_rows(table, names)[0])

    def encode(
        self,
        table: Table,
        needs: Collection[Need],
        present: Mapping[str, np.ndarray] | None = None,
    ) -> dict[str, np.ndarray]:
        """The graph's data for a table of usable rows.

        `present` marks the rows of each response that is wanted; by default, of every response,
        those that have what it needs. Data that are not needed repeat the first fitted row, so
        that all of them are valid.
        """
        arrays = self.graph.arrays
        if table is self.table:
            return arrays
        for each in self.calls:
            each.refuse_change()
        if present is None:
            present = {each.response: each(table, needs) for each in self._own_rows}
        for encoder in self.encoders:
            theirs = [present[name] for name in encoder.responses if name in present]
            wanted = np.any([np.full(len(table), not encoder.responses), *theirs], axis=0)
            is_needed = encoder.need in needs and wanted.any()
            encoded = encoder.recipe(standing_in(table, wanted)) if is_needed else {}
            for key, data in encoder.data.items():
                if data.name not in arrays:
                    continue
                if key in encoded:
                    arrays[data.name] = encoded[key]
                elif data.by_row:
                    arrays[data.name] = np.repeat(data.value[:1], len(table), axis=0)
        return arrays
