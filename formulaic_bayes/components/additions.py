"""What may follow the bar in `y | addition(...) ~ terms`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from formulaic_bayes.components.builder import Builder, Need
from formulaic_bayes.components.families.base import FAMILIES, Family
from formulaic_bayes.data.arithmetic import Expression, columns_of
from formulaic_bayes.data.table import Table
from formulaic_bayes.errors import FormulaError, listing, suggest
from formulaic_bayes.graph.expressions import Data
from formulaic_bayes.syntax.arguments import Arguments
from formulaic_bayes.syntax.nodes import Call, Name, Node


class Addition(ABC):
    """`replaces` names the auxiliaries whose values this addition supplies."""

    need: ClassVar[Need]
    replaces: ClassVar[tuple[str, ...]] = ()

    def __init__(self, node: Call) -> None:
        self.node = node

    def required(self, table: Table) -> list[tuple[Name, Need]]:
        return [(name, self.need) for name in columns_of(self.node, table)]

    @abstractmethod
    def bind(self, builder: Builder) -> dict[str, Data]:
        """The arguments that this gives to the response's distribution."""


class KnownError(Addition):
    """`se(s)`: each row's sd is known, and takes the place of `sigma`."""

    need = Need.NOISE
    replaces = ("sigma",)

    def bind(self, builder: Builder) -> dict[str, Data]:
        expression = Expression(Arguments(self.node, ["x"])["x"])

        def errors(table: Table) -> np.ndarray:
            values, node = expression(table), expression.node
            cause = f"The standard error `{node}` must be positive"
            table.refuse(values <= 0, values, cause, node.span, "Correct such rows.")
            return values

        return {"sigma": builder.rows("se", errors, self.need)}


ADDITIONS: dict[str, type[Addition]] = {"se": KnownError}


def read_additions(nodes: tuple[Node, ...], family: Family) -> list[Addition]:
    found: dict[str, Addition] = {}
    for node in nodes:
        if not isinstance(node, Call) or node.name not in ADDITIONS:
            name = node.name if isinstance(node, Call) else str(node)
            remedy = suggest(name, ADDITIONS, "additions")
            raise FormulaError(f"`{node}` is not an addition to a response.", node.span, remedy)
        if node.name not in family.additions:
            able = [name for name, kind in FAMILIES.items() if node.name in kind.additions]
            cause = f"`{family}` does not take `{node.name}()`."
            raise FormulaError(cause, node.span, f"These families do: {listing(able)}.")
        if node.name in found:
            raise FormulaError(f"`{node.name}()` is given twice.", node.span, "Keep one.")
        found[node.name] = ADDITIONS[node.name](node)
    return list(found.values())
