"""The user's table, seen through the formula: columns by name, and rows by their place."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data.delimited import ENCODING_REMEDY, UNDECODED
from formulaic_bayes.data.levels import Members
from formulaic_bayes.data.reading import Source, read
from formulaic_bayes.errors import DataError, FormulaError, Span, counted, suggest
from formulaic_bayes.syntax.nodes import ColumnRange, Name, Node, Program, Relation


@dataclass(frozen=True)
class Table:
    """A frame, with the side tables and functions that the formula may name.

    `members` replaces the frame's own memberships, by grouping, in a scenario. `weights` are
    those of the response whose terms are learning from the table.
    """

    frame: pd.DataFrame
    lines: np.ndarray | None = None
    tables: Mapping[str, Table] = field(default_factory=dict)
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    title: str = "the table"
    members: Mapping[str, Members] = field(default_factory=dict)
    weights: np.ndarray | None = None

    @classmethod
    def read(
        cls,
        data: Any,
        tables: Mapping[str, Any] | None = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
        title: str = "the table",
        *,
        sheet: str | int | None = None,
        encoding: str | None = None,
        program: Program | None = None,
    ) -> Table:
        """The names in a `program` tell a workbook's sheet of data from its others."""
        if isinstance(data, Table):
            return data
        relations = program.of_kind(Relation) if program else ()
        wanted = {x.name for each in relations for x in each.walk() if isinstance(x, Name)}
        source = data if isinstance(data, Source) else read(data, sheet, encoding, wanted)
        beside = {
            name: cls.read(table, None, functions, f"the table `{name}`", encoding=encoding)
            for name, table in (tables or {}).items()
        }
        # Under pandas' copy-on-write, a shallow copy is a free snapshot.
        return cls(source.frame.copy(deep=False), source.lines, beside, functions or {}, title)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def counts(self) -> np.ndarray:
        """How many times each row counts. A row that counts for nothing must teach nothing."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def transform_counts(self) -> np.ndarray:
        """The counts that centres, scales and knots are learned under."""
        return self.counts if Convention.WEIGHTED_TRANSFORMS.in_force else np.ones(len(self))

    def __contains__(self, name: str) -> bool:
        return self._spelling(name) in self.frame.columns

    def _spelling(self, name: str) -> str:
        """The header's own spelling, where just one column differs from the name only in case."""
        if name in self.frame.columns:
            return name
        alike = [each for each in self.frame.columns if each.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else name

    def column(self, name: Name) -> pd.Series:
        """A column, with spaces round text removed and blank text as missing."""
        undecoded = self.frame.attrs.get("undecoded")
        if name.name not in self:
            remedy = suggest(name.name, self.frame.columns, "columns")
            if undecoded and not name.name.isascii():
                remedy = f"{undecoded}. {ENCODING_REMEDY}"
            raise DataError(f"There is no column `{name.name}` in {self.title}.", name.span, remedy)
        values = self.frame[self._spelling(name.name)]
        if isinstance(values, pd.DataFrame):
            cause = f"{values.shape[1]} columns of {self.title} are named `{name.name}`."
            raise DataError(cause, name.span, "Rename all but one.")
        values = values.infer_objects()
        if isinstance(values.dtype, pd.CategoricalDtype):
            return values
        if isinstance(values.dtype, pd.SparseDtype):
            values = values.sparse.to_dense()
        if values.dtype == np.float16:  # pandas cannot index by these.
            return values.astype(float)
        if pd.api.types.infer_dtype(values) == "string":
            text = values.astype("str").str.strip()
            if undecoded:
                cause, remedy = f"`{name}` must be readable", f"{undecoded}. {ENCODING_REMEDY}"
                self.refuse(text.str.contains(UNDECODED), text, cause, name.span, remedy)
            return text.mask(text == "")
        return values

    def column_named(self, name: str) -> pd.Series:
        """A column that an argument names, and not the formula."""
        text = str(name)
        return self.column(Name(text, span=Span(text, 0, len(text))))

    def side_table(self, name: Name) -> Table:
        if name.name not in self.tables:
            remedy = f'Pass it as `tables={{"{name.name}": frame}}`, or `--table {name.name}=FILE`.'
            raise DataError(f"There is no table `{name.name}`.", name.span, remedy)
        return self.tables[name.name]

    def columns_in(self, columns: ColumnRange) -> list[Name]:
        names = list(self.frame.columns)
        for end in (columns.first, columns.last):
            self.column(end)
        first, last = (
            names.index(self._spelling(end.name)) for end in (columns.first, columns.last)
        )
        if first > last:
            cause = f"`{columns.first}` comes after `{columns.last}` in {self.title}."
            raise FormulaError(cause, columns.span, f"Write `{columns.last}..{columns.first}`.")
        return [Name(name, span=columns.span) for name in names[first : last + 1]]

    def spelled_out(self, nodes: Iterable[Node]) -> list[Node]:
        """The nodes, with each range replaced by its columns."""
        return [
            each
            for node in nodes
            for each in (self.columns_in(node) if isinstance(node, ColumnRange) else [node])
        ]

    def take(self, rows: np.ndarray) -> Table:
        lines = None if self.lines is None else self.lines[rows]
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, frame=self.frame.iloc[rows], lines=lines, weights=weights)

    def with_columns(self, columns: Mapping[str, Any]) -> Table:
        frame = self.frame.copy(deep=False)
        for name, values in columns.items():
            frame[self._spelling(name)] = values
        return replace(self, frame=frame)

    def place(self, row: int) -> str:
        return f"row {self.frame.index[row]}" if self.lines is None else f"line {self.lines[row]}"

    def refuse(self, bad: Any, values: Any, cause: str, span: Span | None, remedy: str) -> None:
        """If any row is bad, raise an error that shows the first one's value and counts them."""
        rows = np.flatnonzero(np.asarray(bad))
        if len(rows):
            value = pd.Series(values).iloc[rows[0]]
            shown = f"{value:g}" if isinstance(value, float) else f"`{value}`"
            shown = "no value" if np.ndim(value) == 0 and pd.isna(value) else shown
            others = f" (and {counted(len(rows) - 1, 'more row')})" if len(rows) > 1 else ""
            where = f"{self.place(int(rows[0]))} of {self.title} has {shown}{others}"
            raise DataError(f"{cause}, but {where}.", span, remedy)
