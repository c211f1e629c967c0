"""The answers to each item, which is a response, predicted and simulated like any other.

The items of one call are the columns of a bank. Under `dif=`, an item has a column for each group
that answered it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.data.levels import label
from formulaic_bayes.data.options import Codes
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import Factor
from formulaic_bayes.errors import DataError, listing
from formulaic_bayes.families.base import REAL, ResponseModel, Support
from formulaic_bayes.families.links import Link
from formulaic_bayes.graph.expressions import Ref
from formulaic_bayes.graph.likelihoods import Likelihood, Unit
from formulaic_bayes.graph.measurement import Item
from formulaic_bayes.items.dif import read_groups
from formulaic_bayes.items.reading import Amounts, read_amounts, read_categories
from formulaic_bayes.items.statement import ListedItem, Section
from formulaic_bayes.responses.outcome import Outcome
from formulaic_bayes.responses.response import Response
from formulaic_bayes.syntax.nodes import Name
from formulaic_bayes.terms.builder import Builder, OwnRows

_CATEGORIES = Support("its categories", np.isfinite, discrete=True)


@dataclass(frozen=True, eq=False)
class ObservedItem:
    """`y` has the fitted rows' answers, and `groups` reads the groups of any `dif=`."""

    section: Section
    listed: ListedItem
    read: Codes | Amounts
    y: np.ndarray
    groups: Factor | None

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

    item: ObservedItem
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


def read_columns(section: Section, table: Table) -> list[Column]:
    readers = _readers(section, table)
    groups = read_groups(section.dif, table) if section.dif else None
    codes = groups(table) if groups else np.zeros(len(table))
    columns = []
    for listed, read in zip(section.listed, readers, strict=True):
        item = ObservedItem(section, listed, read, read(table), groups)
        if np.isnan(item.y).all():
            raise DataError(f"Nobody answered `{item.name}`.", listed.node.span, "Remove it.")
        for at, group in enumerate(groups.levels if groups else (None,)):
            if len(rows := np.flatnonzero((codes == at) & ~np.isnan(item.y))):
                columns.append(Column(item, group, rows))
    return columns


def _readers(section: Section, table: Table) -> Sequence[Codes | Amounts]:
    kind, nodes = section.kind, [each.node for each in section.listed]
    if kind.is_continuous:
        return [read_amounts(node, section.floor, section.ceiling, table) for node in nodes]
    names = [node for node in nodes if isinstance(node, Name)]
    coded = read_categories(names, section.levels, kind.is_ordered, kind.shares_categories, table)
    for codes in (each for each in coded if kind.is_binary and len(each.levels) > 2):
        cause = f"`{kind.name}` is for two answers, but `{codes.node}` has "
        remedy = "Use `pcm`, `gpcm` or `graded`; or empty the cells that mean no answer."
        raise DataError(f"{cause}{listing(codes.levels, 8)}.", codes.node.span, remedy)
    return coded


class ItemModel(ResponseModel):
    def __init__(self, section: Section) -> None:
        self.section = section
        self.support = REAL if section.kind.is_continuous else _CATEGORIES

    @property
    def parts(self) -> Mapping[str, Link]:
        return {}

    def point_masses(self, y: np.ndarray) -> np.ndarray:
        return self.support.discrete | np.isnan(y) | np.isin(y, list(self.section.ends.values()))

    def __str__(self) -> str:
        return self.section.kind.name


@dataclass(frozen=True)
class ItemOutcome(Outcome):
    """The data's own number for each answer, 1, 2, … for text, and NaN for none."""

    def __call__(self, table: Table) -> np.ndarray:
        return self.values(table)

    def as_column(self, y: np.ndarray, table: Table) -> dict[str, Any]:
        """An item that was not answered stays so."""
        y = np.where(np.isnan(self(table)), np.nan, y)
        if isinstance(self.values, Amounts):
            return super().as_column(y, table)
        assert isinstance(self.node, Name)
        codes: Any = self.values
        old, name = table.column(self.node), self.node.name
        if not isinstance(old.dtype, pd.CategoricalDtype) and pd.api.types.is_numeric_dtype(old):
            return {name: pd.Series(y, old.index).astype(old.dtype).array}
        places = pd.Index(codes.numbers).get_indexer(y)
        return {name: pd.Categorical.from_codes(places, pd.Index(codes.levels), ordered=True)}


@dataclass(frozen=True, kw_only=True)
class ItemResponse(Response):
    """`bank` names the node that holds its parameters, and `columns` are all of that bank's."""

    unit = Unit.PERSON

    bank: str
    columns: list[Column] = field(compare=False)

    def observes(self, table: Table) -> np.ndarray:
        return ~np.isnan(self.outcome(table))


def add_items(
    builder: Builder, bank: Ref, trait: Ref, columns: list[Column], rows: OwnRows
) -> list[Response]:
    places: dict[ObservedItem, dict[str | None, int]] = {}
    for at, column in enumerate(columns):
        places.setdefault(column.item, {})[column.group] = at
    responses: list[Response] = []
    for item, own in places.items():
        outcome = ItemOutcome(item.listed.node, ItemModel(item.section), item.read)  # type: ignore[arg-type]
        column_of_row = builder.rows(f"{item.name}.column", partial(_column_of_row, item, own))
        likelihood = builder.add(
            Likelihood,
            item.name,
            Item(bank, column_of_row, trait),
            builder.rows(f"{item.name}.observed", outcome),
            Unit.PERSON,
            equation="" if responses else _equation(item.section, trait),
        )
        responses.append(
            ItemResponse(item.name, likelihood.name, outcome, rows, bank=bank.name, columns=columns)
        )
    builder.notes += _describe(list(places))
    return responses


def _column_of_row(
    item: ObservedItem, places: Mapping[str | None, int], table: Table
) -> np.ndarray:
    """`places` has the item's column for each group that answered it. Others take the first."""
    first = min(places.values())
    if item.groups is None:
        return np.full(len(table), first, dtype=np.int32)
    node, levels, codes = item.groups.node, item.groups.levels, item.groups(table)
    if item.name in table:
        is_stray = ~np.isnan(item.read(table)) & np.array([x not in places for x in levels])[codes]
        cause = f"`{item.name}` needs a `{node}` that answered it in the fit"
        table.refuse(is_stray, np.array(levels)[codes], cause, node.span, "Empty such answers.")
    return np.array([places.get(level, first) for level in levels], dtype=np.int32)[codes]


def _equation(section: Section, trait: Ref) -> str:
    names = listing(f"{'-' * each.reversed}{each.node}" for each in section.listed)
    slope, owner = "slope * " * section.free_slope, trait.name.removesuffix(".score")
    remarks = [f", for each {section.dif}"] if section.dif else []
    remarks += [f", with a {name} at {end:g}" for name, end in section.ends.items()]
    return f"{names}: {section.kind.equation.format(slope=slope, trait=owner)}{''.join(remarks)}"


def _describe(items: list[ObservedItem]) -> list[str]:
    """The order of answers that are text, which the user should see."""
    orders: dict[tuple[str, ...], list[str]] = {}
    for item in items:
        if item.section.kind.is_ordered and item.levels != tuple(map(label, item.values)):
            orders.setdefault(item.levels, []).append(item.name)
    return [f"{listing(names, 5)}: {' < '.join(levels)}." for levels, names in orders.items()]
