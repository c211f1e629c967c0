"""A table with a row for each answer, as one with a row for each person, and back."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from formulaic_bayes import limits
from formulaic_bayes.data.levels import Coded
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import categories
from formulaic_bayes.errors import DataError, listing
from formulaic_bayes.syntax.nodes import Name


@dataclass(frozen=True)
class Long:
    """`answers` gives each item's column of answers. Items are levels of the column `item`."""

    person: Name
    item: Name
    answers: Mapping[str, Name]

    def widened(self, table: Table, needed: list[Name]) -> Table:
        """A column for each item, beside the columns that are constant within every person.

        Those `needed` must be among the latter.
        """
        person, item = self._places(table)
        size = len(person.labels) * len(self.answers)
        limits.enforce(
            size, limits.DESIGN_CELLS, "persons times items", "Fit fewer.", self.item.span
        )
        columns, legible = {}, table.with_columns({})
        legible.frame.attrs = {}
        for heading in table.frame.columns.drop_duplicates(keep=False):
            # A column that is only carried along need not be readable.
            values = legible.column_named(heading)
            if (rows := _one_row_each(values, person.codes)) is not None:
                columns[heading] = values.iloc[rows].reset_index(drop=True)
        for name in (each for each in needed if each.name in table):
            if table.column(name).name not in columns:
                cause = f"`{name}` varies within a `{self.person}`, but a person has one trait."
                remedy = (
                    "If each occasion has its own, give `person=` a column that is new in each."
                )
                raise DataError(cause, name.span, remedy)
        for label in (each for each in self.answers if each in columns):
            cause = f"`{label}` is both an item and a column."
            raise DataError(cause, self.item.span, "Rename the column.")
        rows_of = pd.Series(item.codes).groupby(item.codes).indices
        for at, (label, source) in enumerate(self.answers.items()):
            rows = rows_of.get(at, np.zeros(0, dtype=int))
            given = table.column(source).iloc[rows].set_axis(person.codes[rows])
            columns[label] = given.reindex(range(len(person.labels)))
        ids = table.column(self.person).iloc[np.unique(person.codes, return_index=True)[1]]
        frame = pd.DataFrame(columns).set_axis(pd.Index(ids).rename(None))
        frame.attrs = table.frame.attrs
        return replace(table, frame=frame, lines=None, title=f"{table.title}, by {self.person}")

    def narrowed(self, wide: Table, table: Table, changed: Collection[str]) -> Table:
        """The long rows of the wide table's persons, with its answers and `changed` columns."""
        _, item = self._places(table)
        row = wide.frame.index.get_indexer(table.column(self.person))
        by_person = (name for name in changed if name not in self.answers)
        columns = {name: wide.column_named(name).array[row] for name in by_person}
        for source in set(self.answers.values()):
            parts = [
                wide.frame[label].iloc[row[rows]].set_axis(rows)
                for at, (label, own) in enumerate(self.answers.items())
                if own == source and len(rows := np.flatnonzero(item.codes == at))
            ]
            columns[source.name] = pd.concat(parts).reindex(range(len(table))).array
        return table.with_columns(columns).take(np.flatnonzero(row >= 0))

    def _places(self, table: Table) -> tuple[Coded, Coded]:
        for name in (self.person, self.item):
            values, cause = table.column(name), f"Every answer needs its `{name}`"
            table.refuse(values.isna(), values, cause, name.span, "Fill it in, or drop the row.")
        person, item = categories(self.person, table), categories(self.item, table)
        item = item.respelt(self.answers, self.item.span)
        item, values = item.in_terms_of(self.answers), table.column(self.item)
        cause, known = f"`{self.item}` must be an item of the model", listing(self.answers)
        table.refuse(item.codes < 0, values, cause, self.item.span, f"They are: {known}.")
        repeated = pd.MultiIndex.from_arrays([person.codes, item.codes]).duplicated()
        cause = f"A `{self.person}` can answer each `{self.item}` once"
        remedy = "Drop the repeat; or, for several occasions, make each one a person of its own."
        table.refuse(repeated, values, cause, self.item.span, remedy)
        return person, item


def _one_row_each(values: pd.Series, persons: np.ndarray) -> np.ndarray | None:
    """Each person's first row that has a value, or None if someone has two values."""
    cells = values.map(str, na_action="ignore") if values.dtype == object else values
    codes = pd.Series(pd.factorize(cells)[0])
    rows = codes.groupby(persons).idxmax().to_numpy()
    return None if ((codes >= 0) & (codes != codes.to_numpy()[rows][persons])).any() else rows
