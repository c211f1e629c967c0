"""`offset(x)`: a term whose coefficient is 1."""

from __future__ import annotations

import numpy as np

from formulaic_bayes.data import weighted
from formulaic_bayes.data.arithmetic import Expression
from formulaic_bayes.families.links import Typical
from formulaic_bayes.syntax.arguments import Arguments
from formulaic_bayes.syntax.nodes import Call, Node
from formulaic_bayes.terms.builder import Builder, Part


def is_offset(node: Node) -> bool:
    return isinstance(node, Call) and node.name == "offset"


def add_offset(builder: Builder, part: Part, node: Node) -> None:
    """The offset takes its share of the outcome's level, so default priors move to match."""
    assert isinstance(node, Call)
    values = builder.rows("offset", Expression(Arguments(node, ["x"])["x"]))
    (location, unit), counts = part.typical, builder.table.transform_counts
    if part.link.unit is None:
        unit = max(unit, float(np.sqrt(weighted.variance(values.value, counts))))
    part.typical = Typical(location - float(weighted.mean(values.value, counts)), unit)
    part.add(values, str(node))
