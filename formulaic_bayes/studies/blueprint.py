"""A model of a study that has no responses yet."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Never, NoReturn

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from formulaic_bayes.data.arithmetic import Arithmetic, columns_of
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import UsageError
from formulaic_bayes.families.base import FAMILIES, Family, read_family
from formulaic_bayes.families.categories import Categories
from formulaic_bayes.model import Model, refuse_options
from formulaic_bayes.responses.additions import Addition, read_additions
from formulaic_bayes.responses.binder import Scope
from formulaic_bayes.responses.outcome import Outcome
from formulaic_bayes.rules.statement import read_rules
from formulaic_bayes.syntax.arguments import column
from formulaic_bayes.syntax.nodes import Call, Node, operands
from formulaic_bayes.syntax.parser import parse
from formulaic_bayes.terms.builder import Need


class Blueprint(Model):
    """A formula bound to a design whose responses are absent or empty. It simulates, and no more.

    Default priors follow a response's units, so here they are those of a standardised response.
    """

    def __init__(
        self,
        formula: str,
        design: Any,
        *,
        tables: Mapping[str, Any] | None = None,
        functions: Mapping[str, Callable[..., Any]] | None = None,
        plan: bool = True,
        **unknown: Never,
    ) -> None:
        refuse_options(unknown)
        table = Table.read(design, tables, functions)
        for seed, (left, family) in enumerate(_responses(Scope(parse(formula), table))):
            table = table.with_columns(_stand_in(left, family, table, seed))
        super().__init__(formula, table, plan=plan)

    def fit(self, **options: Any) -> NoReturn:
        remedy = "Fit the table that `simulate` returns, or pass the blueprint to `fb.study`."
        raise UsageError("A blueprint has no responses to fit.", remedy=remedy)

    def update(self, change: str, data: Any = None, **building: Any) -> Blueprint:
        changed = super().update(change, data, **building)
        return Blueprint(changed.formula, changed.bound.whole_table, plan=changed.plan)


def _responses(scope: Scope) -> Iterator[tuple[Node, Family]]:
    """The first statement, and any other that names a family. A rule reads empty columns itself."""
    first = scope.unread[:1]
    read_rules(scope)
    for trait in scope.take("=~"):
        scope.take("~", column(trait.left))
    for relation in scope.take("~"):
        calls = [each for each in operands(relation.right, "+", "-") if isinstance(each, Call)]
        if families := [each for each in calls if each.name in FAMILIES]:
            yield relation.left, read_family(families[0])
        elif relation in first and not any(each.name in scope.families for each in calls):
            yield relation.left, FAMILIES["gaussian"]()


def _stand_in(left: Node, family: Family, table: Table, seed: int) -> dict[str, Any]:
    """A column that the family accepts, in place of one that is absent or empty."""
    node, *after = operands(left, "|")
    name, rows = next(columns_of(node, table), None), len(table)
    if name is None or (name.name in table and table.column(name).notna().any()):
        return {}
    kind = table.column(name).dtype if name.name in table else None
    # Shuffled, so that no group's responses are all alike, and no response repeats another.
    order = np.random.default_rng(seed).permutation(rows)
    if isinstance(family, Categories) and family.levels:
        kind = pd.CategoricalDtype(list(family.levels), ordered=True)
    if isinstance(kind, pd.CategoricalDtype) and len(kind.categories):
        return {name.name: pd.Categorical.from_codes(order % len(kind.categories), dtype=kind)}
    if isinstance(family, Categories):
        remedy = f"Give the design an empty column: `pd.Categorical([None] * {rows}, categories)`."
        raise UsageError(f"The categories of `{name}` are unknown.", name.span, remedy)
    listed = tuple(each for part in after for each in operands(part, "+"))
    y = _standard(family, rows)[order]
    if listed:
        additions = [x for x in read_additions(listed, family, node) if x.need is Need.NOISE]
        gaps = [table.column(x).isna() for each in additions for x, _ in each.required(table)]
        used = np.flatnonzero(~np.any([np.zeros(rows, dtype=bool), *gaps], axis=0))
        y[used] = _confined(y[used], family, additions, table.take(used)) if len(used) else 0
    return Outcome(node, family, Arithmetic(node)).as_column(y, table)


def _confined(y: np.ndarray, family: Family, additions: list[Addition], table: Table) -> np.ndarray:
    """Values that trials or truncation rule out are moved inside each row's range."""
    possible = family.support.bounds
    for addition in additions:
        possible = addition.check(np.full(len(y), np.nan), possible, table)
    lower, upper = possible
    if family.support.discrete:
        return np.minimum(np.where(y.min() < lower, np.ceil(lower) + y - y.min(), y), upper)
    step = np.minimum(upper - lower, 2) * expit(y)
    return np.where(y < lower, lower + step, np.where(y > upper, upper - step, y))


def _standard(family: Family, rows: int) -> np.ndarray:
    """Values with mean 0 and sd 1 on the scale that the support suggests, and zeros if it has."""
    has_zeros = bool(family.point_masses(np.zeros(1)).all())
    if family.support.discrete:
        return np.resize(
            [0.0, 1.0] if family.support.holds(np.zeros(1)).all() else [1.0, 2.0], rows
        )
    count = rows - rows // 2 * has_zeros
    z = ndtri((np.arange(count) + 0.5) / count)
    z = z / (z.std() or 1)
    y = next((y for y in (z, np.exp(z)) if family.support.holds(y).all()), expit(z))
    return np.pad(y, (0, rows - count))
