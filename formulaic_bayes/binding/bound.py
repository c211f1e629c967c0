"""A formula bound to a table: the graph, and what it takes to apply the graph to another table."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from formulaic_bayes.binding.own_functions import Called
from formulaic_bayes.data.table import Table
from formulaic_bayes.families.base import FAMILIES
from formulaic_bayes.graph.expressions import Data
from formulaic_bayes.graph.graph import Graph
from formulaic_bayes.graph.measurement import Trait, items_of
from formulaic_bayes.items.trait import DISTRIBUTIONS
from formulaic_bayes.responses.binder import Layout
from formulaic_bayes.responses.response import Response
from formulaic_bayes.responses.rows import complete_rows, needed_by_all
from formulaic_bayes.rules.library import BUILT_IN
from formulaic_bayes.syntax.nodes import Name
from formulaic_bayes.terms.builder import Encoder, Need, OwnRows, Pooled, standing_in
from formulaic_bayes.terms.grid import Grid


@dataclass(frozen=True)
class Bound:
    """`table` holds the rows used, which are `rows` of `whole_table`.

    Each has the `shared` columns, and the columns of at least one response or item. Terms take
    the `factors` by level, so effects must vary them so.
    """

    graph: Graph
    whole_table: Table
    table: Table
    rows: np.ndarray
    layout: Layout
    responses: tuple[Response, ...]
    shared: tuple[tuple[Name, Need], ...]
    encoders: tuple[Encoder, ...]
    grids: tuple[Grid, ...]
    notes: tuple[str, ...]
    pools: tuple[Pooled, ...]
    calls: tuple[Called, ...]
    factors: frozenset[Name]

    def responses_of[Kind](self, kind: type[Kind]) -> list[Kind]:
        return [each for each in self.responses if isinstance(each, kind)]

    def readers(self, source: Data | Grid) -> list[Response]:
        """The responses whose predictors read these data, or have this grouping."""
        encoders = (x for x in self.encoders if x.recipe is source or source in x.data.values())
        owners = {name for each in encoders for name in each.responses}
        return [each for each in self.responses if each.name in owners or not owners]

    def as_given(self, table: Table, changed: Collection[str] = ()) -> Table:
        """The fitted rows, with any answers and `changed` columns, in the user's layout."""
        return self.layout.as_given(table, self.whole_table, changed)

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
        return list(dict.fromkeys(each.rows for each in self.responses))

    def graph_for(self, response: Response) -> Graph:
        """All that a question about it may read: what lies beneath it, and any trait's items."""
        graph, node = self.graph, self.graph[response.node]
        own = graph.beneath([node])
        return graph.beneath([node, *items_of(graph)]) if own.of_kind(Trait) else own

    def narrowed(self, response: Response) -> Bound:
        """Just this response's rows, columns and groupings, to read from and not to `encode`."""
        if len(self.responses) == 1:
            return self
        own, graph = np.flatnonzero(response.used), self.graph_for(response)
        read = graph.data
        recipes = [x.recipe for x in self.encoders if _serves(x, read)]
        return replace(
            self,
            table=self.table if response.used.all() else self.table.take(own),
            rows=self.rows[own],
            responses=(response,),
            shared=self.shared if graph.of_kind(Trait) else (),
            grids=tuple(
                each
                for each in self.grids
                if any(each is x for x in recipes) and response in self.readers(each)
            ),
        )

    def rows_placed_by(self, grid: Grid) -> Table:
        """The fitted rows of the responses that have this grouping."""
        return self.table.take(np.flatnonzero(np.any([x.used for x in self.readers(grid)], axis=0)))

    def usable(self, table: Table, needs: Collection[Need]) -> Table:
        """The table's rows that have every value needed; of several responses, they need none."""
        table = self.layout.read(table, [name for name, _ in self.required])
        common = needed_by_all(table, self.shared, self._own_rows)
        required = self.required if len(self.responses) == 1 else common
        names = (name for name, need in required if need in needs)
        return table.take(complete_rows(table, names)[0])

    def encode(
        self,
        table: Table,
        needs: Collection[Need],
        present: Mapping[str, np.ndarray] | None = None,
        within: Graph | None = None,
    ) -> dict[str, np.ndarray]:
        """The graph's data for a table of usable rows.

        `present` marks the rows of each response that is wanted; by default, of every response,
        those that have what it needs. If only a part of the graph will be read, only the data
        `within` it are needed. The rest repeat the first fitted row, so that all are valid.
        """
        arrays = self.graph.arrays
        if table is self.table:
            return arrays
        for each in self.calls:
            each.refuse_change()
        if present is None:
            present = {each.response: each(table, needs) for each in self._own_rows}
        read = None if within is None else within.data
        for encoder in self.encoders:
            theirs = [present[name] for name in encoder.responses if name in present]
            wanted = np.any([np.full(len(table), not encoder.responses), *theirs], axis=0)
            is_needed = encoder.need in needs and wanted.any()
            is_needed = is_needed and (read is None or _serves(encoder, read))
            encoded = encoder.recipe(encoder.cells(standing_in(table, wanted))) if is_needed else {}
            for key, data in encoder.data.items():
                if data.name not in arrays:
                    continue
                if key in encoded:
                    arrays[data.name] = encoded[key]
                elif encoder.for_each:
                    levels = len(arrays[encoder.for_each.name])
                    arrays[data.name] = np.repeat(data.value[:1], levels, axis=0)
                elif data.by_row:
                    arrays[data.name] = np.repeat(data.value[:1], len(table), axis=0)
        return arrays


def _serves(encoder: Encoder, names: Collection[str]) -> bool:
    return any(each.name in names for each in encoder.data.values())
