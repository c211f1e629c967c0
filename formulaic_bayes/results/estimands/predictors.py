"""The fitted columns that a question can vary, and the values that they take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from formulaic_bayes.data.arithmetic import is_numeric, numbers
from formulaic_bayes.data.levels import Coded
from formulaic_bayes.data.variables import Factor, is_factor_call, learn
from formulaic_bayes.errors import UsageError
from formulaic_bayes.pipeline import CompiledModel
from formulaic_bayes.results.prediction.predictions import Question
from formulaic_bayes.syntax.nodes import Name, Node, Relation


def fixed_values(at: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    """The one or more values that a user's `at` gives each column."""
    if at is not None and not (isinstance(at, Mapping) and all(map(np.size, at.values()))):
        raise UsageError(f"`at` cannot be {at!r}.", remedy='Write, say, `at={"age": 40}`.')
    return {name: np.ravel(values).tolist() for name, values in (at or {}).items()}


def right_sides(model: CompiledModel) -> list[Node]:
    """Every expression on the right of the formula's statements."""
    return [node for each in model.program.of_kind(Relation) for node in each.right.walk()]


def levels(
    question: Question, name: Name, if_binary: bool = False
) -> tuple[dict[str, Any], list[str]]:
    """A discrete column's values by label, and the labels as the model has them, reference first.

    A column of numbers has none, unless a term takes it by level, or perhaps `if_binary`.
    """
    bound = question.bound
    column = bound.table.column(name)
    call = next(
        (x for x in right_sides(question.model) if is_factor_call(x) and name in x.children), None
    )
    is_declared = call or name in bound.factors or any(x.options.by == name for x in bound.grids)
    if is_numeric(column) and not is_declared and not (if_binary and column.nunique() <= 2):
        return {}, []
    coded, factor = Coded.of(column), learn(call, bound.table) if call else None
    values = column.iloc[np.unique(coded.codes, return_index=True)[1]].tolist()
    order = factor.levels if isinstance(factor, Factor) else coded.labels
    return dict(zip(coded.labels, values, strict=True)), list(order)


def counted_values(question: Question, name: Name) -> tuple[np.ndarray, np.ndarray]:
    """A numeric column in the fitted rows that count, and their weights."""
    weights = question.response.outcome.weights(question.bound.table)
    return numbers(name, question.bound.table)[weights > 0], weights[weights > 0]
