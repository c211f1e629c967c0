"""The options of a choice, and other categories, as the numbers that a rule computes with."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.data.levels import Coded, label, numbers_of
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import categories, level_named, raw_values
from formulaic_bayes.errors import DataError, DataWarning, FormulaError, listing, warn
from formulaic_bayes.syntax.arguments import items, whole
from formulaic_bayes.syntax.nodes import Node, Number

_MOST_OPTIONS = 100


@dataclass(frozen=True)
class Codes:
    """Numbers and codes stand for themselves, false and true for 0 and 1, and text for 1, 2, …"""

    node: Node
    levels: tuple[str, ...]

    @property
    def numbers(self) -> np.ndarray:
        if not np.isnan(own := numbers_of(self.levels)).any():
            return own
        if {level.lower() for level in self.levels} <= {"false", "true"}:
            return np.array([level.lower() == "true" for level in self.levels], dtype=float)
        return np.arange(1.0, len(self.levels) + 1)

    def __call__(self, table: Table) -> np.ndarray:
        """Each row's number, or NaN where it has no value."""
        values = raw_values(self.node, table)
        places = Coded.of(values, self.node.span).places_among(self.levels, self.node.span)
        table.refuse(
            (places < 0) & values.notna().to_numpy(),
            values,
            f"`{self.node}` must be one of {listing(self.levels, 8)}",
            self.node.span,
            "Correct the cell, or empty it if the trial was missed.",
        )
        return np.append(self.numbers, np.nan)[places]

    def __str__(self) -> str:
        pairs = zip(self.levels, map(label, self.numbers), strict=True)
        return listing(name if name == code else f"{name} ({code})" for name, code in pairs)


def read_options(choice: Node, given: Node | None, table: Table) -> Codes:
    """The options that `options=` counts or lists, or else those in the data."""
    found = categories(choice, table, keep_unused=True).labels
    if isinstance(given, Number):
        count = whole(given, least=2)
        limits.enforce(count, _MOST_OPTIONS, "options", "Count the task's choices.", given.span)
        first = 0 if "0" in found and str(count) not in found else 1
        levels = found if len(found) == count else tuple(map(str, range(first, first + count)))
    elif given is not None:
        levels = tuple(map(level_named, items(given)))
        if len(set(levels)) < max(2, len(levels)):
            remedy = "Write a count, as in `options=4`, or a list, as in `options=[left, right]`."
            raise FormulaError("`options` needs two or more, each once.", given.span, remedy)
    else:
        levels = found
        _warn_of_gaps(choice, levels)
    if not 2 <= len(levels) <= _MOST_OPTIONS:
        raise DataError(
            f"A choice has 2 to {_MOST_OPTIONS} options, but `{choice}` has {len(levels):,}.",
            choice.span,
            "Check the column. If some were never chosen, add `options=4` or `options=[a, b]`.",
        )
    return Codes(choice, levels)


def _warn_of_gaps(choice: Node, levels: tuple[str, ...]) -> None:
    if levels and all(re.fullmatch(r"-?[0-9]{1,30}", level) for level in levels):
        numbers = sorted(map(int, levels))
        if numbers[-1] - numbers[0] >= len(numbers) > 2:
            warn(
                f"The options of `{choice}` are taken to be {listing(levels)}. If one was never "
                "chosen, add `options=`; if a code marks missed trials, empty those cells.",
                DataWarning,
            )
