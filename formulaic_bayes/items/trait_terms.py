"""A trait as a predictor of a response, alone or in an interaction with columns."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from formulaic_bayes.data.design import Design
from formulaic_bayes.data.table import Table
from formulaic_bayes.graph.expressions import Expression, Operation, Ref
from formulaic_bayes.items.trait import TraitBinder
from formulaic_bayes.syntax.nodes import Name
from formulaic_bayes.syntax.terms import Term, written
from formulaic_bayes.terms.base import PredictorTerm
from formulaic_bayes.terms.builder import Builder, Part
from formulaic_bayes.terms.coefficients import coefficient_prior, coefficient_report
from formulaic_bayes.terms.column_scales import ColumnScales


class TraitTerm(PredictorTerm):
    """All of a part's `terms` that hold one trait: a design in which it is a column of ones."""

    precedes_coefficients = True

    def __init__(self, trait: TraitBinder, terms: list[Term]) -> None:
        self.trait, self.terms = trait, terms
        trait.uses.append(self)
        self.variables = [node for term in terms for node in term if node != trait.node]

    @classmethod
    def bind(cls, builder: Builder, uses: Sequence[tuple[Self, Part]]) -> None:
        ((use, part),) = uses
        trait, scale = use.trait.node, use.trait.scale
        design = Design.learn(use.terms, builder.table.with_columns({trait.name: 1.0}))
        matrix = builder.rows(f"{part.prefix}{trait.name}.design", partial(_at_one, design, trait))
        steps = ColumnScales.of(matrix.value, False, builder.table.counts).steps(part.link)
        spread = part.typical.unit / (steps * scale.unit)
        slopes = builder.parameter(
            coefficient_report(part.prefix, design.names(part.reserved)),
            list(map(coefficient_prior, spread)),
            0,
            0.1 * spread,
            name=f"{part.prefix}{trait.name}.on",
        )
        score: Expression = Ref(f"{trait.name}.score")
        if scale.origin:
            # Otherwise the intercept's prior would hold the trait's own regression near zero.
            score = Operation("-", (score, scale.origin))
            builder.notes.append(f"As a predictor, {trait} is measured from its average.")
        term = Operation("*", (Operation("@", (matrix, slopes)), score))
        part.add(term, " + ".join(map(written, use.terms)))


def _at_one(design: Design, trait: Name, table: Table) -> np.ndarray:
    return design(table.with_columns({trait.name: 1.0}))
