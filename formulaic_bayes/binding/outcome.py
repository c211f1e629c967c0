"""A response's observed values: reading them, checking them, and writing simulated ones back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.components.families.base import ResponseModel
from formulaic_bayes.data.arithmetic import Expression, columns_of, is_numeric, numbers
from formulaic_bayes.data.options import Codes
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import Factor, categories, is_factor_call, raw_values
from formulaic_bayes.errors import DataError, UsageError, listing
from formulaic_bayes.syntax.nodes import Call, Name, Node

_INVERSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log": np.exp, "log2": np.exp2, "log10": lambda y: 10**y, "log1p": np.expm1, "exp": np.log,
    "sqrt": np.square,
}  # fmt: skip


@dataclass(frozen=True)
class Outcome:
    """`values` gives numbers, or for a response of categories each row's place among them."""

    node: Node
    family: ResponseModel
    values: Expression | Factor | Codes

    @classmethod
    def learn(cls, node: Node, family: ResponseModel, table: Table) -> Outcome:
        wanted = family.support.categories
        is_text = isinstance(node, Name) and not is_numeric(table.column(node))
        if wanted is None or not (is_text or is_factor_call(node)):
            return cls(node, family, Expression(node))
        levels = categories(node, table, keep_unused=True).labels
        if len(levels) != wanted:
            levels = categories(node, table).labels
        if len(levels) != wanted:
            cause = f"`{family}` needs {wanted} categories, but `{node}` has {len(levels)}: "
            cause += f"{listing(levels, 8)}."
            remedy = f'To model one against the rest, write `I({node} == "{levels[-1]}")`.'
            raise DataError(cause, node.span, remedy)
        return cls(node, family, Factor(node, levels))

    def __call__(self, table: Table) -> np.ndarray:
        y, support = self.values(table).astype(float), self.family.support
        cause = f"`{self.family}` needs `{self.node}` to hold {support.described}"
        table.refuse(~support.holds(y), y, cause, self.node.span, support.remedy)
        return y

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
        # A hurdle's zeros are probabilities, which no change of variables alters.
        is_mass = self.family.point_masses(y0)
        return np.log(np.where(is_mass | (slope == 0), 1, slope))

    def as_column(self, y: np.ndarray, table: Table) -> dict[str, Any]:
        """Simulated values as the column that the table would hold."""
        node: Any = self.node
        if isinstance(self.values, Factor):
            original = raw_values(node, table)
            column = pd.Categorical.from_codes(y.astype(int), pd.Index(self.values.levels))
            name = next(columns_of(node, table)).name
            return {name: pd.to_numeric(np.asarray(column)) if is_numeric(original) else column}
        while isinstance(node, Call) and node.name in _INVERSES:
            node, y = node.arguments[0], _INVERSES[node.name](y)
        if not isinstance(node, Name):
            cause = f"Simulated values of `{self.node}` cannot be turned back into a column."
            raise UsageError(cause, self.node.span, "Compute the response as a column first.")
        whole = self.family.support.discrete and bool((np.abs(y) < 2**62).all())
        whole &= node == self.node
        return {node.name: np.round(y).astype(np.int64) if whole else y}

    def describe(self) -> list[str]:
        if not isinstance(self.values, Factor):
            return []
        *_, last = levels = self.values.levels
        return [f"{self.node}: `{last}` counts as success, and `{levels[0]}` as failure."]
