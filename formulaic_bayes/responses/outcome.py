"""A response's observed values: reading them, checking them, and writing simulated ones back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.data.arithmetic import Arithmetic, columns_of, is_numeric, numbers
from formulaic_bayes.data.levels import as_categories
from formulaic_bayes.data.missing_codes import check_amounts, refuse_missing_codes
from formulaic_bayes.data.options import Codes
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import Factor, categories, is_factor_call, variable_columns
from formulaic_bayes.errors import DataError, UsageError, listing
from formulaic_bayes.families.base import ResponseModel
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.families.ordinal import Ordinal
from formulaic_bayes.responses.additions import Addition, row_counts
from formulaic_bayes.syntax.nodes import Call, Name, Node

_INVERSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log": np.exp, "log2": np.exp2, "log10": lambda y: 10**y, "log1p": np.expm1, "exp": np.log,
    "sqrt": np.square,
}  # fmt: skip


@dataclass(frozen=True)
class Outcome:
    """`values` gives numbers, or for a response of categories each row's place among them.

    The outcome of an ordinal or categorical family is the score that goes with that place.
    """

    node: Node
    family: ResponseModel
    values: Arithmetic | Factor | Codes
    additions: Sequence[Addition] = ()

    @classmethod
    def learn(
        cls, node: Node, family: ResponseModel, table: Table, additions: Sequence[Addition] = ()
    ) -> Outcome:
        if isinstance(family, Categories):
            return cls(node, family, Factor(node, family.levels), additions)
        wanted = family.support.categories
        is_text = isinstance(node, Name) and not is_numeric(table.column(node))
        if wanted is None or not (is_text or is_factor_call(node)):
            outcome = cls(node, family, Arithmetic(node), additions)
            # The end of a follow-up may well be 99 or 999.
            plain = (x for x in columns_of(node, table) if is_numeric(table.column(x)))
            ends = {end for x in plain for end in numbers(x, table)[outcome.is_bound(table)]}
            check_amounts(node, table, ends)
            return outcome
        levels = categories(node, table, keep_unused=True).labels
        if len(levels) != wanted:
            levels = categories(node, table).labels
        if len(levels) != wanted:
            refuse_missing_codes(node, table, "ordered", f'write `I({node} == "{levels[0]}")`')
            cause = f"`{family}` needs {wanted} categories, but `{node}` has {len(levels)}: "
            cause += f"{listing(levels, 8)}."
            remedy = f'To model one against the rest, write `I({node} == "{levels[-1]}")`.'
            if len(levels) > wanted:
                remedy += " For them all, use `categorical()`, or `cumulative()` if ordered."
            raise DataError(cause, node.span, remedy)
        return cls(node, family, Factor(node, levels), additions)

    def __call__(self, table: Table) -> np.ndarray:
        if isinstance(self.family, Categories):
            return self.family.scores[self.values(table)]
        y, support = self.values(table).astype(float), self.family.support
        allowed = support.holds(y) | (self.is_bound(table) & np.isin(y, support.bounds))
        cause = f"`{self.family}` needs `{self.node}` to hold {support.described}"
        table.refuse(~allowed, y, cause, self.node.span, support.remedy)
        possible = support.bounds
        for addition in self.additions:
            possible = addition.check(y, possible, table)
        return y

    def is_bound(self, table: Table) -> np.ndarray:
        """The censored rows, whose outcome is only a bound on the true value."""
        censored = (each.is_bound(table) for each in self.additions)
        return np.any([np.zeros(len(table), dtype=bool), *censored], axis=0)

    def weights(self, table: Table) -> np.ndarray:
        return row_counts(self.additions, table)

    def log_jacobian(self, table: Table) -> np.ndarray:
        """log |dy/dx| for a continuous response y that transforms one column x, and else zero."""
        names = set(columns_of(self.node, table))
        if self.family.support.discrete or isinstance(self.node, Name) or len(names) != 1:
            return np.zeros(len(table))
        (name,) = names
        x = numbers(name, table)
        step = 1e-6 * np.where(x == 0, np.abs(x).mean(), np.abs(x))
        # One-sided, second-order differences stay inside the domain of log1p and sqrt at zero.
        y0, y1, y2 = (self.values(table.with_columns({name.name: x + n * step})) for n in range(3))
        slope = np.abs(4 * y1 - 3 * y0 - y2) / (2 * step)
        # Censored rows and a hurdle's zeros are probabilities, which no change of variables alters.
        is_mass = self.family.point_masses(y0) | self.is_bound(table)
        return self.weights(table) * np.log(np.where(is_mass | (slope == 0), 1, slope))

    def columns(self, table: Table) -> set[str]:
        """Those that hold the response, and so change when it is simulated."""
        own = {name.name for name in variable_columns(self.node, table)}
        return own.union(*(each.companions(self.node, table) for each in self.additions))

    def as_column(self, y: np.ndarray, table: Table) -> dict[str, Any]:
        """Simulated values as the column that the table would hold, and any that go with it."""
        columns = self._own_column(y, table)
        for addition in self.additions:
            columns |= addition.beside(self.node, y, table)
        return columns

    def _own_column(self, y: np.ndarray, table: Table) -> dict[str, Any]:
        node: Any = self.node
        if isinstance(self.family, Categories):
            y = np.argmax(y[:, None] == self.family.scores, axis=1)
        if isinstance(self.values, Factor):
            if isinstance(plain := node.arguments[0] if is_factor_call(node) else node, Name):
                return {plain.name: self._categories(y, self.values.levels, table.column(plain))}
            raise self._irreversible()
        while isinstance(node, Call) and node.name in _INVERSES:
            node, y = node.arguments[0], _INVERSES[node.name](y)
        if not isinstance(node, Name):
            raise self._irreversible()
        whole = self.family.support.discrete and bool((np.abs(y) < 2**62).all())
        whole &= node == self.node
        return {node.name: np.round(y).astype(np.int64) if whole else y}

    def _categories(self, places: np.ndarray, levels: tuple[str, ...], original: pd.Series) -> Any:
        is_ordered = getattr(original.dtype, "ordered", False) or isinstance(self.family, Ordinal)
        column = pd.Categorical.from_codes(places.astype(int), as_categories(levels), is_ordered)
        if not is_numeric(original):
            return column
        values = np.asarray(column)
        return values == "True" if "True" in levels else pd.to_numeric(values)

    def _irreversible(self) -> UsageError:
        cause = f"Simulated values of `{self.node}` cannot be turned back into a column."
        return UsageError(cause, self.node.span, "Compute the response as a column first.")

    def describe(self) -> list[str]:
        if isinstance(self.family, Categories):
            return [f"{self.node}: {self.family.describe()}."]
        if not isinstance(self.values, Factor):
            return []
        *_, last = levels = self.values.levels
        return [f"{self.node}: `{last}` counts as success, and `{levels[0]}` as failure."]
