"""Items as read from the table. Under `dif=`, each group that answered one has its own column."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulaic_bayes.data.answers import Amounts, read_amounts, read_categories
from formulaic_bayes.data.options import Codes
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import Factor
from formulaic_bayes.errors import DataError, listing
from formulaic_bayes.items.dif import read_groups
from formulaic_bayes.items.sections import Listed, Section
from formulaic_bayes.syntax.nodes import Name


@dataclass(frozen=True, eq=False)
class ReadItem:
    section: Section
    listed: Listed
    read: Codes | Amounts
    y: np.ndarray

    @property
    def name(self) -> str:
        return self.listed.name

    @property
    def direction(self) -> int:
        return -1 if self.listed.reversed else 1

    @property
    def levels(self) -> tuple[str, ...]:
        """From the lowest on the trait to the highest, as are `values`."""
        return self.read.levels[:: self.direction] if isinstance(self.read, Codes) else ()

    @property
    def values(self) -> np.ndarray:
        return self.read.numbers[:: self.direction] if isinstance(self.read, Codes) else np.zeros(0)

    @cached_property
    def scored(self) -> np.ndarray:
        """Each answer's place among the levels, or a continuous answer after any reversal."""
        if not self.levels:
            return self.direction * self.y
        return np.where(np.isnan(self.y), np.nan, (self.y[:, None] == self.values).argmax(axis=1))


@dataclass(frozen=True, eq=False)
class Column:
    """An item as one `group` saw it; `rows` are those of the group that answered."""

    item: ReadItem
    group: str | None
    rows: np.ndarray

    def label(self, quantity: str, *levels: str) -> tuple[str, str]:
        inside = ", ".join([*([] if self.group is None else [self.group]), *levels])
        name = f"{self.item.name}.{quantity}"
        return name, f"{name}[{inside}]" if inside else name

    @property
    def scored(self) -> np.ndarray:
        return self.item.scored[self.rows]

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.scored.astype(int), minlength=len(self.item.levels))

    @property
    def shares(self) -> np.ndarray:
        """Of each level, with half an answer added to each."""
        counts = self.counts + 0.5
        return counts / counts.sum()


@dataclass(frozen=True)
class ColumnOf:
    """Each row's column for one item: `places` has one for each level of `groups`, or −1."""

    item: ReadItem
    groups: Factor | None
    places: np.ndarray

    def __call__(self, table: Table) -> np.ndarray:
        if self.groups is None:
            return np.full(len(table), self.places[0])
        places = self.places[self.groups(table)]
        if self.item.name in table:
            node, answered = self.groups.node, ~np.isnan(self.item.read(table))
            cause = f"`{self.item.name}` needs a `{node}` that answered it in the fit"
            groups = np.array(self.groups.levels)[self.groups(table)]
            table.refuse(answered & (places < 0), groups, cause, node.span, "Empty such answers.")
        return np.where(places < 0, self.places[self.places >= 0][0], places)


def read_items(section: Section, table: Table) -> list[ReadItem]:
    readers: Sequence[Codes | Amounts]
    kind, nodes = section.kind, [each.node for each in section.listed]
    if kind.is_continuous:
        readers = [read_amounts(node, section.floor, section.ceiling, table) for node in nodes]
    else:
        names = [node for node in nodes if isinstance(node, Name)]
        ordered, shared = kind.is_ordered, kind.shares_categories
        readers = coded = read_categories(names, section.levels, ordered, shared, table)
        for codes in (each for each in coded if kind.is_binary and len(each.levels) > 2):
            cause = f"`{kind.name}` is for two answers, but `{codes.node}` has "
            remedy = "Use `pcm`, `gpcm` or `graded`; or empty the cells that mean no answer."
            raise DataError(f"{cause}{listing(codes.levels, 8)}.", codes.node.span, remedy)
    return [
        ReadItem(section, listed, readers[at], readers[at](table))
        for at, listed in enumerate(section.listed)
    ]


def lay_out(items: list[ReadItem], table: Table) -> tuple[list[Column], list[ColumnOf]]:
    """A section's columns, and for each item the recipe for each row's column."""
    groups, codes, labels = None, np.zeros(len(table), dtype=int), list[str | None]([None])
    if dif := items[0].section.dif:
        groups = read_groups(dif, table)
        codes, labels = groups(table), list(groups.levels)
    columns: list[Column] = []
    recipes = []
    for item in items:
        places = np.full(len(labels), -1, dtype=np.int32)
        for at, group in enumerate(labels):
            if len(rows := np.flatnonzero((codes == at) & ~np.isnan(item.y))):
                places[at] = len(columns)
                columns.append(Column(item, group, rows))
        if (places < 0).all():
            raise DataError(f"Nobody answered `{item.name}`.", item.listed.node.span, "Remove it.")
        recipes.append(ColumnOf(item, groups, places))
    return columns, recipes
