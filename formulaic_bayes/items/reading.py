"""A questionnaire's answers: each item's categories, and each person's number for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulaic_bayes import limits
from formulaic_bayes.data.arithmetic import Arithmetic, columns_of
from formulaic_bayes.data.labelled import as_pair
from formulaic_bayes.data.levels import NUMBER, in_order, is_ordered, label
from formulaic_bayes.data.missing_codes import refuse_missing_codes
from formulaic_bayes.data.options import Codes
from formulaic_bayes.data.table import Table
from formulaic_bayes.data.variables import categories
from formulaic_bayes.errors import DataError, DataWarning, listing, warn
from formulaic_bayes.syntax.nodes import Name, Node

_LIST_THEM = "List them from lowest to highest, as in `levels=[never, sometimes, always]`"


@dataclass(frozen=True)
class Amounts:
    """A continuous item's answers, with NaN for none."""

    expression: Arithmetic
    floor: float | None
    ceiling: float | None

    def __call__(self, table: Table) -> np.ndarray:
        node = self.expression.node
        y = self.expression(table, gaps=True)
        remedy = "Correct the cell, or empty it if the code means that there is no answer."
        if self.floor is not None:
            cause = f"`{node}` must be at least its floor of {self.floor:g}"
            table.refuse(y < self.floor, y, cause, node.span, remedy)
        if self.ceiling is not None:
            cause = f"`{node}` must be at most its ceiling of {self.ceiling:g}"
            table.refuse(y > self.ceiling, y, cause, node.span, remedy)
        return y


def read_amounts(node: Node, floor: float | None, ceiling: float | None, table: Table) -> Amounts:
    amounts = Amounts(Arithmetic(node), floor, ceiling)
    if len(set(columns_of(node, table))) != 1:
        raise DataError(f"`{node}` is not one column.", node.span, "Compute the item first.")
    y = amounts(table)
    refuse_missing_codes(node, table, "continuous", f"write `I({node})`", (floor, ceiling))
    if len(set(np.unique(y[~np.isnan(y)])) - {floor, ceiling}) < 2:
        cause = f"`{node}` has under two distinct answers, apart from any floor and ceiling."
        raise DataError(cause, node.span, "Leave the item out.")
    return amounts


def read_categories(
    names: Sequence[Name], levels: tuple[str, ...] | None, ordered: bool, shared: bool, table: Table
) -> list[Codes]:
    """Each item's categories: the given `levels`, or else those that it declares or holds.

    An item also takes the codes that the others use inside its own range; with `shared`, or if it
    has one answer alone, it takes all that they use.
    """
    if levels is not None:
        limits.enforce(len(levels), limits.ITEM_CATEGORIES, "categories", "Merge some.")
        return [Codes(name, levels) for name in names]
    own = [_own_categories(name, ordered, table) for name in names]
    used = {level for each in own for level in each}
    everyones = next((x for x in own if len(x) == len(used)), None) or tuple(in_order(used))
    for name, each in zip(names, own, strict=True):
        if shared and list(each) != [level for level in everyones if level in each]:
            raise DataError(
                f"These items share their categories, but `{name}` has {listing(each, 8)}, and "
                "no one order is given for them all.",
                name.span,
                f"{_LIST_THEM}.",
            )
    found, fills = [], ordered and max(map(len, own)) > 2
    for name, each in zip(names, own, strict=True):
        if shared or (len(each) == 1 and len(everyones) == 2):
            each = everyones
        elif fills and all(map(NUMBER.fullmatch, used)) and list(each) == in_order(each):
            each = tuple(x for x in in_order(used) if float(each[0]) <= float(x) <= float(each[-1]))
        if len(each) < 2:
            cause = f"Everyone answered `{each[0]}` to `{name}`, so it measures nothing."
            raise DataError(cause, name.span, "Leave it out, or give its `levels=[...]`.")
        # Where other items fill the gap before a code, it is a step of their common scale.
        steps = [float(x) for x in each if NUMBER.fullmatch(x) and label(float(x) - 1) in each]
        otherwise = "list the categories, as in `levels=[1, 2, 3, 9]`"
        genuine = steps if len(steps) == len(each) - 1 else []
        refuse_missing_codes(name, table, "ordered" if ordered else "nominal", otherwise, genuine)
        found.append(Codes(name, each))
    if ordered:
        _report_gaps(found, own)
    return found


def _own_categories(name: Name, ordered: bool, table: Table) -> tuple[str, ...]:
    column = table.column(name)
    if column.isna().all():
        raise DataError(f"Nobody answered `{name}`.", name.span, "Leave the item out.")
    levels = categories(name, table, keep_unused=True).labels
    what, remedy = f"categories in `{name}`", "For a scale such as 0 to 100, use `continuous()`."
    limits.enforce(len(levels), limits.ITEM_CATEGORIES, what, remedy, name.span)
    if not ordered or is_ordered(column):
        return levels
    levels = tuple(in_order(levels))
    if (pair := as_pair(levels)) or all(map(NUMBER.fullmatch, levels)):
        return pair or levels
    raise DataError(
        f"Nothing gives the order of the answers to `{name}`: {listing(levels, 8)}.",
        name.span,
        f"{_LIST_THEM}, or make the column an ordered categorical. Empty the cells that mean no "
        "answer.",
    )


def _report_gaps(items: list[Codes], own: list[tuple[str, ...]]) -> None:
    gaps = []
    for item, used in zip(items, own, strict=True):
        if unused := [level for level in item.levels[1:-1] if level not in used]:
            gaps.append(f"nobody chose {listing(unused)} in `{item.node}`, which is kept")
        if np.ptp(np.abs(np.diff(item.numbers))) > 1e-9:
            gaps.append(
                f"`{item.node}` has the codes {listing(item.levels)}, taken as steps of one"
            )
    if gaps:
        warn(
            f"The codes have gaps: {listing(gaps, 5)}. If a code means no answer, empty those "
            "cells; to set the categories, give `levels=[...]`.",
            DataWarning,
        )
