"""Each item as a response, so that it is predicted and simulated like any other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from formulaic_bayes.data.answers import Amounts
from formulaic_bayes.data.levels import label
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import listing
from formulaic_bayes.families.base import REAL, ResponseModel, Support
from formulaic_bayes.families.links import Link
from formulaic_bayes.graph.expressions import Ref
from formulaic_bayes.graph.measurement import Item
from formulaic_bayes.graph.nodes import Likelihood, Unit
from formulaic_bayes.items.columns import Column, ColumnOf, ReadItem
from formulaic_bayes.items.sections import Section
from formulaic_bayes.responses.outcome import Outcome
from formulaic_bayes.responses.response import Response
from formulaic_bayes.syntax.nodes import Name
from formulaic_bayes.terms.builder import Builder, OwnRows

_CATEGORIES = Support("its categories", np.isfinite, discrete=True)


class ItemModel(ResponseModel):
    def __init__(self, section: Section) -> None:
        self.section = section
        self.support = REAL if section.kind.is_continuous else _CATEGORIES

    @property
    def parts(self) -> Mapping[str, Link]:
        return {}

    def point_masses(self, y: np.ndarray) -> np.ndarray:
        at_an_end = (y == self.section.floor) | (y == self.section.ceiling)
        return self.support.discrete | np.isnan(y) | at_an_end

    def __str__(self) -> str:
        return self.section.kind.name


@dataclass(frozen=True)
class Answer(Outcome):
    """The data's own number for each answer, 1, 2, … for text, and NaN for none."""

    def __call__(self, table: Table) -> np.ndarray:
        return self.values(table)

    def as_column(self, y: np.ndarray, table: Table) -> dict[str, Any]:
        """An item that was not answered stays so."""
        y = np.where(np.isnan(self(table)), np.nan, y)
        if isinstance(self.values, Amounts):
            return super().as_column(y, table)
        assert isinstance(self.node, Name)
        codes: Any = self.values
        old, name = table.column(self.node), self.node.name
        if not isinstance(old.dtype, pd.CategoricalDtype) and pd.api.types.is_numeric_dtype(old):
            return {name: pd.Series(y, old.index).astype(old.dtype).array}
        places = pd.Index(codes.numbers).get_indexer(y)
        return {name: pd.Categorical.from_codes(places, pd.Index(codes.levels), ordered=True)}


@dataclass(frozen=True, kw_only=True)
class ItemResponse(Response):
    """`bank` names the node that holds its parameters, and `columns` are all of that bank's."""

    unit = Unit.PERSON

    bank: str
    columns: list[Column] = field(compare=False)

    def observes(self, table: Table) -> np.ndarray:
        return ~np.isnan(self.outcome(table))


def add_items(
    builder: Builder,
    bank: Ref,
    trait: Ref,
    columns: list[Column],
    recipes: list[ColumnOf],
    rows: OwnRows,
) -> list[Response]:
    responses: list[Response] = []
    for recipe in recipes:
        item = recipe.item
        outcome = Answer(item.listed.node, ItemModel(item.section), item.read)  # type: ignore[arg-type]
        likelihood = builder.add(
            Likelihood,
            item.name,
            Item(bank, builder.rows(f"{item.name}.column", recipe), trait),
            builder.rows(f"{item.name}.observed", outcome),
            Unit.PERSON,
            equation=_equation(recipes, trait) if recipe is recipes[0] else "",
        )
        responses.append(
            ItemResponse(item.name, likelihood.name, outcome, rows, bank=bank.name, columns=columns)
        )
    builder.notes += _describe([each.item for each in recipes])
    return responses


def _equation(recipes: list[ColumnOf], trait: Ref) -> str:
    section = recipes[0].item.section
    names = listing(f"{'-' * each.reversed}{each.node}" for each in section.listed)
    slope, owner = "slope * " * section.free_slope, trait.name.removesuffix(".score")
    remarks = [f", for each {section.dif}"] if section.dif else []
    for name, end in (("floor", section.floor), ("ceiling", section.ceiling)):
        remarks += [f", with a {name} at {end:g}"] if end is not None else []
    return f"{names}: {section.kind.equation.format(slope=slope, trait=owner)}{''.join(remarks)}"


def _describe(items: list[ReadItem]) -> list[str]:
    """The order of answers that are text, which the user should see."""
    orders: dict[tuple[str, ...], list[str]] = {}
    for item in items:
        if item.section.kind.is_ordered and item.levels != tuple(map(label, item.values)):
            orders.setdefault(item.levels, []).append(item.name)
    return [f"{listing(names, 5)}: {' < '.join(levels)}." for levels, names in orders.items()]
