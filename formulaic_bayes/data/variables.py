"""The factors of a term. Each learns from the fitted table, and then encodes any table."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
import pandas as pd

from formulaic_bayes.conventions import Convention
from formulaic_bayes.data.arithmetic import (
    BASIS_CALLS,
    FACTOR_CALLS,
    Arithmetic,
    columns_of,
    is_numeric,
)
from formulaic_bayes.data.bases import learn_basis
from formulaic_bayes.data.labelled import as_pair, no_answers
from formulaic_bayes.data.levels import (
    NUMBER,
    Coded,
    Labelled,
    is_ordered,
    label,
    lookalikes,
    numbers_of,
)
from formulaic_bayes.data.missing_codes import check_amounts
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, listing, suggest
from formulaic_bayes.syntax import dialects
from formulaic_bayes.syntax.arguments import Arguments
from formulaic_bayes.syntax.nodes import Call, Name, Node, Text

_LOOKS_NUMERIC = re.compile(r"[-+−($€£ ]*[\d.,'\s]*\d([eE][+-]?\d+)?[-%)$€£\s]*")
_RANGE = re.compile(
    r"(?i)([<>≤≥]=?|under|over|(less|more) than) ?[\d.]+"
    r"|[\d.]+ ?(\+|([-–]|to) ?[\d.]+|(or|and) \w+)"
)
# A decimal comma, or an accountant's negative.
_IN_ANOTHER_STYLE = re.compile(r"-?\d+,\d+|\([\d.,]+\)|[\d.,]+-")
_MOST_NUMBERED_LEVELS = 12


@dataclass(frozen=True)
class Slope(Node):
    """The straight part of `s(x)`: the input, less its mean."""

    of: Node

    def __str__(self) -> str:
        return f"s({self.of}).slope"


@dataclass(frozen=True)
class Numeric:
    """One column of numbers, or a basis of several."""

    node: Node
    values: Arithmetic
    basis: Callable[[np.ndarray], np.ndarray] | None = None
    width: int = 1

    def suffix(self, column: int) -> str:
        return f"[{column + 1}]" if self.basis else ""

    def __call__(self, table: Table) -> np.ndarray:
        values = self.values(table)
        return self.basis(values) if self.basis else values[:, None]


@dataclass(frozen=True)
class Factor:
    """Categories, the first of which is the reference."""

    node: Node
    levels: tuple[str, ...]

    def suffix(self, level: int) -> str:
        return f"[{self.levels[level]}]"

    def __call__(self, table: Table) -> np.ndarray:
        values = raw_values(self.node, table)
        codes = Coded.of(values, self.node.span).places_among(self.levels, self.node.span)
        cause = f"`{self.node}` must be one of its fitted levels"
        table.refuse(codes < 0, values, cause, self.node.span, f"They are: {listing(self.levels)}.")
        return codes


def is_factor_call(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.name in FACTOR_CALLS


def variable_columns(node: Node, table: Table) -> list[Name]:
    """The columns that a term's factor reads; a bare word after `ref=` is not one."""
    if isinstance(node, Call) and node.name not in table.functions:
        dialects.refuse_call(node)
    if is_factor_call(node):
        node = _factor_arguments(node)["x"]
    return list(columns_of(node, table))


def learn(node: Node, table: Table) -> Numeric | Factor:
    is_builtin = isinstance(node, Call) and node.name not in table.functions
    if is_builtin and is_factor_call(node):
        arguments = _factor_arguments(node)
        return _factor(arguments["x"], table, arguments.get("ref"))
    if isinstance(node, Name) and not is_numeric(table.column(node)):
        _refuse_accidental_factor(node, table)
        return _factor(node, table, None)
    check_amounts(node, table)
    if isinstance(node, Slope):
        return Numeric(node, Arithmetic(Call("center", (node.of,), span=node.span)))
    if is_builtin and isinstance(node, Call) and node.name in BASIS_CALLS:
        return Numeric(node, *learn_basis(node, table))
    return Numeric(node, Arithmetic(node))


def raw_values(node: Node, table: Table) -> pd.Series:
    """A column as it is, or an expression's numbers."""
    if is_factor_call(node):
        return raw_values(_factor_arguments(node)["x"], table)
    if isinstance(node, Name):
        return table.column(node)
    return pd.Series(Arithmetic(node)(table, gaps=True))


def categories(node: Node, table: Table, keep_unused: bool = False) -> Coded:
    """A column's categories, refusing two spellings of what is probably one."""
    values = raw_values(node, table)
    coded = Coded.of(values, node.span, keep_unused)
    if not isinstance(values.dtype, pd.CategoricalDtype) and (pair := lookalikes(coded.labels)):
        raise DataError(
            f"`{node}` holds both `{pair[0]}` and `{pair[1]}`, which may be one level.",
            node.span,
            "Spell them alike or, if they are different levels, make it a pandas categorical.",
        )
    if keep_unused and Convention.STRICT_INPUT.in_force:
        # Once its cells are emptied, `Refused` is no step of a scale.
        used = {coded.labels[code] for code in np.unique(coded.codes) if code >= 0}
        if void := set(no_answers(coded.labels, is_ordered(values))) - used:
            coded = coded.in_terms_of(level for level in coded.labels if level not in void)
    if Convention.VALUES_AS_WRITTEN.in_force and list(map(type, coded.labels)) == [Labelled] * 2:
        # Surveys code yes as 1 and no as 2. An order other than the codes' is the user's own.
        first, second = numbers_of(coded.labels)
        if first < second and (answers := as_pair(coded.labels)):
            return coded.in_terms_of(answers)
    return coded


def level_named(node: Node) -> str:
    if isinstance(node, Text):
        return label(node.value)
    return node.name if isinstance(node, Name) else str(node)


def _factor_arguments(call: Call) -> Arguments:
    return Arguments(call, ["x"], ["ref"])


def _factor(node: Node, table: Table, reference: Node | None) -> Factor:
    levels = categories(node, table).labels
    if len(levels) < 2:
        cause = f"`{node}` has only the level `{levels[0]}` in the rows used, so it has no effect."
        raise DataError(cause, node.span, "Remove it from the formula.")
    if reference is None:
        return Factor(node, levels)
    first = level_named(reference)
    if (place := Coded(np.zeros(1, int), (first,)).places_among(levels, reference.span)[0]) < 0:
        remedy = suggest(first, levels, "levels")
        raise DataError(f"`{node}` has no level `{first}`.", reference.span, remedy)
    return Factor(node, (levels[place], *levels[:place], *levels[place + 1 :]))


def _refuse_accidental_factor(name: Name, table: Table) -> None:
    """Numbers with a stray word among them, and dates, are not meant as categories."""
    values = table.column(name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return
    as_categories = f"For categories, write `C({name})`."
    if pd.api.types.infer_dtype(values).startswith(("date", "time")):
        remedy = f"Convert it to a number, such as days since the start. {as_categories}"
        raise DataError(f"`{name}` holds dates or times.", name.span, remedy)
    coded = Coded.of(values, name.span)
    numeric = np.array([bool(_LOOKS_NUMERIC.fullmatch(level)) for level in coded.labels])
    many_numbers = numeric.sum() > _MOST_NUMBERED_LEVELS and numeric.mean() > 0.25
    # A level such as `3+` or `65-74` belongs among numbered levels; `unknown` or `3?` not.
    words = ~numeric & [not _RANGE.fullmatch(level) for level in coded.labels]
    stray = ~numeric if many_numbers else words & (numeric[coded.codes].mean() > 0.75)
    remedy = f"Correct the cell, or empty it if the value is missing. {as_categories}"
    table.refuse(stray[coded.codes], values, f"`{name}` is mostly numbers", name.span, remedy)
    if many_numbers or (numeric.all() and any(map(_IN_ANOTHER_STYLE.fullmatch, coded.labels))):
        odd = next((each for each in coded.labels if not NUMBER.fullmatch(each)), coded.labels[0])
        cause = f"`{name}` holds numbers written as text, such as `{odd}`."
        remedy = f"Write plain numbers with a decimal point. {as_categories}"
        if table.lines is not None and re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d+)?", odd):
            remedy = f"Delete any words in rows that were left out, such as units. {as_categories}"
        raise DataError(cause, name.span, remedy)
