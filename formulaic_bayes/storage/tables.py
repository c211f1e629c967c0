"""Which of the user's tables, columns and functions a saved fit holds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from formulaic_bayes.data.reading import Source
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, UsageError
from formulaic_bayes.storage.frames import Described, Reader, Writer
from formulaic_bayes.syntax.nodes import Call, ColumnRange, Keyword, Name, Node, Program, Relation
from formulaic_bayes.validation import Names


class _Abridged(Table):
    """A saved table that may once have had more columns."""

    def column(self, name: Name) -> pd.Series:
        if name.name not in self:
            raise DataError(
                f"There is no column `{name.name}` in the saved fit, which holds only those that "
                "its model uses.",
                name.span,
                "Give the whole table, as in `fb.load(path, data=table)`, or save the fit with "
                f'`columns=["{name.name}"]`. The command line has `--data` and `--columns`.',
            )
        return super().column(name)


def functions_called(program: Program, table: Table) -> list[str]:
    called = {node.name for node in _nodes(program) if isinstance(node, Call)}
    return sorted(called & table.functions.keys())


def further_columns(table: Table, columns: Names) -> list[str] | None:
    """The columns to keep besides the model's own; None is all of them."""
    if isinstance(columns, str):
        return None if columns == "all" else further_columns(table, [columns])
    if not isinstance(columns, Iterable | None):
        remedy = 'Give a list of names, or "all".'
        raise UsageError(f"`columns` cannot be {columns!r}.", remedy=remedy)
    return [table.column_named(name).name for name in (() if columns is None else columns)]


def describe(program: Program, table: Table, columns: Names, writer: Writer) -> Described:
    further, nodes = further_columns(table, columns), _nodes(program)

    def one(source: Table, also: Iterable[str]) -> Described:
        kept = source.frame.columns if further is None else [*_named(nodes, source), *also]
        frame = source.frame.loc[:, source.frame.columns.isin(kept)]
        lines = None if source.lines is None else writer.column(source.lines)
        return writer.frame(frame) | {"lines": lines}

    named = {node.name for node in nodes if isinstance(node, Name)}
    beside = {
        name: one(each, _key(each, name, nodes))
        for name, each in table.tables.items()
        if further is None or name in named
    }
    is_whole = further is None and not isinstance(table, _Abridged)
    return {"main": one(table, further or ()), "beside": beside, "whole": is_whole}


def restore(
    described: Described, reader: Reader, functions: Mapping[str, Any], data: Any = None
) -> Table:
    """The saved tables; `data` stands in for the main one."""

    def one(saved: Described) -> Source:
        lines = saved["lines"] and reader.column(saved["lines"]).to_numpy()
        return Source(reader.frame(saved), lines)

    beside = {name: one(each) for name, each in described["beside"].items()}
    table = Table.read(one(described["main"]) if data is None else data, beside, functions)
    return table if described["whole"] or data is not None else _Abridged(**vars(table))


def _nodes(program: Program) -> list[Node]:
    return [node for statement in program.of_kind(Relation) for node in statement.walk()]


def _named(nodes: list[Node], table: Table) -> Iterator[str]:
    for node in nodes:
        match node:
            case Name(name) if name in table:
                yield table._spelling(name)
            case ColumnRange(first, last) if first.name in table and last.name in table:
                yield from (each.name for each in table.columns_in(node))


def _key(table: Table, name: str, nodes: list[Node]) -> list[str]:
    """A table of levels may be keyed by its first column, which the formula does not name."""
    given = (node.value for node in nodes if isinstance(node, Keyword) and node.name == "levels")
    of_levels = any(isinstance(node, Name) and node.name == name for node in given)
    return list(table.frame.columns[:1]) if of_levels else []
