"""Which levels each row belongs to, and with what weight, from any of the table layouts."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from formulaic_bayes.data.arithmetic import Arithmetic, is_numeric, numbers
from formulaic_bayes.data.levels import NUMBER, Coded, Members, crossed, is_ordered, label
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import raw_values, variable_columns
from formulaic_bayes.errors import DataError
from formulaic_bayes.syntax.nodes import Name, Node

_LISTS = (list, tuple, set, frozenset, range, np.ndarray, pd.Series)
_LIST_WRAPPING = re.compile(r"\[(.*)\]|c?\((.*)\)|\{(.*)\}", re.DOTALL)
_SPACED_NUMBERS = re.compile(r"\d+(\s+\d+)+")
_SPREADSHEET_REMEDY = (
    "A spreadsheet may have turned a list into a decimal or a date. "
    "Format the column as text, and separate members with `;`."
)


class Layout(ABC):
    """How a table records memberships."""

    weighted = True

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def __call__(self, table: Table) -> Members: ...

    def learned(self, table: Table) -> Self:
        """This layout, with what it must remember of the fitted table."""
        return self

    def required(self, table: Table) -> list[Name]:
        """The columns in which a gap is missing data, and not just an empty membership."""
        return []


@dataclass(frozen=True)
class Single(Layout):
    """Each row belongs to one level of a column, or of several crossed."""

    factors: tuple[Node, ...]
    fitted: Mapping[Node, tuple[str, ...]] = field(default_factory=dict, compare=False, repr=False)
    weighted = False

    @property
    def name(self) -> str:
        return ":".join(each.name if isinstance(each, Name) else str(each) for each in self.factors)

    def required(self, table: Table) -> list[Name]:
        return [name for factor in self.factors for name in variable_columns(factor, table)]

    def learned(self, table: Table) -> Self:
        """The label of a crossing does not show how each of its parts may be spelt."""
        crossing = self.factors if len(self.factors) > 1 else ()
        return replace(self, fitted={x: _coded(raw_values(x, table), x).labels for x in crossing})

    def __call__(self, table: Table) -> Members:
        columns = {factor: raw_values(factor, table) for factor in self.factors}
        coded = crossed(
            [_coded(columns[x], x).respelt(self.fitted.get(x, ()), x.span) for x in self.factors]
        )
        rows = np.flatnonzero(coded.codes >= 0)
        levels = Coded(coded.codes[rows], coded.labels)
        return Members(rows, levels, np.ones(len(rows)), is_ordered(columns[self.factors[-1]]))


@dataclass(frozen=True)
class Listed(Layout):
    """One column of lists, or of text such as `1;2;5`; the weights are listed alike."""

    column: Name
    weights: Name | None

    @property
    def name(self) -> str:
        return self.column.name

    def __call__(self, table: Table) -> Members:
        cells, span = table.column(self.column), self.column.span
        lists = [_split(cell) for cell in cells]
        rows = np.repeat(np.arange(len(lists)), [len(members) for members in lists])
        levels = Coded.of(pd.Series([label(each) for members in lists for each in members]))
        if ordered := is_ordered(cells):
            declared = (label(each) for cell in cells.cat.categories for each in _split(cell))
            levels = levels.in_terms_of(dict.fromkeys(declared))
        whole = np.array([bool(re.fullmatch(r"-?\d+", name)) for name in levels.labels], dtype=bool)
        if is_numeric(cells) or whole[levels.codes].sum() > len(rows) / 2:
            stray = np.isin(np.arange(len(table)), rows[~whole[levels.codes]])
            cause = f"`{self.column}` must list whole numbers throughout"
            table.refuse(stray, cells, cause, span, _SPREADSHEET_REMEDY)
        if self.weights is None:
            return Members(rows, levels, _equal_shares(rows), ordered)
        given = table.column(self.weights)
        weights = [[label(each) for each in _split(cell)] for cell in given]
        unfit = [
            bool(members) and (len(each) != len(members) or not all(map(NUMBER.fullmatch, each)))
            for members, each in zip(lists, weights, strict=True)
        ]
        cause = f"`{self.weights}` must list one number for each member in `{self.column}`"
        table.refuse(unfit, given, cause, self.weights.span, "Make the two lists match.")
        listed = [float(weight) for row in np.unique(rows) for weight in weights[row]]
        return Members(rows, levels, np.array(listed), ordered)


@dataclass(frozen=True)
class Wide(Layout):
    """One column for each membership, with unused ones empty."""

    columns: tuple[Name, ...]
    weights: tuple[Arithmetic, ...] | None
    respells: bool

    @property
    def name(self) -> str:
        return self.columns[0].name

    def __call__(self, table: Table) -> Members:
        columns = [table.column(name) for name in self.columns]
        used = np.array([column.notna() for column in columns]).reshape(len(columns), len(table))
        weights = used / np.maximum(used.sum(axis=0), 1)
        if self.weights is not None:
            weights = np.array([weight(table, gaps=True) for weight in self.weights])
            for weight, given, needed in zip(self.weights, weights, used, strict=True):
                cause = f"`{weight.node}` must give a weight wherever there is a member"
                gaps = needed & np.isnan(given)
                table.refuse(gaps, given, cause, weight.node.span, "Fill it in.")
            used &= weights != 0
        kept = [column[mask] for column, mask in zip(columns, used, strict=True)]
        if len({column.dtype for column in kept}) > 1:
            kept = [column.astype(object) for column in kept]
        stacked = pd.concat(kept, ignore_index=True)
        levels = _coded(stacked, self.columns[0])
        if self.respells and not is_ordered(stacked):
            levels = self._in_one_spelling(levels, np.nonzero(used)[0])
        return Members(np.nonzero(used)[1], levels, weights[used], is_ordered(stacked))

    def _in_one_spelling(self, levels: Coded, source: np.ndarray) -> Coded:
        """Each column takes the spellings of those before it, unless it has both itself."""
        values, seen = levels.values(), dict[str, None]()
        for at, name in enumerate(self.columns):
            own = Coded.of(pd.Series(values[source == at], dtype=object))
            kept = set(own.labels)
            respelt = own.respelt([x for x in seen if x not in kept], name.span)
            values[source == at] = respelt.values()
            seen |= dict.fromkeys(respelt.labels)
        if len(seen) == len(levels.labels):
            return levels
        return Coded.of(pd.Series(values, dtype=object))


@dataclass(frozen=True)
class Matrix(Layout):
    """One column for each level: weights, or else 0 and 1, which become equal shares."""

    columns: tuple[Name, ...]
    indicators: bool

    @classmethod
    def learn(cls, columns: tuple[Name, ...], table: Table) -> Matrix:
        cells = (np.nan_to_num(numbers(name, table)) for name in columns)
        return cls(columns, all(np.isin(column, (0, 1)).all() for column in cells))

    @property
    def name(self) -> str:
        return self.columns[0].name

    def __call__(self, table: Table) -> Members:
        cells = np.nan_to_num([Arithmetic(name)(table, gaps=True) for name in self.columns])
        codes, rows = np.nonzero(cells)
        weights = cells[codes, rows]
        if self.indicators:
            weights = weights * _equal_shares(rows)
        levels = Coded(codes, tuple(name.name for name in self.columns))
        return Members(rows, levels, weights, ordered=True)


@dataclass(frozen=True)
class Long(Layout):
    """A side table with one row for each membership, joined to the data on a key."""

    column: Name
    source: Name
    key: Name
    weights: Arithmetic | None
    respells: bool

    @property
    def name(self) -> str:
        return self.column.name

    def required(self, table: Table) -> list[Name]:
        return [self.key]

    def learned(self, table: Table) -> Self:
        """Two spellings of a key in one table may be two keys, so both must be in the other."""
        side = table.side_table(self.source)
        for one, other in ((table, side), (side, table)) if self.respells else ():
            own, theirs = (Coded.of(x.column(self.key), self.key.span) for x in (one, other))
            each = Coded(np.arange(len(own.labels)), own.labels)
            joined = each.respelt(theirs.labels, self.key.span).codes
            if len(twice := np.flatnonzero(np.bincount(joined) > 1)):
                first, second, *_ = each.values()[joined == twice[0]]
                raise DataError(
                    f"`{self.key}` in {one.title} has both `{first}` and `{second}`, which "
                    f"{other.title} does not tell apart.",
                    self.key.span,
                    "Spell them alike or, if they are different, less alike.",
                )
        return self

    def __call__(self, table: Table) -> Members:
        side = table.side_table(self.source)
        side = side.take(np.flatnonzero(side.column(self.column).notna()))
        members, keys = side.column(self.column), side.column(self.key)
        cause = f"`{self.key}` must say whose membership each row is"
        side.refuse(keys.isna(), keys, cause, self.key.span, "Fill it in.")
        owners = Coded.of(keys, self.key.span)
        owner_of_row = Coded.of(table.column(self.key), self.key.span)
        if self.respells:
            owner_of_row = owner_of_row.respelt(owners.labels, self.key.span)
        owner_of_row = owner_of_row.in_terms_of(owners.labels)
        pairs = pd.merge(
            pd.DataFrame({"owner": owner_of_row.codes, "row": np.arange(len(table))}),
            pd.DataFrame({"owner": owners.codes, "entry": np.arange(len(side))}),
        )
        rows, entries = pairs["row"].to_numpy(), pairs["entry"].to_numpy()
        levels = _coded(members, self.column)
        weights = self.weights(side)[entries] if self.weights else _equal_shares(rows)
        joined = Coded(levels.codes[entries], levels.labels)
        return Members(rows, joined, weights, is_ordered(members))


@dataclass(frozen=True)
class Rescaled(Layout):
    """Another layout, with each row's weights divided by their sum."""

    layout: Layout
    weights: Node

    @property
    def name(self) -> str:
        return self.layout.name

    def learned(self, table: Table) -> Self:
        return replace(self, layout=self.layout.learned(table))

    def required(self, table: Table) -> list[Name]:
        return self.layout.required(table)

    def __call__(self, table: Table) -> Members:
        members, least = self.layout(table), np.zeros(len(table))
        np.minimum.at(least, members.rows, members.weights)
        cause = "Weights that are rescaled to sum to 1 cannot be negative"
        table.refuse(least < 0, least, cause, self.weights.span, "Add `scale=false`.")
        sums = np.bincount(members.rows, members.weights)[members.rows]
        return replace(members, weights=members.weights / np.where(sums > 0, sums, 1))


def _coded(values: pd.Series, node: Node) -> Coded:
    """An ordered categorical's unused levels are still steps."""
    return Coded.of(values, node.span, keep_unused=is_ordered(values))


def _equal_shares(rows: np.ndarray) -> np.ndarray:
    return 1 / np.bincount(rows)[rows]


def _split(cell: Any) -> list[Any]:
    if isinstance(cell, _LISTS):
        members = sorted(cell, key=str) if isinstance(cell, set | frozenset) else list(cell)
        if any(isinstance(member, _LISTS) for member in members):
            raise DataError("A membership list holds another list.", remedy="Flatten it.")
        return [member for member in members if not pd.isna(member)]
    if not isinstance(cell, str):
        return [] if pd.isna(cell) else [cell]
    if wrapped := _LIST_WRAPPING.fullmatch(cell):
        cell = wrapped[wrapped.lastindex or 0]
    separator = ";" if ";" in cell else None if _SPACED_NUMBERS.fullmatch(cell) else ","
    names = [name.strip(" \t'\"") for name in cell.split(separator)]
    return [re.sub(r"^(\d+)\.0+$", r"\1", name) for name in names if name]
