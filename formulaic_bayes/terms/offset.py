"""`offset(x)`: a term whose coefficient is 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import numpy as np

from formulaic_bayes.data import weighted
from formulaic_bayes.data.arithmetic import Arithmetic
from formulaic_bayes.data.table import Table
from formulaic_bayes.families.links import Typical
from formulaic_bayes.syntax.arguments import Arguments
from formulaic_bayes.syntax.nodes import Call, Node
from formulaic_bayes.terms.base import PredictorTerm
from formulaic_bayes.terms.builder import Builder, Part


def is_offset(node: Node) -> bool:
    return isinstance(node, Call) and node.name == "offset"


class Offset(PredictorTerm):
    """The offset takes its share of the outcome's level, so default priors move to match."""

    precedes_coefficients = True

    def __init__(self, node: Call, table: Table) -> None:
        self.node, self.variables = node, [Arguments(node, ["x"])["x"]]

    @classmethod
    def bind(cls, builder: Builder, uses: Sequence[tuple[Self, Part]]) -> None:
        ((term, part),) = uses
        values = builder.rows("offset", Arithmetic(term.variables[0]))
        (location, unit), counts = part.typical, builder.table.transform_counts
        if part.link.unit is None:
            unit = max(unit, float(np.sqrt(weighted.variance(values.value, counts))))
        part.typical = Typical(location - float(weighted.mean(values.value, counts)), unit)
        part.add(values, str(term.node))
