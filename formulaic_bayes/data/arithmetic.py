"""Expressions over columns, evaluated from the syntax tree and never as Python."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes import limits
from formulaic_bayes.data import weighted
from formulaic_bayes.data.labelled import emptying, no_answers
from formulaic_bayes.data.levels import Coded, Labelled, is_ordered, numbers_of
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import DataError, FormulaError, LimitError, suggest
from formulaic_bayes.syntax.arguments import FLAGS, Arguments
from formulaic_bayes.syntax.nodes import (
    Call,
    Chain,
    Keyword,
    Name,
    Node,
    Number,
    Parenthesised,
    Text,
    Unary,
)

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "^": operator.pow, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
ELEMENTWISE: dict[str, Callable[[Any], Any]] = {
    "log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp,
    "sqrt": np.sqrt, "abs": np.abs, "I": np.positive,
}  # fmt: skip
_STANDARDISING = ("scale", "center")
BASIS_CALLS = ("poly", "bs")
FACTOR_CALLS = ("C", "factor", "as.factor")
_WHOLE_TERMS = (*BASIS_CALLS, *FACTOR_CALLS, "offset")
FUNCTIONS = (*ELEMENTWISE, *_STANDARDISING, *_WHOLE_TERMS)


@dataclass(frozen=True)
class Arithmetic:
    """Arithmetic on columns. `scale` and `center` learn from the first table and reuse that."""

    node: Node
    _learned: dict[Node, tuple[float, float]] = field(default_factory=dict, compare=False)
    _levels: dict[Node, tuple[str, ...]] = field(default_factory=dict, compare=False)
    _sizes_seen: set[Node] = field(default_factory=set, compare=False)

    def __call__(self, table: Table, gaps: bool = False) -> np.ndarray:
        """One finite number a row; with `gaps`, NaN where a value is missing."""
        with np.errstate(all="ignore"):
            values = np.broadcast_to(self._evaluate(self.node, table), len(table)).astype(float)
        bad = ~np.isfinite(values)
        if gaps:
            for name in columns_of(self.node, table):
                bad &= table.column(name).notna().to_numpy()
        _refuse_rows(bad, values, self.node, table)
        if self.node not in self._sizes_seen:
            _refuse_extreme(values, self.node)
            self._sizes_seen.add(self.node)
        return values

    def _evaluate(self, node: Node, table: Table) -> Any:
        match node:
            case Number(value):
                return np.float64(value)
            case Name(name) if name in FLAGS and name not in table:
                return np.float64(FLAGS[name])
            case Name():
                if node not in self._levels:
                    self._levels[node] = value_labels(table.column(node))
                return numbers(node, table, self._levels[node])
            case Parenthesised(inner):
                return self._evaluate(inner, table)
            case Unary(sign, operand):
                return OPERATORS[sign](0.0, self._evaluate(operand, table))
            case Chain(("==" | "!=" as test,), (Name() as name, Text() as level)) | Chain(
                ("==" | "!=" as test,), (Text() as level, Name() as name)
            ):
                return self._is_level(name, level, node, table) == (test == "==")
            case Chain(operators, (first, *_)) if operators[0] in OPERATORS:
                total = self._evaluate(first, table)
                for symbol, operand in node.steps:
                    right = self._evaluate(operand, table)
                    result = OPERATORS[symbol](total * 1.0, right * 1.0)
                    # A comparison with NaN is false, which would hide an impossible value.
                    total = np.where(np.isnan(total) | np.isnan(right), np.nan, result)
                return total
            case Call():
                return self._call(node, table)
        raise FormulaError(f"`{node}` is not arithmetic.", node.span, "Use columns and numbers.")

    def _is_level(self, name: Name, level: Text, test: Node, table: Table) -> np.ndarray:
        coded = Coded.of(table.column(name), name.span, keep_unused=True)
        if test not in self._levels:
            if level.value not in coded.labels:
                remedy = suggest(level.value, coded.labels, "levels")
                raise DataError(f"`{name}` has no level {level}.", level.span, remedy)
            self._levels[test] = coded.labels
        return coded.respelt(self._levels[test], name.span).values() == level.value

    def _call(self, call: Call, table: Table) -> Any:
        if call.name in table.functions:
            return self._call_users(call, table)
        if call.name in _WHOLE_TERMS:
            cause = f"`{call.name}()` cannot be used inside an expression."
            raise FormulaError(cause, call.name_span, "Make it a term of its own.")
        if call.name not in FUNCTIONS:
            remedy = suggest(call.name, [*FUNCTIONS, *table.functions], "functions")
            raise FormulaError(f"There is no function `{call.name}`.", call.name_span, remedy)
        inner = Arguments(call, ["x"])["x"]
        values = self._evaluate(inner, table) * 1.0
        if call.name in ELEMENTWISE:
            return ELEMENTWISE[call.name](values)
        if call not in self._learned:
            # An infinity would spoil the mean, and so seem to be in every row.
            _refuse_rows(np.isinf(values), values, inner, table)
            self._learned[call] = _centre_and_spread(call, values, table.transform_counts)
        centre, spread = self._learned[call]
        return (values - centre) / spread

    def _call_users(self, call: Call, table: Table) -> np.ndarray:
        def argument(node: Node) -> Any:
            if isinstance(node, Text):
                return node.value
            if isinstance(node, Name) and node.name in table and not is_numeric(table.column(node)):
                return table.column(node)
            return self._evaluate(node, table)

        keywords = [each for each in call.arguments if isinstance(each, Keyword)]
        named = {each.name: argument(each.value) for each in keywords}
        unnamed = [argument(each) for each in call.arguments if not isinstance(each, Keyword)]
        try:
            result = np.asarray(table.functions[call.name](*unnamed, **named), dtype=float)
            return np.broadcast_to(result, len(table))
        except Exception as failure:
            remedy = "It must take arrays and return one number for each row."
            raise DataError(f"`{call}` failed: {failure}", call.span, remedy) from failure


def _centre_and_spread(call: Call, values: Any, counts: np.ndarray) -> tuple[float, float]:
    """The mean and, for `scale`, the sample sd, as in R."""
    values = np.broadcast_to(values, len(counts))
    counted = (counts > 0) & ~np.isnan(values)
    values, counts = values[counted], counts[counted]
    if not len(values) or (call.name == "scale" and np.ptp(values) == 0):
        raise DataError(f"`{call}` has nothing that varies.", call.span, "Remove it.")
    spread = weighted.sample_sd(values, counts) if call.name == "scale" else 1.0
    return float(weighted.mean(values, counts)), spread


def columns_of(node: Node, table: Table) -> Iterator[Name]:
    """The columns that an expression reads."""
    for each in node.walk():
        if isinstance(each, Name) and (each.name in table or each.name not in FLAGS):
            yield each


def _refuse_rows(bad: np.ndarray, values: np.ndarray, node: Node, table: Table) -> None:
    cause = f"`{node}` must be a finite number"
    table.refuse(bad, values, cause, node.span, "Correct such rows, or leave them out.")


def _refuse_extreme(values: np.ndarray, node: Node) -> None:
    """Priors and coordinates come from squares and ratios of the fitted numbers."""
    largest = np.fmax.reduce(np.abs(values), initial=0)
    if largest and not 1 / limits.MAGNITUDE <= largest <= limits.MAGNITUDE:
        raise LimitError(
            f"The largest size in `{node}` is {largest:g}, and it must be between "
            f"{1 / limits.MAGNITUDE:g} and {limits.MAGNITUDE:g}.",
            node.span,
            "Use other units, or empty the cell if it marks a missing value.",
        )


def is_numeric(values: pd.Series) -> bool:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return False
    kinds = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
    return pd.api.types.infer_dtype(values) in kinds or bool(values.isna().all())


def value_labels(values: pd.Series) -> tuple[str, ...]:
    levels = values.cat.categories if isinstance(values.dtype, pd.CategoricalDtype) else ()
    return tuple(level for level in levels if isinstance(level, Labelled))


def has_numbers(values: pd.Series) -> bool:
    """Whether a column is numbers, or value labels that stand for numbers."""
    codes = numbers_of(value_labels(values))
    return is_numeric(values) or bool(len(codes) and not np.isnan(codes).any())


def numbers(name: Name, table: Table, labels: Sequence[str] = ()) -> np.ndarray:
    """A column as floats, with NaN for a gap. A value label, or one of `labels`, is its code."""
    values = table.column(name)
    if is_numeric(values):
        try:
            return values.astype("Float64").to_numpy(dtype=float, na_value=np.nan)
        except OverflowError:
            cause = f"`{name}` holds a whole number that is too large to compute with."
            raise DataError(cause, name.span, "Correct the cell.") from None
    coded = Coded.of(values, name.span)
    if void := no_answers(value_labels(values) or labels, ordered=True):
        cause, remedy = f"`{name}` must hold numbers", emptying(name, void)
        table.refuse(values.isin(void), values, cause, name.span, remedy)
    coded = coded.respelt(labels, name.span)
    fitted = {str(level): level for level in labels}
    parsed = numbers_of(fitted.get(level, level) for level in coded.labels)
    converted = np.append(np.where(np.isnan(parsed), np.inf, parsed), np.nan)[coded.codes]
    remedy = "Write a plain number with a decimal point, or empty the cell if it is missing."
    if is_ordered(values):
        column = f'data["{name.name}"]'
        remedy = f"Give each category a number, as `{column}.map({{...}}).astype(float)` does."
    table.refuse(np.isinf(converted), values, f"`{name}` must hold numbers", name.span, remedy)
    return converted
